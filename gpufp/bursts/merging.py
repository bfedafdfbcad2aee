"""One emitter can leave several tracks: the tones of FSK, sidelobes, harmonics and the clicks of switching."""

from dataclasses import replace

import numpy as np

from gpufp.bursts.spectrogram import Spectrogram, tame
from gpufp.bursts.tracks import MOST_DOUBT, Tracks, leaders, pairs_within
from gpufp.bursts.window import Window

_SLACK = 2  # Frames by which the edges of one emitter's strong tracks differ.
_PART = 10.0  # A track weaker than its leader by more than this is a by-product, and no part of its measures.
_SPLATTER = 50.0  # A short track this much weaker than one that surrounds it in time is a by-product.
_SHADOW = 3000.0  # So is any track this much weaker.
_LOOK = 4  # Frames in which two tracks are checked for taking turns.


def merge_parts(tracks: Tracks, spectra: Spectrogram, window: Window, longest: int) -> Tracks:
    """Join the tracks that start together and are parts of one signal."""
    first, last, centre, width, power = tracks.first, tracks.last, tracks.centre, tracks.width, tracks.power
    slack = _SLACK + tracks.doubt
    weak, strong = pairs_within(first, first - _SLACK - MOST_DOUBT, first + _SLACK + MOST_DOUBT)
    rank = np.argsort(np.argsort(tracks.energy, kind="stable"))
    either = np.maximum(slack[weak], slack[strong])
    wanted = (rank[weak] < rank[strong]) & (np.abs(first[weak] - first[strong]) <= either)
    weak, strong, either = weak[wanted], strong[wanted], either[wanted]

    distance = np.abs(centre[weak] - centre[strong])
    across_edge = (spectra.kept == spectra.bins) & (distance > spectra.bins / 2)
    clearance = np.where(across_edge, spectra.bins - distance, distance) - (width[weak] + width[strong]) / 2
    both_narrow = ~tracks.whole_band[weak] & ~tracks.whole_band[strong]
    end_together = np.abs(last[weak] - last[strong]) <= either
    overlapping = (clearance < 0) & (both_narrow | end_together)
    touching = end_together & (clearance < np.maximum(0.25 * width[strong], 2))
    clicks = (np.maximum(last[weak] - first[weak], last[strong] - first[strong]) <= 2) & (either <= _SLACK + 1)
    joined = overlapping | touching | clicks
    unsure = np.flatnonzero(~joined & end_together & both_narrow & (power[weak] * _PART > power[strong]))
    joined[unsure] = _take_turns(tracks, weak[unsure], strong[unsure], spectra, window)

    leader = leaders(len(tracks), weak[joined], strong[joined], rank[strong[joined]])
    part = power * _PART > power[leader]
    # Frequency is a circle, so a part just across the band's edge is moved next to its leader.
    reach = (width + width[leader]) / 2 + spectra.bins / 16
    beyond = (spectra.kept == spectra.bins) & (spectra.bins - np.abs(centre - centre[leader]) < reach)
    shift = np.where(beyond & (reach < spectra.bins / 2), np.sign(centre[leader] - centre) * spectra.bins, 0)
    total, linear, square = tracks.moments.T
    moved = np.stack([total, linear + shift * total, square + 2 * shift * linear + shift**2 * total], axis=1)
    return replace(tracks, moments=moved).take(part).gathered(leader[part], longest)


def _take_turns(tracks: Tracks, one: np.ndarray, other: np.ndarray, spectra: Spectrogram, window: Window) -> np.ndarray:
    """Whether one track's power falls as the other's rises, as with the tones of FSK and never with two emitters."""
    backend, xp, size = window.backend, window.backend.xp, _LOOK * spectra.bins
    first = np.maximum(tracks.first[one], tracks.first[other])
    last = np.minimum(tracks.last[one], tracks.last[other])
    starts = np.clip((first + last - _LOOK) * spectra.bins // 2, 0, window.length - size)
    frequencies = spectra.frequency(tracks.centre[np.stack([one, other], axis=1)])
    distance = np.abs(frequencies[:, 0] - frequencies[:, 1])
    reach = np.minimum(distance / 2, 4 * (tracks.width[one] + tracks.width[other] + 4) / spectra.bins)

    correlations = [np.empty(0)]
    for rows in window.batches(len(one), 2 * size):
        samples, _ = tame(window.snippets(starts[rows], size), backend)
        powers = window.band_powers(samples[:, None], frequencies[rows], reach[rows, None])
        # Only while either is on, or the burst's own edges would make them rise and fall together.
        powers /= powers.mean(axis=2, keepdims=True) + 1e-30
        on = powers.sum(axis=1, keepdims=True) > 0.5
        count = on.sum(axis=2, keepdims=True).astype(np.float32) + 1
        powers = (powers - (powers * on).sum(axis=2, keepdims=True) / count) * on
        spreads = xp.sqrt((powers * powers).sum(axis=2))
        products = (powers[:, 0] * powers[:, 1]).sum(axis=1) / (spreads[:, 0] * spreads[:, 1] + 1e-30)
        correlations.append(backend.to_host(products))
    degrees = np.minimum(last - first, _LOOK) * np.maximum(tracks.width[one], tracks.width[other])
    return np.concatenate(correlations) < -np.minimum(0.12 + 2.5 / np.sqrt(np.maximum(degrees, 1)), 0.7)


def by_products(tracks: Tracks) -> np.ndarray:
    """Which tracks lie within the time of a stronger one, and are explained by it."""
    first, last, centre, width, power = tracks.first, tracks.last, tracks.centre, tracks.width, tracks.power
    slack = _SLACK + tracks.doubt
    strong, weak = pairs_within(first, first - _SLACK, last)
    inside = (last[weak] <= last[strong] + slack[weak]) & (tracks.energy[weak] < tracks.energy[strong])
    strong, weak = strong[inside], weak[inside]

    ratio, frames = power[strong] / power[weak], (last - first)[weak]
    at_start = first[weak] <= first[strong] + slack[weak]
    at_end = last[weak] >= last[strong] - slack[weak]
    in_band = np.abs(centre[weak] - centre[strong]) < np.maximum(width[weak], width[strong]) / 2
    explained = (
        (ratio > _SHADOW)
        | ((ratio > _SPLATTER) & ((frames <= 8) | at_start | at_end))
        | ((ratio > _PART / 2) & at_start & at_end)
        | ((ratio > 1) & (frames <= 2) & (at_start | at_end))
        | ((ratio > 1) & in_band & ~tracks.whole_band[strong])
    )
    return np.bincount(weak[explained], minlength=len(tracks)) > 0
