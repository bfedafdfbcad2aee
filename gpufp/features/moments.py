"""The `moments` family: statistics that need no fixed waveform."""

from itertools import pairwise

import numpy as np

from gpufp.device import CPU, Array, Kernel
from gpufp.features.baseband import TINY, fast_length, lag_window, power, smooth_spectrum, tones, without_impulses
from gpufp.features.blind_carrier import blind_carrier
from gpufp.features.family import Batch, Block, Family
from gpufp.features.launching import launch_rows

LONGEST = 16384
"""Of a longer burst, this many samples from its middle are enough."""
_MOMENTS = Kernel("moments", "moments")
_LAGS = (1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64)
_STEPS = (1, 4, 16)
_BANDS = 32
_CYCLES = 28
_SHAPE = ("spread", "skewness", "kurtosis")

STATISTICS = (
    *(f"amplitude_{name}" for name in _SHAPE),
    *(f"phase_step_{step}_{name}" for step in _STEPS for name in ("coherence", "double_coherence")),
    *(f"frequency_{name}" for name in _SHAPE),
    *("cumulant_10", "cumulant_20", "cumulant_40", "cumulant_41", "cumulant_42", "cumulant_63"),
)
AUTOCORRELATION = tuple(f"autocorrelation_{lag:02}" for lag in _LAGS)
SPECTRUM = tuple(f"spectrum_{band:02}" for band in range(_BANDS))
CYCLES = tuple(f"cycle_{band:02}" for band in range(_CYCLES))


class Moments(Family):
    name = "moments"

    def blocks(self) -> dict[str, Block]:
        return {
            "carrier": Block(["carrier_estimate"], "carrier", coloured=False, biased=False),
            "statistics": Block(STATISTICS, carries_carrier=False),
            "autocorrelation": Block(AUTOCORRELATION, carries_carrier=False),
            "spectrum": Block(SPECTRUM),
            "cycles": Block(CYCLES, carries_carrier=False),
        }

    def compute(self, batch: Batch) -> Array:
        backend, first = batch.backend, max(batch.rows.shape[1] - LONGEST, 0) // 2
        rows = batch.rows[:, first : first + LONGEST]
        carrier, lags = blind_carrier(rows, backend, _LAGS[-1] + 1)
        if not backend.has_kernels:
            return _moments(without_impulses(rows, backend), carrier, lags)
        values, length = backend.xp.empty((len(rows), len(self.names())), np.float32), rows.shape[1]
        size, long_size = _sizes(length)
        windows = (backend.constant(lag_window, reach) for reach in (_BANDS // 2, _BANDS))
        tables = backend.constant(np.array, _LAGS, np.int32), *windows, backend.constant(_borders, long_size)
        cells = length + 2 * long_size + long_size // 4 + 1
        launch_rows(_MOMENTS, rows, length, cells, backend, carrier, lags, *tables, size, long_size, values)
        return values

    def row_bytes(self, length: int) -> int:
        return 128 * max(min(length, LONGEST), 256)


def _sizes(length: int) -> tuple[int, int]:
    """Of the transforms that filter a row, and of those that find its rhythms."""
    return fast_length(max(length, _BANDS)), fast_length(max(2 * length, 1024))


def _borders(size: int) -> np.ndarray:
    """Between the quarter octaves, so that a period of 2^k samples lies in the middle of a band."""
    return np.minimum(size / 2 * 2 ** ((0.5 - np.arange(_CYCLES + 1)) / 4), size // 2).round().astype(np.int32)


def _moments(rows: np.ndarray, carrier: np.ndarray, lags: np.ndarray) -> np.ndarray:
    centred = _band_limited(rows, lags) * tones(-carrier, 0, rows.shape[1], CPU)
    parts = [
        carrier[:, None],
        np.stack(_statistics(centred), axis=1),
        np.abs(lags[:, list(_LAGS)]) / (np.abs(lags[:, 1:2]) + 0.05),
        np.log(np.fft.fftshift(smooth_spectrum(lags, _BANDS // 2, _BANDS, CPU), axes=1) + 1e-4),
        _cycles(centred),
    ]
    return np.concatenate(parts, axis=1).astype(np.float32)


def _band_limited(rows: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Rows of unit power without the noise outside their own band, which would swamp every higher moment."""
    length = rows.shape[1]
    size = _sizes(length)[0]
    spectrum = smooth_spectrum(lags, _BANDS, size, CPU)
    weak = spectrum / (spectrum + spectrum.max(axis=1, keepdims=True) + TINY)
    limited = CPU.fft.ifft(CPU.fft.fft(rows, size) * weak**2)[:, :length]
    return limited / np.sqrt(power(limited).mean(axis=1, keepdims=True) + TINY)


def _shape(values: np.ndarray) -> list[np.ndarray]:
    deviations = values - values.mean(axis=1, keepdims=True)
    squares = deviations**2
    variance = squares.mean(axis=1) + 1e-8
    skewness, kurtosis = (squares * deviations).mean(axis=1) / variance**1.5, (squares**2).mean(axis=1) / variance**2
    return [np.log(variance) / 2, skewness, np.log(kurtosis + 1)]


def _statistics(rows: np.ndarray) -> list[np.ndarray]:
    powers = power(rows)
    sizes = np.sqrt(powers)
    phasors = rows / (sizes + 1e-6)
    coherences = []
    for step in _STEPS:
        step = min(step, rows.shape[1] // 2)
        turns = phasors[:, step:] * phasors[:, :-step].conj()
        coherences += [np.abs(turns.mean(axis=1)), np.abs((turns * turns).mean(axis=1))]
    frequency = np.angle(rows[:, 1:] * rows[:, :-1].conj())

    squares = rows * rows
    m20, m42 = squares.mean(axis=1), (powers * powers).mean(axis=1)
    cumulants = [
        np.abs(rows.mean(axis=1)),
        np.abs(m20),
        np.abs((squares * squares).mean(axis=1) - 3 * m20 * m20),
        np.abs((squares * powers).mean(axis=1) - 3 * m20),
        m42 - power(m20) - 2,
        (powers * powers * powers).mean(axis=1) - 9 * m42 + 12,
    ]
    return [*_shape(sizes), *coherences, *_shape(frequency), *cumulants]


def _cycles(rows: np.ndarray) -> np.ndarray:
    """The strongest rhythm, such as the symbol rate, in each quarter octave from half the sample rate down."""
    length = rows.shape[1]
    size = _sizes(length)[1]
    strength = np.zeros((len(rows), size // 2 + 1), np.float32)
    for step in (0, 4, 12):
        step = min(step, length // 2)
        product = (rows[:, step:] * rows[:, : length - step].conj()).real
        strength += power(CPU.fft.rfft(product - product.mean(axis=1, keepdims=True), size))
    peaks = [strength[:, low : high + 1].max(axis=1) for high, low in pairwise(_borders(size))]
    return np.log(np.stack(peaks, axis=1) / length**2 + 1e-9)
