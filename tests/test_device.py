import os
import subprocess
import sys
import types

import numpy as np
import pytest

import gpufp
import gpufp.device
from gpufp.device import CPU, Kernel, select_backend
from gpufp.errors import DeviceError
from gpufp.models.trees import check_xgboost


@pytest.fixture
def machine(monkeypatch):
    """Describes the driver and what `import cupy` finds."""

    def describe(driver, cupy=None, capability=(9, 0)):
        monkeypatch.setattr(gpufp.device, "driver_version", lambda: driver)
        monkeypatch.setattr(gpufp.device, "compute_capability", lambda: capability)
        monkeypatch.setattr(gpufp.device, "cuda_backend", gpufp.device._started.__wrapped__)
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


def test_cupy_for_another_cuda_names_the_right_one(machine, monkeypatch):
    def refuse(name):
        raise RuntimeError("cudaErrorInsufficientDriver")

    broken = types.ModuleType("cupy")
    broken.__getattr__, broken.__spec__, broken.__file__ = refuse, None, "cupy.py"
    machine(12040, broken)
    monkeypatch.setitem(sys.modules, "cupyx", broken)
    with pytest.raises(DeviceError, match=r"InsufficientDriver.*uninstall.*\[cuda12\]"):
        select_backend("auto")


def test_a_card_that_cuda_13_dropped_needs_cuda_12_under_any_driver(machine):
    machine(13000, capability=(7, 0))
    with pytest.raises(DeviceError, match=r"\[cuda12\]"):
        select_backend("auto")


@pytest.mark.parametrize(("driver", "capability"), [(12040, (9, 0)), (13000, (7, 0))])
def test_xgboost_for_another_cuda_is_refused_with_the_remedy(machine, monkeypatch, driver, capability):
    machine(driver, capability=capability)
    monkeypatch.setitem(sys.modules, "xgboost", types.SimpleNamespace(build_info=lambda: {"CUDA_VERSION": [13, 0]}))
    with pytest.raises(DeviceError, match=r"built for CUDA 13.*xgboost<3.4"):
        check_xgboost(types.SimpleNamespace(has_kernels=True))


def test_long_doubles_are_read_as_doubles(device):
    x = np.random.default_rng(0).normal(size=(2, 64)) * (1 + 1j)
    for wide, plain in ((x.astype(np.clongdouble), x), (x.real.astype(np.longdouble), x.real)):
        assert np.array_equal(gpufp.entropies(wide, device=device), gpufp.entropies(plain, device=device))


def test_a_list_of_device_rows_is_an_array_of_them(cuda):
    backend, x = select_backend(cuda), gpufp.simulate.reference_segments(2)[:, :128]
    from_list = gpufp.entropies([backend.asarray(row) for row in x], device=cuda)
    assert np.array_equal(backend.to_host(from_list), gpufp.entropies(x, device=cuda))


def test_a_forked_child_can_fit_after_its_parent():
    script = """
import multiprocessing, gpufp
def fit():
    x, labels, groups = gpufp.simulate.labelled_bursts(2, bursts=12, recordings=2)
    gpufp.Fingerprinter("entropies", device="cpu").fit(x, labels, groups)
    gpufp.cluster(x, emitters=2, features="entropies", device="cpu")
fit()
child = multiprocessing.get_context("fork").Process(target=fit, daemon=True)
child.start()
child.join(60)
raise SystemExit(child.exitcode != 0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"OMP_NUM_THREADS": "2"})


def test_an_old_driver_is_named(machine):
    machine(11080)
    with pytest.raises(DeviceError, match="stops at CUDA 11"):
        select_backend("auto")


def test_kernel_source_holds_its_headers_and_defines():
    source = Kernel("denoise", "denoise").specialised(CLUSTERS=3).source()
    assert source.startswith("#define CLUSTERS 3\n")
    assert "block_reduce(T value" in source and "#include" not in source
