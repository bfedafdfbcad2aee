"""Signals as rectangles. Times are in points, frequencies in bins, and powers in cells of noise."""

from typing import NamedTuple

import numpy as np

from gpufp.bursts.bands import apart
from gpufp.bursts.envelopes import POINTS, SLAB_POINTS, passband

_PLAIN = 0.36  # Real pulses have a `modulation` of up to 0.25, and packets one from 0.43.


class Tracks(NamedTuple):
    """A piece of a signal within one slab, or the pieces of a pulse, a packet or a whole transmission."""

    start: np.ndarray
    stop: np.ndarray
    start_blur: np.ndarray
    """How far smoothing may have moved the start."""
    stop_blur: np.ndarray
    frequency: np.ndarray
    width: np.ndarray
    passes: np.ndarray
    """The passband of the filter that suits it."""
    on: np.ndarray
    """The time for which it is on."""
    energy: np.ndarray
    peak: np.ndarray
    evidence: np.ndarray
    """The log likelihood ratio against noise."""
    decorrelation: np.ndarray
    """How far its autocorrelation has fallen at a lag of half over its width."""
    dephasing: np.ndarray
    """The part of that fall which is due to its phase and not its amplitude."""
    noise: np.ndarray
    """As that of `Bands`."""

    def take(self, rows: np.ndarray) -> "Tracks":
        return Tracks(*[column[rows] for column in self])

    @property
    def power(self) -> np.ndarray:
        return self.energy / self.on

    @property
    def modulation(self) -> np.ndarray:
        """The share of its bandwidth that is due to its phase. A steady tone has little of either."""
        return self.dephasing / (self.decorrelation + 0.1)

    @property
    def values(self) -> np.ndarray:
        """How many independent values it has, which is about its number of symbols."""
        return self.on * self.width / POINTS

    @property
    def is_plain(self) -> np.ndarray:
        return could_be_plain(self.modulation, self.values)

    @property
    def is_carrier(self) -> np.ndarray:
        """Whether it is a tone that stays on for long, though it may drift."""
        is_unbroken = (self.on > 8 * SLAB_POINTS) & (self.on > 0.98 * (self.stop - self.start))
        return is_unbroken & (self.decorrelation < 0.3) & (self.decorrelation - self.dephasing < 0.05)


def could_be_plain(modulation: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether it is a carrier that is only switched on and off. A few values cannot show otherwise."""
    return modulation < _PLAIN * (1 + 8 / values)


def filter_for(width: np.ndarray, power: np.ndarray, bins: int) -> np.ndarray:
    """A strong line can afford a wider filter than it needs, which shows its edges better."""
    return np.maximum(passband(width, bins), np.minimum(power / 20, 8))


def doubt(level: np.ndarray, passes: np.ndarray) -> np.ndarray:
    """For how long a signal of that level over the noise can fade into it."""
    return np.minimum((1.5 + 60 / np.maximum(level, 1.5)) * POINTS / passes, 2 * SLAB_POINTS)


def gathered(parts: Tracks, root: np.ndarray, bins: int, longest: int, *, side_by_side: bool = False) -> Tracks:
    """One track for each set of parts that share a root. They follow each other in time, unless `side_by_side`."""
    if (root == np.arange(len(root))).all():
        return parts
    order = root.argsort(kind="stable")
    order = order[(parts.start < parts.start[root] + longest)[order]]
    root, members = root[order], parts.take(order)
    is_first = np.concatenate([[True], root[1:] != root[:-1]])
    heads, owner = is_first.nonzero()[0], is_first.cumsum() - 1
    offset = apart(members.frequency, parts.frequency[root], bins)
    measures = offset, offset * offset, members.width, members.decorrelation, members.dephasing, members.noise
    columns = np.array([members.energy, members.on, members.evidence, *measures])
    columns[3:] *= members.energy
    sums = np.add.reduceat(columns, heads, axis=1)
    (energy, on, evidence), (offset, square, width, decorrelation, dephasing, noise) = sums[:3], sums[3:] / sums[0]
    start, stop = np.minimum.reduceat(members.start, heads), np.maximum.reduceat(members.stop, heads)
    blurs = members.start_blur * (members.start == start[owner]), members.stop_blur * (members.stop == stop[owner])
    start_blur, stop_blur, peak, most_on = np.maximum.reduceat([*blurs, members.peak, members.on], heads, axis=1)
    # Parts on other frequencies, at the same time or not, widen it. Moving between tones is modulation too.
    whole = np.sqrt(width * width + 5 * np.maximum(square - offset * offset, 0))
    if side_by_side:
        decorrelation, dephasing = 1 - (1 - decorrelation) * width / whole, 1 - (1 - dephasing) * width / whole
    width, on = whole, most_on if side_by_side else np.minimum(on, stop - start)
    band = (parts.frequency[root[heads]] + offset) % bins, width, filter_for(width, energy / on, bins)
    return Tracks(
        start, stop, start_blur, stop_blur, *band, on, energy, peak, evidence, decorrelation, dephasing, noise
    )
