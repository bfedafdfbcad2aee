// Scales each segment to unit mean power, and says whether it can be used.
// values, unit: [segments][floats], with I and Q as neighbours if complex. A block owns a segment.
#include "common.cuh"

constexpr unsigned char OK = 0, SILENT = 2, NON_FINITE = 3;  // gpufp.transforms.segments.Status

extern "C" __global__ void normalise(
    const float* __restrict__ values, int floats, int samples, float* unit, float* rms, unsigned char* status) {
  values += (size_t)blockIdx.x * floats, unit += (size_t)blockIdx.x * floats;

  // Without its sign, a float's bits sort as its magnitude does, with infinity and NaN on top.
  unsigned peak_bits = 0;
  for (int i = threadIdx.x; i < floats; i += blockDim.x)
    peak_bits = max(peak_bits, __float_as_uint(values[i]) & 0x7fffffffu);
  peak_bits = block_reduce(peak_bits, Max());
  const unsigned exponent = peak_bits >> 23;
  const unsigned char verdict = exponent == 0 ? SILENT : exponent == 255 ? NON_FINITE : OK;
  if (verdict != OK) {
    // A harmless stand-in spares every later stage a special case.
    for (int i = threadIdx.x; i < floats; i += blockDim.x) unit[i] = (i % 7 - 3) / 2.f;
    if (threadIdx.x == 0) rms[blockIdx.x] = verdict == SILENT ? 0.f : __uint_as_float(0x7fc00000u);
    if (threadIdx.x == 0) status[blockIdx.x] = verdict;
    return;
  }

  // A power of two near 1 / peak keeps the squares in range, and rounds nothing.
  const float shrink = __uint_as_float((254u - min(exponent, 253u)) << 23);
  float energy = 0;
  for (int i = threadIdx.x; i < floats; i += blockDim.x) energy += (values[i] * shrink) * (values[i] * shrink);
  const float shrunk_rms = sqrtf(block_reduce(energy, Sum()) / samples), gain = 1 / shrunk_rms;
  for (int i = threadIdx.x; i < floats; i += blockDim.x) unit[i] = values[i] * shrink * gain;
  if (threadIdx.x == 0) rms[blockIdx.x] = shrunk_rms / shrink, status[blockIdx.x] = OK;
}
