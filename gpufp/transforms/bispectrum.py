"""The bispectrum of a signal compressed by fractional lower-order statistics (FLOC)."""

from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.device import CPU, Array, Backend, Kernel, select_backend
from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.transforms.segments import as_rows, transform_at_any_gain

ESTIMATORS = ("direct", "power")
MAX_NFFT = 4096
MAX_ORDER = 2

_THREADS = 256
# The NumPy form makes about this many products at a time: few enough to stay in the cache, and enough
# that threads seldom wait for each other between calls.
_PRODUCTS_IN_CACHE = 1 << 18


class Bispectra(NamedTuple):
    """All in FFT order."""

    diagonal: Array
    """|B(f, f)|."""
    axial: Array
    """The sum of |B(f, f2)| over f2."""
    matrix: Array | None


def _kernel(name: str, nfft: int) -> Kernel:
    return Kernel("bispectrum", name).specialised(NFFT=nfft, WARPS=_warps(nfft))


def _warps(nfft: int) -> int:
    """Each needs a row of shared memory."""
    return 4 if nfft <= 2048 else 2


def _floc_frames(rows: Array, order: float, nfft: int, backend: Backend) -> Array:
    """complex64 [row, frame, nfft], with the FFT's 1 / nfft already applied."""
    count, length = rows.shape
    if backend.has_kernels:
        frames = backend.xp.empty((count, (length - nfft) // (nfft // 2) + 1, nfft), np.complex64)
        samples = (rows.view(np.float32), length, rows.dtype.itemsize // 4)
        arguments = (*samples, frames.shape[1], order, np.int64(frames.size), frames)
        backend.launch(_kernel("floc_frames", nfft), -(-frames.size // _THREADS), _THREADS, *arguments)
        return frames
    size = np.maximum(np.abs(rows), np.float32(1e-30))
    return sliding_window_view(rows * (size ** np.float32(order - 1) / nfft), nfft, axis=1)[:, :: nfft // 2]


def _spectra(rows: Array, order: float, nfft: int, estimator: str, backend: Backend) -> Array:
    spectra = backend.fft.fft(_floc_frames(rows, order, nfft, backend), overwrite_x=backend.has_kernels)
    # The same as taking each frame's mean away.
    spectra[:, :, 0] = 0
    if estimator == "power":
        return (spectra.real**2 + spectra.imag**2).mean(axis=1, keepdims=True).astype(np.complex64)
    return spectra


@lru_cache(maxsize=4)
def _places_in_half(nfft: int) -> np.ndarray:
    """Where each cell [f1, f2] stands in the half of the matrix that is laid out as [f2 - f1, f1]."""
    f1, f2 = np.ogrid[:nfft, :nfft]
    distance = (f2 - f1) % nfft
    return np.where(distance <= nfft // 2, distance * nfft + f1, (nfft - distance) * nfft + f2)


def _half_matrices(spectra: np.ndarray) -> np.ndarray:
    """Sums over frames, as [f2 - f1, f1, row]. The matrix is symmetric, so the distance runs only halfway."""
    count, frames, nfft = spectra.shape
    half = None
    frames_at_once = max(1, _PRODUCTS_IN_CACHE // (nfft * count))
    for first in range(0, frames, frames_at_once):
        # With the batch innermost, each factor of a frame's products at one distance is a long contiguous run.
        some = np.ascontiguousarray(spectra[:, first : first + frames_at_once].transpose(1, 2, 0))
        wrapped, products = np.concatenate([some, some[:, : nfft // 2]], 1), np.empty_like(some)
        latest = np.empty((nfft // 2 + 1, nfft, count), np.complex64)
        sums = latest.view(np.float32).reshape(len(latest), nfft * count * 2)
        ones, as_floats = np.ones(len(some), np.float32), products.view(np.float32).reshape(len(some), sums.shape[1])
        for parity in (0, 1):
            # The sum frequency, 2 f1 + distance, steps by two.
            at_sum = np.tile(some[:, parity::2].conj(), (1, 3, 1))
            for distance in range(parity, len(latest), 2):
                np.multiply(wrapped[:, :nfft], wrapped[:, distance : distance + nfft], out=products)
                products *= at_sum[:, distance // 2 : distance // 2 + nfft]
                if len(some) > 1:
                    np.dot(ones, as_floats, out=sums[distance])
                else:
                    sums[distance] = as_floats[0]
        half = latest if half is None else np.add(half, latest, out=half)
    assert half is not None
    return half


def _row_sums(sizes: np.ndarray) -> np.ndarray:
    """[f1, row] from magnitudes laid out as in `_half_matrices`. Most of them stand in two rows of the matrix."""
    distances, nfft, _ = sizes.shape
    mirrored = sizes[np.arange(1, distances - 1)[:, None], np.arange(nfft) - np.arange(1, distances - 1)[:, None]]
    return sizes.sum(axis=0) + mirrored.sum(axis=0)


def _of_one_frame(sizes: np.ndarray) -> Bispectra:
    """With nothing to sum, magnitudes multiply, and a row's sum is a circular autocorrelation."""
    nfft = sizes.shape[1]
    correlation = CPU.fft.irfft(np.abs(CPU.fft.rfft(sizes.astype(float))) ** 2, nfft).clip(0).astype(np.float32)
    return Bispectra(sizes**2 * sizes[:, 2 * np.arange(nfft) % nfft], sizes * correlation, None)


def _triple_products(spectra: Array, keep_matrix: bool, backend: Backend) -> Bispectra:
    xp, (count, frames, nfft) = backend.xp, spectra.shape
    if backend.has_kernels:
        diagonal, axial = xp.empty((count, nfft), np.float32), xp.empty((count, nfft), np.float32)
        matrix = xp.empty((count, nfft, nfft), np.complex64) if keep_matrix else None
        kernel = _kernel("triple_products", nfft)
        backend.launch(kernel, count, 32 * _warps(nfft), spectra, frames, diagonal, axial, matrix)
        return Bispectra(diagonal, axial, matrix)

    if frames == 1 and not keep_matrix:
        return _of_one_frame(np.abs(spectra[:, 0]))
    half = _half_matrices(spectra)
    half.view(np.float32)[...] *= 1 / frames
    sizes, matrix = np.abs(half), None
    if keep_matrix:
        matrix = np.ascontiguousarray(half.reshape(len(half) * nfft, count).T).take(_places_in_half(nfft), axis=1)
    return Bispectra(np.ascontiguousarray(sizes[0].T), np.ascontiguousarray(_row_sums(sizes).T), matrix)


def _smoothed(matrix: Array, reach: int, backend: Backend) -> Array:
    nfft = matrix.shape[1]
    if not backend.has_kernels:
        from scipy.ndimage import uniform_filter

        return uniform_filter(matrix, 2 * reach + 1, mode="wrap", axes=(1, 2))
    for stride in (1, nfft):
        rough, matrix = matrix, backend.xp.empty_like(matrix)
        arguments = (rough, stride, reach, np.int64(matrix.size), matrix)
        backend.launch(_kernel("box_mean", nfft), -(-matrix.size // _THREADS), _THREADS, *arguments)
    return matrix


def bispectra(
    rows: Array, order: float, nfft: int, estimator: str, smoothing: int, backend: Backend, *, keep_matrix: bool = False
) -> Bispectra:
    """The bispectra of unit-power rows."""
    spectra = _spectra(rows, order, nfft, estimator, backend)
    rough = _triple_products(spectra, keep_matrix or smoothing > 0, backend)
    if not smoothing:
        return rough
    matrix = _smoothed(rough.matrix, smoothing, backend)
    sizes = backend.xp.abs(matrix)
    return Bispectra(backend.asarray(sizes.diagonal(axis1=1, axis2=2)), sizes.sum(axis=2), matrix)


def bispectrum_bytes(length: int, nfft: int, *, forms_matrix: bool) -> int:
    """Working memory for one row."""
    return 64 * length + (24 if forms_matrix else 6) * nfft * nfft


def check_bispectrum(order: float, nfft: int, estimator: str, smoothing: int) -> None:
    if not isinstance(order, Real) or not 0 < order <= MAX_ORDER:
        raise UsageError(f"order is {order!r}; give a number above 0 and up to {MAX_ORDER}. 1 turns FLOC off")
    check_whole("nfft", nfft, 2, MAX_NFFT)
    if nfft % 2:
        raise UsageError(f"nfft is {nfft}; give an even number, since frames overlap by half")
    check_choice("estimator", estimator, ESTIMATORS)
    check_whole("smoothing", smoothing, 0, nfft)


def bispectrum(
    x: Any, order: float = 0.5, nfft: int = 128, estimator: str = "direct", smoothing: int = 0, *, device: str = "auto"
) -> Array:
    """The FLOC bispectrum of `x` [..., samples], as a complex [..., f1, f2] in FFT order.

    Samples become |x|^order * sign(x), in frames of `nfft` that overlap by half. `direct` is the mean over frames of
    X(f1) X(f2) conj X(f1 + f2); `power` is S(f1) S(f2) S(f1 + f2) of the mean power spectrum. `smoothing` K averages
    a box of (2K + 1)^2 cells. A segment that is not finite gives a matrix of NaN.

    >>> coupled = sum(np.exp(2j * np.pi * k / 128 * np.arange(1024)) for k in (10, 25, 35))
    >>> round(float(abs(bispectrum(coupled, order=1, device="cpu")[10, 25])), 3)
    1.0
    """
    check_bispectrum(order, nfft, estimator, smoothing)
    length = as_rows(x)[0].shape[1]
    if length < nfft:
        raise UsageError(f"nfft is {nfft} but a segment has only {length} samples; give a smaller nfft")
    backend = select_backend(device)
    settings = (float(order), int(nfft), estimator, int(smoothing))
    return transform_at_any_gain(
        lambda unit: bispectra(unit, *settings, backend, keep_matrix=True).matrix,
        order * (6 if estimator == "power" else 3),
        x,
        backend,
        lambda length: bispectrum_bytes(length, nfft, forms_matrix=True),
    )
