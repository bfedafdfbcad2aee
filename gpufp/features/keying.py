"""Finds the pulses of on-off keying, and measures what does not depend on the bits that they spell."""

from typing import NamedTuple

import numpy as np

from gpufp.device import Array, Backend
from gpufp.features.baseband import TINY, analytic, wrapped

LONGEST = 16384
_MOST_PULSES = 32
_SMOOTHING = 4
_LEAST_WIDTH = 6
_LEAST_SHARE = 0.8
_CONTRAST, _COHERENCE = 0.35, 0.8
"""A keyed burst's gaps hold less than this share of its amplitude, and its pulses are this much like one tone."""
_MOST_DUTY = 0.85
"""The nulls of phase keying leave more than this."""
_SAME_LENGTH = 1.2
"""Pulses or periods up to this many times the shortest are the same symbol."""
_PERIODS = 6
"""Fewer may lack the shortest symbol, which would let the bits show."""


class Keying(NamedTuple):
    """For each row. Times are in samples and frequencies in cycles a sample. NaN where there are too few pulses."""

    is_keyed: Array
    carrier: Array
    carrier_variance: Array
    noise: Array
    """The power in the gaps, where that of the pulses is 1."""
    width: Array
    """Of the shortest kind of pulse."""
    period: Array
    """The shortest kind of time from one rise to the next."""
    chirp: Array
    """The frequency in the first half of `width`, less that in the second."""
    warming: Array
    """The frequency of the first pulse, less that of the next three."""


def _running(values: Array, backend: Backend) -> Array:
    """Column k is the sum of the first k values."""
    sums = backend.xp.zeros((len(values), values.shape[1] + 1), values.dtype)
    sums[:, 1:] = values.cumsum(axis=1)
    return sums


def _mean(values: Array, weights: Array) -> Array:
    return (values * weights).sum(axis=1) / (weights.sum(axis=1) + TINY)


def _edges(level: Array, backend: Backend) -> tuple[Array, Array, Array]:
    """[row, pulse] instants at which `level` rises through 0 and falls again, and which of those pulses are whole."""
    xp, (count, length) = backend.xp, level.shape
    is_on = level > 0
    rises, falls = is_on[:, 1:] & ~is_on[:, :-1], is_on[:, :-1] & ~is_on[:, 1:]
    number = rises.cumsum(axis=1, dtype=np.int32)
    places, instants = xp.zeros((2, count, _MOST_PULSES + 2), np.int32), []
    for is_edge, table in zip((rises, falls), places, strict=True):
        table[xp.arange(count)[:, None], xp.minimum(number, _MOST_PULSES + 1) * is_edge] = xp.arange(length - 1)
        before, after = (xp.take_along_axis(level, table[:, 1:-1] + step, axis=1) for step in (0, 1))
        instants.append(table[:, 1:-1] + xp.clip(before / (before - after + TINY), 0, 1).astype(np.float64))
    return instants[0], instants[1], instants[1] - instants[0] >= _LEAST_WIDTH


def _shortest(lengths: Array, is_valid: Array, backend: Backend) -> Array:
    """The mean of the shortest kind that occurs twice, so that one broken pulse changes nothing. Else the shortest."""
    xp = backend.xp
    lengths = xp.where(is_valid, lengths, 1e9)
    is_alike = (lengths[:, None] <= _SAME_LENGTH * lengths[..., None]) & (lengths[:, None] >= lengths[..., None])
    rank = lengths + 1e6 * (is_alike.sum(axis=2) < 2)
    least = xp.take_along_axis(lengths, rank.argmin(axis=1)[:, None], axis=1)
    return _mean(lengths, is_valid & (lengths >= least) & (lengths <= _SAME_LENGTH * least))


def measure_keying(rows: Array, backend: Backend) -> Keying:
    xp = backend.xp
    rows = analytic(rows[:, :LONGEST], backend)
    size, length = xp.abs(rows), rows.shape[1]
    sums = _running(size, backend)
    envelope = (sums[:, _SMOOTHING:] - sums[:, :-_SMOOTHING]) / _SMOOTHING
    threshold = (envelope.mean(axis=1) + envelope.max(axis=1)) / 2
    for _ in range(3):
        is_on = envelope > threshold[:, None]
        low, high = _mean(envelope, ~is_on), _mean(envelope, is_on)
        threshold = (low + high) / 2
    rises, falls, is_whole = _edges(envelope - threshold[:, None], backend)
    pulses, width = is_whole.sum(axis=1), _shortest(falls - rises, is_whole, backend)
    period = _shortest(rises[:, 1:] - rises[:, :-1], is_whole[:, 1:] & is_whole[:, :-1], backend)

    # Every pulse is read over the shortest one's width, since a long pulse, which is a bit, drifts further.
    first = rises + _SMOOTHING / 2 + width[:, None] / 16
    lag = xp.maximum(width / 4, 1).astype(np.int32)[:, None]
    span = xp.maximum(width[:, None] * 7 / 8 - lag, 2)
    bounds = [xp.clip(first + share * span, 0, length - 1).astype(np.int32) for share in (0, 0.5, 1)]

    def halves(products: Array) -> Array:
        """[half, row, pulse] sums."""
        running = _running(products, backend)
        start, middle, end = (xp.take_along_axis(running, bound, axis=1) * is_whole for bound in bounds)
        return xp.stack([middle - start, end - middle])

    later = xp.take_along_axis(rows, xp.minimum(xp.arange(length, dtype=np.int32) + lag, length - 1), axis=1)
    early, late = halves(later * rows.conj())
    turns, lag = early + late, lag[:, 0]
    # From all that is on, so that a row without a whole pulse has a carrier too.
    steps = (rows[:, 1:] * rows[:, :-1].conj())[:, 1 : 1 + is_on.shape[1]]
    rough = xp.angle((steps * is_on).sum(axis=1)) / (2 * np.pi)
    carrier = wrapped(rough + (pulses > 0) * wrapped(xp.angle(turns.sum(axis=1)) / (2 * np.pi) - rough * lag) / lag)
    coherence = xp.abs(turns.sum(axis=1)) / (halves(size**2).sum(axis=(0, 2)) + TINY)

    def difference(one: Array, other: Array) -> Array:
        return xp.angle(one.sum(axis=1) * other.sum(axis=1).conj()) / (2 * np.pi * lag)

    noise = 4 / np.pi * low**2 / (high**2 + TINY)
    variance = noise / (xp.maximum(pulses, 1) * lag * (2 * np.pi * span[:, 0]) ** 2)
    duty = ((falls - rises) * is_whole).sum(axis=1) / (falls.max(axis=1) - rises[:, 0] + TINY)
    is_keyed = (low < _CONTRAST * high) & (coherence > _COHERENCE) & ((pulses == 1) | (duty < _MOST_DUTY))
    measures = (
        xp.where(pulses > 0, width, np.nan),
        xp.where(pulses > _PERIODS, period, np.nan),
        xp.where(pulses > 0, difference(early, late), np.nan),
        xp.where((pulses > 1) & is_whole[:, 0], difference(turns[:, :1], turns[:, 1:4]), np.nan),
    )
    return Keying(is_keyed, carrier, variance, noise, *measures)


def row_bytes(length: int) -> int:
    return 96 * min(length, LONGEST) + 16 * _MOST_PULSES**2


def are_keyed(keying: Keying) -> bool:
    return bool(keying.is_keyed.mean() >= _LEAST_SHARE)
