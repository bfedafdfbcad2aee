// Singular values of denoised maps up to 128 x 128: one-sided bidiagonalisation, then bisection.
//
// This is Barlow's method, which is as stable as Householder's and needs two barriers a step where that needs four.
// With u the column that was finished last, a step reflects the other columns so that only one of them is not
// orthogonal to u. That one, less its part along u, is the next u. Its norm is the next diagonal element.
#include "common.cuh"

#ifndef WARPS
#define WARPS 4  // 4, 2 or 1, for maps with up to 128, 64 or 32 columns left
#endif
#ifndef RESIDENT
#define RESIDENT 12  // warps that share a multiprocessor, which caps the registers
#endif

// The map stays in registers. Threads form a DOWN x ACROSS grid, and a thread's cell [q][c] is rows 4 (q DOWN + down)
// onward of column c ACROSS + across. So as columns finish, every thread's work shrinks at one pace.
constexpr int SIDE = 128, THREADS = 32 * WARPS, DOWN = 8, ACROSS = THREADS / DOWN, Q = 4, C = 8;
// Once half of its columns are finished, a map goes on in a launch of half as many warps, which wastes fewer.
constexpr int WIDTH = C * ACROSS, HANDED_ON = WARPS > 1 ? WIDTH / 2 : 0;

INLINE float dot(float4 a, float4 b, float sum) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
INLINE float4 plus_times(float4 sum, float4 a, float scale) {
  return make_float4(sum.x + a.x * scale, sum.y + a.y * scale, sum.z + a.z * scale, sum.w + a.w * scale);
}

// The rows of a column that one thread works on between the barriers.
struct alignas(4 * SIDE / THREADS) Rows {
  float at[SIDE / THREADS];
};

union Column {
  float4 quads[SIDE / 4];
  Rows of_thread[THREADS];
};

struct Shared {
  Column u, pivot, update, partial_products[ACROSS];
  float2 partial_norms[WARPS];  // squared: of u, and of its products with the columns before the pivot
  float pivot_product;
};

INLINE float squared_norm(const Rows& rows) {
  float sum = 0;
#pragma unroll
  for (float value : rows.at) sum += value * value;
  return warp_reduce(sum, Sum());
}

struct Tile {
  float4 cell[Q][C];
  Rows u;
  const int down = threadIdx.x % DOWN, across = threadIdx.x / DOWN;

  // Finishes column k, which lies in cells [.][last]. `last` is a constant once the caller is unrolled, as an index of
  // registers must be. Gives the diagonal element of the column before, and the element beside it.
  INLINE float2 finish(Shared& shared, int k, int last) {
    float z[C] = {};
#pragma unroll
    for (int q = 0; q < Q; q++) {
      const float4 part = shared.u.quads[q * DOWN + down];
#pragma unroll
      for (int c = 0; c <= last; c++) z[c] = dot(part, cell[q][c], z[c]);
    }
#pragma unroll
    for (int c = 0; c <= last; c++) z[c] = warp_reduce<DOWN>(z[c], Sum());
    const int owner = k - last * ACROSS;
    if (across == owner) {
#pragma unroll
      for (int q = 0; q < Q; q++) shared.pivot.quads[q * DOWN + down] = cell[q][last];
      if (down == 0) shared.pivot_product = z[last];
    }
    // Finished columns stay in their registers, and this keeps them out of every sum.
    if (across >= owner) z[last] = 0;

    float2 norms = {squared_norm(u), 0};
#pragma unroll
    for (int c = 0; c <= last; c++) norms.y += z[c] * z[c];
    norms.y += from_lane_xor(norms.y, DOWN), norms.y += from_lane_xor(norms.y, 2 * DOWN);
    if (threadIdx.x % 32 == 0) shared.partial_norms[threadIdx.x / 32] = norms;
#pragma unroll
    for (int q = 0; q < Q; q++) {
      float4 sum = {};
#pragma unroll
      for (int c = 0; c <= last; c++) sum = plus_times(sum, cell[q][c], z[c]);
      shared.partial_products[across].quads[q * DOWN + down] = sum;
    }
    __syncthreads();
    const float2 found = next_column(shared);
    __syncthreads();
#pragma unroll
    for (int q = 0; q < Q; q++) {
      const float4 part = shared.update.quads[q * DOWN + down];
#pragma unroll
      for (int c = 0; c <= last; c++) cell[q][c] = plus_times(cell[q][c], part, z[c]);
    }
    return found;
  }

  // The reflector is x + scale v (v . x), where v is z less `image` at the pivot.
  INLINE float2 next_column(Shared& shared) {
    float2 norms = shared.partial_norms[0];
#pragma unroll
    for (int warp = 1; warp < WARPS; warp++) norms = norms + shared.partial_norms[warp];
    const float at_pivot = shared.pivot_product, norm2 = norms.y + at_pivot * at_pivot;
    const bool worth_it = norm2 > 1e-30f;
    const float image = worth_it ? -copysignf(norm2 * rsqrtf(norm2), at_pivot) : 0.f, v = at_pivot - image;
    const float scale = worth_it ? __fdividef(1.f, image * v) : 0.f;
    const float per_diagonal = rsqrtf(fmaxf(norms.x, 1e-36f)), beside = image * per_diagonal;

    const Rows pivot = shared.pivot.of_thread[threadIdx.x];
    Rows update = shared.partial_products[0].of_thread[threadIdx.x];
#pragma unroll
    for (int j = 1; j < ACROSS; j++) {
      const Rows part = shared.partial_products[j].of_thread[threadIdx.x];
#pragma unroll
      for (int i = 0; i < SIDE / THREADS; i++) update.at[i] += part.at[i];
    }
#pragma unroll
    for (int i = 0; i < SIDE / THREADS; i++) {
      update.at[i] = scale * (update.at[i] + pivot.at[i] * v);
      u.at[i] = pivot.at[i] + update.at[i] * v - beside * per_diagonal * u.at[i];
    }
    shared.update.of_thread[threadIdx.x] = update, shared.u.of_thread[threadIdx.x] = u;
    return make_float2(norms.x * per_diagonal, beside);
  }
};

// Denoising empties most columns, and those change no singular value. This lists the others, and gives their number.
INLINE int list_live_columns(const float* column_sums, int columns, int* source) {
  const int lane = threadIdx.x % 32;
  int count = 0;
#pragma unroll
  for (int column = lane; column < lane + SIDE; column += 32) {
    const bool live = column < columns && column_sums[column] > 0;
    const unsigned votes = __ballot_sync(WHOLE_WARP, live);
    if (live && threadIdx.x < 32) source[count + __popc(votes & ((1u << lane) - 1))] = column;
    count += __popc(votes);
  }
  return count;
}

// maps: [maps][rows * columns] with rows >= columns; the strides transpose them if need be. cuts, orders: [maps].
// column_sums: [maps][columns]. handed: [maps][SIDE / 2 + 1] columns from one launch to the next, the first being u.
// bidiagonals: [maps][columns] of (diagonal, beside it), of which the first `orders` are written. A block owns a map.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT / WARPS) bidiagonalise(
    const float* __restrict__ maps, int rows, int columns, int row_stride, int column_stride,
    const float* __restrict__ cuts, const float* __restrict__ column_sums, Column* handed, float2* bidiagonals,
    int* orders) {
  __shared__ Shared shared;
  __shared__ int source[SIDE];
  const size_t map = blockIdx.x;
  const int order = list_live_columns(column_sums + map * columns, columns, source);
  if (WARPS == 1 && threadIdx.x == 0) orders[map] = order;
  if (order <= HANDED_ON) return;
  __syncthreads();

  Tile tile;
  handed += map * (SIDE / 2 + 1);
  if (WIDTH < SIDE && order > WIDTH) {
    tile.u = handed[0].of_thread[threadIdx.x];
#pragma unroll
    for (int c = 0; c < C; c++)
#pragma unroll
      for (int q = 0; q < Q; q++) tile.cell[q][c] = handed[1 + c * ACROSS + tile.across].quads[q * DOWN + tile.down];
  } else {
    // The first step then only takes a column out, to be u.
    tile.u = {};
    const float cut = cuts[map];
#pragma unroll
    for (int c = 0; c < C; c++) {
      // A place past the last column, or past the last row, reads one that exists. No sum takes in such a column.
      const int live = source[min(c * ACROSS + tile.across, order - 1)];
      const float* column = maps + map * rows * columns + live * column_stride;
      const auto kept = [=](int row) {
        const float value = column[min(row, rows - 1) * row_stride];
        return row < rows && fabsf(value) > cut ? value : 0.f;
      };
#pragma unroll
      for (int q = 0; q < Q; q++) {
        const int row = 4 * (q * DOWN + tile.down);
        tile.cell[q][c] = make_float4(kept(row), kept(row + 1), kept(row + 2), kept(row + 3));
      }
    }
  }
  shared.u.of_thread[threadIdx.x] = tile.u;
  __syncthreads();

  float2* found = bidiagonals + map * columns + (order - 2);
#pragma unroll
  for (int last = C - 1; last >= HANDED_ON / ACROSS; last--) {
#pragma unroll 1
    for (int k = min(order, (last + 1) * ACROSS) - 1; k >= last * ACROSS; k--) {
      const float2 pair = tile.finish(shared, k, last);
      if (threadIdx.x == 0 && k < order - 1) found[-k] = pair;
    }
  }

  if (HANDED_ON) {
    handed[0].of_thread[threadIdx.x] = tile.u;
#pragma unroll
    for (int c = 0; c < C / 2; c++)
#pragma unroll
      for (int q = 0; q < Q; q++) handed[1 + c * ACROSS + tile.across].quads[q * DOWN + tile.down] = tile.cell[q][c];
  } else {
    const float last_diagonal = sqrtf(squared_norm(tile.u));
    if (threadIdx.x == 0) found[1] = make_float2(last_diagonal, 0);
  }
}

constexpr int UNROLLED = 8, HALVINGS = 13;

// How many singular values exceed root^2, from the signs of the pivots of B'B - root^4 I.
// squares: pairs of the bidiagonal's squares, with zeros up to a multiple of UNROLLED, whose pivots are negative.
INLINE int count_above(const float4* squares, int order, float root) {
  const float shift = (root * root) * (root * root);
  float carry = -shift;
  int count = 0;
  for (int first = 0; first < order; first += UNROLLED) {
    unsigned signs = 0;
    const auto step = [&](float diagonal, float beside) {
      // The tiny term changes no pivot but zero.
      const float pivot = (diagonal + carry) + 1e-36f;
      signs = __funnelshift_l(__float_as_uint(pivot), signs, 1);
      carry = beside * __fdividef(carry, pivot) - shift;
    };
#pragma unroll
    for (int i = 0; i < UNROLLED / 2; i++) {
      const float4 two = squares[first / 2 + i];
      step(two.x, two.y), step(two.z, two.w);
    }
    count += UNROLLED - __popc(signs);
  }
  return count;
}

// values: [maps][columns], largest first. A block owns a map and a thread one value. The search is for its square
// root, so that the many small values are found more finely than the few large ones.
extern "C" __global__ void __launch_bounds__(SIDE) bisect(
    const float2* __restrict__ bidiagonals, int columns, const int* __restrict__ orders, float* values) {
  __shared__ float4 squares[SIDE / 2];
  __shared__ int above[SIDE];
  const int order = orders[blockIdx.x], rank = threadIdx.x;
  const size_t place = (size_t)blockIdx.x * columns + rank;
  const float2 pair = rank < order ? bidiagonals[place] : make_float2(0, 0);
  const float beside_before = rank && rank < order ? bidiagonals[place - 1].y : 0.f;
  // No singular value exceeds the largest sum along a row or a column.
  const float sums = fabsf(pair.x) + fmaxf(fabsf(pair.y), fabsf(beside_before));
  const float bound = block_reduce<SIDE>(sums, Max()) + 1e-30f;
  const float2 scaled = pair * (1 / bound);
  reinterpret_cast<float2*>(squares)[rank] = make_float2(scaled.x * scaled.x, scaled.y * scaled.y);
  __syncthreads();
  // One count from each thread, shared by all, does the work of the first seven halvings.
  above[rank] = count_above(squares, order, (rank + 1.f) / SIDE);
  __syncthreads();

  float root = 0;
  if (rank < order) {
    int cell = 0;
    for (int step = SIDE / 2; step; step /= 2) cell += above[cell + step - 1] > rank ? step : 0;
    root = (float)cell / SIDE;
    float step = 0.5f / SIDE;
    // A value under the rounding of the largest is zero, and its shift would flush to that too.
    for (int halving = 0; halving < HALVINGS && root + step > 2e-4f; halving++, step /= 2)
      if (count_above(squares, order, root + step) > rank) root += step;
    if (root > 0) root += step;
  }
  if (rank < columns) values[place] = root * root * bound;
}
