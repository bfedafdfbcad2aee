"""Checks on the project's own kernels that a GPU does not make: argument types, guard bytes and thread order."""

import ctypes
import os
import re
import sys
from functools import cache

import numpy as np

from tests.cupy_on_cpu.entry_points import runtime, standing_in
from tests.cupy_on_cpu.modules import Kernel

is_reversed = bool(os.environ.get("CUPY_ON_CPU_REVERSE"))

# The NumPy type of what a pointer points to. Any other type, such as float4 or void, may view any array.
DTYPES = {
    "bool": "b1",
    "signed char": "i1",
    "unsigned char": "u1",
    "short": "i2",
    "unsigned short": "u2",
    "int": "i4",
    "unsigned": "u4",
    "unsigned int": "u4",
    "long long": "i8",
    "unsigned long long": "u8",
    "float": "f4",
    "double": "f8",
    "float2": "c8",
    "double2": "c16",
}


@cache
def _declared_types(source, name):
    """Each parameter's NumPy type, behind a star for a pointer, where the source spells it out."""
    found = re.search(rf"\b{re.escape(name)}\s*\(([^()]*)\)\s*{{", re.sub(r"//.*", "", source))
    types = {}
    for place, parameter in enumerate(found[1].split(",") if found else ()):
        words = [word for word in re.findall(r"\w+", parameter)[:-1] if word not in ("const", "__restrict__")]
        if dtype := DTYPES.get(" ".join(words)):
            types[place] = "*" * parameter.count("*") + dtype
    return types


def _check_types(name, arguments, sizes, declared):
    """CuPy passes raw bytes, so on a GPU a wrong type is a silent wrong answer."""
    if len(arguments) != len(sizes):
        raise TypeError(f"{name} takes {len(sizes)} arguments, not {len(arguments)}")
    for place, (argument, size) in enumerate(zip(arguments, sizes, strict=True)):
        is_pointer = argument is None or hasattr(argument, "__cuda_array_interface__")
        value = argument if is_pointer else np.asarray(argument)
        given = "*" * is_pointer + ("" if value is None else value.dtype.str[1:])
        wanted = declared.get(place, given)
        if not (wanted.startswith("*") if value is None else given == wanted):
            raise TypeError(f"{name}: argument {place} is {given}, not {wanted}")
        if size != (8 if is_pointer else value.nbytes):
            raise TypeError(f"{name}: argument {place} is {given}, where {size} bytes belong")


def check_raw_kernels(cupy):
    class RawKernel(cupy.RawKernel):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            self.is_cupys_own = sys._getframe(1).f_globals["__name__"].startswith("cupy")

        def __call__(self, grid, block, args, **keywords):
            if self.is_cupys_own:
                return super().__call__(grid, block, args, **keywords)
            compiled = Kernel.from_address(self.kernel.ptr)
            with standing_in():
                sizes = list(map(int, compiled.parameter_sizes.split()))
                _check_types(self.name, args, sizes, _declared_types(self.code, self.name))
                arrays = [array for array in args if isinstance(array, cupy.ndarray)]
                extents = np.array([(array.data.ptr, array.data.ptr + array.nbytes) for array in arrays], np.uint64)
                runtime.set_checks(True, is_reversed, len(arrays), ctypes.c_void_p(extents.ctypes.data))
            try:
                return super().__call__(grid, block, args, **keywords)
            finally:
                runtime.set_checks(False, False, 0, None)

    cupy.RawKernel = RawKernel
