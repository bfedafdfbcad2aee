"""Stretches of a capture: the unbroken pieces that it is made of, and the spans that someone marked."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    """An annotation. The frequency edges are in hertz from the centre of the piece in which it starts."""

    start: int
    length: int
    label: str | None = None
    group: str | None = None
    low: float | None = None
    high: float | None = None


class Piece(NamedTuple):
    start: int
    stop: int
    center_frequency: float | None


@dataclass
class Pieces:
    """The runs of samples that no segment may span, end to end: a sequence of `Piece`, and the same as arrays.

    `firsts` holds each piece's first sample, and `centers` has a frequency for each piece or one for all.

    >>> list(Pieces.of_rows(6, 3, [None]))
    [Piece(start=0, stop=3, center_frequency=None), Piece(start=3, stop=6, center_frequency=None)]
    """

    samples: int
    firsts: Sequence[int] = (0,)
    centers: Sequence[float | None] = (None,)
    row_length: int | None = None
    times: Sequence[int | None] = ()
    """When the first so many pieces start, in nanoseconds since 1970 in UTC."""
    are_ragged: bool = False
    """Whether each piece is a burst that someone cut out, though they differ in length."""

    @classmethod
    def of_rows(cls, samples: int, row_length: int, centers: Sequence[float | None]) -> "Pieces":
        return cls(samples, range(0, max(samples, 1), row_length), centers, row_length)

    @property
    def are_rows(self) -> bool:
        """Whether each piece is a burst: a row of a matrix, or a cell of a cell array."""
        return self.row_length is not None or self.are_ragged

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, index: int) -> Piece:
        index = range(len(self))[index]
        stop = self.firsts[index + 1] if index + 1 < len(self) else self.samples
        return Piece(self.firsts[index], stop, self.centers[index if len(self.centers) > 1 else 0])

    def __iter__(self) -> Iterator[Piece]:
        return map(self.__getitem__, range(len(self)))

    def at(self, sample: int) -> Piece:
        """The piece that holds a sample."""
        return self[max(bisect_right(self.firsts, sample) - 1, 0)]

    @cached_property
    def starts(self) -> np.ndarray:
        if self.row_length:
            return np.arange(len(self), dtype=np.int64) * self.row_length
        return np.array(self.firsts, np.int64)

    @cached_property
    def stops(self) -> np.ndarray:
        return np.append(self.starts, self.samples)[1:]

    @cached_property
    def center_frequencies(self) -> np.ndarray:
        """NaN where unknown."""
        return np.broadcast_to(np.array(self.centers, np.float64), len(self))

    @cached_property
    def datetimes(self) -> np.ndarray:
        """When each piece starts, in UTC. NaT where unknown."""
        datetimes = np.full(len(self), "NaT", "M8[ns]")
        datetimes[: len(self.times)] = self.times
        return datetimes
