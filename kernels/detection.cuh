// The shapes that the detector's kernels share with gpufp/bursts, and a transform in shared memory.
#ifndef GPUFP_DETECTION
#define GPUFP_DETECTION
#include "dft.cuh"

#ifndef BINS
#define BINS 1024
#endif
#ifndef PARTS
#define PARTS 2  // 2 for I and Q, 1 for real samples
#endif
constexpr int SLAB = 8, GROUPS = 64, BLOCK = 16, POINTS = 64, FRAME_POINTS = 48, SLAB_POINTS = SLAB * FRAME_POINTS;
constexpr int GROUP_BINS = BINS / GROUPS;

INLINE float2 sample_at(const float* samples, long long n) {
  return PARTS == 2 ? ((const float2*)samples)[n] : make_float2(samples[n], 0);
}

// A block of THREADS transforms each run of N among the TOTAL values of `x`, in Stockham passes of radix 4 and a last
// of radix 2 if need be. It begins and ends with a barrier.
template <int SIGN, int N, int TOTAL, int THREADS, int DONE = 1> INLINE void shared_fft(float2* x) {
  __syncthreads();
  if constexpr (DONE < N) {
    constexpr int RADIX = N / DONE >= 4 ? 4 : 2, EACH = N / RADIX, TURNS = (TOTAL / RADIX + THREADS - 1) / THREADS;
    float2 held[TURNS][RADIX];
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const unsigned butterfly = (turn * THREADS + threadIdx.x) % (TOTAL / RADIX), j = butterfly % EACH;
      float2 step, twiddle;
      __sincosf(SIGN * 2 * PI / (DONE * RADIX) * (j % DONE), &step.y, &step.x);
#pragma unroll
      for (int r = 0; r < RADIX; r++) {
        held[turn][r] = x[butterfly / EACH * N + j + r * EACH];
        if (DONE > 1 && r) held[turn][r] = held[turn][r] * (twiddle = r == 1 ? step : twiddle * step);
      }
      dft<SIGN>(held[turn]);
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const unsigned butterfly = turn * THREADS + threadIdx.x, j = butterfly % EACH;
#pragma unroll
      for (int r = 0; r < RADIX; r++)
        if (butterfly < TOTAL / RADIX) x[butterfly / EACH * N + j / DONE * DONE * RADIX + j % DONE + r * DONE] = held[turn][r];
    }
    shared_fft<SIGN, N, TOTAL, THREADS, DONE * RADIX>(x);
  }
}

// The rank from the least of `values[index]` among `count` values. Ties go by their order.
INLINE int rank_of(const float* values, int count, int index) {
  int rank = 0;
  for (int other = 0; other < count; other++)
    rank += values[other] < values[index] || (values[other] == values[index] && other < index);
  return rank;
}

#endif
