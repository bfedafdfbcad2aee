"""The `moments` family: statistics that need no fixed waveform."""

from itertools import pairwise

import numpy as np

from gpufp.device import Array, Backend
from gpufp.features.baseband import TINY, fast_length, power, smooth_spectrum, tones, without_impulses
from gpufp.features.blind_carrier import blind_carrier
from gpufp.features.family import Batch, Block, Family

LONGEST = 16384
"""Of a longer burst, this many samples from its middle are enough."""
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
        backend, xp = batch.backend, batch.backend.xp
        first = max(batch.rows.shape[1] - LONGEST, 0) // 2
        rows = batch.rows[:, first : first + LONGEST]
        carrier, lags = blind_carrier(rows, backend, _LAGS[-1] + 1)
        rows = without_impulses(rows, backend)
        centred = _band_limited(rows, lags, backend) * tones(-carrier, 0, rows.shape[1], backend)
        parts = [
            carrier[:, None],
            xp.stack(_statistics(centred, backend), axis=1),
            xp.abs(lags[:, list(_LAGS)]) / (xp.abs(lags[:, 1:2]) + 0.05),
            xp.log(xp.fft.fftshift(smooth_spectrum(lags, _BANDS // 2, _BANDS, backend), axes=1) + 1e-4),
            _cycles(centred, backend),
        ]
        return xp.concatenate(parts, axis=1).astype(np.float32)

    def row_bytes(self, length: int) -> int:
        return 128 * max(min(length, LONGEST), 256)


def _band_limited(rows: Array, lags: Array, backend: Backend) -> Array:
    """Rows of unit power without the noise outside their own band, which would swamp every higher moment."""
    xp, length = backend.xp, rows.shape[1]
    size = fast_length(max(length, _BANDS))
    spectrum = smooth_spectrum(lags, _BANDS, size, backend)
    weak = spectrum / (spectrum + spectrum.max(axis=1, keepdims=True) + TINY)
    limited = backend.fft.ifft(backend.fft.fft(rows, size) * weak**2)[:, :length]
    return limited / xp.sqrt(power(limited).mean(axis=1, keepdims=True) + TINY)


def _shape(values: Array, backend: Backend) -> list[Array]:
    deviations = values - values.mean(axis=1, keepdims=True)
    squares = deviations**2
    variance = squares.mean(axis=1) + 1e-8
    skewness, kurtosis = (squares * deviations).mean(axis=1) / variance**1.5, (squares**2).mean(axis=1) / variance**2
    return [backend.xp.log(variance) / 2, skewness, backend.xp.log(kurtosis + 1)]


def _statistics(rows: Array, backend: Backend) -> list[Array]:
    xp = backend.xp
    powers = power(rows)
    sizes = xp.sqrt(powers)
    phasors = rows / (sizes + 1e-6)
    coherences = []
    for step in _STEPS:
        step = min(step, rows.shape[1] // 2)
        turns = phasors[:, step:] * phasors[:, :-step].conj()
        coherences += [xp.abs(turns.mean(axis=1)), xp.abs((turns * turns).mean(axis=1))]
    frequency = xp.angle(rows[:, 1:] * rows[:, :-1].conj())

    squares = rows * rows
    m20, m42 = squares.mean(axis=1), (powers * powers).mean(axis=1)
    cumulants = [
        xp.abs(rows.mean(axis=1)),
        xp.abs(m20),
        xp.abs((squares * squares).mean(axis=1) - 3 * m20 * m20),
        xp.abs((squares * powers).mean(axis=1) - 3 * m20),
        m42 - power(m20) - 2,
        (powers * powers * powers).mean(axis=1) - 9 * m42 + 12,
    ]
    return [*_shape(sizes, backend), *coherences, *_shape(frequency, backend), *cumulants]


def _cycles(rows: Array, backend: Backend) -> Array:
    """The strongest rhythm, such as the symbol rate, in each quarter octave from half the sample rate down."""
    xp, length = backend.xp, rows.shape[1]
    size = fast_length(max(2 * length, 1024))
    strength: Array = 0
    for step in (0, 4, 12):
        step = min(step, length // 2)
        product = (rows[:, step:] * rows[:, : length - step].conj()).real
        strength += power(backend.fft.rfft(product - product.mean(axis=1, keepdims=True), size))
    # Borders fall between the quarter octaves, so a period of 2^k samples lies in the middle of a band.
    borders = np.minimum(size / 2 * 2 ** ((0.5 - np.arange(_CYCLES + 1)) / 4), size // 2).round().astype(int)
    peaks = [strength[:, low : high + 1].max(axis=1) for high, low in pairwise(borders)]
    return xp.log(xp.stack(peaks, axis=1) / length**2 + 1e-9)
