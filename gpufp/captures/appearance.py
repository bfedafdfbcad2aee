"""What a few values suggest about their layout. That is enough to ask the user, and never to choose for them."""

from collections.abc import Callable
from functools import wraps

import numpy as np

_LEAST_VALUES = 32
_ORDER = 8


def _of_finite_values(test: Callable[..., bool]) -> Callable[..., bool]:
    """Gives a test blocks at a common, moderate gain, with zeros for what is not finite."""

    @wraps(test)
    def checked(*blocks: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            finite = [
                np.nan_to_num(block.astype(np.result_type(block, 0.0, "f8")), posinf=0, neginf=0) for block in blocks
            ]
            peak = max(np.abs(block).max(initial=0) for block in finite)
            return bool(0 < peak < np.inf and test(*(block / peak for block in finite)))

    return checked


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(axis=-1, keepdims=True)


def _correlation(first: np.ndarray, second: np.ndarray) -> complex:
    return np.vdot(first, second) / np.sqrt(np.vdot(first, first).real * np.vdot(second, second).real)


@_of_finite_values
def is_ordered(rows: np.ndarray) -> bool:
    """Whether order matters along the rows. Among bursts, neighbours are about as alike as any two."""
    rows, length = rows - rows.mean(), rows.shape[1]
    alike = np.array(
        [_correlation(rows[:, :-lag], rows[:, lag:]) for lag in (1, 2, 3, length // 2) if 0 < lag < length]
    )
    return len(alike) > 1 and np.abs(alike - alike[0]).max() > 0.2 + 4 / np.sqrt(rows.size)


@_of_finite_values
def could_be_i_and_q(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two channels are as strong as each other and uncorrelated."""
    ratio, correlation = first.var() / second.var(), _correlation(_centred(first), _centred(second))
    return 0.5 < ratio < 2 and abs(correlation) < 0.3 + 2 / np.sqrt(first.shape[-1])


@_of_finite_values
def is_interleaved(rows: np.ndarray) -> bool:
    """Whether each value is like the next but one, and unlike the next, as no real signal's are."""
    if rows.shape[1] < 2 * _LEAST_VALUES:
        return False
    rows = _centred(rows.reshape(len(rows), -1, 2).swapaxes(1, 2)).swapaxes(1, 2).reshape(len(rows), -1)
    next_one, next_but_one = (_correlation(rows[:, :-lag], rows[:, lag:]).real for lag in (1, 2))
    return next_but_one > 0.6 and abs(next_one) < next_but_one / 2


@_of_finite_values
def is_i_then_q(start: np.ndarray, middle: np.ndarray) -> bool:
    """From the start of some rows, and twice as many values around their middle."""
    reach = start.shape[1]
    first, second = _centred(start), _centred(middle[:, reach:])
    is_level = (start.mean() - middle[:, reach:].mean()) ** 2 < first.var()
    if reach < _LEAST_VALUES or not (is_level and 0.5 < first.var() / second.var() < 2):
        return False
    # One signal runs on across the middle, so that its own past predicts it there as well as anywhere.
    windows = np.lib.stride_tricks.sliding_window_view(middle - middle.mean(), _ORDER + 1, axis=1)
    seam = np.arange(reach - _ORDER, reach)
    apart = np.delete(windows, seam, axis=1).reshape(-1, _ORDER + 1)
    weights = np.linalg.lstsq(apart[:, :-1], apart[:, -1], rcond=1e-4)[0]
    errors = ((windows[..., -1] - windows[..., :-1] @ weights) ** 2).mean(axis=0)
    elsewhere = np.delete(errors, seam)
    if errors[seam[0]] > max(2 * elsewhere.max(), 1e-6 * first.var()):
        return True
    # Nothing predicts a signal that fills the band. But if its envelope is steady, I is large where Q is small.
    return elsewhere.mean() > first.var() / 4 and _correlation(_centred(first**2), _centred(second**2)).real < -0.4
