// The SPWVD. Its time-smoothed lag products, conjugated for a complex-to-real FFT along the lags, are
//   products[t][lag] = weights[t][lag] * sum over u of window[u - instant t] * conj(z[u + lag]) * z[u - lag]
// z: [segments][length]. instants: [times], ascending by at most half + 1.
// halves: [2][2 * half + 2], the window from -half - 1 to half, with first its rising and then its falling half zeroed.
// out: maps [segments][times][BINS] if the block TRANSFORMS them, and else products [segments][times][LAGS].
//
// A block owns ROWS instants of one segment, and a thread TILE neighbouring lags from one instant to the next.
#include "dft.cuh"

#ifndef BINS
#define BINS 128
#define ROWS 32       // even
#define TRANSFORMS 1  // needs BINS to be a power of two, up to 256
#define STAGED 1      // whether the block's samples fit in its dynamic shared memory
#endif
#ifndef RESIDENT
#define RESIDENT 3  // blocks that share a multiprocessor, which caps the registers
#endif

// Odd, so that the lanes of a row read different banks.
constexpr int TILE = 13;
constexpr int LAGS = BINS / 2 + 1, TILES = (LAGS + TILE - 1) / TILE, PITCH = TILES * TILE;
constexpr int THREADS = (ROWS * TILES + 31) / 32 * 32;

struct Signal {
  const float2* samples;
  int length;
  INLINE float2 operator[](int i) const {
    return STAGED || (unsigned)i < (unsigned)length ? samples[i] : make_float2(0, 0);
  }
};

// The samples between two instants lie under the falling half of one window and the rising half of the next,
// so each product is formed once and added to both.
template <int WIDTH>
INLINE void sweep(Signal z, const float* __restrict__ halves, int half, int instant, int gap, int first_lag,
                  float2 (&falling)[WIDTH], float2 (&rising)[WIDTH]) {
  const int first = min(0, gap - half);
  const float *fall = halves + half + 1 + first, *rise = fall + (2 * half + 2) - gap;
  int ahead = instant + first + first_lag, behind = instant + first - first_lag;
  // One step in time moves each lag's two samples to its neighbour, so a step loads only two for the whole tile.
  // They lie in rings, which come round once in each turn of the outer loop.
  float2 later[WIDTH], earlier[WIDTH];
#pragma unroll
  for (int l = 1; l < WIDTH; l++) later[l - 1] = z[ahead + l - 1], earlier[WIDTH - l] = z[behind - l];
  for (int left = half + 1 - first;; left -= WIDTH, ahead += WIDTH, behind += WIDTH, fall += WIDTH, rise += WIDTH) {
#pragma unroll
    for (int step = 0; step < WIDTH; step++) {
      if (step == left) return;
      later[(step + WIDTH - 1) % WIDTH] = z[ahead + step + WIDTH - 1], earlier[step] = z[behind + step];
      const float down = fall[step], up = rise[step];
#pragma unroll
      for (int l = 0; l < WIDTH; l++) {
        const float2 product = times_conjugate(earlier[(step + WIDTH - l) % WIDTH], later[(step + l) % WIDTH]);
        falling[l] = falling[l] + product * down, rising[l] = rising[l] + product * up;
      }
    }
  }
}

#if TRANSFORMS
// Two rows make one complex transform, as its real and imaginary parts. It takes two passes, of FIRST and of SECOND
// points. turns: [FIRST][SECOND], exp(2 pi i k n / BINS).
constexpr int FIRST = BINS < 16 ? BINS : 16, SECOND = BINS / FIRST;

INLINE void to_frequency(const float2 (*products)[PITCH], int rows, const float2* __restrict__ turns, float2* between,
                         float* __restrict__ out) {
  for (int task = threadIdx.x; task < ROWS / 2 * SECOND; task += THREADS) {
    const int pair = task / SECOND, n = task % SECOND;
    float2 x[FIRST];
#pragma unroll
    for (int i = 0; i < FIRST; i++) {
      const bool is_mirrored = 2 * i >= FIRST;
      const int lag = is_mirrored ? BINS - i * SECOND - n : i * SECOND + n;
      const float2 a = products[2 * pair][lag], b = products[2 * pair + 1][lag];
      x[i] = is_mirrored ? make_float2(a.x + b.y, b.x - a.y) : make_float2(a.x - b.y, b.x + a.y);
    }
    dft<1>(x);
#pragma unroll
    for (int k = 0; k < FIRST; k++) between[task * (FIRST + 1) + k] = k ? x[k] * turns[k * SECOND + n] : x[k];
  }
  __syncthreads();
  for (int task = threadIdx.x; task < (rows + 1) / 2 * FIRST; task += THREADS) {
    const int pair = (unsigned)task / FIRST, k = (unsigned)task % FIRST;
    float2 x[SECOND];
#pragma unroll
    for (int n = 0; n < SECOND; n++) x[n] = between[(pair * SECOND + n) * (FIRST + 1) + k];
    dft<1>(x);
    float* cells = out + (2 * pair * BINS + k);
#pragma unroll
    for (int i = 0; i < SECOND; i++) {
      cells[i * FIRST] = x[i].x;
      if (2 * pair + 1 < rows) cells[BINS + i * FIRST] = x[i].y;
    }
  }
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) spwvd(
    const float2* __restrict__ z, int length, const int* __restrict__ instants, int times,
    const float* __restrict__ halves, int half, const float* __restrict__ weights, const float2* __restrict__ turns,
    float* __restrict__ out) {
  __shared__ float2 products[ROWS + 1][PITCH];
  extern __shared__ float2 scratch[];
  const unsigned blocks_per_segment = (times + ROWS - 1) / ROWS;
  const size_t segment = blockIdx.x / blocks_per_segment;
  const int first_time = blockIdx.x % blocks_per_segment * ROWS, rows = min(ROWS, times - first_time);
  z += segment * length, instants += first_time;

  const int origin = STAGED ? instants[0] - half - PITCH : 0;
  if (STAGED) {
    const int span = instants[rows - 1] + half + PITCH - origin;
#pragma unroll 1
    for (int i = threadIdx.x; i < span; i += THREADS)
      scratch[i] = (unsigned)(origin + i) < (unsigned)length ? z[origin + i] : make_float2(0, 0);
    __syncthreads();
  }
  const Signal signal = {STAGED ? scratch : z, length};

  // The first window's rising half has no instant before it in this block, so it is shared out a lag to a thread.
  for (int lag = threadIdx.x; lag < LAGS; lag += THREADS) {
    float2 unused[1] = {}, rising[1] = {};
    if (lag < (BINS + 1) / 2) sweep(signal, halves, half, instants[0] - origin - half, half, lag, unused, rising);
    products[0][lag] = rising[0];
  }
  const int row = threadIdx.x / TILES, first_lag = threadIdx.x % TILES * TILE;
  float2 falling[TILE] = {}, rising[TILE] = {};
  if (row < rows) {
    const int gap = row + 1 < rows ? instants[row + 1] - instants[row] : half;
    sweep(signal, halves, half, instants[row] - origin, gap, first_lag, falling, rising);
#pragma unroll
    for (int l = 0; l < TILE; l++) products[row + 1][first_lag + l] = rising[l];
  }
  __syncthreads();
  if (row < ROWS) {
    // Its rows are padded to PITCH with zeros.
    const float* weight = weights + ((first_time + min(row, rows - 1)) * PITCH + first_lag);
#pragma unroll
    for (int l = 0; l < TILE; l++) {
      float2& cell = products[row][first_lag + l];
      cell = row < rows ? (cell + falling[l]) * weight[l] : make_float2(0, 0);
    }
  }
  __syncthreads();

  const size_t first_row = segment * times + first_time;
#if TRANSFORMS
  to_frequency(products, rows, turns, scratch, out + first_row * BINS);
#else
  for (int i = threadIdx.x; i < rows * LAGS; i += THREADS)
    reinterpret_cast<float2*>(out)[first_row * LAGS + i] = products[i / LAGS][i % LAGS];
#endif
}
