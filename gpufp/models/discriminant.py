"""A space in which one unit is the scatter of an emitter's own bursts, and the axes are those that part emitters."""

from dataclasses import dataclass

import numpy as np

from gpufp.device import Array, Backend

_OUTLIER = 4.0
"""Deviations beyond this many of a feature's own count as this many, so one misaligned burst spoils nothing."""
_LEAST_SCATTER = 1e-3
"""Of the spread between emitters. No real emitter repeats itself better, whatever a few clean bursts suggest."""
_LEAST_SHRINKAGE = 1e-3
_INVERTED = 2.0
"""The usual shrinkage suits the covariance itself. Its inverse magnifies the noise, and needs more."""
_TELLING, _LEAST_SHARE = 4.0, 0.01
"""A direction counts half toward novelty where emitters vary by this many times the variance of their own bursts."""
_NORMAL_90 = 1.6449


def means_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[key, column] means, for keys that take every value from 0 up."""
    counts = np.bincount(keys)
    sums = np.add.reduceat(values[np.argsort(keys, kind="stable")], np.cumsum(counts) - counts)
    return sums / counts[:, None]


@dataclass(frozen=True)
class Scaler:
    """Gives each feature unit scatter within an emitter. A missing value becomes the typical one."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, emitters: np.ndarray) -> "Scaler":
        known = np.isfinite(values)
        centre = np.nanmedian(np.where(known | ~known.any(axis=0), np.where(known, values, 0), np.nan), axis=0)
        values = np.where(known, values, centre)
        medians = _medians(values, emitters)
        deviations = np.abs(values - medians[emitters])
        scatter = np.quantile(deviations, 0.9, axis=0) / _NORMAL_90
        scatter = np.where(scatter > 0, scatter, deviations.std(axis=0))
        scale = np.maximum(scatter, _LEAST_SCATTER * medians.std(axis=0))
        return cls(centre, np.where(scale > 0, scale, 1))

    def __call__(self, values: Array, backend: Backend) -> Array:
        scaled = (values - backend.asarray(self.centre)) / backend.asarray(self.scale)
        return backend.xp.where(backend.xp.isfinite(scaled), scaled, 0)

    def select(self, columns: np.ndarray) -> "Scaler":
        return Scaler(self.centre[columns], self.scale[columns])


def _medians(values: np.ndarray, emitters: np.ndarray) -> np.ndarray:
    return np.array([np.median(values[emitters == emitter], axis=0) for emitter in range(emitters.max() + 1)])


@dataclass(frozen=True)
class Scatter:
    """What a discriminant needs to know of scaled rows. Any choice of columns can be fitted from one of these."""

    rows: np.ndarray
    """With outliers pulled in."""
    emitters: np.ndarray
    means: np.ndarray
    """[emitter, column], drawn together as far as chance explains their differences."""
    covariance: np.ndarray
    covariance_noise: np.ndarray
    """The variance of each entry of `covariance`."""

    @classmethod
    def of(cls, scaled: np.ndarray, emitters: np.ndarray, groups: np.ndarray) -> "Scatter":
        medians = _medians(scaled, emitters)[emitters]
        rows = medians + np.clip(scaled - medians, -_OUTLIER, _OUTLIER)
        means = means_by(emitters, rows)
        deviations = rows - means[emitters]
        freedom = len(rows) - len(means)
        # One imagined row of unit scatter stands in where there are hardly any real ones.
        covariance = (deviations.T @ deviations + np.eye(rows.shape[1])) / (freedom + 1)
        squares = deviations**2
        noise = np.maximum(squares.T @ squares / max(freedom, 1) - covariance**2, 0) / max(freedom, 1)

        centre = means.mean(axis=0)
        spread = np.maximum(means.var(axis=0, ddof=1), 1e-12)
        by_chance = _variance_of_means(deviations, np.diag(covariance), emitters, groups)
        trust = np.clip(1 - by_chance / spread, 1e-3, 1)
        return cls(rows, emitters, centre + trust * (means - centre), covariance, noise)


def _variance_of_means(
    deviations: np.ndarray, variances: np.ndarray, emitters: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """How far chance moves an emitter's mean. A feature that follows the channel counts once for each recording."""
    among_bursts = variances * np.mean(1 / np.bincount(emitters))
    _, first, visits = np.unique(groups * (emitters.max() + 1) + emitters, return_index=True, return_inverse=True)
    recordings = np.bincount(emitters[first])
    freedom = (recordings - 1).sum()
    if not freedom:
        return among_bursts
    among_recordings = (means_by(visits, deviations) ** 2).sum(axis=0) / freedom
    return np.maximum(among_bursts, among_recordings * np.mean(1 / recordings))


@dataclass(frozen=True)
class Discriminant:
    """Whitens scaled rows, and turns them so that the first `rank` coordinates hold all that parts the emitters."""

    axes: np.ndarray
    """[column, coordinate]."""
    centres: np.ndarray
    """[emitter, coordinate]."""
    contrasts: np.ndarray
    """[coordinate, direction], each as long as emitters are likely to differ along it, known or not. At most 1."""

    @classmethod
    def fit(cls, scatter: Scatter, columns: np.ndarray) -> "Discriminant":
        square = np.ix_(columns, columns)
        covariance = _shrunk(scatter.covariance[square], scatter.covariance_noise[square])
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        means = scatter.means[:, columns] @ whitening
        turn = np.linalg.svd(means - means.mean(axis=0), full_matrices=len(means) < len(columns))[2].T
        axes = whitening @ turn

        # A few emitters span few directions, so each feature that varies among them may also vary on its own.
        among = np.atleast_2d(np.cov(scatter.means[:, columns], rowvar=False))
        spreads, directions = np.linalg.eigh(axes.T @ (among + np.diag(np.diag(among))) @ axes / 2)
        shares = np.maximum(spreads / (spreads + _TELLING), _LEAST_SHARE)
        return cls(axes, means @ turn, directions * np.sqrt(shares / shares.max()))

    @property
    def freedom(self) -> float:
        """How many equal directions the contrasts amount to."""
        shares = (self.contrasts**2).sum(axis=0)
        return float(shares.sum() ** 2 / (shares**2).sum())

    @property
    def rank(self) -> int:
        return min(len(self.centres) - 1, self.axes.shape[1])

    def importances(self) -> np.ndarray:
        """Each column's share of the distances between the emitters."""
        centred = self.centres - self.centres.mean(axis=0)
        means = np.linalg.solve(self.axes.T, centred.T)
        shares = np.maximum((means * (self.axes @ centred.T)).sum(axis=1), 0) + 1e-30
        return shares / shares.sum()


def _shrunk(covariance: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Schäfer and Strimmer's estimate: correlations shrink by the share of them that is sampling noise."""
    variances = np.diag(covariance)
    weights = (1 - np.eye(len(variances))) / np.outer(variances, variances)
    share = (noise * weights).sum() / max((covariance**2 * weights).sum(), 1e-12)
    share = np.clip(_INVERTED * share, _LEAST_SHRINKAGE, 1)
    return (1 - share) * covariance + share * np.diag(variances)
