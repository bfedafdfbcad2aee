"""From labelled bursts to a `Recogniser`, one kind at a time."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import Backend
from gpufp.errors import GpufpWarning
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import Rows, make_families, pick_rows
from gpufp.models.carriers import Places
from gpufp.models.labels import check_counts
from gpufp.models.scorer import OWN, Training
from gpufp.models.table import Table, numbered
from gpufp.recognition.kind_model import KindModel, Tuning, start_training
from gpufp.recognition.reception import NO_KIND, Reception
from gpufp.recognition.recogniser import Recogniser
from gpufp.transforms.segments import Status

GENERAL_FEATURES = ("moments", "entropies", "profiles")
"""Slow, and easily swayed by a channel, so "auto" computes them only where the others leave errors."""
_LONGEST_MAP = 16384
"""Above this many samples a map costs far more than all else and pools away all detail."""


class Sample(NamedTuple):
    """The usable training bursts of one kind, as features."""

    features: FeatureSet
    table: Table
    rows: np.ndarray
    """Their places among all the bursts. -1 for those that a model remembered."""
    tuning: Tuning
    longest: int | None

    def take(self, chosen: np.ndarray) -> "Sample":
        return self._replace(table=self.table.rows(chosen), rows=self.rows[chosen])


class Labelled(NamedTuple):
    bursts: list[Rows]
    emitters: np.ndarray
    groups: np.ndarray
    reception: Reception

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(pick_rows(self.bursts, rows), self.emitters[rows], self.groups[rows], self.reception.take(rows))


def table_of(
    features: FeatureSet,
    values: np.ndarray,
    emitters: np.ndarray,
    groups: np.ndarray,
    tuning: Tuning,
    reception: Reception,
) -> Table:
    offsets = values[:, features.names().index(features.carrier)] if features.carrier else np.full(len(values), np.nan)
    return Table(values, emitters, groups, tuning.carriers(offsets, reception)[0])


def _can_score(features: FeatureSet) -> bool:
    return bool(features.carrier) or any(block.role == "evidence" for block in features.blocks().values())


@dataclass
class Trainer:
    classes: np.ndarray
    classifier: str
    backend: Backend
    seed: int

    def __post_init__(self) -> None:
        self.samples: dict[int, Sample] = {}
        self._trainings: dict[int, Training] = {}
        self._unusable = 0

    def learn(
        self, given: Labelled, make: Callable[[], FeatureSet], *, may_widen: bool, old: Recogniser | None = None
    ) -> None:
        """Computes each kind's features. The kinds of an `old` model keep theirs, and its bursts join the new ones."""
        for number in np.setdiff1d(given.reception.kind, [NO_KIND]).tolist():
            rows = np.flatnonzero(given.reception.kind == number)
            some = given.take(rows)
            if old and (kind := old.kinds.get(number)):
                computed = kind.compute(some.bursts, self.backend, used=False, host=True)
                new = self._sample(kind.features, *computed, some, rows, kind.tuning, kind.longest)
                table = Table(*map(np.concatenate, zip(kind.memory, new.table, strict=True)))
                self.samples[number] = new._replace(
                    table=table, rows=np.r_[np.full(len(kind.memory.values), -1), new.rows]
                )
            else:
                self._learn_kind(number, some, rows, make(), may_widen)

    def _learn_kind(self, number: int, some: Labelled, rows: np.ndarray, features: FeatureSet, may_widen: bool) -> None:
        longest, tuning = max(samples.shape[1] for _, samples in some.bursts), Tuning.of(some.reception)
        features.fit(some.bursts, some.emitters, self.backend)
        values, status = features.compute(some.bursts, self.backend, host=True)
        sample = self._sample(features, values, status, some, rows, tuning, longest)
        if not len(sample.rows):
            return
        self.samples[number] = sample
        if not may_widen:
            return
        if _can_score(features):
            training = start_training(features, sample.table, tuning, self.seed)
            if not training.falls_short:
                self._trainings[number] = training
                return
        general = make_families(
            GENERAL_FEATURES if longest <= _LONGEST_MAP else GENERAL_FEATURES[:1], features.settings
        )
        more = replace(features, families=general).compute(some.bursts, self.backend, host=True)[0]
        features, values = replace(features, families=[*features.families, *general]), np.c_[values, more]
        self._unusable -= int(np.sum(status != Status.OK))
        self.samples[number] = self._sample(features, values, status, some, rows, tuning, longest)

    def _sample(
        self,
        features: FeatureSet,
        values: np.ndarray,
        status: np.ndarray,
        some: Labelled,
        rows: np.ndarray,
        tuning: Tuning,
        longest: int | None,
    ) -> Sample:
        self._unusable += int(np.sum(status != Status.OK))
        table = table_of(features, values, some.emitters, some.groups, tuning, some.reception)
        return Sample(features, table, rows, tuning, longest).take(status == Status.OK)

    def on_rows(self, rows: np.ndarray) -> "Trainer":
        trainer = replace(self)
        samples = {number: each.take(np.isin(each.rows, rows)) for number, each in self.samples.items()}
        trainer.samples = {number: each for number, each in samples.items() if len(each.rows)}
        return trainer

    @classmethod
    def of_one_family(cls, model: Recogniser, name: str, backend: Backend) -> Recogniser | None:
        """A model that is trained again from memory with that family alone. None if it has nothing to go on."""
        trainer = cls(model.classes, "plda", backend, 0)
        for number, kind in model.kinds.items():
            names = kind.features.names()
            features = replace(kind.features, families=[each for each in kind.features.families if each.name == name])
            if _can_score(features):
                values = kind.memory.values[:, [names.index(each) for each in features.names()]]
                carriers = kind.memory.carriers
                if features.carrier and kind.features.carrier:
                    own, best = (
                        kind.memory.values[:, names.index(str(each.carrier))] for each in (features, kind.features)
                    )
                    carriers = carriers + (own - best) * (kind.tuning.rate or 1)
                table = kind.memory._replace(
                    values=values, carriers=carriers if features.carrier else carriers * np.nan
                )
                trainer.samples[number] = Sample(features, table, np.full(len(values), -1), kind.tuning, kind.longest)
        return trainer.finish(None, model.options)[0] if trainer.samples else None

    def add_table(self, features: FeatureSet, table: Table, is_usable: np.ndarray, tuning: Tuning) -> None:
        self._unusable += int(np.sum(~is_usable))
        self.samples[0] = Sample(features, table, np.arange(len(is_usable)), tuning, None).take(is_usable)

    def check(self, others: Sequence[KindModel] = ()) -> None:
        """`others` are the model's kinds that are not trained again."""
        tables = [*(sample.table for sample in self.samples.values()), *(kind.memory for kind in others)]
        emitters = np.concatenate([np.zeros(0, int), *(table.emitters for table in tables)])
        check_counts(self.classes, emitters, self._unusable)
        if self._unusable:
            total = self._unusable + sum(np.sum(sample.rows >= 0) for sample in self.samples.values())
            problem = f"{self._unusable:,} of {total:,} bursts are silent, not finite or too short"
            warnings.warn(f"{problem}, and are left out of training", GpufpWarning, stacklevel=4)

    def finish(self, is_complex: bool | None, options: dict[str, Any]) -> tuple[Recogniser, np.ndarray]:
        """The model, and the rows that it left out as mislabelled."""
        kinds, counts, doubted = {}, np.zeros(len(self.classes), int), [np.zeros((3, 0), int)]
        for (number, sample), is_foreign in zip(self.samples.items(), self._foreign_kinds(), strict=True):
            counts += np.bincount(sample.table.emitters[sample.rows >= 0], minlength=len(counts))
            doubted.append(np.array([sample.rows, sample.table.emitters, np.full(len(is_foreign), -1)])[:, is_foreign])
            if is_foreign.all():
                continue
            features, table, rows, tuning, longest = sample.take(~is_foreign)
            training = None if is_foreign.any() else self._trainings.get(number)
            training = training or start_training(features, table, tuning, self.seed)
            scorer, is_wrong = training.scorer(self._classifier(features), self.backend), training.likelier != OWN
            kinds[number] = KindModel.of(features, scorer, table.rows(~is_wrong), tuning, longest, self.seed)
            likelier = np.where(training.likelier >= 0, kinds[number].emitters[np.maximum(training.likelier, 0)], -1)
            doubted.append(np.array([rows, table.emitters, likelier])[:, is_wrong])
        rows, labels, likelier = np.concatenate(doubted, axis=1)
        pairs = Counter(zip(labels.tolist(), likelier.tolist(), strict=True)).most_common()
        mislabelled = [[*pair, bursts] for pair, bursts in pairs]
        return Recogniser(kinds, self.classes, counts, is_complex, options, mislabelled), np.sort(rows[rows >= 0])

    def _foreign_kinds(self) -> list[np.ndarray]:
        """For each kind, the rows of emitters whose recordings merely caught a burst of that kind now and then."""
        tables = [sample.table for sample in self.samples.values()]
        emitters, groups = (
            numbered(np.concatenate([getattr(each, name) for each in tables])) for name in ("emitters", "groups")
        )
        sizes = [len(table.emitters) for table in tables]
        places = Places.of(numbered(emitters * len(sizes) + np.repeat(range(len(sizes)), sizes)), emitters, groups)
        return np.split(places.is_foreign[places.of_row], np.cumsum(sizes)[:-1])

    def _classifier(self, features: FeatureSet) -> str:
        """Unless the user chose, the studies' features go to the studies' classifiers."""
        families = tuple(family.name for family in features.families)
        studies: dict[tuple[str, ...], str] = {("components",): "grey", ("published",): "xgboost"}
        return studies.get(families, "auto") if self.classifier == "auto" else self.classifier
