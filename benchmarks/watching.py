"""A job that grows and one that listens: python -m benchmarks.watching [growth] [delay] [memory]"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gpufp
from benchmarks.measuring import print_markdown
from gpufp.dataset import find_sources
from gpufp.simulate import reference_segments, write_capture

_FILES, _LISTEN_SECONDS, _CENTRE = 100_000, 12, 433.92e6


def growth_rows(folder: Path) -> Iterator[tuple[str, str]]:
    segment, captures = reference_segments(1)[0, :256], folder / "in"
    captures.mkdir()
    for number in range(_FILES):
        segment.tofile(captures / f"{number:06}.cf32")

    def timed(output: str | None) -> str:
        began = time.process_time()
        if output:
            gpufp.extract(captures, folder / output, features="moments", device="cpu")
        else:
            [source.path.stat() for source in find_sources(captures)]
        return f"{time.process_time() - began:.1f}"

    yield "Listing them, with their sizes", timed(None)
    for output in ("out.parquet", "out.csv"):
        yield f"All of them to {output}", timed(output)
        segment.tofile(captures / f"one-more-for-{output}.cf32")
        yield f"One more to {output}", timed(output)


def _listener(folder: Path, rate: float, output: str) -> tuple["subprocess.Popen[bytes]", bytes]:
    """`identify` on one thread, reading standard input, and four seconds of cu8 for it."""
    scene = {"sample_rate": rate, "center_frequency": _CENTRE, "dtype": "cu8", "duty": 0.1, "overwrite": True}
    known = [write_capture(folder / f"known-{seed}", bursts=15, seed=seed, **scene).meta for seed in (0, 1)]
    gpufp.train(known, folder / "site.gpufp", overwrite=True, device="cpu")
    samples = write_capture(folder / "later", samples=int(4 * rate), seed=2, **scene).data.read_bytes()
    command = [sys.executable, "-m", "gpufp", "identify", str(folder / "site.gpufp"), "-", "-o", output, "--overwrite"]
    command += ["--dtype", "cu8", "--sample-rate", str(rate), "--center-frequency", str(_CENTRE), "--device", "cpu"]
    pipe, environment = subprocess.PIPE, os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, env=environment), samples


def delay_row(folder: Path, rate: float) -> tuple[str, ...]:
    """Samples are sent at a receiver's pace. A delay runs from a burst's last sample to its line of JSON."""
    (process, samples), step = _listener(folder, rate, "-"), 2 * int(rate / 50)
    time.sleep(5)
    began = time.monotonic()

    def send() -> None:
        assert process.stdin is not None
        with process.stdin:
            for first in range(0, int(2 * rate * _LISTEN_SECONDS), step):
                time.sleep(max(began + (first + step) / 2 / rate - time.monotonic(), 0))
                process.stdin.write(samples[first % len(samples) :][:step])

    threading.Thread(target=send).start()
    arrivals = [(time.monotonic() - began, json.loads(line)) for line in process.stdout or ()]
    delays = [arrival - (row["start"] + row["length"]) / rate for arrival, row in arrivals]
    usage = os.wait4(process.pid, 0)[2]
    busy = (usage.ru_utime + usage.ru_stime) / _LISTEN_SECONDS
    return f"{rate / 1e6:g}", str(len(delays)), f"{np.median(delays):.2f}", f"{max(delays):.2f}", f"{busy:.0%}"


def memory_rows(folder: Path) -> Iterator[tuple[str, str]]:
    process, samples = _listener(folder, 2.4e6, str(folder / "heard.parquet"))
    assert process.stdin is not None
    with process.stdin:
        for repeat in range(1, 129):
            process.stdin.write(samples)
            if repeat in (8, 32, 128):
                status = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
                yield f"{repeat * len(samples) / 1e9:.2f}", str(int(status["VmHWM"].split()[0]) >> 10)
    process.wait()


def main() -> None:
    wanted = sys.argv[1:] or ["growth", "delay", "memory"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "growth" in wanted:
            print_markdown(f"{_FILES:,} files of one burst", ("Job", "CPU seconds"), growth_rows(folder))
        if "delay" in wanted:
            header = ("MS/s", "Bursts", "Median delay, s", "Longest, s", "Of one core, with starting")
            print_markdown("A live pipe", header, (delay_row(folder, rate) for rate in (250e3, 2.4e6)))
        if "memory" in wanted:
            print_markdown("A long pipe", ("GB read", "Peak MiB"), memory_rows(folder))


if __name__ == "__main__":
    main()
