// The carrier of a row of chirps, whatever its symbols. See gpufp/features/chirps.py.
// rows: [rows][pitch], of which `length` samples are read. found: [3][rows], left alone where a row is not wanted.
// A block owns a row. Its workspace is the row, then two arrays for a symbol's padded transform.
#include "row.cuh"

constexpr int MOST_SYMBOLS = 8, FRACTIONS = 8, PADDING = 4, TURNS = 64;

// Times are eighths of a sample, and `chips` a power of two, so each term sheds its whole turns exactly.
INLINE float2 symbol(int value, float time, int chips) {
  const float scale = 1.f / chips;
  return tone(time * scale, time / 2 + value - chips / 2) * tone(-1, fmaxf(time + value - chips, 0));
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS) chirp_carrier(
    const float2* __restrict__ rows, int pitch, int length, int raw, int cells, float2* scratch,
    const bool* __restrict__ is_wanted, int chips, int symbols, int start, int reach, float centre, float* found) {
  if (!is_wanted[blockIdx.x]) return;
  float2* const row = workspace(scratch, cells);
  load_without_impulses(rows + (size_t)blockIdx.x * pitch, length, raw, row);

  __shared__ float peaks[MOST_SYMBOLS];
  float energy = 0;
  for (int k = 0; k < symbols; k++) {
    float2 *spectrum = row + length, *spare = spectrum + PADDING * chips;
    EACH(i, PADDING * chips) {
      const float2 sample = i < chips ? at_or_zero(row, start + k * chips + i, length) : zero();
      spectrum[i] = times_conjugate(sample, symbol(0, i, chips)), energy += power(sample);
    }
    fft<-1>(spectrum, spare, PADDING * chips);
    const int top = highest(PADDING * chips, [&](int i) { return power(spectrum[i]); });
    if (threadIdx.x == 0) peaks[k] = (float)top / PADDING;
  }
  energy = block_sum(energy);

  __shared__ float2 sums[FRACTIONS][MOST_SYMBOLS];
  __shared__ int values[FRACTIONS][MOST_SYMBOLS];
  for (int task = threadIdx.x / 32; task < FRACTIONS * symbols; task += blockDim.x / 32) {
    const int k = task / FRACTIONS, step = task % FRACTIONS;
    const float fraction = (float)step / FRACTIONS;
    float top = -1;
    for (int near = -1; near <= 1; near++) {
      const int value = ((int)(peaks[k] + fraction + .5f) + near) & (chips - 1);
      float2 sum = zero();
      for (int i = threadIdx.x % 32; i < chips; i += 32)
        sum = sum + times_conjugate(at_or_zero(row, start + k * chips + i, length), symbol(value, i - fraction, chips));
      sum = warp_reduce(sum, Sum());
      if (power(sum) > top && threadIdx.x % 32 == 0) sums[step][k] = sum, values[step][k] = value;
      top = fmaxf(top, power(sum));
    }
  }
  __syncthreads();

  const int wholes = 2 * reach + 1;
  auto height = [&](int trial, int turn) {
    const int step = trial / wholes, whole = trial % wholes - reach;
    float2 sum = zero();
    for (int k = 0; k < symbols; k++)
      sum = sum + sums[step][k] * tone(1, (float)(values[step][k] * whole) / chips - (float)(turn * k) / TURNS);
    return power(sum);
  };
  const int trial = highest(FRACTIONS * wholes * TURNS, [&](int i) { return height(i / TURNS, i % TURNS); }) / TURNS;
  const Peak peak = peak_frequency(TURNS, [&](int turn) { return height(trial, turn); });
  if (threadIdx.x) return;
  found[blockIdx.x] = centre + wrapped(peak.frequency - centre * chips) / chips;
  found[gridDim.x + blockIdx.x] = peak.height / (energy * chips * symbols + TINY);
  found[2 * (size_t)gridDim.x + blockIdx.x] = (float)(trial / wholes) / FRACTIONS + trial % wholes - reach;
}
