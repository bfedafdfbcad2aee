// Mixes, filters and resamples rows of one flat array: samples [n, PARTS] -> result [rows, count].
//
// A block owns OUTPUTS outputs of one row. It mixes the samples that they need into shared memory, a chunk at a time.
// LANES threads share each output's taps, so that they read neighbouring samples.
#include "common.cuh"

#ifndef PARTS
#define PARTS 2  // 2 for I and Q, 1 for real samples
#define OUTPUTS 128
#define THREADS 128
#endif
constexpr int LANES = 8, GROUPS = THREADS / LANES, CHUNK = 2560;

struct Row {
  long long offset, floor, ceiling;
  double shift;  // In cycles a sample
  float2 dc;
};

// `taps` is [phases + 1, width]: the filter for an output that lies phase / phases after tap `width / 2 - 1`.
extern "C" __global__ void __launch_bounds__(THREADS)
    downconvert(const float* samples, const Row* rows, const float* __restrict__ taps, int phases, int width,
                double step, int count, float2* result) {
  __shared__ float2 mixed[CHUNK], sums[OUTPUTS];
  __shared__ int begins[OUTPUTS], filters[OUTPUTS];
  const int tiles = (count + OUTPUTS - 1) / OUTPUTS, first = blockIdx.x % tiles * OUTPUTS;
  const int outputs = min(OUTPUTS, count - first), lane = threadIdx.x % LANES;
  const Row row = rows[blockIdx.x / tiles];
  const long long whole = (long long)(first * step), origin = whole + 1 - width / 2;
  for (int output = threadIdx.x; output < OUTPUTS; output += THREADS) {
    const double position = (first + min(output, outputs - 1)) * step, before = floor(position);
    begins[output] = (long long)before - whole;
    filters[output] = int((position - before) * phases + 0.5) * width;
    sums[output] = make_float2(0, 0);
  }
  __syncthreads();

  // Turns in 2^-64, which wrap by themselves.
  const unsigned long long rate = (unsigned long long)((row.shift - floor(row.shift)) * 0x1p63) << 1;
  const int span = begins[OUTPUTS - 1] + width;
  for (int chunk = 0; chunk < span; chunk += CHUNK) {
    const int held = min(CHUNK, span - chunk);
    const long long start = row.offset + origin + chunk;
    const int low = min(max(row.floor - start, 0LL), (long long)held), high = max(min(row.ceiling - start, (long long)held), 0LL);
    unsigned long long turns = rate * (origin + chunk + threadIdx.x);
    for (int n = threadIdx.x; n < held; n += THREADS, turns += rate * THREADS) {
      float2 sample = make_float2(0, 0), phasor;
      if (n >= low && n < high)
        sample = (PARTS == 2 ? ((const float2*)samples)[start + n] : make_float2(samples[start + n], 0)) - row.dc;
      __sincosf(int(turns >> 32) * (PI / 0x1p31f), &phasor.y, &phasor.x);
      mixed[n] = times_conjugate(sample, phasor);
    }
    __syncthreads();
    for (int group = 0; group < outputs; group += GROUPS) {
      const int output = group + threadIdx.x / LANES, begin = begins[output] - chunk, stop = min(width, held - begin);
      const float* filter = taps + filters[output];
      float2 sum = make_float2(0, 0);
#pragma unroll 8
      for (int tap = max(-begin, 0) + lane; tap < stop; tap += LANES) sum = sum + mixed[begin + tap] * filter[tap];
      sum = warp_reduce<LANES>(sum, Sum());
      if (lane == 0) sums[output] = sums[output] + sum;
    }
    __syncthreads();
  }
  for (int output = threadIdx.x; output < outputs; output += THREADS)
    result[(long long)(blockIdx.x / tiles) * count + first + output] = sums[output];
}
