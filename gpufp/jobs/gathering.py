"""Gathers bursts from files into memory, for training, evaluation and clustering."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpufp.dataset.aligning import with_channels_in_line
from gpufp.dataset.cutting import MAX_SEGMENT, Cutting
from gpufp.dataset.inputs import Failure, Input, PathName, Progress, marks_of, refusal, survey, warn_of
from gpufp.dataset.options import CutOptions, Finding, check_all_taken
from gpufp.dataset.reading import SpanReader
from gpufp.dataset.settling import with_plan, with_tuning
from gpufp.dataset.sources import Source, find_sources
from gpufp.dataset.spans import Position, Spans, find_spans, stretches
from gpufp.device import Backend, select_backend
from gpufp.errors import GpufpWarning, UsageError
from gpufp.jobs.job import Pace
from gpufp.jobs.runners import Threads

MOST_SAMPLES = 1 << 30
"""The most that are held in memory: 8 GiB of IQ."""
_LONGEST_TRANSIENT = 1 << 20


class Rows(NamedTuple):
    spans: Spans
    """Those that could be read."""
    samples: list[np.ndarray]
    is_clipped: np.ndarray


def read_rows(spans: Spans, cutting: Cutting, backend: Backend) -> Rows:
    reader, is_clipped = SpanReader(spans, cutting, backend), np.zeros(len(spans.rows), bool)
    bursts: dict[int, np.ndarray] = {}
    for cut in reader:
        bursts.update(zip(cut.places.tolist(), backend.to_host(cut.samples), strict=True))
        is_clipped[cut.places] = cut.is_clipped
    places = np.array(sorted(bursts), np.intp)
    kept = replace(spans.take(places), failures=spans.failures + reader.failures)
    return Rows(kept, [bursts[place] for place in places.tolist()], is_clipped[places])


@dataclass(frozen=True)
class Gathered:
    """Bursts in memory, in the order of their files and starts."""

    x: np.ndarray | list[np.ndarray]
    """[bursts, samples], or a list if their lengths differ."""
    labels: np.ndarray
    groups: np.ndarray
    files: np.ndarray
    starts: np.ndarray
    cutting: Cutting
    failures: list[Failure]
    rows: Rows
    sources: list[Source]


def _thinned(spans: Spans, most: int) -> Spans:
    """At most `most` spans of each label. A hash of its place ranks each, so the stretches' sizes do not matter."""
    tags = spans.rows["tag"]
    labels = np.unique([tag.label or "" for tag in spans.tags], return_inverse=True)[1][tags]
    if not len(labels) or np.bincount(labels).max() <= most:
        return spans
    rank = np.array([tag.number for tag in spans.tags], np.uint64)[tags] << 44 ^ spans.rows["start"].astype(np.uint64)
    for _ in range(2):
        rank = (rank ^ rank >> 31) * 0x9E3779B97F4A7C15
    order = np.lexsort((rank, labels))
    kept = order[np.arange(len(order)) - labels[order].searchsorted(labels[order]) < most]
    return replace(spans.take(np.sort(kept)), failures=spans.failures)


def _all_spans(
    inputs: list[Input], cutting: Cutting, device: str, labelled: bool, most: int, progress: Progress | None
) -> tuple[Spans, int]:
    """The spans to keep, and how many there were."""
    backend, total = select_backend(device), sum(item.samples for item in inputs)

    def find(group: list[Any]) -> tuple[Spans, int]:
        with backend.own_stream():
            return find_spans(group, cutting, backend), sum(stretch.stop - stretch.start for stretch in group)

    parts, count, held, done = [Spans.none(Position(0, 0))], 0, 0, 0
    groups = stretches(inputs, parts[0].end, Pace(cutting, backend.is_gpu).stretch_for)
    for spans, samples in Threads.on(device).searchers().map(find, groups):
        wanted = np.array([not labelled or tag.label is not None for tag in spans.tags], bool)[spans.rows["tag"]]
        parts.append(replace(spans.take(wanted), failures=spans.failures))
        count, held, done = count + len(parts[-1].rows), held + len(parts[-1].rows), done + samples
        if held > max(1 << 18, 2 * len(parts[0].rows)):
            parts, held = [_thinned(Spans.join(parts), most)], 0
        if progress:
            progress(done, total)
    return _thinned(Spans.join(parts), most), count


def _for_transients(cutting: Cutting, inputs: list[Input], segment: int | None) -> Cutting:
    """A whole transient is one row, and a span gains some quiet before it, so that its edge can be found."""
    if segment is None:
        marked = [item for item in inputs if item.is_marked]
        lengths = [span.length for item in marked for span in marks_of(item.source, item.capture())]
        longest = max(lengths or [item.longest_piece for item in inputs])
        segment = min(max(longest, 16), MAX_SEGMENT) if longest <= _LONGEST_TRANSIENT else cutting.segment
    return replace(cutting, segment=segment, lead=segment // 8)


def _has_labels(item: Input) -> bool:
    return bool(item.source.folder_label or item.source.labels or item.mark_labels)


def read_bursts(
    inputs: PathName | Iterable[PathName],
    *,
    labelled: bool = True,
    most: int = 2000,
    transients: bool = False,
    like: Cutting | None = None,
    device: str = "auto",
    progress: Progress | None = None,
    **options: Any,
) -> Gathered:
    """The bursts in files, folders or patterns as arrays, with their labels and groups, cut as `train` cuts them.

    Captures are converted to one rate and centre frequency, or to those of the cutting that they should be `like`. At
    most `most` bursts of each label are taken. `options` are the cutting and reading options of `extract`.

    >>> bursts = read_bursts("radios/")  # doctest: +SKIP
    >>> gpufp.evaluate(bursts.x, bursts.labels, bursts.groups)  # doctest: +SKIP
    """
    asked, finding, backend = CutOptions.take(options), Finding.take(options), select_backend(device)
    check_all_taken(options, "read_bursts")
    sources = find_sources(inputs, labels=finding.labels)
    found, failures = survey(sources, finding.reading, like or asked.cutting)
    if not found:
        raise refusal(failures)
    if labelled and not any(map(_has_labels, found)):
        raise refusal(
            failures,
            f"0 of the {len(found):,} captures have a label, and telling emitters apart takes at least 2 classes. "
            "Keep each emitter's files in a folder of its own (INPUT/EMITTER/files), or give --labels FILE.csv",
        )
    usable = [item for item in found if not labelled or _has_labels(item)]
    if len(usable) < len(found):
        first = next(item.source.name for item in found if not _has_labels(item))
        problem = f"{len(found) - len(usable):,} of {len(found):,} captures have no label and are left out"
        warnings.warn(f"{problem}, such as {first}", GpufpWarning, stacklevel=2)

    cutting = like or with_tuning(asked.cutting, usable)
    if like is None:
        cutting = _for_transients(cutting, usable, asked.segment) if transients else cutting
        usable, unconverted = _convertible(usable, cutting)
        failures += unconverted
        # A fixed cut steps by the decimation, so that must be known before it is made.
        cutting = with_plan(cutting, Spans.none(Position(0, 0)), asked.decimate)
    spans, count = _all_spans(usable, cutting, device, labelled, most, progress)
    if like is None and not transients:
        cutting = with_plan(cutting, spans, asked.decimate)
    if not len(spans.rows):
        raise refusal(
            failures + spans.failures,
            f"no {'labelled ' * labelled}burst was found in {len(usable):,} captures. "
            "For a signal that is always on, or under the noise, use --cut fixed",
        )
    if count > len(spans.rows):
        each = " of each emitter" * labelled
        warnings.warn(f"there are {count:,} bursts; taking at most {most:,}{each}", GpufpWarning, stacklevel=2)
    if np.minimum(spans.rows["length"], cutting.segment).sum() > MOST_SAMPLES:
        raise UsageError(
            f"{len(spans.rows):,} bursts of {cutting.segment:,} samples are more than the {MOST_SAMPLES:,} samples "
            "that are held in memory. Give a smaller --segment or --max-bursts"
        )
    rows = read_rows(spans, cutting, backend)
    if labelled and like is None:
        rough, cutting = cutting, with_channels_in_line(cutting, rows.spans, rows.samples, backend)
        rows = rows if cutting == rough else read_rows(rows.spans, cutting, backend)
    return _gathered(rows, cutting, failures, sources)


def _convertible(inputs: list[Input], cutting: Cutting) -> tuple[list[Input], list[Failure]]:
    problems = [(item, cutting.problem_with(item)) for item in inputs]
    failures = [Failure(item.source.name, f"{item.source.name}: {problem}") for item, problem in problems if problem]
    return [item for item, problem in problems if not problem], failures


def _gathered(rows: Rows, cutting: Cutting, failures: list[Failure], sources: list[Source]) -> Gathered:
    failures = [Failure(*pair) for pair in dict(failures + rows.spans.failures).items()]
    if not rows.samples:
        raise refusal(failures)
    warn_of(failures)
    tags, of_row = rows.spans.tags, rows.spans.rows["tag"]
    x = np.array(rows.samples) if len({len(burst) for burst in rows.samples}) == 1 else rows.samples
    labels, groups = np.array([tag.label for tag in tags]), np.array([tag.group for tag in tags])
    files = np.array([tag.input.source.name for tag in tags])
    columns = labels[of_row], groups[of_row], files[of_row], rows.spans.rows["start"]
    return Gathered(x, *columns, cutting, failures, rows._replace(samples=[]), sources)
