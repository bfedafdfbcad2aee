// The cuFFT that CuPy's wheel links to. It has one-dimensional plans, which cufft.py executes.
enum { SUCCESS = 0, INVALID_SIZE = 8, NOT_IMPLEMENTED = 14, MOST_PLANS = 1 << 20 };

int (*execute)(int length, int type, int batch, void* input, void* output, int direction);
int plans_made;
static struct {
  int length, type, batch;
} plans[MOST_PLANS];

int cufftGetVersion(int* version) { return *version = 12000, SUCCESS; }
int cufftCreate(int* plan) { return *plan = __sync_add_and_fetch(&plans_made, 1), SUCCESS; }

int cufftMakePlan1d(int plan, int length, int type, int batch, long* work_bytes) {
  if (length < 1 || batch < 1) return INVALID_SIZE;
  plans[plan].length = length, plans[plan].type = type, plans[plan].batch = batch;
  // A transform that fits in shared memory needs no work area.
  *work_bytes = length > 4096 ? 8l * length * batch : 0;
  return SUCCESS;
}

#define EXECUTES(function)                                                                              \
  int function(int plan, void* input, void* output, int direction) {                                    \
    return execute(plans[plan].length, plans[plan].type, plans[plan].batch, input, output, direction); \
  }
EXECUTES(cufftExecC2C)
EXECUTES(cufftExecC2R)
EXECUTES(cufftExecR2C)
EXECUTES(cufftExecZ2Z)
EXECUTES(cufftExecZ2D)
EXECUTES(cufftExecD2Z)

#define RETURNS(function, status) \
  int function(void) { return status; }
RETURNS(cufftDestroy, SUCCESS)
RETURNS(cufftSetAutoAllocation, SUCCESS)
RETURNS(cufftSetStream, SUCCESS)
RETURNS(cufftSetWorkArea, SUCCESS)
RETURNS(cufftMakePlanMany, NOT_IMPLEMENTED)
RETURNS(cufftXtExec, NOT_IMPLEMENTED)
RETURNS(cufftXtExecDescriptorC2C, NOT_IMPLEMENTED)
RETURNS(cufftXtExecDescriptorZ2Z, NOT_IMPLEMENTED)
RETURNS(cufftXtMakePlanMany, NOT_IMPLEMENTED)
RETURNS(cufftXtMemcpy, NOT_IMPLEMENTED)
RETURNS(cufftXtSetGPUs, NOT_IMPLEMENTED)
RETURNS(cufftXtSetWorkArea, NOT_IMPLEMENTED)
