"""`extract` and `identify`: a row for every segment or burst of the inputs, stored as a table."""

import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpufp.bulk.cutting import DEFAULT_SEGMENT, Cutting
from gpufp.bulk.gathering import read_rows
from gpufp.bulk.inputs import Failure, Input, PathName, Progress, files_of, refusal, survey, warn_of
from gpufp.bulk.job import Pace, run_job
from gpufp.bulk.options import CutOptions, Finding, Sizes, check_all_taken, take, take_detection
from gpufp.bulk.output import LEARNED, Output
from gpufp.bulk.rows import Computation, Features, Verdicts, Work, file_digest
from gpufp.bulk.runners import Placement, open_runner
from gpufp.bulk.settling import sample_spans, tunings, with_plan, with_tuning
from gpufp.bulk.spans import Position, Spans, detects
from gpufp.captures import Source, find_sources
from gpufp.captures.problems import listed
from gpufp.device import Backend
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.features.feature_set import FeatureSet, parse_ignore
from gpufp.features.pipeline import DEFAULT_FEATURES, by_length
from gpufp.models.archive import read_archive, write_archive
from gpufp.models.folds import at_most
from gpufp.transforms.steady_state import Settings

_BURSTS_TO_LEARN_FROM = 512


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


class _Settled(NamedTuple):
    """What is chosen once for a job, and stored so that a continued run chooses nothing anew."""

    cutting: Cutting
    computation: Computation
    notes: dict[str, Any]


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


def check_not_an_input(output: Path, sources: Iterable[Source], *others: Path) -> None:
    """No option lets a result replace what it is made from."""
    if output.is_file() and any(path.exists() and output.samefile(path) for path in (*files_of(sources), *others)):
        raise FileError(output, "is one of the inputs. Name another output")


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


def _run(
    names: PathName | Iterable[PathName],
    path: PathName,
    request: dict[str, Any],
    cutting: Cutting,
    settle: Callable[[list[Input], Output, Backend], _Settled],
    options: dict[str, Any],
    *also_read: Path,
) -> JobSummary:
    began, overwrite, progress = time.perf_counter(), options.pop("overwrite"), options.pop("progress")
    finding, placement, sizes = Finding.take(options), take(Placement, options), take(Sizes, options)
    check_all_taken(options, request["command"])
    backend, sources = placement.local_backend(), find_sources(names, labels=finding.labels)
    check_not_an_input(Path(path), sources, *also_read)
    inputs, unopened = survey(sources, finding.reading, cutting)
    if not inputs:
        raise refusal(unopened)

    asked = {"cut": cutting.cut, "segment": cutting.segment, "burst_detection": asdict(cutting.detection)}
    job = {"request": request | asked | asdict(finding.reading), "inputs": _identity(sources, inputs)}
    output, devices, samples = Output(Path(path), job, overwrite), set[str](), 0
    already = manifest = output.finished()
    if manifest is None:
        with output.claimed():
            already = manifest = output.finished()
            if manifest is None:
                cutting, computation, notes = settle(inputs, output, backend)
                if output.manifest is None:
                    output.begin({"cutting": cutting.to_dict(), **notes})
                work = Work(cutting, computation, placement.device)
                pace = Pace(cutting, backend.is_gpu, sizes.chunk, sizes.batch)
                with open_runner(placement) as runner:
                    devices, samples = run_job(work, inputs, output, runner, pace, progress)
                manifest = output.finish([item.source.name for item in inputs], [*unopened])

    result, cutting = manifest["result"], Cutting.from_dict(manifest["cutting"])
    failures = [Failure(*failure) for failure in result["failures"]]
    warn_of(failures)
    _explain_empty(result["empty"], inputs, cutting)
    return JobSummary(
        output=Path(path),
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


def _cutting_for_features(inputs: list[Input], asked: CutOptions, backend: Backend) -> tuple[Cutting, bool]:
    """Features are of each file's own samples. Only inputs that are tuned alike can share a plan of channels."""
    rates, centres = tunings(inputs)
    is_mixed = len(rates) > 1 or len(centres) > 1 or len({item.sample_type.is_complex for item in inputs}) > 1
    cutting = asked.cutting if is_mixed else with_tuning(asked.cutting, inputs)
    has_bands = cutting.cut != "fixed" and any(item.is_marked or detects(item, cutting) for item in inputs)
    looks = has_bands and not is_mixed and asked.decimate != 1
    spans = sample_spans(inputs, cutting, backend) if looks else Spans.none(Position(0, 0))
    return with_plan(cutting, spans, asked.decimate), is_mixed


def _teach(features: FeatureSet, inputs: list[Input], cutting: Cutting, backend: Backend) -> None:
    spans = sample_spans(inputs, cutting, backend, enough=_BURSTS_TO_LEARN_FROM)
    chosen = at_most(_BURSTS_TO_LEARN_FROM, np.zeros(len(spans.rows), int), np.random.default_rng(0))
    bursts = read_rows(spans.take(chosen), cutting, backend).samples
    if not bursts:
        raise UsageError("these features are learned from bursts, and none was found. Use --cut fixed")
    features.fit(by_length(bursts), None, backend)
    for family in features.families:
        if family.stepped_aside:
            warnings.warn(f"the {family.name} family steps aside: {family.stepped_aside}", GpufpWarning, stacklevel=2)


def extract(
    inputs: PathName | Iterable[PathName],
    output: PathName,
    *,
    features: str | Iterable[str] = DEFAULT_FEATURES,
    ignore: str | Iterable[str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> JobSummary:
    """Write the features of every segment or burst in `inputs` to `output`: CSV by its ending, or else Parquet.

    `inputs` are files, folders or patterns. The same call continues a run that was killed. An input that cannot be read
    is warned of and listed in the summary, and the others finish. `options` are those of the command:

    - cutting: cut, segment, decimate, detection_bins, gap, longest, min_snr_db
    - reading: labels, dtype, sample_rate, center_frequency, channel, variable, swap_iq
    - features: times, bins, clusters, order, nfft, estimator, smoothing, engine
    - running: device, workers, scheduler, chunk, batch

    >>> extract("captures/", "features.parquet", cut="fixed").rows  # doctest: +SKIP
    9765
    """
    asked, settings = CutOptions.take(options), take(Settings, options)
    ignored = parse_ignore(ignore if isinstance(ignore, str) else list(ignore))
    wanted = FeatureSet.make(features if isinstance(features, str) else list(features), settings, ignore=ignored)
    learns = any(family.learns for family in wanted.families)

    def settle(found: list[Input], stored: Output, backend: Backend) -> _Settled:
        if stored.manifest:
            taught = FeatureSet.from_state(read_archive(stored.partial / LEARNED)[0]) if learns else wanted
            return _Settled(Cutting.from_dict(stored.manifest["cutting"]), Features(taught), {})
        cutting, is_mixed = _cutting_for_features(found, asked, backend)
        if learns:
            _teach(wanted, found, cutting, backend)
            write_archive(stored.partial / LEARNED, wanted.state(), {})
        return _Settled(cutting, Features(wanted), {"columns": wanted.names(), "mixed_tunings": is_mixed})

    families = ",".join(family.name for family in wanted.families)
    request = {"command": "extract", "features": families, "ignore": ignored, "decimate": asked.decimate}
    options |= {"overwrite": overwrite, "progress": progress}
    return _run(inputs, output, request | asdict(settings), asked.cutting, settle, options)


def cutting_of(model: Any, path: PathName) -> Cutting:
    """How a model's training rows were cut. One that was trained on arrays knows only their length and kind."""
    if "cutting" not in model.acquisition_:
        return Cutting(segment=model.n_features_in_ or DEFAULT_SEGMENT, is_complex=model.complex_)
    try:
        return Cutting.from_dict(model.acquisition_["cutting"])
    except (TypeError, ValueError) as failure:
        raise FileError(path, f"is a damaged model ({failure}). Copy it again, or train it anew") from None


def identify(
    model: PathName,
    inputs: PathName | Iterable[PathName],
    output: PathName,
    *,
    cut: str | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> JobSummary:
    """Write which emitter sent each burst in `inputs`, by the model in the file `model`.

    Rows are cut as they were for training, and a capture at another known rate or centre frequency is converted.
    `threshold` is the novelty past which the verdict is "unknown". The rest is as for `extract`.

    >>> identify("site.gpufp", "captures/", "verdicts.csv").emitters  # doctest: +SKIP
    {'radio-1': 31, 'radio-2': 18, 'unknown': 4}
    """
    verdicts = Verdicts(Path(model).absolute(), file_digest(Path(model)), threshold)
    cutting = cutting_of(verdicts.model("cpu"), model)
    detection = replace(cutting.detection, **take_detection(options))
    cutting = replace(cutting, cut=cut or cutting.cut, detection=detection)
    request = {"command": "identify", "model": verdicts.digest, "threshold": threshold}
    options |= {"overwrite": overwrite, "progress": progress}
    settled = _Settled(cutting, verdicts, {})
    return _run(inputs, output, request, cutting, lambda *_: settled, options, verdicts.path)
