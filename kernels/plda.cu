// Each row's place among the emitters, and the evidence for each of them against a stranger.
//
// values   [row, width]: features, of which `columns` [used] are scored
// model    centre [used], gain [used], axes [used, axis], then origin, steady, noisy and strangers [axis],
//          and centres [axis, emitter]
// scores   [row, 1 + axes + emitters]: the noise factor, the point, and the evidence
//
// A warp owns a row. A lane owns an axis while the row is projected, and then every 32nd emitter.
#include "common.cuh"

extern "C" __global__ void plda_score(const float* values, const int* columns, const float* model, int rows, int width,
                                      int used, int axes, int emitters, int snr_column, float typical_db,
                                      float most_noise, float wildest, float most_volume, float freedom, float* scores) {
  const long long row = element_index() / 32;
  if (row >= rows) return;
  const int lane = threadIdx.x % 32;
  const bool has_axis = lane < axes;
  const float *centre = model, *gain = centre + used, *directions = gain + used, *origin = directions + used * axes;
  const float *steady = origin + axes, *noisy = steady + axes, *strangers = noisy + axes;
  const float* centres = strangers + axes;
  values += row * width, scores += row * (1 + axes + emitters);

  float point = has_axis ? -origin[lane] : 0;
  int measured = 0;
  for (int first = 0; first < used; first += 32) {
    float scaled = 0;
    if (const int column = first + lane; column < used) {
      const float value = values[columns[column]];
      if (fabsf(value) <= LARGEST)
        scaled = fminf(fmaxf((value - centre[column]) * gain[column], -wildest), wildest), measured = 1;
    }
    for (int step = 0; step < min(32, used - first); step++) {
      const float value = __shfl_sync(WHOLE_WARP, scaled, step);
      if (has_axis) point += value * directions[(first + step) * axes + lane];
    }
  }
  measured = warp_reduce(measured, Max());

  const float noise = snr_column < 0 ? 1 : fminf(fmaxf(exp10f((typical_db - values[snr_column]) / 10), 1), most_noise);
  const float variance = has_axis ? steady[lane] + noisy[lane] * noise : 1;
  const float wide = has_axis ? variance + strangers[lane] : 1, precision = 1 / variance;
  const float volume = fminf(warp_reduce(logf(wide * precision), Sum()), most_volume);
  const float stranger = log1pf(warp_reduce(point * point / wide, Sum()) / freedom);
  if (lane == 0) scores[0] = noise;
  if (has_axis) scores[1 + lane] = point;

  for (int first = 0; first < emitters; first += 32) {
    const int emitter = min(first + lane, emitters - 1);
    float square = 0;
    for (int axis = 0; axis < axes; axis++) {
      const float gap = __shfl_sync(WHOLE_WARP, point, axis) - centres[axis * emitters + emitter];
      square += gap * gap * __shfl_sync(WHOLE_WARP, precision, axis);
    }
    const float evidence = (volume + (freedom + axes) * (stranger - log1pf(square / freedom))) / 2;
    if (first + lane < emitters) scores[1 + axes + emitter] = measured ? evidence : nanf("");
  }
}
