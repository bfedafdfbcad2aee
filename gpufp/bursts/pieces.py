"""When each band is on within its slab, and what it holds then."""

import numpy as np

from gpufp.bursts.bands import Bands
from gpufp.bursts.envelopes import NARROW, POINTS, SLAB_POINTS, Envelopes, envelopes, passband
from gpufp.bursts.floor import Floor
from gpufp.bursts.peaks import appended
from gpufp.bursts.spectrogram import SLAB, Spectrogram, windows
from gpufp.bursts.tracks import Tracks, filter_for
from gpufp.device import Array, Backend, Kernel

_AROUND = 4.0  # A point is off if it is this far under the mean around it, which takes in a filter's ringing,
_DEPTH = 300.0  # or this far under the strongest of its slab.
_IMPULSE = 30.0  # The evidence that an impulse can leave after limiting.
_CHOICE = 3.0  # The evidence that noise gains when its two edges are chosen to suit it.
_MOST_LAG = SLAB_POINTS // 8
_CPU_BATCH, _GPU_BATCH = 128, 1 << 15


def smoothing(passes: np.ndarray) -> np.ndarray:
    """The points on each side of one that are averaged with it, for four independent values in all."""
    return np.minimum(np.maximum(np.ceil(2 * POINTS / passes - 0.5), 1), SLAB_POINTS // 6)


def find_pieces(spectra: Spectrogram, floor: Floor, bands: Bands, backend: Backend) -> Tracks:
    bins, passes = spectra.bins, filter_for(bands.width, bands.power, spectra.bins)
    # A wider filter keeps hold of a signal that moves within its slab, such as a slow chirp.
    is_alone = bands.power > 0.9 * np.bincount(bands.slab, bands.power)[bands.slab]
    wide = np.maximum(passes, np.minimum(np.minimum(bands.power / 15, 3 * passes), NARROW) * is_alone)
    half = smoothing(np.where(bands.power < 5 * passes, passes / 2.5, passes))
    lag = np.minimum(np.ceil(POINTS / 2 / passband(bands.width, bins)), _MOST_LAG)
    # A filter that passes far more than its band held has caught a neighbour.
    bar, most = 1 + 3.7 / np.sqrt((2 * half + 1) * passes / POINTS), 2 + 4 * bands.power / wide
    bar = np.maximum(bar, 3 * bands.power / wide / _DEPTH)
    settings, tables = np.array([half, lag, bar, most], np.float32).T.copy(), []
    for first in range(0, len(passes), step := _GPU_BATCH if backend.has_kernels else _CPU_BATCH):
        some = slice(first, first + step)
        filters = bands.centre[some], wide[some], bands.power[some] / wide[some]
        found = envelopes(spectra, floor, bands.slab[some] * SLAB, *filters, backend)
        table = on_times(found, settings[some], backend).astype(float)
        band = table[0].astype(int)
        table[0], table[5] = band + first, found.zero[band] + table[5] * found.steps[band] / (2 * np.pi)
        tables.append(table)
    band, start, stop, mean, peak, frequency, decorrelation, dephasing = np.concatenate(tables, axis=1)

    band, on = band.astype(int), stop - start
    origin, passes, wide, half = bands.slab[band] * SLAB_POINTS, passes[band], wide[band], half[band]
    excess, degrees = np.maximum(mean - 1, 0.01) * wide / passes, on * passes / POINTS
    evidence = degrees * (excess - np.log1p(excess))
    evidence = np.where((degrees < 12) & (on < POINTS / 2), np.maximum(evidence - _IMPULSE, evidence / 4), evidence)
    evidence -= _CHOICE
    # A band too wide for the shortest lag has lost all of its correlation.
    dephasing, decorrelation = np.where(
        passes < POINTS, [dephasing, decorrelation], [dephasing * 0 + 0.9, dephasing * 0 + 1]
    )
    times, sizes = (origin + start, origin + stop, half, half), (on, excess * on * passes, peak * wide, evidence)
    pieces = Tracks(*times, frequency, bands.width[band], passes, *sizes, decorrelation, dephasing, bands.noise[band])
    return pieces.take((evidence > -1).nonzero()[0])


def on_times(found: Envelopes, settings: np.ndarray, backend: Backend) -> np.ndarray:
    """[8, pieces] on the host: band, start, stop, mean and peak power, angle of a step, decorrelation and dephasing.

    A row of `settings` has the points on each side to smooth over, the lag, the least power that is on, and the mean
    power above which the band has no pieces.
    """
    count = len(settings)
    if backend.has_kernels:
        inputs = found.power, found.value, found.turn, backend.asarray(settings), count, _AROUND, _DEPTH

        def launch(*outputs: Array) -> None:
            backend.launch(Kernel("pieces", "pieces"), -(-count // 4), 128, *inputs, *outputs)

        table = appended(launch, 8 * count, 8, backend)
        return table.take((table[0].astype(int) * SLAB_POINTS + table[1]).argsort(kind="stable"), axis=1)

    (half, lag), (bar, most) = settings.T[:2].astype(int), settings.T[2:]
    # Running totals, with the powers mirrored at each end.
    pad = 3 * int(half.max()) + 1
    totals = np.empty((count, SLAB_POINTS + 1 + 2 * pad))
    inner = totals[:, pad:-pad]
    inner[:, 0] = 0
    np.cumsum(found.power, axis=1, dtype=float, out=inner[:, 1:])
    totals[:, :pad], totals[:, -pad:] = -inner[:, pad:0:-1], 2 * inner[:, -1:] - inner[:, -2 : -pad - 2 : -1]
    reach, shifted = np.array([half, 3 * half + 1]), windows(totals, SLAB_POINTS)
    firsts = np.arange(count) * totals.shape[1] + pad
    smooth, around = (shifted[firsts + reach + 1] - shifted[firsts - reach]).astype(np.float32)
    smooth *= (1 / (2 * reach[0, :, None] + 1)).astype(np.float32)
    around *= (1 / _AROUND / (2 * reach[1, :, None] + 1)).astype(np.float32)
    bar = np.where(inner[:, -1] < most * SLAB_POINTS, np.maximum(bar, smooth.max(axis=1) / _DEPTH), np.float32(np.inf))
    on = np.zeros((count, SLAB_POINTS + 2), bool)
    np.greater(smooth, np.maximum(around, bar[:, None], out=around), out=on[:, 1:-1])

    band, edge = np.divmod((on[:, 1:] != on[:, :-1]).ravel().nonzero()[0], SLAB_POINTS + 1)
    cuts = band * SLAB_POINTS + edge
    cuts, band, start, stop = cuts[cuts < smooth.size], band[::2], edge[::2], edge[1::2]
    delayed = np.concatenate([np.zeros((count, _MOST_LAG), np.complex64), found.value.conj()], axis=1)
    products = windows(delayed, SLAB_POINTS)[np.arange(count) * delayed.shape[1] + _MOST_LAG - lag]
    products *= found.value
    terms = found.turn, products, np.abs(products), np.square(np.abs(found.value))
    turn, signed, unsigned, total = (np.add.reduceat(each.ravel(), cuts)[::2] for each in terms)
    mean, peak = (
        (inner[band, stop] - inner[band, start]) / (stop - start),
        np.maximum.reduceat(smooth.ravel(), cuts)[::2],
    )
    falls = np.maximum(np.array([total, unsigned]) - np.abs(signed), 0) / (total + 1e-9)
    return np.array([band, start, stop, mean, peak, np.angle(turn), *falls], np.float32)
