// powers [edges, SLAB_POINTS] and samples [length, PARTS] -> results [edges, 2], the sample and the contrast of each
// row's likeliest step up, as `rises` in gpufp/bursts/edges.py gives them. A warp owns an edge.
#include "detection.cuh"

constexpr int WARPS = 4, NEAR = 128;

struct Search { double inward, entry, earliest, latest, level, skipped, averaged, first, reach, dc[2]; };

// The log likelihood ratio of one power, for a step up to `on` by the ratio `step`.
struct Score {
  float on, bar;
  INLINE Score(float on, float step) : on(on), bar(logf(step) / (step - 1)) {}
  INLINE float operator()(float power) const { return fminf(power / on, 1.3f) - bar; }
};

// The first place in [low, high) at which the sum of the scores before it is least.
INLINE int likeliest(const float* powers, int low, int high, Score score) {
  const int lane = threadIdx.x % 32;
  float before = 0, least = LARGEST;
  int best = 0;
  for (int first = low; first < high; first += 32) {
    const float own = first + lane < high ? score(powers[first + lane]) : 0;
    float sum = own;
    for (int distance = 1; distance < 32; distance *= 2) {
      const float earlier = __shfl_up_sync(WHOLE_WARP, sum, distance);
      sum += lane >= distance ? earlier : 0;
    }
    if (first + lane < high && before + sum - own < least) least = before + sum - own, best = first + lane;
    before += __shfl_sync(WHOLE_WARP, sum, 31);
  }
  return warp_reduce(least == warp_reduce(least, Min()) ? best : SLAB_POINTS, Min());
}

extern "C" __global__ void __launch_bounds__(32 * WARPS)
    rises(const float* all_powers, const Search* searches, int edges, const float* samples, long long length, float scale,
          int point, float strong, double* results) {
  __shared__ float of_warp[WARPS][SLAB_POINTS];
  const int lane = threadIdx.x % 32;
  const long long edge = blockIdx.x * WARPS + threadIdx.x / 32;
  if (edge >= edges) return;
  const Search search = searches[edge];
  const int inward = search.inward, low = max((int)search.earliest, 0), entry = max((int)search.entry, 0), reach = search.reach;
  const float level = search.level;
  int high = min((int)search.latest, SLAB_POINTS);
  float* powers = of_warp[threadIdx.x / 32];
  for (int n = lane; n < SLAB_POINTS; n += 32) powers[n] = all_powers[edge * SLAB_POINTS + (inward > 0 ? n : SLAB_POINTS - 1 - n)];
  __syncwarp();

  float on = fmaxf(level, 2);
  if (level >= strong) {
    float most = 0;
    int first_up = high;
    for (int n = entry + lane; n < high; n += 32) most = fmaxf(most, powers[n]);
    on = fmaxf(warp_reduce(most, Max()) / 1.3f, 2);
    for (int n = entry + lane; n < high; n += 32) first_up = powers[n] > fmaxf(on / 8, fminf(on / 2, strong)) ? min(first_up, n) : first_up;
    high = min(warp_reduce(first_up, Min()) + (int)search.skipped / 2 + 1, high);
  }
  const Score score(on, fminf(on, strong));
  const int best = likeliest(powers, low, high, score), before = best - (int)search.skipped;
  const float up = fmaxf(score(powers[best]), 0), down = fminf(score(powers[max(best - 1, 0)]), 0);
  const long long rough = llrint(search.first + inward * point * (best - (double)(up / (up - down + 1e-9f))));
  const int from = max(before - (int)search.averaged, 0);
  float outside = 0;
  for (int n = from + lane; n < before; n += 32) outside += powers[n];
  outside = warp_reduce(outside, Sum());
  const float contrast = before > from ? (on - 1) / fmaxf(outside / (before - from) - 1, 0.1f) : 0;
  __syncwarp();

  // The mean of a low power of the samples is little moved by an impulse.
  float quiet = 0, loud = 0;
  for (int n = lane; n < 2 * NEAR; n += 32) {
    const long long place = min(max(rough - (inward < 0) + inward * (n - NEAR), 0LL), length - 1);
    const float p = power(sample_at(samples, place) * scale - make_float2(search.dc[0], search.dc[1]));
    float typical = warp_reduce(sqrtf(sqrtf(powers[n] = p < 1e30f ? p : 0)), Sum()) / 32;
    typical *= typical, typical *= typical;
    quiet = n < 32 ? typical : quiet, loud = n >= NEAR ? fmaxf(loud, typical) : loud;
  }
  __syncwarp();
  on = 1.15f * loud + 1e-30f;
  const float step = on / fmaxf(1.48f * quiet, on / 50);
  const int exact = likeliest(powers, NEAR - reach, NEAR + reach + 1, Score(on, fmaxf(step, 2))) - NEAR;
  if (lane == 0) results[2 * edge] = rough + inward * exact * (step > 2.5f && abs(exact) < reach - 1), results[2 * edge + 1] = contrast;
}
