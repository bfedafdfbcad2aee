// The detector's work on every sample: limiting impulses, the spectrogram, and sums over its bands.
#include "common.cuh"

#ifndef BINS
#define BINS 512
#endif
#ifndef SLAB
#define SLAB 8
#endif
#ifndef GROUP
#define GROUP 64
#endif
constexpr int THREADS = BINS < 512 ? BINS / 2 : 256;

// `parts` is 1 for real samples and 2 for complex ones.
INLINE float2 finite_sample(const float* row, int n, int parts) {
  const float2 sample = make_float2(row[n * parts], parts == 2 ? row[n * 2 + 1] : 0);
  return isfinite(sample.x) && isfinite(sample.y) ? sample : make_float2(0, 0);
}

// samples [rows, width, parts] -> tamed, the same shape, and exponents [rows]. A block of THREADS owns a row, whose
// width is a multiple of both THREADS and GROUP. The row is scaled by 2^-exponent. If its peak is over `crest` times
// its mean power, each sample is limited to `limit` times the upper quartile of the powers in its group.
extern "C" __global__ void tame(const float* samples, int width, int parts, float crest, float limit, float* tamed,
                                int* exponents) {
  constexpr int TILE = THREADS < GROUP ? GROUP : THREADS;
  __shared__ float powers[TILE], ceilings[TILE / GROUP];
  const long long origin = (long long)blockIdx.x * width * parts;
  const float* row = samples + origin;

  float peak = 0, energy = 0;
  for (int n = threadIdx.x; n < width; n += THREADS) {
    const float2 sample = finite_sample(row, n, parts);
    peak = fmaxf(peak, fmaxf(fabsf(sample.x), fabsf(sample.y)));
  }
  peak = block_reduce(peak, Max());
  int exponent;
  frexpf(peak, &exponent);
  exponent = min(max((exponent + 16) & ~31, -96), 96);
  const float scale = ldexpf(1, -exponent);
  if (threadIdx.x == 0) exponents[blockIdx.x] = exponent;
  for (int n = threadIdx.x; n < width; n += THREADS) energy += power(finite_sample(row, n, parts) * scale);
  const bool impulsive = peak * scale * (peak * scale) * width > crest * block_reduce(energy, Sum());

  for (int first = 0; first < width; first += TILE) {
    if (impulsive) {
      for (int n = threadIdx.x; n < TILE; n += THREADS) powers[n] = power(finite_sample(row, first + n, parts) * scale);
      __syncthreads();
      for (int n = threadIdx.x; n < TILE; n += THREADS) {
        int rank = 0;
        for (int other = n / GROUP * GROUP; other < (n / GROUP + 1) * GROUP; other++)
          rank += powers[other] < powers[n] || (powers[other] == powers[n] && other < n);
        if (rank == GROUP * 3 / 4) ceilings[n / GROUP] = limit * powers[n];
      }
      __syncthreads();
    }
    for (int n = threadIdx.x; n < TILE; n += THREADS) {
      float2 sample = finite_sample(row, first + n, parts) * scale;
      if (impulsive && ceilings[n / GROUP] > 0 && powers[n] > ceilings[n / GROUP])
        sample = sample * (sqrtf(ceilings[n / GROUP]) / sqrtf(powers[n]));
      tamed[origin + (first + n) * parts] = sample.x;
      if (parts == 2) tamed[origin + (first + n) * 2 + 1] = sample.y;
    }
    __syncthreads();
  }
}

// samples [slabs, SLAB, BINS, parts] -> cells [slabs, SLAB, kept], the power in the first `kept` bins, and their sums
// [slabs, kept]. A block of THREADS owns a slab, and takes each frame through a radix-2 FFT in shared memory.
// `twiddles` is exp(-2 pi i k / BINS), [BINS / 2].
extern "C" __global__ void spectrogram(const float* samples, const float* window, const float2* twiddles, int parts,
                                       int kept, float* cells, float* sums) {
  __shared__ float2 frame[BINS];
  float sum[BINS / THREADS] = {};
  for (long long number = (long long)blockIdx.x * SLAB; number < (blockIdx.x + 1LL) * SLAB; number++) {
    for (int n = threadIdx.x; n < BINS; n += THREADS)
      frame[n] = finite_sample(samples + number * BINS * parts, n, parts) * window[n];
    __syncthreads();
#pragma unroll
    for (int half = BINS / 2; half; half /= 2) {
      for (int pair = threadIdx.x; pair < BINS / 2; pair += THREADS) {
        const int offset = pair % half, n = 2 * pair - offset;
        const float2 a = frame[n], b = frame[n + half];
        frame[n] = a + b;
        frame[n + half] = (a - b) * twiddles[offset * (BINS / 2 / half)];
      }
      __syncthreads();
    }
#pragma unroll
    for (int turn = 0; turn < BINS / THREADS; turn++) {
      const int bin = turn * THREADS + threadIdx.x;
      const float cell = power(frame[__brev(bin) >> (32 - __popc(BINS - 1))]);
      sum[turn] += cell;
      if (bin < kept) cells[number * kept + bin] = cell;
    }
    __syncthreads();
  }
#pragma unroll
  for (int turn = 0; turn < BINS / THREADS; turn++) {
    const int bin = turn * THREADS + threadIdx.x;
    if (bin < kept) sums[(long long)blockIdx.x * kept + bin] = sum[turn];
  }
}

// cells [frames, kept] and weights [blocks, kept] -> moments [bands, count, 3]. A row of `bands` is a first frame, a
// block, a low bin and a high bin. A thread owns one frame of one band, and sums weighted power times 1, k and k^2,
// where k counts from the band's middle. Frames beyond the ends repeat the nearest.
extern "C" __global__ void band_moments(const float* cells, const float* weights, const int* bands, int band_count,
                                        int count, int frames, int kept, float* moments) {
  const long long output = element_index();
  if (output / count >= band_count) return;
  const int* band = bands + output / count * 4;
  const long long frame = min(max(band[0] + int(output % count), 0), frames - 1);
  const float middle = 0.5f * (band[2] + band[3] - 1);
  float total = 0, first = 0, second = 0;
  for (int bin = band[2]; bin < band[3]; bin++) {
    const float cell = cells[frame * kept + bin] * weights[(long long)band[1] * kept + bin], k = bin - middle;
    total += cell, first += cell * k, second += cell * k * k;
  }
  moments[3 * output] = total, moments[3 * output + 1] = first, moments[3 * output + 2] = second;
}
