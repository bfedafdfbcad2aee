"""Where the arithmetic runs. This is the only module that imports CuPy.

A pipeline is written once over `Backend.xp` and `Backend.fft`. A primitive tests `Backend.has_kernels`, and either
launches its kernel or runs its NumPy form.
"""

import ctypes
import os
import re
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib import import_module, resources
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpufp.errors import DeviceError, check_choice

Array: TypeAlias = Any
"""A NumPy array on the CPU, a CuPy array on a GPU."""

DEVICES = ("auto", "cuda", "cpu")
_DLPACK_CUDA = (2, 13)
_of_thread = threading.local()
_OR_CPU = 'or run on the CPU with --device cpu (device="cpu")'


@dataclass(frozen=True)
class Kernel:
    """Function `name` of `kernels/<file>.cu`. Each set of `defines` is compiled once, so keep lengths out of them."""

    file: str
    name: str
    defines: tuple[tuple[str, int], ...] = ()

    def specialised(self, **defines: int) -> "Kernel":
        return Kernel(self.file, self.name, tuple((key, int(value)) for key, value in defines.items()))

    def source(self) -> str:
        return "".join(f"#define {key} {value}\n" for key, value in self.defines) + _joined(f"{self.file}.cu")


@cache
def _joined(file: str) -> str:
    """A file with its headers pasted in, because CuPy's kernel cache does not notice when a header changes."""
    lines = [f'#line 1 "{file}"']
    for number, line in enumerate((resources.files("gpufp.kernels") / file).read_text().splitlines(), 1):
        header = re.fullmatch(r'#include "(.+)"', line)
        lines += [_joined(header[1]), f'#line {number + 1} "{file}"'] if header else [line]
    return "\n".join(lines) + "\n"


def kernel_argument(value: Any) -> Any:
    """A Python int is a C `int` and a float a `float`; wider ones are NumPy scalars. None is a null pointer."""
    if value is None or isinstance(value, np.generic):
        return value
    if isinstance(value, int):
        return np.int32(value)
    if isinstance(value, float):
        return np.float32(value)
    if not value.flags.c_contiguous:
        raise TypeError("a kernel takes C-contiguous arrays")
    return value


def cpu_count() -> int:
    """Threads to use: OMP_NUM_THREADS if set, as for the libraries beneath us, or else the cores that we may run on."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdigit() and int(wanted):
        return int(wanted)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Backend:
    """The CPU: NumPy and SciPy. `Cuda` overrides what differs."""

    name = "cpu"
    has_kernels = False
    is_gpu = False
    """Whether XGBoost and cuML can take this back end's arrays as they are."""
    xp: Any = np

    @cached_property
    def fft(self) -> Any:
        return import_module("scipy.fft")

    @property
    def description(self) -> str:
        threads = cpu_count()
        return f"cpu ({threads} thread{'s' * (threads > 1)})"

    def launch(self, kernel: Kernel, blocks: int, threads: int, *args: Any) -> None:
        """Run a one-dimensional grid. No blocks is no work."""
        raise TypeError("the CPU has no kernels")

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        """A C-contiguous array on this device, from a host, CuPy or DLPack array. Copies only if it must."""
        return np.ascontiguousarray(to_host(array), dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return to_host(array)

    def constant(self, make: Callable[..., np.ndarray], *args: Hashable) -> Array:
        """`make(*args)` on this device, kept for later calls. Never write to it."""
        # Each thread has its own: an array that one drops could be reused while another's stream still reads it.
        if not hasattr(_of_thread, "constant"):
            _of_thread.constant = lru_cache(maxsize=64)(_new_constant)
        return _of_thread.constant(self, self.ordinal(), make, args)

    def ordinal(self) -> int:
        """Which GPU is current."""
        return 0

    def estimators(self, module: str) -> Any:
        """A module such as "cluster": cuML's on a GPU, scikit-learn's otherwise. They mirror each other."""
        return import_module(f"sklearn.{module}")

    def for_estimators(self, array: Array) -> Array:
        """An array as XGBoost and `estimators` take it."""
        return array if self.is_gpu else to_host(array)

    def staging_buffer(self, size: int) -> np.ndarray:
        """Host bytes that `asarray` copies from at full speed: pinned memory on a GPU."""
        return np.empty(size, np.uint8)

    def batch_bytes(self) -> int:
        """Working memory for one batch. A CPU batch is small, so that its stages find it in the cache."""
        return 24 << 20

    def release_memory(self) -> None:
        """Hand cached memory back, before trying again with a smaller batch."""

    def synchronize(self) -> None:
        """Wait for the work that this thread has queued."""

    @contextmanager
    def own_stream(self) -> Iterator[None]:
        """Let this thread's copies and kernels overlap with those of other threads."""
        yield


class Cuda(Backend):
    """The current CUDA device, through CuPy."""

    name = "cuda"
    has_kernels = True
    is_gpu = True

    def __init__(self, cupy: Any) -> None:
        self.xp = cupy

    @cached_property
    def fft(self) -> Any:
        return import_module("cupyx.scipy.fft")

    @property
    def description(self) -> str:
        runtime = self.xp.cuda.runtime
        return f"cuda ({runtime.getDeviceProperties(runtime.getDevice())['name'].decode()})"

    def launch(self, kernel: Kernel, blocks: int, threads: int, *args: Any) -> None:
        if blocks:
            _compiled(self.xp, kernel)((int(blocks),), (int(threads),), tuple(map(kernel_argument, args)))

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        if on_gpu(array) and not hasattr(array, "__cuda_array_interface__"):
            array = self.xp.from_dlpack(array)
        return self.xp.ascontiguousarray(self.xp.asarray(array), dtype)

    def ordinal(self) -> int:
        return self.xp.cuda.runtime.getDevice()

    def estimators(self, module: str) -> Any:
        try:
            return import_module(f"cuml.{module}")
        except ImportError as failure:
            extra = f"cuml{self.xp.cuda.runtime.runtimeGetVersion() // 1000}"
            raise DeviceError(
                f"this needs cuML on a GPU ({failure}). Run {install_command(extra)}, {_OR_CPU}"
            ) from None

    def staging_buffer(self, size: int) -> np.ndarray:
        return import_module("cupyx").empty_pinned(size, np.uint8)

    def batch_bytes(self) -> int:
        free = self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()
        return min(6 << 30, free // 4)

    def release_memory(self) -> None:
        self.xp.fft.config.get_plan_cache().clear()
        self.xp.get_default_memory_pool().free_all_blocks()

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    @contextmanager
    def own_stream(self) -> Iterator[None]:
        with self.xp.cuda.Stream.ptds:
            yield
            self.synchronize()


def _new_constant(backend: Backend, ordinal: int, make: Callable[..., np.ndarray], args: tuple[Hashable, ...]) -> Array:
    array = backend.asarray(make(*args))
    # The caller may be on another stream the next time.
    backend.synchronize()
    return array


@lru_cache(maxsize=256)
def _compiled(cupy: Any, kernel: Kernel) -> Any:
    """CuPy also keeps each binary on disk, under the hash of its source."""
    return cupy.RawKernel(kernel.source(), kernel.name, options=("--std=c++17",))


def on_gpu(array: Any) -> bool:
    if hasattr(array, "__dlpack_device__"):
        return int(array.__dlpack_device__()[0]) in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def to_host(array: Any) -> np.ndarray:
    """A NumPy array with the contents of an array on any device."""
    return cuda_backend().asarray(array).get().reshape(array.shape) if on_gpu(array) else np.asarray(array)


@cache
def driver_version() -> int | None:
    """The newest CUDA that the driver supports, such as 13000, or None where no GPU is visible. Needs no CuPy."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count, version = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return None
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]" in the gpufp folder'


@cache
def cuda_backend() -> Backend:
    version = driver_version()
    if version is None:
        raise DeviceError(f"no CUDA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES, {_OR_CPU}")
    major = version // 1000
    if major < 12:
        raise DeviceError(f"this GPU's driver stops at CUDA {major}. Update it to one for CUDA 12 or 13, {_OR_CPU}")
    install = install_command(f"cuda{min(major, 13)}")
    try:
        cupy = import_module("cupy")
        # CuPy imports even when it cannot run, so compile and launch something.
        cupy.fft.fft(cupy.ones(2, cupy.complex64)).get()
    except Exception as failure:
        if isinstance(failure, ModuleNotFoundError) and failure.name == "cupy":
            raise DeviceError(f"this machine has a GPU, but CuPy is missing. Run {install}, {_OR_CPU}") from None
        cause = " ".join(str(failure).split())[:200]
        raise DeviceError(
            f"CuPy cannot use this GPU, whose driver is for CUDA {major} ({cause}). "
            f"Run pip uninstall cupy-cuda12x cupy-cuda13x, then {install}; {_OR_CPU}"
        ) from None
    return Cuda(cupy)


CPU = Backend()


def select_backend(device: str) -> Backend:
    """`auto` takes a GPU when there is one. If that GPU cannot be used it says why, and does not just run slowly."""
    check_choice("device", device, DEVICES)
    if device == "cpu" or (device == "auto" and driver_version() is None):
        return CPU
    return cuda_backend()


def like_input(result: Array, given: Any) -> Array:
    """NumPy in gives NumPy out; an array on the GPU gives one on the GPU."""
    return cuda_backend().asarray(result).reshape(result.shape) if on_gpu(given) else to_host(result)
