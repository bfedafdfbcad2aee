"""A capture's power over time and frequency, in as many cells as a picture has room for."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.batching import in_threads
from gpufp.device import CPU, cpu_count, to_host

COLUMNS = 1200
MOST_READ = 1 << 26
"""Samples. Of a longer stretch, each column shows only its middle."""
_AVERAGED = 16


class Waterfall(NamedTuple):
    decibels: np.ndarray
    """[column, frequency], in which a tone of amplitude 1 is 0 dB. NaN where there is no power."""
    low: float
    high: float
    """The outer edges of the bins, in cycles a sample."""
    share_read: float


def waterfall(x: Any, start: int, stop: int) -> Waterfall:
    """A column holds the peak of short averages, so that a brief burst is not averaged away."""
    length = stop - start
    bins = 512 if length >= 1 << 22 else min(1 << length.bit_length() // 2 + 1, 256, 1 << length.bit_length() - 1)
    is_complex, taper = np.iscomplexobj(to_host(x[start : start + 1])), np.hanning(bins + 2)[1:-1]
    taper = (taper / taper.sum()).astype(np.float32)
    columns, hop = min(COLUMNS, length), bins // 2
    covered = min(-(-length // columns), MOST_READ // columns)
    size = min(-(-covered // hop) * hop + hop, length)
    size = max(size, bins)

    def column(place: int) -> np.ndarray:
        middle = start + (2 * place + 1) * length // (2 * columns)
        first = min(max(middle - size // 2, start), stop - size)
        samples = to_host(x[first : first + size])
        frames = sliding_window_view(np.where(np.isfinite(samples), samples, 0), bins)[::hop] * taper
        spectra = CPU.fft.fft(frames) if is_complex else 2 * CPU.fft.rfft(frames)
        groups = np.linspace(0, len(frames), -(-len(frames) // _AVERAGED) + 1).astype(int)
        sums = np.add.reduceat(np.square(np.abs(spectra), dtype=float), groups[:-1])
        return (sums / np.diff(groups)[:, None]).max(axis=0)

    power = np.array(list(in_threads(column, range(columns), cpu_count() if size > 8192 else 1)))
    power = np.fft.fftshift(power, axes=1) if is_complex else power
    low = -0.5 * is_complex - 0.5 / bins
    decibels = 10 * np.log10(np.where(power > 0, power, np.nan))
    return Waterfall(decibels, low, low + power.shape[1] / bins, min(covered * columns / length, 1))
