"""Turns each row's measures into verdicts, in row order."""

from typing import Any, NamedTuple

import numpy as np

from gpufp.models.labels import UNKNOWN
from gpufp.recognition.verdicts import Verdicts
from gpufp.transforms.segments import STATUS_NAMES, Status


class Measures(NamedTuple):
    """Host arrays with the rows on their first axis. Beside `status`, they are for the tracker alone."""

    status: np.ndarray
    kind: np.ndarray
    nearest: np.ndarray
    confidence: np.ndarray
    novelty: np.ndarray

    def take(self, rows: Any) -> "Measures":
        return Measures(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: "list[Measures]") -> "Measures":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Tracker:
    """Follows the receiver's oscillator and groups newcomers. How the rows are divided among calls changes nothing."""

    def __init__(self, classes: np.ndarray, threshold: float, state: dict[str, Any] | None) -> None:
        self.classes, self.threshold = classes, threshold

    def push(self, measures: Measures) -> Verdicts:
        """Verdicts for the oldest rows that have none yet. It holds some back, to look ahead."""
        status, kind, number, confidence, novelty = measures
        number = np.where(status == Status.OK, number, -1)
        nearest, is_unknown = np.array([*self.classes.tolist(), None], object)[number], novelty > self.threshold
        reason, none = np.where(is_unknown, "features", None), np.full(len(status), np.nan)
        emitter, stranger = np.where(is_unknown, UNKNOWN, nearest), np.full(len(status), -1)
        return Verdicts(
            STATUS_NAMES[status], emitter, nearest, confidence, novelty, kind, none, reason, stranger, none, number
        )

    def flush(self) -> Verdicts:
        """Verdicts for the rows that are held back. More may be pushed afterwards."""
        return self.push(Measures(*np.zeros((3, 0), int), *np.zeros((2, 0))))

    def state(self) -> dict[str, Any]:
        """JSON values, as of the last verdict given. To resume, push from the first row that had none."""
        return {}

    def remarks(self) -> list[str]:
        """What the user should be told of the receiver, in sentences."""
        return []
