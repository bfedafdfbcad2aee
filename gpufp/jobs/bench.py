"""Times the steady-state pipeline on each device of this machine, stage by stage, and the whole job."""

import platform
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gpufp import __version__
from gpufp.batching import in_threads
from gpufp.device import CPU, Array, Backend
from gpufp.features.pipeline import features_of_rows, make_families
from gpufp.jobs.bench_job import SCENE_SAMPLES, CrowdedBand, JobSpeed
from gpufp.transforms.bispectrum import bispectra
from gpufp.transforms.denoise import denoised
from gpufp.transforms.segments import normalise
from gpufp.transforms.singular_values import singular_values
from gpufp.transforms.spwvd import default_windows, distribution, half_band
from gpufp.transforms.steady_state import Settings

MEDIAN_TOLERANCE, WORST_TOLERANCE = 1e-4, 2e-2
_MOST_GPU_SAMPLES = 1 << 27
_LEAST_JOB_SAMPLES = 1 << 18


def seconds_for(work: Callable[[], object], backend: Backend = CPU, repeats: int = 3) -> float:
    """The median wall time, after one run that compiles kernels and makes FFT plans."""
    times = []
    for _ in range(repeats + 1):
        backend.synchronize()
        began = time.perf_counter()
        work()
        backend.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def _repeated(x: np.ndarray, count: int) -> np.ndarray:
    return x[np.arange(count) % len(x)]


def stage_seconds(
    x: np.ndarray, settings: Settings, backend: Backend, most: int = 1 << 14, repeats: int = 5
) -> dict[str, float]:
    """Each stage's time for one segment, in a full batch. On a CPU that is the time of one core."""
    count = max(1, min(backend.batch_bytes() // settings.row_bytes(x.shape[1]), most))
    laps: dict[str, list[float]] = defaultdict(list)

    def timed(name: str, stage: Callable[..., Array], *args: object) -> Array:
        backend.synchronize()
        began = time.perf_counter()
        result = stage(*args, backend)
        backend.synchronize()
        laps[name].append((time.perf_counter() - began) / count)
        return result

    def once(repeat: int) -> None:
        rows = backend.asarray(_repeated(np.roll(x, -repeat * count, 0), count))
        unit = timed("normalise", normalise, rows).unit
        z = timed("half band", half_band, unit)
        windows = default_windows(z.shape[1], settings.times, settings.bins, unit.dtype.kind == "c")
        maps = timed("SPWVD", distribution, z, windows)
        clean = timed("k-means", denoised, maps, settings.clusters, settings.engine)
        timed("singular values", singular_values, clean, settings.engine)
        nfft = settings.nfft_for(x.shape[1])
        timed("bispectrum", bispectra, unit, float(settings.order), nfft, settings.estimator, settings.smoothing)

    list(in_threads(once, range(repeats + 1), 1))
    order = ("normalise", "half band", "SPWVD", "k-means", "singular values", "bispectrum")
    return {name: statistics.median(laps[name][1:]) for name in order}


@dataclass(frozen=True)
class DeviceSpeed:
    """Rates are in segments a second."""

    device: str
    segments: int
    entropies: float
    """With the segments already on the device, as is `default_features`."""
    default_features: float
    from_host: float
    """The entropies of a NumPy array, as a NumPy array."""
    one_segment_seconds: float
    stage_seconds: dict[str, float]
    job: JobSpeed


@dataclass(frozen=True)
class SpeedReport:
    workload: str
    machine: str
    version: str
    devices: list[DeviceSpeed]
    """The CPU first."""
    median_difference: float | None
    """Between the GPU's entropies and the CPU's, if there is a GPU."""
    worst_difference: float | None
    agree: bool | None


def _computer(features: str, settings: Settings, backend: Backend) -> Callable[..., Array]:
    families = make_families(features, settings)
    return lambda rows, host=False: features_of_rows(families, rows, backend, host=host)[0]


def _device_speed(
    x: np.ndarray, settings: Settings, backend: Backend, count: int | None, seconds: float, band: CrowdedBand
) -> DeviceSpeed:
    entropies, defaults = (_computer(names, settings, backend) for names in ("entropies", "entropies,profiles"))
    job = band.speed(backend.name, 0 if count else 2 * seconds)
    if count is None:
        trial = _repeated(x, max(2, ((1 << 22) if backend.has_kernels else (1 << 17)) // x.shape[1]))
        rate = len(trial) / seconds_for(lambda: entropies(trial), backend, 1)
        count = max(2, min(int(rate * seconds), _MOST_GPU_SAMPLES // x.shape[1]))
    on_host = _repeated(x, count)
    on_device = backend.asarray(on_host)
    return DeviceSpeed(
        backend.description,
        count,
        count / seconds_for(lambda: entropies(on_device), backend),
        count / seconds_for(lambda: defaults(on_device), backend),
        count / seconds_for(lambda: entropies(on_host, True), backend),
        seconds_for(lambda: entropies(on_device[:1]), backend, 21),
        stage_seconds(x, settings, backend, min(count, 1 << 14)),
        job,
    )


def differences(x: np.ndarray, settings: Settings, backend: Backend) -> tuple[float, float, bool]:
    """The median and worst difference between a device's entropies and the CPU's, and whether they are in tolerance."""
    found, expected = (_computer("entropies", settings, each)(x, True) for each in (backend, CPU))
    apart = np.where(np.isnan(found) & np.isnan(expected), 0, np.abs(found - expected))
    median, worst = float(np.median(apart)), float(apart.max())
    return median, worst, median < MEDIAN_TOLERANCE and worst < WORST_TOLERANCE


def machine_name() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()


def measure(
    x: np.ndarray,
    workload: str,
    settings: Settings,
    backend: Backend,
    *,
    segments: int | None = None,
    seconds: float = 0.4,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> SpeedReport:
    """Time the CPU, and `backend` if it is a GPU, on the segments `x`, repeated to `segments` or to fill `seconds`."""
    backends, devices = [CPU] if backend is CPU else [CPU, backend], []
    with TemporaryDirectory(prefix="gpufp-bench-") as folder:
        samples = min(max(segments * x.shape[1], _LEAST_JOB_SAMPLES), SCENE_SAMPLES) if segments else SCENE_SAMPLES
        band = CrowdedBand(Path(folder), samples)
        for done, each in enumerate(backends):
            progress(done, len(backends))
            devices.append(_device_speed(x, settings, each, segments, seconds, band))
    agreement = (None, None, None) if backend is CPU else differences(x, settings, backend)
    return SpeedReport(workload, machine_name(), __version__, devices, *agreement)
