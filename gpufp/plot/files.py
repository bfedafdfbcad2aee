"""The pictures that `gpufp plot` draws of files."""

from collections import Counter
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpufp.dataset.inputs import Progress
from gpufp.plot import burst, style
from gpufp.plot.capture import draw_capture
from gpufp.plot.maps import draw_map, located
from gpufp.plot.marks import Marks, found_marks, stored_marks
from gpufp.plot.sources import Subject
from gpufp.tables.saved import SavedTable
from gpufp.transforms.steady_state import Settings

TRANSFORM_OPTIONS = {
    "spwvd": ("times", "bins", "clusters"),
    "bispectrum": ("order", "nfft", "estimator", "smoothing"),
}


@dataclass(frozen=True)
class Sitting:
    """What was asked for. Each public method draws one kind of picture."""

    subject: Subject
    table: SavedTable | None
    window: tuple[int, int]
    burst: int
    transforms: dict[str, Any]
    progress: Progress | None

    def _marks(self) -> Marks:
        if self.table:
            return stored_marks(self.table, self.subject.only, *self.window)
        return found_marks(self.subject, *self.window, self.progress)

    def _located(self) -> tuple[np.ndarray, np.ndarray, str]:
        model, (bursts, labels, is_sampled) = self.subject.model, self.subject.scattering()
        labels_tell = model is None and len(set(labels)) > 1
        points, names = located(bursts, labels if labels_tell else None, model, self.subject.backend.name)
        by = "verdict" if model else "label" if labels_tell else "cluster"
        return points, names, f"{'sampled from the inputs; ' * is_sampled}coloured by {by}"

    def _excerpt(self, kind: str) -> tuple[np.ndarray, float | None, dict[str, Any]]:
        item, model = self.subject.only, self.subject.model
        samples, start, rate, centre = self.subject.excerpt(self.burst, *self.window, self.progress)
        settings = {
            field.name: getattr(model or Settings(), field.name) for field in fields(Settings)
        } | self.transforms
        when = f"{start / item.sample_rate:.6f} s" if item.sample_rate else f"sample {start:,}"
        title = f"{style.shortened(item.source.name, 60)}: the burst at {when}"
        if model and (verdict := model.identify([samples]).emitter[0]) is not None:
            title += f", called {style.shortened(verdict)}"
        options = {name: settings[name] for name in TRANSFORM_OPTIONS[kind]}
        return samples, centre, options | {"sample_rate": rate, "title": title, "device": self.subject.backend.name}

    def spectrogram(self) -> Figure:
        return draw_capture(self.subject.only.capture(), self._marks())

    def spwvd(self) -> Figure:
        samples, centre, options = self._excerpt("spwvd")
        return burst.spwvd(samples, center_frequency=centre, **options)

    def bispectrum(self) -> Figure:
        samples, _, options = self._excerpt("bispectrum")
        return burst.bispectrum(samples, **options)

    def map(self) -> Figure:
        points, names, note = self._located()
        return draw_map(points, names, note=note)

    def overview(self) -> Figure:
        """The spectrogram beside the map, in the same colours."""
        marks, (points, names, note) = self._marks(), self._located()
        colours = style.colours_for(marks.counts + Counter(names.tolist()))
        figure = style.new_figure(12.5, 4.6)
        left, right = figure.subplots(1, 2, width_ratios=(2.1, 1), gridspec_kw={"wspace": 0.05})
        draw_capture(self.subject.only.capture(), marks, ax=left, colours=colours)
        draw_map(points, names, note=note, ax=right, colours=colours, has_legend=not set(names) <= set(marks.counts))
        return figure
