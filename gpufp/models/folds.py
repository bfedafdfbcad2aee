"""Splits that keep each recording whole, wherever an emitter has more than one."""

from typing import NamedTuple

import numpy as np

NEVER_HELD_OUT = -1


class Folds(NamedTuple):
    of_row: np.ndarray
    """The fold in which each row is held out. An emitter's only row never is."""
    leaky: np.ndarray
    """For each emitter, whether one recording of it had to serve for both training and testing."""

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Row numbers to train on and to test on, for each fold that holds any."""
        folds = np.unique(self.of_row[self.of_row != NEVER_HELD_OUT])
        return [(np.flatnonzero(self.of_row != fold), np.flatnonzero(self.of_row == fold)) for fold in folds]


def make_folds(emitters: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator) -> Folds:
    """`emitters` and `groups` number each row's emitter and recording from 0. Every emitter trains in every fold."""
    of_row = _deal_groups(emitters, groups, count, rng)
    leaky = np.zeros(emitters.max() + 1, bool)
    for emitter, rows in enumerate(
        np.split(np.argsort(emitters, kind="stable"), np.cumsum(np.bincount(emitters))[:-1])
    ):
        if len(np.unique(of_row[rows])) == 1:
            leaky[emitter] = True
            of_row[rows] = rng.permutation(len(rows)) % count if len(rows) > 1 else NEVER_HELD_OUT
    return Folds(of_row, leaky)


def _deal_groups(emitters: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Largest first, each recording goes to the fold that so far has least of its emitters."""
    sizes, totals = np.bincount(groups), np.bincount(emitters)
    members = np.split(emitters[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
    shares = np.zeros((count, len(totals)))
    of_group = np.zeros(len(sizes), int)
    for group in np.lexsort((rng.random(len(sizes)), -sizes)):
        present, rows = np.unique(members[group], return_counts=True)
        of_group[group] = shares[:, present].sum(axis=1).argmin()
        shares[of_group[group], present] += rows / totals[present]
    return of_group[groups]


def at_most(limit: int, emitters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ascending numbers of a random `limit` rows of each emitter, or of all that it has."""
    shuffled = rng.permutation(len(emitters))
    order = shuffled[np.argsort(emitters[shuffled], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(emitters[order], emitters[order])
    return np.sort(order[rank < limit])
