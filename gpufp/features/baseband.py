"""Small steps on batches of complex rows, which several families share. Frequencies are in cycles a sample."""

from functools import cache

import numpy as np

from gpufp.device import Array, Backend

_STRIDE = 32
_IMPULSE = 4.0
"""Times the mean magnitude. Gaussian noise passes it four times in a million samples."""
TINY = 1e-20


@cache
def fast_length(least: int) -> int:
    """The next length of the form 2^k or 3 * 2^k. Few shapes mean few cuFFT plans."""
    power = 1 << max(least - 1, 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= least else power


def power(rows: Array) -> Array:
    return rows.real**2 + rows.imag**2


def squared(rows: Array) -> Array:
    """CuPy takes a complex power through a logarithm, which is slower and less exact."""
    return rows * rows


def tones(frequencies: Array, first: float, length: int, backend: Backend) -> Array:
    """[row, sample] of exp(2 pi j f t) for t from `first`. Two short tables in double precision make each long row."""
    xp = backend.xp
    turns = 2j * np.pi * frequencies.astype(np.float64)[:, None]
    coarse = xp.exp(turns * (first + xp.arange(0, length, _STRIDE))).astype(np.complex64)
    fine = xp.exp(turns * xp.arange(_STRIDE)).astype(np.complex64)
    return (coarse[:, :, None] * fine[:, None, :]).reshape(len(turns), -1)[:, :length]


def analytic(rows: Array, backend: Backend) -> Array:
    """Complex rows as they are; real ones without their negative frequencies, at the same power."""
    if rows.dtype.kind == "c":
        return rows
    size = fast_length(rows.shape[1])
    return backend.fft.ifft(backend.fft.rfft(rows, size) * np.float32(2**0.5), size)[:, : rows.shape[1]]


def clip_magnitude(rows: Array, limits: Array, backend: Backend) -> Array:
    return rows * backend.xp.minimum(limits / (backend.xp.abs(rows) + TINY), 1)


def _impulse_limit(size: Array, backend: Backend) -> Array:
    # A single huge impulse inflates the mean, so the limit is taken again from the limited row.
    limited = backend.xp.minimum(size, _IMPULSE * size.mean(axis=1, keepdims=True))
    return _IMPULSE * limited.mean(axis=1, keepdims=True)


def _without_offset(rows: Array, backend: Backend) -> Array:
    """Real rows less the digitiser's own offset. Impulses move a plain mean, so it is mended from limited samples."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    for _ in range(2):
        limit = _impulse_limit(backend.xp.abs(rows), backend)
        rows -= clip_magnitude(rows, limit, backend).mean(axis=1, keepdims=True)
    return rows


def without_impulses(rows: Array, backend: Backend) -> Array:
    """Complex rows of unit power, in which no sample stands far above the rest."""
    xp = backend.xp
    rows = rows if rows.dtype.kind == "c" else _without_offset(rows, backend)
    size = xp.abs(rows)
    limit = _impulse_limit(size, backend)
    level = xp.sqrt((xp.minimum(size, limit) ** 2).mean(axis=1, keepdims=True)) + TINY
    return analytic(rows * (xp.minimum(limit / (size + TINY), 1) / level), backend)


def autocorrelation(rows: Array, lags: int, backend: Backend) -> Array:
    """[row, lag] means of x(t + lag) conj x(t), for lags from 0."""
    spectrum = power(backend.fft.fft(rows, fast_length(rows.shape[1] + lags)))
    return backend.fft.ifft(spectrum)[:, :lags] / rows.shape[1]


def lag_window(reach: int) -> np.ndarray:
    taper = np.hanning(reach + 2)
    window = np.correlate(taper, taper, "full")[reach + 1 :][:reach] / (taper @ taper)
    window[1:] *= 2
    return window.astype(np.float32)


def smooth_spectrum(lags: Array, reach: int, size: int, backend: Backend) -> Array:
    """Blackman and Tukey's estimate from the first `reach` lags. The window keeps it positive."""
    return backend.xp.maximum(backend.fft.fft(lags[:, :reach] * backend.constant(lag_window, reach), size).real, 0)


def peak_frequency(spectrum: Array, backend: Backend) -> tuple[Array, Array]:
    """The place, between bins, and the height of the highest peak of each row of powers in FFT order."""
    xp, size = backend.xp, spectrum.shape[1]
    top = spectrum.argmax(axis=1)
    around = xp.sqrt(xp.take_along_axis(spectrum, (top[:, None] + xp.arange(-1, 2)) % size, axis=1))
    before, at, after = around[:, 0], around[:, 1], around[:, 2]
    between = xp.clip(0.5 * (after - before) / xp.maximum(2 * at - before - after, TINY), -0.5, 0.5)
    return wrapped((top + between) / size), at**2


def wrapped(frequencies: Array) -> Array:
    return (frequencies + 0.5) % 1 - 0.5


def typical_turn(cycles: np.ndarray) -> float:
    """The median of host values that wrap round at half a cycle."""
    mean = np.angle(np.exp(2j * np.pi * cycles.astype(float)).sum()) / (2 * np.pi)
    return float(mean + np.median(wrapped(cycles - mean)))


def take_columns(values: Array, places: tuple[int, ...], backend: Backend) -> Array:
    """With no copy to the device, and no work if that is all of them."""
    is_all = places == tuple(range(values.shape[1]))
    return values if is_all else values.take(backend.constant(np.array, places, np.intp), axis=1)
