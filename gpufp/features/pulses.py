"""The `pulses` family: the timing of on-off keying, and how the oscillator moves within a pulse."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.device import Array
from gpufp.features import keying
from gpufp.features.family import Batch, Block, Family
from gpufp.transforms.steady_state import Settings

if TYPE_CHECKING:
    from gpufp.features.training import Training

_BLOCKS = {"timing": ("width", "period"), "pull": ("chirp", "warming")}
_LEAST_SHARE = 0.6


class Pulses(Family):
    """Fields of `Keying`. A burst with too few pulses for one gives NaN there."""

    name = "pulses"
    learns = True
    reads_payload = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.fields: list[str] = []
        self.smoothing = 0

    def fit(self, training: "Training") -> None:
        self.smoothing, found = training.keyed or (0, None)
        fields = [field for fields in _BLOCKS.values() for field in fields]
        self.fields = [each for each in fields if found and np.isfinite(getattr(found, each)).mean() >= _LEAST_SHARE]
        self.stepped_aside = None if self.fields else "the bursts are not on-off keyed"

    def blocks(self) -> dict[str, Block]:
        names = {block: [f"pulse_{each}" for each in self.fields if each in own] for block, own in _BLOCKS.items()}
        return {block: Block(own, carries_carrier=False, coloured=False, biased=False) for block, own in names.items()}

    def compute(self, batch: Batch) -> Array:
        found = batch.keying(self.smoothing)
        return batch.backend.xp.stack([getattr(found, each) for each in self.fields], axis=1)

    def row_bytes(self, length: int) -> int:
        return keying.row_bytes(length)

    def state(self) -> dict[str, Any]:
        return {"fields": self.fields, "smoothing": self.smoothing, "stepped_aside": self.stepped_aside}

    def restore(self, state: dict[str, Any]) -> None:
        self.fields, self.stepped_aside = list(state["fields"]), state["stepped_aside"]
        self.smoothing = keying.checked_smoothing(state["smoothing"])
