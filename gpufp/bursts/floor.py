"""The noise floor: a spectrum for each block, from its quietest frames, times a gain for each slab."""

from dataclasses import dataclass

import numpy as np

from gpufp.bursts.humps import hump_limits
from gpufp.bursts.pauses import pause_limits
from gpufp.bursts.spectrogram import GROUPS, SLAB, TAPER_POWER, Spectrogram, hop_of, kernel_of, ones, windows
from gpufp.device import Array, Backend

BLOCK = 16
"""Slabs that share a spectrum."""

_SETS, _SET = 8, 4  # A block's quietest frames are taken in sets. One set must find a bin quiet.
_LEAST_OF_SETS = 1.6  # The median, for noise of unit power, of the least sum of a set.
_LEAST_OF_SLABS = 4.0  # And of the least sum of a slab.
_POOL, _SPUR = 16, 4.0  # Bins that share a floor, unless they stand this far above it.
_LEAST_LEVEL = 0.74  # What the quietest eighth of the band falls to, over many frames of noise at the floor.


@dataclass(frozen=True)
class Floor:
    """A cell of noise has the mean power `gain[slab] * shape[slab // BLOCK, bin]`."""

    shape: Array
    """[blocks, bins] on the device."""
    smooth: Array
    """The same without its spurs."""
    gain: np.ndarray
    splatter: np.ndarray
    """[slabs]: how far the whole band is raised under a signal that stands out from it."""
    has_signal: np.ndarray
    """[slabs]: whether some group is plainly above the floor."""
    noise: np.ndarray
    """[blocks]: the power of the scaled samples' noise, were it everywhere as in the quieter part of the band."""
    dc: np.ndarray
    """[blocks]: the mean of the scaled samples in quiet time."""


def gain_reach(longest: int, bins: int) -> int:
    """Half the slabs for which the whole band must stay raised, to be taken for a change of gain."""
    return max(longest // (16 * SLAB * hop_of(bins)), 2)


def memory_blocks(longest: int, bins: int) -> int:
    """The earlier blocks whose floor is remembered, so that a burst does not become its own floor."""
    return -(-longest // (BLOCK * SLAB * hop_of(bins)))


def estimate_floor(samples: Array, spectra: Spectrogram, longest: int, backend: Backend) -> Floor:
    bins, memory = spectra.bins, memory_blocks(longest, spectra.bins)
    shapes, quiet = quiet_spectra(spectra, backend)
    quiet = backend.to_host(quiet)
    sets, square, zero = quiet[:, :_SETS], quiet[:, _SETS], quiet[:, -1, 0] + 1j * quiet[:, -1, 1]
    mean = sets.sum(axis=1) / _SETS
    if (cap := pause_limits(samples, spectra, BLOCK * SLAB, mean, backend)) is not None:
        each = backend.asarray((cap * (GROUPS / bins)).astype(np.float32).repeat(bins // GROUPS, axis=1))
        shapes, share = backend.xp.minimum(shapes, each), np.minimum(cap / (mean + 1e-30), 1).astype(np.float32)
        sets, mean, square = sets * share[:, None], mean * share, square * share * share
    shapes, levels = remembered(spectra, shapes, memory, backend)
    least, low, quartile, most = backend.to_host(levels).T

    blocks = np.arange(len(quiet))
    earlier = np.maximum(blocks[:, None] - np.arange(min(memory + 1, len(blocks))), 0)
    if (limits := hump_limits(sets, mean, square, earlier, (GROUPS / bins) ** 0.5)) is not None:
        xp, shapes = backend.xp, shapes.reshape(2, -1, GROUPS, bins // GROUPS)
        limits[1:] *= GROUPS / bins
        lowest, highest, beside = backend.asarray(limits.astype(np.float32))[..., None]
        shapes = xp.maximum(shapes - shapes[1] + xp.minimum(shapes[1], highest), lowest)
        xp.minimum(shapes[1], beside, out=shapes[1])
    shape, smooth = shapes.reshape(2, -1, bins)

    noise = np.sort(mean)[:, GROUPS // 4] * GROUPS / (bins * bins * TAPER_POWER)
    span = max(spectra.frames // SLAB, 1), gain_reach(longest, bins)
    # The shape steps too, at the ends of blocks, which can make a lasting rise look short against it.
    unit = np.maximum(noise[earlier].min(axis=1), 1e-30).repeat(BLOCK)[: len(least)].astype(float)
    if cap is not None:
        # Nor is it a rise of gain that the whole band is raised in every frame, if the pauses are not.
        paused = np.where(np.isfinite(cap).all(axis=1), _LEAST_LEVEL * noise, np.inf).repeat(BLOCK)[: len(least)]
        least = np.minimum(least, paused / unit)
    lasting = np.maximum(_lasting(least, *span), _lasting(least * unit, *span) / unit)
    gain = np.maximum(lasting / _LEAST_LEVEL, 1).astype(np.float32)
    # On a crowded band the quartile is itself a signal.
    base = np.minimum(quartile, 3 * low)
    splatter = np.where(most > 8 * base, np.maximum(base / gain, 1), 1)
    dc = zero[earlier[blocks, mean.sum(axis=1)[earlier].argmin(axis=1)]] / (bins * 7 / 8)
    return Floor(shape, smooth, gain, splatter, most > 8 * gain * splatter, noise, dc)


def _lasting(levels: np.ndarray, whole: int, reach: int) -> np.ndarray:
    """An opening of the first `whole` levels, which removes short rises and leaves steps where they are."""
    if whole <= 2 * reach:
        return np.full(len(levels), levels[:whole].min())
    least = windows(levels[:whole].copy(), whole - 2 * reach).min(axis=0)
    # One slab more on the way back, so that the slab with a step in it has the higher gain.
    least = least.take(np.arange(-2 * reach - 1, len(levels) + 1), mode="clip")
    return windows(least, len(levels)).max(axis=0)


def quiet_spectra(spectra: Spectrogram, backend: Backend) -> tuple[Array, Array]:
    """From each block's quietest frames: [2, blocks, bins], the floor with and without spurs; and [blocks, 10, GROUPS].

    That has the groups' mean in each set, then their mean square, and then the two parts of bin zero's mean. The last
    block reaches back, so as to be as long as the others.
    """
    xp, bins, blocks = backend.xp, spectra.bins, -(-spectra.frames // (BLOCK * SLAB))
    shapes, quiet = xp.empty((2, blocks, bins), np.float32), xp.empty((blocks, _SETS + 2, GROUPS), np.float32)
    if backend.has_kernels:
        inputs = spectra.spectra, spectra.sums, spectra.groups, spectra.frames, _LEAST_OF_SETS, _LEAST_OF_SLABS, _SPUR
        backend.launch(kernel_of("floor", "quiet_spectra", bins), blocks, 256, *inputs, shapes, quiet)
        return shapes, quiet

    size = min(BLOCK * SLAB, spectra.frames)
    firsts = np.minimum(np.arange(blocks) * BLOCK * SLAB, spectra.frames - size)
    totals = windows(spectra.groups.sum(axis=1), size)[firsts]
    loudest, is_silent = totals.max(axis=1, keepdims=True), totals == 0
    if is_silent.any():
        # Silence among noise is lost samples. Among signals, it shows that there is no noise.
        is_noise = windows(spectra.groups.min(axis=1), size)[firsts] * GROUPS**2 > totals
        totals = np.where(is_silent & (is_noise.sum(axis=1) > is_silent.sum(axis=1))[:, None], loudest, totals)
    frames = firsts[:, None] + totals.argsort(kind="stable")[:, np.arange(_SETS * _SET) % size]
    groups = spectra.groups[frames]
    quiet[:, :_SETS] = groups.reshape(blocks, _SETS, _SET, GROUPS).sum(axis=2) / _SET
    quiet[:, _SETS] = (groups * groups).sum(axis=1) / (_SETS * _SET)
    quiet[:, -1] = (spectra.spectra[frames, 0].sum(axis=1, keepdims=True) / (_SETS * _SET)).repeat(32, 1).view("f4")
    sets = quiet[:, :_SETS].reshape(blocks, _SETS, -1, max(_POOL * GROUPS // bins, 1)).sum(axis=3)
    is_idle = (sets.min(axis=1) > 0.4 * sets.max(axis=1)).repeat(bins // sets.shape[2], axis=1)
    slabs = np.minimum(firsts[:, None] // SLAB + np.arange(BLOCK), spectra.frames // SLAB - 1)
    for first in range(0, blocks, 4):
        powers = np.abs(spectra.spectra[frames[first : first + 4]])
        powers *= powers
        least = powers.reshape(-1, _SETS, _SET, bins).sum(axis=2).min(axis=1).reshape(len(powers), -1, _POOL)
        ring = np.sort(least)[:, np.arange(-1, bins // _POOL + 1) % (bins // _POOL), _POOL // 2, None]
        # A pool's neighbours steady it, as far as chance could part them.
        own = ring[:, 1:-1]
        pooled = np.minimum(np.maximum([ring[:, :-2], own, ring[:, 2:]], own / 1.4), own * 1.4).sum(axis=0) / 3
        both = shapes[:, first : first + 4].reshape(2, *least.shape)
        # A weaker spur, or a steady signal's skirt, shows in the least of the slabs. So would a busy channel.
        steady = spectra.sums[slabs[first : first + 4]].min(axis=1).reshape(least.shape) * (
            _LEAST_OF_SETS / _LEAST_OF_SLABS
        )
        steady = np.minimum(steady, 2.5 * np.maximum(least, pooled)) * is_idle[first : first + 4].reshape(least.shape)
        both[0], both[1] = np.maximum(np.where(least > _SPUR * pooled, least, pooled), steady), pooled
    # Where there is no noise, the floor is put 70 dB under the loudest frame. Pure silence has none.
    silent = np.where(loudest > 0, loudest * 1e-7, np.float32(1e30))
    return np.where(shapes > 0, np.maximum(shapes / _LEAST_OF_SETS, loudest * 1e-13), silent), quiet


def remembered(spectra: Spectrogram, shapes: Array, memory: int, backend: Backend) -> tuple[Array, Array]:
    """The least of each block's `shapes` and the `memory` before it, and [slabs, 4] levels over that floor.

    They are the least of any eighth of the band in any frame, then the groups of rank 4, 16 and 63 from the least.
    """
    slabs, blocks = len(spectra.sums), shapes.shape[1]
    levels = backend.xp.empty((slabs, 4), np.float32)
    if backend.has_kernels:
        least = backend.xp.empty_like(shapes)
        inputs = shapes, spectra.groups, slabs, memory
        backend.launch(kernel_of("floor", "remembered", spectra.bins), blocks, 256, *inputs, least, levels)
        return least, levels

    least = shapes.copy()
    for back in range(1, min(memory + 1, blocks)):
        np.minimum(least[:, back:], shapes[:, :-back], out=least[:, back:])
    ratios = group_ratios(spectra, least[0], 0)
    levels[:, 0] = (ratios.reshape(-1, 8) @ ones(8)).reshape(slabs, -1).min(axis=1) / 8
    levels[:, 1:] = np.sort(ones(SLAB) @ ratios)[:, [GROUPS // 16, GROUPS // 4, -1]] / SLAB
    return least, levels


def group_ratios(spectra: Spectrogram, shape: np.ndarray, first: int) -> np.ndarray:
    """[slabs, SLAB, GROUPS] from slab `first` on: each frame's groups over those of `shape`."""
    noise = shape.reshape(len(shape), GROUPS, -1).sum(axis=2)[np.arange(first, len(spectra.sums)) // BLOCK]
    return spectra.groups[first * SLAB :].reshape(-1, SLAB, GROUPS) / noise[:, None]
