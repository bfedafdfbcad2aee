"""Where the arithmetic runs. This is the only module that imports CuPy.

A pipeline is written once over `Backend.xp` and `Backend.fft`. A primitive tests `Backend.has_kernels`, and either
launches its kernel or runs its NumPy form.
"""

import ctypes
import logging
import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from hashlib import sha256
from importlib import import_module, resources
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpufp.errors import DeviceError, check_choice

Array: TypeAlias = Any
"""A NumPy array on the CPU, a CuPy array on a GPU."""

DEVICES = ("auto", "cuda", "cpu")
_DLPACK_CUDA = (2, 13)
MOST_STREAMS = 12
"""The most threads of a job that use one GPU at once. Each plans for this share of its memory."""
_COMPUTE_CAPABILITY = (75, 76)
_MOST_SHARED_MEMORY = 97
_OLDEST_FOR_CUDA_13 = (7, 5)
_of_thread = threading.local()
_starting, _lending = threading.Lock(), threading.Lock()
_FIRST_PROCESS = os.getpid()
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


def openmp_threads() -> int:
    """As `cpu_count`, but one in a forked child, where OpenMP would wait for ever on its parent's threads."""
    return cpu_count() if os.getpid() == _FIRST_PROCESS else 1


class Backend:
    """The CPU: NumPy and SciPy. `Cuda` overrides what differs."""

    name = "cpu"
    has_kernels = False
    most_shared = 0
    """The bytes of shared memory that one block may have: 64 KiB on Turing, 227 KiB on Hopper."""
    xp: Any = np

    @cached_property
    def fft(self) -> Any:
        return import_module("scipy.fft")

    @property
    def description(self) -> str:
        threads = cpu_count()
        return f"cpu ({threads} thread{'s' * (threads > 1)})"

    def launch(self, kernel: Kernel, blocks: int, threads: int, *args: Any, shared: int = 0) -> None:
        """Run a one-dimensional grid. No blocks is no work. `shared` is bytes of dynamic shared memory."""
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
    def own_stream(self, ordinal: int | None = None) -> Iterator[None]:
        """Let this thread's copies and kernels overlap with those of other threads, on this GPU or the current one."""
        yield


class Cuda(Backend):
    """The current CUDA device, through CuPy."""

    name = "cuda"
    has_kernels = True

    def __init__(self, cupy: Any) -> None:
        self.xp = cupy
        # CuPy loads these lazily, which is not safe when several threads come to them first.
        self._pinned = import_module("cupyx").empty_pinned
        self.fft = import_module("cupyx.scipy.fft")
        self.most_shared = cupy.cuda.runtime.deviceGetAttribute(_MOST_SHARED_MEMORY, self.ordinal())
        self._streams_pool = cupy.cuda.MemoryPool()
        self._idle_streams: dict[int, list[Any]] = defaultdict(list)

    @property
    def description(self) -> str:
        runtime = self.xp.cuda.runtime
        return f"cuda ({runtime.getDeviceProperties(runtime.getDevice())['name'].decode()})"

    def launch(self, kernel: Kernel, blocks: int, threads: int, *args: Any, shared: int = 0) -> None:
        if blocks:
            compiled = _compiled(self.xp, kernel, self.ordinal() if shared else 0, self.most_shared if shared else 0)
            compiled((int(blocks),), (int(threads),), tuple(map(kernel_argument, args)), shared_mem=int(shared))

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        if on_gpu(array) and not hasattr(array, "__cuda_array_interface__"):
            array = self.xp.from_dlpack(array)
        return self.xp.ascontiguousarray(self.xp.asarray(array), dtype)

    def ordinal(self) -> int:
        return self.xp.cuda.runtime.getDevice()

    def estimators(self, module: str) -> Any:
        def load() -> Any:
            # Importing cuML hands all of CuPy's allocations to RMM, which keeps no pool and knows no budget.
            allocator = self.xp.cuda.get_allocator()
            try:
                return import_module(f"cuml.{module}")
            finally:
                self.xp.cuda.set_allocator(allocator)

        if f"cuml.{module}" in sys.modules:
            return import_module(f"cuml.{module}")
        try:
            # CuPy lets no thread with an allocator of its own set the common one.
            with ThreadPoolExecutor(1) as plain_thread:
                return plain_thread.submit(load).result()
        except ImportError as failure:
            extra = f"cuml{cuda_major()}"
            raise DeviceError(
                f"this needs cuML on a GPU ({failure}). Run {install_command(extra)}, {_OR_CPU}"
            ) from None

    def staging_buffer(self, size: int) -> np.ndarray:
        return self._pinned(size, np.uint8)

    def _room(self) -> int:
        """The memory that is free or held by a job's threads, so that every thread sees the same figure."""
        pooled = self._streams_pool.total_bytes() + self.xp.get_default_memory_pool().free_bytes()
        return self.xp.cuda.runtime.memGetInfo()[0] + pooled

    def batch_bytes(self) -> int:
        room = getattr(_of_thread, "room", None)
        return min(6 << 30, self._room() // 4 if room is None else room // (2 * MOST_STREAMS))

    def release_memory(self) -> None:
        self.xp.fft.config.get_plan_cache().clear()
        self.xp.get_default_memory_pool().free_all_blocks()
        self._streams_pool.free_all_blocks()

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    @contextmanager
    def own_stream(self, ordinal: int | None = None) -> Iterator[None]:
        if has_own_stream():
            yield
            return
        with self.xp.cuda.Device(ordinal) as device:
            # The pool keeps memory for each stream, so streams are used again.
            with _lending:
                idle = self._idle_streams[device.id]
                stream = idle.pop() if idle else self.xp.cuda.Stream()
            _of_thread.room = self._room()
            # Past its limit the pool raises MemoryError, and batches shrink. cuFFT, cuBLAS and XGBoost would just fail.
            self._streams_pool.set_limit(size=max(1, _of_thread.room * 3 // 4))
            try:
                with stream, self.xp.cuda.using_allocator(self._streams_pool.malloc):
                    yield
                    self.synchronize()
            finally:
                _of_thread.room = None
                idle.append(stream)


def has_own_stream() -> bool:
    return getattr(_of_thread, "room", None) is not None


def _new_constant(backend: Backend, ordinal: int, make: Callable[..., np.ndarray], args: tuple[Hashable, ...]) -> Array:
    array = backend.asarray(make(*args))
    # The caller may be on another stream the next time.
    backend.synchronize()
    return array


@lru_cache(maxsize=256)
def _compiled(cupy: Any, kernel: Kernel, ordinal: int, most_shared: int) -> Any:
    """CuPy also keeps each binary on disk, under the hash of its source."""
    compiled = cupy.RawKernel(kernel.source(), kernel.name, options=("--std=c++17",))
    if most_shared:
        # Past 48 KiB a kernel must ask, on each GPU.
        compiled.max_dynamic_shared_size_bytes = most_shared - compiled.shared_size_bytes
    return compiled


def on_gpu(array: Any) -> bool:
    if hasattr(array, "__dlpack_device__"):
        return int(array.__dlpack_device__()[0]) in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def to_host(array: Any) -> np.ndarray:
    """A NumPy array with the contents of an array on any device."""
    return cuda_backend().asarray(array).get().reshape(array.shape) if on_gpu(array) else np.asarray(array)


@cache
def _driver() -> ctypes.CDLL | None:
    """The CUDA driver, where it sees a GPU. Needs no CuPy."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int()
    return None if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value else driver


@cache
def driver_version() -> int | None:
    """The newest CUDA that the driver supports, such as 13000, or None where no GPU is visible."""
    driver, version = _driver(), ctypes.c_int()
    return version.value if driver and not driver.cuDriverGetVersion(ctypes.byref(version)) else None


def compute_capability() -> tuple[int, ...]:
    """Of the first GPU, such as (9, 0)."""
    driver, numbers = _driver(), (ctypes.c_int(), ctypes.c_int())
    for number, attribute in zip(numbers, _COMPUTE_CAPABILITY, strict=True):
        if driver:
            driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, 0)
    return tuple(number.value for number in numbers)


def cuda_major() -> int:
    """The CUDA whose builds suit both the driver and the card. CUDA 13 dropped the cards before Turing."""
    major = min((driver_version() or 0) // 1000, 13)
    return 12 if major == 13 and compute_capability() < _OLDEST_FOR_CUDA_13 else major


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]" in the gpufp folder'


def cuda_backend() -> Backend:
    with _starting:
        return _started()


@cache
def _started() -> Backend:
    if driver_version() is None:
        raise DeviceError(f"no CUDA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES, {_OR_CPU}")
    major = cuda_major()
    if major < 12:
        raise DeviceError(f"this GPU's driver stops at CUDA {major}. Update it to one for CUDA 12 or 13, {_OR_CPU}")
    install = install_command(f"cuda{major}")
    try:
        backend = Cuda(import_module("cupy"))
        _tell_of_compiling()
        # CuPy imports even when it cannot run, so compile and launch something, and transform it as the features do.
        backend.fft.fft(backend.xp.ones((1, 2), np.complex64)).get()
    except Exception as failure:
        if isinstance(failure, ModuleNotFoundError) and failure.name == "cupy":
            raise DeviceError(f"this machine has a GPU, but CuPy is missing. Run {install}, {_OR_CPU}") from None
        cause = " ".join(str(failure).split())[:200]
        raise DeviceError(
            f"CuPy cannot use this GPU, which needs a build for CUDA {major} ({cause}). "
            f"Run pip uninstall cupy-cuda12x cupy-cuda13x, then {install}; {_OR_CPU}"
        ) from None
    return backend


def _tell_of_compiling() -> None:
    """Says why the first run is slow. A mark in CuPy's cache, named for the kernels' source, shows that it has been."""
    sources = sorted(file.name for file in resources.files("gpufp.kernels").iterdir() if file.name.endswith(".cu"))
    digest = sha256("".join(map(_joined, sources)).encode()).hexdigest()[:16]
    mark = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser() / f"gpufp-{digest}"
    if mark.exists():
        return
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    logging.getLogger("gpufp").warning("compiling kernels for this GPU as they are first used. Later runs are quicker")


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
