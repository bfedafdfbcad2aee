"""The chart of `gpufp bench`."""

import numpy as np
from matplotlib.figure import Figure

from gpufp.jobs.bench import SpeedReport
from gpufp.plot.style import COLOURS, FAINT, dress, new_figure, shortened


def speed_chart(report: SpeedReport) -> Figure:
    """Whole-pipeline rates beside each stage's time, for each device."""
    figure = new_figure(10, 4.4)
    rates, stages = figure.subplots(1, 2)
    height = 0.8 / len(report.devices)
    for place, (speed, colour) in enumerate(zip(report.devices, COLOURS, strict=False)):
        whole = {"entropies": speed.entropies, "default features": speed.default_features, "from host": speed.from_host}
        for ax, values in ((rates, whole), (stages, {name: 1e6 * s for name, s in speed.stage_seconds.items()})):
            rows = np.arange(len(values))
            bars = ax.barh(rows - 0.4 + (place + 0.5) * height, [*values.values()], height, color=colour)
            texts = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in values.values()]
            ax.bar_label(bars, texts, padding=3, fontsize=8.5, color=FAINT)
            ax.set_yticks(rows, [*values])
        bars.set_label(speed.device)
    for ax in (rates, stages):
        ax.set_xscale("log" if len(report.devices) > 1 else "linear")
        ax.margins(x=0.18)
        ax.invert_yaxis()
    dress(rates, "Segments a second", "", "The whole pipeline", shortened(report.workload, 70), grid=True)
    dress(stages, "Microseconds a segment", "", "Each stage", "A CPU's times are those of one core", grid=True)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure
