"""A file's own bytes to scaled samples: integers to the range -1 to 1, floats as they are."""

import numpy as np

from gpufp.captures.sample_types import SampleType
from gpufp.device import Array, Backend, Kernel

_DECODE = Kernel("decode", "decode")
_THREADS = 128
_TILE_SAMPLES = 4096


def decode(raw: Array, sample_type: SampleType, backend: Backend) -> tuple[Array, Array]:
    """Samples [rows, samples] of the bytes [rows, bytes], and each row's share of samples at an integer type's limits.

    The samples are complex64 or float32, and a view of `raw` if it holds those already. On a GPU, `raw` must start at
    a multiple of the component's size.

    >>> from gpufp.device import CPU
    >>> decode(np.array([[255, 128, 64, 128]], np.uint8), SampleType("|u1", True), CPU)
    (array([[ 0.9921875+0.j, -0.5      +0.j]], dtype=complex64), array([0.5], dtype=float32))
    """
    xp = backend.xp
    raw = backend.asarray(raw)
    shape = len(raw), raw.shape[1] // sample_type.sample_bytes
    if not raw.size:
        return xp.zeros(shape, sample_type.decoded), xp.zeros(len(raw), np.float32)
    if not sample_type.needs_decoding:
        return raw.view(sample_type.decoded), xp.zeros(len(raw), np.float32)
    samples = xp.empty(shape, sample_type.decoded)
    if backend.has_kernels:
        return samples, _launch(raw, sample_type, samples, backend)
    decode_on_host(raw, sample_type, samples)
    return samples, _count_clipped(raw, sample_type).astype(np.float32) / np.float32(shape[1])


def _launch(raw: Array, sample_type: SampleType, samples: Array, backend: Backend) -> Array:
    rows, length = samples.shape
    stored = sample_type.stored
    kernel = _DECODE.specialised(
        VALUE_BYTES=stored.itemsize,
        PARTS=sample_type.parts,
        FLOATING=stored.kind == "f",
        OFFSET_BINARY=stored.kind == "u",
        BYTES_REVERSED=sample_type.is_big_endian,
        Q_FIRST=sample_type.q_first,
    )
    highest = 0 if stored.kind == "f" else 2**31 - 2 ** (32 - 8 * stored.itemsize + sample_type.spare_bits)
    tiles = -(-length // _TILE_SAMPLES)
    clipped = backend.xp.empty((rows, tiles), np.float32)
    sizes = np.int64(length), tiles, _TILE_SAMPLES
    divisor = float(length if tiles == 1 else 1)
    backend.launch(kernel, rows * tiles, _THREADS, raw, samples.view(np.float32), clipped, *sizes, highest, divisor)
    return clipped[:, 0] if tiles == 1 else clipped.sum(axis=1) / np.float32(length)


def decode_on_host(raw: np.ndarray, sample_type: SampleType, samples: np.ndarray) -> None:
    """Fill `samples` from contiguous bytes."""
    stored = sample_type.stored
    values, decoded = raw.view(stored).reshape(-1), samples.view(np.float32).reshape(-1)
    half_scale = 2 ** (8 * stored.itemsize - 1)
    if stored.kind == "u":
        # In integers, because float32 cannot hold 2^31 plus a small signal.
        values = (values ^ stored.type(half_scale)).view(f"i{stored.itemsize}")
    with np.errstate(over="ignore", invalid="ignore"):
        if sample_type.q_first:
            decoded[0::2], decoded[1::2] = values[1::2], values[0::2]
        else:
            decoded[:] = values
    if stored.kind != "f":
        decoded *= np.float32(1 / half_scale)


def _count_clipped(raw: np.ndarray, sample_type: SampleType) -> np.ndarray:
    counts = np.zeros(len(raw), np.int64)
    if sample_type.stored.kind == "f":
        return counts
    values, limits = raw.view(sample_type.stored), np.iinfo(sample_type.stored)
    highest = limits.max + 1 - 2**sample_type.spare_bits
    if values.min() > limits.min and values.max() < highest:
        return counts
    at_limit = (values == limits.min) | (values >= highest)
    # Read together, the flags of I and Q are non-zero if either is.
    return np.count_nonzero(at_limit.view(f"u{sample_type.parts}"), axis=1)
