"""Chooses blocks of features, and calibrates the model, by how held-out recordings fare."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpufp.models.carriers import Carriers
from gpufp.models.folds import at_most, make_folds
from gpufp.models.plda import Plda, Scatter
from gpufp.models.posterior import likelihoods, posterior
from gpufp.models.table import Table, balance, visits_of

_FOLDS = 4
_MOST_HELD_OUT, _MOST_PAIRS = 3000, 1 << 21
_CHANCES = (0, 0.03, 0.1, 0.3, 1, 3, 10, 30, 1e3)
_ANYONE = 1e-3
"""The share of bursts that may be anyone's, which bounds the loss of one."""
_WORTHWHILE = 0.004
"""The log loss that a block must save."""
_TELLS = 0.03
"""The share of the loss of guessing that a block must save by itself, to be more than noise."""
_ENOUGH, _ENOUGH_IF_VOUCHED = 0.1, 0.01
"""The share of errors up to which coloured features are left out, since a new channel would move them."""


class Block(NamedTuple):
    """Columns that are taken or left together."""

    name: str
    columns: np.ndarray
    coloured: bool
    """Whether a channel moves it."""
    steady: bool
    """Whether neither the channel, the SNR nor the carrier does."""


def columns_of(blocks: Sequence[Block]) -> np.ndarray:
    return np.sort(np.concatenate([np.zeros(0, np.intp), *(block.columns for block in blocks)]))


class Trial(NamedTuple):
    """How some blocks did on the held-out rows."""

    blocks: tuple[Block, ...]
    chance: float
    misfits: np.ndarray
    features: np.ndarray
    """[row, emitter] likelihood ratios."""
    loss: float
    accuracy: float
    loss_alone: float
    """Without the carrier."""
    accuracy_alone: float


class Validation:
    """Cross-validation of any choice of blocks of one scaled table."""

    def __init__(
        self, table: Table, noise: np.ndarray, fit_carriers: Callable[[Table], Carriers], rng: np.random.Generator
    ) -> None:
        emitters = table.emitters
        self.table, self.noise, self.count = table, noise, int(emitters.max()) + 1
        self.folds = make_folds(emitters, table.groups, _FOLDS, rng)
        most = min(_MOST_HELD_OUT, _MOST_PAIRS // self.count)
        asked = np.sort(rng.permutation(at_most(max(most // self.count, 2), emitters, rng))[:most])
        self.splits = [(train, np.intersect1d(test, asked)) for train, test in self.folds.splits()]
        self._scatters = [Scatter.of(*table.rows(train)[:3], noise[train]) for train, _ in self.splits]
        self.rows = np.concatenate([np.zeros(0, np.intp), *(test for _, test in self.splits)])
        self.emitters = emitters[self.rows]
        ratios = [fit_carriers(table.rows(train)).ratios(table.carriers[test, None]) for train, test in self.splits]
        self.carrier = np.concatenate([np.ones((0, self.count)), *ratios])
        # Files of one burst each may well be one recording, cut up.
        self.has_recordings = bool(self.folds.leaky.mean() < 0.5) and 2 * len(
            visits_of(emitters, table.groups)[1]
        ) <= len(emitters)
        self.enough = _ENOUGH_IF_VOUCHED if self.has_recordings else _ENOUGH

    def trial(self, blocks: Sequence[Block]) -> Trial:
        if not len(self.rows):
            return Trial((), 0, np.ones(1), self.carrier, 0, 1, 0, 1)
        columns, (values, emitters, *_) = columns_of(blocks), self.table
        models = [Plda.fit(scatter, columns, has_recordings=self.has_recordings) for scatter in self._scatters]
        held_out = [
            (model, model.locate(values[np.ix_(test, columns)]), emitters[test], self.noise[test])
            for model, (_, test) in zip(models, self.splits, strict=True)
        ]
        misfits = [
            np.concatenate([model.shrunk(each).misfits(*rest) for model, *rest in held_out]) for each in _CHANCES
        ]
        best = int(np.argmin([np.log1p(each).mean() for each in misfits]))
        evidence = [
            model.shrunk(_CHANCES[best])
            .calibrated(misfits[best], len(emitters), has_recordings=self.has_recordings)
            .evidence(points, noise)
            for model, points, _, noise in held_out
        ]
        features = likelihoods(np.concatenate(evidence))
        figures = *self.judged(features, self.carrier), *self.judged(features, np.ones_like(features))
        return Trial(tuple(blocks), _CHANCES[best], misfits[best], features, *figures)

    def judged(
        self, features: np.ndarray, carrier: np.ndarray, some: np.ndarray | slice = slice(None)
    ) -> tuple[float, float]:
        """The log loss and the accuracy of likelihood ratios for the held-out rows, or `some` of them."""
        emitters = self.emitters[some]
        found, say = posterior(features, carrier[some], self.count), balance(emitters)
        own = found.probabilities[np.arange(len(emitters)), emitters]
        return float(-say @ np.log(own + _ANYONE)), float(say @ (found.nearest == emitters))

    def fitted(self, trial: Trial) -> Plda:
        plda = Plda.fit(
            Scatter.of(*self.table[:3], self.noise), columns_of(trial.blocks), has_recordings=self.has_recordings
        ).shrunk(trial.chance)
        return (
            plda.calibrated(trial.misfits, len(self.noise), has_recordings=self.has_recordings)
            if len(self.rows)
            else plda
        )


def select(validation: Validation, blocks: Sequence[Block]) -> tuple[Trial, dict[str, float]]:
    """The chosen blocks' trial, and each block's accuracy alone.

    Steady blocks are taken for what they tell by themselves, so that they can doubt the carrier. The others must add
    to it, and those that a channel colours are tried only if errors remain.
    """
    if validation.count == 1 or not len(validation.rows):
        return validation.trial([block for block in blocks if block.steady]), {}
    alone = [validation.trial([block])._replace(features=np.zeros(0)) for block in blocks]
    alone.sort(key=lambda trial: trial.loss_alone)
    telling = [each.blocks[0] for each in alone if each.loss_alone < (1 - _TELLS) * np.log(validation.count)]

    def widened(best: Trial, offered: list[Block], loss: Callable[[Trial], float], margin: float) -> Trial:
        for block in offered:
            if block.name not in [each.name for each in best.blocks] and loss(best) > margin:
                wider = validation.trial([*best.blocks, block])
                best = wider if loss(wider) < loss(best) - margin else best
        return best

    steady, clear = [each for each in telling if each.steady], [each for each in telling if not each.coloured]
    best = widened(validation.trial([]), steady, lambda trial: trial.loss_alone + trial.loss, -_WORTHWHILE)
    best = widened(best, clear, lambda trial: trial.loss, _WORTHWHILE)
    if 1 - best.accuracy > validation.enough:
        starts = best, validation.trial([])
        best = min(
            (widened(start, telling, lambda trial: trial.loss, _WORTHWHILE) for start in starts),
            key=lambda trial: trial.loss,
        )
    return best, {each.blocks[0].name: each.accuracy_alone for each in alone}
