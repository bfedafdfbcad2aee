"""Every feature, through the API and the command line, over sizes and shapes. Name parts to run only those.

    python -m benchmarks.sweep [shapes] [counts] [functions] [commands]

With a GPU the counts reach a million segments; `--million` asks that of a CPU. GPUFP_DATA adds real captures.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from math import log2
from pathlib import Path

import numpy as np

import gpufp
from benchmarks.measuring import announced_backend, cpu_seconds, print_markdown
from gpufp.device import Backend
from gpufp.features.pipeline import FAMILIES
from gpufp.jobs.bench import seconds_for
from gpufp.simulate import labelled_bursts, reference_segments, study_transients, write_capture

Rows = Iterator[tuple[object, ...]]
LLOYD_ITERATIONS = 15


def operations(length: int, is_complex: bool, side: int) -> float:
    """Real additions and multiplications for one segment's entropies, as the textbook algorithms take them."""
    half_band, nfft = length * (2 if is_complex else 1), min(128, 1 << length.bit_length() - 1)
    frames = (length - nfft) // (nfft // 2) + 1
    transforms = (
        5 * (length + half_band) * log2(half_band) + 2.5 * side**2 * log2(side) + 5 * frames * nfft * log2(nfft)
    )
    lag_products, k_means, svd = 14 * half_band * side / 2, 3 * LLOYD_ITERATIONS * side**2, 8 / 3 * side**3
    return transforms + lag_products + k_means + svd + (14 * frames + 6) * nfft**2 / 2


def cost(work: Callable[[], object], backend: Backend) -> float:
    """Wall time on a GPU, and CPU time on a CPU, where the number of threads would otherwise blur it."""
    return seconds_for(work, backend) if backend.has_kernels else cpu_seconds(work)


def shape_rows(backend: Backend) -> Rows:
    def each(length: int, is_complex: bool, side: int) -> float:
        count = max(4, int((2e11 if backend.has_kernels else 4e9) / operations(length, is_complex, side)))
        x = reference_segments(min(count, max(2, (1 << 19) // length)), samples=length)
        x = backend.asarray(x if is_complex else x.real)[backend.asarray(np.arange(count) % len(x))]
        return cost(partial(gpufp.entropies, x, times=side, bins=side), backend) / count

    per_operation = each(1024, True, 128) / operations(1024, True, 128)
    for side in (32, 64, 128, 256, 512):
        for is_complex in (True, False):
            cells = []
            for length in (128, 1000, 1024, 8191, 160_000):
                seconds = each(length, is_complex, side)
                predicted = per_operation * operations(length, is_complex, side)
                cells.append(f"{float(f'{1e6 * seconds:.3g}'):,g} ({seconds / predicted:.1f})")
            yield side, "complex" if is_complex else "real", *cells


def count_rows(backend: Backend) -> Rows:
    distinct, most = reference_segments(1000), 6 if backend.has_kernels or "--million" in sys.argv else 4
    for count in (10**power for power in range(most + 1)):
        x = np.resize(distinct, (count, 1024))
        gpufp.entropies(x[:1000])
        began = time.perf_counter()
        gpufp.entropies(x)
        seconds = time.perf_counter() - began
        if count <= 10**5:
            tracemalloc.start()
            gpufp.entropies(x)
        peak = f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f}" if tracemalloc.is_tracing() else ""
        tracemalloc.stop()
        yield f"{count:,}", f"{seconds:.3g}", f"{count / seconds:,.0f}", peak


def calls(x: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, Callable[[], object]]]:
    if isinstance(x, np.ndarray) and len(x[0]) <= 4096:
        yield "`spwvd`", partial(gpufp.spwvd, x)
        yield "`denoise`", partial(gpufp.denoise, gpufp.spwvd(x))
        yield "`bispectrum`", partial(gpufp.bispectrum, x)
        yield "`bispectrum`, power, smoothed", partial(gpufp.bispectrum, x, estimator="power", smoothing=2)
    for name in FAMILIES:
        try:
            extractor = gpufp.FeatureExtractor(name).fit(x, labels)
        except gpufp.GpufpError:
            continue
        if len(extractor.get_feature_names_out()):
            yield f"{name} family", partial(extractor.transform, x)
    model = gpufp.Fingerprinter()
    yield "`Fingerprinter.fit`", partial(model.fit, x, labels)
    yield "`Fingerprinter.identify`", partial(model.identify, x)
    if len(x[0]) > 4096:
        yield 'fit, method="transient"', partial(gpufp.Fingerprinter(method="transient").fit, x, labels)
    yield "`cluster`", partial(gpufp.cluster, x)


def function_rows(backend: Backend, data: Path | None) -> Rows:
    sets = {"Iridium-like": labelled_bursts(6, bursts=50, recordings=2)[:2], "Transients": study_transients(4)[:2]}
    lengths = np.random.default_rng(0).integers(700, 1024, len(sets["Iridium-like"][0]))
    ragged = [row[:length] for row, length in zip(sets["Iridium-like"][0], lengths, strict=True)]
    sets["Of unequal lengths"] = ragged, sets["Iridium-like"][1]
    if data:
        lora = gpufp.read_bursts(data / "lora" / "wired")
        sets["LoRa"] = lora.x, lora.labels
    table: dict[str, dict[str, str]] = {}
    for title, (x, labels) in sets.items():
        for name, work in calls(x, labels):
            table.setdefault(name, {})[title] = f"{1e3 * seconds_for(work, backend, 1) / len(x):.3g}"
    yield "Bursts x samples", *(f"{len(x):,} x {len(x[0]):,}" for x, _ in sets.values())
    yield from ((name, *(found.get(title, "") for title in sets)) for name, found in table.items())


def command_rows() -> Rows:
    commands = [
        "train known.sigmf-meta -o model.gpufp",
        "identify model.gpufp later.sigmf-meta -o verdicts.csv",
        "extract later.sigmf-meta -o bursts.parquet",
        "extract later.sigmf-meta --cut fixed -o fixed.parquet",
        "evaluate known.sigmf-meta",
        "cluster later.sigmf-meta -o clusters.csv",
        "plot later.sigmf-meta -o later.png",
    ]
    seconds: dict[str, list[str]] = {command: [] for command in commands}
    for bursts in (25, 250):
        with tempfile.TemporaryDirectory() as folder:
            write_capture(Path(folder, "known"), bursts=bursts)
            write_capture(Path(folder, "later"), bursts=bursts, seed=1, annotate=False)
            for command in commands:
                began = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-m", "gpufp", *command.split()], cwd=folder, check=True, capture_output=True
                )
                seconds[command].append(f"{time.perf_counter() - began:.1f}")
    yield from ((f"`{command}`", *times) for command, times in seconds.items())


def main() -> None:
    backend, data = announced_backend(), Path(os.environ["GPUFP_DATA"]) if os.environ.get("GPUFP_DATA") else None
    warnings.simplefilter("ignore", gpufp.GpufpWarning)
    parts = {
        "shapes": (
            "Microseconds a segment (and that over what its operations predict)",
            ("Map", "Samples", "128", "1,000", "1,024", "8,191", "160,000"),
            shape_rows(backend),
        ),
        "counts": ("Entropies of a host array", ("Segments", "Seconds", "A second", "Host MiB"), count_rows(backend)),
        "functions": (
            "Milliseconds a burst",
            ("Call", "Iridium-like", "Transients", "Unequal lengths", *["LoRa"] * bool(data)),
            function_rows(backend, data),
        ),
        "commands": ("Seconds for a command", ("Command", "100 bursts", "1,000 bursts"), command_rows()),
    }
    for name in [name for name in parts if name in sys.argv] or parts:
        print_markdown(*parts[name])


if __name__ == "__main__":
    main()
