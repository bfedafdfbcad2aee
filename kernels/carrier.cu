// A row's carrier, from the row alone. See gpufp/features/blind_carrier.py.
// rows: [rows][pitch], of which `length` samples are read. carriers: [rows]. lags: [rows][lag_count].
// A block owns a row. Its workspace is two arrays of `size`, the first of which begins as the row.
#include "row.cuh"

constexpr int CENTRE_LAGS = 24, MOST_LAGS = 65;
constexpr float LINE = 20.f, OFF_CENTRE = .8f, LEAST_REACH = 1.f / 16;

extern "C" __global__ void __launch_bounds__(MOST_THREADS) blind_carrier(
    const float2* __restrict__ rows, int pitch, int length, int raw, int cells, float2* scratch, int lag_count,
    float* carriers, float2* lags) {
  const int size = cells / 2;
  float2 *row = workspace(scratch, cells), *spare = row + size;
  load_without_impulses(rows + (size_t)blockIdx.x * pitch, length, raw, row);

  __shared__ float2 means[MOST_LAGS];
  for (int lag = threadIdx.x / 32; lag < lag_count; lag += blockDim.x / 32) {
    float2 sum = zero();
    for (int i = threadIdx.x % 32; i + lag < length; i += 32) sum = sum + times_conjugate(row[i + lag], row[i]);
    sum = warp_reduce(sum, Sum()) * (1.f / length);
    if (threadIdx.x % 32 == 0) lags[(size_t)blockIdx.x * lag_count + lag] = means[lag] = sum;
  }
  __syncthreads();

  float2 turn = means[1] * magnitude(means[1]);
  for (int lag = 2; lag < min(CENTRE_LAGS, length / 2); lag++)
    turn = turn + times_conjugate(means[lag], means[lag - 1]);
  const float centre = atan2f(turn.y, turn.x) / (2 * PI);
  const float fall = fminf(fmaxf(magnitude(means[2]) / (magnitude(means[1]) + TINY), .3f), 1);
  const float reach = fmaxf(4 * OFF_CENTRE * sqrtf(fabsf(logf(fall)) / 6) / PI, LEAST_REACH);

  EACH(i, size) {
    const float2 centred = i < length ? row[i] * tone(-centre, i) : zero(), square = centred * centred;
    row[i] = square * square * __fdividef(1, power(centred) + TINY);
  }
  fft<-1>(row, spare, size);
  auto near_power = [&](int i) { return min(i, size - i) < reach * size ? power(row[i]) : 0; };
  float sum = 0;
  EACH(i, size) sum += near_power(i);
  const float chance = block_sum(sum) / (size * 2 * reach);
  const Peak line = peak_frequency(size, near_power);
  const bool is_line = line.height > LINE * sqrtf(fminf(1, length / 1024.f)) * chance;
  if (threadIdx.x == 0) carriers[blockIdx.x] = wrapped(centre + (is_line ? line.frequency / 4 : 0));
}
