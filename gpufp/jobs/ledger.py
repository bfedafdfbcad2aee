"""What a job has yet to do of its files: those that are new, have grown, have changed, or failed last time."""

# Paths stay strings here, because pathlib would take most of the time for 100,000 files.
# ruff: noqa: PTH110, PTH116, PTH118, PTH120

import os
import time
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from gpufp.dataset import Cutting, Dataset, Failure, Input, Options, Source, survey, why_empty
from gpufp.errors import FileError, GpufpWarning
from gpufp.jobs.checksums import checksum, outline
from gpufp.tables.format_1 import labels_digest
from gpufp.tables.manifest import Entry
from gpufp.tables.output import REPLACE
from gpufp.tables.saved import SavedTable

QUIET_SECONDS = 1.5
"""A followed file counts as whole once it has not changed for this long."""
# Of a larger file that has grown, only the two ends of what was there are compared.
_MOST_REREAD_BYTES = 256 << 20
# Times of change are coarse, so a file that was written this close to its opening may change again under one stamp.
_TICK_NS = 20_000_000


class Pending(NamedTuple):
    """An input that is to be gone through from sample `start`."""

    input: Input
    start: int
    entry: Entry | None
    """None for a stream."""
    is_growing: bool


@dataclass
class Plan:
    pending: list[Pending] = field(default_factory=list)
    entries: dict[str, Entry | None] = field(default_factory=dict)
    """Those that change before the work begins. None forgets an input."""
    retracted: dict[str, int] = field(default_factory=dict)
    """For each input, the sample from which its stored rows no longer hold."""
    can_wait: bool = False
    """Whether the verdicts on the last rows can wait for the next round's rows, which are at hand."""

    @property
    def samples(self) -> int:
        return sum(each.input.samples - each.start for each in self.pending)


def _stamp(paths: Iterable[str]) -> list[int]:
    stamp: list[int] = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            stamp += status.st_size, status.st_mtime_ns
    return stamp


def _files(source: Source, entry: Entry | None) -> list[str]:
    """Those that a source is read from, as far as is known without opening it."""
    path = os.fspath(source.path)
    if entry and entry.other_files is not None:
        return [os.path.join(os.path.dirname(path), name) for name in entry.other_files]
    return [path, path.removesuffix("meta") + "data"] if path.endswith(".sigmf-meta") else [path]


def _labels(source: Source) -> str:
    rows = [(*row[:4], *filter(None, row[4:])) for row in source.labels]
    return labels_digest(source.folder_label, sha256(repr(rows).encode()).hexdigest()[:16] if rows else None)


class Ledger:
    """`entries` are the job's own, and follow its work. Their paths are from the folder `home`.

    Where rows cannot be `retracted`, as those that have been printed, a file that has grown goes on from its old end.
    """

    def __init__(self, entries: dict[str, Entry], home: Path, follows: bool, *, can_retract: bool) -> None:
        self.entries, self.home, self.follows, self.can_retract = entries, os.path.realpath(home), follows, can_retract
        self._from_home = lru_cache(4096)(lambda folder: os.path.relpath(os.path.realpath(folder), self.home))
        self._growing: dict[str, tuple[list[int], float]] = {}
        """The stamp of each followed file that is being written, and when it was first seen."""
        self._was_growing: dict[str, int] = {}
        """The length of each at the look before."""
        self._tried: dict[str, list[int]] = {}
        self._listed: dict[str, Source] = {}
        self._names: dict[str, str] | None = None
        """Of the entries, by their paths."""
        self._opened_at = 0

    def path_of(self, source: Source) -> str:
        folder, name = os.path.split(source.path)
        return os.path.join(self._from_home(folder), name) + (f"#{source.member}" if source.member else "")

    def _exists(self, path: str) -> bool:
        return any(os.path.exists(os.path.join(self.home, name)) for name in (path, path.rpartition("#")[0] or path))

    def _named_as_before(self, source: Source) -> Source:
        """Another spelling of a path is the same input, and the same spelling from another folder is not."""
        if source.capture is not None or not self.entries:
            return source
        if self._names is None:
            # Format 1 has only the names.
            self._names = {e.path or self.path_of(Source(n, Path(n).absolute())): n for n, e in self.entries.items()}
        name = self._names.get(path := self.path_of(source), source.name)
        if (entry := self.entries.get(name)) and entry.path not in ("", path) and self._exists(entry.path):
            name = os.path.normpath(os.path.join(self.home, path))
        return source if name == source.name else replace(source, name=name)

    def _state(self, source: Source) -> tuple[Entry | None, list[int]]:
        entry = self.entries.get(source.name)
        return entry, [] if source.capture is not None else _stamp(_files(source, entry))

    def _is_growing(self, name: str, stamp: list[int]) -> bool:
        seen, since = self._growing.get(name, (None, 0.0))
        since = since if seen == stamp else time.monotonic()
        age = max(time.monotonic() - since, time.time() - max(stamp[1::2], default=0) / 1e9)
        if age < QUIET_SECONDS:
            self._growing[name] = stamp, since
        else:
            self._growing.pop(name, None)
        return age < QUIET_SECONDS

    def look(self, sources: Sequence[Source], options: Options, cutting: Cutting) -> tuple[list[Input], list[Failure]]:
        """Opens the sources that may have news. The others cost a look at their sizes and times."""
        self._listed, self._names = {}, None
        self._was_growing = {name: self.entries[name].samples for name in self._growing if name in self.entries}
        whole, growing = [], []
        for source in sources:
            entry, stamp = self._state(source)
            if not (entry and entry.stamp == stamp) and (named := self._named_as_before(source)) is not source:
                source, (entry, stamp) = named, self._state(named)
            self._listed[name := source.name] = source
            if entry and entry.failure:
                if self._tried.get(name) == stamp:
                    continue
            elif entry and stamp and entry.stamp == stamp and entry.is_done and entry.labels == _labels(source):
                continue
            if self.follows and self._is_growing(name, stamp):
                growing.append(source)
            else:
                whole.append(source)
                self._tried[name] = stamp
        self._opened_at = time.time_ns()
        inputs, failures = survey(whole, options, cutting)
        if growing:
            # What is wrong with a file that is half written is said if it still is when the file is whole.
            with warnings.catch_warnings(action="ignore", category=GpufpWarning):
                inputs += survey(growing, options, cutting)[0]
        return inputs, failures

    def plan(self, inputs: Sequence[Input], failures: Sequence[Failure], cutting: Cutting) -> Plan:
        """For what `look` gave."""
        plan, gone = Plan(), {name: entry for name, entry in self.entries.items() if name not in self._listed}
        for name, entry in gone.items():
            if entry.failure and (entry.stamp or entry.done):
                plan.entries[name] = entry._replace(failure=None)
            elif entry.failure:
                plan.entries[name], plan.retracted[name] = None, 0
        for name, message in failures:
            entry = self.entries.get(name) or Entry(self.path_of(self._listed[name]))
            plan.entries[name] = entry._replace(failure=message)
        by_stamp = {tuple(entry.stamp[:2]): name for name, entry in gone.items() if entry.stamp and entry.path}
        for item in inputs:
            name, old = item.source.name, self.entries.get(item.source.name)
            entry = self.fresh(item, cutting)
            if name in self._growing and old and max(old.final, entry.final) < old.done <= entry.samples:
                # It seemed whole. Its last rows stay until they can all be made again.
                continue
            entry = self._continued(item, entry, old, plan.retracted)
            former = None if old else by_stamp.pop(tuple(item.stamp[:2]), None)
            if former and not self._exists(gone[former].path) and self._holds(item, gone[former], is_thorough=True):
                # It was renamed. Its name and folder may give it another time and label.
                plan.entries[former], plan.retracted[former] = None, 0
            plan.entries[name], is_growing = entry, name in self._growing
            has_news = not is_growing or (entry.samples > max(2 * cutting.segment, self._was_growing.get(name, 0)))
            if has_news and not entry.is_done:
                plan.pending.append(Pending(item, entry.done, entry, is_growing))
        plan.entries = {name: entry for name, entry in plan.entries.items() if entry != self.entries.get(name)}
        for name, changed in plan.entries.items():
            if changed is None:
                del self.entries[name]
            else:
                self.entries[name] = changed
        return plan

    def fresh(self, item: Input, cutting: Cutting) -> Entry:
        source, stamp = item.source, list(item.stamp)
        if self._opened_at and self._opened_at - _TICK_NS < max(stamp[1::2], default=0) < time.time_ns() + _TICK_NS:
            stamp.append(0)
        others = None
        if source.capture is None and (len(item.stamp) != 2 or source.name.endswith(os.sep)):
            # A folder of files gains new ones, which only opening it shows.
            files = () if source.name.endswith(os.sep) else item.capture().files
            others = [os.path.relpath(file, source.path.parent) for file in files]
        path = self.path_of(source) if source.capture is None else ""
        # A file of two segments is one burst, and has its folder for a recording.
        final = item.samples - cutting.reach(item)[1] if item.samples > 2 * cutting.segment else 0
        centres = [float(centre) for centre in item.centres if centre is not None]
        entry = Entry(path, stamp, others, _labels(source), item.samples, item.sample_rate, centres or None)
        # Reading a few annotated spans again costs less than summing the whole file.
        entry = entry._replace(checksum=None if cutting.cut == "annotations" else 0)
        return entry._replace(final=max(final, 0), why_empty=None if item.samples else why_empty(item, cutting))

    def _continued(self, item: Input, fresh: Entry, old: Entry | None, retracted: dict[str, int]) -> Entry:
        """Keeps as much of the old work as still holds."""
        name = item.source.name
        if old is None:
            return fresh
        is_untouched = bool(item.stamp) and old.stamp == list(item.stamp)
        has_grown = item.samples > old.samples and not is_untouched
        is_large = old.summed * item.sample_type.sample_bytes > _MOST_REREAD_BYTES
        is_thorough = name not in self._was_growing and not (has_grown and is_large)
        if old.labels != fresh.labels or not (is_untouched or self._holds(item, old, is_thorough)):
            if old.done or old.checksum is None:
                retracted[name] = 0
            return fresh
        kept = fresh._replace(checksum=old.checksum, summed=old.summed, why_empty=old.why_empty)
        kept = kept._replace(final=max(fresh.final, old.final))
        if not has_grown:
            done = item.samples if old.is_done else old.done
            return kept._replace(done=done, outline=old.outline)
        with suppress(FileError):
            kept = kept._replace(outline=outline(item.capture(), item.samples))
        if self.can_retract and old.done > old.final:
            retracted[name] = old.final
            return kept._replace(done=retracted[name])
        return kept._replace(done=old.done)

    def _holds(self, item: Input, old: Entry, is_thorough: bool) -> bool:
        """Whether the input still begins with what it held."""
        if old.checksum is None or old.outline is None or item.samples < old.samples:
            return False
        with suppress(FileError):
            capture = item.capture()
            is_alike = outline(capture, old.samples) == old.outline
            return is_alike and (not is_thorough or checksum(capture, 0, old.summed) == old.checksum)
        return False


def whole_entries(dataset: Dataset, table: Path) -> dict[str, Entry]:
    """For a table that is made in one go, and does not grow."""
    ledger = Ledger({}, table.parent, False, can_retract=False)
    entries = {source.name: Entry(ledger.path_of(source)) for source in dataset.sources}
    entries |= {name: entries[name]._replace(failure=message) for name, message in dataset.failures}
    return entries | {i.source.name: ledger.fresh(i, dataset.cutting)._replace(done=i.samples) for i in dataset.inputs}


def check_same_inputs(table: SavedTable, entries: dict[str, Entry]) -> None:
    for name in entries | table.manifest.inputs:
        then, now = table.manifest.inputs.get(name), entries.get(name)
        if not (then and now) or (not then.failure and (then.stamp, then.labels) != (now.stamp, now.labels)):
            change = f"{name} as it was before it changed" if then and now else f"other inputs, such as {name}"
            raise FileError(table.path, f"holds the result of a job with {change}. {REPLACE}")
