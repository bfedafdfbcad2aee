"""A table from `cluster` or `identify` as a labels file: a burst's label is its cluster, emitter or newcomer."""

import io
from collections.abc import Mapping
from pathlib import Path

from gpufp.captures.problems import parsing
from gpufp.captures.tables import write_csv
from gpufp.errors import FileError

CLUSTER = "cluster-"
_UNKNOWN = "unknown"
_SPANS = ("file", "start", "length", "status", "label", "group", "frequency", "bandwidth")
_GROUPS = ("cluster", "emitter", "stranger")


def group_columns(titles: list[str]) -> dict[str, str]:
    """Those that label a row, if these are the titles of one of our tables."""
    return {name: name for name in _GROUPS} if titles[:4] == [*_SPANS[:4]] else {}


def label_of(row: Mapping[str, str]) -> str:
    """Empty for a burst that is in no group. A cluster's number may have been replaced by a name."""
    if "cluster" in row:
        return "" if row["cluster"] == "-1" else CLUSTER * row["cluster"].isdecimal() + row["cluster"]
    if "emitter" in row:
        return row.get("stranger", "") if row["emitter"] == _UNKNOWN else row["emitter"]
    return row.get("label", "")


def parquet_as_text(folder: Path) -> str:
    import pyarrow.parquet as pq

    if not (folder / "_manifest.json").is_file():
        raise FileError(folder, "is a folder. Give a labels file, or a table from gpufp cluster or identify")
    with parsing(folder, "table"):
        table = pq.ParquetDataset(folder)
        write_csv(text := io.BytesIO(), [table.read([name for name in _SPANS + _GROUPS if name in table.schema.names])])
    return text.getvalue().decode()
