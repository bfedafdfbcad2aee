"""Bursts with known faults, made here so that they owe nothing to the code under test."""

import numpy as np


def noise(shape, rng):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


class Multitone:
    """A random waveform of unit power that fills a quarter of the band, at any instants."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        frequencies = rng.uniform(0.002, 0.125, 96)
        self.frequencies = np.r_[frequencies, -frequencies]
        self.weights = np.exp(2j * np.pi * rng.random(192)) / np.sqrt(192)

    def __call__(self, time):
        return np.exp(2j * np.pi * time[..., None] * self.frequencies) @ self.weights


def received(sent, offsets, snr_db, rng):
    """With a carrier offset, a random phase and noise."""
    time = np.arange(sent.shape[1])
    turned = sent * np.exp(2j * np.pi * (np.reshape(offsets, (-1, 1)) * time + rng.random((len(sent), 1))))
    return (turned + noise(sent.shape, rng) * 10 ** (-snr_db / 20)).astype(np.complex64)


def columns(extractor, x):
    return dict(zip(extractor.get_feature_names_out(), extractor.transform(x).T, strict=True))
