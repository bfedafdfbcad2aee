"""Chooses blocks of features by how they do on held-out bursts, so that weak ones cannot drown a strong one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpufp.models.calibration import balance, fit_weights, row_losses, softmax
from gpufp.models.discriminant import Scatter
from gpufp.models.folds import Folds, at_most
from gpufp.models.nearness import Nearness

_MOST_HELD_OUT = 3000
_BLOCK_PRICE = 0.004
"""The log loss that a block must save to be worth having."""
_LEAK_PRICE = 0.06
"""What it must save to be the first that a channel can colour, when only one recording vouches for it."""
_WITNESS = 0.5
"""A block that alone removes this share of the doubt, on other recordings, also helps to expose strangers."""


class Block(NamedTuple):
    """Columns that are taken or left together."""

    name: str
    columns: np.ndarray
    channel_proof: bool = False


@dataclass(frozen=True)
class Trial:
    """How some blocks did on the held-out rows."""

    blocks: tuple[Block, ...]
    weights: np.ndarray
    logits: np.ndarray
    distances: np.ndarray
    loss: float
    accuracy: float


def columns_of(blocks: Sequence[Block]) -> np.ndarray:
    return np.sort(np.concatenate([block.columns for block in blocks]))


class Validation:
    """Cross-validation of any choice of blocks of one scaled table."""

    def __init__(
        self, scaled: np.ndarray, emitters: np.ndarray, groups: np.ndarray, folds: Folds, rng: np.random.Generator
    ) -> None:
        asked = at_most(max(_MOST_HELD_OUT // len(folds.leaky), 8), emitters, rng)
        splits = [(train, np.intersect1d(test, asked)) for train, test in folds.splits()]
        self._folds = [
            (Scatter.of(scaled[train], emitters[train], groups[train]), scaled[test], emitters[test])
            for train, test in splits
        ]
        self.rows = np.concatenate([test for _, test in splits])
        self.emitters = emitters[self.rows]
        self.leaky = bool(folds.leaky.mean() >= 0.5)
        self.chance_loss = float(np.log(len(folds.leaky)))

    def trial(self, blocks: Sequence[Block]) -> Trial:
        columns = columns_of(blocks)
        terms, distances = [], []
        for scatter, held_out, emitters in self._folds:
            nearness = Nearness.fit(scatter, columns)
            points = nearness.locate(held_out[:, columns])
            terms.append(nearness.terms(points))
            distances.append(nearness.distances(points, emitters))
        joined = np.concatenate(terms)
        weights = fit_weights(joined, self.emitters)
        logits, say = joined @ weights, balance(self.emitters)
        loss = say @ row_losses(softmax(logits), self.emitters)
        accuracy = say @ (logits.argmax(axis=1) == self.emitters)
        return Trial(tuple(blocks), weights, logits, np.concatenate(distances), float(loss), float(accuracy))

    def cost(self, trial: Trial) -> float:
        exposed = self.leaky and not all(block.channel_proof for block in trial.blocks)
        return trial.loss + _BLOCK_PRICE * len(trial.blocks) + _LEAK_PRICE * exposed


def select(validation: Validation, blocks: Sequence[Block]) -> tuple[Trial, list[Trial]]:
    """The best choice that adding one block at a time finds, and each block's trial alone."""
    alone = [validation.trial([block]) for block in blocks]
    ranked = sorted(alone, key=validation.cost)
    best, waiting = ranked[0], [trial.blocks[0] for trial in ranked[1:]]
    while waiting and best.loss > _BLOCK_PRICE:
        trials = sorted((validation.trial([*best.blocks, block]) for block in waiting), key=validation.cost)
        if validation.cost(trials[0]) >= validation.cost(best):
            break
        # A block that did not help in this round is most unlikely to help in the next.
        waiting = [trial.blocks[-1] for trial in trials[1:] if trial.loss < best.loss]
        best = trials[0]

    if not validation.leaky:
        for trial in ranked:
            taken = any(trial.blocks[0] is block for block in best.blocks)
            if not taken and trial.loss < (1 - _WITNESS) * validation.chance_loss:
                wider = validation.trial([*best.blocks, *trial.blocks])
                best = wider if wider.loss < best.loss + _BLOCK_PRICE / 4 else best
    return best, alone
