"""The life of a job that stores a table: is it done, may it run, and how did it end."""

import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from gpufp.captures.problems import listed
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.inputs import Failure, Input, PathName, check_not_an_input, refusal, survey, warn_of
from gpufp.dataset.options import Finding
from gpufp.dataset.sources import Source, find_sources
from gpufp.dataset.spans import detects
from gpufp.errors import GpufpWarning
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
    cutting: Cutting
    finding: Finding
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


def _explain_empty(empty: list[str], inputs: list[Input], cutting: Cutting) -> None:
    by_name = {item.source.name: item for item in inputs} if empty else {}
    causes: dict[str, list[str]] = {}
    for name in empty:
        if not by_name[name].samples:
            cause = "no rows, since there are no samples"
        elif detects(by_name[name], cutting):
            cause = "no burst was found. For a signal that is always on, or under the noise, use --cut fixed"
        else:
            cause = f"no rows, since there is no whole segment of {cutting.segment:,} samples. Use a smaller --segment"
        causes.setdefault(cause, []).append(name)
    for cause, names in causes.items():
        where = names[0] if len(names) == 1 else f"{len(names):,} files ({listed(names)})"
        warnings.warn(f"{where}: {cause}", GpufpWarning, stacklevel=4)


def run_stored_job(request: Request, fill: Callable[[list[Input], Output], tuple[set[str], int]]) -> JobSummary:
    """`fill` stores the parts that the output lacks, and gives the devices used and the samples read."""
    began, path, cutting, finding = time.perf_counter(), Path(request.path), request.cutting, request.finding
    sources = find_sources(request.names, labels=finding.labels)
    check_not_an_input(path, sources, *request.also_reads)
    inputs, unopened = survey(sources, finding.reading, cutting)
    if not inputs:
        raise refusal(unopened)

    asked = {"cut": cutting.cut, "segment": cutting.segment, "burst_detection": asdict(cutting.detection)}
    job = {"request": request.settings | asked | asdict(finding.reading), "inputs": _identity(sources, inputs)}
    output, devices, samples = Output(path, job, request.overwrite), set[str](), 0
    already = manifest = output.finished()
    if manifest is None:
        with output.claimed():
            # Another run may have finished it meanwhile.
            already = manifest = output.finished()
            if manifest is None:
                devices, samples = fill(inputs, output)
                manifest = output.finish([item.source.name for item in inputs], [*unopened])

    result, cutting = manifest["result"], Cutting.from_dict(manifest["cutting"])
    failures = [Failure(*failure) for failure in result["failures"]]
    warn_of(failures)
    _explain_empty(result["empty"], inputs, cutting)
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
