"""Where each emitter's carrier may lie: anywhere in the range that training saw, plus a drift with heavy tails.

The unit is the hertz, or cycles a sample where no sample rate is known.
"""

from typing import Any, NamedTuple

import numpy as np

from gpufp.models.table import quantiles_by, visits_of

_SEEN = 0.1
"""The share of an emitter's bursts that lies past each end of its range."""
_OF_GAP = 0.09
"""The least drift, as a share of the typical gap between emitters. Training seldom lasts long enough to show it."""
_MOST_GAPS = 8
_CRYSTAL = 1e-6
"""The drift of a crystal, relative to its frequency."""
_OF_RATE = 2e-3
"""Stands in for that where the frequency is not known."""
LEAST_RADIO = 1e7
"""Hertz. A lower carrier may be a mere offset from a centre that is not known."""
_MOST_LOOKS = 8
_FOREIGN = 12.0
"""Times an emitter's scatter: a burst this far from its others is some other transmitter's."""
_T3_WIDTH = np.pi * np.sqrt(3) / 2
"""The reciprocal of the peak of Student's density with three degrees of freedom."""
_ROOM = 30.0
"""The most drifts of the band that count for each emitter: strangers of one make crowd round its nominal carrier."""


class Carriers(NamedTuple):
    """Each field has a value for each emitter."""

    centre: np.ndarray
    reach: np.ndarray
    """Half the range that training saw."""
    drift: np.ndarray
    spacing: np.ndarray
    """Of the channels that it hops among, or 0."""
    span: np.ndarray
    """The band over which a stranger's carrier is spread. 0 if the carrier is not used."""

    @classmethod
    def unused(cls, emitters: int) -> "Carriers":
        return cls(*np.array([[0.0], [0], [1], [0], [0]]).repeat(emitters, axis=1))

    @classmethod
    def fit(
        cls, carriers: np.ndarray, emitters: np.ndarray, groups: np.ndarray, spacing: np.ndarray, rate: float
    ) -> "Carriers":
        """`carriers` of emitters that hop must be folded onto one channel. `rate` is the rows' sample rate."""
        count = len(spacing)
        if not np.isfinite(carriers).all():
            return cls.unused(count)
        centres = quantiles_by(emitters, carriers, 0.5)[0]
        frequency = abs(np.median(centres))
        crystal = _CRYSTAL * frequency if frequency > max(LEAST_RADIO, 10 * rate) else _OF_RATE * rate
        places = np.sort(folded(centres - centres[spacing.argmax()], spacing))
        # More emitters lie closer together, but drift no less.
        gap = np.median(np.diff(places)) * max(1, (count - 1) / _MOST_GAPS) if count > 1 else np.inf

        away = np.abs(carriers - centres[emitters])
        scatter = quantiles_by(emitters, away, 0.5)[0]
        least = min(_OF_GAP * gap, max(crystal, np.median(scatter))) + 1e-9 * rate
        own = away <= _FOREIGN * (np.maximum(scatter, np.median(scatter)) + least)[emitters]
        carriers, emitters, groups = carriers[own], emitters[own], groups[own]

        low, high = quantiles_by(emitters, carriers, _SEEN, 1 - _SEEN)
        recordings = np.bincount(emitters[visits_of(emitters, groups)[1]])
        looks = np.minimum(np.where(recordings > 1, recordings, np.bincount(emitters)), _MOST_LOOKS)
        # A new draw falls outside the range of n others by about 1 / n of that range.
        width = high - low
        drift = np.hypot(least, np.maximum(width, np.median(width)) / looks)
        room = np.mean(width + _T3_WIDTH * drift)
        span = np.ptp(places) * (count + 1) / (count - 1) + room if count > 1 else np.inf
        return cls((low + high) / 2, width / 2, drift, spacing, np.minimum(span, width + _ROOM * count * drift))

    @classmethod
    def about(cls, drift: float) -> "Carriers":
        """Of one emitter of which nothing else is known."""
        return cls(*np.array([[0], [0], [drift], [0], [_ROOM * drift]]))

    def typical(self) -> "Carriers":
        return Carriers(*np.median(self, axis=1, keepdims=True))._replace(spacing=self.spacing.max(keepdims=True))

    def take(self, emitters: Any) -> "Carriers":
        return Carriers(*(column[emitters] for column in self))

    def offsets(self, carriers: np.ndarray) -> np.ndarray:
        return folded(carriers - self.centre, self.spacing)

    def ratios(self, carriers: np.ndarray, variances: Any = 0.0) -> np.ndarray:
        """How much likelier each carrier is from the emitter than from a stranger. The arguments broadcast.

        `variances` is what noise adds to an estimate beyond what it did in training.
        """
        square = self.drift**2 + variances
        beyond = np.maximum(np.abs(self.offsets(carriers)) - self.reach, 0)
        width = 2 * self.reach + _T3_WIDTH * np.sqrt(square)
        ratios = np.maximum(self.span, width) / width / (1 + beyond**2 / (3 * square)) ** 2
        return np.where((self.span > 0) & (ratios == ratios), ratios, 1)


def folded(offsets: np.ndarray, spacing: Any) -> np.ndarray:
    """From the nearest multiple of `spacing`, where that is not 0."""
    if not np.any(spacing):
        return offsets
    return offsets - spacing * np.rint(offsets / np.where(spacing > 0, spacing, 1))
