"""Joins the evidence of the carrier and of the other features into names, confidence and novelty."""

from typing import NamedTuple

import numpy as np

KNOWN_ODDS = 50.0
"""Of a known emitter against a stranger, before the burst is seen."""
TWIN = 0.05
"""The chance that a stranger is like a given emitter in all but the carrier. It bounds what the rest can prove."""
_CAUTION = 2.0
"""A name is given when it is this many times as likely as all else together."""
_TAIL = 8.0
"""Odds grow about as this power of the distance from an emitter, so their root is a distance again."""
_MOST_EVIDENCE = 150.0
_GARBLED = 1e-3
"""The chance that a known emitter's features are spoiled, as by a collision. It bounds what they can disprove."""


class Posterior(NamedTuple):
    probabilities: np.ndarray
    """[..., candidate], given that the sender is a known emitter."""
    nearest: np.ndarray
    confidence: np.ndarray
    stranger: np.ndarray
    """The odds of a stranger against the nearest emitter."""

    def novelty(self) -> np.ndarray:
        return (_CAUTION * (self.stranger + np.maximum(1 / (self.confidence + 1e-300) - 1, 0))) ** (1 / _TAIL)


def likelihoods(evidence: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(evidence, _MOST_EVIDENCE, dtype=float)) + _GARBLED


def past_garbling(evidence: np.ndarray) -> np.ndarray:
    """How many times further off the features lie than the chance of garbling lets their odds show."""
    return np.exp(np.logaddexp(0, np.log(_GARBLED) - evidence.astype(float)) / _TAIL)


def known_odds(features: np.ndarray, carrier: np.ndarray, emitters: np.ndarray | int) -> np.ndarray:
    """Of each emitter against a stranger, from likelihood ratios. `emitters` is how many the burst's kind has."""
    return KNOWN_ODDS / emitters * carrier / (TWIN / emitters + (1 - TWIN / emitters) / features)


def posterior(features: np.ndarray, carrier: np.ndarray, emitters: np.ndarray | int) -> Posterior:
    """From [row, candidate] likelihood ratios against a stranger. A place with no candidate has a carrier's of 0."""
    joint = features * carrier
    nearest = joint.argmax(axis=1)
    best = np.arange(len(joint)), nearest
    joint /= np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
    return Posterior(joint, nearest, joint[best], 1 / (known_odds(features[best], carrier[best], emitters) + 1e-300))
