"""Finds and cuts the bursts of a picture as the bulk jobs would, so that it shows what a model sees."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpufp.captures import Capture, ReadOptions
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.inputs import Failure, Input, PathName, Progress, marks_of, refusal, survey, warn_of
from gpufp.dataset.options import CutOptions, Finding, check_all_taken, take_detection
from gpufp.dataset.settling import sample_spans, with_plan, with_tuning
from gpufp.dataset.sources import Source, find_sources
from gpufp.dataset.spans import Position, Spans, Stretch, detects, find_spans
from gpufp.device import Backend
from gpufp.errors import UsageError
from gpufp.jobs.gathering import read_rows
from gpufp.jobs.streaming import cutting_of
from gpufp.models.folds import at_most

if TYPE_CHECKING:
    from gpufp.recognition.fingerprinter import Fingerprinter

MOST_SEARCHED = 1 << 28
_STRETCH = 1 << 24
_MOST_MAPPED, _MOST_MAPPED_SAMPLES = 3000, 1 << 25
_NO_BURSTS = "no burst was found. For a signal that is always on, or under the noise, use --cut fixed"


@dataclass(frozen=True, slots=True)
class _AlreadyOpen(Source):
    capture: Any = None

    def open(self, options: ReadOptions | None = None) -> Capture:
        return self.capture


class Excerpt(NamedTuple):
    """One burst as it is cut, at its own rate and centre."""

    samples: np.ndarray
    start: int
    sample_rate: float | None
    center_frequency: float | None


class Scattering(NamedTuple):
    bursts: list[np.ndarray]
    labels: list[str | None]
    is_sampled: bool


@dataclass(frozen=True)
class Subject:
    """The inputs of a picture, and how their bursts are found."""

    inputs: list[Input]
    failures: list[Failure]
    cutting: Cutting
    decimate: int | None
    model: "Fingerprinter | None"
    backend: Backend

    @classmethod
    def open(
        cls,
        names: Capture | PathName | Iterable[PathName],
        model: "Fingerprinter | None",
        backend: Backend,
        options: dict[str, Any],
    ) -> "Subject":
        options = dict(options)
        finding, detection, asked = Finding.take(options), take_detection(dict(options)), CutOptions.take(options)
        check_all_taken(options, "plot.spectrogram")
        cutting = asked.cutting
        if model is not None:
            if asked.segment or asked.decimate:
                raise UsageError("the model settles --segment and --decimate; leave them out")
            stored = cutting_of(model, "the model")
            cut = stored.cut if cutting.cut == "auto" else cutting.cut
            cutting = replace(stored, cut=cut, detection=replace(stored.detection, **detection))
        if isinstance(names, Capture):
            sources: list[Source] = [_AlreadyOpen(names.name, names.path, capture=names)]
        else:
            sources = find_sources(names, labels=finding.labels)
        inputs, failures = survey(sources, finding.reading, cutting)
        if not inputs:
            raise refusal(failures)
        if model is None:
            cutting = with_plan(with_tuning(cutting, inputs), Spans.none(Position(0, 0)), asked.decimate)
        return cls(inputs, failures, cutting, asked.decimate, model, backend)

    @property
    def only(self) -> Input:
        if (count := len(self.inputs) + len(self.failures)) > 1:
            raise UsageError(
                f"this picture is of one recording, and the inputs hold {count:,}. "
                f"Name one, such as {self.inputs[0].source.name.partition('#')[0]}, and in an archive give --variable"
            )
        return self.inputs[0]

    @property
    def searches(self) -> bool:
        return detects(self.only, self.cutting)

    @property
    def longest_span(self) -> int:
        """How far before a picture a burst can begin and still reach into it."""
        item, cutting = self.only, self.cutting
        marked = (mark.length for mark in marks_of(item.source, item.capture()))
        return max(cutting.detection.longest, round(2 * cutting.segment * cutting.step(item)), *marked)

    def spans(self, start: int, stop: int, progress: Progress | None) -> Iterator[Spans]:
        """Those that start in [start, stop), a stretch at a time."""
        for first in range(start, stop, _STRETCH):
            end = min(first + _STRETCH, stop)
            spans = find_spans([Stretch(0, self.only, first, end)], self.cutting, self.backend)
            if spans.failures:
                raise refusal(spans.failures)
            yield spans
            if progress:
                progress(end - start, stop - start)

    def _cutting_for(self, spans: Spans) -> Cutting:
        return self.cutting if self.model else with_plan(self.cutting, spans, self.decimate)

    def read(self, spans: Spans) -> list[np.ndarray]:
        rows = read_rows(spans, self._cutting_for(spans), self.backend)
        if rows.spans.failures:
            raise refusal(rows.spans.failures)
        return rows.samples

    def excerpt(self, number: int, start: int, stop: int, progress: Progress | None) -> Excerpt:
        """The burst that comes after `number` others in [start, stop)."""
        item, passed = self.only, 0
        for spans in self.spans(start, stop, progress):
            if passed + len(spans.rows) > number:
                span = spans.take(slice(number - passed, number - passed + 1))
                cutting, rate = self._cutting_for(span), item.sample_rate
                centre = rate and float(
                    np.nan_to_num(span.rows["centre"][0]) + cutting.shifts(item, span.rows)[0] * rate
                )
                return Excerpt(
                    self.read(span)[0], int(span.rows["start"][0]), rate and rate / cutting.step(item), centre
                )
            passed += len(spans.rows)
        problem = f"--burst is {number:,}, but the bursts here are numbered 0 to {passed - 1:,}"
        raise UsageError(f"{item.source.name}: {problem if passed else _NO_BURSTS}")

    def scattering(self) -> Scattering:
        """Bursts from all over the inputs, as many as a map can show. Inputs that fail are added to `failures`."""
        problems = [(item, self.cutting.problem_with(item)) for item in self.inputs]
        inputs = [item for item, problem in problems if not problem]
        most = int(np.clip(_MOST_MAPPED_SAMPLES // self.cutting.segment, 16, _MOST_MAPPED))
        spans = sample_spans(inputs, self.cutting, self.backend, enough=most)
        chosen = spans.take(at_most(most, np.zeros(len(spans.rows), int), np.random.default_rng(0)))
        numbers = np.array([tag.number for tag in chosen.tags], int)[chosen.rows["tag"]]
        chosen = chosen.take(np.lexsort((chosen.rows["start"], numbers)))
        rows = read_rows(chosen, self._cutting_for(chosen), self.backend)
        self.failures.extend(Failure(item.source.name, f"{item.source.name}: {why}") for item, why in problems if why)
        self.failures.extend(dict.fromkeys(spans.failures + rows.spans.failures))
        is_sampled = len(spans.rows) >= most or len(inputs) > most or sum(i.samples for i in inputs) > MOST_SEARCHED
        if not rows.samples:
            raise refusal(self.failures, "in a sample of the inputs, " * is_sampled + _NO_BURSTS)
        warn_of(self.failures)
        return Scattering(rows.samples, [rows.spans.tags[tag].label for tag in rows.spans.rows["tag"]], is_sampled)
