// What the runtime's files share.
#pragma once
#include <time.h>

#include "kernel.h"

enum Status { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, LAUNCH_FAILED = 719 };

// An H100's limits.
enum { WARP = 32, MOST_THREADS = 1024, PLAIN_SHARED = 48 << 10, MOST_SHARED = 227 << 10 };

// account.py mirrors it.
struct Account {
  long waits, event_waits, copies_in, copies_out, peak_bytes, device_nanoseconds;
};
extern struct Account account;
extern long card_bytes;
#define COUNT(field, amount) __sync_add_and_fetch(&account.field, amount)

// This thread's CPU time. What is spent on the device's work goes in the account, so that the rest is the host's.
static inline long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000l + now.tv_nsec;
}

// Keeps the text that CuPy will put in its exception.
int fail(enum Status status, const char* format, ...);

// Runs every thread of `block` to its end, and gives the warp instructions that they took.
u64 run_block(struct Kernel* kernel, void** arguments, int is_reversed);
