"""Turns a batch of spans into one part of a table. This is the unit of work on a thread and on a cluster alike."""

import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pyarrow as pa

from gpufp.dataset import Cutter, Cutting, Spans, Stretch
from gpufp.device import Array, Backend, select_backend
from gpufp.errors import FileError
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import by_length
from gpufp.recognition.reception import Reception
from gpufp.tables.manifest import file_digest
from gpufp.tables.parts import VERDICT_TYPES, Part, Position, encoded, rows_table, status_codes, with_clipping

if TYPE_CHECKING:
    from gpufp.recognition.fingerprinter import Fingerprinter


class Computation(Protocol):
    """What a job works out for each row."""

    def columns(self) -> dict[str, pa.DataType]: ...

    def compute(self, samples: Array, reception: Reception, backend: Backend) -> list[np.ndarray]:
        """Host arrays with the rows on their last axis: each row's `Status`, then the columns, alone or stacked."""


@dataclass(frozen=True)
class Features:
    features: FeatureSet

    def columns(self) -> dict[str, pa.DataType]:
        return dict.fromkeys(self.features.names(), pa.float32())

    def compute(self, samples: Array, reception: Reception, backend: Backend) -> list[np.ndarray]:
        values, status = self.features.compute(by_length(samples), backend, host=False)
        # Parquet wants columns, and the device transposes much faster than the host.
        return [backend.to_host(status), backend.to_host(backend.asarray(values.T))]


@lru_cache(maxsize=2)
def _loaded(path: Path, digest: str, threshold: float | None, device: str) -> "Fingerprinter":
    from gpufp.recognition.fingerprinter import load

    model = load(path, device=device)
    if threshold is not None:
        model.set_params(threshold=threshold)
    if file_digest(path) != digest:
        raise FileError(path, "has changed since the job began. Run the job again with --overwrite")
    return model


@dataclass(frozen=True)
class Verdicts:
    """Each worker loads the model from its file, so no model is ever pickled."""

    path: Path
    digest: str
    threshold: float | None

    def model(self, device: str) -> "Fingerprinter":
        return _loaded(self.path, self.digest, self.threshold, device)

    def columns(self) -> dict[str, pa.DataType]:
        return VERDICT_TYPES

    def compute(self, samples: Array, reception: Reception, backend: Backend) -> list[np.ndarray]:
        found = self.model(backend.name).identify(samples, reception)
        texts = [
            np.array([None if name is None else str(name) for name in names], object)
            for names in (found.emitter, found.nearest)
        ]
        return [status_codes(found.status), *texts, found.confidence, found.novelty]


@dataclass(frozen=True)
class Work:
    """Everything that a worker needs. Its methods are the two kinds of task."""

    cutting: Cutting
    computation: Computation
    device: str

    batch: int | None

    def make_part(self, task: tuple[Position, Position, dict, list[Stretch]]) -> Part:
        (begin, end, numbers, group), began, backend = task, time.perf_counter(), select_backend(self.device)
        cutter = Cutter(self.cutting, backend)
        with backend.own_stream():
            spans = cutter.find(group)
            places, (status, *results) = self._compute(cutter, spans, backend)
        kept = spans.take(places)
        columns = (column for stack in results for column in np.atleast_2d(stack))
        table = rows_table(kept, status, self.computation.columns(), columns)
        contents = encoded(table, end, cutter.failures, {numbers[item] for item, _ in kept.by_input()})
        return Part(begin, end, contents, len(spans), time.perf_counter() - began, backend.description)

    def _compute(self, cutter: Cutter, spans: Spans, backend: Backend) -> tuple[np.ndarray, list[np.ndarray]]:
        places, results = [], []
        for cut in cutter.read(spans, self.batch):
            status, *columns = self.computation.compute(cut.samples, cut.reception, backend)
            places.append(cut.places)
            results.append([with_clipping(status, cut.is_clipped), *columns])
        if len(places) <= 1:
            return (places[0], results[0]) if places else (np.empty(0, int), [np.empty(0)])
        order = np.argsort(joined := np.concatenate(places))
        return joined[order], [np.concatenate(parts, -1).take(order, -1) for parts in zip(*results, strict=True)]
