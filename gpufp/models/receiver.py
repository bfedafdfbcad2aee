"""Finds the shift that a receiver gives to every carrier alike.

The bursts of one transmitter share its drift, so together they count as one witness. One transmitter cannot tell the
receiver's drift from its own, or itself from a stranger: it takes two to move the estimate.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpufp.models.carriers import Carriers, folded
from gpufp.models.posterior import known_odds

_SAMPLED, _GUESSING, _GUESSES = 48, 16, 96
_PRICE = 3.0
"""The log odds against any shift. A large one costs more, as there are more of them to fit by chance."""
_WARY = 0.1
"""Most bursts are known emitters', but that says less of transmitters, which are what is counted here."""
_FEWEST_WITNESSES, _FEWEST_WITHIN_A_RUN = 2, 3
_STRETCHES = (512, 128, 24)
"""Rows over which a shift of their own is looked for, where the common one leaves them unexplained."""
_EXPLAINED, _PATIENCE = 0.8, 3
_CELL, _SWITCH = 4, 10.0
"""Rows that share a shift, and the log odds against its changing between them."""
_LEAST_DOUBT = 0.05
_CAUTION = 1.5
"""Nats in favour of a rival shift: the features of many bursts say more than those of the one that they count as."""


class Heard(NamedTuple):
    """Bursts, and the known emitters that each may be from. Every field is [row, 1] or [row, candidate]."""

    carrier: np.ndarray
    variance: np.ndarray
    lever: np.ndarray
    """How far a unit of shift moves this carrier: a receiver's error is in proportion to the frequency."""
    emitters: np.ndarray
    """How many the row's kind has."""
    candidates: np.ndarray
    """Places among `Carriers`, or -1."""
    features: np.ndarray
    """Likelihood ratios."""

    def take(self, rows: np.ndarray | slice) -> "Heard":
        return Heard(*(column[rows] for column in self))

    def ratios(self, known: Carriers, shifts: np.ndarray) -> np.ndarray:
        """The carriers' likelihood ratios, for shifts that broadcast against the fields."""
        ratios = known.take(self.candidates).ratios(self.carrier - shifts * self.lever, self.variance)
        return ratios * (self.candidates >= 0)

    def odds(self, known: Carriers, shifts: np.ndarray) -> np.ndarray:
        return self.ratios(known, shifts) * known_odds(self.features, np.ones(1), self.emitters)


class Fix(NamedTuple):
    shift: float
    rival: float
    """The likeliest shift that is clearly another."""
    doubt: float
    """Its odds against `shift`, or 0 if they are slight."""


def _spread_out(count: int, most: int) -> np.ndarray:
    """Evenly, but in no step that emitters taking turns could fall in with."""
    return np.arange(count) if count <= most else np.sort((np.arange(most) * 0.6180339887 % 1 * count).astype(int))


def find_shift(heard: Heard, known: Carriers, current: float, fewest: int = _FEWEST_WITNESSES) -> Fix:
    heard = heard.take(_spread_out(len(heard.carrier), _SAMPLED))
    rows, candidates = np.arange(len(heard.carrier)), known.take(heard.candidates)
    sizes = (known.drift + known.reach)[heard.candidates[rows, heard.features.argmax(axis=1)], None]
    weights = 1 / np.exp(
        -0.5 * (folded(heard.carrier - heard.carrier.T, candidates.spacing.max(axis=1)[:, None]) / sizes) ** 2
    ).sum(axis=1)
    drift = float(np.median(sizes))
    emitters = np.unique(heard.candidates)
    places = np.searchsorted(emitters, heard.candidates)

    def merits(shifts: np.ndarray) -> np.ndarray:
        moved = np.minimum(np.abs(shifts - current), np.abs(shifts))
        price = _PRICE * (moved > 0) + np.log1p(moved / drift) + (shifts != current) * 1e-6
        odds = _WARY * heard.odds(known, shifts[:, None, None])
        claimed = np.arange(len(shifts))[:, None] * len(emitters) + places[rows, odds.argmax(axis=2)]
        odds = odds.sum(axis=2)
        support, claims = (
            np.bincount(claimed.ravel(), (weights * each).ravel(), len(shifts) * len(emitters))
            for each in (np.log1p(odds), odds / (1 + odds))
        )
        # Two transmitters cannot both be one emitter, so a shift gains nothing by laying it between them.
        return (support / np.maximum(claims, 1)).reshape(len(shifts), -1).sum(axis=1) - price

    def refined(shift: float) -> tuple[float, int]:
        """With the number of emitters that bear it out."""
        for _ in range(2):
            odds = heard.odds(known, np.array(shift))
            best = rows, odds.argmax(axis=1)
            say = weights * odds[best] / (1 + odds.sum(axis=1))
            left = (candidates.offsets(heard.carrier - shift * heard.lever) / heard.lever)[best]
            precision = say / (sizes[:, 0] ** 2 + left**2)
            shift += float(precision @ left / (precision.sum() + 1e-300))
        return shift, int(np.sum(np.bincount(heard.candidates[best], say) > 0.4))

    some = _spread_out(len(rows), _GUESSING)
    shares = (heard.features * (heard.candidates >= 0))[some]
    likeliest = np.argsort(-(shares / shares.sum(axis=1, keepdims=True)).ravel(), kind="stable")[:_GUESSES]
    guesses = (
        current + (candidates.offsets(heard.carrier - current * heard.lever) / heard.lever)[some].ravel()[likeliest]
    )
    shifts = np.r_[current, 0, guesses]
    merit = merits(shifts)
    shift = float(shifts[merit[:2].argmax()])
    # A shift that is already under way is followed at no price. No shift at all stays just that, until it is beaten.
    trial, witnesses = refined(float(shifts[merit.argmax()] if merit.max() > merit[:2].max() - _PRICE else shift))
    best, tried = merit[:2].max(), merits(np.array([trial]))[0]
    # Any two strangers are likely to fit some two of the known emitters.
    margin = _PRICE * (witnesses == 2)
    if witnesses >= fewest and (tried > best + margin or (shift and abs(trial - shift) < drift)):
        shift, best = trial, max(tried, merit.max())
    merit[np.abs(shifts - shift) < 2 * drift] = -np.inf
    doubt = float(np.exp(min(merit.max() - best + _CAUTION, 30)))
    return Fix(shift, float(shifts[merit.argmax()]), doubt * (doubt > _LEAST_DOUBT))


def follow(heard: Heard, known: Carriers, common: float) -> np.ndarray:
    """Each row's shift: `common`, unless a stretch of rows shows another."""
    count, shifts = len(heard.carrier), [common]
    odds = [heard.odds(known, np.array(common)).sum(axis=1)]
    for length in _STRETCHES:
        if length >= count:
            continue
        bounds, failures = np.linspace(0, count, -(-count // length) + 1).astype(int), 0
        explained = np.add.reduceat(np.array(odds) > 1, bounds[:-1], axis=1, dtype=float) / np.diff(bounds)
        for stretch in np.argsort(explained.max(axis=0), kind="stable"):
            rows = slice(bounds[stretch], bounds[stretch + 1])
            merit = [np.log1p(each[rows]).sum() for each in odds]
            start = int(np.argmax(merit))
            if failures == _PATIENCE or (len(shifts) == 1 and np.mean(odds[start][rows] > 1) >= _EXPLAINED):
                break
            fix = find_shift(heard.take(rows), known, shifts[start], _FEWEST_WITHIN_A_RUN)
            failures = failures + 1 if fix.shift in shifts else 0
            if not failures:
                shifts.append(fix.shift)
                odds.append(heard.odds(known, np.array(fix.shift)).sum(axis=1))
    if len(shifts) == 1:
        return np.full(count, common)
    merits = np.add.reduceat(np.log1p(odds), np.arange(0, count, _CELL), axis=1).T
    return np.array(shifts)[_best_path(merits)].repeat(_CELL)[:count]


def _best_path(merits: np.ndarray) -> np.ndarray:
    """Viterbi's, through [cell, state]."""
    totals = merits.copy()
    for before, now in pairwise(totals):
        now += np.maximum(before, before.max() - _SWITCH)
    path = totals.argmax(axis=1)
    for cell in range(len(path) - 2, -1, -1):
        if totals[cell, path[cell + 1]] >= totals[cell, path[cell]] - _SWITCH:
            path[cell] = path[cell + 1]
    return path
