"""Turns what the user passes into rows of unit power, and says which rows cannot be used."""

from collections.abc import Callable
from enum import IntEnum
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gpufp.batching import map_batches
from gpufp.device import Array, Backend, Kernel, like_input, on_gpu, select_backend, to_host
from gpufp.errors import UsageError

MIN_SAMPLES = 16
MAX_SAMPLES = 1 << 26

_NORMALISE = Kernel("normalise", "normalise")
_SINGLE = np.finfo(np.float32)


class Status(IntEnum):
    """The state of a row. Rows up to `CLIPPED` have features."""

    OK = 0
    CLIPPED = 1
    SILENT = 2
    NON_FINITE = 3
    SHORT = 4


STATUS_NAMES = np.array(["ok", "clipped", "silent", "non-finite", "short"])


class Normalised(NamedTuple):
    unit: Array
    """complex64 or float32 rows of unit mean power. A row that cannot be used holds a harmless stand-in."""
    rms: Array
    """What each row was divided by: 0 if it is silent, NaN if it is not finite."""
    status: Array


def as_numbers(x: Any, name: str = "x") -> Array:
    """A NumPy or CuPy array of numbers, without a copy where it is one already."""
    if on_gpu(x):
        return select_backend("cuda").asarray(x).reshape(tuple(x.shape))
    if hasattr(x, "sample_rate") and hasattr(x, "__getitem__"):
        raise UsageError(f"{name} is a whole capture; pass some of its samples, such as capture[:1024]")
    if isinstance(x, list | tuple) and x and on_gpu(x[0]):
        x = [to_host(row) for row in x]
    try:
        array = np.asarray(x)
        array = np.array(array.tolist()) if array.dtype == object and array.ndim else array
    except ValueError:
        raise UsageError(f"the rows of {name} differ in length; cut them to one length") from None
    if array.dtype.kind not in "biufc":
        raise UsageError(f"{name} holds {array.dtype} values; pass an array of real or complex numbers")
    # No GPU has long doubles.
    narrowed = {"g": np.float64, "G": np.complex128}.get(array.dtype.char)
    return array.astype(narrowed or array.dtype.newbyteorder("="), copy=False)


def as_rows(x: Any) -> tuple[Array, tuple[int, ...]]:
    """`x` as [rows, samples], and its leading axes."""
    array = as_numbers(x)
    if not array.ndim:
        raise UsageError("x is a single value; pass an array of shape [..., samples]")
    *leading, length = array.shape
    if length == 2 and array.ndim > 1 and leading[-1] >= MIN_SAMPLES and array.dtype.kind != "c":
        raise UsageError(f"x has shape {array.shape}, which looks like I and Q; pass x[..., 0] + 1j * x[..., 1]")
    if length == 1 and array.ndim > 1 and leading[-1] >= MIN_SAMPLES:
        raise UsageError(f"x has shape {array.shape}, but samples run along the last axis; pass x[..., 0]")
    if length > MAX_SAMPLES:
        raise UsageError(f"x has {length:,} samples a segment and the limit is {MAX_SAMPLES:,}; cut it into segments")
    return array.reshape(prod(leading), length), tuple(leading)


def _floats(rows: Array) -> Array:
    return rows.view(rows.real.dtype) if rows.dtype.kind == "c" else rows


def scaled_to_peak(rows: Array, backend: Backend) -> tuple[Array, Array]:
    """Single-precision rows, each divided by a power of two near its peak so that nothing overflows; and the powers."""
    xp, is_complex = backend.xp, rows.dtype.kind == "c"
    floats = _floats(rows)
    exponents = xp.frexp(xp.abs(floats).max(axis=1))[1]
    scaled = xp.ldexp(floats, -exponents[:, None]).astype(np.float32, copy=False)
    return scaled.view(np.complex64) if is_complex else scaled, exponents


def normalise(rows: Array, backend: Backend) -> Normalised:
    """Scale rows of any numeric type, already on the device, to unit mean power."""
    xp = backend.xp
    if rows.dtype.kind in "fc" and rows.real.dtype.itemsize > 4:
        with np.errstate(over="ignore"):
            single, exponents = scaled_to_peak(rows, backend)
            unit, rms, status = normalise(single, backend)
            return Normalised(unit, xp.ldexp(rms.astype(np.float64), exponents), status)
    rows = rows if rows.dtype.kind == "c" else rows.astype(np.float32, copy=False)
    floats, (count, length) = _floats(rows), rows.shape
    if backend.has_kernels:
        unit, rms, status = xp.empty_like(rows), xp.empty(count, np.float32), xp.empty(count, np.uint8)
        threads = 128 if length <= 4096 else 1024
        backend.launch(_NORMALISE, count, threads, floats, floats.shape[1], length, _floats(unit), rms, status)
        return Normalised(unit, rms, status)

    peak = np.abs(floats).max(axis=1)
    silent, broken = peak < _SINGLE.tiny, ~np.isfinite(peak)
    peak[silent | broken] = 1
    unit = floats / peak[:, None]
    if (silent | broken).any():
        unit[silent | broken] = (np.arange(floats.shape[1]) % 7 - 3) / 2
    relative_rms = np.sqrt(np.square(unit).sum(axis=1) / length)
    unit /= relative_rms[:, None]
    rms = np.where(broken, np.nan, np.where(silent, 0, relative_rms.astype(np.float64) * peak))
    status = (silent * Status.SILENT + broken * Status.NON_FINITE).astype(np.uint8)
    return Normalised(unit.view(rows.dtype), rms, status)


def blank_unusable(values: Array, status: Array, backend: Backend) -> Array:
    return backend.xp.where((status > int(Status.CLIPPED))[:, None], np.float32(np.nan), values)


def transform_at_any_gain(
    transform: Callable[[Array], Array], degree: float, x: Any, backend: Backend, row_bytes: Callable[[int], int]
) -> Array:
    """Apply to `x` a transform that gives a matrix for each row and grows as gain ** `degree`.

    The transform sees unit power. The result is single precision, or double where the gain would not fit in that.
    """
    rows, leading = as_rows(x)
    if not rows.shape[1]:
        raise UsageError(f"x has no samples; pass at least {MIN_SAMPLES} along the last axis")

    def work(batch: Array) -> tuple[Array, Array]:
        unit, rms, _ = normalise(batch, backend)
        return transform(unit), rms.astype(np.float64) ** degree

    result, gains = map_batches(work, rows, backend, row_bytes=row_bytes(rows.shape[1]), host=not on_gpu(x))
    if ((gains > 1e30) | ((gains > 0) & (gains < 1e-25))).any():
        result = result * gains[:, None, None]
    else:
        result *= gains.astype(np.float32)[:, None, None]
    return like_input(result.reshape(*leading, *result.shape[1:]), x)
