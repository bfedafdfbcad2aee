"""The named arrays in a NumPy, MATLAB or HDF5 file: which is the capture, and what the others say about it."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.captures.label_text import tidy
from gpufp.captures.pairing import find_pairs, plain
from gpufp.captures.problems import listed, shown
from gpufp.captures.spans import Span
from gpufp.errors import FileError

MOST_VARIABLES = 250_000
LEAST_SAMPLES = 16
_PART_NAMES = (("real", "imag"), ("r", "i"), ("re", "im"), ("i", "q"))
_RATE_NAMES = (
    *("samplerate", "samplingrate", "samprate", "fs", "sr", "samplingfrequency", "samplingfreq", "samplefrequency"),
    *("fsample", "samplespersecond", "rate"),
)
_INTERVAL_NAMES = ("sampleinterval", "dt", "tinterval", "xinc", "xdelta")
_CENTER_NAMES = (
    *("centerfrequency", "centrefrequency", "centerfreq", "centrefreq", "cntrfreq", "fc", "cf", "inputcenter"),
    *("carrierfrequency", "frequency", "freq"),
)
_TIME_NAMES = ("t", "ts", "time", "times")
_LABEL_NAME = re.compile(r"label|^(y|(class|target|emitter|device|transmitter|tx)(e?s|ids?)?|ids?)(train|test|val)?$")
_GROUP_NAME = re.compile(r"^(group|session|recording)(s|ids?)?$")

Index = tuple[int | slice, ...]


@dataclass(frozen=True)
class Variable:
    """An array that has not been read. Its shape is the one that its author saw."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Index], np.ndarray]
    offset: int | None = None
    """Where it starts in the file, if it lies there whole and uncompressed."""
    column_major: bool = False
    chunks: tuple[int, ...] | None = None
    """The shape of the parts that are compressed together."""
    cells: Callable[[], list[np.ndarray]] | None = None
    """Reads a cell array that holds arrays of numbers."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def key(self) -> str:
        """Its own name without its folders, letter case or punctuation."""
        return plain(self.name.rpartition("/")[2])

    @property
    def is_vector(self) -> bool:
        return self.size in (1, *self.shape)

    @property
    def rows(self) -> int:
        return next((length for length in self.shape if length != 1), 1)

    def __str__(self) -> str:
        return f"{self.name} ({' x '.join(map(str, self.shape))})"


def constant(name: str, value: Any) -> Variable:
    array = np.asarray(value)
    return Variable(name, array.shape, array.dtype, array.__getitem__)


def part_names(dtype: np.dtype) -> tuple[str, str] | None:
    """The fields of a compound type that hold I and Q."""
    fields = {name.lower(): name for name in dtype.names or ()}
    for real, imaginary in _PART_NAMES:
        if set(fields) == {real, imaginary} and all(dtype[name].kind in "iuf" for name in fields.values()):
            return fields[real], fields[imaginary]
    return None


def joined(real: np.ndarray, imaginary: np.ndarray, dtype: np.dtype) -> np.ndarray:
    both = np.empty(np.shape(real), dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        if dtype.names:
            both["real"], both["imag"] = real, imaginary
        else:
            both.real, both.imag = real, imaginary
    return both


def is_numeric(variable: Variable) -> bool:
    return variable.dtype.kind in "iufc" or part_names(variable.dtype) is not None or variable.cells is not None


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Complex numbers in place of a compound type."""
    names = part_names(values.dtype)
    return joined(values[names[0]], values[names[1]], np.dtype(complex)) if names else values


def is_label_name(name: str) -> bool:
    return bool(_LABEL_NAME.search(plain(name)))


def check_count(path: Path, count: int) -> None:
    if count > MOST_VARIABLES:
        raise FileError(path, f"has more than the limit of {MOST_VARIABLES:,} variables. Save bursts as one matrix")


def choose(path: Path, variables: Sequence[Variable], wanted: str | None) -> Variable:
    """The variable that the user named, or the only one that could be samples."""
    candidates = _candidates(variables)
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    if wanted is not None:
        name = wanted.strip("/")
        everything = {variable.name: variable for variable in (*variables, *candidates)}
        matches = [everything[key] for key in (name, name.replace(".", "/")) if key in everything][:1]
        matches = matches or [variable for key, variable in everything.items() if key.endswith(f"/{name}")]
        if len(matches) == 1 and is_numeric(matches[0]):
            return matches[0]
        if name.count(",") == 1 and not matches:
            real, imaginary = (choose(path, variables, part.strip()) for part in name.split(","))
            if pair := _paired(real, imaginary):
                return pair
    if not candidates:
        pickled = any(variable.dtype.hasobject for variable in variables) and path.suffix.startswith(".np")
        cause = "pickled objects, which are never loaded" if pickled else listed(variables) or "nothing"
        raise FileError(path, f"has no array of samples: it holds {cause}. Save the samples as a numeric array")
    can_pair = any(_paired(*neighbours) for neighbours in pairwise(candidates))
    pairing = ". Two that are I and Q are named together, as --variable A,B" * can_pair
    problem = "has several arrays" if wanted is None else f"has no one array of samples named {shown(wanted)}"
    raise FileError(path, f"{problem}. Choose with --variable from {listed(candidates)}{pairing}")


def _candidates(variables: Sequence[Variable]) -> list[Variable]:
    numeric = [
        variable
        for variable in variables
        if is_numeric(variable) and variable.shape and (variable.size != 1 or variable.cells)
    ]
    # MATLAB v7.3 keeps the contents of cells in this group.
    if any(variable.cells for variable in numeric):
        numeric = [variable for variable in numeric if not variable.name.startswith("#refs#")]
    found = [variable for variable in numeric if variable.size >= LEAST_SAMPLES or variable.cells] or numeric
    if len(found) < 2:
        return found
    bursts = {variable.rows for variable in found if sum(length > 2 for length in variable.shape) > 1}
    bursts |= {variable.size for variable in found if variable.cells}
    # A matrix may have a burst in each column.
    bursts |= {variable.shape[-1] for variable in found if 2 < variable.shape[-1] < max(variable.shape)}
    real = [variable for variable in found if variable.dtype.kind in "iuf"]
    pairs = [_paired(real[i], real[q]) for i, q in find_pairs([variable.name for variable in real])]
    joint = [pair for pair in pairs if pair]
    parts = {name for pair in joint for name in pair.name.split(",")}
    others = [variable for variable in found if variable.name not in parts]
    return joint + [each for each in others if not (each.dtype.kind in "iuf" and _describes(each, bursts))] or found


def _describes(variable: Variable, bursts: set[int]) -> bool:
    """Whether a real array is a time axis, or has a label or another value for each burst."""
    if variable.is_vector:
        return variable.size in bursts or _step(variable) is not None
    return variable.rows in bursts and is_label_name(variable.key) and _is_one_hot(variable.read((slice(4),)))


def _is_one_hot(values: np.ndarray) -> bool:
    return values.ndim == 2 and bool(np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all())


def _step(vector: Variable) -> float | None:
    """The step of a vector that rises evenly, as time does and no signal does."""
    values = vector.read((slice(256),) * len(vector.shape)).reshape(-1).astype(np.float64)
    if len(values) < 3 or not np.abs(values).max() < 1e300:
        return None
    steps = np.diff(values)
    step = float(steps.mean())
    return step if step > 0 and np.abs(steps - step).max() < 0.01 * step else None


def _paired(real: Variable, imaginary: Variable) -> Variable | None:
    if real.dtype.kind not in "iuf" or imaginary.dtype.kind not in "iuf" or real.size != imaginary.size:
        return None
    component = np.result_type(real.dtype, imaginary.dtype)
    dtype = np.dtype([("real", component), ("imag", component)])
    if real.shape != imaginary.shape and not (real.is_vector and imaginary.shape == real.shape[::-1]):
        return None

    def read(index: Index) -> np.ndarray:
        other = imaginary.read(index) if real.shape == imaginary.shape else imaginary.read(index[::-1]).T
        return joined(real.read(index), other, dtype)

    return Variable(f"{real.name},{imaginary.name}", real.shape, dtype, read, chunks=real.chunks)


def neighbours(chosen: Variable, variables: Iterable[Variable]) -> list[Variable]:
    """What may describe `chosen`, nearest first: its attributes, then what lies beside it, then above it."""
    home = f"/{chosen.name.partition(',')[0]}/"
    found = [
        variable
        for variable in variables
        if variable.name != chosen.name and home.startswith(f"/{variable.name}".rpartition("/")[0] + "/")
    ]
    return sorted(found, key=lambda variable: -variable.name.count("/"))


def _scalar(nearby: Sequence[Variable], names: Sequence[str]) -> tuple[float, str] | None:
    scalars = {each.key.removesuffix("hz"): each for each in reversed(nearby) if each.size == 1}
    for name in names:
        if name in scalars and scalars[name].dtype.kind in "iuf":
            value = float(scalars[name].read(()).reshape(-1)[0])
            if math.isfinite(value) and value > 0:
                return value, f"metadata ({scalars[name].name})"
    return None


def stated_rate(nearby: Sequence[Variable], samples: int) -> tuple[float, str] | None:
    """The sample rate and where it came from."""
    above, below = _scalar(nearby, ["sampleratenumerator"]), _scalar(nearby, ["sampleratedenominator"])
    if above and below:
        return above[0] / below[0], above[1]
    if rate := _scalar(nearby, _RATE_NAMES):
        return rate
    if interval := _scalar(nearby, _INTERVAL_NAMES):
        return float(f"{1 / interval[0]:.14g}"), interval[1]
    times = time_axis(nearby, samples)
    # A step of 1 or more counts samples, or is not in seconds.
    if times and times.dtype == np.float64 and (step := _step(times)) and step < 1:
        return float(f"{1 / step:.10g}"), f"time axis ({times.name})"
    return None


def time_axis(nearby: Sequence[Variable], samples: int) -> Variable | None:
    timed = (each for each in nearby if each.key in _TIME_NAMES and each.size == samples and each.is_vector)
    return next((each for each in timed if each.dtype.kind in "iuf" and _step(each)), None)


def time_gaps(nearby: Sequence[Variable], samples: int) -> list[int]:
    """The samples before which a time axis jumps."""
    times = time_axis(nearby, samples)
    if times is None or not (step := _step(times)) or times.dtype.itemsize < 8:
        return []
    first, last = (times.read((end,) * len(times.shape)).item() for end in (slice(1), slice(-1, None)))
    if abs(last - first - step * (samples - 1)) < step / 2:
        return []
    with np.errstate(all="ignore"):
        return (
            np.flatnonzero(np.abs(np.diff(times.read(()).reshape(-1).astype(float)) - step) > step / 2) + 1
        ).tolist()


def label_counts(nearby: Sequence[Variable]) -> set[int]:
    """How many bursts the labels beside an array are for."""
    labels = [each for each in nearby if is_label_name(each.key) or each.dtype.kind in "SU"]
    return {each.size if each.is_vector else each.rows for each in labels if each.size > 1}


def stated_center(nearby: Sequence[Variable]) -> tuple[float, str] | None:
    return _scalar(nearby, _CENTER_NAMES)


def labelled_rows(path: Path, nearby: Sequence[Variable], edges: Sequence[int]) -> list[Span]:
    """A span between each two edges, if a vector of labels lies beside the bursts."""
    rows = len(edges) - 1
    groups = [each for each in nearby if _GROUP_NAME.match(each.key) and each.is_vector and each.size == rows]
    named = [each for each in nearby if is_label_name(each.key) and each.size > 1]
    texts = [each for each in nearby if each.dtype.kind in "SU" and each.size == rows and each not in groups]
    fitting = [each for each in named if rows == (each.size if each.is_vector else each.rows)] or texts
    if not fitting:
        if misfit := next((each for each in named if "label" in each.key), None):
            raise FileError(path, f"has {rows:,} bursts, a row each, but {misfit} labels. Save a label for each row")
        return []
    best = [each for each in fitting if "label" in each.key] or fitting
    if len(best) > 1:
        raise FileError(path, f"has several vectors that could be its labels: {listed(best)}. Name one of them labels")
    labels = label_texts(path, best[0])
    members = label_texts(path, groups[0]) if groups else [None] * rows
    marks = zip(pairwise(edges), labels, members, strict=True)
    return [Span(start, stop - start, label, group) for (start, stop), label, group in marks]


def label_texts(path: Path, variable: Variable) -> list[str | None]:
    values = variable.read(())
    if not variable.is_vector:
        if not _is_one_hot(values):
            raise FileError(path, f"{variable} is neither a vector of labels nor one-hot. Save a label for each row")
        values = values.argmax(axis=1)
    items = values.reshape(-1).tolist()
    if not all(isinstance(item, str | bytes | int | float) for item in items):
        raise FileError(path, f"{variable} holds neither text nor numbers. Save a label for each row")
    texts = {item: _text(item) for item in set(items)}
    return [texts[item] for item in items]


def _text(label: str | bytes | float) -> str | None:
    if isinstance(label, float):
        return None if math.isnan(label) else str(int(label) if label.is_integer() else label)
    data = label if isinstance(label, bytes) else str(label).encode(errors="replace")
    return tidy(data.decode(errors="replace")) or None
