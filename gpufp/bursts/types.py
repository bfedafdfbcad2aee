"""What the detector takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self, TypeAlias

import numpy as np

from gpufp.device import Array
from gpufp.errors import UsageError, check_whole

Reader: TypeAlias = Callable[[int, int], Array]
"""Gives samples [start, stop) of one unbroken recording on the device, as complex64 or float32. Never written to."""


@dataclass(frozen=True)
class DetectionSettings:
    """How bursts are found. Lengths are in samples.

    >>> DetectionSettings(gap=4096).gap  # on-off keying with long pauses
    4096
    """

    bins: int | None = None
    """Frequency bins. More separate closer channels. By default there are 1,024, and more from 4 MS/s."""
    gap: int | None = None
    """All on one frequency with no longer a pause than this is one burst. By default the signals decide."""
    longest: int = 1 << 19
    """A signal that stays on is reported once, with this length, and then becomes part of the floor."""
    min_snr_db: float = 0.0
    """Bursts that are weaker than this in their own bandwidth are left out."""

    def __post_init__(self) -> None:
        if self.bins is not None:
            check_whole("bins", self.bins, 64, 4096)
            if self.bins & (self.bins - 1):
                raise UsageError(f"bins is {self.bins}; give a power of two")
        check_whole("longest", self.longest, 1 << 14, 1 << 22)
        if self.gap is not None:
            check_whole("gap", self.gap, 0, self.longest)
        if not isinstance(self.min_snr_db, Real) or not np.isfinite(self.min_snr_db):
            raise UsageError(f"min_snr_db is {self.min_snr_db!r}; give a number of decibels")


class Columns:
    """A dataclass of equally long host arrays."""

    @property
    def columns(self) -> list[np.ndarray]:
        return list(vars(self).values())

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows that an index array, a mask or a slice picks."""
        return type(self)(*(column[rows] for column in self.columns))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Bursts(Columns):
    """A row for each burst, ordered by start and then frequency."""

    start: np.ndarray
    length: np.ndarray
    frequency: np.ndarray
    """The centre, in cycles a sample: -0.5 to 0.5, or 0 to 0.5 in a real recording."""
    bandwidth: np.ndarray
    """The width of a flat spectrum with the same spread, in cycles a sample."""
    snr_db: np.ndarray
    """Mean power over that of the noise in `bandwidth`."""
    dc: np.ndarray
    """The receiver's DC, from the quiet time just before the burst."""
    modulation: np.ndarray
    """From 0 for pulses of a plain carrier, to 2 for packets whose phase or frequency is modulated. NaN if unseen."""

    @classmethod
    def none(cls) -> Self:
        return cls(*(np.empty(0, kind) for kind in ("i8", "i8", "f8", "f8", "f8", "c16", "f8")))
