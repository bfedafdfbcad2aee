"""A burst's carrier, from the burst alone. Shifting a burst in frequency shifts the estimate by just as much."""

from typing import NamedTuple

import numpy as np

from gpufp.device import Array, Backend, Kernel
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
from gpufp.features.launching import launch_rows

_BLIND_CARRIER = Kernel("carrier", "blind_carrier")
_CENTRE_LAGS = 24
_LINE = 20.0
"""Times the mean of the spectrum around it: a line, where chance reaches about ten."""
_OFF_CENTRE, _LEAST_REACH = 0.8, 1 / 16
"""How far echoes may move the centre of the spectrum, in root mean square bandwidths."""


class BlindCarrier(NamedTuple):
    frequency: Array
    lags: Array
    """[row, lag] of the autocorrelation, without impulses."""


def blind_carrier(rows: Array, backend: Backend, lag_count: int = _CENTRE_LAGS) -> BlindCarrier:
    """The spectrum's centre, made exact where the fourth power shows a line near it, as for PSK, QAM and a tone."""
    (count, length), xp = rows.shape, backend.xp
    size = fast_length(2 * length)
    if backend.has_kernels:
        found = BlindCarrier(xp.empty(count, np.float32), xp.empty((count, lag_count), np.complex64))
        launch_rows(_BLIND_CARRIER, rows, length, 2 * size, backend, lag_count, *found)
        return found

    rows = without_impulses(rows, backend)
    lags = autocorrelation(rows, lag_count, backend)
    first = lags[:, : min(_CENTRE_LAGS, length // 2)]
    # The centre of the squared spectrum. Lag 0 also holds the noise, so lag 1 stands in for its size.
    turn = (first[:, 2:] * first[:, 1:-1].conj()).sum(axis=1) + lags[:, 1] * np.abs(lags[:, 1])
    centre = np.angle(turn) / (2 * np.pi)
    fall = np.clip(np.abs(lags[:, 2]) / (np.abs(lags[:, 1]) + TINY), 0.3, 1)
    bandwidth = np.sqrt(-np.log(fall) / 6) / np.pi

    centred = rows * tones(-centre, 0, length, backend)
    # The two tones of FSK are lines too, but lie a whole bandwidth from the centre.
    reach = np.maximum(4 * _OFF_CENTRE * bandwidth, _LEAST_REACH)
    is_near = np.abs(np.fft.fftfreq(size)).astype(np.float32) < reach[:, None]
    spectrum = power(backend.fft.fft(squared(squared(centred)) / (power(centred) + TINY), size)) * is_near
    line, height = peak_frequency(spectrum, backend)
    is_line = height > _LINE * min(1, length / 1024) ** 0.5 * spectrum.mean(axis=1) / (2 * reach)
    return BlindCarrier(wrapped(centre + np.where(is_line, line / 4, 0)).astype(np.float32), lags)


def without_carrier(rows: Array, backend: Backend) -> Array:
    return analytic(rows, backend) * tones(-blind_carrier(rows, backend).frequency, 0, rows.shape[1], backend)
