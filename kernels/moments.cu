// The columns of the moments family, from a row, its carrier and its autocorrelation. See gpufp/features/moments.py.
// rows: [rows][pitch], of which `length` samples are read. lags: [rows][LAGS]. values: [rows][COLUMNS].
// A block owns a row. Its workspace is the row, two arrays of `long_size`, and the strength of each rhythm.
#include "row.cuh"

constexpr int LAGS = 65, KEPT_LAGS = 12, BANDS = 32, CYCLES = 28;
enum { CARRIER, AMPLITUDE, COHERENCES = AMPLITUDE + 3, FREQUENCY = COHERENCES + 6, CUMULANTS = FREQUENCY + 3,
       AUTOCORRELATION = CUMULANTS + 6, SPECTRUM = AUTOCORRELATION + KEPT_LAGS, RHYTHMS = SPECTRUM + BANDS,
       COLUMNS = RHYTHMS + CYCLES };

// Writes the spread, skewness and kurtosis of `count` values.
template <class Value> INLINE void shape(int count, Value value, float* columns) {
  float sum = 0, sums[3] = {};
  EACH(i, count) sum += value(i);
  const float mean = block_sum(sum) / count;
  EACH(i, count) {
    const float deviation = value(i) - mean, square = deviation * deviation;
    sums[0] += square, sums[1] += square * deviation, sums[2] += square * square;
  }
  block_sums(sums);
  if (threadIdx.x) return;
  const float variance = sums[0] / count + 1e-8f;
  columns[0] = logf(variance) / 2, columns[1] = sums[1] / count / (variance * sqrtf(variance));
  columns[2] = logf(sums[2] / count / (variance * variance) + 1);
}

// Weakens what lies outside the row's own band, takes the carrier out, and leaves unit power.
INLINE void centre(float2* row, int length, float carrier, const float2* lags, const float* window,
                   float2* work, int size) {
  float2 *smooth = work, *spectrum = work + size, *spare = work + 2 * size;
  EACH(i, size) smooth[i] = i < BANDS ? lags[i] * window[i] : zero(), spectrum[i] = at_or_zero(row, i, length);
  fft<-1>(smooth, spare, size);
  fft<-1>(spectrum, spare, size);
  const float top = smooth[highest(size, [&](int i) { return fmaxf(smooth[i].x, 0); })].x;
  EACH(i, size) {
    const float level = fmaxf(smooth[i].x, 0), weak = __fdividef(level, level + top + TINY);
    spectrum[i] = spectrum[i] * (weak * weak / size);
  }
  fft<1>(spectrum, spare, size);
  float energy = 0;
  EACH(i, length) energy += power(spectrum[i]);
  const float gain = rsqrtf(block_sum(energy) / length + TINY);
  EACH(i, length) row[i] = spectrum[i] * tone(-carrier, i) * gain;
  __syncthreads();
}

INLINE void statistics(const float2* row, int length, float* frequencies, float* values) {
  shape(length, [&](int i) { return magnitude(row[i]); }, values + AMPLITUDE);
  EACH(i, length - 1) {
    const float2 turn = times_conjugate(row[i + 1], row[i]);
    frequencies[i] = atan2f(turn.y, turn.x);
  }
  shape(length - 1, [&](int i) { return frequencies[i]; }, values + FREQUENCY);

  auto unit = [&](int i) { return row[i] * __fdividef(1, magnitude(row[i]) + 1e-6f); };
  for (int n = 0; n < 3; n++) {
    const int step = min(1 << 2 * n, length / 2);
    float sums[4] = {};
    EACH(i, length - step) {
      const float2 turn = times_conjugate(unit(i + step), unit(i)), twice = turn * turn;
      sums[0] += turn.x, sums[1] += turn.y, sums[2] += twice.x, sums[3] += twice.y;
    }
    block_sums(sums);
    if (threadIdx.x == 0) values[COHERENCES + 2 * n] = magnitude(make_float2(sums[0], sums[1])) / (length - step);
    if (threadIdx.x == 0) values[COHERENCES + 2 * n + 1] = magnitude(make_float2(sums[2], sums[3])) / (length - step);
  }

  float sums[10] = {};
  EACH(i, length) {
    const float2 sample = row[i], square = sample * sample, fourth = square * square;
    const float size = power(sample);
    sums[0] += sample.x, sums[1] += sample.y, sums[2] += square.x, sums[3] += square.y;
    sums[4] += fourth.x, sums[5] += fourth.y, sums[6] += square.x * size, sums[7] += square.y * size;
    sums[8] += size * size, sums[9] += size * size * size;
  }
  block_sums(sums);
  if (threadIdx.x) return;
  auto mean = [&](int n) { return make_float2(sums[n], sums[n + 1]) * (1.f / length); };
  const float2 m20 = mean(2), even = mean(8);
  values += CUMULANTS;
  values[0] = magnitude(mean(0)), values[1] = magnitude(m20), values[2] = magnitude(mean(4) - m20 * m20 * 3);
  values[3] = magnitude(mean(6) - m20 * 3), values[4] = even.x - power(m20) - 2, values[5] = even.y - 9 * even.x + 12;
}

INLINE void rhythms(const float2* row, int length, float2* work, int size, const int* borders, float* values) {
  float* const strength = (float*)(work + 2 * size);
  EACH(i, size / 2 + 1) strength[i] = 0;
  // Two real sequences go through one transform, as its real and imaginary parts.
  for (int pass = 0; pass < 2; pass++) {
    const int one = pass ? min(12, length / 2) : 0, other = pass ? length : 4;
    auto product = [&](int i, int step) { return i + step < length ? times_conjugate(row[i + step], row[i]).x : 0; };
    float2 *spectrum = work, *spare = work + size;
    float sums[2] = {};
    EACH(i, length) sums[0] += product(i, one), sums[1] += product(i, other);
    block_sums(sums);
    const float2 means = make_float2(sums[0] / (length - one), sums[1] / max(length - other, 1));
    EACH(i, size) {
      spectrum[i].x = i + one < length ? product(i, one) - means.x : 0;
      spectrum[i].y = i + other < length ? product(i, other) - means.y : 0;
    }
    fft<-1>(spectrum, spare, size);
    EACH(i, size / 2 + 1) strength[i] += (power(spectrum[i]) + power(spectrum[i ? size - i : 0])) / 2;
  }
  __syncthreads();
  for (int band = threadIdx.x / 32; band < CYCLES; band += blockDim.x / 32) {
    float top = 0;
    for (int i = borders[band + 1] + threadIdx.x % 32; i <= borders[band]; i += 32) top = fmaxf(top, strength[i]);
    top = warp_reduce(top, Max());
    if (threadIdx.x % 32 == 0) values[RHYTHMS + band] = logf(top / length / length + 1e-9f);
  }
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS) moments(
    const float2* __restrict__ rows, int pitch, int length, int raw, int cells, float2* scratch,
    const float* __restrict__ carriers, const float2* __restrict__ lags, const int* __restrict__ kept_lags,
    const float* __restrict__ short_window, const float* __restrict__ long_window, const int* __restrict__ borders,
    int size, int long_size, float* values) {
  float2 *const row = workspace(scratch, cells), *const work = row + length;
  load_without_impulses(rows + (size_t)blockIdx.x * pitch, length, raw, row);
  lags += (size_t)blockIdx.x * LAGS, values += (size_t)blockIdx.x * COLUMNS;

  if (threadIdx.x == 0) values[CARRIER] = carriers[blockIdx.x];
  EACH(i, KEPT_LAGS) values[AUTOCORRELATION + i] = magnitude(lags[kept_lags[i]]) / (magnitude(lags[1]) + .05f);
  EACH(band, BANDS) {
    float level = 0;
    for (int lag = 0; lag < BANDS / 2; lag++)
      level += (lags[lag] * tone(.5f - (float)band / BANDS, lag)).x * short_window[lag];
    values[SPECTRUM + band] = logf(fmaxf(level, 0) + 1e-4f);
  }
  centre(row, length, carriers[blockIdx.x], lags, long_window, work, size);
  statistics(row, length, (float*)work, values);
  rhythms(row, length, work, long_size, borders, values);
}
