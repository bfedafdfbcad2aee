"""Burst detection. `python -m benchmarks.detection` times it, and `--accuracy` counts what it finds.

The real captures are found through GPUFP_DATA. Timing them needs rtl_433 too.
"""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.signal

from benchmarks.measuring import announced_backend, cpu_seconds, print_markdown
from gpufp.bursts import DetectionSettings, detect, downconvert, find_bursts
from gpufp.captures import open_capture
from gpufp.device import Backend
from gpufp.jobs.bench import seconds_for
from gpufp.simulate import Channel, write_capture
from tests.bursts import scenes
from tests.bursts.scenes import Planted, alpha_stable, gaussian, score, traffic, train

SAMPLES = 1 << 23
GPU_REPEATS = 32  # Copies of a recording, end to end, that make one for a GPU.
CROWDED = {"sample_rate": 2e6, "carriers": 8, "overlap": True, "dtype": "cs16"}
Row = tuple[object, ...]


def in_turns(*timers: Callable[[], float]) -> np.ndarray:
    """The least of each one's seconds. They take turns, so that all meet the same load."""
    with patch.dict(os.environ, OMP_NUM_THREADS="1"):
        return np.min([[timer() for timer in timers] for _ in range(3)], axis=0)


def against_rtl_433(folder: Path) -> Iterator[Row]:
    files = sorted(folder.rglob("*.cu8"))

    def theirs() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(["rtl_433", "-F", "null", *(f"-r{file}" for file in files)], capture_output=True, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    ours = partial(cpu_seconds, lambda: [find_bursts(open_capture(file), device="cpu") for file in files], 1)
    one, peer = in_turns(ours, theirs)
    samples = sum(len(open_capture(file)) for file in files)
    yield len(files), f"{samples / one / 1e6:.0f}", f"{samples / peer / 1e6:.0f}", f"{peer / one:.2f}"


def against_scipy(crowded: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for name, samples in [
        ("Noise", gaussian(rng, SAMPLES)),
        ("A burst in 100,000 samples", train(rng, SAMPLES // 100_000, 5000, 1 / 32, 20, pause=95_000)[0]),
        ("Crowded", open_capture(crowded)[:]),
    ]:
        ours = partial(find_bursts, samples, device="cpu")
        theirs = partial(scipy.signal.spectrogram, samples, return_onesided=False)
        one, peer = in_turns(partial(cpu_seconds, ours, 1), partial(cpu_seconds, theirs, 1))
        yield name, f"{len(samples) / one / 1e6:.0f}", f"{peer / one:.2f}"


def on_a_gpu(crowded: Path, backend: Backend) -> Iterator[Row]:
    short, path = open_capture(crowded), crowded.with_name("long_2Msps.cs16")
    ours, theirs = (find_bursts(short, device=device) for device in ("cuda", "cpu"))
    print(
        f"{np.isin(theirs.start, ours.start).sum()} of the CPU's {len(theirs)} starts are among the GPU's {len(ours)}"
    )
    with path.open("wb") as file:
        file.writelines([crowded.with_suffix(".sigmf-data").read_bytes()] * GPU_REPEATS)
    capture = open_capture(path)
    held = backend.xp.tile(short.read_to(backend, 0, len(short)), GPU_REPEATS)
    search = partial(detect, lambda a, b: held[a:b], len(held), 0, len(held), backend, DetectionSettings())
    found = search()
    for name, work in [
        ("`detect`, samples on the device, one thread", search),
        ("`find_bursts`, samples on the device", partial(find_bursts, held, device="cuda")),
        ("`find_bursts`, a cached cs16 file", partial(find_bursts, capture, device="cuda")),
        ("`downconvert`, 16-fold", partial(downconvert, held, found.start, found.frequency, 16, 896, backend)),
    ]:
        seconds = seconds_for(work, backend, 2)
        yield name, f"{len(held) / seconds / 1e6:,.0f}", f"{seconds / len(found) * 1e6:.2f}"


def real_messages(folder: Path) -> Iterator[Row]:
    """Each kind of device has the same say. Those that fail are listed."""
    kinds = scenes.rows_of_messages(folder)
    shares = {kind: (np.mean(rows > 0), np.mean(rows == 1)) for kind, rows in kinds.items()}
    yield f"All {len(kinds)}", sum(map(len, kinds.values())), *map("{:.1%}".format, np.mean([*shares.values()], axis=0))
    for kind, share in shares.items():
        if min(share) < 1:
            yield kind, len(kinds[kind]), *map("{:.0%}".format, share)


def crowding(rng: np.random.Generator, path: Path) -> Iterator[Row]:
    simulated = partial(scenes.simulated, path, bursts=100)
    sea = {"sample_rate": 500e3, "carriers": 8, "channel": Channel(snr_db=15, alpha=1.8, sea=0.3)}
    for name, make in [
        *((f"`simulate --duty {duty}`", partial(simulated, duty=duty)) for duty in (0.05, 0.3, 0.5, 0.75)),
        ("The same at 0.75, unshaped QPSK", partial(simulated, duty=0.75, waveform="qpsk")),
        ("The same at 0.75, 8 carriers at once", partial(simulated, duty=0.75, **CROWDED)),
        ("The demo's scene", partial(simulated, duty=0.5, **sea)),
        ("FSK packets 400 samples apart", partial(scenes.back_to_back, rng, 200, 3000, 400, 0.2, "fsk")),
        *(
            (f"{kind} neighbour 30 dB stronger", partial(scenes.beside_a_neighbour, rng, 100, kind, -0.3))
            for kind in ("qpsk", "msk", "square")
        ),
        ("Beside an FM station", partial(scenes.beside_a_carrier, rng, 200, scenes.fm_station)),
        ("Beside a drifting carrier", partial(scenes.beside_a_carrier, rng, 200, scenes.drifting_carrier)),
    ]:
        yield name, *scored(*make())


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
    with tempfile.TemporaryDirectory() as folder:
        ism = Path(os.environ.get("GPUFP_DATA", folder)) / "ism"
        (accuracy if parser.parse_args().accuracy else speed)(Path(folder) / "scene", ism)


def speed(scene: Path, ism: Path) -> None:
    backend, crowded = announced_backend(), write_capture(scene, samples=SAMPLES, annotate=False, **CROWDED).meta
    if backend.has_kernels:
        print_markdown("A crowded capture on the GPU", ["Work", "MS/s", "us a burst"], on_a_gpu(crowded, backend))
    if ism.exists() and shutil.which("rtl_433"):
        header = ["Files", "MS/s", "rtl_433, MS/s", "Times rtl_433"]
        print_markdown("Short real captures, one thread", header, against_rtl_433(ism))
    header = ["Recording", "MS/s", "Times scipy.signal.spectrogram"]
    print_markdown("Long recordings, one thread", header, against_scipy(crowded))


def accuracy(scene: Path, ism: Path) -> None:
    if ism.exists():
        print_markdown("Real messages", ["Devices", "Messages", "Found", "One row"], real_messages(ism))
    rng, results = np.random.default_rng(2), ["Found", "Extra rows", "Start error: median, 95 %"]
    print_markdown("Lone bursts", ["SNR, dB", "Signal", "Length", "Bandwidth", *results], lone_bursts(rng))
    print_markdown("Channel traffic", ["MS/s", "Noise", "Each channel busy", *results], channel_traffic(rng))
    print_markdown("Close packets and neighbours", ["Scene", *results], crowding(rng, scene))
    print_markdown("Noise alone", ["Noise", "Samples", "False bursts"], false_bursts(rng))


if __name__ == "__main__":
    main()
