"""The estimator that names the emitter of each burst, and its file."""

import os
import warnings
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from gpufp import __version__
from gpufp.device import CPU, Array, like_input, on_gpu, select_backend
from gpufp.errors import DeviceError, GpufpWarning, UsageError, check_choice, check_whole
from gpufp.features.feature_set import FeatureSet, parse_ignore
from gpufp.features.pipeline import Rows, by_length, count_rows, is_complex, pick_rows
from gpufp.features.tables import table_features
from gpufp.models.archive import DAMAGE, damaged, read_archive, write_archive
from gpufp.models.classifier import Scores, Table
from gpufp.models.folds import at_most
from gpufp.models.labels import check_counts, number_emitters, number_groups
from gpufp.models.trees import check_xgboost
from gpufp.recognition.kind_model import KindModel
from gpufp.recognition.reception import Reception
from gpufp.recognition.recogniser import Recogniser
from gpufp.recognition.verdicts import Verdicts
from gpufp.transforms.segments import Status

METHODS = ("auto", "transient")
AUTO_FEATURES = ("reference", "moments", "constellation", "transient", "entropies", "profiles")
_LONGEST_MAP = 16384
"""Above this many samples a map costs far more than all else and pools away all detail, so "auto" leaves it out."""


class Fingerprinter(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns emitters from labelled bursts, and names the emitter of new ones.

    `x` is [bursts, samples], real or complex, on the host or the GPU, or a list of bursts of unequal lengths.

    - `features`: "auto" offers every family that applies, and held-out bursts decide which are used. It can also name
      families. "published" is the satellite study's pair on XGBoost alone.
    - `method`: "transient" is the transient study's meanised PCA with its grey relational classifier.
    - `ignore`: ("carrier",) removes each burst's carrier offset first, for satellites and other moving emitters.
    - `equalise`: undo each burst's echoes first. The bursts must have a waveform in common.
    - `threshold`: the `novelty` past which `identify` says "unknown". 1 is the calibrated border.
    - `max_bursts`: the most bursts of one emitter to train on.
    - The rest are the options of `spwvd`, `denoise` and `bispectrum`.

    >>> from gpufp.simulate import labelled_bursts
    >>> x, labels, groups = labelled_bursts(3, bursts=10, recordings=2)
    >>> model = Fingerprinter(device="cpu").fit(x, labels, groups)
    >>> model.identify(labelled_bursts(3, bursts=1, seed=1).x).nearest.tolist()
    ['emitter-01', 'emitter-02', 'emitter-03']
    """

    acquisition_: dict[str, Any]
    """How the bursts were cut from their captures. It is the caller's to fill, and is saved with the model."""
    n_features_in_: int | None
    """The longest training burst. Longer ones are cut to it."""
    complex_: bool | None

    def __init__(
        self,
        features: str | Sequence[str] = "auto",
        *,
        method: str = "auto",
        classifier: str = "auto",
        ignore: str | Collection[str] = (),
        equalise: bool = False,
        threshold: float = 1.0,
        max_bursts: int = 2000,
        times: int = 128,
        bins: int = 128,
        clusters: int = 2,
        order: float = 0.5,
        nfft: int = 128,
        estimator: str = "direct",
        smoothing: int = 0,
        engine: str = "fused",
        device: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.features = features
        self.method = method
        self.classifier = classifier
        self.ignore = ignore
        self.equalise = equalise
        self.threshold = threshold
        self.max_bursts = max_bursts
        self.times = times
        self.bins = bins
        self.clusters = clusters
        self.order = order
        self.nfft = nfft
        self.estimator = estimator
        self.smoothing = smoothing
        self.engine = engine
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.transformer_tags = True, TransformerTags(preserves_dtype=["float32"])
        return tags

    def fit(
        self, x: Any, y: Any = None, groups: Any = None, *, reception: Reception | None = None, labels: Any = None
    ) -> Self:
        """`groups` names each burst's recording. With several for each emitter, the channel cannot pass for it."""
        bursts = by_length(x)
        classes, emitters = number_emitters(labels if y is None else y, count_rows(bursts))
        check_counts(classes, emitters)
        groups = number_groups(groups, len(emitters))
        seed, backend = self._checked_seed(), select_backend(self.device)
        check_xgboost(backend)
        chosen = at_most(self.max_bursts, emitters, np.random.default_rng(seed))
        bursts, emitters, groups = pick_rows(bursts, chosen), emitters[chosen], groups[chosen]
        longest = max(samples.shape[1] for _, samples in bursts)
        features = self._feature_set(self._family_names(longest))
        are_complex = is_complex(bursts)
        features.fit(bursts, emitters, backend)
        values, status = features.compute(bursts, backend, host=True)
        table = _usable(Table(values, emitters, groups), status == Status.OK, classes)
        self._train(features, table, classes, np.bincount(table.emitters), seed)
        self.n_features_in_, self.complex_, self.acquisition_ = longest, are_complex, {}
        return self

    def fit_features(self, values: Any, names: Sequence[str], labels: Any, groups: Any = None) -> Self:
        """Train on a table that `FeatureExtractor` or `gpufp extract` made with this model's options.

        Its columns, `names`, must be those of families that learn nothing. Rows of NaN are left out.
        """
        seed = self._checked_seed()
        if self.method != "auto" or self.equalise:
            raise UsageError("equalise and the transient method need the bursts themselves; train on the captures")
        features, values = table_features(values, names, None if self._is_auto else self.features, self._feature_set)
        classes, emitters = number_emitters(labels, len(values))
        table = Table(values, emitters, number_groups(groups, len(values)))
        table = _usable(table, np.isfinite(values).all(axis=1), classes)
        table = table.rows(at_most(self.max_bursts, table.emitters, np.random.default_rng(seed)))
        self._train(features, table, classes, np.bincount(table.emitters), seed)
        self.n_features_in_, self.complex_, self.acquisition_ = None, None, {}
        return self

    def add_emitter(self, x: Any, label: Any, groups: Any = None, *, reception: Reception | None = None) -> Self:
        """Learn one more emitter, or with a label for each burst several, without the old captures.

        A label that the model knows adds to that emitter. The bursts count as new recordings.
        """
        seed, backend, bursts = self._checked_seed(), select_backend(self.device), self._bursts(x)
        count, old = count_rows(bursts), self.kind_model_
        added, emitters = number_emitters(label if np.ndim(label) else [label] * count, count)
        if not count:
            raise UsageError("x has no bursts; give at least 2 of the new emitter")
        if isinstance(added[0], str) != isinstance(self.classes_[0], str):
            raise UsageError(f"the model's labels are like {self.classes_.tolist()[0]!r}; give one of the same kind")
        classes = np.union1d(self.classes_, added)
        renumbered, emitters = np.searchsorted(classes, self.classes_), np.searchsorted(classes, added)[emitters]
        groups = number_groups(groups, count) + old.memory.groups.max() + 1
        chosen = at_most(self.max_bursts, emitters, np.random.default_rng(seed))
        values, status = old.features.compute(pick_rows(bursts, chosen), backend, host=True)
        new, memory = Table(values, emitters[chosen], groups[chosen]), old.memory
        memory = memory._replace(emitters=renumbered[memory.emitters])
        joined = Table(*(np.concatenate(pair) for pair in zip(memory, new, strict=True)))
        table = _usable(joined, np.r_[np.ones(len(memory.values), bool), status == Status.OK], classes)
        counts = np.bincount(new.emitters[status == Status.OK], minlength=len(classes))
        counts[renumbered] += self.counts_
        self._train(old.features, table, classes, counts, seed)
        return self

    def _train(self, features: FeatureSet, table: Table, classes: np.ndarray, counts: np.ndarray, seed: int) -> None:
        self.kind_model_ = KindModel.fit(features, table, select_backend(self.device), seed)
        self.classes_, self.counts_ = classes, counts

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.features, str) and self.features == "auto"

    def _family_names(self, longest: int) -> str | Sequence[str]:
        if self.method == "transient":
            if not self._is_auto:
                raise UsageError(f'method="transient" has its own features; drop features={self.features!r}')
            return "components"
        if not self._is_auto:
            return self.features
        return AUTO_FEATURES if longest <= _LONGEST_MAP else AUTO_FEATURES[:-2]

    def _feature_set(self, families: str | Sequence[str]) -> FeatureSet:
        return FeatureSet.of_estimator(self, families)

    def _checked_seed(self) -> int:
        """Checks the options that no later stage does."""
        check_choice("method", self.method, METHODS)
        check_whole("max_bursts", self.max_bursts, 2, 1 << 30)
        self._checked_threshold()
        if self.random_state is None:
            return int(np.random.default_rng().integers(2**32))
        check_whole("random_state", self.random_state, 0, 2**63 - 1)
        return int(self.random_state)

    def _checked_threshold(self) -> float:
        if not isinstance(self.threshold, Real) or not float(self.threshold) > 0:
            raise UsageError(f"threshold is {self.threshold!r}; give a number above 0, where 1 is the calibrated one")
        return float(self.threshold)

    def _bursts(self, x: Any) -> list[Rows]:
        """Cut to the training bursts' length, since many features change with it."""
        check_is_fitted(self)
        bursts = by_length(x)
        if count_rows(bursts) and self.complex_ not in (None, is_complex(bursts)):
            trained, given = ("complex", "real") if self.complex_ else ("real", "complex")
            raise UsageError(f"the model was trained on {trained} samples and these are {given}; train one on {given}")
        return [Rows(places, samples[:, : self.n_features_in_]) for places, samples in bursts]

    def _score(self, x: Any, *, host: bool) -> tuple[Scores, Array]:
        bursts = self._bursts(x)
        return self.kind_model_.score(bursts, select_backend(self.device), host=host)

    def predict_proba(self, x: Any, reception: Reception | None = None) -> Array:
        """[burst, classes_] probabilities, given that the sender is a known emitter. NaN for an unusable burst."""
        return like_input(self._score(x, host=not on_gpu(x))[0].probabilities, x)

    def novelty(self, x: Any, reception: Reception | None = None) -> Array:
        """How far each burst is from its nearest emitter. Nearly all of an emitter's own stay under 1."""
        return like_input(self._score(x, host=not on_gpu(x))[0].novelty, x)

    def coordinates(self, x: Any, reception: Reception | None = None) -> Array:
        """[burst, 2] places on a map, in units of an emitter's own scatter, along the axes that best part them."""
        return like_input(self._score(x, host=not on_gpu(x))[0].coordinates, x)

    def predict(self, x: Any, reception: Reception | None = None) -> np.ndarray:
        """The nearest emitter of each burst. If any burst is unusable, the array is masked there."""
        scores, status = self._score(x, host=True)
        nearest, unusable = self.classes_[scores.probabilities.argmax(axis=1)], status != Status.OK
        if not unusable.any():
            return nearest
        problem = f"{unusable.sum():,} of {len(status):,} bursts are silent, not finite or too short"
        warnings.warn(f"{problem}, so their predictions are masked. identify says which", GpufpWarning, stacklevel=2)
        return np.ma.masked_array(nearest, unusable)

    def predict_by_family(self, x: Any) -> dict[str, np.ndarray]:
        """What `predict` would say of usable bursts if each family that applies were the only one."""
        bursts, backend = self._bursts(x), select_backend(self.device)
        nearest = self.kind_model_.nearest_by_family(bursts, backend, self._checked_seed())
        return {family: self.classes_[emitters] for family, emitters in nearest.items()}

    def identify(self, x: Any, reception: Reception | None = None) -> Verdicts:
        """Status, emitter or "unknown", nearest emitter, confidence and novelty, in one pass. Thread-safe."""
        check_is_fitted(self)
        measures = self.recogniser_.measure(x, reception, select_backend(self.device))
        return self.recogniser_.tracker(threshold=self._checked_threshold()).push(measures)

    @property
    def recogniser_(self) -> Recogniser:
        return Recogniser(self)

    def transform(self, x: Any, reception: Reception | None = None) -> Array:
        check_is_fitted(self)
        values, _ = self.recogniser_.transform(x, reception, select_backend(self.device), host=not on_gpu(x))
        return like_input(values, x)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.recogniser_.feature_names(), object)

    def summary(self) -> dict[str, Any]:
        """What training found, as JSON values."""
        check_is_fitted(self)
        recogniser, names = self.kind_model_, self.classes_.tolist()
        report = recogniser.classifier.report
        importances = sorted(zip(recogniser.used_names, report["importances"], strict=True), key=lambda pair: -pair[1])
        return {
            "method": self.method,
            "ignore": parse_ignore(self.ignore),
            "equalise": bool(self.equalise),
            "emitters": [{"name": name, "bursts": int(count)} for name, count in zip(names, self.counts_, strict=True)],
            "bursts": int(self.counts_.sum()),
            "families": recogniser.families(),
            "validation": {
                "accuracy": report["accuracy"],
                "chance": 1 / len(names),
                "leaky": any(report["leaky"]),
                "leaky_emitters": [name for name, leaky in zip(names, report["leaky"], strict=True) if leaky],
            },
            "importances": dict(importances),
            "xgboost": report["xgboost"] and dict(report["xgboost"]),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, whole or not at all. `gpufp.load` reads it on any device."""
        check_is_fitted(self)
        options = self.get_params() | {"ignore": parse_ignore(self.ignore)}
        del options["device"]
        plain = {
            "written_by": __version__,
            "options": options,
            "acquisition": self.acquisition_,
            "classes": self.classes_,
            "class_type": self.classes_.dtype.str,
            "counts": self.counts_,
            "samples": self.n_features_in_,
            "complex": self.complex_,
        }
        write_archive(path, self.kind_model_.state(), plain)


def load(path: str | os.PathLike[str], *, device: str = "auto") -> Fingerprinter:
    """The model that `Fingerprinter.save` wrote. The file holds no code, and none is run."""
    select_backend(device)
    state, plain = read_archive(path)
    try:
        model = Fingerprinter(**plain["options"] | {"ignore": tuple(plain["options"]["ignore"])}, device=device)
        model.kind_model_ = KindModel.from_state(state)
        model.classes_ = np.array(plain["classes"], np.dtype(plain["class_type"]))
        model.counts_, model.acquisition_ = np.array(plain["counts"], int), dict(plain["acquisition"])
        model.n_features_in_, model.complex_ = plain["samples"], plain["complex"]
        # One burst through the whole model shows now, not in the middle of a job, that its parts fit each other.
        probe = by_length(np.cos(np.arange(64.0) ** 2)[None, : model.n_features_in_])
        if model.kind_model_.score(probe, CPU, host=True)[0].probabilities.shape != (1, *model.classes_.shape):
            raise ValueError("its emitters are not those of its classifier")
        model._checked_seed(), model.summary()
    except DeviceError:
        raise
    except DAMAGE as failure:
        raise damaged(path, failure) from None
    return model


def _usable(table: Table, usable: np.ndarray, classes: np.ndarray) -> Table:
    left_out = int(np.sum(~usable))
    check_counts(classes, table.emitters[usable], left_out)
    if left_out:
        problem = f"{left_out:,} of {len(usable):,} bursts are silent, not finite or too short"
        warnings.warn(f"{problem}, and are left out of training", GpufpWarning, stacklevel=3)
    table = table.rows(usable)
    return table._replace(groups=np.unique(table.groups, return_inverse=True)[1])
