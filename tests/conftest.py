import os
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import gpufp.device
from tests.support.devices import FORWARD, REAL_GPU, REVERSE, use

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["numpy", FORWARD, REVERSE, REAL_GPU])
def device(request, monkeypatch):
    """The value for `device=`: NumPy, the stand-in in both thread orders, and a real GPU."""
    return use(request.param, monkeypatch)


@pytest.fixture(params=[FORWARD, REAL_GPU])
def cuda(request, monkeypatch):
    """`"cuda"`, for a slower test of host code that compares it with the CPU."""
    return use(request.param, monkeypatch)


@pytest.fixture
def backend(device):
    return gpufp.device.select_backend(device)


@pytest.fixture(params=[FORWARD])
def costs(request, monkeypatch):
    """Puts `device="cuda"` on the stand-in. In `with costs() as spent:`, `spent` ends as the block's account."""
    use(request.param, monkeypatch)
    return import_module("tests.cupy_on_cpu.account").measured


@pytest.fixture(scope="session")
def data():
    """The folder of real captures."""
    if not os.environ.get("GPUFP_DATA"):
        pytest.skip("set GPUFP_DATA to the folder of real captures")
    return Path(os.environ["GPUFP_DATA"]).resolve()
