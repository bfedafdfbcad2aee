"""Puts the stand-in in place. Nothing is loaded before the program asks for it, so imports keep their real order."""

import atexit
import ctypes
import os
import site
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder

from tests.cupy_on_cpu import installation


def _sibling(name):
    return import_module(f"{__package__}.{name}")


@cache
def use_wheels():
    """From here on, this process imports the stand-in's CuPy and NVRTC."""
    folder = str(installation.wheels())
    sys.path.insert(0, folder)
    # Read as NVRTC starts. The default has no room for CUB's headers, which take 2 s a kernel to parse.
    os.environ["NVRTC_PCH_HEAP_SIZE"] = str(1 << 30)
    # NVIDIA's path finder looks for libraries and headers here, and not along sys.path.
    usual = site.getsitepackages
    site.getsitepackages = lambda prefixes=None: [folder, *usual(prefixes)]


def _run_cupy(execute, cupy):
    os.environ.setdefault("CUPY_CACHE_DIR", str(installation.CACHE / "cupy"))
    os.environ.update(CUPY_COMPILE_WITH_PTX="1", CUPY_ACCELERATORS="cub")
    for name in ("modules", "cublas", "cusolver", "cufft", "cub"):
        _sibling(name)
    _sibling("entry_points").replace_all()
    if path := os.environ.get("CUPY_ON_CPU_COSTS"):
        atexit.register(_sibling("account").append_to, path)
    execute(cupy)
    _sibling("nvrtc").share_compilations(cupy.cuda.compiler._NVRTCProgram)
    _sibling("cub").replace_sorts(cupy)
    _sibling("checks").check_raw_kernels(cupy)


def _run_xgboost(execute, xgboost):
    execute(xgboost)
    _sibling("learners").hold_xgboost_on_host(xgboost)


class _Finder:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] == "cuml":
            return _sibling("learners").cuml_spec(name)
        run = {"cupy": _run_cupy, "xgboost": _run_xgboost}.get(name)
        spec = run and PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: run(execute, module)
        return spec


@cache
def watch_imports():
    use_wheels()
    sys.meta_path.insert(0, _Finder())
    if "xgboost" in sys.modules:
        _run_xgboost(lambda module: None, sys.modules["xgboost"])


class _Driver:
    """Between `start` and `stop`, Python code that opens libcuda gets ours. NVIDIA's own code would crash on it."""

    is_visible = False
    open_library = staticmethod(ctypes.CDLL.__init__)

    def start(self):
        def open_library(library, name, *arguments, **keywords):
            if name == "libcuda.so.1" and not sys._getframe(1).f_globals["__name__"].startswith("cuda."):
                name = str(installation.libraries() / "libruntime.so")
            self.open_library(library, name, *arguments, **keywords)

        ctypes.CDLL.__init__, self.is_visible = open_library, True

    def stop(self):
        ctypes.CDLL.__init__, self.is_visible = self.open_library, False


driver = _Driver()
