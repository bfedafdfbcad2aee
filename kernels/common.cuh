// Complex arithmetic and reductions. Every reduction has a fixed order, so results do not depend on the batch.
#ifndef GPUFP_COMMON
#define GPUFP_COMMON

#define INLINE __device__ __forceinline__

constexpr unsigned WHOLE_WARP = 0xffffffffu;
constexpr float LARGEST = 3.402823466e38f;
constexpr float PI = 3.14159265358979f;

INLINE float2 operator+(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }
INLINE float2 operator-(float2 a, float2 b) { return make_float2(a.x - b.x, a.y - b.y); }
INLINE float2 operator*(float2 a, float scale) { return make_float2(a.x * scale, a.y * scale); }
INLINE float2 operator*(float2 a, float2 b) { return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
INLINE float2 times_conjugate(float2 a, float2 b) { return make_float2(a.x * b.x + a.y * b.y, a.y * b.x - a.x * b.y); }
INLINE float power(float2 a) { return a.x * a.x + a.y * a.y; }

// This thread's place in a grid that has a thread for each element.
INLINE long long element_index() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

struct Sum { template <class T> INLINE T operator()(T a, T b) const { return a + b; } };
struct Min { template <class T> INLINE T operator()(T a, T b) const { return b < a ? b : a; } };
struct Max { template <class T> INLINE T operator()(T a, T b) const { return b > a ? b : a; } };

template <class T> INLINE T from_lane_xor(T value, int distance) {
  return __shfl_xor_sync(WHOLE_WARP, value, distance);
}
INLINE float2 from_lane_xor(float2 value, int distance) {
  return make_float2(from_lane_xor(value.x, distance), from_lane_xor(value.y, distance));
}

// Combines each run of WIDTH lanes. The whole warp must call it, and every lane gets its run's result.
template <int WIDTH = 32, class T, class Combine> INLINE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = WIDTH / 2; distance; distance /= 2) value = combine(value, from_lane_xor(value, distance));
  return value;
}

// Every thread of a block of whole warps must call it, and gets the result. It is also a barrier.
// Giving the block's size as SIZE saves a loop.
template <int SIZE = 0, class T, class Combine> INLINE T block_reduce(T value, Combine combine) {
  __shared__ T of_warp[32];
  value = warp_reduce(value, combine);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < (SIZE ? SIZE : blockDim.x) / 32; warp++) value = combine(value, of_warp[warp]);
  __syncthreads();
  return value;
}

#endif
