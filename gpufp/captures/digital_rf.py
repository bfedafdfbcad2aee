"""Digital RF: a channel's `rf@TIME.h5` files as one stream, without the samples that were never recorded."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpufp.captures import clock, hdf5
from gpufp.captures.arrays import array_store
from gpufp.captures.axes import Axes
from gpufp.captures.capture import Capture
from gpufp.captures.headed import positive
from gpufp.captures.options import ReadOptions
from gpufp.captures.problems import parsing, warn
from gpufp.captures.sample_types import SampleType
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import JoinedStore, Store
from gpufp.captures.variables import Variable, is_numeric
from gpufp.errors import FileError

MOST_FILES = 1_000_000
DATA_FILE = re.compile(r"rf@\d+\.\d+\.h5")
SUBFOLDER = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d")
_KIND = "Digital RF file"
_SCANNED_BYTES = 1 << 22
_LEAST_GAP, _LONGEST_CLIPPING = 8, 256

Result = TypeVar("Result")


class _Run(NamedTuple):
    start: int
    stop: int
    time: int
    """In samples since 1970."""
    is_filler: bool = False


class _File(NamedTuple):
    path: Path
    size: int
    data: Variable
    rate: Fraction | None
    runs: list[_Run]

    def store(self, channel: int) -> tuple[Store, SampleType, SampleType, int]:
        axes = Axes(self.data.shape, (), 0, channel=1 if len(self.data.shape) == 2 else None)
        return array_store(self.path, self.size, self.data, axes, channel)


def channel_folder(file: Path) -> Path:
    return file.parent.parent if SUBFOLDER.fullmatch(file.parent.name) else file.parent


def data_files(folder: Path) -> list[Path]:
    """Those of a channel, or of one of its subfolders."""
    with parsing(folder, "Digital RF channel"):
        folders = [folder, *(each for each in folder.iterdir() if SUBFOLDER.fullmatch(each.name))]
        files = [each for parent in folders for each in parent.iterdir() if DATA_FILE.fullmatch(each.name)]
    return sorted(files, key=lambda file: float(file.name[3:-3]))


def open_channel(path: Path, options: ReadOptions) -> Capture:
    """`path` is a channel's folder, or one of its files."""
    paths = data_files(path) if path.is_dir() else [path]
    if not paths:
        raise FileError(path, "is a folder, not a file or a Digital RF channel. Name a saved file")
    if len(paths) > MOST_FILES:
        raise FileError(path, f"has more than the limit of {MOST_FILES:,} files. Name its subfolders")
    files = list(_each(_read_file, paths, is_needed=True))
    first = files[0]
    for file in files:
        if (file.rate, file.data.dtype, file.data.shape[1:]) != (first.rate, first.data.dtype, first.data.shape[1:]):
            raise FileError(path, f"{file.path.name} has another rate or type than {first.path.name}. Part them")
    channels = first.data.shape[1] if len(first.data.shape) == 2 else 1
    channel = options.channel_of(path, channels)
    metadata = sorted(channel_folder(paths[0]).glob("metadata/*/*@*.h5"))
    tunings = sorted(
        (index, centers[channel if len(centers) > channel else 0])
        for found in _each(_read_tunings, metadata)
        for index, centers in found
    )
    runs = [run for file in files for run in file.runs]
    firsts = np.cumsum([0, *(run.stop - run.start for run in runs)]).tolist()
    _, sample_type, in_file, _ = first.store(channel)
    return Capture(
        path=path,
        files=tuple(paths),
        format="digital-rf",
        sample_type=sample_type,
        dtype=in_file.name,
        store=JoinedStore([(partial(_store, file, channel), run.start) for file in files for run in file.runs], firsts),
        pieces=_pieces(runs, firsts, tunings, first.rate),
        sample_rate=float(first.rate) if first.rate else None,
        channels=channels,
        channel=channel,
    )


def _store(file: _File, channel: int) -> Store:
    return file.store(channel)[0]


def _each(read: Callable[[Path, int, int], Result], paths: list[Path], is_needed: bool = False) -> Iterator[Result]:
    """A file that cannot be read is a gap like any other, unless none can be."""
    failures = []
    for path in paths:
        try:
            with parsing(path, _KIND):
                status = os.stat(path)  # noqa: PTH116
                result = read(path, status.st_size, status.st_mtime_ns)
        except FileError as failure:
            failures.append(failure)
        else:
            yield result
    if is_needed and len(failures) == len(paths):
        raise failures[0]
    for each in failures:
        warn(str(each.path), f"{each.problem}. It is left out")


@lru_cache(maxsize=1 << 17)
def _read_file(path: Path, size: int, _modified: int) -> _File:
    """Kept, since finding the gaps reads every sample, and a job opens a channel many times."""
    with hdf5.opened(path) as file:
        dataset = hdf5.checked(path, file["rf_data"])
        data = hdf5.variable_of(path, "rf_data", dataset, is_matlab=False)
        if not is_numeric(data) or len(data.shape) not in (1, 2) or 0 in data.shape[1:]:
            raise ValueError(f"{data} holds no samples")
        blocks = hdf5.checked(path, file["rf_data_index"])[()].reshape(-1, 2).astype(np.uint64).tolist()
        if not blocks or sorted(blocks, key=lambda block: block[1]) != blocks or blocks[-1][1] > len(dataset):
            raise ValueError("its index does not fit its samples")
        stops = [*(start for _, start in blocks[1:]), len(dataset)]
        edges, runs = _recorded(dataset), []
        for (index, start), stop in zip(blocks, stops, strict=True):
            for place in range(bisect_right(edges, start) // 2 * 2, len(edges), 2):
                low, high = max(start, edges[place]), min(stop, edges[place + 1])
                if low >= stop:
                    break
                runs.append(_Run(low, high, index + low - start))
        # Recorders often start a sample or so late. That keeps the file's own numbering, as a piece of its own.
        if runs and 0 < runs[0].start < _LEAST_GAP:
            runs.insert(0, _Run(0, runs[0].start, blocks[0][0], is_filler=True))
        return _File(path, size, data, _rate(dataset.attrs), runs)


def _rate(attributes: Any) -> Fraction | None:
    keys = "sample_rate_numerator", "sample_rate_denominator", "samples_per_second"
    above, below, rate = (positive(np.ravel(attributes.get(key, 0))[0]) for key in keys)
    return Fraction(above) / Fraction(below) if above and below else Fraction(rate) if rate else None


def _components(rows: np.ndarray) -> np.ndarray:
    """[samples, the I and Q of every channel]"""
    component = rows.dtype[0] if rows.dtype.names else rows.real.dtype
    return np.ascontiguousarray(rows).view(component).reshape(len(rows), -1)


def _is_missing(values: np.ndarray) -> np.ndarray:
    return np.isnan(values) if values.dtype.kind == "f" else values == np.iinfo(values.dtype).min


def _recorded(dataset: Any) -> list[int]:
    """The start and stop of each run that is not filler: NaN, or an integer type's least value.

    A continuous channel fills whatever it missed. The others list their gaps in the index, and are stored in chunks.
    """
    count = len(dataset)
    if not count:
        return []
    if dataset.chunks and not any(_is_missing(_components(dataset[at : at + 1])).all() for at in (0, count - 1)):
        return [0, count]
    step = max(1, _SCANNED_BYTES * count // dataset.nbytes)
    edges, was_missing = [0], False
    for first in range(0, count, step):
        values = _components(dataset[first : first + step])
        if was_missing or _is_missing(values.min(keepdims=True)).any():
            missing = np.asarray(_is_missing(values).all(axis=1))
            edges += (np.flatnonzero(np.diff(missing, prepend=was_missing)) + first).tolist()
            was_missing = bool(missing[-1])
    edges += [count] * (1 + was_missing)
    gaps = [gap for gap in zip(edges[1:-1:2], edges[2::2], strict=True) if _is_gap(dataset, *gap)]
    bounds = [0, *(edge for gap in gaps for edge in gap), count]
    return [edge for run in zip(bounds[::2], bounds[1::2], strict=True) if run[0] < run[1] for edge in run]


def _is_gap(dataset: Any, start: int, stop: int) -> bool:
    """A signal that clips also reaches the least value, but briefly, and from close by."""
    if stop - start < _LEAST_GAP and 0 < start < stop < len(dataset):
        return False
    beside = [_components(dataset[at : at + 1]) for at in (start - 1, stop) if 0 <= at < len(dataset)]
    if not beside or stop - start > _LONGEST_CLIPPING or beside[0].dtype.kind == "f":
        return True
    limits = np.iinfo(beside[0].dtype)
    return bool(np.max(beside) > limits.min + (limits.max - limits.min) // 4)


@lru_cache(maxsize=1 << 17)
def _read_tunings(path: Path, _size: int, _modified: int) -> list[tuple[int, list[float]]]:
    """Digital Metadata has a group for each index at which something changed."""
    with hdf5.opened(path) as file:
        names = [name for name in file if name.isdecimal() and hdf5.is_within(file, f"{name}/center_frequencies")]
        found = [(int(name), hdf5.checked(path, file[name]["center_frequencies"])[()]) for name in names]
    return [(index, np.ravel(centers).astype(float).tolist() or [0.0]) for index, centers in found]


def _pieces(runs: list[_Run], firsts: list[int], tunings: list[tuple[int, float]], rate: Fraction | None) -> Pieces:
    changes = [index for index, _ in tunings]
    found: dict[int, tuple[float | None, int | None]] = {}
    state = None
    for (_, _, index, is_filler), first, end in zip(runs, firsts, firsts[1:], strict=False):
        retunes = changes[bisect_right(changes, index) : bisect_right(changes, index + end - first - 1)]
        for at in (index, *retunes):
            center = positive(tunings[max(bisect_right(changes, at) - 1, 0)][1]) if tunings else None
            if state != (state := (center, index - first, is_filler)):
                found[first + at - index] = center, clock.plausible(at * clock.SECOND // rate) if rate else None
    centers, times = zip(*found.values(), strict=True) if found else ((None,), ())
    return Pieces(firsts[-1], list(found) or [0], centers, times=times)
