import sys
import types

import numpy as np
import pytest

import gpufp
import gpufp.device
from gpufp.device import CPU, Kernel, select_backend
from gpufp.errors import DeviceError


@pytest.fixture
def machine(monkeypatch):
    """Describes the driver and what `import cupy` finds."""

    def describe(driver, cupy=None):
        monkeypatch.setattr(gpufp.device, "driver_version", lambda: driver)
        monkeypatch.setattr(gpufp.device, "cuda_backend", gpufp.device.cuda_backend.__wrapped__)
        monkeypatch.setitem(sys.modules, "cupy", cupy)

    return describe


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_an_error(machine):
    machine(None)
    assert select_backend("auto") is CPU
    with pytest.raises(DeviceError, match=r"no CUDA GPU.*--device cpu"):
        gpufp.entropies(np.ones(64), device="cuda")


@pytest.mark.parametrize(("driver", "extra"), [(12040, "cuda12"), (13000, "cuda13"), (14000, "cuda13")])
def test_a_gpu_without_cupy_names_the_extra(machine, driver, extra):
    machine(driver)
    with pytest.raises(DeviceError, match=rf"CuPy is missing.*\[{extra}\]"):
        select_backend("auto")
    assert select_backend("cpu") is CPU


def test_cupy_for_another_cuda_names_the_right_one(machine):
    def refuse(name):
        raise RuntimeError("cudaErrorInsufficientDriver")

    broken = types.ModuleType("cupy")
    broken.__getattr__, broken.__spec__, broken.__file__ = refuse, None, "cupy.py"
    machine(12040, broken)
    with pytest.raises(DeviceError, match=r"InsufficientDriver.*uninstall.*\[cuda12\]"):
        select_backend("auto")


def test_an_old_driver_is_named(machine):
    machine(11080)
    with pytest.raises(DeviceError, match="stops at CUDA 11"):
        select_backend("auto")


def test_kernel_source_holds_its_headers_and_defines():
    source = Kernel("denoise", "denoise").specialised(CLUSTERS=3).source()
    assert source.startswith("#define CLUSTERS 3\n")
    assert "block_reduce(T value" in source and "#include" not in source
