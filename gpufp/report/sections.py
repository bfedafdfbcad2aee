"""What several pages show, as plain values for the templates."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpufp.dataset import Input
from gpufp.errors import GpufpError
from gpufp.jobs.exports import reopened
from gpufp.plot import style
from gpufp.plot.capture import draw_capture
from gpufp.plot.marks import MOST_MARKS, Marks, stored_marks
from gpufp.report import charts
from gpufp.report.page import MOST_ROWS, picture
from gpufp.report.tally import Tally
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


def _trace(activity: np.ndarray) -> str:
    """An SVG path with a bar for each busy bin, in a box 10 high. A single burst is still tall enough to see."""
    heights = 4 + 6 * activity / max(activity.max(), 1)
    return "".join(f"M{place} 10v-{heights[place]:.1f}h1V10z" for place in np.flatnonzero(activity))


def timeline(tally: Tally, colours: Mapping[str, str], last: str | None) -> dict[str, Any]:
    """A lane for each of the commonest names, one for all the others, and one for the name `last`."""
    counts, clock = tally.counts, tally.clock
    heard = [n for n in np.argsort(-counts, kind="stable").tolist() if counts[n] and tally.names[n] != last]
    groups = [(tally.names[n], [n], tally.carrier(n)) for n in heard[:MOST_ROWS]]
    if rest := heard[MOST_ROWS:]:
        groups.append((f"{len(rest):,} more", rest, np.nan))
    if last and counts[number := tally.names.index(last)]:
        groups.append((last, [number], np.nan))
    lanes = [
        {
            "name": name,
            "numbers": numbers,
            "colour": colours.get(name, style.OTHERS),
            "bursts": int(counts[numbers].sum()),
            "when": clock.between(tally.first[numbers].min(), tally.last[numbers].max()),
            "carrier": None if np.isnan(carrier) else style.quantity(round(carrier), "Hz"),
            "trace": _trace(tally.activity[numbers].sum(axis=0)),
        }
        for name, numbers, carrier in groups
    ]
    ticks = [(100 * place / clock.length, words) for place, words in clock.ticks()]
    return {"lanes": lanes, "ticks": ticks, "label": clock.label, "bins": tally.activity.shape[1]}


def over_time(tally: Tally, values: np.ndarray, colours: Mapping[str, str], label: str, **look: Any) -> str:
    """`values` are those of the tally's sample."""
    places, names, clock = tally.sample("place"), tally.sample("name"), tally.clock
    return charts.over_time(places, values, names, colours, (clock.label, label), ticks=clock.ticks(), **look)


def frequencies(tally: Tally, colours: Mapping[str, str]) -> str | None:
    hertz = tally.sample("frequency")
    if not np.isfinite(hertz).any():
        return None
    factor, name = (1e-6, "MHz") if np.nanmax(np.abs(hertz)) >= 1e6 else (1e-3, "kHz")
    return over_time(tally, hertz * factor, colours, f"Frequency ({name})", has_trends=False)


def carriers(tally: Tally, colours: Mapping[str, str], last: str) -> str | None:
    """Each from its own median, since emitters lie much further apart than they drift."""
    who, medians = tally.sample("who").astype(int), np.full(len(tally.names), np.nan)
    for number in np.argsort(-tally.counts, kind="stable")[:MOST_ROWS].tolist():
        medians[number] = np.nan if tally.names[number] == last else tally.carrier(number)
    hertz = tally.sample("carrier") - medians[who]
    if not np.isfinite(hertz).any():
        return None
    factor, name = (1e-3, "kHz") if np.nanmax(np.abs(hertz)) >= 2e3 else (1, "Hz")
    return over_time(tally, hertz * factor, colours, f"From its median ({name})")


def excerpt(table: SavedTable, tally: Tally, colours: Mapping[str, str]) -> dict[str, Any] | None:
    """The first few dozen bursts of the busiest file that is still there, at a desk's width and at a phone's."""
    for number in np.argsort(-tally.by_file, kind="stable")[:MOST_ROWS].tolist():
        with suppress(GpufpError):
            if tally.by_file[number]:
                return _views(table, reopened(table, tally.clock.names[number]), colours)
    return None


def _views(table: SavedTable, item: Input, colours: Mapping[str, str]) -> dict[str, Any]:
    rows = stored_marks(table, item, 0, item.samples, most=MOST_MARKS).rows
    room, ends = int(np.median(rows["length"])) + MIN_SAMPLES, np.sort(rows["start"] + rows["length"])
    views = {"file": item.source.name}
    for name, (size, bursts) in _VIEWS.items():
        marks = Marks(max(int(rows["start"].min()) - room, 0), min(int(ends[:bursts][-1]) + room, item.samples))
        marks.add(*(rows[field] for field in rows.dtype.names or ()))
        ax = style.axes_for(None, *size)[1]
        figure = draw_capture(item.capture(), marks, title="", ax=ax, colours=colours, is_bare=True)
        views[name] = picture(figure, is_photo=True)
    return views
