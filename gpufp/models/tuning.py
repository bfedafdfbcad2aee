"""Takes out of training carriers what is not the emitter's: hops between channels, and each receiver's error."""

import numpy as np

from gpufp.models.carriers import folded
from gpufp.models.table import numbered, quantiles_by, visits_of

_ON_GRID, _MOST_OFF_GRID = 0.02, 0.2
"""How near a step must be to a multiple of the spacing, and the share of an emitter's steps that may miss."""
_FEWEST_HOPS, _HOPPING = 4, 0.55
_FEWEST_SIZES = 3
"""Of hop, to show a grid. An emitter on fewer channels is simply known on each."""
_MOST_DIVISOR = 16
_LEAST_SPACING = 0.01
"""Of the rows' sample rate."""
_FEWEST_EACH_SIDE, _MOST_RECEIVERS = 4, 8
_AGREEMENT = 0.25


def find_spacing(carriers: np.ndarray, emitters: np.ndarray, groups: np.ndarray, rate: float) -> np.ndarray:
    """For each emitter the spacing of the grid of channels that it hops on, or 0."""
    count = emitters.max() + 1
    shuffled = np.random.default_rng(0).permutation(len(carriers))
    # Steps within a recording are free of Doppler and drift.
    for keys in (visits_of(emitters, groups)[0], emitters):
        order = shuffled[np.argsort(keys[shuffled], kind="stable")]
        pairs = np.flatnonzero(np.diff(keys[order]) == 0)
        steps, owners = np.abs(np.diff(carriers[order]))[pairs], emitters[order][pairs]
        made = np.bincount(owners, minlength=count)
        long = steps[steps > _LEAST_SPACING * rate]
        if len(long) < _FEWEST_HOPS:
            continue
        best = np.zeros(count)
        for guess in np.outer(
            1 / np.arange(1, _MOST_DIVISOR + 1), np.quantile(long, [0.9, 0.5, 0.1], method="lower")
        ).flat:
            spacing = _refined(long, guess)
            multiples, on_grid = np.rint(steps / spacing), np.abs(folded(steps, spacing)) < _ON_GRID * spacing
            hops = np.bincount(owners, on_grid & (multiples > 0), count)
            hopping = (hops >= np.maximum(2, _HOPPING * made)) & (
                np.bincount(owners, ~on_grid, count) <= _MOST_OFF_GRID * made
            )
            sizes = len(np.unique(multiples[hopping[owners] & on_grid & (multiples > 0)]))
            is_grid = spacing > _LEAST_SPACING * rate and hops[hopping].sum() >= 2 * _FEWEST_HOPS
            if is_grid and sizes >= _FEWEST_SIZES and hopping.sum() > np.count_nonzero(best):
                best = spacing * hopping
        if best.any():
            return best
    return np.zeros(count)


def _refined(steps: np.ndarray, spacing: float) -> float:
    for most in (2, 8, np.inf):
        multiples = np.rint(steps / spacing)
        near = (multiples > 0) & (multiples <= most) & (np.abs(steps / spacing - multiples) < 4 * _ON_GRID)
        if near.any():
            spacing = float(steps[near] @ multiples[near] / (multiples[near] ** 2).sum())
    return spacing


def on_one_channel(carriers: np.ndarray, emitters: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    if not spacing.any():
        return carriers
    origin, step = np.median(carriers), spacing.max()
    turns = np.exp(2j * np.pi * (carriers - origin) / step)
    homes = np.angle(np.bincount(emitters, turns.real) + 1j * np.bincount(emitters, turns.imag)) * step / (2 * np.pi)
    homes = (origin + homes)[emitters]
    return homes + folded(carriers - homes, spacing[emitters])


def receiver_shifts(carriers: np.ndarray, emitters: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, how far its recording's receiver moved every carrier, where several emitters agree on that."""
    shifts = _of_shared_recordings(carriers, emitters, groups)
    for _ in range(_MOST_RECEIVERS):
        step = _common_step(carriers - shifts, emitters, groups)
        if not step.any():
            break
        shifts = shifts + step
    return shifts - np.quantile(shifts, 0.5, method="lower")


def _of_shared_recordings(carriers: np.ndarray, emitters: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Median polish of the table of emitters by recordings."""
    visits, first = visits_of(emitters, groups)
    places, who, where = quantiles_by(visits, carriers, 0.5)[0], emitters[first], numbered(groups[first])
    # An emitter that was heard once says nothing of its recording.
    telling = np.bincount(who)[who] > 1
    telling &= np.bincount(where, telling)[where] > 1
    if not telling.any():
        return np.zeros(len(carriers))
    places, who, (recordings, some) = (
        places[telling],
        numbered(who[telling]),
        np.unique(where[telling], True, True)[::2],
    )
    shifts = np.zeros(len(recordings))
    for _ in range(_MOST_RECEIVERS):
        left = places - quantiles_by(who, places - shifts[some], 0.5)[0][who]
        shifts = quantiles_by(some, left, 0.5)[0]
    # Emitters that each moved their own way, as by Doppler, show no receiver.
    if np.mean(np.abs(left - shifts[some])) > _AGREEMENT * np.mean(np.abs(left)):
        return np.zeros(len(carriers))
    of_recording = np.zeros(where.max() + 1)
    of_recording[recordings] = shifts
    return of_recording[where][visits]


def _common_step(carriers: np.ndarray, emitters: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Where each recording holds one emitter, a second receiver shows as the same step in most emitters' carriers."""
    visits = visits_of(emitters, groups)[0]
    places = quantiles_by(visits, carriers, 0.5)[0][visits]
    is_upper, steps = np.zeros(len(carriers), bool), np.full(emitters.max() + 1, np.nan)
    for emitter, rows in enumerate(np.split(np.lexsort((places, emitters)), np.cumsum(np.bincount(emitters))[:-1])):
        fewest = max(_FEWEST_EACH_SIDE, len(rows) // 10)
        gaps = np.diff(places[rows])[fewest - 1 : max(len(rows) - fewest, 0)]
        if gaps.any():
            # The highest of the wide gaps, so that every emitter picks the same one among three receivers.
            lower, upper = np.split(rows, [fewest + np.flatnonzero(gaps > 0.4 * gaps.max())[-1]])
            step = places[upper].mean() - places[lower[-fewest:]].mean()
            if step > 3 * carriers[upper].std():
                is_upper[upper], steps[emitter] = True, step
    if np.isfinite(steps).sum() < 2:
        return np.zeros(len(carriers))
    step = np.nanmedian(steps)
    agree = np.abs(steps - step) < _AGREEMENT * step
    return step * (is_upper & agree[emitters]) * (agree.sum() >= max(2, 0.75 * len(steps)))
