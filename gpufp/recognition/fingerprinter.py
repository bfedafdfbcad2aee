"""The estimator that names the emitter of each burst."""

import os
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from gpufp.device import Array, like_input, on_gpu, select_backend
from gpufp.errors import GpufpWarning, UsageError, check_choice, check_whole
from gpufp.features.feature_set import FeatureSet, parse_ignore
from gpufp.features.pipeline import AUTO_FEATURES, by_length, count_rows, is_complex
from gpufp.features.tables import table_features
from gpufp.models.archive import DAMAGE, damaged
from gpufp.models.folds import at_most
from gpufp.models.labels import MOST_EMITTERS, check_counts, number_emitters, number_groups
from gpufp.models.posterior import Posterior
from gpufp.models.trees import check_xgboost
from gpufp.recognition.kind_model import Tuning
from gpufp.recognition.reception import Reception, reception_of
from gpufp.recognition.recogniser import MOST_CANDIDATES, Recogniser, checked_threshold, load_recogniser
from gpufp.recognition.tracker import Measures
from gpufp.recognition.training import Labelled, Trainer, table_of
from gpufp.recognition.verdicts import Verdicts
from gpufp.transforms.segments import Status

METHODS, CLASSIFIERS = ("auto", "transient"), ("auto", "xgboost")


class Fingerprinter(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns emitters from labelled bursts, and names the emitter of new ones.

    `x` is [bursts, samples], real or complex, on the host or the GPU, or a list of bursts of unequal lengths.

    - `features`: "auto" offers the families that apply, and held-out bursts decide which are used. It can also name
      families. "published" is the satellite study's pair on XGBoost alone.
    - `method`: "transient" is the transient study's meanised PCA with its grey relational classifier.
    - `classifier`: "xgboost" puts every feature through XGBoost. "auto" does so where held-out bursts favour it.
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
    mislabelled_: np.ndarray
    """The rows of the latest training that looked like another emitter's, and were left out."""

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
        """`y`, or `labels`, names each burst's emitter, and `groups` its recording."""
        if y is not None and labels is not None:
            raise UsageError("y and labels are the same thing; give one of them")
        bursts = by_length(x)
        classes, emitters = number_emitters(labels if y is None else y, count_rows(bursts))
        check_counts(classes, emitters)
        given = Labelled(bursts, emitters, number_groups(groups, len(emitters)), reception_of(reception, len(emitters)))
        are_complex, chosen = is_complex(bursts), self._chosen(emitters)
        trainer = self.start_training(classes, given.take(chosen))
        model, mislabelled = trainer.finish(are_complex, self.stored_options())
        self.acquisition_ = {}
        return self._adopt(model, chosen[mislabelled])

    def fit_features(
        self, values: Any, names: Sequence[str], labels: Any, groups: Any = None, *, reception: Reception | None = None
    ) -> Self:
        """Train on a table that `FeatureExtractor` or `gpufp extract` made with this model's options.

        Its columns, `names`, must be those of families that learn nothing. Rows of NaN are left out.
        """
        if self.method != "auto" or self.equalise:
            raise UsageError("equalise and the transient method need the bursts themselves; train on the captures")
        features, values = table_features(values, names, None if self._is_auto else self.features, self._feature_set)
        classes, emitters = number_emitters(labels, len(values))
        trainer, reception = self._trainer(classes), reception_of(reception, len(values))
        tuning, chosen = Tuning.of(reception), self._chosen(emitters)
        table = table_of(features, values, emitters, number_groups(groups, len(values)), tuning, reception).rows(chosen)
        trainer.add_table(features, table, np.isfinite(table.values).all(axis=1), tuning)
        trainer.check()
        model, mislabelled = trainer.finish(None, self.stored_options())
        self.acquisition_ = {}
        return self._adopt(model, chosen[mislabelled])

    def add_emitter(self, x: Any, label: Any, groups: Any = None, *, reception: Reception | None = None) -> Self:
        """Learn one more emitter, or with a label for each burst several, without the old captures.

        A label that the model knows adds to that emitter. The bursts count as new recordings.
        """
        check_is_fitted(self)
        old = self.recogniser_
        bursts, reception = old.received(x, reception)
        count = count_rows(bursts)
        added, emitters = number_emitters(label if np.ndim(label) else [label] * count, count)
        if not count:
            raise UsageError("x has no bursts; give at least 2 of the new emitter")
        if isinstance(added[0], str) != isinstance(old.classes[0], str):
            raise UsageError(f"the model's labels are like {old.classes.tolist()[0]!r}; give one of the same kind")
        classes = np.union1d(old.classes, added)
        numbers, emitters = np.searchsorted(classes, old.classes), np.searchsorted(classes, added)[emitters]
        old = replace(old, kinds={number: kind.renumbered(numbers) for number, kind in old.kinds.items()})
        groups = number_groups(groups, count) + max(kind.memory.groups.max() for kind in old.kinds.values()) + 1
        chosen = self._chosen(emitters)
        trainer = self.start_training(classes, Labelled(bursts, emitters, groups, reception).take(chosen), old)
        model, mislabelled = trainer.finish(old.is_complex, self.stored_options())
        model.counts[numbers] += old.counts
        return self._adopt(replace(model, kinds=old.kinds | model.kinds), chosen[mislabelled])

    def _trainer(self, classes: np.ndarray) -> Trainer:
        """Checks the options that no later stage does, before any work is done."""
        seed, backend = self._checked_seed(), select_backend(self.device)
        if self.classifier == "xgboost" or self.features in ("published", ["published"], ("published",)):
            check_xgboost(backend)
        return Trainer(classes, self.classifier, backend, seed)

    def _chosen(self, emitters: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self._checked_seed())
        return at_most(self.max_bursts, emitters, rng)

    def start_training(self, classes: np.ndarray, given: Labelled, old: Recogniser | None = None) -> Trainer:
        """With the features of the bursts, which `evaluate` shares among its folds."""
        trainer = self._trainer(classes)
        if self.method == "transient" and not self._is_auto:
            raise UsageError(f'method="transient" has its own features; drop features={self.features!r}')
        families = "components" if self.method == "transient" else AUTO_FEATURES if self._is_auto else self.features
        trainer.learn(given, lambda: self._feature_set(families), may_widen=families is AUTO_FEATURES, old=old)
        trainer.check([kind for number, kind in (old.kinds if old else {}).items() if number not in trainer.samples])
        return trainer

    def _adopt(self, model: Recogniser, mislabelled: np.ndarray) -> Self:
        self._recogniser, self.mislabelled_ = model, mislabelled
        self.classes_, self.counts_ = model.classes, model.counts
        self.n_features_in_, self.complex_ = model.longest, model.is_complex
        return self

    @property
    def recogniser_(self) -> Recogniser:
        """The trained model without the estimator, with today's threshold and `acquisition_`."""
        check_is_fitted(self)
        return replace(self._recogniser, options=self.stored_options(), acquisition=self.acquisition_)

    def stored_options(self) -> dict[str, Any]:
        options = self.get_params() | {"ignore": parse_ignore(self.ignore)}
        del options["device"]
        return options

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.features, str) and self.features == "auto"

    def _feature_set(self, families: str | Sequence[str]) -> FeatureSet:
        return FeatureSet.of_estimator(self, families)

    def _checked_seed(self) -> int:
        check_choice("method", self.method, METHODS)
        check_choice("classifier", self.classifier, CLASSIFIERS)
        check_whole("max_bursts", self.max_bursts, 2, 1 << 30)
        checked_threshold(self.threshold)
        if self.random_state is None:
            return int(np.random.default_rng().integers(2**32))
        check_whole("random_state", self.random_state, 0, 2**63 - 1)
        return int(self.random_state)

    def _measure(self, x: Any, reception: Reception | None, most: int = MOST_CANDIDATES) -> Measures:
        check_is_fitted(self)
        return self._recogniser.measure(x, reception, select_backend(self.device), most)

    def _alone(self, x: Any, reception: Reception | None, most: int = MOST_CANDIDATES) -> tuple[Measures, Posterior]:
        """Each row by itself, with the receiver taken to be where it was in training."""
        measures, known = self._measure(x, reception, most), self._recogniser.known
        return measures, known.posterior(known.heard(measures))

    def predict_proba(self, x: Any, reception: Reception | None = None) -> Array:
        """[burst, classes_] probabilities, given that the sender is a known emitter. NaN for an unusable burst."""
        measures, found = self._alone(x, reception, MOST_EMITTERS)
        rows, places = np.nonzero(measures.candidates >= 0)
        probabilities = np.zeros((len(measures.status), len(self.classes_)))
        probabilities[rows, self._recogniser.known.numbers[measures.candidates[rows, places]]] = found.probabilities[
            rows, places
        ]
        probabilities[measures.candidates[:, 0] < 0] = np.nan
        return like_input(probabilities, x)

    def novelty(self, x: Any, reception: Reception | None = None) -> Array:
        """How far each burst is from its nearest emitter. Nearly all of an emitter's own stay under 1."""
        measures, found = self._alone(x, reception)
        return like_input(self._recogniser.known.named(measures, found)[1], x)

    def coordinates(self, x: Any, reception: Reception | None = None) -> Array:
        """[burst, 2] places on a map, in units of an emitter's own scatter, along the axes that best part them."""
        measures = self._measure(x, reception)
        return like_input(self._recogniser.known.coordinates(measures), x)

    def predict(self, x: Any, reception: Reception | None = None) -> np.ndarray:
        """The nearest emitter of each burst. If any burst is unusable, the array is masked there."""
        measures, found = self._alone(x, reception)
        number = self._recogniser.known.named(measures, found)[0]
        if (number >= 0).all():
            return self.classes_[number]
        unusable = "silent, not finite or too short" if (measures.status != Status.OK).any() else "of no known kind"
        problem = f"{np.sum(number < 0):,} of {len(number):,} bursts are {unusable}"
        warnings.warn(f"{problem}, so their predictions are masked. identify says which", GpufpWarning, stacklevel=2)
        return np.ma.masked_array(self.classes_[number], number < 0)

    def identify(self, x: Any, reception: Reception | None = None) -> Verdicts:
        """Every column of the verdicts, after the receiver's shift is found from all the bursts. Thread-safe."""
        measures = self._measure(x, reception)
        return self._recogniser.tracker(threshold=self.threshold).judge(measures)

    def transform(self, x: Any, reception: Reception | None = None) -> Array:
        """float32 [burst, feature]: every feature that the model was offered, measured as it was in training."""
        check_is_fitted(self)
        values, _ = self._recogniser.transform(x, reception, select_backend(self.device), host=not on_gpu(x))
        return like_input(values, x)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.recogniser_.feature_names(), object)

    def summary(self) -> dict[str, Any]:
        """What training found, as JSON values."""
        return self.recogniser_.summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, whole or not at all. `gpufp.load` reads it on any device."""
        self.recogniser_.save(path)


def load(path: str | os.PathLike[str], *, device: str = "auto") -> Fingerprinter:
    """The model that `Fingerprinter.save` wrote. The file holds no code, and none is run."""
    select_backend(device)
    stored = load_recogniser(path)
    try:
        model = Fingerprinter(**stored.options, device=device).set_params(ignore=tuple(stored.options["ignore"]))
        model._checked_seed(), model.stored_options()
    except DAMAGE as failure:
        raise damaged(path, failure) from None
    model.acquisition_ = stored.acquisition
    return model._adopt(stored, np.zeros(0, int))
