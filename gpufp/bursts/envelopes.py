"""A band's own samples, by filtering the spectra of a slab's worth of frames and transforming them back."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpufp.bursts.floor import BLOCK, Floor
from gpufp.bursts.spectrogram import SLAB, TAPER_POWER, Spectrogram, ones
from gpufp.device import Array, Backend, Kernel

POINTS = 64
"""Points in the length of a frame. Three quarters of them are in its flat part."""
FRAME_POINTS = POINTS * 3 // 4
SLAB_POINTS = SLAB * FRAME_POINTS
NARROW = 38
"""The widest passband, in bins, that needs only one value a point."""


class Envelopes(NamedTuple):
    """[bands, SLAB_POINTS] each on the device, scaled so that noise has unit power."""

    power: Array
    """The mean from each point to the next."""
    value: Array
    turn: Array
    """The mean of each value times the conjugate of the one a step before."""
    zero: np.ndarray
    """[bands] on the host: the bin that was moved to zero."""
    steps: np.ndarray
    """[bands] on the host: the steps in the length of a frame."""


def passband(width: np.ndarray, bins: int) -> np.ndarray:
    """The bins between the half-amplitude points of the filter for a signal of that width."""
    return np.minimum(1.1 * width + 1, bins)


def envelopes(
    spectra: Spectrogram,
    floor: Floor,
    frame: np.ndarray,
    centre: np.ndarray,
    passes: np.ndarray,
    level: np.ndarray,
    backend: Backend,
    *,
    power_only: bool = False,
) -> Envelopes:
    """From each first `frame`. Bins are divided by their noise, which takes out DC and spurs too.

    A notch would distort a signal, so it is only as deep as one of that `level` over the noise needs.
    """
    xp, bins, count = backend.xp, spectra.bins, len(frame)
    steps = np.minimum(np.where(passes <= NARROW, POINTS, np.where(passes <= 4 * NARROW, 4 * POINTS, bins)), bins)
    # A multiple of four turns a whole number of times from frame to frame.
    zero, slab = 4 * np.rint(centre / 4).astype(int), (frame + SLAB // 2) // SLAB
    places = np.array([np.arange(count), frame, slab // BLOCK, zero], np.int32).T
    sharpness = 2 / np.where(passes < bins, passes, 2 * bins)
    filters = np.array([centre - zero, sharpness, floor.gain[slab] / TAPER_POWER, 30 / (level + 30)], np.float32).T
    power = xp.empty((count, SLAB_POINTS), np.float32)
    value, turn = xp.empty((2, count, SLAB_POINTS), np.complex64)
    for size in set(steps.tolist()):
        alike = (steps == size).nonzero()[0]
        if backend.has_kernels:
            tables = backend.asarray(places[alike]), backend.asarray(filters[alike])
            inputs = spectra.spectra, floor.shape, floor.smooth, bins, *tables
            kernel, threads = Kernel("envelopes", "envelopes").specialised(STEPS=size), min(max(size // 4, 128), 256)
            backend.launch(kernel, len(alike), threads, *inputs, power, value, turn)
            continue
        for first in range(0, len(alike), together := max(4096 // size, 1)):
            rows = alike[first : first + together]
            signal, each = _filtered(spectra, floor, places[rows], filters[rows], size, backend), size // POINTS
            flat = signal[..., size // 8 : -size // 8]
            power[rows] = _means(np.square(np.abs(flat)), each)
            if not power_only:
                value[rows] = flat[..., each // 2 :: each].reshape(-1, SLAB_POINTS)
                turn[rows] = _means(signal[..., size // 8 + 1 : 1 - size // 8] * flat.conj(), each)
    return Envelopes(power, value, turn, zero, steps)


@cache
def _offsets(size: int) -> np.ndarray:
    return np.fft.ifftshift(np.arange(-size // 2, size // 2))


def _filtered(
    spectra: Spectrogram, floor: Floor, places: np.ndarray, filters: np.ndarray, size: int, backend: Backend
) -> np.ndarray:
    (_, frame, block, zero), (offset, sharpness, gain, notch) = places.T[..., None], filters.T[..., None]
    bins = spectra.bins
    columns = (zero + _offsets(size)) & (bins - 1)
    gains = (_offsets(size).astype(np.float32) - offset) * sharpness
    gains = 1 / (1 + np.square(np.square(np.square(gains))))
    smooth, shape = floor.smooth.take(block * bins + columns), floor.shape.take(block * bins + columns)
    gains /= np.sqrt((smooth + (shape - smooth) * notch) * (gain * np.vecdot(gains, gains)[:, None]))
    cells = spectra.spectra.take(((frame + np.arange(SLAB)) * bins)[..., None] + columns[:, None])
    cells *= gains.astype(np.complex64)[:, None]
    return backend.fft.ifft(cells, norm="forward", overwrite_x=True)


def _means(values: np.ndarray, each: int) -> np.ndarray:
    values = values.reshape(-1, SLAB_POINTS, each)
    return values[..., 0] if each == 1 else values @ (ones(each) / each).astype(values.dtype)
