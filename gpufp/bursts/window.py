"""The stretch of a recording that the detector has in hand."""

import numpy as np

from gpufp.bursts.types import Reader
from gpufp.device import Array, Backend

_GPU_READ, _CPU_BATCH = 1 << 24, 1 << 18


class Window:
    """Samples [origin, origin + length) of a recording, addressed from zero.

    A GPU holds them all, so that cutting out snippets is one gather. A CPU reads them as needed, to stay in its cache.
    """

    def __init__(self, read: Reader, origin: int, length: int, backend: Backend) -> None:
        self._read, self.origin, self.length, self.backend = read, origin, length, backend
        self.dtype = read(origin, origin + 1).dtype
        if self.dtype not in (np.complex64, np.float32):
            raise TypeError(f"a reader gives complex64 or float32, not {self.dtype}")
        self.is_complex = self.dtype.kind == "c"
        if backend.has_kernels:
            self._held = backend.xp.empty(length, self.dtype)
            for first in range(0, length, _GPU_READ):
                last = min(first + _GPU_READ, length)
                self._held[first:last] = read(origin + first, origin + last)

    def samples(self, start: int, stop: int) -> Array:
        if self.backend.has_kernels:
            return self._held[start:stop]
        return self._read(self.origin + start, self.origin + stop)

    def snippets(self, starts: np.ndarray, width: int) -> Array:
        """[len(starts), width], each wholly inside the window."""
        if self.backend.has_kernels:
            return self._held[self.backend.asarray(starts)[:, None] + self.backend.xp.arange(width)]
        return np.stack([self.samples(start, start + width) for start in starts.tolist()])

    def batches(self, rows: int, width: int) -> list[slice]:
        """Slices of so many snippets that each fit the device's memory, or the CPU's cache."""
        step = max((_GPU_READ if self.backend.has_kernels else _CPU_BATCH) // width, 1)
        return [slice(first, first + step) for first in range(0, rows, step)]

    def band_powers(self, snippets: Array, frequencies: np.ndarray, reaches: np.ndarray) -> Array:
        """The power of each sample after a smooth filter with no delay, which halves the amplitude at +-`reaches`."""
        backend, xp, size = self.backend, self.backend.xp, snippets.shape[-1]
        offsets = xp.arange(size, dtype=np.float32) / size - backend.asarray(frequencies, np.float32)[..., None]
        offsets -= xp.rint(offsets)
        offsets /= backend.asarray(reaches, np.float32)[..., None]
        offsets *= offsets
        offsets *= offsets
        spectra = backend.fft.fft(snippets) * (1 / (1 + offsets * offsets))
        return xp.square(xp.abs(backend.fft.ifft(spectra, overwrite_x=True)))
