"""A trained model without the estimator around it: features, a classifier, and the rows that it remembers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpufp.batching import map_batches
from gpufp.device import Array, Backend
from gpufp.errors import UsageError
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import Rows
from gpufp.models.classifier import Classifier, Scores, Table
from gpufp.models.folds import at_most
from gpufp.models.selection import Block
from gpufp.transforms.segments import Status

_REMEMBERED, _REMEMBERED_EACH = 8192, (16, 256)
_EXPOSURES = {
    "reference/carrier": 0,
    "moments/carrier": 0,
    "carrier/carrier": 0,
    "reference/faults": 1,
    "reference/phase_noise": 1,
    "reference/residual": 1,
    "constellation/all": 1,
}
_FEWEST_FOR_TREES = 40
_NO_EVIDENCE = 10.0
"""The novelty of a burst in which no feature could be measured, such as one that lacks a turn-on."""


def blocks_of(features: FeatureSet) -> list[Block]:
    places = {name: place for place, name in enumerate(features.names())}
    blocks = features.blocks()
    if not blocks:
        reasons = "; ".join(f"{family.name}: {family.stepped_aside}" for family in features.families)
        raise UsageError(f'no feature family applies to these bursts ({reasons}). Try the default, features="auto"')
    return [
        Block(name, np.array([places[column] for column in block.names]), _EXPOSURES.get(name, 2))
        for name, block in blocks.items()
        if block.role != "condition"
    ]


def _rule(families: set[str], fewest_bursts: int) -> str:
    """The studies' features go to the studies' classifiers. Trees suit profiles best, once they have enough bursts."""
    if families == {"components"}:
        return "grey"
    suits_trees = families <= {"entropies", "profiles", "published"} and fewest_bursts >= _FEWEST_FOR_TREES
    return "trees" if suits_trees or families == {"published"} else "auto"


@dataclass(frozen=True)
class KindModel:
    features: FeatureSet
    classifier: Classifier
    memory: Table
    """Every family's features of some training bursts, from which the classifier can be trained again."""
    gates: dict[str, float]
    """For each gate of a family in use, the value at which a burst is a stranger."""

    @classmethod
    def fit(cls, features: FeatureSet, table: Table, backend: Backend, seed: int) -> "KindModel":
        rng, names = np.random.default_rng(seed), features.names()
        rule = _rule({family.name for family in features.families}, int(np.bincount(table.emitters).min()))
        classifier = Classifier.fit(table, blocks_of(features), rule, backend, rng)
        emitters = range(table.emitters.max() + 1)
        gates = {}
        for family in features.giving([names[column] for column in classifier.columns]).families:
            if family.gate:
                values = table.values[:, names.index(family.gate)]
                worst = max(np.quantile(values[table.emitters == emitter], 0.9) for emitter in emitters)
                gates[family.gate] = max(1.0, 1.5 * float(worst))
        kept = at_most(np.clip(_REMEMBERED // len(emitters), *_REMEMBERED_EACH), table.emitters, rng)
        return cls(features, classifier, table.rows(kept), gates)

    @cached_property
    def used_names(self) -> list[str]:
        names = self.features.names()
        return [names[column] for column in self.classifier.columns]

    @cached_property
    def used_features(self) -> FeatureSet:
        return self.features.giving(self.used_names)

    def score(self, groups: list[Rows], backend: Backend, *, host: bool) -> tuple[Scores, Array]:
        """NaN for a burst whose `Status` is not OK. Only the families in use are computed."""
        values, status = self.used_features.compute(groups, backend, host=False)
        scores = self.score_values(values, self.used_features.names(), backend)
        unusable = status != int(Status.OK)
        for column in scores:
            column[unusable] = np.nan
        return (Scores(*map(backend.to_host, scores)), backend.to_host(status)) if host else (scores, status)

    def score_values(self, values: Array, names: list[str], backend: Backend) -> Scores:
        """Scores on the device, from a table whose columns are `names`."""
        xp, columns = backend.xp, np.array([names.index(name) for name in self.used_names])

        def work(batch: Array) -> Scores:
            used = batch[:, columns]
            probabilities, novelty, coordinates = self.classifier.score(used, backend)
            for gate, limit in self.gates.items():
                mismatch = batch[:, names.index(gate)] / limit
                novelty = xp.where(mismatch > 1, xp.maximum(novelty, mismatch), novelty)
            is_blank = xp.isnan(used).all(axis=1)
            probabilities = xp.where(is_blank[:, None], 1 / probabilities.shape[1], probabilities)
            return Scores(probabilities, xp.where(is_blank, _NO_EVIDENCE, novelty), coordinates)

        return Scores(*map_batches(work, values, backend, row_bytes=self.classifier.row_bytes))

    def nearest_by_family(self, groups: list[Rows], backend: Backend, seed: int) -> dict[str, np.ndarray]:
        """Each burst's emitter by a classifier that is trained again, from memory, on one family."""
        names, values = self.features.names(), self.features.compute(groups, backend, host=False)[0]
        nearest = {}
        for family in self.features.giving(names).families:
            features = self.features.giving(family.names())
            table = self.memory._replace(values=self.memory.values[:, list(map(names.index, features.names()))])
            alone = KindModel.fit(features, table, backend, seed)
            nearest[family.name] = backend.to_host(alone.score_values(values, names, backend)[0].argmax(axis=1))
        return nearest

    def families(self) -> list[dict[str, Any]]:
        """For each family that was on offer, whether it is in use, and why not."""
        report = self.classifier.report
        shares = dict(zip(self.used_names, report["importances"], strict=True))
        rows = []
        for family in self.features.families:
            blocks = [
                {"name": block.partition("/")[2], "used": block in report["blocks"], "accuracy_alone": accuracy}
                for block, accuracy in report["alone"].items()
                if block.startswith(f"{family.name}/")
            ]
            used = any(block["used"] for block in blocks)
            reason = family.stepped_aside or (None if used else "it added too little on held-out bursts")
            share = sum((shares.get(name, 0.0) for name in family.names()), 0.0)
            facts = {"stepped_aside": bool(family.stepped_aside), "reason": reason, "share": share, "blocks": blocks}
            rows.append({"name": family.name, "used": used} | facts | family.describe())
        return rows

    def state(self) -> dict[str, Any]:
        return {
            "features": self.features.state(),
            "names": self.features.names(),
            "classifier": self.classifier.state(),
            "memory": self.memory._asdict(),
            "gates": self.gates,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "KindModel":
        features = FeatureSet.from_state(state["features"])
        if features.names() != state["names"]:
            raise ValueError("its features are not those that its families give")
        return cls(features, Classifier.from_state(state["classifier"]), Table(**state["memory"]), state["gates"])
