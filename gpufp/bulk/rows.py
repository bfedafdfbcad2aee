"""Turns a batch of spans into one part of a table. This is the unit of work on a thread and on a cluster alike."""

import hashlib
import json
import time
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpufp.bulk.cutting import Cutting
from gpufp.bulk.reading import SpanReader
from gpufp.bulk.spans import Position, Spans, Stretch, find_spans
from gpufp.captures.problems import read_error
from gpufp.device import Array, Backend, select_backend
from gpufp.errors import FileError
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import by_length
from gpufp.transforms.segments import STATUS_NAMES, Status

if TYPE_CHECKING:
    from gpufp.fingerprinter import Fingerprinter

FOOTER_KEY = b"gpufp"
_LEADING = {"file": pa.string(), "start": pa.int64(), "length": pa.int64(), "status": pa.string()}
_TRAILING = {
    **dict.fromkeys(("time", "frequency", "bandwidth"), pa.float64()),
    "snr_db": pa.float32(),
    **dict.fromkeys(("label", "group"), pa.string()),
}
_VERDICTS = {"emitter": pa.string(), "nearest": pa.string(), "confidence": pa.float32(), "novelty": pa.float32()}
COLUMN_TYPES = _LEADING | _VERDICTS | _TRAILING
TEXT_COLUMNS = [name for name, kind in COLUMN_TYPES.items() if kind == pa.string()]


class Computation(Protocol):
    """What a job works out for each row."""

    def columns(self) -> dict[str, pa.DataType]: ...

    def compute(self, samples: Array, backend: Backend) -> list[np.ndarray]:
        """Host arrays with the rows on their last axis: each row's `Status`, then the columns, alone or stacked."""


@dataclass(frozen=True)
class Features:
    features: FeatureSet

    def columns(self) -> dict[str, pa.DataType]:
        return dict.fromkeys(self.features.names(), pa.float32())

    def compute(self, samples: Array, backend: Backend) -> list[np.ndarray]:
        values, status = self.features.compute(by_length(samples), backend, host=False)
        # Parquet wants columns, and the device transposes much faster than the host.
        return [backend.to_host(status), backend.to_host(backend.asarray(values.T))]


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as failure:
        raise read_error(path, failure) from None


@lru_cache(maxsize=2)
def _loaded(path: Path, digest: str, threshold: float | None, device: str) -> "Fingerprinter":
    from gpufp.fingerprinter import load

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
        return dict(_VERDICTS)

    def compute(self, samples: Array, backend: Backend) -> list[np.ndarray]:
        found = self.model(backend.name).identify(samples)
        status = (found.status[:, None] == STATUS_NAMES).argmax(axis=1).astype(np.uint8)
        texts = [
            np.array([None if name is None else str(name) for name in names], object)
            for names in (found.emitter, found.nearest)
        ]
        return [status, *texts, found.confidence, found.novelty]


class Part(NamedTuple):
    """A Parquet file in memory. Its footer says where the next part begins, so the parts alone are the checkpoint."""

    begin: Position
    end: Position
    contents: bytes | pa.Buffer
    rows: int
    seconds: float
    device: str


@dataclass(frozen=True)
class Work:
    """Everything that a worker needs. Its methods are the two kinds of task."""

    cutting: Cutting
    computation: Computation
    device: str

    def schema(self) -> pa.Schema:
        return pa.schema(_LEADING | self.computation.columns() | _TRAILING)

    def find(self, group: list[Stretch]) -> Spans:
        backend = select_backend(self.device)
        with backend.own_stream():
            return find_spans(group, self.cutting, backend)

    def make_part(self, batch: tuple[Position, Spans]) -> Part:
        (begin, spans), began, backend = batch, time.perf_counter(), select_backend(self.device)
        reader = SpanReader(spans, self.cutting, backend)
        with backend.own_stream():
            places, (status, *results) = self._compute(reader, backend)
        kept = spans if len(places) == len(spans.rows) else spans.take(places)
        table = self._table(kept, status, results) if len(places) else self.schema().empty_table()
        footer = {
            "end": spans.end,
            "failures": spans.failures + reader.failures,
            "inputs": sorted({kept.tags[tag].number for tag in np.unique(kept.rows["tag"]).tolist()}),
            "counts": {name: _counts(table[name]) for name in ("status", "emitter") if name in table.schema.names},
        }
        return Part(
            begin, spans.end, _encoded(table, footer), len(spans.rows), time.perf_counter() - began, backend.description
        )

    def _compute(self, reader: SpanReader, backend: Backend) -> tuple[np.ndarray, list[np.ndarray]]:
        """The spans that could be read, in order, and their results."""
        places, results = [], []
        for cut in reader:
            status, *columns = self.computation.compute(cut.samples, backend)
            status[cut.is_clipped & (status == Status.OK)] = Status.CLIPPED
            places.append(cut.places)
            results.append([status, *columns])
        if len(places) <= 1:
            return (places[0], results[0]) if places else (np.empty(0, int), [np.empty(0)])
        order = np.argsort(joined := np.concatenate(places))
        return joined[order], [np.concatenate(parts, -1).take(order, -1) for parts in zip(*results, strict=True)]

    def _table(self, spans: Spans, status: np.ndarray, results: list[np.ndarray]) -> pa.Table:
        rows, tags = spans.rows, spans.tags
        shared = {"file": [tag.input.source.name for tag in tags], "label": [tag.label for tag in tags]}
        shared["group"] = [tag.group for tag in tags]
        columns = {name: pa.array(values, pa.string()).take(rows["tag"]) for name, values in shared.items()}
        columns |= {"start": rows["start"], "length": rows["length"], "status": pa.array(STATUS_NAMES).take(status)}
        computed = [column for stack in results for column in np.atleast_2d(stack)]
        columns |= dict(zip(self.computation.columns(), computed, strict=True))

        rate = np.array([tag.input.sample_rate for tag in tags], float)[rows["tag"]]
        measures = {
            "time": rows["start"] / rate,
            "frequency": rows["frequency"] * rate + np.nan_to_num(rows["centre"]),
            "bandwidth": rows["bandwidth"] * rate,
            "snr_db": rows["snr_db"],
        }
        columns |= {name: pa.array(values, mask=np.isnan(values)) for name, values in measures.items()}
        return pa.table(columns, self.schema())


def _counts(column: pa.ChunkedArray) -> Counter[str]:
    return Counter({entry["values"]: entry["counts"] for entry in column.drop_null().value_counts().to_pylist()})


def _encoded(table: pa.Table, footer: dict[str, Any]) -> pa.Buffer:
    """Features do not compress, and their statistics would take as long as the writing."""
    sink, described = pa.BufferOutputStream(), [name for name in table.schema.names if name in _LEADING | _TRAILING]
    with pq.ParquetWriter(
        sink, table.schema, compression="none", use_dictionary=TEXT_COLUMNS, write_statistics=described
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({FOOTER_KEY: json.dumps(footer)})
    return sink.getvalue()
