// power, value and turn [bands, SLAB_POINTS] -> rows [room, 8], appended in any order: a row for each time that a band
// is on, as `on_times` in gpufp/bursts/pieces.py gives them. A warp owns a band.
#include "detection.cuh"

constexpr int WARPS = 4, EACH = SLAB_POINTS / 32;

// The total of the first `count` powers, which are mirrored at each end.
INLINE double total_to(const double* totals, int count) {
  if (count < 0) return -totals[-count];
  return count > SLAB_POINTS ? 2 * totals[SLAB_POINTS] - totals[2 * SLAB_POINTS - count] : totals[count];
}

INLINE float mean_around(const double* totals, int point, int reach) {
  return float(total_to(totals, point + reach + 1) - total_to(totals, point - reach)) * (1.f / (2 * reach + 1));
}

// The first point from `point` whose bit is `wanted`, or the end.
INLINE int next_with(const unsigned* bits, int point, bool wanted) {
  for (; point < SLAB_POINTS; point = (point | 31) + 1)
    if (const unsigned word = (wanted ? bits[point / 32] : ~bits[point / 32]) >> point % 32) return point + __ffs(word) - 1;
  return SLAB_POINTS;
}

extern "C" __global__ void __launch_bounds__(32 * WARPS)
    pieces(const float* powers, const float2* values, const float2* turns, const float* settings, int bands,
           float around, float depth, float* rows, int room, int* count) {
  __shared__ double all_totals[WARPS][SLAB_POINTS + 1];
  __shared__ float all_smooth[WARPS][SLAB_POINTS];
  __shared__ unsigned all_bits[WARPS][EACH];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const long long band = blockIdx.x * WARPS + warp;
  if (band >= bands) return;
  double* totals = all_totals[warp];
  float* smooth = all_smooth[warp];
  unsigned* bits = all_bits[warp];
  powers += band * SLAB_POINTS, values += band * SLAB_POINTS, turns += band * SLAB_POINTS;
  const float4 setting = ((const float4*)settings)[band];
  const int half = setting.x, lag = setting.y;

  double own = 0;
  for (int n = 0; n < EACH; n++) own += powers[lane * EACH + n];
  for (int distance = 1; distance < 32; distance *= 2) {
    const double earlier = __shfl_up_sync(WHOLE_WARP, own, distance);
    own += lane >= distance ? earlier : 0;
  }
  for (int n = EACH; n; n--) totals[lane * EACH + n] = own, own -= powers[lane * EACH + n - 1];
  if (lane == 0) totals[0] = 0;
  __syncwarp();
  if (!(totals[SLAB_POINTS] < setting.w * SLAB_POINTS)) return;

  float most = 0;
  for (int point = lane; point < SLAB_POINTS; point += 32) most = fmaxf(most, smooth[point] = mean_around(totals, point, half));
  const float bar = fmaxf(setting.z, warp_reduce(most, Max()) / depth);
  for (int point = lane; point < SLAB_POINTS; point += 32) {
    const bool is_on = smooth[point] > fmaxf(bar, mean_around(totals, point, 3 * half + 1) * (1 / around));
    const unsigned word = __ballot_sync(WHOLE_WARP, is_on);
    if (lane == 0) bits[point / 32] = word;
  }
  __syncwarp();

  for (int start = next_with(bits, 0, true), stop; start < SLAB_POINTS; start = next_with(bits, stop, true)) {
    stop = next_with(bits, start, false);
    float2 turn = make_float2(0, 0), products = turn;
    float sizes = 0, total = 0, peak = 0;
    for (int point = start + lane; point < stop; point += 32) {
      const float2 product = point < lag ? make_float2(0, 0) : times_conjugate(values[point], values[point - lag]);
      turn = turn + turns[point], products = products + product, sizes += hypotf(product.x, product.y);
      total += power(values[point]), peak = fmaxf(peak, smooth[point]);
    }
    turn = warp_reduce(turn, Sum()), products = warp_reduce(products, Sum()), peak = warp_reduce(peak, Max());
    sizes = warp_reduce(sizes, Sum()), total = warp_reduce(total, Sum());
    if (lane) continue;
    if (const int row = atomicAdd(count, 1); row < room) {
      const float steady = hypotf(products.x, products.y), scale = 1 / (total + 1e-9f);
      ((float4*)rows)[2 * row] = make_float4(band, start, stop, (totals[stop] - totals[start]) / (stop - start));
      ((float4*)rows)[2 * row + 1] =
          make_float4(peak, atan2f(turn.y, turn.x), fmaxf(total - steady, 0) * scale, fmaxf(sizes - steady, 0) * scale);
    }
  }
}
