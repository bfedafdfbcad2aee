"""Burst detection. `python -m benchmarks.detection` times it, and `--accuracy` counts what it finds."""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
import scipy.signal

from benchmarks.measuring import announced_backend, cpu_seconds, print_markdown
from gpufp.bursts import DetectionSettings, detect, find_bursts
from gpufp.device import Backend
from tests.bursts.scenes import Planted, alpha_stable, gaussian, score, traffic, train

SAMPLES = 1 << 24
GPU_REPEATS = 16  # Copies of a recording, end to end, that make one for a GPU.
Row = tuple[object, ...]


def wall_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def recordings(rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    impulsive = partial(alpha_stable, alpha=1.5)
    yield "Noise", gaussian(rng, SAMPLES)
    for every in (1_000_000, 100_000, 20_000):
        yield f"A burst in {every:,} samples", train(rng, SAMPLES // every, 5000, 1 / 32, 20, pause=every - 5000)[0]
    yield "Alpha-stable noise, 1.5", impulsive(rng, SAMPLES)
    yield "39 channels, each 3 % busy", traffic(rng, SAMPLES, 2e6, (10, 25), 0.03)[0]
    yield "A short file, 3 bursts", train(rng, 3, 2500, 1 / 4, 30, "fsk", pause=30_000)[0]


def gpu_rate(samples: np.ndarray, backend: Backend) -> str:
    if not backend.has_kernels:
        return "no GPU"
    held = backend.xp.tile(backend.asarray(samples), GPU_REPEATS if len(samples) > SAMPLES // 2 else 1)
    seconds = wall_seconds(
        lambda: detect(lambda a, b: held[a:b], len(held), 0, len(held), backend, DetectionSettings())
    )
    return f"{len(held) / seconds / 1e6:,.0f}"


def speeds(backend: Backend) -> Iterator[Row]:
    for name, samples in recordings(np.random.default_rng(0)):
        ours = partial(find_bursts, samples, device="cpu")
        theirs = partial(scipy.signal.spectrogram, samples, return_onesided=False)
        with patch.dict(os.environ, OMP_NUM_THREADS="1"):
            # They take turns, so that both meet the same load.
            one, peer = np.min([(cpu_seconds(ours, 1), cpu_seconds(theirs, 1)) for _ in range(5)], axis=0)
        ratios = f"{peer / one:.2f}", f"{wall_seconds(theirs) / wall_seconds(ours):.2f}"
        yield name, f"{len(samples) / one / 1e6:.0f}", *ratios, gpu_rate(samples, backend)


def scored(samples: np.ndarray, bursts: list[Planted]) -> Row:
    result = score(find_bursts(samples, device="cpu"), bursts)
    errors = np.quantile(np.abs(result.start_errors), [0.5, 0.95])
    return f"{result.found} of {len(bursts)}", result.extra, "{:.0f}, {:.0f}".format(*errors)


def lone_bursts(rng: np.random.Generator) -> Iterator[Row]:
    for snr_db, kind, length, bins in [
        *((6, "qpsk", *shape) for shape in [(1024, 8), (4096, 64), (2048, 64), (20_000, 128), (60_000, 400)]),
        (6, "noise", 3000, 1),
        (6, "noise", 400, 2),
        (6, "fsk", 4000, 5),
        (6, "ook", 10_000, 100),
        (15, "qpsk", 5000, 32),
        (30, "qpsk", 5000, 32),
        (25, "square", 64, 1),
        (60, "square", 5000, 16),
        (60, "ook", 20_000, 400),
        (30, "fsk", 20_000, 32),
        (30, "chirps", 40_000, 8),
    ]:
        yield snr_db, kind, f"{length:,}", f"1/{bins}", *scored(*train(rng, 200, length, 1 / bins, snr_db, kind))


def channel_traffic(rng: np.random.Generator) -> Iterator[Row]:
    for rate in (1e6, 2e6):
        for noise, background in (("Gaussian", gaussian), ("Alpha 1.5", partial(alpha_stable, alpha=1.5))):
            for load in (0.03, 0.2):
                scene = traffic(rng, 4_000_000, rate, (12, 27), load, background)
                yield f"{rate / 1e6:.0f}", noise, f"{load:.0%}", *scored(*scene)


def stepping(rng: np.random.Generator, count: int) -> np.ndarray:
    """Gain that steps within 30 dB, every 100,000 to 500,000 samples."""
    lengths = rng.integers(100_000, 500_000, count // 100_000)
    return gaussian(rng, count) * np.repeat(10 ** rng.uniform(0, 1.5, len(lengths)).astype("f4"), lengths)[:count]


def false_bursts(rng: np.random.Generator) -> Iterator[Row]:
    def coloured(rng: np.random.Generator, count: int) -> np.ndarray:
        return scipy.signal.lfilter([1], [1, -0.8], gaussian(rng, count)) + 30 * np.exp(0.77j * np.arange(count))

    for name, make, size, count in [
        ("White", gaussian, 20_000_000, 50),
        ("White, in files of 50,000 samples", gaussian, 50_000, 2000),
        ("Real", lambda rng, count: gaussian(rng, count).real, 10_000_000, 10),
        ("Sloping by 19 dB, with a spur", coloured, 10_000_000, 10),
        ("Gain stepping about 330 times", stepping, 10_000_000, 10),
        ("Alpha-stable, 1.5", partial(alpha_stable, alpha=1.5), 10_000_000, 10),
        ("Alpha-stable, 1.2", partial(alpha_stable, alpha=1.2), 10_000_000, 10),
    ]:
        yield name, f"{size * count:.0e}", sum(len(find_bursts(make(rng, size), device="cpu")) for _ in range(count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true")
    if not parser.parse_args().accuracy:
        header = ["Recording", "MS/s, one thread", "Times SciPy, one thread", "Times SciPy, every core", "MS/s, GPU"]
        print_markdown("Detection against scipy.signal.spectrogram alone", header, speeds(announced_backend()))
        return
    rng, results = np.random.default_rng(2), ["Found", "Extra rows", "Start error: median, 95 %"]
    print_markdown("Lone bursts", ["SNR, dB", "Signal", "Length", "Bandwidth", *results], lone_bursts(rng))
    print_markdown("Channel traffic", ["MS/s", "Noise", "Each channel busy", *results], channel_traffic(rng))
    print_markdown("Noise alone", ["Noise", "Samples", "False bursts"], false_bursts(rng))


if __name__ == "__main__":
    main()
