"""Groups rows of features without labels, by cuML on a GPU that has it and by scikit-learn elsewhere."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import xlogy
from sklearn.metrics import silhouette_score
from threadpoolctl import threadpool_limits

from gpufp.device import Array, Backend, openmp_threads, to_host
from gpufp.errors import DeviceError
from gpufp.models.table import means_by, numbered, squared_distances

_ROUNDS, _NEIGHBOURS, _OWN_NEIGHBOURS = 4, 3, 0.9
_SHORT_RECORDING = 6
_TELLING = 4.0
"""An axis counts half where emitters vary by this many times the variance of their own bursts."""
_LEAST_VARIANCE = 1e-6
_MOST_DIMENSIONS = 16
_CLEAR, _CLEAR_ON_A_LINE, _OVERFIT = 0.33, 0.56, 0.15
"""Silhouettes that one cloud does not reach, and what more it takes if features outnumber bursts."""
_REASSIGNMENTS = 2
_JUDGED = 1500
_VALLEY, _CHANCES, _LEAST_DIP = 2.0, 1.3, 3.0
"""What parts two emitters: nats of evidence, more for each chance of a gap, and a fall in density."""
_PARTED, _ALIKE = 4.0, 0.1
"""Or their centres lie so many times their own scatter apart, and such a share of the spread of all."""
_DRIFT = 0.04
"""Of the spread of all: on a single axis, such as the carrier, one emitter may leave a gap this wide."""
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
        # Among many emitters the finest clusters are the right ones. What is cut too fine is joined again.
        method = "leaf" if points.shape[1] > 1 else "eom"
        return self._labels(
            "HDBSCAN",
            points,
            min_cluster_size=smallest,
            min_samples=min(smallest, 3),
            cluster_selection_method=method,
            **options,
        )

    def nearest(self, members: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """[point, count] distances to the nearest members, and those members."""
        search = import_module(f"{self.name}.neighbors").NearestNeighbors(n_neighbors=count).fit(self._array(members))
        with threadpool_limits(openmp_threads(), "openmp"):
            distances, places = search.kneighbors(self._array(points))
        return to_host(distances), to_host(places)


class Grouping(NamedTuple):
    labels: np.ndarray
    """From 0, or -1 for a stray."""
    silhouette: float

    @property
    def clusters(self) -> int:
        return int(self.labels.max()) + 1

    def clarity(self, features: int) -> float:
        """By how much the silhouette passes what one cloud gives when it is cut up."""
        return self.silhouette - (
            _CLEAR_ON_A_LINE if features == 1 else _CLEAR + _OVERFIT * min(features / len(self.labels), 1)
        )


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns of unit variance, with wild values pulled in and missing ones made typical."""
    typical = np.ma.median(np.ma.masked_invalid(values.astype(float)), axis=0).filled(0)
    values = np.where(np.isfinite(values), values, typical)
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    values = np.clip(values, low - (high - low) / 2, high + (high - low) / 2)
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-30)


def clustered_axes(values: np.ndarray, recordings: np.ndarray, library: Library) -> np.ndarray:
    """[column, axis] along which standardised rows clump, strongest first. A unit is about one emitter's scatter.

    Near neighbours are likely to be one emitter's, so their differences stand in for PLDA's variance within emitters.
    """
    count, width = values.shape
    total, axes = values.T @ values / count, np.eye(width)
    # Repeats in one short recording are more alike than an emitter's bursts are.
    is_short = np.bincount(recordings)[recordings] <= _SHORT_RECORDING
    shrinkage = min(1, 0.3 * width / count + 1e-3)
    for _ in range(_ROUNDS):
        neighbours = library.nearest(values @ axes, values @ axes, min(_NEIGHBOURS + _SHORT_RECORDING, count))[1][:, 1:]
        is_repeat = (recordings[neighbours] == recordings[:, None]) & is_short[:, None]
        neighbours = np.take_along_axis(neighbours, np.argsort(is_repeat, kind="stable")[:, :_NEIGHBOURS], axis=1)
        gaps = (values[:, None] - values[neighbours]).reshape(-1, width)
        lengths = np.linalg.norm(gaps @ axes, axis=1)
        # A stray, or an emitter of few bursts, has neighbours that are not its own.
        gaps = gaps[lengths <= np.quantile(lengths, _OWN_NEIGHBOURS)]
        within = gaps.T @ gaps / (2 * len(gaps))
        within = (1 - shrinkage) * within + np.diag(shrinkage * np.diag(within) + _LEAST_VARIANCE)
        ratios, axes = (part[..., ::-1][..., :_MOST_DIMENSIONS] for part in eigh(total, within))
        between = np.maximum(ratios - 1, 1e-3)
        axes = axes * np.sqrt(between / (between + _TELLING))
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
    labels = extended(points, labels, points, library)
    for _ in range(_REASSIGNMENTS * (points.shape[1] > 1)):
        some = labels >= 0
        labels[some] = numbered(library.nearest(means_by(labels[some], points[some]), points[some], 1)[1][:, 0])
    return judged(points, _merged(points, labels))


def extended(points: np.ndarray, labels: np.ndarray, others: np.ndarray, library: Library) -> np.ndarray:
    """The cluster of the nearest labelled point, for each of `others` that is not far from all."""
    members, labels = points[labels >= 0], labels[labels >= 0]
    squares = ((members - means_by(labels, members)[labels]) ** 2).sum(axis=1, keepdims=True)
    distances, nearest = (each[:, 0] for each in library.nearest(members, others, 1))
    reach = _STRAY * np.sqrt(means_by(labels, squares).max()) + 1e-3 * members.std()
    return np.where(distances <= reach, labels[nearest], -1)


def _merged(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Joins neighbouring clusters, the least parted first, until a clear valley parts every pair."""

    @cache
    def parting(one: frozenset[int], other: frozenset[int]) -> float:
        low, high = (points[np.isin(labels, list(each))] for each in (one, other))
        line = high.mean(axis=0) - low.mean(axis=0)
        valley = _valley(np.sort(low @ line), np.sort(high @ line)) - _VALLEY - _CHANCES * np.log(len(low) + len(high))
        if points.shape[1] == 1:
            gap = max(high.min() - low.max(), low.min() - high.max())
            return valley if gap > _DRIFT * spread else -np.inf
        if line @ line < (_ALIKE * spread) ** 2:
            return valley
        # Few bursts cannot show a valley, but many axes show how far one emitter's scatter reaches.
        by_chance = np.trace(within) * (1 / len(low) + 1 / len(high))
        scatter = max(line @ within @ line, (np.var(low @ line) + np.var(high @ line)) / 2) / (line @ line + 1e-30)
        return max(valley, (line @ line - by_chance) / (scatter + 1e-30) - _PARTED**2)

    sizes, means = np.bincount(labels[labels >= 0]), means_by(labels[labels >= 0], points[labels >= 0])
    deviations = points[labels >= 0] - means[labels[labels >= 0]]
    within = deviations.T @ deviations / max(len(deviations) - len(means), 1)
    spread = np.sqrt(points.var(axis=0).sum())
    clusters = [frozenset([label]) for label in range(len(sizes))]
    while len(clusters) > 1:
        centres = np.array([np.average(means[list(each)], 0, sizes[list(each)]) for each in clusters])
        neighbours = np.argsort(squared_distances(centres, centres), axis=1)[:, :3]
        pairs = {
            (min(one, other), max(one, other)) for one, row in enumerate(neighbours) for other in row if one != other
        }
        free = set(range(len(clusters)))
        joined = []
        for depth, one, other in sorted((parting(clusters[a], clusters[b]), a, b) for a, b in pairs):
            if depth < 0 and {one, other} <= free:
                free -= {one, other}
                joined.append(clusters[one] | clusters[other])
        if not joined:
            break
        clusters = joined + [clusters[each] for each in sorted(free)]
    numbers = np.full(len(sizes) + 1, -1)
    for number, members in enumerate(clusters):
        numbers[list(members)] = number
    return numbers[labels]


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
