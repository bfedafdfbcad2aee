"""A trained model without the estimator around it."""

import os
from typing import Any

import numpy as np

from gpufp.device import Array, Backend
from gpufp.recognition.reception import NO_KIND, Reception, reception_of
from gpufp.recognition.tracker import Measures, Tracker


class Recogniser:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.classes: np.ndarray = model.classes_
        self.acquisition: dict[str, Any] = model.acquisition_
        self.threshold: float = model.threshold

    def feature_names(self) -> list[str]:
        return self._model.kind_model_.features.names()

    def transform(self, x: Any, reception: Reception | None, backend: Backend, *, host: bool) -> tuple[Array, Array]:
        return self._model.kind_model_.features.compute(self._model._bursts(x), backend, host=host)

    def measure(self, x: Any, reception: Reception | None, backend: Backend) -> Measures:
        (probabilities, novelty, _), status = self._model.kind_model_.score(self._model._bursts(x), backend, host=True)
        kind = reception_of(reception, len(status)).kind
        novelty = np.where(kind == NO_KIND, novelty + 10, novelty)
        return Measures(status, kind, probabilities.argmax(axis=1), probabilities.max(axis=1), novelty)

    def tracker(self, *, threshold: float | None = None, state: dict[str, Any] | None = None) -> Tracker:
        return Tracker(self.classes, threshold or self.threshold, state)

    def summary(self) -> dict[str, Any]:
        return self._model.summary()


def load_recogniser(path: str | os.PathLike[str]) -> Recogniser:
    from gpufp.recognition.fingerprinter import load

    return load(path, device="cpu").recogniser_
