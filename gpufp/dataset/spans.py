"""Spans of the inputs as one table of columns, and the stretches in which they are looked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from gpufp.bursts.types import Columns
from gpufp.dataset.inputs import Input

_MOST_INPUTS = 512
_TYPES = {
    **dict.fromkeys(("input", "label", "group"), "O"),
    **dict.fromkeys(("start", "length", "onset", "floor", "ceiling", "kind"), "i8"),
    "dc": "c8",
    "is_detected": "?",
}


class Stretch(NamedTuple):
    """Samples [start, stop) of an input."""

    input: Input
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Spans(Columns):
    """A row for each span. What was not measured is NaN."""

    input: np.ndarray
    start: np.ndarray
    length: np.ndarray
    onset: np.ndarray
    """Where the signal begins, which in a marked span may be near its start."""
    floor: np.ndarray
    """With `ceiling`, the unbroken piece that the span lies in."""
    ceiling: np.ndarray
    centre: np.ndarray
    """Of that piece, in hertz."""
    frequency: np.ndarray
    """With `bandwidth`, in cycles a sample."""
    bandwidth: np.ndarray
    duration: np.ndarray
    """In samples, of a burst that was seen to begin and end."""
    modulation: np.ndarray
    snr_db: np.ndarray
    dc: np.ndarray
    is_detected: np.ndarray
    """Whether the detector chose the span, and not the user or the file's own ends."""
    kind: np.ndarray
    """A place in the cutting's kinds, or -1 for none of them."""
    label: np.ndarray
    group: np.ndarray
    """The recording."""

    @classmethod
    def of(cls, count: int = 0, **columns: Any) -> Self:
        """From columns or single values. `onset` is `start`; the rest are NaN, None or zero."""
        columns.setdefault("onset", columns.get("start", 0))
        made = []
        for field in fields(cls):
            kind = _TYPES.get(field.name, "f8")
            made.append(column := np.empty(count, kind))
            column[:] = columns.get(field.name, np.nan if kind == "f8" else None if kind == "O" else 0)
        return cls(*made)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else super().join(parts or [cls.of()])

    @property
    def stop(self) -> np.ndarray:
        return self.start + self.length

    @property
    def columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    @cached_property
    def _run_edges(self) -> np.ndarray:
        return np.flatnonzero(np.r_[True, self.input[1:] != self.input[:-1], True][: 2 * len(self) + 1])

    def by_input(self) -> list[tuple[Input, slice]]:
        """Each run of spans from one input."""
        return [(self.input[first], slice(first, end)) for first, end in pairwise(self._run_edges.tolist())]

    def of_inputs(self, fact: Callable[[Input], Any], kind: Any = float) -> np.ndarray:
        """A fact about each span's input, asked once for each run."""
        facts = np.array(list(map(fact, self.input[self._run_edges[:-1]].tolist())), kind)
        return facts.repeat(np.diff(self._run_edges), axis=0)

    @property
    def files(self) -> np.ndarray:
        return self.of_inputs(lambda item: item.source.name, object)

    @cached_property
    def sample_rate(self) -> np.ndarray:
        return self.of_inputs(lambda item: item.sample_rate)

    @property
    def time(self) -> np.ndarray:
        """Seconds from the start of the file."""
        return self.start / self.sample_rate

    @property
    def datetime(self) -> np.ndarray:
        times = [item.capture().datetimes_at(self.start[rows]) for item, rows in self.by_input()]
        return np.concatenate([np.empty(0, "M8[ns]"), *times])

    def hertz(self) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies and bandwidths, with the receiver's known error taken out. An unknown centre counts as 0."""
        rate, correction = self.sample_rate, 1 + 1e-6 * self.of_inputs(lambda item: item.ppm)
        return (np.nan_to_num(self.centre) + self.frequency * rate) * correction, self.bandwidth * rate


def stretches(inputs: Iterable[Input | Stretch], size: int) -> Iterator[list[Stretch]]:
    """Inputs, or the rest of some, in groups of about `size` samples: one stretch, or many small inputs."""
    group: list[Stretch] = []
    filled = 0.0
    for each in inputs:
        item, start, end = each if isinstance(each, Stretch) else (each, 0, each.samples)
        while True:
            stop = min(end, start - start % size + size)
            group.append(Stretch(item, start, stop))
            filled += max((stop - start) / size, 1 / _MOST_INPUTS)
            if filled >= 1 or stop < end:
                yield group
                group, filled = [], 0.0
            if (start := stop) >= end:
                break
    if group:
        yield group
