"""Clusters the bursts of some files, and stores the result under the same rules as the tables of the bulk jobs."""

import json
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpufp.bulk.gathering import Gathered, read_bursts
from gpufp.bulk.inputs import Failure, Input, refusal, stamp_of, survey, warn_of
from gpufp.bulk.options import CutOptions, Finding
from gpufp.bulk.output import Output
from gpufp.bulk.rows import COLUMN_TYPES, FOOTER_KEY, Part
from gpufp.bulk.saved import SavedTable
from gpufp.bulk.spans import Position
from gpufp.bulk.tables import check_not_an_input
from gpufp.captures import find_sources
from gpufp.captures.problems import listed
from gpufp.cli.progress import progress_bar
from gpufp.clustering import cluster
from gpufp.device import select_backend
from gpufp.errors import GpufpWarning
from gpufp.results import Clustering

_ALL = 1 << 62


def run_job(
    names: list[str],
    path: Path,
    grouping: dict[str, Any],
    most: int | None,
    options: dict[str, Any],
    device: str,
    overwrite: bool,
) -> tuple[SavedTable, list[Input], bool]:
    """The table, its inputs, and whether it was already there. `grouping` is for `cluster`, `options` for reading."""
    backend, finding = select_backend(device), Finding.take(dict(options))
    sources = find_sources(names, labels=finding.labels)
    check_not_an_input(path, sources)
    inputs, unopened = survey(sources, finding.reading, CutOptions.take(dict(options)).cutting)
    if not inputs:
        raise refusal(unopened)
    stamps = {item.source.name: item.stamp for item in inputs}
    labels = stamp_of({source.labels_file: None for source in sources if source.labels_file})
    request = {"command": "cluster", "max_bursts": most} | grouping | options | {"labels": labels}
    identities = [[source.name, stamps.get(source.name)] for source in sources]
    output = Output(path, {"request": request, "inputs": identities}, overwrite)

    already = manifest = output.finished()
    if manifest is None:
        with output.claimed():
            with progress_bar("reading") as progress:
                bursts = read_bursts(
                    names, labelled=False, most=most or _ALL, device=device, progress=progress, **options
                )
            with progress_bar("clustering"):
                found = cluster(bursts.x, device=device, **{k: v for k, v in grouping.items() if v is not None})
            facts = _facts(found) | {"device": backend.description, "most": most}
            output.begin({"cutting": bursts.cutting.to_dict(), "columns": ["x", "y"], "clustering": facts})
            output.store(_only_part(_rows(bursts, found), bursts.failures, inputs, is_sample=bool(most)))
            manifest = output.finish([item.source.name for item in inputs], [*unopened])
    else:
        warn_of(Failure(*failure) for failure in manifest["result"]["failures"])
    if empty := manifest["result"]["empty"]:
        warnings.warn(f"no burst was found in {listed(empty)}", GpufpWarning, stacklevel=2)
    return SavedTable(path, manifest), inputs, already is not None


def _facts(found: Clustering) -> dict[str, Any]:
    facts = {
        name: getattr(found, name) for name in ("emitters", "sizes", "silhouette", "method", "library", "features")
    }
    remarks = str(found).partition("\n\n")[0].splitlines()[1:]
    return facts | {"strays": found.status.count("ok") - sum(found.sizes), "remarks": remarks}


def _rows(bursts: Gathered, found: Clustering) -> pa.Table:
    spans, status = bursts.rows.spans, np.array(found.status, object)
    status[bursts.rows.is_clipped & (status == "ok")] = "clipped"
    rows, (x, y) = spans.rows, np.array(found.coordinates, np.float32).T
    rate = np.array([tag.input.sample_rate for tag in spans.tags], float)[rows["tag"]]
    columns = {"file": bursts.files, "start": rows["start"], "length": rows["length"], "status": status}
    columns |= {"cluster": np.array(found.labels, np.int64), "x": x, "y": y, "time": rows["start"] / rate}
    columns["frequency"] = rows["frequency"] * rate + np.nan_to_num(rows["centre"])
    columns |= {"bandwidth": rows["bandwidth"] * rate, "snr_db": rows["snr_db"]}
    columns |= {"label": bursts.labels, "group": bursts.groups}
    return pa.table({name: pa.array(v, COLUMN_TYPES.get(name), from_pandas=True) for name, v in columns.items()})


def _only_part(table: pa.Table, failures: list[Failure], inputs: list[Input], *, is_sample: bool) -> Part:
    """A file that a sample passed over is not called empty."""
    end, with_rows = Position(len(inputs), 0), set(table["file"].unique().to_pylist())
    footer = {
        "end": end,
        "failures": failures,
        "inputs": [number for number, item in enumerate(inputs) if is_sample or item.source.name in with_rows],
        "counts": {"status": Counter(table["status"].to_pylist())},
    }
    sink = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({FOOTER_KEY: json.dumps(footer)}), sink)
    return Part(Position(0, 0), end, sink.getvalue(), len(table), 0.0, "")
