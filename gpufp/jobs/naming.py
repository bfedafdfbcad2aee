"""Names, joins and drops the groups of a table from `cluster` or `identify`, to give a labels file."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpufp.captures import write_csv
from gpufp.captures.problems import listed, shown
from gpufp.captures.table_labels import CLUSTER
from gpufp.dataset import PathName
from gpufp.errors import FileError, UsageError
from gpufp.jobs.judge import STRANGER
from gpufp.models.labels import UNKNOWN
from gpufp.tables.heard import Group, Heard, group_names
from gpufp.tables.manifest_file import is_csv
from gpufp.tables.saved import SavedTable, is_table, open_table

_KEPT = ("start", "length", "group", "frequency", "bandwidth")


def _with_groups(table: PathName) -> SavedTable:
    saved = open_table(table)
    if saved.manifest.command == "extract":
        raise FileError(table, "holds features, and no groups. Give a table from gpufp cluster or gpufp identify")
    return saved


def groups_in(table: PathName) -> list[Group]:
    """The largest first. The bursts that are in no group come last, as "unknown"."""
    heard = Heard()
    for rows in _with_groups(table).batches():
        heard.add(rows)
    return sorted(
        heard.groups.values(), key=lambda group: (group.name == UNKNOWN, -group.bursts, len(group.name), group.name)
    )


def _meant(given: object, known: list[str], table: PathName) -> str:
    for name in (str(given), f"{CLUSTER}{given}", f"{STRANGER}{given}"):
        if name in known:
            return name
    raise FileError(table, f"has no group {shown(str(given))}. Its groups are {listed(known) or 'none'}")


def label(
    table: PathName,
    output: PathName,
    names: Mapping[str | int, str] | Iterable[tuple[str | int, str]] = (),
    *,
    drop: Iterable[str | int] = (),
    keep_others: bool = False,
    overwrite: bool = False,
) -> dict[str, int]:
    """Write a labels file from a table of `cluster` or `identify`, and give the bursts under each label.

    `names` gives each group its label; a number stands for that cluster or newcomer. Groups with one label are joined.
    The other groups are left out, unless there is `keep_others`, something to `drop`, or no name at all.

    >>> label("clusters.csv", "labels.csv", {0: "porch", 1: "garage", 3: "garage"})  # doctest: +SKIP
    {'garage': 57, 'porch': 40}
    """
    saved, path = _with_groups(table), Path(output)
    if not is_csv(path):
        raise FileError(path, "must end in .csv, as labels do. Name another output")
    if path.exists() and (is_table(path) or not overwrite):
        remedy = "Name another output" + (", or replace it with --overwrite" if not is_table(path) else "")
        raise FileError(path, f"already exists. {remedy}")
    known = [group.name for group in groups_in(table) if group.name != UNKNOWN]
    pairs = [*(names.items() if isinstance(names, Mapping) else names)]
    dropped = [(group, None) for group in ([drop] if isinstance(drop, str | int) else drop)]
    labels: dict[str, str | None] = {}
    for given, name in (*pairs, *dropped):
        if name is not None and str(name).strip() in ("", UNKNOWN):
            raise UsageError(f"{shown(name)} cannot name an emitter. Give {given} another name, or drop it")
        if labels.setdefault(group := _meant(given, known, table), name and str(name)) != (name and str(name)):
            raise UsageError(f"{group} is named or dropped twice; give it once")
    if keep_others or dropped or not pairs:
        labels = dict(zip(known, known, strict=True)) | labels
    if not any(labels.values()):
        raise FileError(table, "has no group left to label. Drop fewer, or cluster more bursts")

    groups, new, counts = pa.array([*labels], pa.string()), pa.array([*labels.values()], pa.string()), Counter[str]()

    def labelled(rows: pa.Table) -> pa.Table:
        column = new.take(pc.index_in(group_names(rows), groups))
        counts.update(column.drop_null().to_pylist())
        return rows.select(["file", *_KEPT]).add_column(1, "label", column).filter(column.is_valid())

    write_csv(path, map(labelled, saved.batches()))
    return dict(sorted(counts.items()))
