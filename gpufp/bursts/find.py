"""`find_bursts`: the detector for scripts, in seconds and hertz."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpufp.batching import in_threads
from gpufp.bursts.detect import DETECTION_BLOCK, detect
from gpufp.bursts.types import Bursts, DetectionSettings, Reader
from gpufp.device import Array, Backend, cpu_count, on_gpu, select_backend
from gpufp.errors import UsageError

_MOST_THREADS = 6  # Each holds up to about 200 MB.
_STREAMS = 6  # On a GPU, some read and copy while others compute.
_LEAST_JOB, _LEAST_GPU_JOB = 1 << 21, 1 << 23  # Samples. A smaller job would be mostly margins.


class Burst(NamedTuple):
    """One burst. Without a sample rate, times are in samples and frequencies in cycles a sample."""

    start: int
    length: int
    time: float
    duration: float
    frequency: float
    bandwidth: float
    snr_db: float


@dataclass(frozen=True, eq=False)
class BurstTable:
    """A sequence of `Burst` that also has each field as a column. `pandas.DataFrame(table.columns)` converts it."""

    start: np.ndarray
    length: np.ndarray
    time: np.ndarray
    duration: np.ndarray
    frequency: np.ndarray
    bandwidth: np.ndarray
    snr_db: np.ndarray

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in Burst._fields}

    def __len__(self) -> int:
        return len(self.start)

    def __iter__(self) -> Iterator[Burst]:
        return map(Burst, *(column.tolist() for column in self.columns.values()))

    def __getitem__(self, key: Any) -> Any:
        """A burst by number, a column by name, or the table of a slice or a mask."""
        if isinstance(key, str):
            return self.columns[key]
        if isinstance(key, Integral):
            return Burst(*(column[int(key)].item() for column in self.columns.values()))
        return BurstTable(*(column[key] for column in self.columns.values()))

    def __repr__(self) -> str:
        lines = [f"{len(self):,} burst{'s' * (len(self) != 1)}", "".join(f"{name:>15}" for name in Burst._fields)]
        for burst in self[:20]:
            measures = "".join(f"{value:15.7g}" for value in burst[2:-1])
            lines.append(f"{burst.start:15}{burst.length:15}{measures}{burst.snr_db:15.1f}")
        return "\n".join(lines + ["..."] * (len(self) > 20))


def find_bursts(
    x: Any,
    *,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    device: str = "auto",
    bins: int | None = DetectionSettings.bins,
    gap: int | None = DetectionSettings.gap,
    longest: int = DetectionSettings.longest,
    min_snr_db: float = DetectionSettings.min_snr_db,
) -> BurstTable:
    """The bursts in a vector of samples or a capture, in order of their starts. The table is always on the host.

    A capture supplies its own rate and centre. Frequencies are from the centre when that is unknown. The other options
    are those of `DetectionSettings`.

    >>> x = np.random.default_rng(0).normal(0, 0.01, 200_000).view(complex)
    >>> x[30_000:35_000] += np.exp(2j * np.pi * 0.1 * np.arange(5000))
    >>> [(burst.start, burst.length, round(burst.frequency, -3)) for burst in find_bursts(x, sample_rate=1e6)]
    [(30000, 5000, 100000.0)]
    """
    settings, backend = DetectionSettings(bins, gap, longest, min_snr_db), select_backend(device)
    rate = getattr(x, "sample_rate", None) if sample_rate is None else sample_rate
    if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < np.inf):
        raise UsageError(f"sample_rate is {rate!r}; give a positive number of samples a second")
    if center_frequency is not None and rate is None:
        raise UsageError("center_frequency is in hertz, so it needs sample_rate too")
    if center_frequency is not None and not (isinstance(center_frequency, Real) and np.isfinite(center_frequency)):
        raise UsageError(f"center_frequency is {center_frequency!r}; give a number of hertz")
    if not hasattr(x, "__getitem__") or isinstance(x, str | bytes) or getattr(x, "ndim", 1) != 1:
        raise UsageError("find_bursts takes one vector of samples, or a capture from gpufp.open_capture(path)")

    threads = _STREAMS if backend.has_kernels else min(cpu_count(), _MOST_THREADS)
    jobs, ordinal = list(_jobs(x, threads, _LEAST_GPU_JOB if backend.has_kernels else _LEAST_JOB)), backend.ordinal()
    if len(jobs) > 1:
        backend.synchronize()

    def search(job: _Job) -> tuple[Bursts, np.ndarray]:
        with backend.own_stream(ordinal) if len(jobs) > 1 else nullcontext():
            found = detect(_reader(x, job.origin, backend), job.length, job.start, job.stop, backend, settings, rate)
        centre = job.centre if center_frequency is None else center_frequency
        return replace(found, start=found.start + job.origin), np.full(len(found), centre if centre and rate else 0.0)

    parts, centres = zip((Bursts.none(), np.empty(0)), *in_threads(search, jobs, min(threads, len(jobs))), strict=True)
    bursts, rate = Bursts.join(parts), float(rate or 1)
    times = bursts.start, bursts.length, bursts.start / rate, bursts.length / rate
    return BurstTable(*times, bursts.frequency * rate + np.concatenate(centres), bursts.bandwidth * rate, bursts.snr_db)


class _Job(NamedTuple):
    origin: int
    length: int
    centre: float | None
    start: int
    stop: int


def _jobs(x: Any, threads: int, least: int) -> Iterator[_Job]:
    """Each unbroken piece of a recording, cut so that every thread has the same amount to do."""
    pieces = x.pieces if hasattr(x, "pieces") else [(0, len(x), getattr(x, "center_frequency", None))]
    for origin, end, centre in pieces:
        length = end - origin
        count = 1 if threads == 1 else min(threads * -(-length // (threads * DETECTION_BLOCK)), length // least)
        for start, stop in pairwise(length * n // max(count, 1) for n in range(max(count, 1) + 1)):
            yield _Job(origin, length, centre, start, stop)


def _reader(x: Any, origin: int, backend: Backend) -> Reader:
    def read(start: int, stop: int) -> Array:
        if hasattr(x, "read_to"):
            return x.read_to(backend, origin + start, origin + stop)
        samples = x[origin + start : origin + stop]
        if not isinstance(samples, np.ndarray):
            samples = backend.asarray(samples) if on_gpu(samples) else np.asarray(samples)
        if samples.dtype.kind not in "iufc" or samples.ndim != 1:
            raise UsageError(f"find_bursts takes a vector of numbers, not {samples.ndim} axes of {samples.dtype}")
        kind = np.dtype(np.complex64 if samples.dtype.kind == "c" else np.float32)
        if backend.has_kernels and isinstance(samples, np.ndarray):
            pinned = backend.staging_buffer(len(samples) * kind.itemsize).view(kind)
            np.copyto(pinned, samples, casting="unsafe")
            samples = pinned
        return backend.asarray(samples, kind)

    return read
