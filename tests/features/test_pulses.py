import numpy as np
import pytest

from tests.features.radios import bpsk, fitted, fsk, ook, read
from tests.recognition.signals import noise, received


@pytest.mark.parametrize(("period", "pull"), [(7, 0), (24, 0), (50, 1e-3), (121, -4e-4)])
def test_timing_and_pull_whatever_the_bits_and_the_carrier(backend, period, pull):
    rng = np.random.default_rng(period)
    x = received(ook(rng.integers(2, size=(6, 20)), rng, period, pull), rng.uniform(-0.5, 0.5, 6), 25, rng)
    found = read(fitted("pulses", x), x, backend)
    np.testing.assert_allclose(found["pulse_width"], period, atol=0.5)
    np.testing.assert_allclose(found["pulse_period"], 2 * period, atol=0.2)
    # The halves overlap by the lag over which frequency is measured, so they see most of the pull, not all.
    assert found["pulse_chirp"].mean() == pytest.approx(0.8 * pull, abs=0.2 * abs(pull) + 1e-4)


def test_the_number_of_edges_moves_neither_the_width_nor_the_snr():
    rng = np.random.default_rng(3)
    bits = np.r_[np.ones((100, 30), int), np.tile([1, 1, 0, 1, 0, 0], (100, 5))]
    x = received(ook(bits, rng, 7), 0.1, 25, rng)
    found = read(fitted("carrier,pulses", x), x)
    for values in (found["pulse_width"], found["row_snr_db"]):
        assert abs(values[:100].mean() - values[100:].mean()) < 0.5 * values[:100].std()


def test_too_few_pulses_give_no_period_and_none_give_nothing(backend):
    rng = np.random.default_rng(0)
    x = received(ook(rng.integers(2, size=(8, 20)), rng, 32), 0.1, 25, rng)
    found = read(fitted("pulses", x), [x[0, :300], np.ones(300, np.complex64)], backend)
    assert found["pulse_width"][0] == pytest.approx(32, abs=0.5)
    assert np.isnan([*found["pulse_period"], found["pulse_width"][1], found["pulse_chirp"][1]]).all()


@pytest.mark.parametrize("period", [8, 32])
@pytest.mark.parametrize("modulate", [fsk, bpsk, lambda bits, period: noise((20, 512), np.random.default_rng(1))])
def test_it_steps_aside_for_other_packets_in_quiet(modulate, period):
    rng = np.random.default_rng(2)
    x = received(np.pad(modulate(rng.integers(2, size=(20, 40)), period), ((0, 0), (64, 400))), 0.1, 25, rng)
    assert "not on-off keyed" in fitted("pulses", x).families[0].stepped_aside
