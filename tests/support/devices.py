"""Gives a test the real GPU or the stand-in, or skips it with the reason."""

import os
import sys
from functools import cache

import pytest

import gpufp.device
from gpufp.errors import DeviceError
from tests.cupy_on_cpu import hooks, installation

REAL_GPU = pytest.param("gpu", marks=pytest.mark.gpu)
FORWARD, REVERSE = (pytest.param(f"emulator-{order}", marks=pytest.mark.emulator) for order in ("forward", "reverse"))


def has_real_gpu():
    return not hooks.driver.is_visible and gpufp.device.driver_version() is not None


@cache
def _reason_against(step):
    try:
        step()
    except installation.UnavailableError as reason:
        return str(reason)
    return None


def require(*steps):
    """Takes steps of the stand-in's installation. CI sets GPUFP_REQUIRE_STAND_IN, so that it never skips."""
    for step in steps:
        if reason := _reason_against(step):
            (pytest.fail if os.environ.get("GPUFP_REQUIRE_STAND_IN") else pytest.skip)(reason)


def require_gpu():
    try:
        gpufp.device.cuda_backend()
    except DeviceError as failure:
        pytest.skip(str(failure).partition(".")[0])


def require_stand_in():
    if has_real_gpu():
        pytest.skip("a process has one CuPy, and here it is the GPU's. Run python -m tests.cupy_on_cpu pytest")
    require(installation.libraries, installation.wheels)


def _forget_driver():
    gpufp.device._driver.cache_clear()
    gpufp.device.driver_version.cache_clear()


@cache
def stand_in_backend():
    """The driver shows only while this starts, so `device="auto"` still means the CPU."""
    if hooks.driver.is_visible:
        return gpufp.device.cuda_backend()
    hooks.watch_imports()
    hooks.driver.start()
    _forget_driver()
    try:
        return gpufp.device._started.__wrapped__()
    finally:
        hooks.driver.stop()
        _forget_driver()


def use(kind, monkeypatch):
    """The value for `device=`."""
    if kind == "numpy":
        return "cpu"
    if kind == "gpu":
        require_gpu()
    else:
        require_stand_in()
        backend = stand_in_backend()
        monkeypatch.setattr(gpufp.device, "_started", lambda: backend)
        # The driver is hidden, so each module that would ask it for its CUDA is told, unless the test describes one.
        cuda_major = gpufp.device.cuda_major
        for name, module in list(sys.modules.items()):
            if name.startswith("gpufp.") and "cuda_major" in vars(module):
                monkeypatch.setattr(module, "cuda_major", lambda: cuda_major() or 13)
        monkeypatch.setattr("tests.cupy_on_cpu.checks.is_reversed", kind.endswith("reverse"))
    return "cuda"
