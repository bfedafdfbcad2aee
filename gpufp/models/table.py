"""Training rows, and statistics of each emitter's share of them."""

from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    """Emitters and recordings are numbered from 0."""

    values: np.ndarray
    emitters: np.ndarray
    groups: np.ndarray
    carriers: np.ndarray
    """Absolute, in double precision. NaN where the carrier is not used."""

    def rows(self, chosen: np.ndarray) -> "Table":
        return Table(*(column[chosen] for column in self))


def numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def visits_of(emitters: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A visit is one emitter in one recording. Gives each row's visit, and each visit's first row."""
    _, first, visits = np.unique(emitters * (groups.max() + 1) + groups, return_index=True, return_inverse=True)
    return visits, first


def means_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[key, column] means, for keys that take every value from 0 up."""
    counts = np.bincount(keys)
    sums = np.add.reduceat(values[np.argsort(keys, kind="stable")], np.cumsum(counts) - counts)
    return (sums.T / counts).T


def medians_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    parts = np.split(values[np.argsort(keys, kind="stable")], np.cumsum(np.bincount(keys))[:-1])
    return np.array([np.median(part, axis=0) for part in parts])


def quantiles_by(keys: np.ndarray, values: np.ndarray, *shares: float) -> np.ndarray:
    """[share, key] quantiles of one column."""
    counts, ordered = np.bincount(keys), values[np.lexsort((values, keys))]
    places = np.cumsum(counts) - counts + np.outer(shares, counts - 1)
    return np.interp(places, np.arange(len(ordered)), ordered)


def balance(emitters: np.ndarray) -> np.ndarray:
    """Row weights that sum to 1 and give each emitter the same say."""
    weights = 1 / np.bincount(emitters)[emitters]
    return weights / weights.sum()


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[point, other]."""
    return np.maximum((points**2).sum(axis=1)[:, None] - 2 * (points @ others.T) + (others**2).sum(axis=1), 0)
