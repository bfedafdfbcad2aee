"""`extract` and `identify`: a row for every segment or burst of the inputs, stored as a table."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpufp.dataset import Cutting, Dataset, Options, PathName, Progress, sort_options
from gpufp.device import Backend
from gpufp.errors import GpufpWarning, UsageError, check_whole
from gpufp.features.feature_set import FeatureSet, parse_ignore
from gpufp.features.pipeline import DEFAULT_FEATURES, by_length
from gpufp.jobs.gathering import cutting_for
from gpufp.jobs.job import run_job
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


@dataclass(frozen=True)
class Sizes:
    chunk: int | None = None
    batch: int | None = None

    def __post_init__(self) -> None:
        for name, size in vars(self).items():
            if size is not None:
                check_whole(name, size, 1, 1 << 40)


def _stream(
    request: Request,
    settle: Callable[[Dataset, Output, Backend], _Settled],
    progress: Progress | None,
    placement: Placement,
    sizes: Sizes,
) -> JobSummary:
    backend = placement.local_backend()

    def fill(dataset: Dataset, output: Output) -> tuple[set[str], int]:
        cutting, computation, notes = settle(dataset, output, backend)
        if output.manifest is None:
            output.begin({"cutting": cutting.to_dict(), **notes})
        work = Work(cutting, computation, placement.device, sizes.batch)
        size = sizes.chunk or (sizes.batch * cutting.segment if sizes.batch else 1 << 23)
        with open_runner(placement) as runner:
            return run_job(work, dataset.inputs, output, runner, size, progress)

    return run_stored_job(request, fill)


def _teach(features: FeatureSet, dataset: Dataset, backend: Backend) -> None:
    spans = dataset.sample(backend, _BURSTS_TO_LEARN_FROM)
    chosen = at_most(_BURSTS_TO_LEARN_FROM, np.zeros(len(spans), int), np.random.default_rng(0))
    bursts = list(dataset.read(spans.take(chosen), backend).x)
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
    asked, settings, placement, sizes = sort_options("extract", options, Options, Settings, Placement, Sizes)
    ignored = parse_ignore(ignore if isinstance(ignore, str) else list(ignore))
    wanted = FeatureSet.make(features if isinstance(features, str) else list(features), settings, ignore=ignored)
    learns = any(family.learns for family in wanted.families)

    def settle(dataset: Dataset, stored: Output, backend: Backend) -> _Settled:
        if stored.manifest:
            taught = FeatureSet.from_state(read_archive(stored.partial / LEARNED)[0]) if learns else wanted
            return _Settled(Cutting.from_dict(stored.manifest["cutting"]), Features(taught), {})
        dataset = dataset.for_features(backend, asked.decimate)
        cutting, is_mixed = dataset.cutting, len({(item.sample_rate, item.centres) for item in dataset.inputs}) > 1
        if learns:
            _teach(wanted, dataset, backend)
            write_archive(stored.partial / LEARNED, wanted.state(), {})
        return _Settled(cutting, Features(wanted), {"columns": wanted.names(), "mixed_tunings": is_mixed})

    families = ",".join(family.name for family in wanted.families)
    job = {"command": "extract", "features": families, "ignore": ignored, "decimate": asked.decimate}
    request = Request(inputs, output, job | asdict(settings), None, asked, overwrite)
    return _stream(request, settle, progress, placement, sizes)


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
    asked, placement, sizes = sort_options("identify", options | {"cut": cut}, Options, Placement, Sizes)
    job = {"command": "identify", "model": verdicts.digest, "threshold": threshold}
    request = Request(inputs, output, job, cutting_for(verdicts.model("cpu")), asked, overwrite, (verdicts.path,))
    return _stream(request, lambda dataset, *_: _Settled(dataset.cutting, verdicts, {}), progress, placement, sizes)
