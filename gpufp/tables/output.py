"""A job's output on disk. Parts gather in `OUT.partial`, and `OUT` appears only when the last of them is there."""

import fcntl
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpufp.captures import write_csv
from gpufp.errors import FileError
from gpufp.storage import TEMPORARY_SUFFIX, atomic_write, writable_path, write_error
from gpufp.tables.manifest import (
    MANIFEST,
    PARTIAL_SUFFIX,
    difference,
    file_digest,
    is_csv,
    manifest_path,
    read_manifest,
    write_manifest,
)
from gpufp.tables.parts import FOOTER_KEY, Part, Position

LEARNED = "_learned.gpufp"
_LOCK = "_lock"
_PART = re.compile(r"part-\d+-\d+\.parquet")


def _part_name(begin: Position) -> str:
    """Names sort as the rows do."""
    return f"part-{begin.input:09}-{begin.sample:016}.parquet"


def _is_ours(name: str) -> bool:
    return name in (MANIFEST, LEARNED, _LOCK) or bool(_PART.fullmatch(name)) or name.endswith(TEMPORARY_SUFFIX)


def _check_holds_only_ours(folder: Path) -> None:
    if stranger := next((entry.name for entry in folder.iterdir() if not _is_ours(entry.name)), None):
        raise FileError(folder, f"is a folder that holds {stranger}, which gpufp will not delete. Name another output")


class Output:
    """One job's claim on an output. `job` holds the "request" and "inputs" that tell it from other jobs."""

    def __init__(self, path: Path, job: dict[str, Any], overwrite: bool) -> None:
        # As it will read back, so that the two compare equal.
        self.job = json.loads(json.dumps(job))
        self.path, self.overwrite = writable_path(path), overwrite
        self.partial = self.path.with_name(self.path.name + PARTIAL_SUFFIX)
        self.manifest: dict[str, Any] | None = None

    def finished(self) -> dict[str, Any] | None:
        """The manifest, if this job's whole result is already there and is to be kept."""
        path = self.path
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return None
        if self.overwrite:
            if path.is_dir():
                _check_holds_only_ours(path)
            return None
        stored = read_manifest(manifest_path(path))
        if stored is None:
            problem = "already exists"
        elif change := difference(stored, self.job):
            problem = f"holds the result of a job with {change}"
        elif not self._is_intact(stored):
            problem = "has been changed since it was written"
        else:
            return stored
        raise FileError(path, f"{problem}. Name another output, or replace it with --overwrite")

    def _is_intact(self, stored: dict[str, Any]) -> bool:
        if self.path.is_dir():
            return "result" in stored and all((self.path / name).exists() for name in stored["result"]["parts"])
        return stored.get("sha256") == file_digest(self.path)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the lock, with `manifest` set if an earlier run of this job is to be continued."""
        try:
            self.partial.mkdir(parents=True, exist_ok=True)
            _check_holds_only_ours(self.partial)
            with (self.partial / _LOCK).open("a") as lock:
                self._take(lock.fileno())
                try:
                    self._adopt()
                    yield
                finally:
                    self._remove_if_unused(lock.fileno())
        except OSError as failure:
            raise write_error(self.path, failure) from None

    def _holds(self, lock: int) -> bool:
        """Whether the locked file is still the one in the folder, which a run that finishes takes away."""
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(lock), (self.partial / _LOCK).stat())
        return False

    def _take(self, lock: int) -> None:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._holds(lock):
                return
        raise FileError(self.path, "is being written by another run. Wait for it, or name another output")

    def _remove_if_unused(self, lock: int) -> None:
        if self._holds(lock) and not any(_PART.fullmatch(entry.name) for entry in self.partial.iterdir()):
            shutil.rmtree(self.partial, ignore_errors=True)

    def _adopt(self) -> None:
        stored = read_manifest(self.partial / MANIFEST)
        change = difference(stored, self.job) if stored else None
        if change and not self.overwrite:
            raise FileError(
                self.partial, f"holds an unfinished job with {change}. Run that again, or start afresh with --overwrite"
            )
        self.manifest = None if change else stored
        # The manifest goes first, so that no old part can outlive it and pass for a new one.
        for entry in sorted(self.partial.iterdir(), key=lambda entry: entry.name != MANIFEST):
            if entry.name != _LOCK and (self.manifest is None or entry.name.endswith(TEMPORARY_SUFFIX)):
                entry.unlink()

    def begin(self, settled: dict[str, Any]) -> None:
        """Record the job, with the settings that were chosen for it."""
        self.manifest = self.job | settled
        write_manifest(self.partial / MANIFEST, self.manifest)

    def _chain(self) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """The name, rows and footer of each part, from the first up to any that is missing."""
        name = _part_name(Position(0, 0))
        with suppress(FileNotFoundError, pa.ArrowInvalid):
            while True:
                metadata = pq.read_metadata(self.partial / name)
                footer = json.loads(metadata.metadata[FOOTER_KEY])
                yield name, metadata.num_rows, footer
                name = _part_name(Position(*footer["end"]))

    def resume(self) -> Position:
        """Where the stored rows end. Parts beyond a gap are dropped, since the batches may now fall elsewhere."""
        assert self.manifest is not None
        if "result" in self.manifest:
            return Position(len(self.job["inputs"]), 0)
        ends = {name: Position(*footer["end"]) for name, _, footer in self._chain()}
        for entry in self.partial.iterdir():
            if _PART.fullmatch(entry.name) and entry.name not in ends:
                entry.unlink()
        return max(ends.values(), default=Position(0, 0))

    def store(self, part: Part) -> Part:
        with atomic_write(self.partial / _part_name(part.begin)) as temporary:
            temporary.write_bytes(part.contents)
        return part._replace(contents=b"")

    def _result(self, inputs: list[str], unopened: list[tuple[str, str]]) -> dict[str, Any]:
        parts, rows, failures, with_rows, end = [], 0, dict(unopened), set(), Position(0, 0)
        counts: dict[str, Counter[str]] = {"status": Counter(), "emitter": Counter()}
        for name, count, footer in self._chain():
            parts += [name] * bool(count)
            rows, end = rows + count, Position(*footer["end"])
            failures |= dict(footer["failures"])
            with_rows.update(footer["inputs"])
            for column, counted in footer["counts"].items():
                counts[column].update(counted)
        if end.input < len(inputs):
            raise FileError(self.partial, "has lost some parts. Run the same command again to make them anew")
        empty = [name for number, name in enumerate(inputs) if number not in with_rows and name not in failures]
        # A table of no rows keeps one part, which gives its columns.
        parts = parts or [_part_name(Position(0, 0))]
        return {"parts": parts, "rows": rows, "counts": counts, "failures": [*failures.items()], "empty": empty}

    def finish(self, inputs: list[str], unopened: list[tuple[str, str]]) -> dict[str, Any]:
        """Put the whole table in place, and give its manifest. A run that is killed in here can still be continued."""
        assert self.manifest is not None
        if "result" not in self.manifest:
            self.begin(self.manifest | {"result": self._result(inputs, unopened)})
        manifest, parts = self.manifest, self.manifest["result"]["parts"]
        if is_csv(self.path):
            self._write_csv(manifest, parts)
            (self.partial / MANIFEST).unlink()
            shutil.rmtree(self.partial, ignore_errors=True)
            return manifest
        for name in {entry.name for entry in self.partial.glob("part-*")} - set(parts):
            (self.partial / name).unlink()
        with self._replacing():
            self.partial.rename(self.path)
        (self.path / _LOCK).unlink()
        return manifest

    def _write_csv(self, manifest: dict[str, Any], parts: list[str]) -> None:
        with self._replacing(), atomic_write(self.path) as temporary:
            with temporary.open("wb") as stream:
                write_csv(stream, (pq.read_table(self.partial / name) for name in parts))
            write_manifest(manifest_path(self.path), manifest | {"sha256": file_digest(temporary)})

    @contextmanager
    def _replacing(self) -> Iterator[None]:
        """An earlier result stays until the new one has taken its place."""
        self.finished()
        earlier = self.path.with_name(f".{self.path.name}.replaced{TEMPORARY_SUFFIX}")
        # A file takes another's place in one step, but a folder must step aside first.
        if self.path.is_dir() or (self.path.exists() and not is_csv(self.path)):
            _remove(earlier)
            self.path.rename(earlier)
        yield
        _remove(earlier)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
