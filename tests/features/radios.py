"""Packets of several modulations from given bits, and the columns that a fitted set of families reads from them."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gpufp.device import CPU
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import by_length
from gpufp.transforms.steady_state import Settings

PREAMBLE = np.array([int(bit) for bit in "10101010101010100010110111010100"])


def packets(addresses, rng, preamble=PREAMBLE, data=32):
    """[burst, bit]: a preamble, each burst's address, and random data."""
    count = len(addresses)
    return np.c_[np.tile(preamble, (count, 1)), addresses, rng.integers(2, size=(count, data))].astype(int)


def _shaped(levels, period):
    return gaussian_filter1d(levels.repeat(period, axis=1).astype(float), period / 6, axis=1)


def fsk(bits, period=8, index=0.7):
    return np.exp(1j * np.pi * index / period * _shaped(2 * bits - 1, period).cumsum(axis=1))


def bpsk(bits, period=8):
    return _shaped(2 * bits - 1, period) + 0j


def ook(bits, rng, period=16, pull=0.0):
    """Manchester, from an oscillator that starts each pulse at any phase, and `pull` off its frequency."""
    levels = np.pad(np.stack([bits, 1 - bits], axis=2).reshape(len(bits), -1), ((0, 0), (2, 0))).repeat(period, axis=1)
    rises, time = np.diff(levels, prepend=0) > 0, np.arange(levels.shape[1])
    age = time - np.maximum.accumulate(rises * time, axis=1)
    cycles = (rises * rng.random(levels.shape)).cumsum(axis=1) + pull * np.minimum(age, period / 2)
    return levels * np.exp(2j * np.pi * cycles)


def chirps(values, delays, chips=64):
    """LoRa's symbols `values` [burst, symbol], made by summing a frequency that is sixteen times oversampled."""
    time = (np.arange(16 * chips * values.shape[1]) + 0.5) / 16
    frequency = (time + values[:, (time // chips).astype(int)]) % chips / chips - 0.5
    cycles = np.pad(frequency.cumsum(axis=1) / 16, ((0, 0), (33, 32)), "edge")
    places = 32 + 16 * np.arange(chips * values.shape[1]) - np.round(16 * np.reshape(delays, (-1, 1))).astype(int)
    return np.exp(2j * np.pi * np.take_along_axis(cycles, np.broadcast_to(places, (len(values), places.shape[1])), 1))


def fitted(families, x, emitters=None, backend=CPU):
    features = FeatureSet.make(families, Settings())
    features.fit(by_length(x), emitters, backend)
    return features


def read(features, x, backend=CPU):
    return dict(zip(features.names(), features.compute(by_length(x), backend, host=True)[0].T, strict=True))


def named_right(features, block, x, emitters, later, truth):
    """The share that a shrunk linear discriminant on one block names."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    train, test = (np.nan_to_num(list(read(features.only(block), rows).values())).T for rows in (x, later))
    scale = train.std(axis=0) + 1e-30
    reader = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.02).fit(train / scale, emitters)
    return reader.score(test / scale, truth)
