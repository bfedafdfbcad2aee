"""Gathers the bursts of a dataset into memory, for training, evaluation and clustering."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpufp.dataset import (
    Cutting,
    Dataset,
    Excerpts,
    Failure,
    Inputs,
    Options,
    Progress,
    cutting_of,
    refusal,
    remarks,
    sort_options,
    warn_of,
)
from gpufp.dataset.accounting import warn_of_reasons
from gpufp.dataset.cutting import MAX_SEGMENT
from gpufp.dataset.inputs import marks_of
from gpufp.dataset.learning import Asked
from gpufp.dataset.recordings import without_copies, without_token_recordings
from gpufp.dataset.selection import Selection
from gpufp.device import Backend, select_backend
from gpufp.errors import GpufpNotice, UsageError, check_whole

MOST_SAMPLES = 1 << 30
"""The most that are held in memory: 8 GiB of IQ."""
_LONGEST_TRANSIENT = 1 << 20


@dataclass(frozen=True)
class Gathered(Excerpts):
    """Bursts in memory, in the order of their files and starts. `reception` has their kinds, frequencies and rates."""

    labels: np.ndarray
    groups: np.ndarray
    files: np.ndarray
    starts: np.ndarray
    cutting: Cutting
    failures: list[Failure]
    left_out: dict[str, str]
    """Why each of the other inputs that gave no burst did not."""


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


def _for_transients(dataset: Dataset, segment: int | None) -> Dataset:
    """A whole transient is one row, and a span gains some quiet before it, so that its edge can be found."""
    if segment is None:
        marked = [item for item in dataset.inputs if item.is_marked]
        lengths = [span.length for item in marked for span in marks_of(item.source, item.capture())]
        longest = max(lengths or [item.longest_piece for item in dataset.inputs])
        segment = min(max(longest, 16), MAX_SEGMENT) if longest <= _LONGEST_TRANSIENT else dataset.cutting.segment
    return replace(dataset, cutting=replace(dataset.cutting, segment=segment, uniform=False)).as_given(segment // 8)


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
    is_new = learns and not dataset.is_trained
    if is_new:
        dataset = replace(dataset, cutting=replace(dataset.cutting, converts=True, uniform=True))
        if transients:
            dataset = _for_transients(dataset, options.segment)
        elif dataset.cutting.cut == "fixed":
            # It steps by the rate, so that must be known before it is made.
            dataset = dataset.as_given()
    chosen, asked = Selection(dataset, labelled), Asked(options.segment, options.decimate, labelled, one_zero)
    chosen.find(backend, most, progress)
    if is_new:
        chosen.learn_kinds(None if transients else asked)
    elif learns:
        chosen.add_kinds(asked)

    dataset, cutting = chosen.dataset, chosen.dataset.cutting
    longest = max(kind.segment for kind in cutting.kinds or [cutting.plain])
    if np.minimum(chosen.spans.length, longest).sum() > MOST_SAMPLES:
        raise UsageError(
            f"{len(chosen.spans):,} bursts of {longest:,} samples are more than the {MOST_SAMPLES:,} samples "
            "that are held in memory. Give a smaller --segment or --max-bursts"
        )
    rows = dataset.read(chosen.spans, backend)
    if not len(rows.spans):
        raise refusal(dataset.failures)
    if learns and labelled:
        chosen.check_no_emitter_is_lost(set(rows.spans.label))
    warn_of(dataset.failures)
    warn_of_reasons(chosen.left_out.items())
    for remark in remarks(dataset.inputs, cutting):
        warnings.warn(remark, GpufpNotice, stacklevel=3)
    rows = without_copies(rows) if labelled else rows
    labels, groups = np.array(rows.spans.label.tolist()), rows.spans.group.astype(str)
    groups = without_token_recordings(labels, groups) if labelled else groups
    columns = labels, groups, rows.spans.files.astype(str), rows.spans.start
    return Gathered(
        rows.spans, rows.x, rows.is_clipped, rows.reception, *columns, cutting, dataset.failures, chosen.left_out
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
