"""Finds the pulses of on-off keying, and measures what does not depend on the bits that they spell."""

from typing import NamedTuple

import numpy as np

from gpufp.device import CPU, Array, Backend, Kernel
from gpufp.features.baseband import TINY, analytic, power, tones, wrapped
from gpufp.features.launching import launch_rows

LONGEST = 16384
_KEYING = Kernel("keying", "measure_keying")
_MOST_PULSES = 32
SMOOTHINGS = (6, 2)
"""Samples that may be summed at the carrier, to lift pulses out of the noise. Short pulses need the smaller."""
_SHORTEST, _SHORT_LAG = 3, 6
_ROUNDS = 3
_MOST_NOISE, _MOST_RIPPLE, _LEAST_COHERENCE = 0.5, 0.04, 0.8
"""Keyed pulses stand out, are flat, and are one tone."""
_LEAST_GAP, _MOST_IN_GAP = 0.5, 0.35
"""Shares of a pulse's length and of its power. Phase keying has mere dips."""
_LONGEST_LAG = 64
_SAME_LENGTH = 1.2
"""Pulses or periods up to this many times the shortest are the same symbol."""
_PERIODS = 6
"""Fewer may lack the shortest symbol, which would let the bits show."""


class Keying(NamedTuple):
    """For each row. Times are in samples and frequencies in cycles a sample. NaN where there are too few pulses."""

    is_keyed: Array
    """1 or 0."""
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


def measure_keying(rows: Array, smoothing: int, backend: Backend) -> Keying:
    rows = analytic(rows[:, :LONGEST], backend)
    if not backend.has_kernels:
        return Keying(*np.array(_measure(rows, smoothing), np.float32))
    found, length = backend.xp.empty((len(Keying._fields), len(rows)), np.float32), rows.shape[1]
    launch_rows(_KEYING, rows, length, 2 * length, backend, smoothing, found, limit=False)
    return Keying(*found)


def checked_smoothing(stored: int) -> int:
    """0 stands for bursts that are not keyed."""
    if stored not in (0, *SMOOTHINGS):
        raise ValueError("its pulses are smoothed in no known way")
    return int(stored)


def row_bytes(length: int) -> int:
    return 96 * min(length, LONGEST) + 16 * _MOST_PULSES**2


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=1) / (weights.sum(axis=1) + TINY)


def _edges(level: np.ndarray) -> np.ndarray:
    """[rise or fall, row, pulse] instants at which `level` passes 0. They are 0 where there is none."""
    is_on = level > 0
    rises, falls = is_on[:, 1:] & ~is_on[:, :-1], is_on[:, :-1] & ~is_on[:, 1:]
    number = rises.cumsum(axis=1, dtype=np.int32)
    instants = np.zeros((2, len(level), _MOST_PULSES))
    for is_edge, table in zip((rises, falls), instants, strict=True):
        rows, places = np.nonzero(is_edge & (number > 0) & (number <= _MOST_PULSES))
        before, after = level[rows, places], level[rows, places + 1]
        table[rows, number[rows, places] - 1] = places + before / (before - after)
    return instants


def _shortest(lengths: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """The mean of the shortest kind that occurs twice, so that one broken pulse changes nothing. Else the shortest."""
    lengths = np.where(is_valid, lengths, 1e9)
    is_alike = (lengths[:, None] >= lengths[..., None]) & (lengths[:, None] <= _SAME_LENGTH * lengths[..., None])
    least = (lengths + 1e5 * (is_alike.sum(axis=2) < 2)).argmin(axis=1)
    return _mean(lengths, is_valid & is_alike[np.arange(len(lengths)), least])


def _measure(rows: np.ndarray, smoothing: int) -> Keying:
    powers = power(rows)
    stressed = rows * np.sqrt(powers)
    rough = np.angle((stressed[:, 1:] * stressed[:, :-1].conj()).sum(axis=1)) / (2 * np.pi)
    centred, length = rows * tones(-rough, 0, rows.shape[1], CPU), rows.shape[1] - smoothing + 1
    smooth = sum(centred[:, first : first + length] for first in range(smoothing)) / np.complex64(smoothing)
    envelope = np.abs(smooth)
    threshold = 0.9 * _mean(envelope, envelope)
    for _ in range(_ROUNDS):
        is_on = envelope > threshold[:, None]
        high = _mean(envelope, is_on)
        threshold = (_mean(envelope, ~is_on) + high) / 2
    ripple = _mean(envelope**2, is_on) / (high**2 + TINY) - 1
    # The last levels leave the edges out, whose number depends on the bits.
    around = np.pad(envelope > threshold[:, None], ((0, 0), (smoothing // 2,) * 2), "edge")
    before, here, after = (around[:, step * (smoothing // 2) :][:, :length] for step in range(3))
    is_on, is_off = before & here & after, ~(before | here | after)
    threshold = (_mean(envelope, is_off) + _mean(envelope, is_on)) / 2
    powers = powers[:, smoothing // 2 :][:, :length]
    quiet, loud = _mean(powers, is_off), _mean(powers, is_on)
    noise = quiet / np.maximum(loud - quiet, 1e-3)

    rises, falls = _edges(envelope - threshold[:, None].astype(np.float32))
    is_whole = falls - rises >= max(smoothing, _SHORTEST)
    is_pair = is_whole[:, 1:] & is_whole[:, :-1]
    pulses, width, period = is_whole.sum(axis=1), _shortest(falls - rises, is_whole), _shortest(np.diff(rises), is_pair)

    # Every pulse is read over the shortest one's width, since a long pulse, which is a bit, drifts further.
    lag = np.clip(width / 4, 1, _LONGEST_LAG).astype(np.intp)
    half = np.maximum((0.875 * width - lag) / 2, 1).astype(np.intp)
    firsts = (rises + 1 + width[:, None] / 16).astype(np.intp)
    bounds = np.minimum(firsts + np.arange(3)[:, None, None] * half[:, None], length)

    def halves(values: np.ndarray) -> np.ndarray:
        running = np.pad(values, ((0, 0), (1, 0))).cumsum(axis=1, dtype=complex)
        return np.diff(np.take_along_axis(running[None], bounds, axis=2), axis=0) * is_whole

    def frequency(turns: np.ndarray, against: np.ndarray) -> np.ndarray:
        return np.angle(turns.sum(axis=1) * against.sum(axis=1).conj()) / (2 * np.pi * lag)

    def turns_over(lags: np.ndarray) -> np.ndarray:
        later = np.take_along_axis(smooth, np.minimum(np.arange(length) + lags[:, None], length - 1), axis=1)
        return halves(later * smooth.conj())

    (early, late), short = turns_over(lag), np.minimum(lag, _SHORT_LAG)
    turns = early + late
    # Clipping and coloured noise move the rough carrier by more than the long lag can tell, so a short one comes first.
    nearer = np.angle(turns_over(short).sum(axis=(0, 2))) / (2 * np.pi * short)
    offset = nearer + wrapped(np.angle(turns.sum(axis=1)) / (2 * np.pi) - nearer * lag) / lag
    coherence = np.abs(turns.sum(axis=1)) / (halves(envelope**2).real.sum(axis=(0, 2)) + TINY)
    has_gaps = _mean(rises[:, 1:] - falls[:, :-1] - _LEAST_GAP * (falls - rises)[:, :-1], is_pair) >= 0
    in_gaps = np.take_along_axis(powers, ((falls[:, :-1] + rises[:, 1:]) / 2).astype(np.intp), axis=1)
    has_gaps &= _mean(in_gaps, is_pair) <= _MOST_IN_GAP * loud
    return Keying(
        (noise < _MOST_NOISE) & (ripple < _MOST_RIPPLE) & (coherence > _LEAST_COHERENCE) & has_gaps,
        wrapped(rough + (pulses > 0) * offset),
        noise / (np.maximum(pulses, 1) * lag * (4 * np.pi * half) ** 2),
        noise,
        np.where(pulses > 0, width, np.nan),
        np.where(pulses > _PERIODS, period, np.nan),
        np.where(pulses > 0, frequency(early, late), np.nan),
        np.where(is_whole[:, 0] & is_whole[:, 1:4].any(axis=1), frequency(turns[:, :1], turns[:, 1:4]), np.nan),
    )
