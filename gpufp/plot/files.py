"""The pictures that `gpufp plot` draws of files."""

import math
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gpufp.dataset import Failure, Inputs, PathName, Progress, check_not_an_input
from gpufp.errors import UsageError, check_choice
from gpufp.plot import burst as burst_pictures
from gpufp.plot import saving, style
from gpufp.plot.capture import checked_window, draw_capture
from gpufp.plot.maps import draw_map, located
from gpufp.plot.marks import found_marks, stored_marks
from gpufp.plot.sources import Pictured
from gpufp.tables.saved import open_table
from gpufp.transforms.steady_state import Settings

_TRANSFORMS = {"spwvd": ("times", "bins", "clusters"), "bispectrum": ("order", "nfft", "estimator", "smoothing")}
# The options that only some kinds of picture can honour.
_TAKEN_BY = {
    "spectrogram": ("table", "start", "duration"),
    **{kind: ("burst", "start", "duration", *names) for kind, names in _TRANSFORMS.items()},
    "map": (),
    "overview": ("start", "duration"),
}


class Picture(NamedTuple):
    figure: Figure
    failures: list[Failure]
    """Inputs of a map that could not be read."""


def picture(
    inputs: Inputs,
    output: PathName | None = None,
    *,
    kind: str = "spectrogram",
    model: Any = None,
    table: PathName | None = None,
    start: float | None = None,
    duration: float | None = None,
    burst: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Picture:
    """What `gpufp plot` draws, with the same options, and saved as `output` if that is given.

    >>> picture("known/", kind="map").figure  # doctest: +SKIP
    """
    check_choice("--kind", kind, _TAKEN_BY)
    transforms = {name: options.pop(name, None) for names in _TRANSFORMS.values() for name in names}
    for name, value in (transforms | {"table": table, "start": start, "duration": duration, "burst": burst}).items():
        if value is not None and name not in _TAKEN_BY[kind]:
            kinds = " or ".join(other for other, names in _TAKEN_BY.items() if name in names)
            raise UsageError(f"--{name} does not apply to this picture; it goes with --kind {kinds}")
    if model is not None and table is not None:
        raise UsageError("--model and --table both name the bursts; give one of them")
    if output:
        saving.check_destination(Path(output), saving.PICTURES, overwrite)
    saved = None if table is None else open_table(table)
    shown = Pictured.open(inputs, model, saved, device, progress, options)
    if output:
        check_not_an_input(Path(output), shown.dataset.sources, *[Path(model)] if isinstance(model, str | Path) else [])

    if kind == "map":
        points, names, note = _located(shown)
        figure = draw_map(points, names, note=note)
    else:
        item, rate = shown.only, shown.only.sample_rate or 1
        first = _samples("--start", start or 0, rate)
        end = None if duration is None else first + _samples("--duration", duration, rate)
        window = checked_window(item.samples, first, end)
        if kind == "overview":
            figure = _overview(shown, window)
        elif kind == "spectrogram":
            marks = stored_marks(saved, item, *window) if saved else found_marks(shown, *window)
            figure = draw_capture(item.capture(), marks, item.ppm)
        else:
            figure = _transformed(shown, kind, burst or 0, window, transforms)
    if output:
        saving.save(figure, output, overwrite=overwrite)
    return Picture(figure, shown.dataset.failures)


def _samples(name: str, seconds: float, rate: float) -> int:
    if not math.isfinite(seconds):
        raise UsageError(f"{name} is {seconds}; give a number of seconds")
    return round(min(seconds * rate, 1 << 60))


def _located(shown: Pictured) -> tuple[np.ndarray, np.ndarray, str]:
    model, (rows, is_sampled) = shown.model, shown.scattering()
    labels = rows.spans.label if model is None and len(set(rows.spans.label)) > 1 else None
    points, names = located(rows.x, labels, model, shown.backend.name, rows.reception)
    by = "verdict" if model else "cluster" if labels is None else "label"
    return points, names, f"{'sampled from the inputs; ' * is_sampled}coloured by {by}"


def _transformed(shown: Pictured, kind: str, number: int, window: tuple[int, int], given: dict[str, Any]) -> Figure:
    item, model, row = shown.only, shown.model, shown.burst(number, *window)
    start, rate = int(row.spans.start[0]), float(row.reception.sample_rate[0])
    when = f"{start / item.sample_rate:.6f} s" if item.sample_rate else f"sample {start:,}"
    title = f"{style.shortened(item.source.name, 60)}: the burst at {when}"
    if model and (verdict := model.identify(row.x, row.reception).emitter[0]) is not None:
        title += f", called {style.shortened(verdict)}"
    settings = {field.name: getattr(model or Settings(), field.name) for field in fields(Settings)}
    options = {name: settings[name] if given[name] is None else given[name] for name in _TRANSFORMS[kind]}
    options |= {"sample_rate": rate if rate > 0 else None, "title": title, "device": shown.backend.name}
    if kind == "bispectrum":
        return burst_pictures.bispectrum(row.x[0], **options)
    centre = float(row.reception.frequency[0]) * (1 + 1e-6 * item.ppm) if rate > 0 else None
    return burst_pictures.spwvd(row.x[0], center_frequency=centre, **options)


def _overview(shown: Pictured, window: tuple[int, int]) -> Figure:
    """The spectrogram beside the map, in the same colours."""
    marks, (points, names, note) = found_marks(shown, *window), _located(shown)
    colours = style.colours_for(marks.counts + Counter(names.tolist()))
    figure = style.new_figure(12.5, 4.6)
    left, right = figure.subplots(1, 2, width_ratios=(2.1, 1), gridspec_kw={"wspace": 0.05})
    draw_capture(shown.only.capture(), marks, shown.only.ppm, ax=left, colours=colours)
    draw_map(points, names, note=note, ax=right, colours=colours, has_legend=not set(names) <= set(marks.counts))
    return figure
