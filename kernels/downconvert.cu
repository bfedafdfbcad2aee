// samples [rows, width] -> result [rows, count]. A thread owns one output, and works out its own filter taps, so the
// step may be any positive real. The filter is a Blackman-windowed sinc at the lower of the two rates.
#include "common.cuh"

#ifndef LOBES
#define LOBES 12
#endif

INLINE float2 phasor(float turns) {
  float2 result;
  sincospif(2 * turns, &result.y, &result.x);
  return result;
}

INLINE float tap(float lobes) {
  const float cosine = phasor(fminf(fabsf(lobes) / LOBES, 1) / 2).x;
  const float sinc = lobes == 0 ? 1 : __fdividef(phasor(lobes / 2).y, PI * lobes);
  return sinc * (0.34f + 0.5f * cosine + 0.16f * cosine * cosine);
}

extern "C" __global__ void downconvert(const float2* samples, const long long* offsets, const double* shifts,
                                       double step, int rows, int width, int count, float2* result) {
  const long long output = element_index(), row = output / count;
  if (row >= rows) return;
  const double position = output % count * step, stretch = fmax(step, 1.0), shift = shifts[row];
  const long long whole = (long long)position, centre = offsets[row] + whole;
  const long long margin = (long long)ceil(LOBES * stretch);
  const float fraction = position - whole, narrowing = 1 / stretch;

  float2 sum = make_float2(0, 0);
  for (long long n = max(centre + 1 - margin, 0LL); n <= min(centre + margin, width - 1LL); n++) {
    const double turns = shift * (n - offsets[row]);
    const float weight = tap((int(n - centre) - fraction) * narrowing) * narrowing;
    sum = sum + times_conjugate(samples[row * width + n], phasor(turns - floor(turns))) * weight;
  }
  result[output] = sum;
}
