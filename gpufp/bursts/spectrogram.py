"""The detector's spectrogram: frames that do not overlap, in slabs that each have their own scale."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.bursts.window import Window
from gpufp.device import Array, Backend, Kernel

SLAB = 8
"""Frames that are summed to find bands."""
BINS_A_DEGREE = 1.35
"""The taper ties neighbouring bins together: this many vary as one."""
TAPER_VARIANCE = 0.3
"""The spread that the taper gives a pure tone, in bins squared."""

_GROUP = 64  # Samples that share a ceiling. A burst outlasts a quarter of them, and an impulse does not.
_CREST = 28.0  # Gaussian noise passes this peak-to-mean power in one slab of a thousand.
_LIMIT = 4.0  # The ceiling, over the group's upper quartile.
_CPU_STEP, _GPU_STEP = 1 << 19, 1 << 24
_THREADS = 256


def _kernel(name: str, bins: int = 512) -> Kernel:
    return Kernel("spectrogram", name).specialised(BINS=bins, SLAB=SLAB, GROUP=_GROUP)


@dataclass(frozen=True)
class Spectrogram:
    """Powers in order of frequency. A real recording keeps the bins from zero to half the rate."""

    cells: Array
    """[slabs * SLAB, kept] float32. Frames from `frames` on are zero."""
    sums: Array
    """[slabs, kept]"""
    units: np.ndarray
    """[slabs] float64 on the host: what one unit of a slab's powers is worth, since float32 cannot span every gain."""
    frames: int
    bins: int

    @property
    def kept(self) -> int:
        return self.cells.shape[1]

    def frequency(self, bin_number: np.ndarray) -> np.ndarray:
        return bin_number / self.bins if self.kept < self.bins else bin_number / self.bins % 1 - 0.5


def spectrogram(window: Window, bins: int) -> Spectrogram:
    backend, xp = window.backend, window.backend.xp
    frames, kept = window.length // bins, bins if window.is_complex else bins // 2
    slabs = -(-frames // SLAB)
    cells, sums = xp.empty((slabs, SLAB, kept), np.float32), xp.empty((slabs, kept), np.float32)
    exponents = xp.empty(slabs, np.int32)
    step = (_GPU_STEP if backend.has_kernels else _CPU_STEP) // (SLAB * bins)
    for first in range(0, slabs, step):
        part = slice(first, first + step)
        samples = window.samples(first * SLAB * bins, min(part.stop * SLAB, frames) * bins)
        if missing := -len(samples) % (SLAB * bins):
            samples = xp.concatenate([samples, xp.zeros(missing, samples.dtype)])
        tamed, exponents[part] = tame(samples.reshape(-1, SLAB * bins), backend)
        _transform(tamed, cells[part], sums[part], backend)
    return Spectrogram(cells.reshape(-1, kept), sums, 4.0 ** backend.to_host(exponents), frames, bins)


def tame(rows: Array, backend: Backend) -> tuple[Array, Array]:
    """Rows of a multiple of 256 samples, with impulses limited, non-finite samples zeroed, and scaled by 2^-exponent.

    Gives the exponents too. They go in steps of 32, so that rows at an ordinary gain need no work.
    """
    rows = backend.xp.ascontiguousarray(rows)
    parts = rows.dtype.itemsize // 4
    if backend.has_kernels:
        tamed, exponents = backend.xp.empty_like(rows), backend.xp.empty(len(rows), np.int32)
        options = int(rows.shape[1]), parts, _CREST / parts, _LIMIT
        backend.launch(
            _kernel("tame"), len(rows), _THREADS, rows.view(np.float32), *options, tamed.view(np.float32), exponents
        )
        return tamed, exponents

    values = rows.view(np.float32)
    peaks = np.maximum(values.max(axis=1), -values.min(axis=1))
    if not np.isfinite(peaks).all():
        return tame(np.where(np.isfinite(rows), rows, 0), backend)
    exponents = (np.frexp(peaks)[1] + 16) & ~31
    if exponents.any():
        exponents = exponents.clip(-96, 96)
        scales = np.ldexp(np.float32(1), -exponents)
        values, peaks = values * scales[:, None], peaks * scales
    impulsive = peaks * peaks * rows.shape[1] > _CREST / parts * np.vecdot(values, values)
    tamed = values.view(rows.dtype)
    if impulsive.any():
        tamed = tamed.copy()
        which = slice(None) if impulsive.all() else impulsive
        groups = tamed[which].reshape(-1, _GROUP)
        sizes = np.abs(groups)
        ceilings = np.sort(sizes)[:, _GROUP * 3 // 4] * np.float32(_LIMIT**0.5)
        ceilings[ceilings == 0] = np.inf
        over = np.flatnonzero(sizes > ceilings[:, None])
        groups.ravel()[over] *= ceilings[over // _GROUP] / sizes.ravel()[over]
        tamed[which] = groups.reshape(-1, rows.shape[1])
    return tamed, exponents


@cache
def _taper(bins: int, is_complex: bool) -> np.ndarray:
    """A Tukey window, flat over half the frame. Alternating its sign puts a complex spectrum in order of frequency."""
    from_edge = np.minimum(np.arange(bins) + 0.5, bins - 0.5 - np.arange(bins)) / bins
    taper = np.sin(2 * np.pi * np.minimum(from_edge, 0.25)) ** 2
    return (taper * (-1 if is_complex else 1) ** np.arange(bins)).astype(np.float32)


def _twiddles(bins: int) -> np.ndarray:
    return np.exp(-2j * np.pi * np.arange(bins // 2) / bins).astype(np.complex64)


@cache
def _taper_pairs(bins: int) -> np.ndarray:
    return np.tile(np.repeat(_taper(bins, True), 2), SLAB)


def _transform(slabs: Array, cells: Array, sums: Array, backend: Backend) -> None:
    bins, kept, is_complex = slabs.shape[1] // SLAB, cells.shape[-1], slabs.dtype.kind == "c"
    if backend.has_kernels:
        tables = backend.constant(_taper, bins, is_complex), backend.constant(_twiddles, bins)
        inputs = slabs.view(np.float32), *tables, 1 + is_complex, int(kept)
        backend.launch(_kernel("spectrogram", bins), len(slabs), min(bins // 2, _THREADS), *inputs, cells, sums)
        return
    if is_complex:
        tapered = (slabs.view(np.float32) * _taper_pairs(bins)).view(np.complex64)
        spectra = backend.fft.fft(tapered.reshape(-1, SLAB, bins), overwrite_x=True)
    else:
        spectra = backend.fft.rfft(slabs.reshape(-1, SLAB, bins) * _taper(bins, False))[..., :kept]
    np.square(np.abs(spectra, out=cells), out=cells)
    np.matmul(np.ones(SLAB, np.float32), cells, out=sums)


def band_moments(cells: Array, weights: Array, bands: np.ndarray, count: int, backend: Backend) -> np.ndarray:
    """[bands, count, 3] on the host: each frame's weighted power times 1, k and k^2, with k from the band's middle.

    A row of `bands` is a first frame, a row of `weights`, a low bin and a high bin. Frames past the ends repeat them.
    """
    frames, kept = cells.shape
    if backend.has_kernels:
        moments = backend.xp.empty((len(bands), count, 3), np.float32)
        inputs = cells, weights, backend.asarray(bands, np.int32), len(bands), count, int(frames), int(kept)
        backend.launch(_kernel("band_moments"), -(-len(bands) * count // _THREADS), _THREADS, *inputs, moments)
        return backend.to_host(moments)

    # Bands of like width are padded to one width, which makes their sums one matrix product.
    moments = np.empty((len(bands), count, 3), np.float32)
    padded = np.minimum(8 * 2 ** np.ceil(np.log2(np.maximum(bands[:, 3] - bands[:, 2], 8) / 8)).astype(int), kept)
    for width in np.unique(padded).tolist():
        alike = np.flatnonzero(padded == width)
        for rows in np.array_split(alike, 1 + (len(alike) * count * width >> 18)):
            first, block, low, high = bands[rows].T
            origin = np.minimum(low, kept - width)
            k = np.arange(width, dtype=np.float32) + (origin - (low + high - 1) / 2).astype(np.float32)[:, None]
            factors = np.empty((len(rows), 3, width), np.float32)
            inside = np.abs(k) < ((high - low) / 2).astype(np.float32)[:, None]
            factors[:, 0] = sliding_window_view(weights, width, axis=1)[block, origin] * inside
            factors[:, 1] = factors[:, 0] * k
            factors[:, 2] = factors[:, 1] * k
            wanted = np.clip(first[:, None] + np.arange(count), 0, frames - 1)
            moments[rows] = sliding_window_view(cells, width, axis=1)[wanted, origin[:, None]] @ factors.swapaxes(1, 2)
    return moments
