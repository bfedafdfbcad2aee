// samples [length, PARTS] -> the energy [probes] and the scaled samples [probes, GROUPS] of the quietest of `each` runs
// from each of `firsts`, as `quietest_runs` in gpufp/bursts/pauses.py gives them. A warp owns a probe.
#include "detection.cuh"

INLINE float2 scaled_at(const float* samples, long long n, float scale) {
  const float2 sample = sample_at(samples, n);
  return make_float2(sample.x * scale, sample.y * scale);
}

extern "C" __global__ void __launch_bounds__(32)
    quietest_runs(const float* samples, const int* firsts, int each, float scale, float* energies, float2* runs) {
  const long long first = (long long)firsts[blockIdx.x] * GROUPS + threadIdx.x;
  float least = LARGEST;
  int best = 0;
  for (int run = 0; run < each; run++) {
    float energy = 0;
    for (int n = 0; n < GROUPS; n += 32) {
      const float2 value = scaled_at(samples, first + run * GROUPS + n, scale);
      energy += value.x * value.x + value.y * value.y;
    }
    energy = warp_reduce(energy, Sum());
    if (energy > 0 && energy < least) least = energy, best = run;
  }
  if (threadIdx.x == 0) energies[blockIdx.x] = least;
  for (int n = 0; n < GROUPS; n += 32)
    runs[blockIdx.x * GROUPS + threadIdx.x + n] = scaled_at(samples, first + best * GROUPS + n, scale);
}
