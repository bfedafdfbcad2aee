"""Clusters the bursts of some files, and stores the result as a table."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpufp.dataset import Dataset, Inputs, Options, PathName, Progress, sort_options
from gpufp.device import select_backend
from gpufp.errors import UsageError
from gpufp.jobs.gathering import gather
from gpufp.jobs.stored_job import JobSummary, Request, run_stored_job
from gpufp.recognition.clustering import cluster
from gpufp.recognition.results import Clustering
from gpufp.tables.output import Output
from gpufp.tables.parts import Part, Position, encoded, rows_table, status_codes, with_clipping

_ALL = 1 << 62
_GROUPING = ("features", "ignore", "equalise", "emitters", "method", "min_bursts")
_TYPES = {"cluster": pa.int64(), "x": pa.float32(), "y": pa.float32()}


def cluster_files(
    inputs: Inputs,
    output: PathName,
    *,
    max_bursts: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> JobSummary:
    """Write the likely emitter of each burst in files, captures or arrays, or of a sample of `max_bursts`.

    `options` are those of `cluster`, and the cutting and reading options of `extract`.

    >>> cluster_files("captures/", "clusters.csv").rows  # doctest: +SKIP
    412
    """
    grouping = {name: options.pop(name, None) for name in _GROUPING}
    if grouping["method"] == "kmeans" and grouping["emitters"] is None:
        raise UsageError("--method kmeans needs the number of emitters; give --emitters N")
    backend, (asked,) = select_backend(device), sort_options("cluster_files", options, Options)

    def fill(dataset: Dataset, stored: Output) -> tuple[set[str], int]:
        bursts = gather(dataset, asked, backend, labelled=False, most=max_bursts or _ALL, progress=progress)
        given = {name: value for name, value in grouping.items() if value is not None}
        found = cluster(bursts.x, reception=bursts.reception, device=device, **given)
        facts = _facts(found) | {"device": backend.description, "most": max_bursts}
        stored.begin({"cutting": bursts.cutting.to_dict(), "columns": ["x", "y"], "clustering": facts})

        status, end = (
            with_clipping(status_codes(found.status), bursts.rows.is_clipped),
            Position(len(dataset.inputs), 0),
        )
        places = [pa.array(axis, from_pandas=True) for axis in np.array(found.coordinates, np.float32).T]
        table = rows_table(bursts.rows.spans, status, _TYPES, [np.array(found.labels), *places])
        with_rows = [number for number, item in enumerate(dataset.inputs) if item.source.name not in bursts.left_out]
        stored.store(Part(Position(0, 0), end, encoded(table, end, bursts.failures, with_rows)))
        return {backend.description}, sum(item.samples for item in dataset.inputs)

    settings = {"command": "cluster", "max_bursts": max_bursts, "decimate": asked.decimate} | grouping
    return run_stored_job(Request(inputs, output, settings, None, asked, overwrite), fill)


def _facts(found: Clustering) -> dict[str, Any]:
    names = ("emitters", "sizes", "silhouette", "method", "library", "features")
    remarks = str(found).partition("\n\n")[0].splitlines()[1:]
    strays = found.status.count("ok") - sum(found.sizes)
    return {name: getattr(found, name) for name in names} | {"strays": strays, "remarks": remarks}
