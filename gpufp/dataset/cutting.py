"""How rows are cut from captures. A model and a table store this, so that later captures are cut alike."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from gpufp.bursts import DC_BLOCK, ChannelPlan, DetectionSettings, reach
from gpufp.captures import ReadOptions, SampleType
from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.transforms.segments import MIN_SAMPLES

CUTS = ("auto", "bursts", "fixed", "annotations")
DEFAULT_SEGMENT = 1024
MAX_SEGMENT = 1 << 22
# The share of its rate that the resampler passes untouched. A capture must hold that much of a kind's rows.
_PASSBAND = 0.76
# Rates that a file derives from a time axis differ by rounding.
_SAME_RATE = 1e-6
_MOST_STEP = 4096


class Recording(Protocol):
    samples: int
    sample_rate: float | None
    centres: Sequence[float | None]
    sample_type: SampleType
    is_live: bool
    is_marked: bool


def rate_ratio(rates: Any, stored: Any) -> np.ndarray:
    """A rate that is not known, which is None or NaN, is taken to match."""
    ratio = np.asarray(rates, float) / np.asarray(stored, float)
    return np.where(np.abs(ratio - 1) >= _SAME_RATE, ratio, 1)


@dataclass(frozen=True, kw_only=True)
class Kind:
    """Bursts of like bandwidth, duration and modulation. Frequencies are in cycles a sample at `sample_rate`."""

    segment: int = DEFAULT_SEGMENT
    """The samples in a row, after any decimation."""
    lead: int = 0
    """How many of those come from before the burst, so that its turn-on is seen."""
    decimation: int = 1
    sample_rate: float | None = None
    """With `center_frequency`, what a capture is converted to before it is decimated."""
    center_frequency: float | None = None
    band: tuple[float, float] = (0.0, 0.0)
    """The lowest and highest frequency that training mixed down to zero."""
    typical: tuple[tuple[float | None, ...], ...] = ()
    """Points of `kinds.signatures` that stand for the kind. There are none for spans taken as they were given."""
    channels: tuple[float, ...] | None = None
    """Only in format 1, which mixed each burst by the nearest centre of a `ChannelPlan`."""

    def __post_init__(self) -> None:
        check_whole("segment", self.segment, MIN_SAMPLES, MAX_SEGMENT)
        check_whole("lead", self.lead, 0, self.segment - 1)
        ChannelPlan(self.decimation, self.channels or ())
        ReadOptions(sample_rate=self.sample_rate, center_frequency=self.center_frequency)
        if not np.isfinite(np.reshape(self.band, 2)).all() or np.array(self.typical, float).shape[1:] not in ((), (3,)):
            raise UsageError("a kind has two edges to its band, and three numbers to each typical point")
        object.__setattr__(self, "band", tuple(map(float, self.band)))
        object.__setattr__(self, "typical", tuple(map(tuple, self.typical)))
        object.__setattr__(self, "channels", None if self.channels is None else tuple(self.channels))

    def problem_with(self, capture: Recording) -> str | None:
        stored, ratio = self.center_frequency, float(rate_ratio(capture.sample_rate, self.sample_rate))
        moved = [centre for centre in capture.centres if None not in (centre, stored) and centre != stored]
        if not moved and ratio == 1:
            return None
        recorded = _tuning(capture.sample_rate, (moved or capture.centres)[0])
        mismatch = f"was recorded at {recorded}, but training is at {_tuning(self.sample_rate, stored)}"
        remedy = "Record it as the training captures were, or correct --sample-rate and --center-frequency"
        if not (rate := capture.sample_rate or self.sample_rate):
            return f"{mismatch}, and retuning needs a rate. Give --sample-rate"
        if moved and not capture.sample_type.is_complex:
            return f"{mismatch}, and real samples cannot be retuned. {remedy}"
        if ratio * self.decimation > _MOST_STEP:
            return f"{mismatch}, which is too far to resample. {remedy}"
        retunings = np.nan_to_num((np.float64(stored) - np.array(capture.centres, float)) / rate)
        low, high = (retunings + edge / ratio for edge in self.band)
        extent = np.abs(np.clip(0, low, high)) + _PASSBAND / 2 / (ratio * self.decimation)
        # A kind that is found by its bursts needs only one piece that can hold them.
        is_short = extent.min() > 0.5 if self.typical else extent.max() > 0.5
        return f"{mismatch}, and it does not cover that band. {remedy}" if is_short else None


@dataclass(frozen=True, kw_only=True)
class Cutting:
    cut: str = "auto"
    segment: int = DEFAULT_SEGMENT
    """With `decimate`, for rows of no kind. A file of up to two segments is taken to be one burst."""
    decimate: int = 1
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    kinds: tuple[Kind, ...] = ()
    """The commonest first."""
    is_complex: bool | None = None
    """What the captures must be, if it matters."""
    converts: bool = False
    """Whether captures are brought to each kind's rate and centre, as a model needs, or keep their own."""
    uniform: bool = False
    """Whether a marked span is cut like a detected burst: from its turn-on, to its kind's length or a halving of it."""

    def __post_init__(self) -> None:
        check_choice("cut", self.cut, CUTS)
        if not all(isinstance(flag, bool) for flag in (self.converts, self.uniform, self.is_complex or False)):
            raise UsageError("converts, uniform and is_complex are true or false")
        plain = Kind(segment=self.segment, decimation=self.decimate)
        object.__setattr__(self, "segment", int(plain.segment))
        object.__setattr__(self, "decimate", int(plain.decimation))

    @property
    def plain(self) -> Kind:
        """For spans of no kind."""
        return Kind(segment=self.segment, decimation=self.decimate)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        if "plan" not in stored:
            kinds = tuple(Kind(**kind) for kind in stored["kinds"])
            return cls(**{**stored, "detection": DetectionSettings(**stored["detection"]), "kinds": kinds})
        # Format 1 stored its defaults too, which would now be overrides.
        chosen = [pair for pair in dict(stored["detection"]).items() if pair not in (("bins", 512), ("gap", 1024))]
        detection = DetectionSettings(**dict(chosen))
        centres = stored["plan"]["centres"]
        kind = Kind(
            **{name: stored[name] for name in ("segment", "lead", "sample_rate", "center_frequency")},
            decimation=stored["plan"]["decimation"],
            band=(min(centres, default=0), max(centres, default=0)),
            channels=centres,
        )
        shared = {name: stored[name] for name in ("cut", "segment", "is_complex")}
        return cls(**shared, detection=detection, kinds=(kind,), converts=True)

    def stride(self, capture: Recording) -> int:
        """The capture's samples from one segment to the next, where it is cut end to end."""
        kind = next((kind for kind in self.kinds if not kind.typical), (*self.kinds, self.plain)[0])
        ratio = float(rate_ratio(capture.sample_rate, kind.sample_rate)) if self.converts else 1
        return max(1, round(kind.segment * kind.decimation * ratio))

    def longest_row(self, capture: Recording) -> int:
        """In the capture's samples, with the filter's margin."""
        steps = [(kind, kind.decimation * rate_ratio(capture.sample_rate, kind.sample_rate)) for kind in self.kinds]
        return int(max((kind.segment + 16) * step for kind, step in (*steps, (self.plain, self.decimate))))

    def reach(self, capture: Recording) -> tuple[int, int]:
        """How far behind a stretch its rows read, and how far ahead of a row's start a capture can change that row."""
        row = self.longest_row(capture)
        # Spans that were not detected take their DC from a block of the capture.
        around = max(row, 2 * DC_BLOCK)
        if self.cut in ("fixed", "annotations"):
            return around, around
        behind, ahead = reach(self.detection, capture.sample_rate)
        is_undecided = self.cut == "auto" and not capture.is_live and capture.samples <= self.detection.longest
        row = around if capture.is_marked else row
        return max(behind, row), max(ahead, row, capture.samples * is_undecided)

    def problem_with(self, capture: Recording) -> str | None:
        """Why a capture can give rows of none of the kinds, if it cannot."""
        is_complex = capture.sample_type.is_complex
        if self.is_complex not in (None, is_complex):
            have, want = ("IQ", "real") if is_complex else ("real", "IQ")
            return f"holds {have} samples, but training is on {want} ones. Use one kind for both"
        problems = [kind.problem_with(capture) for kind in self.kinds if self.converts]
        return problems[0] if problems and all(problems) else None

    def describe(self) -> list[str]:
        """A sentence for each kind, unless the only one is cut as it lies."""
        if len(self.kinds) < 2 and not any(kind.decimation > 1 for kind in self.kinds):
            return []
        return [f"kind {number}: {_described(kind)}" for number, kind in enumerate(self.kinds)]


def _described(kind: Kind) -> str:
    rows = f"rows of {kind.segment:,} samples" + f", decimated by {kind.decimation}" * (kind.decimation > 1)
    if not kind.typical:
        return rows
    (width, length), rate = np.exp2(np.array(kind.typical[0][:2], float)), kind.sample_rate
    wide = f"{width * rate / 1e3:,.3g} kHz wide" if rate else f"{width:.2g} of the band wide"
    long = f" and {length / rate * 1e3:,.3g} ms long" if rate else f" and {length:,.0f} samples long"
    return f"bursts about {wide}{long if np.isfinite(length) else ''}, in {rows}"


def _tuning(rate: float | None, centre: float | None) -> str:
    return (f"{rate:,.10g} S/s" if rate else "an unknown rate") + (f" around {centre:,.12g} Hz" if centre else "")


def cutting_of(acquisition: Mapping[str, Any], samples: int | None = None, is_complex: bool | None = None) -> Cutting:
    """How a model's training rows were cut. One that was trained on arrays knows only their length and type."""
    if "cutting" not in acquisition:
        return Cutting(segment=samples or DEFAULT_SEGMENT, is_complex=is_complex)
    try:
        return Cutting.from_dict(acquisition["cutting"])
    except (KeyError, TypeError, ValueError) as failure:
        raise UsageError(f"the model is damaged ({failure}). Copy it again, or train it anew") from None
