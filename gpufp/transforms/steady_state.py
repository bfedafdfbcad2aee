"""The steady-state method: from unit-power segments to entropies, and to the profiles behind them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpufp.batching import map_batches
from gpufp.device import Array, Backend, like_input, on_gpu, select_backend
from gpufp.transforms.bispectrum import Bispectra, bispectra, bispectrum_bytes, check_bispectrum
from gpufp.transforms.denoise import check_denoising, denoised
from gpufp.transforms.distribution import entropy, profile
from gpufp.transforms.segments import MIN_SAMPLES, as_rows, blank_unusable, normalise
from gpufp.transforms.singular_values import singular_values
from gpufp.transforms.spwvd import check_map_size, map_bytes, maps_of

ENTROPY_NAMES = ("singular_value_entropy", "slice_entropy", "marginal_entropy")
PROFILE_CELLS = {"singular_value": 16, "time_marginal": 16, "frequency_marginal": 32, "slice": 32, "axial": 32}
PROFILE_NAMES = tuple(f"{name}_{cell:02}" for name, cells in PROFILE_CELLS.items() for cell in range(cells))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `spwvd`, `denoise` and `bispectrum`, checked."""

    times: int = 128
    bins: int = 128
    clusters: int = 2
    order: float = 0.5
    nfft: int = 128
    estimator: str = "direct"
    smoothing: int = 0
    engine: str = "fused"

    def __post_init__(self) -> None:
        check_map_size(self.times, self.bins)
        check_denoising(self.clusters, self.engine, self.times * self.bins)
        check_bispectrum(self.order, self.nfft, self.estimator, self.smoothing)
        # A parameter search hands over NumPy scalars, which neither a kernel's int nor JSON would take.
        for name, value in vars(self).items():
            object.__setattr__(self, name, value.item() if isinstance(value, np.generic) else value)

    def nfft_for(self, length: int) -> int:
        """A segment shorter than `nfft` is framed by the largest power of two that it holds."""
        return self.nfft if length >= self.nfft else 1 << length.bit_length() - 1

    def row_bytes(self, length: int) -> int:
        """Working memory for one segment."""
        for_bispectrum = bispectrum_bytes(length, self.nfft_for(length), forms_matrix=self.smoothing > 0)
        return max(map_bytes(length, self.times, self.bins), for_bispectrum)


class Analysis:
    """The stages for one batch of unit-power rows on the device. Each runs at most once, and only if it is needed."""

    def __init__(self, rows: Array, settings: Settings, backend: Backend) -> None:
        self.rows, self.settings, self.backend = rows, settings, backend
        self._bispectra: dict[str, Bispectra] = {}
        self._map_vectors: tuple[Array, Array, Array] | None = None

    def map_vectors(self) -> tuple[Array, Array, Array]:
        """The denoised SPWVD's singular values, time marginal and frequency marginal."""
        if self._map_vectors is None:
            settings, backend = self.settings, self.backend
            maps = maps_of(self.rows, settings.times, settings.bins, backend)
            clean = denoised(maps, settings.clusters, settings.engine, backend)
            values = singular_values(clean, settings.engine, backend)
            self._map_vectors = values, clean.time_marginal, clean.frequency_marginal
        return self._map_vectors

    def bispectra(self, estimator: str | None = None) -> Bispectra:
        settings, estimator = self.settings, estimator or self.settings.estimator
        if estimator not in self._bispectra:
            nfft = settings.nfft_for(self.rows.shape[1])
            # A short segment's matrix is smaller, and the kernel wraps round it only once.
            smoothing = min(settings.smoothing, nfft)
            found = bispectra(self.rows, float(settings.order), nfft, estimator, smoothing, self.backend)
            self._bispectra[estimator] = found._replace(matrix=None)
        return self._bispectra[estimator]

    def singular_value_entropy(self) -> Array:
        return entropy(self.map_vectors()[0], self.backend)

    def slice_entropy(self, estimator: str | None = None) -> Array:
        """The slice keeps its share of the whole matrix's magnitude, and the logarithm is base 10."""
        diagonal, axial, _ = self.bispectra(estimator)
        return entropy(diagonal, self.backend, wholes=axial, base=10)

    def entropies(self) -> Array:
        """Columns as in `ENTROPY_NAMES`."""
        marginal_entropy = entropy(self.map_vectors()[2], self.backend)
        return self.backend.xp.concatenate([self.singular_value_entropy(), self.slice_entropy(), marginal_entropy], 1)

    def profiles(self) -> Array:
        """Columns as in `PROFILE_NAMES`. Frequency ascends in each."""
        (values, over_time, over_frequency), (diagonal, axial, _) = self.map_vectors(), self.bispectra()
        backend, cells, lowest_frequency = self.backend, PROFILE_CELLS, diagonal.shape[1] // 2
        parts = [
            profile(values, cells["singular_value"], backend, span=cells["singular_value"]),
            profile(over_time, cells["time_marginal"], backend),
            profile(over_frequency, cells["frequency_marginal"], backend),
            profile(diagonal, cells["slice"], backend, first=lowest_frequency),
            profile(axial, cells["axial"], backend, first=lowest_frequency),
        ]
        return backend.xp.concatenate(parts, 1)


def entropies(
    x: Any,
    *,
    times: int = 128,
    bins: int = 128,
    clusters: int = 2,
    order: float = 0.5,
    nfft: int = 128,
    estimator: str = "direct",
    smoothing: int = 0,
    engine: str = "fused",
    device: str = "auto",
) -> Array:
    """The singular value, diagonal slice and marginal entropies of `x` [..., samples], as [..., 3].

    They do not depend on gain. A segment that is silent, not finite or under 16 samples gives NaN. The options are
    those of `spwvd`, `denoise` and `bispectrum`.

    >>> noise = np.random.default_rng(0).standard_normal((5, 1024))
    >>> entropies(noise, device="cpu").shape
    (5, 3)
    """
    settings = Settings(
        times=times,
        bins=bins,
        clusters=clusters,
        order=order,
        nfft=nfft,
        estimator=estimator,
        smoothing=smoothing,
        engine=engine,
    )
    backend = select_backend(device)
    rows, leading = as_rows(x)
    if rows.shape[1] < MIN_SAMPLES or not len(rows):
        return like_input(np.full((*leading, 3), np.nan, np.float32), x)

    def work(batch: Array) -> tuple[Array]:
        unit, _, status = normalise(batch, backend)
        return (blank_unusable(Analysis(unit, settings, backend).entropies(), status, backend),)

    (found,) = map_batches(work, rows, backend, row_bytes=settings.row_bytes(rows.shape[1]), host=not on_gpu(x))
    return like_input(found.reshape(*leading, 3), x)
