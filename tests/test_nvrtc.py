"""Every kernel compiles for real GPUs, and fits in what each of them gives a block."""

import re

import pytest

from gpufp.device import Kernel
from tests.cupy_on_cpu import installation
from tests.support.devices import has_real_gpu, require
from tests.support.nvrtc import FILES, compiler_report

pytestmark = pytest.mark.nvrtc

ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_120")
# Kernels declare all their shared memory, and every architecture allows this much of that kind.
STATIC_SHARED_BYTES = 48 * 1024
# Each file compiles as it stands, with its default defines. These are the other extremes that the host asks for.
VARIANTS = [
    ("spwvd", {"BINS": 2048, "ROWS": 2, "TRANSFORMS": 0, "STAGED": 1}),
    ("spwvd", {"BINS": 256, "ROWS": 16, "TRANSFORMS": 1, "STAGED": 1}),
    ("spwvd", {"BINS": 2, "ROWS": 32, "TRANSFORMS": 1, "STAGED": 0}),
    ("denoise", {"CLUSTERS": 4096, "ROWS": 2048, "COLUMNS": 2048, "THREADS": 1024, "HELD": 0}),
    ("denoise", {"CLUSTERS": 1, "ROWS": 1, "COLUMNS": 2, "THREADS": 32, "HELD": 64}),
    ("spectrogram", {"BINS": 64}),
    ("spectrogram", {"BINS": 4096}),
    ("singular_values", {"WARPS": 1}),
    ("bispectrum", {"NFFT": 2048, "WARPS": 4}),
    ("bispectrum", {"NFFT": 4096, "WARPS": 2}),
    ("bispectrum", {"NFFT": 2, "WARPS": 4}),
]


@pytest.fixture(autouse=True)
def nvrtc():
    if has_real_gpu():
        pytest.importorskip("cuda.bindings.nvrtc")
    else:
        require(installation.wheels)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("file", "defines"), [(file, {}) for file in FILES] + VARIANTS, ids=str)
def test_compiles_within_shared_memory(file, defines, architecture):
    report = compiler_report(Kernel(file, "").specialised(**defines).source(), architecture)
    assert "Compiling entry function" in report
    assert max(map(int, re.findall(r"(\d+) bytes smem", report)), default=0) <= STATIC_SHARED_BYTES


@pytest.mark.parametrize("file", FILES)
def test_default_shapes_stay_in_registers_on_hopper(file):
    """A register cap may push out a few values, but an array in local memory takes far more than this."""
    report = compiler_report(Kernel(file, "").source(), "sm_90")
    assert max(map(int, re.findall(r"(\d+) bytes stack frame", report))) <= 64, report
