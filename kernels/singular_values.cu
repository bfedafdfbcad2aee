// Singular values of denoised maps up to 128 x 128: Householder bidiagonalisation, then bisection.
// A map is read as ROWS x COLUMNS with ROWS >= COLUMNS; the strides transpose it if need be.
#include "common.cuh"

#ifndef ROWS
#define ROWS 128
#define COLUMNS 128
#endif
#ifndef RESIDENT
#define RESIDENT 3  // blocks that share a multiprocessor, which caps the registers
#endif

// The map stays in registers. Threads form a DOWN x ACROSS grid and own cells cyclically: cell [r][c] of a thread is
// row r * DOWN + down, column c * ACROSS + across. So as columns finish, every thread's work shrinks at one pace.
constexpr int DOWN = 8, ACROSS = 16, THREADS = DOWN * ACROSS;
constexpr int C = (COLUMNS + ACROSS - 1) / ACROSS, R = (ROWS + 31) / 32 * 4, WIDTH = C * ACROSS;

// Reflects a vector onto one of its own axes: x + scale * v * (v . x), where v is the vector less `image` at that axis.
struct Reflector {
  float image, scale;

  // `vector` is THREADS floats in shared memory. Each warp works the result out for itself.
  INLINE Reflector(const float* vector, int axis) {
    const float4 part = reinterpret_cast<const float4*>(vector)[threadIdx.x % 32];
    const float norm2 = warp_reduce(part.x * part.x + part.y * part.y + part.z * part.z + part.w * part.w, Sum());
    const bool worth_it = norm2 > 1e-30f;
    image = worth_it ? -copysignf(norm2 * rsqrtf(norm2), vector[axis]) : 0.f;
    scale = worth_it ? __fdividef(1.f, image * vector[axis] - norm2) : 0.f;
  }
};

// Vectors in shared memory keep each thread's elements together, so that they move four at a time.
struct Shared {
  float column[THREADS], row[THREADS], product[THREADS];
  float partial_products[ACROSS][THREADS + 4];
};

// A finished row or column is set to zero, so no step needs a mask. `pivot_r` and `pivot_c` are the registers of row
// and column k; they are constants once the caller is unrolled, as indices of registers must be.
struct Tile {
  float cell[R][C];
  const int down = threadIdx.x % DOWN, across = threadIdx.x / DOWN;

  // Takes column k out, applies its reflector to the columns after it, and gives the diagonal element.
  INLINE float finish_column(Shared& shared, int k, int pivot_r, int pivot_c) {
    if (across == k % ACROSS) {
#pragma unroll
      for (int r = 0; r < R; r++) shared.column[down * R + r] = cell[r][pivot_c], cell[r][pivot_c] = 0;
    }
    __syncthreads();
    const Reflector reflector(shared.column, k % DOWN * R + pivot_r);
    float v[R];
#pragma unroll
    for (int r = 0; r < R; r++) v[r] = shared.column[down * R + r];
    if (down == k % DOWN) v[pivot_r] -= reflector.image;
#pragma unroll
    for (int c = pivot_c; c < C; c++) {
      float dot = 0;
#pragma unroll
      for (int r = 0; r < R; r++) dot += v[r] * cell[r][c];
      dot = reflector.scale * warp_reduce<DOWN>(dot, Sum());
#pragma unroll
      for (int r = 0; r < R; r++) cell[r][c] += v[r] * dot;
    }
    return reflector.image;
  }

  // Takes row k out, applies its reflector to the other rows, and gives the element beside the diagonal.
  INLINE float finish_row(Shared& shared, int k, int pivot_r, int pivot_c) {
    if (down == k % DOWN) {
#pragma unroll
      for (int c = 0; c < C; c++)
        shared.row[across * C + c] = c < pivot_c ? 0.f : cell[pivot_r][c], cell[pivot_r][c] = 0;
    }
    __syncthreads();
    const int next = (k + 1) % WIDTH;
    const Reflector reflector(shared.row, next % ACROSS * C + next / ACROSS);
    float v[C];
#pragma unroll
    for (int c = pivot_c; c < C; c++)
      v[c] = shared.row[across * C + c] - (c <= pivot_c + 1 && c * ACROSS + across == next ? reflector.image : 0.f);

    // A row is spread over all the warps, so its dot product meets in shared memory.
#pragma unroll
    for (int quad = 0; quad < R / 4; quad++) {
      float dot[4] = {};
#pragma unroll
      for (int r = 0; r < 4; r++)
#pragma unroll
        for (int c = pivot_c; c < C; c++) dot[r] += cell[4 * quad + r][c] * v[c];
      reinterpret_cast<float4*>(shared.partial_products[across])[quad * DOWN + down] =
          make_float4(dot[0], dot[1], dot[2], dot[3]);
    }
    __syncthreads();
    if (threadIdx.x < R * DOWN) {
      float dot = 0;
#pragma unroll
      for (int j = 0; j < ACROSS; j++) dot += shared.partial_products[j][threadIdx.x];
      shared.product[threadIdx.x] = reflector.scale * dot;
    }
    __syncthreads();
#pragma unroll
    for (int r = 0; r < R; r++) {
      const float dot = shared.product[(r / 4 * DOWN + down) * 4 + r % 4];
#pragma unroll
      for (int c = pivot_c; c < C; c++) cell[r][c] += dot * v[c];
    }
    return reflector.image;
  }
};

// Denoising empties most columns, and those change no singular value. This lists the others at the end of `source`,
// with -1 before them, and gives their number.
INLINE int list_live_columns(const float* column_sums, int* source) {
  __shared__ int live_in_warp[THREADS / 32];
  const bool live = threadIdx.x < COLUMNS && column_sums[threadIdx.x] > 0;
  const unsigned votes = __ballot_sync(WHOLE_WARP, live);
  if (threadIdx.x % 32 == 0) live_in_warp[threadIdx.x / 32] = __popc(votes);
  source[threadIdx.x] = -1;
  __syncthreads();
  int count = 0, rank = __popc(votes & ((1u << threadIdx.x % 32) - 1));
  for (int warp = 0; warp < THREADS / 32; warp++) {
    if (warp < threadIdx.x / 32) rank += live_in_warp[warp];
    count += live_in_warp[warp];
  }
  if (live) source[WIDTH - count + rank] = threadIdx.x;
  __syncthreads();
  return count;
}

// maps: [maps][ROWS * COLUMNS]. cuts, orders: [maps]. column_sums: [maps][COLUMNS]. A block owns a map.
// bidiagonals: [maps][COLUMNS] of (diagonal, beside it), of which the first `orders` are written.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) bidiagonalise(
    const float* __restrict__ maps, int row_stride, int column_stride, const float* cuts, const float* column_sums,
    float2* bidiagonals, int* orders) {
  __shared__ __align__(16) Shared shared;
  __shared__ int source[THREADS];
  __shared__ float2 found[THREADS];
  shared.column[threadIdx.x] = shared.row[threadIdx.x] = 0;
  const int order = list_live_columns(column_sums + (size_t)blockIdx.x * COLUMNS, source), first = WIDTH - order;
  if (threadIdx.x == 0) orders[blockIdx.x] = order;

  Tile tile;
  const float* map = maps + (size_t)blockIdx.x * ROWS * COLUMNS;
  const float cut = cuts[blockIdx.x];
#pragma unroll
  for (int c = 0; c < C; c++) {
    const int column = source[c * ACROSS + tile.across];
#pragma unroll
    for (int r = 0; r < R; r++) {
      const int row = r * DOWN + tile.down;
      const float value = column >= 0 && row < ROWS ? map[row * row_stride + column * column_stride] : 0.f;
      tile.cell[r][c] = fabsf(value) > cut ? value : 0.f;
    }
  }

#pragma unroll
  for (int pivot_r = 0; pivot_r < WIDTH / DOWN; pivot_r++) {
    const int pivot_c = pivot_r * DOWN / ACROSS;
#pragma unroll 1
    for (int k = max(first, pivot_r * DOWN); k < (pivot_r + 1) * DOWN; k++) {
      const float diagonal = tile.finish_column(shared, k, pivot_r, pivot_c);
      if (threadIdx.x == 0) found[k].x = diagonal;
      const float beside = tile.finish_row(shared, k, pivot_r, pivot_c);
      if (threadIdx.x == 0) found[k].y = beside;
    }
  }
  __syncthreads();
  if (threadIdx.x < order) bidiagonals[(size_t)blockIdx.x * COLUMNS + threadIdx.x] = found[first + threadIdx.x];
}

// values: [maps][COLUMNS], largest first. A block owns a map and a thread one value, which it bisects for by counting
// the negative pivots of B'B - x^2 I.
extern "C" __global__ void __launch_bounds__(THREADS) bisect(
    const float2* __restrict__ bidiagonals, const int* orders, float* values) {
  __shared__ float2 squares[THREADS];
  const int order = orders[blockIdx.x];
  const bool wanted = threadIdx.x < order;
  const size_t place = (size_t)blockIdx.x * COLUMNS + threadIdx.x;
  const float2 pair = wanted ? bidiagonals[place] : make_float2(0, 0);
  const float bound = block_reduce<THREADS>(2 * fmaxf(fabsf(pair.x), fabsf(pair.y)), Max()) + 1e-30f;
  const float2 scaled = pair * (1 / bound);
  squares[threadIdx.x] = make_float2(scaled.x * scaled.x, scaled.y * scaled.y);
  __syncthreads();

  float value = 0;
  for (float step = 0.5f; wanted && step > 1e-7f; step /= 2) {
    const float shift = (value + step) * (value + step);
    float carry = -shift;
    int smaller = 0;
#pragma unroll 8
    for (int i = 0; i < order; i++) {
      const float pivot = squares[i].x + carry;
      smaller += pivot < 0;
      carry = squares[i].y * __fdividef(carry, pivot == 0 ? 1e-20f : pivot) - shift;
    }
    if (order - smaller > (int)threadIdx.x) value += step;
  }
  if (threadIdx.x < COLUMNS) values[place] = value * bound;
}
