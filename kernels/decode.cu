// A file's own bytes to float32, and a count of the samples at an integer type's limits.
//
// raw      [rows, samples, PARTS] values, each aligned to its size of VALUE_BYTES
// decoded  [rows, samples, PARTS]
// clipped  [rows, tiles]
//
// A block owns a tile of `tile_samples` samples in one row, so that one long row fills the GPU as many short ones do.
// A thread owns every blockDim.x-th sample of the tile.
#include "common.cuh"

#ifndef VALUE_BYTES
#define VALUE_BYTES 2
#define PARTS 2  // 2 for I and Q, 1 for real samples
#define FLOATING 0
#define OFFSET_BINARY 0
#define BYTES_REVERSED 0
#define Q_FIRST 0
#endif

template <int BYTES> struct Word;
template <> struct Word<1> { using type = unsigned char; };
template <> struct Word<2> { using type = unsigned short; };
template <> struct Word<4> { using type = unsigned; };
template <> struct Word<8> { using type = unsigned long long; };
using Bits = Word<VALUE_BYTES>::type;

INLINE Bits in_native_order(Bits stored) {
  if (!BYTES_REVERSED) return stored;
  Bits native = 0;
#pragma unroll
  for (int byte = 0; byte < VALUE_BYTES; byte++)
    native |= Bits((stored >> 8 * byte) & 0xff) << 8 * (VALUE_BYTES - 1 - byte);
  return native;
}

// `highest` is the greatest integer that the type can hold, moved to the top of 32 signed bits.
INLINE float to_float(Bits bits, int highest, bool& at_limit) {
#if FLOATING && VALUE_BYTES == 8
  union { Bits bits; double value; } wide = {bits};
  return (float)wide.value;
#elif FLOATING
  return __uint_as_float(bits);
#else
  constexpr unsigned SIGN = 0x80000000u;
  const int value = (int)(((unsigned)bits << (32 - 8 * VALUE_BYTES)) ^ (OFFSET_BINARY ? SIGN : 0u));
  at_limit |= value == (int)SIGN || value >= highest;
  return value * (1.0f / SIGN);
#endif
}

extern "C" __global__ void decode(const void* raw, float* decoded, int* clipped, long long samples, int tiles,
                                  int tile_samples, int highest) {
  const long long row_start = blockIdx.x / tiles * samples;
  const long long first = (long long)(blockIdx.x % tiles) * tile_samples;
  const long long stop = min(first + tile_samples, samples);
  int count = 0;
  for (long long sample = first + threadIdx.x; sample < stop; sample += blockDim.x) {
    const long long index = row_start + sample;
    const Bits* stored = static_cast<const Bits*>(raw) + index * PARTS;
    bool at_limit = false;
#if PARTS == 2
    const float in_phase = to_float(in_native_order(stored[Q_FIRST]), highest, at_limit);
    const float quadrature = to_float(in_native_order(stored[1 - Q_FIRST]), highest, at_limit);
    reinterpret_cast<float2*>(decoded)[index] = make_float2(in_phase, quadrature);
#else
    decoded[index] = to_float(in_native_order(stored[0]), highest, at_limit);
#endif
    count += at_limit;
  }
  count = block_reduce(count, Sum());
  if (threadIdx.x == 0) clipped[blockIdx.x] = count;
}
