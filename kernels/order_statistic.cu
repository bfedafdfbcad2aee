// values [rows, width], none of them negative -> results [rows], each row's value of that rank from the least.
// A warp owns a row. Such floats are ordered as their bits are, so the result is settled a bit at a time.
#include "common.cuh"

extern "C" __global__ void order_statistic(const float* values, int rows, int width, int rank, float* results) {
  const long long row = element_index() / 32;
  if (row >= rows) return;
  unsigned result = 0;
  for (unsigned bit = 1u << 30; bit; bit >>= 1) {
    int below = 0;
    for (int n = threadIdx.x % 32; n < width; n += 32)
      below += __float_as_uint(values[row * width + n]) < (result | bit);
    if (warp_reduce(below, Sum()) <= rank) result |= bit;
  }
  if (threadIdx.x % 32 == 0) results[row] = __uint_as_float(result);
}
