"""Which pieces are one transmission. Each continues at most one earlier piece, and looks at most a gap ahead."""

import numpy as np

from gpufp.bursts.bands import apart
from gpufp.bursts.envelopes import POINTS
from gpufp.bursts.tracks import Tracks, could_be_plain, doubt, gathered

_JUMP = 30.0  # A change of power that begins another packet.
_ONE_LEVEL = 10.0  # One transmitter's pulses are within this ratio, though smoothing lowers the short ones.
_POOLED = 0.5  # What values count for together. One transmitter's pulses all chirp alike, so errors do not average out.


def packets(pieces: Tracks, gap: float, bins: int, longest: int) -> Tracks:
    """Join pieces in one band whose pause is within `gap`, or no more than a fade."""
    start, stop, passes, peak = pieces.start, pieces.stop, pieces.passes, pieces.peak
    allowed = np.maximum(doubt(peak / passes / 1.5 - 1, passes), gap - pieces.start_blur)
    # One tone of FSK pauses for some symbols while the other is sent.
    allowed += (pieces.modulation < 0.2) * 8 * POINTS / passes
    child, parent = _pairs_within(stop, start - allowed, start)
    distance = np.abs(apart(pieces.frequency[child], pieces.frequency[parent], bins)) / (passes[child] + passes[parent])
    near = (distance < 0.5).nonzero()[0]
    child, parent, distance = child[near], parent[near], distance[near]
    pause, likeness = (start[child] - stop[parent]) / allowed[parent], _likeness(peak[child], peak[parent])
    merit = likeness * _likeness(passes[child], passes[parent]) * (1 - distance) / (1 + 4 * pause)
    merit *= (likeness > 1 / _JUMP) & (pause <= 1)
    best = (merit > 0) & _is_best(child, merit, len(start))
    return gathered(pieces, _roots(len(start), child[best], parent[best]), bins, longest)


def trains(tracks: Tracks, gap: float, bins: int, longest: int) -> Tracks:
    """Join pulses with no modulation of their own, on one carrier at one level, whose pause is within `gap`."""
    is_plain, count = tracks.is_plain, len(tracks.start)
    start = tracks.start[is_plain]
    child, parent = _pairs_within(tracks.stop, start - gap, start + gap)
    child = is_plain.nonzero()[0][child]
    distance = np.abs(apart(tracks.frequency[child], tracks.frequency[parent], bins))
    alike = 4 * distance < tracks.passes[child] + tracks.passes[parent]
    alike &= _likeness(tracks.peak[child], tracks.peak[parent]) > 1 / _ONE_LEVEL
    child, parent = (rows[alike & (child != parent)] for rows in (child, parent))
    # One short packet can pass for a pulse. Taken with those like it on each side, it has enough values to tell.
    own = tracks.values, tracks.values * tracks.modulation
    counts = _likeness(own[0][child], own[0][parent]) > 0.5
    values, modulation = (each + np.bincount(child, each[parent] * counts, count) for each in own)
    joins = is_plain[parent] & could_be_plain(modulation / values, values * _POOLED)[child]
    joins &= tracks.stop[parent] <= tracks.start[child]
    return gathered(tracks, _roots(count, child[joins], parent[joins]), bins, longest)


def without_by_products(tracks: Tracks, bins: int, longest: int) -> Tracks:
    """A track that a stronger one explains is dropped, or joins it if it is a major part, like a tone of FSK."""
    start, stop, width, energy, power = tracks.start, tracks.stop, tracks.width, tracks.energy, tracks.power
    level, count = power / tracks.passes, len(start)
    unsure = doubt(level, tracks.passes) / 2
    early, late = tracks.start_blur + unsure, tracks.stop_blur + unsure
    one, other = _pairs_within(start, start, stop + POINTS)
    distinct = (one != other).nonzero()[0]
    if not len(distinct):
        return tracks
    one, other = one[distinct], other[distinct]
    host, track = np.where(energy[one] > energy[other], [one, other], [other, one])

    early, late = np.maximum(early[track], early[host]), np.maximum(late[track], late[host])
    after, before = start[track] - start[host], stop[host] - stop[track]
    at_start, at_stop, ratio, plain = after <= early, before <= late, power[host] / power[track], tracks.is_plain
    clearance = np.abs(apart(tracks.frequency[host], tracks.frequency[track], bins)) - (width[host] + width[track]) / 2
    is_brief, plain_host, plain_track = (stop - start)[track] < 2 * (early + late), plain[host], plain[track]
    # A carrier that drifts has been all over its band, but is in little of it at any time.
    clearance = np.where(tracks.is_carrier[host] & (width[track] > 8), np.inf, clearance)
    is_keyed = tracks.decorrelation > 0.06
    explained = (
        # Its band touches the host's.
        (clearance < np.maximum(np.maximum(width[host], width[track]) / 4, 2))
        # Or nearly, and it is keyed: one tone of FSK.
        | ((clearance < width[host] / 2) & plain_track & is_keyed[track])
        # It is a click of the host's switching.
        | (is_brief & (at_start | at_stop | (ratio > np.where(plain_host, 20, 100))))
        # It is no stronger than the sidebands of the host's pulses.
        | (plain_host & is_keyed[host] & (ratio > 6 * (1 + clearance / width[host]) ** 2))
        # It comes and goes with the host, as a harmonic, a sidelobe or the other tone of FSK.
        | ((at_start | at_stop) & ((ratio > 20) | (plain_host & plain_track & (ratio < 6) & is_keyed[track])))
        | (at_start & at_stop & ((ratio > 6) | plain_host | plain_track))
    )
    # A frame's filter leaks a little of the host into all of that frame, so far weaker tracks may stick out.
    leak = POINTS * (ratio > 30)
    explained &= (after >= -early - leak) & (before >= -late - leak)
    # Or it overlaps the host in both time and frequency.
    explained |= (clearance < 0) & (np.minimum(stop[one], stop[other]) - start[other] > early + late)
    # A faint sidelobe can seem to outlast its host, by running on into noise or into the next one's.
    explained |= (after >= 0) & (after < (stop - start)[host]) & (ratio > 1000) & (level[track] < 5)
    # A rise of the noise explains no signal that stands far above it.
    merit = energy[host] * (explained & (50 * level[host] > level[track]) & (energy[host] > energy[track]))
    best = ((merit > 0) & _is_best(track, merit, count)).nonzero()[0]
    if not len(best):
        return tracks
    leader = _roots(count, track[best], host[best])
    is_part = energy * 5 > energy[leader]
    return gathered(tracks.take(is_part), (is_part.cumsum() - 1)[leader[is_part]], bins, longest, side_by_side=True)


def _likeness(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.minimum(one, other) / np.maximum(one, other)


def _pairs_within(keys: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with low[i] <= keys[j] <= high[i], in order of i and then of the key."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    begin = ordered.searchsorted(low)
    counts = ordered.searchsorted(high, side="right") - begin
    i = np.arange(len(low)).repeat(counts)
    return i, order[np.arange(len(i)) + (begin + counts - counts.cumsum()).repeat(counts)]


def _is_best(owner: np.ndarray, merit: np.ndarray, count: int) -> np.ndarray:
    most = np.zeros(count)
    np.maximum.at(most, owner, merit)
    return merit == most[owner]


def _roots(count: int, child: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """A child that is given twice has the later parent."""
    parents = np.arange(count)
    parents[child] = parent
    while ((further := parents[parents]) != parents).any():
        parents = further
    return parents
