"""From the peaks of each slab to its signals. One transmitter can make many peaks: tones, harmonics and sidelobes."""

from typing import NamedTuple

import numpy as np

from gpufp.bursts.floor import Floor
from gpufp.bursts.peaks import Peaks
from gpufp.bursts.spectrogram import TAPER_POWER

_HARMONIC = 5  # The strongest that clipping makes has a ninth of the carrier's power.
_EVEN = 1.05  # m6 m2 / m4^2 is 1 for one carrier however it is keyed, and 1.11 for two that are alike.


class Bands(NamedTuple):
    """In order of their slabs. Frequencies are in bins, and powers in cells of noise."""

    slab: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    power: np.ndarray
    noise: np.ndarray
    """The power of the scaled samples that one cell of noise stands for."""


def apart(one: np.ndarray, other: np.ndarray, bins: int) -> np.ndarray:
    """`one - other` round the circle of frequencies."""
    difference = one - other
    return difference - bins * np.rint(difference / bins)


def signal_bands(peaks: Peaks, envelope: np.ndarray, floor: Floor, bins: int) -> Bands:
    """Each peak is judged against its host, which is the strongest of its slab."""
    slab, centre, width = peaks.slab, peaks.centre, peaks.width
    power, number = peaks.power * floor.splatter[slab], np.arange(len(slab))
    cell = peaks.noise * floor.gain[slab] / (bins * bins * TAPER_POWER)
    is_first = np.concatenate([[True], slab[1:] != slab[:-1]])
    if is_first.all():
        return Bands(slab, centre, width, power, cell)
    heads, run, absolute = is_first.nonzero()[0], is_first.cumsum() - 1, power * cell
    host = np.maximum.reduceat(number * (absolute == np.maximum.reduceat(absolute, heads)[run]), heads)[run]
    offset = apart(centre, centre[host], bins)

    # A clipping receiver passes one transmitter, and a constant envelope is one too. So its major peaks are one signal.
    is_early = peaks.share[heads] < 0
    source = slab[heads] + is_early.astype(int)
    noise = peaks.mean_noise[heads] * floor.gain[source] / (bins * TAPER_POWER)
    is_clipped, whole = (envelope[source, 0] > 0)[run], _constant_envelope_power(envelope[source], noise)
    is_major = 16 * absolute * np.where(peaks.share < 0, 8, peaks.share) > whole[run]
    is_part = (is_clipped | (is_major & is_major[host])) & (absolute * _HARMONIC > absolute[host])
    is_part &= 10 * absolute / width > (absolute / width)[host]
    # No transmitter's tones are as far apart as two transmitters can be.
    is_other, is_host = is_part & (np.abs(offset) > 0.42 * bins), host == number
    is_part &= ~is_other
    # Half way round the circle, a peak is its own mirror image.
    is_sidelobe = _is_sidelobe(peaks, absolute, offset, host) & (2 * np.abs(offset) + width < bins)
    kept = is_host | is_other | ~(is_part | is_clipped | is_sidelobe)
    if (is_part := is_part & ~is_host).any():
        low, high = offset - width / 2, offset + width / 2
        np.minimum.at(low, host[is_part], low[is_part])
        np.maximum.at(high, host[is_part], high[is_part])
        parts = np.bincount(host[is_part], power[is_part], len(host))
        middle, width, power = (low + high) / 2, high - low, power + parts
        kept &= is_host | is_other | (parts[host] == 0) | (np.abs(middle - middle[host]) > 1.5 * width[host])
        centre = (centre[host] + middle) % bins
    return Bands(slab[kept], centre[kept], width[kept], power[kept], cell[kept])


def _constant_envelope_power(envelope: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The power of each slab's signal where its envelope is either constant or off, and infinity elsewhere."""
    _, m2, m4, m6 = envelope.T.astype(float)
    with np.errstate(invalid="ignore"):
        # The moments that the signal would have without Gaussian noise.
        s2 = m2 - noise
        s4 = m4 - noise * (4 * s2 + 2 * noise)
        s6 = m6 - noise * (9 * s4 + noise * (18 * s2 + 6 * noise))
        return np.where((s2 > 0) & (s4 > 4 * noise * s2) & (s6 * s2 < _EVEN * s4 * s4), s2, np.inf)


def _is_sidelobe(peaks: Peaks, power: np.ndarray, offset: np.ndarray, host: np.ndarray) -> np.ndarray:
    """Keying and phase noise put the same power on each side of a carrier, falling as the square of the distance."""
    lobe = np.maximum(peaks.width[host], 16)
    most = np.minimum(np.maximum(lobe**2 / (2 * offset**2 + 1), 1 / 300), 1 / 8) * power[host] / lobe
    return (power < most * np.maximum(peaks.width, 4)) & (peaks.mirror > 0.35)
