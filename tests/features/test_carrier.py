import numpy as np
import pytest

from benchmarks import recognition_data as trials
from gpufp.simulate import Channel, Emitter, labelled_bursts
from tests.features.radios import bpsk, chirps, fitted, fsk, ook, packets, read
from tests.recognition.signals import received

SENT = {
    "fsk": ("waveform", lambda bits, rng: fsk(bits)),
    "bpsk": ("waveform", lambda bits, rng: np.pad(bpsk(bits, 4), ((0, 0), (32, 200)))),
    "ook": ("pulses", lambda bits, rng: ook(bits, rng, 32)),
}


def heard(modulation, snr_db, seed):
    rng = np.random.default_rng(seed)
    offsets = rng.uniform(-0.45, 0.45, 48)
    return received(SENT[modulation][1](packets(np.zeros((48, 0)), rng), rng), offsets, snr_db, rng), offsets


@pytest.mark.parametrize("modulation", SENT)
def test_the_carrier_is_absolute_and_knows_its_noise_at_another_snr(modulation):
    features = fitted("carrier", heard(modulation, 25, 0)[0])
    assert features.families[0].describe() == {"method": SENT[modulation][0]}
    x, offsets = heard(modulation, 12, 1)
    found = read(features, x)
    errors = found["carrier_frequency"] - offsets
    assert abs(errors.mean()) < 5e-4
    assert 0.5 < errors.std() / np.sqrt(found["carrier_variance"].mean()) < 2
    assert np.median(found["row_snr_db"]) == pytest.approx(12, abs=2)


def test_clipping_hardly_moves_the_carrier_of_pulses():
    rng = np.random.default_rng(2)
    offsets = rng.uniform(-0.5, 0.5, 40)
    x = received(ook(rng.integers(2, size=(40, 8)), rng, 120), offsets, 25, rng)
    clipped = x.view(np.float32).clip(-0.2, 0.2).view(np.complex64)
    errors = (read(fitted("carrier", clipped), clipped)["carrier_frequency"] - offsets + 0.5) % 1 - 0.5
    assert np.median(np.abs(errors)) < 3e-5 and np.abs(errors).max() < 1e-3


def test_without_a_preamble_it_comes_from_the_spectrum():
    radio = Emitter(name="a", wander=0, pull=0)
    x = labelled_bursts([radio], bursts=20, waveform="qpsk", center=0.3, channel=Channel(snr_db=5)).x
    found = read(fitted("carrier", x), x)
    np.testing.assert_allclose(found["carrier_frequency"], 0.3, atol=1e-4)
    assert np.median(found["row_snr_db"]) == pytest.approx(5, abs=1.5)


def test_chirps_give_their_carrier_whatever_their_symbols(backend):
    rng = np.random.default_rng(3)
    offsets = rng.uniform(0.001, 0.003, 22)
    values = np.r_[np.tile(rng.integers(64, size=8), (16, 1)), rng.integers(64, size=(6, 8))]
    x = received(chirps(values, rng.uniform(-0.3, 0.3, 22)), offsets, 15, rng)
    found = read(fitted("carrier", x[:16]), x[14:], backend)
    np.testing.assert_allclose(found["carrier_frequency"], offsets[14:], atol=6e-5)


def test_lora_tables_agree_and_two_boards_that_favour_different_headers_are_read(data):
    carriers = {}
    for setting, boards in (("wired", range(6)), ("room", (1, 3))):
        x, labels = trials.lora(data, setting)
        chosen = np.isin(labels, boards)
        found = 250e3 * read(fitted("carrier", x[chosen], labels[chosen]), x[150:600])["carrier_frequency"]
        carriers[setting] = np.quantile(found.reshape(3, -1), [0.05, 0.5], axis=1)
    np.testing.assert_allclose(carriers["room"], carriers["wired"], atol=20)
