"""Follows bands through time. Times are in frames, frequencies in bins, and powers in cells of noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpufp.bursts.floor import BLOCK, Floor
from gpufp.bursts.spectrogram import BINS_A_DEGREE, SLAB, TAPER_VARIANCE, Spectrogram, band_moments
from gpufp.bursts.types import Columns
from gpufp.device import Backend

MOST_DOUBT = 12
"""The most frames for which a weak signal can look like noise."""

_OFF_DEPTH = 30.0  # A frame this far under the strongest of its slab is off.
_JUMP, _DROP = 16.0, 100.0  # Changes of power that begin another track.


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

    def gathered(self, leader: np.ndarray, longest: int) -> Self:
        """One track for each set that shares a leader, in the leaders' order, and no longer than `longest`."""
        order = np.argsort(leader, kind="stable")
        members, heads = self.take(order), np.flatnonzero(np.diff(leader[order], prepend=-1))
        first = np.minimum.reduceat(members.first, heads)
        return replace(
            self,
            first=first,
            last=np.minimum(np.maximum.reduceat(members.last, heads), first + longest),
            moments=np.add.reduceat(members.moments, heads),
            evidence=np.add.reduceat(members.evidence, heads),
            whole_band=np.logical_and.reduceat(members.whole_band, heads),
        )


def doubtful_frames(power: np.ndarray, width: np.ndarray) -> np.ndarray:
    """For how many frames on end a signal could pass for noise."""
    level = 1 + np.maximum(power / width, 0.01)
    evidence = np.maximum(width / BINS_A_DEGREE, 1) * (np.log(level) - 1 + 1 / level)
    return np.minimum(18 / evidence, MOST_DOUBT).astype(int)


def pairs_within(keys: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with low[i] <= keys[j] <= high[i], in order of i."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    begin = np.searchsorted(ordered, low)
    counts = np.maximum(np.searchsorted(ordered, high, side="right") - begin, 0)
    i = np.repeat(np.arange(len(low)), counts)
    return i, order[np.arange(len(i)) + np.repeat(begin - (np.cumsum(counts) - counts), counts)]


def leaders(count: int, child: np.ndarray, parent: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The root that each of `count` items reaches by always taking its parent of most merit. There are no cycles."""
    order = np.lexsort((merit, child))
    best = order[np.diff(child[order], append=count) > 0]
    leader = np.arange(count)
    leader[child[best]] = parent[best]
    while not np.array_equal(further := leader[leader], leader):
        leader = further
    return leader


def follow(spectra: Spectrogram, floor: Floor, bands: np.ndarray, gap: int, longest: int, backend: Backend) -> Tracks:
    """Each run of frames in which a band is on continues one earlier run, or starts a track.

    Nothing later can join two tracks, so where a track starts does not depend on how far the window reaches.
    """
    runs, low, high, peak = _runs(spectra, floor, bands, backend)
    allowed = np.maximum(doubtful_frames(runs.power, high - low), gap)
    child, parent = pairs_within(runs.last, runs.first - allowed, runs.first)
    overlap = np.minimum(high[child], high[parent]) - np.maximum(low[child], low[parent])
    near = (overlap >= 0) & (runs.whole_band[child] == runs.whole_band[parent])
    child, parent, overlap = child[near], parent[near], overlap[near]

    pause = runs.first[child] - runs.last[parent]
    # A run of a frame or two may hold only a sliver of the signal, and so says little of its power.
    sliver = (runs.last - runs.first <= 2)[parent] & (pause == 0) & (peak[parent] > 3 * (high - low)[parent])
    alike = ((peak[child] < _JUMP * peak[parent]) | sliver) & (peak[child] * _DROP > peak[parent])
    joined = alike & (pause <= allowed[parent])
    span = np.maximum(high[child], high[parent]) - np.minimum(low[child], low[parent])
    ratio = peak[child] / peak[parent]
    merit = (overlap + 1) / span * np.sqrt(np.minimum(ratio, 1 / ratio)) / (1 + pause)
    root = leaders(len(runs), child[joined], parent[joined], merit[joined])
    timely = runs.first < runs.first[root] + longest
    return runs.take(timely).gathered(root[timely], longest)


def _runs(
    spectra: Spectrogram, floor: Floor, bands: np.ndarray, backend: Backend
) -> tuple[Tracks, np.ndarray, np.ndarray, np.ndarray]:
    """The runs of each band within its slab, with their low bins, high bins and greatest powers."""
    slab, low, high = bands.T
    rectangles = np.stack([slab * SLAB, slab // BLOCK, low, high], axis=1)
    moments = band_moments(spectra.cells, floor.weights, rectangles, SLAB, backend)
    scale, width = (spectra.units / floor.gain)[slab], high - low
    excess = moments[..., 0] * scale[:, None] - width[:, None]
    degrees = np.maximum(width / BINS_A_DEGREE, 1)
    chance = width * np.maximum(2 / np.sqrt(degrees) + 0.7 / degrees, 0.3)
    on = np.zeros((len(bands), SLAB + 1), bool)
    on[:, :SLAB] = excess > np.maximum(chance, excess.max(axis=1, initial=0) / _OFF_DEPTH)[:, None]
    changes = np.flatnonzero(np.diff(on.ravel(), prepend=False))
    (band, offset), frames = np.divmod(changes[::2], SLAB + 1), changes[1::2] - changes[::2]

    heads, on = np.cumsum(frames) - frames, on[:, :SLAB]
    total, first, second = np.add.reduceat(moments[on], heads, dtype=float).T * scale[band]
    low, high, width = low[band], high[band], width[band]
    level = total / (frames * width)
    total, second, middle = total - frames * width, second - frames * width * (width**2 - 1) / 12, (low + high - 1) / 2
    about_zero = np.stack([total, first + middle * total, second + 2 * middle * first + middle**2 * total], axis=1)
    evidence = frames * degrees[band] * (level - 1 - np.log(level))
    start = slab[band] * SLAB + offset
    runs = Tracks(start, start + frames, about_zero, evidence, width == spectra.kept)
    return runs, low, high, np.maximum.reduceat(excess[on], heads)
