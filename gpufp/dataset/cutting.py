"""How rows are cut from captures. A model and a table store this, so that later captures are cut alike."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from gpufp.bursts import ChannelPlan, DetectionSettings
from gpufp.captures import SampleType
from gpufp.errors import check_choice, check_whole
from gpufp.transforms.segments import MIN_SAMPLES

CUTS = ("auto", "bursts", "fixed", "annotations")
DEFAULT_SEGMENT = 1024
MAX_SEGMENT = 1 << 22
# The share of its rate that the resampler passes untouched. A capture must hold that much of the model's band.
_PASSBAND = 0.76
# Rates that a file derives from a time axis differ by rounding.
_SAME_RATE = 1e-6
_MOST_STEP = 4096


class Recording(Protocol):
    sample_rate: float | None
    centres: Sequence[float | None]
    sample_type: SampleType


@dataclass(frozen=True, kw_only=True)
class Cutting:
    cut: str = "auto"
    segment: int = DEFAULT_SEGMENT
    """Samples taken from each burst, after any decimation."""
    lead: int = 0
    """How many of those come from before the burst's start, so that its turn-on is seen."""
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    plan: ChannelPlan = field(default_factory=ChannelPlan)
    sample_rate: float | None = None
    """With `center_frequency`, what every capture is converted to before the plan applies. None converts nothing."""
    center_frequency: float | None = None
    is_complex: bool | None = None
    """What the captures must be, if it matters."""

    def __post_init__(self) -> None:
        check_choice("cut", self.cut, CUTS)
        check_whole("segment", self.segment, MIN_SAMPLES, MAX_SEGMENT)
        check_whole("lead", self.lead, 0, self.segment - 1)
        object.__setattr__(self, "segment", int(self.segment))

    @property
    def channelises(self) -> bool:
        return self.plan.decimation > 1 or bool(self.plan.centres)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        nested = {"detection": DetectionSettings, "plan": ChannelPlan}
        return cls(**{key: nested[key](**value) if key in nested else value for key, value in stored.items()})

    def _rate_ratio(self, capture: Recording) -> float:
        ratio = capture.sample_rate / self.sample_rate if capture.sample_rate and self.sample_rate else 1.0
        return 1.0 if abs(ratio - 1) < _SAME_RATE else ratio

    def step(self, capture: Recording) -> float:
        """The capture's samples for each sample of a row."""
        return self._rate_ratio(capture) * self.plan.decimation

    def _retuning(self, capture: Recording, centres: np.ndarray) -> np.ndarray:
        """Where the stored centre frequency lies in pieces with these centres, in cycles a sample."""
        rate = capture.sample_rate or self.sample_rate
        if self.center_frequency is None or rate is None:
            return np.zeros(len(centres))
        return np.nan_to_num((self.center_frequency - centres) / rate)

    def other_centres(self, centres: Iterable[float | None]) -> list[float]:
        """Those that are known to differ from the stored one."""
        stored = self.center_frequency
        return [] if stored is None else [centre for centre in centres if centre is not None and centre != stored]

    def in_stored_terms(self, capture: Recording, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spans' frequencies and bandwidths as they would be at the stored rate and centre."""
        ratio = self._rate_ratio(capture)
        return (spans["frequency"] - self._retuning(capture, spans["centre"])) * ratio, spans["bandwidth"] * ratio

    def shifts(self, capture: Recording, spans: np.ndarray) -> np.ndarray:
        """The frequency that goes to zero in each span, in cycles a sample. It is never the span's own estimate."""
        channels = self.plan.centre_for(self.in_stored_terms(capture, spans)[0])
        return self._retuning(capture, spans["centre"]) + channels / self._rate_ratio(capture)

    def problem_with(self, capture: Recording) -> str | None:
        """Why a capture cannot be converted, if it cannot."""
        is_complex, moved = capture.sample_type.is_complex, self.other_centres(capture.centres)
        if self.is_complex not in (None, is_complex):
            have, want = ("IQ", "real") if is_complex else ("real", "IQ")
            return f"holds {have} samples, but training is on {want} ones. Use one kind for both"
        if not moved and self._rate_ratio(capture) == 1:
            return None
        recorded = _tuning(capture.sample_rate, (moved or capture.centres)[0])
        mismatch = f"was recorded at {recorded}, but training is at {_tuning(self.sample_rate, self.center_frequency)}"
        remedy = "Record it as the training captures were, or correct --sample-rate and --center-frequency"
        if not (capture.sample_rate or self.sample_rate):
            return f"{mismatch}, and retuning needs a rate. Give --sample-rate"
        if moved and not is_complex:
            return f"{mismatch}, and real samples cannot be retuned. {remedy}"
        if self.step(capture) > _MOST_STEP:
            return f"{mismatch}, which is too far to resample. {remedy}"
        channels = np.array(self.plan.centres or [0.0]) / self._rate_ratio(capture)
        retunings = self._retuning(capture, np.array(moved or [np.nan]))
        reach = np.abs(retunings[:, None] + channels).min(axis=1) + _PASSBAND / 2 / self.step(capture)
        return f"{mismatch}, and it does not cover that band. {remedy}" if (reach > 0.5).any() else None


def _tuning(rate: float | None, centre: float | None) -> str:
    return (f"{rate:,.10g} S/s" if rate else "an unknown rate") + (f" around {centre:,.12g} Hz" if centre else "")
