// What a block needs to work on one row that it holds whole: sums, peaks, tones, transforms and the impulse limiter.
// Every thread of the block calls each of these. Arrays are in shared memory, or with SCRATCH in the block's own part
// of device memory, for rows too long for that.
#ifndef GPUFP_ROW
#define GPUFP_ROW
#include "dft.cuh"

#ifndef SCRATCH
#define SCRATCH 0
#endif

constexpr int MOST_THREADS = 512;
constexpr float TINY = 1e-20f;
constexpr float IMPULSE = 4.f;  // gpufp.features.baseband

#define EACH(index, count) for (int index = threadIdx.x; index < (count); index += blockDim.x)

INLINE float2* workspace(float2* scratch, int cells) {
  extern __shared__ float2 in_shared[];
  return SCRATCH ? scratch + (size_t)blockIdx.x * cells : in_shared;
}

INLINE float2 zero() { return make_float2(0, 0); }
INLINE float2 conjugate(float2 a) { return make_float2(a.x, -a.y); }
INLINE float magnitude(float2 a) { return power(a) * rsqrtf(power(a) + 1e-36f); }
INLINE float clamp(float value, float reach) { return fminf(fmaxf(value, -reach), reach); }
INLINE float wrapped(float cycles) { return cycles - floorf(cycles + .5f); }
INLINE float2 at_or_zero(const float2* row, int place, int length) {
  return (unsigned)place < (unsigned)length ? row[place] : zero();
}

INLINE float2 phasor(float radians) { return make_float2(__cosf(radians), __sinf(radians)); }

// exp(2 pi i frequency time). The product's rounding error is put back, so that a long row loses nothing.
INLINE float2 tone(float frequency, float time) {
  return phasor(2 * PI * fmaf(frequency, time, -rintf(frequency * time)));
}

// Sums each of `values` over the block. It is also a barrier.
template <int N> INLINE void block_sums(float (&values)[N]) {
  __shared__ float of_warp[MOST_THREADS / 32][N];
#pragma unroll
  for (int n = 0; n < N; n++) {
    values[n] = warp_reduce(values[n], Sum());
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32][n] = values[n];
    values[n] = 0;
  }
  __syncthreads();
#pragma unroll 1
  for (int warp = 0; warp < blockDim.x / 32; warp++)
#pragma unroll
    for (int n = 0; n < N; n++) values[n] += of_warp[warp][n];
  __syncthreads();
}

INLINE float block_sum(float value) {
  float values[] = {value};
  block_sums(values);
  return values[0];
}

// The first place below `count` at which `height`, which is never negative, is greatest. It is also a barrier.
template <class Height> INLINE int highest(int count, Height height) {
  float top = -1;
  int place = 0;
  EACH(i, count) {
    const float here = height(i);
    if (here > top) top = here, place = i;
  }
  const unsigned long long key = top < 0 ? 0 : (unsigned long long)__float_as_uint(top) << 32 | ~(unsigned)place;
  return min(~(unsigned)block_reduce(key, Max()), (unsigned)count - 1);
}

struct Peak { float frequency, height; };

// The place, between bins, and the height of the highest of `size` powers in FFT order. It ends with a barrier.
template <class Power> INLINE Peak peak_frequency(int size, Power power_at) {
  const int top = highest(size, power_at);
  const float before = sqrtf(power_at(top ? top - 1 : size - 1)), after = sqrtf(power_at(top + 1 < size ? top + 1 : 0));
  const float height = power_at(top), bend = fmaxf(2 * sqrtf(height) - before - after, TINY);
  __syncthreads();
  return {wrapped((top + clamp(.5f * (after - before) / bend, .5f)) / size), height};
}

template <int SIGN> INLINE void dft(float2 (&x)[3]) {
  const float2 sum = x[1] + x[2], gap = (x[1] - x[2]) * (SIGN * .86602540378f), middle = x[0] - sum * .5f;
  x[0] = x[0] + sum;
  x[1] = make_float2(middle.x - gap.y, middle.y + gap.x), x[2] = make_float2(middle.x + gap.y, middle.y - gap.x);
}

// One pass of Stockham's transform, after passes whose radices multiply to `done`, a power of two.
template <int SIGN, int RADIX, bool FIRST = false>
INLINE void fft_pass(float2*& from, float2*& to, int size, int done) {
  const int stride = size / RADIX;
  const float radians = __fdividef(SIGN * 2 * PI, done * RADIX);
#pragma unroll 1
  EACH(j, stride) {
    const int k = j & (done - 1);
    float2 x[RADIX], turns[RADIX];
    turns[1] = phasor(radians * k);
#pragma unroll
    for (int r = 0; r < RADIX; r++) {
      if (r > 1) turns[r] = turns[r / 2] * turns[r - r / 2];
      x[r] = from[j + r * stride];
      if (r && !FIRST) x[r] = x[r] * turns[r];
    }
    dft<SIGN>(x);
#pragma unroll
    for (int r = 0; r < RADIX; r++) to[(j - k) * RADIX + k + r * done] = x[r];
  }
  float2* const written = to;
  to = from, from = written;
  __syncthreads();
}

// Transforms `values`, of 2^k or 3 * 2^k points with k >= 2, unscaled. It may swap the two pointers, and spoils
// `spare`. It begins and ends with a barrier.
template <int SIGN> INLINE void fft(float2*& values, float2*& spare, int size) {
  const int twos = size & -size;
  __syncthreads();
  fft_pass<SIGN, 4, true>(values, spare, size, 1);
  int done = 4;
  for (; done * 8 <= twos; done *= 8) fft_pass<SIGN, 8>(values, spare, size, done);
  if (done * 4 == twos) fft_pass<SIGN, 4>(values, spare, size, done);
  if (done * 2 == twos) fft_pass<SIGN, 2>(values, spare, size, done);
  if (twos < size) fft_pass<SIGN, 3>(values, spare, size, twos);
}

// Copies a row. If it is `raw`, no sample is left far above the rest, and the power is then 1. It ends with a barrier.
INLINE void load_without_impulses(const float2* __restrict__ given, int length, bool raw, float2* row) {
  float sum = 0;
  EACH(i, length) sum += magnitude(row[i] = given[i]);
  if (raw) {
    float limit = IMPULSE * block_sum(sum) / length;
    sum = 0;
    EACH(i, length) sum += fminf(magnitude(row[i]), limit);
    limit = IMPULSE * block_sum(sum) / length;
    sum = 0;
    EACH(i, length) sum += fminf(power(row[i]), limit * limit);
    const float gain = 1 / (sqrtf(block_sum(sum) / length) + TINY);
    EACH(i, length) row[i] = row[i] * (gain * fminf(limit * rsqrtf(power(row[i]) + 1e-36f), 1));
  }
  __syncthreads();
}

#endif
