"""What is left when a waveform is taken from an aligned burst, as named faults of a transmitter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpufp.device import Array, Backend
from gpufp.features.alignment import Waveform, as_floats, delayed, least_squares
from gpufp.features.baseband import TINY, fast_length, power, wrapped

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

_TAPS = np.arange(-3, 4)
_RIDGE = 1e-3
_TAP_RIDGE = 1e-2
_EQUALISER_FLOOR = 0.05
"""Stops the equaliser from raising the noise in a notch without limit."""


def find_carrier(waveform: Waveform, residuals: np.ndarray) -> float:
    """Where the carrier lies in the waveform's band: leakage shows there, and the IQ image mirrors about it."""
    size = fast_length(8 * len(waveform.samples))
    leakage = power(np.fft.fft(residuals, size)).mean(axis=0)
    image = power(np.fft.fft(residuals * waveform.fixed, size)).mean(axis=0)
    frequencies = np.fft.fftfreq(size)
    strength = leakage + image[2 * np.arange(size) % size] / (power(waveform.fixed) ** 2).mean()
    return float(frequencies[(strength * (np.abs(frequencies) <= waveform.bandwidth)).argmax()])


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
    def _filter_basis(self) -> np.ndarray:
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
    def _tap_solver(self) -> np.ndarray:
        return least_squares(self._filter_basis, self.waveform.weights, _TAP_RIDGE).astype(np.float32)

    @cached_property
    def _matrix(self) -> np.ndarray:
        """Everything that is linear in the residual, in one product: faults, shape, then response."""
        waveform, weights = self.waveform, self.waveform.weights
        nuisance = np.array([*self._filter_basis, waveform.slope, self._fault_basis[0]])
        faults = least_squares(np.r_[self._fault_basis, nuisance[:-1]], weights, _RIDGE)[:, : len(FITTED_NAMES)]
        # Alignment has all but found the offset. This undoes what echoes added; fitting the faults too is noisier.
        faults[:, 0] = least_squares(nuisance, weights, _RIDGE)[:, -1] - waveform.corrector[:, 0]

        # Cells are narrower at the start, where a transmitter is still settling.
        cells = (np.linspace(0, 1, len(weights), endpoint=False) ** (2 / 3) * CELLS).astype(int)
        shape = _projections(waveform.fixed * (cells == np.arange(CELLS)[:, None]))
        shape -= least_squares(nuisance, weights, _RIDGE) @ (nuisance.view(float) @ shape)

        spectrum = np.fft.fftshift(np.fft.fft(waveform.fixed))
        spread = np.cumsum(np.abs(spectrum) * (power(spectrum) > 0.02 * power(spectrum).mean()))
        bands = np.minimum(spread / spread[-1] * BANDS, BANDS - 1).astype(int)
        response = _projections(np.fft.ifft(np.fft.ifftshift(spectrum * (bands == np.arange(BANDS)[:, None]), axes=1)))
        return np.concatenate([faults, shape, response], axis=1).astype(np.float32)

    def measure(self, residuals: Array, backend: Backend) -> Array:
        """[row, NAMES]. The offset is a correction to that of the alignment."""
        xp = backend.xp
        linear = as_floats(residuals, backend) @ backend.asarray(self._matrix)
        first, last = len(FITTED_NAMES), len(FITTED_NAMES) + len(SHAPE_NAMES)
        shape = linear[:, first:last].reshape(-1, CELLS, 2)
        # Receiver noise moves amplitude and phase alike, so their ratio shows the oscillator's own.
        wander = [((shape[:, gap:] - shape[:, :-gap]) ** 2).mean(axis=1) + 1e-12 for gap in (1, CELLS // 4)]
        noise = [xp.log(each[:, 1:] / each[:, :1]) for each in wander]
        level = xp.log(power(residuals).mean(axis=1, keepdims=True) + 1e-12)
        return xp.concatenate([linear[:, :first], *noise, linear[:, first:last], level, linear[:, last:]], axis=1)

    def inverse_channel(self, residuals: Array, offsets: Array, size: int, backend: Backend) -> Array:
        """[row, bin] gains that undo each row's echoes, for an FFT of `size`."""
        xp = backend.xp
        taps = (as_floats(residuals, backend) @ backend.asarray(self._tap_solver)).view(np.complex64)
        frequencies = wrapped(xp.fft.fftfreq(size) - offsets[:, None]).astype(np.float32)
        response = xp.ones(frequencies.shape, np.complex64)
        for tap, delay in enumerate(self.tap_delays):
            response += taps[:, tap, None] * xp.exp(np.complex64(-2j * np.pi * delay) * frequencies)
        return response.conj() / (power(response) + _EQUALISER_FLOOR)


def _projections(pieces: np.ndarray) -> np.ndarray:
    """[2 * sample, 2 * piece]: takes a row, seen as floats, to each piece's error of gain and of phase."""
    scaled = pieces / (power(pieces).sum(axis=1, keepdims=True) + 1e-3)
    return np.stack([scaled, 1j * scaled], axis=1).reshape(-1, pieces.shape[1]).astype(complex).view(float).T
