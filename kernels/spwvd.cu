// Time-smoothed lag products of the SPWVD, conjugated for a complex-to-real FFT along the lags:
//   out[t][lag] = weights[t][lag] * sum over u of window[u - instant t] * conj(z[u + lag]) * z[u - lag]
// z: [segments][length]. out: [segments][times][LAGS].
// instants: [times + 2], ascending by at most half + 1, with a spare at each end.
// halves: [2][2 * half + 2], the window from -half - 1 to half, with first its rising and then its falling half zeroed.
//
// A thread owns TILE neighbouring lags for a run of instants, and a block RUNS such runs of one segment.
#include "common.cuh"

#ifndef LAGS
#define LAGS 65
#define RUNS 16
#define STAGED 2560  // room in shared memory for a segment between margins of zeros; 0 reads global memory
#endif
#ifndef RESIDENT
#define RESIDENT 3  // blocks that share a multiprocessor, which caps the registers
#endif

// Odd, so that the lanes of a warp read different banks.
constexpr int TILE = 5;
constexpr int TILES = (LAGS + TILE - 1) / TILE, THREADS = (RUNS * TILES + 31) / 32 * 32;

struct Signal {
  const float2* samples;
  int length;
  INLINE float2 operator[](int i) const {
    return STAGED || (unsigned)i < (unsigned)length ? samples[i] : make_float2(0, 0);
  }
};

// The samples between two instants lie under the falling half of one window and the rising half of the next,
// so each product is formed once and added to both.
INLINE void sweep(Signal z, const float* halves, int half, int instant, int next_instant, int first_lag,
                  float2 (&falling)[TILE], float2 (&rising)[TILE]) {
  const int gap = next_instant - instant, first = min(0, gap - half);
  const float *fall = halves + half + 1, *rise = fall + (2 * half + 2) - gap;
  // One step in time moves each lag's two samples to its neighbour, so a step loads only two for the whole tile.
  float2 later[TILE], earlier[TILE];
#pragma unroll
  for (int l = 1; l < TILE; l++) {
    later[l] = z[instant + first - 1 + (first_lag + l)];
    earlier[l - 1] = z[instant + first - (first_lag + l)];
  }
#pragma unroll TILE
  for (int j = first; j <= half; j++) {
#pragma unroll
    for (int l = 1; l < TILE; l++) later[l - 1] = later[l], earlier[TILE - l] = earlier[TILE - l - 1];
    later[TILE - 1] = z[instant + j + (first_lag + TILE - 1)];
    earlier[0] = z[instant + j - first_lag];
#pragma unroll
    for (int l = 0; l < TILE; l++) {
      const float2 product = times_conjugate(earlier[l], later[l]);
      falling[l] = falling[l] + product * fall[j];
      rising[l] = rising[l] + product * rise[j];
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) lag_products(
    const float2* __restrict__ z, int length, const int* __restrict__ instants, int times, int run_length,
    const float* __restrict__ halves, int half, const float* __restrict__ weights, float2* __restrict__ out) {
  __shared__ float2 staged[STAGED + 1], finished[THREADS * TILE];
  const int blocks_per_segment = (times + RUNS * run_length - 1) / (RUNS * run_length);
  const size_t segment = blockIdx.x / blocks_per_segment;
  const int first_time = blockIdx.x % blocks_per_segment * RUNS * run_length;
  z += segment * length, out += segment * times * LAGS;
  const int margin = half + TILES * TILE;
  if (STAGED) {
#pragma unroll 4
    for (int i = (int)threadIdx.x - margin; i < length + margin; i += THREADS)
      staged[margin + i] = (unsigned)i < (unsigned)length ? z[i] : make_float2(0, 0);
    __syncthreads();
  }
  const Signal signal = {STAGED ? staged + margin : z, length};
  const int run = threadIdx.x / TILES, first_lag = threadIdx.x % TILES * TILE;

  // Step -1 only gathers the rising half of the run's first window.
  float2 sums[TILE] = {};
  for (int step = -1; step < run_length; step++) {
    const int time = first_time + run * run_length + step;
    float2 next_sums[TILE] = {};
    if (run < RUNS && time < times)
      sweep(signal, halves, half, instants[time + 1], instants[time + 2], first_lag, sums, next_sums);
#pragma unroll
    for (int l = 0; l < TILE; l++) finished[threadIdx.x * TILE + l] = sums[l], sums[l] = next_sums[l];
    if (step < 0) continue;

    // Rows leave through shared memory, so that neighbouring lanes write neighbouring lags.
    __syncthreads();
#pragma unroll
    for (int i = threadIdx.x; i < RUNS * LAGS; i += THREADS) {
      const int its_run = i / LAGS, lag = i % LAGS, its_time = first_time + its_run * run_length + step;
      const int cell = its_time * LAGS + lag;
      if (its_time < times) out[cell] = finished[its_run * TILES * TILE + lag] * weights[cell];
    }
    __syncthreads();
  }
}
