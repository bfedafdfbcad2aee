"""Denoising of time-frequency maps by k-means on the magnitudes of their cells."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from gpufp.batching import map_batches
from gpufp.device import Array, Backend, Kernel, like_input, on_gpu, select_backend
from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.transforms.segments import as_numbers, scaled_to_peak

ENGINES = ("fused", "library")
MAX_CLUSTERS = 4096
MAX_CELLS = 1 << 24
MAX_ITERATIONS = 100

_DENOISE = Kernel("denoise", "denoise")
_CELLS_PER_THREAD = 64
_BLOCK = 64


class Denoised(NamedTuple):
    """Maps with the cuts that denoise them. The denoised maps themselves are formed only on request."""

    maps: Array
    cuts: Array
    """A cell whose magnitude is at or under its map's cut is noise."""
    time_marginal: Array
    frequency_marginal: Array

    def cleaned(self) -> Array:
        return self.maps * (abs(self.maps) > self.cuts[:, None, None])


def _first_centres(least: Any, most: Any, clusters: int) -> np.ndarray:
    """Spread over the range, since a random start would move the entropies."""
    return least + (most - least) * (np.arange(clusters) + 0.5) / clusters


def _cuts_numpy(sizes: np.ndarray, clusters: int) -> np.ndarray:
    """Lloyd's iterations for rows of magnitudes. Once they are sorted and summed in blocks, an edge between two
    clusters falls in one block, and an iteration reads nothing else."""
    count, cells = sizes.shape
    padding = -cells % _BLOCK
    ordered = np.pad(sizes, ((0, 0), (padding, 0))) if padding else sizes.copy()
    ordered.sort()
    least, most = ordered[:, padding, None].astype(float), ordered[:, -1:].astype(float)
    blocks = ordered.reshape(count, (cells + padding) // _BLOCK, _BLOCK)
    running = np.zeros((count, blocks.shape[1] + 1))
    np.cumsum(blocks @ np.ones(_BLOCK, np.float32), axis=1, dtype=float, out=running[:, 1:])
    # Lifting each row above the one before lets one search serve the whole batch.
    rows, scale = np.arange(count)[:, None], 0.5 / np.maximum(most, 1e-300)
    block_starts = (blocks[:, :, 0] * scale + rows).ravel()

    centres = _first_centres(least, most, clusters)
    sums, counts = np.zeros((2, count, clusters + 1))
    sums[:, -1], counts[:, -1] = running[:, -1], cells
    for _ in range(MAX_ITERATIONS):
        edges = (centres[:, 1:] + centres[:, :-1]) / 2
        block = np.maximum(block_starts.searchsorted(edges * scale + rows, "right") - 1 - rows * blocks.shape[1], 0)
        straddling = blocks[rows, block]
        under = straddling <= edges[:, :, None]
        sums[:, 1:-1] = running[rows, block] + (straddling * under).sum(axis=2)
        counts[:, 1:-1] = block * _BLOCK - padding + under.sum(axis=2)
        members = counts[:, 1:] - counts[:, :-1]
        moved = np.divide(sums[:, 1:] - sums[:, :-1], members, out=centres.copy(), where=members > 0)
        if (moved == centres).all():
            break
        centres = moved
    return np.where(least == most, most, (centres[:, :1] + centres[:, 1:2]) / 2)[:, 0].astype(np.float32)


def _cuts_library(sizes: Array, clusters: int, backend: Backend) -> Array:
    """A fit for each map: neither cuML nor scikit-learn has a batch of independent fits."""
    cuts = np.empty(len(sizes), np.float32)
    for index in range(len(sizes)):
        cells = sizes[index][:, None]
        least, most = float(cells.min()), float(cells.max())
        if least == most:
            cuts[index] = most
            continue
        start = _first_centres(least, most, clusters).astype(np.float32)[:, None]
        # cuML refuses a tolerance of zero.
        means = backend.estimators("cluster").KMeans(
            n_clusters=clusters, init=start, n_init=1, max_iter=MAX_ITERATIONS, tol=1e-20
        )
        cuts[index] = np.sort(backend.to_host(means.fit(cells).cluster_centers_).ravel())[:2].mean()
    return backend.asarray(cuts)


def denoised(maps: Array, clusters: int, engine: str, backend: Backend) -> Denoised:
    """Cuts and marginals of finite float32 maps of a moderate scale. One cluster removes nothing."""
    xp, (count, rows, columns) = backend.xp, maps.shape
    if backend.has_kernels and engine == "fused":
        threads = -(-rows * columns // (32 * _CELLS_PER_THREAD)) * 32
        threads, held = (threads, _CELLS_PER_THREAD) if threads <= 256 else (1024, 0)
        outputs = [xp.empty(shape, np.float32) for shape in (count, (count, rows), (count, columns))]
        kernel = _DENOISE.specialised(CLUSTERS=clusters, ROWS=rows, COLUMNS=columns, THREADS=threads, HELD=held)
        backend.launch(kernel, count, threads, maps, *outputs)
        return Denoised(maps, *outputs)

    sizes = xp.abs(maps)
    flat = sizes.reshape(count, rows * columns)
    if clusters == 1:
        cuts = xp.zeros(count, np.float32)
    else:
        cuts = _cuts_numpy(flat, clusters) if engine == "fused" else _cuts_library(flat, clusters, backend)
    flat *= flat > cuts[:, None]
    return Denoised(maps, cuts, sizes @ xp.ones(columns, np.float32), xp.ones(rows, np.float32) @ sizes)


def check_denoising(clusters: int, engine: str, cells: int) -> None:
    check_whole("clusters", clusters, 1, MAX_CLUSTERS)
    check_choice("engine", engine, ENGINES)
    if engine == "library" and clusters > cells:
        raise UsageError(f'engine="library" cannot fit {clusters} clusters to {cells} cells; ask for fewer')


def denoise(maps: Any, clusters: int = 2, *, engine: str = "fused", device: str = "auto") -> Array:
    """`maps` [..., time, frequency] with the cells of the lowest k-means cluster of magnitudes set to zero.

    One cluster leaves a map as it is. A map that is not finite becomes NaN. `engine="library"` fits with cuML on a GPU
    and scikit-learn on a CPU, for comparison.

    >>> denoise(np.array([[0.1, -5.0], [4.0, -0.2]]), device="cpu").tolist()
    [[0.0, -5.0], [4.0, 0.0]]
    """
    array = as_numbers(maps, "maps")
    cells = prod(array.shape[-2:])
    if array.ndim < 2 or not 0 < cells <= MAX_CELLS:
        raise UsageError(f"maps has shape {array.shape}; pass [..., time, frequency] with 1 to {MAX_CELLS:,} cells")
    check_denoising(clusters, engine, cells)
    backend = select_backend(device)
    xp, precision = backend.xp, np.result_type(array.dtype, np.float32)

    def work(batch: Array) -> tuple[Array]:
        batch = batch.astype(precision, copy=False)
        flat = xp.abs(batch).reshape(len(batch), cells)
        broken = ~xp.isfinite(flat.max(axis=1))
        flat[broken] = 0
        sizes = scaled_to_peak(flat, backend)[0].reshape(batch.shape)
        cuts = denoised(sizes, int(clusters), engine, backend).cuts
        cleaned = xp.where(sizes > cuts[:, None, None], batch, precision.type(0))
        cleaned[broken] = np.nan
        return (cleaned,)

    rows = array.reshape(prod(array.shape[:-2]), *array.shape[-2:])
    (result,) = map_batches(work, rows, backend, row_bytes=24 * cells + 512 * int(clusters), host=not on_gpu(maps))
    return like_input(result.reshape(array.shape), maps)
