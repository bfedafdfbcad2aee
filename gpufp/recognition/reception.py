"""What is known of each row beside its samples."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from gpufp.errors import UsageError

NO_KIND = -1
_NOT_GIVEN = {"kind": 0, "frequency": np.nan, "sample_rate": np.nan, "time": np.nan, "recording": 0, "ppm": 0.0}


@dataclass(frozen=True)
class Reception:
    """Each field is a column, one value for all the rows, or None where it is not known.

    >>> Reception(frequency=433.92e6, sample_rate=250e3).columns(2).frequency.tolist()
    [433920000.0, 433920000.0]
    """

    kind: Any = None
    """Numbered from 0. -1 is a burst of no known kind, and so a stranger."""
    frequency: Any = None
    """Hertz at the row's zero: the tuner's centre, plus whatever the row was mixed down by."""
    sample_rate: Any = None
    """The row's own, after any decimation."""
    time: Any = None
    """Seconds, from any origin that the rows of one recording share."""
    recording: Any = None
    """A whole number that the rows of one recording share."""
    ppm: Any = None
    """The receiver's known error. A positive one is an oscillator that runs fast, so that carriers read low."""

    def columns(self, rows: int) -> "Reception":
        """With every field an array of `rows` values. What is not known is NaN, or 0 for kind, recording and ppm."""
        columns = {}
        for name, default in _NOT_GIVEN.items():
            given = getattr(self, name)
            try:
                columns[name] = np.broadcast_to(np.asarray(default if given is None else given, type(default)), rows)
            except (TypeError, ValueError):
                raise UsageError(f"reception.{name} must be a number, or one for each of {rows:,} bursts") from None
        return Reception(**columns)

    def take(self, rows: Any) -> "Reception":
        given = [getattr(self, field.name) for field in fields(self)]
        return Reception(*(np.asarray(column)[rows] if np.ndim(column) else column for column in given))


def reception_of(given: Reception | None, rows: int, kind: int = 0) -> Reception:
    """As columns. Rows whose kind is not given are of `kind`."""
    if not isinstance(given, Reception | None):
        raise UsageError(f"reception is a {type(given).__name__}; give a gpufp.Reception, or None")
    given = given or Reception()
    return (replace(given, kind=kind) if given.kind is None else given).columns(rows)
