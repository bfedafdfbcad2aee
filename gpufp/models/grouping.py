"""Groups rows of features without labels, by cuML on a GPU that has it and by scikit-learn elsewhere."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import xlogy
from sklearn.metrics import silhouette_score
from threadpoolctl import threadpool_limits

from gpufp.device import Array, Backend, openmp_threads, to_host
from gpufp.errors import DeviceError
from gpufp.models.table import means_by, squared_distances

_ROUNDS = 5
_PATCH_ROWS, _MOST_PATCHES = 20, 40
_MOST_DIMENSIONS = 16
_JUDGED = 1500
_VALLEY, _LEAST_DIP = 9.0, 3.0
"""The evidence in nats, and the fall in density, that part two emitters. Chance gaps in one cloud give less."""
_STRAY = 10.0
"""Times the widest cluster's radius: a row that is further than this from every member joins none."""


@dataclass(frozen=True)
class Library:
    """The two have the same estimators under the same names."""

    name: str
    backend: Backend
    seed: int

    @classmethod
    def on(cls, backend: Backend, seed: int) -> "Library":
        try:
            return cls(backend.estimators("cluster").__name__.partition(".")[0], backend, seed)
        except DeviceError:
            return cls("sklearn", backend, seed)

    def _array(self, points: np.ndarray) -> Array:
        return self.backend.asarray(points, np.float32) if self.name == "cuml" else points

    def _labels(self, estimator: str, points: np.ndarray, **options: Any) -> np.ndarray:
        made = getattr(import_module(f"{self.name}.cluster"), estimator)(**options)
        with threadpool_limits(openmp_threads(), "openmp"):
            return to_host(made.fit_predict(self._array(points))).astype(np.intp)

    def kmeans(self, points: np.ndarray, clusters: int, starts: int) -> np.ndarray:
        clusters = min(clusters, len(np.unique(points, axis=0)))
        labels = self._labels("KMeans", points, n_clusters=clusters, n_init=starts, random_state=self.seed)
        return np.unique(labels, return_inverse=True)[1]

    def hdbscan(self, points: np.ndarray, smallest: int) -> np.ndarray:
        # scikit-learn warns unless it is told whether it may overwrite its input. cuML never does.
        options = {"copy": True} if self.name == "sklearn" else {}
        return self._labels("HDBSCAN", points, min_cluster_size=smallest, min_samples=min(smallest, 10), **options)

    def nearest(self, members: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance to its nearest member, and that member."""
        search = import_module(f"{self.name}.neighbors").NearestNeighbors(n_neighbors=1).fit(self._array(members))
        distances, places = search.kneighbors(self._array(points))
        return to_host(distances)[:, 0], to_host(places)[:, 0]


class Grouping(NamedTuple):
    labels: np.ndarray
    """From 0, or -1 for a stray."""
    silhouette: float

    @property
    def clusters(self) -> int:
        return int(self.labels.max()) + 1


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns of unit variance, with wild values pulled in and missing ones made typical."""
    typical = np.ma.median(np.ma.masked_invalid(values.astype(float)), axis=0).filled(0)
    values = np.where(np.isfinite(values), values, typical)
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    values = np.clip(values, low - (high - low) / 2, high + (high - low) / 2)
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-30)


def clustered_axes(values: np.ndarray, library: Library) -> np.ndarray:
    """[column, axis] along which standardised rows clump, strongest first.

    It cuts the rows into many small patches, takes the scatter inside them for the scatter of one emitter, and repeats.
    """
    count, width = values.shape
    if width == 1:
        return np.ones((1, 1))
    variances, axes = np.linalg.eigh(values.T @ values / count)
    # Marchenko and Pastur's edge: noise alone gives no larger variance.
    axes = axes[:, -max(1, np.sum(variances > (1 + np.sqrt(width / count)) ** 2)) :]
    shrinkage = min(1, 0.3 * width / count + 1e-3)
    for round_ in range(_ROUNDS):
        cuts = int(np.clip(count // _PATCH_ROWS + round_ % 2, 2, _MOST_PATCHES))
        patches = library.kmeans(values @ axes, cuts, 1)
        means = means_by(patches, values)[patches]
        within = (values - means).T @ (values - means) / count
        within = (1 - shrinkage) * within + np.diag(shrinkage * np.diag(within) + 1e-6)
        ratios, axes = eigh(means.T @ means / count, within)
        axes = (axes * np.sqrt(np.abs(ratios) / (np.abs(ratios) + 4)))[:, ::-1][:, :_MOST_DIMENSIONS]
    return axes


def judged(points: np.ndarray, labels: np.ndarray) -> Grouping:
    """The rows are in random order, so the first ones stand for all."""
    some = np.flatnonzero(labels >= 0)[:_JUDGED]
    can_judge = 1 < len(np.unique(labels[some])) < len(some)
    return Grouping(labels, float(silhouette_score(points[some], labels[some])) if can_judge else 0.0)


def by_density(points: np.ndarray, smallest: int, library: Library) -> Grouping:
    """HDBSCAN, whose thin fringes then join their nearest cluster and whose needless splits are undone."""
    labels = library.hdbscan(points, smallest) if len(points) >= 2 * smallest else np.zeros(len(points), np.intp)
    if labels.max() < 1:
        return Grouping(np.zeros(len(points), np.intp), 0.0)
    return judged(points, _merged(points, extended(points, labels, points, library)))


def extended(points: np.ndarray, labels: np.ndarray, others: np.ndarray, library: Library) -> np.ndarray:
    """The cluster of the nearest labelled point, for each of `others` that is not far from all."""
    members, labels = points[labels >= 0], labels[labels >= 0]
    squares = ((members - means_by(labels, members)[labels]) ** 2).sum(axis=1, keepdims=True)
    distances, nearest = library.nearest(members, others)
    reach = _STRAY * np.sqrt(means_by(labels, squares).max()) + 1e-3 * members.std()
    return np.where(distances <= reach, labels[nearest], -1)


def _merged(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Joins neighbouring clusters, the least parted first, until a clear valley parts every pair."""
    while labels.max() > 0:
        centres = means_by(labels[labels >= 0], points[labels >= 0])
        neighbours = np.argsort(squared_distances(centres, centres), axis=1)[:, :3]
        pairs = {
            (min(one, other), max(one, other)) for one, row in enumerate(neighbours) for other in row if one != other
        }
        depths = {}
        for one, other in sorted(pairs):
            line = centres[other] - centres[one]
            depths[one, other] = _valley(np.sort(points[labels == one] @ line), np.sort(points[labels == other] @ line))
        kept, gone = min(depths, key=depths.__getitem__)
        if depths[kept, gone] > _VALLEY:
            break
        labels = np.where(labels == gone, kept, labels - (labels > gone))
    return labels


def _valley(low: np.ndarray, high: np.ndarray) -> float:
    """The log likelihood ratio that two sorted samples are denser at their cores than somewhere between them."""
    between = np.sort(np.r_[low, high])
    between = between[(between >= np.median(low)) & (between <= np.median(high))]
    best = 0.0
    for step in 2 ** np.arange(int(np.log2(max(len(between) - 1, 1))) + (len(between) > 1)):
        width = (between[step:] - between[:-step]).max()
        best = max(best, min(_contrast(side, int(step) - 1, width) for side in (low, high)))
    return best


def _contrast(side: np.ndarray, thin: int, width: float) -> float:
    """Of the densest part of `side` against `thin` points in `width`, if both were Poisson."""
    best = 0.0
    for count in {len(side) // 2, len(side) * 9 // 10, len(side) - 1} - {0}:
        core = (side[count:] - side[:-count]).min() + 1e-9 * width + 1e-30
        counts, lengths = np.array([count, thin]), np.array([core, width + 1e-30])
        if count * width > thin * core * _LEAST_DIP:
            best = max(best, xlogy(counts, counts / lengths / (counts.sum() / lengths.sum())).sum())
    return best
