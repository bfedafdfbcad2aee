"""The data of the two published studies, as far as their papers describe it."""

import math

import numpy as np

from gpufp.errors import check_whole
from gpufp.simulate.arrays import LabelledBursts, blocks, empty_rows, labelled_bursts
from gpufp.simulate.channels import Channel
from gpufp.simulate.checks import Stream, generator
from gpufp.simulate.emitters import make_emitters, phasor
from gpufp.simulate.waveforms import qpsk

QPSK_PERIODS = (16, 32)
STUDY_CARRIER = 1 / 8
TRANSIENT_SAMPLES = 159_901
TRANSIENT_SPREAD = 0.55
"""Set once, so that standard PCA with two components is near the published 94 % at 20 dB."""


def study_qpsk(
    count: int, *, snr_db: float = -1.0, alpha: float = 2.0, samples: int = 1024, seed: int = 0
) -> LabelledBursts:
    """The satellite study: `count` real segments from each of two ideal QPSK devices that differ in symbol period.

    Symbol timing and carrier phase are random. One seed gives the same signals at every `snr_db` and `alpha`.

    >>> x, labels, _ = study_qpsk(10, snr_db=-3)
    >>> x.shape, str(labels[0])
    ((20, 1024), 'period-16')
    """
    check_whole("count", count, 1, 1 << 30)
    channel = Channel(snr_db=snr_db, alpha=alpha)
    x = empty_rows(len(QPSK_PERIODS) * count, samples, real=True)
    n = np.arange(samples)
    for period, device in zip(QPSK_PERIODS, x.reshape(-1, count, samples), strict=True):
        rng, noise_rng = (generator(seed, stream, period) for stream in (Stream.STUDY_SIGNAL, Stream.STUDY_NOISE))
        for _, block in blocks(device):
            timing, phase = rng.random((2, len(block), 1))
            sent = qpsk(n / period + timing, rng) * phasor(STUDY_CARRIER * n + phase)
            block[:] = math.sqrt(2) * sent.real + channel.noise(block.shape, noise_rng, real=True)
    return LabelledBursts(x, np.repeat([f"period-{period}" for period in QPSK_PERIODS], count), np.arange(len(x)))


def study_transients(
    count: int = 50, *, snr_db: float = 20.0, radios: int = 10, samples: int = TRANSIENT_SAMPLES, seed: int = 0
) -> LabelledBursts:
    """The transient study: `count` real turn-on transients, not aligned, from each of the same simulated radios.

    Each is a recording of its own. Shorter rows hold the same shapes with less to average, so they need a higher SNR.

    >>> study_transients(2, samples=4096).x.shape
    (20, 4096)
    """
    x, labels, _ = labelled_bursts(
        make_emitters(radios, spread=TRANSIENT_SPREAD),
        bursts=count,
        samples=samples,
        waveform="transient",
        channel=Channel(snr_db=snr_db),
        center=STUDY_CARRIER,
        real=True,
        seed=seed,
    )
    return LabelledBursts(x, labels, np.arange(len(x)))
