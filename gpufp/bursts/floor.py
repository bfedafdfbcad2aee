"""The noise floor: a gain for each slab, which follows steps at once, times a shape for each bin of each block."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.bursts.spectrogram import SLAB, Spectrogram, band_moments
from gpufp.device import Array, Backend, Kernel

BLOCK = 64
"""Slabs that share a shape."""

_LOW_BINS = 10  # A slab's level is the power that one bin in this many is under.
_DYNAMIC_RANGE = 1e7  # Where there is no noise, the floor is put this far under the strongest bin.
_SILENCE, _SILENT_SHARE = 1e12, 1 / 8  # A block with this share of its slabs this far down has no noise to measure.
_SIGNAL = 1e3  # A slab's strongest bin over its level.
_WHITE = 1.9  # The shape of white noise.
_SUNKEN = 0.7  # Of the gain. Noise alone never takes a slab's level this low.
_SAME_GAIN = 1.25  # Gains within this ratio differ by chance.
_POOL = 8  # Bins that are averaged where one is too noisy.
_LOOKED_AT = 16  # Slabs of a block in which short pauses are looked for.
_PAUSE_SHARE, _PAUSE_LEVEL = 16, 0.61  # One pooled pair of noise frames in 16 is under 0.61 of the mean.
_KERNEL, _THREADS, _CACHED = Kernel("order_statistic", "order_statistic"), 128, 1 << 16


@dataclass(frozen=True)
class Floor:
    """A cell of noise has the mean `gain[slab] / weights[block, bin]`, in the recording's own units."""

    gain: np.ndarray
    weights: Array
    raised: np.ndarray
    """[slabs], on the host: how far the whole band stands above the floor."""

    def levels(self, spectra: Spectrogram, bands: np.ndarray, count: int, backend: Backend) -> np.ndarray:
        """`band_moments` for rows of a first frame, a slab, a low bin and a high bin, in cells of that slab's noise.

        One floor serves all of a row's frames, so their changes are changes in the samples themselves.
        """
        first, slab, low, high = bands.T
        rectangles = np.stack([first, slab // BLOCK, low, high], axis=1)
        frames = np.clip(first[:, None] + np.arange(count), 0, len(spectra.cells) - 1)
        scales = spectra.units[frames // SLAB] / self.gain[slab, None]
        return band_moments(spectra.cells, self.weights, rectangles, count, backend) * scales[..., None]


def gain_reach(longest: int, bins: int) -> int:
    """Half the slabs for which the whole band must stay raised, to be taken for a change of gain."""
    return max(longest // (16 * SLAB * bins), 2)


def memory_blocks(longest: int, bins: int) -> int:
    """The earlier blocks whose shape is remembered, so that a burst does not become its own floor."""
    return -(-longest // (BLOCK * SLAB * bins))


def estimate_floor(spectra: Spectrogram, longest: int, backend: Backend) -> Floor:
    xp, slabs = backend.xp, len(spectra.units)
    extremes = xp.stack([order_statistic(spectra.sums, spectra.kept // _LOW_BINS, backend), spectra.sums.max(axis=1)])
    level, peak = backend.to_host(extremes) * spectra.units / SLAB
    whole = max(spectra.frames // SLAB, 1)
    reach = gain_reach(longest, spectra.bins)
    lasting, loudest = _lasting(level[:whole], reach), _around(peak[:whole], reach).max(axis=0)
    noiseless = lasting * _SILENCE <= loudest
    gain = np.pad(np.where(noiseless, loudest / _DYNAMIC_RANGE + 1e-200, lasting), (0, slabs - whole), "edge")
    scales = backend.asarray(np.minimum(spectra.units / gain, 1e20).astype(np.float32))

    # The last block reaches back, so as to be as long as the others.
    size = min(BLOCK, whole)
    members = np.minimum(np.arange(0, slabs, BLOCK), whole - size)[:, None] + np.arange(size)
    # A little silence among noise is lost samples. Among signals, it shows that there is no noise.
    silence, signal = noiseless[members].mean(axis=1), (peak > _SIGNAL * level)[members].mean(axis=1)
    is_silent = (silence >= _SILENT_SHARE) | ((silence > 0) & (signal > 0.5))
    members, counts, block_gain = _usable(members, level[members] > _SUNKEN * gain[members], gain[members])
    together = len(members) if backend.has_kernels else 4
    batches = (slice(first, first + together) for first in range(0, len(members), together))
    parts = [_shapes(spectra, scales, members[rows], counts[rows], backend) for rows in batches]
    shapes, lowered = (xp.concatenate(part) for part in zip(*parts, strict=True))
    shapes = xp.where(backend.asarray(is_silent)[:, None], np.float32(_WHITE), shapes)

    memory = min(memory_blocks(longest, spectra.bins), len(shapes) - 1)
    remembered = np.maximum(np.arange(len(shapes)) - memory, 0)[:, None] + np.arange(memory + 1)
    # A higher gain may have been a long burst's splatter, which makes the shape of the noise under it too low.
    doubts = np.where(is_silent[remembered], 1, np.clip(block_gain[remembered] / block_gain[:, None], 1, 1e9))
    weights = 1 / (shapes[backend.asarray(remembered)] * backend.asarray(doubts, np.float32)[..., None]).min(axis=1)
    return Floor(gain, weights, level / gain * backend.to_host(lowered)[np.arange(slabs) // BLOCK])


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    """[2 * reach + 1, len(values)]: each value's neighbourhood."""
    return sliding_window_view(np.pad(values, reach, "edge"), len(values))


def _lasting(level: np.ndarray, reach: int) -> np.ndarray:
    """A morphological opening, which removes short rises and leaves steps where they are."""
    if len(level) <= 2 * reach:
        return np.full(len(level), level.min())
    # One slab more, so that the slab with a step in it has the higher gain.
    return _around(_around(level, reach).min(axis=0), reach + 1).max(axis=0)


def _usable(members: np.ndarray, is_whole: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's slabs at its lowest gain, repeated to fill the places of the rest; their count; and that gain.

    A slab beside a step, or with samples missing, is not whole.
    """
    is_whole = is_whole | ~is_whole.any(axis=1, keepdims=True)
    ordered = np.sort(np.where(is_whole, gains, np.inf), axis=1)
    low_gain = ordered[np.arange(len(members)), is_whole.sum(axis=1) // 16]
    is_usable = is_whole & (gains <= _SAME_GAIN * low_gain[:, None])
    counts, usable_first = is_usable.sum(axis=1), np.argsort(~is_usable, axis=1, kind="stable")
    stand_ins = np.take_along_axis(usable_first, np.cumsum(~is_usable, axis=1) % counts[:, None], axis=1)
    return np.where(is_usable, members, np.take_along_axis(members, stand_ins, axis=1)), counts, low_gain


def _shapes(
    spectra: Spectrogram, scales: Array, members: np.ndarray, counts: np.ndarray, backend: Backend
) -> tuple[Array, Array]:
    """[blocks, kept] for the blocks whose slabs are `members`, and by how much pauses lowered most of each one."""
    xp, (blocks, size) = backend.xp, members.shape
    slabs = backend.asarray(members)
    powers = spectra.sums[slabs]
    powers *= (scales[slabs] / SLAB)[..., None]
    steady = _quiet_mean(powers, backend).reshape(blocks, -1, _POOL)
    pooled = _pool(steady, backend)
    # Only a spur, or the edge of a filter, differs from its neighbours by more than chance.
    chance = backend.asarray(1 + 4 / np.sqrt(SLAB * counts), np.float32)[:, None, None]
    steady = xp.where((steady < pooled * chance) & (steady * chance > pooled), pooled, steady)

    # Traffic can be so dense that no whole slab is quiet, so pairs of frames get their own estimate.
    stride = max(size // _LOOKED_AT, 1)
    uneven = np.arange(size // stride) * stride + (np.arange(size // stride) * 0.618034 % 1 * stride).astype(int)
    slabs = backend.asarray(members[:, uneven])
    frames = spectra.cells.reshape(-1, SLAB // 2, 2, spectra.kept)[slabs]
    pairs = (frames[..., 0, :] + frames[..., 1, :]).reshape(*slabs.shape, SLAB // 2, -1, _POOL)
    pairs = (_pool(pairs, backend)[..., 0] * scales[slabs][..., None, None]).reshape(blocks, -1, pooled.shape[1])
    paused = order_statistic(pairs.swapaxes(1, 2), pairs.shape[1] // _PAUSE_SHARE, backend)[..., None] / (
        2 * _PAUSE_LEVEL
    )
    # A steady narrow signal also dips by chance, but not to the floor beside it.
    beside = xp.minimum(xp.roll(pooled, 2, axis=1), xp.roll(pooled, -2, axis=1))
    keyed = (paused < 0.55 * pooled) & ((paused < 1.7 * beside) | (paused < 0.1 * pooled))
    keyed &= backend.asarray(2 * counts > size)[:, None, None]
    # Pauses of exact zeros are lost samples or padding, unless the floor beside them is as low.
    paused = xp.maximum(paused, xp.where(paused > 0, pooled / 1e6, pooled.min(axis=1, keepdims=True)))
    lowered = order_statistic(xp.where(keyed, pooled / paused, 1)[..., 0], pooled.shape[1] // _LOW_BINS, backend)
    return xp.where(keyed, paused, steady).reshape(blocks, -1), lowered


def _quiet_mean(powers: Array, backend: Backend) -> Array:
    """The mean over axis 1 of the values that are not far above it, found by growing it from the least of them.

    Powers are over the gain, which most bins are above, so a floor under one can only come from lost samples.
    """
    xp = backend.xp
    least = powers.min(axis=1)
    # One bin's least may be a fluke, but not its neighbours' too.
    mean = xp.maximum(xp.maximum(xp.roll(least, 1, axis=1), xp.roll(least, -1, axis=1)), least)
    mean = xp.maximum(2 * mean, 1.5)
    for _ in range(2):
        quiet = (powers < 2.1 * mean[:, None]).astype(np.float32)
        count = _total(quiet, backend)
        mean = xp.maximum(_total(xp.multiply(quiet, powers, out=quiet), backend) / count, 1)
    return mean


def order_statistic(values: Array, rank: int, backend: Backend) -> Array:
    """The value of that rank from the least, along the last axis of float32 values that are not negative."""
    rows = values.reshape(-1, values.shape[-1])
    results = backend.xp.empty(len(rows), np.float32)
    if backend.has_kernels:
        inputs = backend.asarray(rows), len(rows), int(rows.shape[1]), int(rank)
        backend.launch(_KERNEL, -(-len(rows) * 32 // _THREADS), _THREADS, *inputs, results)
    else:
        step = _CACHED // rows.shape[1]
        for first in range(0, len(rows), step):
            results[first : first + step] = np.sort(rows[first : first + step])[:, rank]
    return results.reshape(values.shape[:-1])


def _pool(groups: Array, backend: Backend) -> Array:
    return _total(groups.reshape(-1, _POOL, 1), backend).reshape(*groups.shape[:-1], 1) / _POOL


def _total(values: Array, backend: Backend) -> Array:
    """The sum over axis 1 of three. A GPU adds by halves, because its own sum takes its order from the batch's size."""
    if not backend.has_kernels:
        return np.einsum("ijk->ik", values)
    while (count := values.shape[1]) > 1:
        halves = values[:, : count // 2] + values[:, count - count // 2 :]
        if count % 2:
            halves[:, 0] += values[:, count // 2]
        values = halves
    return values[:, 0]
