"""Inputs that were opened once, for every job that needs their spans or their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from gpufp.batching import in_threads
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.finding import searches
from gpufp.dataset.inputs import Failure, Input, Progress, let_folders_win, refusal, survey
from gpufp.dataset.learning import Asked, learned, tuned
from gpufp.dataset.options import Options
from gpufp.dataset.reading import Cutter
from gpufp.dataset.sources import Inputs, Source, find_sources
from gpufp.dataset.spans import Spans, Stretch, stretches
from gpufp.device import Backend, cpu_count
from gpufp.recognition.reception import Reception

_STRETCH, _MOST_SEARCHERS = 1 << 24, 3
_MOST_SAMPLED, _LOOK, _LOOKS = 256, 1 << 21, 128
# Sampling stops at enough spans once this many samples were searched, and at the second figure regardless.
_LEAST_SEARCHED, MOST_SEARCHED = 1 << 22, 1 << 28


@dataclass(frozen=True)
class Excerpts:
    """Rows in the host's memory, in the order of their spans."""

    spans: Spans
    x: np.ndarray | list[np.ndarray]
    """[rows, samples], or a list if their lengths differ."""
    is_clipped: np.ndarray
    reception: Reception

    def take(self, rows: np.ndarray) -> "Excerpts":
        x = self.x[rows] if isinstance(self.x, np.ndarray) else [self.x[row] for row in rows.tolist()]
        return Excerpts(self.spans.take(rows), x, self.is_clipped[rows], self.reception.take(rows))


def _spread(values: np.ndarray) -> list[int]:
    """Each once, in an order of which every beginning is spread over them all."""
    unique = np.unique(values.astype(int)).tolist()
    return [unique[place] for place in sorted(range(len(unique)), key=lambda place: f"{place:064b}"[::-1])]


@dataclass(frozen=True)
class Dataset:
    """Inputs that fail are added to `failures` as they are met, and the others go on."""

    sources: Sequence[Source]
    inputs: Sequence[Input]
    failures: list[Failure]
    cutting: Cutting
    is_trained: bool = False
    """Whether the cutting is a model's."""

    @classmethod
    def open(cls, inputs: Inputs, options: Options, trained: Cutting | None = None) -> Self:
        """Paths, folders, patterns, captures or arrays. `trained` is a model's cutting."""
        sources = find_sources(inputs, labels=options.labels, options=options.reading)
        cutting = options.cutting(trained)
        opened, failures = survey(sources, options, cutting)
        if not opened:
            raise refusal(failures)
        let_folders_win(opened)
        return cls(sources, opened, failures, cutting, trained is not None)

    def _note(self, failures: list[Failure]) -> None:
        known = {failure.file for failure in self.failures} if failures else set()
        self.failures.extend(Failure(*pair) for pair in dict(failures).items() if pair[0] not in known)

    def spans(
        self, backend: Backend, progress: Progress | None = None, within: Sequence[Stretch] | None = None
    ) -> Iterator[Spans]:
        """Of all the inputs, or of some stretches: in order, and a part at a time."""

        def find(group: list[Stretch]) -> tuple[Spans, list[Failure], int]:
            cutter = Cutter(self.cutting, backend)
            with backend.own_stream():
                return cutter.find(group), cutter.failures, sum(stop - start for _, start, stop in group)

        wanted = [Stretch(item, 0, item.samples) for item in self.inputs] if within is None else within
        done, total = 0, sum(stop - start for _, start, stop in wanted)
        threads = min(cpu_count(), _MOST_SEARCHERS)
        size = min(max(1 << (total // threads).bit_length() - 1, _LOOK), _STRETCH) if total >= threads else _LOOK
        for spans, failures, samples in in_threads(find, stretches(wanted, size), threads):
            self._note(failures)
            yield spans
            if progress:
                progress(done := done + samples, total)

    def sample(self, backend: Backend, enough: int) -> Spans:
        """About `enough` spans or more, from all over the inputs and in their order, found without reading much."""
        numbers = _spread(np.linspace(0, len(self.inputs) - 1, max(_MOST_SAMPLED, enough)))
        starts = {n: _spread(np.linspace(0, max(self.inputs[n].samples - 1, 0) // _LOOK, _LOOKS)) for n in numbers}
        looks = [(n, some[turn] * _LOOK) for turn in range(_LOOKS) for n, some in starts.items() if turn < len(some)]
        cutter, parts, searched, found = Cutter(self.cutting, backend), {}, 0, 0
        for number, start in looks:
            item = self.inputs[number]
            stop = min(start + _LOOK, item.samples)
            parts[number, start] = cutter.find([Stretch(item, start, stop)])
            found += len(parts[number, start])
            searched += (stop - start) * searches(item, self.cutting)
            if searched >= MOST_SEARCHED or (searched >= _LEAST_SEARCHED and found >= enough):
                break
        self._note(cutter.failures)
        return Spans.join([parts[look] for look in sorted(parts)])

    def for_features(self, backend: Backend, decimate: int | None = None) -> Self:
        """With kinds for `extract`, which decimates narrow bursts and leaves every other row as its file has it."""
        cutting = self.cutting
        has_bands = cutting.cut != "fixed" and any(item.is_marked or searches(item, cutting) for item in self.inputs)
        spans = replace(self, failures=[]).sample(backend, 64) if has_bands else Spans.of()
        if len(spans):
            return replace(self, cutting=learned(cutting, spans, Asked(decimate=decimate))[0])
        return self.as_given()

    def as_given(self, lead: int = 0) -> Self:
        """With one kind, at the rate of the inputs that can fill a segment."""
        cutting = self.cutting
        inputs = [item for item in self.inputs if item.samples >= cutting.segment] or self.inputs
        rates, centres = np.array([(item.sample_rate, item.centres[0]) for item in inputs], float).T
        cutting = replace(cutting, kinds=(tuned(replace(cutting.plain, lead=lead), rates, centres),))
        return replace(self, cutting=cutting)

    def read(self, spans: Spans, backend: Backend) -> Excerpts:
        """The rows of those spans that can be read."""
        cutter, rows, batches = Cutter(self.cutting, backend), [], []
        for batch in cutter.read(spans):
            rows += list(backend.to_host(batch.samples))
            batches.append(batch._replace(samples=None))
        self._note(cutter.failures)
        if not batches:
            return Excerpts(Spans.of(), [], np.empty(0, bool), Reception().columns(0))
        places = np.concatenate([batch.places for batch in batches])
        order = np.argsort(places)
        x = [rows[row] for row in order.tolist()]
        known = [[getattr(batch.reception, field.name) for batch in batches] for field in fields(Reception)]
        return Excerpts(
            spans.take(places[order]),
            np.array(x) if len(set(map(len, x))) == 1 else x,
            np.concatenate([batch.is_clipped for batch in batches])[order],
            Reception(*(None if parts[0] is None else np.concatenate(parts)[order] for parts in known)),
        )
