"""Compiles kernels for real GPUs, with no driver."""

from functools import cache
from importlib import resources

from gpufp.device import driver_version
from tests.cupy_on_cpu import hooks

FILES = sorted(file.name[:-3] for file in resources.files("gpufp.kernels").iterdir() if file.name.endswith(".cu"))


@cache
def compiler_report(source, architecture):
    # Beside a real GPU, CuPy has brought the NVRTC that suits it, and must not meet another.
    if driver_version() is None:
        hooks.use_wheels()
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    options = [b"--std=c++17", b"--ftz=true", b"--ptxas-options=-v", f"--gpu-architecture={architecture}".encode()]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    return log.decode()
