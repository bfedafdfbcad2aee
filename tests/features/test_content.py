import numpy as np
import pytest

from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import AUTO_FEATURES
from gpufp.simulate import Channel, labelled_bursts
from tests.features.radios import PREAMBLE, bpsk, fitted, fsk, named_right, ook, packets, read
from tests.recognition.signals import received

FAMILIES = (*AUTO_FEATURES, "moments")
EMITTERS = np.arange(80) % 4
MODULATIONS = {"fsk": lambda bits, rng: fsk(bits), "bpsk": lambda bits, rng: bpsk(bits), "ook": ook}


def heard(modulation, addresses, seed, snr_db=20, **layout):
    rng = np.random.default_rng(seed)
    sent = MODULATIONS[modulation](packets(addresses, rng, **layout), rng)
    return received(sent, rng.normal(0.02, 1e-4, len(sent)), snr_db, rng)


def assert_at_chance(x, later, labels=EMITTERS):
    features = fitted(FAMILIES, x, labels)
    for name, block in features.blocks().items():
        assert named_right(features, block.names, x, EMITTERS, later, EMITTERS) < 0.45, name
    return features


@pytest.mark.parametrize("modulation", MODULATIONS)
@pytest.mark.parametrize(
    ("bits", "layout"),
    [(16, {}), (96, {"data": 0}), (24, {"preamble": PREAMBLE[:8]})],
    ids=["short", "long", "hardly a preamble"],
)
def test_identical_radios_are_at_chance_whatever_their_addresses(modulation, bits, layout):
    addresses = np.random.default_rng(bits).integers(2, size=(4, bits))[EMITTERS]
    assert_at_chance(*(heard(modulation, addresses, seed, **layout) for seed in (0, 1)))


@pytest.mark.parametrize("modulation", MODULATIONS)
@pytest.mark.parametrize("snr_db", [10, 30])
def test_one_bit_of_one_address_is_content(modulation, snr_db):
    addresses = np.outer(EMITTERS == 2, np.arange(16) == 9)
    features = assert_at_chance(*(heard(modulation, addresses, seed, snr_db) for seed in (0, 1)))
    assert features.payload <= {"ook": 32 * 42}.get(modulation, 8 * 41)


def test_content_is_found_past_the_end_of_the_shorter_bursts():
    x = heard("fsk", np.random.default_rng(2).integers(2, size=(4, 32))[EMITTERS], 0)
    features = fitted("moments", [row[:200] if n < 24 else row for n, row in enumerate(x)], EMITTERS)
    assert 8 * 24 < features.payload < 8 * 34


def test_wrong_labels_do_not_make_addresses_common():
    addresses, labels = np.random.default_rng(0).integers(2, size=(4, 160))[EMITTERS], EMITTERS.copy()
    labels[:4] = np.roll(labels[:4], 1)
    assert_at_chance(*(heard("fsk", addresses, seed, data=0) for seed in (0, 1)), labels)


@pytest.mark.parametrize("modulation", ["fsk", "bpsk"])
def test_another_address_changes_no_column(modulation):
    addresses = np.random.default_rng(1).integers(2, size=(4, 32))[EMITTERS]
    x, forged = (heard(modulation, sent, 0) for sent in (addresses, np.roll(addresses, 1, axis=0)))
    features = FeatureSet.from_state(fitted(FAMILIES, x, EMITTERS).state())
    assert 8 * 24 < features.payload < 8 * 34 and "moments/spectrum" in features.blocks()
    own, other = read(features, x), read(features, forged)
    assert max(np.median(np.abs(other[name] - own[name])) / (own[name].std() + 1e-30) for name in own) < 0.2


@pytest.mark.parametrize("waveform", ["iridium", "qpsk", "transient"])
@pytest.mark.parametrize("channel", [Channel(snr_db=30, multipath=0.3), Channel(snr_db=3)], ids=["echoes", "weak"])
def test_faults_echoes_and_random_data_are_no_content(waveform, channel):
    x, _, emitters = labelled_bursts(8, bursts=6, waveform=waveform, channel=channel)
    assert fitted("moments", x, emitters).payload is None
