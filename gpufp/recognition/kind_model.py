"""All that a model knows of one kind of burst: its features, its scorer, and the rows that it remembers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import Array, Backend
from gpufp.errors import UsageError
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import Rows
from gpufp.models.folds import at_most
from gpufp.models.scorer import Layout, Scorer, Scores, Training
from gpufp.models.selection import Block
from gpufp.models.table import Table, numbered
from gpufp.recognition.reception import Reception

_REMEMBERED, _REMEMBERED_EACH = 8192, (16, 256)


class Tuning(NamedTuple):
    """How the training rows were received. It stands in for whatever is not known of later ones."""

    zero: float | None = None
    """Their typical frequency. None if they had none, and then no row's counts."""
    rate: float | None = None
    """None if they had none, and then the model's carriers are in cycles a sample."""

    @classmethod
    def of(cls, reception: Reception) -> "Tuning":
        known = (column[np.isfinite(column)] for column in (reception.frequency, reception.sample_rate))
        return cls(*(float(np.median(column)) if len(column) else None for column in known))

    def hertz(self, reception: Reception) -> np.ndarray:
        """In each unit of the model's carriers. 1 where there is no telling."""
        return np.ones(len(reception.ppm)) if self.rate else np.nan_to_num(reception.sample_rate, nan=1)

    def carriers(self, offsets: np.ndarray, reception: Reception) -> tuple[np.ndarray, np.ndarray]:
        """Each row's carrier as the model compares them, and as the user is told."""
        hertz = self.hertz(reception)
        zero = np.where(np.isfinite(reception.frequency), reception.frequency, (self.zero or 0) * hertz)
        offsets = offsets * np.nan_to_num(reception.sample_rate, nan=self.rate or 1) + zero * reception.ppm * 1e-6
        return (offsets if self.zero is None else offsets + zero) / hertz, offsets + zero


def layout_of(features: FeatureSet, rate: float | None = None) -> Layout:
    places: dict[str | None, int] = {name: place for place, name in enumerate(features.names())}

    def columns(names: Sequence[str]) -> np.ndarray:
        return np.array([places[name] for name in names if name in places], np.intp)

    blocks = [
        Block(name, columns(block.names), block.coloured, not (block.coloured or block.biased or block.carries_carrier))
        for name, block in features.blocks().items()
        if block.role == "evidence"
    ]
    if not blocks and not features.carrier:
        reasons = "; ".join(f"{each.name}: {each.stepped_aside}" for each in features.families if each.stepped_aside)
        raise UsageError(f'no feature family applies to these bursts ({reasons}). Try the default, features="auto"')
    gates = [(places[each.gate], columns(each.names())) for each in features.families if each.gate in features.gates]
    carrier, variance, snr = (
        places.get(name, -1) for name in (features.carrier, features.carrier_variance, features.snr_db)
    )
    return Layout(blocks, carrier, variance, snr, gates, rate or 1.0)


def start_training(
    features: FeatureSet, table: Table, tuning: Tuning, seed: int, taken: Sequence[str] | None = None
) -> Training:
    """`table` numbers its emitters among all of the model's."""
    table = table._replace(emitters=numbered(table.emitters), groups=numbered(table.groups))
    return Training(table, layout_of(features, tuning.rate), seed, taken)


@dataclass(frozen=True)
class KindModel:
    features: FeatureSet
    scorer: Scorer
    memory: Table
    """Every family's features of some training bursts, from which the scorer can be trained again."""
    tuning: Tuning
    longest: int | None
    """The longest training burst. Many features change with the length, so longer ones are cut to it."""

    @classmethod
    def of(
        cls, features: FeatureSet, scorer: Scorer, table: Table, tuning: Tuning, longest: int | None, seed: int
    ) -> "KindModel":
        each = np.clip(_REMEMBERED // len(scorer.carriers.centre), *_REMEMBERED_EACH)
        return cls(
            features, scorer, table.rows(at_most(each, table.emitters, np.random.default_rng(seed))), tuning, longest
        )

    @cached_property
    def emitters(self) -> np.ndarray:
        """The number among the model's classes of each of the scorer's."""
        return np.unique(self.memory.emitters)

    @cached_property
    def used_names(self) -> list[str]:
        names = self.features.names()
        return [names[column] for column in self.scorer.columns]

    @cached_property
    def _used_features(self) -> FeatureSet:
        return self.features.only(self.used_names)

    def compute(self, bursts: list[Rows], backend: Backend, *, used: bool, host: bool) -> tuple[Array, Array]:
        """The features in use, or all of them, and each burst's `Status`."""
        bursts = [Rows(places, samples[:, : self.longest]) for places, samples in bursts]
        return (self._used_features if used else self.features).compute(bursts, backend, host=host)

    def score(self, bursts: list[Rows], backend: Backend) -> tuple[Scores, np.ndarray]:
        values, status = self.compute(bursts, backend, used=True, host=False)
        return self.scorer.score(values, backend), backend.to_host(status)

    def renumbered(self, numbers: np.ndarray) -> "KindModel":
        return replace(self, memory=self.memory._replace(emitters=numbers[self.memory.emitters]))

    def state(self) -> dict[str, Any]:
        return {
            "features": self.features.state(),
            "names": self.features.names(),
            "scorer": self.scorer.state(),
            "memory": self.memory._asdict(),
            "tuning": self.tuning._asdict(),
            "longest": self.longest,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "KindModel":
        parts = Scorer.from_state(state["scorer"]), Table(**state["memory"]), Tuning(**state["tuning"])
        model = cls(stored_features(state), *parts, state["longest"])
        if len(model.emitters) != len(model.scorer.carriers.centre):
            raise ValueError("the emitters that it remembers are not those that it scores")
        return model


def stored_features(state: dict[str, Any]) -> FeatureSet:
    features = FeatureSet.from_state(state["features"])
    if features.names() != state["names"]:
        raise ValueError("its features are not those that its families give")
    if state["memory"]["values"].shape != (*state["memory"]["emitters"].shape, len(state["names"])):
        raise ValueError("the bursts that it remembers do not fit its features")
    return features
