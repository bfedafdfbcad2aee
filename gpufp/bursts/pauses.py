"""Packets can follow so fast that no frame is quiet. The noise then shows only in the pauses between them."""

import numpy as np

from gpufp.bursts.spectrogram import GROUPS, TAPER_POWER, Spectrogram, hop_of
from gpufp.device import Array, Backend, Kernel

_PROBES = 8  # Stretches spread over a block, each of which must have a pause.
_RUNS = 12  # Of GROUPS samples. A stretch has at least so many, and is otherwise as long as a frame.
_QUIETER = 4.0  # Than the quiet frames. A steady signal fades so far only if it is narrow,
_WIDE = 5  # which is under this many groups.
_MARGIN = 1.6  # Choosing the quietest run lowers noise by a fifth, and so few runs leave it uncertain.


def pause_limits(
    samples: Array, spectra: Spectrogram, size: int, mean: np.ndarray, backend: Backend
) -> np.ndarray | None:
    """[blocks, GROUPS]: the most that a group's floor can be, where its `mean` over the quiet frames is above that.

    A block has `size` frames, and the last reaches back.
    """
    bins, hop, size = spectra.bins, hop_of(spectra.bins), min(size, spectra.frames)
    each, span = max(hop // GROUPS, _RUNS), size * hop // GROUPS
    if span < _PROBES * each:
        return None
    firsts = np.minimum(np.arange(len(mean)) * size, spectra.frames - size) * hop // GROUPS
    probes = (firsts[:, None] + np.arange(_PROBES) * span // _PROBES).ravel()
    energies, runs = quietest_runs(samples, probes, each, spectra.scale, backend)
    unit, energies = bins * bins * TAPER_POWER, backend.to_host(energies).astype(float).reshape(-1, _PROBES)
    blocks = (energies.mean(axis=1) * (2 * unit / GROUPS) < mean.sum(axis=1)).nonzero()[0]
    if not len(blocks):
        return None
    pauses, taper = backend.to_host(runs).reshape(-1, _PROBES, GROUPS)[blocks], np.hanning(GROUPS + 1)[:-1]
    noise = np.square(np.abs(np.fft.fft(pauses * taper))).mean(axis=1) * (unit / GROUPS / (taper @ taper))
    typical = np.median(noise, axis=1, keepdims=True)
    pooled = np.mean([np.roll(np.minimum(noise, 3 * typical), shift, axis=1) for shift in range(-4, 5)], axis=0)
    # What is on in the pauses too keeps its floor.
    most = np.where(noise > 3 * typical, np.inf, _MARGIN * np.maximum(pooled, typical))
    is_busy = (mean[blocks] > _QUIETER * most).sum(axis=1, keepdims=True) >= _WIDE
    limits = np.full(mean.shape, np.inf)
    limits[blocks] = np.where(is_busy & (mean[blocks] > most), most, np.inf)
    return limits if is_busy.any() else None


def quietest_runs(samples: Array, firsts: np.ndarray, each: int, scale: float, backend: Backend) -> tuple[Array, Array]:
    """The energy and the scaled samples of the quietest of `each` runs, from each of `firsts`, which count runs.

    Silence is lost samples, and is passed over. With nothing else, the energy is huge.
    """
    if backend.has_kernels:
        results = backend.xp.empty(len(firsts), np.float32), backend.xp.empty((len(firsts), GROUPS), np.complex64)
        kernel = Kernel("pauses", "quietest_runs").specialised(PARTS=samples.itemsize // 4)
        inputs = samples.view(np.float32), backend.asarray(firsts.astype(np.int32)), each, scale
        backend.launch(kernel, len(firsts), 32, *inputs, *results)
        return results
    runs = samples[: len(samples) // GROUPS * GROUPS].reshape(-1, GROUPS)[firsts[:, None] + np.arange(each)]
    with np.errstate(over="ignore", invalid="ignore"):
        runs *= np.float32(scale)
        energies = np.vecdot(runs.view(np.float32), runs.view(np.float32))
    energies[~(energies > 0)] = np.inf
    return energies.min(axis=1), runs[np.arange(len(runs)), energies.argmin(axis=1)]
