"""Follows bands through time, into tracks."""

import numpy as np

from gpufp.bursts.floor import Floor
from gpufp.bursts.hopping import hops
from gpufp.bursts.spectrogram import BINS_A_DEGREE, SLAB, Spectrogram
from gpufp.bursts.tracks import (
    Runs,
    Tracks,
    best_parents,
    doubtful_frames,
    evidence_for,
    excess_moments,
    pairs_within,
    roots,
)
from gpufp.bursts.window import Window
from gpufp.device import Backend

_OFF_DEPTH = 30.0  # A frame this far under the strongest of its slab is off.
_JUMP, _DROP = 16.0, 100.0  # Changes of power that begin another track.
_CROWD, _SIDELOBE = 8, 1000.0  # Where a slab has more bands than this, those this far under its strongest are left out.


def follow(spectra: Spectrogram, floor: Floor, bands: np.ndarray, gap: int, longest: int, window: Window) -> Tracks:
    """Each run continues one earlier run, or starts a track.

    Nothing later can join two tracks, so where a track starts does not depend on how far the window reaches.
    """
    runs = _joined_clicks(_runs(spectra, floor, bands, window.backend))
    child, parent, merit = _continuations(runs, gap)
    previous = best_parents(len(runs), child, parent, merit)
    is_new = np.bincount(child, runs.peak[parent], len(runs)) * 4 < runs.peak
    hopped, left = hops(runs, is_new, previous, spectra, floor, window)
    previous[hopped] = best_parents(len(runs), hopped, left, runs.peak[left])[hopped]
    root = roots(previous)
    slab, peak = runs.first // SLAB, runs.peak
    timely = runs.first < runs.first[root] + longest
    runs, root = runs.take(timely), root[timely]

    # Noise or sidelobes that happened to be next to a track do not lengthen it.
    strongest, loudest = np.zeros(len(timely)), np.zeros(len(floor.gain))
    np.maximum.at(loudest, slab, peak)
    np.maximum.at(strongest, root, runs.peak)
    part = (runs.peak * 4 >= strongest[root]) | ((runs.evidence > 16) & (runs.peak * _DROP > strongest[root]))
    part &= ~_shadowed(runs.peak, strongest[root], loudest[slab[timely]])
    return runs.take(part).gathered(root[part], longest)


def _runs(spectra: Spectrogram, floor: Floor, bands: np.ndarray, backend: Backend) -> Runs:
    slab, low, high = bands.T
    width = high - low
    moments = excess_moments(floor.levels(spectra, np.c_[slab * SLAB, bands], SLAB, backend), low, high)
    whole = np.flatnonzero(width == spectra.kept)
    moments[whole] = _remainders(moments, slab, whole)
    excess = moments[..., 0]
    peak, loudest = excess.max(axis=1), np.zeros((len(floor.gain), SLAB))
    np.maximum.at(loudest.ravel(), (slab[:, None] * SLAB + np.arange(SLAB)).ravel(), excess.ravel())
    strongest = loudest.max(axis=1)
    is_sidelobe = (np.bincount(slab)[slab] > _CROWD) & (peak * _SIDELOBE < strongest[slab])

    degrees = np.maximum(width / BINS_A_DEGREE, 1)
    chance = width * np.maximum(2 / np.sqrt(degrees) + 0.7 / degrees, 0.3)
    on = np.zeros((len(bands), SLAB + 1), bool)
    on[:, :SLAB] = excess > np.where(is_sidelobe, np.inf, np.maximum(chance, peak / _OFF_DEPTH))[:, None]
    on[:, :SLAB] &= ~_shadowed(excess, peak[:, None], loudest[slab])
    changes = np.flatnonzero(np.diff(on.ravel(), prepend=False))
    (band, offset), frames = np.divmod(changes[::2], SLAB + 1), changes[1::2] - changes[::2]

    heads, on = np.cumsum(frames) - frames, on[:, :SLAB]
    sums, peak = np.add.reduceat(moments[on], heads), np.maximum.reduceat(excess[on], heads)
    start, evidence = slab[band] * SLAB + offset, evidence_for(sums[:, 0], frames, width[band])
    return Runs(start, start + frames, sums, evidence, width[band] == spectra.kept, low[band], high[band], peak)


def _shadowed(power: np.ndarray, own_peak: np.ndarray, loudest: np.ndarray) -> np.ndarray:
    """Whether a band is well under its own peak while another is far stronger, and so holds that one's sidelobes."""
    return (power * 5 < own_peak) & (power * 10 < loudest)


def _remainders(moments: np.ndarray, slab: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """What the `whole` bands hold beside their slabs' other bands. It is nothing in frames where those hold more."""
    owner, band = pairs_within(slab, slab[whole], slab[whole])
    others = np.add.reduceat(moments[band], np.searchsorted(owner, np.arange(len(whole)))) - moments[whole]
    remainders = moments[whole] - others
    return remainders * (remainders[..., :1] > others[..., :1] / 2)


def _joined_clicks(runs: Runs) -> Runs:
    """A frame or two have a ragged spectrum, so many short runs at one time are one wide one."""
    frames = runs.last - runs.first
    moment = runs.first * 2 + frames - 1
    short = np.flatnonzero((frames <= 2) & ~runs.whole_band & (runs.peak > 3 * (runs.high - runs.low)))
    _, group, count = np.unique(moment[short], return_inverse=True, return_counts=True)
    crowded = short[count[group] > _CROWD]
    crowded = crowded[np.argsort(moment[crowded], kind="stable")]
    members, heads = runs.take(crowded), np.flatnonzero(np.diff(moment[crowded], prepend=-1))
    low, high = np.minimum.reduceat(members.low, heads), np.maximum.reduceat(members.high, heads)
    peak = np.add.reduceat(members.peak, heads)
    joined = Runs(**vars(members.gathered(moment[crowded], SLAB)), low=low, high=high, peak=peak)
    return Runs.join([runs.take(np.bincount(crowded, minlength=len(runs)) == 0), joined])


def _continuations(runs: Runs, gap: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each run with every run just before it in its band that it could continue, and how well it would."""
    low, high, peak = runs.low, runs.high, runs.peak
    allowed = np.maximum(doubtful_frames(runs.power, high - low), gap)
    child, parent = pairs_within(runs.last, runs.first - allowed, runs.first)
    near = (high[child] >= low[parent]) & (high[parent] >= low[child])
    child, parent = child[near], parent[near]
    pause = runs.first[child] - runs.last[parent]
    near = (pause <= allowed[parent]) & (runs.whole_band[child] == runs.whole_band[parent])
    child, parent, pause = child[near], parent[near], pause[near]

    # A single frame may hold only a sliver of the signal, and so says little of its power.
    sliver = ((runs.last - runs.first == 1) & (peak > 3 * (high - low)))[parent] & (pause == 0)
    before = np.bincount(child, peak[parent], len(runs))[child]
    alike = ((peak[child] < _JUMP * before) | sliver) & (peak[child] * _DROP > peak[parent])
    overlap = np.minimum(high[child], high[parent]) - np.maximum(low[child], low[parent])
    span = np.maximum(high[child], high[parent]) - np.minimum(low[child], low[parent])
    ratio = peak[child] / peak[parent]
    merit = np.sqrt((overlap + 1) / span) * np.minimum(ratio, 1 / ratio) / (1 + pause)
    return child[alike], parent[alike], merit[alike]
