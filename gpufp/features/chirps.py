"""The carrier of a burst of chirps whose symbols training never saw, as when a LoRa header changes.

It serves rows of one sample a chip, as LoRa receivers cut them. Each symbol starts at the same phase, so once the
symbols are decided, the phase from one to the next gives the carrier, but for a whole number of bins.
"""

from typing import NamedTuple

import numpy as np

from gpufp.device import CPU, Array, Backend, Kernel
from gpufp.features.alignment import cut_out
from gpufp.features.baseband import TINY, peak_frequency, power, without_impulses, wrapped
from gpufp.features.launching import launch_rows
from gpufp.features.waveform import LONGEST, MARGIN, Waveform

_CHIRPS = Kernel("chirps", "chirp_carrier")
_SYMBOLS = (4, 8)
_CHIPS = (32, 2048)
_FRACTIONS, _PADDING, _TURNS = 8, 4, 64
"""Delays tried in each sample, frequencies in each bin, and turns of phase from one symbol to the next."""


class Chirps(NamedTuple):
    chips: int
    """Samples, and bins, in a symbol."""
    symbols: int
    start: int
    reach: int
    centre: float = 0.0
    """The carrier is taken to lie within half a bin of this."""

    def checked(self) -> "Chirps":
        """The kernel's arrays are no larger than these limits."""
        is_size = _CHIPS[0] <= self.chips <= _CHIPS[1] and self.chips.bit_count() == 1
        if not (is_size and _SYMBOLS[0] <= self.symbols <= _SYMBOLS[1] and 0 <= self.reach <= self.chips):
            raise ValueError("its chirps are of no known size")
        return self


class Dechirped(NamedTuple):
    offset: Array
    match: Array
    delay: Array


def learn_chirps(waveform: Waveform, rows: np.ndarray, match: float) -> Chirps | None:
    """The symbols' length and place, if ideal chirps explain half as much of the host `rows` as the waveform does."""
    steps = waveform.fixed[1:] * waveform.fixed[:-1].conj()
    lag = _CHIPS[0] // 4
    slope = np.angle(np.vdot(steps[:-lag], steps[lag:])) / (2 * np.pi * lag)
    chips = 1 << round(-np.log2(np.clip(slope, TINY, 1)))
    symbols = min(len(waveform.samples) // chips, _SYMBOLS[1])
    if not _CHIPS[0] <= chips <= _CHIPS[1] or symbols < _SYMBOLS[0] or waveform.bandwidth < 0.25:
        return None
    starts = waveform.start + np.arange(-1, 3) * chips // 4
    tried = [_dechirp(rows, Chirps(chips, symbols, int(start), chips // 8)) for start in starts]
    start, best = max(zip(starts, tried, strict=True), key=lambda pair: np.median(pair[1].match))
    found = Chirps(chips, symbols, round(start + np.median(best.delay)), min(waveform.near, chips // 8))
    return found if np.median(dechirp(rows, found, np.ones(len(rows), bool), CPU).match) > match / 2 else None


def dechirp(rows: Array, chirps: Chirps, is_wanted: Array, backend: Backend) -> Dechirped:
    """Zeros for a row that is not wanted, which costs nothing."""
    found, length = backend.xp.zeros((3, len(rows)), np.float32), min(rows.shape[1], LONGEST)
    if backend.has_kernels:
        cells = length + 2 * _PADDING * chirps.chips
        launch_rows(_CHIRPS, rows, length, cells, backend, is_wanted, *chirps, found)
    else:
        # One at a time: a row's trials fill the cache.
        for row in np.flatnonzero(is_wanted):
            found[:, row, None] = _dechirp(without_impulses(rows[row, None, :length], backend), chirps)
    return Dechirped(*found)


def _symbol(value: np.ndarray | int, time: np.ndarray, chips: int) -> np.ndarray:
    cycles = time * (time / 2 + value) / chips - time / 2 - np.maximum(time + value - chips, 0)
    radians = (2 * np.pi * wrapped(cycles)).astype(np.float32)
    return np.cos(radians) + 1j * np.sin(radians)


def _dechirp(rows: np.ndarray, chirps: Chirps) -> Dechirped:
    chips, symbols, start, reach, centre = chirps
    time, fractions, wholes = np.arange(chips), np.arange(_FRACTIONS) / _FRACTIONS, np.arange(-reach, reach + 1)
    pieces = cut_out(rows, np.full(len(rows), start), chips * symbols)[:, MARGIN:-MARGIN].reshape(-1, symbols, chips)
    peaks = power(CPU.fft.fft(pieces * _symbol(0, time, chips).conj(), _PADDING * chips)).argmax(axis=2) / _PADDING

    # [row, fraction, symbol, value]: a fraction of a sample splits a symbol's peak, so its neighbours are tried too.
    values = (np.floor(peaks[:, None] + fractions[:, None] + 0.5)[..., None] + np.arange(-1, 2)) % chips
    ideal = _symbol(values[..., None], time - fractions[:, None, None, None], chips)
    sums = (ideal.conj() @ pieces[:, None, :, :, None])[..., 0]
    best = power(sums).argmax(axis=3)[..., None]
    sums, values = (np.take_along_axis(each, best, axis=3).swapaxes(2, 3) for each in (sums, values))

    # A whole sample more moves every symbol by a bin, which shows only in its phase.
    turned = sums * np.exp(2j * np.pi * values * wholes[:, None] / chips)
    spectra = power(CPU.fft.fft(turned, _TURNS)).reshape(len(rows), -1, _TURNS)
    trial = spectra.max(axis=2).argmax(axis=1)
    turn, height = peak_frequency(spectra[np.arange(len(rows)), trial], CPU)
    match = height / (power(pieces).sum(axis=(1, 2)) * chips * symbols + TINY)
    offset = centre + wrapped(turn - centre * chips) / chips
    return Dechirped(offset, match, fractions[trial // len(wholes)] + wholes[trial % len(wholes)])
