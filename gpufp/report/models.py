"""The pages of `train` and `evaluate`."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.jobs.gathering import Gathered
from gpufp.models.folds import at_most
from gpufp.plot import style
from gpufp.plot.maps import located
from gpufp.recognition.fingerprinter import Fingerprinter
from gpufp.recognition.results import Evaluation
from gpufp.report import charts, sections
from gpufp.report.page import MOST_ROWS, write_page
from gpufp.report.tally import novelty_counts

_MOST_POINTS = 2500


def _sample(labels: np.ndarray) -> np.ndarray:
    names, numbers = np.unique(labels, return_inverse=True)
    return np.sort(at_most(max(_MOST_POINTS // len(names), 3), numbers, np.random.default_rng(0)))


def _progress_through(labels: np.ndarray) -> np.ndarray:
    """Each burst's place among its own emitter's, from 0 to 100."""
    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(numbers, kind="stable")) - (np.cumsum(counts) - counts)[numbers]
    return 100 * (ranks + 0.5) / counts[numbers]


def _held_out(result: Evaluation, threshold: float, colours: dict[str, str]) -> dict[str, Any]:
    classes = [str(name) for name in result.classes]
    novelty = np.array(result.predictions["novelty"], float)
    labels, novelty = np.array(result.predictions["label"], str)[np.isfinite(novelty)], novelty[np.isfinite(novelty)]
    rows, through = _sample(labels), _progress_through(labels)
    tested = [(name, rate) for name, rate in zip(classes, result.by_emitter, strict=True) if rate]
    if len(tested) > MOST_ROWS:
        tested.sort(key=lambda pair: pair[1].value)
    noise = list(result.by_snr), list(result.by_snr.values()), ("SNR of the added noise (dB)", "Accuracy")
    axes = "Through each emitter's bursts, in file order (%)", "Novelty"
    return {
        "tested": tested,
        "confusion": sections.confusion(np.array(result.confusion), classes, classes, np.arange(len(classes))),
        "against_snr": charts.rates(*noise, result.chance) if result.by_snr else None,
        "novelty": charts.novelty(novelty_counts(novelty, threshold), threshold),
        "drift": charts.over_time(through[rows], novelty[rows], labels[rows], colours, axes, threshold=threshold),
    }


def write_model_report(
    path: Path,
    result: Evaluation | None,
    model: Fingerprinter | None,
    bursts: Gathered | None,
    overwrite: bool,
    *,
    model_name: str | None = None,
) -> None:
    """Shows what there is: an evaluation, a trained model, and that model's map of `bursts`."""
    summary = model.summary() if model else None
    threshold = model.threshold if model else 1.0
    counts = Counter(map(str, result.predictions["label"])) if result else Counter[str]()
    if summary:
        counts = Counter({str(each["name"]): each["bursts"] for each in summary["emitters"]})
    colours = style.colours_for(counts)
    facts: dict[str, Any] = {"map": None} | (_held_out(result, threshold, colours) if result else {})
    if model and bursts:
        rows = _sample(bursts.labels)
        points, names = located(
            [bursts.x[row] for row in rows], bursts.labels[rows], model, model.device, bursts.reception.take(rows)
        )
        facts["map"] = charts.fingerprint_map(points, names, colours)
    write_page(
        path,
        "model.html",
        overwrite,
        **facts,
        result=result,
        model=summary,
        model_name=model_name,
        threshold=threshold,
        colours={name: colour for name, colour in colours.items() if name in counts},
        files=sorted(set(bursts.files.tolist())) if bursts else [],
        failures=[failure.message for failure in bursts.failures] if bursts else [],
    )
