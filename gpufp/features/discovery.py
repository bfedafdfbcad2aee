"""Learns the waveforms that bursts have in common, and which part of a burst each one fills. It knows no protocol.

It reads a few hundred bursts, on the host, so that a model does not depend on the device that trained it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from gpufp.device import CPU, Array
from gpufp.features.alignment import Position, Waveform, align, cut_out, search, straighten
from gpufp.features.baseband import TINY, autocorrelation, power, tones, wrapped

FEWEST_BURSTS = 4
SHORTEST = 32
MOST_WAVEFORMS = 6
CERTAIN = 20.0
"""The evidence, in nats, that a search through unrelated bursts all but never finds."""
PLAUSIBLE = 12.0
_SEEDS, _JURY, _AVERAGED = 3, 12, 96
_ROUNDS = 3
_MEMBER = 0.5
"""A burst carries a waveform if it matches at least this share as well as the good matches do."""
_RAREST = 0.02
_COVERAGE = 0.8
_MEMORY_LAGS = 64
_TIE_CELLS = 64


class Found(NamedTuple):
    waveform: Waveform
    freedom: float
    """How many independent samples its fixed part holds."""


def evidence(match: Array, freedom: float, xp: Any = np) -> Array:
    """The log likelihood ratio of a match against chance. Matches above 95 % are no surer: few symbols fit anything."""
    return -freedom * xp.log(1 - xp.minimum(match, 0.95))


def learn_waveforms(rows: np.ndarray, emitters: np.ndarray | None) -> list[Found]:
    """The waveforms of shuffled `rows`, on one scale of frequency. None, if they leave many rows unexplained."""
    memory = 2 * power(autocorrelation(rows[:_AVERAGED], min(_MEMORY_LAGS, rows.shape[1] // 8), CPU)).mean(0).sum() - 1

    found = _each_waveform(rows, memory)
    if not found:
        return []
    positions = [search(rows, each.waveform) for each in found]
    if _names_emitters(positions, emitters) or not _covers(found, positions):
        # What differs between these bursts is their content, so only the part that all of them share is safe to use.
        shared = _average(rows[:_AVERAGED], found[0].waveform, memory, member=0)
        if shared and _covers([shared], [search(rows, shared.waveform)]):
            return [shared]
    if not _covers(found, positions):
        return []
    return found if len(found) == 1 else _tied(found, rows, np.zeros(len(rows)) if emitters is None else emitters)


def _each_waveform(rows: np.ndarray, memory: float) -> list[Found]:
    found: list[Found] = []
    left = rows
    for _ in range(MOST_WAVEFORMS):
        if len(left) < max(FEWEST_BURSTS, _RAREST * len(rows)):
            break
        new = _average(left[:_AVERAGED], _best_seed(left, memory), memory, _MEMBER)
        if new is None:
            break
        # Weak or echoing bursts match less well, but their waveform is no new one.
        if not any(search(_as_row(new.waveform), old.waveform).match[0] > 0.6 for old in found):
            found.append(new)
        left = left[~_members(search(left, new.waveform).match, _MEMBER)]
    return found


def _members(match: np.ndarray, share: float) -> np.ndarray:
    return match >= share * np.quantile(match, 0.85)


def _covers(found: list[Found], positions: list[Position]) -> bool:
    sureness = [evidence(position.match, each.freedom) for each, position in zip(found, positions, strict=True)]
    return bool(np.mean(np.max(sureness, axis=0) > PLAUSIBLE) >= _COVERAGE)


def _names_emitters(positions: list[Position], emitters: np.ndarray | None) -> bool:
    """Whether there are several waveforms and one is a single emitter's own, as when it holds an address."""
    if emitters is None or len(positions) < 2:
        return False
    best = np.argmax([position.match for position in positions], axis=0)
    purities = [np.bincount(emitters[best == index]).max() / np.sum(best == index) for index in np.unique(best)]
    return bool(np.median(purities) > 0.9)


def _best_seed(rows: np.ndarray, memory: float) -> Waveform:
    """The longest piece of one burst that others surely hold too, or else the likeliest piece."""
    length = rows.shape[1]
    jury = rows[_SEEDS : _SEEDS + _JURY] if len(rows) >= 2 * _SEEDS else rows[1:]
    seeds = rows[: _SEEDS if len(rows) >= 2 * _SEEDS else 1]
    tried = []
    width = length
    while width >= SHORTEST:
        # Fixed parts usually open a burst. Quarters find one that lies elsewhere.
        starts = range(0, length - width + 1, width) if width >= length // 4 else (0, width // 2)
        for seed in seeds:
            for start in starts:
                piece = Waveform(seed[start : start + width], np.ones(width), start, length // 4)
                tried.append((evidence(np.quantile(search(jury, piece).match, 0.75), width / memory), piece))
        sureness, best = max(tried, key=lambda pair: pair[0])
        if sureness > CERTAIN or width < length // 16:
            break
        width //= 2
    return best


def _average(rows: np.ndarray, waveform: Waveform, memory: float, member: float) -> Found | None:
    """Aligns, averages and keeps the part on which the bursts agree, a few times over."""
    for _ in range(_ROUNDS):
        position, gain, _ = align(rows, waveform)
        chosen = _members(position.match, member)
        if chosen.sum() < FEWEST_BURSTS - 1:
            return None
        whole = _whole_bursts(rows[chosen], waveform, position.rows(chosen))
        waveform = _agreed_part(whole * np.exp(-1j * np.angle(gain[chosen]))[:, None], waveform.reach)
        if len(waveform.samples) < SHORTEST // 2:
            return None
    found = Found(waveform, float(np.count_nonzero(waveform.weights) / memory))
    match, own_share = np.median(search(rows[chosen], waveform).match), 1 / chosen.sum()
    return found if evidence((match - own_share) / (1 - own_share), found.freedom) > CERTAIN else None


def _whole_bursts(rows: np.ndarray, waveform: Waveform, position: Position) -> np.ndarray:
    """Rows laid over one another, where the typical one already lies, with the phase of the waveform's centre kept."""
    typical = round(float(np.median(position.delay)))
    whole = np.floor(position.delay)
    pieces = cut_out(rows, whole, -typical, rows.shape[1], 2 * waveform.reach, CPU)
    centre = waveform.start + (len(waveform.samples) - 1) / 2 + typical
    return straighten(pieces, position.delay - whole, position.offset, centre, CPU)


def _agreed_part(bursts: np.ndarray, reach: int) -> Waveform:
    count, length = bursts.shape
    mean = bursts.mean(axis=0)
    width = max(8, min(length // 64, 32), 256 // count)
    disagreement = uniform_filter1d(power(bursts - mean).sum(axis=0) / (count - 1), width)
    total = uniform_filter1d(power(bursts).mean(axis=0), width)
    agreement = 1 - disagreement / (total + TINY)
    # Agreement on next to nothing, as on the zeros past the rows' ends, is none.
    agreement *= total > 0.01 * total.mean()
    is_fixed = agreement > 0.7 * uniform_filter1d(agreement, 2 * width).max()
    if is_fixed.any():
        # The gaps of on-off keying hold nothing to agree on, yet they are as fixed as the pulses around them.
        is_inside = np.maximum.accumulate(is_fixed) & np.maximum.accumulate(is_fixed[::-1])[::-1]
        is_fixed |= is_inside & (disagreement < 1.5 * np.quantile(disagreement[is_fixed], 0.25))
    is_fixed &= uniform_filter1d(is_fixed.astype(float), 4 * width, mode="nearest") > 0.45
    if not is_fixed.any():
        return Waveform(mean[:0], agreement[:0], 0, reach)

    first, last = np.flatnonzero(is_fixed)[[0, -1]]
    weights = is_fixed * np.minimum(1.5 * np.median(disagreement[is_fixed]) / (disagreement + 1e-12) + 1e-3, 1)
    samples = mean[first : last + 1] / np.sqrt(power(mean[is_fixed]).mean())
    turn = np.vdot(samples[:-1], samples[1:])
    # Frequencies count from the middle of the spectrum, unless it is so wide as to have none.
    centre = np.angle(turn) / (2 * np.pi) if abs(turn) > 0.3 * is_fixed.sum() else 0.0
    return _retuned(Waveform(samples, weights[first : last + 1], int(first), reach), -centre)


def _retuned(waveform: Waveform, shift: float) -> Waveform:
    tone = tones(np.array([shift]), waveform.time[0], len(waveform.samples), CPU)[0]
    return replace(waveform, samples=(waveform.samples * tone).astype(np.complex64))


def _as_row(waveform: Waveform) -> np.ndarray:
    return np.pad(waveform.fixed, (waveform.start, 0))[None]


def _tied(found: list[Found], rows: np.ndarray, emitters: np.ndarray) -> list[Found]:
    """Each waveform has a zero of frequency of its own. Emitters that send several show how the zeros lie."""
    positions = [align(rows, each.waveform).position for each in found]
    best = np.argmax([position.match for position in positions], axis=0)
    offsets = np.choose(best, [position.offset for position in positions])
    tied = found[:1]
    for index, (waveform, freedom) in enumerate(found[1:], 1):
        earlier, own = best < index, best == index
        shift = _overlaying_shift(offsets[earlier], offsets[own], emitters[earlier][:, None] == emitters[own])
        offsets[own] += shift
        tied.append(Found(_retuned(waveform, -shift), freedom))
    return tied


def _overlaying_shift(first: np.ndarray, second: np.ndarray, may_pair: np.ndarray) -> float:
    """What to add to `second` so that its clusters lie on those of `first`, however unequal their sizes."""
    if not may_pair.any():
        return 0.0
    width = max(np.ptp(np.quantile(first, [0.05, 0.95])), 1e-9) / _TIE_CELLS
    crowds = [(np.abs(values[:, None] - values) < 2 * width).sum(axis=1) for values in (first, second)]
    gaps, weights = wrapped(first[:, None] - second)[may_pair], np.outer(*crowds)[may_pair] ** -0.75
    tries = np.quantile(gaps, np.linspace(0, 1, 8 * _TIE_CELLS))
    return float(max(tries, key=lambda shift: weights @ np.exp(-0.5 * ((gaps - shift) / width) ** 2)))
