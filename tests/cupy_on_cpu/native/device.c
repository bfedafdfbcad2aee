// One card of compute capability 9.0, with its errors, streams and events. All work is done by the time it is queued.
#include <stdarg.h>
#include <stdio.h>

#include "runtime.h"

struct Account account;
static __thread char last_failure[1000];
static long handles = 4096;

int fail(enum Status status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(last_failure, sizeof last_failure, format, values);
  va_end(values);
  return status;
}

const char* cudaGetErrorName(int status) {
  return status == OUT_OF_MEMORY   ? "cudaErrorMemoryAllocation"
         : status == INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE"
                                   : "CUDA_ERROR_LAUNCH_FAILED";
}
const char* cudaGetErrorString(void) { return last_failure; }
int cuGetErrorName(int status, const char** name) { return *name = cudaGetErrorName(status), SUCCESS; }
int cuGetErrorString(int status, const char** text) { return *text = last_failure, SUCCESS; }

#define DOES_NOTHING(function) \
  int function(void) { return SUCCESS; }
#define GIVES(function, Type, value) \
  int function(Type* result) { return *result = value, SUCCESS; }
#define GIVES_HANDLE(function) GIVES(function, long, __sync_add_and_fetch(&handles, 1))
#define GIVES_ZERO_FOR_HANDLE(function) \
  int function(void* handle, int* result) { return *result = 0, SUCCESS; }

DOES_NOTHING(cuInit)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cudaSetDevice)
DOES_NOTHING(cudaGetLastError)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuCtxGetCurrent, long, 1)
GIVES(cuCtxGetDevice, int, 0)
GIVES(cudaGetDevice, int, 0)
GIVES(cudaGetDeviceCount, int, 1)
GIVES(cudaDriverGetVersion, int, 13000)
GIVES(cudaRuntimeGetVersion, int, 13000)

GIVES_HANDLE(cudaStreamCreate)
GIVES_HANDLE(cudaStreamCreateWithFlags)
GIVES_HANDLE(cudaStreamCreateWithPriority)
GIVES_ZERO_FOR_HANDLE(cudaStreamIsCapturing)
DOES_NOTHING(cudaStreamDestroy)
DOES_NOTHING(cudaStreamQuery)
DOES_NOTHING(cudaStreamWaitEvent)
int cudaStreamSynchronize(void) { return COUNT(waits, 1), SUCCESS; }
int cudaLaunchHostFunc(void* stream, void (*function)(void*), void* data) { return function(data), SUCCESS; }

GIVES_HANDLE(cudaEventCreate)
GIVES_HANDLE(cudaEventCreateWithFlags)
GIVES(cudaEventElapsedTime, float, 1)
DOES_NOTHING(cudaEventDestroy)
DOES_NOTHING(cudaEventQuery)
DOES_NOTHING(cudaEventRecord)
int cudaEventSynchronize(void) { return COUNT(event_waits, 1), SUCCESS; }
int cudaDeviceSynchronize(void) { return COUNT(event_waits, 1), SUCCESS; }

GIVES_HANDLE(cublasCreate)
GIVES_ZERO_FOR_HANDLE(cublasGetMathMode)
GIVES_ZERO_FOR_HANDLE(cublasGetPointerMode)
DOES_NOTHING(cublasDestroy)
DOES_NOTHING(cublasSetMathMode)
DOES_NOTHING(cublasSetPointerMode)
DOES_NOTHING(cublasSetStream)

GIVES_HANDLE(cusolverDnCreate)
GIVES_HANDLE(cusolverDnCreateGesvdjInfo)
GIVES_HANDLE(cusolverDnCreateParams)
GIVES_HANDLE(cusolverDnCreateSyevjInfo)
DOES_NOTHING(cusolverDnDestroy)
DOES_NOTHING(cusolverDnDestroyGesvdjInfo)
DOES_NOTHING(cusolverDnDestroyParams)
DOES_NOTHING(cusolverDnDestroySyevjInfo)
DOES_NOTHING(cusolverDnSetStream)

// By their numbers in cudaDeviceAttr. The rest are zero.
static const int ATTRIBUTES[256] = {
    [1] = MOST_THREADS,         // in a block
    [2] = MOST_THREADS,         // along x
    [3] = MOST_THREADS,         // along y
    [5] = 0x7fffffff,           // blocks along x
    [6] = 65535,                // along y
    [7] = 65535,                // along z
    [8] = PLAIN_SHARED,         // for a block
    [10] = WARP,                // lanes
    [16] = 4,                   // multiprocessors
    [39] = 2048,                // threads on each
    [75] = 9,                   // compute capability
    [81] = MOST_SHARED + 1024,  // on a multiprocessor
    [97] = MOST_SHARED,         // for a block that asks
};
int cudaDeviceGetAttribute(int* value, int attribute) { return *value = ATTRIBUTES[attribute], SUCCESS; }
int cuDeviceGetAttribute(int* value, int attribute) { return cudaDeviceGetAttribute(value, attribute); }

// The start of CUDA 13's cudaDeviceProp, whose own header needs the compiler's wheel.
struct Properties {
  char name[256], identity[32];
  size_t memory, shared;
  int registers, warp;
  size_t pitch;
  int threads, block[3], grid[3];
  size_t constant_memory;
  int major, minor;
  size_t texture_alignments[2];
  int multiprocessors;
  char rest[512];
};

int cudaGetDeviceProperties(struct Properties* properties) {
  *properties = (struct Properties){"simulated", .memory = card_bytes, .shared = PLAIN_SHARED, .warp = WARP,
                                    .threads = MOST_THREADS, .major = 9, .multiprocessors = ATTRIBUTES[16]};
  return SUCCESS;
}
