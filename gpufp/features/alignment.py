"""Finds a known waveform in each burst: its delay, carrier offset and gain, to a fraction of a sample and a bin."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpufp.device import CPU, Array, Backend
from gpufp.features.baseband import TINY, clip_magnitude, fast_length, peak_frequency, power, tones, wrapped

MARGIN = 16
"""Samples kept on either side of a waveform, for fractional delays to draw on."""
_LAG_SHARES = (1 / 47, 1 / 17, 1 / 7, 1 / 3)
_CANDIDATES = 3
_WIDE = 0.1
"""The bandwidth above which whole samples are too coarse a step for the search."""
_STEPS = 3
_HUBER = 4.0
"""Times the mean size of the residual: beyond it a sample counts as an impulse."""
_RIDGE = 1e-4


def delayed(samples: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """[delay, sample] copies of one host waveform."""
    size = fast_length(len(samples) + 2 * MARGIN + int(np.abs(delays).max()))
    ramps = np.exp(-2j * np.pi * np.outer(delays, np.fft.fftfreq(size)))
    return np.fft.ifft(np.fft.fft(samples, size) * ramps)[:, : len(samples)]


def least_squares(basis: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    """[2 * sample, term]: takes a complex row, seen as floats, to the real factors of `basis` [term, sample]."""
    terms = np.ascontiguousarray(basis, complex).view(float)
    weighted = terms * weights.repeat(2)
    gram = weighted @ terms.T
    return np.linalg.solve(gram + np.diag(ridge * np.diag(gram) + TINY), weighted).T


def as_floats(rows: Array, backend: Backend) -> Array:
    return backend.xp.ascontiguousarray(rows, np.complex64).view(np.float32)


@dataclass(frozen=True)
class Waveform:
    """The fixed part of a burst, from sample `start`. It is looked for up to `reach` samples either way."""

    samples: np.ndarray
    weights: np.ndarray
    """From 0, where bursts differ, to 1."""
    start: int
    reach: int

    @cached_property
    def time(self) -> np.ndarray:
        return np.arange(len(self.samples)) - (len(self.samples) - 1) / 2

    @cached_property
    def fixed(self) -> np.ndarray:
        return (self.samples * (self.weights > 0)).astype(np.complex64)

    @cached_property
    def bandwidth(self) -> float:
        """Root mean square, about the centre of the spectrum."""
        likeness = abs(np.vdot(self.samples[:-1], self.samples[1:])) / (np.vdot(self.samples, self.samples).real + TINY)
        return float(min(np.sqrt(-2 * np.log(likeness + TINY)) / (2 * np.pi), 0.3))

    @cached_property
    def slope(self) -> np.ndarray:
        """The derivative in time. Mirrored ends keep the cut at either end of the waveform out of it."""
        padded = np.pad(self.samples, MARGIN, "reflect")
        padded[:MARGIN] *= np.linspace(0, 1, MARGIN)
        padded[-MARGIN:] *= np.linspace(1, 0, MARGIN)
        return np.fft.ifft(np.fft.fft(padded) * 2j * np.pi * np.fft.fftfreq(len(padded)))[MARGIN:-MARGIN]

    @cached_property
    def corrector(self) -> np.ndarray:
        """Takes a residual to the errors of frequency and delay."""
        basis = [2j * np.pi * self.time * self.samples, -self.slope, self.samples, 1j * self.samples]
        return least_squares(np.array(basis), self.weights, _RIDGE)[:, :2].astype(np.float32)

    @cached_property
    def lags(self) -> list[int]:
        return sorted({max(1, round(share * len(self.samples))) for share in _LAG_SHARES})

    @cached_property
    def phases(self) -> np.ndarray:
        """[phase, sample]: the waveform, and if it is wide the same half a sample later."""
        return delayed(self.fixed, np.array([0, 0.5] if self.bandwidth > _WIDE else [0])).astype(np.complex64)

    @cached_property
    def lag_spectra(self) -> np.ndarray:
        """[lag, phase, bin] matched filters for the products x(t + lag) conj x(t)."""
        size = fast_length(len(self.samples) + 2 * self.reach)
        products = (self.phases[:, lag:] * self.phases[:, :-lag].conj() for lag in self.lags)
        return np.array([np.fft.fft(product, size).conj() for product in products], np.complex64)


class Position(NamedTuple):
    delay: Array
    offset: Array
    match: Array
    """The share of the burst's power, over the waveform's fixed part, that the waveform explains."""

    def rows(self, chosen: Array) -> "Position":
        return Position(*(column[chosen] for column in self))


class Aligned(NamedTuple):
    position: Position
    gain: Array
    residual: Array
    """[row, sample] of the aligned burst less the waveform, with impulses cut down."""


def _stretch(rows: Array, first: int, length: int, backend: Backend) -> Array:
    """`rows[:, first : first + length]`, with zeros where that is outside them."""
    stretch = backend.xp.zeros((len(rows), length), np.complex64)
    low, high = max(first, 0), min(first + length, rows.shape[1])
    if low < high:
        stretch[:, low - first : high - first] = rows[:, low:high]
    return stretch


def _windows(rows: Array, firsts: Array, length: int, backend: Backend) -> Array:
    """[row, window, sample] from each row's own `firsts` [row, window]."""
    xp = backend.xp
    sliding = xp.lib.stride_tricks.sliding_window_view(rows, length, axis=1)
    return sliding[xp.arange(len(rows))[:, None], firsts]


def _likely_delays(stretch: Array, waveform: Waveform, backend: Backend) -> Array:
    """[row, candidate] steps. A product of two samples does not depend on the carrier, so one FFT tries every delay."""
    xp, fft = backend.xp, backend.fft
    filters, delays = backend.asarray(waveform.lag_spectra), 2 * waveform.reach + 1
    scores = 0
    for index, lag in enumerate(waveform.lags):
        spectrum = fft.fft(stretch[:, lag:] * stretch[:, :-lag].conj(), filters.shape[2])
        scores += power(fft.ifft(spectrum[:, None] * filters[index], overwrite_x=True)[..., :delays])
    running = xp.cumsum(power(stretch) ** 2, axis=1)
    energy = running[:, len(waveform.samples) - 1 :] - running[:, :delays]
    scores /= (energy + 1e-3 * running[:, -1:] + TINY)[:, None]
    scores = scores.transpose(0, 2, 1).reshape(len(stretch), -1)
    is_peak = (scores >= xp.roll(scores, 1, axis=1)) & (scores > xp.roll(scores, -1, axis=1))
    return xp.argpartition(-scores * is_peak, _CANDIDATES, axis=1)[:, :_CANDIDATES]


def search(rows: Array, waveform: Waveform, backend: Backend = CPU) -> Position:
    """A coarse position, over every carrier offset and every delay in reach."""
    xp, length = backend.xp, len(waveform.samples)
    stretch = _stretch(rows, waveform.start - waveform.reach, length + 2 * waveform.reach, backend)
    steps, phases = _likely_delays(stretch, waveform, backend), len(waveform.phases)
    windows = _windows(stretch, steps // phases, length, backend)
    products = windows * backend.asarray(waveform.phases.conj())[steps % phases]
    spectra = power(backend.fft.fft(products.reshape(-1, length), fast_length(2 * length)))
    offsets, heights = peak_frequency(spectra, backend)

    energies = power(windows) @ backend.asarray(waveform.weights > 0, np.float32)
    matches = heights.reshape(steps.shape) / (energies * float(power(waveform.fixed).sum()) + TINY)
    best = xp.arange(len(rows)), matches.argmax(axis=1)
    return Position(steps[best] / phases - waveform.reach, offsets.reshape(steps.shape)[best], matches[best])


def cut_out(rows: Array, whole_delays: Array, first: int, length: int, reach: int, backend: Backend) -> Array:
    """`length` samples of each row from `first` plus its delay, with a margin on either side."""
    size = length + 2 * MARGIN
    stretch = _stretch(rows, first - reach - MARGIN, size + 2 * reach, backend)
    return _windows(stretch, (whole_delays + reach).astype(np.int64)[:, None], size, backend)[:, 0]


def straighten(pieces: Array, fractions: Array, offsets: Array, centre: float, backend: Backend) -> Array:
    """Takes the offset and the rest of the delay out of what `cut_out` gave. The phase at sample `centre` stays."""
    width = pieces.shape[1]
    size = fast_length(width)
    spectra = backend.fft.fft(pieces * tones(-offsets, -MARGIN - centre, width, backend), size)
    ramps = tones(fractions / size, -size // 2, size, backend)
    spectra[:, : size // 2] *= ramps[:, size // 2 :]
    spectra[:, size // 2 :] *= ramps[:, : size // 2]
    return backend.fft.ifft(spectra, overwrite_x=True)[:, MARGIN : width - MARGIN]


def refine(rows: Array, waveform: Waveform, coarse: Position, backend: Backend = CPU) -> Aligned:
    """Gauss-Newton steps with Huber's loss. Where the waveform reaches past a row's end, the residual is zero."""
    xp, length = backend.xp, len(waveform.samples)
    whole = xp.floor(coarse.delay)
    pieces = cut_out(rows, whole, waveform.start, length, waveform.reach, backend)
    places = whole[:, None] + (waveform.start + xp.arange(length))
    seen = ((places >= 0) & (places < rows.shape[1]) & backend.asarray(waveform.weights > 0)).astype(np.float32)
    samples, corrector = backend.asarray(waveform.fixed), backend.asarray(waveform.corrector)
    weighted = backend.asarray(waveform.weights * waveform.samples.conj(), np.complex64)
    energy = seen @ (weighted * samples).real + TINY
    counts = seen.sum(axis=1, keepdims=True) + TINY
    # An amplifier's error lies at the waveform's peaks, where it must not pass for impulses.
    allowance = _HUBER * xp.maximum(power(samples), 1) ** 1.5

    fraction, offset = coarse.delay - whole, coarse.offset
    for _ in range(_STEPS):
        straight = straighten(pieces, fraction, offset, (length - 1) / 2, backend)
        gain = (straight @ weighted) / energy + 1e-6
        residual = (straight * (1 / gain)[:, None] - samples) * seen
        residual = clip_magnitude(residual, allowance * (xp.abs(residual).sum(axis=1, keepdims=True) / counts), backend)
        step = as_floats(residual, backend) @ corrector
        offset = offset + xp.clip(step[:, 0], -0.5 / length, 0.5 / length)
        stride = min(0.15 / max(waveform.bandwidth, TINY), MARGIN / (2 * _STEPS))
        fraction = fraction + xp.clip(step[:, 1], -stride, stride)
    match = power(straight @ samples.conj()) / ((power(straight) * seen).sum(axis=1) * (seen @ power(samples)) + TINY)
    return Aligned(Position(whole + fraction, wrapped(offset), match), gain, residual)


def align(rows: Array, waveform: Waveform, backend: Backend = CPU) -> Aligned:
    return refine(rows, waveform, search(rows, waveform, backend), backend)
