"""The time axis of a page: real time if every row has one, and otherwise the inputs laid end to end."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib import dates
from matplotlib.ticker import MaxNLocator

from gpufp.plot import style
from gpufp.tables.saved import SavedTable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONG_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}


def numbers_in(column: pa.ChunkedArray, names: pa.Array) -> np.ndarray:
    """Each value's place among the names, or -1."""
    return pc.index_in(column, names).fill_null(-1).to_numpy().astype(np.intp)


def _seconds(rows: pa.Table) -> np.ndarray:
    """Since 1970. NaN where that is not known."""
    return rows["datetime"].cast(pa.int64()).to_numpy() / 1e6


class Clock:
    """Places run from 0 to `length`: in seconds if every rate is known, and otherwise in samples."""

    def __init__(self, table: SavedTable) -> None:
        entries = {name: entry for name, entry in table.manifest.inputs.items() if entry.stamp or entry.done}
        self.names, self.files = list(entries), pa.array(list(entries), pa.string())
        # Format 1 says neither, so its rows must.
        samples = np.array([entry.done for entry in entries.values()], float)
        rates = np.array([entry.sample_rate for entry in entries.values()], float)
        first, last = np.inf, -np.inf
        for rows in filter(len, table.batches(["file", "start", "length", "time", "datetime"])):
            files, starts, seconds = numbers_in(rows["file"], self.files), rows["start"].to_numpy(), _seconds(rows)
            np.maximum.at(samples, files, starts + rows["length"].to_numpy())
            tells = np.isnan(rates[files]) & (starts > 0)
            rates[files[tells]] = starts[tells] / rows["time"].to_numpy()[tells]
            first, last = np.minimum(first, seconds.min()), np.maximum(last, seconds.max())
        self.has_seconds = bool(np.isfinite(rates[samples > 0]).all())
        self._rates = np.nan_to_num(rates, nan=1) if self.has_seconds else np.ones(len(rates))
        self._edges = np.r_[0, np.cumsum(samples / self._rates)]
        self.recorded = float(self._edges[-1])
        self.origin = float(first) if last > first else None
        """In seconds since 1970, if the axis is real time."""
        self.length = self.recorded if self.origin is None else float(last - first)

    def places(self, rows: pa.Table, files: np.ndarray) -> np.ndarray:
        if self.origin is not None:
            return _seconds(rows) - self.origin
        return self._edges[files] + rows["start"].to_numpy() / self._rates[files]

    def _unit(self, length: float) -> style.Unit:
        for name, seconds in _LONG_UNITS.items() if self.has_seconds else ():
            if length >= 5 * seconds:
                return style.Unit(1 / seconds, name)
        return style.time_unit(length, 1.0 if self.has_seconds else None)

    def _instant(self, place: float) -> datetime:
        return _EPOCH + timedelta(seconds=(self.origin or 0) + place)

    @property
    def duration(self) -> str:
        unit = self._unit(self.recorded)
        return f"{self.recorded * unit.factor:,.{int(self.has_seconds)}f} {unit.name}"

    @property
    def label(self) -> str:
        if self.origin is not None:
            return f"Time (UTC), from {self._instant(0):%Y-%m-%d %H:%M}"
        return f"Time ({self._unit(self.length).name})" + ", files end to end" * (len(self.names) > 1)

    def ticks(self) -> list[tuple[float, str]]:
        if self.origin is None:
            factor = self._unit(self.length).factor
            ticks = [(tick / factor, f"{tick:,.10g}") for tick in MaxNLocator(5).tick_values(0, self.length * factor)]
        else:
            locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=7)
            days = locator.tick_values(self._instant(0), self._instant(max(self.length, 1e-3)))
            words = dates.ConciseDateFormatter(locator, UTC).format_ticks(days)
            ticks = [
                (dates.num2date(day).timestamp() - self.origin, text) for day, text in zip(days, words, strict=True)
            ]
        return [(place, text) for place, text in ticks if 0 <= place < 0.93 * self.length]

    def between(self, first: float, last: float) -> str:
        if self.origin is not None:
            begin, end = self._instant(first), self._instant(last)
            ends = f"{begin:%Y-%m-%d %H:%M:%S}", f"{end:{'%Y-%m-%d ' * (begin.date() != end.date())}%H:%M:%S}"
            return "\nto ".join(ends[: 1 + (last - first >= 1)])
        factor, name = self._unit(self.length)
        digits = 3 if self.length * factor < 100 else int(self.has_seconds)
        return f"{first * factor:,.{digits}f} to {last * factor:,.{digits}f} {name}"
