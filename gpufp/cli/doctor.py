"""gpufp doctor: what is installed, and what to mend."""

import platform
from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from gpufp import __version__
from gpufp.cli.options import Json
from gpufp.cli.results import print_json, print_table
from gpufp.errors import DeviceError

_REQUIRED = ("numpy", "scipy", "sklearn", "pyarrow", "h5py", "matplotlib", "xgboost")


class Finding(NamedTuple):
    check: str
    state: str
    """ok, absent (and not needed), or broken."""
    detail: str


def doctor(as_json: Json = False) -> None:
    """Show what is installed, try the GPU, and say what to mend.

    \b
    Example:
      gpufp doctor
    """
    findings = [Finding("gpufp", "ok", f"{__version__} on Python {platform.python_version()}")]
    findings += [_library(name, "broken", "Install gpufp again") for name in _REQUIRED]
    findings += _devices()
    print_json([each._asdict() for each in findings]) if as_json else print_table(Finding._fields, findings)
    if broken := [each.check for each in findings if each.state == "broken"]:
        raise DeviceError(f"mend {', '.join(broken)} as the table says")


def _library(name: str, if_missing: str, remedy: str) -> Finding:
    try:
        return Finding(name, "ok", import_module(name).__version__)
    except Exception as failure:
        state = if_missing if isinstance(failure, ModuleNotFoundError) else "broken"
        return Finding(name, state, f"{' '.join(str(failure).split())[:120]}. {remedy}")


def _devices() -> Iterator[Finding]:
    from gpufp.device import CPU, cuda_major, driver_version, install_command, select_backend

    yield Finding("cpu", "ok", CPU.description)
    version = driver_version()
    if version is None:
        yield Finding("gpu", "absent", "no CUDA GPU is visible, so the CPU is used. If there is one, check nvidia-smi")
        yield _library("distributed", "absent", f"For --workers, run {install_command('dask')}")
        return
    major = cuda_major()
    yield Finding("driver", "ok", f"supports CUDA {version // 1000}.{version % 1000 // 10}")
    try:
        yield Finding("gpu", "ok", select_backend("cuda").description)
    except DeviceError as failure:
        yield Finding("gpu", "broken", str(failure))
        return
    yield _kernels()
    yield _xgboost_build()
    yield _library("cuml", "absent", f"For cluster and --engine library, run {install_command(f'cuml{major}')}")
    yield _library("dask_cuda", "absent", f"For --workers, run {install_command(f'dask-cuda{major}')}")


def _kernels() -> Finding:
    from gpufp.device import select_backend
    from gpufp.jobs.bench import differences
    from gpufp.simulate import reference_segments
    from gpufp.transforms.steady_state import Settings

    try:
        _, worst, agree = differences(reference_segments(8), Settings(), select_backend("cuda"))
    except Exception as failure:
        return Finding("kernels", "broken", f"{' '.join(str(failure).split())[:200]}. Use --device cpu")
    detail = f"they compile, and differ from the CPU by at most {worst:.1e}"
    return Finding("kernels", "ok", detail) if agree else Finding("kernels", "broken", f"{detail}. Use --device cpu")


def _xgboost_build() -> Finding:
    from gpufp.device import select_backend
    from gpufp.models.trees import check_xgboost

    try:
        check_xgboost(select_backend("cuda"))
    except DeviceError as failure:
        return Finding("xgboost build", "broken", str(failure))
    return Finding("xgboost build", "ok", "it trains on this GPU")
