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
_EXPOSURE_PRICES, _LEAKY_EXPOSURE_PRICES = (0.0, 0.0, 0.02), (0.0, 0.05, 0.15)
"""What blocks of each exposure must save. If one recording is all that vouches for them, they may know its channel."""
_WITNESS, _HARMLESS = 0.5, 0.005
"""A block that alone removes this share of the doubt is kept unless it costs this loss: it helps to show strangers."""


class Block(NamedTuple):
    """Columns that are taken or left together."""

    name: str
    columns: np.ndarray
    exposure: int
    """0 if a channel cannot move it, 1 if it is measured net of echoes, 2 if a channel colours it."""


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
        self.prices = _LEAKY_EXPOSURE_PRICES if self.leaky else _EXPOSURE_PRICES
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
        return trial.loss + self.prices[max(block.exposure for block in trial.blocks)]


def select(validation: Validation, blocks: Sequence[Block]) -> tuple[Trial, list[Trial]]:
    """The chosen blocks' trial, and each block's trial alone."""
    alone = [validation.trial([block]) for block in blocks]
    best: Trial | None = None
    for price in sorted({validation.prices[block.exposure] for block in blocks}):
        if best is None or validation.cost(best) > price:
            found = _forward(
                validation, [each for each in alone if validation.prices[each.blocks[0].exposure] <= price]
            )
            best = found if best is None or validation.cost(found) < validation.cost(best) else best
    assert best is not None
    return best, alone


def _forward(validation: Validation, alone: list[Trial]) -> Trial:
    """From the best block, adds the others in order of merit wherever they help, and then those that do no harm."""
    best, *ranked = sorted(alone, key=lambda trial: trial.loss + _BLOCK_PRICE * trial.blocks[0].exposure)
    spare = []
    for trial in ranked:
        is_witness = trial.loss < (1 - _WITNESS) * validation.chance_loss
        if is_witness or best.loss > _BLOCK_PRICE:
            wider = validation.trial([*best.blocks, *trial.blocks])
            if wider.loss < best.loss - _BLOCK_PRICE:
                best = wider
            elif is_witness and wider.loss < best.loss + _HARMLESS:
                spare.append(trial.blocks[0])
    for block in spare:
        wider = validation.trial([*best.blocks, block])
        best = wider if wider.loss < best.loss + _HARMLESS else best
    return best
