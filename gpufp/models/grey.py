"""The grey relational classifier: a query goes to the class of the training row that it is most related to."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gpufp.batching import map_batches
from gpufp.device import Array, Backend, Kernel, like_input, on_gpu, select_backend, to_host
from gpufp.errors import UsageError
from gpufp.models.matrices import checked_matrix

_DEGREES = Kernel("grey", "grey_degrees")
_THREADS = 128
_LEAST_FIRST_ELEMENT = 1e-6
_FARTHEST = 1e30
_LEAST_SHORTFALL = 1e-7


class GreyRelationalClassifier(ClassifierMixin, BaseEstimator):
    """Every training row is a reference, and the highest grey relational degree wins.

    With `d` the absolute differences between a query and every element of every reference, a reference's degree is
    the mean over its elements of `(min d + rho max d) / (d + rho max d)`. No other query affects it.

    `divide_by_first` first divides each vector by its first element, as the study does. That erases the element and
    is less accurate. An element nearer zero than a millionth of the vector's largest counts as that much.

    >>> model = GreyRelationalClassifier().fit([[1, 2], [3, 6]], ["a", "b"])
    >>> print(model.degrees([[1, 3]]).round(3), model.predict([[1, 3]]))
    [[0.8   0.381]] ['a']
    """

    classes_: np.ndarray
    references_: np.ndarray
    reference_classes_: np.ndarray
    """Each reference's place in `classes_`."""

    def __init__(self, *, rho: float = 0.5, divide_by_first: bool = False, device: str = "auto") -> None:
        self.rho = rho
        self.divide_by_first = divide_by_first
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        if not isinstance(self.rho, Real) or not 1e-6 <= float(self.rho) <= 1:
            raise UsageError(f"rho is {self.rho!r}; give a number from 1e-6 to 1, such as 0.5")
        select_backend(self.device)
        references = to_host(checked_matrix(self, X, fitting=True))
        try:
            labels = column_or_1d(to_host(y) if on_gpu(y) else y, warn=True)
            check_classification_targets(labels)
        except ValueError as problem:
            raise UsageError(str(problem)) from None
        if len(labels) != len(references):
            raise UsageError(f"x has {len(references):,} rows but there are {len(labels):,} labels; give one a row")
        self.references_ = np.array(references, np.float64)
        self.classes_, self.reference_classes_ = np.unique(labels, return_inverse=True)
        return self

    def degrees(self, X: Any) -> Array:
        """[query, reference] degrees, above 0 and at most 1."""
        check_is_fitted(self)
        return like_input(self._best_degrees(X, np.arange(len(self.references_))), X)

    def class_degrees(self, X: Any) -> Array:
        """[query, class]: the highest degree of each class's references."""
        check_is_fitted(self)
        return like_input(self._best_degrees(X, self.reference_classes_), X)

    def predict(self, X: Any) -> np.ndarray:
        best = to_host(self.class_degrees(X).argmax(axis=1))
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Weights by the inverse square of each class's shortfall from a degree of 1. They are not calibrated."""
        weights = (1 + _LEAST_SHORTFALL - self.class_degrees(X).astype(np.float64)) ** -2
        return weights / weights.sum(axis=1, keepdims=True)

    def _best_degrees(self, X: Any, groups: np.ndarray) -> Array:
        backend = select_backend(self.device)
        queries = checked_matrix(self, X, fitting=False)
        references = self._comparable(self.references_[np.argsort(groups, kind="stable")], np)
        # Shifting columns and scaling them all alike changes no degree, and makes single precision enough.
        centre = references.mean(axis=0)
        extent = float(np.abs(references - centre).max() or np.abs(centre).max() or 1)
        columns = backend.asarray(((references - centre) / extent).T, np.float32)
        bounds = backend.asarray(np.r_[0, np.bincount(groups).cumsum()], np.int32)
        centre = backend.asarray(centre)

        def work(batch: Array) -> tuple[Array]:
            batch = (self._comparable(batch.astype(np.float64), backend.xp) - centre) / extent
            batch = backend.asarray(batch.clip(-_FARTHEST, _FARTHEST), np.float32)
            return (best_degrees(batch, columns, bounds, float(self.rho), backend),)

        held = len(bounds) + 8 * len(centre) if backend.has_kernels else 4 * columns.size
        return map_batches(work, queries, backend, row_bytes=4 * held)[0]

    def _comparable(self, vectors: Array, xp: Any) -> Array:
        if not self.divide_by_first:
            return vectors
        least = xp.maximum(_LEAST_FIRST_ELEMENT * xp.abs(vectors).max(axis=1, keepdims=True), np.finfo(float).tiny)
        first = vectors[:, :1]
        return vectors / xp.copysign(xp.maximum(xp.abs(first), least), first)


def best_degrees(queries: Array, references: Array, bounds: Array, rho: float, backend: Backend) -> Array:
    """[query, group] highest degrees. `references` is [feature, reference], and `bounds` cuts it into groups."""
    count, features = queries.shape
    if backend.has_kernels:
        best = backend.xp.empty((count, len(bounds) - 1), np.float32)
        backend.launch(_DEGREES, count, _THREADS, queries, references, bounds, features, best.shape[1], rho, best)
        return best
    differences = queries[:, :, None] - references
    np.abs(differences, out=differences)
    least, greatest = differences.min(axis=(1, 2), keepdims=True), differences.max(axis=(1, 2), keepdims=True)
    damping = np.where(greatest > 0, rho * greatest, 1)
    differences += damping
    sums = np.divide(least + damping, differences, out=differences).sum(axis=1)
    return np.maximum.reduceat(sums, bounds[:-1], axis=1) / features
