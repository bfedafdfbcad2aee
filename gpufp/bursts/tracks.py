"""Signals as rectangles of the spectrogram. Times are in frames, frequencies in bins, and powers in cells of noise."""

from dataclasses import dataclass

import numpy as np

from gpufp.bursts.spectrogram import BINS_A_DEGREE, TAPER_VARIANCE
from gpufp.bursts.types import Columns

MOST_DOUBT = 20
"""The most frames for which a weak signal can look like noise."""


@dataclass(frozen=True, eq=False)
class Tracks(Columns):
    """Rectangles of the spectrogram that hold a signal."""

    first: np.ndarray
    last: np.ndarray
    """One past the last frame."""
    moments: np.ndarray
    """[tracks, 3]: the sum of the power above the floor, times 1, bin and bin squared."""
    evidence: np.ndarray
    """The log likelihood ratio against noise."""
    whole_band: np.ndarray
    """Whether it is a rise of the whole band, on which narrower tracks may stand."""

    @property
    def energy(self) -> np.ndarray:
        return self.moments[:, 0]

    @property
    def power(self) -> np.ndarray:
        return self.energy / (self.last - self.first)

    @property
    def centre(self) -> np.ndarray:
        return self.moments[:, 1] / self.energy

    @property
    def width(self) -> np.ndarray:
        """That of a flat band with the same spread, and at least a bin."""
        variance = self.moments[:, 2] / self.energy - self.centre**2 - TAPER_VARIANCE
        return np.sqrt(np.maximum(12 * variance, 1))

    @property
    def doubt(self) -> np.ndarray:
        return doubtful_frames(self.power, self.width + 1)

    def gathered(self, leader: np.ndarray, longest: int) -> "Tracks":
        """One track for each set that shares a leader, in the leaders' order, and no longer than `longest`."""
        order = np.argsort(leader, kind="stable")
        members, heads = self.take(order), np.flatnonzero(np.diff(leader[order], prepend=-1))
        first = np.minimum.reduceat(members.first, heads)
        return Tracks(
            first=first,
            last=np.minimum(np.maximum.reduceat(members.last, heads), first + longest),
            moments=np.add.reduceat(members.moments, heads),
            evidence=np.add.reduceat(members.evidence, heads),
            whole_band=np.logical_and.reduceat(members.whole_band, heads),
        )


@dataclass(frozen=True, eq=False)
class Runs(Tracks):
    """The frames on end for which a band is on, within its slab."""

    low: np.ndarray
    high: np.ndarray
    peak: np.ndarray
    """The power of the strongest frame."""


def doubtful_frames(power: np.ndarray, width: np.ndarray) -> np.ndarray:
    """For how many frames on end a signal could pass for noise."""
    level = 1 + np.maximum(power / width, 0.01)
    evidence = np.maximum(width / BINS_A_DEGREE, 1) * (np.log(level) - 1 + 1 / level)
    return np.minimum(18 / evidence, MOST_DOUBT).astype(int)


def excess_moments(levels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[bands, frames, 3] from `Floor.levels`, with the noise taken out and bins counted from zero."""
    width, middle = (high - low)[:, None], (low + high - 1)[:, None] / 2
    total, first, second = levels[..., 0] - width, levels[..., 1], levels[..., 2] - width * (width**2 - 1) / 12
    return np.stack([total, first + middle * total, second + middle * (2 * first + middle * total)], axis=-1)


def evidence_for(energy: np.ndarray, frames: np.ndarray, width: np.ndarray) -> np.ndarray:
    """The log likelihood ratio of a rectangle with so much energy above the floor."""
    excess = np.maximum(energy, 0) / (frames * width)
    return frames * np.maximum(width / BINS_A_DEGREE, 1) * (excess - np.log1p(excess))


def pairs_within(keys: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with low[i] <= keys[j] <= high[i], in order of i."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    begin = np.searchsorted(ordered, low)
    counts = np.maximum(np.searchsorted(ordered, high, side="right") - begin, 0)
    i = np.repeat(np.arange(len(low)), counts)
    return i, order[np.arange(len(i)) + np.repeat(begin - (np.cumsum(counts) - counts), counts)]


def best_parents(count: int, child: np.ndarray, parent: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The parent of most merit for each of `count` items, or the item itself if it has none."""
    order = np.lexsort((merit, child))
    best = order[np.diff(child[order], append=count) > 0]
    parents = np.arange(count)
    parents[child[best]] = parent[best]
    return parents


def roots(parents: np.ndarray) -> np.ndarray:
    while not np.array_equal(further := parents[parents], parents):
        parents = further
    return parents
