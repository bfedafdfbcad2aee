"""The columns of a table, and how they are made from NumPy's.

Columns are built from buffers because `pyarrow.array` imports pandas, which takes longer than a small job.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DATETIME = pa.timestamp("us", "UTC")
_TEXT, _SINGLE, _DOUBLE, _WHOLE = pa.string(), pa.float32(), pa.float64(), pa.int64()
_LEADING = {"file": _TEXT, "start": _WHOLE, "length": _WHOLE, "status": _TEXT}
_TRAILING = {
    **dict.fromkeys(("time", "frequency", "bandwidth"), _DOUBLE),
    "snr_db": _SINGLE,
    **dict.fromkeys(("label", "group"), _TEXT),
    "datetime": DATETIME,
    "kind": _WHOLE,
    "carrier": _DOUBLE,
}
_OF_COMMAND = {
    "extract": ({}, {}),
    "cluster": ({"cluster": _WHOLE, "x": _SINGLE, "y": _SINGLE}, {}),
    "identify": (
        {"emitter": _TEXT, "nearest": _TEXT, "confidence": _SINGLE, "novelty": _SINGLE},
        {"reason": _TEXT, "stranger": _TEXT},
    ),
}
COMMANDS = tuple(_OF_COMMAND)


def schema_of(command: str, features: Sequence[str] = ()) -> pa.Schema:
    results, remarks = _OF_COMMAND[command]
    return pa.schema(_LEADING | results | dict.fromkeys(features, _SINGLE) | _TRAILING | remarks)


def table_of(columns: Mapping[str, pa.Array | pa.ChunkedArray], schema: pa.Schema) -> pa.Table:
    """A column that is not given is empty."""
    rows = len(columns["file"])
    arrays = [columns[field.name] if field.name in columns else pa.nulls(rows, field.type) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def columns_of(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def numbers(values: np.ndarray, is_known: np.ndarray | None = None) -> pa.Array:
    values = np.ascontiguousarray(values)
    valid = None if is_known is None else pa.py_buffer(np.packbits(is_known, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, pa.py_buffer(values)])


def measured(values: np.ndarray, dtype: type = np.float64) -> pa.Array:
    """Empty where a value is NaN."""
    return numbers(np.asarray(values, dtype), ~np.isnan(values))


def counted(values: np.ndarray) -> pa.Array:
    """Empty where a value is negative."""
    return numbers(np.asarray(values, np.int64), values >= 0)


def instants(values: np.ndarray) -> pa.Array:
    return numbers(values.astype("M8[us]").view(np.int64), ~np.isnat(values)).view(DATETIME)


def coded(names: Sequence[str], codes: np.ndarray) -> pa.Array:
    """The name that each code stands for. Empty where a code is negative."""
    encoded = [name.encode() for name in names]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    known = pa.Array.from_buffers(_TEXT, len(encoded), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))])
    return known.take(counted(codes))


def texts(values: np.ndarray) -> pa.Array:
    """From objects that are text or None, and that come in runs."""
    is_first = np.r_[True, values[1:] != values[:-1]][: len(values)]
    firsts = values[is_first].tolist()
    codes = dict(zip(dict.fromkeys(firsts), range(len(firsts)), strict=False))
    names = ["" if name is None else str(name) for name in codes]
    codes[None] = -1
    return coded(names, np.fromiter(map(codes.__getitem__, firsts), np.int64)[np.cumsum(is_first) - 1])


def where_known(guide: pa.ChunkedArray, values: pa.Array) -> pa.Array | pa.ChunkedArray:
    """Empty where `guide` is."""
    return pc.if_else(guide.is_valid(), values, pa.nulls(len(values), values.type))


def whole_numbers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A column of integers with no empty cell, as an array."""
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


def iso_datetimes(table: pa.Table) -> pa.Table:
    """With `datetime` as text. Arrow's own way to print a time zone takes ten times as long."""
    plain = table["datetime"].cast(pa.timestamp("us")).cast(_TEXT)
    written = pc.binary_replace_slice(pc.binary_replace_slice(plain, 10, 11, "T"), 26, 26, "Z")
    return table.set_column(table.schema.get_field_index("datetime"), "datetime", written)
