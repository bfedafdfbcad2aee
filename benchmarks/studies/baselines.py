"""What the studies compare themselves with. Neither gives settings, so these are common ones, chosen beforehand."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def ceemd_denoise(x: np.ndarray, *, pairs: int = 10, noise: float = 0.2, seed: int = 0) -> np.ndarray:
    """Rows less their first mode by complementary ensemble EMD: the mean of PyEMD's over opposite pairs of noise."""
    from PyEMD import EMD

    rng, emd = np.random.default_rng(seed), EMD()
    denoised = x.astype(float)
    for row in denoised:
        added = noise * row.std() * rng.standard_normal((pairs, len(row)))
        row -= np.mean([emd.emd(trial, max_imf=1)[0] for trial in row + np.r_[added, -added]], axis=0)
    return denoised


def lms_denoise(x: np.ndarray, *, taps: int = 16, step: float = 0.05) -> np.ndarray:
    """An adaptive line enhancer: each sample as a normalised LMS filter predicts it from those before."""
    pasts = sliding_window_view(np.pad(x.astype(float), ((0, 0), (taps, 0))), taps, axis=1)
    weights, predicted = np.zeros((len(x), taps)), np.zeros(x.shape)
    usual_energy = np.mean(x**2, axis=1)
    for n in range(x.shape[1]):
        past = pasts[:, n]
        predicted[:, n] = np.sum(weights * past, axis=1)
        gain = step * (x[:, n] - predicted[:, n]) / (usual_energy + np.sum(past**2, axis=1))
        weights += gain[:, None] * past
    return predicted


def box_dimensions(curves: np.ndarray, count: int = 7) -> np.ndarray:
    """[row, count] box-counting dimensions, between successive sizes of box, of curves that fill a unit square."""
    samples = curves.shape[1]
    widths = np.geomspace(2, samples // 8, count + 1).round().astype(int)
    log_boxes = np.empty((len(curves), len(widths)))
    for row, curve in enumerate(curves):
        for column, width in enumerate(widths):
            starts = np.arange(0, samples - width, width)
            covered, shared = curve[: starts[-1] + width], curve[starts + width]
            top = np.maximum(np.maximum.reduceat(covered, starts), shared)
            bottom = np.minimum(np.minimum.reduceat(covered, starts), shared)
            heights = (top - bottom) / np.ptp(curve) * samples / width
            log_boxes[row, column] = np.log(np.maximum(heights, 1).mean() * samples / width)
    return -np.diff(log_boxes) / np.diff(np.log(widths))


def holder_coefficients(curves: np.ndarray, p: float = 2.0) -> np.ndarray:
    """[row, 2]: how nearly each curve meets Hölder's inequality with a rectangle and with a triangle."""
    shapes = np.stack([np.ones(curves.shape[1]), np.bartlett(curves.shape[1])])
    shapes /= np.linalg.norm(shapes, p / (p - 1), axis=1, keepdims=True)
    return np.array([shapes @ curve / np.linalg.norm(curve.astype(float), p) for curve in curves])
