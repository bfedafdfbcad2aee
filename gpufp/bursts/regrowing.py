"""A short, weak burst is diluted by the rest of its slab, and found only in part. Its own frames show all of it."""

import numpy as np

from gpufp.bursts.floor import BLOCK, Floor
from gpufp.bursts.spectrogram import SLAB, Spectrogram
from gpufp.bursts.tracks import Tracks, evidence_for, excess_moments, pairs_within
from gpufp.device import Backend

_FRAMES = 6  # The longest track that counts as short.
_WEAK = 25.0  # In cells of noise.
_PART = 1.9  # A cell above this is likelier to be from a burst at 5 dB than from noise.
_BATCH = 1024


def regrow(tracks: Tracks, spectra: Spectrogram, floor: Floor, backend: Backend) -> Tracks:
    """Replace each short, weak track by the best rectangle around it, and keep one of those that then coincide."""
    is_seed = (tracks.last - tracks.first <= _FRAMES) & (tracks.power < _WEAK * tracks.width) & ~tracks.whole_band
    seeds = tracks.take(is_seed)
    if not len(seeds):
        return tracks
    batches = (seeds.take(slice(first, first + _BATCH)) for first in range(0, len(seeds), _BATCH))
    low, high = np.concatenate([_best_bands(batch, spectra, floor, backend) for batch in batches], axis=1)

    origin = (seeds.first + seeds.last) // 2 - _FRAMES
    bands = np.stack([origin, seeds.first // SLAB, low, high], axis=1)
    moments = excess_moments(floor.levels(spectra, bands, 2 * _FRAMES, backend), low, high)
    frames = origin[:, None] + np.arange(2 * _FRAMES)
    levels = (1 + moments[..., 0] / (high - low)[:, None]) * ((frames >= 0) & (frames < spectra.frames))
    first, last = origin + _best_span(levels, np.full(len(seeds), _FRAMES))
    sums = (moments * ((frames >= first[:, None]) & (frames < last[:, None]))[..., None]).sum(axis=1)
    grown = Tracks(first, last, sums, evidence_for(sums[:, 0], last - first, high - low), seeds.whole_band)

    # What has grown to the limit is part of something longer.
    better = (grown.evidence > seeds.evidence) & (last - first <= _FRAMES + 1)
    grown = Tracks.join([grown.take(better), seeds.take(~better)])
    one, other = pairs_within(grown.first, grown.first - _FRAMES, grown.last - 1)
    centre, width, rank = grown.centre, grown.width, np.argsort(np.argsort(grown.evidence, kind="stable"))
    overlap = (grown.last[other] > grown.first[one]) & (2 * np.abs(centre[one] - centre[other]) < width[other] + 2)
    beaten = np.bincount(one[overlap & (rank[one] < rank[other])], minlength=len(grown)) > 0
    return Tracks.join([tracks.take(~is_seed), grown.take(~beaten)])


def _best_bands(seeds: Tracks, spectra: Spectrogram, floor: Floor, backend: Backend) -> np.ndarray:
    frames = np.minimum(seeds.first[:, None] + np.arange(_FRAMES), seeds.last[:, None] - 1)
    counted = np.arange(_FRAMES) < (seeds.last - seeds.first)[:, None]
    scales = counted / counted.sum(axis=1)[:, None] * spectra.units[frames // SLAB] / floor.gain[frames[:, :1] // SLAB]
    cells = spectra.cells[backend.asarray(frames)] * backend.asarray(scales, np.float32)[..., None]
    means = (
        sum(cells[:, frame] for frame in range(_FRAMES)) * floor.weights[backend.asarray(seeds.first // SLAB // BLOCK)]
    )
    return _best_span(backend.to_host(means), np.clip(np.rint(seeds.centre), 0, spectra.kept - 1).astype(int))


def _best_span(levels: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """[2, rows]: the likeliest start and stop of a weak signal that includes each row's anchor."""
    scores = np.where(levels > 3 * _WEAK, -1e3, np.minimum(levels, 3 * _PART) - _PART)
    sums = np.zeros((len(levels), levels.shape[1] + 1), levels.dtype)
    np.cumsum(scores, axis=1, out=sums[:, 1:])
    before = np.arange(sums.shape[1]) <= anchor[:, None]
    return np.stack([np.where(before, sums, np.inf).argmin(axis=1), np.where(before, -np.inf, sums).argmax(axis=1)])
