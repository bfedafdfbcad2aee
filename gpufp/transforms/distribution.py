"""Entropies and profiles of non-negative vectors, each taken as a distribution."""

from math import log2

import numpy as np

from gpufp.device import Array, Backend, Kernel

_ENTROPY = Kernel("distribution", "entropy")
_PROFILE = Kernel("distribution", "profile")
_VECTORS_PER_BLOCK = 4


def _launch(kernel: Kernel, vectors: int, backend: Backend, *args: object) -> None:
    backend.launch(kernel, -(-vectors // _VECTORS_PER_BLOCK), 32 * _VECTORS_PER_BLOCK, *args)


def _shares(values: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return values / np.maximum(wholes.sum(axis=1, keepdims=True, dtype=float), 1e-300)


def entropy(values: Array, backend: Backend, *, wholes: Array | None = None, base: float = 2) -> Array:
    """[vectors, 1]: the entropy of each vector's shares of its own sum, or of the sum of its row in `wholes`."""
    wholes = values if wholes is None else wholes
    if backend.has_kernels:
        out = backend.xp.empty((len(values), 1), np.float32)
        _launch(_ENTROPY, len(values), backend, values, wholes, *values.shape, 1 / log2(base), out)
        return out
    shares = _shares(values, wholes)
    bits = -(shares * np.log2(np.maximum(shares, 1e-300))).sum(axis=1, keepdims=True)
    return (bits / log2(base) + 0.0).astype(np.float32)


def _pooling(length: int, first: int, span: int, cells: int) -> np.ndarray:
    """[length, cells]: the part of each element that lies in each cell."""
    element, edges = np.arange(length)[:, None], np.arange(cells + 1) * span / cells
    return np.roll(np.diff((edges - element).clip(0, 1)), first, axis=0)


def profile(values: Array, cells: int, backend: Backend, *, first: int = 0, span: int | None = None) -> Array:
    """[vectors, cells]: each vector's shares of its sum, pooled evenly over `span` elements from element `first`."""
    span = span or values.shape[1]
    if backend.has_kernels:
        out = backend.xp.empty((len(values), cells), np.float32)
        _launch(_PROFILE, len(values), backend, values, *values.shape, first, span, cells, out)
        return out
    return (_shares(values, values) @ backend.constant(_pooling, values.shape[1], first, span, cells)).astype("f")
