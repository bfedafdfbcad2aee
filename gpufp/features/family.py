"""What a feature family is, and the batch that it works on."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from gpufp.device import Array, Backend
from gpufp.features.alignment import Aligned, align
from gpufp.features.keying import Keying, measure_keying
from gpufp.features.waveform import Waveforms
from gpufp.transforms.steady_state import Analysis, Settings

if TYPE_CHECKING:
    from gpufp.features.training import Training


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
    _stages: dict[Hashable, Any] = field(default_factory=dict)

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._stages:
            self._stages[key] = make()
        return self._stages[key]

    def aligned(self, waveforms: Waveforms) -> Aligned:
        return self._once(waveforms, lambda: align(self.rows, waveforms, self.backend))

    def keying(self, smoothing: int) -> Keying:
        return self._once(smoothing, lambda: measure_keying(self.rows, smoothing, self.backend))


class Family:
    """A named group of features. Names and values come from the same object, so they cannot drift apart."""

    name: ClassVar[str]
    learns: ClassVar[bool] = False
    """Whether `fit` must see training bursts before `compute`."""
    reads_payload: ClassVar[bool] = True
    """Whether it reads whatever its rows hold. They then end before any content, and lose an ignored carrier."""
    gate: ClassVar[str | None] = None
    """A column that is no fingerprint, but passes 1 for a burst on which the others mean nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stepped_aside: str | None = None
        """Why the family does not apply to the training bursts, if `fit` found so. It then gives no columns."""

    def fit(self, training: "Training") -> None:
        """Learn from the training bursts."""

    def names(self) -> list[str]:
        """The columns of `compute`, in order."""
        return [name for block in self.blocks().values() for name in block.names]

    def blocks(self) -> dict[str, Block]:
        """A family gives these, or else just `names`. Names that Doppler would spoil start `carrier_`."""
        return {"all": Block(self.names())}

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
