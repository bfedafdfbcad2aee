"""From cached files to Parquet against the in-memory rate, and peak memory as the input grows.

`--memory` instead makes the runs over 1 GB and 10 GB, which need that much free disk.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import gpufp
from benchmarks.measuring import announced_backend, print_markdown
from gpufp.device import Backend
from gpufp.jobs.bench import seconds_for
from gpufp.simulate import reference_segments, write_capture


def rate_rows(folder: Path, backend: Backend) -> Iterator[tuple[str, ...]]:
    distinct = reference_segments(4096)
    count, small_files = (1 << 20, 20_000) if backend.has_kernels else (1 << 14, 1 << 14)
    whole = np.round(distinct.view(np.float32) * (120 / np.abs(distinct).max())).astype(np.int8)
    for name, samples in (("long.cf32", distinct), ("long.cs8", whole)):
        with (folder / name).open("wb") as file:
            for _ in range(count // len(distinct)):
                samples.tofile(file)
    (folder / "small").mkdir()
    for place in range(small_files):
        distinct[place % len(distinct)].tofile(folder / "small" / f"{place:06}.cf32")

    x = backend.xp.tile(backend.asarray(distinct), (32 if backend.has_kernels else 1, 1))
    cases = [
        ("One cf32 file", "long.cf32", "fixed", count, "entropies"),
        ("One cf32 file", "long.cf32", "fixed", count, "entropies,profiles"),
        ("One cs8 file", "long.cs8", "fixed", count, "entropies,profiles"),
        (f"{small_files:,} one-burst files", "small", "auto", small_files, "entropies,profiles"),
    ]
    for title, name, cut, rows, features in cases:
        in_memory = len(x) / seconds_for(partial(gpufp.FeatureExtractor(features).fit(x[:2]).transform, x), backend)
        job = partial(gpufp.extract, folder / name, folder / "out", cut=cut, features=features, overwrite=True)
        from_file = rows / seconds_for(job, backend, 1)
        yield title, features, f"{from_file:,.0f}", f"{from_file / in_memory:.0%}"


def peak_of(*arguments: object) -> tuple[float, float]:
    """The peak resident MiB of a command, and its seconds."""
    # From a small parent, since a child starts with its parent's peak.
    watcher = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    command, began = [sys.executable, "-m", "gpufp", *map(str, arguments)], time.perf_counter()
    done = subprocess.run([sys.executable, "-c", watcher, *command], capture_output=True, text=True, check=True)
    if "wrote" not in done.stderr:
        raise RuntimeError(done.stderr)
    return int(done.stdout.split()[-1]) / 1024, time.perf_counter() - began


def memory_rows(folder: Path) -> Iterator[tuple[str, ...]]:
    scene = write_capture(folder / "scene", samples=125_000_000, duty=0.02, annotate=False).data.read_bytes()
    capture = folder / "large.cf32"
    for gigabytes in (1, 10):
        with capture.open("wb") as file:
            file.writelines([scene] * gigabytes)
        for cut in ("bursts", "fixed"):
            peak, seconds = peak_of(
                "extract", capture, "-o", folder / "out", "--cut", cut, "--device", "cpu", "--overwrite"
            )
            yield f"{gigabytes} GB", f"`--cut {cut}`", f"{peak:.0f}", f"{seconds:.0f}"


def main() -> None:
    backend = announced_backend()
    warnings.simplefilter("ignore", gpufp.GpufpWarning)
    with tempfile.TemporaryDirectory() as folder:
        if "--memory" in sys.argv:
            print_markdown("Peak memory", ("Input", "Cut", "MiB", "Seconds"), memory_rows(Path(folder)))
        else:
            header = ("Input", "Features", "Segments a second", "Of the in-memory rate")
            print_markdown("File to Parquet", header, rate_rows(Path(folder), backend))


if __name__ == "__main__":
    main()
