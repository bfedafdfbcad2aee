"""A back end that runs the real kernels, with their real launch shapes and buffers, on the CPU. Needs g++."""

import ctypes
import hashlib
import os
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np
import scipy.fft

from gpufp.device import Backend, kernel_argument
from tests.support.device_array import DeviceArray, DeviceModule

HEADER = Path(__file__).with_name("cuda_on_cpu.h")
BUILD = Path(__file__).parents[2] / "build" / "emulator"
FLAGS = ["-std=c++17", "-O1", "-U_FORTIFY_SOURCE", "-fno-strict-aliasing", "-fno-gnu-unique", "-fPIC", "-w"]
# Bytes of NaN around each buffer: a stray read spoils the result, and a stray write is caught.
MARGIN = 4096

_one_launch_at_a_time = threading.Lock()


def _built(name, source, ending, *flags):
    """What g++ makes of `source`, kept under its hash. Another test process may be making it too."""
    product = BUILD / f"{name}-{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:16]}{ending}"
    if not product.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        unfinished = product.with_suffix(f".{os.getpid()}")
        text = product.with_suffix(f".{os.getpid()}.cpp")
        text.write_text(source)
        subprocess.run(["g++", *FLAGS, *flags, text, "-o", unfinished], check=True)
        text.unlink()
        unfinished.replace(product)
    return product


@cache
def _library(kernel):
    header = _built("cuda_on_cpu", HEADER.read_text(), ".h.gch", "-xc++-header").with_suffix("")
    source = f"""{kernel.source()}
extern "C" bool emulate(unsigned blocks, unsigned threads, bool reverse, void** args) {{
  return emulator::launch({kernel.name}, blocks, threads, reverse, args);
}}
extern "C" const char* signature() {{ return emulator::signature({kernel.name}); }}
"""
    binary = _built(kernel.name, source, ".so", "-shared", "-include", header, "-xc++")
    library = ctypes.CDLL(str(binary))
    library.emulate.restype, library.signature.restype = ctypes.c_bool, ctypes.c_char_p
    return library


def _check_types(kernel, args):
    """CuPy passes raw bytes, so on a GPU a wrong type is a silent wrong answer."""
    for place, (wanted, arg) in enumerate(zip(_library(kernel).signature().decode().split(), args, strict=True)):
        assert not isinstance(arg, np.ndarray), f"{kernel.name}: argument {place} is a host array"
        is_pointer = arg is None or isinstance(arg, DeviceArray)
        given = "*any" if arg is None else "*" * is_pointer + arg.dtype.str[1:]
        untyped = is_pointer and wanted.startswith("*") and "*any" in (wanted, given)
        assert untyped or given == wanted, f"{kernel.name}: argument {place} is {given}, not {wanted}"


def _guarded(array):
    buffer = np.full(array.nbytes + 2 * MARGIN, 0xFF, np.uint8)
    buffer[MARGIN:-MARGIN] = array.reshape(-1).view(np.uint8)
    return buffer


class Emulator(Backend):
    name = "cuda"
    has_kernels = True
    description = "cuda (emulated)"
    xp = DeviceModule(np, "cupy")
    fft = DeviceModule(scipy.fft, "cupyx.scipy.fft")

    def __init__(self, reverse):
        self.reverse = reverse

    def asarray(self, array, dtype=None):
        if isinstance(array, DeviceArray):
            return DeviceArray(np.ascontiguousarray(array.contents, dtype))
        return DeviceArray(np.array(array, dtype, order="C", ndmin=1))

    def batch_bytes(self):
        return 64 << 20

    def launch(self, kernel, blocks, threads, *args):
        assert 0 <= blocks < 2**31 and 0 < threads <= 1024
        args = list(map(kernel_argument, args))
        with _one_launch_at_a_time:
            _check_types(kernel, args)
            arrays = {id(arg): arg.contents for arg in args if isinstance(arg, DeviceArray)}
            buffers = {key: _guarded(array) for key, array in arrays.items()}
            addresses = {id(None): 0} | {key: buffer.ctypes.data + MARGIN for key, buffer in buffers.items()}
            values = [np.array(addresses.get(id(arg), arg)) for arg in args]
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            finished = _library(kernel).emulate(int(blocks), int(threads), self.reverse, pointers)
        assert finished, f"{kernel.name} deadlocked"
        for key, buffer in buffers.items():
            assert buffer[:MARGIN].min() == buffer[-MARGIN:].min() == 0xFF, f"{kernel.name} wrote outside an array"
            after, contents = buffer[MARGIN:-MARGIN], arrays[key].reshape(-1).view(np.uint8)
            if not np.array_equal(after, contents):
                contents[:] = after
