// Decides a row's QPSK or BPSK symbols, and fits the modulator's faults to them. See gpufp/features/constellation.py.
// rows: [rows][pitch], of which `length` samples are read. values: [rows][COLUMNS].
// A block owns a row. Its workspace is `count` symbols, their points and their weights, then room for transforms.
#include "row.cuh"

constexpr int ECHOES = 2, SETTLING = 6, TERMS = 6 + 2 * ECHOES, COLUMNS = 9;

INLINE float2 over(float2 a, float2 b) { return times_conjugate(a, b) * (1 / power(b)); }

// Filters the row, which begins in `work`, and reads it once a symbol. `rate` is symbols in 1 / `factor` samples.
INLINE void sample_symbols(float2* work, int length, float carrier, const float* gains, int size, int factor,
                           float rate, float2* symbols, int count) {
  float2 *spectrum = work, *spare = work + size, *phase = work + 2 * size, *const fine = work + 3 * size;
  EACH(i, size) spectrum[i] = i < length ? spectrum[i] * tone(-carrier, i) : zero();
  fft<-1>(spectrum, spare, size);
  float energy = 0;
  for (int part = 0; part < factor; part++) {
    const float ramp = (float)part / (factor * size);
    EACH(i, size) phase[i] = spectrum[i] * tone(ramp, 2 * i < size ? i : i - size) * (gains[i] / size);
    fft<1>(phase, spare, size);
    EACH(i, length) energy += power(fine[i * factor + part] = phase[i]);
  }
  const float mean = block_sum(energy) / (length * factor);
  float2 clock = zero();
  EACH(i, length * factor) clock = clock + tone(rate, i) * (power(fine[i]) - mean);
  clock = block_reduce(clock, Sum());
  const float turns = atan2f(clock.y, clock.x) / (2 * PI), timing = turns - floorf(turns);
  EACH(k, count) {
    const float place = (timing + k) / rate;
    const int whole = min((int)place, length * factor - 2);
    symbols[k] = fine[whole] + (fine[whole + 1] - fine[whole]) * (place - whole);
  }
  __syncthreads();
}

// Takes out the carrier and phase that the fourth power shows, and leaves unit power.
INLINE void turn_to_axes(float2* symbols, int count, float2* work, int size) {
  auto fourth = [&](int k) {
    const float2 square = symbols[k] * symbols[k];
    return square * square * (1 / (power(symbols[k]) + TINY));
  };
  float2 *spectrum = work, *spare = work + size;
  EACH(k, size) spectrum[k] = k < count ? fourth(k) : zero();
  fft<-1>(spectrum, spare, size);
  const float line = peak_frequency(size, [&](int i) { return power(spectrum[i]); }).frequency;
  float sums[3] = {};
  EACH(k, count) {
    const float2 turned = fourth(k) * tone(-line, k);
    sums[0] += turned.x, sums[1] += turned.y, sums[2] += power(symbols[k]);
  }
  block_sums(sums);
  const float2 back = phasor(-atan2f(sums[1], sums[0]) / 4) * rsqrtf(sums[2] / count + TINY);
  EACH(k, count) symbols[k] = symbols[k] * tone(-line / 4, k) * back;
  __syncthreads();
}

INLINE float2 nearest_point(float2 symbol) {
  return fabsf(symbol.x) > fabsf(symbol.y) ? make_float2(copysignf(1, symbol.x), 0)
                                           : make_float2(0, symbol.y ? copysignf(1, symbol.y) : 0);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS) modulator_faults(
    const float2* __restrict__ rows, int pitch, int length, int raw, int cells, float2* scratch,
    const float* __restrict__ carriers, const float* __restrict__ gains, int size, int factor, float rate, int count,
    int line_size, float* values) {
  float2 *const symbols = workspace(scratch, cells), *const points = symbols + count, *const work = symbols + 3 * count;
  float* const steady = (float*)(points + count);
  load_without_impulses(rows + (size_t)blockIdx.x * pitch, length, raw, work);
  sample_symbols(work, length, carriers[blockIdx.x], gains, size, factor, rate / factor, symbols, count);
  turn_to_axes(symbols, count, work, line_size);

  EACH(k, count) {
    int on = 0;
    if (k >= SETTLING && k < count - ECHOES && power(symbols[k]) > .25f)
      for (int near = k - SETTLING + 1; near <= k + ECHOES; near++) on += power(symbols[near]) > .25f;
    steady[k] = on >= SETTLING + ECHOES - 1, points[k] = nearest_point(symbols[k]);
  }
  const float tick = 2.f / (count - 1);
  // Number TERMS is the symbol itself.
  auto term = [&](int number, int k) {
    if (number < 3) return number == 0 ? points[k] : number == 1 ? conjugate(points[k]) : make_float2(1, 0);
    const float time = k * tick - 1;
    if (number < 6) return points[k] * (number == 3 ? time * time - 1.f / 3 : number == 4 ? time : time * time * time);
    if (number == TERMS) return symbols[k];
    const int from = k - (number - 6 - ECHOES + (number >= 6 + ECHOES));
    return points[from + (from < 0 ? count : from >= count ? -count : 0)];
  };

  // The normal equations, which elimination turns into the factors in their last column.
  __shared__ float2 system[TERMS][TERMS + 1];
  for (int round = 0; round < 2; round++) {
    __syncthreads();
    for (int cell = threadIdx.x / 32; cell < TERMS * (TERMS + 1); cell += blockDim.x / 32) {
      const int i = cell % TERMS, j = cell / TERMS;
      if (j < i) continue;
      float2 sum = zero();
      for (int k = threadIdx.x % 32; k < count; k += 32)
        sum = sum + times_conjugate(term(j, k), term(i, k)) * steady[k];
      sum = warp_reduce(sum, Sum()) + make_float2(i == j ? .1f : 0, 0);
      if (threadIdx.x % 32 == 0) system[i][j] = sum;
      if (threadIdx.x % 32 == 0 && i < j && j < TERMS) system[j][i] = conjugate(sum);
    }
    const int i = threadIdx.x % TERMS, j = threadIdx.x / TERMS;
    for (int pivot = 0; pivot < TERMS; pivot++) {
      __syncthreads();
      float2 cell = zero();
      if (j <= TERMS) cell = system[pivot][j] * (1 / system[pivot][pivot].x);
      if (j <= TERMS && i != pivot) cell = system[i][j] - system[i][pivot] * cell;
      __syncthreads();
      if (j <= TERMS) system[i][j] = cell;
    }
    __syncthreads();
    if (round) break;
    EACH(k, count) {
      float2 error = symbols[k];
#pragma unroll
      for (int number = 0; number < TERMS; number++) error = error - system[number][TERMS] * term(number, k);
      work[k] = nearest_point(points[k] + over(error, system[0][TERMS] + make_float2(1e-6f, 0)));
    }
    __syncthreads();
    EACH(k, count) points[k] = work[k];
  }

  if (threadIdx.x) return;
  const float2 gain = system[0][TERMS] + make_float2(1e-6f, 0);
  float2 with_echoes = gain;
  for (int number = 6; number < TERMS; number++) with_echoes = with_echoes + system[number][TERMS];
  const float2 image = over(system[1][TERMS], gain), leakage = over(system[2][TERMS], with_echoes);
  const float image_size = magnitude(image) + 1e-9f, leakage_size = magnitude(leakage) + 1e-9f;
  const float2 image_turn = image * (1 / image_size), half_turn = leakage * (1 / leakage_size);
  const float2 leakage_turn = half_turn * half_turn;
  const float2 images = image_turn * image_turn * image_size, leakages = leakage_turn * leakage_turn * leakage_size;
  const float2 cross = times_conjugate(leakage_turn, image_turn) * sqrtf(image_size * leakage_size);
  const float drift = over(system[3][TERMS], gain).y * (4 / PI) * (rate / count) * (rate / count);
  const float columns[] = {
      image_size, images.x, images.y, leakage_size, leakages.x, leakages.y, cross.x, cross.y, drift};
#pragma unroll
  for (int n = 0; n < COLUMNS; n++) values[(size_t)blockIdx.x * COLUMNS + n] = columns[n];
}
