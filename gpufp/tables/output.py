"""A job's output on disk. New parts gather in `OUT.partial`, and `OUT` changes only when they are published.

The manifest in `OUT.partial` is the checkpoint. It lists the parts of the next revision, old and new alike, so a run
that was stopped and a table that is to grow are continued in the same way.
"""

import fcntl
import json
import os
import secrets
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, starmap, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.storage import TEMPORARY_SUFFIX, atomic_write, writable_path, write_error
from gpufp.tables.columns import numbers, whole_numbers
from gpufp.tables.format_1 import LEARNED
from gpufp.tables.manifest import Entry, Manifest, Part
from gpufp.tables.manifest_file import MANIFEST, PARTIAL_SUFFIX, is_csv, manifest_path, read_manifest, write_manifest
from gpufp.tables.parts import PART_NAME, Counted, decode, encode, files_in, part_name
from gpufp.tables.publishing import WORK_FILES, publish, recover
from gpufp.tables.saved import SavedTable, is_part_intact, read_bytes

_LOCK = "_lock"
_SMALL_BYTES, _MOST_SMALL_PARTS = 1 << 20, 32
REPLACE = "Name another output, or replace it with --overwrite"


class Update(NamedTuple):
    """A step of a job, which a table takes whole or not at all."""

    entries: Mapping[str, Entry | None]
    """None forgets an input."""
    stored: Counted | None = None
    state: Callable[[], dict[str, Any]] | None = None
    """Gives other fields of the manifest. Only the last before a checkpoint is called."""
    removed: Sequence[Counted] = ()


def _check_holds_only_ours(folder: Path) -> None:
    for name in (entry.name for entry in folder.iterdir()):
        is_ours = name in (MANIFEST, LEARNED, _LOCK, *WORK_FILES) or name.endswith(TEMPORARY_SUFFIX)
        if not (is_ours or PART_NAME.fullmatch(name)):
            raise FileError(folder, f"is a folder that holds {name}, which gpufp will not delete. Name another output")


class Output:
    """One job's claim on an output. `request` and `given` are as for `Manifest.difference`."""

    def __init__(self, path: Path, request: dict[str, Any], given: Collection[str], overwrite: bool) -> None:
        if str(path) == "-":
            raise UsageError("only extract and identify print their rows; give -o a name")
        self.path, self.given, self.overwrite = writable_path(path), given, overwrite
        # As it will read back, so that the two compare equal.
        self.request = json.loads(json.dumps(request, default=np.generic.item))
        self.partial = self.path.with_name(self.path.name + PARTIAL_SUFFIX)
        self.table: SavedTable | None = None
        """What is published, unless it is to be replaced."""
        self.manifest: Manifest | None = None
        """As far as the job has come. None if it has yet to begin."""
        self._updates: list[Update] = []
        self._serials: Iterator[int] | None = None
        self._other_job: FileError | None = None

    @contextmanager
    def claimed(self) -> Iterator["Output"]:
        """Holds the lock, and takes up what earlier runs of this job left."""
        try:
            self.partial.mkdir(parents=True, exist_ok=True)
            _check_holds_only_ours(self.partial)
            with (self.partial / _LOCK).open("a") as lock:
                self._take(lock.fileno())
                try:
                    recover(self.partial, self.path)
                    self.table = self._published()
                    self.manifest = self._staged() or (self.table.manifest if self.table else None)
                    yield self
                finally:
                    if not (self.partial / MANIFEST).exists():
                        self._remove_partial()
        except BrokenPipeError:
            raise
        except OSError as failure:
            raise write_error(self.path, failure) from None

    def _take(self, lock: int) -> None:
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that finishes takes the locked file away.
            if os.path.samestat(os.fstat(lock), (self.partial / _LOCK).stat()):
                return
        raise FileError(self.path, "is being written by another run. Wait for it, or name another output")

    def _remove_partial(self) -> None:
        with suppress(OSError):
            recover(self.partial, self.path)
            self._sweep()
            (self.partial / _LOCK).unlink()
            self.partial.rmdir()

    def _published(self) -> SavedTable | None:
        path = self.path
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return None
        if self.overwrite:
            if path.is_dir():
                _check_holds_only_ours(path)
            return None
        manifest = read_manifest(manifest_path(path))
        if manifest is None:
            raise FileError(path, f"already exists. {REPLACE}")
        if change := manifest.difference(self.request, self.given):
            raise FileError(path, f"holds the result of a job with {change}. {REPLACE}")
        if not (table := SavedTable(path, manifest)).is_intact():
            raise FileError(path, f"has been changed or damaged since it was written. {REPLACE}")
        return table

    def _staged(self) -> Manifest | None:
        """The checkpoint, if it is of this job and adds to what is published now."""
        try:
            staged = read_manifest(self.partial / MANIFEST)
        except FileError:
            if self.overwrite:
                return None
            raise
        if staged and (change := staged.difference(self.request, self.given)):
            if not self.overwrite:
                problem = f"holds an unfinished job with {change}. Run that again, or start afresh with --overwrite"
                self._other_job = FileError(self.partial, problem)
            if self._other_job and not self.table:
                raise self._other_job
            return None
        if staged is None or staged.base != (self.table and self.table.manifest.revision):
            return None
        published = self.table.places() if self.table else {}
        own = [part for part in staged.parts if part.name not in published]
        if all(is_part_intact(part, self.partial / part.name, 0, 1 << 63) for part in own):
            return staged
        warnings.warn(f"{self.partial}: has lost some rows, so its work is done again", GpufpWarning, stacklevel=2)
        return None

    @property
    def has_news(self) -> bool:
        """Whether anything waits to be published."""
        return bool(self._updates) or self.table is None or self.manifest is not self.table.manifest

    def begin(self, first: Manifest | None = None) -> None:
        """Starts the next revision, if that has not been done. `first` is for a job that has nothing to add to."""
        if self._other_job:
            raise self._other_job
        if self._serials:
            return
        manifest = replace(first, request=self.request) if first else self.manifest
        assert manifest is not None
        is_published = self.table is not None and manifest is self.table.manifest
        if first or is_published:
            self._sweep()
        self._serials = count(manifest.serial)
        upgraded = self._upgraded(manifest, is_published) if manifest.version == 1 else manifest
        base = manifest.revision if is_published else manifest.base
        self.manifest = replace(upgraded, revision=secrets.token_hex(8), base=base)

    def _upgraded(self, manifest: Manifest, is_published: bool) -> Manifest:
        """Every part needs the new columns, since Parquet readers take them from the first."""
        old = SavedTable(self.path if is_published else self.partial, manifest)
        parts = [self.write(rows, self.next_name()).part for rows in old.batches() if len(rows)]
        notes = {name: note for name, note in manifest.notes.items() if name != "sha256"}
        return replace(manifest, parts=parts, notes=notes, version=Manifest.version)

    def next_name(self, replaced: Part | None = None) -> str:
        assert self._serials is not None
        serial = next(self._serials)
        return part_name(int(replaced.name.split("-")[1]) if replaced else serial, serial, is_csv(self.path))

    def write(self, rows: pa.Table, name: str) -> Counted:
        """Stores a part, from any thread. It counts once it is given to `add`."""
        part, contents = encode(rows, name)
        with atomic_write(self.partial / name) as temporary:
            temporary.write_bytes(contents)
        return Counted.of(part, rows)

    def add(self, *updates: Update) -> None:
        self._updates += updates

    def _gathered(self) -> Manifest:
        """Takes in the updates. Ctrl-C can lose them here, but cannot count them twice."""
        assert self.manifest is not None and self._serials is not None
        manifest, updates, self._updates = self.manifest, self._updates, []
        inputs: dict[str, Any] = dict(manifest.inputs)
        parts = {part.name: part for part in manifest.parts}
        statuses, emitters, state = Counter(manifest.statuses), Counter(manifest.emitters), None
        for update in updates:
            inputs |= update.entries
            state = update.state or state
            for part, *counts in update.removed:
                del parts[part.name]
                statuses, emitters = statuses - Counter(counts[0]), emitters - Counter(counts[1])
            if stored := update.stored:
                parts[stored.part.name] = stored.part
                statuses.update(stored.statuses)
                emitters.update(stored.emitters)
        self.manifest = replace(
            manifest,
            inputs={name: entry for name, entry in inputs.items() if entry is not None},
            parts=sorted(parts.values()),
            statuses=dict(sorted(statuses.items())),
            emitters=dict(sorted(emitters.items())),
            serial=next(self._serials),
            **state() if state else {},
        )
        return self.manifest

    def checkpoint(self) -> None:
        if self._serials:
            write_manifest(self.partial / MANIFEST, self._gathered())

    def _places(self, manifest: Manifest) -> dict[str, tuple[Path, int]]:
        staged = {part.name: (self.partial / part.name, 0) for part in manifest.parts}
        return staged | self.table.places() if self.table else staged

    def _rows_of(self, manifest: Manifest, parts: Iterable[Part]) -> Iterator[tuple[Part, pa.Table]]:
        places = self._places(manifest)
        return ((part, decode(read_bytes(*places[part.name], part.size), part.name, manifest.schema)) for part in parts)

    def without(self, starts: Mapping[str, int]) -> Iterator[Update]:
        """The updates that take out these inputs' rows from these samples on."""

        def is_touched(part: Part) -> bool:
            return any(part.last_starts[name] >= starts[name] for name in starts.keys() & part.last_starts.keys())

        for part, rows in self._rows_of(now := self._gathered(), filter(is_touched, now.parts)) if starts else ():
            names, files = files_in(rows)
            stays = whole_numbers(rows["start"]) < np.array([starts.get(name, 1 << 62) for name in names])[files]
            kept = self.write(rows.take(numbers(np.flatnonzero(stays))), self.next_name(part)) if stays.any() else None
            yield Update({}, kept, removed=[Counted.of(part, rows)])

    def _compacted(self, manifest: Manifest) -> Manifest:
        """A table that grows a little at a time must not become a part for each step. An empty one has one part."""
        small = [*takewhile(lambda part: (part.size or 0) < _SMALL_BYTES, reversed(manifest.parts))][::-1]
        if manifest.parts and not (manifest.base and len(small) > _MOST_SMALL_PARTS):
            return manifest
        old = [*self._rows_of(manifest, small)]
        rows = pa.concat_tables([manifest.schema.empty_table(), *(rows for _, rows in old)])
        self.add(Update({}, self.write(rows, self.next_name(*small[:1])), removed=[*starmap(Counted.of, old)]))
        return self._gathered()

    def publish(self) -> Manifest:
        if self.table and not self.has_news:
            return self.table.manifest
        self.begin()
        manifest = self._compacted(self._gathered())
        if self.table is None and self.path.is_dir():
            _check_holds_only_ours(self.path)
        if self.table and self.table.manifest.parts == manifest.parts:
            write_manifest(manifest_path(self.path), manifest)
        else:
            manifest = publish(manifest, self._places(manifest), self.partial, self.path)
        self._serials, self.table, self.manifest = None, SavedTable(self.path, manifest), manifest
        self._sweep()
        return manifest

    def _sweep(self) -> None:
        """The checkpoint goes first, so that it never lists a part that has gone."""
        for entry in sorted(self.partial.iterdir(), key=lambda entry: entry.name != MANIFEST):
            if entry.name != _LOCK:
                entry.unlink()
