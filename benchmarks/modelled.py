"""Counts and best-case H100 times, with no GPU: python -m tests.cupy_on_cpu --gb 16 python -m benchmarks.modelled

The LoRa rows need GPUFP_DATA. Nothing here is a measurement of a GPU.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gpufp
from benchmarks.measuring import cpu_seconds, print_markdown
from gpufp.device import select_backend
from gpufp.jobs.bench_job import CrowdedBand
from gpufp.simulate import reference_segments


def spent_on(work: Callable[[], object]) -> dict[str, Any]:
    from tests.cupy_on_cpu.account import measured

    work()
    with measured() as spent:
        work()
    return spent


def row(name: str, spent: dict[str, Any], count: int, unit: str) -> tuple[object, ...]:
    def each(seconds: float) -> str:
        return f"{1e9 * seconds / count:.3g}"

    largest = sorted(spent["by_kernel"].items(), key=lambda item: -item[1][3])[:6]
    kernels = ", ".join(f"{kernel[:24]} {each(figures[3])}" for kernel, figures in largest)
    return name, f"{each(spent['modelled_seconds'])} a {unit}", spent["launches"], spent["waits"], kernels


def array_rows() -> Iterator[tuple[object, ...]]:
    x = reference_segments(128)
    yield row("`entropies`, reference workload", spent_on(lambda: gpufp.entropies(x)), len(x), "segment")
    if data := os.environ.get("GPUFP_DATA"):
        wired, room = (gpufp.read_bursts(Path(data, "lora", setting), device="cpu") for setting in ("wired", "room"))
        some = room.x[::14]
        yield row("`entropies`, LoRa bursts", spent_on(lambda: gpufp.entropies(some)), len(some), "segment")
        model = gpufp.Fingerprinter(device="cpu").fit(wired.x, wired.labels, wired.groups).set_params(device="cuda")
        yield row("`Fingerprinter.identify`, LoRa", spent_on(lambda: model.identify(room.x)), len(room.x), "burst")


def main() -> None:
    select_backend("cuda")
    with TemporaryDirectory() as folder:
        band = CrowdedBand(Path(folder))
        short, long = (spent_on(lambda repeats=repeats: band.identify(repeats, "cuda")) for repeats in (1, 4))
        further = band.identify(4, "cpu").bursts - band.identify(1, "cpu").bursts
        on_cpu = cpu_seconds(lambda: band.identify(4, "cpu"))
    rows = [*array_rows(), row("`identify`, crowded capture", long, 4 * band.samples, "sample")]
    print_markdown("Modelled on an H100", ("Job", "ns", "Launches", "Waits", "Largest kernels, ns"), rows)
    host = [
        ("Each further burst, us", f"{1e6 * (long['host_seconds'] - short['host_seconds']) / further:.0f}"),
        ("2^23 samples, as a share of the CPU path's time", f"{long['host_seconds'] / on_cpu:.2f}"),
        ("Launches and FFT plans for 2^21 samples", f"{short['launches']}, {short['fft_plans']}"),
    ]
    print_markdown("The host's CPU time, with a stand-in for the GPU", ("What", "Figure"), host)


if __name__ == "__main__":
    main()
