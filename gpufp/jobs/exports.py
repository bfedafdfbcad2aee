"""Other forms of a finished table: SigMF annotations, and one verdict for each file or run of bursts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pyarrow as pa

from gpufp.captures import Annotation, ReadOptions, write_annotations
from gpufp.dataset import Input, Options, PathName, Source, sort_options
from gpufp.errors import FileError
from gpufp.jobs.stored_job import JobSummary
from gpufp.recognition.verdicts import vote
from gpufp.tables.parts import files_in
from gpufp.tables.saved import SavedTable, open_table

_OF_VERDICTS = ["nearest", "confidence", "novelty", "carrier", "reason", "stranger"]


def reopened(table: SavedTable, name: str) -> Input:
    """One of a table's inputs, read as it was for the table."""
    path, mark, member = (table.manifest.inputs[name].path or name).partition(".sigmf#")
    folder = table.path.parent.resolve() if table.manifest.inputs[name].path else Path.cwd()
    source = Source(name, Path(os.path.normpath(folder / (path + mark[:-1]))), member=member or None)
    reading = {field: table.manifest.request.get(field) for field in (*get_type_hints(ReadOptions), "ppm")}
    return Input.of(source, sort_options("a table", reading, Options)[0])


def _by_file(table: SavedTable, columns: list[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each file's rows are held only until the part that has the last of them."""
    ends = {name: start for part in table.manifest.parts for name, start in part.last_starts.items()}
    held: dict[str, list[pa.Table]] = {}
    for batch in table.batches(["file", *columns]):
        names, files = files_in(batch)
        for first, end in pairwise([*np.flatnonzero(np.diff(files, prepend=-1)).tolist(), len(batch)]):
            held.setdefault(name := names[files[first]], []).append(batch.slice(first, end - first))
        for name in [*held] if table.manifest.version > 1 else ():
            if name not in names and held[name][-1]["start"][-1].as_py() == ends[name]:
                yield name, pa.concat_tables(held.pop(name))
    yield from ((name, pa.concat_tables(rows)) for name, rows in held.items())


def export_annotations(summary: JobSummary, folder: PathName) -> int:
    """Write each input's rows as SigMF metadata under `folder`, laid out as the inputs are. Gives how many files."""
    saved, inputs = open_table(summary.output), {}
    for name in saved.manifest.inputs:
        # A stream, or a file that has been removed, has nothing to annotate.
        with suppress(FileError):
            inputs[name] = reopened(saved, name)
    if not inputs:
        return 0
    root = os.path.commonpath([item.source.path.parent for item in inputs.values()])
    has_verdicts = saved.manifest.command == "identify"
    extras = ["status", "snr_db", *_OF_VERDICTS * has_verdicts]
    label, written = "emitter" if has_verdicts else "label", 0
    for name, table in _by_file(saved, ["start", "length", "frequency", "bandwidth", label, *extras]):
        if name not in inputs:
            continue
        source, capture, annotations = inputs[name].source, inputs[name].capture(), []
        for row in table.to_pylist():
            low = high = None
            if row["frequency"] is not None:
                middle = row["frequency"] - (capture.pieces.at(row["start"]).center_frequency or 0)
                low, high = middle - row["bandwidth"] / 2, middle + row["bandwidth"] / 2
            extra = {key: row[key] for key in extras}
            annotations.append(Annotation(row["start"], row["length"], row[label], None, low, high, extra))
        # The ending is kept, so that a.cu8 and a.wav do not meet, and a name is never that of the user's metadata.
        member = f".{source.member.replace('/', '_')}" if source.member else ""
        target = Path(folder, os.path.relpath(source.path, root).removesuffix(".sigmf-meta") + member + ".gpufp")
        write_annotations(capture, target, annotations)
        written += 1
    return written


def file_votes(table: PathName, *, run: int | None = None) -> pa.Table:
    """One verdict for each file of a table from `identify`, or for each `run` of that many bursts in a file."""
    rows = open_table(table).read(["file", "start", "emitter", "nearest", "confidence"])
    files = rows["file"].combine_chunks().dictionary_encode().indices.to_numpy()
    votes = vote(rows["nearest"].to_numpy(), rows["emitter"].to_numpy(), rows["confidence"].to_numpy(), files, run=run)
    columns = {"file": rows["file"].take(votes.first), "start": rows["start"].take(votes.first)}
    columns["bursts"] = votes.bursts
    columns |= {name: pa.array(getattr(votes, name), pa.string()) for name in ("emitter", "nearest")}
    return pa.table(columns | {name: getattr(votes, name).astype(np.float32) for name in ("agreement", "confidence")})
