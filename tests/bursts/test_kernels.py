"""The detector's primitives against plain float64 code, the GPU's rows against the CPU's, and what the GPU spends."""

import re

import numpy as np
import pytest
import scipy.signal

from gpufp.bursts import downconvert, find_bursts
from gpufp.bursts.envelopes import envelopes
from gpufp.bursts.floor import Floor, estimate_floor
from gpufp.bursts.spectrogram import spectrogram
from gpufp.captures import open_capture
from gpufp.device import Kernel, select_backend
from gpufp.simulate import write_capture
from tests.bursts import scenes
from tests.bursts.scenes import alpha_stable, gaussian
from tests.support.nvrtc import compiler_report


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tapered_frames(samples, bins):
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(complex), bins)[:: bins * 3 // 4]
    return frames * scipy.signal.windows.tukey(2 * bins + 1, 0.25)[1::2]


@pytest.mark.parametrize(("bins", "is_real"), [(64, False), (1024, False), (1024, True), (2048, False)])
def test_spectrogram(bins, is_real, backend, rng):
    samples = gaussian(rng, 9 * bins + 5) + np.complex64(3)
    samples = (samples.real if is_real else samples) * np.float32(1e20)
    found = spectrogram(backend.asarray(samples), bins, backend)
    expected = np.fft.fft(tapered_frames(samples, bins)) * found.scale
    spectra, sums, groups, envelope = map(backend.to_host, (found.spectra, found.sums, found.groups, found.envelope))
    np.testing.assert_allclose(spectra[:11], expected, atol=1e-5 * np.abs(expected).max())
    assert not spectra[11:].any()
    powers = np.abs(expected) ** 2
    np.testing.assert_allclose(sums[0], powers[:8].sum(axis=0), rtol=1e-3)
    np.testing.assert_allclose(groups[:11], powers.reshape(11, 64, -1).sum(axis=2), rtol=2e-3)
    picked = np.abs(samples[bins // 8 :][: 6 * bins : 4].astype(complex) * found.scale) ** 2
    np.testing.assert_allclose(envelope[0], [0, *(np.mean(picked**n) for n in (1, 2, 3))], rtol=1e-4)


def test_only_slabs_with_impulses_are_limited(backend, rng):
    samples = gaussian(rng, 16 * 768 + 256)
    samples[[7000, 9000]] = 1000j, np.nan
    found = spectrogram(backend.asarray(samples), 1024, backend)
    runs = np.nan_to_num(samples).reshape(-1, 64)
    limited = np.minimum(np.abs(runs), 2 * np.sort(np.abs(runs))[:, 48:49]) * np.exp(1j * np.angle(runs))
    expected = np.r_[tapered_frames(samples, 1024)[:8], tapered_frames(limited.ravel(), 1024)[8:]]
    np.testing.assert_allclose(np.fft.ifft(backend.to_host(found.spectra)) / found.scale, expected, atol=1e-4)


def test_the_floor_is_the_noise_under_the_bursts(backend, rng):
    samples, _ = scenes.back_to_back(rng, 30, 3000, 1500, 0.1, "qpsk")
    samples = scipy.signal.lfilter([1, 0.6], 1, samples).astype("c8") + np.complex64(0.2j)
    spectra = spectrogram(backend.asarray(samples), 1024, backend)
    floor = estimate_floor(backend.asarray(samples), spectra, 1 << 19, backend)
    expected = np.abs(np.fft.fft([1, 0.6], 1024)) ** 2 * 1024 * 27 / 32 * spectra.scale**2
    ratios = backend.to_host(floor.smooth)[0] * floor.gain[0] / expected
    assert 0.6 < ratios.min() < 1 < ratios.max() < 1.6
    assert floor.dc / spectra.scale == pytest.approx(0.2j, abs=0.02)


@pytest.mark.parametrize("passes", [36.0, 100.0, 600.0])
def test_a_bands_envelope_is_its_filtered_samples(passes, backend, rng):
    samples = gaussian(rng, 10_000)
    spectra, flat = spectrogram(backend.asarray(samples), 1024, backend), backend.xp.ones((1, 1024), np.float32)
    floor, one = Floor(flat, flat, np.ones(2), None, None, None, None), np.ones(1)
    found = envelopes(spectra, floor, np.array([2]), 1020.6 * one, passes * one, one, backend)
    offsets = (np.fft.fftfreq(len(samples)) * 1024 - 1020.6 + 512) % 1024 - 512
    gains = 1 / (1 + (2 * offsets / passes) ** 8)
    filtered = np.fft.ifft(np.fft.fft(samples) * gains) * spectra.scale * np.sqrt(1024 * 27 / 32 / np.mean(gains**2))
    expected = np.abs(filtered[128 + 2 * 768 :][: 8 * 768].reshape(-1, 16)) ** 2
    expected = expected[:, :: 1024 // found.steps[0]].mean(axis=1)
    np.testing.assert_allclose(backend.to_host(found.power)[0], expected, rtol=0.03, atol=0.15 * expected.mean())


def keyed(rng):
    samples = gaussian(rng, 100_000)
    scenes.telegram(rng, samples, 20_000, 0.1, 60)
    return scenes.clipped(samples, 20)


SCENES = {
    "traffic": lambda rng: scenes.traffic(rng, 200_000, 2e6, (12, 27), 0.2, lambda *a: alpha_stable(*a, 1.5))[0],
    "station": lambda rng: scenes.beside_a_carrier(rng, 5, scenes.fm_station)[0],
    "fsk": lambda rng: scenes.back_to_back(rng, 10, 3000, 400, 0.2, "fsk")[0],
    "brief": lambda rng: scenes.train(rng, 4, 400, 0.5, 6, "noise")[0],
    "lost-samples": lambda rng: scenes.train(rng, 4, 3000, 0.1, 20)[0],
    "clipped": keyed,
    "no-quiet-frame": lambda rng: scenes.back_to_back(rng, 60, 256, 400, 0.1, "qpsk")[0][8800:-11_000],
}


@pytest.mark.parametrize("scene", SCENES)
def test_the_gpu_gives_the_rows_of_the_cpu(scene, cuda, rng):
    samples = SCENES[scene](rng)
    samples[3000:7000] *= scene != "lost-samples"
    found, expected = find_bursts(samples, device=cuda), find_bursts(samples, device="cpu")
    assert len(expected)
    assert (found.start.tolist(), found.length.tolist()) == (expected.start.tolist(), expected.length.tolist())
    assert found.frequency == pytest.approx(expected.frequency, abs=1e-5)
    assert found.bandwidth == pytest.approx(expected.bandwidth, rel=1e-2)
    assert found.snr_db == pytest.approx(expected.snr_db, abs=1e-2)


def test_a_crowded_capture_keeps_to_its_budget(costs, tmp_path):
    scene = {"sample_rate": 2e6, "carriers": 8, "overlap": True, "dtype": "cs16", "duty": 0.2}
    capture, backend = (
        open_capture(write_capture(tmp_path / "a", samples=1 << 19, **scene).meta),
        select_backend("cuda"),
    )
    samples = capture.read_to(backend, 0, len(capture))
    with costs() as spent:
        found = find_bursts(capture, device="cuda")
        downconvert(samples, found.start, 0.1, 16, 896, backend)
    assert len(found) == len(capture.annotations) > 50
    assert spent["launches"] <= 20
    assert spent["waits"] <= 12
    assert spent["bytes"] <= 64 * len(capture)
    assert spent["modelled_seconds"] <= 0.04e-9 * len(capture)


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("file", "defines", "threads"),
    [
        *((file, {"BINS": bins}, 256) for file in ("spectrogram", "floor", "peaks") for bins in (1024, 2048)),
        *(("envelopes", {"STEPS": steps}, threads) for steps, threads in ((64, 128), (1024, 256), (2048, 256))),
        *((file, {}, 128) for file in ("pieces", "edges", "downconvert")),
    ],
    ids=str,
)
def test_kernels_spill_nothing_and_leave_room_for_12_warps(file, defines, threads, costs):
    report = compiler_report(Kernel(file, "").specialised(**defines).source(), "sm_90")
    spills, registers, shared = (
        max(map(int, re.findall(rf"(\d+) {what}", report))) for what in ("bytes spill", "registers", "bytes smem")
    )
    assert not spills
    assert min(65_536 // (-(-registers // 8) * 8 * threads), 227 * 1024 // (shared + 1024)) * threads >= 12 * 32
