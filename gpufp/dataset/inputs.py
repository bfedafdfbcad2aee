"""A first look at every input: its size, its labels, and whether it can be read at all."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from gpufp.batching import in_threads
from gpufp.captures import Capture, ReadOptions, SampleType, Span
from gpufp.captures.halves import in_phase_names
from gpufp.captures.problems import read_error
from gpufp.captures.stores import FileStore, MemoryStore
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.options import Options
from gpufp.dataset.sources import Source
from gpufp.device import cpu_count
from gpufp.errors import FileError, GpufpError, GpufpWarning, UsageError

Progress: TypeAlias = Callable[[float, float], None]
"""Called with the work done and the whole, in samples."""

_SURVEYED_TOGETHER, _MOST_SURVEYORS = 256, 8


class Failure(NamedTuple):
    """An input that could not be read, in whole or in part."""

    file: str
    message: str


@dataclass(eq=False, slots=True)
class Input:
    """A recording that opens. It is small, so it can be sent to a worker, which opens the recording again."""

    source: Source
    options: ReadOptions
    stamp: tuple[int, ...]
    """The sizes and times of change of its files."""
    samples: int
    sample_rate: float | None
    centres: Sequence[float | None]
    """The centre frequencies of its pieces."""
    sample_type: SampleType
    pieces: int
    longest_piece: int
    is_marked: bool
    """Whether it has labelled or annotated spans."""
    mark_labels: frozenset[str]
    ppm: float = 0.0
    is_live: bool = False
    """Whether it is a stream, whose end is not yet known."""
    folder_wins: bool = False
    """Whether its folder names the emitter, so that the labels of its own annotations are passed over."""
    kept: Capture | None = field(default=None, repr=False)
    never_stops: dict[int, bool] = field(default_factory=dict, repr=False)
    """For the long pieces that were searched, by their first samples."""

    @classmethod
    def of(cls, source: Source, options: Options, *, is_live: bool = False) -> Self:
        capture = source.open(ReadOptions() if is_live else options.reading)
        marks, pieces, store = marks_of(source, capture), capture.pieces, capture.store
        if options.ppm and (None in pieces.centers or not capture.sample_rate):
            remedy = "Give --center-frequency and --sample-rate"
            raise FileError(source.name, f"has no known centre frequency and rate for --ppm to correct. {remedy}")
        # What is parsed into memory is opened again when its turn comes, so that memory does not grow with the inputs.
        is_light = isinstance(store, FileStore) and len(marks) + len(pieces) + len(store.offsets) < 16
        if source.capture is not None and isinstance(store, MemoryStore) and not is_live:
            stamp: tuple[int, ...] = store.samples.nbytes, zlib.crc32(np.ascontiguousarray(store.samples).data)
        else:
            stamp = () if is_live else stamp_of(capture.files)
        return cls(
            source,
            options.reading,
            stamp,
            len(capture),
            capture.sample_rate,
            tuple(dict.fromkeys(pieces.centers)),
            capture.sample_type,
            len(pieces),
            len(capture) if len(pieces) == 1 else int((pieces.stops - pieces.starts).max(initial=0)),
            bool(marks),
            frozenset(span.label for span in marks if span.label),
            float(options.ppm or 0),
            is_live,
            kept=capture if is_light or source.capture is not None else None,
        )

    def capture(self) -> Capture:
        if self.kept is not None:
            return self.kept
        capture = _reopened(self.source, self.options, self.stamp)
        if len(capture) < self.samples:
            raise FileError(self.source.name, "has become shorter since the job began. Let it be written, then retry")
        return capture

    @property
    def emitters(self) -> set[str]:
        """Those that its labels say it holds."""
        rows, folder = self.source.labels, self.source.folder_label
        if rows or not self.mark_labels or self.folder_wins:
            return {row.label for row in rows} or ({folder} if folder else set())
        return set(self.mark_labels)


@lru_cache(maxsize=4)
def _reopened(source: Source, options: ReadOptions, stamp: tuple[int, ...]) -> Capture:
    """The stamp keeps a file that has changed from being taken for the one that was opened before."""
    return source.open(options)


def stamp_of(files: Iterable[Path]) -> tuple[int, ...]:
    stamp: list[int] = []
    for file in files:
        try:
            status = file.stat()
        except OSError as failure:
            raise read_error(file, failure) from None
        stamp += status.st_size, status.st_mtime_ns
    return tuple(stamp)


def files_of(sources: Iterable[Source]) -> list[Path]:
    """The files that the sources stand for, as far as that shows without opening them."""
    paths = dict.fromkeys(path for source in sources for path in (source.path, source.labels_file) if path)
    return [*paths, *(path.with_suffix(".sigmf-data") for path in paths if path.suffix == ".sigmf-meta")]


def check_not_an_input(output: Path, sources: Iterable[Source], *others: Path) -> None:
    """No option lets a result replace what it is made from."""
    if not output.is_file():
        return
    # A file of Q is read under the name of its I.
    names = [name for name in (output, *map(Path, in_phase_names(str(output)))) if name.is_file()]
    if any(path.exists() and any(map(path.samefile, names)) for path in (*files_of(sources), *others)):
        raise FileError(output, "is one of the inputs. Name another output")


def marks_of(source: Source, capture: Capture, ppm: float = 0) -> Sequence[Span]:
    """The labels file's spans, or else the capture's own annotations, in order of their starts."""
    rows = [row for row in source.labels if row.start is not None]
    if not rows:
        return capture.annotations
    spans = []
    for row in rows:
        if not 0 <= (start := row.start or 0) < len(capture):
            where = f"{source.labels_file} puts a span at sample {start:,}"
            raise FileError(source.name, f"has {len(capture):,} samples, but {where}. Check that row, and --dtype")
        span = Span(start, min(row.length or len(capture), len(capture) - start), row.label, row.group)
        if row.frequency is not None and row.bandwidth:
            middle = row.frequency / (1 + 1e-6 * ppm) - (capture.pieces.at(start).center_frequency or 0)
            span = span._replace(low=middle - row.bandwidth / 2, high=middle + row.bandwidth / 2)
        spans.append(span)
    return sorted(spans, key=lambda span: span.start)


def _looked_at(options: Options, cutting: Cutting, sources: Sequence[Source]) -> list[Input | Failure]:
    found: list[Input | Failure] = []
    problems: dict[tuple[object, ...], str | None] = {}
    for source in sources:
        try:
            item = Input.of(source, options)
            if cutting.cut == "annotations" and not item.is_marked:
                raise FileError(source.name, "has no annotations or labelled spans. Give --labels, or use --cut auto")
            if (tuning := (item.sample_rate, item.centres, item.sample_type.is_complex)) not in problems:
                problems[tuning] = cutting.problem_with(item)
            if problem := problems[tuning]:
                raise FileError(source.name, problem)
            found.append(item)
        except GpufpError as failure:
            found.append(failure_of(source, failure))
    return found


def survey(sources: Sequence[Source], options: Options, cutting: Cutting) -> tuple[list[Input], list[Failure]]:
    """The inputs that open and can be cut in this way, and those that cannot."""
    shares = [sources[first : first + _SURVEYED_TOGETHER] for first in range(0, len(sources), _SURVEYED_TOGETHER)]
    threads = min(cpu_count(), len(shares), _MOST_SURVEYORS)
    found = [each for share in in_threads(partial(_looked_at, options, cutting), shares, threads) for each in share]
    return [each for each in found if isinstance(each, Input)], [each for each in found if isinstance(each, Failure)]


def let_folders_win(inputs: Sequence[Input]) -> None:
    """Annotations that all say the same, such as "burst", name no emitter."""
    if len({label for item in inputs for label in item.mark_labels}) == 1:
        folder_wins = len({item.source.folder_label for item in inputs} - {None}) > 1
        for item in inputs:
            item.folder_wins = folder_wins


def failure_of(source: Source, error: GpufpError) -> Failure:
    return Failure(source.name, str(error) if isinstance(error, FileError) else f"{source.name}: {error}")


def warn_of(failures: Iterable[Failure]) -> None:
    for failure in failures:
        warnings.warn(failure.message, GpufpWarning, stacklevel=3)


def refusal(failures: Sequence[Failure], *consequence: str) -> UsageError:
    """The error for a job that cannot go on without these inputs."""
    more = [f"and {len(failures) - 5:,} more"] if len(failures) > 5 else []
    return UsageError("\n".join([*(failure.message for failure in failures[:5]), *more, *consequence]))
