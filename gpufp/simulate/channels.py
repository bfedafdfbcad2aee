"""What lies between an emitter and the receiver: echoes, the sea, motion and noise."""

import math
from dataclasses import dataclass

import numpy as np

from gpufp.simulate.checks import check_between
from gpufp.simulate.emitters import phasor

_ECHOES = 3
_SEA_FACETS = 16
_SEA_DIFFUSE_SHARE = 0.5
_SWELL = 2e-4
"""The fastest that a wave turns a reflection's phase, in cycles a symbol: 5 Hz at Iridium's rate."""


@dataclass(frozen=True, kw_only=True)
class Channel:
    """The kind of channel. Each recording of each emitter draws its own echoes, sea state and Doppler shift from it.

    >>> Channel(snr_db=5, alpha=1.5, multipath=0.3).doppler
    0.0
    """

    snr_db: float = 20.0
    """A burst's power over the noise's, in the whole sampled band. `math.inf` is no noise."""
    alpha: float = 2.0
    """2 is Gaussian noise. Lower is impulsive, with the dispersion of that Gaussian, since it has no variance."""
    multipath: float = 0.0
    """Root mean square amplitude of the echoes together, over the direct path's. They lag by up to a symbol."""
    sea: float = 0.0
    """Amplitude of the sea's reflection over the direct path's: half its power is specular, half diffuse."""
    doppler: float = 0.0
    """The largest shift, in cycles a symbol."""

    def __post_init__(self) -> None:
        check_between("snr_db", self.snr_db, -100, math.inf)
        check_between("alpha", self.alpha, 1, 2)
        check_between("multipath", self.multipath, 0, 10)
        check_between("sea", self.sea, 0, 1)
        check_between("doppler", self.doppler, 0, 1e3)

    @property
    def noise_amplitude(self) -> float:
        return float(10 ** (-self.snr_db / 20))

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator, *, real: bool = False) -> np.ndarray:
        """Single precision noise for a signal of unit power. Complex noise is isotropic."""
        if self.snr_db == math.inf:
            return np.zeros(shape, np.float32 if real else np.complex64)
        parts = rng.standard_normal((*shape, 1 if real else 2), np.float32)
        parts *= self.noise_amplitude / math.sqrt(parts.shape[-1])
        noise = (parts if real else parts.view(np.complex64))[..., 0]
        if self.alpha < 2:
            noise *= np.sqrt(_positive_stable(self.alpha / 2, shape, rng)).astype(np.float32)
        return noise


def _positive_stable(index: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Kanter's method. A Gaussian with this as its variance is symmetric stable, of twice the index."""
    angle = np.pi * (1 - rng.random(shape))
    tail = np.sin((1 - index) * angle) / rng.standard_exponential(shape)
    return np.sin(index * angle) / np.sin(angle) ** (1 / index) * tail ** ((1 - index) / index)


class Link:
    """One draw of a channel: the way from one emitter to the receiver during one recording. It adds no noise."""

    def __init__(self, channel: Channel, samples_per_symbol: float, rng: np.random.Generator) -> None:
        self.channel, self.samples_per_symbol = channel, samples_per_symbol
        self.delays = np.ceil((1 - rng.random(_ECHOES)) * samples_per_symbol).astype(int)
        self.echoes = rng.normal(0, channel.multipath / math.sqrt(2 * _ECHOES), 2 * _ECHOES).view(complex)
        self.shift = rng.uniform(-channel.doppler, channel.doppler)
        # The first facet is the specular reflection, which stands still.
        shares = np.r_[1 - _SEA_DIFFUSE_SHARE, np.full(_SEA_FACETS, _SEA_DIFFUSE_SHARE / _SEA_FACETS)]
        self.facets = channel.sea * np.sqrt(shares) * np.exp(2j * np.pi * rng.random(len(shares)))
        self.facet_rates = np.r_[0, _SWELL * np.cos(np.pi * rng.random(_SEA_FACETS))]

    def carry(self, sent: np.ndarray, starts: np.ndarray, center: float | np.ndarray = 0.0) -> np.ndarray:
        """`sent` [burst, sample] as it arrives, moved to `center` cycles a sample. `starts` are in samples."""
        samples = sent.shape[1]
        frequency = np.reshape(center + self.shift / self.samples_per_symbol, (-1, 1))
        arrived = sent * phasor(frequency * np.arange(samples)) if frequency.any() else sent
        if self.channel.multipath:
            direct, arrived = arrived, arrived.copy()
            for delay, gain in zip(self.delays, self.echoes.astype(np.complex64), strict=True):
                arrived[:, delay:] += gain * direct[:, :-delay]
            arrived /= math.sqrt(1 + np.sum(np.abs(self.echoes) ** 2))
        if self.channel.sea:
            arrived = arrived * self._fading(starts, samples)
        return arrived

    def _fading(self, starts: np.ndarray, samples: int) -> np.ndarray:
        """[burst, sample] gains whose mean power over all sea states is 1."""
        rates = self.facet_rates / self.samples_per_symbol
        at_start = (self.facets * phasor(starts[:, None] * rates)).astype(np.complex64)
        return (1 + at_start @ phasor(rates[:, None] * np.arange(samples))) / math.sqrt(1 + self.channel.sea**2)
