"""What a feature family is, and the batch that it works on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from gpufp.device import Array, Backend
from gpufp.transforms.steady_state import Analysis, Settings


class Block(NamedTuple):
    """Columns that a model takes or leaves together, and all that it needs to know of them."""

    names: Sequence[str]
    role: Literal["evidence", "carrier", "condition"] = "evidence"
    """A carrier is one column, in cycles a sample. A condition, such as the SNR, says how well the others were
    measured, and must name no emitter."""
    carries_carrier: bool = True
    """Whether it moves with the carrier, so that it cannot vouch for it."""
    coloured: bool = True
    """Whether a channel's echoes move it."""
    biased: bool = True
    """Whether noise moves its mean. If not, noise only adds a variance that is inversely proportional to the SNR."""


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
    gate: ClassVar[str | None] = None
    """A column that is no fingerprint, but passes 1 for a burst on which the others mean nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stepped_aside: str | None = None
        """Why the family does not apply to the training bursts, if `fit` found so. It then gives no columns."""

    def fit(self, groups: list[np.ndarray], labels: list[np.ndarray] | None, backend: Backend) -> None:
        """Learn from usable unit-power host rows: an array for each length, and their class numbers if known."""

    def names(self) -> list[str]:
        """The columns of `compute`, in order."""
        return [name for block in self.blocks().values() for name in block.names]

    def blocks(self) -> dict[str, Block]:
        """Names that Doppler would spoil start `carrier_`."""
        raise NotImplementedError

    def only(self, names: Collection[str]) -> "Family":
        """A family that gives at least those of `names` that this one does, with no more work than they need."""
        return self

    def compute(self, batch: Batch) -> Array:
        """float32 [rows, names] on the device. A row's values must not depend on the other rows. Thread-safe."""
        raise NotImplementedError

    def row_bytes(self, length: int) -> int:
        """Working memory for one row."""
        return self.settings.row_bytes(length)

    def describe(self) -> dict[str, Any]:
        """What a user may want to know of what `fit` learned, as JSON values."""
        return {}

    def state(self) -> dict[str, Any]:
        """What `fit` learned, as JSON values and host arrays."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""


def training_sample(
    groups: list[np.ndarray], labels: list[np.ndarray] | None, most: int, longest: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Up to `most` of what `fit` was given, shuffled and cut to a length that nine in ten of them reach."""
    lengths = np.repeat([rows.shape[1] for rows in groups], [len(rows) for rows in groups])
    length = min(int(np.quantile(lengths, 0.1, method="higher")), longest)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(lengths >= length))[:most]
    bursts = [row for rows in groups for row in rows]
    return np.array([bursts[i][:length] for i in chosen]), None if labels is None else np.concatenate(labels)[chosen]
