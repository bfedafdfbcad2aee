"""CuPy calls CUDA through tables of C functions that NVIDIA's bindings export. This puts ours in those tables."""

import ctypes
import os
import time
import traceback
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np

from tests.cupy_on_cpu import installation

BINDINGS = (
    "cuda.bindings.cyruntime",
    "cuda.bindings.cydriver",
    "nvmath.bindings.cycublas",
    "nvmath.bindings.cycusolverDn",
    "nvmath.bindings.cycusolver",
)
ABSENT_LIBRARIES = ("cublas", "cusolver", "cusparse", "cufft", "curand")
C_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int, "l": ctypes.c_long}
INVALID_VALUE = 1

runtime = ctypes.CDLL(str(installation.libraries() / "libruntime.so"))
if not runtime.reserve_arena():
    raise installation.UnavailableError("the stand-in for a GPU needs 80 GB of address space")
ctypes.c_long.in_dll(runtime, "card_bytes").value = int(float(os.environ.get("CUPY_ON_CPU_GB", 2)) * 2**30)

stand_in_seconds = []
_written_in_python = {}
# C holds their addresses, and no reference.
_kept = []


@contextmanager
def standing_in():
    """Keeps the time inside off the host's account."""
    began = time.thread_time()
    try:
        yield
    finally:
        stand_in_seconds.append(time.thread_time() - began)


def callback(signature, function):
    """The address of `function` for C. `signature` has p for a pointer, i for an int and l for a long."""

    def call(*arguments):
        with standing_in():
            try:
                return function(*arguments) or 0
            except BaseException as failure:
                # Only the driver and the runtime have a way to pass the text on.
                traceback.print_exc()
                return runtime.fail(INVALID_VALUE, b"%s", repr(failure).encode())

    _kept.append(ctypes.CFUNCTYPE(ctypes.c_int, *(C_TYPES[letter] for letter in signature))(call))
    return ctypes.cast(_kept[-1], ctypes.c_void_p).value


def entry_point(name, signature, types=None):
    """Registers a function. With `types`, it serves `name.format(letter)` for each, and gets that letter first."""

    def register(function):
        for letter in types or [None]:
            _written_in_python[name.format(letter)] = signature, partial(function, letter) if letter else function
        return function

    return register


def _missing(name):
    raise NotImplementedError(f"the stand-in for a GPU lacks {name}. Add it under tests/cupy_on_cpu")


def _address(name):
    if hasattr(runtime, name):
        return ctypes.cast(runtime[name], ctypes.c_void_p).value
    return callback(*_written_in_python.get(name, ("", partial(_missing, name))))


def replace_all():
    pointer, api = ctypes.c_void_p, ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(pointer, ctypes.py_object)(("PyCapsule_GetName", api))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, pointer, pointer)(("PyCapsule_New", api))
    for module in BINDINGS:
        table = import_module(module).__pyx_capi__
        for name, capsule in list(table.items()):
            if name.startswith("cu"):
                _kept.append(capsule)
                table[name] = new_capsule(_address(name), name_of(capsule), None)

    finder = import_module("cuda.pathfinder")
    load = finder.load_nvidia_dynamic_lib
    finder.load_nvidia_dynamic_lib = lambda name: None if name.startswith(ABSENT_LIBRARIES) else load(name)


def view(address, dtype, shape=(), strides=None):
    """The memory at `address` as a NumPy array. Strides are in elements."""
    dtype = np.dtype(dtype)
    interface = {
        # NumPy refuses a null pointer, even for no elements.
        "data": (address or 8, False),
        "typestr": dtype.str,
        "shape": tuple(shape),
        "strides": strides and tuple(stride * dtype.itemsize for stride in strides),
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
