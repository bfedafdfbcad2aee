"""Every feature but the carrier, by probabilistic linear discriminant analysis with heavy tails.

A burst is its emitter's centre, plus a term for the recording, plus noise that grows as the SNR falls. A stranger's
centre is drawn from the spread between the known ones. The axes make all three independent.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpufp.device import Array, Backend, Kernel
from gpufp.models.table import means_by, medians_by, visits_of

MOST_AXES = 32
"""A warp has a lane for each."""
FREEDOM = 5.0
"""Of Student's distribution."""
_SPARE_AXES, _LEAST_SPARE, _SPARE_SPREAD = 8, 0.5, 9.0
"""Axes along which no known emitters differ but a stranger may, and the variance that is expected there."""
_SPARE_IN_ALL = 2.0, 8.0
"""Their total, over the weakest known axis. Only several recordings show that a difference there is no channel's."""
_UNSEEN, _UNSEEN_SCATTER = 0.08, 1.0
"""What a new recording adds beyond what training shows: shares of the variance between emitters, and within one."""
_UNSEEN_IN_SEVERAL = 0.7
"""The share of those that is left when training has several recordings of each emitter."""
_MOST_UNSEEN = 7.0
"""Emitters of different makes differ without limit, but drift no more for that."""
_MOST_VOLUMES = 5.5, 9.0
"""Twice the log of the room that strangers have, over one emitter's. Those of one make crowd round the known ones.

It runs from the first to the second as more of a recording's term is unseen."""
_OUTLIER, _OUTLYING_ROW = 10.0, 2.0
"""The most that one deviation, and the root mean square of a row's, count for. So a bad burst spoils nothing."""
_WILDEST = 1e4
_MOST_NOISE = 1e3
_LEAST_SCATTER = 1e-3
"""Of the spread between emitters. No real emitter repeats itself better, whatever a few clean bursts suggest."""
_LEAST_SHRINKAGE = 1e-3
_NORMAL_90 = 1.6449
_SCORE = Kernel("plda", "plda_score")
_WARPS = 4


def noise_factors(snr_db: np.ndarray, typical_db: float) -> np.ndarray:
    """How many times the noise of training each row has. A stronger burst is not trusted to be any steadier."""
    return np.fmin(np.fmax(10 ** ((typical_db - snr_db) / 10), 1), _MOST_NOISE)


def scaling(values: np.ndarray, emitters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's typical value, and the reciprocal of its scatter within an emitter."""
    known = np.isfinite(values)
    centre = np.ma.median(np.ma.masked_array(values, ~known), axis=0).filled(0).astype(float)
    values = np.where(known, values, centre)
    medians = medians_by(emitters, values)
    deviations = np.abs(values - medians[emitters])
    scatter = np.quantile(deviations, 0.9, axis=0) / _NORMAL_90
    scatter = np.maximum(np.where(scatter > 0, scatter, deviations.std(axis=0)), _LEAST_SCATTER * medians.std(axis=0))
    return centre, 1 / np.where(scatter > 1e-30, scatter, 1)


def scaled(values: np.ndarray, centre: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """A missing value becomes the typical one."""
    return np.where(np.isfinite(values), np.clip((values - centre) * gain, -_WILDEST, _WILDEST), 0)


class Scatter(NamedTuple):
    """What a fit needs to know of scaled rows. Any choice of columns can be fitted from one of these."""

    means: np.ndarray
    """[emitter, column], drawn together as far as chance explains their differences."""
    centre: np.ndarray
    within: np.ndarray
    """The covariance about an emitter's mean: of recordings and noise together."""
    of_recordings: np.ndarray
    doubt: np.ndarray
    """The variance of each entry of `within`."""

    @classmethod
    def of(cls, rows: np.ndarray, emitters: np.ndarray, groups: np.ndarray, noise: np.ndarray) -> "Scatter":
        medians, sizes = medians_by(emitters, rows)[emitters], np.sqrt(noise)[:, None]
        pulled_in = medians + np.clip(rows - medians, -_OUTLIER * sizes, _OUTLIER * sizes)
        means = means_by(emitters, pulled_in / sizes**2) / means_by(emitters, 1 / sizes**2)
        deviations = np.clip((rows - means[emitters]) / sizes, -_OUTLIER, _OUTLIER)
        # A wild row is shortened whole, so that it still shows in which directions such rows go.
        deviations /= np.maximum(
            np.sqrt((deviations**2).sum(axis=1, keepdims=True) / max(rows.shape[1], 1)) / _OUTLYING_ROW, 1
        )
        freedom = max(len(rows) - len(means), 1)
        # One imagined row of unit scatter stands in where there are hardly any real ones.
        within = (deviations.T @ deviations + np.eye(rows.shape[1])) / (freedom + 1)
        squares = deviations**2
        doubt = np.maximum(squares.T @ squares / freedom - within**2, (1 + within**2) / freedom) / freedom

        visits, first = visits_of(emitters, groups)
        by_chance, of_recordings = np.diag(within) * np.mean(1 / np.bincount(emitters)), np.zeros_like(within)
        if len(means) < len(first) < len(rows):
            of_visits = means_by(visits, deviations)
            repeats = deviations - of_visits[visits]
            of_recordings = within - repeats.T @ repeats / (len(rows) - len(first))
            # A feature that follows the channel counts once for each recording.
            among = (of_visits**2).sum(axis=0) / (len(first) - len(means))
            by_chance = np.maximum(by_chance, among * np.mean(1 / np.bincount(emitters[first])))
        centre = means.mean(axis=0)
        spread = ((means - centre) ** 2).sum(axis=0) / max(len(means) - 1, 1)
        trust = np.clip(1 - by_chance / np.maximum(spread, 1e-12), 1e-3, 1)
        return cls(trust * (means - centre), centre, within, of_recordings, doubt)


@dataclass(frozen=True, eq=False)
class Plda:
    axes: np.ndarray
    """[column, axis]. One unit along an axis is the scatter of an emitter's own bursts."""
    origin: np.ndarray
    centres: np.ndarray
    """[emitter, axis]."""
    between: np.ndarray
    """The variance of emitters' centres along each axis."""
    noise: np.ndarray
    """The share of each axis's scatter that is noise. The rest is the recording's."""
    spread: float
    """The variance of held-out bursts, over the one that the axes promise."""
    population: int
    """How many emitters `between` rests on."""
    unseen: float = 1.0
    """How much of a new recording's term training could not show."""

    @classmethod
    def unused(cls, emitters: int) -> "Plda":
        none = np.zeros(0)
        return cls(np.zeros((0, 0)), none, np.zeros((emitters, 0)), none, none, 1.0, emitters)

    @classmethod
    def fit(cls, scatter: Scatter, columns: np.ndarray, *, has_recordings: bool) -> "Plda":
        emitters, square = len(scatter.means), np.ix_(columns, columns)
        if not len(columns):
            return cls.unused(emitters)
        sizes, turn = np.linalg.eigh(_shrunk(scatter.within[square], scatter.doubt[square]))
        # The symmetric root keeps each whitened column as near as can be to its own feature.
        whitening, means = turn / np.sqrt(sizes) @ turn.T, scatter.means[:, columns]
        among = (means @ whitening).T @ (means @ whitening) / max(emitters - 1, 1)
        between, turn = (part[..., ::-1] for part in np.linalg.eigh(among))
        rank = min(emitters - 1, len(columns), MOST_AXES)
        axes, others = np.split(turn, [rank], axis=1)

        # A few emitters span few directions, so each feature that varies among them may also vary on its own.
        variances = np.diag(among) if emitters > 1 else np.full(len(columns), _SPARE_SPREAD)
        spare, turn = (part[..., ::-1] for part in np.linalg.eigh(others.T * variances @ others))
        if rank:
            spare = spare * min(1, _SPARE_IN_ALL[has_recordings] * between[rank - 1] / (spare.sum() + 1e-12))
        kept = min(np.sum(spare > _LEAST_SPARE), _SPARE_AXES, MOST_AXES - rank)
        axes = whitening @ np.c_[axes, others @ turn[:, :kept]]
        between = np.r_[np.maximum(between[:rank], 0), np.minimum(spare[:kept], _SPARE_SPREAD)]
        noise = np.clip(1 - (axes * (scatter.of_recordings[square] @ axes)).sum(axis=0), 0.05, 1)
        return cls(axes, scatter.centre[columns] @ axes, means @ axes, between, noise, 1.0, emitters)

    def locate(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.axes - self.origin

    def shrunk(self, chance: float) -> "Plda":
        """Given the variance between centres that fitting finds where there is none."""
        kept = self.between / (self.between + chance + 1e-12)
        return replace(self, centres=self.centres * kept, between=self.between * kept**2)

    def misfits(self, points: np.ndarray, emitters: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Each point's mean square distance from its emitter's centre, which should be near 1."""
        squares = (points - self.centres[emitters]) ** 2 / (1 + self.noise * (noise[:, None] - 1))
        return squares.sum(axis=1) / max(points.shape[1], 1)

    def calibrated(self, misfits: np.ndarray, rows: int, *, has_recordings: bool) -> "Plda":
        """From held-out bursts' misfits, whose median is compared with that of a chi-square.

        Many columns fitted to few `rows` also magnify whatever those rows did not show.
        """
        unseen = _UNSEEN_IN_SEVERAL if has_recordings else 1.0
        doubt = 1 + min(len(self.axes) / rows, 2)
        return replace(
            self,
            unseen=unseen,
            spread=doubt * max(float(np.median(misfits)) / (1 - 2 / (9 * max(len(self.noise), 1))) ** 3, 0.25),
        )

    def variances(self, noise: np.ndarray) -> np.ndarray:
        """[row, axis] about an emitter's centre."""
        unseen = self.unseen / (1 / (_UNSEEN * self.between + 1e-12) + 1 / _MOST_UNSEEN)
        return self.spread * (1 + self.unseen * _UNSEEN_SCATTER + self.noise * (noise[:, None] - 1)) + unseen

    @property
    def strangers(self) -> np.ndarray:
        """The variance of a stranger's centre. Few emitters leave its mean and spread in doubt."""
        return self.between * (1 + 2 / self.population)

    @property
    def most_volume(self) -> float:
        return float(np.interp(self.unseen, (0, 1), _MOST_VOLUMES))

    def evidence(self, points: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """[row, emitter]: the log of how much likelier each point is from the emitter than from a stranger."""
        variances = self.variances(noise)
        weighed, wide = points / variances, variances + self.strangers
        squares = (weighed * points).sum(axis=1)[:, None] - 2 * weighed @ self.centres.T
        squares += (1 / variances) @ (self.centres**2).T
        own = np.log1p(np.maximum(squares, 0) / FREEDOM)
        stranger = np.log1p((points**2 / wide).sum(axis=1) / FREEDOM)
        volume = np.minimum(np.log(wide / variances).sum(axis=1), self.most_volume)
        return (volume[:, None] + (FREEDOM + points.shape[1]) * (stranger[:, None] - own)) / 2


def _shrunk(covariance: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Schäfer and Strimmer's estimate: correlations shrink by the share of them that is sampling noise."""
    variances = np.diag(covariance)
    weights = (1 - np.eye(len(variances))) / np.outer(variances, variances)
    share = (doubt * weights).sum() / max((covariance**2 * weights).sum(), 1e-12)
    share = np.clip(share, _LEAST_SHRINKAGE, 1)
    return (1 - share) * covariance + share * np.diag(variances)


@dataclass(frozen=True, eq=False)
class Projection:
    """A `Plda` on rows as the feature families give them."""

    plda: Plda
    columns: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    snr_column: int
    """-1 for none."""
    typical_db: float

    def score(self, values: Array, backend: Backend) -> Array:
        """float32 [row, 1 + axes + emitters]: noise factor, point, and evidence, which is NaN for a blank row."""
        plda, rows = self.plda, len(values)
        emitters, axes = plda.centres.shape
        if backend.has_kernels:
            scores = backend.xp.empty((rows, 1 + axes + emitters), np.float32)
            columns = backend.constant(Projection._columns, self)
            sizes = rows, values.shape[1], len(self.columns), axes, emitters, self.snr_column
            numbers = float(self.typical_db), _MOST_NOISE, _WILDEST, plda.most_volume, FREEDOM
            arrays = backend.asarray(values, np.float32), columns, backend.constant(Projection._packed, self)
            backend.launch(_SCORE, -(-rows // _WARPS), 32 * _WARPS, *arrays, *sizes, *numbers, scores)
            return scores
        noise = noise_factors(values[:, self.snr_column], self.typical_db) if self.snr_column >= 0 else np.ones(rows)
        used = values[:, self.columns]
        points = plda.locate(scaled(used, self.centre, self.gain))
        evidence = np.where(np.isfinite(used).any(axis=1)[:, None], plda.evidence(points, noise), np.nan)
        return np.concatenate([noise[:, None], points, evidence], axis=1, dtype=np.float32)

    def check(self, width: int) -> None:
        """The kernel trusts these sizes, so a stored model must show that they fit."""
        plda, used = self.plda, len(self.columns)
        emitters, axes = plda.centres.shape
        shapes = [part.shape for part in (self.centre, self.gain, plda.origin, plda.between, plda.noise)]
        if shapes != [(used,)] * 2 + [(axes,)] * 3 or plda.axes.shape != (used, axes):
            raise ValueError("its arrays do not fit each other")
        if plda.population != emitters:
            raise ValueError("its count of emitters is not that of their centres")
        if axes > MOST_AXES or not -1 <= self.snr_column < width or not np.isin(self.columns, range(width)).all():
            raise ValueError("it scores columns that it lacks")
        if not np.isfinite(self._packed()).all():
            raise ValueError("some of its numbers are not finite")

    def _columns(self) -> np.ndarray:
        return np.r_[self.columns, 0].astype(np.int32)

    def _packed(self) -> np.ndarray:
        """In the order that the kernel reads."""
        plda = self.plda
        steady, noisy = plda.variances(np.array([0.0, 1.0]))
        parts = self.centre, self.gain, plda.axes, plda.origin, steady, noisy - steady, plda.strangers
        return np.concatenate([np.ravel(part) for part in (*parts, plda.centres.T)], dtype=np.float32)
