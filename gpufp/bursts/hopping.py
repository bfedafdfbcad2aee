"""Follows a signal of constant envelope across a jump in frequency."""

import numpy as np

from gpufp.bursts.floor import Floor
from gpufp.bursts.spectrogram import SLAB, Spectrogram, tame
from gpufp.bursts.tracks import Runs, pairs_within
from gpufp.bursts.window import Window

_HOP_POWER = 300.0  # Noise hides whether the envelope of a weaker signal is constant.
_CLEAR_POWER = 6000.0  # It hides nothing of one this strong.


def hops(
    runs: Runs, is_new: np.ndarray, previous: np.ndarray, spectra: Spectrogram, floor: Floor, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """New runs, with the runs that they took over from: the power moves in frequency, and never dips or swells.

    That is slow FSK, a chirp that wraps or a hop. Two emitters seldom match so well in both time and power.
    """
    new = np.flatnonzero(is_new & ~runs.whole_band & (runs.peak > _HOP_POWER))
    # The other tone of FSK need not fall silent for a whole frame.
    latest = runs.first[new] + np.where(runs.peak[new] > _CLEAR_POWER / 3, SLAB, 1)
    which, parent = pairs_within(runs.last, runs.first[new] - 1, latest)
    child = new[which]
    ratio = runs.peak[child] / runs.peak[parent]
    wanted = (ratio > 1 / 20) & (ratio < 20) & (runs.first[parent] < runs.first[child]) & ~runs.whole_band[parent]
    # A signal that has stayed put is likelier to have ended, so its envelope must be seen very clearly.
    stayed = (runs.last - runs.first[previous] > SLAB) & (np.abs(runs.centre - runs.centre[previous]) < 3)
    wanted &= ~stayed[parent] | (runs.peak[parent] > _CLEAR_POWER)
    child, parent, ratio = child[wanted], parent[wanted], ratio[wanted]

    move, frames, width = runs.centre[child] - runs.centre[parent], runs.last - runs.first, runs.high - runs.low
    # A band that is on only for a moment may be part of a sweep, which was outside it just before.
    sweep = np.where(np.maximum(frames[child], frames[parent]) <= 2, 4 * np.minimum(width[child], width[parent]), 0)
    margin = 4 + np.maximum(np.abs(move).astype(int) // 4, sweep)
    low = np.maximum(np.minimum(runs.low[child], runs.low[parent]) - margin, 0)
    high = np.minimum(np.maximum(runs.high[child], runs.high[parent]) + margin, spectra.kept)
    bands = np.stack([runs.first[child] - 1, runs.first[child] // SLAB, low, high], axis=1)
    moments = floor.levels(spectra, bands, 3, window.backend)
    powers = np.maximum(moments[..., 0] - (high - low)[:, None], 1)
    power, centres = powers.mean(axis=1), moments[..., 1] / powers
    noise = (2 * power + high - low) / power**2  # The variance that it gives a frame's power, over that power squared.
    steady = np.ptp(powers, axis=1) < power * np.minimum(0.2 + 2 * np.sqrt(noise), 0.3)
    alone = power < 2 * np.maximum(runs.peak[child], runs.peak[parent])
    moved = ((centres[:, 1:] - centres[:, :1]) * move[:, None] > 0.4 * move[:, None] ** 2).any(axis=1)
    likely = np.flatnonzero(steady & alone & (moved | ((ratio > 0.3) & (power > _CLEAR_POWER))))
    hopped = likely[_unevenness(bands[likely], spectra, window) < 0.015 + 16 * noise[likely]]
    return child[hopped], parent[hopped]


def _unevenness(bands: np.ndarray, spectra: Spectrogram, window: Window) -> np.ndarray:
    """The variance of each band's power over its mean squared, in eighths of a frame, for two frames about a hop."""
    first, _, low, high = bands.T
    size, results = 4 * spectra.bins, [np.empty(0)]
    starts = np.clip((2 * first - 1) * spectra.bins // 2, 0, window.length - size)
    frequencies, reaches = spectra.frequency((low + high - 1) / 2), 0.7 * (high - low) / spectra.bins
    for rows in window.batches(len(bands), size):
        samples, _ = tame(window.snippets(starts[rows], size), window.backend)
        powers = window.band_powers(samples, frequencies[rows], reaches[rows])
        powers = powers.reshape(len(powers), 32, -1)[:, 6:22].mean(axis=2)
        results.append(window.backend.to_host((powers / (powers.mean(axis=1, keepdims=True) + 1e-30)).var(axis=1)))
    return np.concatenate(results)
