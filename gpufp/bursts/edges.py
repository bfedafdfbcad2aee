"""Where a track really starts and ends: first to the frame, then to the sample."""

from dataclasses import dataclass

import numpy as np

from gpufp.bursts.floor import Floor
from gpufp.bursts.spectrogram import BINS_A_DEGREE, SLAB, Spectrogram, tame
from gpufp.bursts.tracks import MOST_DOUBT, Tracks
from gpufp.bursts.types import Columns
from gpufp.bursts.window import Window
from gpufp.device import Array, Backend, Kernel

_REACH = MOST_DOUBT + 6  # Frames on each side of an edge.
_SNIPPET = 4  # Frames in which an edge is looked for at the sample.
_NEAR = 128  # Samples on each side of a rough edge in which the exact one is looked for.
_SHORTEST = 12  # Samples for which power must stay up.
_KERNEL, _THREADS = Kernel("first_rise", "first_rise"), 32


@dataclass(frozen=True, eq=False)
class Edges(Columns):
    """One edge of each track."""

    frame: np.ndarray
    """The boundary between frames that the edge is just inside."""
    contrast: np.ndarray
    """The band's power inside over its power outside."""
    is_real: np.ndarray
    """Whether the power changes here. If not, the track is part of something steady, or the floor has moved."""


def frame_edges(tracks: Tracks, inward: int, spectra: Spectrogram, floor: Floor, backend: Backend) -> Edges:
    """The starts if `inward` is 1, and the ends if it is -1."""
    edge, width = tracks.first if inward > 0 else tracks.last, tracks.width
    centre = tracks.centre % spectra.bins
    low = np.clip(np.rint(centre - width / 2 - 0.25), 0, spectra.kept - 1).astype(int)
    high = np.clip(np.rint(centre + width / 2 + 1.25), low + 1, spectra.kept).astype(int)
    bands = np.stack([edge - _REACH, tracks.first // SLAB, low, high], axis=1)
    frames = edge[:, None] + np.arange(-_REACH, _REACH)
    levels = floor.levels(spectra, bands, 2 * _REACH, backend)[:, ::inward, 0] / (high - low)[:, None]
    exists = ((frames >= 0) & (frames < spectra.frames))[:, ::inward]

    place, doubt, length = np.arange(-_REACH, _REACH), tracks.doubt[:, None], (tracks.last - tracks.first)[:, None]
    level = 1 + tracks.power[:, None] / (high - low)[:, None]
    scores = (np.minimum(levels, level) - np.log(level) / (1 - 1 / level)) * exists
    gains = np.cumsum(scores[:, ::-1], axis=1)[:, ::-1]
    allowed = (np.abs(place) <= doubt) & (place < length) & exists
    best = place[np.where(allowed, gains, -np.inf).argmax(axis=1)][:, None]

    inside = (place >= best) & (place < np.minimum(best + np.maximum(2 * doubt, 4), length)) & exists
    outside = (place < best - 1) & (place >= best - 1 - np.maximum(doubt, 2)) & exists
    # With only one frame to go by, that one must serve, though it may hold a sliver of the burst.
    outside |= (place == best - 1) & exists & ~outside.any(axis=1, keepdims=True)
    count = outside.sum(axis=1)
    within = (levels * inside).sum(axis=1) / np.maximum(inside.sum(axis=1), 1)
    without = (levels * outside).sum(axis=1) / np.maximum(count, 1)
    is_floor = without < 1 + 3 / np.sqrt(np.maximum(count * (high - low) / BINS_A_DEGREE, 1))
    contrast = within / np.maximum(without, 1)
    return Edges(edge + inward * best[:, 0], contrast, (count > 0) & (contrast > np.where(is_floor, 1.5, 3)))


def sample_edges(
    tracks: Tracks, edges: Edges, inward: int, dc: np.ndarray, spectra: Spectrogram, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's sample, and whether there is more to it than the odd nonzero sample of coarsely quantised noise."""
    backend, xp, size = window.backend, window.backend.xp, _SNIPPET * spectra.bins
    origins = np.clip(edges.frame * spectra.bins + inward * spectra.bins // 4 - size // 2, 0, window.length - size)
    entry = edges.frame * spectra.bins - origins if inward > 0 else origins + size - edges.frame * spectra.bins
    inside = np.stack([entry, entry + (tracks.last - tracks.first) * spectra.bins - 1], axis=1)
    frequency, width = spectra.frequency(tracks.centre), (tracks.width + 1.5) / spectra.bins
    # A strong burst can afford a wider filter, which has a quicker rise.
    widening = np.clip(np.sqrt(edges.contrast / 10), 1, 1.5)
    passband = np.minimum(np.maximum(width * widening, 3 / spectra.bins), 1)
    contrast = 1 + np.maximum(edges.contrast - 1, 1) * width / passband

    results = [np.empty((0, 4))]
    for rows in window.batches(len(tracks), size):
        raw = window.snippets(origins[rows], size)
        offset = dc[rows] if window.is_complex else dc[rows].real
        samples, _ = tame(raw - backend.asarray(offset, window.dtype)[:, None], backend)
        narrow = window.band_powers(samples, frequency[rows], passband[rows] * 0.55)
        narrow = narrow[:, ::2] + narrow[:, 1::2]
        narrow = (narrow[:, ::2] + narrow[:, 1::2])[:, ::inward]
        # A filter spreads an edge both ways, and leaves it at half the amplitude.
        ratio = backend.asarray(np.minimum(contrast[rows], np.where(passband[rows] > 0.25, 100, 12)), np.float32)
        level = _on_level(narrow, backend.asarray(inside[rows] // 32), xp)
        rough = 4 * _rise(narrow, level, ratio, backend.asarray(passband[rows], np.float32), 4, backend)
        places = xp.clip(rough[:, None] + xp.arange(-_NEAR, _NEAR), 0, size - 1)
        places = (places if inward > 0 else size - 1 - places) + size * xp.arange(len(places))[:, None]
        fine, step = _unfiltered_rise(xp.square(xp.abs(samples.ravel()[places])), backend)
        fine = xp.maximum(rough - _NEAR + fine, 0)
        nonzero = (raw.ravel()[places[:, _NEAR:]] != 0).sum(axis=1)
        results.append(backend.to_host(xp.stack([rough, fine, step, nonzero], axis=1)))

    rough, fine, step, nonzero = np.concatenate(results).T
    rise = np.where((step > 2.5) & (np.abs(fine - rough) < 4 + 2 / passband), fine, rough).astype(int)
    return origins + (rise if inward > 0 else size - rise), nonzero > _SHORTEST


def _unfiltered_rise(powers: Array, backend: Backend) -> tuple[Array, Array]:
    """The rise near the middle of each row, and its power ratio. It is exact for a burst that dominates the band."""
    xp = backend.xp
    before, after = powers[:, : _NEAR // 2].mean(axis=1), powers[:, _NEAR:].mean(axis=1) + 1e-30
    ratio = after / xp.maximum(before, after / 100)
    return _rise(powers, after, xp.maximum(ratio, 2), xp.ones(len(powers), np.float32), 1, backend), ratio


def _on_level(powers: Array, inside: Array, xp: Array) -> Array:
    """The mean power of each row while it is on. `inside` has the first and last group of 8 values to go by."""
    groups = powers.reshape(len(powers), -1, 8).mean(axis=2)
    place = xp.arange(groups.shape[1])
    groups *= (place >= inside[:, :1]) & (place <= inside[:, 1:])
    on = groups >= groups.max(axis=1, keepdims=True) / 8
    return (groups * on).sum(axis=1) / on.sum(axis=1).astype(np.float32) + 1e-30


def _rise(powers: Array, level: Array, ratio: Array, passband: Array, stride: int, backend: Backend) -> Array:
    """Where each row's power first stays up, for a step of about `ratio` to `level`, with `stride` samples a value."""
    xp = backend.xp
    # Where a sample is as likely from either side, and for how long the power must stay up to be no accident.
    threshold = xp.log(ratio) / (ratio - 1)
    lasting = xp.maximum(xp.maximum(16 / (ratio - 1 - xp.log(ratio)), 2) / passband, _SHORTEST) / stride
    return first_rise(xp.minimum(powers / level[:, None], 1.5), threshold, lasting * (1 - threshold), backend)


def first_rise(powers: Array, thresholds: Array, alarms: Array, backend: Backend) -> Array:
    """Page's test on each row: where the sum of power over the threshold begins its first climb as high as the alarm.

    In a row where it never climbs that high, where it begins its highest climb.
    """
    rows, width = powers.shape
    if backend.has_kernels:
        rises = backend.xp.empty(rows, np.int32)
        inputs = (backend.asarray(array, np.float32) for array in (powers, thresholds, alarms))
        backend.launch(_KERNEL, -(-rows // _THREADS), _THREADS, *inputs, int(rows), int(width), rises)
        return rises
    sums = np.zeros((rows, width + 1), np.float32)
    np.cumsum(powers - thresholds[:, None], axis=1, out=sums[:, 1:])
    lowest = np.minimum.accumulate(sums, axis=1)
    alarm = np.minimum(sums - lowest, alarms[:, None]).argmax(axis=1)
    return (lowest == lowest[np.arange(rows), alarm, None]).argmax(axis=1)
