// Grey relational degrees, and the best of each group of references.
//
// queries     [query, feature]
// references  [feature, reference], so that neighbouring threads read neighbouring values
// bounds      [group + 1]: group g is references bounds[g] up to bounds[g + 1]
// best        [query, group]
//
// A block owns a query. First its threads share out the references to find that query's least and greatest
// difference. Then a warp owns a group at a time, and a lane owns every 32nd reference of it.
#include "common.cuh"

extern "C" __global__ void grey_degrees(const float* queries, const float* references, const int* bounds, int features,
                                        int groups, float rho, float* best) {
  const float* query = queries + (long long)blockIdx.x * features;
  const long long count = bounds[groups];

  float least = LARGEST, greatest = 0;
  for (int reference = threadIdx.x; reference < count; reference += blockDim.x)
    for (int feature = 0; feature < features; feature++) {
      const float difference = fabsf(query[feature] - references[feature * count + reference]);
      least = fminf(least, difference), greatest = fmaxf(greatest, difference);
    }
  least = block_reduce(least, Min());
  greatest = block_reduce(greatest, Max());
  // A query that equals every reference has degree 1.
  const float damping = greatest > 0 ? rho * greatest : 1;

  const int lane = threadIdx.x % 32;
  for (int group = threadIdx.x / 32; group < groups; group += blockDim.x / 32) {
    float highest = 0;
    for (int reference = bounds[group] + lane; reference < bounds[group + 1]; reference += 32) {
      float sum = 0;
      for (int feature = 0; feature < features; feature++)
        sum += (least + damping) / (fabsf(query[feature] - references[feature * count + reference]) + damping);
      highest = fmaxf(highest, sum);
    }
    highest = warp_reduce(highest, Max());
    if (lane == 0) best[(long long)blockIdx.x * groups + group] = highest / features;
  }
}
