"""`extract` and `identify`: a row for every segment or burst of the inputs, stored as a table."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpufp.dataset.cutting import DEFAULT_SEGMENT, Cutting
from gpufp.dataset.inputs import Input, PathName, Progress
from gpufp.dataset.options import CutOptions, Finding, Sizes, check_all_taken, take, take_detection
from gpufp.dataset.settling import sample_spans, tunings, with_plan, with_tuning
from gpufp.dataset.spans import Position, Spans, detects
from gpufp.device import Backend
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.features.feature_set import FeatureSet, parse_ignore
from gpufp.features.pipeline import DEFAULT_FEATURES, by_length
from gpufp.jobs.gathering import read_rows
from gpufp.jobs.job import Pace, run_job
from gpufp.jobs.rows import Computation, Features, Verdicts, Work
from gpufp.jobs.runners import Placement, open_runner
from gpufp.jobs.stored_job import JobSummary, Request, run_stored_job
from gpufp.models.archive import read_archive, write_archive
from gpufp.models.folds import at_most
from gpufp.tables.manifest import file_digest
from gpufp.tables.output import LEARNED, Output
from gpufp.transforms.steady_state import Settings

_BURSTS_TO_LEARN_FROM = 512


class _Settled(NamedTuple):
    """What is chosen once for a job, and stored so that a continued run chooses nothing anew."""

    cutting: Cutting
    computation: Computation
    notes: dict[str, Any]


def _stream(
    request: Request,
    settle: Callable[[list[Input], Output, Backend], _Settled],
    progress: Progress | None,
    options: dict[str, Any],
) -> JobSummary:
    """`options` are what is left for running the job."""
    placement, sizes = take(Placement, options), take(Sizes, options)
    check_all_taken(options, request.settings["command"])
    backend = placement.local_backend()

    def fill(inputs: list[Input], output: Output) -> tuple[set[str], int]:
        cutting, computation, notes = settle(inputs, output, backend)
        if output.manifest is None:
            output.begin({"cutting": cutting.to_dict(), **notes})
        work, pace = (
            Work(cutting, computation, placement.device),
            Pace(cutting, backend.is_gpu, sizes.chunk, sizes.batch),
        )
        with open_runner(placement) as runner:
            return run_job(work, inputs, output, runner, pace, progress)

    return run_stored_job(request, fill)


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
    job = {"command": "extract", "features": families, "ignore": ignored, "decimate": asked.decimate}
    request = Request(inputs, output, job | asdict(settings), asked.cutting, Finding.take(options), overwrite)
    return _stream(request, settle, progress, options)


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
    job = {"command": "identify", "model": verdicts.digest, "threshold": threshold}
    request = Request(inputs, output, job, cutting, Finding.take(options), overwrite, (verdicts.path,))
    return _stream(request, lambda *_: _Settled(cutting, verdicts, {}), progress, options)
