"""Each impairment and channel effect, measured back out of the samples."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.errors import UsageError
from gpufp.simulate import (
    Channel,
    Emitter,
    labelled_bursts,
    make_emitters,
    reference_segments,
    study_qpsk,
    study_transients,
)
from gpufp.simulate.waveforms import iridium

IDEAL = Emitter(name="ideal", wander=0, compression=0, am_to_pm=0, phase_noise=0, overshoot=0, pull=0, unsteadiness=0)
CLEAN = Channel(snr_db=np.inf)


def sent(waveform="transient", *, channel=CLEAN, bursts=1, recordings=1, lead=-400, samples=2000, **impairments):
    """Bursts at ten samples a symbol, by default long after the turn-on."""
    options = {"bursts": bursts, "recordings": recordings, "samples": samples, "lead": lead, "jitter": 0}
    emitters = [replace(IDEAL, **impairments)]
    return labelled_bursts(emitters, waveform=waveform, channel=channel, samples_per_symbol=10, **options).x


def frequency(x):
    """Cycles a symbol."""
    return np.angle(x[:, 1:] * x[:, :-1].conj()) * 10 / (2 * np.pi)


def test_carrier_offset_and_drift():
    symbols = (np.arange(1999) + 400.5) / 10
    np.testing.assert_allclose(frequency(sent(carrier_offset=0.03, drift=1e-4))[0], 0.03 + 1e-4 * symbols, atol=1e-5)


def test_wander_and_phase_noise():
    assert frequency(sent(bursts=500, samples=20, wander=0.01)).mean(axis=1).std() == pytest.approx(0.01, rel=0.1)
    x = sent(bursts=500, samples=251, phase_noise=0.02)
    assert np.angle(x[:, -1] / x[:, 0]).std() == pytest.approx(0.02 * 25**0.5, rel=0.1)


def test_clock_error_moves_the_symbols():
    changes = np.abs(np.diff(sent("qpsk", bursts=20, lead=0, clock_error=0.01))).max(axis=0) > 0.5
    assert np.flatnonzero(changes)[-1] + 1 == np.ceil(201 * 10 / 1.01)


def test_iq_imbalance_and_leakage_distort_the_constellation():
    points = (np.array([1, 1, -1, -1]) + np.array([1, -1, 1, -1]) * 1.1j * np.exp(0.05j)) / 2**0.5 + 0.02 + 0.07j
    sizes = np.unique(np.abs(sent("qpsk", iq_gain=0.1, iq_skew=0.05, leakage=0.02 + 0.07j)).round(3))
    np.testing.assert_allclose(sizes, np.sort(np.abs(points)), atol=1e-3)


def test_the_amplifier_compresses_and_turns_the_peaks():
    linear, bent = sent("iridium"), sent("iridium", compression=0.3, am_to_pm=0.2)
    power = np.abs(linear) ** 2
    np.testing.assert_allclose(bent, linear * np.sqrt(1.3 / (1 + 0.3 * power)) * np.exp(0.2j * power), atol=1e-5)


def test_the_turn_on():
    size = np.abs(sent(lead=100, rise=2)[0])
    assert not size[:101].any()
    np.testing.assert_allclose(size[[120, -1]], [1 - np.exp(-1), 1], atol=1e-5)
    peak = np.abs(sent(lead=0, rise=0.1, overshoot=0.4, ring_period=6, ring_decay=3))[0, 30]
    assert peak == pytest.approx(1 + 0.4 / np.e, abs=1e-5)
    assert frequency(sent(lead=0, pull=0.1, pull_decay=2.05))[0, 20] == pytest.approx(0.1 / np.e, rel=1e-3)


def test_iridium_passes_a_matched_filter_without_interference():
    x = iridium(np.arange(1600)[None] / 8, np.random.default_rng(0))[0]
    t = np.arange(-48, 49) / 8 + 1e-9
    pulse = (np.sin(np.pi * t * 0.6) + 1.6 * t * np.cos(np.pi * t * 1.4)) / (np.pi * t * (1 - (1.6 * t) ** 2))
    symbols = np.convolve(x, pulse / 8, "same")[::8] * np.exp(-0.25j * np.pi)
    np.testing.assert_allclose(symbols[6:16], 1, atol=0.01)
    np.testing.assert_allclose(symbols[16:28], [1 - 2 * int(bit) for bit in "011110001001"], atol=0.01)
    np.testing.assert_allclose(symbols[28:190] ** 4, 1, atol=0.05)
    assert len(np.unique(symbols[28:190].round())) == 4


@pytest.mark.parametrize("waveform", ["iridium", "qpsk", "transient"])
@pytest.mark.parametrize("form", [{}, {"real": True, "center": 0.125}])
def test_snr_is_as_asked(waveform, form):
    options = {"bursts": 20, "waveform": waveform, "lead": -1000} | form
    clean, noisy = (labelled_bursts(2, channel=Channel(snr_db=snr), **options).x for snr in (np.inf, 7))
    assert 10 * np.log10(np.var(clean) / np.var(noisy - clean)) == pytest.approx(7, abs=0.4)


@pytest.mark.parametrize("alpha", [1, 1.1, 1.5, 1.9, 2])
@pytest.mark.parametrize("real", [True, False])
def test_noise_has_the_stable_characteristic_function(alpha, real):
    noise = Channel(snr_db=6, alpha=alpha).noise((100_000,), np.random.default_rng(0), real=real)
    along = noise if real else (noise * np.exp(0.6j)).real
    scale = 10 ** (-6 / 20) / (2**0.5 if real else 2)
    for t in (0.5, 1, 2):
        assert np.cos(t * along / scale).mean() == pytest.approx(np.exp(-(t**alpha)), abs=0.01)


def test_doppler_is_drawn_once_for_each_recording():
    x = sent(channel=replace(CLEAN, doppler=0.5), bursts=2, recordings=200, samples=16)
    shifts = frequency(x).mean(axis=1).reshape(200, 2)
    np.testing.assert_allclose(shifts[:, 0], shifts[:, 1], atol=1e-5)
    assert 0.45 < np.abs(shifts).max() <= 0.5


def test_multipath_is_one_short_filter_for_each_recording():
    direct, echoed = (sent("qpsk", channel=replace(CLEAN, multipath=size), bursts=2, recordings=2) for size in (0, 0.5))
    pasts = np.lib.stride_tricks.sliding_window_view(direct, 11, axis=1)
    taps = np.array([np.linalg.lstsq(past, row[10:])[0] for past, row in zip(pasts, echoed, strict=True)])
    np.testing.assert_allclose(np.einsum("rnt,rt->rn", pasts, taps), echoed[:, 10:], atol=1e-4)
    np.testing.assert_allclose(taps[0], taps[1], atol=1e-4)
    assert np.abs(taps[0] - taps[2]).max() > 0.1


def test_the_sea_fades_slowly_and_keeps_the_mean_power():
    power = np.abs(sent(channel=replace(CLEAN, sea=0.8), bursts=10, recordings=300, samples=100)) ** 2
    assert power.mean() == pytest.approx(1, abs=0.1)
    assert power.reshape(300, 10, 100)[:, :, 0].std(axis=1).mean() > 30 * power.std(axis=1).mean()


@given(st.integers(0, 2**64 - 1), st.integers(1, 5), st.floats(0, 5))
def test_one_more_emitter_leaves_the_others_and_their_bursts(seed, count, spread):
    fewer, more = (
        labelled_bursts(make_emitters(n, spread=spread, seed=seed), bursts=2, samples=64, seed=seed).x
        for n in (count, count + 1)
    )
    assert np.isfinite(more).all()
    np.testing.assert_array_equal(fewer, more[:-2])


def test_spread_scales_the_differences():
    assert len({replace(emitter, name="same") for emitter in make_emitters(5, spread=0)}) == 1
    offsets = [emitter.carrier_offset for emitter in make_emitters(400, spread=2)]
    assert np.std(offsets) == pytest.approx(0.02, rel=0.1)


def test_labels_and_groups():
    x, labels, groups = labelled_bursts(2, bursts=2, recordings=2, samples=32)
    assert (x.shape, x.dtype) == ((8, 32), np.complex64)
    assert labels.tolist() == ["emitter-01"] * 4 + ["emitter-02"] * 4
    assert groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert not np.array_equal(x, labelled_bursts(2, bursts=2, recordings=2, samples=32, seed=1).x)


def test_the_satellite_studys_devices_differ_in_period():
    x, labels, _ = study_qpsk(300, snr_db=np.inf)
    for period in (16, 32):
        rows = x[labels == f"period-{period}"]
        # Eight samples is one cycle of the carrier.
        assert np.mean(rows[:, 8:] * rows[:, :-8]) == pytest.approx(1 - 8 / period, abs=0.01)
    assert np.var(study_qpsk(300, snr_db=-3).x - x) == pytest.approx(10**0.3, rel=0.01)


def test_the_transient_study_has_the_published_size():
    x, labels, _ = study_transients(1)
    assert (x.shape, x.dtype, len(set(labels))) == ((10, 159_901), np.float32, 10)
    assert x[:, :15_000].var() == pytest.approx(0.01, rel=0.02)


def test_reference_segments_span_the_stated_noise():
    x = reference_segments(2000)
    assert np.mean(np.abs(x) ** 2) == pytest.approx(1 + np.mean(10 ** (-np.linspace(-3, 20) / 10)), rel=0.03)
    assert reference_segments(0, samples=8).shape == (0, 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Channel(alpha=0.5), "alpha is 0.5"),
        (lambda: Channel(snr_db=np.nan), "snr_db is nan"),
        (lambda: Emitter(name="a", rise=0), "rise is 0"),
        (lambda: make_emitters(0), "number of emitters is 0"),
        (lambda: make_emitters(2, seed=-1), "seed is -1"),
        (lambda: labelled_bursts(["a"]), "at least one Emitter"),
        (lambda: labelled_bursts(waveform="fsk"), "iridium, qpsk, transient"),
        (lambda: labelled_bursts(real=True), "need a carrier"),
        (lambda: labelled_bursts(bursts=10**9), "GiB"),
    ],
)
def test_bad_settings_name_their_cause(call, message):
    with pytest.raises(UsageError, match=message):
        call()
