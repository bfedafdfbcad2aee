"""Singular values of denoised maps."""

from collections.abc import Iterator

import numpy as np

from gpufp.device import Array, Backend, Kernel
from gpufp.transforms.denoise import Denoised

MAX_SIDE_IN_REGISTERS = 128

_BIDIAGONALISE = Kernel("singular_values", "bidiagonalise")
_BISECT = Kernel("singular_values", "bisect")
_COLUMNS_PER_WARP = 32
# NumPy lets other threads run only during a call that gives more values than this.
_RELEASES_THE_LOCK = 500


def _in_registers(denoised: Denoised, backend: Backend) -> Array:
    xp, (count, times, bins) = backend.xp, denoised.maps.shape
    if times >= bins:
        rows, columns, strides, column_sums = times, bins, (bins, 1), denoised.frequency_marginal
    else:
        rows, columns, strides, column_sums = bins, times, (1, bins), denoised.time_marginal
    bidiagonals, orders = xp.empty((count, columns), np.complex64), xp.empty(count, np.int32)
    # Each launch finishes the columns that the next has no room for.
    launches = [warps for warps in (4, 2, 1) if warps == 1 or columns > _COLUMNS_PER_WARP * warps // 2]
    side = MAX_SIDE_IN_REGISTERS
    handed = xp.empty((count, side // 2 + 1, side), np.float32) if len(launches) > 1 else None
    for warps in launches:
        inputs = (denoised.maps, rows, columns, *strides, denoised.cuts, column_sums)
        backend.launch(_BIDIAGONALISE.specialised(WARPS=warps), count, 32 * warps, *inputs, handed, bidiagonals, orders)
    values = xp.empty((count, columns), np.float32)
    backend.launch(_BISECT.specialised(WARPS=1), count, side, bidiagonals, columns, orders, values)
    return values


def _alike(orders: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Groups of places with about the same order, and the highest in each. Order 0 is left out."""
    waiting = np.argsort(-orders, kind="stable")[: np.count_nonzero(orders)]
    while len(waiting):
        order = int(orders[waiting[0]])
        count = max(np.count_nonzero(orders[waiting] > 0.9 * order - 2), _RELEASES_THE_LOCK // order + 1)
        yield order, waiting[:count]
        waiting = waiting[count:]


def _by_gram(denoised: Denoised, backend: Backend) -> Array:
    """Square roots of the eigenvalues of A A', on LAPACK or cuSOLVER. Single precision would lose the small ones."""
    xp, maps = backend.xp, denoised.maps
    marginal = denoised.time_marginal
    if maps.shape[1] >= maps.shape[2]:
        maps, marginal = maps.transpose(0, 2, 1), denoised.frequency_marginal
    # Denoising empties most lines, and those change no singular value. Maps with about as many left go together.
    live_first = xp.argsort((marginal <= 0).astype(np.int8), axis=1, kind="stable")
    side = maps.shape[1]
    values = xp.zeros((len(maps), side), np.float32)
    for order, places in _alike(backend.to_host((marginal > 0).sum(axis=1))):
        members = backend.asarray(places)
        lines = maps[members[:, None], live_first[members, :order]]
        lines = (lines * (xp.abs(lines) > denoised.cuts[members, None, None])).astype(np.float64)
        squares = xp.linalg.eigvalsh(lines @ lines.transpose(0, 2, 1))[:, ::-1]
        values[members, :order] = xp.sqrt(squares * (squares > 1e-15 * squares[:, :1]))
    return values


def singular_values(denoised: Denoised, engine: str, backend: Backend) -> Array:
    """[maps, the shorter side], largest first."""
    if engine == "library":
        return backend.asarray(backend.xp.linalg.svd(denoised.cleaned(), compute_uv=False))
    if backend.has_kernels and max(denoised.maps.shape[1:]) <= MAX_SIDE_IN_REGISTERS:
        return _in_registers(denoised, backend)
    return _by_gram(denoised, backend)
