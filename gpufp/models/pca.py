"""Standard and meanised principal components, for rows that may be far longer than they are many."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpufp.batching import map_batches
from gpufp.device import Array, Backend, like_input, select_backend, to_host
from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.models.matrices import checked_matrix

SCALINGS = ("standard", "meanised")
MOST_RANK = 16_384
"""The limit on the lesser of the rows and the columns."""

_ROUNDING = 4
"""A component with less than this many epsilons of the first one's variance is rounding error."""


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components of scaled columns.

    `standard` divides each column by its standard deviation. `meanised` divides it by the size of its mean, or by its
    standard deviation if that is larger, so a column whose mean is near zero cannot swamp the rest. Both ignore a
    constant column. A component's largest loading is positive, as in scikit-learn.

    After fitting, `contribution_rates_` has the share of the variance of every component, kept or not.

    >>> x = np.array([[1.0, 10.0, 5.0], [2.0, 20.0, 5.0], [3.0, 30.0, 5.0]])
    >>> PCA(1, scaling="meanised").fit_transform(x).round(3).ravel().tolist()
    [-0.707, 0.0, 0.707]
    """

    def __init__(self, n_components: int = 2, *, scaling: str = "standard", device: str = "auto") -> None:
        self.n_components = n_components
        self.scaling = scaling
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        check_choice("scaling", self.scaling, SCALINGS)
        backend = select_backend(self.device)
        x = checked_matrix(self, X, fitting=True, least_rows=2)
        rows, columns = x.shape
        check_whole(f"n_components, for {rows} sample(s) and {columns} feature(s),", self.n_components, 1, min(x.shape))
        if min(x.shape) > MOST_RANK:
            raise UsageError(
                f"x has {rows:,} rows and {columns:,} columns; one of them must be at most {MOST_RANK:,}. "
                "Fit on fewer rows"
            )

        x = backend.asarray(x)
        statistics = [self._centre_and_scale(x[:, part], backend) for part in _slices(columns, rows, backend)]
        mean, scale = (backend.xp.concatenate(parts) for parts in zip(*statistics, strict=True))
        squares, axes = _decompose(x, mean, scale, self.n_components, backend)
        if not squares[0] > 0:
            raise UsageError("every row of x is the same, so it has no principal components. Give rows that differ")

        squares[squares < _ROUNDING * np.finfo(x.dtype).eps * squares[0]] = 0
        axes[squares[: len(axes)] == 0] = 0
        largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1)
        lengths = np.linalg.norm(axes, axis=1, keepdims=True)
        self.components_ = axes * np.sign(largest) / np.where(lengths > 0, lengths, 1)
        self.mean_, self.scale_ = to_host(mean), to_host(scale)
        self.contribution_rates_ = squares / squares.sum()
        self.explained_variance_ = squares[: len(axes)] / (rows - 1)
        self.explained_variance_ratio_ = self.contribution_rates_[: len(axes)]
        return self

    def _centre_and_scale(self, columns: Array, backend: Backend) -> tuple[Array, Array]:
        xp = backend.xp
        # Less its first row, a constant column is exactly zero.
        first = columns[0].astype(np.float64)
        shifted = columns - first
        shift = shifted.mean(axis=0)
        shifted *= shifted
        mean, deviation = first + shift, xp.sqrt(xp.maximum(shifted.mean(axis=0) - shift**2, 0))
        scale = xp.maximum(xp.abs(mean), deviation) if self.scaling == "meanised" else deviation
        varies = deviation > np.finfo(columns.dtype).eps * xp.abs(mean)
        return mean, xp.where(varies, scale, np.inf)

    def transform(self, X: Any) -> Array:
        """[row, component] scores."""
        check_is_fitted(self)
        backend = select_backend(self.device)
        x = checked_matrix(self, X, fitting=False)
        mean, weights = backend.asarray(self.mean_), backend.asarray((self.components_ / self.scale_).T)
        (scores,) = map_batches(lambda rows: ((rows - mean) @ weights,), x, backend, row_bytes=12 * x.shape[1])
        return like_input(scores, X)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def _slices(length: int, across: int, backend: Backend) -> Iterator[slice]:
    """Cuts one axis of a matrix into parts that fit a batch in double precision, yet are worth a matrix product."""
    step = max(256, backend.batch_bytes() // (32 * across))
    return (slice(first, first + step) for first in range(0, length, step))


def _decompose(x: Array, mean: Array, scale: Array, count: int, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """All squared singular values of the scaled matrix, and `count` right singular vectors of any length.

    The SVD is of the matrix's product with itself along the longer axis, summed in parts, so that neither a
    covariance of long rows nor a scaled copy of them is ever held.
    """
    xp, (rows, columns), everything = backend.xp, x.shape, slice(None)
    mean, scale = mean.astype(x.dtype), scale.astype(x.dtype)

    def scaled(down: slice, across: slice) -> Array:
        part = x[down, across] - mean[across]
        part /= scale[across]
        return part

    wide = columns > rows
    product = xp.zeros((min(x.shape),) * 2)
    for cut in _slices(max(x.shape), min(x.shape), backend):
        part = scaled(everything, cut) if wide else scaled(cut, everything).T
        product += part @ part.T
    _, squares, vectors = xp.linalg.svd(product)
    axes = vectors[:count]
    if wide:
        axes = axes.astype(x.dtype)
        axes = xp.concatenate([axes @ scaled(everything, cut) for cut in _slices(columns, rows, backend)], axis=1)
    return to_host(squares), to_host(axes).astype(np.float64)
