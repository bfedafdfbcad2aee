// A file's own bytes to float32, and the share of the samples that are at an integer type's limits.
//
// raw      [rows, samples, PARTS] values, each aligned to its size of VALUE_BYTES
// decoded  [rows, samples, PARTS], aligned to 16 bytes
// clipped  [rows, tiles] counts, over `divisor`
//
// A block owns a tile of `tile_samples` samples in one row, so that one long row fills the GPU as many short ones do.
// A thread owns every blockDim.x-th quad of four values, so that a warp stores 512 bytes in a row. The few samples at a
// tile's ends that are in no aligned quad go one by one, as all do if `raw` itself is not aligned.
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

constexpr int QUAD_SAMPLES = 4 / PARTS;
constexpr int IN_FLIGHT = 4;  // Loads that a thread starts before it needs the first.
struct alignas(VALUE_BYTES < 4 ? 4 * VALUE_BYTES : 16) Quad { Bits values[4]; };

// Gives whether the sample is at a limit.
INLINE bool convert(const Bits* stored, float* values, int highest) {
  bool at_limit = false;
#pragma unroll
  for (int part = 0; part < PARTS; part++)
    values[part] = to_float(in_native_order(stored[part ^ Q_FIRST]), highest, at_limit);
  return at_limit;
}

INLINE int convert(const Quad& stored, float4& decoded, int highest) {
  float values[4];
  int count = 0;
#pragma unroll
  for (int first = 0; first < 4; first += PARTS) count += convert(stored.values + first, values + first, highest);
  decoded = make_float4(values[0], values[1], values[2], values[3]);
  return count;
}

extern "C" __global__ void decode(const void* __restrict__ raw, float* __restrict__ decoded, float* clipped,
                                  long long samples, int tiles, int tile_samples, int highest, float divisor) {
  const long long in_row = (long long)(blockIdx.x % tiles) * tile_samples;
  const long long first = blockIdx.x / tiles * samples + in_row;
  const int length = (int)min((long long)tile_samples, samples - in_row);
  const Bits* stored = static_cast<const Bits*>(raw) + first * PARTS;
  decoded += first * PARTS;

  const bool is_aligned = reinterpret_cast<unsigned long long>(raw) % alignof(Quad) == 0;
  const int lead = is_aligned ? min((int)(-first & (QUAD_SAMPLES - 1)), length) : length;
  const int quads = (length - lead) / QUAD_SAMPLES;
  const Quad* from = reinterpret_cast<const Quad*>(stored + lead * PARTS);
  float4* to = reinterpret_cast<float4*>(decoded + lead * PARTS);
  const int stride = blockDim.x;
  int count = 0, quad = threadIdx.x;
#pragma unroll 1
  for (; quad + (IN_FLIGHT - 1) * stride < quads; quad += IN_FLIGHT * stride) {
    Quad loaded[IN_FLIGHT];
#pragma unroll
    for (int each = 0; each < IN_FLIGHT; each++) loaded[each] = from[quad + each * stride];
#pragma unroll
    for (int each = 0; each < IN_FLIGHT; each++) count += convert(loaded[each], to[quad + each * stride], highest);
  }
#pragma unroll 1
  for (; quad < quads; quad += stride) count += convert(Quad(from[quad]), to[quad], highest);
#pragma unroll 1
  for (int loose = threadIdx.x; loose < length - quads * QUAD_SAMPLES; loose += stride) {
    const int sample = loose < lead ? loose : loose + quads * QUAD_SAMPLES;
    count += convert(stored + sample * PARTS, decoded + sample * PARTS, highest);
  }
  count = block_reduce(count, Sum());
  if (threadIdx.x == 0) clipped[blockIdx.x] = count / divisor;
}
