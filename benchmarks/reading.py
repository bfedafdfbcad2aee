"""How fast captures open and read, as ratios from one run: `python -m benchmarks.reading`.

Every figure is the least CPU time of several tries, on files that are in the page cache.
"""

import json
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gpufp.captures import open_capture, parse_type
from gpufp.dataset.sources import find_sources

SAMPLES = 1 << 24
SMALL_FILES = 20_000
Row = tuple[str, str, float, float]


def best_of(
    first: Callable[[], object], second: Callable[[], object], tries: int = 5, calls: int = 1
) -> tuple[float, float]:
    """Seconds a call of each. They take turns, so that both meet the same load."""
    least = [np.inf, np.inf]
    for _ in range(tries):
        for place, work in enumerate((first, second)):
            started = time.process_time()
            for _ in range(calls):
                work()
            least[place] = min(least[place], (time.process_time() - started) / calls)
    return least[0], least[1]


def write_capture(folder: Path, kind: str, dtype: str, size: int, annotations: int = 0) -> tuple[Path, Path, int]:
    """A capture of `size` bytes, sparse if it is huge: the file to open, the data file and its header's size."""
    sample_type = parse_type(dtype)
    stem = f"{kind}-{dtype}-{size}-{annotations}"
    path = data_path = folder / f"{stem}.{dtype if kind == 'raw' else kind}"
    header = b""
    if kind == "wav":
        layout = 1, 2, 10**6, 10**6 * sample_type.sample_bytes, sample_type.sample_bytes, 4 * sample_type.sample_bytes
        header = struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", 0, b"WAVEfmt ", 16, *layout, b"data", size % 2**32)
    elif kind == "sigmf":
        path, data_path = folder / f"{stem}.sigmf-meta", folder / f"{stem}.sigmf-data"
        marks = [
            {"core:sample_start": n, "core:sample_count": 64, "core:label": f"r{n % 9}"} for n in range(annotations)
        ]
        path.write_text(json.dumps({"global": {"core:datatype": sample_type.name}, "annotations": marks}))
    count = size // sample_type.stored.itemsize if size < 1 << 30 else 4096
    with data_path.open("wb") as file:
        file.write(header)
        np.resize(np.random.default_rng(0).integers(1, 127, 4099), count).astype(sample_type.stored).tofile(file)
        file.truncate(len(header) + size)
    return path, data_path, len(header)


def with_fromfile(path: Path, dtype: str, offset: int = 0) -> np.ndarray:
    """The leanest NumPy: one read, one cast, and the scaling in place."""
    stored = parse_type(dtype).stored
    values = np.fromfile(path, stored, offset=offset).astype(np.float32, copy=False)
    half_scale = 2 ** (8 * stored.itemsize - 1)
    if stored.kind == "u":
        values -= half_scale
    if stored.kind != "f":
        values *= 1 / half_scale
    return values.view(np.complex64)


def read_all(path: Path) -> np.ndarray:
    return open_capture(path)[:]


def reading(folder: Path) -> Iterator[Row]:
    for kind, dtype in (("raw", "cu8"), ("raw", "cs16"), ("raw", "cf32"), ("sigmf", "cs16"), ("wav", "cs16")):
        path, data_path, offset = write_capture(folder, kind, dtype, SAMPLES * parse_type(dtype).sample_bytes)
        ours, theirs = partial(read_all, path), partial(with_fromfile, data_path, dtype, offset)
        np.testing.assert_array_equal(ours()[::1001], theirs()[::1001])
        yield f"Read {SAMPLES:,} samples, {kind} {dtype}", "`numpy.fromfile` and conversion", *best_of(ours, theirs)
        data_path.unlink()


def opening(folder: Path) -> Iterator[Row]:
    for kind, dtype in (("raw", "cf32"), ("sigmf", "cs16"), ("wav", "cs16")):
        large, small = (write_capture(folder, kind, dtype, size)[0] for size in (10**11, 10**6))
        times = best_of(partial(open_capture, large), partial(open_capture, small), calls=200)
        yield f"Open 100 GB, {kind} {dtype}", "1 MB", *times


def spans(folder: Path) -> Iterator[Row]:
    capture = open_capture(write_capture(folder, "raw", "cs16", 4 * SAMPLES)[0])
    starts = np.arange(0, SAMPLES, 2048)
    out = np.empty((len(starts), 4096), np.uint8)

    def one_by_one() -> None:
        for start, row in zip(starts.tolist(), out, strict=True):
            capture.read_raw(start, start + 1024, row)

    times = best_of(partial(capture.read_spans, starts, 1024, out), one_by_one)
    yield f"Read {len(starts):,} bursts of a crowded capture", "A call for each", *times


def annotations(folder: Path) -> Iterator[Row]:
    many, few = (write_capture(folder, "sigmf", "cs16", 10**6, count)[0] for count in (100_000, 10_000))
    times = best_of(lambda: open_capture(many).annotations, lambda: open_capture(few).annotations)
    yield "Read 100,000 annotations", "10,000", *times


def small_files(folder: Path) -> Iterator[Row]:
    burst = np.random.default_rng(0).normal(size=2048).astype(np.float32)
    root = folder / "bursts"
    for emitter in range(10):
        (root / str(emitter)).mkdir(parents=True)
        for number in range(SMALL_FILES // 10):
            burst.tofile(root / str(emitter) / f"{number}.cf32")
    times = best_of(
        lambda: sum(len(source.open()[:]) for source in find_sources(root)),
        lambda: sum(len(with_fromfile(path, "cf32")) for path in sorted(root.glob("*/*"))),
        tries=3,
    )
    yield f"Find, open and read {SMALL_FILES:,} one-burst files", "`glob` and `numpy.fromfile`", *times


def main() -> None:
    print("| Job | Against | gpufp, ms | Other, ms | Time ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for measure in (reading, opening, spans, annotations, small_files):
            for job, against, ours, theirs in measure(Path(folder)):
                print(
                    f"| {job} | {against} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {ours / theirs:.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
