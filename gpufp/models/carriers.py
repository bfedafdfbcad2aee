"""Where each emitter's carrier may lie: anywhere in the range that training saw, plus a drift with heavy tails.

The unit is the hertz, or cycles a sample where no sample rate is known.
"""

from typing import Any, NamedTuple

import numpy as np

from gpufp.models.table import quantiles_by, visits_of

LEAST_RADIO = 1e7
"""Hertz. A lower carrier may be a mere offset from a centre that is not known."""
_RANGES = 4
"""An emitter is known on up to three frequencies, unless it hops on a grid. The first has two ranges."""
_STAYS = 0.17
"""The chance that it has not drifted, and lies in the core of what training saw."""
_LEAST_CORE = 0.1
"""Of the drift."""
_GLITCH = 1e-4
"""The least chance that a carrier reads anywhere at all."""
_SEEN = 0.07
"""The share of an emitter's bursts that lies past each end of its range."""
_OF_SPREAD = 0.027
"""The drift as a share of the spread between emitters. Training seldom lasts long enough to show it."""
_FEW = 100.0
"""Bursts that double the variance of that drift, since they span too short a time to show any of it."""
_CRYSTAL, _OF_RATE = 5e-6, 3e-3
"""The most drift that is taken on trust, relative to the frequency, or to the sample rate if that is not known."""
_FRINGE = 1.2
"""Of how far the outermost bursts reach past both ends of the range. Warming up leaves a trail past just one."""
_APART = 8.0
"""Times the scatter and drift of a carrier: a gap that parts two frequencies."""
_REGULAR, _OCCASIONAL = 0.2, 0.08
"""The share of its bursts that makes a further frequency an emitter's own: beside its first, and in its stead."""
_FREEDOM, _T_WIDTH = 15, 2.549
"""Of Student's distribution, and the reciprocal of its peak. Its density is an eighth power."""
_STEADY, _BORNE = 0.9, 4.0
_ROOM = 30.0
"""The most drifts of the band that count for each emitter: strangers of one make crowd round its nominal carrier."""


class Places(NamedTuple):
    """The frequencies, or the kinds, that each emitter's training bursts are found in."""

    of_row: np.ndarray
    emitter: np.ndarray
    rank: np.ndarray
    """Among the emitter's, from 0 for the one in most of its recordings."""
    share: np.ndarray
    is_foreign: np.ndarray
    """Whether it is some other transmitter's, which the recordings caught too."""
    is_passing: np.ndarray
    """Whether the emitter moved there for just one recording."""

    @classmethod
    def find(cls, carriers: np.ndarray, emitters: np.ndarray, groups: np.ndarray, rate: float) -> "Places":
        order = np.lexsort((carriers, emitters))
        ordered, owners, counts = carriers[order], emitters[order], np.bincount(emitters)
        # The span of a fifth of an emitter's bursts shows its scatter even if it uses several frequencies.
        later = np.minimum(np.arange(len(order)) + (counts[owners] + 4) // 5, len(order) - 1)
        spans = (ordered[later] - ordered)[(owners[later] == owners) & (later > np.arange(len(order)))]
        scatter = np.quantile(spans, 0.3) if len(spans) else 0
        centres = quantiles_by(emitters, carriers, 0.5)[0]
        apart = _APART * (scatter + min(_OF_SPREAD * _spread(centres), _crystal(centres, rate) / 2) + 1e-9 * rate)
        is_first = np.r_[True, (np.diff(owners) > 0) | (np.diff(ordered) > apart)]
        return cls.of((np.cumsum(is_first) - 1)[np.argsort(order)], emitters, groups)

    @classmethod
    def of(cls, of_row: np.ndarray, emitters: np.ndarray, groups: np.ndarray) -> "Places":
        """`of_row` numbers the places from 0, one emitter's after another's."""
        emitter = emitters[np.unique(of_row, return_index=True)[1]]
        visits, first = visits_of(emitters, groups)
        recordings = np.bincount(emitters[first])[emitter]
        share = np.bincount(of_row, 1 / np.bincount(visits)[visits]) / recordings
        heard = np.bincount(of_row[visits_of(of_row, visits)[1]])
        rank = np.argsort(np.lexsort((-share, -heard, emitter))) - np.searchsorted(emitter, emitter)
        lacks_first = np.bincount(visits, rank[of_row] == 0) == 0
        instead = np.bincount(of_row, lacks_first[visits] / np.bincount(visits)[visits]) / recordings
        is_own = (rank == 0) | (instead >= np.minimum(_OCCASIONAL, 0.5 / recordings))
        is_own |= (share >= _REGULAR) & (2 * heard > recordings)
        return cls(of_row, emitter, rank, share, ~is_own, is_own & (heard == 1) & (recordings > 1))


def _spread(centres: np.ndarray) -> float:
    """Erring wide where there are few."""
    return float(np.abs(centres - np.median(centres)).sum()) / (len(centres) - 1.5) if len(centres) > 1 else np.inf


def _crystal(centres: np.ndarray, rate: float) -> float:
    frequency = abs(float(np.median(centres)))
    return _CRYSTAL * frequency if frequency > max(LEAST_RADIO, 10 * rate) else _OF_RATE * rate


class Carriers(NamedTuple):
    """Each field has a value, or a row of them, for each emitter."""

    centres: np.ndarray
    """Of its ranges: the main one, the core of that, and those on any further frequencies."""
    shares: np.ndarray
    """Of each. What they leave is the chance that it turns up anywhere else, as by Doppler."""
    reaches: np.ndarray
    """Half the width of each."""
    drifts: np.ndarray
    spacing: np.ndarray
    """Of the channels that it hops among, or 0."""
    span: np.ndarray
    """The band over which a stranger's carrier is spread. 0 if the carrier is not used."""

    @classmethod
    def about(cls, centres: np.ndarray, reach: float, drift: float, spacing: float, span: float) -> "Carriers":
        """Of emitters that are alike but for their one frequency."""
        ones = np.ones(len(centres))
        centres, reaches, drifts = (np.outer(each * ones, np.ones(_RANGES)) for each in (centres, reach, drift))
        return cls(centres, np.outer(ones, np.arange(_RANGES) == 0), reaches, drifts, spacing * ones, span * ones)

    @classmethod
    def fit(
        cls,
        carriers: np.ndarray,
        emitters: np.ndarray,
        groups: np.ndarray,
        spacing: np.ndarray,
        rate: float,
        noise: float,
    ) -> "Carriers":
        """`carriers` of emitters that hop must be folded onto one channel. `rate` is the rows' sample rate.

        `noise` is the variance of a typical estimate.
        """
        count = len(spacing)
        if not np.isfinite(carriers).all():
            return cls.about(np.zeros(count), 0, 1, 0, 0)
        places = Places.find(carriers, emitters, groups, rate)
        low, medians, high = quantiles_by(places.of_row, carriers, _SEEN, 0.5, 1 - _SEEN)
        middles, is_first = (low + high) / 2, places.rank == 0
        centres, shares = np.outer(middles[is_first], np.ones(_RANGES)), np.zeros((count, _RANGES))
        kept = is_first | ((places.rank < _RANGES - 1) & ~places.is_foreign & (places.share >= _OCCASIONAL))
        at = places.emitter[kept], (places.rank + (places.rank > 0))[kept]
        centres[at], shares[at] = middles[kept], places.share[kept]
        # Good and Turing: a new recording brings a new frequency as often as one recording alone had its own.
        heard = np.bincount(emitters[visits_of(emitters, groups)[1]])
        passing = np.bincount(places.emitter, places.share * places.is_passing) * heard / (heard + 1)
        passing = np.clip((passing + passing.mean()) / 2, _GLITCH, 0.99)
        shares *= ((1 - passing) / shares.sum(axis=1))[:, None]

        own = is_first[places.of_row]
        recordings = np.bincount(emitters[own][visits_of(emitters[own], groups[own])[1]])
        looks = np.where(recordings > 1, recordings, np.bincount(emitters[own]))
        # Channels are no part of the spread between emitters.
        homes = folded(centres - centres[shares[:, 0].argmax(), 0], spacing.max())
        width, homes = (high - low)[is_first], homes[np.arange(count), np.abs(homes).argmin(axis=1)]
        typical = np.median(width)
        unseen = _OF_SPREAD * _spread(homes) * np.sqrt(1 + _FEW / np.bincount(emitters[own]))
        unseen = np.minimum(unseen, max(_crystal(centres[:, 0], rate), typical)) + 1e-9 * rate
        # A new draw falls outside the range of n others by about 1 / n of that range.
        lowest, highest = quantiles_by(emitters[own], carriers[own], 0.02, 0.98)
        fringe = np.minimum(low[is_first] - lowest, highest - high[is_first])
        seen = np.maximum(width / looks, _FRINGE * fringe)
        drift = np.sqrt(unseen**2 + np.maximum(np.maximum(seen, np.median(seen)) ** 2, noise / 2))
        span = np.ptp(homes) * (count + 1) / (count - 1) + np.mean(width + _T_WIDTH * drift) if count > 1 else np.inf
        reaches, drifts = (np.outer(each, np.ones(_RANGES)) for each in (width / 2, drift))
        scatter = quantiles_by(places.of_row, np.abs(carriers - medians[places.of_row]), 0.5)[0, is_first]
        centres[:, 1], reaches[:, 1], shares[:, :2] = medians[is_first], 0, np.outer(shares[:, 0], [1 - _STAYS, _STAYS])
        drifts[:, 1] = np.hypot(scatter, np.median(scatter)) + _LEAST_CORE * drift
        drifts[:, 2:] = np.sqrt(drifts[:, :1] * drifts[:, 1:2])
        return cls(centres, shares, reaches, drifts, spacing, np.minimum(span, width + _ROOM * count * drift))

    @property
    def centre(self) -> np.ndarray:
        return self.centres[..., 0]

    @property
    def reach(self) -> np.ndarray:
        return self.reaches[..., 0]

    @property
    def drift(self) -> np.ndarray:
        return self.drifts[..., 0]

    def like(self, centres: np.ndarray) -> "Carriers":
        """Typical emitters on these frequencies."""
        reach, drift, span = np.median([self.reach, self.drift, self.span * self.shares[:, :2].sum(axis=1)], axis=1)
        return self.about(centres, reach, drift, self.spacing.max(), span)

    def take(self, emitters: Any) -> "Carriers":
        # Rows of one kind mostly have the same candidates, and one row of them broadcasts.
        if np.ndim(emitters) == 2 and (emitters == emitters[:1]).all():
            emitters = emitters[:1]
        return Carriers(*(column[emitters] for column in self))

    def offsets(self, carriers: np.ndarray, place: int = 0) -> np.ndarray:
        return folded(carriers - self.centres[..., place], self.spacing)

    def distances(self, carriers: np.ndarray) -> np.ndarray:
        """From the emitter's nearest range, over about how far it may drift. 0 for one that turns up anywhere."""
        away = [np.abs(self.offsets(carriers, place)) for place in range(_RANGES)]
        is_steady = (self.span > 0) & (self.shares.sum(axis=-1) > _STEADY)
        return np.nan_to_num(np.min(away, axis=0)) / (self.reach + _BORNE * self.drift) * is_steady

    def ratios(self, carriers: np.ndarray, variances: Any = 0.0) -> np.ndarray:
        """How much likelier each carrier is from the emitter than from a stranger. The arguments broadcast.

        `variances` is what noise adds to an estimate beyond what it did in training.
        """
        ratios = np.maximum(1 - self.shares @ np.ones(_RANGES), 0)
        for place in range(_RANGES):
            if (share := self.shares[..., place]).any():
                reach, square = self.reaches[..., place], self.drifts[..., place] ** 2 + variances
                width = 2 * reach + _T_WIDTH * np.sqrt(square)
                beyond = np.maximum(np.abs(self.offsets(carriers, place)) - reach, 0)
                if not place:
                    # Too slight to matter but where every emitter is far off: then the nearest still comes first.
                    ratios = ratios / (1 + 1e-3 * beyond / (self.span + width))
                ratios = ratios + share * np.maximum(self.span / width, 1) / np.square(
                    np.square(np.square(1 + beyond**2 / (_FREEDOM * square)))
                )
        return np.where((self.span > 0) & (ratios == ratios), ratios, 1)


def folded(offsets: np.ndarray, spacing: Any) -> np.ndarray:
    """From the nearest multiple of `spacing`, where that is not 0."""
    if not np.any(spacing):
        return offsets
    return offsets - spacing * np.rint(offsets / np.where(spacing > 0, spacing, 1))
