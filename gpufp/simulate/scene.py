"""Bursts of several emitters in one stream of samples, made a block at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.simulate.arrays import radiate
from gpufp.simulate.channels import Channel, Link
from gpufp.simulate.checks import Stream, check_between, generator
from gpufp.simulate.emitters import Emitter
from gpufp.simulate.waveforms import CHANNEL_SPACING, IRIDIUM_FRAME_SYMBOLS, IRIDIUM_TONE_SYMBOLS, WAVEFORMS

MOST_SLOT_SAMPLES = 1 << 24
_BLOCK_SAMPLES = 1 << 19
_SYMBOLS = tuple(IRIDIUM_TONE_SYMBOLS + frame for frame in IRIDIUM_FRAME_SYMBOLS)
_GUARD_SYMBOLS = 10
_PEAK_OF_BURST, _PEAK_OF_NOISE = 2.0, 4.5


class Plan(NamedTuple):
    """A block's bursts, in the order that they start."""

    starts: np.ndarray
    """Counted from the start of the stream."""
    lengths: np.ndarray
    senders: np.ndarray
    centers: np.ndarray
    """Of each burst's carrier, in cycles a sample."""


class Scene:
    """Time is cut into slots. Each holds a burst on a random carrier or, with `overlap`, on every carrier.

    Each block of slots has its own random streams, so blocks can be made in any order and on any thread.
    """

    def __init__(
        self,
        emitters: Sequence[Emitter],
        channel: Channel,
        *,
        waveform: str,
        samples_per_symbol: float,
        carriers: int,
        overlap: bool,
        duty: float,
        real: bool,
        seed: int,
    ) -> None:
        check_choice("waveform", waveform, WAVEFORMS)
        check_whole("carriers", carriers, 1, 1024)
        check_between("duty", duty, 1e-4, 0.75)
        band = 0.5 if real else 1.0
        needed = max(carriers * CHANNEL_SPACING + 2 * channel.doppler, 2) / band
        if samples_per_symbol < needed:
            raise UsageError(
                f"the sample rate is {samples_per_symbol:.3g} times the symbol rate, but {carriers} carrier(s) and "
                f"their Doppler shift need {needed:.3g} times. Raise the sample rate, or use fewer carriers"
            )
        self.slot = math.ceil(np.mean(_SYMBOLS) * samples_per_symbol / duty)
        if self.slot > MOST_SLOT_SAMPLES:
            raise UsageError(
                f"bursts would be {self.slot:,} samples apart, and the limit is {MOST_SLOT_SAMPLES:,}. "
                "Raise the duty or the symbol rate"
            )
        self.emitters, self.channel, self.waveform, self.real, self.seed = emitters, channel, waveform, real, seed
        self.samples_per_symbol = samples_per_symbol
        self.centers = (np.arange(carriers) - (carriers - 1) / 2) * CHANNEL_SPACING / samples_per_symbol + real / 4
        self.bursts_a_slot = carriers if overlap else 1
        self.block_samples = self.slot * max(1, _BLOCK_SAMPLES // self.slot)
        self.links = [
            Link(channel, samples_per_symbol, generator(seed, Stream.LINK, n, 0)) for n in range(len(emitters))
        ]

    @property
    def peak(self) -> float:
        """A value that only impulses exceed."""
        burst = _PEAK_OF_BURST * (1 + self.channel.sea + self.channel.multipath)
        return (self.bursts_a_slot * burst + _PEAK_OF_NOISE * self.channel.noise_amplitude) * (1 + self.real / 2)

    def plan(self, block: int, samples: int, bursts: int | None) -> Plan:
        """The block's bursts, but for those that would outlast `samples` or outnumber `bursts`."""
        rng = generator(self.seed, Stream.PLAN, block)
        count = self.block_samples // self.slot * self.bursts_a_slot
        numbers = block * count + np.arange(count)
        symbols = rng.integers(min(_SYMBOLS), max(_SYMBOLS), count, endpoint=True)
        lengths = np.ceil(symbols * self.samples_per_symbol).astype(int)
        guard = int(_GUARD_SYMBOLS * self.samples_per_symbol)
        starts = numbers // self.bursts_a_slot * self.slot + rng.integers(guard, self.slot - guard - lengths)
        lanes = numbers % self.bursts_a_slot if self.bursts_a_slot > 1 else rng.integers(len(self.centers), size=count)

        kept = np.flatnonzero((starts + lengths <= samples) & (numbers < (math.inf if bursts is None else bursts)))
        senders = rng.permutation(numbers[kept] % len(self.emitters))
        order = np.argsort(starts[kept], kind="stable")
        kept = kept[order]
        return Plan(starts[kept], lengths[kept], senders[order], self.centers[lanes[kept]])

    def render(self, block: int, plan: Plan) -> np.ndarray:
        """The block's samples, in which a burst has about unit power."""
        samples = self.channel.noise((self.block_samples,), generator(self.seed, Stream.NOISE, block), real=self.real)
        rng = generator(self.seed, Stream.SIGNAL, block)
        for sender in np.unique(plan.senders):
            starts, lengths, _, centers = (column[plan.senders == sender] for column in plan)
            # One symbol more, for the echoes.
            n = np.arange(lengths.max() + math.ceil(self.samples_per_symbol))
            time = (n - rng.random((len(starts), 1))) / self.samples_per_symbol
            sent = radiate(self.emitters[sender], self.waveform, time, rng)
            sent *= np.clip((lengths[:, None] - n) / self.samples_per_symbol, 0, 1).astype(np.float32)
            arrived = self.links[sender].carry(sent, starts, centers)
            for start, burst in zip(starts - block * self.block_samples, arrived, strict=True):
                place = samples[start : start + len(burst)]
                place += (math.sqrt(2) * burst.real if self.real else burst)[: len(place)]
        return samples
