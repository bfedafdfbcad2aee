"""Accuracy on recordings that training never saw."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from gpufp.device import select_backend
from gpufp.errors import UsageError, check_whole
from gpufp.features.pipeline import by_length, count_rows, usable_bursts
from gpufp.models.folds import Folds, make_folds
from gpufp.models.intervals import accuracy_interval
from gpufp.models.labels import UNKNOWN, check_counts, number_emitters, number_groups
from gpufp.recognition.fingerprinter import Fingerprinter
from gpufp.recognition.reception import Reception
from gpufp.recognition.results import Contribution, Evaluation, Rate

SNRS_DB = (20, 10, 5, 0, -5)
_MOST_PROBED, _MOST_PROBED_SAMPLES = 1000, 1 << 24
"""Held-out bursts on which noise and single families are tried."""
_COLUMNS = ("nearest", "emitter", "confidence", "novelty")


def evaluate(
    x: Any,
    labels: Any,
    groups: Any = None,
    *,
    reception: Reception | None = None,
    model: Fingerprinter | None = None,
    folds: int = 5,
    snrs_db: Sequence[float] = SNRS_DB,
    device: str | None = None,
    random_state: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Cross-validate, keeping each recording in `groups` whole. Each fold trains from nothing.

    An untrained `model` gives the options. A trained one is tested as it is, and labels that it does not know count as
    strangers. `progress` is called with the folds done and their number.

    >>> from gpufp.simulate import labelled_bursts
    >>> result = evaluate(*labelled_bursts(3, bursts=8, recordings=3), snrs_db=(), device="cpu")
    >>> result.split, result.above_chance
    ('recording', True)
    """
    model = _checked_model(model, device)
    check_whole("folds", folds, 2, 100)
    check_whole("random_state", random_state, 0, 2**63 - 1)
    if np.ndim(snrs_db) != 1 or not all(isinstance(snr, Real) and abs(float(snr)) <= 100 for snr in snrs_db):
        raise UsageError(f"snrs_db is {snrs_db!r}; give a list of numbers from -100 to 100, such as (10, 0)")
    given = by_length(x)
    names, emitters = number_emitters(labels, count_rows(given))
    groups = number_groups(groups, len(emitters))
    bursts, status = usable_bursts(given, select_backend(model.device))
    usable, rng = np.flatnonzero(status == "ok"), np.random.default_rng(random_state)
    trial = _Trial(bursts, names[emitters[usable]], groups[usable], snrs_db, rng)

    if hasattr(model, "recogniser_"):
        classes, plan = model.classes_, None
        if not set(classes.tolist()) & set(trial.labels.tolist()):
            raise UsageError(
                f"none of the {len(usable):,} usable bursts has a label that the model knows, such as {classes[0]}"
            )
        trial.test(model, np.arange(len(usable)), 0)
    else:
        check_counts(names, emitters[usable], len(status) - len(usable))
        classes, plan = names, make_folds(emitters[usable], np.unique(trial.groups, return_inverse=True)[1], folds, rng)
        splits = plan.splits()
        for fold, (train, test) in enumerate(splits):
            trial.test(trial.trained(model, train), test, fold)
            if progress:
                progress(fold + 1, len(splits))

    predictions = {"label": names[emitters].tolist(), "status": status.tolist()}
    for name, values in trial.columns.items():
        column = np.full(len(status), None)
        column[usable] = values
        predictions[name] = column.tolist()
    return trial.result(classes.tolist(), plan, predictions)


def _checked_model(model: Any, device: str | None) -> Fingerprinter:
    if model is not None and not isinstance(model, Fingerprinter):
        raise UsageError(f"model is a {type(model).__name__}; give a Fingerprinter, or gpufp.load(path)")
    model = Fingerprinter() if model is None else copy(model)
    return model if device is None else model.set_params(device=device)


class _Trial:
    """Gathers what happens to held-out bursts, fold by fold."""

    def __init__(
        self,
        bursts: list[np.ndarray],
        labels: np.ndarray,
        groups: np.ndarray,
        snrs_db: Sequence[float],
        rng: np.random.Generator,
    ) -> None:
        self.bursts, self.labels, self.groups, self.rng = bursts, labels, groups, rng
        affordable = _MOST_PROBED_SAMPLES // max(map(len, bursts), default=1)
        self.is_probed = rng.permutation(len(bursts)) < np.clip(affordable, 50, _MOST_PROBED)
        self.columns = {name: np.full(len(bursts), None) for name in ("fold", *_COLUMNS)}
        self.noisy = {float(snr): np.zeros(len(bursts), bool) for snr in snrs_db}
        self.alone: dict[str, list[np.ndarray]] = defaultdict(list)
        self.summaries: list[list[dict[str, Any]]] = []

    def trained(self, model: Fingerprinter, rows: np.ndarray) -> Fingerprinter:
        # An emitter whose other bursts are all held out has one left, which training needs twice.
        _, first, counts = np.unique(self.labels[rows], return_index=True, return_counts=True)
        rows = np.r_[rows, rows[first[counts == 1]]]
        return clone(model).fit([self.bursts[row] for row in rows], self.labels[rows], self.groups[rows])

    def test(self, model: Fingerprinter, rows: np.ndarray, fold: int) -> None:
        verdicts = model.identify([self.bursts[row] for row in rows])
        self.columns["fold"][rows] = fold
        for name in _COLUMNS:
            self.columns[name][rows] = getattr(verdicts, name)
        self.summaries.append(model.summary()["families"])

        self.is_probed[rows] &= np.isin(self.labels[rows], model.classes_)
        probed = rows[self.is_probed[rows]]
        bursts, labels = [self.bursts[row] for row in probed], self.labels[probed]
        if not bursts:
            return
        for snr, right in self.noisy.items():
            right[probed] = model.predict([self._with_noise(burst, snr) for burst in bursts]) == labels
        for family, nearest in model.predict_by_family(bursts).items():
            self.alone[family].append(nearest == labels)

    def _with_noise(self, burst: np.ndarray, snr_db: float) -> np.ndarray:
        parts = 1 + np.iscomplexobj(burst)
        noise = self.rng.standard_normal(parts * len(burst), np.float32).view(burst.dtype)
        return burst + noise * (10 ** (-snr_db / 20) / parts**0.5)

    def _rate(self, right: np.ndarray, among: np.ndarray) -> Rate:
        return Rate(float(right[among].mean()), *accuracy_interval(right[among], self.groups[among]), int(among.sum()))

    def _contributions(self) -> tuple[Contribution, ...]:
        by_name = defaultdict(list)
        for family in (family for summary in self.summaries for family in summary):
            by_name[family["name"]].append(family)
        return tuple(
            Contribution(
                name,
                sum(fold["share"] for fold in folds) / len(self.summaries),
                float(np.concatenate(self.alone[name]).mean()) if name in self.alone else None,
                None if any(fold["used"] for fold in folds) else folds[0]["reason"],
            )
            for name, folds in by_name.items()
        )

    def result(self, classes: list[Any], plan: Folds | None, predictions: dict[str, list[Any]]) -> Evaluation:
        numbers = {name: number for number, name in enumerate(classes)}
        truth = np.array([numbers.get(label, -1) for label in self.labels.tolist()])
        nearest = np.array([numbers[label] for label in self.columns["nearest"]])
        known, right, unknown = truth >= 0, truth == nearest, self.columns["emitter"] == UNKNOWN
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (truth[known], nearest[known]), 1)
        counts, overall = confusion.sum(axis=1), self._rate(right, known)
        by_emitter = tuple(self._rate(right, truth == number) if count else None for number, count in enumerate(counts))
        chance = float(counts.max() / counts.sum()) if np.count_nonzero(counts) > 1 else 1 / len(classes)
        recordings = len(np.unique(self.groups))
        split, statement = _describe(plan, classes, recordings)
        return Evaluation(
            accuracy=overall.value,
            interval=(overall.low, overall.high),
            balanced_accuracy=float(np.mean([rate.value for rate in by_emitter if rate])),
            chance=chance,
            above_chance=overall.low > chance,
            split=split,
            leaky="leaky" in split,
            statement=statement,
            classes=tuple(classes),
            confusion=tuple(map(tuple, confusion.tolist())),
            by_emitter=by_emitter,
            by_snr={snr: self._rate(hits, self.is_probed) for snr, hits in self.noisy.items() if self.is_probed.any()},
            families=self._contributions(),
            mean_confidence=float(self.columns["confidence"][known].mean()),
            called_unknown=float(unknown[known].mean()),
            strangers_called_unknown=None if known.all() else self._rate(unknown, ~known),
            bursts=overall.bursts,
            unusable=len(predictions["status"]) - len(truth),
            recordings=recordings,
            predictions=predictions,
        )


def _describe(plan: Folds | None, classes: list[Any], recordings: int) -> tuple[str, str]:
    if plan is None:
        return "given", "A trained model was tested. The figure is honest only if it never saw these recordings."
    folds = len(plan.splits())
    if not plan.leaky.any():
        return "recording", f"Split by recording: each of {recordings:,} was held out whole, in one of {folds} folds."
    advice = "The model may know the channel and not the radio, so expect less on a new recording. Record"
    if plan.leaky.all():
        return "leaky", (
            "Only a leaky split is possible: each emitter has one recording, whose bursts both trained and tested. "
            f"{advice} each emitter again, or give the groups."
        )
    leaky = [str(name) for name, leaks in zip(classes, plan.leaky, strict=True) if leaks]
    return "partly leaky", (
        f"The split is leaky for {len(leaky):,} of {len(classes):,} emitters ({', '.join(leaky[:5])}"
        f"{', ...' * (len(leaky) > 5)}): one recording of each both trained and tested. {advice} them again."
    )
