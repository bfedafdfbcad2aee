"""The small charts of a page, as addresses that hold them. Each is as wide as a phone, and the page has the legend."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter, StrMethodFormatter
from numpy.typing import ArrayLike

from gpufp.models.labels import UNKNOWN
from gpufp.plot import style
from gpufp.plot.maps import draw_map
from gpufp.recognition.results import Rate
from gpufp.report.page import picture
from gpufp.report.tally import NOVELTY_EDGES

_TREND_STEPS, _LEAST_A_STEP = 10, 12


def _chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure, ax = style.axes_for(None, 4.6, 3.0)
    style.dress(ax, x_label, y_label, grid=True)
    return figure, ax


def _plain_log(axis: Axis, decades: float) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if decades < 1.2 else (1, 2, 5) if decades < 2.6 else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def rates(places: ArrayLike, found: Sequence[Rate], labels: tuple[str, str], chance: float | None) -> str:
    """Shares with their intervals."""
    figure, ax = _chart(*labels)
    order = np.argsort(places)
    x, (values, lows, highs) = np.array(places)[order], np.array([(r.value, r.low, r.high) for r in found])[order].T
    ax.fill_between(x, lows, highs, color=style.COLOURS[0], alpha=0.16, linewidth=0)
    ax.plot(x, values, color=style.COLOURS[0], marker="o", markersize=5, linewidth=2)
    if chance is not None:
        ax.axhline(chance, color=style.FAINT, linestyle="--", linewidth=1)
        ax.text(
            0.99, chance + 0.015, "chance", transform=ax.get_yaxis_transform(), ha="right", color=style.FAINT, size=8.5
        )
    ax.set_ylim(0, 1.04)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return picture(figure)


def novelty(counts: np.ndarray, threshold: float) -> str:
    """`counts` are for the bins of `NOVELTY_EDGES`."""
    figure, ax = _chart("Novelty", "Bursts")
    edges = NOVELTY_EDGES * threshold
    middles = np.sqrt(edges[1:] * edges[:-1])
    for side, colour in ((middles <= threshold, style.OTHERS), (middles > threshold, style.STRANGER)):
        ax.stairs(counts * side, edges, fill=True, color=colour)
    ax.axvline(threshold, color=style.INK, linestyle="--", linewidth=1)
    low, high = min(middles[counts > 0][0], threshold / 2) / 1.2, max(middles[counts > 0][-1], threshold * 2) * 1.2
    ax.set(xscale="log", xlim=(low, high))
    _plain_log(ax.xaxis, np.log10(high / low))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return picture(figure)


def over_time(
    places: np.ndarray,
    values: np.ndarray,
    names: np.ndarray,
    colours: Mapping[str, str],
    labels: tuple[str, str],
    *,
    ticks: Sequence[tuple[float, str]] = (),
    threshold: float | None = None,
    has_trends: bool = True,
) -> str:
    """A point for each sampled burst, and running medians. With a `threshold`, the values are novelties."""
    figure, ax = _chart(*labels)
    values = values if threshold is None else values.clip(*NOVELTY_EDGES[[0, -1]] * threshold)
    style.scatter(ax, places, values, names, colours, weight=0.55 if has_trends else 0.8)
    for name, colour in colours.items() if has_trends else ():
        own = np.flatnonzero((names == name) & np.isfinite(values))
        if name != UNKNOWN and (steps := min(len(own) // _LEAST_A_STEP, _TREND_STEPS)) > 1:
            runs = np.array_split(own[np.argsort(places[own])], steps)
            ax.plot(*([np.median(axis[run]) for run in runs] for axis in (places, values)), color=colour, linewidth=1.8)
    ax.ticklabel_format(useOffset=False, scilimits=(-6, 7))
    if ticks:
        ax.set_xticks(*zip(*ticks, strict=True))
    if threshold is not None:
        ax.set_yscale("log")
        ax.axhline(threshold, color=style.INK, linestyle="--", linewidth=1)
        _plain_log(ax.yaxis, np.ptp(np.log10(ax.get_ylim())))
    return picture(figure)


def fingerprint_map(points: np.ndarray, names: np.ndarray, colours: Mapping[str, str]) -> str:
    ax = style.axes_for(None, 4.6, 3.6)[1]
    return picture(draw_map(points, names, ax=ax, colours=colours, title="", has_legend=False))
