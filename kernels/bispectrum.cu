// The FLOC bispectrum: frames for cuFFT, the triple products of their spectra, and smoothing.
#include "common.cuh"

#ifndef NFFT
#define NFFT 128
#define WARPS 4
#endif
#ifndef FRAMES_UNROLLED
#define FRAMES_UNROLLED 3
#endif

// |x|^order * sign(x), in frames that overlap by half. A thread owns one element of `out`.
// samples: [segments][length][components]. out: [segments][frames][NFFT].
extern "C" __global__ void floc_frames(const float* __restrict__ samples, int length, int components, int frames,
                                       float order, long long elements, float2* __restrict__ out) {
  const long long element = element_index();
  if (element >= elements) return;
  const unsigned frame = element / NFFT;
  const size_t first = (size_t)(frame / frames) * length + frame % frames * (NFFT / 2);
  const float* sample = samples + (first + element % NFFT) * components;
  const float2 x = make_float2(sample[0], components == 2 ? sample[1] : 0.f);
  const float size2 = power(x);
  out[element] = x * (size2 > 0 ? exp2f(log2f(size2) * (order - 1) / 2) / NFFT : 0.f);
}

// A tile is the cells (a + i * STRIDE, b + j * STRIDE). Their sum frequencies wrap round to only TILE values,
// so a frame's TILE^2 products take 3 * TILE loads.
constexpr int TILE = NFFT % 4 ? 2 : 4, STRIDE = NFFT / TILE;

INLINE void sum_tile(const float2* spectra, int frames, int a, int b, float2 (&sums)[TILE][TILE]) {
  constexpr int unrolled = FRAMES_UNROLLED;
  // Only the last sum frequency can wrap, so every other load is at a constant offset from one of these.
  const float2 *at_a = spectra + a, *at_b = spectra + b, *at_sum = spectra + (a + b);
  const float2* at_last_sum = spectra + (a + b + NFFT - STRIDE) % NFFT;
#pragma unroll unrolled
  for (int frame = 0; frame < frames; frame++, at_a += NFFT, at_b += NFFT, at_sum += NFFT, at_last_sum += NFFT) {
    float2 first[TILE], second[TILE], third[TILE];
#pragma unroll
    for (int i = 0; i < TILE; i++) {
      first[i] = at_a[i * STRIDE], second[i] = at_b[i * STRIDE];
      third[i] = i + 1 < TILE ? at_sum[i * STRIDE] : *at_last_sum;
    }
#pragma unroll
    for (int i = 0; i < TILE; i++)
#pragma unroll
      for (int j = 0; j < TILE; j++) {
        const float2 pair = first[i] * second[j], last = third[(i + j) % TILE];
        // Spelled so that each term is one fused multiply-add.
        sums[i][j].x = sums[i][j].x + pair.x * last.x + pair.y * last.y;
        sums[i][j].y = sums[i][j].y + pair.y * last.x - pair.x * last.y;
      }
  }
}

INLINE float quick_root(float square) {
  float root;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(square));
  return root;
}

// B(f1, f2) = mean over frames of X(f1) X(f2) conj X(f1 + f2). spectra: [segments][frames][NFFT].
// diagonals, row_sums: [segments][NFFT] of |B|. matrices: [segments][NFFT][NFFT], or null, in which case B never
// leaves registers. A block owns a segment and a thread one tile at a time. B is symmetric, so b - a runs only halfway.
extern "C" __global__ void __launch_bounds__(32 * WARPS) triple_products(
    const float2* __restrict__ spectra, int frames, float* diagonals, float* row_sums, float2* matrices) {
  // Each warp adds into a row of its own, in a fixed order.
  __shared__ float sums_of_warp[WARPS][NFFT];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const size_t segment = blockIdx.x;
  const float per_frame = 1.f / frames;
  float* own_sums = sums_of_warp[warp];
  for (int f = lane; f < NFFT; f += 32) own_sums[f] = 0;
  __syncwarp();

  for (int distance = warp; distance <= STRIDE / 2; distance += WARPS)
    for (int first_a = 0; first_a < STRIDE; first_a += 32) {
      const int a = first_a + lane, b = (a + distance) % STRIDE;
      // At these two distances a tile's mirror image is computed too, by this lane or another.
      const bool inside = a < STRIDE, stands_for_mirror = distance != 0 && 2 * distance != STRIDE;
      float2 sums[TILE][TILE] = {};
      float along_row[TILE] = {}, along_column[TILE] = {};
      if (inside) sum_tile(spectra + segment * frames * NFFT, frames, a, b, sums);
      float on_diagonal[TILE];
#pragma unroll
      for (int i = 0; i < TILE; i++)
#pragma unroll
        for (int j = 0; j < TILE; j++) {
          const float size = quick_root(power(sums[i][j]));
          along_row[i] += size, along_column[j] += size;
          if (i == j) on_diagonal[i] = size;
        }
      if (inside && distance == 0) {
#pragma unroll
        for (int i = 0; i < TILE; i++) diagonals[segment * NFFT + a + i * STRIDE] = on_diagonal[i] * per_frame;
      }
      if (inside && matrices) {
#pragma unroll
        for (int i = 0; i < TILE; i++)
#pragma unroll
          for (int j = 0; j < TILE; j++) {
            const int f1 = a + i * STRIDE, f2 = b + j * STRIDE;
            matrices[(segment * NFFT + f1) * NFFT + f2] = sums[i][j] * per_frame;
            if (stands_for_mirror) matrices[(segment * NFFT + f2) * NFFT + f1] = sums[i][j] * per_frame;
          }
      }
#pragma unroll
      for (int i = 0; i < TILE; i++)
        if (inside) own_sums[a + i * STRIDE] += along_row[i];
      __syncwarp();
#pragma unroll
      for (int j = 0; j < TILE; j++)
        if (inside && stands_for_mirror) own_sums[b + j * STRIDE] += along_column[j];
      __syncwarp();
    }

  __syncthreads();
  for (int f = threadIdx.x; f < NFFT; f += 32 * WARPS) {
    float sum = 0;
    for (int w = 0; w < WARPS; w++) sum += sums_of_warp[w][f];
    row_sums[segment * NFFT + f] = sum * per_frame;
  }
}

// The mean of 2 * reach + 1 cells along the axis of this `stride`, wrapping at the edges. A thread owns a cell.
// matrices, out: [segments][NFFT][NFFT].
extern "C" __global__ void box_mean(const float2* __restrict__ matrices, int stride, int reach, long long cells,
                                    float2* __restrict__ out) {
  const long long cell = element_index();
  if (cell >= cells) return;
  const int place = (int)(cell % (NFFT * NFFT)) / stride % NFFT;
  const float2* line = matrices + cell - place * stride;
  float2 sum = {0, 0};
  for (int offset = -reach; offset <= reach; offset++) sum = sum + line[(place + offset + NFFT) % NFFT * stride];
  out[cell] = sum * (1.f / (2 * reach + 1));
}
