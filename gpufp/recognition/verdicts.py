"""What a model says of each burst, and of a file or a run of bursts."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from gpufp.errors import UsageError, check_whole
from gpufp.models.labels import UNKNOWN, number_labels
from gpufp.transforms.segments import STATUS_NAMES

REASONS = ("kind", "waveform", "carrier", "features", "ambiguous", "receiver")
_COLUMNS = ("status", "emitter", "nearest", "confidence", "novelty", "reason", "stranger", "kind", "carrier", "shift")


@dataclass(frozen=True)
class Votes:
    """A row for each group of bursts, in the order of the groups' keys. Host arrays."""

    group: np.ndarray
    first: np.ndarray
    """The place of the group's first burst."""
    bursts: np.ndarray
    """How many had a verdict, and so voted."""
    emitter: np.ndarray
    """`nearest`, or "unknown" if that is the verdict on most bursts. None if no burst voted."""
    nearest: np.ndarray
    agreement: np.ndarray
    """The share of the bursts whose own verdict is the group's. A low one means several emitters."""
    confidence: np.ndarray
    """The confidence that `nearest` gathered, over the number of bursts."""

    def __len__(self) -> int:
        return len(self.group)

    def to_pandas(self) -> Any:
        return _frame(vars(self))


@dataclass(frozen=True)
class Verdicts:
    """A row for each burst. Host arrays. A burst that cannot be used has its status, and None or NaN elsewhere."""

    classes: np.ndarray = field(repr=False)
    status_code: np.ndarray
    number: np.ndarray
    """The place of `nearest` in `classes`, or -1."""
    reason_code: np.ndarray
    """The place of `reason` in `REASONS`, or -1."""
    confidence: np.ndarray
    """The probability of `nearest`, given that the sender is a known emitter."""
    novelty: np.ndarray
    kind: np.ndarray
    carrier: np.ndarray
    """In hertz, less the receiver's shift. In cycles a sample if no sample rate is known."""
    shift: np.ndarray
    """How far the receiver was found to have moved the carrier."""
    stranger: np.ndarray
    """Which newcomer an unknown burst is, from 0. Otherwise -1."""

    @classmethod
    def joined(cls, parts: "list[Verdicts]", classes: np.ndarray) -> "Verdicts":
        whole, real = np.zeros(0, np.int8), np.zeros(0)
        none = cls(classes, whole.view(np.uint8), whole, whole, real, real, whole, real, real, whole)
        return cls(
            classes, *(np.concatenate([getattr(each, f.name) for each in (none, *parts)]) for f in fields(cls)[1:])
        )

    @cached_property
    def status(self) -> np.ndarray:
        return STATUS_NAMES[self.status_code]

    @cached_property
    def nearest(self) -> np.ndarray:
        """Objects: the likeliest known emitter. None for a burst of no known kind."""
        return np.array([*self.classes.tolist(), None], object)[self.number]

    @cached_property
    def emitter(self) -> np.ndarray:
        """Objects: `nearest`, or "unknown" where `novelty` is past the model's threshold."""
        return np.where(self.reason_code >= 0, UNKNOWN, self.nearest)

    @cached_property
    def reason(self) -> np.ndarray:
        """Objects: why the burst is unknown, or None."""
        return np.array([*REASONS, None], object)[self.reason_code]

    def __len__(self) -> int:
        return len(self.number)

    def to_dict(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _COLUMNS}

    def to_pandas(self) -> Any:
        return _frame(self.to_dict())

    def vote(self, groups: Any = None, *, run: int | None = None) -> Votes:
        return vote(self.nearest, self.emitter, self.confidence, groups, run=run)


def _frame(columns: dict[str, np.ndarray]) -> Any:
    try:
        return import_module("pandas").DataFrame(columns)
    except ModuleNotFoundError:
        raise UsageError("a DataFrame needs pandas, which is missing. Run pip install pandas") from None


def vote(nearest: Any, emitter: Any, confidence: Any, groups: Any = None, *, run: int | None = None) -> Votes:
    """One verdict for each group, such as a file, or for each `run` of that many bursts within a group.

    Each burst votes for its nearest emitter with its confidence, but strangers only where there is no one else.

    >>> votes = vote(["a", "b", "a", "b"], ["a", "b", "a", "unknown"], [0.9, 0.6, 0.8, 0.9], ["x", "x", "x", "y"])
    >>> votes.emitter.tolist(), votes.bursts.tolist()
    (['a', 'unknown'], [3, 1])
    """
    nearest, emitter = np.asarray(nearest, object), np.asarray(emitter, object)
    confidence = np.asarray(confidence, float)
    if not (confidence.ndim == 1 and nearest.shape == emitter.shape == confidence.shape):
        raise UsageError("nearest, emitter and confidence must be columns of one length")
    keys, numbers = number_labels(np.zeros(len(nearest), int) if groups is None else groups, len(nearest), "groups")
    _, first, ballots = np.unique(_runs(numbers, run), return_index=True, return_inverse=True)

    # A burst of no known kind is near no one, and says nothing of the others.
    voted, has_nearest = np.isfinite(confidence), np.not_equal(nearest, None)  # type: ignore[call-overload]
    voted &= has_nearest | (np.bincount(ballots, voted & has_nearest, len(first)) == 0)[ballots]
    ballots, weights, is_stranger = ballots[voted], confidence[voted], emitter[voted] == UNKNOWN
    has_nearest = has_nearest[voted]
    names, choices = np.unique(nearest[voted][has_nearest], return_inverse=True)
    names, choices = np.append(names, [None]), _filled(has_nearest, choices, len(names))

    def total(values: Any) -> np.ndarray:
        return np.bincount(ballots, values, len(first))

    bursts, strangers = total(None), total(is_stranger)
    is_unknown = 2 * strangers > bursts
    counted = is_stranger == is_unknown[ballots]
    pairs, pair_of = np.unique(ballots * len(names) + choices, return_inverse=True)
    gathered = np.bincount(pair_of, weights * counted, len(pairs))
    # Assigned from the weakest to the strongest, so that each group keeps its strongest.
    winners = np.full(len(first), len(names))
    for_pair = np.argsort(gathered, kind="stable")
    winners[pairs[for_pair] // len(names)] = pairs[for_pair] % len(names)

    backs_winner = counted & (choices == winners[ballots])
    winner = np.array([*names, None], object)[winners]
    voters = np.where(bursts > 0, bursts, np.nan)
    agreement = np.where(is_unknown, strangers, total(backs_winner)) / voters
    verdict = np.where(is_unknown, UNKNOWN, winner)
    return Votes(
        keys[numbers[first]], first, bursts, verdict, winner, agreement, total(weights * backs_winner) / voters
    )


def _filled(places: np.ndarray, values: np.ndarray, elsewhere: int) -> np.ndarray:
    filled = np.full(len(places), elsewhere)
    filled[places] = values
    return filled


def _runs(groups: np.ndarray, run: int | None) -> np.ndarray:
    """Numbers that ascend with the group, and within it with every `run` bursts."""
    if run is None:
        return groups
    check_whole("run", run, 1, 1 << 40)
    order = np.argsort(groups, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return groups * len(groups) + places // run
