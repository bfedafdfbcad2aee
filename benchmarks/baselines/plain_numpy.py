"""A segment at a time, vectorised within it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as sliding

from tests.support import definitions

SAMPLES, TIMES, BINS, HOP = 1024, 128, 128, 16


def windows() -> tuple[np.ndarray, np.ndarray]:
    """The time window, and [instant, lag] weights: the lag window over the time window's mass in range."""
    time_window, lag_window = np.hamming(2 * HOP + 1), np.hamming(BINS - 1)[BINS // 2 - 1 :]
    place = (np.arange(TIMES) * HOP + HOP // 2)[:, None, None] + np.arange(-HOP, HOP + 1)
    lag = np.arange(BINS // 2)[:, None]
    mass = (time_window * ((place >= lag) & (place + lag < 2 * SAMPLES))).sum(-1)
    return time_window, np.divide(lag_window, mass, out=np.zeros_like(mass), where=mass > 0)


_TIME_WINDOW, _WEIGHTS = windows()


def slice_entropy(unit: np.ndarray) -> float:
    frames = sliding(definitions.floc(unit, 0.5), 128)[::64]
    spectra = np.fft.fft(frames - frames.mean(1, keepdims=True))
    matrix = sum(np.outer(s, s) * sliding(np.tile(s.conj(), 2), 128)[:128] for s in spectra)
    return definitions.diagonal_slice_entropy(matrix)


def entropies(x: np.ndarray) -> tuple[float, float, float]:
    unit = definitions.normalise(x)
    around = sliding(np.pad(definitions.half_band(unit), (71, 72)), 127)
    products = around[:, 63:] * around[:, 63::-1].conj()
    lags = sliding(products, 33, axis=0)[::HOP] @ _TIME_WINDOW * _WEIGHTS
    clean = definitions.kmeans_denoise(np.fft.hfft(lags, BINS))
    return definitions.singular_value_entropy(clean), slice_entropy(unit), definitions.marginal_entropy(clean)
