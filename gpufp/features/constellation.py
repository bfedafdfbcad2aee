"""The `constellation` family: the modulator's faults, from the symbols of a payload that differs in every burst.

In plain moments the luck of the data hides them. Deciding the symbols first takes that luck out. The symbol rate and
the pulse are learned, and the family steps aside unless the bursts then prove to hold QPSK or BPSK.
"""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.device import CPU, Array, Kernel
from gpufp.features.baseband import TINY, fast_length, peak_frequency, power, squared, tones, without_impulses
from gpufp.features.blind_carrier import blind_carrier
from gpufp.features.family import Batch, Block, Family
from gpufp.features.launching import launch_rows
from gpufp.transforms.steady_state import Settings

if TYPE_CHECKING:
    from gpufp.features.training import Training

LONGEST = 8192
FEWEST_SYMBOLS = 32
NAMES = (
    *("symbol_image_size", "symbol_image_real", "symbol_image_imag"),
    *("symbol_leakage_size", "symbol_leakage_real", "symbol_leakage_imag"),
    *("symbol_cross_real", "symbol_cross_imag", "carrier_symbol_drift"),
)
_FAULTS = Kernel("constellation", "modulator_faults")
_POOL = 96
_PULSE_BINS = 256
_SAMPLES_A_SYMBOL = 8
_ECHOES = 2
_SETTLING = 6
"""Symbols after a turn-on that are left out."""
_LINE, _WORST_ERROR = 1.5, 0.12
"""A symbol rate stands this far above its floor, and true symbols miss their points by at most this share of power."""


@dataclass(frozen=True, eq=False)
class Modem:
    rate: float
    """Symbols a sample."""
    pulse: np.ndarray
    """The matched filter's gain, in FFT order."""

    @property
    def factor(self) -> int:
        """How much finer the samples must be for a straight line between two to be exact enough."""
        return max(int(np.ceil(_SAMPLES_A_SYMBOL * self.rate - 0.1)), 1)

    def symbols_in(self, length: int) -> int:
        return int((length * self.factor - 2) * (self.rate / self.factor))

    def gains(self, size: int) -> np.ndarray:
        return np.interp(np.fft.fftfreq(size), np.fft.fftfreq(_PULSE_BINS), self.pulse, period=1).astype(np.float32)


class Constellation(Family):
    """IQ image and carrier leakage. A receiver cannot tell quarter turns apart, so their angles are multiplied up."""

    name = "constellation"
    learns = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.modem: Modem | None = None

    def fit(self, training: "Training") -> None:
        rows = _centred(training.sample(_POOL, LONGEST)[0])
        modem = _learn_modem(rows)
        fits = modem is not None and np.median(_measure(rows, modem)[:, -1]) < _WORST_ERROR
        self.modem = modem if fits else None
        self.stepped_aside = None if fits else f"the bursts do not show {FEWEST_SYMBOLS} clear symbols of QPSK or BPSK"

    def blocks(self) -> dict[str, Block]:
        return {"all": Block(NAMES, carries_carrier=False, coloured=False)} if self.modem else {}

    def compute(self, batch: Batch) -> Array:
        assert self.modem is not None
        backend, rows, modem = batch.backend, batch.rows[:, :LONGEST], self.modem
        values, length = backend.xp.empty((len(rows), len(NAMES)), np.float32), rows.shape[1]
        if length * modem.rate < FEWEST_SYMBOLS / 2:
            values[:] = np.nan
        elif backend.has_kernels:
            size, count = fast_length(length), modem.symbols_in(length)
            line_size = fast_length(4 * count)
            cells = 3 * count + max(3 * size + modem.factor * length, 2 * line_size)
            tables = blind_carrier(rows, backend).frequency, backend.constant(Modem.gains, modem, size)
            sizes = size, modem.factor, modem.rate, count, line_size
            launch_rows(_FAULTS, rows, length, cells, backend, *tables, *sizes, values)
        else:
            values[:] = _measure(_centred(rows), modem)[:, :-1]
        return values

    def row_bytes(self, length: int) -> int:
        return int(min(length, LONGEST) * (128 + 1024 * self.modem.rate)) if self.modem else 0

    def describe(self) -> dict[str, Any]:
        return {"samples_a_symbol": self.modem and 1 / self.modem.rate}

    def state(self) -> dict[str, Any]:
        return {"modem": self.modem and asdict(self.modem), "stepped_aside": self.stepped_aside}

    def restore(self, state: dict[str, Any]) -> None:
        self.modem, self.stepped_aside = state["modem"] and Modem(**state["modem"]), state["stepped_aside"]


def _centred(rows: np.ndarray) -> np.ndarray:
    return without_impulses(rows, CPU) * tones(-blind_carrier(rows, CPU).frequency, 0, rows.shape[1], CPU)


def _learn_modem(rows: np.ndarray) -> Modem | None:
    # Only training needs it, and it is slow to import.
    from scipy.ndimage import median_filter, uniform_filter1d

    length = rows.shape[1]
    size = _PULSE_BINS * -(-length // _PULSE_BINS)
    spectrum = power(np.fft.fft(rows, size)).mean(axis=0)
    spectrum = np.roll(spectrum, size // _PULSE_BINS // 2).reshape(_PULSE_BINS, -1).mean(axis=1)
    # The median takes out lines, such as a preamble's tone.
    spectrum = uniform_filter1d(median_filter(spectrum, 7, mode="wrap"), 3, mode="wrap")
    spectrum = (spectrum + np.roll(spectrum[::-1], 1)) / 2
    pulse = np.sqrt(np.maximum(spectrum - np.quantile(spectrum, 0.3), 0) / (spectrum.max() + TINY)).astype(np.float32)

    envelopes = power(_filtered(rows, Modem(0, pulse)))
    size = fast_length(8 * length)
    rhythm = power(np.fft.rfft((envelopes - envelopes.mean(axis=1, keepdims=True)) * np.hanning(length), size)).mean(0)
    standing = rhythm / (median_filter(rhythm, 16 * size // length + 1, mode="nearest") + 1e-4 * rhythm.max() + TINY)
    standing[: FEWEST_SYMBOLS * size // length] = 0
    return Modem(float(standing.argmax() / size), pulse) if standing.max() > _LINE else None


def _filtered(rows: np.ndarray, modem: Modem) -> np.ndarray:
    """Through the matched filter, at the modem's `factor` times the sample rate."""
    length, factor = rows.shape[1], modem.factor
    size = fast_length(length)
    spectra = CPU.fft.fft(rows, size) * modem.gains(size)
    if factor > 1:
        gap = np.zeros((len(rows), (factor - 1) * size), np.complex64)
        spectra = np.concatenate([spectra[:, : size // 2], gap, spectra[:, size // 2 :]], axis=1)
    return CPU.fft.ifft(spectra)[:, : factor * length]


def _symbols(rows: np.ndarray, modem: Modem) -> np.ndarray:
    """[row, symbol] of unit power, timed by Oerder and Meyr's method and turned so that they lie on the axes."""
    count = modem.symbols_in(rows.shape[1])
    rows, rate = _filtered(rows, modem), modem.rate / modem.factor
    clock = np.asarray(np.exp(2j * np.pi * rate * np.arange(rows.shape[1])), np.complex64)
    envelopes = power(rows)
    timing = np.angle((envelopes - envelopes.mean(axis=1, keepdims=True)) @ clock) / (2 * np.pi) % 1
    places = (timing[:, None] + np.arange(count)) / rate
    whole = places.astype(np.int64)
    before, after = np.take_along_axis(rows, whole, axis=1), np.take_along_axis(rows, whole + 1, axis=1)
    symbols = before + (after - before) * (places - whole).astype(np.float32)

    fourth = squared(squared(symbols)) / (power(symbols) + TINY)
    line = peak_frequency(power(CPU.fft.fft(fourth, fast_length(4 * count))), CPU)[0]
    phase = np.angle((fourth * tones(-line, 0, count, CPU)).sum(axis=1, keepdims=True))
    symbols = symbols * tones(-line / 4, 0, count, CPU) * np.exp(-0.25j * phase)
    return symbols / np.sqrt(power(symbols).mean(axis=1, keepdims=True) + TINY)


def _steady(symbols: np.ndarray) -> np.ndarray:
    """1 where the transmitter is on and has settled, and the symbols on either side are known."""
    count = symbols.shape[1]
    is_on = power(symbols) > 0.25
    running = np.cumsum(is_on, axis=1)
    steady = np.zeros(symbols.shape, np.float32)
    span = _SETTLING + _ECHOES
    steady[:, _SETTLING : count - _ECHOES] = running[:, span:] - running[:, :-span] >= span - 1
    return steady * is_on


def _measure(rows: np.ndarray, modem: Modem) -> np.ndarray:
    """[row, NAMES and the error's power]. Fits the symbols by their decisions, with echoes and a wandering phase."""
    symbols = _symbols(rows, modem)
    steady, count = _steady(symbols), symbols.shape[1]
    time = np.asarray(np.linspace(-1, 1, count), np.float32)
    cleaned = symbols
    for _ in range(2):
        points = np.where(
            np.abs(cleaned.real) > np.abs(cleaned.imag), np.sign(cleaned.real), 1j * np.sign(cleaned.imag)
        )
        echoes = [np.roll(points, lag, axis=1) for lag in range(-_ECHOES, _ECHOES + 1) if lag]
        wander = [points * (time**2 - 1 / 3), points * time, points * time**3]
        terms = np.stack([points, points.conj(), np.ones_like(points), *wander, *echoes], axis=1).astype(np.complex64)
        weighted = terms.conj() * steady[:, None]
        gram = weighted @ terms.transpose(0, 2, 1) + 0.1 * np.eye(terms.shape[1])
        factors = np.linalg.solve(gram, (weighted @ symbols[:, :, None]).astype(np.complex128))[:, :, 0]
        gain = factors[:, 0] + 1e-6
        errors = (symbols - (factors.astype(np.complex64)[:, None] @ terms)[:, 0]) / gain[:, None]
        cleaned = points + errors

    image, leakage = factors[:, 1] / gain, factors[:, 2] / (gain + factors[:, -len(echoes) :].sum(axis=1))
    image_size, leakage_size = np.abs(image) + 1e-9, np.abs(leakage) + 1e-9
    image_turn, leakage_turn = image / image_size, squared(leakage / leakage_size)
    image, leakage = image_size * squared(image_turn), leakage_size * squared(leakage_turn)
    cross = np.sqrt(image_size * leakage_size) * leakage_turn * image_turn.conj()
    drift = (factors[:, 3] / gain).imag * (4 / np.pi) * (modem.rate / count) ** 2
    error = ((power(errors) * steady).sum(axis=1) + 1) / (steady.sum(axis=1) + 1)
    values = [image_size, image.real, image.imag, leakage_size, leakage.real, leakage.imag, cross.real, cross.imag]
    return np.stack([*values, drift, error], axis=1)
