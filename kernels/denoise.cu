// Lloyd's k-means on the magnitudes of each map's cells. Cells at or under the cut, which is the upper edge of the
// lowest cluster, are noise. The marginals sum the magnitudes of the rest.
// maps: [maps][ROWS][COLUMNS]. cuts: [maps]. row_sums: [maps][ROWS]. column_sums: [maps][COLUMNS]. A block owns a map.
#include "common.cuh"

#ifndef CLUSTERS
#define CLUSTERS 2
#define ROWS 128
#define COLUMNS 128
#define THREADS 256
#define HELD 64  // cells that a thread keeps in registers; 0 reads the map again on every pass, whatever its size
#endif
#ifndef RESIDENT
#define RESIDENT (HELD ? 512 / THREADS : 1)  // blocks that share a multiprocessor, which caps the registers
#endif

constexpr int CELLS = ROWS * COLUMNS, MAX_ITERATIONS = 100;

// One thread's share of a map's magnitudes.
struct Cells {
  const float* map;
  float held[HELD + 1];

  INLINE Cells(const float* map) : map(map) {
#pragma unroll
    for (int i = 0; i < HELD; i++) held[i] = is_inside(i) ? fabsf((map + threadIdx.x)[i * THREADS]) : 0.f;
  }
  INLINE bool is_inside(int i) const { return (i + 1) * THREADS <= CELLS || i * THREADS + threadIdx.x < CELLS; }

  // Registers past the map's end hold zero, which is above no edge and so joins no sum.
  template <class Visit> INLINE void each(Visit visit) const {
    if (HELD) {
#pragma unroll
      for (int i = 0; i < HELD; i++) visit(held[i], is_inside(i));
    } else {
      for (int i = threadIdx.x; i < CELLS; i += THREADS) visit(fabsf(map[i]), true);
    }
  }
};

// 1 or 0 as a float, in one instruction.
INLINE float exceeds(float size, float edge) {
  float result;
  asm("set.gt.f32.f32 %0, %1, %2;" : "=f"(result) : "f"(size), "f"(edge));
  return result;
}

// The sum and the number of the map's magnitudes in (lower, upper].
INLINE float2 tally(const Cells& cells, float lower, float upper) {
  float2 tally = {0, 0};
  cells.each([&](float size, bool) {
    const float inside = CLUSTERS == 2 ? exceeds(size, lower) : exceeds(size, lower) - exceeds(size, upper);
    tally.x += inside * size, tally.y += inside;
  });
  return block_reduce<THREADS>(tally, Sum());
}

INLINE float noise_cut(const Cells& cells) {
  __shared__ float centres[2][CLUSTERS + 1];
  float total = 0, least = LARGEST, most = 0;
  cells.each([&](float size, bool inside) {
    total += size, most = fmaxf(most, size);
    if (inside) least = fminf(least, size);
  });
  total = block_reduce<THREADS>(total, Sum());
  least = block_reduce<THREADS>(least, Min());
  most = block_reduce<THREADS>(most, Max());
  if (least == most) return most;

  for (int c = threadIdx.x; c < CLUSTERS; c += THREADS) centres[0][c] = least + (most - least) * (c + 0.5f) / CLUSTERS;
  __syncthreads();
  // The two rows of `centres` take turns, so that one is written while the other is read.
  int turn = 0;
  bool moved = true;
  for (int iteration = 0; moved && iteration < MAX_ITERATIONS; iteration++, turn ^= 1) {
    const float* centre = centres[turn];
    float2 rest = make_float2(total, CELLS);
    moved = false;
    for (int c = CLUSTERS - 1; c >= 0; c--) {
      // The lowest cluster is what the others leave, which saves a pass.
      const float upper = c + 1 < CLUSTERS ? (centre[c] + centre[c + 1]) / 2 : LARGEST;
      const float2 members = c ? tally(cells, (centre[c - 1] + centre[c]) / 2, upper) : rest;
      const float mean = members.y ? fmaxf(members.x, 0.f) / members.y : centre[c];
      rest = rest - members, moved |= mean != centre[c];
      if (threadIdx.x == 0) centres[turn ^ 1][c] = mean;
    }
    __syncthreads();
  }
  return (centres[turn][0] + centres[turn][1]) / 2;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) denoise(
    const float* __restrict__ maps, float* cuts, float* row_sums, float* column_sums) {
  const float* map = maps + (size_t)blockIdx.x * ROWS * COLUMNS;
  const float cut = CLUSTERS > 1 ? noise_cut(Cells(map)) : 0.f;
  if (threadIdx.x == 0) cuts[blockIdx.x] = cut;

  // This block has just read the map, so these two passes find it in the cache.
  const auto plus_kept = [=](float sum, const float* cell) { return sum + exceeds(fabsf(*cell), cut) * fabsf(*cell); };
  // Eight lanes take a row, which is a whole sector of memory for each load, and few shuffles.
  for (int first = 0; first < ROWS; first += THREADS / 8) {
    const int row = first + threadIdx.x / 8, lane = threadIdx.x % 8;
    const float* cells_of_lane = map + (min(row, ROWS - 1) * COLUMNS + lane);
    float sum = 0;
#pragma unroll 16
    for (int column = 0; column < COLUMNS; column += 8)
      if (COLUMNS % 8 == 0 || column + lane < COLUMNS) sum = plus_kept(sum, cells_of_lane + column);
    sum = warp_reduce<8>(sum, Sum());
    if (lane == 0 && row < ROWS) row_sums[(size_t)blockIdx.x * ROWS + row] = sum;
  }
  for (int column = threadIdx.x; column < COLUMNS; column += THREADS) {
    float sum = 0;
#pragma unroll 32
    for (int row = 0; row < ROWS; row++) sum = plus_kept(sum, map + column + row * COLUMNS);
    column_sums[(size_t)blockIdx.x * COLUMNS + column] = sum;
  }
}
