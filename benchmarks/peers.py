"""The reference workload against other ways to compute it, in one run. Also thread scaling and start-up times."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np

import gpufp
from benchmarks.baselines import plain_numpy
from benchmarks.measuring import announced_backend, cpu_seconds, print_markdown
from gpufp.device import Backend, cpu_count
from gpufp.jobs.bench import WORST_TOLERANCE, seconds_for
from gpufp.simulate import reference_segments
from tests.support import definitions

CHECKED = 16
SEGMENTS = reference_segments(4096)
EXPECTED = np.array([definitions.entropies(segment) for segment in SEGMENTS[:CHECKED]])


def error_of(found: np.ndarray) -> str:
    return f"{np.abs(found[:CHECKED] - EXPECTED[: len(found)]).max():.0e}"


def one_by_one(function: Callable[[np.ndarray], tuple[float, ...]]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.array([function(row) for row in x])


def cpu_rows() -> Iterator[tuple[str, ...]]:
    ways = {
        "plain NumPy": (one_by_one(plain_numpy.entropies), 256),
        "gpufp": (partial(gpufp.entropies, device="cpu"), 2048),
        'gpufp, engine="library"': (partial(gpufp.entropies, device="cpu", engine="library"), 64),
    }
    if find_spec("torch"):
        import torch

        from benchmarks.baselines.pytorch import Pipeline

        if not torch.cuda.is_available():
            run = partial(Pipeline("cpu").entropies, solver=torch.linalg.svdvals)
            ways["PyTorch, not compiled"] = (lambda x: run(torch.tensor(x)).numpy(), 64)
    if find_spec("tftb"):
        from benchmarks.baselines import toolboxes

        ways["tftb and scikit-learn"] = (one_by_one(toolboxes.entropies), 4)
    from threadpoolctl import threadpool_limits

    plain = None
    for name, (work, count) in ways.items():
        error = error_of(work(SEGMENTS[: min(count, CHECKED)]))
        # A library's idle threads spin, which would count against the peers.
        with threadpool_limits(1):
            each = cpu_seconds(partial(work, SEGMENTS[:count])) / count
        plain = plain or each
        yield name, f"{1e3 * each:.3g}", f"{plain / each:.3g}", error


def thread_rows() -> Iterator[tuple[object, ...]]:
    alone = None
    for threads in sorted({1, 2, cpu_count()}):
        with patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
            rate = len(SEGMENTS) / seconds_for(lambda: gpufp.entropies(SEGMENTS, device="cpu"))
        alone = alone or rate
        yield threads, f"{rate:,.0f}", f"{rate / alone:.2f}"


def best_library_rate(backend: Backend) -> tuple[str, float, str]:
    """The PyTorch pipeline with the fastest solver that is right, and a table of them all."""
    import torch

    from benchmarks.baselines.pytorch import SOLVERS, Pipeline, bits

    pipeline, x = Pipeline("cuda"), torch.tensor(SEGMENTS, device="cuda")
    maps = pipeline.clean_maps(x)
    exact, rates, rows = bits(torch.linalg.svdvals(maps[:128].double().cpu())), {}, []
    for name, (solver, count) in SOLVERS.items():
        try:
            error = (bits(solver(maps[:128])).cpu() - exact).abs().max().item()
            rate = count / seconds_for(partial(solver, maps[:count]), backend, 1)
        except Exception as failure:
            rows.append((name, "failed", " ".join(str(failure).split())[:80]))
            continue
        rows.append((name, f"{rate:,.0f}", f"{error:.0e}"))
        rates[name] = rate if error < WORST_TOLERANCE else 0
    print_markdown("Singular values from GPU libraries", ("Way", "Maps a second", "Worst entropy error"), rows)
    best = max(rates, key=rates.__getitem__)
    whole = partial(pipeline.entropies, x, SOLVERS[best][0])
    return f"PyTorch with {best}", len(x) / seconds_for(whole, backend, 2), error_of(whole().cpu().numpy())


def gpu_rows(backend: Backend) -> list[tuple[str, ...]]:
    x = backend.xp.tile(backend.asarray(SEGMENTS), (32, 1))
    extractor = gpufp.FeatureExtractor().fit(SEGMENTS[:2])
    ways = {"gpufp": (gpufp.entropies, len(x)), "gpufp, default features": (extractor.transform, len(x))}
    if find_spec("cuml"):
        ways["cuML k-means and CuPy SVD"] = (partial(gpufp.entropies, engine="library"), 64)
    results = [
        (name, count / seconds_for(partial(work, x[:count]), backend), error_of(work(x[:CHECKED]).get()[:, :3]))
        for name, (work, count) in ways.items()
    ]
    backend.release_memory()
    results += [best_library_rate(backend)] if find_spec("torch") else []
    library = max((rate for name, rate, _ in results if not name.startswith("gpufp")), default=np.nan)
    return [(name, f"{rate:,.0f}", f"{rate / library:.3g}", error) for name, rate, error in results]


def start_up_rows(backend: Backend) -> Iterator[tuple[str, str]]:
    commands = {"`import gpufp`": ["-c", "import gpufp"], "`gpufp --help`": ["-m", "gpufp", "--help"]}
    for name, arguments in commands.items():
        run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        yield name, f"{1e3 * seconds_for(run, repeats=5):.0f}"
    one = partial(gpufp.entropies, SEGMENTS[0])
    yield f"One segment, warm, on {backend.name}", f"{1e3 * seconds_for(one, backend, 101):.2f}"


def main() -> None:
    backend = announced_backend()
    if backend.has_kernels:
        print_markdown("GPU", ("Way", "Segments a second", "Times the best library", "Worst error"), gpu_rows(backend))
    print_markdown("CPU", ("Way", "CPU ms a segment", "Times plain NumPy", "Worst error"), cpu_rows())
    print_markdown("Threads", ("Threads", "Segments a second", "Times one thread"), thread_rows())
    print_markdown("Latency", ("What", "Milliseconds"), start_up_rows(backend))


if __name__ == "__main__":
    main()
