"""Rows as JSON lines."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpufp.tables.columns import iso_datetimes


def json_lines(rows: pa.Table) -> Iterator[str]:
    """An object a line. What is not known or not finite is null."""
    columns: dict[str, Any] = {}
    for name, column in zip(rows.column_names, iso_datetimes(rows).columns, strict=True):
        if pa.types.is_floating(column.type):
            # Through text, so that a single's 0.1 does not become 0.10000000149.
            column = column.cast(pa.string()).cast(pa.float64())
            column = pc.if_else(pc.is_finite(column), column, pa.nulls(len(column), column.type))
        columns[name] = column.to_pylist()
    for row in zip(*columns.values(), strict=True):
        yield json.dumps(dict(zip(columns, row, strict=True))) + "\n"
