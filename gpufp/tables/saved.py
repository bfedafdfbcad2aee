"""Reads back the tables that `extract`, `identify` and `cluster` stored."""

import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import get_type_hints

import pyarrow as pa

from gpufp.captures.problems import parsing, read_error
from gpufp.dataset import Cutting, PathName
from gpufp.errors import FileError
from gpufp.tables.manifest import Manifest, Part
from gpufp.tables.manifest_file import MANIFEST, PARTIAL_SUFFIX, REMAKE, is_csv, manifest_path, read_manifest
from gpufp.tables.parts import PART_NAME, csv_header, read_csv, read_parquet
from gpufp.transforms.steady_state import Settings


@dataclass(frozen=True)
class SavedTable:
    path: Path
    manifest: Manifest

    def batches(self, columns: Sequence[str] | None = None, of: str | None = None) -> Iterator[pa.Table]:
        """The rows in order, a part at a time. Parts that have no rows `of` an input may be passed over."""
        schema = self.manifest.schema
        yield schema.empty_table().select(schema.names if columns is None else columns)
        if not self.path.is_dir():
            with parsing(self.path, "table"):
                yield from read_csv(self.path, schema, columns)
            return
        for part in self.manifest.parts:
            if of is not None and of not in part.last_starts and self.manifest.version > 1:
                continue
            try:
                yield read_parquet(self.path / part.name, schema, columns)
            except (OSError, pa.ArrowException, KeyError):
                raise FileError(self.path / part.name, f"is missing or damaged. {REMAKE}") from None

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.batches(columns))

    def places(self) -> dict[str, tuple[Path, int]]:
        """The file that holds each part, and the byte at which it begins."""
        parts = self.manifest.parts
        if self.path.is_dir():
            return {part.name: (self.path / part.name, 0) for part in parts}
        offsets = accumulate((part.size or 0 for part in parts), initial=len(csv_header(self.manifest.schema)))
        return {part.name: (self.path, offset) for part, offset in zip(parts, offsets, strict=False)}

    def is_intact(self) -> bool:
        """Whether the rows are as they were written. Files are read only if their times of change say otherwise."""
        manifest, is_folder = self.manifest, self.path.is_dir()
        if is_folder and {*filter(PART_NAME.fullmatch, os.listdir(self.path))} != {p.name for p in manifest.parts}:  # noqa: PTH208
            return False
        if manifest.version == 1:
            return self._has_every_row() if is_folder else manifest.notes.get("sha256") == file_digest(self.path)
        header = csv_header(manifest.schema)
        whole = len(header) + sum(part.size or 0 for part in manifest.parts)
        if not is_folder and (self.path.stat().st_size != whole or read_bytes(self.path, 0, len(header)) != header):
            return False
        places = self.places()
        return all(is_part_intact(part, *places[part.name], manifest.written) for part in manifest.parts)

    def _has_every_row(self) -> bool:
        try:
            return sum(map(len, self.batches(["start"]))) == self.manifest.rows
        except FileError:
            return False


def read_bytes(path: Path, offset: int, size: int | None) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def is_part_intact(part: Part, path: Path, offset: int, written: int) -> bool:
    if not path.is_file() or (not offset and part.size not in (None, path.stat().st_size)):
        return False
    return path.stat().st_mtime_ns <= written or zlib.crc32(read_bytes(path, offset, part.size)) == part.crc


def check_comparable(tables: Sequence[SavedTable]) -> None:
    """A carrier offset is from a capture's centre and in its samples, so it means one thing only at one tuning."""
    first, rates, centres = tables[0], set[float](), set[float]()
    for table in tables:
        manifest, (own_rates, own_centres) = table.manifest, table.manifest.tunings
        if manifest.notes.get("mixed_tunings") or max(len(own_rates), len(own_centres)) > 1:
            raise FileError(table.path, "mixes rates or centre frequencies. Train on the captures, which converts them")
        rates, centres = rates | own_rates, centres | own_centres
        if max(len(rates), len(centres)) > 1:
            problem = f"has another rate or centre frequency than {first.path}, so their carrier offsets differ"
            raise FileError(table.path, f"{problem}. Train on the captures, which converts them")
        if _making(manifest) != _making(first.manifest):
            raise FileError(table.path, f"was cut or computed unlike {first.path}. Extract them as one table")


def _making(manifest: Manifest) -> tuple[object, ...]:
    settings = [manifest.request.get(name) for name in ("features", "ignore", "model", *get_type_hints(Settings))]
    cutting = Cutting.from_dict(manifest.cutting)
    kinds = [replace(kind, typical=()) for kind in cutting.kinds]
    return settings, kinds, cutting.plain, manifest.notes.get("learned")


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as failure:
        raise read_error(path, failure) from None


def is_table(name: object) -> bool:
    """Whether a path is meant as a saved table, and not as captures."""
    if not isinstance(name, str | os.PathLike):
        return False
    path = Path(name)
    if path.suffix.lower() in (".parquet", PARTIAL_SUFFIX) or (path / MANIFEST).is_file():
        return True
    if not (is_csv(path) and path.is_file()):
        return False
    with parsing(path, "table"):
        return read_bytes(path, 0, 64).replace(b'"', b"").startswith(b"file,start,length,status")


def open_table(name: PathName) -> SavedTable:
    path = Path(name).resolve() if Path(name).is_symlink() else Path(name)
    is_partial = path.suffix == PARTIAL_SUFFIX and path.exists()
    if is_partial or (not path.exists() and Path(f"{path}{PARTIAL_SUFFIX}").exists()):
        raise FileError(path, "is not finished. Run the command that began it again")
    if not path.exists():
        raise FileError(path, "does not exist. Check the path")
    manifest = read_manifest(manifest_path(path))
    if manifest is None:
        missing = manifest_path(path).name
        raise FileError(path, f"lacks {missing}, which says how it was made. Keep the two together, or extract again")
    return SavedTable(path, manifest)
