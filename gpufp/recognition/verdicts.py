"""What a model says of each burst, and of a file or a run of bursts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpufp.errors import UsageError, check_whole
from gpufp.models.labels import UNKNOWN, number_labels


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


@dataclass(frozen=True)
class Verdicts:
    """A row for each burst. Host arrays. A burst that cannot be used has its status, and None or NaN elsewhere."""

    status: np.ndarray
    emitter: np.ndarray
    """Objects: `nearest`, or "unknown" where `novelty` is past the model's threshold."""
    nearest: np.ndarray
    """Objects: the likeliest known emitter."""
    confidence: np.ndarray
    """The probability of `nearest`, given that the sender is a known emitter."""
    novelty: np.ndarray
    kind: np.ndarray
    carrier: np.ndarray
    """In hertz, less the receiver's shift. Cycles a sample if the sample rate is not known."""
    reason: np.ndarray
    """Objects: why the burst is unknown, or None."""
    stranger: np.ndarray
    """Which newcomer an unknown burst is, from 0. Otherwise -1."""
    shift: np.ndarray
    """How far the receiver was found to have moved every carrier, in the carrier's unit."""
    number: np.ndarray
    """The place of `nearest` among the model's classes, or -1."""

    def __len__(self) -> int:
        return len(self.status)

    def vote(self, groups: Any = None, *, run: int | None = None) -> Votes:
        return vote(self.nearest, self.emitter, self.confidence, groups, run=run)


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

    voted = np.isfinite(confidence)
    ballots, weights, is_stranger = ballots[voted], confidence[voted], emitter[voted] == UNKNOWN
    names, choices = np.unique(nearest[voted], return_inverse=True)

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
    winners[pairs[for_pair] // max(len(names), 1)] = pairs[for_pair] % max(len(names), 1)

    backs_winner = counted & (choices == winners[ballots])
    winner = np.array([*names, None], object)[winners]
    voters = np.where(bursts > 0, bursts, np.nan)
    agreement = np.where(is_unknown, strangers, total(backs_winner)) / voters
    verdict = np.where(is_unknown, UNKNOWN, winner)
    return Votes(
        keys[numbers[first]], first, bursts, verdict, winner, agreement, total(weights * backs_winner) / voters
    )


def _runs(groups: np.ndarray, run: int | None) -> np.ndarray:
    """Numbers that ascend with the group, and within it with every `run` bursts."""
    if run is None:
        return groups
    check_whole("run", run, 1, 1 << 40)
    order = np.argsort(groups, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return groups * len(groups) + places // run
