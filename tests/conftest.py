import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import gpufp.device
from gpufp.errors import DeviceError
from tests.support.emulator import Emulator

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_REAL_GPU = pytest.param("gpu", marks=pytest.mark.gpu)
_FORWARD, _REVERSE = (pytest.param(f"emulator-{order}", marks=pytest.mark.emulator) for order in ("forward", "reverse"))


def _use(kind, monkeypatch):
    if kind == "numpy":
        return "cpu"
    if kind == "gpu":
        try:
            gpufp.device.cuda_backend()
        except DeviceError as failure:
            pytest.skip(str(failure).partition(".")[0])
    elif shutil.which("g++"):
        emulator = Emulator(reverse=kind.endswith("reverse"))
        monkeypatch.setattr(gpufp.device, "cuda_backend", lambda: emulator)
    else:
        pytest.skip("the emulator needs g++")
    return "cuda"


@pytest.fixture(params=["numpy", _FORWARD, _REVERSE, _REAL_GPU])
def device(request, monkeypatch):
    """The value for `device=`: NumPy, the emulator in both thread orders, and a real GPU."""
    return _use(request.param, monkeypatch)


@pytest.fixture(params=[_FORWARD, _REAL_GPU])
def cuda(request, monkeypatch):
    """`"cuda"`, for a slower test of host code that compares it with the CPU."""
    return _use(request.param, monkeypatch)


@pytest.fixture
def backend(device):
    return gpufp.device.select_backend(device)


@pytest.fixture(scope="session")
def data():
    """The folder of real captures."""
    if not os.environ.get("GPUFP_DATA"):
        pytest.skip("set GPUFP_DATA to the folder of real captures")
    return Path(os.environ["GPUFP_DATA"]).resolve()
