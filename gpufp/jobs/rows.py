"""Turns stretches of samples into rows. This is the unit of work on a thread and on a cluster alike."""

import threading
import time
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpufp.dataset import Cutter, Cutting, Spans, Stretch
from gpufp.dataset.inputs import failure_of
from gpufp.device import select_backend
from gpufp.errors import FileError
from gpufp.jobs.checksums import OUTLINED, checksum, checksum_of, outline
from gpufp.jobs.computations import Computation
from gpufp.tables.columns import coded, counted, instants, measured, numbers, table_of, texts
from gpufp.tables.manifest import Entry
from gpufp.tables.parts import counts_in
from gpufp.transforms.segments import STATUS_NAMES, Status

# Searching for bursts takes the most memory.
_searching = threading.BoundedSemaphore(3)
_WORTH_A_LAUNCH = 1 << 18


class Task(NamedTuple):
    stretches: list[Stretch]
    """Of different inputs."""
    entries: list[Entry | None]
    """Each input's, as the job began. None for a stream, which cannot be read again."""
    is_open: bool = False
    """Whether it is one stretch at the end of an input that is growing, whose last rows must wait."""


class Covered(NamedTuple):
    """What became of a stretch."""

    stretch: Stretch
    rows: int
    failure: str | None
    checksum: int | None = None
    """Of its samples, and any before it, that had not been summed."""
    outline: str | None = None


class Outcome(NamedTuple):
    rows: pa.Table
    measures: Any
    """What verdicts are made from, if the rows are to have any."""
    covered: list[Covered]
    is_open: bool
    seconds: float
    device: str


def status_codes(names: Iterable[str]) -> np.ndarray:
    return (np.asarray(names)[:, None] == STATUS_NAMES).argmax(axis=1)


def span_columns(spans: Spans, status: np.ndarray, is_clipped: np.ndarray) -> dict[str, pa.Array]:
    frequency, bandwidth = spans.hertz()
    status = np.where(is_clipped & (status == Status.OK), Status.CLIPPED, status)
    return {
        "file": texts(spans.files),
        "start": numbers(spans.start),
        "length": numbers(spans.length),
        "status": coded(STATUS_NAMES.tolist(), status),
        "time": measured(spans.time),
        "frequency": measured(frequency),
        "bandwidth": measured(bandwidth),
        "snr_db": measured(spans.snr_db, np.float32),
        "label": texts(spans.label),
        "group": texts(spans.group),
        "datetime": instants(spans.datetime),
        "kind": counted(spans.kind),
    }


@dataclass(frozen=True)
class Work:
    """Everything that a worker needs."""

    cutting: Cutting
    computation: Computation
    schema: pa.Schema
    device: str
    batch: int | None

    def __call__(self, task: Task) -> Outcome:
        began, backend, stretches = time.perf_counter(), select_backend(self.device), task.stretches
        cutter, places, clipped, results = Cutter(self.cutting, backend), [], [], []
        with backend.own_stream():
            with nullcontext() if backend.has_kernels else _searching:
                if task.is_open:
                    spans, stop = cutter.find_settled(stretches[0].input, stretches[0].start)
                    stretches = [stretches[0]._replace(stop=stop)]
                else:
                    spans = cutter.find(stretches)
            for batch in cutter.read(spans, self.batch):
                places.append(batch.places)
                clipped.append(batch.is_clipped)
                results.append(self.computation.compute(batch, backend))
            rows, measures = table_of({"file": pa.nulls(0, pa.string())}, self.schema), None
            if places:
                order = np.argsort(read := np.concatenate(places))
                status, columns, measures = self.computation.joined(results, order)
                spans = spans if len(read) == len(spans) else spans.take(read[order])
                rows = table_of(span_columns(spans, status, np.concatenate(clipped)[order]) | columns, self.schema)
            counts, failures = counts_in(rows, "file"), dict(cutter.failures)
            covered = [
                _summed(Covered(stretch, counts.get(name, 0), failures.get(name)), entry, cutter)
                for stretch, entry in zip(stretches, task.entries, strict=True)
                for name in [stretch.input.source.name]
            ]
        return Outcome(rows, measures, covered, task.is_open, time.perf_counter() - began, backend.description)


def _summed(covered: Covered, entry: Entry | None, cutter: Cutter) -> Covered:
    if covered.failure or entry is None or entry.checksum is None:
        return covered
    item, start, stop = covered.stretch
    is_first = start == entry.done
    first = entry.summed if is_first else max(start, entry.summed)
    try:
        if is_first and not entry.outline:
            covered = covered._replace(outline=outline(item.capture(), entry.samples))
        if entry.samples <= OUTLINED:
            return covered
        held = cutter.held(item, first, stop) if stop - first >= _WORTH_A_LAUNCH else None
        total = checksum(item.capture(), first, stop) if held is None else checksum_of(held, first, cutter.backend)
        return covered._replace(checksum=total)
    except FileError as error:
        return covered._replace(failure=failure_of(item.source, error).message)
