"""Groups strangers' bursts as they come, by enrolling each newcomer in the model that refused it."""

from dataclasses import replace

import numpy as np

from gpufp.models.carriers import Carriers
from gpufp.models.plda import Plda
from gpufp.models.posterior import known_odds, likelihoods

MOST_NEWCOMERS = 1000
"""Of one kind. After that, the one with the fewest bursts gives up its place, and its number is not used again."""
_MOST_AT_ONCE = 64
_MEMORY = 200
"""Bursts in a newcomer's mean, which so follows a slow drift."""
_JOINS = 20.0
"""The odds at which a burst joins a newcomer. Two groups of one emitter are easier to mend than one group of two."""
_NUMBER, _BURSTS, _CARRIER = range(3)


def group_newcomers(
    known: np.ndarray, rows: np.ndarray, noise: np.ndarray, carriers: Carriers, plda: Plda, next_number: int
) -> tuple[np.ndarray, np.ndarray]:
    """The newcomers afterwards, and each row's number, or -1 where too many came at once.

    `rows` holds a carrier and a point. `known` holds a number, a count of bursts, and the mean of such rows.
    """

    def odds(some: np.ndarray, means: np.ndarray) -> np.ndarray:
        enrolled = replace(plda, centres=means[:, 1:])
        features = likelihoods(enrolled.evidence(rows[some, 1:], noise[some]))
        return known_odds(features, carriers.like(means[:, 0]).ratios(rows[some, :1]), plda.population) / _JOINS

    places, everyone = np.full(len(rows), -1), np.arange(len(rows))
    if len(known):
        found = odds(everyone, known[:, _CARRIER:])
        places = np.where(found.max(axis=1) > 1, found.argmax(axis=1), -1)
    added: list[np.ndarray] = []
    while len(left := np.flatnonzero(places < 0)) and len(added) < _MOST_AT_ONCE:
        members = left[:1]
        for _ in range(3):
            members = np.union1d(left[:1], left[odds(left, rows[members].mean(axis=0)[None])[:, 0] > 1])
        places[members] = len(known) + len(added)
        added.append(np.r_[next_number + len(added), 0, rows[members].mean(axis=0)])
    known = np.vstack([known, *added])

    placed, sums = places >= 0, np.zeros((len(known), rows.shape[1]))
    np.add.at(sums, places[placed], rows[placed] - known[places[placed], _CARRIER:])
    counts = np.bincount(places[placed], minlength=len(known))
    known[:, _CARRIER:] += sums / np.maximum(np.minimum(known[:, _BURSTS], _MEMORY) + counts, 1)[:, None]
    known[:, _BURSTS] += counts
    kept = np.sort(np.lexsort((-known[:, _NUMBER], -known[:, _BURSTS], counts == 0))[:MOST_NEWCOMERS])
    return known[kept], np.where(placed, known[places, _NUMBER], -1).astype(int)
