"""A stand-in for a GPU. The real CuPy wheel does its own work, and every kernel goes from NVRTC through PTX to C.

| Module | Job |
|---|---|
| `installation` | Fetches the wheels and builds `native/`, in a cache folder |
| `hooks`, `startup/` | Put the stand-in in place when a process imports CuPy |
| `entry_points` | Swaps the functions through which CuPy calls CUDA |
| `nvrtc` | Shares compilations between processes |
| `modules`, `ptx`, `instructions`, `operands` | Turn a kernel's PTX into a shared library |
| `checks` | Argument types, guard bytes and thread order, for the project's own kernels |
| `cublas`, `cusolver`, `cufft`, `cub`, `learners` | NVIDIA's libraries, by NumPy, SciPy and scikit-learn |
| `account` | Counts the work |
| `native/` | The driver and runtime: memory, launches, and a fiber for each thread |
"""
