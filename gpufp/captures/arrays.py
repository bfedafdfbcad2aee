"""An array as a capture: a vector is one run of samples, and a matrix has a burst a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.problems import parsing, warn
from gpufp.captures.sample_types import SampleType, stored_as
from gpufp.captures.spans import Pieces, Span
from gpufp.captures.stores import FileStore, Store, decodable
from gpufp.captures.variables import (
    Variable,
    choose,
    labelled_rows,
    neighbours,
    part_names,
    stated_center,
    stated_rate,
)
from gpufp.errors import FileError

_KIND = "array file"
_BLOCK_SAMPLES = 1 << 18
_MOST_BLOCK_SAMPLES = 1 << 24
# A matrix this narrow and this tall has a channel a column: its rows are too short to be bursts.
_MOST_COLUMNS, _LEAST_HEIGHT = 15, 64


@dataclass(frozen=True)
class Axes:
    """What each axis of an array counts. Those of length 1 count nothing, and are not named here."""

    shape: tuple[int, ...]
    rows: tuple[int, ...]
    sample: int
    part: int | None = None
    channel: int | None = None

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.rows)

    @property
    def row_length(self) -> int:
        return self.shape[self.sample]

    @property
    def samples(self) -> int:
        return math.prod(self.row_shape) * self.row_length

    @property
    def channels(self) -> int:
        return 1 if self.channel is None else self.shape[self.channel]


def find_axes(variable: Variable, options: ReadOptions, is_digital_rf: bool) -> Axes:
    shape = variable.shape
    axes = [axis for axis, length in enumerate(shape) if length != 1] or [0]
    is_real = variable.dtype.kind in "iuf"
    part = channel = None
    if len(axes) == 2 and shape[axes[1]] == 2 and is_real and (is_digital_rf or options.channel is not None):
        channel = axes.pop()
    elif len(axes) > 1 and shape[axes[-1]] == 2 and is_real:
        part = axes.pop()
    elif len(axes) > 2 and shape[axes[-2]] == 2 and is_real:
        part = axes.pop(-2)
    elif len(axes) == 2:
        height, width = (shape[axis] for axis in axes)
        if width and (is_digital_rf or (width <= _MOST_COLUMNS and height >= _LEAST_HEIGHT)):
            channel = axes.pop()
    return Axes(shape, tuple(axes[:-1]), axes[-1], part, channel)


def _type_in_file(variable: Variable, axes: Axes) -> SampleType:
    dtype = variable.dtype
    if names := part_names(dtype):
        real, imaginary = dtype[names[0]], dtype[names[1]]
        return stored_as(real if real == imaginary else np.dtype(np.float64), True)
    if dtype.kind == "c":
        return stored_as(np.empty(0, dtype).real.dtype, True)
    return stored_as(dtype, axes.part is not None)


def _lies_in_order(variable: Variable, axes: Axes, in_file: SampleType) -> bool:
    """Whether the file's bytes are the samples one after another, as in a raw file."""
    if variable.offset is None or (axes.part is not None and axes.part < axes.sample):
        return False
    names = part_names(variable.dtype)
    if names and variable.dtype != np.dtype([(name, in_file.stored) for name in names]):
        return False
    return not variable.column_major or variable.is_vector


@dataclass
class ArrayStore:
    """Samples that a library has to gather: compressed, in chunks, column by column or with I apart from Q."""

    path: Path
    variable: Variable
    axes: Axes
    in_file: SampleType
    channel: int
    recent: tuple[int, np.ndarray] = field(default=(0, np.empty(0, np.uint8)))
    """The last block and its first sample, so that reading burst by burst does not unpack it again each time."""

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        width = self.in_file.sample_bytes
        while len(out):
            first, block = self.recent
            if not first <= start < first + len(block) // width:
                with parsing(self.path, _KIND):
                    first, block = self.recent = self._block(start, stop)
            wanted = block[(start - first) * width :][: len(out)]
            out[: len(wanted)] = wanted
            out, start = out[len(wanted) :], start + len(wanted) // width

    def _block(self, start: int, stop: int) -> tuple[int, np.ndarray]:
        axes = self.axes
        count = min(max(stop - start, _BLOCK_SAMPLES), 16 * _BLOCK_SAMPLES)
        index = [slice(None)] * len(axes.shape)
        if axes.channel is not None:
            index[axes.channel] = slice(self.channel, self.channel + 1)
        # Take several steps along the outermost axis whose step fits in a block, and one along those outside it.
        step, first = axes.samples, 0
        for axis in (*axes.rows, axes.sample):
            step //= axes.shape[axis]
            place = (start - first) // step
            chunk = self.variable.chunks[axis] if self.variable.chunks else 1
            # Whole chunks, or each would be unpacked again for every block that it reaches into.
            chunk = max(1, min(chunk, _MOST_BLOCK_SAMPLES // step))
            end = min(-(-(place + max(1, -(-count // step))) // chunk) * chunk, axes.shape[axis])
            place -= place % chunk
            index[axis], first = slice(place, end), first + place * step
            if step <= count or chunk > 1:
                break
        return first, self._interleaved(self.variable.read(tuple(index)))

    def _interleaved(self, values: np.ndarray) -> np.ndarray:
        if names := part_names(values.dtype):
            values = np.stack([values[name] for name in names], axis=-1)
        elif self.axes.part is not None:
            values = np.moveaxis(values, self.axes.part, -1)
        dtype = self.variable.dtype if self.variable.dtype.kind == "c" else self.in_file.stored
        return np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8)


def open_array(path: Path, size: int, kind: str, variables: Sequence[Variable], options: ReadOptions) -> Capture:
    """The capture among a file's variables. `size` is the file's, in bytes."""
    with parsing(path, _KIND):
        variable = choose(path, variables, options.variable)
        if not variable.shape:
            raise FileError(path, f"{variable.name} is one number, not samples. Choose another --variable")
        nearby = neighbours(variable, variables)
        index = next((each for each in nearby if each.name == "rf_data_index" and each.shape[1:] == (2,)), None)
        axes = find_axes(variable, options, is_digital_rf=index is not None)
        rate, center = stated_rate(nearby, axes.row_length), stated_center(nearby)
        firsts = _digital_rf_blocks(index, axes.samples) if index else [0]
    in_file, channel = _type_in_file(variable, axes), options.channel_of(path, axes.channels)
    samples, width = axes.samples, in_file.sample_bytes

    store: Store = ArrayStore(path, variable, axes, in_file, channel)
    if variable.offset is not None and _lies_in_order(variable, axes, in_file):
        store = FileStore(path, width * axes.channels, width, width * channel, (variable.offset,))
        present = max(0, size - variable.offset) // store.frame_bytes
        if present < samples:
            samples = present - present % axes.row_length if axes.rows else present
            warn(path, f"is cut short: its header counts {axes.samples:,} samples; reading the first {samples:,}")
    elif variable.offset is not None and variable.offset + variable.size * variable.dtype.itemsize > size:
        raise FileError(path, f"is cut short, and every row of {variable.name} lacks its end. Copy or save it again")
    store, sample_type = decodable(store, in_file)

    centers = (center[0] if center else None,)
    has_rows = bool(axes.rows and samples)
    capture = Capture(
        path=path,
        format=kind,
        sample_type=sample_type,
        dtype=in_file.name,
        store=store,
        pieces=Pieces.of_rows(samples, axes.row_length, centers) if has_rows else Pieces(samples, firsts, centers),
        sample_rate=rate[0] if rate else None,
        channels=axes.channels,
        channel=channel,
        variable=variable.name or None,
        origins={key: found[1] for key, found in (("sample_rate", rate), ("center_frequency", center)) if found},
    )
    if has_rows:
        capture.find_annotations = partial(_labels, path, nearby, axes, len(capture.pieces))
    return capture


def _labels(path: Path, nearby: Sequence[Variable], axes: Axes, rows_present: int) -> list[Span]:
    with parsing(path, _KIND):
        return labelled_rows(path, nearby, math.prod(axes.row_shape), axes.row_length)[:rows_present]


def _digital_rf_blocks(index: Variable, samples: int) -> list[int]:
    """Digital RF lists the time and place of each block of samples. Where the two fall out of step, some were lost."""
    times, places = index.read(()).astype(np.int64).T
    after_gaps = places[1:][np.diff(times) != np.diff(places)]
    return sorted({0, *(place for place in after_gaps.tolist() if 0 < place < samples)})
