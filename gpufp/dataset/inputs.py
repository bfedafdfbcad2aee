"""A first look at every input: its size, its labels, and whether it can be read at all."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gpufp.captures import Capture, ReadOptions, SampleType, Span
from gpufp.captures.problems import read_error
from gpufp.captures.stores import FileStore
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.sources import Source
from gpufp.errors import FileError, GpufpError, GpufpWarning, UsageError

PathName: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[float, float], None]
"""Called with the work done and the whole, in samples."""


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
    longest_piece: int
    is_marked: bool
    """Whether it has labelled or annotated spans."""
    mark_labels: frozenset[str]
    folder_wins: bool = False
    """Whether its folder names the emitter, so that the labels of its own annotations are passed over."""
    kept: Capture | None = field(default=None, repr=False)

    def capture(self) -> Capture:
        return _reopened(self.source, self.options, self.stamp) if self.kept is None else self.kept


@lru_cache(maxsize=4)
def _reopened(source: Source, options: ReadOptions, stamp: tuple[int, ...]) -> Capture:
    capture = source.open(options)
    if stamp_of(capture.files)[::2] != stamp[::2]:
        raise FileError(source.name, "has changed since the job began. Let it be written, then run with --overwrite")
    return capture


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
    if output.is_file() and any(path.exists() and output.samefile(path) for path in (*files_of(sources), *others)):
        raise FileError(output, "is one of the inputs. Name another output")


def marks_of(source: Source, capture: Capture) -> Sequence[Span]:
    """The labels file's spans, or else the capture's own annotations, in order of their starts."""
    rows = [row for row in source.labels if row.start is not None]
    if not rows:
        return capture.annotations
    spans = []
    for label, start, length, group, *_ in rows:
        if not 0 <= (start := start or 0) < len(capture):
            where = f"{source.labels_file} puts a span at sample {start:,}"
            raise FileError(source.name, f"has {len(capture):,} samples, but {where}. Check that row, and --dtype")
        spans.append(Span(start, min(length or len(capture), len(capture) - start), label, group))
    return sorted(spans, key=lambda span: span.start)


def _look_at(source: Source, options: ReadOptions, cutting: Cutting) -> Input:
    capture = source.open(options)
    marks, pieces = marks_of(source, capture), capture.pieces
    if cutting.cut == "annotations" and not marks:
        raise FileError(source.name, "has no annotations or labelled spans. Give --labels, or use --cut auto")
    # What is parsed into memory is opened again when its turn comes, so that memory does not grow with the inputs.
    is_light = isinstance(capture.store, FileStore) and len(marks) + len(pieces) + len(capture.store.offsets) < 16
    item = Input(
        source,
        options,
        stamp_of(capture.files),
        len(capture),
        capture.sample_rate,
        tuple(dict.fromkeys(pieces.centers)),
        capture.sample_type,
        len(capture) if len(pieces) == 1 else int((pieces.stops - pieces.starts).max(initial=0)),
        bool(marks),
        frozenset(span.label for span in marks if span.label),
        kept=capture if is_light else None,
    )
    if problem := cutting.problem_with(item):
        raise FileError(source.name, problem)
    return item


def survey(sources: Sequence[Source], options: ReadOptions, cutting: Cutting) -> tuple[list[Input], list[Failure]]:
    """The inputs that open and can be cut in this way, and those that cannot."""
    inputs, failures = [], []
    for source in sources:
        try:
            inputs.append(_look_at(source, options, cutting))
        except GpufpError as failure:
            failures.append(failure_of(source, failure))
    # Annotations that all say the same, such as "burst", name no emitter.
    if len({label for item in inputs for label in item.mark_labels}) == 1:
        folder_wins = len({item.source.folder_label for item in inputs} - {None}) > 1
        for item in inputs:
            item.folder_wins = folder_wins
    return inputs, failures


def failure_of(source: Source, error: GpufpError) -> Failure:
    return Failure(source.name, str(error) if isinstance(error, FileError) else f"{source.name}: {error}")


def warn_of(failures: Iterable[Failure]) -> None:
    for failure in failures:
        warnings.warn(failure.message, GpufpWarning, stacklevel=3)


def refusal(failures: Sequence[Failure], *consequence: str) -> UsageError:
    """The error for a job that cannot go on without these inputs."""
    more = [f"and {len(failures) - 5:,} more"] if len(failures) > 5 else []
    return UsageError("\n".join([*(failure.message for failure in failures[:5]), *more, *consequence]))
