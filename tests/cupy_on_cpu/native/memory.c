// Device and pinned memory, and copies. No address is used twice, so a use after free traps.
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

enum Kind { PINNED = 1, DEVICE = 2 };
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, PAGE = 4096, MOST_POISONED = 1 << 26, MOST_ALLOCATIONS = 1 << 16 };

u64 arena;
u32 (*sector_stamps)[2];
long card_bytes;
static struct Allocation {
  char* start;
  size_t size;
  enum Kind kind;
} allocations[MOST_ALLOCATIONS];
static long allocation_count, card_used;
// The first page stays empty, so that an access just before the first allocation is inside the arena and is checked.
static long arena_used = PAGE;
static pthread_mutex_t one_change = PTHREAD_MUTEX_INITIALIZER;

int reserve_arena(void) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  arena = (u64)mmap(0, ARENA_BYTES, PROT_NONE, flags, -1, 0);
  sector_stamps = mmap(0, ARENA_BYTES / SECTOR_BYTES * sizeof *sector_stamps, PROT_READ | PROT_WRITE, flags, -1, 0);
  return (void*)arena != MAP_FAILED && sector_stamps != MAP_FAILED;
}

int cudaMemset(void* to, int value, size_t size) {
  long began = nanoseconds();
  memset(to, value, size);
  COUNT(device_nanoseconds, nanoseconds() - began);
  return SUCCESS;
}

int cudaMemcpy2D(char* to, size_t to_pitch, char* from, size_t from_pitch, size_t width, size_t height, int direction) {
  COUNT(copies_in, direction == HOST_TO_DEVICE);
  COUNT(copies_out, direction == DEVICE_TO_HOST);
  long began = nanoseconds();
  for (size_t row = 0; row < height; row++) memmove(to + row * to_pitch, from + row * from_pitch, width);
  COUNT(device_nanoseconds, nanoseconds() - began);
  return SUCCESS;
}

int cudaMemcpy(char* to, char* from, size_t size, int direction) {
  return cudaMemcpy2D(to, 0, from, 0, size, 1, direction);
}

int cudaMemsetAsync() __attribute__((alias("cudaMemset")));
int cudaMemcpyAsync() __attribute__((alias("cudaMemcpy")));
int cudaMemcpy2DAsync() __attribute__((alias("cudaMemcpy2D")));

static int allocate(void** start, size_t size, enum Kind kind) {
  size_t room = (size + PAGE - 1) & -PAGE;
  pthread_mutex_lock(&one_change);
  int fits = (kind == PINNED || card_used + size <= card_bytes) && arena_used + room < ARENA_BYTES &&
             allocation_count < MOST_ALLOCATIONS;
  if (fits) {
    *start = (void*)(arena + arena_used);
    arena_used += room + PAGE;
    mprotect(*start, room, PROT_READ | PROT_WRITE);
    // NaN, so that reading what was never written spoils the result.
    cudaMemset(*start, 0xff, MIN(size, MOST_POISONED));
    allocations[allocation_count++] = (struct Allocation){*start, size, kind};
    if (kind == DEVICE) card_used += size;
    account.peak_bytes = MAX(account.peak_bytes, card_used);
  }
  pthread_mutex_unlock(&one_change);
  return fits ? SUCCESS : fail(OUT_OF_MEMORY, "out of memory");
}

int cudaMalloc(void** start, size_t size) { return allocate(start, size, DEVICE); }
int cudaHostAlloc(void** start, size_t size) { return allocate(start, size, PINNED); }

static struct Allocation* holder(char* address) {
  for (struct Allocation* each = allocations; each < allocations + allocation_count; each++)
    if (each->start <= address && address < each->start + MAX(each->size, 1)) return each;
  return 0;
}

int cudaFree(char* start) {
  pthread_mutex_lock(&one_change);
  struct Allocation* found = holder(start);
  if (found) {
    if (found->kind == DEVICE) card_used -= found->size;
    madvise(start, found->size, MADV_DONTNEED);
    mprotect(start, found->size, PROT_NONE);
    *found = allocations[--allocation_count];
  }
  pthread_mutex_unlock(&one_change);
  return SUCCESS;
}

int cudaFreeHost() __attribute__((alias("cudaFree")));

struct PointerAttributes {
  int kind, device;
  void *on_device, *on_host;
};

int cudaPointerGetAttributes(struct PointerAttributes* attributes, char* address) {
  pthread_mutex_lock(&one_change);
  struct Allocation* found = holder(address);
  int kind = found ? found->kind : 0;
  pthread_mutex_unlock(&one_change);
  *attributes = (struct PointerAttributes){kind, 0, kind ? address : 0, kind == PINNED ? address : 0};
  return SUCCESS;
}

int cudaMemGetInfo(size_t* free, size_t* total) {
  *free = card_bytes - card_used, *total = card_bytes;
  return SUCCESS;
}
