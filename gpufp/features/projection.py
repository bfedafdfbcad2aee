"""Measures that are linear in an aligned burst's residual. Noise does not move their means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from gpufp.device import CPU, Array, Backend, Kernel
from gpufp.features.alignment import Aligned

_PROJECT = Kernel("alignment", "project")
_ROWS_A_BLOCK = 8
_MATRICES, _BIASES = attrgetter("matrices"), attrgetter("biases")


@dataclass(frozen=True, eq=False)
class Projection:
    matrices: np.ndarray
    """[waveform, column, 2 * sample]: takes a residual, seen as floats, to the measures."""
    biases: np.ndarray
    """[waveform, column]: what each waveform's measures read when the first one's read zero."""

    @classmethod
    def of(cls, matrices: Sequence[np.ndarray], biases: np.ndarray | None = None) -> "Projection":
        """From a [2 * sample, column] matrix for each waveform."""
        longest = max(map(len, matrices))
        padded = [np.pad(matrix.T, ((0, 0), (0, longest - len(matrix)))) for matrix in matrices]
        stacked = np.array(padded, np.float32, order="C")
        return cls(stacked, np.zeros(stacked.shape[:2], np.float32) if biases is None else biases.astype(np.float32))

    def columns(self, chosen: Sequence[int]) -> "Projection":
        return Projection(self.matrices.take(chosen, axis=1), self.biases.take(chosen, axis=1))

    def tied(self, aligned: Aligned, emitters: np.ndarray | None) -> "Projection":
        """With the biases that make an emitter read alike on every waveform, from host rows."""
        return replace(
            self, biases=self.biases + biases_of(self(aligned, CPU), aligned.which, emitters, len(self.biases))
        )

    def __call__(self, aligned: Aligned, backend: Backend) -> Array:
        """float32 [row, column]."""
        (count, longest), columns = aligned.residual.shape, self.biases.shape[1]
        values = backend.xp.empty((count, columns), np.float32)
        if backend.has_kernels:
            tables = backend.constant(_MATRICES, self).view(np.complex64), backend.constant(_BIASES, self)
            arguments = aligned.residual, aligned.which, count, longest, *tables, columns, values
            backend.launch(_PROJECT, -(-count // _ROWS_A_BLOCK), 32 * _ROWS_A_BLOCK, *arguments)
            return values
        for index in np.unique(aligned.which):
            own = aligned.which == index
            values[own] = aligned.residual[own].view(np.float32) @ self.matrices[index].T - self.biases[index]
        return values


def biases_of(values: np.ndarray, which: np.ndarray, emitters: np.ndarray | None, count: int) -> np.ndarray:
    """[waveform, column]: fits each emitter's median on each waveform by a term for either. The first's term is 0."""
    if count == 1:
        return np.zeros((1, values.shape[1]), np.float32)
    owners = np.zeros(len(which), int) if emitters is None else np.unique(emitters, return_inverse=True)[1]
    sizes, medians = np.zeros((owners.max() + 1, count)), np.zeros((owners.max() + 1, count, values.shape[1]))
    for owner, index in set(zip(owners, which, strict=True)):
        own = (owners == owner) & (which == index)
        # One burst alone may be another emitter's, under the wrong label.
        sizes[owner, index], medians[owner, index] = own.sum() - 0.99, np.median(values[own], axis=0)
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    gaps = np.einsum("ew,ewc->wc", sizes, medians - np.einsum("ew,ewc->ec", shares, medians)[:, None])
    biases = np.linalg.lstsq(np.diag(sizes.sum(axis=0)) - sizes.T @ shares, gaps, rcond=1e-9)[0]
    return (biases - biases[0]).astype(np.float32)
