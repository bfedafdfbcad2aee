"""The stand-in's wheels and libraries. They stay out of the user's environment, where its CuPy could load our NVRTC."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
NATIVE = HERE / "native"
REQUIREMENTS = HERE / "requirements.txt"
CACHE = Path(os.environ.get("CUPY_ON_CPU_CACHE") or Path.home() / ".cache" / "gpufp-tests").resolve()
LIBRARIES = {
    "libruntime.so": ["block.c", "device.c", "launch.c", "memory.c"],
    "libcufft.so.12": ["cufft.c"],
    "libcub.so": ["cub.c"],
}


class UnavailableError(Exception):
    """This machine cannot run the stand-in."""


def digest(*contents):
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:20]


def made_once(product, make):
    """`product`, which `make(path)` writes unless some process has. It appears whole or not at all."""
    import fcntl

    if not product.exists():
        product.parent.mkdir(parents=True, exist_ok=True)
        with product.with_name(f"{product.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not product.exists():
                unfinished = product.with_name(f"{product.name}.unfinished")
                shutil.rmtree(unfinished, ignore_errors=True)
                make(unfinished)
                unfinished.rename(product)
    return product


def _run(purpose, *command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UnavailableError(f"the stand-in for a GPU could not {purpose}: {done.stderr.strip()[-500:]}")


def _install(folder):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary", ":all:", "--retries", "2"]
    _run("fetch its wheels", *pip, "--requirement", REQUIREMENTS, "--target", folder / "site-packages")


def _build(folder):
    folder.mkdir()
    for name, sources in LIBRARIES.items():
        # CuPy asks for cuFFT's symbols under a version that is named after the library.
        linking = f"-Wl,-soname,{name},--default-symver,-Bsymbolic-functions"
        flags = ["-std=gnu11", "-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-shared", "-fPIC", linking]
        _run("be built", "gcc", *flags, *(NATIVE / source for source in sources), "-o", folder / name)


@cache
def wheels():
    """The folder to import CuPy and NVRTC from."""
    if sys.platform != "linux":
        raise UnavailableError("NVRTC and the stand-in for a GPU need Linux")
    name = f"wheels-{sys.implementation.cache_tag}-{digest(REQUIREMENTS.read_text())}"
    return made_once(CACHE / name, _install) / "site-packages"


@cache
def libraries():
    """The folder of `LIBRARIES`."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or " fma " not in Path("/proc/cpuinfo").read_text():
        raise UnavailableError("the stand-in for a GPU needs Linux on x86-64 with FMA")
    if not shutil.which("gcc"):
        raise UnavailableError("the stand-in for a GPU needs gcc")
    sources = [path.read_text() for path in sorted(NATIVE.iterdir())]
    return made_once(CACHE / f"native-{digest(sources)}", _build)


def environment(gb=None, costs=None, reverse=False):
    """Variables under which every Python process finds the stand-in."""
    libraries(), wheels()
    paths = [HERE / "startup", os.environ.get("PYTHONPATH"), HERE.parents[1]]
    chosen = {
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "CUPY_ON_CPU_CACHE": CACHE,
        "CUPY_ON_CPU_GB": gb,
        "CUPY_ON_CPU_COSTS": costs and Path(costs).resolve(),
        "CUPY_ON_CPU_REVERSE": reverse,
    }
    return os.environ | {name: str(value) for name, value in chosen.items() if value}
