"""Clusters the bursts of some files, and stores the result as a table."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.dataset import Dataset, Inputs, Options, PathName, Progress, check_not_an_input, sort_options, warn_of
from gpufp.device import select_backend
from gpufp.errors import UsageError
from gpufp.jobs.gathering import gather
from gpufp.jobs.ledger import check_same_inputs, whole_entries
from gpufp.jobs.recipes import request_of
from gpufp.jobs.rows import span_columns, status_codes
from gpufp.jobs.stored_job import JobSummary
from gpufp.recognition.clustering import cluster
from gpufp.recognition.results import Clustering
from gpufp.tables.columns import measured, numbers, table_of
from gpufp.tables.manifest import Manifest
from gpufp.tables.output import Output, Update

_ALL = 1 << 62
_GROUPING = ("features", "ignore", "equalise", "emitters", "method", "min_bursts")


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
    grouping |= {"equalise": bool(grouping["equalise"]), "method": grouping["method"] or "auto"}
    if grouping["method"] == "kmeans" and grouping["emitters"] is None:
        raise UsageError("--method kmeans needs the number of emitters; give --emitters N")
    backend, (asked,) = select_backend(device), sort_options("cluster_files", options, Options)

    began, path, dataset = time.perf_counter(), Path(output), Dataset.open(inputs, asked)
    check_not_an_input(path, dataset.sources)
    request = request_of("cluster", asked, dataset.cutting, max_bursts=max_bursts, **grouping)
    entries = whole_entries(dataset, path)
    with Output(path, request, asked.given(), overwrite).claimed() as stored:
        if stored.table:
            check_same_inputs(stored.table, entries)
            summary = replace(JobSummary.of(path, stored.table.manifest), already_finished=True)
            warn_of(summary.failures)
            return summary
        bursts = gather(dataset, asked, backend, labelled=False, most=max_bursts or _ALL, progress=progress)
        given = {name: value for name, value in grouping.items() if value is not None}
        found = cluster(bursts.x, reception=bursts.reception, device=device, **given)
        facts = _facts(found) | {"device": backend.description, "most": max_bursts}
        manifest = Manifest(request=request, cutting=bursts.cutting.to_dict(), notes={"clustering": facts})

        x, y = (measured(axis, np.float32) for axis in np.array(found.coordinates).T)
        columns = span_columns(bursts.spans, status_codes(found.status), bursts.is_clipped)
        columns |= {"cluster": numbers(np.array(found.labels, np.int64)), "x": x, "y": y}
        columns["carrier"] = measured(np.array(found.carriers))
        for name, message in bursts.failures:
            entries[name] = entries[name]._replace(failure=message)
        for name, reason in bursts.left_out.items():
            entries[name] = entries[name]._replace(why_empty=reason)
        stored.begin(manifest)
        stored.add(Update(entries, stored.write(table_of(columns, manifest.schema), stored.next_name())))
        manifest = stored.publish()
    samples, seconds = sum(item.samples for item in dataset.inputs), time.perf_counter() - began
    return replace(JobSummary.of(path, manifest), devices=[backend.description], samples=samples, seconds=seconds)


def _facts(found: Clustering) -> dict[str, Any]:
    names = ("emitters", "sizes", "structure", "silhouette", "method", "library", "features")
    remarks = str(found).partition("\n\n")[0].splitlines()[1:]
    strays = found.status.count("ok") - sum(found.sizes)
    return {name: getattr(found, name) for name in names} | {"strays": strays, "remarks": remarks}
