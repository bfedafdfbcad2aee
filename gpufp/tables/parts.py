"""The columns of a table, and one part of it as Parquet."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpufp.dataset.spans import Position, Spans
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
    schema, rows, tags = pa.schema(_LEADING | dict(types) | _TRAILING), spans.rows, spans.tags
    if not len(rows):
        return schema.empty_table()
    shared = {
        "file": [tag.input.source.name for tag in tags],
        "label": [tag.label for tag in tags],
        "group": [tag.group for tag in tags],
    }
    columns = {name: pa.array(values, pa.string()).take(rows["tag"]) for name, values in shared.items()}
    columns |= {"start": rows["start"], "length": rows["length"], "status": pa.array(STATUS_NAMES).take(status)}
    columns |= dict(zip(types, results, strict=True))

    rate = np.array([tag.input.sample_rate for tag in tags], float)[rows["tag"]]
    measures = {
        "time": rows["start"] / rate,
        "frequency": rows["frequency"] * rate + np.nan_to_num(rows["centre"]),
        "bandwidth": rows["bandwidth"] * rate,
        "snr_db": rows["snr_db"],
    }
    columns |= {name: pa.array(values, mask=np.isnan(values)) for name, values in measures.items()}
    return pa.table(columns, schema)


def _counts(column: pa.ChunkedArray) -> Counter[str]:
    return Counter({entry["values"]: entry["counts"] for entry in column.drop_null().value_counts().to_pylist()})


def encoded(table: pa.Table, spans: Spans, inputs: Iterable[int]) -> pa.Buffer:
    """`inputs` are the numbers of those that gave rows."""
    names, sink = table.schema.names, pa.BufferOutputStream()
    footer = {
        "end": spans.end,
        "failures": spans.failures,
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
