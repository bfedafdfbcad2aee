"""Labelled bursts in memory, for tests and trials."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.simulate.channels import Channel, Link
from gpufp.simulate.checks import Stream, check_between, generator
from gpufp.simulate.emitters import Emitter, as_emitters, phasor, transmit
from gpufp.simulate.waveforms import WAVEFORMS

MOST_SAMPLES = 1 << 22
MOST_BYTES = 64 << 30
_BLOCK_SAMPLES = 1 << 16
_TRANSIENT_SYMBOLS = 16
_TRANSIENT_LEAD, _TRANSIENT_JITTER = 0.1, 0.05
_SYMBOLS_BETWEEN_BURSTS = 2250
"""Iridium's frame of 90 ms. It sets how far the sea moves from one row to the next."""


class LabelledBursts(NamedTuple):
    x: np.ndarray
    """[burst, sample], complex64 or float32."""
    labels: np.ndarray
    """Each burst's emitter, by name."""
    groups: np.ndarray
    """Each burst's recording, as a number. A recording holds one emitter."""


def empty_rows(count: int, samples: int, *, real: bool) -> np.ndarray:
    check_whole("samples", samples, 1, MOST_SAMPLES)
    dtype = np.dtype(np.float32 if real else np.complex64)
    size = count * samples * dtype.itemsize
    if size > MOST_BYTES:
        raise UsageError(
            f"{count:,} rows of {samples:,} samples would take {size >> 30:,} GiB, and the limit is "
            f"{MOST_BYTES >> 30}. Ask for fewer, or write a file with write_capture"
        )
    return np.empty((count, samples), dtype)


def blocks(rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each block's first row and a view of it, small enough for its working arrays to stay in the cache."""
    size = max(1, _BLOCK_SAMPLES // rows.shape[1])
    return ((first, rows[first : first + size]) for first in range(0, len(rows), size))


def radiate(emitter: Emitter, waveform: str, since_start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One emitter's bursts, at [burst, sample] times in true symbols since each began."""
    time = since_start * (1 + emitter.clock_error)
    return transmit(emitter, WAVEFORMS[waveform](time, rng), time, rng)


def labelled_bursts(
    emitters: int | Sequence[Emitter] = 6,
    *,
    bursts: int = 50,
    recordings: int = 1,
    samples: int = 1024,
    waveform: str = "iridium",
    channel: Channel | None = None,
    samples_per_symbol: float | None = None,
    center: float = 0.0,
    real: bool = False,
    lead: float | None = None,
    jitter: float | None = None,
    seed: int = 0,
) -> LabelledBursts:
    """`bursts` rows from each of `recordings` recordings of each emitter, in that order.

    A row turns on after `lead` samples and up to `jitter` more: by default at once, give or take a sample, but for a
    `transient`, which has 10 to 15 % of quiet first. `center` is in cycles a sample; `real` rows need one above 0.
    `seed` changes payloads, channels and noise, never the emitters.

    >>> x, labels, groups = labelled_bursts(3, bursts=10, recordings=2, channel=Channel(snr_db=10, multipath=0.2))
    >>> x.shape, str(labels[-1]), int(groups[-1])
    ((60, 1024), 'emitter-03', 5)
    """
    emitters, channel = as_emitters(emitters), channel or Channel()
    check_whole("bursts", bursts, 1, 1 << 30)
    check_whole("recordings", recordings, 1, 100_000)
    check_choice("waveform", waveform, WAVEFORMS)
    check_between("center", center, -0.5, 0.5)
    if real and not 0 < center < 0.5:
        raise UsageError(f"real rows need a carrier, but center is {center}; give one between 0 and 0.5, such as 0.125")
    x = empty_rows(len(emitters) * recordings * bursts, samples, real=real)

    is_transient = waveform == "transient"
    if samples_per_symbol is None:
        samples_per_symbol = {"iridium": 8, "qpsk": 16, "transient": max(samples / _TRANSIENT_SYMBOLS, 1)}[waveform]
    if lead is None:
        lead = samples * _TRANSIENT_LEAD if is_transient else 0
    if jitter is None:
        jitter = samples * _TRANSIENT_JITTER if is_transient else 1
    check_between("samples_per_symbol", samples_per_symbol, 1, MOST_SAMPLES)
    check_between("lead", lead, -MOST_SAMPLES, samples)
    check_between("jitter", jitter, 0, MOST_SAMPLES)

    for group, recording in enumerate(x.reshape(-1, bursts, samples)):
        place = divmod(group, recordings)
        link = Link(channel, samples_per_symbol, generator(seed, Stream.LINK, *place))
        rng, noise_rng = generator(seed, Stream.SIGNAL, *place), generator(seed, Stream.NOISE, *place)
        for first, block in blocks(recording):
            turn_on = lead + jitter * rng.random((len(block), 1))
            sent = radiate(emitters[place[0]], waveform, (np.arange(samples) - turn_on) / samples_per_symbol, rng)
            starts = (first + np.arange(len(block))) * (samples + _SYMBOLS_BETWEEN_BURSTS * samples_per_symbol)
            arrived = link.carry(sent, starts, center)
            signal = math.sqrt(2) * arrived.real if real else arrived
            block[:] = signal + channel.noise(block.shape, noise_rng, real=real)

    names = np.array([emitter.name for emitter in emitters])
    return LabelledBursts(x, names.repeat(recordings * bursts), np.arange(len(x)) // bursts)


def reference_segments(count: int, seed: int = 0, samples: int = 1024) -> np.ndarray:
    """The workload of the speed figures: complex QPSK of 2 to 32 samples a symbol, any carrier, -3 to 20 dB.

    >>> reference_segments(5).shape
    (5, 1024)
    """
    check_whole("count", count, 0, 1 << 30)
    x, rng = empty_rows(count, samples, real=False), generator(seed, Stream.REFERENCE)
    n = np.arange(samples)
    for _, block in blocks(x):
        each = (len(block), 1)
        symbols = rng.integers(4, size=block.shape, dtype=np.uint8)
        held = np.take_along_axis(symbols, n >> rng.integers(1, 6, each), axis=1)
        noise_amplitude = (10 ** (-rng.uniform(-3, 20, each) / 20)).astype(np.float32)
        block[:] = phasor(held / 4 + rng.uniform(-0.4, 0.4, each) * n)
        block += noise_amplitude * Channel(snr_db=0).noise(block.shape, rng)
    return x
