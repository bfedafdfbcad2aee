"""The life of a job that stores a table: is it done, may it run, and how did it end."""

import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from gpufp.dataset import (
    Cutting,
    Dataset,
    Failure,
    Input,
    Options,
    PathName,
    Source,
    check_not_an_input,
    remarks,
    warn_of,
    why_empty,
)
from gpufp.dataset.accounting import warn_of_reasons
from gpufp.errors import GpufpNotice
from gpufp.tables.output import Output


@dataclass(frozen=True)
class JobSummary:
    """How a bulk job ended."""

    output: Path
    inputs: int
    rows: int
    statuses: dict[str, int]
    emitters: dict[str, int]
    """Rows for each verdict. Empty for a table of features."""
    failures: list[Failure]
    """Inputs that could not be read. The table holds the rows of the others."""
    empty: list[str]
    """Inputs that were read and gave no rows."""
    already_finished: bool
    devices: list[str]
    """What this run computed on."""
    seconds: float
    cutting: Cutting
    samples: int = 0
    """How many this run went through."""
    sources: list[Input] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Request:
    names: PathName | Iterable[PathName]
    path: PathName
    settings: dict[str, Any]
    """With the cutting, the reading options and the inputs, these tell the job from any other."""
    cutting: Cutting | None
    options: Options
    overwrite: bool
    also_reads: tuple[Path, ...] = ()


def _identity(sources: list[Source], inputs: list[Input]) -> list[list[Any]]:
    """Each input's name, sizes, times and labels. One that did not open has only its name."""
    stamps = {id(item.source): item.stamp for item in inputs}
    return [
        [
            source.name,
            stamps.get(id(source)),
            source.folder_label,
            sha256(repr([tuple(row) for row in source.labels]).encode()).hexdigest()[:16] if source.labels else None,
        ]
        for source in sources
    ]


def run_stored_job(request: Request, fill: Callable[[Dataset, Output], tuple[set[str], int]]) -> JobSummary:
    """`fill` stores the parts that the output lacks, and gives the devices used and the samples read."""
    began, path, dataset = (
        time.perf_counter(),
        Path(request.path),
        Dataset.open(request.names, request.options, request.cutting),
    )
    sources, inputs, unopened, cutting = (
        list(dataset.sources),
        list(dataset.inputs),
        list(dataset.failures),
        dataset.cutting,
    )
    check_not_an_input(path, sources, *request.also_reads)
    asked = {"cut": cutting.cut, "segment": cutting.segment, "burst_detection": asdict(cutting.detection)}
    job = {
        "request": request.settings | asked | asdict(request.options.reading) | {"ppm": request.options.ppm},
        "inputs": _identity(sources, inputs),
    }
    output, devices, samples = Output(path, job, request.overwrite), set[str](), 0
    already = manifest = output.finished()
    if manifest is None:
        with output.claimed():
            # Another run may have finished it meanwhile.
            already = manifest = output.finished()
            if manifest is None:
                devices, samples = fill(dataset, output)
                manifest = output.finish([item.source.name for item in inputs], [*unopened])

    result, cutting = manifest["result"], Cutting.from_dict(manifest["cutting"])
    failures = [Failure(*failure) for failure in result["failures"]]
    warn_of(failures)
    empty = set(result["empty"])
    warn_of_reasons((item.source.name, why_empty(item, cutting)) for item in inputs if item.source.name in empty)
    for remark in remarks(inputs, cutting):
        warnings.warn(remark, GpufpNotice, stacklevel=3)
    return JobSummary(
        output=path,
        inputs=len(sources),
        rows=result["rows"],
        statuses=dict(result["counts"]["status"]),
        emitters=dict(sorted(result["counts"]["emitter"].items())),
        failures=failures,
        empty=result["empty"],
        already_finished=already is not None,
        devices=sorted(devices),
        seconds=time.perf_counter() - began,
        cutting=cutting,
        samples=samples,
        sources=inputs,
    )
