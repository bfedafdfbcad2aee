"""Rows as the bytes of one part, and back: a Parquet file, or some lines of CSV."""

import io
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpufp.captures import unescape_text, write_csv
from gpufp.tables.columns import columns_of, iso_datetimes, table_of, whole_numbers
from gpufp.tables.manifest import Part

PART_NAME = re.compile(r"part-(\d+)-\d+\.(parquet|csv)")


class Counted(NamedTuple):
    part: Part
    statuses: dict[str, int]
    emitters: dict[str, int]

    @classmethod
    def of(cls, part: Part, rows: pa.Table) -> "Counted":
        return cls(part, counts_in(rows, "status"), counts_in(rows, "emitter"))


def part_name(place: int, serial: int, as_csv: bool) -> str:
    """Names sort as the rows do. A part that is rewritten keeps its `place`, and never its name."""
    return f"part-{place:09}-{serial:09}.{'csv' if as_csv else 'parquet'}"


def counts_in(rows: pa.Table, column: str) -> dict[str, int]:
    found = rows[column].drop_null().value_counts().to_pylist() if column in rows.column_names else []
    return {each["values"]: each["counts"] for each in found}


def files_in(rows: pa.Table) -> tuple[list[str], np.ndarray]:
    """The names in the column `file`, and each row's place among them."""
    files = rows["file"].combine_chunks().dictionary_encode()
    return files.dictionary.to_pylist(), whole_numbers(files.indices)


def csv_header(schema: pa.Schema) -> bytes:
    write_csv(stream := io.BytesIO(), [], schema=schema)
    return stream.getvalue()


def encode(rows: pa.Table, name: str) -> tuple[Part, memoryview]:
    sink = pa.BufferOutputStream()
    if name.endswith(".csv"):
        write_csv(sink, [iso_datetimes(rows)])
        contents = memoryview(sink.getvalue())[len(csv_header(rows.schema)) :]
    else:
        import pyarrow.parquet as pq

        # Features do not compress, and their statistics would take as long as the writing.
        described = [field.name for field in rows.schema if field.type != pa.float32()]
        text = [field.name for field in rows.schema if field.type == pa.string()]
        pq.write_table(
            rows, sink, compression="none", use_dictionary=text, write_statistics=described, write_page_checksum=True
        )
        contents = memoryview(sink.getvalue())
    names, files = files_in(rows)
    last = np.zeros(len(names), np.int64)
    np.maximum.at(last, files, whole_numbers(rows["start"]))
    part = Part(name, len(rows), len(contents), zlib.crc32(contents), dict(zip(names, last.tolist(), strict=True)))
    return part, contents


def _with_all(rows: pa.Table, schema: pa.Schema, columns: Sequence[str] | None) -> pa.Table:
    """Format 1 lacks some columns."""
    whole = table_of(columns_of(rows), schema)
    return whole if columns is None else whole.select(columns)


def read_parquet(source: Path | bytes, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    import pyarrow.parquet as pq

    readable = pa.BufferReader(source) if isinstance(source, bytes) else source
    with pq.ParquetFile(readable, page_checksum_verification=True) as file:
        wanted = [name for name in file.schema_arrow.names if columns is None or name in ("file", *columns)]
        return _with_all(file.read(wanted), schema, columns)


def read_csv(source: Path | bytes, schema: pa.Schema, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A whole file, or a part's lines."""
    from pyarrow import csv

    convert = csv.ConvertOptions(
        column_types=schema,
        include_columns=[name for name in schema.names if columns is None or name in ("file", *columns)],
        include_missing_columns=True,
        null_values=[""],
        strings_can_be_null=True,
    )
    readable = pa.BufferReader(csv_header(schema) + source) if isinstance(source, bytes) else source
    with csv.open_csv(readable, None, csv.ParseOptions(newlines_in_values=True), convert) as reader:
        yield from (_with_all(_unescaped(pa.table(batch)), schema, columns) for batch in reader)


def decode(contents: bytes, name: str, schema: pa.Schema) -> pa.Table:
    if name.endswith(".csv"):
        return pa.concat_tables([schema.empty_table(), *read_csv(contents, schema)])
    return read_parquet(contents, schema)


def _unescaped(rows: pa.Table) -> pa.Table:
    for place, field in enumerate(rows.schema):
        if field.type == pa.string():
            coded = rows[place].combine_chunks().dictionary_encode()
            plain = pa.array(map(unescape_text, coded.dictionary.to_pylist()), pa.string())
            rows = rows.set_column(place, field, plain.take(coded.indices))
    return rows
