"""The model of one kind of burst: from a table of features to the evidence for each emitter."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import CPU, Array, Backend
from gpufp.errors import DeviceError
from gpufp.models.carriers import Carriers, Places
from gpufp.models.plda import Plda, Projection, noise_factors, scaled, scaling
from gpufp.models.posterior import likelihoods, posterior
from gpufp.models.selection import Block, Validation, columns_of, select
from gpufp.models.table import Table, quantiles_by
from gpufp.models.trees import Trees, check_xgboost, fit_trees
from gpufp.models.tuning import find_spacing, on_one_channel, receiver_shifts

OWN, NOBODY = -1, -2
_MISLABELLED = 0.01
"""The probability of its own label under which a burst that another emitter explains is left out."""
_TREES_FEWEST_BURSTS, _TREES_MOST_EMITTERS, _TREES_LEAST_ERROR = 40, 12, 0.02
_SPECTRAL = ("entropies/", "profiles/", "published/")
_TREES_GAIN = 0.85
"""The share of the model's held-out loss that trees must get under."""
_SHARPNESSES = (1.0, 2.0, 3.0, 4.0, 6.0, 8.0)
_LEAST_PROBABILITY = 1e-3
_NO_EVIDENCE = 10.0
"""The mismatch of a burst in which nothing could be measured, such as one that lacks a turn-on."""
_MOST_PAIRS = 1 << 21


class Layout(NamedTuple):
    """What a table's columns are. -1 is one that it lacks."""

    blocks: Sequence[Block]
    carrier: int = -1
    variance: int = -1
    snr: int = -1
    gates: Sequence[tuple[int, np.ndarray]] = ()
    """A column that passes 1 for a burst unlike training's, and the columns that then mean nothing."""
    rate: float = 1.0


class Scores(NamedTuple):
    """Host columns."""

    offset: np.ndarray
    """The carrier, in cycles a sample from the row's zero."""
    variance: np.ndarray
    """What noise adds to it beyond what it did in training."""
    mismatch: np.ndarray
    """Past 1, the burst is unlike all of training's."""
    noise: np.ndarray
    points: np.ndarray
    evidence: np.ndarray


@dataclass(frozen=True)
class Scorer:
    columns: np.ndarray
    """Of the training table. `score` takes just these, and every other number of a column here counts among them."""
    projection: Projection
    carriers: Carriers
    conditions: np.ndarray
    """The columns of the carrier and its variance, or -1, and then those of the gates."""
    limits: np.ndarray
    """The carrier's variance in training, and then each gate's limit."""
    decider: Trees | Table | None
    """Trees, or the grey classifier's references. They share out among the emitters the evidence that PLDA found."""
    decided: np.ndarray
    """The columns that it takes."""
    sharpness: float
    """The power of its shares that makes them probabilities."""
    report: dict[str, Any]

    def score(self, values: Array, backend: Backend) -> Scores:
        scores = backend.to_host(self.projection.score(values, backend))
        noise, points, evidence = np.split(scores, [1, 1 + len(self.projection.plda.between)], axis=1)
        if values.shape[1]:
            conditions = backend.to_host(values.take(backend.constant(np.array, tuple(self.conditions.tolist())), 1))
        else:
            conditions = np.zeros((len(values), 2))
        offset, variance = np.where(self.conditions[:2] >= 0, conditions[:, :2], np.nan).T
        mismatch = np.fmax.reduce(conditions[:, 2:] / self.limits[1:], axis=1, initial=0)
        is_blank = np.isnan(evidence[:, 0])
        evidence[is_blank] = 0
        mismatch[is_blank & np.isnan(offset)] = _NO_EVIDENCE
        if self.decider is not None and len(values):
            shares = _decided(self.decider, values[:, self.decided], backend, self.sharpness)
            evidence[~is_blank] = _shared_out(evidence, shares)[~is_blank]
        return Scores(offset, np.fmax(variance - self.limits[0], 0), mismatch, noise[:, 0], points, evidence)

    def state(self) -> dict[str, Any]:
        decider = self.decider
        state = vars(self) | {"projection": asdict(self.projection), "carriers": self.carriers._asdict()}
        if isinstance(decider, Trees):
            return state | {"decider": {"raw": decider.raw, "trained_on": decider.trained_on, "rounds": decider.rounds}}
        return state | {"decider": decider and decider._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Scorer":
        projection, decider = state["projection"], state["decider"]
        parts: dict[str, Any] = {
            "projection": Projection(**projection | {"plda": Plda(**projection["plda"])}),
            "carriers": Carriers(**state["carriers"]),
            "decider": decider and (Trees(**decider) if "raw" in decider else Table(**decider)),
        }
        scorer = cls(**state | parts)
        scorer.projection.check(len(scorer.columns))
        if any(len(column) != scorer.projection.plda.population for column in scorer.carriers):
            raise ValueError("its carriers are not those of its emitters")
        return scorer


def _decided(decider: Trees | Table, values: Array, backend: Backend, sharpness: float = 1) -> np.ndarray:
    if isinstance(decider, Trees):
        return backend.to_host(decider.probabilities(values, backend))
    from gpufp.models.grey import GreyRelationalClassifier

    grey = GreyRelationalClassifier(device=backend.name).fit(decider.values, decider.emitters)
    return _sharpened(backend.to_host(grey.predict_proba(backend.xp.nan_to_num(values))), sharpness)


def _sharpened(shares: np.ndarray, sharpness: float) -> np.ndarray:
    shares = (shares / shares.max(axis=1, keepdims=True)) ** sharpness
    return shares / shares.sum(axis=1, keepdims=True)


def _shared_out(evidence: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """PLDA still says how likely a stranger is."""
    return np.log(likelihoods(evidence).sum(axis=1, keepdims=True)) + np.log(shares + _LEAST_PROBABILITY)


class Training:
    """Fits a `Scorer` in steps, so that a caller can see how the model does before it pays for trees."""

    def __init__(self, table: Table, layout: Layout, seed: int, taken: Sequence[str] | None = None) -> None:
        """`taken` names blocks that must be used. Only steady ones may then join them."""
        self.layout, self.rng, self._taken = layout, np.random.default_rng(seed), taken
        self.spacing, self.shifts = np.zeros(table.emitters.max() + 1), np.zeros(len(table.emitters))
        self.likelier = np.full(len(table.emitters), OWN)
        """For each row that looks mislabelled, the emitter that it looks like, or `NOBODY`."""
        if np.bincount(table.emitters, is_measured := np.isfinite(table.carriers)).all():
            typical = quantiles_by(table.emitters[is_measured], table.carriers[is_measured], 0.5)[0]
            table = table._replace(carriers=np.where(is_measured, table.carriers, typical[table.emitters]))
            self.spacing = find_spacing(table.carriers, table.emitters, table.groups, layout.rate)
            carriers = on_one_channel(table.carriers, table.emitters, self.spacing)
            self.shifts = receiver_shifts(carriers, table.emitters, table.groups)
            table = table._replace(carriers=carriers - self.shifts)
            places = Places.find(table.carriers, table.emitters, table.groups, layout.rate)
            self.likelier[places.is_foreign[places.of_row]] = NOBODY
        self._fit(table.rows(fitted := self.likelier == OWN))
        likelier = self._likelier_emitters(table)
        self.likelier = np.where(likelier >= 0, likelier, self.likelier)
        if (likelier[fitted] >= 0).any():
            self._fit(table.rows(self.likelier == OWN))

    def _fit(self, table: Table) -> None:
        layout, self.table = self.layout, table
        self.centre, self.gain = scaling(table.values, table.emitters)
        self.typical_db = float(self.centre[layout.snr]) if layout.snr >= 0 else 0.0
        self.variance = float(self.centre[layout.variance]) if layout.variance >= 0 else 0.0
        rows = table._replace(values=scaled(table.values, self.centre, self.gain))
        self.validation = Validation(rows, self._noise(table), self._fit_carriers, self.rng)
        offered = [block for block in layout.blocks if self._taken is None or block.steady]
        self.trial, self.alone = select(self.validation, offered)
        if self._taken:
            names = {*self._taken, *(block.name for block in self.trial.blocks)}
            self.trial = self.validation.trial([block for block in layout.blocks if block.name in names])
        self.plda, self.carriers = self.validation.fitted(self.trial), self._fit_carriers(table)

    def _noise(self, table: Table) -> np.ndarray:
        snr = self.layout.snr
        return noise_factors(table.values[:, snr], self.typical_db) if snr >= 0 else np.ones(len(table.values))

    def _fit_carriers(self, table: Table) -> Carriers:
        rate = self.layout.rate
        return Carriers.fit(table.carriers, table.emitters, table.groups, self.spacing, rate, self.variance * rate**2)

    @property
    def falls_short(self) -> bool:
        """Whether held-out bursts call for more features."""
        return 1 - self.trial.accuracy > self.validation.enough

    def _likelier_emitters(self, table: Table) -> np.ndarray:
        (values, emitters, _, carriers), count, noise = table, self.validation.count, self._noise(table)
        points = self.plda.locate(scaled(values, self.centre, self.gain)[:, columns_of(self.trial.blocks)])
        likelier = np.full(len(emitters), OWN)
        for rows in np.array_split(np.arange(len(emitters)), 1 + len(emitters) * count // _MOST_PAIRS):
            features = likelihoods(self.plda.evidence(points[rows], noise[rows]))
            found = posterior(features, self.carriers.ratios(carriers[rows, None]), count)
            is_wrong = found.probabilities[np.arange(len(rows)), emitters[rows]] < _MISLABELLED
            likelier[rows] = np.where(is_wrong & (found.novelty() <= 1), found.nearest, OWN)
        # Where most of an emitter's bursts look wrong, it is the model that is.
        is_own = self.likelier == OWN
        likelier[(2 * np.bincount(emitters, is_own & (likelier >= 0)) >= np.bincount(emitters, is_own))[emitters]] = OWN
        return likelier

    def scorer(self, classifier: str, backend: Backend) -> Scorer:
        """`classifier` is "auto", "plda", "xgboost" or "grey"."""
        layout, table, used = self.layout, self.table, columns_of(self.trial.blocks)
        decider, decided, sharpness, accuracy = self._decider(classifier, backend)
        if decider is not None and not len(used):
            # Nothing was worth having, but the trees' columns must still tell a measured burst from a blank one.
            self.trial = self.validation.trial([Block("all", decided, coloured=True, steady=False)])
            used, self.plda = decided, self.validation.fitted(self.trial)
        gates = [gate for gate, spoiled in layout.gates if np.isin(spoiled, np.r_[used, decided, layout.carrier]).any()]
        conditions = np.array([layout.carrier, layout.variance, *gates])
        columns = np.setdiff1d(np.r_[used, decided, conditions, layout.snr], [-1])

        def among(some: Any) -> np.ndarray:
            return np.where(np.asarray(some) >= 0, np.searchsorted(columns, some), -1)

        worst = [quantiles_by(table.emitters, np.nan_to_num(table.values[:, gate]), 0.75).max() for gate in gates]
        limits = np.r_[self.variance, np.maximum(2 * np.array(worst), 1)]
        snr = int(among(layout.snr))
        projection = Projection(self.plda, among(used), self.centre[used], self.gain[used], snr, self.typical_db)
        report = {
            "classifier": "plda" if decider is None else "xgboost" if isinstance(decider, Trees) else "grey",
            "accuracy": accuracy,
            "accuracy_without_carrier": self.trial.accuracy_alone,
            "leaky": self.validation.folds.leaky.tolist(),
            "alone": self.alone,
            "importances": self._importances(used)[columns].tolist(),
            "receivers": float(np.ptp(self.shifts)),
        }
        return Scorer(
            columns, projection, self.carriers, among(conditions), limits, decider, among(decided), sharpness, report
        )

    def _decider(self, classifier: str, backend: Backend) -> tuple[Trees | Table | None, np.ndarray, float, float]:
        """With its columns, its sharpness and the held-out accuracy."""
        validation, trial = self.validation, self.trial
        none = None, np.zeros(0, np.intp), 1.0, trial.accuracy
        if classifier == "plda" or validation.count == 1 or not len(validation.rows):
            return none
        columns = columns_of(self.layout.blocks) if self.layout.blocks else np.array([self.layout.carrier])
        table = self.table._replace(values=self.table.values[:, columns])
        if classifier == "grey":
            table = table._replace(values=np.nan_to_num(table.values))
            folds = [_decided(table.rows(train), table.values[test], CPU) for train, test in validation.splits]
            tried = {
                k: validation.judged(_sharpened(np.concatenate(folds), k), validation.carrier) for k in _SHARPNESSES
            }
            sharpness = min(tried, key=tried.__getitem__)
            return table, columns, sharpness, tried[sharpness][1]
        # Trees carry the spectral profiles to another setting better, which one setting's bursts cannot show.
        is_spectral = self.layout.carrier < 0 and all(each.name.startswith(_SPECTRAL) for each in self.layout.blocks)
        if classifier == "auto" and not self._may_suit_trees(1 if is_spectral else 1 - trial.accuracy, backend):
            return none
        classifier = "xgboost" if is_spectral else classifier
        if classifier == "auto" and trial.blocks and not any(block.coloured for block in trial.blocks):
            columns = columns_of(trial.blocks)
            table = self.table._replace(values=self.table.values[:, columns])
        held_out = max((test for _, test in validation.splits), key=len)
        trained, shares = fit_trees(table, 1 / self.gain[columns], held_out, backend, self.rng)
        some = np.isin(validation.rows, held_out)
        loss, accuracy = validation.judged(shares + _LEAST_PROBABILITY, validation.carrier, some)
        if (
            classifier == "auto"
            and loss > _TREES_GAIN * validation.judged(trial.features[some], validation.carrier, some)[0]
        ):
            return none
        return trained(), columns, 1.0, accuracy

    def _may_suit_trees(self, error: float, backend: Backend) -> bool:
        counts = np.bincount(self.table.emitters)
        if counts.min() < _TREES_FEWEST_BURSTS or len(counts) > _TREES_MOST_EMITTERS:
            return False
        if not self.layout.blocks or error < _TREES_LEAST_ERROR:
            return False
        try:
            check_xgboost(backend)
        except DeviceError:
            return False
        return True

    def _importances(self, used: np.ndarray) -> np.ndarray:
        """Each column's share of what parts the emitters. The carrier and the rest share by the nats that they give."""
        plda, carriers, shares = self.plda, self.carriers, np.zeros(self.table.values.shape[1])
        if len(used):
            each = np.abs((np.linalg.pinv(plda.axes).T * plda.axes) @ plda.between) + 1e-30
            shares[used] = each / each.sum() * (np.log1p(plda.between[: len(plda.centres) - 1]).sum() / 2 + 1e-9)
        if self.layout.carrier >= 0:
            shares[self.layout.carrier] += np.log(carriers.ratios(carriers.centre)).mean() + 1e-9
        return shares / (shares.sum() or 1)
