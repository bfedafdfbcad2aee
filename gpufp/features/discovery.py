"""Learns the waveforms that bursts have in common, and which part of a burst each one fills. It knows no protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # It loads ndimage on first use, which spares identifying a tenth of a second.

from gpufp.batching import map_batches
from gpufp.device import CPU, Backend
from gpufp.features.alignment import Aligned, align, cut_out, straighten
from gpufp.features.baseband import TINY, autocorrelation, power, typical_turn, wrapped
from gpufp.features.blind_carrier import blind_carrier
from gpufp.features.waveform import PLAUSIBLE, STEPS, Waveform, Waveforms, evidence

FEWEST_BURSTS = 4
SHORTEST = 32
MOST_WAVEFORMS = 6
CERTAIN = 20.0
"""The evidence, in nats, that a search through unrelated bursts all but never finds."""
_SEEDS, _JURY, _AVERAGED = 3, 12, 96
_ROUNDS = 3
_MEMBER = 0.5
"""A burst carries a waveform if it matches at least this share as well as the good matches do."""
_RAREST = 0.02
_COVERAGE = 0.8
_MEMORY_LAGS = 64
_TIE_CELLS = 64
_MISLABELLED = 0.15
"""Wrong labels do not explain this share of an emitter's bursts."""


@dataclass(frozen=True)
class Pool:
    """A few hundred shuffled host rows without impulses, their emitters if known, and where to align them."""

    rows: np.ndarray
    emitters: np.ndarray | None
    backend: Backend

    @cached_property
    def lags(self) -> np.ndarray:
        """The mean square of the autocorrelation."""
        count = min(_MEMORY_LAGS, self.rows.shape[1] // 8)
        return power(autocorrelation(self.rows[:_AVERAGED], count, CPU)).mean(axis=0)

    @cached_property
    def memory(self) -> float:
        """How many samples hold as much as one independent sample."""
        return float(2 * self.lags.sum() - 1)

    def align(self, rows: np.ndarray, waveforms: Sequence[Waveform], steps: int = STEPS) -> Aligned:
        """On the host, whatever device did the work."""
        known, backend = Waveforms(waveforms), self.backend
        row_bytes = known.row_bytes(rows.shape[1])
        return Aligned(
            *map_batches(lambda some: align(some, known, backend, steps), rows, backend, row_bytes=row_bytes, host=True)
        )

    def match(self, rows: np.ndarray, waveform: Waveform) -> np.ndarray:
        return self.align(rows, [waveform], 1).match

    def is_covered(self, waveforms: Sequence[Waveform], aligned: Aligned) -> bool:
        freedom = np.array([waveform.freedom for waveform in waveforms])[aligned.which]
        return bool(np.mean(evidence(aligned.match, freedom) > PLAUSIBLE) >= _COVERAGE)


def learn_waveforms(pool: Pool) -> list[Waveform]:
    """The pool's waveforms, on one scale of frequency. None, if they leave many rows unexplained."""
    found = _each_waveform(pool)
    if not found:
        return []
    aligned = pool.align(pool.rows, found)
    if pool.is_covered(found, aligned) and _are_sent_alike(aligned, pool.emitters):
        return _tied(found, aligned, np.zeros(len(pool.rows)) if pool.emitters is None else pool.emitters)
    # What differs between these bursts is their content, so only the part that all of them share is safe to use.
    # It is looked for first where they lie already, since a repeated symbol also matches elsewhere.
    near = _near(aligned.delay[aligned.match >= np.median(aligned.match)])
    for reach in dict.fromkeys((min(near, found[0].reach), found[0].reach)):
        shared = _average(pool, pool.rows[:_AVERAGED], replace(found[0], reach=reach), member=0)
        if shared and pool.is_covered([shared], pool.align(pool.rows, [shared], 1)):
            return [shared]
    return []


def settled(pool: Pool, waveforms: Sequence[Waveform]) -> Waveforms:
    """With their zero of frequency at the carrier, and a first search where the pool's rows lie."""
    aligned = pool.align(pool.rows, waveforms)
    shift = _carrier_of(waveforms[0], pool, aligned)
    reach = pool.rows.shape[1] // 4
    near, enough = min(_near(aligned.delay), reach), 0.9 * float(np.quantile(aligned.match, 0.1))
    return Waveforms(replace(each.retuned(-shift), reach=reach, near=near, enough=enough) for each in waveforms)


def _carrier_of(waveform: Waveform, pool: Pool, aligned: Aligned) -> float:
    """Where the carrier lies on the waveforms' scale of frequency."""
    # A signal that fills the band has no centre to find, so its typical carrier is taken to lie at the rows' zero.
    has_centre = pool.lags[1] > 0.05 * pool.lags[0]
    if has_centre and waveform.is_frequency_modulated:
        # Midway between the lowest and highest tones, however unequally the bits use them.
        steps = scipy.ndimage.uniform_filter1d(
            waveform.fixed[1:] * waveform.fixed[:-1].conj(), max(int(pool.memory / 3), 1)
        )
        return float(np.quantile(np.angle(steps[waveform.weights[1:] > 0]), [0.1, 0.9]).mean() / (2 * np.pi))
    carriers = blind_carrier(pool.rows[:_AVERAGED], CPU).frequency if has_centre else 0
    return typical_turn(carriers - aligned.offset[:_AVERAGED])


def _near(delays: np.ndarray) -> int:
    return int(1.5 * np.quantile(np.abs(delays), 0.9)) + 4


def _each_waveform(pool: Pool) -> list[Waveform]:
    found: list[Waveform] = []
    left = pool.rows
    for _ in range(MOST_WAVEFORMS):
        if len(left) < max(FEWEST_BURSTS, _RAREST * len(pool.rows)):
            break
        new = _average(pool, left[:_AVERAGED], _best_seed(pool, left), _MEMBER)
        if new is None:
            break
        # Weak or echoing bursts match less well, but their waveform is no new one.
        if not any(pool.match(np.pad(new.fixed, (new.start, 0))[None], old)[0] > 0.6 for old in found):
            found.append(new)
        left = left[~_members(pool.match(left, new), _MEMBER)]
    return found


def _members(match: np.ndarray, share: float) -> np.ndarray:
    return match >= share * np.quantile(match, 0.85)


def _are_sent_alike(aligned: Aligned, emitters: np.ndarray | None) -> bool:
    """Whether emitters that send several waveforms link them all. If not, a waveform says who sent it."""
    used, which = np.unique(aligned.which, return_inverse=True)
    if emitters is None or len(used) == 1 or np.ptp(emitters) == 0:
        return True
    emitters = np.unique(emitters, return_inverse=True)[1]
    counts = np.zeros((emitters.max() + 1, len(used)))
    np.add.at(counts, (emitters, which), 1)
    # A rare waveform may be another emitter's burst under the wrong label. Then it is on that emitter's carrier.
    is_usual = counts >= np.maximum(_MISLABELLED * counts.sum(axis=1, keepdims=True), 2)
    is_explained = np.zeros(len(which), bool)
    for emitter, index in np.argwhere(is_usual):
        own = aligned.offset[(emitters == emitter) & (which == index)]
        is_explained |= (which == index) & (np.abs(aligned.offset - np.median(own)) <= np.ptp(own))
    unexplained = np.zeros_like(counts)
    np.add.at(unexplained, (emitters, which), ~is_explained)
    sends = is_usual | (unexplained > counts / 2)
    return bool(np.linalg.matrix_power(sends.T @ sends, len(used)).all())


def _best_seed(pool: Pool, rows: np.ndarray) -> Waveform:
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
                tried.append((evidence(np.quantile(pool.match(jury, piece), 0.75), width / pool.memory), piece))
        sureness, best = max(tried, key=lambda pair: pair[0])
        if sureness > CERTAIN or width < length // 16:
            break
        width //= 2
    return best


def _average(pool: Pool, rows: np.ndarray, waveform: Waveform, member: float) -> Waveform | None:
    """Aligns, averages and keeps the part on which the bursts agree, a few times over."""
    for _ in range(_ROUNDS):
        aligned = pool.align(rows, [waveform])
        chosen = _members(aligned.match, member)
        if chosen.sum() < FEWEST_BURSTS - 1:
            return None
        typical = round(float(np.median(aligned.delay[chosen])))
        waveform = _agreed_part(laid_over(rows[chosen], waveform, aligned.rows(chosen), typical), waveform.reach)
        if len(waveform.samples) < SHORTEST // 2:
            return None
    waveform = replace(waveform, freedom=np.count_nonzero(waveform.weights) / pool.memory)
    match, own_share = np.median(pool.match(rows[chosen], waveform)), 1 / chosen.sum()
    return waveform if evidence((match - own_share) / (1 - own_share), waveform.freedom) > CERTAIN else None


def laid_over(rows: np.ndarray, waveform: Waveform, aligned: Aligned, delay: int = 0) -> np.ndarray:
    """Whole rows with the waveform's carrier and phase, all at the same `delay`."""
    whole = np.floor(aligned.delay)
    centre = waveform.start + (len(waveform.samples) - 1) / 2 + delay
    bursts = straighten(cut_out(rows, whole - delay, rows.shape[1]), aligned.delay - whole, aligned.offset, centre)
    return bursts * np.exp(-1j * aligned.phase)[:, None]


def _agreed_part(bursts: np.ndarray, reach: int) -> Waveform:
    count, length = bursts.shape
    mean = bursts.mean(axis=0)
    width = max(8, min(length // 64, 32), 256 // count)
    disagreement = scipy.ndimage.uniform_filter1d(power(bursts - mean).sum(axis=0) / (count - 1), width)
    total = scipy.ndimage.uniform_filter1d(power(bursts).mean(axis=0), width)
    agreement = 1 - disagreement / (total + TINY)
    # Agreement on next to nothing, as on the zeros past the rows' ends, is none.
    agreement *= total > 0.01 * total.mean()
    is_fixed = agreement > 0.7 * scipy.ndimage.uniform_filter1d(agreement, 2 * width).max()
    if is_fixed.any():
        # The gaps of on-off keying hold nothing to agree on, yet they are as fixed as the pulses around them.
        is_inside = np.maximum.accumulate(is_fixed) & np.maximum.accumulate(is_fixed[::-1])[::-1]
        is_fixed |= is_inside & (disagreement < 1.5 * np.quantile(disagreement[is_fixed], 0.25))
    is_fixed &= scipy.ndimage.uniform_filter1d(is_fixed.astype(float), 4 * width, mode="nearest") > 0.45
    if not is_fixed.any():
        return Waveform(mean[:0], agreement[:0], 0, reach)

    first, last = np.flatnonzero(is_fixed)[[0, -1]]
    weights = is_fixed * np.minimum(1.5 * np.median(disagreement[is_fixed]) / (disagreement + 1e-12) + 1e-3, 1)
    samples = mean[first : last + 1] / np.sqrt(power(mean[is_fixed]).mean())
    turn = np.vdot(samples[:-1], samples[1:])
    # Frequencies count from the middle of the spectrum, unless it is so wide as to have none.
    centre = np.angle(turn) / (2 * np.pi) if abs(turn) > 0.3 * is_fixed.sum() else 0.0
    return Waveform(samples, weights[first : last + 1], int(first), reach).retuned(-centre)


def _tied(found: list[Waveform], aligned: Aligned, emitters: np.ndarray) -> list[Waveform]:
    """Each waveform has a zero of frequency of its own. Emitters that send several show how the zeros lie."""
    zeros = zeros_of(aligned.offset, aligned.which, emitters, len(found))
    return [found[0], *(waveform.retuned(zero) for waveform, zero in zip(found[1:], zeros[1:].tolist(), strict=True))]


def zeros_of(offsets: np.ndarray, which: np.ndarray, emitters: np.ndarray, count: int) -> np.ndarray:
    """What each waveform's carriers read above the first's, even if emitters hop or several receivers heard them."""
    offsets, zeros = offsets.astype(float), np.zeros(count)
    for index in range(1, count):
        earlier, own = which < index, which == index
        zeros[index] = -_overlaying_shift(offsets[earlier], offsets[own], emitters[earlier][:, None] == emitters[own])
        offsets[own] -= zeros[index]
    return zeros


def _overlaying_shift(first: np.ndarray, second: np.ndarray, may_pair: np.ndarray) -> float:
    """What to add to `second` so that its clusters lie on those of `first`, however unequal their sizes."""
    if not may_pair.any():
        return 0.0
    width = max(np.ptp(np.quantile(first, [0.05, 0.95])), 1e-9) / _TIE_CELLS
    crowds = [(np.abs(values[:, None] - values) < 2 * width).sum(axis=1) for values in (first, second)]
    gaps, weights = wrapped(first[:, None] - second)[may_pair], np.outer(*crowds)[may_pair] ** -0.75
    tries = np.quantile(gaps, np.linspace(0, 1, 8 * _TIE_CELLS))
    best = max(tries, key=lambda shift: weights @ np.exp(-0.5 * ((gaps - shift) / width) ** 2))
    # Without labels the differences near the peak are also those between neighbouring emitters.
    near = gaps[np.abs(gaps - best) <= 4 * width * (not may_pair.all())]
    return float(np.median(near) if len(near) else best)
