// powers [rows, width], thresholds and alarms [rows] -> rises [rows]. A thread owns a row, and runs Page's cumulative
// sum along it: the rise is where the sum last left zero before it first passed the alarm, or before its highest point.
#include "common.cuh"

extern "C" __global__ void first_rise(const float* powers, const float* thresholds, const float* alarms, int rows,
                                      int width, int* rises) {
  const long long row = element_index();
  if (row >= rows) return;
  const float threshold = thresholds[row], alarm = alarms[row];
  float sum = 0, highest = 0;
  int left_zero = 0, rise = 0;
  for (int n = 0; n < width && highest < alarm; n++) {
    sum += powers[row * width + n] - threshold;
    if (sum <= 0) sum = 0, left_zero = n + 1;
    if (sum > highest) highest = sum, rise = left_zero;
  }
  rises[row] = rise;
}
