"""A trained model without the estimator around it, and its file. It needs neither scikit-learn nor XGBoost."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from gpufp import __version__
from gpufp.device import CPU, Array, Backend
from gpufp.errors import DeviceError, UsageError
from gpufp.features.pipeline import Rows, by_length, compute_features, count_rows, is_complex, pick_rows
from gpufp.models.archive import DAMAGE, damaged, read_archive, write_archive
from gpufp.models.carriers import Carriers
from gpufp.models.scorer import Scores
from gpufp.recognition.kind_model import KindModel
from gpufp.recognition.migration import migrated
from gpufp.recognition.reception import NO_KIND, Reception, reception_of
from gpufp.recognition.summary import summarise
from gpufp.recognition.tracker import Known, Measures, Tracker
from gpufp.transforms.segments import Status

MOST_CANDIDATES = 64
"""Of more emitters than this, a burst's measures hold the likeliest."""
_MOST_PAIRS = 1 << 22
_SHIFTED = 1e-6
"""Keeps an emitter among the candidates if only its carrier is wrong, as the receiver may have moved it."""

Scoring = Callable[[KindModel, np.ndarray], tuple[Scores, np.ndarray]]
"""Gives the scores and the `Status` of some rows."""


def checked_threshold(threshold: Any) -> float:
    if not isinstance(threshold, Real) or not float(threshold) > 0:
        raise UsageError(f"threshold is {threshold!r}; give a number above 0, where 1 is the calibrated one")
    return float(threshold)


@dataclass(frozen=True)
class Recogniser:
    kinds: dict[int, KindModel]
    classes: np.ndarray
    counts: np.ndarray
    """Each emitter's training bursts."""
    is_complex: bool | None
    options: dict[str, Any]
    """Those of the `Fingerprinter` that trained it."""
    mislabelled: list[list[int]] = field(default_factory=list)
    """Rows of (label, likelier emitter, bursts) for the training bursts that were left out. -1 is no known emitter."""
    acquisition: dict[str, Any] = field(default_factory=dict)

    @property
    def threshold(self) -> float:
        return self.options["threshold"]

    @property
    def longest(self) -> int | None:
        return max((kind.longest for kind in self.kinds.values() if kind.longest), default=None)

    @property
    def commonest(self) -> int:
        return max(self.kinds, key=lambda number: len(self.kinds[number].memory.emitters))

    @cached_property
    def known(self) -> Known:
        kinds = self.kinds.values()
        carriers = Carriers(*map(np.concatenate, zip(*(kind.scorer.carriers for kind in kinds), strict=True)))
        return Known(self.kinds, self.classes, carriers, np.concatenate([kind.emitters for kind in kinds]))

    def received(self, x: Any, reception: Reception | None) -> tuple[list[Rows], Reception]:
        bursts = by_length(x)
        if count_rows(bursts) and self.is_complex not in (None, is_complex(bursts)):
            trained, given = ("complex", "real") if self.is_complex else ("real", "complex")
            raise UsageError(f"the model was trained on {trained} samples and these are {given}; train one on {given}")
        return bursts, reception_of(reception, count_rows(bursts), self.commonest)

    def _by_kind(self, kinds: np.ndarray) -> Iterator[tuple[int, KindModel, np.ndarray]]:
        for number, kind in self.kinds.items():
            rows, most = np.flatnonzero(kinds == number), max(_MOST_PAIRS // len(kind.emitters), 1)
            yield from ((number, kind, rows[first : first + most]) for first in range(0, len(rows), most))

    def _status(self, bursts: list[Rows], kinds: np.ndarray, backend: Backend) -> np.ndarray:
        """Of the rows of no known kind. The others' is left OK."""
        status, rows = np.zeros(len(kinds), np.uint8), np.flatnonzero(~np.isin(kinds, list(self.kinds)))
        if len(rows):
            status[rows] = compute_features([], pick_rows(bursts, rows), backend, host=True)[1]
        return status

    def feature_names(self) -> list[str]:
        """Of every kind. A row has NaN in those that its own lacks."""
        return list(dict.fromkeys(name for kind in self.kinds.values() for name in kind.features.names()))

    def transform(self, x: Any, reception: Reception | None, backend: Backend, *, host: bool) -> tuple[Array, Array]:
        """float32 [burst, `feature_names`], and each burst's `Status`."""
        (bursts, reception), names, xp = self.received(x, reception), self.feature_names(), np if host else backend.xp
        status = xp.asarray(self._status(bursts, reception.kind, backend))
        values = xp.full((len(status), len(names)), np.nan, np.float32)
        for _, kind, rows in self._by_kind(reception.kind):
            places, columns = xp.asarray(rows), xp.asarray([names.index(name) for name in kind.features.names()])
            found = kind.compute(pick_rows(bursts, rows), backend, used=False, host=host)
            values[places[:, None], columns], status[places] = found
        return values, status

    def measure(self, x: Any, reception: Reception | None, backend: Backend, most: int = MOST_CANDIDATES) -> Measures:
        """What each row shows by itself. Thread-safe."""
        bursts, reception = self.received(x, reception)
        status = self._status(bursts, reception.kind, backend)
        return self.measured(lambda kind, rows: kind.score(pick_rows(bursts, rows), backend), status, reception, most)

    def measured(
        self, score: Scoring, status: np.ndarray, reception: Reception, most: int = MOST_CANDIDATES
    ) -> Measures:
        plda = [kind.scorer.projection.plda for kind in self.kinds.values()]
        width = min(max(each.population for each in plda), most)
        measures = Measures.blank(status, reception, max(len(each.between) for each in plda), width)
        firsts = dict(zip(self.kinds, np.cumsum([0, *(each.population for each in plda)]), strict=False))
        for number, kind, places in self._by_kind(reception.kind):
            rows = slice(None) if len(places) == len(status) else places
            (scores, measures.status[rows]), some = score(kind, places), reception.take(rows)
            carriers, measures.reported[rows] = kind.tuning.carriers(scores.offset, some)
            evidence, candidates = scores.evidence, np.arange(len(kind.emitters))
            if len(candidates) > width:
                likely = evidence + np.log(kind.scorer.carriers.ratios(carriers[:, None]) + _SHIFTED)
                candidates = np.argpartition(-likely, width, axis=1)[:, :width]
                evidence = np.take_along_axis(evidence, candidates, axis=1)
            measures.kind[rows], measures.carrier[rows], measures.hertz[rows] = (
                number,
                carriers,
                kind.tuning.hertz(some),
            )
            measures.variance[rows] = scores.variance * (kind.tuning.rate or 1) ** 2
            measures.mismatch[rows], measures.noise[rows] = scores.mismatch, scores.noise
            measures.points[rows, : scores.points.shape[1]] = scores.points
            measures.candidates[rows, : evidence.shape[1]] = firsts[number] + candidates
            measures.evidence[rows, : evidence.shape[1]] = evidence
        measures.candidates[measures.status != Status.OK] = -1
        return measures

    def tracker(self, *, threshold: float | None = None, state: dict[str, Any] | None = None) -> Tracker:
        return Tracker(self.known, checked_threshold(self.threshold if threshold is None else threshold), state)

    def summary(self) -> dict[str, Any]:
        return summarise(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        plain = {
            "written_by": __version__,
            "options": self.options,
            "acquisition": self.acquisition,
            "classes": self.classes,
            "class_type": self.classes.dtype.str,
            "counts": self.counts,
            "complex": self.is_complex,
            "mislabelled": self.mislabelled,
        }
        write_archive(path, {"kinds": {str(number): kind.state() for number, kind in self.kinds.items()}}, plain)


def load_recogniser(path: str | os.PathLike[str]) -> Recogniser:
    """The file holds no code, and none is run."""
    state, plain = read_archive(path)
    try:
        if "classifier" in state:
            kinds = {0: migrated(state, plain["samples"])}
        else:
            kinds = {int(number): KindModel.from_state(each) for number, each in state["kinds"].items()}
        classes, counts = np.array(plain["classes"], np.dtype(plain["class_type"])), np.array(plain["counts"], int)
        stored = plain["complex"], dict(plain["options"]), plain.get("mislabelled", []), dict(plain["acquisition"])
        model = Recogniser(kinds, classes, counts, *stored)
        if NO_KIND in kinds or not np.array_equal(np.unique(model.known.numbers), np.arange(len(classes))):
            raise ValueError("its list of emitters is not the one that it was trained on")
        # One burst through the whole model shows now, not in the middle of a job, that its parts fit each other.
        probe = np.cos(np.arange(64.0) ** 2) * np.ones((len(kinds), 1), complex if model.is_complex else float)
        model.tracker().judge(model.measure(probe, Reception(kind=list(kinds)), CPU))
        model.summary()
    except DeviceError:
        raise
    except DAMAGE as failure:
        raise damaged(path, failure) from None
    return model
