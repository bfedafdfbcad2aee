"""tftb's SPWVD with scikit-learn's k-means. tftb 0.2 is off by one lag, so this is for timing alone."""

import numpy as np
from sklearn.cluster import KMeans
from tftb.processing import smoothed_pseudo_wigner_ville

from benchmarks.baselines.plain_numpy import BINS, HOP, TIMES, slice_entropy
from tests.support import definitions


def entropies(x: np.ndarray) -> tuple[float, float, float]:
    unit = definitions.normalise(x)
    instants = np.arange(TIMES) * HOP + HOP // 2
    smoothing = np.hamming(2 * HOP + 1), np.hamming(BINS - 1)
    tfr = np.real(smoothed_pseudo_wigner_ville(definitions.half_band(unit), instants, BINS, *smoothing)).T
    cells = np.abs(tfr).reshape(-1, 1)
    start = cells.min() + np.ptp(cells) * np.array([[0.25], [0.75]])
    clean = tfr * KMeans(2, init=start, n_init=1, tol=0).fit_predict(cells).reshape(tfr.shape)
    return definitions.singular_value_entropy(clean), slice_entropy(unit), definitions.marginal_entropy(clean)
