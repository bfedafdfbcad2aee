// spectra [frames, bins] -> power, value and turn [rows, SLAB_POINTS], as in gpufp/bursts/envelopes.py.
// A block owns a band. It filters STEPS bins of each of a slab's worth of frames, and transforms them back.
// A row of `places` is a row of the results, a frame, a block and the bin that goes to zero. A row of `filters` is the
// centre's offset from that bin, one over the half-amplitude distance, the gain of the noise and the depth of notches.
#include "detection.cuh"

#ifndef STEPS
#define STEPS 64
#endif
constexpr int TOTAL = STEPS < 512 ? 512 : STEPS, THREADS = TOTAL / 4 < 256 ? TOTAL / 4 : 256;
constexpr int TOGETHER = TOTAL / STEPS, EACH = STEPS / POINTS;

INLINE int offset_of(int n) { return (n + STEPS / 2) % STEPS - STEPS / 2; }

extern "C" __global__ void __launch_bounds__(THREADS, STEPS > 2048 ? 1 : 2)
    envelopes(const float2* spectra, const float* shapes, const float* smooth, int bins, const int* places,
              const float* filters, float* powers, float2* values, float2* turns) {
  __shared__ float2 signal[TOTAL];
  const int4 place = ((const int4*)places)[blockIdx.x];
  const float4 filter = ((const float4*)filters)[blockIdx.x];
  // A thread meets the same bins in every frame.
  constexpr int HELD = (STEPS + THREADS - 1) / THREADS;
  float gains[HELD], total = 0;
#pragma unroll
  for (int turn = 0; turn < HELD; turn++) {
    const int offset = offset_of(turn * THREADS + threadIdx.x);
    const long long bin = (long long)place.z * bins + ((place.w + offset) & (bins - 1));
    float far = (offset - filter.x) * filter.y;
    far *= far, far *= far;
    const float gain = 1 / (1 + far * far);
    total += threadIdx.x < STEPS ? gain * gain : 0;
    gains[turn] = gain * rsqrtf(smooth[bin] + (shapes[bin] - smooth[bin]) * filter.w);
  }
  const float scale = rsqrtf(block_reduce<THREADS>(total, Sum()) * filter.z);

#pragma unroll 1
  for (int first = 0; first < SLAB; first += TOGETHER) {
#pragma unroll
    for (int turn = 0; turn < TOTAL / THREADS; turn++) {
      const int n = turn * THREADS + threadIdx.x;
      const long long frame = place.y + first + n / STEPS;
      signal[n] = spectra[frame * bins + ((place.w + offset_of(n)) & (bins - 1))] * (gains[turn % HELD] * scale);
    }
    shared_fft<1, STEPS, TOTAL, THREADS>(signal);
    for (int point = threadIdx.x; point < TOGETHER * FRAME_POINTS; point += THREADS) {
      const float2* own = signal + point / FRAME_POINTS * STEPS + STEPS / 8 + point % FRAME_POINTS * EACH;
      float2 turn = make_float2(0, 0);
      float sum = 0;
      for (int n = 0; n < EACH; n++) sum += power(own[n]), turn = turn + times_conjugate(own[n + 1], own[n]);
      const long long output = (long long)place.x * SLAB_POINTS + first * FRAME_POINTS + point;
      powers[output] = sum / EACH, values[output] = own[EACH / 2], turns[output] = turn * (1.f / EACH);
    }
    __syncthreads();
  }
}
