"""What a few values suggest about their layout. That is enough to ask the user, and never to choose for them."""

from collections.abc import Callable
from functools import wraps

import numpy as np

_LEAST_VALUES = 32
_ORDER = 8


def tamed(block: np.ndarray) -> np.ndarray:
    """In double precision, with zeros for what is not finite or is too large to square."""
    with np.errstate(all="ignore"):
        return np.where(np.abs(values := block.astype(complex if block.dtype.kind == "c" else float)) < 1e60, values, 0)


def _of_finite_values(test: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(test)
    def checked(*blocks: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            return all(block.size for block in blocks) and bool(test(*map(tamed, blocks)))

    return checked


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(axis=-1, keepdims=True)


def _share_a_preamble(in_phase: np.ndarray, quadrature: np.ndarray) -> bool:
    """Whether the rows, taken as complex, are copies of each other at other phases, and not of their mirror images."""
    rows = in_phase + 1j * quadrature
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    alike = np.triu(rows @ rows.conj().T, 1)
    straight, turned, mirrored = (np.sum(part**2) for part in (alike.real, alike.imag, np.triu(rows @ rows.T, 1).imag))
    return len(rows) > 3 and turned > max(straight / 2, 4 * mirrored + 0.01 * len(rows) ** 2)


def _correlation(first: np.ndarray, second: np.ndarray) -> complex:
    return np.vdot(first, second) / np.sqrt(np.vdot(first, first).real * np.vdot(second, second).real)


@_of_finite_values
def is_ordered(rows: np.ndarray) -> bool:
    """Whether order matters along the rows. Among bursts, neighbours are about as alike as any two."""
    # Signs alone, so that a few strong bursts do not decide.
    rows, length = np.sign(rows - np.median(rows.real)), rows.shape[1]
    rows = rows - rows.mean()
    alike = np.array(
        [_correlation(rows[:, :-lag], rows[:, lag:]) for lag in (1, 2, 3, length // 2) if 0 < lag < length]
    )
    # Complex rows may be copies of each other at other phases, and then many are no better evidence than one.
    chance = max(0.2 + 4 / np.sqrt(rows.size), 4 / np.sqrt(length) * np.iscomplexobj(rows))
    return len(alike) > 1 and np.abs(alike - alike[0]).max() > chance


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
    # All together, and then one by one, because a low tone in one row can cancel a high tone in another.
    next_one, next_but_one = (
        np.array([_correlation(some[..., :-lag], some[..., lag:]).real for some in (rows, *rows)]) for lag in (1, 2)
    )
    alternates = (next_but_one > 0.3 + 3 / np.sqrt(rows.size)) & (abs(next_one) < next_but_one / 2)
    if alternates[0] and alternates[1:].mean() > 0.15:
        return True
    return max(abs(next_one[0]), abs(next_but_one[0])) < 0.4 and _share_a_preamble(rows[:, 0::2], rows[:, 1::2])


@_of_finite_values
def is_i_then_q(start: np.ndarray, middle: np.ndarray) -> bool:
    """From the start of some rows, and twice as many values around their middle."""
    reach = start.shape[1]
    scales = np.sqrt(np.maximum(np.mean(middle**2, axis=1, keepdims=True), 1e-60))
    start, middle = start / scales, middle / scales
    first, second = _centred(start), _centred(middle[:, reach:])
    # I and Q swing about zero, as envelopes and logic levels do not.
    is_centred = max(start.mean() ** 2, middle[:, reach:].mean() ** 2) < first.var()
    if reach < _LEAST_VALUES or not (is_centred and 0.5 < first.var() / second.var() < 2):
        return False
    # One signal runs on across the middle, so that its own past predicts it there as well as anywhere.
    windows = np.lib.stride_tricks.sliding_window_view(middle, _ORDER + 1, axis=1)
    seam = np.arange(reach - _ORDER, reach)
    apart = np.delete(windows, seam, axis=1)
    products = apart.swapaxes(1, 2) @ apart / apart.shape[1]
    weights = np.linalg.solve(products[:, :-1, :-1] + 1e-6 * np.eye(_ORDER), products[:, :-1, -1:])
    errors = ((windows[..., -1] - (windows[..., :-1] @ weights)[..., 0]) ** 2).mean(axis=0)
    elsewhere = np.delete(errors, seam)
    if errors[seam[0]] > max(2 * elsewhere.max(), 1e-4):
        return True
    # Nothing predicts a signal that fills the band. But if its envelope is steady, I is large where Q is small.
    is_steady = _correlation(_centred(first**2), _centred(second**2)).real < -0.4
    return elsewhere.mean() > first.var() / 8 and (is_steady or _share_a_preamble(first, second))
