"""Humps in the spectrum of the quiet frames, which are signals and not noise: stations, busy channels and spurs."""

import numpy as np

from gpufp.bursts.spectrogram import GROUPS

_STEADY = np.array([0.7] + [0.85] * 7)  # Of the loudest set. The quietest may hold the first frame of a cut-out burst.
_STATION_REACH = 16  # Groups. A station is at most twice this wide.


def hump_limits(
    sets: np.ndarray, mean: np.ndarray, square: np.ndarray, earlier: np.ndarray, chance: float
) -> np.ndarray | None:
    """[3, blocks, GROUPS], where even quiet frames hold a signal: the least floor of a bin, the most of a group, and
    the most of a group's smooth floor, which a strong spur's skirt is no part of.

    A station keeps its power while it moves about in its band, so the floor must cover all of that power everywhere.
    A busy channel's power comes and goes, so its floor is that of the band beside it.
    """
    # An opening along the band: what the floor would be without its humps.
    base = np.concatenate([mean[:, -2 * _STATION_REACH :], mean, mean[:, : 2 * _STATION_REACH]], axis=1)
    for pick in (np.minimum, np.maximum):
        for step in (1, 2, 4, 8, 16, 1):
            base = pick(base[:, step:], base[:, :-step])
    # Noise spreads by a little over `chance` of its mean, and a spur hardly at all.
    spread = np.sqrt(np.maximum(square - mean * mean, 0)) - 1.2 * chance * base
    is_hump, excess = mean > 2 * base, mean - base
    if not ((is_hump & (spread > 0.4 * chance * excess)) | (excess > 1000 * base)).any():
        return None
    is_hump = _widened(is_hump)
    number = (~is_hump).cumsum(axis=1)
    number = number % np.maximum(number[:, -1:], 1) + GROUPS * np.arange(len(sets))[:, None]
    block, group = is_hump.nonzero()
    hump = number[block, group]

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(hump, values)[hump]

    totals = np.array([total(each) for each in sets[block, :, group].T])
    is_steady = np.zeros(mean.shape, bool)
    is_steady[block, group] = (totals > _STEADY[:, None] * totals.max(axis=0)).all(axis=0)
    # A wide hump may be filtered noise, and a narrow one fades by chance.
    is_wide = total(None) > 6
    moves = total(spread[block, group]) > np.where(is_wide, 1.4, 0.8) * chance * total(excess[block, group])
    is_station = moves & (total(is_steady[earlier[block], group[:, None]].all(axis=1)) > 0)
    # A step of gain moves the rest of the band too.
    rest = (sets * ~is_hump[:, None]).sum(axis=2)
    is_busy = is_wide & (totals[0] * rest.max(axis=1)[block] < _STEADY[0] * totals.max(axis=0) * rest[block, 0])
    is_busy &= total(excess[block, group]) > 3 * total(base[block, group])
    is_spur = ~is_station & (total(None) < 12) & (total(excess[block, group]) > 100 * total(base[block, group]))
    if not (is_station | is_busy | is_spur).any():
        return None
    limits = np.full((3, *mean.shape), np.inf)
    limits[0] = 0
    cap = np.where(base > 0, 1.3 * base, np.inf)[block, group]
    limits[:, block, group] = is_station * totals[0] / 8, *np.where([is_busy, is_spur], cap, np.inf)
    limits[0] = _widened(limits[0])
    return limits


def _widened(groups: np.ndarray) -> np.ndarray:
    ring = np.concatenate([groups[:, -1:], groups, groups[:, :1]], axis=1)
    return np.maximum(np.maximum(ring[:, 2:], ring[:, :-2]), groups)
