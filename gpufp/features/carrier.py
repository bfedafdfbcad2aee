"""A burst's carrier, from the burst alone. Shifting a burst in frequency shifts the estimate by just as much."""

import numpy as np

from gpufp.device import Array, Backend
from gpufp.features.baseband import (
    TINY,
    analytic,
    autocorrelation,
    fast_length,
    peak_frequency,
    power,
    squared,
    tones,
    without_impulses,
    wrapped,
)
from gpufp.features.family import Batch, Block, Family

_LAGS = 24
_LINE = 20.0
"""Times the mean of the spectrum around it: a line, where chance reaches about ten."""
_OFF_CENTRE, _LEAST_REACH = 0.8, 1 / 16
"""How far echoes may move the centre of the spectrum, in root mean square bandwidths."""


def estimate_carrier(rows: Array, backend: Backend) -> Array:
    """The spectrum's centre, made exact where the fourth power shows a line near it, as for PSK, QAM and a tone."""
    xp, length = backend.xp, rows.shape[1]
    lags = autocorrelation(rows, min(_LAGS, length // 2), backend)
    # The centre of the squared spectrum. Lag 0 also holds the noise, so lag 1 stands in for its size.
    turn = (lags[:, 2:] * lags[:, 1:-1].conj()).sum(axis=1) + lags[:, 1] * xp.abs(lags[:, 1])
    centre = xp.angle(turn) / (2 * np.pi)
    fall = xp.clip(xp.abs(lags[:, 2]) / (xp.abs(lags[:, 1]) + TINY), 0.3, 1)
    bandwidth = xp.sqrt(-xp.log(fall) / 6) / np.pi

    centred, size = rows * tones(-centre, 0, length, backend), fast_length(2 * length)
    # The two tones of FSK are lines too, but lie a whole bandwidth from the centre.
    reach = xp.maximum(4 * _OFF_CENTRE * bandwidth, _LEAST_REACH)
    is_near = backend.asarray(np.abs(np.fft.fftfreq(size)), np.float32) < reach[:, None]
    spectrum = power(backend.fft.fft(squared(squared(centred)) / (power(centred) + TINY), size)) * is_near
    line, height = peak_frequency(spectrum, backend)
    is_line = height > _LINE * min(1, length / 1024) ** 0.5 * spectrum.mean(axis=1) / (2 * reach)
    return wrapped(centre + xp.where(is_line, line / 4, 0))


def without_carrier(rows: Array, backend: Backend) -> Array:
    carrier = estimate_carrier(without_impulses(rows, backend), backend)
    return analytic(rows, backend) * tones(-carrier, 0, rows.shape[1], backend)


class Carrier(Family):
    """The carrier in cycles a sample from the row's zero, the variance that noise gives it, and the SNR a sample."""

    name = "carrier"
    learns = True

    def blocks(self) -> dict[str, Block]:
        return {
            "carrier": Block(["carrier_frequency"], "carrier", coloured=False, biased=False),
            "conditions": Block(["carrier_variance", "snr_db"], "condition"),
        }

    def compute(self, batch: Batch) -> Array:
        backend, xp = batch.backend, batch.backend.xp
        rows = without_impulses(batch.rows, backend)
        signal = xp.clip(xp.abs(autocorrelation(rows, 2, backend)[:, 1]), 1e-3, 0.999)
        snr = signal / (1 - signal)
        variance = 6 / (snr * (2 * np.pi) ** 2 * float(rows.shape[1]) ** 3)
        return xp.stack([estimate_carrier(rows, backend), variance, 10 * xp.log10(snr)], axis=1).astype(np.float32)
