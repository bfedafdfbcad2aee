// The peaks of each slab's spectrum, as in gpufp/bursts/peaks.py: rows [room, 8] are appended in any order.
// A block owns a slab. A thread owns some bins, and then measures the runs of occupied bins that begin at them.
#include "detection.cuh"

constexpr int THREADS = BINS < 256 ? BINS : 256, EACH = BINS / THREADS, REACH = 16;

struct Bars { float slab, frame[3]; };

INLINE int wrapped(int bin) { return bin & (BINS - 1); }

// Whether each group has a signal that is too faint or too brief to show in three bins. The first warp owns them all.
INLINE void find_wide(const float* groups, const float* shape, float2 scale_and_signal, Bars bars, bool* found) {
  const int lane = threadIdx.x;
  float noise[2] = {}, sum[2] = {};
  bool is_brief[2] = {};
  for (int n = 0; n < GROUP_BINS; n++)
    for (int side = 0; side < 2; side++) noise[side] += shape[(2 * lane + side) * GROUP_BINS + n];
  for (int frame = 0; frame < SLAB; frame++) {
    float wider = 0;
#pragma unroll
    for (int side = 0; side < 2; side++) {
      const float ratio = groups[frame * GROUPS + 2 * lane + side] / noise[side] * scale_and_signal.x;
      sum[side] += ratio, is_brief[side] |= ratio > bars.frame[0], wider += fminf(ratio, bars.frame[0]);
    }
    wider = warp_reduce<2>(wider, Sum()) / 4;
    const float widest = warp_reduce<8>(fminf(wider, bars.frame[1]), Sum()) / 8;
    if (wider > bars.frame[1] || widest > bars.frame[2]) is_brief[0] = is_brief[1] = true;
  }
#pragma unroll
  for (int side = 0; side < 2; side++)
    found[2 * lane + side] = sum[side] > SLAB * bars.slab || (is_brief[side] && !scale_and_signal.y);
}

// The centre, width and power of the run that begins at `low`. The power is zero if it does not stand out.
INLINE float3 measure_run(const float* excess, const bool* occupied, int low, float skirt, float tail) {
  int length = 0;
  float peak = 0, total = 0;
  for (; occupied[wrapped(low + length)]; length++) peak = fmaxf(peak, excess[wrapped(low + length)]);
  if (!(peak + 4 > 2 * fmaxf(excess[wrapped(low - 1)], excess[wrapped(low + length)]))) return make_float3(0, 0, 0);
  const float cut = peak / skirt;
  for (int n = 0; n < length; n++) total += fmaxf(excess[wrapped(low + n)] - cut, 0);
  if (!(total > 1)) return make_float3(0, 0, 0);
  const auto tail_from = [&](int bin, int step) {
    float left = tail * total, weight;
    int passed = 0;
    for (; (weight = fmaxf(excess[wrapped(bin + passed * step)] - cut, 0)) < left; passed++) left -= weight;
    return rintf(4 * (passed + left / weight)) / 4;
  };
  const float lower = tail_from(low, 1), upper = length - tail_from(low + length - 1, -1);
  const float width = (upper - lower) / (1 - 2 * tail), centre = low + (lower + upper - 1) / 2;
  return make_float3(centre - BINS * floorf(centre / BINS), sqrtf(fmaxf(width * width - 6, 1)), total);
}

extern "C" __global__ void __launch_bounds__(THREADS, BINS > 2048 ? 1 : 2)
    peaks(const float* sums, const float* groups, const float* shapes, const float* smooth, const float* by_slab, int first,
          int slabs, int is_real, float narrow, float over_spur, float neighbours, float valley, float skirt, float tail,
          float slab_bar, float bar_1, float bar_4, float bar_16, float* rows, int room, int* count) {
  __shared__ float excess[BINS], scratch[BINS], strongest;
  __shared__ bool occupied[BINS], wide[GROUPS];
  const long long slab = first + blockIdx.x;
  float blend[EACH] = {}, unblended[EACH];
  bool is_on[EACH] = {}, any = false, any_own = false;
  for (long long other = max(slab - 1, (long long)first); other <= min(slab + 1, slabs - 1LL); other++) {
    const float2 scale_and_signal = ((const float2*)by_slab)[other];
    const long long floor = other / BLOCK * BINS;
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
      const float power = sums[other * BINS + bin] * (scale_and_signal.x / (4 * SLAB)), shape = shapes[floor + bin];
      scratch[bin] = __fdividef(power, power > shape * (over_spur / 4) ? smooth[floor + bin] : shape);
    }
    if (other >= slab && threadIdx.x < 32)
      find_wide(groups + other * SLAB * GROUPS, shapes + floor, scale_and_signal, {slab_bar, {bar_1, bar_4, bar_16}}, wide);
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < EACH; turn++) {
      const int bin = turn * THREADS + threadIdx.x;
      const float value = (scratch[wrapped(bin - 1)] + scratch[bin]) + (scratch[bin] + scratch[wrapped(bin + 1)]) - 1;
      if (other == slab) unblended[turn] = value;
      blend[turn] += other == slab ? value : value * neighbours;
      if (other >= slab && (value > narrow - 1 || wide[bin / GROUP_BINS]) && !(is_real && bin >= BINS / 2))
        is_on[turn] = any = true, any_own |= other == slab;
    }
    __syncthreads();
  }
  const int seen = block_reduce<THREADS>(any + any_own, Max());
  if (!seen) return;

  const float* floor = smooth + slab / BLOCK * BINS;
  float mean_noise = 0, lowest = LARGEST;
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) {
    const int bin = turn * THREADS + threadIdx.x;
    excess[bin] = blend[turn] = fmaxf(blend[turn], 0), mean_noise += floor[bin] / BINS;
  }
  mean_noise = block_reduce<THREADS>(mean_noise, Sum());
  // The greatest of each half of a reach.
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
    float most = 0;
    for (int n = 0; n < REACH / 2; n++) most = fmaxf(most, excess[wrapped(bin + n)]);
    scratch[bin] = most;
  }
  __syncthreads();
  const auto most_from = [&](int bin) { return fmaxf(scratch[wrapped(bin)], scratch[wrapped(bin + REACH / 2)]); };
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) {
    const int bin = turn * THREADS + threadIdx.x;
    const float walls = fminf(most_from(bin - REACH), most_from(bin + 1)), near = most_from(bin - REACH / 2);
    occupied[bin] = is_on[turn] && blend[turn] >= fmaxf((walls - 2) * (1 / valley), (near - 8) * (1 / skirt));
    lowest = fminf(lowest, occupied[bin] ? blend[turn] : -1);
  }
  // A circle of occupied bins is cut open at its lowest.
  if ((lowest = block_reduce<THREADS>(lowest, Min())) >= 0) {
    int cut = BINS;
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) cut = excess[bin] == lowest ? min(cut, bin) : cut;
    if ((cut = block_reduce<THREADS>(cut, Min())) % THREADS == threadIdx.x) occupied[cut] = false;
    __syncthreads();
  }

  float3 runs[EACH];
  float most = 0;
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) {
    const int bin = turn * THREADS + threadIdx.x;
    runs[turn] = occupied[bin] && !occupied[wrapped(bin - 1)] ? measure_run(excess, occupied, bin, skirt, tail) : float3{};
    most = fmaxf(most, runs[turn].z * floor[(int)runs[turn].x]);
  }
  most = block_reduce<THREADS>(most, Max());
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) {
    scratch[turn * THREADS + threadIdx.x] = unblended[turn];
    if (runs[turn].z * floor[(int)runs[turn].x] == most) strongest = runs[turn].x;
  }
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < EACH; turn++) {
    const auto [centre, width, power] = runs[turn];
    if (!power) continue;
    float own = 0, mirrored = 0, in_slab = 0;
    for (int n = -2; n <= 2; n++) {
      const float across = centre + width * (0.2f * n);
      const int bin = wrapped(floorf(across + 0.501f)), mirror = wrapped(floorf(2 * strongest - across + 0.501f));
      own += excess[bin] + 1, mirrored += excess[mirror] + 1, in_slab += scratch[bin] + 1;
    }
    mirrored *= floor[wrapped(floorf(2 * strongest - centre + 0.501f))] / floor[(int)centre];
    if (const int row = atomicAdd(count, 1); row < room) {
      ((float4*)rows)[2 * row] = make_float4(slab, centre, width, power);
      ((float4*)rows)[2 * row + 1] = make_float4(seen < 2 ? -1 : in_slab / own, mirrored / own, floor[(int)centre], mean_noise);
    }
  }
}
