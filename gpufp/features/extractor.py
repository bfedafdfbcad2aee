"""Feature families over bursts of any lengths, as a scikit-learn transformer."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpufp.device import Array, like_input, on_gpu, select_backend
from gpufp.errors import GpufpWarning
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import DEFAULT_FEATURES, by_length, count_rows
from gpufp.models.labels import number_labels
from gpufp.transforms.segments import STATUS_NAMES


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Turns bursts into rows of features. A burst that is silent, not finite or under 16 samples gives NaN.

    `x` is [bursts, samples], real or complex, or a list of bursts of unequal lengths. `ignore` and `equalise` are as
    for `Fingerprinter`. The other options are those of `spwvd`, `denoise` and `bispectrum`.

    >>> noise = np.random.default_rng(0).standard_normal((5, 1024))
    >>> FeatureExtractor(features="entropies", device="cpu").fit_transform(noise).shape
    (5, 3)
    """

    def __init__(
        self,
        features: str | Sequence[str] = DEFAULT_FEATURES,
        *,
        ignore: str | Collection[str] = (),
        equalise: bool = False,
        times: int = 128,
        bins: int = 128,
        clusters: int = 2,
        order: float = 0.5,
        nfft: int = 128,
        estimator: str = "direct",
        smoothing: int = 0,
        engine: str = "fused",
        device: str = "auto",
    ) -> None:
        self.features = features
        self.ignore = ignore
        self.equalise = equalise
        self.times = times
        self.bins = bins
        self.clusters = clusters
        self.order = order
        self.nfft = nfft
        self.estimator = estimator
        self.smoothing = smoothing
        self.engine = engine
        self.device = device

    def fit(self, x: Any, y: Any = None) -> Self:
        feature_set = FeatureSet.of_estimator(self, self.features)
        groups = by_length(x)
        learns = self.equalise or any(family.learns for family in feature_set.families)
        emitters = number_labels(y, count_rows(groups), "labels")[1] if learns and y is not None else None
        feature_set.fit(groups, emitters, select_backend(self.device))
        for family in feature_set.families:
            if family.stepped_aside:
                warnings.warn(
                    f"the {family.name} family steps aside: {family.stepped_aside}", GpufpWarning, stacklevel=2
                )
        self.feature_set_, self.families_ = feature_set, feature_set.families
        self.n_features_in_ = max(samples.shape[1] for _, samples in groups)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags

    def transform(self, x: Any) -> Array:
        return self.transform_with_status(x)[0]

    def transform_with_status(self, x: Any) -> tuple[Array, np.ndarray]:
        """The features, and each burst's status: "ok", "silent", "non-finite" or "short"."""
        check_is_fitted(self)
        backend = select_backend(self.device)
        values, status = self.feature_set_.compute(by_length(x), backend, host=not on_gpu(x))
        return like_input(values, x), STATUS_NAMES[backend.to_host(status)]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.feature_set_.names(), object)
