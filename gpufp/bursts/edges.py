"""Where a track really starts and stops: first in its own band, and then to the sample if it dominates the others."""

import numpy as np

from gpufp.bursts.envelopes import FRAME_POINTS, NARROW, POINTS, SLAB_POINTS, envelopes
from gpufp.bursts.floor import BLOCK, Floor
from gpufp.bursts.pieces import smoothing
from gpufp.bursts.spectrogram import SLAB, Spectrogram
from gpufp.bursts.tracks import Tracks, doubt
from gpufp.device import Array, Backend, Kernel

_STRONG = 12.0  # Above this level over the noise, an edge is where the amplitude is half way up.
_NEAR = 128  # Samples on each side of an edge that show the power there.
_CPU_BATCH, _GPU_BATCH = 128, 1 << 15


def find_edges(tracks: Tracks, samples: Array, spectra: Spectrogram, floor: Floor, backend: Backend) -> np.ndarray:
    """[2, 2, tracks]: for the starts and the stops, their samples, and the power inside over the power outside.

    Those powers are above the noise. With no outside to go by, the ratio is zero.
    """
    bins, point = spectra.bins, spectra.bins // POINTS
    passes = tracks.passes
    shared = np.array([tracks.frequency, passes, tracks.power / passes, tracks.stop - tracks.start])
    centre, passes, level, length = np.concatenate([shared, shared], axis=1)
    rough, blur = np.concatenate([[tracks.start, tracks.start_blur], [tracks.stop, tracks.stop_blur]], axis=1)
    inward = np.array([1, -1]).repeat(len(tracks.start))
    frame = np.maximum(np.minimum(np.rint(rough / FRAME_POINTS).astype(int) - SLAB // 2, spectra.frames - SLAB), 0)

    # A stop is looked for as a start, with time running backwards.
    entry = (rough - frame * FRAME_POINTS) * inward + SLAB_POINTS * (inward < 0)
    half, unsure = smoothing(passes), np.ceil(doubt(level, passes))
    latest = entry + np.minimum(2 * blur + 2 + unsure * (level + 1 < _STRONG), length)
    first = bins // 8 + (frame * FRAME_POINTS + (passes > NARROW) / 2 + (SLAB_POINTS - 1) * (inward < 0)) * point
    dc, reach = floor.dc[frame // (SLAB * BLOCK)], np.minimum(12 + point + bins // passes, _NEAR - 32)
    in_band = inward, entry, entry - unsure, latest, level + 1, half // 2, np.maximum(unsure, 2 * half)
    searches, results = np.array([*in_band, first, reach, dc.real, dc.imag]).T.copy(), []
    for row in range(0, len(frame), step := _GPU_BATCH if backend.has_kernels else _CPU_BATCH):
        some = slice(row, row + step)
        powers = envelopes(
            spectra, floor, frame[some], centre[some], passes[some], level[some], backend, power_only=True
        ).power
        results.append(rises(powers, searches[some], samples, spectra.scale, point, backend))
    return np.concatenate(results).T.reshape(2, 2, -1)


def rises(
    powers: Array, searches: np.ndarray, samples: Array, scale: float, point: int, backend: Backend
) -> np.ndarray:
    """[edges, 2] on the host: the sample of each row's likeliest step up, and its contrast.

    A row of `searches` has its direction; the rough, earliest and latest points; its level; the points to skip before
    the step and then to average; the sample of point zero; how far the exact step may be; and the two parts of the DC.
    """
    count = len(searches)
    if backend.has_kernels:
        results = backend.xp.empty((count, 2))
        kernel = Kernel("edges", "rises").specialised(PARTS=samples.itemsize // 4)
        inputs = powers, backend.asarray(searches), count, samples.view(np.float32), np.int64(len(samples))
        backend.launch(kernel, -(-count // 4), 128, *inputs, scale, point, _STRONG, results)
        return backend.to_host(results)

    inward, entry, earliest, latest, level, skipped, averaged = searches.T[:7, :, None].astype(np.float32)
    first, reach, dc = searches[:, 7], searches[:, 8:9], searches[:, 9:].astype(np.float32, order="C").view("c8")
    powers, place = np.where(inward > 0, powers, powers[:, ::-1]), np.arange(SLAB_POINTS, dtype=np.float32)
    allowed = (place >= earliest) & (place < latest)
    inside = powers * (allowed & (place >= entry))
    on = np.maximum(np.where(level < _STRONG, level, inside.max(axis=1, keepdims=True) / 1.3), 2)
    # A strong signal's first pulse is enough, however long the pause after it.
    is_up = inside > np.maximum(on / 8, np.minimum(on / 2, _STRONG))
    allowed &= (level < _STRONG) | (place <= is_up.argmax(axis=1)[:, None] + skipped // 2) | ~is_up.any(axis=1)[:, None]
    best, scores = _likeliest(powers, on, np.minimum(on, _STRONG), allowed)
    rows = np.arange(count)
    up, down = np.maximum(scores[rows, best], 0), np.minimum(scores[rows, np.maximum(best - 1, 0)], 0)
    before = best[:, None].astype(np.float32) - skipped
    outside = (place < before) & (place >= before - averaged)
    points = outside.sum(axis=1)
    contrast = (
        (on[:, 0] - 1) / np.maximum((powers * outside).sum(axis=1) / np.maximum(points, 1) - 1, 0.1) * (points > 0)
    )
    inward = inward[:, 0].astype(int)
    rough = np.rint(first + inward * point * (best - up / (up - down + 1e-9))).astype(int)

    offsets = np.arange(-_NEAR, _NEAR)
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = np.abs(
            samples.take((rough - (inward < 0))[:, None] + inward[:, None] * offsets, mode="clip") * scale - dc
        )
        sizes[~(sizes < 1e15)] = 0
    # The mean of a low power of the samples is little moved by an impulse.
    typical = (np.sqrt(sizes).reshape(count, -1, 32).sum(axis=2) / 32) ** 4
    on = 1.15 * typical[:, _NEAR // 32 :].max(axis=1, keepdims=True) + 1e-30
    step = on / np.maximum(1.48 * typical[:, :1], on / 50)
    exact = _likeliest(sizes * sizes, on, np.maximum(step, 2), np.abs(offsets) <= reach)[0] - _NEAR
    return np.array([rough + inward * exact * ((step[:, 0] > 2.5) & (np.abs(exact) < reach[:, 0] - 1)), contrast]).T


def _likeliest(
    powers: np.ndarray, on: np.ndarray, step: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where power steps up to `on` by the ratio `step`: the least of a running sum of log likelihood ratios."""
    scores = np.minimum(powers / on, 1.3) - np.log(step) / (step - 1)
    return np.where(allowed, scores.cumsum(axis=1) - scores, np.inf).argmin(axis=1), scores
