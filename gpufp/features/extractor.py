"""Feature families over bursts of any lengths, as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpufp.device import Array, like_input, on_gpu, select_backend
from gpufp.features.pipeline import DEFAULT_FEATURES, by_length, compute_features, make_families, usable_unit_rows
from gpufp.transforms.segments import STATUS_NAMES
from gpufp.transforms.steady_state import Settings


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Turns bursts into rows of features. A burst that is silent, not finite or under 16 samples gives NaN.

    `x` is [bursts, samples], real or complex, or a list of bursts of unequal lengths. The other options are those of
    `spwvd`, `denoise` and `bispectrum`.

    >>> noise = np.random.default_rng(0).standard_normal((5, 1024))
    >>> FeatureExtractor(features="entropies", device="cpu").fit_transform(noise).shape
    (5, 3)
    """

    def __init__(
        self,
        features: str | Sequence[str] = DEFAULT_FEATURES,
        *,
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
        settings = Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})
        backend, groups = select_backend(self.device), by_length(x)
        families = make_families(self.features, settings)
        if learners := [family for family in families if family.learns]:
            classes = None if y is None else np.unique(np.asarray(y), return_inverse=True)[1]
            usable = usable_unit_rows(groups, backend)
            labels = None if classes is None else [classes[places] for places, _ in usable]
            for family in learners:
                family.fit([rows for _, rows in usable], labels, backend)
        self.families_ = families
        return self

    def transform(self, x: Any) -> Array:
        return self.transform_with_status(x)[0]

    def transform_with_status(self, x: Any) -> tuple[Array, np.ndarray]:
        """The features, and each burst's status: "ok", "silent", "non-finite" or "short"."""
        check_is_fitted(self)
        backend = select_backend(self.device)
        values, status = compute_features(self.families_, by_length(x), backend, host=not on_gpu(x))
        return like_input(values, x), STATUS_NAMES[backend.to_host(status)]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([name for family in self.families_ for name in family.names()], object)
