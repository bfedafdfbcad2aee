"""The peaks of each slab's spectrum: runs of bins above the floor, parted at valleys. Powers are in cells of noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpufp.bursts.floor import BLOCK, Floor, group_ratios
from gpufp.bursts.spectrogram import GROUPS, SLAB, Spectrogram, kernel_of, ones, windows
from gpufp.device import Array, Backend

_RULES = {
    # Three bins of a slab over the floor. Noise passes in one slab of a hundred.
    "narrow": 2.5,
    # A bin this far over a spur is measured against the floor beside it, or keying at DC would have no middle.
    "over_spur": 6.0,
    # The weight of the slabs on each side, which steady a spectrum that has only a sliver of a burst.
    "neighbours": 1 / 8,
    # A bin this far under bins on both sides parts two signals.
    "valley": 4.5,
    # A bin this far under one near it, or under its run's highest, is that signal's skirt.
    "skirt": 40.0,
    # The share of a peak's power that lies beyond each side of its width.
    "tail": 0.08,
}
_REACH = 16  # Bins on each side in which a valley's walls are looked for. A skirt has half as many.
_ACROSS = np.linspace(-0.4, 0.4, 5)
_CACHED = 1 << 17


class Peaks(NamedTuple):
    """Columns in order of slab and centre. A signal also has a peak in the slab before it, where its start may hide."""

    slab: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    """That of a flat spectrum with the same tails, in bins."""
    power: np.ndarray
    share: np.ndarray
    """How much of its power is in the slab itself, and not in those beside it. It is -1 if only the next showed any."""
    mirror: np.ndarray
    """The power as far on the other side of the slab's strongest peak, over its own."""
    noise: np.ndarray
    """The smooth floor's shape at its centre."""
    mean_noise: np.ndarray


def appended(launch: Callable[[Array, int, Array], None], guess: int, columns: int, backend: Backend) -> np.ndarray:
    """[columns, rows] on the host, from a kernel that appends rows in any order and counts those it has no room for."""
    while True:
        rows, count = backend.xp.empty((guess, columns), np.float32), backend.xp.zeros(1, np.int32)
        launch(rows, guess, count)
        if (found := int(backend.to_host(count)[0])) <= guess:
            return backend.to_host(rows[:found]).T
        guess = found


def find_peaks(spectra: Spectrogram, floor: Floor, first: int, backend: Backend) -> Peaks:
    """From slab `first` on."""
    bins, slabs = spectra.bins, len(spectra.sums)
    # A whole slab's group, and 1, 4 and 16 groups of one frame. Noise passes each about once in a million tries.
    degrees = bins / GROUPS * np.array([SLAB, 1, 4, 16])
    bars = (1.2 + 5.5 / np.sqrt(degrees) + 9 / degrees).tolist()
    scales = (1 / (floor.gain * floor.splatter)).astype(np.float32)
    if backend.has_kernels:
        by_slab = backend.asarray(np.stack([scales, floor.has_signal], axis=1), np.float32)
        inputs = spectra.sums, spectra.groups, floor.shape, floor.smooth, by_slab, first, slabs, int(spectra.is_real)

        def launch(*outputs: Array) -> None:
            kernel = kernel_of("peaks", "peaks", bins)
            backend.launch(kernel, slabs - first, min(bins, 256), *inputs, *_RULES.values(), *bars, *outputs)

        table = appended(launch, 16 * slabs, len(Peaks._fields), backend)
    else:
        wide = _wide(
            group_ratios(spectra, floor.shape, first) * scales[first:, None, None], floor.has_signal[first:], bars
        )
        starts = range(first, slabs, _CACHED // bins)
        parts = [
            _peaks(spectra, floor, scales, wide, first, start, min(start + starts.step, slabs)) for start in starts
        ]
        table = np.concatenate(parts, axis=1)
    slab, *rest = table.take((table[0].astype(float) * bins + table[1]).argsort(kind="stable"), axis=1).astype(float)
    return Peaks(slab.astype(int), *rest)


def _wide(ratios: np.ndarray, has_signal: np.ndarray, bars: list[float]) -> np.ndarray:
    """[slabs, GROUPS]: where there is a signal that is too faint or too brief to show in three bins of a slab."""
    found = ones(SLAB) @ ratios > SLAB * bars[0]
    # Beside a strong signal, a frame that is raised a little holds that one's splatter, or an impulse.
    faint = (~has_signal).nonzero()[0]
    ratios, brief = ratios[faint], np.zeros((len(faint), GROUPS), bool)
    for size, bar in zip((1, 4, 16), bars[1:], strict=True):
        brief |= (ratios.reshape(len(faint), SLAB, GROUPS // size).max(axis=1) > bar).repeat(size, axis=1)
        # What has been found counts for little, or a narrow signal would light up all around it.
        ratios = np.minimum(ratios, bar).reshape(-1, 4) @ ones(4) / 4
    found[faint] |= brief
    return found


def _peaks(
    spectra: Spectrogram, floor: Floor, scales: np.ndarray, wide: np.ndarray, first: int, start: int, stop: int
) -> np.ndarray:
    bins, around = spectra.bins, slice(max(start - 1, first), min(stop + 1, len(scales)))
    block = np.arange(around.start, around.stop) // BLOCK
    ring = np.empty((len(block), bins + 2), np.float32)
    powers, shape = spectra.sums[around] * (scales[around, None] / (4 * SLAB)), floor.shape[block]
    np.copyto(shape, floor.smooth[block], where=powers > shape * (_RULES["over_spur"] / 4))
    np.divide(powers, shape, out=ring[:, 1:-1])
    ring[:, 0], ring[:, -1] = ring[:, -2], ring[:, 1]
    pairs = ring[:, 1:] + ring[:, :-1]
    excess = pairs[:, 1:] + pairs[:, :-1] - 1
    occupied = excess > _RULES["narrow"] - 1
    occupied |= wide[around.start - first : around.stop - first].repeat(bins // GROUPS, axis=1)
    occupied[:, bins // 2 :] &= not spectra.is_real
    is_early = ~occupied.max(axis=1)
    occupied[:-1] |= occupied[1:].copy()
    unblended, beside = excess, excess * _RULES["neighbours"]
    excess = excess.copy()
    excess[1:] += beside[:-1]
    excess[:-1] += beside[1:]

    active = start - around.start + occupied[start - around.start : stop - around.start].max(axis=1).nonzero()[0]
    excess = np.maximum(excess[active], 0)
    row, centre, width, power = _runs(excess, occupied[active])
    slab, block = around.start + active[row], block[active[row]]
    noise, mean_noise = floor.smooth[block, centre.astype(int)], floor.smooth.sum(axis=1)[block] / bins
    host = np.lexsort((power * noise, row))[row.searchsorted(row, side="right") - 1]
    across = centre[:, None] + width[:, None] * _ACROSS
    places = np.floor([across + 0.501, 2 * centre[host, None] - across + 0.501]).astype(int) & (bins - 1)
    own, mirrored = (excess[row[:, None], places] + 1).sum(axis=2)
    mirrored *= floor.smooth[block, places[1, :, 2]] / noise
    share = np.where(is_early[active[row]], -1, (unblended[active[row, None], places[0]] + 1).sum(axis=1) / own)
    return np.array([slab, centre, width, power, share, mirrored / own, noise, mean_noise], np.float32)


def _runs(excess: np.ndarray, occupied: np.ndarray) -> tuple[np.ndarray, ...]:
    """The row, centre, width and power of each run of occupied bins that stands out from the bins beside it."""
    count, bins = excess.shape
    if not count:
        return np.empty(0, int), *np.empty((3, 0))
    ring = np.concatenate([excess[:, -_REACH:], excess, excess[:, :_REACH]], axis=1)
    most = ring.ravel()
    for step in (1, 2, 4, 8):
        most = np.maximum(most[:-step], most[step:])
    # Both limits leave room for noise.
    bar = np.minimum(most[: -_REACH - 1], most[_REACH + 1 :])
    bar -= 2
    bar /= _RULES["valley"]
    np.maximum(bar, (most[_REACH // 2 : -_REACH // 2 - 1] - 8) / _RULES["skirt"], out=ring.ravel()[: -2 * _REACH])
    occupied &= excess >= ring[:, :bins]

    # Frequency is a circle, so each slab is cut open at a bin that is not occupied, or else at its lowest.
    cut = np.where(occupied.all(axis=1), excess.argmin(axis=1), occupied.argmin(axis=1))
    firsts = cut + np.arange(count) * 2 * bins
    excess, occupied = (windows(np.concatenate([each, each], 1), bins + 1)[firsts] for each in (excess, occupied))
    occupied[:, 0] = occupied[:, -1] = False
    excess, occupied = excess.ravel(), occupied.ravel()
    low, high = (occupied[1:] != occupied[:-1]).nonzero()[0].reshape(-1, 2).T + 1
    weights, lengths = excess[occupied], high - low
    heads = lengths.cumsum() - lengths
    peak = np.maximum.reduceat(weights, heads)
    weights -= (peak / _RULES["skirt"]).repeat(lengths)
    power = np.add.reduceat(np.maximum(weights, 0, out=weights), heads)
    # Each run sums to one, so that its quantiles do not depend on the runs before it.
    shares = weights / np.maximum(power, 1e-9, dtype=float).repeat(lengths)
    totals = shares.cumsum()
    kept = ((peak + 4 > 2 * np.maximum(excess[low - 1], excess[high])) & (power > 1)).nonzero()[0]
    row, low, heads = low[kept] // (bins + 1), low[kept] % (bins + 1), heads[kept]
    wanted = totals[heads] - shares[heads] + np.array([[_RULES["tail"]], [1 - _RULES["tail"]]])
    place = totals.searchsorted(wanted)
    lower, upper = np.rint(4 * (place - heads + 1 - (totals[place] - wanted) / shares[place])) / 4
    # Less the spread that the taper and the smoothing give a pure tone.
    width = np.sqrt(np.maximum(((upper - lower) / (1 - 2 * _RULES["tail"])) ** 2 - 6, 1))
    return row, (cut[row] + low + (lower + upper - 1) / 2) % bins, width, power[kept]
