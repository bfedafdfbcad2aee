"""Chooses the spans that are learned from or tested, and keeps the reason for each input that gives none."""

import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np

from gpufp.captures.problems import listed
from gpufp.dataset.accounting import about, why_empty
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.dataset import Dataset
from gpufp.dataset.inputs import Failure, Input, Progress, marks_of, refusal
from gpufp.dataset.learning import Asked, learned, numbered
from gpufp.dataset.spans import Spans, Stretch
from gpufp.device import Backend
from gpufp.errors import GpufpNotice, GpufpWarning, UsageError
from gpufp.recognition.reception import NO_KIND

_UNLIKE = "unlike the rest of their emitter's, or faint and on another frequency"


def _thinned(spans: Spans, most: int) -> Spans:
    """At most `most` spans of each label. A hash of its place ranks each, so that a long file's copy gives the same."""
    labels = numbered(spans.label)
    if not len(labels) or np.bincount(labels).max() <= most:
        return spans
    files = spans.of_inputs(lambda i: i.samples if i.samples > 1 << 16 else crc32(i.source.name.encode()), np.uint64)
    rank = files << 32 ^ files ^ spans.start.astype(np.uint64)
    for _ in range(2):
        rank = (rank ^ rank >> 31) * 0x9E3779B97F4A7C15
    order = np.lexsort((rank, labels))
    return spans.take(np.sort(order[np.arange(len(order)) - labels[order].searchsorted(labels[order]) < most]))


def _is_labelled_by_spans(item: Input) -> bool:
    return bool(item.mark_labels) and not item.folder_wins and all(row.start is not None for row in item.source.labels)


def _labelled_part(item: Input) -> Stretch:
    """Nothing outside it can give a labelled row."""
    if not _is_labelled_by_spans(item):
        return Stretch(item, 0, item.samples)
    marks = marks_of(item.source, item.capture())
    margin, end = max(mark.length for mark in marks), max(mark.start + mark.length for mark in marks)
    return Stretch(item, max(marks[0].start - margin, 0), min(end, item.samples))


@dataclass
class Selection:
    dataset: Dataset
    labelled: bool
    spans: Spans = field(default_factory=Spans.of)
    left_out: dict[str, str] = field(default_factory=dict)

    def find(self, backend: Backend, most: int, progress: Progress | None) -> None:
        """At most `most` spans of each label."""
        dataset, labelled = self.dataset, self.labelled
        wanted = [_labelled_part(item) for item in dataset.inputs if item.emitters] if labelled else None
        if wanted == []:
            raise refusal(
                dataset.failures,
                f"0 of the {len(dataset.inputs):,} captures have a label, and telling emitters apart takes at least 2 "
                "classes. Keep each emitter's files in a folder of its own (INPUT/EMITTER/files), or give --labels",
            )
        parts, count, held, heard = [Spans.of()], 0, 0, set[str]()
        for spans in dataset.spans(backend, progress, wanted):
            parts.append(spans := spans.take(spans.label.astype(bool)) if labelled else spans)
            heard.update(item.source.name for item, _ in spans.by_input())
            count, held = count + len(spans), held + len(spans)
            if held > max(1 << 18, 2 * len(parts[0])):
                parts, held = [_thinned(Spans.join(parts), most)], 0
        self.spans = _thinned(Spans.join(parts), most)
        if count > len(self.spans):
            each = " of each emitter" * labelled
            warnings.warn(f"there are {count:,} bursts; taking at most {most:,}{each}", GpufpWarning, stacklevel=4)
        heard.update(failure.file for failure in dataset.failures)
        self.left_out = {item.source.name: self._why(item) for item in dataset.inputs if item.source.name not in heard}
        if not count:
            raise refusal(dataset.failures, *(about([name], why) for name, why in list(self.left_out.items())[:5]))

    def _why(self, item: Input) -> str:
        if self.labelled and not item.emitters:
            return "no label, so left out"
        if self.labelled and _is_labelled_by_spans(item):
            return "no burst lies in a labelled span. Try --cut annotations"
        return why_empty(item, self.dataset.cutting)

    def learn_kinds(self, asked: Asked | None) -> None:
        """The commoner of real and IQ samples, and then the kinds, unless those are settled."""
        is_iq = self.spans.of_inputs(lambda item: item.sample_type.is_complex, bool)
        self._keep(replace(self.dataset.cutting, is_complex=bool(is_iq.mean() >= 0.5)), self.spans)
        if asked:
            self._keep(*learned(self.dataset.cutting, self.spans, asked))

    def add_kinds(self, asked: Asked) -> None:
        """An emitter whose bursts are mostly of no known kind brings its own."""
        cutting, kinds, labels = self.dataset.cutting, self.spans.kind.copy(), numbered(self.spans.label)
        is_new = (kinds == NO_KIND) & (np.bincount(labels, kinds == NO_KIND) > np.bincount(labels) / 2)[labels]
        more, new = learned(replace(cutting, kinds=()), self.spans.take(is_new), asked)
        kinds[is_new] = np.where(new.kind == NO_KIND, NO_KIND, new.kind + len(cutting.kinds))
        self._keep(replace(cutting, kinds=cutting.kinds + more.kinds), replace(self.spans, kind=kinds))

    def _keep(self, cutting: Cutting, spans: Spans) -> None:
        """An input that cannot be brought to its spans' kind fails, and a labelled span of no kind is left out."""
        self.dataset, problems = replace(self.dataset, cutting=cutting), {}
        if self.labelled and (is_odd := spans.kind == NO_KIND).any():
            files, spans = Counter(spans.files[is_odd].tolist()), spans.take(~is_odd)
            sentence = f"leaving out {files.total():,} of the bursts, as {_UNLIKE}"
            warnings.warn(about(list(files), sentence), GpufpNotice, stacklevel=5)
            self.left_out |= dict.fromkeys(sorted(files.keys() - set(spans.files)), f"its bursts are {_UNLIKE}")
        kept = np.ones(len(spans), bool)
        for item, rows in spans.by_input():
            kind = int(spans.kind[rows].max())
            if (tuning := (kind, item.sample_rate, item.centres, item.sample_type.is_complex)) not in problems:
                problems[tuning] = replace(cutting, kinds=cutting.kinds[kind : kind + 1]).problem_with(item)
            if problem := problems[tuning]:
                self.dataset.failures.append(Failure(item.source.name, f"{item.source.name}: {problem}"))
                kept[rows] = False
        self.spans = spans.take(kept)

    def check_no_emitter_is_lost(self, labels: set[str]) -> None:
        opened = {item.source.name: item.emitters for item in self.dataset.inputs}
        why = self.left_out | {name: message.removeprefix(f"{name}: ") for name, message in self.dataset.failures}
        for source in self.dataset.sources:
            named = opened.get(source.name, {row.label for row in source.labels} or {source.folder_label or ""})
            if lost := sorted(named - labels - {""}):
                reason = why.get(source.name, "no burst lies in its labelled spans. Try --cut annotations")
                raise UsageError(
                    f"no burst of {listed(lost)} is left, so the model would lack that emitter. "
                    f"{source.name}: {reason}. Mend that, or leave its files out"
                )
