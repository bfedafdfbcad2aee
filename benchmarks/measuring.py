"""What the speed benchmarks share."""

import time
from collections.abc import Callable, Iterable, Sequence

from gpufp.device import Backend, select_backend
from gpufp.jobs.bench import machine_name


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of the whole process, all threads together."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def print_markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as it comes, so that a run which is cut short still shows what it measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def announced_backend() -> Backend:
    backend = select_backend("auto")
    print(f"{backend.description}, {machine_name()}")
    return backend
