"""Shift, low-pass and resample rows of raw samples, with a polyphase filter."""

import math
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import ArrayLike

from gpufp.device import Array, Backend, Kernel
from gpufp.errors import UsageError

_LOBES = 12  # Zeros of the Blackman-windowed sinc on each side.
_PHASES = 1 << 14  # To a sample at the lower rate. The nearest is then right to -80 dB.
_OUTPUTS, _THREADS = 128, 128
_MOST_STEP = 4096
_ROW = np.dtype([("offset", "i8"), ("floor", "i8"), ("ceiling", "i8"), ("shift", "f8"), ("dc", "c8")])


def downconvert_margin(step: float) -> int:
    """The input samples that `downconvert` uses before its first output and after its last."""
    return math.ceil(_LOBES * max(step, 1))


def downconvert(
    samples: Array,
    offsets: ArrayLike,
    shifts: ArrayLike,
    step: float,
    count: int,
    backend: Backend,
    *,
    floors: ArrayLike = 0,
    ceilings: ArrayLike | None = None,
    dc: ArrayLike = 0,
) -> Array:
    """[rows, count] complex64 from complex64 or float32 `samples` on the device: [rows, n], or [n] for all rows.

    Output j of a row is its signal at input position `offset + j * step`, with the frequency `shift` (cycles an input
    sample) moved to zero. Its signal is `samples[floor:ceiling] - dc`, and zero outside. All these are host values, one
    for all rows or one for each. The gain is one up to 0.38 of the lower rate, and under -70 dB from 0.62 of it.

    >>> from gpufp.device import CPU
    >>> tone = np.exp(2j * np.pi * 0.2 * np.arange(400)).astype("c8")[None]
    >>> abs(downconvert(tone, downconvert_margin(8), 0.2, 8, 3, CPU)).round(3)
    array([[1., 1., 1.]], dtype=float32)
    """
    if not 0 < step <= _MOST_STEP:
        raise UsageError(f"cannot resample by {step:g} input samples for each output; the most is {_MOST_STEP:,}")
    step, width = float(step), samples.shape[-1]
    rows = np.empty(len(samples) if samples.ndim == 2 else np.broadcast(offsets, shifts).size, _ROW)
    if not len(rows) * count * width:
        return backend.xp.zeros((len(rows), count), np.complex64)
    origins = np.arange(len(rows)) * width if samples.ndim == 2 else 0
    rows["offset"], rows["shift"], rows["dc"] = np.add(offsets, origins), shifts, dc
    rows["floor"] = np.clip(floors, 0, width) + origins
    rows["ceiling"] = np.clip(width if ceilings is None else ceilings, 0, width) + origins
    samples = backend.asarray(samples).reshape(-1)
    if not backend.has_kernels:
        return _downconvert_numpy(samples, rows, step, count)

    result, taps = backend.xp.empty((len(rows), count), np.complex64), backend.constant(_taps, step)
    kernel = Kernel("downconvert", "downconvert")
    kernel = kernel.specialised(PARTS=samples.itemsize // 4, OUTPUTS=_OUTPUTS, THREADS=_THREADS)
    inputs = samples.view(np.float32), backend.asarray(rows.view(np.int64)), taps, len(taps) - 1, int(taps.shape[1])
    backend.launch(kernel, len(rows) * -(-count // _OUTPUTS), _THREADS, *inputs, np.float64(step), int(count), result)
    return result


@lru_cache(maxsize=16)
def _taps(step: float) -> np.ndarray:
    """[phases + 1, 2 * margin]: the filter for an output that lies phase / phases after tap `margin - 1`."""
    margin, stretch = downconvert_margin(step), max(step, 1)
    phases = 1 if step.is_integer() else math.ceil(_PHASES / stretch)
    lobes = (np.arange(1 - margin, margin + 1) - np.arange(phases + 1)[:, None] / phases) / stretch
    cosine = np.cos(np.pi * np.clip(lobes / _LOBES, -1, 1))
    return (np.sinc(lobes) * (0.34 + 0.5 * cosine + 0.16 * cosine**2) / stretch).astype(np.float32)


def _downconvert_numpy(samples: np.ndarray, rows: np.ndarray, step: float, count: int) -> np.ndarray:
    margin, result = downconvert_margin(step), np.empty((len(rows), count), np.complex64)
    span = int((count - 1) * step) + 2 * margin
    together = max(1, (1 << 17) // span)
    for first in range(0, len(rows), together):
        some = rows[first : first + together]
        signals = _signals(samples, some, 1 - margin, span)
        if step.is_integer():
            result[first : first + together] = _decimated(signals, some["shift"], int(step), count)
        else:
            signals *= _oscillators(some["shift"], 1 - margin, span)
            resampled = _resampler(step, count) @ np.ascontiguousarray(signals.T).view(np.float32)
            result[first : first + together] = resampled.view(np.complex64).T
    return result


def _signals(samples: np.ndarray, rows: np.ndarray, first: int, span: int) -> np.ndarray:
    """[rows, span] from `first` samples after each row's offset."""
    starts = rows["offset"] + first
    if (starts >= rows["floor"]).all() and (starts + span <= rows["ceiling"]).all():
        signals = sliding_window_view(samples, span)[starts].astype(np.complex64, copy=False)
        return np.subtract(signals, rows["dc"][:, None], out=signals)
    signals = np.zeros((len(rows), span), np.complex64)
    lows, highs = np.maximum(starts, rows["floor"]), np.minimum(starts + span, rows["ceiling"])
    for row in np.flatnonzero(highs > lows):
        inside = signals[row, lows[row] - starts[row] : highs[row] - starts[row]]
        np.subtract(samples[lows[row] : highs[row]], rows["dc"][row], out=inside)
    return signals


def _decimated(signals: np.ndarray, shifts: np.ndarray, step: int, count: int) -> np.ndarray:
    """The filter is shifted instead of the samples, and each of its lobes meets every sample in one matrix product."""
    filters = _taps(float(step))[0] * _oscillators(shifts, 1 - _LOBES * step, 2 * _LOBES * step)
    by_lobe = filters.reshape(len(shifts), -1, step) @ signals.reshape(len(shifts), -1, step).swapaxes(1, 2)
    row, lobe, output = by_lobe.strides
    aligned = as_strided(by_lobe, (len(shifts), 2 * _LOBES, count), (row, lobe + output, output))
    return aligned.sum(axis=1) * _oscillators(shifts * step, 0, count)


def _oscillators(shifts: np.ndarray, first: int, count: int) -> np.ndarray:
    """exp(-2 pi i shift n) from n = first, as products of a coarse and a fine table, which is much the quicker."""
    fine = math.isqrt(count) + 1
    turns = -2j * np.pi * shifts[:, None]
    coarse = np.exp(turns * np.arange(first, first + count, fine)).astype(np.complex64)
    products = coarse[:, :, None] * np.exp(turns * np.arange(fine)).astype(np.complex64)[:, None]
    return products.reshape(len(shifts), -1)[:, :count]


@lru_cache(maxsize=4)
def _resampler(step: float, count: int) -> Any:
    """The filter of every output, as a sparse [count, span] matrix."""
    taps = _taps(step)
    whole, fraction = np.divmod(np.arange(count) * step, 1)
    values = taps[(fraction * (len(taps) - 1) + 0.5).astype(int)]
    columns = whole.astype(np.int32)[:, None] + np.arange(taps.shape[1], dtype=np.int32)
    parts = values.ravel(), columns.ravel(), np.arange(count + 1, dtype=np.int32) * taps.shape[1]
    return import_module("scipy.sparse").csr_array(parts, shape=(count, int(columns[-1, -1]) + 1))
