"""Finds and cuts the bursts of a picture as the jobs would, so that it shows what a model sees."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from gpufp.captures import ReadOptions
from gpufp.dataset import (
    Dataset,
    Excerpts,
    Input,
    Inputs,
    Options,
    Progress,
    Spans,
    Stretch,
    refusal,
    sort_options,
    warn_of,
)
from gpufp.dataset.accounting import NO_BURST
from gpufp.dataset.dataset import MOST_SEARCHED
from gpufp.dataset.learning import Asked, learned
from gpufp.device import Backend, select_backend
from gpufp.errors import UsageError
from gpufp.jobs.gathering import cutting_for, model_of
from gpufp.models.folds import at_most
from gpufp.tables.saved import SavedTable

_MOST_MAPPED, _MOST_MAPPED_SAMPLES = 3000, 1 << 25


@dataclass(frozen=True)
class Pictured:
    """The inputs of a picture, with the model that names their bursts if there is one."""

    dataset: Dataset
    options: Options
    model: Any
    backend: Backend
    progress: Progress | None

    @classmethod
    def open(
        cls,
        inputs: Inputs,
        model: Any,
        table: SavedTable | None,
        device: str,
        progress: Progress | None,
        keywords: Mapping[str, Any],
    ) -> Self:
        """A capture is read as it was for its table, but for what the keywords say."""
        request = table.manifest.request if table else {}
        stored = {name: request.get(name) for name in (*(field.name for field in fields(ReadOptions)), "ppm")}
        given = {name: value for name, value in keywords.items() if value is not None and (value or name != "swap_iq")}
        (options,) = sort_options("plot.spectrogram", stored | given, Options)
        model = None if model is None else model_of(model, device)
        dataset = Dataset.open(inputs, options, None if model is None else cutting_for(model))
        return cls(dataset, options, model, select_backend(device), progress)

    @property
    def only(self) -> Input:
        if (count := len(self.dataset.sources)) > 1:
            raise UsageError(
                f"this picture is of one recording, and the inputs hold {count:,}. "
                f"Name one, such as {self.dataset.sources[0].name.partition('#')[0]}, and in an archive give --variable"
            )
        return self.dataset.inputs[0]

    def spans(self, start: int, stop: int) -> Iterator[Spans]:
        """Those that start in [start, stop), a part at a time."""
        for spans in self.dataset.spans(self.backend, self.progress, [Stretch(self.only, start, stop)]):
            if self.dataset.failures:
                raise refusal(self.dataset.failures)
            yield spans

    def read(self, spans: Spans, *, to_compare: bool = False) -> Excerpts:
        """Without a model, as `extract` cuts them, or as `cluster` does if they are to be compared."""
        dataset = self.dataset
        if self.model is None:
            cutting = replace(dataset.cutting, converts=to_compare, uniform=to_compare)
            cutting, spans = learned(cutting, spans, Asked(self.options.segment, self.options.decimate))
            dataset = replace(dataset, cutting=cutting)
        rows = dataset.read(spans, self.backend)
        if not len(rows.spans):
            raise refusal(dataset.failures, NO_BURST)
        return rows

    def burst(self, number: int, start: int, stop: int) -> Excerpts:
        """The one that comes after `number` others in [start, stop)."""
        passed = 0
        for spans in self.spans(start, stop):
            if passed + len(spans) > number:
                return self.read(spans.take(np.array([number - passed])))
            passed += len(spans)
        problem = f"--burst is {number:,}, but the bursts here are numbered 0 to {passed - 1:,}"
        raise UsageError(f"{self.only.source.name}: {problem if passed else NO_BURST}")

    def scattering(self) -> tuple[Excerpts, bool]:
        """Bursts from all over the inputs, as many as a map can show, and whether they are only a sample."""
        inputs = self.dataset.inputs
        most = int(np.clip(_MOST_MAPPED_SAMPLES // self.dataset.cutting.segment, 16, _MOST_MAPPED))
        spans = self.dataset.sample(self.backend, most)
        chosen = np.sort(at_most(most, np.zeros(len(spans), int), np.random.default_rng(0)))
        rows = self.read(spans.take(chosen), to_compare=True)
        warn_of(self.dataset.failures)
        return rows, len(spans) >= most or len(inputs) > most or sum(item.samples for item in inputs) > MOST_SEARCHED
