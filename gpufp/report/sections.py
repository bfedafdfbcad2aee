"""What several pages show, as plain values for the templates."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from gpufp.errors import GpufpError
from gpufp.plot import style
from gpufp.plot.capture import draw_capture
from gpufp.plot.marks import MOST_MARKS, Marks, stored_marks
from gpufp.report import charts
from gpufp.report.page import MOST_ROWS, picture
from gpufp.report.tally import Clock, Tally
from gpufp.tables.saved import SavedTable
from gpufp.transforms.segments import MIN_SAMPLES

_VIEWS = {"wide": ((10.5, 3.5), 48), "narrow": ((4.6, 3.4), 16)}
"""Each one's inches and bursts."""
_MOST_MIXUPS = 12


class Confusion(NamedTuple):
    """A matrix if it fits, and otherwise the commonest mistakes as (row, column, count, share of the row)."""

    columns: Sequence[str]
    rows: list[tuple[str, list[tuple[int, float, bool | None]]]]
    """Each cell has its count, its share of the row, and whether it is right, if that can be said."""
    mixups: list[tuple[str, str, int, float]]


def confusion(counts: np.ndarray, rows: Sequence[str], columns: Sequence[str], truths: np.ndarray | None) -> Confusion:
    """`truths` has each row's right column."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    is_right = None if truths is None else np.arange(len(columns)) == truths[:, None]
    if max(counts.shape) <= MOST_ROWS:
        verdicts = np.full(counts.shape, None) if is_right is None else is_right
        cells = [list(zip(*row, strict=True)) for row in zip(counts.tolist(), shares, verdicts.tolist(), strict=True)]
        return Confusion(columns, list(zip(rows, cells, strict=True)), [])
    wrong = counts if is_right is None else counts * ~is_right
    places = np.argwhere(wrong)
    worst = places[np.argsort(-wrong[wrong > 0], kind="stable")[:_MOST_MIXUPS]]
    return Confusion([], [], [(rows[row], columns[at], int(counts[row, at]), shares[row, at]) for row, at in worst])


def labels_against_names(tally: Tally, truths: np.ndarray | None) -> Confusion:
    """Rows follow their right columns. Of many names, those that were neither heard nor meant are left out."""
    labels, counts = np.array(list(tally.labels), object), tally.confusion[: len(tally.labels)]
    order = np.argsort(labels)
    order = order[np.argsort((counts.argmax(axis=1) if truths is None else truths)[order], kind="stable")]
    used = np.union1d(np.flatnonzero(counts.any(axis=0)), np.empty(0, int) if truths is None else truths)
    columns = [tally.names[number] for number in used]
    return confusion(
        counts[order][:, used],
        labels[order].tolist(),
        columns,
        None if truths is None else used.searchsorted(truths[order]),
    )


def time_axis(clock: Clock) -> tuple[style.Unit, str]:
    unit = style.time_unit(clock.length, 1.0 if clock.has_seconds else None)
    return unit, f"Time ({unit.name})" + ", files end to end" * (len(clock.inputs) > 1)


def _trace(activity: np.ndarray) -> str:
    """An SVG path with a bar for each busy bin, in a box 10 high. A single burst is still tall enough to see."""
    heights = 4 + 6 * activity / max(activity.max(), 1)
    return "".join(f"M{place} 10v-{heights[place]:.1f}h1V10z" for place in np.flatnonzero(activity))


def timeline(tally: Tally, colours: Mapping[str, str], last: str) -> dict[str, Any]:
    """A lane for each of the commonest names, one for all the others, and one for the name `last`."""
    counts, clock, (unit, label) = tally.counts, tally.clock, time_axis(tally.clock)
    heard = [n for n in np.argsort(-counts, kind="stable").tolist() if counts[n] and tally.names[n] != last]
    groups = [(tally.names[n], [n]) for n in heard[:MOST_ROWS]]
    if rest := heard[MOST_ROWS:]:
        groups.append((f"{len(rest):,} more", rest))
    if counts[number := tally.names.index(last)]:
        groups.append((last, [number]))

    def when(place: float) -> str:
        return f"{place * unit.factor:,.{3 if clock.length * unit.factor < 100 else 1 if clock.has_seconds else 0}f}"

    lanes = [
        {
            "name": name,
            "numbers": numbers,
            "colour": colours.get(name, style.OTHERS),
            "bursts": int(counts[numbers].sum()),
            "when": f"{when(tally.first[numbers].min())} to {when(tally.last[numbers].max())} {unit.name}",
            "trace": _trace(tally.activity[numbers].sum(axis=0)),
        }
        for name, numbers in groups
    ]
    end = clock.length * unit.factor
    ticks = [
        (100 * tick / end, f"{tick:,.10g}") for tick in MaxNLocator(5).tick_values(0, end) if 0 <= tick < 0.97 * end
    ]
    return {"lanes": lanes, "ticks": ticks, "label": label, "bins": tally.activity.shape[1]}


def frequencies(tally: Tally, colours: Mapping[str, str]) -> str | None:
    hertz, (unit, label) = tally.sample("frequency"), time_axis(tally.clock)
    if not np.isfinite(hertz).any():
        return None
    factor, name = (1e-6, "MHz") if np.nanmax(np.abs(hertz)) >= 1e6 else (1e-3, "kHz")
    places, labels = tally.sample("place") * unit.factor, (label, f"Frequency ({name})")
    return charts.over_time(places, hertz * factor, tally.sample("name"), colours, labels, has_trends=False)


def excerpt(table: SavedTable, tally: Tally, colours: Mapping[str, str]) -> dict[str, Any] | None:
    """The first few dozen bursts of the busiest file, at a desk's width and at a phone's."""
    item = tally.clock.inputs[int(tally.by_file.argmax())]
    try:
        rows = stored_marks(table, item, 0, item.samples, most=MOST_MARKS).rows
        room, ends = int(np.median(rows["length"])) + MIN_SAMPLES, np.sort(rows["start"] + rows["length"])
        views = {"file": item.source.name}
        for name, (size, bursts) in _VIEWS.items():
            marks = Marks(max(int(rows["start"].min()) - room, 0), min(int(ends[:bursts][-1]) + room, item.samples))
            marks.add(*(rows[field] for field in rows.dtype.names or ()))
            ax = style.axes_for(None, *size)[1]
            figure = draw_capture(item.capture(), marks, title="", ax=ax, colours=colours, is_bare=True)
            views[name] = picture(figure, is_photo=True)
    except GpufpError:
        # The job has already said that this file cannot be read in full.
        return None
    return views
