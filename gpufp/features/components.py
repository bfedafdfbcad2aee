"""The `components` family: the published transient method's features, for a model that is saved and loaded."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.device import Array
from gpufp.errors import UsageError
from gpufp.features.family import Batch, Block, Family
from gpufp.features.transient_method import TransientClassifier
from gpufp.transforms.envelope import BYTES_A_SAMPLE
from gpufp.transforms.steady_state import Settings
from gpufp.transforms.turn_on import Window

if TYPE_CHECKING:
    from gpufp.features.training import Training


class Components(Family):
    """Meanised principal components of the aligned turn-on envelope. A row with no edge gives NaN."""

    name = "components"
    learns = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.learned: dict[str, Any] = {}

    def fit(self, training: "Training") -> None:
        groups = training.groups
        bursts = groups[0] if len(groups) == 1 else [row for rows in groups for row in rows]
        method = TransientClassifier(device=training.backend.name)
        method.set_params(n_components=max(1, min(method.n_components, len(bursts) - 1)))
        try:
            self.learned = method.fit(bursts, np.zeros(len(bursts), int)).state()
        except UsageError as problem:
            self.learned, self.stepped_aside = {}, str(problem)

    def blocks(self) -> dict[str, Block]:
        names = [f"component_{index}" for index in range(len(self.learned.get("components", ())))]
        return {"all": Block(names, carries_carrier=False)}

    def compute(self, batch: Batch) -> Array:
        backend = batch.backend
        scores, usable = TransientClassifier(device=backend.name).restore(self.learned).components_with_mask(batch.rows)
        return backend.xp.where(backend.asarray(usable)[:, None], scores, np.nan).astype(np.float32)

    def row_bytes(self, length: int) -> int:
        return BYTES_A_SAMPLE * max(length, sum(Window(*self.learned["window"])))

    def state(self) -> dict[str, Any]:
        return {"learned": self.learned, "stepped_aside": self.stepped_aside}

    def restore(self, state: dict[str, Any]) -> None:
        self.learned, self.stepped_aside = state["learned"], state["stepped_aside"]
