"""`identify` on a crowded raw capture, timed at several lengths. With `--profile`, also where the host's time goes."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import announced_backend, print_markdown
from gpufp.device import Backend
from gpufp.jobs.bench_job import CrowdedBand


def timed_rows(band: CrowdedBand, backend: Backend) -> Iterator[tuple[str, ...]]:
    cases = [("cpu", 4, "parquet")]
    if backend.has_kernels:
        cases += [("cuda", repeats, "parquet") for repeats in (4, 64, 512)] + [("cuda", 512, "csv")]
    on_cpu = None
    for device, repeats, ending in cases:
        runs = [band.identify(repeats, device, f"verdicts.{ending}") for _ in range(4)]
        median = sorted(runs[1:], key=lambda run: run.seconds)[1]
        rate = median.samples / median.seconds
        on_cpu = on_cpu or rate
        sizes = f"{median.samples:,}", f"{median.bursts:,}"
        yield device, ending, *sizes, f"{runs[0].seconds:.2f}", f"{rate / 1e6:,.1f}", f"{rate / on_cpu:.1f}"


def sampled_lines(work: Callable[[], object]) -> list[tuple[str, int]]:
    """The innermost line of ours in each thread, looked at every millisecond. cProfile would see only one thread."""
    counts: Counter[str] = Counter()
    worker = threading.Thread(target=work)
    worker.start()
    while worker.is_alive():
        for frame in sys._current_frames().values():
            ours = []
            while frame and len(ours) < 2:
                if "/gpufp/" in frame.f_code.co_filename:
                    ours.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno} {frame.f_code.co_name}")
                frame = frame.f_back
            counts.update([" < ".join(ours)] if ours else [])
        time.sleep(1e-3)
    return counts.most_common(30)


def main() -> None:
    backend = announced_backend()
    with TemporaryDirectory() as folder:
        band = CrowdedBand(Path(folder))
        header = ("Device", "Table", "Samples", "Bursts", "First run, s", "MS/s", "Times the CPU")
        print_markdown("Crowded capture to verdicts", header, timed_rows(band, backend))
        if "--profile" in sys.argv:
            repeats = 512 if backend.has_kernels else 4
            lines = sampled_lines(lambda: band.identify(repeats, backend.name))
            print_markdown("Where the threads are", ("Line", "Looks"), lines)


if __name__ == "__main__":
    main()
