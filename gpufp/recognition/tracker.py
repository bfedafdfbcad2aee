"""Turns each row's measures into verdicts, in row order: it follows the receiver, and groups newcomers."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from gpufp.models.carriers import LEAST_RADIO, Carriers
from gpufp.models.newcomers import group_newcomers
from gpufp.models.plda import Plda
from gpufp.models.posterior import Posterior, likelihoods, past_garbling, posterior
from gpufp.models.receiver import Fix, Heard, find_shift, follow
from gpufp.recognition.kind_model import KindModel
from gpufp.recognition.reception import NO_KIND, Reception
from gpufp.recognition.verdicts import REASONS, Verdicts
from gpufp.transforms.segments import Status

WINDOW = 2048
"""Rows that are judged together. It is long, because a job may bring one emitter's files after another's."""
_CONTEXT = 48
"""Earlier rows that a shorter window is filled up with."""
_SURE, _FEW_UNSURE = 0.1, 0.02
"""The odds of a stranger, and the share of a window that may pass them, with no need to look for a shift."""
_OF_NO_KIND = 10.0
"""The novelty of such a burst."""
_NO_KIND_DRIFT = 0.01
"""Of the sample rate. Such bursts are grouped by their frequency alone."""
_BETWEEN_KINDS = 20.0
_KIND, _WAVEFORM, _CARRIER, _FEATURES, _AMBIGUOUS, _RECEIVER = range(len(REASONS))


class Measures(NamedTuple):
    """Host arrays with the rows on their first axis. Beside `status`, they are for the tracker alone."""

    status: np.ndarray
    kind: np.ndarray
    carrier: np.ndarray
    """In the model's unit."""
    reported: np.ndarray
    hertz: np.ndarray
    """In that unit. For a row of no kind, its sample rate."""
    variance: np.ndarray
    mismatch: np.ndarray
    noise: np.ndarray
    points: np.ndarray
    candidates: np.ndarray
    """Places in `Known`, or -1."""
    evidence: np.ndarray

    @classmethod
    def blank(cls, status: np.ndarray, reception: Reception, axes: int, width: int) -> "Measures":
        """Of rows of no known kind."""
        rows, carrier = len(status), reception.frequency * (1 + reception.ppm * 1e-6)
        return cls(
            status,
            kind=np.full(rows, NO_KIND),
            carrier=carrier,
            reported=carrier.copy(),
            hertz=np.nan_to_num(reception.sample_rate, nan=1),
            variance=np.zeros(rows, np.float32),
            mismatch=np.zeros(rows, np.float32),
            noise=np.ones(rows, np.float32),
            points=np.zeros((rows, axes), np.float32),
            candidates=np.full((rows, width), -1, np.int32),
            evidence=np.zeros((rows, width), np.float32),
        )

    def take(self, rows: Any) -> "Measures":
        return Measures(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: "list[Measures]") -> "Measures":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class Known(NamedTuple):
    """The emitters of every kind, one kind after another."""

    kinds: dict[int, KindModel]
    classes: np.ndarray
    carriers: Carriers
    numbers: np.ndarray
    """Their places in `classes`."""

    @property
    def frequency(self) -> float:
        """At which shifts are stated. 0 if the carriers' frequencies are not known."""
        frequencies = np.abs(self.carriers.centre[self.carriers.span > 0])
        return float(np.median(frequencies)) if len(frequencies) and frequencies.min() > LEAST_RADIO else 0.0

    def heard(self, measures: Measures) -> Heard:
        lever = (
            np.nan_to_num(measures.carrier / self.frequency, nan=1) if self.frequency else np.ones(len(measures.kind))
        )
        sizes = np.ones(max(self.kinds) + 2)
        sizes[list(self.kinds)] = [len(kind.emitters) for kind in self.kinds.values()]
        columns = measures.carrier, measures.variance, np.clip(lever, 1e-3, 1e3), sizes[measures.kind]
        features = likelihoods(np.nan_to_num(measures.evidence))
        return Heard(*(column[:, None] for column in columns), measures.candidates, features)  # type: ignore[call-arg]

    def posterior(self, heard: Heard, shifts: Any = 0.0) -> Posterior:
        return posterior(heard.features, heard.ratios(self.carriers, np.reshape(shifts, (-1, 1))), heard.emitters[:, 0])

    def named(self, measures: Measures, found: Posterior, moved: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest emitter as a place in `classes`, or -1, and its novelty."""
        nearest = np.take_along_axis(measures.candidates, found.nearest[:, None], axis=1)[:, 0]
        novelty = found.novelty()
        # The odds level off, as any measure may be a glitch. Past the border, novelty goes on growing with distance.
        far = np.flatnonzero((novelty > 1) & (nearest >= 0))
        novelty[far] = np.maximum(
            novelty[far] * past_garbling(np.nan_to_num(measures.evidence[far, found.nearest[far]])),
            self.carriers.take(nearest[far]).distances((measures.carrier - moved)[far]),
        )
        novelty = np.maximum(novelty, measures.mismatch * (measures.mismatch > 1))
        novelty = np.where(measures.status == Status.OK, np.where(nearest < 0, _OF_NO_KIND, novelty), np.nan)
        return np.where(nearest < 0, -1, self.numbers[nearest]), novelty

    def coordinates(self, measures: Measures) -> np.ndarray:
        """[row, 2]. Each kind has axes of its own, and they stand side by side."""
        places, left = np.full((len(measures.kind), 2), np.nan), 0.0
        for number, kind in self.kinds.items():
            rows = (measures.kind == number) & (measures.status == Status.OK)
            carriers, plda = kind.scorer.carriers, kind.scorer.projection.plda
            typical = carriers.like(np.median(carriers.centre, keepdims=True))
            size = typical.drift + typical.reach
            along = [
                np.nan_to_num(typical.offsets(each) / size) * (typical.span > 0)
                for each in (carriers.centre, measures.carrier[rows])
            ]
            centres = np.c_[along[0], plda.centres, np.zeros(plda.population)]
            points = np.c_[along[1], measures.points[rows, : len(plda.between)], np.zeros(len(along[1]))]
            axes = np.linalg.eigh((centres - centres.mean(axis=0)).T @ centres)[1][:, :-3:-1]
            low, high = np.quantile(centres @ axes[:, 0], [0, 1])
            places[rows] = points @ axes + [left - low, 0]
            left += high - low + _BETWEEN_KINDS
        return places


def describe_shift(shift: float, in_hertz: bool, frequency: float) -> str:
    if not in_hertz:
        return f"{shift:+.2g} of the sample rate"
    ppm = f" ({float(f'{abs(shift / frequency) * 1e6:.2g}'):g} ppm)" if abs(frequency) > LEAST_RADIO else ""
    return (f"{shift:+,.0f} Hz" if abs(shift) >= 10 else f"{shift:+.2g} Hz") + ppm


class Tracker:
    """How the rows are divided among calls of `push` changes no verdict."""

    def __init__(self, known: Known, threshold: float, state: dict[str, Any] | None = None) -> None:
        self._known, self._threshold, state = known, threshold, state or {}
        self._held: deque[Measures] = deque()
        self._held_rows = 0
        self.shift = float(state.get("shift", 0))
        """The latest, in the model's unit."""
        self._range: list[float] = state.get("range", [])
        self._hertz, self._unsettled = float(state.get("hertz", 1)), int(state.get("unsettled", 0))
        self._context = Heard(*map(np.array, state["context"])) if state.get("context") else None
        self._newcomers = {int(kind): np.array(rows) for kind, rows in state.get("newcomers", {}).items()}
        self._next_newcomer = int(state.get("next_newcomer", 0))

    def state(self) -> dict[str, Any]:
        """JSON values, as of the last verdict given. To resume, push from the first row that had none."""
        return {
            "shift": self.shift,
            "range": self._range,
            "hertz": self._hertz,
            "unsettled": self._unsettled,
            "context": self._context and [column.tolist() for column in self._context],
            "newcomers": {str(kind): rows.tolist() for kind, rows in self._newcomers.items()},
            "next_newcomer": self._next_newcomer,
        }

    def remarks(self) -> list[str]:
        """What the user should be told of the receiver, in sentences."""
        remarks, in_hertz = [], self._hertz != 1 or any(kind.tuning.rate for kind in self._known.kinds.values())
        if any(self._range):
            ends = (describe_shift(end * self._hertz, in_hertz, self._known.frequency) for end in self._range)
            remarks.append(
                f"the receiver moved every carrier by {' to '.join(dict.fromkeys(ends))}, which is corrected"
            )
        if self._unsettled:
            remarks.append(
                f"{self._unsettled:,} bursts are unknown because too few emitters were on the air to show whether the "
                "receiver has drifted. Give --ppm if you know its error"
            )
        return remarks

    def push(self, measures: Measures) -> Verdicts:
        """Verdicts for the oldest rows that have none yet. It holds back fewer than `WINDOW`."""
        self._held.append(measures)
        self._held_rows += len(measures.status)
        return self._release(self._held_rows // WINDOW * WINDOW)

    def flush(self) -> Verdicts:
        """Verdicts for the rows that are held back. More may be pushed afterwards."""
        return self._release(self._held_rows)

    def judge(self, measures: Measures) -> Verdicts:
        """Verdicts for all of these rows at once."""
        return Verdicts.joined([self.push(measures), self.flush()], self._known.classes)

    def _release(self, count: int) -> Verdicts:
        windows = []
        if count:
            held = Measures.joined(list(self._held))
            self._held, self._held_rows = deque([held.take(slice(count, None))]), self._held_rows - count
            windows = [self._judged(held.take(slice(first, first + WINDOW))) for first in range(0, count, WINDOW)]
        return Verdicts.joined(windows, self._known.classes)

    def _judged(self, measures: Measures) -> Verdicts:
        known, heard, before = self._known, self._known.heard(measures), self.shift
        found = known.posterior(heard, self.shift)
        shifts, fix = self._shifts(measures, heard, found)
        if (shifts != before).any():
            found = known.posterior(heard, shifts)
        was_named = found.novelty() <= self._threshold
        if fix.doubt:
            rival = known.posterior(heard, fix.rival)
            differs = (rival.nearest != found.nearest) | (rival.stranger > 1) & (fix.shift != 0)
            found = found._replace(confidence=found.confidence / (1 + fix.doubt * differs * (shifts == fix.shift)))
        number, novelty = known.named(measures, found, moved := shifts * heard.lever[:, 0])

        best = np.arange(len(number)), found.nearest
        carrier, doubted = np.ones(len(number)), np.flatnonzero(novelty > self._threshold)
        own = known.carriers.take(measures.candidates[best][doubted])
        carrier[doubted] = own.ratios((measures.carrier - moved)[doubted], measures.variance[doubted])
        causes = {
            _KIND: number < 0,
            _WAVEFORM: measures.mismatch > max(self._threshold, 1),
            _RECEIVER: was_named,
            _AMBIGUOUS: found.stranger * found.confidence < np.minimum(1 - found.confidence, 1),
            _CARRIER: carrier < np.minimum(heard.features[best], 1),
        }
        cause = np.where(novelty > self._threshold, np.select(list(causes.values()), list(causes), _FEATURES), -1)
        self._unsettled += int(np.sum(cause == _RECEIVER))
        stranger = self._strangers(measures, moved, (cause >= 0) & (cause < _AMBIGUOUS))
        is_ok, moved = measures.status == Status.OK, moved * np.where(number < 0, self._hertz, measures.hertz)
        confidence, reported = (np.where(is_ok, each, np.nan) for each in (found.confidence, measures.reported - moved))
        return Verdicts(
            known.classes, measures.status, number, cause, confidence, novelty, measures.kind, reported, moved, stranger
        )

    def _shifts(self, measures: Measures, heard: Heard, found: Posterior) -> tuple[np.ndarray, Fix]:
        """`found` is at the latest shift."""
        carriers, first = self._known.carriers, measures.candidates[:, 0]
        is_witness = (
            (first >= 0) & (carriers.span[first] > 0) & np.isfinite(measures.carrier) & (measures.mismatch <= 1)
        )
        if not is_witness.any():
            return np.full(len(first), self.shift), Fix(self.shift, 0, 0)
        heard = recent = heard if is_witness.all() else heard.take(is_witness)
        if self._context and len(heard.carrier) < _CONTEXT:
            recent = Heard(*map(np.concatenate, zip(self._context, heard, strict=True))).take(slice(-_CONTEXT, None))
        if not self.shift and len(first) == WINDOW and np.mean(found.stranger[is_witness] > _SURE) < _FEW_UNSURE:
            fix, shifts = Fix(0, 0, 0), np.zeros(len(heard.carrier))
        else:
            fix = find_shift(recent, carriers, self.shift)
            shifts = follow(heard, carriers, fix.shift)
        self.shift, self._hertz = float(shifts[-1]), float(measures.hertz[is_witness][-1])
        self._context = recent.take(slice(-_CONTEXT, None))
        self._range = [float(end(np.r_[self._range, shifts])) for end in (np.min, np.max)]
        return shifts[np.maximum(np.cumsum(is_witness) - 1, 0)], fix

    def _strangers(self, measures: Measures, moved: np.ndarray, is_stranger: np.ndarray) -> np.ndarray:
        numbers = np.full(len(moved), -1)
        for number in np.unique(measures.kind[is_stranger]).tolist():
            rows = np.flatnonzero(is_stranger & (measures.kind == number))
            if kind := self._known.kinds.get(number):
                carriers, plda = kind.scorer.carriers, kind.scorer.projection.plda
            else:
                rate = measures.hertz[rows[0]]
                carriers, plda = Carriers.about(np.zeros(1), 0, _NO_KIND_DRIFT * rate, 0, rate), Plda.unused(1)
            facts = np.nan_to_num(np.c_[(measures.carrier - moved)[rows], measures.points[rows, : len(plda.between)]])
            before = self._newcomers.get(number, np.zeros((0, 2 + facts.shape[1])))
            self._newcomers[number], numbers[rows] = group_newcomers(
                before, facts, measures.noise[rows], carriers, plda, self._next_newcomer
            )
            self._next_newcomer = max(self._next_newcomer, int(numbers.max()) + 1)
        return numbers
