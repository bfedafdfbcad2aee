"""What a stored table says of itself: the job that made it, how far each input has been read, and its parts."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from gpufp.tables.columns import schema_of


class Entry(NamedTuple):
    """How far one input has been gone through."""

    path: str
    """Where it really lies, so that another spelling of its name is the same input."""
    stamp: list[int] | None = None
    """The sizes and times of change of its files. None if it has never opened."""
    other_files: list[str] | None = None
    """Those that it is read from, if that is not `path` alone."""
    labels: str = ""
    """A digest."""
    samples: int = 0
    sample_rate: float | None = None
    centres: list[float] | None = None
    done: int = 0
    """Every row that starts before this sample is stored, or waits for its verdict."""
    final: int = 0
    """Rows that start before this sample do not change if the input grows."""
    outline: str | None = None
    """A digest of its metadata and of the two ends of its `samples`."""
    checksum: int | None = None
    """Of the first `summed` samples."""
    summed: int = 0
    failure: str | None = None
    why_empty: str | None = None

    @property
    def is_done(self) -> bool:
        return self.done >= self.samples


class Part(NamedTuple):
    """Some rows: a Parquet file, or a run of a CSV file's lines."""

    name: str
    rows: int
    size: int | None
    crc: int | None
    last_starts: dict[str, int]
    """For each input that has rows here."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    request: dict[str, Any]
    """The command and the settings that it was given."""
    cutting: dict[str, Any]
    columns: list[str] = field(default_factory=list)
    """The names of the features."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What the command chose, learned or found, in its own terms."""
    idle_labels: list[str] = field(default_factory=list)
    """What all the first inputs' annotations said, such as "burst", which therefore yields to folders' names."""
    inputs: dict[str, Entry] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)
    statuses: dict[str, int] = field(default_factory=dict)
    emitters: dict[str, int] = field(default_factory=dict)
    receiver: dict[str, Any] | None = None
    """Where `identify` left the receiver's shift and the newcomers."""
    waiting: str | None = None
    """Rows that have no verdict yet, packed."""
    unsure: list[str] = field(default_factory=list)
    """Settings of which format 1 does not say whether they were given or were defaults."""
    serial: int = 0
    """The number of the next part."""
    revision: str = ""
    base: str | None = None
    """The revision that this one adds to."""
    written: int = 0
    """The latest time of change of the table's files, which need no checking while that holds."""
    version: int = 2

    @property
    def command(self) -> str:
        return self.request["command"]

    @property
    def schema(self) -> pa.Schema:
        return schema_of(self.command, self.columns)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def failures(self) -> dict[str, str]:
        return {name: entry.failure for name, entry in self.inputs.items() if entry.failure}

    @property
    def empty(self) -> list[str]:
        """Inputs that were read and gave no rows."""
        heard = set().union(*(part.last_starts for part in self.parts))
        silent = (name for name, entry in self.inputs.items() if name not in heard and not entry.failure)
        # A sample of the bursts passes over some inputs.
        return [name for name in silent if self.inputs[name].why_empty or not self.request.get("max_bursts")]

    @property
    def tunings(self) -> tuple[set[float], set[float]]:
        """The known sample rates and centre frequencies of the inputs that gave rows."""
        heard = [self.inputs[name] for part in self.parts for name in part.last_starts]
        rates = {float(f"{rate:.7g}") for rate in {entry.sample_rate for entry in heard} if rate}
        return rates, {centre for entry in heard for centre in entry.centres or ()}

    def difference(self, request: dict[str, Any], given: Collection[str] = ()) -> str | None:
        """How the stored job differs from one with this `request`, in words. The user named the settings `given`."""
        for name in request | self.request:
            then, now = self.request.get(name), request.get(name)
            if then != now and (name in given or name not in self.unsure):
                values = " ({}, not {})".format(*("the default" if value is None else value for value in (then, now)))
                whole = {"model": "another model", "labels": "other --labels"}
                return whole.get(name, f"another {name.replace('_', ' ')}{values}")
        return None

    def describe(self) -> dict[str, Any]:
        """For people, as JSON values."""
        settings = {name: value for name, value in self.request.items() if name != "command" and value is not None}
        facts = {"format": f"gpufp table {self.version}", "command": self.command, "rows": self.rows}
        facts |= {"inputs": len(self.inputs), "failed": len(self.failures), "empty": len(self.empty)}
        return facts | {"statuses": self.statuses, "emitters": self.emitters, "columns": self.columns} | settings
