"""Clusters the bursts of some files, and stores the result as a table."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gpufp.dataset.inputs import Input, PathName, Progress
from gpufp.dataset.options import CutOptions, Finding
from gpufp.dataset.spans import Position
from gpufp.device import select_backend
from gpufp.jobs.gathering import read_bursts
from gpufp.jobs.stored_job import JobSummary, Request, run_stored_job
from gpufp.recognition.clustering import cluster
from gpufp.recognition.results import Clustering
from gpufp.tables.output import Output
from gpufp.tables.parts import Part, encoded, rows_table, status_codes, with_clipping

_ALL = 1 << 62
_TYPES = {"cluster": pa.int64(), "x": pa.float32(), "y": pa.float32()}


def cluster_files(
    names: Iterable[PathName],
    path: PathName,
    grouping: dict[str, Any],
    *,
    most: int | None,
    device: str,
    overwrite: bool,
    progress: Progress | None,
    **options: Any,
) -> JobSummary:
    """`grouping` holds the options of `cluster`, and `options` those for cutting and reading."""
    backend, asked, finding = select_backend(device), CutOptions.take(dict(options)), Finding.take(dict(options))

    def fill(inputs: list[Input], output: Output) -> tuple[set[str], int]:
        bursts = read_bursts(names, labelled=False, most=most or _ALL, device=device, progress=progress, **options)
        found = cluster(bursts.x, device=device, **{name: v for name, v in grouping.items() if v is not None})
        facts = _facts(found) | {"device": backend.description, "most": most}
        output.begin({"cutting": bursts.cutting.to_dict(), "columns": ["x", "y"], "clustering": facts})

        spans = replace(bursts.rows.spans, end=Position(len(inputs), 0), failures=bursts.failures)
        status = with_clipping(status_codes(found.status), bursts.rows.is_clipped)
        places = [pa.array(axis, from_pandas=True) for axis in np.array(found.coordinates, np.float32).T]
        table = rows_table(spans, status, _TYPES, [np.array(found.labels), *places])
        # A file that a sample passed over is not called empty.
        files = set(bursts.files.tolist())
        with_rows = [number for number, item in enumerate(inputs) if most or item.source.name in files]
        output.store(Part(Position(0, 0), spans.end, encoded(table, spans, with_rows)))
        return {backend.description}, sum(item.samples for item in inputs)

    settings = {"command": "cluster", "max_bursts": most, "decimate": asked.decimate} | grouping
    return run_stored_job(Request(names, path, settings, asked.cutting, finding, overwrite), fill)


def _facts(found: Clustering) -> dict[str, Any]:
    names = ("emitters", "sizes", "silhouette", "method", "library", "features")
    remarks = str(found).partition("\n\n")[0].splitlines()[1:]
    strays = found.status.count("ok") - sum(found.sizes)
    return {name: getattr(found, name) for name in names} | {"strays": strays, "remarks": remarks}
