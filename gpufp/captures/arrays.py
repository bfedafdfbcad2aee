"""An array as a capture: a vector is one run of samples, and a matrix has a burst a row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from gpufp.captures.axes import Axes, find_axes, without_time
from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.problems import parsing, warn
from gpufp.captures.sample_types import SampleType, stored_as
from gpufp.captures.spans import Pieces, Span
from gpufp.captures.stores import FileStore, Store, decodable
from gpufp.captures.unpacking import unpacked
from gpufp.captures.variables import (
    Variable,
    choose,
    constant,
    labelled_rows,
    neighbours,
    part_names,
    stated_center,
    stated_rate,
    time_gaps,
)
from gpufp.errors import FileError

_KIND = "array file"
_BLOCK_SAMPLES = 1 << 18
_MOST_BLOCK_SAMPLES = 1 << 24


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
    names = part_names(variable.dtype)
    if names and variable.dtype != np.dtype([(name, in_file.stored) for name in names]):
        return False
    order = [axis for axis in axes.order if axes.shape[axis] != 1]
    return order == sorted(order, reverse=variable.column_major)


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
        values = np.moveaxis(values, self.axes.order, range(len(self.axes.order)))
        if names := part_names(values.dtype):
            values = np.stack([values[name] for name in names], axis=-1)
        dtype = self.variable.dtype if self.variable.dtype.kind == "c" else self.in_file.stored
        return np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8)


def array_store(
    path: Path, size: int, variable: Variable, axes: Axes, channel: int
) -> tuple[Store, SampleType, SampleType, int]:
    """The store, the type that it gives, the type in the file, and how many samples are there."""
    in_file = _type_in_file(variable, axes)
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
    return *decodable(store, in_file), in_file, samples


def open_array(path: Path, size: int, kind: str, variables: Sequence[Variable], options: ReadOptions) -> Capture:
    """The capture among a file's variables. `size` is the file's, in bytes."""
    with parsing(path, _KIND):
        variable = choose(path, variables, options.variable)
        if not variable.shape:
            raise FileError(path, f"{variable.name} is one number, not samples. Choose another --variable")
        nearby, firsts = neighbours(variable, variables), None
        if variable.cells:
            values, firsts = unpacked(path, ("cells", variable.name), size, partial(_joined_cells, path, variable))
            variable = constant(variable.name, values)
        is_cut = variable.offset is not None and variable.offset + variable.size * variable.dtype.itemsize > size
        if not (is_cut or firsts or kind == "text"):
            variable, time = without_time(path, variable, options)
            nearby += time
        variable, axes = find_axes(path, variable, nearby, options, is_matlab=kind == "mat", can_look=not is_cut)
        rate, center = stated_rate(nearby, axes.row_length), stated_center(nearby)
        after_gaps = [] if axes.rows else time_gaps(nearby, axes.row_length)
    channel = options.channel_of(path, axes.channels)
    store, sample_type, in_file, samples = array_store(path, size, variable, axes, channel)

    centers = (center[0] if center else None,)
    if firsts:
        starts = [first * samples // firsts[-1] for first in firsts[:-1]]
        pieces = Pieces(samples, sorted({start for start in starts if start < samples}), centers, are_ragged=True)
    elif axes.rows and samples:
        pieces, starts = Pieces.of_rows(samples, axes.row_length, centers), []
    else:
        pieces, starts = Pieces(samples, [0, *(first for first in after_gaps if first < samples)], centers), []
    capture = Capture(
        path=path,
        format=kind,
        sample_type=sample_type,
        dtype=in_file.name,
        store=store,
        pieces=pieces,
        sample_rate=rate[0] if rate else None,
        channels=axes.channels,
        channel=channel,
        variable=variable.name or None,
        origins={key: found[1] for key, found in (("sample_rate", rate), ("center_frequency", center)) if found},
    )
    if pieces.are_rows:
        edges = [*starts, samples] if firsts else range(0, axes.samples + 1, axes.row_length)
        capture.find_annotations = partial(_labels, path, nearby, edges, samples)
    return capture


def _joined_cells(path: Path, variable: Variable) -> tuple[np.ndarray, list[int]]:
    """The bursts of a cell array end to end, and their edges. Each is a vector, or has a column of I and one of Q."""
    assert variable.cells
    cells = [cell.reshape(-1) if cell.size in (0, *cell.shape) else cell for cell in variable.cells()]
    filled = [cell for cell in cells if cell.size]
    if {cell.shape[1:] for cell in filled} not in ({()}, {(2,)}):
        raise FileError(path, f"the cells of {variable.name} are not all vectors. Save one burst in each")
    return np.concatenate(filled), np.cumsum([0, *map(len, cells)]).tolist()


def _labels(path: Path, nearby: Sequence[Variable], edges: Sequence[int], samples: int) -> list[Span]:
    with parsing(path, _KIND):
        return [span for span in labelled_rows(path, nearby, edges) if span.length and span.start < samples]
