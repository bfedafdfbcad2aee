"""NumPy behind the rules of a device array, so that host code which would fail under CuPy fails without a GPU too.

Host and device arrays do not mix, and nothing converts by itself. Where CuPy is installed (it imports with no driver),
each function, method and keyword must also exist in it.
"""

import inspect
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

_TAKE_HOST_ARRAYS = {"asarray", "array"}
_GIVE_HOST_VALUES = {"item", "tolist"}


@cache
def cupy_twin(path):
    """What CuPy has at a dotted path, or None without CuPy."""
    try:
        import_module("cupyx.scipy.fft")
    except ImportError:
        return None
    root, *names = path.split(".")
    twin = import_module(root)
    for name in names:
        twin = getattr(twin, name)
    return twin


@cache
def _signature(path):
    twin = cupy_twin(path)
    return inspect.signature(twin) if inspect.isfunction(twin) else None


def _unwrap(value, host_allowed=False):
    if isinstance(value, DeviceArray):
        return value.contents
    if isinstance(value, np.ndarray) and value.ndim and not host_allowed:
        raise TypeError("a host array was mixed with device arrays: move it with backend.asarray")
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(item, host_allowed) for item in value)
    if isinstance(value, dict):
        return {key: _unwrap(item, host_allowed) for key, item in value.items()}
    return value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_wrap, value))
    return value


def _on_device(function, host_allowed=False):
    def call(*args, **kwargs):
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(args, host_allowed), **_unwrap(kwargs, host_allowed)))

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, contents):
        if contents.dtype.kind not in "biufc" or not contents.dtype.isnative:
            raise TypeError(f"a device has no type {contents.dtype}")
        self.contents = contents

    def get(self):
        return self.contents.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array does not convert by itself: fetch it with to_host")

    def __dlpack_device__(self):
        return 2, 0

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        if "where" in kwargs:
            raise TypeError("CuPy's ufuncs take no `where`")
        return _on_device(getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        raise TypeError(f"call {function.__name__} through backend.xp")

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        cupy_twin(f"cupy.ndarray.{name}")
        value = getattr(self.contents, name)
        if name in _GIVE_HOST_VALUES:
            return value
        return _on_device(value) if callable(value) else _wrap(value)

    def __getitem__(self, index):
        return _wrap(self.contents[_unwrap(index, True)])

    def __setitem__(self, index, value):
        self.contents[_unwrap(index, True)] = _unwrap(value)

    def __len__(self):
        return len(self.contents)

    def __bool__(self):
        return bool(self.contents)

    def __int__(self):
        return int(self.contents)

    def __float__(self):
        return float(self.contents)

    def __complex__(self):
        return complex(self.contents)


def _poisoned(make):
    def empty(*args, **kwargs):
        array = make(*args, **kwargs)
        array[...] = np.nan if array.dtype.kind in "fc" else 111
        return array

    return empty


class DeviceFunction:
    def __init__(self, function, path):
        self.function, self.path = function, path

    def __call__(self, *args, **kwargs):
        if signature := _signature(self.path):
            signature.bind(*args, **kwargs)
        name = self.path.rpartition(".")[2]
        if isinstance(self.function, np.ufunc) and "where" in kwargs:
            raise TypeError("CuPy's ufuncs take no `where`")
        function = _poisoned(self.function) if name in ("empty", "empty_like") else self.function
        return _on_device(function, name in _TAKE_HOST_ARRAYS)(*args, **kwargs)


class DeviceModule:
    """NumPy or SciPy's `module`, standing where CuPy's module of that `path` would."""

    def __init__(self, module, path):
        self._module, self._path = module, path

    def __getattr__(self, name):
        path = f"{self._path}.{name}"
        cupy_twin(path)
        value = getattr(self._module, name)
        if isinstance(value, ModuleType):
            return DeviceModule(value, path)
        return DeviceFunction(value, path) if callable(value) and not isinstance(value, type) else value
