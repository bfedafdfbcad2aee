"""The published transient method: aligned envelopes, their principal components, then grey relational analysis."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpufp.batching import map_batches
from gpufp.device import Array, like_input, on_gpu, select_backend, to_host
from gpufp.errors import UsageError, check_whole
from gpufp.features.pipeline import by_length
from gpufp.models.grey import GreyRelationalClassifier
from gpufp.models.pca import PCA
from gpufp.transforms.envelope import BYTES_A_SAMPLE
from gpufp.transforms.segments import MAX_SAMPLES, MIN_SAMPLES
from gpufp.transforms.turn_on import LEAST_QUIET, Window, align, survey, unit_envelopes

_EDGE = f"An edge is a rise of at least 3 dB after at least {LEAST_QUIET} quieter samples"
_PCA_STATE = (
    "mean_",
    "scale_",
    "components_",
    "contribution_rates_",
    "explained_variance_",
    "explained_variance_ratio_",
)


class TransientEnvelopes(TransformerMixin, BaseEstimator):
    """Turns transients into envelopes of one length and unit steady level, aligned at their turn-on.

    `x` is [transients, samples], real or complex, or a list of transients of unequal lengths. Fitting chooses
    `window_`: `before` the edge, from where the rise begins, and `after` it, for as long as most transients last.
    A transient with no edge, or that ends before half of `after`, is an error.

    >>> from gpufp.simulate import labelled_bursts
    >>> x = labelled_bursts(2, bursts=5, waveform="transient").x
    >>> TransientEnvelopes(before=100, after=600, device="cpu").fit_transform(x).shape
    (10, 700)
    """

    def __init__(self, *, before: int | None = None, after: int | None = None, device: str = "auto") -> None:
        self.before = before
        self.after = after
        self.device = device

    def fit(self, x: Any, y: Any = None) -> Self:
        given = {side: getattr(self, side) for side in Window._fields if getattr(self, side) is not None}
        groups = by_length(x)
        longest = min(max(rows.samples.shape[1] for rows in groups), MAX_SAMPLES)
        for side, samples in given.items():
            check_whole(side, samples, 1, longest)
        _, window = survey([rows.samples for rows in groups], select_backend(self.device))
        if window is None:
            raise UsageError(
                f"the transients show no turn-on edge. {_EDGE}: cut them earlier, or use the steady-state method"
            )
        self.window_ = window._replace(**{side: int(samples) for side, samples in given.items()})
        return self

    def transform(self, x: Any) -> Array:
        envelopes, usable = self.aligned(x, host=not on_gpu(x))
        self.require(usable)
        return like_input(envelopes, x)

    def aligned(self, x: Any, *, host: bool, then: Callable[[Array], Array] | None = None) -> tuple[Array, np.ndarray]:
        """The envelopes, or what `then` makes of each batch of them, and which are usable. The others hold ones."""
        check_is_fitted(self)
        backend, groups = select_backend(self.device), by_length(x)

        def work(batch: Array) -> tuple[Array, Array]:
            envelopes, _, found, long_enough = align(unit_envelopes(batch, backend), self.window_, backend)
            envelopes[~(found & long_enough)] = 1
            return then(envelopes) if then else envelopes, found & long_enough

        parts = []
        for _, rows in groups:
            rows = rows if rows.shape[1] >= MIN_SAMPLES else np.zeros((len(rows), MIN_SAMPLES), np.float32)
            row_bytes = BYTES_A_SAMPLE * max(rows.shape[1], sum(self.window_))
            parts.append(map_batches(work, rows, backend, row_bytes=row_bytes, host=host))
        values, usable = parts[0]
        if len(parts) > 1:
            xp, order = np if host else backend.xp, np.argsort(np.concatenate([rows.places for rows in groups]))
            values, usable = (xp.concatenate(arrays)[order] for arrays in zip(*parts, strict=True))
        return values, to_host(usable)

    def require(self, usable: np.ndarray) -> None:
        """Fail, naming the rows, unless all are usable."""
        if not usable.all():
            rows = np.flatnonzero(~usable)
            listed = ", ".join(map(str, rows[:5])) + ", ..." * (len(rows) > 5)
            raise UsageError(
                f"{len(rows):,} of {len(usable):,} transients have no usable turn-on edge (rows {listed}). {_EDGE}, "
                f"and {-(-self.window_.after // 2):,} samples of finite signal must follow it. "
                "Cut those rows wider or leave them out"
            )


class TransientClassifier(ClassifierMixin, BaseEstimator):
    """`TransientEnvelopes`, `PCA` and `GreyRelationalClassifier` in turn; the options are theirs.

    The fitted stages are `envelopes_`, `pca_` and `grey_`.

    >>> from gpufp.simulate import labelled_bursts
    >>> x, labels, _ = labelled_bursts(3, bursts=20, waveform="transient")
    >>> TransientClassifier(device="cpu").fit(x[::2], labels[::2]).score(x[1::2], labels[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        n_components: int = 4,
        *,
        scaling: str = "meanised",
        rho: float = 0.5,
        divide_by_first: bool = False,
        before: int | None = None,
        after: int | None = None,
        device: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.scaling = scaling
        self.rho = rho
        self.divide_by_first = divide_by_first
        self.before = before
        self.after = after
        self.device = device

    def _stages(self) -> tuple[TransientEnvelopes, PCA, GreyRelationalClassifier]:
        return (
            TransientEnvelopes(before=self.before, after=self.after, device=self.device),
            PCA(self.n_components, scaling=self.scaling, device=self.device),
            GreyRelationalClassifier(rho=self.rho, divide_by_first=self.divide_by_first, device=self.device),
        )

    def fit(self, x: Any, y: Any) -> Self:
        envelopes, pca, grey = self._stages()
        aligned, usable = envelopes.fit(x).aligned(x, host=False)
        envelopes.require(usable)
        grey.fit(pca.fit_transform(aligned), y)
        self.envelopes_, self.pca_, self.grey_, self.classes_ = envelopes, pca, grey, grey.classes_
        return self

    def components_with_mask(self, x: Any) -> tuple[Array, np.ndarray]:
        """[transient, component] scores, and which transients have a usable edge. The others' scores mean nothing."""
        check_is_fitted(self)
        for stage in (self.envelopes_, self.pca_, self.grey_):
            stage.set_params(device=self.device)
        scores, usable = self.envelopes_.aligned(x, host=not on_gpu(x), then=self.pca_.transform)
        return like_input(scores, x), usable

    def components(self, x: Any) -> Array:
        """[transient, component] scores."""
        scores, usable = self.components_with_mask(x)
        self.envelopes_.require(usable)
        return scores

    def predict(self, x: Any) -> np.ndarray:
        scores = self.components(x)
        return self.grey_.predict(scores)

    def predict_proba(self, x: Any) -> Array:
        scores = self.components(x)
        return self.grey_.predict_proba(scores)

    def state(self) -> dict[str, Any]:
        """What `fit` learned, as JSON values and host arrays. The options are not part of it."""
        check_is_fitted(self)
        return {
            "window": list(self.envelopes_.window_),
            "references": self.grey_.references_,
            "reference_classes": self.grey_.reference_classes_,
            "classes": self.classes_.tolist(),
        } | {name.rstrip("_"): getattr(self.pca_, name) for name in _PCA_STATE}

    def restore(self, state: dict[str, Any]) -> Self:
        """Take back what `state` gave, into an estimator with the same options."""
        self.envelopes_, self.pca_, self.grey_ = self._stages()
        self.envelopes_.window_ = Window(*state["window"])
        for name in _PCA_STATE:
            setattr(self.pca_, name, state[name.rstrip("_")])
        self.pca_.n_features_in_ = len(self.pca_.mean_)
        self.classes_ = self.grey_.fit(
            state["references"], np.array(state["classes"])[state["reference_classes"]]
        ).classes_
        return self
