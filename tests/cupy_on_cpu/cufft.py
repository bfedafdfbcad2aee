"""cuFFT's transforms, by SciPy."""

import ctypes

import numpy as np
import scipy.fft

from tests.cupy_on_cpu import installation
from tests.cupy_on_cpu.account import charge
from tests.cupy_on_cpu.entry_points import callback, view

# A cufftType has its kind in the low four bits, and is this or more for double precision.
DOUBLE = 0x60
COMPLEX_TO_COMPLEX, REAL_TO_COMPLEX = 9, 10
INVALID_VALUE = 4


def execute(length, plan_type, batch, source, target, direction):
    real, complex_ = map(np.dtype, ("f4", "c8") if plan_type < DOUBLE else ("f8", "c16"))
    kind, whole, half = plan_type & 0xF, (batch, length), (batch, length // 2 + 1)
    size = batch * length * complex_.itemsize * (2 if kind == COMPLEX_TO_COMPLEX else 1)
    charge("cuFFT", size, 5 * batch * length * np.log2(length))
    if source % complex_.itemsize or target % complex_.itemsize:
        return INVALID_VALUE
    if kind == COMPLEX_TO_COMPLEX:
        x = view(source, complex_, whole)
        view(target, complex_, whole)[:] = scipy.fft.fft(x) if direction < 0 else scipy.fft.ifft(x, norm="forward")
    elif kind == REAL_TO_COMPLEX:
        view(target, complex_, half)[:] = scipy.fft.rfft(view(source, real, whole))
    else:
        spectrum = view(source, complex_, half)
        view(target, real, whole)[:] = scipy.fft.irfft(spectrum, length, norm="forward")
        # cuFFT destroys this input too.
        spectrum[:] = np.nan
    return 0


_library = ctypes.CDLL(str(installation.libraries() / "libcufft.so.12"), ctypes.RTLD_GLOBAL)
ctypes.c_void_p.in_dll(_library, "execute").value = callback("iiippi", execute)
