"""How far an accuracy can be trusted."""

import numpy as np

_Z = 1.959964
_RESAMPLES, _MOST_RECORDINGS = 2000, 2000


def accuracy_interval(right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """95 %: the wider of Wilson's interval and a bootstrap over recordings, whose bursts tend to fail together."""
    count, share = len(right), right.mean()
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)

    recordings = np.unique(groups, return_inverse=True)[1] % _MOST_RECORDINGS
    hits, sizes = np.bincount(recordings, right), np.bincount(recordings)
    draws = np.random.default_rng(0).integers(len(sizes), size=(_RESAMPLES, len(sizes)))
    low, high = np.quantile(hits[draws].sum(axis=1) / sizes[draws].sum(axis=1), [0.025, 0.975])
    return float(max(min(centre - reach, low), 0)), float(min(max(centre + reach, high), 1))
