// Finds which known waveform each row holds, and where, and takes it away. See gpufp/features/alignment.py.
// rows: [rows][pitch], of which `length` samples are read. found: [5][rows]. residuals: [rows][longest].
// A block owns a row. Its workspace is the row, then `work_cells` for transforms, then the scores of the delays.
#include "row.cuh"

constexpr int MARGIN = 16, MOST_LAGS = 4, MOST_CANDIDATES = 3;
constexpr float FARTHER = 1.1f;

// Fields named *_at are places in `tables`. Keep in step with gpufp.features.alignment.
struct Search { int reach, size, candidates, lag_count, lags[MOST_LAGS], filters_at; };
struct Waveform {
  int length, start, phases, spectrum_size, delay_size, phases_at, weighted_at, allowance_at, corrector_at;
  float energy, stride, enough;
  Search searches[2];
};
struct Position { int which; float delay, offset, match; };

// Scores every delay in reach, on products of two samples, which the carrier does not change.
INLINE void score_delays(const float2* row, int length, const Waveform& waveform, const Search& search,
                         const float2* __restrict__ tables, float2* work, float* scores) {
  const int first = waveform.start - search.reach, span = waveform.length + 2 * search.reach, size = search.size;
  const int delays = 2 * search.reach + 1, phases = waveform.phases;
  const float2* filter = tables + search.filters_at;
  EACH(i, delays * phases) scores[i] = 0;
  for (int n = 0; n < search.lag_count; n++) {
    const int lag = search.lags[n];
    float2 *spectrum = work, *spare = work + size, *product = work + 2 * size;
    EACH(i, size) {
      const float2 late = i + lag < span ? at_or_zero(row, first + i + lag, length) : zero();
      spectrum[i] = times_conjugate(late, at_or_zero(row, first + i, length));
    }
    fft<-1>(spectrum, spare, size);
    for (int phase = 0; phase < phases; phase++, filter += size) {
      EACH(i, size) product[i] = spectrum[i] * filter[i];
      fft<1>(product, spare, size);
      EACH(i, delays) scores[i * phases + phase] += power(product[i]);
      __syncthreads();
    }
  }

  auto fourth = [&](int i) {
    const float square = power(at_or_zero(row, first + i, length));
    return square * square;
  };
  float sums[2] = {};
  EACH(i, span) sums[0] += fourth(i), sums[1] += i < waveform.length ? fourth(i) : 0;
  block_sums(sums);
  if (threadIdx.x < 32) {
    float energy = sums[1];
    for (int base = 0; base < delays; base += 32) {
      const int delay = base + threadIdx.x;
      float change = delay ? fourth(delay + waveform.length - 1) - fourth(delay - 1) : 0;
      for (int distance = 1; distance < 32; distance *= 2) {
        const float earlier = __shfl_up_sync(WHOLE_WARP, change, distance);
        if (threadIdx.x >= distance) change += earlier;
      }
      const float scale = 1 / (energy + change + 1e-3f * sums[0] + TINY);
      for (int phase = 0; phase < phases && delay < delays; phase++) scores[delay * phases + phase] *= scale;
      energy += __shfl_sync(WHOLE_WARP, change, 31);
    }
  }
  __syncthreads();
}

// The best of the likeliest delays, each with its best carrier.
INLINE Position find(const float2* row, int length, const Waveform& waveform, const Search& search,
                     const float2* __restrict__ tables, float2* work, float* scores) {
  score_delays(row, length, waveform, search, tables, work, scores);
  const int steps = (2 * search.reach + 1) * waveform.phases, size = waveform.spectrum_size;
  Position best = {0, 0, 0, -1};
  static_assert(MOST_CANDIDATES == 3);
  int last = -1, before_last = -1;
  for (int n = 0; n < search.candidates; n++) {
    const int step = highest(steps, [&](int i) {
      const bool is_peak = scores[i] >= scores[i ? i - 1 : steps - 1] && scores[i] > scores[i + 1 < steps ? i + 1 : 0];
      return is_peak && i != last && i != before_last ? scores[i] : 0;
    });
    before_last = last, last = step;
    const int first = waveform.start - search.reach + step / waveform.phases;
    const float2* shape = tables + waveform.phases_at + step % waveform.phases * waveform.length;
    float2 *spectrum = work, *spare = work + size;
    float energy = 0;
    EACH(i, size) {
      spectrum[i] = zero();
      if (i >= waveform.length) continue;
      const float2 sample = at_or_zero(row, first + i, length);
      spectrum[i] = times_conjugate(sample, shape[i]);
      energy += power(sample) * tables[waveform.allowance_at + i].y;
    }
    energy = block_sum(energy);
    fft<-1>(spectrum, spare, size);
    const Peak peak = peak_frequency(size, [&](int i) { return power(spectrum[i]); });
    const float match = peak.height / (energy * waveform.energy + TINY);
    if (match > best.match) best = {0, (float)step / waveform.phases - search.reach, peak.frequency, match};
  }
  return best;
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1) align_rows(
    const float2* __restrict__ rows, int pitch, int length, int raw, int cells, float2* scratch,
    const Waveform* __restrict__ waveforms, int count, const float2* __restrict__ tables, int steps, int work_cells,
    int longest, int* which, float* found, float2* residuals) {
  float2 *const row = workspace(scratch, cells), *const work = row + length;
  load_without_impulses(rows + (size_t)blockIdx.x * pitch, length, raw, row);

  Position best = {0, 0, 0, -1};
  for (int far = 0; far < 2 && best.match < waveforms[best.which].enough; far++) {
    float to_beat = FARTHER * best.match;
    for (int n = 0; n < count; n++) {
      const Search& search = waveforms[n].searches[far];
      if (!search.candidates) continue;
      const Position position = find(row, length, waveforms[n], search, tables, work, (float*)(work + work_cells));
      if (position.match > to_beat) best = position, best.which = n, to_beat = position.match;
    }
  }

  const Waveform& waveform = waveforms[best.which];
  const int size = waveform.delay_size, samples = waveform.length;
  const float2 *shape = tables + waveform.phases_at, *weighted = tables + waveform.weighted_at;
  const float2 *allowances = tables + waveform.allowance_at, *corrector = tables + waveform.corrector_at;
  const float whole = floorf(best.delay);
  const int first = waveform.start + (int)whole;
  auto seen = [&](int i) { return (unsigned)(first + i) < (unsigned)length ? allowances[i].y : 0; };
  residuals += (size_t)blockIdx.x * longest;

  float fraction = best.delay - whole, offset = best.offset, match = 0, noise = 0;
  float2 gain = zero();
  for (int step = 0; step < steps; step++) {
    float2 *straight = work, *spare = work + size;
    EACH(i, size) {
      const float2 sample = i < samples + 2 * MARGIN ? at_or_zero(row, first - MARGIN + i, length) : zero();
      straight[i] = sample * tone(-offset, i - MARGIN - (samples - 1) * .5f);
    }
    fft<-1>(straight, spare, size);
    const float ramp = fraction / size, scale = 1.f / size;
    EACH(i, size) straight[i] = straight[i] * tone(ramp, 2 * i < size ? i : i - size) * scale;
    fft<1>(straight, spare, size);
    straight += MARGIN;

    enum { GAIN_I, GAIN_Q, WEIGHT, SEEN, LIKE_I, LIKE_Q, POWER, OWN, SUMS };
    float sums[SUMS] = {};
    EACH(i, samples) {
      const float2 part = straight[i] * weighted[i], like = times_conjugate(straight[i], shape[i]);
      sums[GAIN_I] += part.x, sums[GAIN_Q] += part.y, sums[LIKE_I] += like.x, sums[LIKE_Q] += like.y;
      sums[WEIGHT] += seen(i) * (weighted[i] * shape[i]).x, sums[SEEN] += seen(i);
      sums[POWER] += seen(i) * power(straight[i]), sums[OWN] += seen(i) * power(shape[i]);
    }
    block_sums(sums);
    match = power(make_float2(sums[LIKE_I], sums[LIKE_Q])) / (sums[POWER] * sums[OWN] + TINY);
    gain = make_float2(sums[GAIN_I], sums[GAIN_Q]) * (1 / (sums[WEIGHT] + TINY)) + make_float2(1e-6f, 0);
    const float2 undo = conjugate(gain) * (1 / power(gain));
    float typical = 0;
    EACH(i, samples) typical += magnitude(straight[i] = (straight[i] * undo - shape[i]) * seen(i));
    typical = block_sum(typical) / (sums[SEEN] + TINY);

    float errors[3] = {};
    EACH(i, longest) {
      float2 residual = zero();
      if (i < samples) {
        residual = straight[i] * fminf(allowances[i].x * typical * rsqrtf(power(straight[i]) + 1e-36f), 1);
        errors[0] += residual.x * corrector[2 * i].x + residual.y * corrector[2 * i + 1].x;
        errors[1] += residual.x * corrector[2 * i].y + residual.y * corrector[2 * i + 1].y;
        errors[2] += power(residual);
      }
      if (step == steps - 1) residuals[i] = residual;
    }
    block_sums(errors);
    offset += clamp(errors[0], .5f / samples), fraction += clamp(errors[1], waveform.stride);
    noise = sums[SEEN] ? errors[2] / sums[SEEN] : 1;
  }
  if (threadIdx.x) return;
  which[blockIdx.x] = best.which;
  const float columns[] = {whole + fraction, wrapped(offset), match, noise, atan2f(gain.y, gain.x)};
#pragma unroll
  for (int n = 0; n < 5; n++) found[(size_t)n * gridDim.x + blockIdx.x] = columns[n];
}

// values[row][column] = residuals[row] . matrices[which[row]][column] - biases[which[row]][column], with complex
// numbers as pairs of floats. A warp owns a row, and the block's warps read each column together, from the cache.
extern "C" __global__ void project(
    const float2* __restrict__ residuals, const int* __restrict__ which, int rows, int longest,
    const float2* __restrict__ matrices, const float* __restrict__ biases, int columns, float* values) {
  constexpr int AT_ONCE = 8;
  const long long row = element_index() / 32;
  if (row >= rows) return;
  residuals += row * longest, values += row * columns;
  matrices += (size_t)which[row] * columns * longest, biases += which[row] * columns;
  for (int first = 0; first < columns; first += AT_ONCE) {
    float sums[AT_ONCE] = {};
    for (int i = threadIdx.x % 32; i < longest; i += 32) {
      const float2 residual = residuals[i];
#pragma unroll
      for (int n = 0; n < AT_ONCE; n++) {
        const float2 factor = matrices[min(first + n, columns - 1) * longest + i];
        sums[n] = fmaf(residual.y, factor.y, fmaf(residual.x, factor.x, sums[n]));
      }
    }
#pragma unroll
    for (int n = 0; n < AT_ONCE; n++) {
      const float sum = warp_reduce(sums[n], Sum());
      if (threadIdx.x % 32 == n && first + n < columns) values[first + n] = sum - biases[first + n];
    }
  }
}
