// Launches: their limits, their guards and their cost. One runs at a time, and is over when the call returns.
#include <pthread.h>
#include <setjmp.h>
#include <xmmintrin.h>

#include "runtime.h"

// An H100's peak rates: warp instructions, and bytes of device memory, a second.
#define INSTRUCTION_RATE (132 * 4 * 1.7e9)
#define MEMORY_RATE 3e12
enum { FLUSH_TO_ZERO = 0x8040, NULL_PAGES = 1 << 24 };

struct Extent {
  u64 start, end;
};
struct Checks {
  int is_guarded, is_reversed, count;
  const struct Extent* arrays;
};

u32 launch_stamp;
static __thread struct Checks wanted;
static struct Checks checks;
static struct Kernel* launched;
static u64 sectors;
static jmp_buf on_fault;
static char shared_memory[MOST_SHARED] __attribute__((aligned(1024)));
static pthread_mutex_t one_launch = PTHREAD_MUTEX_INITIALIZER;

// For this thread's launches, every byte of device memory outside `arrays` is a guard byte.
void set_checks(int is_guarded, int is_reversed, int count, const struct Extent* arrays) {
  wanted = (struct Checks){is_guarded, is_reversed, count, arrays};
}

void fault(const char* what, u64 address) {
  fail(LAUNCH_FAILED, "%s: %s (0x%lx) in block %u, thread %u", launched->name, what, address, block.index[0],
       thread->number);
  _longjmp(on_fault, 1);
}

static int is_allowed(u64 start, int size) {
  for (int i = 0; i < checks.count; i++)
    if (checks.arrays[i].start <= start && start + size <= checks.arrays[i].end) return 1;
  return !checks.is_guarded;
}

// A sector counts once a launch for reading, and once for writing. One that holds guard bytes gets an odd stamp, so
// that every access to it comes back here.
void visit_sector(u64 address, int size, int is_write) {
  if (address < NULL_PAGES) fault("null pointer", address);
  if (address - arena >= ARENA_BYTES) return;
  if (!is_allowed(address, size)) fault(is_write ? "wrote outside its arrays" : "read outside its arrays", address);
  u32* stamp = &sector_stamps[(address - arena) / SECTOR_BYTES][is_write];
  sectors += *stamp != launch_stamp + 1;
  *stamp = launch_stamp + !is_allowed(address & -SECTOR_BYTES, SECTOR_BYTES);
}

static void run_grid(struct Kernel* kernel, void** arguments) {
  u64 width = block.grid[0], height = block.grid[1], blocks = width * height * block.grid[2], instructions = 0;
  sectors = 0;
  for (u64 turn = 0; turn < blocks; turn++) {
    u64 number = checks.is_reversed ? blocks - 1 - turn : turn;
    block.index[0] = number % width, block.index[1] = number / width % height, block.index[2] = number / width / height;
    instructions += run_block(kernel, arguments, checks.is_reversed);
  }
  kernel->instructions += instructions;
  kernel->bytes += SECTOR_BYTES * sectors;
  kernel->seconds += MAX(instructions / INSTRUCTION_RATE, SECTOR_BYTES * sectors / MEMORY_RATE);
}

int cuLaunchKernel(struct Kernel* kernel, u32 grid_x, u32 grid_y, u32 grid_z, u32 x, u32 y, u32 z, u32 dynamic_shared,
                   void* stream, void** arguments) {
  if (!grid_x || !grid_y || !grid_z || grid_x >> 31 || grid_y > 65535 || grid_z > 65535)
    return fail(INVALID_VALUE, "%s: a grid of %u x %u x %u", kernel->name, grid_x, grid_y, grid_z);
  if (!x || !y || !z || (u64)x * y * z > kernel->most_threads)
    return fail(INVALID_VALUE, "%s: %u threads, of at most %d", kernel->name, x * y * z, kernel->most_threads);
  if (kernel->static_shared > PLAIN_SHARED)
    return fail(INVALID_VALUE, "%s: %d bytes of static shared memory", kernel->name, kernel->static_shared);
  if (dynamic_shared > kernel->most_dynamic_shared)
    return fail(INVALID_VALUE, "%s: %u bytes of dynamic shared memory, but max_dynamic_shared_size_bytes is %d",
                kernel->name, dynamic_shared, kernel->most_dynamic_shared);

  long began = nanoseconds();
  pthread_mutex_lock(&one_launch);
  launched = kernel, checks = wanted, launch_stamp += 2, kernel->launches++;
  block = (struct Block){
      {x, y, z}, {0}, {grid_x, grid_y, grid_z}, kernel->static_shared, kernel->static_shared + dynamic_shared,
      shared_memory};
  u32 host_mode = _mm_getcsr();
  volatile int status = LAUNCH_FAILED;
  if (!_setjmp(on_fault)) {
    _mm_setcsr(host_mode | FLUSH_TO_ZERO);
    run_grid(kernel, arguments);
    status = SUCCESS;
  }
  _mm_setcsr(host_mode);
  pthread_mutex_unlock(&one_launch);
  COUNT(device_nanoseconds, nanoseconds() - began);
  return status;
}

enum { THREADS_ATTRIBUTE = 0, STATIC_SHARED_ATTRIBUTE = 1, DYNAMIC_SHARED_ATTRIBUTE = 8 };

int cuFuncGetAttribute(int* value, int attribute, struct Kernel* kernel) {
  *value = attribute == THREADS_ATTRIBUTE          ? kernel->most_threads
           : attribute == STATIC_SHARED_ATTRIBUTE  ? kernel->static_shared
           : attribute == DYNAMIC_SHARED_ATTRIBUTE ? kernel->most_dynamic_shared
                                                   : 0;
  return SUCCESS;
}

int cuFuncSetAttribute(struct Kernel* kernel, int attribute, int value) {
  if (attribute != DYNAMIC_SHARED_ATTRIBUTE) return SUCCESS;
  if (value < 0 || kernel->static_shared + value > MOST_SHARED)
    return fail(INVALID_VALUE, "%s: %d + %d bytes of shared memory, of at most %d", kernel->name,
                kernel->static_shared, value, MOST_SHARED);
  kernel->most_dynamic_shared = value;
  return SUCCESS;
}
