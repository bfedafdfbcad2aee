"""Accuracy on recordings that training never saw."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import CPU, Backend, select_backend
from gpufp.errors import UsageError, check_whole
from gpufp.features.baseband import analytic
from gpufp.features.pipeline import Rows, by_length, count_rows, pick_rows, usable_bursts
from gpufp.models.carriers import LEAST_RADIO
from gpufp.models.folds import Folds, at_most, make_folds
from gpufp.models.intervals import accuracy_interval
from gpufp.models.labels import UNKNOWN, check_counts, number_emitters, number_groups
from gpufp.models.scorer import Scores
from gpufp.models.table import numbered
from gpufp.recognition.fingerprinter import Fingerprinter
from gpufp.recognition.kind_model import KindModel
from gpufp.recognition.reception import Reception, reception_of
from gpufp.recognition.recogniser import Recogniser
from gpufp.recognition.results import Contribution, Evaluation, Rate, Shifted
from gpufp.recognition.tracker import describe_shift
from gpufp.recognition.training import Labelled, Sample, Trainer
from gpufp.recognition.verdicts import Verdicts

SNRS_DB = (20, 10, 5, 0, -5)
_MOST_PROBED, _MOST_PROBED_SAMPLES = 1000, 1 << 24
"""Held-out bursts on which noise and a shifted receiver are tried."""
_COLUMNS = ("nearest", "emitter", "confidence", "novelty", "reason")
_SHIFT_OF_FREQUENCY, _SHIFT_OF_RATE = 1e-6, 2e-3
"""The receiver's shift, or what stands in for it where the frequency is not known."""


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
    """Cross-validate, keeping each recording in `groups` whole. The features are measured once, for all the folds.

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
    given, backend = by_length(x), select_backend(model.device)
    names, emitters = number_emitters(labels, count_rows(given))
    groups = number_groups(groups, len(emitters))
    trained = model.recogniser_ if hasattr(model, "classes_") else None
    reception = trained.received(x, reception)[1] if trained else reception_of(reception, len(emitters))
    bursts, status = usable_bursts(given, backend)
    usable, rng = np.flatnonzero(status == "ok"), np.random.default_rng(random_state)
    if not trained:
        check_counts(names, emitters[usable], len(status) - len(usable))
    elif not set(trained.classes.tolist()) & set(names[emitters[usable]].tolist()):
        problem = f"none of the {len(usable):,} usable bursts has a label that the model knows"
        raise UsageError(f"{problem}, such as {trained.classes[0]}")
    labelled = Labelled(by_length(bursts), emitters[usable], numbered(groups[usable]), reception.take(usable))
    trial, plan = _Trial(labelled, names, snrs_db, backend, rng), None

    if trained:
        trial.test(trained, np.arange(len(usable)), 0)
    else:
        trainer = model.start_training(names, labelled)
        trial.take_features(trainer.samples)
        plan = make_folds(labelled.emitters, labelled.groups, folds, rng)
        splits = plan.splits()
        for fold, (train, test) in enumerate(splits):
            chosen = train[at_most(model.max_bursts, labelled.emitters[train], rng)]
            trial.test(trainer.on_rows(chosen).finish(None, model.stored_options())[0], test, fold)
            if progress:
                progress(fold + 1, len(splits))

    predictions = {"label": names[emitters].tolist(), "status": status.tolist()}
    for name, values in trial.columns.items():
        column = np.full(len(status), None)
        column[usable] = values
        predictions[name] = column.tolist()
    return trial.result((trained.classes if trained else names).tolist(), plan, predictions)


def _checked_model(model: Any, device: str | None) -> Fingerprinter:
    if model is not None and not isinstance(model, Fingerprinter):
        raise UsageError(f"model is a {type(model).__name__}; give a Fingerprinter, or gpufp.load(path)")
    model = Fingerprinter() if model is None else copy(model)
    return model if device is None else model.set_params(device=device)


class _Case(NamedTuple):
    """Some of the bursts, changed in some way, and what became of them."""

    rows: np.ndarray
    change: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Takes the samples of some rows, and those rows."""
    features: dict[int, tuple[np.ndarray, np.ndarray]]
    """For each kind, its rows and their values."""
    nearest: np.ndarray
    emitter: np.ndarray


class _Trial:
    """Gathers what happens to held-out bursts, fold by fold."""

    def __init__(
        self, given: Labelled, names: np.ndarray, snrs_db: Sequence[float], backend: Backend, rng: np.random.Generator
    ) -> None:
        self.given, self.labels, self.backend, self.rng = given, names[given.emitters], backend, rng
        count, longest = len(self.labels), max(samples.shape[1] for _, samples in given.bursts)
        probed = np.flatnonzero(rng.permutation(count) < np.clip(_MOST_PROBED_SAMPLES // longest, 50, _MOST_PROBED))

        def case(rows: np.ndarray, change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> _Case:
            return _Case(rows, change, {}, np.full(count, None), np.full(count, None))

        self.plain, self.shifted = case(np.arange(count), lambda samples, _: samples), case(probed, self._shifted)
        self.noisy = {float(snr): case(probed, self._adding_noise(snr)) for snr in snrs_db}
        frequencies, rates = np.abs(given.reception.frequency), given.reception.sample_rate
        self.frequency = (
            float(np.median(frequencies)) if (frequencies > np.fmax(LEAST_RADIO, 10 * rates)).all() else 0.0
        )
        self.has_hertz = bool(self.frequency and np.isfinite(rates).all())
        self.shifts = _SHIFT_OF_FREQUENCY * frequencies / rates if self.has_hertz else np.full(count, _SHIFT_OF_RATE)
        self.columns = {name: np.full(count, None) for name in ("fold", *_COLUMNS)}
        self.alone: dict[str, list[np.ndarray]] = defaultdict(list)
        self.summaries: list[list[dict[str, Any]]] = []

    def _adding_noise(self, snr_db: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        def change(samples: np.ndarray, _: np.ndarray) -> np.ndarray:
            parts = 1 + np.iscomplexobj(samples)
            noise = self.rng.standard_normal((len(samples), parts * samples.shape[1]), np.float32).view(samples.dtype)
            return samples + noise * (10 ** (-snr_db / 20) / parts**0.5)

        return change

    def _shifted(self, samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
        turns = np.outer(self.shifts[rows], np.arange(samples.shape[1]))
        moved = analytic(samples, CPU) * np.exp(2j * np.pi * turns).astype(np.complex64)
        return moved if np.iscomplexobj(samples) else moved.real

    def take_features(self, samples: dict[int, Sample]) -> None:
        self.plain.features.update({number: (each.rows, each.table.values) for number, each in samples.items()})

    def _values(self, case: _Case, number: int, kind: KindModel, rows: np.ndarray) -> np.ndarray:
        if number not in case.features:
            some = case.rows[self.given.reception.kind[case.rows] == number]
            bursts = [Rows(at, case.change(samples, some[at])) for at, samples in pick_rows(self.given.bursts, some)]
            case.features[number] = some, kind.compute(bursts, self.backend, used=False, host=True)[0]
        some, values = case.features[number]
        return values[np.searchsorted(some, rows)]

    def _identify(self, model: Recogniser, case: _Case, rows: np.ndarray, whole: Recogniser) -> Verdicts:
        """`model` has some or all of the features of `whole`."""
        reception = self.given.reception.take(rows)

        def score(kind: KindModel, places: np.ndarray) -> tuple[Scores, np.ndarray]:
            number = int(reception.kind[places[0]])
            values, names = (
                self._values(case, number, whole.kinds[number], rows[places]),
                whole.kinds[number].features.names(),
            )
            used = self.backend.asarray(values[:, [names.index(name) for name in kind.used_names]])
            return kind.scorer.score(used, self.backend), np.zeros(len(places), np.uint8)

        return model.tracker().judge(model.measured(score, np.zeros(len(rows), np.uint8), reception))

    def test(self, model: Recogniser, rows: np.ndarray, fold: int) -> None:
        verdicts = self._identify(model, self.plain, rows, model)
        self.columns["fold"][rows] = fold
        for name in _COLUMNS:
            self.columns[name][rows] = getattr(verdicts, name)
        for case in (self.shifted, *self.noisy.values()):
            probed = np.intersect1d(rows, case.rows)
            verdicts = self._identify(model, case, probed, model)
            case.nearest[probed], case.emitter[probed] = verdicts.nearest, verdicts.emitter

        self.summaries.append(model.summary()["families"])
        known = rows[np.isin(self.labels[rows], model.classes)]
        for family in self.summaries[-1]:
            if alone := Trainer.of_one_family(model, family["name"], self.backend):
                nearest = self._identify(alone, self.plain, known, model).nearest
                self.alone[family["name"]].append(nearest == self.labels[known])

    def _rate(self, right: np.ndarray, among: np.ndarray) -> Rate:
        interval = accuracy_interval(right[among], self.given.groups[among])
        return Rate(float(right[among].mean()), *interval, int(among.sum()))

    def _outcomes(self, emitter: np.ndarray, among: np.ndarray) -> tuple[Rate, Rate, Rate]:
        right, unknown = emitter == self.labels, emitter == UNKNOWN
        return self._rate(right, among), self._rate(~right & ~unknown, among), self._rate(unknown, among)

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
        nearest = np.array([numbers.get(label, -1) for label in self.columns["nearest"]])
        known, right, unknown = truth >= 0, (truth == nearest) & (truth >= 0), self.columns["emitter"] == UNKNOWN
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (truth[known], nearest[known]), nearest[known] >= 0)
        counts, overall = np.bincount(truth[known], minlength=len(classes)), self._rate(right, known)
        by_emitter = tuple(self._rate(right, truth == number) if count else None for number, count in enumerate(counts))
        chance = float(counts.max() / counts.sum()) if np.count_nonzero(counts) > 1 else 1 / len(classes)
        recordings, probed = (
            len(np.unique(self.given.groups)),
            known & np.isin(np.arange(len(known)), self.shifted.rows),
        )
        noisy, shifted = self.noisy if probed.any() else {}, None
        if probed.any():
            shift = _SHIFT_OF_FREQUENCY * self.frequency if self.has_hertz else _SHIFT_OF_RATE
            described = describe_shift(shift, self.has_hertz, self.frequency)
            shifted = Shifted(described, *self._outcomes(self.shifted.emitter, probed))
        split, statement = _describe(plan, classes, recordings)
        return Evaluation(
            *self._outcomes(self.columns["emitter"], known),
            shifted=shifted,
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
            by_snr={snr: self._rate(case.nearest == self.labels, probed) for snr, case in noisy.items()},
            right_by_snr={snr: self._rate(case.emitter == self.labels, probed) for snr, case in noisy.items()},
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
