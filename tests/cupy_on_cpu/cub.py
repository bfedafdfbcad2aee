"""CUB's reductions and Thrust's sorts, by NumPy. CuPy's wheel has only their machine code."""

import ctypes

import numpy as np

from tests.cupy_on_cpu import installation
from tests.cupy_on_cpu.account import charge
from tests.cupy_on_cpu.entry_points import callback, view

# Both are in the order of CuPy's own numbers for them.
DTYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", "?")
OPERATIONS = (np.sum, np.min, np.max, np.argmin, np.argmax, np.cumsum, np.cumprod, np.prod)


@np.errstate(all="ignore")
def reduce_rows(source, target, rows, length, operation, dtype):
    x, reduce = view(source, DTYPES[dtype], (rows, length)), OPERATIONS[operation]
    charge("CUB", x.nbytes)
    view(target, "i4" if reduce in (np.argmin, np.argmax) else x.dtype, (rows,))[:] = reduce(x, axis=1)


@np.errstate(all="ignore")
def scan(source, target, length, operation, dtype):
    x = view(source, DTYPES[dtype], (length,))
    charge("CUB", 2 * x.nbytes)
    view(target, x.dtype, x.shape)[:] = OPERATIONS[operation](x)


def sort(dtype, data, keys, shape, descending=False):
    assert not descending, "the stand-in for a GPU lacks descending sorts"
    x = view(data, dtype, shape)
    charge("Thrust", 8 * x.nbytes)
    x.sort(kind="stable")


def argsort(dtype, order, data, keys, shape, descending=False):
    assert not descending, "the stand-in for a GPU lacks descending sorts"
    x = view(data, dtype, shape)
    charge("Thrust", 24 * x.nbytes)
    view(order, "i8", shape)[:] = x.argsort(kind="stable")


def lexsort(dtype, order, keys, count, length):
    x = view(keys, dtype, (count, length))
    charge("Thrust", 24 * x.nbytes)
    view(order, "i8", (length,))[:] = np.lexsort(x)


def replace_sorts(cupy):
    # CuPy's kernel counts on lanes in lockstep, with no __syncwarp. It runs for its cost, and NumPy gives the answer.
    def argpartition(x, kth, axis=-1, real=cupy.argpartition):
        real(x, kth, axis)
        return cupy.asarray(x.get().argsort(axis=axis))

    thrust = cupy.cuda.thrust
    thrust.sort, thrust.argsort, thrust.lexsort, cupy.argpartition = sort, argsort, lexsort, argpartition


_library = ctypes.CDLL(str(installation.libraries() / "libcub.so"), ctypes.RTLD_GLOBAL)
ctypes.c_void_p.in_dll(_library, "reduce_rows").value = callback("ppiiii", reduce_rows)
ctypes.c_void_p.in_dll(_library, "scan").value = callback("ppiii", scan)
