// samples [n, PARTS] -> spectra [slabs * SLAB, BINS], sums [slabs, BINS], groups [slabs * SLAB, GROUPS] and
// envelope [slabs, 4], as in gpufp/bursts/spectrogram.py. A block owns a slab, and takes its frames in turn.
#include "detection.cuh"

constexpr int THREADS = BINS < 256 ? 64 : BINS < 1024 ? BINS / 4 : 256, EACH = BINS / THREADS;
constexpr int HOP = BINS * 3 / 4, RUN = 64, EVERY = 4, PICKED = SLAB * HOP / EVERY;

INLINE float larger_part(float2 a) { return fmaxf(fabsf(a.x), fabsf(a.y)); }
INLINE int parts_from(float2 a, float bar) { return (fabsf(a.x) >= bar) + (fabsf(a.y) >= bar); }

INLINE void describe_envelope(const float* samples, int count, float scale, float* envelope) {
  constexpr int TURNS = (PICKED + THREADS - 1) / THREADS;
  float2 picked[TURNS];
  float peak = 0, m2 = 0, m4 = 0, m6 = 0;
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    const int n = turn * THREADS + threadIdx.x;
    picked[turn] = n < count ? sample_at(samples, n * EVERY) : make_float2(0, 0);
    const float p = power(picked[turn] * scale);
    peak = fmaxf(peak, larger_part(picked[turn])), m2 += p, m4 += p * p, m6 += p * p * p;
  }
  peak = block_reduce<THREADS>(peak, Max());
  int counts = 0;
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) counts += parts_from(picked[turn], peak) + (parts_from(picked[turn], 0.8f * peak) << 16);
  counts = block_reduce<THREADS>(counts, Sum());
  m2 = block_reduce<THREADS>(m2, Sum()), m4 = block_reduce<THREADS>(m4, Sum()), m6 = block_reduce<THREADS>(m6, Sum());
  const int at_peak = counts & 0xffff;
  const bool is_clipped = at_peak > max(PICKED / 256, 3) && (fabsf(peak - 0.99f) < 0.011f || 4 * at_peak > counts >> 16);
  if (threadIdx.x == 0) *(float4*)envelope = make_float4(is_clipped, m2 / PICKED, m4 / PICKED, m6 / PICKED);
}

INLINE bool has_impulse(const float* samples, float scale, int crest) {
  constexpr int SPAN = (SLAB - 1) * HOP + BINS;
  float peak = 0, energy = 0;
  for (int n = threadIdx.x; n < SPAN; n += THREADS) {
    const float2 sample = sample_at(samples, n) * scale;
    peak = fmaxf(peak, larger_part(sample)), energy += power(sample);
  }
  peak = block_reduce<THREADS>(peak, Max()), energy = block_reduce<THREADS>(energy, Sum());
  return !(energy < 1e30f) || peak * peak * (SPAN * PARTS) > crest * energy;
}

// No sample is left above twice the upper quartile of the amplitudes in its run.
INLINE void limit(float2 (&held)[EACH], float* sizes) {
  __shared__ float ceilings[BINS / RUN];
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) {
    if (!(power(held[turn]) < 1e30f)) held[turn] = make_float2(0, 0);
    sizes[turn * THREADS + threadIdx.x] = sqrtf(power(held[turn]));
  }
  __syncthreads();
  for (int n = threadIdx.x; n < BINS; n += THREADS)
    if (rank_of(sizes + n / RUN * RUN, RUN, n % RUN) == RUN * 3 / 4) ceilings[n / RUN] = 2 * sizes[n];
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) {
    const int n = turn * THREADS + threadIdx.x;
    if (sizes[n] > ceilings[n / RUN]) held[turn] = held[turn] * (ceilings[n / RUN] / sizes[n]);
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS)
    spectrogram(const float* samples, const float* taper, int frames, float scale, int crest, float2* spectra,
                float* sums, float* groups, float* envelope) {
  __shared__ float2 frame[BINS];
  const long long first = (long long)blockIdx.x * SLAB;
  const int present = min(frames - first, (long long)SLAB);
  describe_envelope(samples + (first * HOP + BINS / 8) * PARTS, present * HOP / EVERY, scale, envelope + 4 * blockIdx.x);
  const bool is_impulsive = has_impulse(samples + (first + present - SLAB) * HOP * PARTS, scale, crest);

  float sum[EACH] = {};
#pragma unroll 1
  for (int number = 0; number < SLAB; number++) {
    float2 held[EACH];
#pragma unroll
    for (int turn = 0; turn < EACH; turn++) {
      const long long n = (first + number) * HOP + turn * THREADS + threadIdx.x;
      held[turn] = number < present ? sample_at(samples, n) * scale : make_float2(0, 0);
    }
    __syncthreads();
    if (is_impulsive) limit(held, (float*)frame);
#pragma unroll
    for (int turn = 0; turn < EACH; turn++) frame[turn * THREADS + threadIdx.x] = held[turn] * taper[turn * THREADS + threadIdx.x];
    shared_fft<-1, BINS, BINS, THREADS>(frame);

#pragma unroll
    for (int turn = 0; turn < EACH; turn++) {
      const int bin = turn * THREADS + threadIdx.x;
      spectra[(first + number) * BINS + bin] = frame[bin];
      sum[turn] += power(frame[bin]);
    }
    // Each thread sums some of a group's bins, starting at its own place so as to spare the banks.
    constexpr int LANES = THREADS / GROUPS;
    float group = 0;
#pragma unroll
    for (int n = 0; n < EACH; n++) group += power(frame[threadIdx.x * EACH + (n + threadIdx.x / 4) % EACH]);
    group = warp_reduce<LANES>(group, Sum());
    if (threadIdx.x % LANES == 0) groups[(first + number) * GROUPS + threadIdx.x / LANES] = group;
  }
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) sums[(long long)blockIdx.x * BINS + turn * THREADS + threadIdx.x] = sum[turn];
}
