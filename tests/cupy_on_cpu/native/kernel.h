// What translated kernels see of the runtime. It includes no system header, which would slow every compilation.
#pragma once
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// A CUfunction points to one of these. modules.py mirrors it.
struct Kernel {
  void (*run)(void** arguments);
  const char *name, *parameter_sizes;
  int most_threads, static_shared, has_waits, most_dynamic_shared;
  long launches, instructions, bytes;
  double seconds;
};

struct Thread {
  u32 index[3], number;
  u64 instructions;
};

struct Block {
  u32 size[3], index[3], grid[3], static_shared, all_shared;
  char* shared;
};

// One thread of one block runs at a time.
extern struct Thread* thread;
extern struct Block block;

void fault(const char* what, u64 address) __attribute__((noreturn));

// Waits for the block, and gives the number of its threads that voted yes.
u32 wait_for_block(u32 vote);

enum Exchange {
  SHFL_UP, SHFL_DOWN, SHFL_BFLY, SHFL_IDX, BALLOT, MATCH, ACTIVE,
  REDUX_ADD, REDUX_MIN, REDUX_MAX, REDUX_AND, REDUX_OR, REDUX_XOR,
};
// Waits for the lanes of `mask`, and gives this lane's result. A shuffle sets bit 32 if its source was in range.
u64 exchange(enum Exchange kind, u32 mask, s64 value, u32 lane, u32 clamp);

// Device memory is one arena. Each 32-byte sector holds the stamps of the launches that last read and wrote it.
#define ARENA_BYTES (1ul << 36)
#define SECTOR_BYTES 32
extern u64 arena;
extern u32 launch_stamp, (*sector_stamps)[2];
void visit_sector(u64 address, int size, int is_write);

INLINE u64 global_address(u64 address, int size, int is_write) {
  if (RARELY(address & (size - 1))) fault("misaligned address", address);
  u64 offset = address - arena;
  if (RARELY(offset >= ARENA_BYTES || sector_stamps[offset / SECTOR_BYTES][is_write] != launch_stamp))
    visit_sector(address, size, is_write);
  return address;
}

INLINE u64 shared_address(u32 offset, int size) {
  if (RARELY(offset & (size - 1) || (u64)offset + size > block.all_shared)) fault("bad shared address", offset);
  return (u64)block.shared + offset;
}
