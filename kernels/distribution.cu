// Entropies and profiles of non-negative vectors. values: [vectors][length]. A warp owns a vector.
#include "common.cuh"

INLINE float total_of(const float* vector, int length) {
  float total = 0;
  for (int i = threadIdx.x % 32; i < length; i += 32) total += vector[i];
  return warp_reduce(total, Sum());
}

// out: [vectors], the entropy of values / sum(wholes), in units of `per_bit`.
extern "C" __global__ void entropy(const float* values, const float* wholes, int vectors, int length, float per_bit,
                                   float* out) {
  const size_t vector = element_index() / 32;
  if (vector >= vectors) return;
  const float total = total_of(wholes + vector * length, length);
  float bits = 0;
  for (int i = threadIdx.x % 32; i < length; i += 32) {
    const float share = values[vector * length + i] / total;
    if (share > 0) bits -= share * log2f(share);
  }
  bits = warp_reduce(bits, Sum());
  if (threadIdx.x % 32 == 0) out[vector] = bits * per_bit;
}

// out: [vectors][cells], each cell's share of the vector's sum. The cells divide `span` elements evenly, starting at
// element `first` and wrapping round; an element on the edge of two cells is split between them.
extern "C" __global__ void profile(const float* values, int vectors, int length, int first, int span, int cells,
                                   float* out) {
  const size_t vector = element_index() / 32;
  if (vector >= vectors) return;
  values += vector * length;
  const float total = total_of(values, length);
  for (int cell = threadIdx.x % 32; cell < cells; cell += 32) {
    // Counted in units of 1 / cells of an element, every edge is a whole number.
    const int from = cell * span, to = from + span;
    float sum = 0;
    for (int i = from / cells; i * cells < to && i < length; i++)
      sum += values[(first + i) % length] * (min(to, (i + 1) * cells) - max(from, i * cells));
    out[vector * cells + cell] = total > 0 ? sum / cells / total : 0.f;
  }
}
