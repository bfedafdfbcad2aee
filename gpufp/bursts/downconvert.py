"""Shift, low-pass and resample rows of raw samples."""

import math
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpufp.device import Array, Backend, Kernel
from gpufp.errors import UsageError

_LOBES = 12  # Zeros of the Blackman-windowed sinc on each side.
_KERNEL = Kernel("downconvert", "downconvert").specialised(LOBES=_LOBES)
_THREADS = 256
_MOST_STEP = 4096


def downconvert_margin(step: float) -> int:
    """The input samples that `downconvert` uses before its first output and after its last."""
    return math.ceil(_LOBES * max(step, 1))


def downconvert(
    samples: Array, offsets: ArrayLike, shifts: ArrayLike, step: float, count: int, backend: Backend
) -> Array:
    """[rows, count] complex64 from `samples`, [rows, n] complex64 or float32 on the device.

    Output j of a row is its signal at input position `offset + j * step`, with the frequency `shift` (cycles an input
    sample) moved to zero. `offsets` (whole numbers) and `shifts` are host values, one for all rows or one for each.
    Samples beyond a row are zero. The gain is one up to 0.38 of the lower rate, and under -70 dB from 0.62 of it.

    >>> from gpufp.device import CPU
    >>> tone = np.exp(2j * np.pi * 0.2 * np.arange(400)).astype("c8")[None]
    >>> abs(downconvert(tone, downconvert_margin(8), 0.2, 8, 3, CPU)).round(3)
    array([[1., 1., 1.]], dtype=float32)
    """
    if not 0 < step <= _MOST_STEP:
        raise UsageError(f"cannot resample by {step:g} input samples for each output; the most is {_MOST_STEP:,}")
    rows, width = samples.shape
    offsets = np.broadcast_to(np.asarray(offsets, np.int64), rows)
    shifts = np.broadcast_to(np.asarray(shifts, np.float64), rows)
    if not rows * count * width:
        return backend.xp.zeros((rows, count), np.complex64)
    if not backend.has_kernels:
        return _downconvert_numpy(samples, offsets, shifts, float(step), count)
    result = backend.xp.empty((rows, count), np.complex64)
    inputs = backend.asarray(samples, np.complex64), backend.asarray(offsets), backend.asarray(shifts)
    blocks = -(-rows * count // _THREADS)
    backend.launch(_KERNEL, blocks, _THREADS, *inputs, np.float64(step), int(rows), int(width), int(count), result)
    return result


def _downconvert_numpy(
    samples: np.ndarray, offsets: np.ndarray, shifts: np.ndarray, step: float, count: int
) -> np.ndarray:
    weights, margin = _weights(step, count), downconvert_margin(step)
    span = weights.shape[1]
    result = np.empty((len(samples), count), np.complex64)
    together = max(1, (1 << 17) // span)
    for first in range(0, len(samples), together):
        rows = slice(first, first + together)
        mixed = _oscillators(shifts[rows], -margin, span)
        for row, source, offset in zip(mixed, samples[rows], offsets[rows].tolist(), strict=True):
            before = min(max(margin - offset, 0), span)
            present = source[max(offset - margin, 0) :][: span - before]
            row[:before] = row[before + len(present) :] = 0
            row[before : before + len(present)] *= present
        result[rows] = (weights @ np.ascontiguousarray(mixed.T).view(np.float32)).view(np.complex64).T
    return result


def _oscillators(shifts: np.ndarray, first: int, count: int) -> np.ndarray:
    """exp(-2 pi i shift n) from n = first, as products of a coarse and a fine table, which is much the quicker."""
    fine = math.isqrt(count) + 1
    turns = -2j * np.pi * shifts[:, None]
    coarse = np.exp(turns * np.arange(first, first + count, fine)).astype(np.complex64)
    products = coarse[:, :, None] * np.exp(turns * np.arange(fine)).astype(np.complex64)[:, None]
    return products.reshape(len(shifts), -1)[:, :count]


@lru_cache(maxsize=4)
def _weights(step: float, count: int) -> Any:
    """A sparse [count, span] matrix, whose first column is the sample one margin before the first output."""
    margin, stretch = downconvert_margin(step), max(step, 1)
    positions = np.arange(count) * step
    whole = np.floor(positions)
    fractions, fraction_of_output = np.unique(positions - whole, return_inverse=True)
    taps = np.arange(1 - margin, margin + 1, dtype=np.int32)
    lobes = (taps - fractions[:, None]) / stretch
    cosine = np.cos(np.pi * np.clip(lobes / _LOBES, -1, 1))
    values = (np.sinc(lobes) * (0.34 + 0.5 * cosine + 0.16 * cosine**2) / stretch).astype(np.float32)
    columns = whole.astype(np.int32)[:, None] + taps + margin
    parts = values[fraction_of_output].ravel(), columns.ravel(), np.arange(count + 1, dtype=np.int32) * len(taps)
    return import_module("scipy.sparse").csr_array(parts, shape=(count, int(columns[-1, -1]) + 1))
