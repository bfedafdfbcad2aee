// Runs CUDA C++ on one CPU core, a fiber for each thread. A thread runs until it meets a barrier or a warp exchange,
// so a missing barrier changes the result in one of the two thread orders. Speed and hardware limits are not modelled.
#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <ucontext.h>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

struct dim3 { unsigned x, y, z; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) double2 { double x, y; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
struct Barrier { int waiting = 0, generation = 0; };
struct Fiber { ucontext_t start; jmp_buf resume; bool started, done; };
static jmp_buf scheduler;
static Fiber* current;
static std::function<void()> body;
static Barrier block_barrier, warp_barrier[32];
static unsigned long long slots[2][1024];
static long progress;

inline void wait(Barrier& barrier, int count) {
  const int generation = barrier.generation;
  progress++;
  if (++barrier.waiting == count) barrier.waiting = 0, barrier.generation++;
  while (barrier.generation == generation)
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

// Every lane of a full warp offers a value; `read` sees all 32. Two sets of slots take turns, so one barrier serves.
template <class T, class Read> auto exchange(T value, Read read) {
  const int warp = threadIdx.x / 32;
  auto* offered = slots[warp_barrier[warp].generation % 2];
  std::memcpy(&offered[threadIdx.x], &value, sizeof value);
  wait(warp_barrier[warp], 32);
  return read([=](int lane) { T v; std::memcpy(&v, &offered[warp * 32 + lane], sizeof v); return v; });
}

// A fiber outlives its block and runs the same thread of the next one, because making a context is slow.
static void enter() {
  for (;;) {
    body(), current->done = true, progress++;
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
  }
}

__attribute__((noinline)) static void step(Fiber& fiber) {
  current = &fiber;
  if (_setjmp(scheduler)) return;
  if (std::exchange(fiber.started, true)) _longjmp(fiber.resume, 1);
  setcontext(&fiber.start);
}

// False if the threads deadlock, as when only some of them reach a barrier.
static bool run_block(std::vector<Fiber>& fibers, bool reverse) {
  block_barrier = {}, std::fill_n(warp_barrier, 32, Barrier{});
  for (Fiber& fiber : fibers) fiber.done = false;
  for (long before = -1; before != progress;) {
    before = progress;
    for (unsigned i = 0; i < blockDim.x; i++) {
      threadIdx = {reverse ? blockDim.x - 1 - i : i, 0, 0};
      if (!fibers[threadIdx.x].done) step(fibers[threadIdx.x]);
    }
  }
  return std::all_of(fibers.begin(), fibers.end(), [](Fiber& fiber) { return fiber.done; });
}

template <class... A, size_t... I> void call(void (*kernel)(A...), void** args, std::index_sequence<I...>) {
  kernel(*static_cast<A*>(args[I])...);
}

template <class... A> bool launch(void (*kernel)(A...), unsigned blocks, unsigned threads, bool reverse, void** args) {
  constexpr size_t STACK = 1 << 16;
  static char stacks[1024][STACK];
  std::vector<Fiber> fibers(threads);
  for (unsigned t = 0; t < threads; t++) {
    getcontext(&fibers[t].start);
    fibers[t].start.uc_stack.ss_sp = stacks[t], fibers[t].start.uc_stack.ss_size = STACK;
    makecontext(&fibers[t].start, enter, 0);
  }
  body = [=] { call(kernel, args, std::index_sequence_for<A...>{}); };
  gridDim = {blocks, 1, 1}, blockDim = {threads, 1, 1};
  for (unsigned b = 0; b < blocks; b++) {
    blockIdx = {reverse ? blocks - 1 - b : b, 0, 0};
    if (!run_block(fibers, reverse)) return false;
  }
  return true;
}

// A parameter's NumPy type code, such as "f4", behind a star if it is a pointer. "*any" is a void pointer.
template <class T> std::string type_code() {
  if constexpr (std::is_pointer_v<T>) return "*" + type_code<std::remove_cv_t<std::remove_pointer_t<T>>>();
  else if constexpr (std::is_void_v<T>) return "any";
  else {
    const char* kind = std::is_same_v<T, bool> ? "b" : std::is_class_v<T> ? "c" : std::is_floating_point_v<T> ? "f"
                     : std::is_signed_v<T> ? "i" : "u";
    return kind + std::to_string(sizeof(T));
  }
}

template <class... A> const char* signature(void (*)(A...)) {
  static const std::string codes = ((type_code<A>() + " ") + ...);
  return codes.c_str();
}
}  // namespace emulator

inline void __syncthreads() { emulator::wait(emulator::block_barrier, blockDim.x); }
inline void __syncwarp() { emulator::wait(emulator::warp_barrier[threadIdx.x / 32], 32); }
template <class T> T __shfl_sync(unsigned, T v, int source) {
  return emulator::exchange(v, [=](auto lane) { return lane(source % 32); });
}
template <class T> T __shfl_xor_sync(unsigned mask, T v, int distance) {
  return __shfl_sync(mask, v, threadIdx.x % 32 ^ distance);
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  return emulator::exchange(vote, [](auto lane) {
    unsigned votes = 0;
    for (int i = 0; i < 32; i++) votes |= unsigned(lane(i)) << i;
    return votes;
  });
}

using std::isfinite, std::max, std::min;
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; bit++) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline void sincospif(float x, float* sine, float* cosine) { *sine = sin(M_PI * x), *cosine = cos(M_PI * x); }
inline unsigned __float_as_uint(float x) { unsigned u; std::memcpy(&u, &x, 4); return u; }
inline float __uint_as_float(unsigned u) { float x; std::memcpy(&x, &u, 4); return x; }
