// Runs a block on one core, with a fiber for each thread. A thread runs until it must wait, and a warp until it meets
// a barrier, so a missing barrier changes the result in one of the two thread orders.
#include <string.h>

#include "runtime.h"

enum State { READY, AT_EXCHANGE, AT_BARRIER, DONE };
enum { STACK_BYTES = 1 << 17, SAVED_REGISTERS = 6, UNDEFINED = 0x7fc0dead };

static struct Fiber {
  struct Thread thread;
  void* stack;
  enum State state;
  enum Exchange kind;
  u32 mask, lane, clamp;
  s64 value, result;
} fibers[MOST_THREADS];

struct Thread* thread;
struct Block block;
static char stacks[MOST_THREADS][STACK_BYTES] __attribute__((aligned(64)));
static void *scheduler_stack, **running_arguments;
static struct Kernel* running;

// swapcontext would make a system call at each switch.
void switch_stack(void** save, void* load);
__asm__(
    ".text\nswitch_stack: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

static s64 suspend(enum State state) {
  struct Fiber* fiber = (struct Fiber*)thread;
  fiber->state = state;
  switch_stack(&fiber->stack, scheduler_stack);
  return fiber->result;
}

u32 wait_for_block(u32 vote) {
  ((struct Fiber*)thread)->value = vote;
  return suspend(AT_BARRIER);
}

u64 exchange(enum Exchange kind, u32 mask, s64 value, u32 lane, u32 clamp) {
  struct Fiber* fiber = (struct Fiber*)thread;
  if (!(mask >> thread->number % WARP & 1)) fault("a lane is missing from its own mask", mask);
  fiber->kind = kind, fiber->mask = mask, fiber->value = value, fiber->lane = lane, fiber->clamp = clamp;
  return suspend(AT_EXCHANGE);
}

static void enter_fiber(void) {
  running->run(running_arguments);
  suspend(DONE);
}

static void start_fiber(int number) {
  // Staggered, or the tops of all the stacks would share a few cache sets.
  void** top = (void**)(stacks[number] + STACK_BYTES - 64 * (number % 61)) - 8;
  top[SAVED_REGISTERS] = enter_fiber;
  fibers[number].stack = top;
  fibers[number].state = READY;
}

#define EACH_LANE(lane, lanes) for (u32 left = lanes, lane; left && (lane = __builtin_ctz(left), 1); left &= left - 1)

static s64 shuffled(struct Fiber* warp, u32 group, int lane) {
  struct Fiber* own = &warp[lane];
  int segment = own->clamp >> 8 & 31, bound = (lane & segment) | (own->clamp & 31 & ~segment), by = own->lane & 31;
  int source = own->kind == SHFL_UP     ? lane - by
               : own->kind == SHFL_DOWN ? lane + by
               : own->kind == SHFL_BFLY ? lane ^ by
                                        : (lane & segment) | (by & ~segment);
  if (own->kind == SHFL_UP ? source < bound : source > bound) return (u32)own->value;
  return 1l << 32 | (u32)(group >> source & 1 ? warp[source].value : UNDEFINED);
}

static s64 matching(struct Fiber* warp, u32 group, s64 value) {
  u32 alike = 0;
  EACH_LANE(lane, group) alike |= (u32)(warp[lane].value == value) << lane;
  return alike;
}

static s64 reduced(struct Fiber* warp, u32 group, enum Exchange kind) {
  s64 total = warp[__builtin_ctz(group)].value;
  EACH_LANE(lane, group & (group - 1)) {
    s64 value = warp[lane].value;
    total = kind == REDUX_ADD   ? total + value
            : kind == REDUX_MIN ? MIN(total, value)
            : kind == REDUX_MAX ? MAX(total, value)
            : kind == REDUX_AND ? total & value
            : kind == REDUX_OR  ? total | value
                                : total ^ value;
  }
  return total;
}

static void answer(struct Fiber* warp, u32 group, enum Exchange kind) {
  s64 common = kind == BALLOT ? matching(warp, group, 1) : kind >= REDUX_ADD ? reduced(warp, group, kind) : 0;
  EACH_LANE(lane, group) {
    warp[lane].result = kind <= SHFL_IDX                  ? shuffled(warp, group, lane)
                        : kind == MATCH || kind == ACTIVE ? matching(warp, group, warp[lane].value)
                                                          : common;
    warp[lane].state = READY;
  }
}

// Answers each exchange that all its living lanes have reached. False if there is none.
static int finish_exchanges(struct Fiber* warp, u32 living, u32 waiting) {
  int any = 0;
  while (waiting) {
    struct Fiber* first = &warp[__builtin_ctz(waiting)];
    u32 group = 0;
    EACH_LANE(lane, waiting) group |= (u32)(warp[lane].kind == first->kind && warp[lane].mask == first->mask) << lane;
    if (first->kind == ACTIVE || group == (first->mask & living)) answer(warp, group, first->kind), any = 1;
    waiting &= ~group;
  }
  return any;
}

static void run_warp(struct Fiber* warp, int lanes, int is_reversed) {
  u32 living, waiting;
  do {
    living = waiting = 0;
    for (int turn = 0; turn < lanes; turn++) {
      int lane = is_reversed ? lanes - 1 - turn : turn;
      if (warp[lane].state == READY) thread = &warp[lane].thread, switch_stack(&scheduler_stack, warp[lane].stack);
      living |= (u32)(warp[lane].state != DONE) << lane;
      waiting |= (u32)(warp[lane].state == AT_EXCHANGE) << lane;
    }
  } while (finish_exchanges(warp, living, waiting));
  if (waiting) fault("deadlock: the rest of the warp never joins these lanes", waiting);
}

// False once every thread is done. As on a GPU, a barrier does not wait for a thread that has ended.
static int open_barrier(int threads) {
  int waiting = 0, votes = 0;
  for (struct Fiber* fiber = fibers; fiber < fibers + threads; fiber++)
    if (fiber->state == AT_BARRIER) waiting++, votes += fiber->value;
  for (struct Fiber* fiber = fibers; fiber < fibers + threads; fiber++)
    if (fiber->state == AT_BARRIER) fiber->state = READY, fiber->result = votes;
  return waiting;
}

// A warp costs what its busiest lane does.
static u64 warp_instructions(int threads) {
  u64 total = 0;
  for (int first = 0; first < threads; first += WARP) {
    u64 most = 0;
    for (int i = first; i < MIN(first + WARP, threads); i++) most = MAX(most, fibers[i].thread.instructions);
    total += most;
  }
  return total;
}

u64 run_block(struct Kernel* kernel, void** arguments, int is_reversed) {
  int threads = 0;
  for (u32 z = 0; z < block.size[2]; z++)
    for (u32 y = 0; y < block.size[1]; y++)
      for (u32 x = 0; x < block.size[0]; x++, threads++) fibers[threads].thread = (struct Thread){{x, y, z}, threads};
  // NaN, so that reading what was never written spoils the result.
  memset(block.shared, 0xff, block.all_shared);

  if (kernel->has_waits) {
    running = kernel, running_arguments = arguments;
    for (int number = 0; number < threads; number++) start_fiber(number);
    int warps = (threads + WARP - 1) / WARP;
    do {
      for (int turn = 0; turn < warps; turn++) {
        int first = WARP * (is_reversed ? warps - 1 - turn : turn);
        run_warp(fibers + first, MIN(WARP, threads - first), is_reversed);
      }
    } while (open_barrier(threads));
  } else {
    for (int turn = 0; turn < threads; turn++) {
      thread = &fibers[is_reversed ? threads - 1 - turn : turn].thread;
      kernel->run(arguments);
    }
  }
  return warp_instructions(threads);
}
