"""Whole commands on the CPU against another checkout's, start-up included: python -m benchmarks.against CHECKOUT

Each checkout trains its own models. GPUFP_DATA adds the real captures.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import announced_backend, print_markdown
from gpufp.jobs.bench_job import CENTER_FREQUENCY, SAMPLE_RATE, CrowdedBand

ENTROPIES = "import gpufp; gpufp.entropies(gpufp.simulate.reference_segments(16384), device='cpu')"


def seconds(checkout: Path, folder: Path, arguments: list[object]) -> float:
    began, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(checkout.resolve())}
    subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def commands(band: CrowdedBand) -> Iterator[tuple[str, list[object]]]:
    def gpufp(*words: object) -> list[object]:
        return ["-m", "gpufp", *words, "--device", "cpu", *["--overwrite"] * ("-o" in words)]

    tuning = "--sample-rate", SAMPLE_RATE, "--center-frequency", CENTER_FREQUENCY
    yield "`train`, crowded captures", gpufp("train", *sorted(band.folder.glob("known-*-meta")), "-o", "band")
    for power in (23, 27):
        capture = band.capture((1 << power) // band.samples)
        yield f"`identify`, 2^{power} crowded samples", gpufp("identify", "band", capture, "-o", "table", *tuning)
    if data := os.environ.get("GPUFP_DATA"):
        wired, room = (Path(data, "lora", setting).resolve() for setting in ("wired", "room"))
        yield "`train`, 900 LoRa bursts", gpufp("train", wired, "-o", "lora")
        yield "`evaluate`, the same", gpufp("evaluate", wired)
        yield "`identify`, one small file", gpufp("identify", "lora", min(room.glob("*/*")), "-o", "one.csv")
    yield "`entropies`, 16,384 segments", ["-c", ENTROPIES]


def rows(other: Path, folder: Path) -> Iterator[tuple[str, ...]]:
    checkouts = {folder / "ours": Path(__file__).parents[1], folder / "theirs": other}
    for place in checkouts:
        place.mkdir()
    for name, arguments in commands(CrowdedBand(folder)):
        turns = [[seconds(checkout, place, arguments) for place, checkout in checkouts.items()] for _ in range(2)]
        ours, theirs = map(min, zip(*turns, strict=True))
        yield name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"


def main() -> None:
    announced_backend()
    with TemporaryDirectory() as folder:
        header = ("Job", "Seconds", "The other's", "Times as fast")
        print_markdown("Against another checkout", header, rows(Path(sys.argv[1]), Path(folder)))


if __name__ == "__main__":
    main()
