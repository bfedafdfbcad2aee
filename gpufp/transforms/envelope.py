"""The Hilbert envelope of real samples, or the magnitude of complex ones."""

from typing import Any

import numpy as np
from scipy.fft import next_fast_len

from gpufp.batching import map_batches
from gpufp.device import Array, Backend, like_input, on_gpu, select_backend
from gpufp.errors import UsageError
from gpufp.transforms.segments import as_rows, normalise

BYTES_A_SAMPLE = 96
"""Working memory, from the samples to an aligned envelope."""


def analytic(rows: Array, backend: Backend) -> Array:
    """Complex rows as they are, or real rows with their Hilbert transform as the imaginary part.

    A length with a large prime factor is several times slower, so zeros make it up to the next fast one.
    """
    if rows.dtype.kind == "c":
        return rows
    length = rows.shape[1]
    padded = next_fast_len(length, real=True)
    spectrum = backend.fft.rfft(rows, padded)
    spectrum *= np.complex64(-1j)
    # These two are now imaginary, and cuFFT's inverse is undefined unless they are real.
    spectrum[:, 0] = 0
    if padded % 2 == 0:
        spectrum[:, -1] = 0
    result = rows.astype(np.complex64)
    result.imag[...] = backend.fft.irfft(spectrum, padded, overwrite_x=True)[:, :length]
    return result


def envelope(x: Any, *, device: str = "auto") -> Array:
    """The envelope of `x` [..., samples], in its shape and at its gain. A row that is not finite gives NaN.

    For real `x` it is `abs(scipy.signal.hilbert(x, next_fast_len(samples, real=True)))`, cut to the length of `x`.

    >>> tone = 3 * np.cos(2 * np.pi * np.arange(64) / 8)
    >>> round(float(envelope(tone, device="cpu")[20]), 4)
    3.0
    """
    backend = select_backend(device)
    rows, leading = as_rows(x)
    length = rows.shape[1]
    if not length:
        raise UsageError("x has no samples; pass an array of shape [..., samples]")

    def work(batch: Array) -> tuple[Array]:
        unit, rms, _ = normalise(batch, backend)
        return (backend.xp.abs(analytic(unit, backend)) * rms[:, None],)

    (result,) = map_batches(work, rows, backend, row_bytes=BYTES_A_SAMPLE * length, host=not on_gpu(x))
    return like_input(result.reshape(*leading, length), x)
