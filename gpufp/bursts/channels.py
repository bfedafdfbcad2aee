"""The decimation and channel centres of a job. They are settings, so a burst keeps its own offset from its channel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpufp.errors import UsageError, check_whole

LEAST_DECIMATION, MOST_DECIMATION = 4, 256

# In cycles a decimated sample.
_REACH = 0.2  # How far a burst may be from a stored centre.
_GRID = 0.25  # The spacing of the centres that serve every other burst.
# In bandwidths.
_RATE = 3.0  # The decimated rate, at the least.
_WIDEST_CHANNEL = 1.5  # Carriers spread further than this are on several channels, or moved by Doppler.
_PARTINGS = (0.9, 0.45, 0.2)  # Empty stretches between carriers that part two channels, tried in turn.


@dataclass(frozen=True)
class ChannelPlan:
    """`centres` are in cycles a sample. `ChannelPlan()` neither shifts nor decimates.

    >>> ChannelPlan(decimation=10, centres=(-0.2, 0.1)).centre_for([0.103, 0.31]).round(3)
    array([0.1, 0.3])
    """

    decimation: int = 1
    centres: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_whole("decimation", self.decimation, 1, MOST_DECIMATION)
        object.__setattr__(self, "centres", tuple(sorted(map(float, self.centres))))
        if not np.isfinite(self.centres).all():
            raise UsageError(f"centres is {self.centres}; give finite frequencies in cycles a sample")

    def centre_for(self, frequency: ArrayLike) -> np.ndarray:
        """The shift for each burst: the nearest stored centre, or far from all of them a point of a fixed grid.

        A frequency of NaN is unknown, and gets the only centre if there is just one, or else zero.
        """
        frequency = np.asarray(frequency, float)
        if self.decimation == 1 and not self.centres:
            return np.zeros(frequency.shape)
        frequency = np.where(np.isnan(frequency), self.centres[0] if len(self.centres) == 1 else 0, frequency)
        spacing = _GRID / self.decimation
        on_grid = np.round(frequency / spacing) * spacing
        if not self.centres:
            return on_grid
        centres = np.array(self.centres)
        nearest = centres[np.searchsorted((centres[1:] + centres[:-1]) / 2, frequency)]
        return np.where(np.abs(frequency - nearest) <= _REACH / self.decimation, nearest, on_grid)


def choose_plan(frequencies: ArrayLike, bandwidths: ArrayLike) -> ChannelPlan:
    """The plan for a sample of bursts, in cycles a sample. A burst with a NaN is taken to fill the band.

    >>> choose_plan([0.099, 0.101, 0.199, 0.201], [0.02] * 4)
    ChannelPlan(decimation=16, centres=(0.1, 0.2))
    """
    frequencies, bandwidths = np.asarray(frequencies, float).ravel(), np.asarray(bandwidths, float).ravel()
    if frequencies.shape != bandwidths.shape:
        raise UsageError(f"there are {len(frequencies)} frequencies and {len(bandwidths)} bandwidths; give one of each")
    if not len(frequencies):
        return ChannelPlan()
    bandwidths = np.where(np.isfinite(frequencies + bandwidths), bandwidths, 1)
    # Not the very widest, which may be two bursts that collided.
    width = max(float(np.quantile(bandwidths, 0.85, method="higher")), 1 / (_RATE * MOST_DECIMATION))
    if _RATE * width * LEAST_DECIMATION > 1:
        return ChannelPlan()

    carriers = np.sort(frequencies[bandwidths <= 1.5 * width])
    channels = list(_channels(carriers, width, _PARTINGS))
    furthest = max(((high - low) / 2 for low, high in channels), default=0)
    decimation = int(1 / max(_RATE * width, 1.25 * furthest / _REACH))
    if decimation < LEAST_DECIMATION:
        return ChannelPlan()
    return ChannelPlan(decimation, tuple(round((low + high) / 2, 9) for low, high in channels))


def _channels(carriers: np.ndarray, width: float, partings: tuple[float, ...]) -> Iterator[tuple[float, float]]:
    """The lowest and highest carrier of each channel. Carriers that form no channel are left to the grid."""
    for group in np.split(carriers, np.flatnonzero(np.diff(carriers) > partings[0] * width) + 1):
        stray = len(group) // 50
        low, high = float(group[stray]), float(group[-1 - stray])
        if high - low <= _WIDEST_CHANNEL * width:
            yield low, high
        elif len(partings) > 1:
            # A few bad estimates between two channels must not bridge them.
            company = np.searchsorted(group, group + width / 8) - np.searchsorted(group, group - width / 8)
            yield from _channels(group[company >= 0.1 * np.median(company)], width, partings[1:])
