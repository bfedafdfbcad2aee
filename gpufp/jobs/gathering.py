"""Gathers the bursts of a dataset into memory, for training, evaluation and clustering."""

import os
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np

from gpufp.captures.problems import listed
from gpufp.dataset import (
    Cutting,
    Dataset,
    Excerpts,
    Failure,
    Input,
    Inputs,
    Options,
    Progress,
    Spans,
    Stretch,
    cutting_of,
    refusal,
    remarks,
    sort_options,
    warn_of,
    why_empty,
)
from gpufp.dataset.accounting import about, warn_of_reasons
from gpufp.dataset.cutting import MAX_SEGMENT
from gpufp.dataset.inputs import marks_of
from gpufp.dataset.kinds import Asked, learned, numbered
from gpufp.dataset.recordings import without_copies, without_token_recordings
from gpufp.device import Backend, select_backend
from gpufp.errors import GpufpNotice, GpufpWarning, UsageError, check_whole
from gpufp.recognition.reception import NO_KIND, Reception

MOST_SAMPLES = 1 << 30
"""The most that are held in memory: 8 GiB of IQ."""
_LONGEST_TRANSIENT = 1 << 20


@dataclass(frozen=True)
class Gathered:
    """Bursts in memory, in the order of their files and starts."""

    x: np.ndarray | list[np.ndarray]
    """[bursts, samples], or a list if their lengths differ."""
    labels: np.ndarray
    groups: np.ndarray
    files: np.ndarray
    starts: np.ndarray
    reception: Reception
    """Each burst's kind, frequency and rate, for `fit`, `identify`, `evaluate` and `cluster`."""
    cutting: Cutting
    failures: list[Failure]
    left_out: dict[str, str]
    """Why each of the other inputs that gave no burst did not."""
    rows: Excerpts
    dataset: Dataset


def model_of(model: Any, device: str) -> Any:
    """A Fingerprinter, or the one in a file."""
    from gpufp.recognition.fingerprinter import Fingerprinter, load

    if isinstance(model, str | os.PathLike):
        return load(model, device=device)
    if not isinstance(model, Fingerprinter) or not hasattr(model, "classes_"):
        raise UsageError(f"model is {model!r}; give a trained Fingerprinter, or its file")
    return model


def cutting_for(model: Any) -> Cutting:
    return cutting_of(model.acquisition_, model.n_features_in_, model.complex_)


def _thinned(spans: Spans, most: int) -> Spans:
    """At most `most` spans of each label. A hash of its place ranks each, so that a copy gives the same ones."""
    labels = numbered(spans.label)
    if not len(labels) or np.bincount(labels).max() <= most:
        return spans
    places = spans.of_inputs(lambda item: item.samples if item.samples > 1 << 16 else _hash(item), np.uint64)
    rank = places << 32 ^ places ^ spans.start.astype(np.uint64)
    for _ in range(2):
        rank = (rank ^ rank >> 31) * 0x9E3779B97F4A7C15
    order = np.lexsort((rank, labels))
    return spans.take(np.sort(order[np.arange(len(order)) - labels[order].searchsorted(labels[order]) < most]))


def _hash(item: Input) -> int:
    return crc32(item.source.name.encode())


def _labelled_part(item: Input) -> Stretch:
    """Nothing outside it can give a labelled row."""
    is_whole = item.folder_wins or not item.mark_labels or any(row.start is None for row in item.source.labels)
    if is_whole:
        return Stretch(item, 0, item.samples)
    marks = marks_of(item.source, item.capture())
    margin, end = max(mark.length for mark in marks), max(mark.start + mark.length for mark in marks)
    return Stretch(item, max(marks[0].start - margin, 0), min(end, item.samples))


def _all_spans(
    dataset: Dataset, backend: Backend, labelled: bool, most: int, progress: Progress | None
) -> tuple[Spans, set[Input]]:
    """The spans to keep, and the inputs that had any."""
    parts, count, held, with_spans = [Spans.of()], 0, 0, set[Input]()
    for spans in dataset.spans(backend, progress, list(map(_labelled_part, dataset.inputs)) if labelled else None):
        parts.append(spans.take(spans.label.astype(bool)) if labelled else spans)
        with_spans.update(item for item, _ in parts[-1].by_input())
        count, held = count + len(parts[-1]), held + len(parts[-1])
        if held > max(1 << 18, 2 * len(parts[0])):
            parts, held = [_thinned(Spans.join(parts), most)], 0
    spans = _thinned(Spans.join(parts), most)
    if count > len(spans):
        each = " of each emitter" * labelled
        warnings.warn(f"there are {count:,} bursts; taking at most {most:,}{each}", GpufpWarning, stacklevel=4)
    return spans, with_spans


def _for_transients(dataset: Dataset, segment: int | None) -> Dataset:
    """A whole transient is one row, and a span gains some quiet before it, so that its edge can be found."""
    if segment is None:
        marked = [item for item in dataset.inputs if item.is_marked]
        lengths = [span.length for item in marked for span in marks_of(item.source, item.capture())]
        longest = max(lengths or [item.longest_piece for item in dataset.inputs])
        segment = min(max(longest, 16), MAX_SEGMENT) if longest <= _LONGEST_TRANSIENT else dataset.cutting.segment
    return replace(dataset, cutting=replace(dataset.cutting, segment=segment, uniform=False)).as_given(segment // 8)


def _convertible(dataset: Dataset, spans: Spans) -> Spans:
    """Inputs that cannot be brought to their spans' kind fail."""
    cutting, kept, problems = dataset.cutting, np.ones(len(spans), bool), {}
    for item, rows in spans.by_input():
        kind = cutting.kinds[max(spans.kind[rows.start], 0)] if cutting.kinds else cutting.plain
        if (tuning := (kind, item.sample_rate, item.centres, item.sample_type.is_complex)) not in problems:
            problems[tuning] = replace(cutting, kinds=(kind,)).problem_with(item)
        if problem := problems[tuning]:
            dataset.failures.append(Failure(item.source.name, f"{item.source.name}: {problem}"))
            kept[rows] = False
    return spans.take(kept)


def _with_new_kinds(cutting: Cutting, spans: Spans, asked: Asked) -> tuple[Cutting, Spans]:
    """An emitter whose bursts are mostly of no known kind brings its own."""
    labels = numbered(spans.label)
    is_new = (np.bincount(labels, spans.kind == NO_KIND) > np.bincount(labels) / 2)[labels] & (spans.kind == NO_KIND)
    more, new = learned(replace(cutting, kinds=()), spans.take(is_new), asked)
    spans.kind[is_new] = np.where(new.kind == NO_KIND, NO_KIND, new.kind + len(cutting.kinds))
    return replace(cutting, kinds=cutting.kinds + more.kinds), spans


def _check_no_emitter_is_lost(dataset: Dataset, spans: Spans, left_out: dict[str, str]) -> None:
    opened = {item.source.name: item.emitters for item in dataset.inputs}
    why, found = (
        left_out | {name: message.removeprefix(f"{name}: ") for name, message in dataset.failures},
        set(spans.label),
    )
    for source in dataset.sources:
        named = opened.get(source.name, {row.label for row in source.labels} or {source.folder_label or ""})
        if lost := sorted(named - found - {""}):
            reason = why.get(source.name, "its labelled spans hold no burst. Try --cut annotations")
            raise UsageError(
                f"no burst of {listed(lost)} is left, so the model would lack that emitter. {source.name}: {reason}. "
                "Mend that, or leave its files out"
            )


def gather(
    dataset: Dataset,
    options: Options,
    backend: Backend,
    *,
    labelled: bool = True,
    most: int = 2000,
    learns: bool = True,
    transients: bool = False,
    one_zero: bool = False,
    progress: Progress | None = None,
) -> Gathered:
    """The kinds are learned here, or added to, unless the bursts are only to be tested with the dataset's own."""
    check_whole("max_bursts", most, 1, 1 << 62)
    is_new, everything = dataset.cutting.is_complex is None and not dataset.cutting.kinds, dataset.inputs
    left_out = {item.source.name: "no label, so left out" for item in everything if labelled and not item.emitters}
    if len(left_out) == len(everything):
        raise refusal(
            dataset.failures,
            f"0 of the {len(everything):,} captures have a label, and telling emitters apart takes at least 2 classes. "
            "Keep each emitter's files in a folder of its own (INPUT/EMITTER/files), or give --labels FILE.csv",
        )
    usable = [item for item in everything if item.source.name not in left_out]
    dataset = replace(dataset, inputs=usable)
    if is_new and learns:
        dataset = replace(dataset, cutting=replace(dataset.cutting, converts=True, uniform=True))
        # A fixed cut steps by the rate, so that must be known before it is made.
        dataset = _for_transients(dataset, options.segment) if transients else dataset.as_given()

    spans, with_spans = _all_spans(dataset, backend, labelled, most, progress)
    cutting, asked = dataset.cutting, Asked(options.segment, options.decimate, labelled, one_zero)
    failed = {failure.file for failure in dataset.failures}
    for item in usable:
        if item not in with_spans and item.source.name not in failed:
            is_outside = labelled and item.mark_labels and not item.folder_wins
            left_out[item.source.name] = "no burst lies in a labelled span" if is_outside else why_empty(item, cutting)
    if not len(spans):
        raise refusal(dataset.failures, *(about([name], why) for name, why in list(left_out.items())[:5]))
    if is_new and learns:
        is_iq = spans.of_inputs(lambda item: item.sample_type.is_complex, bool)
        cutting = replace(cutting, is_complex=bool(is_iq.mean() >= 0.5))
        spans = _convertible(replace(dataset, cutting=replace(cutting, kinds=())), spans)
        if not transients:
            cutting, spans = learned(cutting, spans, asked)
    elif learns and labelled:
        cutting, spans = _with_new_kinds(cutting, spans, asked)
    dataset = replace(dataset, cutting=cutting)
    if learns and labelled and (odd := spans.kind == NO_KIND).any():
        files, spans = Counter(spans.files[odd].tolist()), spans.take(~odd)
        reason = "unlike the rest of their emitter's, or faint and on another frequency, and are left out"
        warnings.warn(about(list(files), f"{files.total():,} bursts are {reason}"), GpufpNotice, stacklevel=3)
        silent = dict.fromkeys(files.keys() - set(spans.files), f"its bursts are {reason}")
    else:
        silent = {}
    spans = _convertible(dataset, spans) if learns else spans

    longest = max(kind.segment for kind in (*cutting.kinds, cutting.plain))
    if np.minimum(spans.length, longest).sum() > MOST_SAMPLES:
        raise UsageError(
            f"{len(spans):,} bursts of {longest:,} samples are more than the {MOST_SAMPLES:,} samples "
            "that are held in memory. Give a smaller --segment or --max-bursts"
        )
    rows = dataset.read(spans, backend)
    if not len(rows.spans):
        raise refusal(dataset.failures)
    if learns and labelled:
        _check_no_emitter_is_lost(dataset, rows.spans, left_out | silent)
    warn_of(dataset.failures)
    warn_of_reasons(left_out.items())
    for remark in remarks(usable, cutting):
        warnings.warn(remark, GpufpNotice, stacklevel=3)
    rows = without_copies(rows) if labelled else rows
    labels, groups = np.array(rows.spans.label.tolist()), rows.spans.group.astype(str)
    groups = without_token_recordings(labels, groups) if labelled else groups
    columns = labels, groups, rows.spans.files.astype(str), rows.spans.start, rows.reception
    return Gathered(
        rows.x, *columns, cutting, dataset.failures, left_out | silent, rows, replace(dataset, inputs=everything)
    )


def read_bursts(
    inputs: Inputs,
    *,
    labelled: bool = True,
    most: int = 2000,
    transients: bool = False,
    like: Any = None,
    device: str = "auto",
    progress: Progress | None = None,
    **options: Any,
) -> Gathered:
    """The bursts in files, folders, captures or arrays, with their labels and groups, cut as `train` cuts them.

    Bursts of one kind are brought to one rate and one centre frequency, so `x` keeps their carriers. `like` is a
    model, its file or an earlier result's `cutting`, to cut as that did. At most `most` bursts of each label are taken.
    `options` are the cutting and reading options of `extract`.

    >>> bursts = read_bursts("radios/")  # doctest: +SKIP
    >>> gpufp.evaluate(bursts.x, bursts.labels, bursts.groups, reception=bursts.reception)  # doctest: +SKIP
    """
    (asked,) = sort_options("read_bursts", options, Options)
    if like is not None and transients:
        raise UsageError("transients is settled by what the bursts are cut like; leave it out")
    cutting = like if isinstance(like, Cutting | None) else cutting_for(model_of(like, device))
    choices: dict[str, Any] = {"labelled": labelled, "most": most, "transients": transients, "progress": progress}
    dataset = Dataset.open(inputs, asked, cutting)
    return gather(dataset, asked, select_backend(device), learns=like is None, one_zero=True, **choices)
