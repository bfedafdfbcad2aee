"""The bands of each slab that hold a signal."""

from collections.abc import Iterator

import numpy as np

from gpufp.bursts.floor import BLOCK, Floor
from gpufp.bursts.spectrogram import SLAB, Spectrogram
from gpufp.device import Array, Backend

# Noise passes each of these about once in ten thousand tries. Most of what passes is weeded out later.
_NARROW = 2.3  # Three bins.
_WIDE = ((8, 1.52), (32, 1.27))  # Two groups of so many bins.
_FOUND = 1.6  # What a bin that passed alone counts for in its group.
_WHOLE_BAND = 1.25  # A slab raised more than this is a band in itself, and narrower ones are judged against it.

_SKIRT_REACH, _SKIRT_DEPTH = 4, 16.0  # A bin this far under one this near is that signal's skirt.
_VALLEY_REACH, _VALLEY_DEPTH = 16, 4.5  # A bin this far under bins on both sides parts two signals.


def find_bands(spectra: Spectrogram, floor: Floor, slabs: range, backend: Backend) -> np.ndarray:
    """[bands, 3] on the host: a slab, a low bin and a high bin. `slabs` starts at a block's edge."""
    xp, kept = backend.xp, spectra.kept
    background = floor.gain * np.where(floor.raised > _WHOLE_BAND, _WHOLE_BAND * floor.raised, 1)
    scales = backend.asarray(np.minimum(spectra.units / background / SLAB, 1e20).astype(np.float32))
    step = max(len(slabs), 1) if backend.has_kernels else 4 * BLOCK
    raised = slabs.start + np.flatnonzero(floor.raised[slabs.start : slabs.stop] > _WHOLE_BAND)
    bands = [np.stack([raised, np.zeros_like(raised), np.full_like(raised, kept)], axis=1)]
    for first in slabs[::step]:
        part = slice(first, min(first + step, slabs.stop))
        ratios = floor.weights[xp.arange(part.start, part.stop) // BLOCK]
        ratios *= spectra.sums[part]
        ratios *= scales[part, None]
        active, occupied = _occupied(ratios, xp)
        bordered = xp.zeros((len(active), kept + 2), bool)
        bordered[:, 1:-1] = occupied
        changes = backend.to_host(xp.flatnonzero(bordered[:, 1:] != bordered[:, :-1]))
        row, edge = np.divmod(changes, kept + 1)
        found = np.stack([first + backend.to_host(active)[row[::2]], edge[::2], edge[1::2]], axis=1)
        bands.append(found[found[:, 2] - found[:, 1] < kept])
    return np.concatenate(bands)


def _occupied(ratios: Array, xp: Array) -> tuple[Array, Array]:
    """The slabs with anything in them, and which of their bins are occupied."""
    # Smoothing along the flat array is much the quicker, and leaves only the ends of each row to mend.
    pairs, smooth = ratios.ravel()[1:] + ratios.ravel()[:-1], xp.empty_like(ratios)
    xp.add(pairs[1:], pairs[:-1], out=smooth.ravel()[1:-1])
    smooth[:, 0] = 2 * (ratios[:, 0] + ratios[:, 1])
    smooth[:, -1] = 2 * (ratios[:, -1] + ratios[:, -2])
    any_above = smooth.max(axis=1) > 4 * _NARROW
    for group in _wide_groups(pairs[::2].reshape(len(ratios), -1), xp):
        any_above |= group.any(axis=1)

    active = xp.flatnonzero(any_above)
    excess = smooth[active] / 4 - 1
    above = excess > _NARROW - 1
    # What has been found already counts for little, or a narrow signal would light up its whole group.
    rest = xp.where(above, np.float32(_FOUND), ratios[active])
    for group in _wide_groups(rest[:, ::2] + rest[:, 1::2], xp):
        above |= xp.repeat(group, ratios.shape[1] // group.shape[1], axis=1)
    near, sides = _peaks(excess, xp)
    return active, above & (excess * _SKIRT_DEPTH >= near - 8) & (excess * _VALLEY_DEPTH >= sides - 2)


def _wide_groups(pairs: Array, xp: Array) -> Iterator[Array]:
    """For each width, which groups of so many bins are occupied, from the sums of pairs of bins."""
    sums, size = pairs, 2
    for width, threshold in _WIDE:
        while size < width:
            sums, size = sums[:, ::2] + sums[:, 1::2], 2 * size
        # A group must pass with each of its neighbours, which keeps a band from spreading past the signal.
        around = xp.concatenate([sums[:, -1:], sums, sums[:, :1]], axis=1)
        bar = width * threshold
        yield sums + xp.minimum(xp.minimum(around[:, :-2], around[:, 2:]), sums) > 2 * bar


def _peaks(values: Array, xp: Array) -> tuple[Array, Array]:
    """For each bin, the greatest value near it, and the lesser of the greatest values on its two sides."""
    (rows, kept), pad = values.shape, _VALLEY_REACH
    flat = xp.zeros((rows + 1) * (kept + pad) + pad, np.float32)

    def shifted(array: Array, by: int) -> Array:
        return array[pad + by : pad + by + rows * (kept + pad)].reshape(rows, kept + pad)[:, :kept]

    shifted(flat, 0)[...] = values
    ahead = {1: flat}  # The greatest of so many values, starting at each one.
    for width in (1, 2, 4, 8):
        ahead[2 * width] = xp.maximum(ahead[width][:-width], ahead[width][width:])
    near = xp.maximum(shifted(ahead[_SKIRT_REACH], -_SKIRT_REACH), shifted(ahead[_SKIRT_REACH], 1))
    return near, xp.minimum(shifted(ahead[_VALLEY_REACH], -_VALLEY_REACH), shifted(ahead[_VALLEY_REACH], 1))
