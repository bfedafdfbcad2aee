"""A capture's spectrogram, with its bursts and their verdicts."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.figure import Figure

from gpufp.captures import Capture
from gpufp.dataset import PathName, Progress
from gpufp.errors import UsageError, check_whole
from gpufp.plot import style
from gpufp.plot.marks import Marks, found_marks, given_marks, stored_marks
from gpufp.plot.sources import Pictured
from gpufp.plot.waterfall import COLUMNS, waterfall
from gpufp.tables.saved import open_table
from gpufp.transforms.segments import MIN_SAMPLES, as_numbers

SIZE = (11.0, 5.0)
# Nearly grey, which leaves colour to the verdicts.
_SHADES = ["#070b16", "#1b2740", "#66789a", "#ffffff"]
_NIGHT = LinearSegmentedColormap.from_list("night", _SHADES).with_extremes(bad=_SHADES[0])
_LEAST_RANGE_DB, _MOST_RANGE_DB = 20, 90


def checked_window(length: int, start: int, stop: int | None) -> tuple[int, int]:
    check_whole("start", start, 0, 1 << 62)
    check_whole("stop", length if stop is None else stop, 0, 1 << 62)
    stop = length if stop is None else min(int(stop), length)
    if stop - start < MIN_SAMPLES:
        shown = f"the picture would show {max(stop - start, 0):,} of the capture's {length:,} samples"
        raise UsageError(f"{shown}, and it takes {MIN_SAMPLES}. Start earlier, or show more")
    return int(start), stop


def spectrogram(
    x: Any,
    *,
    model: Any = None,
    table: PathName | None = None,
    bursts: Any = None,
    names: Any = None,
    start: int = 0,
    stop: int | None = None,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    ax: Axes | None = None,
    device: str = "auto",
    progress: Progress | None = None,
    **options: Any,
) -> Figure:
    """Samples [start, stop) of `x`, which is a path, a capture or a vector, with a box around each burst.

    Bursts are found as `extract` finds them. `model`, a Fingerprinter or its file, colours them by
    verdict, as does a `table` from `identify`. Or give `bursts` from `find_bursts`, with `names` for them if you like;
    False draws none. `options` are the cutting and reading options of `extract`. Memory does not grow with `x`.

    >>> x = np.random.default_rng(0).normal(0, 0.01, 200_000).view(complex)
    >>> x[30_000:35_000] += np.exp(2j * np.pi * 0.1 * np.arange(5000))
    >>> spectrogram(x, sample_rate=1e6).axes[0].get_xlabel()
    'Time (ms)'
    """
    if sum(given is not None for given in (model, table, bursts)) > 1 or (names is not None and bursts is None):
        raise UsageError("give one of model, table and bursts; names go with bursts")
    tuning: dict[str, Any] = {"sample_rate": sample_rate, "center_frequency": center_frequency}
    is_vector = not isinstance(x, str | os.PathLike | Capture)
    if is_vector and (x := as_numbers(x, "x")).ndim != 1:
        raise UsageError(f"x has shape {x.shape}; give one vector of samples, a capture or its path")
    saved = None if table is None else open_table(table)
    shown = Pictured.open(x, model, saved, device, progress, options | tuning)
    capture = shown.only.capture()
    window = checked_window(len(capture), start, stop)
    if bursts is None:
        marks = stored_marks(saved, shown.only, *window) if saved else found_marks(shown, *window)
    else:
        marks = Marks(*window)
        if bursts is not False:
            given_marks(bursts, names, capture, capture.sample_rate, None, marks)
    return draw_capture(capture, marks, shown.only.ppm, ax=ax, **{"title": "Spectrogram"} if is_vector else {})


def draw_capture(capture: Capture, marks: Marks, ppm: float = 0, **choices: Any) -> Figure:
    first, last = capture.pieces.starts.searchsorted((marks.start, marks.stop - 1), "right")
    centres = np.unique(capture.pieces.center_frequencies[first - 1 : last])
    centre = float(np.nan_to_num(centres[0])) * (1 + 1e-6 * ppm) if len(centres) == 1 and capture.sample_rate else None
    choices = {"title": style.shortened(capture.name, 80)} | choices
    return draw_spectrogram(capture, marks, sample_rate=capture.sample_rate, center_frequency=centre, **choices)


def draw_spectrogram(
    x: Any,
    marks: Marks,
    *,
    sample_rate: float | None,
    center_frequency: float | None,
    title: str = "Spectrogram",
    ax: Axes | None = None,
    colours: Mapping[str, str] | None = None,
    is_bare: bool = False,
) -> Figure:
    """A bare one has no legend and no scale, for a page that shows its own."""
    figure, ax = style.axes_for(ax, *SIZE)
    power = waterfall(x, marks.start, marks.stop)
    time, frequency = style.time_unit(marks.stop, sample_rate), style.frequency_unit(sample_rate)
    extent = (
        *(marks.start * time.factor, marks.stop * time.factor),
        *(power.low * frequency.factor, power.high * frequency.factor),
    )
    low, high = _levels(power.decibels)
    image = ax.imshow(power.decibels.T, _NIGHT, vmin=low, vmax=high, extent=extent, origin="lower", aspect="auto")
    colours = colours or style.colours_for(marks.counts)
    _outline(ax, marks, colours, (power.low, power.high), (time.factor, frequency.factor))
    ax.set(xlim=extent[:2], ylim=extent[2:])
    ax.ticklabel_format(useOffset=False, scilimits=(-6, 9))

    facts = [f"{len(x):,} samples" + (f" at {style.quantity(sample_rate, 'S/s', 6)}" if sample_rate else "")]
    if power.share_read < 1:
        facts.append(f"sampled: {100 * power.share_read:.2g} % of each column is shown")
    note = "; ".join(filter(None, [*facts, marks.note]))
    note = note if title or power.share_read < 1 else ""
    style.dress(ax, f"Time ({time.name})", style.frequency_label(frequency, center_frequency), title, note)
    if not is_bare:
        style.add_scale(ax, image, "Power (dB of full scale)")
        style.add_legend(ax, marks.counts, colours, columns=6)
    return figure


def _levels(decibels: np.ndarray) -> tuple[float, float]:
    """From just under the noise up to the strong bursts, which a few impulses or a spur do not move."""
    known = decibels[np.isfinite(decibels)]
    if not len(known):
        return -_LEAST_RANGE_DB, 0
    floor, peak = np.quantile(known, (0.2, 0.999))
    low = max(floor - 2, peak - _MOST_RANGE_DB)
    return low, max(peak, low + _LEAST_RANGE_DB)


def _outline(
    ax: Axes, marks: Marks, colours: Mapping[str, str], band: tuple[float, float], factors: tuple[float, float]
) -> None:
    """A burst whose band is not known gets the whole height."""
    rows, height = marks.rows, band[1] - band[0]
    reach = 0.65 * rows["bandwidth"] + 0.006 * height
    inside = band[0] + 0.004 * height, band[1] - 0.004 * height
    bottom = np.nan_to_num(rows["frequency"] - reach, nan=band[0]).clip(*inside)
    top = np.nan_to_num(rows["frequency"] + reach, nan=band[1]).clip(*inside)
    left, right = rows["start"], rows["start"] + np.maximum(rows["length"], (marks.stop - marks.start) / COLUMNS)
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)]).transpose(2, 0, 1) * factors
    edges = [colours.get(name, style.OTHERS) for name in rows["name"]]
    fills = to_rgba_array(edges, alpha=0.2)
    fills[np.isnan(rows["frequency"]), 3] = 0.06
    width = 1.3 if len(rows) <= 200 else 0.7
    ax.add_collection(PolyCollection(list(corners), edgecolors=edges, facecolors=fills, linewidths=width))
