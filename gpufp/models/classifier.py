"""From a table of features to probabilities and novelty: chosen blocks, a discriminant, distances, then XGBoost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import CPU, Array, Backend
from gpufp.models.calibration import balance, fit_weights, novelty_limit, softmax
from gpufp.models.discriminant import Discriminant, Scaler, Scatter
from gpufp.models.folds import make_folds
from gpufp.models.grey import GreyRelationalClassifier
from gpufp.models.nearness import Nearness
from gpufp.models.selection import Block, Validation, columns_of, select
from gpufp.models.trees import Trees, fit_trees

FOLDS = 4
_FEW_ROUNDS = 5


class Table(NamedTuple):
    """Training rows. Emitters and recordings are numbered from 0."""

    values: np.ndarray
    emitters: np.ndarray
    groups: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Table":
        return Table(*(column[chosen] for column in self))


class Scores(NamedTuple):
    probabilities: Array
    novelty: Array
    """1 is the calibrated border between an emitter's own bursts and a stranger's."""
    coordinates: Array
    """[row, 2], along the two axes that best part the emitters."""


@dataclass(frozen=True)
class Classifier:
    """Under the rule "auto", XGBoost corrects the scores of `nearness`. Under "trees" it works alone, and under "grey"
    the grey relational classifier does. Novelty and coordinates always come from `nearness`.
    """

    columns: np.ndarray
    """Of the training table. `score` takes just these."""
    scaler: Scaler
    nearness: Nearness
    weights: np.ndarray
    limit: float
    """The distance at which novelty is 1."""
    decider: Trees | Table
    """The trees, or the grey classifier's references."""
    report: dict[str, Any]

    @classmethod
    def fit(
        cls, table: Table, blocks: Sequence[Block], rule: str, backend: Backend, rng: np.random.Generator
    ) -> "Classifier":
        scaler = Scaler.fit(table.values, table.emitters)
        scaled = scaler(table.values, CPU)
        folds = make_folds(table.emitters, table.groups, FOLDS, rng)
        validation = Validation(scaled, table.emitters, table.groups, folds, rng)
        chosen, alone = select(validation, blocks)

        columns = columns_of(chosen.blocks)
        scaled = scaled[:, columns]
        nearness = Nearness.fit(Scatter.of(scaled, table.emitters, table.groups), np.arange(len(columns)))
        limit = novelty_limit(chosen.distances, nearness.space.freedom, leaky=validation.leaky)
        report: dict[str, Any] = {
            "rule": rule,
            "accuracy": chosen.accuracy,
            "leaky": folds.leaky.tolist(),
            "blocks": [block.name for block in chosen.blocks],
            "alone": {trial.blocks[0].name: trial.accuracy for trial in alone},
            "importances": nearness.space.importances().tolist(),
            "xgboost": None,
        }
        decider: Trees | Table
        if rule == "grey":
            decider = table._replace(values=table.values[:, columns])
            weights, report["accuracy"] = _calibrate_grey(decider, folds.splits())
        else:
            say, fold = float(rule != "trees"), folds.of_row[validation.rows]
            weights, logits = say * chosen.weights, say * chosen.logits
            rows, held_out = scaled[validation.rows], fold == fold[0]
            decider, accuracy = fit_trees(rows, logits, validation.emitters, held_out, backend, rng)
            # One fold's figure is the rougher, so it stands only where the trees do much of the work.
            if decider.booster(backend).num_boosted_rounds() > _FEW_ROUNDS or rule == "trees":
                report["accuracy"] = accuracy
            report["xgboost"] = {"device": decider.trained_on, "rounds": decider.booster(backend).num_boosted_rounds()}
        return cls(columns, scaler.select(columns), nearness, weights, limit, decider, report)

    @property
    def row_bytes(self) -> int:
        return 24 * (self.nearness.log_shares.size + 2 * len(self.columns))

    def score(self, values: Array, backend: Backend) -> Scores:
        xp, weights = backend.xp, backend.asarray(self.weights)
        scaled = self.scaler(values, backend)
        points = self.nearness.locate(scaled, backend)
        if isinstance(self.decider, Trees):
            logits = self.decider.correct(scaled, self.nearness.terms(points, backend) @ weights, backend)
        else:
            logits = _grey_terms(self.decider, values, backend) @ weights
        probabilities = softmax(logits, xp)
        novelty = self.nearness.distances(points, probabilities.argmax(axis=1), backend) / self.limit
        coordinates = xp.concatenate([points[:, :2], xp.zeros((len(points), 1))], axis=1)[:, :2]
        return Scores(probabilities, novelty, coordinates)

    def state(self) -> dict[str, Any]:
        decider = self.decider
        return {
            "columns": self.columns,
            "centre": self.scaler.centre,
            "scale": self.scaler.scale,
            "axes": self.nearness.space.axes,
            "centres": self.nearness.space.centres,
            "contrasts": self.nearness.space.contrasts,
            "exemplars": self.nearness.exemplars,
            "log_shares": self.nearness.log_shares,
            "weights": self.weights,
            "limit": self.limit,
            "report": self.report,
        } | ({"trees": decider.raw} if isinstance(decider, Trees) else {"references": decider._asdict()})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Classifier":
        report, scaler = state["report"], Scaler(state["centre"], state["scale"])
        space = Discriminant(state["axes"], state["centres"], state["contrasts"])
        nearness = Nearness(space, state["exemplars"], state["log_shares"])
        decider = (
            Trees(state["trees"], report["xgboost"]["device"]) if "trees" in state else Table(**state["references"])
        )
        return cls(state["columns"], scaler, nearness, state["weights"], state["limit"], decider, report)


def _grey_terms(references: Table, values: Array, backend: Backend) -> Array:
    """[row, emitter, 1] scores in the order of the grey degrees."""
    grey = GreyRelationalClassifier(device=backend.name).fit(references.values, references.emitters)
    return 8 * backend.xp.log(grey.predict_proba(backend.xp.nan_to_num(values)))[..., None]


def _calibrate_grey(table: Table, splits: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, float]:
    """The weight that makes its scores probabilities, and its held-out accuracy."""
    terms = np.concatenate([_grey_terms(table.rows(train), table.values[test], CPU) for train, test in splits])
    emitters = np.concatenate([table.emitters[test] for _, test in splits])
    return fit_weights(terms, emitters), float(balance(emitters) @ (terms[..., 0].argmax(axis=1) == emitters))
