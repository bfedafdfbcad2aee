"""Reads back the tables that `extract` and `identify` stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from gpufp.captures import unescape_text
from gpufp.captures.problems import parsing
from gpufp.dataset import PathName
from gpufp.errors import FileError
from gpufp.tables.manifest import MANIFEST, PARTIAL_SUFFIX, is_csv, manifest_path, read_manifest
from gpufp.tables.parts import COLUMN_TYPES, TEXT_COLUMNS


@dataclass(frozen=True)
class SavedTable:
    path: Path
    manifest: dict[str, Any]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows in order, a part at a time."""
        with parsing(self.path, "table"):
            if self.path.is_dir():
                for name in self.manifest["result"]["parts"]:
                    yield pq.read_table(self.path / Path(name).name, columns=columns)
                return
            types = COLUMN_TYPES | dict.fromkeys(self.manifest.get("columns", ()), pa.float32())
            convert = pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=columns, null_values=[""], strings_can_be_null=True
            )
            with pyarrow.csv.open_csv(self.path, convert_options=convert) as reader:
                yield reader.schema.empty_table()
                yield from (_unescaped(pa.table(batch)) for batch in reader)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.batches(columns))


def _unescaped(table: pa.Table) -> pa.Table:
    for place, name in enumerate(table.schema.names):
        if name in TEXT_COLUMNS:
            coded = table[name].combine_chunks().dictionary_encode()
            texts = pa.array(map(unescape_text, coded.dictionary.to_pylist()), pa.string())
            table = table.set_column(place, name, texts.take(coded.indices))
    return table


def is_table(name: PathName) -> bool:
    """Whether a path is meant as a saved table, and not as captures."""
    path = Path(name)
    if path.suffix.lower() in (".parquet", PARTIAL_SUFFIX) or (path / MANIFEST).is_file():
        return True
    if not (is_csv(path) and path.is_file()):
        return False
    with parsing(path, "table"), path.open("rb") as file:
        return file.read(64).replace(b'"', b"").startswith(b"file,start,length,status")


def open_table(name: PathName) -> SavedTable:
    path = Path(name).resolve() if Path(name).is_symlink() else Path(name)
    manifest, unfinished = read_manifest(manifest_path(path)), Path(f"{path}{PARTIAL_SUFFIX}")
    if (manifest and "result" not in manifest) or (not path.exists() and unfinished.exists()):
        raise FileError(path, "is not finished. Run the command that began it again")
    if not path.exists():
        raise FileError(path, "does not exist. Check the path")
    if manifest is None:
        missing = manifest_path(path).name
        raise FileError(path, f"lacks {missing}, which says how it was made. Keep the two together, or extract again")
    return SavedTable(path, manifest)
