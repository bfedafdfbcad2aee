"""Which spans of the inputs become rows. The answer does not depend on how the inputs are divided into stretches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from gpufp.bursts import Reader, detect, receiver_dc
from gpufp.captures import Capture, Piece, decode
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.inputs import Failure, Input, failure_of, marks_of
from gpufp.device import CPU, Array, Backend
from gpufp.errors import FileError

SPAN = np.dtype(
    [
        ("start", "i8"),
        ("length", "i8"),
        # The unbroken piece that it lies in, and that piece's centre in hertz.
        ("floor", "i8"),
        ("ceiling", "i8"),
        ("centre", "f8"),
        # In cycles a sample, or NaN where they were not measured.
        ("frequency", "f8"),
        ("bandwidth", "f8"),
        ("snr_db", "f4"),
        ("tag", "i4"),
        ("dc", "c8"),
    ]
)
_UNMEASURED = (np.nan, np.nan, np.nan, 0, 0)
# A piece this short has no quiet time to measure DC in.
_TOO_SHORT_FOR_DC = 2048


class Position(NamedTuple):
    """A place in a job: rows before it start earlier in this input, or belong to an earlier one."""

    input: int
    sample: int


class Stretch(NamedTuple):
    """Samples [start, stop) of the job's input of this `number`."""

    number: int
    input: Input
    start: int
    stop: int


class Tag(NamedTuple):
    """What many spans share."""

    number: int
    input: Input
    label: str | None
    group: str


@dataclass
class Spans:
    """Every span from the end of the `Spans` before it up to `end`. A span's `tag` is a place in `tags`."""

    end: Position
    rows: np.ndarray
    tags: list[Tag]
    failures: list[Failure] = field(default_factory=list)

    @classmethod
    def none(cls, end: Position, *failures: Failure) -> Self:
        return cls(end, np.empty(0, SPAN), [], list(failures))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        rows = _joined([part.rows for part in parts])
        first_tags = np.cumsum([0, *(len(part.tags) for part in parts[:-1])])
        rows["tag"] += np.repeat(first_tags, [len(part.rows) for part in parts]).astype(np.int32)
        tags, failures = [tag for part in parts for tag in part.tags], [f for part in parts for f in part.failures]
        return cls(parts[-1].end, rows, tags, failures)

    def take(self, which: np.ndarray | slice) -> Self:
        """Some of the rows, with only the tags that they use."""
        rows = self.rows[which].copy()
        used, rows["tag"] = np.unique(rows["tag"], return_inverse=True)
        return type(self)(self.end, rows, [self.tags[tag] for tag in used.tolist()])

    def position_of(self, row: int) -> Position:
        return Position(self.tags[self.rows["tag"][row]].number, int(self.rows["start"][row]))

    def by_input(self) -> Iterator[tuple[Input, slice]]:
        numbers = np.array([tag.number for tag in self.tags], np.int64)[self.rows["tag"]]
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        edges = [*firsts.tolist(), len(numbers)]
        for tag, first, end in zip(self.rows["tag"][firsts].tolist(), edges, edges[1:], strict=False):
            yield self.tags[tag].input, slice(first, end)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """As bytes, since NumPy works out a common type anew for every pair of structured arrays."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), SPAN)


def detects(item: Input, cutting: Cutting) -> bool:
    """Whether any of the input's rows come from burst detection."""
    if cutting.cut == "auto" and not item.is_marked:
        return item.longest_piece > 2 * cutting.segment
    return cutting.cut == "bursts"


def stretches(
    inputs: Sequence[Input], begin: Position, size_for: Callable[[Input], int], most_inputs: int = 512
) -> Iterator[list[Stretch]]:
    """The inputs from `begin` on, in groups. A group is one stretch of `size_for` samples, or many small inputs."""
    group, filled = [], 0.0
    for number in range(begin.input, len(inputs)):
        item, start = inputs[number], begin.sample if number == begin.input else 0
        while True:
            size = size_for(item)
            stop = min(item.samples, start - start % size + size)
            group.append(Stretch(number, item, start, stop))
            filled += max((stop - start) / size, 1 / most_inputs)
            if filled >= 1 or stop < item.samples:
                yield group
                group, filled = [], 0.0
            if (start := stop) >= item.samples:
                break
    if group:
        yield group


class _Marks(NamedTuple):
    spans: np.ndarray
    names: list[tuple[str | None, str | None]]
    """The label and group that each `tag` stands for."""


@lru_cache(maxsize=2)
def _marks(item: Input, capture: Capture) -> _Marks:
    marks = marks_of(item.source, capture)
    names: dict[tuple[str | None, str | None], int] = {}
    spans = _within_pieces(capture, np.array([mark.start for mark in marks], np.int64))
    spans["length"] = np.minimum([mark.length for mark in marks], spans["ceiling"] - spans["start"])
    spans["tag"] = [names.setdefault((mark.label, mark.group), len(names)) for mark in marks]
    if capture.sample_rate:
        low, high = np.array([(mark.low, mark.high) for mark in marks], float).T / capture.sample_rate
        spans["frequency"], spans["bandwidth"] = (low + high) / 2, high - low
    return _Marks(spans, list(names))


def _within_pieces(capture: Capture, starts: np.ndarray) -> np.ndarray:
    """Spans from each start to the end of its piece."""
    pieces = capture.pieces
    piece = pieces.starts.searchsorted(starts, "right") - 1
    spans = np.zeros(len(starts), SPAN)
    spans["start"], spans["length"] = starts, pieces.stops[piece] - starts
    spans["floor"], spans["ceiling"] = pieces.starts[piece], pieces.stops[piece]
    spans["centre"] = pieces.center_frequencies[piece]
    spans["frequency"] = spans["bandwidth"] = spans["snr_db"] = np.nan
    return spans


def _pieces_touching(capture: Capture, start: int, stop: int) -> np.ndarray:
    pieces = capture.pieces
    starts = pieces.starts[pieces.stops.searchsorted(start, "right") : pieces.starts.searchsorted(stop)]
    return _within_pieces(capture, np.unique(starts))


def _fixed(capture: Capture, start: int, stop: int, stride: int) -> np.ndarray:
    pieces = _pieces_touching(capture, start, stop)
    first = -(-np.maximum(start - pieces["floor"], 0) // stride)
    end = np.minimum(-(-(stop - pieces["floor"]) // stride), pieces["length"] // stride)
    counts = np.maximum(end - first, 0)
    spans = np.repeat(pieces, counts)
    spans["start"] += (np.arange(len(spans)) + np.repeat(first - (np.cumsum(counts) - counts), counts)) * stride
    spans["length"] = stride
    return spans


def reader(capture: Capture, floor: int, backend: Backend) -> Reader:
    """Samples counted from `floor`. A GPU is sent the file's own bytes."""

    def read(start: int, stop: int) -> Array:
        if not backend.has_kernels:
            return capture[floor + start : floor + stop]
        raw = backend.staging_buffer((stop - start) * capture.sample_type.sample_bytes)
        capture.read_raw(floor + start, floor + stop, raw)
        return decode(raw[None], capture.sample_type, backend)[0][0]

    return read


def _detected(capture: Capture, piece: Piece, start: int, stop: int, cutting: Cutting, backend: Backend) -> np.ndarray:
    first, end = max(start, piece.start) - piece.start, min(stop, piece.stop) - piece.start
    read = reader(capture, piece.start, backend)
    bursts = detect(read, piece.stop - piece.start, first, end, backend, cutting.detection)
    spans = _within_pieces(capture, bursts.start + piece.start)
    for name in ("length", "frequency", "bandwidth", "snr_db", "dc"):
        spans[name] = getattr(bursts, name)
    return spans


def _with_dc(capture: Capture, spans: np.ndarray) -> np.ndarray:
    measurable = spans["ceiling"] - spans["floor"] > _TOO_SHORT_FOR_DC
    for floor in np.unique(spans["floor"][measurable]).tolist():
        inside = spans[slice(*spans["floor"].searchsorted((floor, floor + 1)))]
        length = int(inside["ceiling"][0]) - floor
        inside["dc"] = receiver_dc(reader(capture, floor, CPU), length, inside["start"] - floor, CPU)
    return spans


def _unmarked_spans(stretch: Stretch, capture: Capture, cutting: Cutting, backend: Backend) -> np.ndarray:
    _, item, start, stop = stretch
    stride = max(1, round(cutting.segment * cutting.step(item)))
    if cutting.cut == "fixed":
        return _with_dc(capture, _fixed(capture, start, stop, stride))
    pieces = _pieces_touching(capture, start, stop)
    # Before decimation, or a plan for very narrow bursts would take a whole capture of them for one.
    is_burst = pieces["length"] <= (2 * stride // cutting.plan.decimation if cutting.cut == "auto" else 0)
    found = [_with_dc(capture, pieces[is_burst & (pieces["start"] >= start)])]
    for first in pieces["start"][~is_burst].tolist():
        found.append(_detected(capture, capture.pieces.at(first), start, stop, cutting, backend))
    spans = _joined(found)
    return spans[np.argsort(spans["start"], kind="stable")]


def _covering_marks(spans: np.ndarray, marks: np.ndarray, least_share: float) -> np.ndarray:
    """For each span, the tag of the mark that covers most of it, or -1. Known frequencies must agree too."""
    tags, best = np.full(len(spans), -1), np.zeros(len(spans))
    if not len(spans):
        return tags
    starts, ends = spans["start"], spans["start"] + spans["length"]
    near = marks[(marks["start"] < ends.max()) & (marks["start"] + marks["length"] > starts[0])]
    longest = spans["length"].max()
    for start, length, frequency, bandwidth, tag in near[["start", "length", "frequency", "bandwidth", "tag"]].tolist():
        some = slice(*starts.searchsorted((start - longest, start + length)))
        share = (np.minimum(ends[some], start + length) - np.maximum(starts[some], start)) / spans["length"][some]
        elsewhere = np.abs(spans["frequency"][some] - frequency) > bandwidth / 2
        better = (share >= least_share) & (share > best[some]) & ~elsewhere
        tags[some][better], best[some][better] = tag, share[better]
    return tags


def _spans_of(stretch: Stretch, cutting: Cutting, backend: Backend) -> tuple[np.ndarray, list[Tag]]:
    number, item, start, stop = stretch
    source, capture = item.source, item.capture()
    whole_file = next((row for row in source.labels if row.start is None), None)
    is_one_burst = len(capture.pieces) == 1 and item.samples <= 2 * cutting.segment
    recording = (source.name.rpartition(os.sep)[0] or ".") if is_one_burst else source.name
    group = whole_file.group if whole_file and whole_file.group else recording
    plain = Tag(number, item, whole_file.label if whole_file else source.folder_label, group)

    if not item.is_marked:
        if cutting.cut == "auto" and is_one_burst and 0 < item.samples <= _TOO_SHORT_FOR_DC and start == 0:
            # The same as the general way gives, at a tenth of the cost, for folders of very many bursts.
            whole = (0, item.samples, 0, item.samples, capture.center_frequency, *_UNMEASURED)
            return np.array([whole], SPAN), [plain]
        return _unmarked_spans(stretch, capture, cutting, backend), [plain]

    marks = _marks(item, capture)
    if cutting.cut in ("auto", "annotations"):
        spans = _with_dc(capture, marks.spans[slice(*marks.spans["start"].searchsorted((start, stop)))].copy())
    else:
        spans = _unmarked_spans(stretch, capture, cutting, backend)
        spans["tag"] = _covering_marks(spans, marks.spans, 1 if cutting.cut == "fixed" else 0.5)
    own_labels_count = not (whole_file or item.folder_wins) or any(row.start is not None for row in source.labels)
    # Where spans name the emitters, what lies outside them is nobody's, whatever the folder is called.
    if own_labels_count and item.mark_labels and not whole_file:
        plain = plain._replace(label=None)
    used, spans["tag"] = np.unique(spans["tag"], return_inverse=True)
    names = [marks.names[tag] if tag >= 0 else (None, None) for tag in used.tolist()]
    return spans, [Tag(number, item, (own_labels_count and a) or plain.label, b or plain.group) for a, b in names]


def find_spans(group: Sequence[Stretch], cutting: Cutting, backend: Backend) -> Spans:
    """The spans that start in a group of stretches. An input that fails is noted, and the others go on."""
    parts = []
    for stretch in group:
        is_last = stretch.stop >= stretch.input.samples
        end = Position(stretch.number + 1, 0) if is_last else Position(stretch.number, stretch.stop)
        try:
            parts.append(Spans(end, *_spans_of(stretch, cutting, backend)))
        except FileError as failure:
            parts.append(Spans.none(end, failure_of(stretch.input.source, failure)))
    return Spans.join(parts)
