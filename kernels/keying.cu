// The pulses of on-off keying. See gpufp/features/keying.py.
// rows: [rows][pitch], of which `length` samples are read. found: [8][rows].
// A block owns a row. Its workspace is the row and its smoothed copy. At the end a lane owns a pulse.
#include "row.cuh"

constexpr int PULSES = 32, SHORTEST = 3, SHORT_LAG = 6, ROUNDS = 3, PERIODS = 6, LONGEST_LAG = 64;
constexpr float MOST_NOISE = .5f, MOST_RIPPLE = .04f, LEAST_COHERENCE = .8f;
constexpr float LEAST_GAP = .5f, MOST_IN_GAP = .35f, SAME_LENGTH = 1.2f;

INLINE float over_pulses(float value) { return warp_reduce(value, Sum()); }
INLINE float2 over_pulses(float2 value) { return warp_reduce(value, Sum()); }
INLINE float cycles(float2 turn) { return atan2f(turn.y, turn.x) / (2 * PI); }

INLINE float shortest(float length, bool is_valid) {
  length = is_valid ? length : 1e9f;
  int alike = 0;
  for (int lane = 0; lane < PULSES; lane++) {
    const float other = __shfl_sync(WHOLE_WARP, length, lane);
    alike += other >= length && other <= SAME_LENGTH * length;
  }
  const float twice = warp_reduce(alike > 1 ? length : 1e9f, Min()), once = warp_reduce(length, Min());
  const float least = twice < 1e9f ? twice : once;
  const bool counts = is_valid && length >= least && length <= SAME_LENGTH * least;
  return over_pulses(counts ? length : 0) / (over_pulses((float)counts) + TINY);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS) measure_keying(
    const float2* __restrict__ rows, int pitch, int samples, int raw, int cells, float2* scratch, int smoothing,
    float* found) {
  float2 *const row = workspace(scratch, cells), *const smooth = row + samples;
  load_without_impulses(rows + (size_t)blockIdx.x * pitch, samples, raw, row);
  const int length = samples - smoothing + 1, lane = threadIdx.x % 32;

  float2 step = zero();
  EACH(i, samples - 1) step = step + times_conjugate(row[i + 1], row[i]) * (magnitude(row[i + 1]) * magnitude(row[i]));
  const float rough = cycles(block_reduce(step, Sum()));
  EACH(i, samples) row[i] = row[i] * tone(-rough, i);
  __syncthreads();
  float sizes[2] = {};
  EACH(i, length) {
    float2 sum = zero();
    for (int k = 0; k < smoothing; k++) sum = sum + row[i + k];
    smooth[i] = sum = sum * (1.f / smoothing);
    sizes[0] += magnitude(sum), sizes[1] += power(sum);
  }
  block_sums(sizes);

  float threshold = .9f * sizes[1] / (sizes[0] + TINY), ripple, noise, loud;
  for (int round = 0; round <= ROUNDS; round++) {
    enum { ON, HIGH, SQUARES, LOUD, OFF, LOW, QUIET, SUMS };
    float sums[SUMS] = {};
    EACH(i, length) {
      const float size = magnitude(smooth[i]), heard = power(row[i + smoothing / 2]);
      auto differs = [&](int at) { return (magnitude(smooth[at]) > threshold) != (size > threshold); };
      // The last levels leave the edges out.
      if (round == ROUNDS && (differs(max(i - smoothing / 2, 0)) || differs(min(i + smoothing / 2, length - 1))))
        continue;
      if (size > threshold) sums[ON]++, sums[HIGH] += size, sums[SQUARES] += size * size, sums[LOUD] += heard;
      else sums[OFF]++, sums[LOW] += size, sums[QUIET] += heard;
    }
    block_sums(sums);
    const float on = sums[ON] + TINY, off = sums[OFF] + TINY, high = sums[HIGH] / on;
    threshold = (sums[LOW] / off + high) / 2;
    if (round < ROUNDS) ripple = sums[SQUARES] / on / (high * high + TINY) - 1;
    loud = sums[LOUD] / on, noise = sums[QUIET] / off / fmaxf(loud - sums[QUIET] / off, 1e-3f);
  }
  if (threadIdx.x >= 32) return;

  __shared__ float edges[2][PULSES];
  edges[0][lane] = edges[1][lane] = 0;
  __syncwarp();
  for (int base = 0, earlier = 0; base < length - 1 && earlier <= PULSES; base += 32) {
    const int i = min(base + lane, length - 1);
    const float before = magnitude(smooth[i]) - threshold;
    const float after = magnitude(smooth[min(i + 1, length - 1)]) - threshold;
    const unsigned rises = __ballot_sync(WHOLE_WARP, before <= 0 && after > 0);
    const int number = earlier + __popc(rises << (31 - lane));
    if ((before > 0) != (after > 0) && number > 0 && number <= PULSES)
      edges[before > 0][number - 1] = i + before / (before - after);
    earlier += __popc(rises);
  }
  __syncwarp();
  const float rise = edges[0][lane], fall = edges[1][lane];
  const bool is_whole = fall - rise >= max(smoothing, SHORTEST);
  const unsigned wholes = __ballot_sync(WHOLE_WARP, is_whole);
  const bool is_pair = (wholes >> lane & 3) == 3;
  const float next = __shfl_down_sync(WHOLE_WARP, rise, 1);
  const float width = shortest(fall - rise, is_whole), period = shortest(next - rise, is_pair);
  const float in_gap = is_pair ? power(row[int((fall + next) / 2) + smoothing / 2]) - MOST_IN_GAP * loud : 0;
  const float spare = is_pair ? next - fall - LEAST_GAP * (fall - rise) : 0;
  const bool has_gaps = (over_pulses(spare) >= 0) & (over_pulses(in_gap) <= 0);

  const int pulses = __popc(wholes), lag = fminf(fmaxf(width / 4, 1), LONGEST_LAG), short_lag = min(lag, SHORT_LAG);
  const int half = fmaxf((.875f * width - lag) / 2, 1);
  float2 early = zero(), late = zero(), short_turn = zero();
  float energy = 0;
  for (int pulse = 0; pulse < PULSES; pulse++) {
    if (!(wholes >> pulse & 1)) continue;
    const int first = edges[0][pulse] + 1 + width / 16;
    float2 halves[2] = {};
    for (int i = first + lane; i < min(first + 2 * half, length); i += 32) {
      const float2 turn = times_conjugate(smooth[min(i + lag, length - 1)], smooth[i]);
      if (i < first + half) halves[0] = halves[0] + turn;
      else halves[1] = halves[1] + turn;
      short_turn = short_turn + times_conjugate(smooth[min(i + short_lag, length - 1)], smooth[i]);
      energy += power(smooth[i]);
    }
    halves[0] = over_pulses(halves[0]), halves[1] = over_pulses(halves[1]);
    if (lane == pulse) early = halves[0], late = halves[1];
  }
  const float2 turn = early + late, all = over_pulses(turn), rest = over_pulses(lane && lane < 4 ? turn : zero());
  const float chirp = cycles(times_conjugate(over_pulses(early), over_pulses(late))) / lag;
  const float coherence = magnitude(all) / (over_pulses(energy) + TINY), none = __uint_as_float(0x7fc00000u);
  const float nearer = cycles(over_pulses(short_turn)) / short_lag;
  if (lane) return;
  const float columns[] = {
      float(noise < MOST_NOISE && ripple < MOST_RIPPLE && coherence > LEAST_COHERENCE && has_gaps),
      wrapped(rough + (pulses ? nearer + wrapped(cycles(all) - nearer * lag) / lag : 0)),
      noise / (max(pulses, 1) * lag * (4 * PI * half) * (4 * PI * half)),
      noise,
      pulses ? width : none,
      pulses > PERIODS ? period : none,
      pulses ? chirp : none,
      wholes & 1 && wholes & 14 ? cycles(times_conjugate(turn, rest)) / lag : none};
#pragma unroll
  for (int n = 0; n < 8; n++) found[(size_t)n * gridDim.x + blockIdx.x] = columns[n];
}
