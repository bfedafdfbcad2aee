"""The columns of a table, and one part of it as Parquet."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpufp.dataset import Failure, Spans
from gpufp.transforms.segments import STATUS_NAMES, Status

FOOTER_KEY = b"gpufp"
VERDICT_TYPES = {"emitter": pa.string(), "nearest": pa.string(), "confidence": pa.float32(), "novelty": pa.float32()}
_LEADING = {"file": pa.string(), "start": pa.int64(), "length": pa.int64(), "status": pa.string()}
_TRAILING = {
    **dict.fromkeys(("time", "frequency", "bandwidth"), pa.float64()),
    "snr_db": pa.float32(),
    **dict.fromkeys(("label", "group"), pa.string()),
}
COLUMN_TYPES = _LEADING | VERDICT_TYPES | _TRAILING
TEXT_COLUMNS = [name for name, kind in COLUMN_TYPES.items() if kind == pa.string()]


class Position(NamedTuple):
    input: int
    sample: int


class Part(NamedTuple):
    """A Parquet file in memory. Its footer says where the next part begins, so the parts alone are the checkpoint."""

    begin: Position
    end: Position
    contents: bytes | pa.Buffer
    rows: int = 0
    seconds: float = 0
    device: str = ""


def status_codes(names: Iterable[str]) -> np.ndarray:
    return (np.asarray(names)[:, None] == STATUS_NAMES).argmax(axis=1).astype(np.uint8)


def with_clipping(status: np.ndarray, is_clipped: np.ndarray) -> np.ndarray:
    return np.where(is_clipped & (status == Status.OK), np.uint8(Status.CLIPPED), status)


def rows_table(
    spans: Spans, status: np.ndarray, types: Mapping[str, pa.DataType], results: Iterable[np.ndarray]
) -> pa.Table:
    """A row for each span, with a column of `results` for each of `types`."""
    schema = pa.schema(_LEADING | dict(types) | _TRAILING)
    if not len(spans):
        return schema.empty_table()
    columns = {"file": spans.files, "label": spans.label, "group": spans.group, "start": spans.start}
    columns |= {"length": spans.length, "status": pa.array(STATUS_NAMES).take(status)}
    columns |= dict(zip(types, results, strict=True))
    frequency, bandwidth = spans.hertz()
    measures = {"time": spans.time, "frequency": frequency, "bandwidth": bandwidth, "snr_db": spans.snr_db.astype("f4")}
    columns |= {name: pa.array(values, mask=np.isnan(values)) for name, values in measures.items()}
    return pa.table(columns, schema)


def _counts(column: pa.ChunkedArray) -> Counter[str]:
    return Counter({entry["values"]: entry["counts"] for entry in column.drop_null().value_counts().to_pylist()})


def encoded(table: pa.Table, end: Position, failures: list[Failure], inputs: Iterable[int]) -> pa.Buffer:
    """`inputs` are the numbers of those that gave rows."""
    names, sink = table.schema.names, pa.BufferOutputStream()
    footer = {
        "end": end,
        "failures": failures,
        "inputs": sorted(inputs),
        "counts": {name: _counts(table[name]) for name in ("status", "emitter") if name in names},
    }
    # Features do not compress, and their statistics would take as long as the writing.
    described = [name for name in names if name in _LEADING | _TRAILING]
    with pq.ParquetWriter(
        sink, table.schema, compression="none", use_dictionary=TEXT_COLUMNS, write_statistics=described
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({FOOTER_KEY: json.dumps(footer)})
    return sink.getvalue()
