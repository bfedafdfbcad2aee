"""The noise floor: a gain for each slab, which follows steps at once, times a shape for each bin of each block."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.bursts.spectrogram import SLAB, Spectrogram, band_moments
from gpufp.device import Array, Backend

BLOCK = 64
"""Slabs that share a shape."""

_LOW_BINS = 10  # A slab's level is the power that one bin in this many is under.
_DYNAMIC_RANGE = 1e7  # Where there is no noise, the floor is put this far under the strongest bin.
_SILENCE, _SILENT_SHARE = 1e12, 1 / 8  # A block with this share of its slabs this far down has no noise to measure.
_WHITE = 1.9  # The shape of white noise.
_SUNKEN = 0.7  # Of the gain. Noise alone never takes a slab's level this low.
_POOL = 8  # Bins that are averaged where one is too noisy.
_LOOKED_AT = 16  # Slabs of a block in which short pauses are looked for.
_PAUSE_SHARE, _PAUSE_LEVEL = 16, 0.61  # One pooled pair of noise frames in 16 is under 0.61 of the mean.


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
    rank, step = spectra.kept // _LOW_BINS, slabs if backend.has_kernels else 4 * BLOCK
    ordered = (xp.sort(spectra.sums[first : first + step], axis=1) for first in range(0, slabs, step))
    extremes = backend.to_host(xp.concatenate([xp.stack([part[:, rank], part[:, -1]], axis=1) for part in ordered]))
    level, peak = extremes.T * spectra.units / SLAB
    whole = max(spectra.frames // SLAB, 1)
    reach = gain_reach(longest, spectra.bins)
    lasting, loudest = _lasting(level[:whole], reach), _around(peak[:whole], reach).max(axis=0)
    noiseless = lasting * _SILENCE <= loudest
    gain = np.pad(np.where(noiseless, loudest / _DYNAMIC_RANGE + 1e-200, lasting), (0, slabs - whole), "edge")
    scales = backend.asarray(np.minimum(spectra.units / gain, 1e20).astype(np.float32))

    # The last block reaches back, so as to be as long as the others.
    size = min(BLOCK, whole)
    members = np.minimum(np.arange(0, slabs, BLOCK), whole - size)[:, None] + np.arange(size)
    is_silent = noiseless[members].mean(axis=1) >= _SILENT_SHARE
    members = _usable(members, level[members] > _SUNKEN * gain[members])
    together = len(members) if backend.has_kernels else 4
    parts = [_shapes(spectra, scales, members[n : n + together], backend) for n in range(0, len(members), together)]
    shapes, lowered = xp.concatenate([part[0] for part in parts]), xp.concatenate([part[1] for part in parts])
    shapes = xp.where(backend.asarray(is_silent)[:, None], np.float32(_WHITE), shapes)

    memory = min(memory_blocks(longest, spectra.bins), len(shapes) - 1)
    remembered = np.maximum(np.arange(len(shapes)) - memory, 0)[:, None] + np.arange(memory + 1)
    weights = 1 / shapes[backend.asarray(remembered)].min(axis=1)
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


def _usable(members: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """Each block's slabs, with usable ones repeated in place of those beside a step or with samples missing."""
    count = is_usable.sum(axis=1, keepdims=True)
    usable_first = np.argsort(~is_usable, axis=1, kind="stable")
    stand_ins = np.take_along_axis(usable_first, np.cumsum(~is_usable, axis=1) % np.maximum(count, 1), axis=1)
    return np.where(is_usable | (count == 0), members, np.take_along_axis(members, stand_ins, axis=1))


def _shapes(spectra: Spectrogram, scales: Array, members: np.ndarray, backend: Backend) -> tuple[Array, Array]:
    """[blocks, kept] for the blocks whose slabs are `members`, and by how much pauses lowered most of each one."""
    xp, (blocks, size) = backend.xp, members.shape
    slabs = backend.asarray(members)
    powers = spectra.sums[slabs]
    powers *= (scales[slabs] / SLAB)[..., None]
    steady = _quiet_mean(powers, backend).reshape(blocks, -1, _POOL)
    pooled = _pool(steady, backend)
    # Only a spur, or the edge of a filter, differs from its neighbours by more than chance.
    chance = 1 + 3.5 / (SLAB * size) ** 0.5
    steady = xp.where((steady < pooled * chance) & (steady * chance > pooled), pooled, steady)

    # Traffic can be so dense that no whole slab is quiet, so pairs of frames get their own estimate.
    stride = max(size // _LOOKED_AT, 1)
    uneven = np.arange(size // stride) * stride + (np.arange(size // stride) * 0.618034 % 1 * stride).astype(int)
    slabs = backend.asarray(members[:, uneven])
    frames = spectra.cells.reshape(-1, SLAB // 2, 2, spectra.kept)[slabs]
    pairs = (frames[..., 0, :] + frames[..., 1, :]).reshape(*slabs.shape, SLAB // 2, -1, _POOL)
    pairs = (_pool(pairs, backend)[..., 0] * scales[slabs][..., None, None]).reshape(blocks, -1, pooled.shape[1])
    paused = xp.sort(pairs, axis=1)[:, pairs.shape[1] // _PAUSE_SHARE, :, None] / (2 * _PAUSE_LEVEL)
    # A steady narrow signal also dips by chance, but not to the floor beside it.
    beside = xp.minimum(xp.roll(pooled, 2, axis=1), xp.roll(pooled, -2, axis=1))
    keyed = (paused < 0.55 * pooled) & ((paused < 1.7 * beside) | (paused < 0.1 * pooled))
    # Pauses of exact zeros are lost samples or padding, unless the floor beside them is as low.
    paused = xp.maximum(paused, xp.where(paused > 0, pooled / 1e6, pooled.min(axis=1, keepdims=True)))
    lowered = xp.sort(xp.where(keyed, pooled / paused, 1)[..., 0], axis=1)[:, pooled.shape[1] // _LOW_BINS]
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
