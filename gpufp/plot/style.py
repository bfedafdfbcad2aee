"""The look that all pictures share: colours, units, and text that Matplotlib does not interpret."""

from collections import Counter
from collections.abc import Mapping
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gpufp.models.labels import UNKNOWN

INK, FAINT, GRID = "#1c2430", "#5d6878", "#e3e7ed"
STRANGER, OTHERS = "#f0364f", "#98a2b3"
# Each shows on white and on the spectrogram's dark ground, and none is near the stranger's red.
COLOURS = ("#2f9bff", "#f5a300", "#17bf8b", "#b47cff", "#22c7dd", "#a9c41f", "#f58ad0", "#b9854f", "#6672f5", "#4f9448")
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Without this, a label with two dollar signs would be typeset as a formula."""

_PREFIXES = {-9: "n", -6: "\N{MICRO SIGN}", -3: "m", 0: "", 3: "k", 6: "M", 9: "G"}


class Unit(NamedTuple):
    """Values are multiplied by `factor` to be in this unit."""

    factor: float
    name: str


def _prefixed(size: float, symbol: str, least: int, most: int) -> Unit:
    power = int(np.clip(np.log10(max(size / 2, 1e-300)) // 3 * 3, least, most))
    return Unit(10.0**-power, _PREFIXES[power] + symbol)


def time_unit(samples: float, rate: float | None) -> Unit:
    """For times in samples, up to `samples`."""
    if not rate:
        return Unit(1, "samples")
    factor, name = _prefixed(samples / rate, "s", -9, 0)
    return Unit(factor / rate, name)


def frequency_unit(rate: float | None) -> Unit:
    """For frequencies in cycles a sample."""
    if not rate:
        return Unit(1, "cycles a sample")
    factor, name = _prefixed(rate / 2, "Hz", 0, 9)
    return Unit(factor * rate, name)


def quantity(value: float, symbol: str, digits: int = 10) -> str:
    """Such as "433.92 MHz"."""
    factor, name = _prefixed(2 * abs(value), symbol, 0, 6)
    return f"{value * factor:.{digits}g} {name}"


def frequency_label(unit: Unit, centre: float | None) -> str:
    return f"Offset from {quantity(centre, 'Hz')} ({unit.name})" if centre else f"Frequency ({unit.name})"


def shortened(text: object, most: int = 28) -> str:
    """One printable line, with its middle left out if it is long."""
    line = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
    return line if len(line) <= most else f"{line[: most // 3]}\N{HORIZONTAL ELLIPSIS}{line[most // 3 - most + 1 :]}"


def colours_for(counts: Mapping[str, int]) -> dict[str, str]:
    """A colour for each of the commonest names, and for strangers. The rest are left to be `OTHERS`."""
    known = Counter({name: count for name, count in counts.items() if name != UNKNOWN})
    commonest = sorted(name for name, _ in known.most_common(len(COLOURS)))
    return dict(zip(commonest, COLOURS, strict=False)) | {UNKNOWN: STRANGER}


class _NotebookFigure(Figure):
    """A notebook shows a plain figure only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := BytesIO(), format="png", dpi=100)
        return png.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return _NotebookFigure((width, height), dpi=150, layout="constrained", facecolor="white")


def axes_for(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    ax = ax or new_figure(width, height).subplots()
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure, ax


def dress(ax: Axes, x_label: str, y_label: str, title: str = "", note: str = "", *, grid: bool = False) -> None:
    ax.set_xlabel(x_label, color=FAINT, fontsize=9)
    ax.set_ylabel(y_label, color=FAINT, fontsize=9)
    ax.tick_params(colors=FAINT, labelsize=8.5, length=0 if grid else 3)
    ax.spines[:].set_visible(False)
    if grid:
        ax.grid(color=GRID, linewidth=0.8)
        ax.set_axisbelow(True)
    if title:
        pad = 6 + 11 * len(note.splitlines())
        ax.set_title(title, loc="left", color=INK, fontsize=11, fontweight="bold", pad=pad, **PLAIN)
    if note:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
        ax.annotate(note, (0, 1), (0, 4), color=FAINT, fontsize=8.5, **place, **PLAIN)


def add_scale(ax: Axes, image: Any, label: str) -> None:
    bar = ax.figure.colorbar(image, ax=ax, pad=0.012, aspect=32)
    bar.set_label(label, color=FAINT, fontsize=9)
    bar.ax.tick_params(colors=FAINT, labelsize=8.5, length=0)
    bar.ax.spines[:].set_visible(False)


def add_legend(ax: Axes, counts: Mapping[str, int], colours: Mapping[str, str], columns: int) -> None:
    """Under the axes, with each name's count."""
    entries = [(f"{shortened(name)} ({counts[name]:,})", colour) for name, colour in colours.items() if name in counts]
    if rest := [count for name, count in counts.items() if name not in colours]:
        entries.append((f"{len(rest):,} more ({sum(rest):,})", OTHERS))
    if not entries:
        return
    handles = [Line2D([], [], color=colour, marker=marker_for(colour), linestyle="") for _, colour in entries]
    columns = max(1, min(columns, columns * 22 // max(len(text) for text, _ in entries)))
    layout: dict[str, Any] = {"borderaxespad": 3.6, "borderpad": 0, "handletextpad": 0.1, "columnspacing": 1.2}
    # Matplotlib drops labels that begin with an underscore, so the words go in afterwards.
    legend = ax.legend(
        handles, ["-"] * len(handles), loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, fontsize=9, **layout
    )
    legend.set_frame_on(False)
    for text, (words, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=words, color=INK, **PLAIN)


def marker_for(colour: str) -> str:
    """Strangers differ in shape too, for readers who cannot tell red."""
    return "X" if colour == STRANGER else "o"


def scatter(
    ax: Axes, x: np.ndarray, y: np.ndarray, names: np.ndarray, colours: Mapping[str, str], weight: float = 0.8
) -> None:
    colour_of = np.array([colours.get(name, OTHERS) for name in names.tolist()], object)
    size = float(np.clip(6000 / max(len(x), 1), 6, 24))
    for colour in dict.fromkeys([OTHERS, *colours.values()]):
        own = colour_of == colour
        marker, area = marker_for(colour), size * (1.5 if colour == STRANGER else 1)
        ax.scatter(x[own], y[own], area, colour, marker=marker, alpha=weight, linewidths=0)
