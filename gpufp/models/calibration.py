"""Turns scores into probabilities, and distances into novelty, by what happened to held-out bursts."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from gpufp.device import Array

_WORST_MARGIN = 200.0
"""Scores further below the best than this count as this far, so one wild burst cannot flatten all the others."""
_WORST_LOSS = 7.0
_STEPS = 40
_RARE = 0.004
"""The share of an emitter's own bursts that may pass for a stranger's."""
_MEASURED_TAIL, _MEASURED_LEAKY_TAIL = 0.08, 0.03
"""The tail from which that is extrapolated. Among several recordings it must look past a whole bad one."""
_DRIFT, _UNSEEN_DRIFT = 1.5, 2.5
"""How far an emitter may move after training, in units of its scatter. One recording shows less of it than several."""


def softmax(logits: Array, xp: Any = np) -> Array:
    shares = xp.exp(logits - logits.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def balance(emitters: np.ndarray) -> np.ndarray:
    """Row weights that sum to 1 and give each emitter the same say."""
    weights = 1 / np.bincount(emitters)[emitters]
    return weights / weights.sum()


def row_losses(probabilities: np.ndarray, emitters: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities[np.arange(len(emitters)), emitters], np.exp(-_WORST_LOSS)))


def fit_weights(terms: np.ndarray, emitters: np.ndarray) -> np.ndarray:
    """Positive weights for [row, emitter, term] scores whose weighted sum best predicts `emitters`.

    The loss allows that one burst in the set may be anyone's, so a clean set does not bring unlimited confidence.
    """
    from scipy.optimize import minimize

    terms = np.maximum(terms, -_WORST_MARGIN)
    rows, weights = np.arange(len(terms)), balance(emitters)
    doubt = 1 / (len(terms) + 2)

    def loss_and_slope(logs: np.ndarray) -> tuple[float, np.ndarray]:
        factors = np.exp(logs)
        probabilities = softmax(terms @ factors)
        right = (1 - doubt) * probabilities[rows, emitters]
        allowed = right + doubt / terms.shape[1]
        pull = terms[rows, emitters] - np.einsum("re,ret->rt", probabilities, terms)
        loss = -weights @ np.log(allowed) + doubt * factors.sum()
        return loss, factors * (doubt - (weights * right / allowed) @ pull)

    start = np.full(terms.shape[2], -2.5)
    best = minimize(loss_and_slope, start, jac=True, bounds=[(-12, 2)] * len(start), options={"maxiter": _STEPS})
    return np.exp(best.x)


def novelty_limit(distances: np.ndarray, freedom: float, *, leaky: bool) -> float:
    """Where strangers begin, from held-out bursts' `distances` to their own emitters in `freedom` dimensions."""
    tail = _MEASURED_LEAKY_TAIL if leaky else _MEASURED_TAIL
    typical, rare = np.sqrt(chdtri(freedom, [tail, _RARE]))
    # Few bursts may well understate the scatter: this is two standard errors of its estimate.
    doubt = 1 + np.sqrt(2 / (len(distances) * freedom))
    return float(
        np.hypot(np.quantile(distances, 1 - tail) * rare / typical * doubt, _UNSEEN_DRIFT if leaky else _DRIFT)
    )
