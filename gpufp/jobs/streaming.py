"""`extract`, `identify` and `watch`: a row for every segment or burst of the inputs."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa

from gpufp.dataset import Inputs, PathName, Progress
from gpufp.errors import GpufpNotice
from gpufp.jobs.feed import Feed
from gpufp.jobs.job import Job
from gpufp.jobs.recipes import for_features, for_verdicts
from gpufp.jobs.stored_job import Audience, JobSummary, run_job


def extract(
    inputs: Inputs,
    output: PathName,
    *,
    features: str | Iterable[str] | None = None,
    ignore: str | Iterable[str] = (),
    model: Any = None,
    follow: bool = False,
    stop: threading.Event | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> JobSummary:
    """Write the features of every segment or burst in `inputs` to `output`: CSV by its ending, or else Parquet.

    `inputs` are files, folders, patterns, captures, arrays or streams: "-", a named pipe or a binary file object. An
    `output` of "-" prints JSON lines. The same call continues a run that was killed, and adds whatever is new. An input
    that cannot be read is warned of and listed in the summary, and the others finish.

    With a `model`, the features are its own, cut and zeroed as it was trained. `follow` keeps reading files and folders
    as they grow, until `stop` is set. `options` are those of the command:

    - cutting: cut, segment, decimate, detection_bins, gap, longest, min_snr_db
    - reading: labels, ppm, dtype, sample_rate, center_frequency, channel, variable, swap_iq, layout
    - features: times, bins, clusters, order, nfft, estimator, smoothing, engine
    - running: device, workers, scheduler, chunk, batch

    >>> extract("captures/", "features.parquet", cut="fixed").rows  # doctest: +SKIP
    9765
    """
    recipe = for_features(features, ignore, model, options)
    return run_job(recipe, Feed(inputs, recipe.options, follow, stop), output, overwrite, Audience(progress))


def identify(
    model: Any,
    inputs: Inputs,
    output: PathName,
    *,
    threshold: float | None = None,
    follow: bool = False,
    stop: threading.Event | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    on_rows: Callable[[pa.Table], None] | None = None,
    **options: Any,
) -> JobSummary:
    """Write which emitter sent each burst in `inputs`, by `model`: a `Fingerprinter` or its file.

    Rows are cut as they were for training, and a capture at another known rate or centre frequency is converted.
    `threshold` is the novelty past which the verdict is "unknown". `on_rows` is called with rows as they are made. The
    rest is as for `extract`.

    >>> identify("site.gpufp", "captures/", "verdicts.csv").emitters  # doctest: +SKIP
    {'radio-1': 31, 'radio-2': 18, 'unknown': 4}
    """
    recipe = for_verdicts(model, threshold, options, "identify")
    feed = Feed(inputs, recipe.options, follow, stop)
    return run_job(recipe, feed, output, overwrite, Audience(progress, on_rows))


def watch(
    model: Any,
    inputs: Inputs,
    *,
    threshold: float | None = None,
    follow: bool = False,
    stop: threading.Event | None = None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """The rows of `identify` as they are made, each a dictionary. Nothing is stored.

    >>> for burst in watch("site.gpufp", "-", dtype="cu8", sample_rate=250e3):  # doctest: +SKIP
    ...     print(burst["datetime"], burst["stranger"] or burst["emitter"])
    """
    recipe = for_verdicts(model, threshold, options, "watch")
    return _rows(Job(recipe, Feed(inputs, recipe.options, follow, stop)))


def _rows(job: Job) -> Iterator[dict[str, Any]]:
    with closing(job.rounds()) as rounds:
        for plan in rounds:
            for step in job.steps(plan):
                yield from step.rows.to_pylist()
    for remark in job.remarks():
        warnings.warn(remark, GpufpNotice, stacklevel=2)
