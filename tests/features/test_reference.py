import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.errors import GpufpWarning, UsageError
from gpufp.features.alignment import align
from gpufp.features.extractor import FeatureExtractor
from gpufp.features.waveform import Waveform, Waveforms
from gpufp.simulate import labelled_bursts
from tests.recognition.signals import Multitone, columns, noise, received

TIME = np.arange(512.0)
SIGNAL = Multitone(0)
CLEAN = SIGNAL(TIME)
MIDDLE = Waveforms([Waveform(CLEAN[100:400], np.ones(300), 100, 100)])


def fitted(x, y=None, **options):
    return FeatureExtractor("reference", device="cpu", **options).fit(x, y)


def waveforms(extractor):
    return extractor.families_[0].describe()["waveforms"]


def test_alignment_finds_any_delay_and_offset(backend):
    rng = np.random.default_rng(1)
    delays, offsets = rng.uniform(-90, 90, 12), rng.uniform(-0.5, 0.5, 12)
    x = received(SIGNAL(TIME - delays[:, None]), offsets, 30, rng)
    position = align(backend.asarray(x), MIDDLE, backend)
    np.testing.assert_allclose(backend.to_host(position.delay), delays, atol=0.02)
    np.testing.assert_allclose(backend.to_host(position.offset), offsets, atol=1e-5)
    np.testing.assert_allclose(backend.to_host(position.match), 0.999, atol=0.002)


@given(st.floats(-60, 60), st.floats(-0.49, 0.49), st.floats(1e-3, 1e3))
def test_alignment_is_exact_without_noise(delay, offset, gain):
    x = gain * received(SIGNAL(TIME[None] - delay), offset, 100, np.random.default_rng(0))
    position = align(x, MIDDLE)
    assert position.delay[0] == pytest.approx(delay, abs=0.01)
    assert position.offset[0] == pytest.approx(offset, abs=3e-6)


def test_offset_is_near_the_cramer_rao_bound_below_the_noise():
    rng = np.random.default_rng(2)
    offsets = rng.uniform(-0.01, 0.01, 200)
    x = received(np.tile(CLEAN, (200, 1)), offsets, -3, rng)
    errors = columns(fitted(x), x)["carrier_offset"] - offsets
    bound = np.sqrt(6 * 10**0.3 / len(TIME) ** 3) / (2 * np.pi)
    assert errors.std() < 1.3 * bound


def test_impulses_hardly_move_the_offset():
    rng = np.random.default_rng(3)
    offsets = rng.uniform(-0.01, 0.01, 60)
    x = received(np.tile(CLEAN, (60, 1)), offsets, 20, rng)
    x += (300 * noise(x.shape, rng) * (rng.random(x.shape) < 0.01)).astype(np.complex64)
    assert np.std(columns(fitted(x), x)["carrier_offset"] - offsets) < 1e-5


FAULTS = {
    "carrier_drift": (2e-7, lambda size: CLEAN * np.exp(1j * np.pi * size * (TIME - 256) ** 2)),
    "clock_error": (2e-4, lambda size: SIGNAL(TIME + size * (TIME - 256))),
    "amplitude_droop": (0.05, lambda size: CLEAN * (1 + size * (TIME - 256) / 512)),
    "am_to_am": (0.015, lambda size: CLEAN * (1 + size * (np.abs(CLEAN) ** 2 - 1))),
    "am_to_pm": (0.015, lambda size: CLEAN * np.exp(1j * size * np.abs(CLEAN) ** 2)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_measured_in_its_own_units(name):
    scale, spoil = FAULTS[name]
    rng, sizes = np.random.default_rng(4), np.linspace(-scale, scale, 30)
    x = received(np.array([spoil(size) for size in sizes]), rng.uniform(-0.1, 0.1, 30), 40, rng)
    measured = columns(fitted(x), x)[name]
    assert np.polyfit(sizes, measured, 1)[0] == pytest.approx(1, abs=0.2)
    assert np.corrcoef(sizes, measured)[0, 1] > 0.99


@pytest.mark.parametrize(("name", "term"), [("iq_image", CLEAN.conj()), ("leakage", np.ones(512))])
def test_modulator_faults_are_measured_through_echoes(name, term):
    rng = np.random.default_rng(5)
    sizes = 0.04 * noise(40, rng)
    sizes -= sizes.mean()
    sent = CLEAN + sizes[:, None] * term
    sent[:, 2:] += 0.1 * noise((40, 1), rng) * sent[:, :-2]
    x = received(sent, rng.uniform(-0.1, 0.1, 40), 35, rng)
    found = columns(fitted(x), x)
    measured = found[f"{name}_real"] + 1j * found[f"{name}_imag"]
    # The waveform's own phase is arbitrary, and turns every reading alike.
    factor = np.vdot(sizes, measured) / np.vdot(sizes, sizes)
    assert abs(factor) == pytest.approx(1, abs=0.2)
    assert np.std(measured - factor * sizes) < 0.25 * sizes.std()


def test_phase_noise_is_told_from_receiver_noise():
    rng = np.random.default_rng(6)
    walk = rng.standard_normal((40, 512)).cumsum(axis=1) * np.repeat([0, 0.01], 20)[:, None]
    x = received(CLEAN * np.exp(1j * walk), np.zeros(40), 20, rng)
    slow = columns(fitted(x), x)["phase_noise_slow"]
    assert abs(slow[:20].mean()) < 0.5 and slow[20:].mean() > 2


@pytest.mark.parametrize("labelled", [True, False])
def test_three_waveforms_share_one_scale_of_frequency(labelled):
    rng = np.random.default_rng(7)
    emitters, kinds = rng.integers(4, size=150), rng.choice(3, 150, p=[0.55, 0.3, 0.15])
    offsets = np.array([-0.004, -0.001, 0.0005, 0.006])[emitters]
    x = received(np.array([Multitone(kind)(TIME) for kind in range(3)])[kinds], offsets, 10, rng)
    extractor = fitted(x, emitters if labelled else None)
    assert len(waveforms(extractor)) == 3
    assert np.std(columns(extractor, x)["carrier_offset"] - offsets) < 3e-5


@pytest.mark.parametrize(("start", "stop"), [(0, 130), (250, 390)])
def test_the_fixed_part_is_found_among_random_payload(start, stop):
    rng = np.random.default_rng(8)
    sent = np.array([Multitone(seed)(TIME) for seed in range(1, 41)])
    sent[:, start:stop] = CLEAN[start:stop]
    (found,) = waveforms(fitted(received(sent, rng.uniform(-0.1, 0.1, 40), 15, rng)))
    assert found["start"] == pytest.approx(start, abs=8)
    assert found["start"] + found["length"] == pytest.approx(stop, abs=8)


def test_an_on_off_preamble_is_found_with_its_gaps():
    rng = np.random.default_rng(12)
    bits = rng.integers(2, size=(60, 128))
    bits[:, :32] = [int(bit) for bit in "10110000101000001110100110000011"]
    (found,) = waveforms(fitted(received(bits.repeat(8, axis=1), rng.uniform(-0.1, 0.1, 60), 20, rng)))
    assert found["start"] < 8 and found["length"] == pytest.approx(256, abs=24)


def test_an_address_in_the_payload_is_not_taken_for_the_waveform():
    rng, emitters = np.random.default_rng(9), np.arange(60) % 5
    sent = np.array([Multitone(seed)(TIME) for seed in range(1, 6)])[emitters]
    sent[:, :200] = CLEAN[:200]
    (found,) = waveforms(fitted(received(sent, emitters * 1e-3, 20, rng), emitters))
    assert found["start"] + found["length"] < 230


@pytest.mark.parametrize("samples_per_symbol", [1, 4, 16, 64])
def test_it_steps_aside_and_says_so_without_a_common_waveform(samples_per_symbol):
    x = labelled_bursts(3, bursts=15, waveform="qpsk", samples_per_symbol=samples_per_symbol).x
    with pytest.warns(GpufpWarning, match=r"reference family steps aside.*no waveform in common"):
        extractor = fitted(x)
    assert extractor.transform(x).shape == (45, 0)


def test_a_burst_without_the_waveform_is_flagged():
    rng = np.random.default_rng(10)
    x = received(np.tile(CLEAN, (20, 1)), np.zeros(20), 0, rng)
    mismatch = columns(fitted(x), np.r_[x, noise((20, 512), rng)])["waveform_mismatch"]
    assert mismatch[:20].max() < 0.5 and np.median(mismatch[20:]) > 1


def test_equalising_takes_echoes_out_of_other_families():
    rng = np.random.default_rng(11)
    sent = np.tile(CLEAN, (40, 1))
    sent[:, 3:] += 0.3 * np.exp(2j * np.pi * rng.random((40, 1))) * sent[:, :-3]
    x = received(sent, np.zeros(40), 30, rng)

    def scatter(equalise):
        found = columns(FeatureExtractor("moments", equalise=equalise, device="cpu").fit(x), x)
        return np.mean([found[f"spectrum_{band}"].std() for band in range(14, 19)])

    assert scatter(True) < 0.3 * scatter(False)


def test_equalising_needs_a_common_waveform():
    with pytest.raises(UsageError, match=r"cannot be equalised.*Turn equalise off"):
        FeatureExtractor("moments", equalise=True, device="cpu").fit(noise((20, 256), np.random.default_rng(0)))
