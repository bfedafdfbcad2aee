import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.errors import GpufpWarning
from gpufp.features.baseband import without_impulses
from gpufp.features.extractor import FeatureExtractor
from gpufp.simulate import Channel, Emitter, labelled_bursts
from tests.recognition.signals import columns, noise, received

LEARNED = "reference,moments,constellation"


@pytest.fixture(scope="module")
def training():
    return labelled_bursts(4, bursts=8, recordings=3, channel=Channel(snr_db=20, multipath=0.05))


def moments(x):
    return columns(FeatureExtractor("moments", device="cpu").fit(x), x)


def keyed(points, period, rng, count=8, length=4096):
    return np.exp(2j * np.pi * rng.integers(points, size=(count, length // period)) / points).repeat(period, axis=1)


@pytest.mark.parametrize(("points", "expected"), [(2, (1, 2, -2)), (4, (0, 1, -1)), (8, (0, 0, -1))])
def test_cumulants_are_the_textbook_ones(points, expected):
    rng = np.random.default_rng(0)
    found = moments(keyed(points, 32, rng, 8, 16384))
    means = [found[f"cumulant_{order}"].mean() for order in (20, 40, 42)]
    np.testing.assert_allclose(means, expected, atol=0.25)


def test_an_unsigned_digitiser_gives_the_same_moments():
    signed = (40 * np.cos(0.7 * np.arange(512)) + np.random.default_rng(0).normal(0, 5, (2, 512))).astype(np.int8)
    expected, found = moments(signed), moments((signed.astype(int) + 128).astype(np.uint8))
    np.testing.assert_allclose(list(found.values()), list(expected.values()), rtol=0.01, atol=0.01)


@pytest.mark.parametrize("impulse", [1e2, 1e4, -1e5])
def test_an_impulse_leaves_no_offset_in_real_samples(backend, impulse):
    tone = np.cos(0.7 * np.arange(1024))
    x = 5 + tone + impulse * (np.arange(1024) == 300)
    found = backend.to_host(without_impulses(backend.asarray(x[None], np.float32), backend))[0]
    assert np.median(np.abs(found.real - tone)) < 0.02


def test_gaussian_noise_has_rayleigh_amplitude_and_no_cumulants():
    found = moments(noise((8, 8192), np.random.default_rng(1)))
    assert np.exp(found["amplitude_spread"]).mean() == pytest.approx(np.sqrt(1 - np.pi / 4), abs=0.01)
    assert found["amplitude_skewness"].mean() == pytest.approx(0.631, abs=0.04)
    assert abs(found["cumulant_42"].mean()) < 0.05


def test_the_carrier_and_symbol_period_of_random_qpsk():
    rng = np.random.default_rng(2)
    offsets = rng.uniform(-0.45, 0.45, 8)
    found = moments(received(keyed(4, 16, rng), offsets, 10, rng))
    np.testing.assert_allclose(found["carrier_estimate"], offsets, atol=1e-5)
    # A rectangular pulse's autocorrelation falls in a straight line, and the bands are quarter octaves below 1/2.
    assert (found["autocorrelation_08"] / found["autocorrelation_04"]).mean() == pytest.approx(8 / 12, abs=0.03)
    assert np.diff([found[f"cycle_{band:02}"].mean() for band in range(28)], 2).argmin() + 1 == 12


@pytest.mark.parametrize(("waveform", "period"), [("iridium", 8), ("iridium", 4.4), ("qpsk", 8)])
def test_constellation_recovers_the_modulator_under_doppler_and_echoes(waveform, period):
    emitters = [Emitter(name="a", iq_gain=0.08, leakage=0.01), Emitter(name="b", iq_skew=0.02, leakage=0.05j)]
    channel = Channel(snr_db=25, multipath=0.15, doppler=1)
    x = labelled_bursts(
        emitters, bursts=5, recordings=4, waveform=waveform, samples_per_symbol=period, channel=channel
    ).x
    extractor = FeatureExtractor("constellation", device="cpu").fit(x)
    assert extractor.families_[0].describe()["samples_a_symbol"] == pytest.approx(period, rel=2e-3)
    found = {name: np.median(values.reshape(2, -1), axis=1) for name, values in columns(extractor, x).items()}
    np.testing.assert_allclose(found["symbol_image_size"], [0.04, 0.01], atol=0.005)
    np.testing.assert_allclose(found["symbol_leakage_size"], [0.01, 0.05], atol=0.006)


def test_constellation_steps_aside_for_other_signals():
    with pytest.warns(GpufpWarning, match="constellation family steps aside"):
        FeatureExtractor("constellation", device="cpu").fit(keyed(8, 8, np.random.default_rng(0), 20, 1024))


@pytest.fixture(scope="module")
def blind(training):
    return FeatureExtractor(f"{LEARNED},entropies", ignore="carrier", device="cpu").fit(training.x)


@given(shift=st.floats(-0.5, 0.5))
def test_ignoring_the_carrier_makes_every_feature_blind_to_it(blind, training, shift):
    x = training.x[::12]
    assert not [name for name in blind.get_feature_names_out() if name.startswith("carrier")]
    still, moved = blind.transform(x), blind.transform(x * np.exp(2j * np.pi * shift * np.arange(1024)))
    assert np.quantile(np.abs(moved - still) / (still.std(axis=0) + 1e-12), 0.99) < 0.02


@pytest.mark.parametrize("options", [{}, {"ignore": "carrier", "equalise": True}], ids=["plain", "prepared"])
def test_the_gpu_path_agrees_with_the_cpu(cuda, training, options):
    x = training.x[::6]
    expected = FeatureExtractor(LEARNED, device="cpu", **options).fit_transform(x)
    found = FeatureExtractor(LEARNED, device=cuda, **options).fit_transform(x)
    assert np.quantile(np.abs(found - expected) / (expected.std(axis=0) + 1e-4 * np.abs(expected)), 0.99) < 0.02


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("length", [16, 17, 31, 100, 257, 1023, 20000])
def test_odd_rows_of_any_length_give_finite_moments_and_reference(training, length):
    rng = np.random.default_rng(length)
    x = np.array([noise(length, rng), np.ones(length), np.arange(length) == 3, np.arange(length) == length - 1])
    assert np.isfinite(FeatureExtractor("reference,moments", device="cpu").fit(training.x[::4]).transform(x)).all()
