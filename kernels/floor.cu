// The noise floor, as in gpufp/bursts/floor.py. In both kernels a block of threads owns a block of slabs.
#include "detection.cuh"

constexpr int THREADS = 256, FRAMES = BLOCK * SLAB, SETS = 8, SET = 4, QUIET = SETS * SET, POOL = 16;

// A spectrogram -> shapes [2, blocks, BINS] and quiet [blocks, SETS + 2, GROUPS].
extern "C" __global__ void __launch_bounds__(THREADS)
    quiet_spectra(const float2* spectra, const float* sums, const float* groups, int frames, float least_of_sets,
                  float least_of_slabs, float spur, float* shapes, float* quiet) {
  __shared__ float totals[FRAMES], least[BINS], pooled[BINS / POOL];
  __shared__ int by_rank[FRAMES], chosen[QUIET];
  __shared__ bool is_idle[GROUPS];
  const int size = min(FRAMES, frames), first = min((int)blockIdx.x * FRAMES, frames - size), lane = threadIdx.x % 32;
  int more_noise = 0;
  float loudest = 0;
  for (int frame = threadIdx.x / 32; frame < size; frame += THREADS / 32) {
    const float* row = groups + (long long)(first + frame) * GROUPS;
    const float total = warp_reduce(row[lane] + row[lane + 32], Sum());
    const bool is_noise = warp_reduce(fminf(row[lane], row[lane + 32]), Min()) * (GROUPS * GROUPS) > total;
    if (lane == 0) totals[frame] = total, more_noise += is_noise - (total == 0), loudest = fmaxf(loudest, total);
  }
  loudest = block_reduce<THREADS>(loudest, Max());
  if (block_reduce<THREADS>(more_noise, Sum()) > 0 && threadIdx.x < size && !totals[threadIdx.x]) totals[threadIdx.x] = loudest;
  __syncthreads();
  if (threadIdx.x < size) by_rank[rank_of(totals, size, threadIdx.x)] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x < QUIET) chosen[threadIdx.x] = first + by_rank[threadIdx.x % size];
  __syncthreads();

  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
    float lowest = LARGEST;
    for (int set = 0; set < SETS; set++) {
      float sum = 0;
      for (int n = 0; n < SET; n++) sum += power(spectra[(long long)chosen[set * SET + n] * BINS + bin]);
      lowest = fminf(lowest, sum);
    }
    least[bin] = lowest;
  }
  if (threadIdx.x < GROUPS) {
    float* column = quiet + (long long)blockIdx.x * (SETS + 2) * GROUPS + threadIdx.x;
    float square = 0, zero = 0, lowest = LARGEST, highest = 0;
    for (int set = 0; set < SETS; set++) {
      float sum = 0;
      for (int n = 0; n < SET; n++) {
        const long long frame = chosen[set * SET + n];
        const float group = groups[frame * GROUPS + threadIdx.x];
        sum += group, square += group * group, zero += ((const float*)(spectra + frame * BINS))[threadIdx.x % 2];
      }
      column[set * GROUPS] = sum / SET;
      sum = warp_reduce<(GROUP_BINS < POOL ? POOL / GROUP_BINS : 1)>(sum, Sum());
      lowest = fminf(lowest, sum), highest = fmaxf(highest, sum);
    }
    is_idle[threadIdx.x] = lowest > 0.4f * highest;
    column[SETS * GROUPS] = square / QUIET, column[(SETS + 1) * GROUPS] = zero / QUIET;
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
    if (rank_of(least + bin / POOL * POOL, POOL, bin % POOL) == POOL / 2) pooled[bin / POOL] = least[bin];
  __syncthreads();

  const float silent = loudest > 0 ? loudest * 1e-7f : 1e30f;
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
    const float own = least[bin], middle = pooled[bin / POOL];
    float smooth = 0;
    for (int step = -POOL; step <= POOL; step += POOL)
      smooth += fminf(fmaxf(pooled[(bin + step + BINS) % BINS / POOL], middle / 1.4f), middle * 1.4f);
    smooth /= 3;
    float steady = LARGEST;
    for (int n = 0; n < BLOCK; n++) steady = fminf(steady, sums[(long long)min(first / SLAB + n, frames / SLAB - 1) * BINS + bin]);
    steady = fminf(steady * (least_of_sets / least_of_slabs), 2.5f * fmaxf(own, smooth)) * is_idle[bin / GROUP_BINS];
    for (int is_smooth = 0; is_smooth < 2; is_smooth++) {
      const float value = is_smooth ? smooth : fmaxf(own > spur * smooth ? own : smooth, steady);
      shapes[((long long)is_smooth * gridDim.x + blockIdx.x) * BINS + bin] =
          value > 0 ? fmaxf(value / least_of_sets, loudest * 1e-13f) : silent;
    }
  }
}

// shapes [2, blocks, BINS] and groups [slabs * SLAB, GROUPS] -> least, shaped as `shapes`, and levels [slabs, 4].
extern "C" __global__ void __launch_bounds__(THREADS)
    remembered(const float* shapes, const float* groups, int slabs, int memory, float* least, float* levels) {
  __shared__ float shape[BINS], noise[GROUPS], means[THREADS / 32][GROUPS];
  for (int n = threadIdx.x; n < 2 * BINS; n += THREADS) {
    const long long place = ((long long)(n / BINS) * gridDim.x + blockIdx.x) * BINS + n % BINS;
    float value = shapes[place];
    for (int back = 1; back <= min(memory, (int)blockIdx.x); back++) value = fminf(value, shapes[place - back * BINS]);
    least[place] = value;
    if (n < BINS) shape[n] = value;
  }
  __syncthreads();
  if (threadIdx.x < GROUPS) {
    float sum = 0;
    for (int n = 0; n < GROUP_BINS; n++) sum += shape[threadIdx.x * GROUP_BINS + n];
    noise[threadIdx.x] = sum;
  }
  __syncthreads();

  // A warp owns a slab, and a lane two groups.
  const int lane = threadIdx.x % 32, last = min(slabs, ((int)blockIdx.x + 1) * BLOCK);
  float* mean = means[threadIdx.x / 32];
  for (long long slab = blockIdx.x * BLOCK + threadIdx.x / 32; slab < last; slab += THREADS / 32) {
    float2 sum = make_float2(0, 0);
    float lowest = LARGEST;
    for (int frame = 0; frame < SLAB; frame++) {
      const float2 pair = ((const float2*)groups)[(slab * SLAB + frame) * (GROUPS / 2) + lane];
      const float2 ratios = make_float2(pair.x / noise[2 * lane], pair.y / noise[2 * lane + 1]);
      sum = sum + ratios, lowest = fminf(lowest, warp_reduce<4>(ratios.x + ratios.y, Sum()) / 8);
    }
    mean[2 * lane] = sum.x / SLAB, mean[2 * lane + 1] = sum.y / SLAB;
    lowest = warp_reduce(lowest, Min());
    __syncwarp();
    if (lane == 0) levels[4 * slab] = lowest;
    for (int group = lane; group < GROUPS; group += 32) {
      const int rank = rank_of(mean, GROUPS, group);
      const int column = rank == GROUPS / 16 ? 1 : rank == GROUPS / 4 ? 2 : rank == GROUPS - 1 ? 3 : 0;
      if (column) levels[4 * slab + column] = mean[group];
    }
    __syncwarp();
  }
}
