"""The bursts that a spectrogram outlines. However many there are, all are counted and a bounded number kept."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gpufp.dataset.dataset import MOST_SEARCHED
from gpufp.dataset.finding import searches
from gpufp.dataset.inputs import Input, marks_of
from gpufp.errors import FileError, UsageError
from gpufp.plot.sources import Pictured
from gpufp.tables.saved import SavedTable

MOST_MARKS = 1500
UNNAMED, UNUSABLE = "bursts", "no verdict"
_MARK = np.dtype([("start", "i8"), ("length", "i8"), ("frequency", "f8"), ("bandwidth", "f8"), ("name", "O")])
_NAMED_BY = {"identify": "emitter", "cluster": "cluster", "extract": "label"}
_IDENTIFIED_SAMPLES = 1 << 24


def cluster_name(number: int) -> str:
    return f"cluster {number}" if number >= 0 else "no cluster"


class Marks:
    """The bursts that touch samples [start, stop). Frequencies are in cycles a sample, or NaN."""

    def __init__(self, start: int, stop: int, origin: str = "") -> None:
        self.start, self.stop, self.origin = start, stop, origin
        self.rows, self.counts = np.empty(0, _MARK), Counter[str]()
        self._ranks, self._rng = np.empty(0), np.random.default_rng(0)

    def add(self, start: Any, length: Any, frequency: Any, bandwidth: Any, names: Any) -> None:
        rows = np.empty(len(start), _MARK)
        for field, values in zip(_MARK.names or (), (start, length, frequency, bandwidth, names), strict=True):
            rows[field] = values
        rows = rows[(rows["start"] < self.stop) & (rows["start"] + rows["length"] > self.start)]
        self.counts.update(rows["name"].tolist())
        ranks = np.r_[self._ranks, self._rng.random(len(rows))]
        kept = np.argsort(ranks)[:MOST_MARKS]
        self.rows, self._ranks = np.concatenate([self.rows, rows])[kept], ranks[kept]

    @property
    def note(self) -> str:
        total = self.counts.total()
        return self.origin + f", of which {len(self.rows):,} in {total:,} are outlined" * (total > len(self.rows))


def _centres(starts: np.ndarray, x: Any) -> np.ndarray:
    return np.nan_to_num(x.pieces.center_frequencies[x.pieces.starts.searchsorted(starts, "right") - 1])


def given_marks(bursts: Any, names: Any, x: Any, rate: float | None, centre: float | None, marks: Marks) -> Marks:
    """From columns such as `find_bursts` gives."""

    def column(name: str) -> np.ndarray | None:
        try:
            return np.asarray(bursts[name], float)
        except (KeyError, IndexError, TypeError, ValueError):
            return None

    start, length, frequency, bandwidth = map(column, ("start", "length", "frequency", "bandwidth"))
    if start is None or length is None:
        raise UsageError("bursts must have columns start and length, as the table from find_bursts has")
    if names is not None and np.shape(names) != start.shape:
        raise UsageError(f"there are {len(start):,} bursts, and names has shape {np.shape(names)}; give one for each")
    if frequency is None or bandwidth is None:
        frequency = bandwidth = np.full(len(start), np.nan)
    if rate:
        frequency = frequency - (_centres(start, x) if centre is None and hasattr(x, "pieces") else centre or 0)
    named = UNNAMED if names is None else [UNUSABLE if name is None else str(name) for name in names]
    marks.add(start, length, frequency / (rate or 1), bandwidth / (rate or 1), named)
    return marks


def found_marks(shown: Pictured, start: int, stop: int) -> Marks:
    """Detected or labelled bursts, named by the model if there is one, or else by their labels."""
    model, item, cutting = shown.model, shown.only, shown.dataset.cutting
    is_searched = searches(item, cutting)
    if model is None and (is_searched or cutting.cut == "fixed") and stop - start > MOST_SEARCHED:
        return Marks(start, stop, "too long to search for bursts: give a table, or a shorter stretch")
    origin = "marked bursts" if item.mark_labels or cutting.cut == "annotations" else "detected bursts"
    origin = origin if is_searched or item.is_marked else "segments"
    marks = Marks(start, stop, f"verdicts on {origin}" if model else origin)
    marked = (mark.length for mark in marks_of(item.source, item.capture()))
    longest = max(cutting.detection.longest, 2 * cutting.stride(item), *marked)
    together = max(1, _IDENTIFIED_SAMPLES // cutting.segment)
    for found in shown.spans(max(start - longest, 0), stop):
        found = found.take(found.stop > start)
        for first in range(0, len(found), together):
            spans = found.take(slice(first, first + together))
            if model:
                rows = shown.read(spans)
                spans, verdicts = rows.spans, model.identify(rows.x, rows.reception)
                names = [UNUSABLE if name is None else str(name) for name in verdicts.emitter]
            else:
                names = [label or UNNAMED for label in spans.label]
            marks.add(spans.start, spans.length, spans.frequency, spans.bandwidth, names)
    return marks


def _name_in(table: SavedTable, item: Input) -> str:
    """What the table calls this recording. It may have been made from another working folder."""
    real, member = Path(os.path.realpath(item.source.path)), f"#{item.source.member}" if item.source.member else ""
    elsewhere = []
    for name, entry in table.manifest.inputs.items():
        stamp = (entry.stamp or [])[: len(item.stamp)]
        if stamp and name.endswith(member) and tuple(stamp[::2]) == item.stamp[::2]:
            written = Path(name.removesuffix(member))
            if name == item.source.name or Path(os.path.realpath(written)) == real:
                return name
            parts = tuple(part for part in written.parts if part != "..")
            if tuple(stamp) == item.stamp and parts in (
                real.parts[-len(parts) :],
                item.source.path.parts[-len(parts) :],
            ):
                elsewhere.append(name)
    if not elsewhere:
        raise FileError(table.path, f"was not made from {item.source.name} as it is now. Give the table that was")
    return max(elsewhere, key=len)


def _rows_of(table: SavedTable, name: str, columns: list[str], start: int, stop: int) -> Iterator[Any]:
    wanted = (pc.field("start") < stop) & (pc.field("start") + pc.field("length") > start)
    for batch in table.batches(["file", *columns], of=name):
        own = batch.filter(pc.field("file") == name)
        # A file's rows are in order of their starts.
        if len(own) and own["start"][0].as_py() >= stop:
            return
        yield own.filter(wanted)


def stored_marks(table: SavedTable, item: Input, start: int, stop: int, most: int | None = None) -> Marks:
    """The rows of a table from identify, cluster or extract, or only the first `most` of them."""
    command, capture, rate = table.manifest.command, item.capture(), item.sample_rate or np.nan
    marks, columns = Marks(start, stop, "bursts from the table"), ["start", "length", "frequency", "bandwidth"]
    for rows in _rows_of(table, _name_in(table, item), [*columns, _NAMED_BY[command]], start, stop):
        rows = rows.slice(0, None if most is None else most - len(marks.rows))
        starts, lengths, frequency, bandwidth = (rows[column].to_numpy() for column in columns)
        names = rows[_NAMED_BY[command]]
        if command == "cluster":
            names = list(map(cluster_name, names.to_pylist()))
        else:
            names = names.fill_null(UNUSABLE if command == "identify" else UNNAMED).to_numpy()
        marks.add(
            starts,
            lengths,
            (frequency / (1 + 1e-6 * item.ppm) - _centres(starts, capture)) / rate,
            bandwidth / rate,
            names,
        )
        if len(marks.rows) == most:
            break
    return marks
