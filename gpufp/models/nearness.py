"""Scores for each emitter from a burst's distance to its centre and to its stored bursts."""

from dataclasses import dataclass

import numpy as np

from gpufp.device import CPU, Array, Backend
from gpufp.models.discriminant import Discriminant, Scatter

_BANDWIDTH = 0.5
"""Of the kernel around each stored burst, in units of an emitter's scatter."""
_MOST_EXEMPLARS = 4096
_EXEMPLARS_EACH = (8, 256)
_TOUCHING = 1e-8
_ABSENT = -1e30


def squared_distances(points: Array, others: Array) -> Array:
    """[point, other]. Double precision, because coordinates can be thousands of times the distances that matter."""
    return (points**2).sum(axis=1)[:, None] - 2 * (points @ others.T) + (others**2).sum(axis=1)


@dataclass(frozen=True)
class Nearness:
    """An emitter that warms up leaves a trail, not a ball. Its stored bursts put the border midway between trails."""

    space: Discriminant
    exemplars: np.ndarray
    """[emitter, burst, coordinate]."""
    log_shares: np.ndarray
    """[emitter, burst]: each exemplar's weight, which is none where an emitter has run out."""

    @classmethod
    def fit(cls, scatter: Scatter, columns: np.ndarray) -> "Nearness":
        space = Discriminant.fit(scatter, columns)
        points = scatter.rows[:, columns] @ space.axes[:, : space.rank]
        counts = np.bincount(scatter.emitters)
        counts = np.minimum(counts, np.clip(_MOST_EXEMPLARS // len(counts), *_EXEMPLARS_EACH))
        exemplars = np.zeros((len(counts), counts.max(), space.rank))
        log_shares = np.full(exemplars.shape[:2], _ABSENT)
        for emitter, count in enumerate(counts):
            own = points[scatter.emitters == emitter]
            exemplars[emitter, :count] = own[np.arange(count) * len(own) // count]
            log_shares[emitter, :count] = -np.log(count)
        return cls(space, exemplars, log_shares)

    def locate(self, scaled: Array, backend: Backend = CPU) -> Array:
        return scaled @ backend.asarray(self.space.axes)

    def terms(self, points: Array, backend: Backend = CPU) -> Array:
        """[row, emitter, 3] scores: of a ball at the centre, a small one at each stored burst, and the nearest such.

        The last has no scale, so it still works where an emitter is several tight clumps, as on several channels.
        """
        xp, rank = backend.xp, self.space.rank
        points = points[:, :rank]
        ball = -0.5 * squared_distances(points, backend.asarray(self.space.centres[:, :rank]))

        exemplars = self.exemplars.reshape(-1, rank) / _BANDWIDTH
        constants = self.log_shares.ravel() - 0.5 * (exemplars**2).sum(axis=1)
        # A row's own square is the same for every emitter, so it is left out.
        exponents = (points / _BANDWIDTH) @ backend.asarray(exemplars.T)
        exponents += backend.asarray(constants)
        exponents = exponents.reshape(len(points), *self.log_shares.shape)
        peak = exponents.max(axis=2, keepdims=True)
        exponents -= peak
        trail = peak[..., 0] + xp.log(xp.exp(xp.maximum(exponents.astype(np.float32), -60)).sum(axis=2))

        own = (points**2).sum(axis=1, keepdims=True) / _BANDWIDTH**2
        nearest = own - 2 * (peak[..., 0] - backend.asarray(self.log_shares[:, 0]))
        terms = xp.stack([ball, trail, -xp.log(xp.maximum(nearest, 0) + _TOUCHING)], axis=2)
        return terms - terms.max(axis=1, keepdims=True)

    def distances(self, points: Array, emitters: Array, backend: Backend = CPU) -> Array:
        """From each row's emitter, along the directions in which a stranger is likely to differ."""
        gaps = (points - backend.asarray(self.space.centres)[emitters]) @ backend.asarray(self.space.contrasts)
        return backend.xp.sqrt((gaps**2).sum(axis=1))
