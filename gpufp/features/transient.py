"""The `transient` family: how the amplitude and the frequency settle after a turn-on."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.fft import next_fast_len

from gpufp.device import Array, Backend
from gpufp.features.family import Batch, Block, Family
from gpufp.transforms.envelope import BYTES_A_SAMPLE, analytic
from gpufp.transforms.steady_state import Settings
from gpufp.transforms.turn_on import Window, align, cell_means, samples_from, survey

if TYPE_CHECKING:
    from gpufp.features.training import Training

_LEAST_SHARE = 0.8
_CELLS = 24
_LONGEST_SETTLING = 32
"""In rise times. What comes later is modulation, and may be the payload."""
_PHASE_STEPS = 256


class Transient(Family):
    """Mean amplitude and frequency in cells that widen away from the edge, each relative to its steady value.

    Neither gain nor Doppler moves them. A row with no edge gives NaN.
    """

    name = "transient"
    learns = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.window: Window | None = None

    def fit(self, training: "Training") -> None:
        share, window = survey(training.groups, training.backend)
        if window is None or share < _LEAST_SHARE:
            self.window = None
            self.stepped_aside = (
                f"{share:.0%} of the bursts show a turn-on edge, and it needs {_LEAST_SHARE:.0%}. "
                "Give whole captures, in which the quiet before each burst is kept"
            )
        else:
            self.window = Window(window.before, min(window.after, _LONGEST_SETTLING * window.before))
            self.stepped_aside = None

    def blocks(self) -> dict[str, Block]:
        if self.window is None:
            return {}
        return {
            block: Block(
                [f"transient_{block}_{cell:02}" for cell in range(len(_bounds(self.window, step)) - 1)],
                carries_carrier=False,
            )
            for block, step in (("amplitude", 1), ("frequency", _step(self.window)))
        }

    def compute(self, batch: Batch) -> Array:
        backend, xp, window = batch.backend, batch.backend.xp, self.window
        if window is None:
            return xp.empty((len(batch.rows), 0), np.float32)
        signal = analytic(batch.rows, backend)
        aligned = align(xp.abs(signal), window, backend)
        amplitudes = cell_means(aligned.envelopes, backend.asarray(_bounds(window, 1)), backend)
        frequencies = _settling(signal, xp.rint(aligned.edges).astype(np.intp), window, backend)
        values = xp.concatenate([amplitudes, frequencies], axis=1).astype(np.float32)
        return xp.where((aligned.found & aligned.long_enough)[:, None], values, np.float32(np.nan))

    def row_bytes(self, length: int) -> int:
        return BYTES_A_SAMPLE * max(length, sum(self.window or ()))

    def describe(self) -> dict[str, Any]:
        return {"window": self.window._asdict()} if self.window else {}

    def state(self) -> dict[str, Any]:
        return {"window": self.window and list(self.window), "stepped_aside": self.stepped_aside}

    def restore(self, state: dict[str, Any]) -> None:
        self.window = Window(*state["window"]) if state["window"] else None
        self.stepped_aside = state["stepped_aside"]


def _step(window: Window) -> int:
    """Samples that are summed into each phase, so that a long, slow transient is followed far below the noise."""
    return max(1, min(sum(window) // _PHASE_STEPS, window.before // 8))


def _bounds(window: Window, step: int) -> np.ndarray:
    """The borders of the cells, in steps from the window's start. Each is wider than the last by the same ratio."""
    origin = 2 * window.before
    return np.unique(((np.geomspace(origin, origin + sum(window), _CELLS + 1) - origin).round() // step).astype(int))


def _settling(signal: Array, edges: Array, window: Window, backend: Backend) -> Array:
    """Each cell's frequency less that of the window's latter half, in cycles a window."""
    xp, step = backend.xp, _step(window)
    bounds = _bounds(window, step)
    steps = int(bounds[-1]) + 1
    cut = samples_from(signal, edges - window.before, steps * step, backend)
    if step > 1:
        cut = _sums_at_carrier(cut, step, backend)
    turns = cut[:, 1:] * cut[:, :-1].conj()
    steady = turns[:, steps // 2 :].sum(axis=1, keepdims=True)
    return xp.angle(cell_means(turns, backend.asarray(bounds), backend) * steady.conj()) * (steps / (2 * np.pi))


def _sums_at_carrier(signal: Array, step: int, backend: Backend) -> Array:
    """Sums of `step` samples, each turned back by the row's strongest frequency.

    Every sum starts from the same phase. That leaves a constant turn between them, which `_settling` takes out.
    """
    xp, padded = backend.xp, next_fast_len(signal.shape[1])
    carrier = xp.abs(backend.fft.fft(signal, padded)).argmax(axis=1)[:, None] / padded
    back = xp.exp(-2j * np.pi * carrier * xp.arange(step)).astype(np.complex64)
    return (signal.reshape(len(signal), signal.shape[1] // step, step) * back[:, None]).sum(axis=2)
