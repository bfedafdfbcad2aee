"""What a feature family is, and the batch that it works on."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpufp.device import Array, Backend
from gpufp.transforms.steady_state import Analysis, Settings


@dataclass(frozen=True)
class Batch:
    """Rows of one length on the device, with the stages that families share."""

    rows: Array
    """complex64 or float32 [rows, samples] of unit mean power, at least 16 samples long. Never write to them."""
    backend: Backend
    analysis: Analysis


class Family:
    """A named group of features. Names and values come from the same object, so they cannot drift apart."""

    name: ClassVar[str]
    learns: ClassVar[bool] = False
    """Whether `fit` must see training bursts before `compute`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stepped_aside: str | None = None
        """Why the family does not apply to the training bursts, if `fit` found so. It then gives no columns."""

    def fit(self, groups: list[np.ndarray], labels: list[np.ndarray] | None, backend: Backend) -> None:
        """Learn from usable unit-power host rows: an array for each length, and their class numbers if known."""

    def names(self) -> list[str]:
        raise NotImplementedError

    def compute(self, batch: Batch) -> Array:
        """float32 [rows, names] on the device. A row's values must not depend on the other rows. Thread-safe."""
        raise NotImplementedError

    def row_bytes(self, length: int) -> int:
        """Working memory for one row."""
        return self.settings.row_bytes(length)

    def state(self) -> dict[str, Any]:
        """What `fit` learned, as JSON values and host arrays."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
