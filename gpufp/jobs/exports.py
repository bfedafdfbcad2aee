"""Other forms of a finished table: SigMF annotations, and one verdict for each file or run of bursts."""

import os
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpufp.captures import Annotation, write_annotations
from gpufp.dataset import PathName
from gpufp.jobs.stored_job import JobSummary
from gpufp.recognition.verdicts import vote
from gpufp.tables.saved import open_table


def _by_file(path: Path, columns: list[str]) -> Iterator[tuple[str, pa.Table]]:
    """A file's rows follow each other, so only one file's are held at a time."""

    def runs() -> Iterator[tuple[str, pa.Table]]:
        for batch in open_table(path).batches(["file", *columns]):
            files = batch["file"].combine_chunks().dictionary_encode()
            edges = [*np.flatnonzero(np.diff(files.indices.to_numpy(), prepend=-1)).tolist(), len(batch)]
            yield from ((files[a].as_py(), batch.slice(a, b - a)) for a, b in pairwise(edges))

    for name, parts in groupby(runs(), lambda run: run[0]):
        yield name, pa.concat_tables(part for _, part in parts)


def export_annotations(summary: JobSummary, folder: PathName) -> int:
    """Write each input's rows as SigMF metadata under `folder`, laid out as the inputs are. Gives how many files."""
    inputs = {item.source.name: item for item in summary.sources}
    root = os.path.commonpath([Path(os.path.normpath(item.source.path)).parent for item in inputs.values()])
    has_verdicts = open_table(summary.output).manifest["request"]["command"] == "identify"
    extras = ["status", "snr_db", *(["nearest", "confidence", "novelty"] if has_verdicts else [])]
    label, written = "emitter" if has_verdicts else "label", 0
    for name, table in _by_file(summary.output, ["start", "length", "frequency", "bandwidth", label, *extras]):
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
