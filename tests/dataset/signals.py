"""Bursts of known place, carrier and protocol, made without the product's simulator."""

import numpy as np

from gpufp.dataset import Cutter, Dataset, Options, Spans, stretches
from gpufp.device import CPU
from tests.bulk.making import noise


def packet(length, carrier=0.0, symbol=8, seed=0):
    """Smoothed FSK with `symbol` samples a bit. Its first half is the same in every packet."""
    count = length // symbol + 1
    bits = np.r_[
        np.random.default_rng(99).choice([-1, 1], count // 2), np.random.default_rng(seed).choice([-1, 1], count)
    ]
    frequency = np.convolve(np.repeat(bits, symbol), np.ones(symbol) / symbol, "same")[:length] * 0.35 / symbol
    return (0.5 * np.exp(2j * np.pi * np.cumsum(frequency + carrier))).astype(np.complex64)


def on_air(samples, bursts, seed=0):
    """Noise with each (start, samples) added."""
    x = noise(samples, seed, 0.01)
    for start, burst in bursts:
        x[start : start + len(burst)] += burst
    return x


def traffic(count, length=3000, every=12_000, seed=0, **waveform):
    starts = [every * place + every // 2 for place in range(count)]
    return on_air(every * count + every, [(s, packet(length, seed=seed + s, **waveform)) for s in starts], seed), starts


def spans_of(inputs, size=1 << 24, **options):
    dataset = Dataset.open(inputs, Options(**options))
    return Spans.join([Cutter(dataset.cutting, CPU).find(group) for group in stretches(dataset.inputs, size)])
