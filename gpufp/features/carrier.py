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
    tones,
    without_impulses,
    wrapped,
)

_LAGS = 24
_LINE = 30.0
"""Times the mean of the spectrum around it: a line, where chance reaches about ten."""
_NEAR = 1 / 16


def spectrum_centre(rows: Array, backend: Backend) -> Array:
    """The centre of the squared, smoothed spectrum, which white noise hardly moves."""
    lags = autocorrelation(rows, min(_LAGS, rows.shape[1] // 2), backend)
    # Lag 0 also holds the noise, so lag 1 stands in for its size.
    turn = (lags[:, 2:] * lags[:, 1:-1].conj()).sum(axis=1) + lags[:, 1] * backend.xp.abs(lags[:, 1])
    return backend.xp.angle(turn) / (2 * np.pi)


def estimate_carrier(rows: Array, backend: Backend) -> Array:
    """The spectrum's centre, made exact where the fourth power shows a line there, as for PSK, QAM and a tone."""
    xp, length = backend.xp, rows.shape[1]
    centre = spectrum_centre(rows, backend)
    centred = rows * tones(-centre, 0, length, backend)
    size = fast_length(2 * length)
    squares = centred**2
    near = backend.asarray(np.abs(np.fft.fftfreq(size)) < _NEAR)
    spectrum = power(backend.fft.fft(squares**2 / (power(centred) + TINY), size)) * near
    line, height = peak_frequency(spectrum, backend)
    is_line = height > _LINE * spectrum.mean(axis=1) / (2 * _NEAR) * min(1, length / 1024) ** 0.5
    return wrapped(centre + xp.where(is_line, line / 4, 0))


def without_carrier(rows: Array, backend: Backend) -> Array:
    carrier = estimate_carrier(without_impulses(rows, backend), backend)
    return analytic(rows, backend) * tones(-carrier, 0, rows.shape[1], backend)
