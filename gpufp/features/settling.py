"""The `settling` family: how a synthesiser's phase and amplitude settle after each jump in frequency."""

from collections.abc import Collection
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.device import Array
from gpufp.features.baseband import TINY
from gpufp.features.family import Batch, Block, Family
from gpufp.features.impairments import Gauge
from gpufp.features.projection import Projection
from gpufp.features.waveform import Waveform, Waveforms, least_squares
from gpufp.transforms.steady_state import Settings

if TYPE_CHECKING:
    from gpufp.features.training import Training

_KNOTS = (-8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 26, 31)
"""Times after a jump, in samples of a signal that fills the band. Filters spread the jump both ways."""
PHASE_NAMES = tuple(f"settling_phase_{knot:02}" for knot in range(len(_KNOTS)))
AMPLITUDE_NAMES = tuple(f"settling_amplitude_{knot:02}" for knot in range(len(_KNOTS)))
NAMES = (*PHASE_NAMES, "settling_deviation", *AMPLITUDE_NAMES)
_SPUR_BINS = 3
_RIDGE = 1e-3


class Settling(Family):
    """The step response from frequency to phase and to amplitude, less that of the fleet's average."""

    name = "settling"
    learns = True
    reads_payload = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.projection: Projection | None = None
        self.restore({"waveforms": [], "biases": None, "stepped_aside": None})

    def fit(self, training: "Training") -> None:
        reason = training.why_no_waveforms
        if not reason and not all(waveform.is_frequency_modulated for waveform in training.waveforms):
            reason = "the bursts' common waveform is not frequency modulated"
        self.restore(
            {"waveforms": [] if reason else training.waveforms.state(), "biases": None, "stepped_aside": reason}
        )
        self.projection = self.projection and self.projection.tied(training.aligned, training.pool.emitters)

    def blocks(self) -> dict[str, Block]:
        return {"all": Block(self.given, carries_carrier=False, coloured=False, biased=False)} if self.waveforms else {}

    def only(self, names: Collection[str]) -> "Settling":
        assert self.projection
        fewer, chosen = copy(self), [place for place, name in enumerate(self.given) if name in names]
        fewer.given, fewer.projection = [self.given[place] for place in chosen], self.projection.columns(chosen)
        return fewer

    def compute(self, batch: Batch) -> Array:
        assert self.projection
        return self.projection(batch.aligned(self.waveforms), batch.backend)

    def row_bytes(self, length: int) -> int:
        return self.waveforms.row_bytes(length)

    def state(self) -> dict[str, Any]:
        biases = self.projection and self.projection.biases
        return {"waveforms": self.waveforms.state(), "biases": biases, "stepped_aside": self.stepped_aside}

    def restore(self, state: dict[str, Any]) -> None:
        self.waveforms, self.stepped_aside = Waveforms.from_state(state["waveforms"]), state["stepped_aside"]
        solvers = [_solver(waveform, _spacing(self.waveforms[0])) for waveform in self.waveforms]
        self.given, self.projection = list(NAMES), Projection.of(solvers, state["biases"]) if solvers else None


def _spacing(waveform: Waveform) -> int:
    return max(1, min(int(0.2 / (waveform.bandwidth + TINY)), len(waveform.samples) // 256))


def _solver(waveform: Waveform, spacing: int) -> np.ndarray:
    """[2 * sample, NAMES]: least squares on the waveform's jumps in frequency, at each lag."""
    samples, time = waveform.samples, waveform.time
    frequency = np.pad(np.angle(samples[1:] * samples[:-1].conj()), (1, 0), "edge")
    is_known = waveform.weights > 0
    jumps = np.diff(frequency, prepend=frequency[0]) * (is_known & np.roll(is_known, 2))
    knots = spacing * np.array(_KNOTS)
    lags = np.arange(knots[0], knots[-1] + 1)
    hats = [np.interp(lags, knots, unit) for unit in np.eye(len(knots))]
    responses = np.array([np.convolve(jumps, hat)[-knots[0] :][: len(samples)] for hat in hats]) * samples
    deviation = 1j * np.cumsum((frequency - frequency[is_known].mean()) * is_known) * samples
    # Fitted too, so that they are not taken for settling: echoes, and a receiver's own spur near the carrier,
    # whose place among the samples would give the carrier away.
    spurs = np.exp(2j * np.pi * np.outer(np.arange(-_SPUR_BINS, _SPUR_BINS + 1), time) / len(time))
    basis = np.r_[1j * responses, [deviation], responses, Gauge(waveform, 0).filter_basis, spurs, 1j * spurs]
    return least_squares(np.r_[basis, [1j * time * samples]], waveform.weights, _RIDGE)[:, : len(NAMES)]
