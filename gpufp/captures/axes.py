"""Which axis of an array counts bursts, samples, channels, and I and Q. Where the file cannot say, the user must."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpufp.captures import appearance
from gpufp.captures.layouts import Layout, ambiguous, parse_layout
from gpufp.captures.options import ReadOptions
from gpufp.captures.variables import Index, Variable, as_numbers, label_counts, time_axis
from gpufp.errors import FileError

# Rows this short cannot be bursts.
MOST_COLUMNS = 15
_LEAST_HEIGHT = 64
_ROWS_SEEN, _SAMPLES_SEEN = 16, 512


@dataclass(frozen=True)
class Axes:
    """What each axis of an array counts. Those of length 1 need not be named."""

    shape: tuple[int, ...]
    rows: tuple[int, ...]
    sample: int
    part: int | None = None
    channel: int | None = None

    @property
    def row_count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.rows)

    @property
    def row_length(self) -> int:
        return self.shape[self.sample]

    @property
    def samples(self) -> int:
        return self.row_count * self.row_length

    @property
    def channels(self) -> int:
        return 1 if self.channel is None else self.shape[self.channel]

    @property
    def order(self) -> list[int]:
        """The axes in the order of a raw file."""
        return [axis for axis in (*self.rows, self.sample, self.channel, self.part) if axis is not None]


def find_axes(
    path: Path, variable: Variable, nearby: Sequence[Variable], options: ReadOptions, *, is_matlab: bool, can_look: bool
) -> tuple[Variable, Axes]:
    """The axes, and the variable with I and Q on an axis of their own if they shared one.

    `can_look` is false for a file that is cut short.
    """
    if options.layout:
        return _laid_out(path, variable, parse_layout(options.layout))
    shape, is_real = variable.shape, variable.dtype.kind in "iuf"
    axes = [axis for axis, length in enumerate(shape) if length != 1] or [0]
    lengths, labelled = [shape[axis] for axis in axes], label_counts(nearby)
    is_named_iq = is_real and "iq" in variable.key

    def refusal(*layouts: str) -> FileError:
        return ambiguous(path, str(variable).strip() if variable.name else f"its array {variable}", layouts)

    if len(axes) == 2 and options.channel is not None and lengths[1] <= MOST_COLUMNS and lengths[0] not in labelled:
        return variable, Axes(shape, (), axes[0], channel=axes[1])
    part = None
    if is_real and len(axes) > 1 and 2 in lengths:
        place = len(lengths) - 1 - lengths[::-1].index(2)
        if place >= max(len(axes) - 2, 1) or (place == 0 and is_named_iq):
            part = axes.pop(place)
        elif place == 0 and math.prod(lengths[:-1]) not in labelled:
            rest = "bursts," * (len(axes) - 2) + "samples"
            raise refusal(f"iq,{rest}", f"bursts,{rest}", f"channels,{rest}")

    def naming(sample: int, others: str = "bursts", form: str = "samples") -> str:
        roles = dict.fromkeys(axes, others) | {sample: form} | ({} if part is None else {part: "iq"})
        return ",".join(roles[axis] for axis in sorted(roles))

    if (
        len(axes) > 1
        and variable.size
        and labelled.isdisjoint((shape[axes[0]], math.prod(shape[a] for a in axes[:-1])))
    ):
        down, across = max(axes[:-1], key=shape.__getitem__), axes[-1]
        height, width, is_matrix = shape[down], shape[across], len(axes) == 2
        if is_matrix and (width in labelled or (height != width and time_axis(nearby, height))):
            if width not in labelled and width <= MOST_COLUMNS:
                return variable, Axes(shape, (), down, part, across)
            axes.reverse()
        elif not time_axis(nearby, width):
            if width <= MOST_COLUMNS and height >= _LEAST_HEIGHT:
                paired = ["samples,channels*iq"] * (is_real and part is None and width % 2 == 0)
                raise refusal(naming(down), *([naming(down, "channels"), *paired] if is_matrix else [naming(across)]))
            if can_look and _may_run_down(variable, [down, across], is_matlab):
                raise refusal(naming(down), naming(across))
    found = Axes(shape, tuple(axes[:-1]), axes[-1], part)
    if is_real and part is None and variable.size and found.row_length % 2 == 0:
        # A carrier offset, too, says that these are no real samples.
        is_said_complex = is_named_iq or any(each.key == "cfo" for each in nearby)
        if (is_said_complex and found.rows) or (can_look and _looks_complex(variable, found)):
            raise refusal(*(naming(found.sample, form=form) for form in ("iq*samples", "samples*iq", "samples")))
    return variable, found


def without_time(path: Path, variable: Variable, options: ReadOptions) -> tuple[Variable, list[Variable]]:
    """A narrow real matrix without a first column or row that counts time, and that time."""
    if (
        len(variable.shape) != 2
        or variable.dtype.kind not in "iuf"
        or (options.channel is not None and not options.layout)
    ):
        return variable, []
    axis = int(np.argmin(variable.shape))
    count = variable.shape[axis] - 1
    if not (1 + bool(options.layout) <= count < MOST_COLUMNS and max(variable.shape) >= _LEAST_HEIGHT):
        return variable, []

    def lines(name: str, first: int, stop: int) -> Variable:
        def read(index: Index) -> np.ndarray:
            spans = [*index, slice(None), slice(None)][:2]
            wanted = spans[axis]
            assert isinstance(wanted, slice)
            spans[axis] = slice(*(first + end for end in wanted.indices(stop - first)[:2]))
            return variable.read(tuple(spans))

        shape = tuple(stop - first if each == axis else length for each, length in enumerate(variable.shape))
        return Variable(name, shape, variable.dtype, read, chunks=variable.chunks)

    time, rest = lines("time", 0, 1), lines(variable.name, 1, count + 1)
    if not time_axis([time], time.size):
        return variable, []
    steps = np.diff(appearance.tamed(_corner(rest, {1 - axis: slice(256)})))
    if not (steps < 0).any() or not (steps > 0).any():
        return variable, []  # Both are ramps, or parts of a slow tone.
    if count > 1 and not options.layout:
        roles = ["iq"] * (count == 2) + ["channels", "bursts"]
        readings = [f"samples,{role}" if axis else f"{role},samples" for role in roles]
        raise ambiguous(path, f"the rest of {str(variable).strip()}, after its time,", readings)
    return rest, [time]


def _corner(variable: Variable, spans: dict[int, slice]) -> np.ndarray:
    """A block with an axis for each of `spans`, in their order, at the start of every other axis."""
    block = as_numbers(variable.read(tuple(spans.get(axis, slice(1)) for axis in range(len(variable.shape)))))
    block = np.moveaxis(block, list(spans), range(len(spans)))
    return block.reshape(block.shape[: len(spans)])


def _may_run_down(variable: Variable, axes: list[int], is_matlab: bool) -> bool:
    """Whether time may run down the columns, as MATLAB's functions have it."""
    height, width = (variable.shape[axis] for axis in axes)
    if height < _LEAST_HEIGHT // 2:
        return False
    block = appearance.tamed(_corner(variable, dict.fromkeys(axes, slice(128))))
    # Bursts that are sorted by emitter drift in level down the rows.
    blocks = block, block - block.mean(axis=1, keepdims=True)
    down, across = all(appearance.is_ordered(each.T) for each in blocks), any(map(appearance.is_ordered, blocks))
    if not (down or across) and np.iscomplexobj(block):
        # A signal that fills the band, as a chirp may, shows its order only in its frequency.
        down, across = (appearance.is_ordered(rows[:, 1:] * rows[:, :-1].conj()) for rows in (block.T, block))
    if down != across:
        return down
    return height >= _LEAST_HEIGHT and height > width and (is_matlab or (down and width < _LEAST_HEIGHT))


def _looks_complex(variable: Variable, axes: Axes) -> bool:
    half = axes.row_length // 2
    reach = min(half, _SAMPLES_SEEN)
    rows = {axes.rows[-1]: slice(_ROWS_SEEN)} if axes.rows else {}
    start, middle = (
        np.atleast_2d(_corner(variable, rows | {axes.sample: span}))
        for span in (slice(reach), slice(half - reach, half + reach))
    )
    if variable.dtype.kind == "f" and not (middle < 0).any():
        return False  # Envelopes or powers.
    if variable.dtype.kind == "u":
        start, middle = (block - middle.mean() for block in (start, middle))
    return appearance.is_interleaved(middle) or (bool(rows) and appearance.is_i_then_q(start, middle))


def _laid_out(path: Path, variable: Variable, layout: Layout) -> tuple[Variable, Axes]:
    places = list(range(len(variable.shape)))
    if len(places) != len(layout.axes):
        places = [axis for axis in places if variable.shape[axis] != 1]
    misfit = FileError(
        path, f"has the array {str(variable).strip()}, which does not fit --layout {layout}. Change that"
    )
    if len(places) != len(layout.axes):
        raise misfit
    roles: list[str] = []
    for axis, length in enumerate(variable.shape):
        named = layout.axes[places.index(axis)] if axis in places else ("",)
        if "iq" in named and (variable.dtype.kind not in "iuf" or length % 2 or (len(named) == 1 and length != 2)):
            raise misfit
        if len(named) == 2:
            variable = _split(variable, axis, named[0] == "iq")
        roles += named
    rows = tuple(axis for axis, role in enumerate(roles) if role == "bursts")
    part, channel = (roles.index(role) if role in roles else None for role in ("iq", "channels"))
    return variable, Axes(variable.shape, rows, roles.index("samples"), part, channel)


def _split(variable: Variable, axis: int, is_planar: bool) -> Variable:
    """One axis as two: I and Q, and what else it counts. Reads must take both of I and Q."""
    count = variable.shape[axis] // 2

    def read(index: Index) -> np.ndarray:
        wanted = index[axis + is_planar]
        assert isinstance(wanted, slice)
        start, stop, _ = wanted.indices(count)
        if is_planar:
            spans = slice(start, stop), slice(count + start, count + stop)
            return np.stack([variable.read((*index[:axis], span, *index[axis + 2 :])) for span in spans], axis)
        values = variable.read((*index[:axis], slice(2 * start, 2 * stop), *index[axis + 2 :]))
        return values.reshape(*values.shape[:axis], -1, 2, *values.shape[axis + 1 :])

    def with_parts(lengths: tuple[int, ...], length: int) -> tuple[int, ...]:
        return (*lengths[:axis], *((2, length) if is_planar else (length, 2)), *lengths[axis + 1 :])

    return replace(
        variable,
        shape=with_parts(variable.shape, count),
        read=read,
        offset=None if variable.column_major else variable.offset,
        chunks=variable.chunks and with_parts(variable.chunks, variable.chunks[axis]),
    )
