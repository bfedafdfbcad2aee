"""Ideal baseband signals of unit power, at any instants. `time` is [burst, sample], in symbols since the turn-on."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

IRIDIUM_SYMBOL_RATE = 25_000.0
IRIDIUM_CENTER = 1622e6
IRIDIUM_TONE_SYMBOLS = 16
IRIDIUM_FRAME_SYMBOLS = (131, 191)
IRIDIUM_WORD = (0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1)
CHANNEL_SPACING = 5 / 3
"""In symbol rates: Iridium's 41.667 kHz."""

_ROLL_OFF = 0.4
IRIDIUM_BANDWIDTH = 1 + _ROLL_OFF
_HALF_SPAN = 6
_PHASES = 32
_QPSK = np.exp(2j * np.pi * (np.arange(4) / 4 + 1 / 8)).astype(np.complex64)


def _random_symbols(time: np.ndarray, rng: np.random.Generator, spare: int = 0) -> np.ndarray:
    return _QPSK[rng.integers(4, size=(len(time), int(time.max(initial=0)) + 1 + spare), dtype=np.uint8)]


def qpsk(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random QPSK with rectangular pulses."""
    return np.take_along_axis(_random_symbols(time, rng), np.maximum(time, 0).astype(np.intp), axis=1)


@cache
def _root_raised_cosine() -> np.ndarray:
    """[symbol, phase] weights of the symbols around an instant, from the pulse's spectrum."""
    length = 64 * _PHASES
    into_skirt = (np.abs(np.fft.fftfreq(length, 1 / _PHASES)) - (1 - _ROLL_OFF) / 2) / _ROLL_OFF
    pulse = np.fft.ifft(np.cos(np.pi / 2 * np.clip(into_skirt, 0, 1))).real * _PHASES
    distance = np.arange(_HALF_SPAN, -_HALF_SPAN - 1, -1)[:, None] * _PHASES + np.arange(_PHASES)
    return pulse[distance].astype(np.complex64)


def iridium(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A tone, the downlink's unique word in BPSK, then random QPSK, in root raised cosine pulses."""
    header = _QPSK[2 * np.array((0,) * (_HALF_SPAN + IRIDIUM_TONE_SYMBOLS) + IRIDIUM_WORD)]
    symbols = _random_symbols(time, rng, spare=2 * _HALF_SPAN + 1)
    symbols[:, : len(header)] = header[: symbols.shape[1]]
    around = np.ascontiguousarray(sliding_window_view(symbols, 2 * _HALF_SPAN + 1, axis=1))
    fine = (around @ _root_raised_cosine()).reshape(len(time), -1)

    place = np.maximum(time, 0) * _PHASES
    whole = place.astype(np.intp)
    fraction = (place - whole).astype(np.float32)
    whole += np.arange(len(time))[:, None] * fine.shape[1]
    before = fine.take(whole)
    return before + (fine.take(whole + 1) - before) * fraction


def carrier(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """No modulation: a keyed radio, which shows only its turn-on."""
    return np.ones(time.shape, np.complex64)


WAVEFORMS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "iridium": iridium,
    "qpsk": qpsk,
    "transient": carrier,
}
