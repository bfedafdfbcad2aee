"""Each kernel against its NumPy form, and what a batch may cost."""

import re
from functools import cache

import numpy as np
import pytest

from gpufp.device import CPU, Kernel, select_backend
from gpufp.features.pipeline import by_length
from gpufp.simulate import Channel, labelled_bursts
from tests.cupy_on_cpu import installation
from tests.features.radios import chirps, fitted, ook, read
from tests.recognition.signals import Multitone, received
from tests.support.devices import require
from tests.support.nvrtc import compiler_report


@cache
def case(name):
    """Fitted families, and rows of which some lie far from where training's did."""
    rng = np.random.default_rng(0)
    if name == "chirps":
        values = rng.integers(128, size=(2, 8))[np.arange(24) % 2]
        x = received(chirps(values, rng.uniform(-0.3, 0.3, 24), 128), rng.normal(0, 1e-3, 24), 20, rng)
        return fitted("carrier,reference,settling", x), x
    if name == "pulses":
        x = received(ook(rng.integers(2, size=(8, 12)), rng, 23), rng.uniform(-0.5, 0.5, 8), 15, rng)
        return fitted("carrier,pulses", x), x
    if name == "two lengths":
        time = np.arange(333.0)
        sent = [np.where(time < (300, 170)[n % 2], Multitone(n % 2)(time), Multitone(n + 2)(time)) for n in range(40)]
        x = received(np.array(sent), rng.uniform(-0.5, 0.5, 40), 20, rng)
        return fitted("carrier,reference", x), np.r_[np.roll(x[:2], 40, axis=1), x]
    options = {
        "iridium": {"samples": 700, "samples_per_symbol": 3.3},
        "real": {"samples": 1001, "real": True, "center": 0.2},
        "no preamble": {"waveform": "qpsk"},
    }[name]
    x = labelled_bursts(4, bursts=6, channel=Channel(snr_db=20, alpha=1.8), **options).x
    return fitted("carrier,reference,moments,constellation", x), x


def assert_agrees(name, backend):
    features, x = case(name)
    expected, found = read(features, x), read(features, x[:4], backend)
    for column, values in expected.items():
        room = 0.01 * values.std() + 1e-4 * np.abs(values).max()
        np.testing.assert_allclose(found[column], values[:4], atol=room, equal_nan=False, err_msg=column)


@pytest.mark.parametrize("name", ["chirps", "pulses", "two lengths", "iridium", "real", "no preamble"])
def test_kernels_agree_with_numpy(backend, name):
    assert_agrees(name, backend)


@pytest.mark.parametrize("name", ["pulses", "iridium"])
def test_rows_too_long_for_shared_memory(cuda, monkeypatch, name):
    monkeypatch.setattr(select_backend(cuda), "most_shared", 0)
    assert_agrees(name, select_backend(cuda))


@pytest.mark.parametrize("length", [16, 31, 100])
@pytest.mark.parametrize("name", ["chirps", "iridium"])
def test_odd_rows_give_finite_columns(cuda, name, length):
    x = np.array([np.ones(length), np.arange(length) == 3, np.arange(length) == length - 1], np.complex64)
    found = read(case(name)[0], x, select_backend(cuda))
    assert all(np.isfinite(values).all() for column, values in found.items() if "symbol" not in column)


def test_only_gives_the_same_columns():
    features, x = case("chirps")
    everything, rng = read(features, x), np.random.default_rng(1)
    for names in (["waveform_mismatch"], ["phase_noise_slow"], *rng.choice(features.names(), (4, 9))):
        found = read(features.only(names), x)
        assert set(found) == set(names)
        for name in names:
            np.testing.assert_allclose(found[name], everything[name], atol=1e-3 * everything[name].std(), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "launches", "nanoseconds"),
    [("chirps", 55, 400), ("pulses", 20, 60), ("iridium", 50, 300), ("no preamble", 30, 300)],
)
def test_a_batch_stays_within_its_budget(costs, name, launches, nanoseconds):
    (features, x), backend = case(name), select_backend("cuda")
    blocks = features.blocks().values()
    features = features.only({column for block in blocks for column in block.names if "phase_noise" not in column})
    rows = by_length(backend.asarray(x[:8]))
    features.compute(rows, backend, host=False)
    with costs() as spent:
        features.compute(rows, backend, host=False)
    assert spent["waits"] == spent["copies_in"] == spent["copies_out"] == 0
    assert spent["launches"] <= launches
    assert spent["bytes"] <= 16 * x[:8].nbytes + 2e6, "each row a few times, and the tables once"
    assert spent["modelled_seconds"] <= 8e-9 * nanoseconds


def test_training_aligns_on_the_device(costs):
    x = case("iridium")[1][::3, :256]
    with costs() as spent:
        found = fitted("reference", x, backend=select_backend("cuda"))
    assert spent["by_kernel"]["align_rows"][0] > 5
    assert found.families[0].describe() == fitted("reference", x, backend=CPU).families[0].describe()


@pytest.mark.nvrtc
@pytest.mark.parametrize("file", ["alignment", "carrier", "chirps", "keying", "moments", "constellation"])
def test_nothing_spills_and_twelve_warps_fit_on_hopper(file):
    require(installation.wheels)
    report = compiler_report(Kernel(file, "").source(), "sm_90")
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) * 32 * 12 <= 65536
