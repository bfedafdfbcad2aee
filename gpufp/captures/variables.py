"""The named arrays in a NumPy, MATLAB or HDF5 file: which is the capture, and what the others say about it."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.captures.problems import listed, shown
from gpufp.captures.spans import Span
from gpufp.errors import FileError

MOST_VARIABLES = 250_000
_LEAST_SAMPLES = 16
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

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def key(self) -> str:
        """Its own name without its folders, letter case or punctuation."""
        return re.sub(r"[\W_]", "", self.name.rpartition("/")[2]).lower()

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
    if dtype.names:
        both["real"], both["imag"] = real, imaginary
    else:
        both.real, both.imag = real, imaginary
    return both


def is_numeric(variable: Variable) -> bool:
    return variable.dtype.kind in "iufc" or part_names(variable.dtype) is not None


def is_label_name(name: str) -> bool:
    return bool(_LABEL_NAME.search(re.sub(r"[\W_]", "", name).lower()))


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
    if not candidates:
        pickled = any(variable.dtype.hasobject for variable in variables) and path.suffix.startswith(".np")
        cause = "pickled objects, which are never loaded" if pickled else listed(variables) or "nothing"
        raise FileError(path, f"has no array of samples: it holds {cause}. Save the samples as a numeric array")
    problem = "has several arrays" if wanted is None else f"has no one array of samples named {shown(wanted)}"
    raise FileError(path, f"{problem}. Choose with --variable from {listed(candidates)}")


def _candidates(variables: Sequence[Variable]) -> list[Variable]:
    numeric = [variable for variable in variables if is_numeric(variable) and variable.shape and variable.size != 1]
    found = [variable for variable in numeric if variable.size >= _LEAST_SAMPLES] or numeric
    if len(found) < 2:
        return found
    bursts = {variable.rows for variable in found if sum(length > 2 for length in variable.shape) > 1}
    found = [
        variable
        for variable in found
        if not (variable.dtype.kind in "iuf" and _describes(variable, bursts)) and variable.key != "rfdataindex"
    ] or found
    if len(found) == 2 and (pair := _paired(*found) or _paired(*reversed(found))):
        return [pair]
    return found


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
    steps = np.diff(values)
    if len(steps) < 2 or not np.isfinite(steps).all():
        return None
    step = float(steps.mean())
    return step if step > 0 and np.abs(steps - step).max() < 0.01 * step else None


def _paired(real: Variable, imaginary: Variable) -> Variable | None:
    if (real.key, imaginary.key) not in _PART_NAMES or real.shape != imaginary.shape:
        return None
    if real.dtype != imaginary.dtype or real.dtype.kind not in "iuf":
        return None
    dtype = np.dtype([("real", real.dtype), ("imag", real.dtype)])
    name = f"{real.name},{imaginary.name}"
    return Variable(name, real.shape, dtype, lambda index: joined(real.read(index), imaginary.read(index), dtype))


def neighbours(chosen: Variable, variables: Iterable[Variable]) -> list[Variable]:
    """What may describe `chosen`, nearest first: its attributes, then what lies beside it, then above it."""
    home = f"/{chosen.name}/"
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
    for variable in nearby:
        is_time = variable.key in _TIME_NAMES and variable.dtype == np.float64 and variable.size == samples
        # A step of 1 or more counts samples, or is not in seconds.
        if is_time and variable.is_vector and (step := _step(variable)) and step < 1:
            return float(f"{1 / step:.10g}"), f"time axis ({variable.name})"
    return None


def stated_center(nearby: Sequence[Variable]) -> tuple[float, str] | None:
    return _scalar(nearby, _CENTER_NAMES)


def labelled_rows(path: Path, nearby: Sequence[Variable], rows: int, row_length: int) -> list[Span]:
    """A span for each row, if a vector of labels lies beside the matrix."""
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
    starts = range(0, rows * row_length, row_length)
    return [Span(start, row_length, label, group) for start, label, group in zip(starts, labels, members, strict=True)]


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
    return data.decode(errors="replace").strip() or None
