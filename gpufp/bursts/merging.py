"""One emitter can leave several tracks: the tones of FSK, sidelobes, harmonics and the clicks of switching."""

from dataclasses import replace

import numpy as np

from gpufp.bursts.spectrogram import SLAB, Spectrogram, tame
from gpufp.bursts.tracks import Tracks, best_parents, pairs_within, roots
from gpufp.bursts.types import Bursts
from gpufp.bursts.window import Window

_SLACK = 2  # Frames by which the edges of one emitter's strong tracks differ.
_PART = 10.0  # A track weaker than its leader by more than this is a by-product, and no part of its measures.
_SPLATTER = 50.0  # A short track this much weaker than one that surrounds it in time is a by-product.
_SHADOW = 3000.0  # So is any track this much weaker.
_FAINT = 3.0  # A track under this many times the noise is faint.
_SEQUEL = 40  # Frames that a track must have lasted for one of like power to be taken for its sequel.
_SAME_SAMPLE = 4  # Samples by which edges that are the same may differ.
# The standard deviations and the least correlation that show two tracks to be keyed together.
_SURE_TOGETHER = 3.0, 0.08  # When they share both edges.
_SURE_APART = 3.5, 0.35  # When they do not, and one's splatter may be all that relates them.
_LOOK = 8  # Frames in which two tracks are checked for taking turns.


def merge_parts(tracks: Tracks, spectra: Spectrogram, window: Window, longest: int) -> Tracks:
    """Join the tracks that start together and are parts of one signal."""
    weak, strong, end_together = _starting_together(tracks)
    centre, width, frames = tracks.centre, tracks.width, tracks.last - tracks.first
    distance = np.abs(centre[weak] - centre[strong])
    across_edge = (spectra.kept == spectra.bins) & (distance > spectra.bins / 2)
    clearance = np.where(across_edge, spectra.bins - distance, distance) - (width[weak] + width[strong]) / 2
    both_wide = np.minimum(width[weak], width[strong]) > spectra.kept / 2
    overlapping = (clearance < 0) & (both_wide | ~(tracks.whole_band[weak] | tracks.whole_band[strong]))
    touching = end_together & (clearance < np.maximum(0.45 * np.maximum(width[weak], width[strong]), 2))
    clicks = (np.maximum(frames[weak], frames[strong]) <= 2) & (np.abs(tracks.first[weak] - tracks.first[strong]) <= 1)
    joined = overlapping | touching | clicks
    tracks = _merged(tracks, weak[joined], strong[joined], spectra, longest)

    weak, strong, end_together = _starting_together(tracks)
    power, narrow = tracks.power, ~tracks.whole_band
    unsure = end_together & narrow[weak] & narrow[strong] & (power[weak] * _PART > power[strong])
    unsure &= (
        np.bincount(weak[end_together & (power[strong] > _SPLATTER * power[weak])], minlength=len(tracks))[weak] == 0
    )
    weak, strong = _strongest(tracks, weak[unsure], strong[unsure], 2)
    joined = _keyed_together(tracks, weak, strong, _SURE_TOGETHER, spectra, window)
    return _merged(tracks, weak[joined], strong[joined], spectra, longest)


def _starting_together(tracks: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of a weaker and a stronger track, and whether they end together too."""
    first, last, slack = tracks.first, tracks.last, _SLACK + tracks.doubt
    one, other = pairs_within(first, first - slack, first + slack)
    is_weaker = tracks.energy[one] < tracks.energy[other]
    weak, strong = one[is_weaker], other[is_weaker]
    return weak, strong, np.abs(last[weak] - last[strong]) <= slack[weak]


def _strongest(tracks: Tracks, weak: np.ndarray, strong: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Only each weak track's pairs with its `count` strongest partners."""
    order = np.lexsort((-tracks.energy[strong], weak))
    order = order[np.arange(len(order)) - np.searchsorted(weak[order], weak[order]) < count]
    return weak[order], strong[order]


def _merged(tracks: Tracks, weak: np.ndarray, strong: np.ndarray, spectra: Spectrogram, longest: int) -> Tracks:
    centre, width, power = tracks.centre, tracks.width, tracks.power
    leader = roots(best_parents(len(tracks), weak, strong, tracks.energy[strong]))
    part = power * _PART > power[leader]
    # Frequency is a circle, so a part just across the band's edge is moved next to its leader.
    reach = (width + width[leader]) / 2 + spectra.bins / 16
    beyond = (spectra.kept == spectra.bins) & (spectra.bins - np.abs(centre - centre[leader]) < reach)
    shift = np.where(beyond & (reach < spectra.bins / 2), np.sign(centre[leader] - centre) * spectra.bins, 0)
    total, linear, square = tracks.moments.T
    moved = np.stack([total, linear + shift * total, square + 2 * shift * linear + shift**2 * total], axis=1)
    return replace(tracks, moments=moved).take(part).gathered(leader[part], longest)


def _keyed_together(
    tracks: Tracks,
    one: np.ndarray,
    other: np.ndarray,
    sureness: tuple[float, float],
    spectra: Spectrogram,
    window: Window,
) -> np.ndarray:
    """Whether two tracks' powers are related beyond chance, as those of two emitters are not.

    The tones of FSK take turns, and the harmonics of on-off keying come and go with it.
    """
    backend, xp, size = window.backend, window.backend.xp, _LOOK * spectra.bins
    # Clear of the edges, where any two would rise and fall together.
    first = (np.maximum(tracks.first[one], tracks.first[other]) + 1) * spectra.bins
    last = (np.minimum(tracks.last[one], tracks.last[other]) - 1) * spectra.bins
    starts = np.clip((first + last - size) // 2, 0, window.length - size)
    clear = (np.stack([first, last], axis=1) - starts[:, None]) // 2
    frequencies = spectra.frequency(tracks.centre[np.stack([one, other], axis=1)])
    distance = np.abs((frequencies[:, 0] - frequencies[:, 1] + 0.5) % 1 - 0.5)
    reach = np.clip(0.45 * distance, 1 / size, 6 * (tracks.width[one] + tracks.width[other] + 8) / spectra.bins)

    results = [np.empty((0, 2))]
    for rows in window.batches(len(one), 2 * size):
        samples, _ = tame(window.snippets(starts[rows], size), backend)
        powers = window.band_powers(samples[:, None], frequencies[rows], reach[rows, None])
        powers = powers[..., ::2] + powers[..., 1::2]
        limits, place = backend.asarray(clear[rows])[:, :, None, None], xp.arange(size // 2)
        inside = ((place >= limits[:, 0]) & (place < limits[:, 1])).astype(np.float32)
        share = inside / (inside.sum(axis=2, keepdims=True) + 1e-6)
        powers = xp.minimum(powers / ((powers * share).sum(axis=2, keepdims=True) + 1e-30), 4)
        powers = (powers - (powers * share).sum(axis=2, keepdims=True)) * inside
        # The slight ripple of a constant envelope counts for nothing.
        powers /= xp.sqrt((powers * powers + 0.01 * inside).sum(axis=2, keepdims=True)) + 1e-15
        # Bartlett's formula for the variance that the correlation would have by chance.
        densities = xp.square(xp.abs(backend.fft.rfft(powers)))
        variance = (densities[:, 0] * densities[:, 1]).sum(axis=1) * share.max(axis=2)[:, 0] * (4 / size)
        results.append(backend.to_host(xp.stack([(powers[:, 0] * powers[:, 1]).sum(axis=1), variance], axis=1)))
    correlation, variance = np.concatenate(results).T
    # The formula cannot vouch for a periodic pattern, which is judged by the number of symbols in it.
    symbols = np.clip((last - first) / spectra.bins, 1, _LOOK) * np.minimum(tracks.width[one], tracks.width[other])
    sigmas, least = sureness
    bar = np.clip(sigmas * np.sqrt(variance), least, np.clip(4 / np.sqrt(symbols), 0.5, 0.8))
    # Impulses and leakage raise both bands at once, so it takes more to show that they rise together.
    return (correlation < -bar) | (correlation > np.maximum(bar, 0.6))


def echoes(bursts: Bursts, bins: int) -> np.ndarray:
    """Which bursts took their start from a far stronger one, under whose splatter they really began."""
    weak, strong = pairs_within(bursts.start, bursts.start - bins, bursts.start + bins)
    power = 10 ** (bursts.snr_db / 10) * bursts.bandwidth
    start_together = np.abs(bursts.start[strong] - bursts.start[weak]) <= _SAME_SAMPLE
    end_together = np.abs(bursts.length[strong] - bursts.length[weak]) <= _SAME_SAMPLE
    bar = np.where(start_together, np.where(end_together, _PART, _SPLATTER), _SHADOW)
    return np.bincount(weak[power[strong] > bar * power[weak]], minlength=len(bursts)) > 0


def by_products(tracks: Tracks, wanted: np.ndarray, spectra: Spectrogram, window: Window) -> np.ndarray:
    """Which of the `wanted` tracks start during another one, and are explained by it."""
    first, last, centre, width, power = tracks.first, tracks.last, tracks.centre, tracks.width, tracks.power
    host, track = pairs_within(first, first - _SLACK, last)
    host, track = (side[wanted[track] & (host != track)] for side in (host, track))

    ratio, distance = power[host] / power[track], np.abs(centre[track] - centre[host])
    slack, frames, narrow = _SLACK + tracks.doubt[track], (last - first)[track], ~tracks.whole_band[host]
    at_start, at_end = first[track] <= first[host] + slack, last[track] >= last[host] - slack
    inside = (last[track] <= last[host] + slack) & (tracks.energy[track] < tracks.energy[host])
    in_band = narrow & (distance < (width[track] + width[host]) / 2 + 1)
    sidelobe = narrow & (ratio > _PART * np.maximum(distance / width[host] - 0.5, 1) ** 2)
    # Like a later stretch of one tone of FSK, or of a chirp, that was not joined to the rest.
    sequel = narrow & (first[host] + _SEQUEL < first[track]) & (ratio > 0.4) & (ratio < 4)

    explained = inside & (
        (ratio > _SHADOW)
        | ((ratio > _SPLATTER) & ((frames <= SLAB) | at_start | at_end))
        | ((ratio > 2 * _PART) & at_start & at_end)
        | ((ratio > 1) & (frames <= 2) & (at_start | at_end))
        | ((ratio > 0.5) & in_band)
        | sidelobe
    )
    # A sidelobe may seem to outlast its burst, by running on into those of the next.
    explained |= sidelobe & (at_start | (ratio > 2 * _SPLATTER) | (power < _FAINT * width)[track])
    explained |= sequel & in_band & (first[track] + _SLACK < last[host])
    found = np.bincount(track[explained], minlength=len(tracks)) > 0

    overlap = np.minimum(last[track], last[host]) - first[track]
    unsure = ~found[track] & narrow & (inside | sequel) & (overlap > 3)
    track, host = _strongest(tracks, track[unsure], host[unsure], 1)
    found[track] = _keyed_together(tracks, track, host, _SURE_APART, spectra, window)
    return found
