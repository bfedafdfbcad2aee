"""Puts a new revision of a table in place in one step, so that a reader sees all of it or none."""

import ctypes
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gpufp.storage import atomic_write
from gpufp.tables.format_1 import LEARNED
from gpufp.tables.manifest import Manifest
from gpufp.tables.manifest_file import MANIFEST, is_csv, manifest_path, write_manifest
from gpufp.tables.parts import PART_NAME, csv_header
from gpufp.tables.saved import read_bytes

_ROWS, _MANIFEST, _ASIDE = WORK_FILES = "_next", "_next.json", "_earlier"
_WORKING_FOLDER, _EXCHANGE = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE.


def publish(manifest: Manifest, places: Mapping[str, tuple[Path, int]], partial: Path, table: Path) -> Manifest:
    """Builds the revision in `partial`, and then puts it at `table`. Gives its manifest as stored."""
    rows = partial / _ROWS
    if is_csv(table):
        with atomic_write(rows) as temporary, temporary.open("wb") as file:
            file.write(csv_header(manifest.schema))
            file.writelines(read_bytes(*places[part.name], part.size) for part in manifest.parts)
        files = [rows]
    else:
        rows.mkdir()
        others = [entry for entry in table.iterdir() if not _is_stored(entry.name)] if manifest.base else []
        files = [places[part.name][0] for part in manifest.parts]
        for path in files + others:
            _link(path, rows / path.name)
    manifest = replace(manifest, written=max(path.stat().st_mtime_ns for path in files))
    write_manifest(partial / _MANIFEST if is_csv(table) else rows / MANIFEST, manifest)

    if not (table.exists() and (table.is_dir() or rows.is_dir())):
        rows.replace(table)
    elif not _exchanged(rows, table):
        table.rename(partial / _ASIDE)
        rows.rename(table)
    recover(partial, table)
    return manifest


def recover(partial: Path, table: Path) -> None:
    """Finishes or undoes a `publish`, wherever it stopped."""
    if (partial / _ASIDE).exists() and not table.exists():
        (partial / _ASIDE).rename(table)
    if (partial / _MANIFEST).exists() and not (partial / _ROWS).is_file():
        (partial / _MANIFEST).replace(manifest_path(table))
    for path in (partial / _MANIFEST, partial / _ROWS, partial / _ASIDE):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def _is_stored(name: str) -> bool:
    return name in (MANIFEST, LEARNED) or bool(PART_NAME.fullmatch(name))


def _link(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True)
        return
    try:
        target.hardlink_to(source)
    except OSError:
        # FAT and some network file systems have no links.
        shutil.copy2(source, target)


def _exchanged(one: Path, other: Path) -> bool:
    """A folder cannot replace another, but Linux can swap the two. Elsewhere the table is absent for an instant."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(swap and not swap(_WORKING_FOLDER, os.fsencode(one), _WORKING_FOLDER, os.fsencode(other), _EXCHANGE))
