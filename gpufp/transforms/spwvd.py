"""The smoothed pseudo Wigner-Ville distribution."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.device import Array, Backend, Kernel, select_backend
from gpufp.errors import check_whole
from gpufp.transforms.segments import transform_at_any_gain

MAX_SIDE = 2048

_SPWVD = Kernel("spwvd", "spwvd")
_LAGS_PER_THREAD = 13
_THREADS = 160
_MOST_BINS_IN_BLOCK = 256
_FIRST_PASS_POINTS = 16
_MOST_STAGED_SAMPLES = 2816
# The NumPy form makes about this many products at a time: few enough to stay in the cache, and enough
# that threads seldom wait for each other between calls.
_PRODUCTS_IN_CACHE = 1 << 18


@dataclass(frozen=True, eq=False)
class Windows:
    """Where and how a signal of `length` samples is smoothed. Both windows are symmetric and of odd length.

    The instants ascend, and each one's time window reaches at least to the sample before the next.
    """

    length: int
    instants: np.ndarray
    bins: int
    time_window: np.ndarray
    lag_window: np.ndarray
    centred: bool = False
    """Whether zero frequency is the middle bin, and not the first."""

    @property
    def half(self) -> int:
        return len(self.time_window) // 2

    @property
    def lags(self) -> int:
        return self.bins // 2 + 1

    @cached_property
    def weights(self) -> np.ndarray:
        """[instant, lag]: the lag window, over the part of the time window whose products lie inside the signal."""
        lags, middle = np.arange(self.lags), len(self.lag_window) // 2
        taper = np.zeros(self.lags)
        used = min(middle, (self.bins - 1) // 2) + 1
        taper[:used] = self.lag_window[middle : middle + used] / self.lag_window[middle]
        if self.centred and self.bins % 2 == 0:
            taper[1::2] *= -1
        running = np.concatenate([[0], np.cumsum(self.time_window)])
        window_start = self.instants[:, None] - self.half
        first, end = ((edge - window_start).clip(0, len(self.time_window)) for edge in (lags, self.length - lags))
        mass = running[end] - running[first]
        return np.divide(taper, mass, out=np.zeros_like(mass), where=mass > 0).astype(np.float32)


@lru_cache(maxsize=4)
def _stretches(windows: Windows, size: int) -> list[tuple[slice, slice, np.ndarray]]:
    """The signal in stretches of `size`: their samples, the instants whose windows touch them, and those windows."""
    starts = np.arange(0, windows.length, size)
    firsts, ends = windows.instants.searchsorted([starts - windows.half, starts + size + windows.half])
    shifted = sliding_window_view(np.pad(windows.time_window.astype(np.float32), size), size)
    stretches = []
    for start, first, end in zip(starts.tolist(), firsts.tolist(), ends.tolist(), strict=True):
        window = shifted[start + size + windows.half - windows.instants[first:end], : windows.length - start]
        stretches.append((slice(start, start + size), slice(first, end), window))
    return stretches


@lru_cache(maxsize=16)
def default_windows(length: int, times: int, bins: int, centred: bool) -> Windows:
    """Evenly spaced instants. The time window grows with the hop, so that every sample counts."""
    instants = (2 * np.arange(times) + 1) * length // (2 * times)
    hop = -(-length // times)
    return Windows(length, instants, bins, np.hamming(2 * hop + 1), np.hamming(bins - 1 + bins % 2), centred)


def _half_band_response(length: int, is_complex: bool) -> np.ndarray:
    """Gains on the spectrum. For complex input, on two copies of it, of which the outer quarters are kept."""
    gains = np.zeros(length)
    gains[: (length + 1) // 2] = 1
    if length % 2 == 0:
        gains[length // 2] = 0.5
    if is_complex:
        return (np.stack([gains, 1 - gains]) / length).astype(np.float32)
    gains[0] = 0.5
    return (2 * gains[None] / length).astype(np.float32)


def half_band(rows: Array, backend: Backend) -> Array:
    """Complex rows interpolated twofold, or real rows made analytic, so that the distribution does not alias."""
    count, length = rows.shape
    response = backend.constant(_half_band_response, length, rows.dtype.kind == "c")
    # CuPy copies a view before an FFT, so the spectrum is written into an array of the final shape.
    spectrum = backend.xp.empty((count, response.size), np.complex64)
    backend.xp.multiply(backend.fft.fft(rows)[:, None], response, out=spectrum.reshape(count, *response.shape))
    return backend.fft.ifft(spectrum, norm="forward", overwrite_x=True)


def _instants(windows: Windows) -> np.ndarray:
    return windows.instants.astype(np.int32)


def _window_halves(windows: Windows) -> np.ndarray:
    is_falling = np.arange(-windows.half - 1, windows.half + 1) >= 0
    return (np.pad(windows.time_window, (1, 0)) * [is_falling, ~is_falling]).astype(np.float32)


def _padded_weights(windows: Windows) -> np.ndarray:
    return np.pad(windows.weights, ((0, 0), (0, -windows.lags % _LAGS_PER_THREAD)))


def _turns(bins: int) -> np.ndarray:
    """The twiddle factors between the two passes of the kernel's transform."""
    first = min(bins, _FIRST_PASS_POINTS)
    return np.exp(2j * np.pi * np.outer(range(first), range(bins // first)) / bins).astype(np.complex64)


def _distribution_kernel(z: Array, windows: Windows, backend: Backend) -> Array:
    count, times, bins = len(z), len(windows.instants), windows.bins
    tiles = -(-windows.lags // _LAGS_PER_THREAD)
    rows = min(32, _THREADS // tiles // 2 * 2)
    span = (rows + 1) * (windows.half + 1) + 2 * tiles * _LAGS_PER_THREAD
    is_staged, transforms = span <= _MOST_STAGED_SAMPLES, bins <= _MOST_BINS_IN_BLOCK and bins.bit_count() == 1
    between_passes = rows // 2 * (bins + -(-bins // _FIRST_PASS_POINTS))
    width, dtype = (bins, np.float32) if transforms else (windows.lags, np.complex64)
    out = backend.xp.empty((count, times, width), dtype)
    backend.launch(
        _SPWVD.specialised(BINS=bins, ROWS=rows, TRANSFORMS=transforms, STAGED=is_staged),
        count * -(-times // rows),
        -(-rows * tiles // 32) * 32,
        *(z, windows.length, backend.constant(_instants, windows), times),
        *(backend.constant(_window_halves, windows), windows.half, backend.constant(_padded_weights, windows)),
        *(backend.constant(_turns, bins), out.view(np.float32)),
        shared=8 * max(span * is_staged, between_passes * transforms),
    )
    return out if transforms else _to_frequency(out, windows, backend)


def _lag_products_numpy(z: np.ndarray, windows: Windows) -> np.ndarray:
    # With the batch innermost, the products of one instant at every lag are one long contiguous run.
    count, lags, times = len(z), windows.lags, len(windows.instants)
    padded = np.zeros((2, windows.length + lags - 1, count), np.complex64)
    np.conjugate(z.T, out=padded[0, : windows.length])
    padded[1, : windows.length] = z.T[::-1]
    later, earlier = (sliding_window_view(part, lags, axis=0).transpose(0, 2, 1) for part in padded)
    earlier = earlier[::-1]

    sums = np.zeros((times, lags * count * 2), np.float32)
    # A short stretch meets few windows, which saves arithmetic. With few rows, a long one saves calls.
    longest = min(max(2 * windows.half, 16 if count >= 8 else 128), 1024)
    lags_at_once = max(1, _PRODUCTS_IN_CACHE // (longest * count))
    lags_at_once = -(-lags // max(1, round(lags / lags_at_once)))
    for first in range(0, lags, lags_at_once):
        some = slice(first, first + lags_at_once)
        their_sums = sums[:, first * count * 2 : some.stop * count * 2]
        their_later, their_earlier = later[:, some], earlier[:, some]
        buffer = np.empty((longest, *their_later.shape[1:]), np.complex64)
        as_floats = buffer.view(np.float32).reshape(longest, their_sums.shape[1])
        for samples, instants, window in _stretches(windows, longest):
            size = window.shape[1]
            np.multiply(their_later[samples], their_earlier[samples], out=buffer[:size])
            their_sums[instants] += window @ as_floats[:size]
    by_lag = sums.reshape(times, lags, count * 2)
    by_lag *= windows.weights[:, :, None]
    return by_lag.view(np.complex64).transpose(2, 0, 1)


def _to_frequency(products: Array, windows: Windows, backend: Backend) -> Array:
    """Maps from smoothed lag products [row, instant, lag], which are used up."""
    maps = backend.fft.irfft(products, windows.bins, norm="forward", overwrite_x=True)
    # With an even number of bins, the weights' signs have done the shift.
    return backend.asarray(backend.fft.fftshift(maps, axes=-1) if windows.centred and windows.bins % 2 else maps)


def distribution(z: Array, windows: Windows, backend: Backend) -> Array:
    """Maps [row, instant, bin] of complex64 half-band rows."""
    if backend.has_kernels:
        return _distribution_kernel(z, windows, backend)
    return _to_frequency(_lag_products_numpy(z, windows), windows, backend)


def maps_of(rows: Array, times: int, bins: int, backend: Backend) -> Array:
    z = half_band(rows, backend)
    windows = default_windows(z.shape[1], times, bins, rows.dtype.kind == "c")
    return distribution(z, windows, backend)


def map_bytes(length: int, times: int, bins: int) -> int:
    """Working memory for one row."""
    return 64 * length + 12 * times * bins


def check_map_size(times: int, bins: int) -> None:
    check_whole("times", times, 1, MAX_SIDE)
    check_whole("bins", bins, 2, MAX_SIDE)


def spwvd(x: Any, times: int = 128, bins: int = 128, *, device: str = "auto") -> Array:
    """The smoothed pseudo Wigner-Ville distribution of `x` [..., samples], as [..., time, frequency].

    Frequency ascends over [-fs/2, fs/2) for complex input and [0, fs/2) for real input. A segment that is not
    finite gives a map of NaN.

    >>> tone = np.exp(2j * np.pi * 0.25 * np.arange(1024))
    >>> int(spwvd(tone, device="cpu")[64].argmax())
    96
    """
    check_map_size(times, bins)
    times, bins, backend = int(times), int(bins), select_backend(device)
    return transform_at_any_gain(
        lambda unit: maps_of(unit, times, bins, backend), 2, x, backend, lambda length: map_bytes(length, times, bins)
    )
