"""Time and memory to fit the transient method, against SciPy's Hilbert transform with scikit-learn's PCA."""

import argparse
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from scipy.fft import next_fast_len
from scipy.signal import hilbert
from sklearn.decomposition import PCA

from benchmarks.measuring import print_markdown
from gpufp.device import DEVICES, select_backend
from gpufp.features.transient_method import TransientClassifier
from gpufp.simulate import study_transients

SIZES = ((50, 159_901), (20, 159_901), (20, 20_011), (500, 1024))
"""Transients from each of ten radios, and their samples. The first is all of the study's data."""


def seconds(work: Callable[[], object]) -> float:
    """The better of two runs."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(count: int, samples: int, device: str) -> list[str]:
    x, labels, _ = study_transients(count, samples=samples)

    def ours() -> None:
        TransientClassifier(device=device).fit(x, labels)

    def libraries(padded: int = samples) -> None:
        PCA(4, random_state=0).fit_transform(np.abs(hilbert(x, padded))[:, :samples])

    taken = seconds(ours)
    ratios = [seconds(libraries) / taken, seconds(lambda: libraries(next_fast_len(samples))) / taken]
    memory = [(x.nbytes + peak_bytes(work)) / 2**30 for work in (ours, libraries)]
    return [f"{len(x):,} x {samples:,}", f"{taken:.2f}", *(f"{r:.1f}" for r in ratios), *(f"{m:.2f}" for m in memory)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=DEVICES, default="auto")
    device = parser.parse_args().device
    header = ["Transients", "Seconds", "Times as fast", "If they pad the FFT", "Host arrays, GiB", "Theirs, GiB"]
    title = f"Fitting on {select_backend(device).description}. The libraries neither align nor scale"
    print_markdown(title, header, (compare(*size, device) for size in SIZES))


if __name__ == "__main__":
    main()
