"""Where samples lie, and how to fetch their bytes."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np

from gpufp.captures.open_files import OpenFile
from gpufp.captures.problems import warn
from gpufp.captures.sample_types import COMPONENTS, SampleType

_BLOCK_BYTES = 1 << 20
# Reading through a gap this long costs about as much as another call.
_BRIDGED_BYTES = 1 << 14


class Store(Protocol):
    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        """Fill the flat bytes `out` with these samples."""


@dataclass(slots=True)
class FileStore:
    """Frames of `frame_bytes` in a file, in runs: run n starts with frame `firsts[n]` at byte `offsets[n]`.

    A frame holds a sample of each channel. Ours is `width` bytes long and starts `skip` bytes in.
    """

    path: Path
    frame_bytes: int
    width: int
    skip: int = 0
    offsets: Sequence[int] = (0,)
    firsts: Sequence[int] = (0,)
    file: OpenFile = field(default_factory=OpenFile, repr=False, compare=False)

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        run = bisect_right(self.firsts, start) - 1
        while start < stop:
            end = min(stop, self.firsts[run + 1]) if run + 1 < len(self.firsts) else stop
            size = (end - start) * self.width
            offset = self.offsets[run] + (start - self.firsts[run]) * self.frame_bytes
            if self.width == self.frame_bytes:
                self.file.fill(self.path, offset, out.data[:size])
            else:
                self._pick_channel(offset, out[:size])
            out, start, run = out[size:], end, run + 1

    def _pick_channel(self, offset: int, out: np.ndarray) -> None:
        # Whole samples copy many times faster than their bytes do, and integers faster than opaque records.
        unit = f"u{self.width}" if self.width in (1, 2, 4, 8) else f"V{self.width}"
        samples = out.view(unit)
        step = max(1, _BLOCK_BYTES // self.frame_bytes)
        block = np.empty(min(step, len(samples)) * self.frame_bytes, np.uint8)
        for first in range(0, len(samples), step):
            part = samples[first : first + step]
            self.file.fill(self.path, offset + first * self.frame_bytes, block.data[: len(part) * self.frame_bytes])
            part[:] = np.ndarray(len(part), unit, block, self.skip, self.frame_bytes)


def read_spans(store: Store, width: int, starts: np.ndarray, counts: np.ndarray, out: np.ndarray, fill: int) -> None:
    """As `Capture.read_spans`, for samples of `width` bytes."""
    row_bytes, sizes = out.shape[1], counts * width
    if not out.size:
        return
    if (sizes == row_bytes).all() and (np.diff(starts) == counts[0]).all():
        store.read(int(starts[0]), int(starts[-1] + counts[0]), out.reshape(-1))
        return
    order = np.argsort(starts, kind="stable")
    firsts, ends = starts[order], np.maximum.accumulate((starts + counts)[order])
    is_apart = ((firsts[1:] - ends[:-1]) * width > _BRIDGED_BYTES) | (np.diff(firsts * width // _BLOCK_BYTES) > 0)
    edges = np.flatnonzero(np.r_[True, is_apart, True])
    lows, highs = firsts[edges[:-1]], ends[edges[1:] - 1]
    block = np.empty(int((highs - lows).max()) * width + row_bytes, np.uint8)
    windows = np.ndarray((len(block) - row_bytes + 1, row_bytes), np.uint8, block, strides=(1, 1))
    for (first, end), low, high in zip(pairwise(edges.tolist()), lows.tolist(), highs.tolist(), strict=True):
        if high == low:
            continue
        if end - first == 1 and (high - low) * width <= row_bytes:
            store.read(low, high, out[order[first], : (high - low) * width])
        else:
            store.read(low, high, block[: (high - low) * width])
            out[order[first:end]] = windows[(firsts[first:end] - low) * width]
    short = np.flatnonzero(sizes < row_bytes)
    for row, size in zip(short.tolist(), sizes[short].tolist(), strict=True):
        out[row, size:] = fill


@dataclass(slots=True)
class MemoryStore:
    """Samples that had to be parsed, a row each."""

    samples: np.ndarray

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        wanted = self.samples[start:stop]
        out.view(wanted.dtype).reshape(wanted.shape)[...] = wanted


@dataclass(slots=True)
class JoinedStore:
    """Runs of other stores, end to end. Run n starts with sample `firsts[n]`, and the last of `firsts` is the end."""

    runs: Sequence[tuple[Callable[[], Store], int]]
    """What makes the run's store, which is kept only while it is read, and where in that the run starts."""
    firsts: Sequence[int]
    recent: tuple[int, Store] | None = None

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        width = len(out) // (stop - start)
        while start < stop:
            run = bisect_right(self.firsts, start) - 1
            (make, skipped), recent = self.runs[run], self.recent
            if recent is None or recent[0] != run:
                recent = self.recent = run, make()
            first, count = skipped + start - self.firsts[run], min(stop, self.firsts[run + 1]) - start
            recent[1].read(first, first + count, out[: count * width])
            out, start = out[count * width :], start + count


@dataclass(slots=True)
class ConvertedStore:
    """Samples of `width` bytes, in a type that the kernel does not decode. `convert(bytes, out)` gives one it does."""

    inner: Store
    width: int
    convert: Callable[[np.ndarray, np.ndarray], None]

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        samples = out.reshape(stop - start, -1)
        step = _BLOCK_BYTES // self.width
        block = np.empty(min(step, len(samples)) * self.width, np.uint8)
        for first in range(0, len(samples), step):
            part = samples[first : first + step]
            stored = block[: len(part) * self.width]
            self.inner.read(start + first, start + first + len(part), stored)
            self.convert(stored, part.reshape(-1))


def decodable(store: Store, in_file: SampleType) -> tuple[Store, SampleType]:
    """Half and extended floats become float32. So do 64-bit integers, unscaled, for no converter has that many bits."""
    if in_file.component[1:] in COMPONENTS:
        return store, in_file
    converted = ConvertedStore(store, in_file.sample_bytes, partial(_to_float32, in_file.stored))
    return converted, SampleType(np.dtype(np.float32).str, in_file.is_complex)


def _to_float32(component: np.dtype, stored: np.ndarray, out: np.ndarray) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        out.view(np.float32)[:] = stored.view(component)


def whole_frames(path: str | Path, size: int, frame_bytes: int) -> int:
    frames, spare = divmod(size, frame_bytes)
    if spare:
        warn(path, f"ends in part of a sample ({spare} of {frame_bytes} bytes); reading the {frames:,} whole samples")
    return frames
