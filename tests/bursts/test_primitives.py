"""Each kernel and its NumPy form against plain float64 code."""

import numpy as np
import pytest
import scipy.signal

from gpufp.bursts.edges import first_rise
from gpufp.bursts.floor import order_statistic
from gpufp.bursts.spectrogram import band_moments, spectrogram, tame
from gpufp.bursts.window import Window
from tests.bursts.scenes import gaussian


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("bins", [64, 512, 2048])
@pytest.mark.parametrize("is_real", [False, True])
def test_spectrogram(bins, is_real, backend, rng):
    samples = gaussian(rng, 11 * bins + 5) + np.complex64(3)
    samples = (samples.real if is_real else samples) * np.float32(1e20)
    spectra = spectrogram(Window(lambda a, b: backend.asarray(samples[a:b]), 0, len(samples), backend), bins)
    taper = scipy.signal.windows.tukey(2 * bins + 1, 0.5)[1::2]
    powers = np.abs(np.fft.fft(samples[:-5].reshape(11, bins).astype(complex) * taper)) ** 2
    expected = powers[:, : bins // 2] if is_real else np.fft.fftshift(powers, axes=1)
    cells = backend.to_host(spectra.cells) * np.repeat(spectra.units, 8)[:, None]
    np.testing.assert_allclose(cells[:11], expected, rtol=1e-3, atol=1e-4 * np.median(expected))
    assert not cells[11:].any()
    np.testing.assert_allclose(backend.to_host(spectra.sums)[0] * spectra.units[0], expected[:8].sum(axis=0), rtol=1e-3)


def test_only_rows_with_impulses_are_limited(backend, rng):
    rows = gaussian(rng, 1024).reshape(2, 512)
    rows[1, [7, 300]] = 1000j, np.nan
    tamed, exponents = map(backend.to_host, tame(backend.asarray(rows), backend))
    assert exponents.tolist() == [0, 0]
    assert np.array_equal(tamed[0], rows[0])
    groups = np.nan_to_num(rows[1]).reshape(8, 64)
    ceilings = 2 * np.sort(np.abs(groups))[:, 48:49]
    expected = np.minimum(np.abs(groups), ceilings) * np.exp(1j * np.angle(groups))
    np.testing.assert_allclose(tamed[1], expected.ravel(), atol=1e-5)


def test_band_moments(backend, rng):
    cells, weights = rng.random((21, 64), np.float32), rng.random((2, 64), np.float32)
    bands = np.array([[0, 0, 0, 64], [-2, 1, 63, 64], [19, 1, 5, 18], [7, 0, 40, 63]])
    found = band_moments(backend.asarray(cells), backend.asarray(weights), bands, 5, backend)
    for (first, block, low, high), moments in zip(bands, found, strict=True):
        powers = (cells * weights[block])[np.clip(first + np.arange(5), 0, 20), low:high]
        k = np.arange(low, high) - np.arange(low, high).mean()
        np.testing.assert_allclose(moments, powers @ np.vander(k, 3, increasing=True), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("width", "rank"), [(1, 0), (37, 0), (37, 36), (512, 51)])
def test_order_statistic(width, rank, backend, rng):
    values = (rng.integers(30, size=(3, 2, width)) * 10.0 ** rng.integers(-20, 20, (3, 2, 1))).astype("f4")
    found = backend.to_host(order_statistic(backend.asarray(values), rank, backend))
    assert np.array_equal(found, np.sort(values)[..., rank])


def test_first_rise_skips_a_blip_unless_there_is_nothing_else(backend):
    powers = np.zeros((3, 100), np.float32)
    powers[:, 10:12] = powers[0, 30:40] = powers[0, 70:] = powers[1, 50:54] = 1
    found = first_rise(*(backend.asarray(a, np.float32) for a in (powers, [0.25] * 3, [6] * 3)), backend)
    assert backend.to_host(found).tolist() == [30, 50, 10]
