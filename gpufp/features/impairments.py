"""What is left when a waveform is taken from an aligned burst, as named faults of a transmitter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpufp.device import CPU, Array
from gpufp.features.baseband import TINY, fast_length, power, tones
from gpufp.features.waveform import Waveform, delayed, least_squares

FITTED_NAMES = (
    "carrier_offset",
    "carrier_drift",
    "clock_error",
    "amplitude_droop",
    "iq_image_real",
    "iq_image_imag",
    "leakage_real",
    "leakage_imag",
    "am_to_am",
    "am_to_pm",
)
NOISE_NAMES = ("phase_noise_fast", "phase_noise_slow")
CELLS, BANDS = 16, 8
SHAPE_NAMES = tuple(f"residual_{part}_{cell:02}" for cell in range(CELLS) for part in ("amplitude", "phase"))
RESPONSE_NAMES = tuple(f"response_{part}_{band}" for band in range(BANDS) for part in ("gain", "phase"))
NAMES = (*FITTED_NAMES, *NOISE_NAMES, *SHAPE_NAMES, "residual_level", *RESPONSE_NAMES)
LINEAR_NAMES = (*FITTED_NAMES, *SHAPE_NAMES, *RESPONSE_NAMES)

_TAPS = np.arange(-3, 4)
_RIDGE = 1e-3
_TAP_RIDGE = 1e-2


def find_carrier(waveform: Waveform, residuals: np.ndarray) -> float:
    """Where the carrier lies in the waveform's band: leakage shows there, and the IQ image mirrors about it."""
    size = fast_length(8 * len(waveform.samples))
    leakage = power(np.fft.fft(residuals, size)).sum(axis=0)
    image = power(np.fft.fft(residuals * waveform.fixed, size)).sum(axis=0)
    frequencies = np.fft.fftfreq(size)
    strength = leakage + image[2 * np.arange(size) % size] / (power(waveform.fixed) ** 2).mean()
    return float(frequencies[(strength * (np.abs(frequencies) <= waveform.bandwidth)).argmax()])


def has_receiver_spur(residuals: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether a line stays at the rows' zero, wherever the carrier is. Measures that see it then carry the carrier."""
    at_zero = power((residuals * tones(offsets, 0, residuals.shape[1], CPU)).sum(axis=1)).mean()
    return bool(at_zero > max(1.5 * power(residuals.sum(axis=1)).mean(), 10 * power(residuals).sum(axis=1).mean()))


def phase_noise(shape: Array, xp: Any) -> Array:
    """[row, NOISE_NAMES]. Receiver noise moves amplitude and phase alike, so their ratio shows the oscillator's own."""
    cells = shape.reshape(-1, CELLS, 2)
    wander = xp.stack([((cells[:, gap:] - cells[:, :-gap]) ** 2).mean(axis=1) for gap in (1, CELLS // 4)], 1) + 1e-12
    return xp.log(wander[..., 1] / wander[..., 0])


@dataclass(frozen=True)
class Gauge:
    """Measures residuals of one waveform. The waveform is the fleet's average, so faults are relative to that.

    A short filter is fitted beside the faults, so that echoes are not taken for them.
    """

    waveform: Waveform
    carrier: float

    @cached_property
    def tap_delays(self) -> np.ndarray:
        return _TAPS * np.clip(1 / (6 * self.waveform.bandwidth + TINY), 1, len(self.waveform.samples) / 32 + 1)

    @cached_property
    def filter_basis(self) -> np.ndarray:
        echoes = delayed(self.waveform.samples, self.tap_delays)
        return np.stack([echoes, 1j * echoes], axis=1).reshape(-1, echoes.shape[1])

    @cached_property
    def _fault_basis(self) -> np.ndarray:
        samples, time = self.waveform.samples, self.waveform.time
        tone = np.exp(2j * np.pi * self.carrier * time)
        image, compression = samples.conj() * tone**2, samples * (power(samples) - 1)
        # The clock stretches the modulation, not the carrier.
        stretch = time * (self.waveform.slope - 2j * np.pi * self.carrier * samples)
        ramps = [2j * np.pi * time * samples, 1j * np.pi * time**2 * samples, stretch, time / len(time) * samples]
        return np.array([*ramps, image, 1j * image, tone, 1j * tone, compression, 1j * compression])

    @cached_property
    def tap_solver(self) -> np.ndarray:
        return least_squares(self.filter_basis, self.waveform.weights, _TAP_RIDGE).astype(np.float32)

    @cached_property
    def _nuisance(self) -> np.ndarray:
        waveform = self.waveform
        return np.array([*self.filter_basis, waveform.slope, 2j * np.pi * waveform.time * waveform.samples])

    @cached_property
    def offset_correction(self) -> np.ndarray:
        """Alignment has all but found the offset. This undoes what echoes added; fitting the faults too is noisier."""
        return least_squares(self._nuisance, self.waveform.weights, _RIDGE)[:, -1] - self.waveform.corrector[:, 0]

    @cached_property
    def matrix(self) -> np.ndarray:
        """[2 * sample, LINEAR_NAMES]: takes a residual, seen as floats, to its measures."""
        waveform, weights, nuisance = self.waveform, self.waveform.weights, self._nuisance
        faults = least_squares(np.r_[self._fault_basis, nuisance[:-1]], weights, _RIDGE)[:, : len(FITTED_NAMES)]
        faults[:, 0] = self.offset_correction

        # Cells are narrower at the start, where a transmitter is still settling.
        cells = (np.linspace(0, 1, len(weights), endpoint=False) ** (2 / 3) * CELLS).astype(int)
        shape = _projections(waveform.fixed * (cells == np.arange(CELLS)[:, None]))
        shape -= least_squares(nuisance, weights, _RIDGE) @ (nuisance.view(float) @ shape)

        spectrum = np.fft.fftshift(np.fft.fft(waveform.fixed))
        spread = np.cumsum(np.abs(spectrum) * (power(spectrum) > 0.02 * power(spectrum).mean()))
        bands = np.minimum(spread / spread[-1] * BANDS, BANDS - 1).astype(int)
        response = _projections(np.fft.ifft(np.fft.ifftshift(spectrum * (bands == np.arange(BANDS)[:, None]), axes=1)))
        return np.concatenate([faults, shape, response], axis=1).astype(np.float32)


def _projections(pieces: np.ndarray) -> np.ndarray:
    """[2 * sample, 2 * piece]: takes a row, seen as floats, to each piece's error of gain and of phase."""
    scaled = pieces / (power(pieces).sum(axis=1, keepdims=True) + 1e-3)
    return np.stack([scaled, 1j * scaled], axis=1).reshape(-1, pieces.shape[1]).astype(complex).view(float).T
