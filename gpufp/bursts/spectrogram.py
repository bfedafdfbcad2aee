"""The detector's one pass over every sample: overlapping frames, whose spectra are kept for filtering."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpufp.device import Array, Backend, Kernel

SLAB = 8
"""Frames that are summed to find bands."""
GROUPS = 64
"""Equal parts of the band, in each of which every frame's power is kept."""
TAPER_POWER = 27 / 32
"""The mean square of the taper."""

_CREST = 28  # A value's square over the mean square. Gaussian noise passes it in one slab of 600.
_RUN = 64  # Samples that share a ceiling. A burst outlasts a quarter of them, and an impulse does not.
_EVERY = 4  # One sample in this many shows what the envelope is like.
_CACHED = 1 << 17  # Samples that the CPU transforms at a time.


def hop_of(bins: int) -> int:
    """The taper is flat over this many samples in the middle of a frame, and the flat parts follow each other."""
    return bins * 3 // 4


def kernel_of(file: str, name: str, bins: int, **defines: int) -> Kernel:
    return Kernel(file, name).specialised(BINS=bins, **defines)


@dataclass(frozen=True)
class Spectrogram:
    """Bin k is at k / bins cycles a sample. The last slab is filled up with silent frames."""

    spectra: Array
    """[slabs * SLAB, bins] complex64"""
    sums: Array
    """[slabs, bins]: power, summed over each slab."""
    groups: Array
    """[slabs * SLAB, GROUPS]: power, summed over each group of bins."""
    envelope: Array
    """[slabs, 4]: whether the receiver clips, and the means of the samples' power, of its square and of its cube."""
    frames: int
    scale: float
    """The power of two that the samples were multiplied by, as float32 cannot hold the powers at every gain."""
    is_real: bool

    @property
    def bins(self) -> int:
        return int(self.spectra.shape[1])


def spectrogram(samples: Array, bins: int, backend: Backend) -> Spectrogram:
    """Impulses are limited first, and samples that are not finite are taken as zeros."""
    xp, frames = backend.xp, (len(samples) - bins) // hop_of(bins) + 1
    slabs, is_real = -(-frames // SLAB), samples.dtype.kind == "f"
    spectra, sums = xp.empty((slabs * SLAB, bins), np.complex64), xp.empty((slabs, bins), np.float32)
    groups, envelope = xp.empty((slabs * SLAB, GROUPS), np.float32), xp.empty((slabs, 4), np.float32)
    scale = _scale(backend.to_host(samples[:: max(len(samples) >> 9, 1)]))
    result = Spectrogram(spectra, sums, groups, envelope, frames, scale, is_real)
    if backend.has_kernels:
        kernel = kernel_of("spectrogram", "spectrogram", bins, PARTS=2 - is_real)
        inputs = samples.view(np.float32), backend.constant(_taper, bins), frames, scale, _CREST
        backend.launch(kernel, slabs, min(max(bins // 4, 64), 256), *inputs, spectra, sums, groups, envelope)
        return result
    with np.errstate(over="ignore", invalid="ignore"):
        for first in range(0, slabs, step := max(_CACHED // (SLAB * bins), 1)):
            _transform(samples, slice(first, min(first + step, slabs)), result, backend)
    return result


def _transform(samples: np.ndarray, slabs: slice, into: Spectrogram, backend: Backend) -> None:
    bins, hop, rows = into.bins, hop_of(into.bins), slice(slabs.start * SLAB, slabs.stop * SLAB)
    frames, spectra = windows(samples, bins)[::hop][rows], into.spectra[rows]
    np.multiply(frames, (_taper(bins) * into.scale).astype(np.complex64), out=spectra[: len(frames)])
    spectra[len(frames) :] = 0
    flat = samples[rows.start * hop + bins // 8 :][: len(frames) * hop]
    _describe_envelope(flat, into.scale, bins, into.envelope[slabs])
    # The last slab reaches back, so as to be judged by as many samples as the others.
    spans = windows(samples[: (into.frames - 1) * hop + bins], (SLAB - 1) * hop + bins)
    parts = [spans[:: SLAB * hop][slabs], spans[-1:]][: 1 + bool(len(frames) % SLAB)]
    is_impulsive = np.concatenate([_has_impulse(part.view(np.float32), into.scale) for part in parts])
    if len(limited := is_impulsive.repeat(SLAB)[: len(frames)].nonzero()[0]):
        spectra[limited] = _limited(frames[limited] * into.scale) * _taper(bins)
    # In place, so the assignment copies nothing.
    spectra[:] = backend.fft.fft(spectra, overwrite_x=True)
    powers = np.abs(spectra)
    powers *= powers
    np.matmul(ones(SLAB), powers.reshape(-1, SLAB, bins), out=into.sums[slabs])
    np.matmul(powers.reshape(-1, bins // GROUPS), ones(bins // GROUPS), out=into.groups[rows].reshape(-1))


@cache
def ones(count: int) -> np.ndarray:
    """A product with these is NumPy's quickest sum over a short axis."""
    return np.ones(count, np.float32)


def windows(values: np.ndarray, width: int) -> np.ndarray:
    """A view of every `width` values on end of a contiguous array. NumPy's own takes ten times as long to make."""
    return np.ndarray((values.size - width + 1, width), values.dtype, values, strides=(values.itemsize,) * 2)


def _scale(some: np.ndarray) -> float:
    """A power of two changes no result, so it need not be the same for each stretch of a recording."""
    sizes = np.abs(some)
    exponent = math.frexp(sizes.max(initial=0, where=sizes < np.inf))[1]
    return 2.0 ** -min(max((exponent + 4) & ~7, -120), 120)


@cache
def _taper(bins: int) -> np.ndarray:
    from_edge = np.minimum(np.arange(bins) + 0.5, bins - 0.5 - np.arange(bins)) / bins
    return (np.sin(4 * np.pi * np.minimum(from_edge, 1 / 8)) ** 2).astype(np.float32)


def _has_impulse(values: np.ndarray, scale: float) -> np.ndarray:
    values = values if 1e-9 < scale < 1e9 else values * np.float32(scale)
    peaks, energies = np.maximum(values.max(axis=1), -values.min(axis=1)), np.vecdot(values, values)
    return ~(energies < 1e30) | (peaks * peaks * values.shape[1] > _CREST * energies)


def _count(flags: np.ndarray) -> np.ndarray:
    return np.bitwise_count(flags.view(np.uint64)).sum(axis=1)


def _limited(frames: np.ndarray) -> np.ndarray:
    """No sample is left above twice the upper quartile of the amplitudes in its run."""
    runs = frames.reshape(-1, _RUN)
    sizes = np.abs(runs)
    is_lost = ~(sizes < 1e15)
    runs[is_lost] = sizes[is_lost] = 0
    ceilings = 2 * np.sort(sizes)[:, _RUN * 3 // 4]
    over = np.flatnonzero(sizes > ceilings[:, None])
    runs.ravel()[over] *= ceilings[over // _RUN] / sizes.ravel()[over]
    return frames


def _describe_envelope(samples: np.ndarray, scale: float, bins: int, out: np.ndarray) -> None:
    each, some = SLAB * hop_of(bins) // _EVERY, samples[::_EVERY]
    picked = np.empty(len(out) * each, np.complex64)
    picked[: len(some)], picked[len(some) :] = some, 0
    sizes = picked.view(np.float32).reshape(len(out), -1)
    np.abs(sizes, out=sizes)
    # Clipping piles values up at the very largest. Below full scale, a tail or a sine has far more just under it.
    peaks = sizes.max(axis=1, keepdims=True)
    at_peak = _count(sizes == peaks)
    is_rail = (np.abs(peaks[:, 0] - 0.99) < 0.011) | (4 * at_peak > _count(sizes >= 0.8 * peaks))
    out[:, 0] = is_rail & (at_peak > max(each // 256, 3))
    power = np.abs(picked).reshape(len(out), -1)
    power *= np.float32(scale)
    power *= power
    square = power * power
    out[:, 1], out[:, 2], out[:, 3] = np.vecdot(power, ones(each)), np.vecdot(power, power), np.vecdot(square, power)
    out[:, 1:] /= each
