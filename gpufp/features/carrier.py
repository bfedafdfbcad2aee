"""The `carrier` family: each burst's carrier by the method that suits its kind, and how well it was heard."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.device import CPU, Array
from gpufp.features import keying
from gpufp.features.baseband import TINY, smooth_spectrum, typical_turn
from gpufp.features.blind_carrier import blind_carrier
from gpufp.features.chirps import Chirps, dechirp, learn_chirps
from gpufp.features.discovery import zeros_of
from gpufp.features.family import Batch, Block, Family
from gpufp.features.impairments import Gauge
from gpufp.features.projection import Projection
from gpufp.features.waveform import Waveforms
from gpufp.transforms.steady_state import Settings

if TYPE_CHECKING:
    from gpufp.features.training import Training

_LAGS = 24
_LEAST_NOISE = 1e-6
_BLIND_LOSS = 16
"""Times the variance that a known waveform would give. It is a tone's; modulation adds noise of its own."""
_CHIRP_ROWS = 24
_UNLIKE = 0.3
"""A burst that matches less than this share as well as those of training may hold other symbols."""
_UNFITTED: dict[str, Any] = {"smoothing": 0, "waveforms": [], "biases": None, "chirps": None}


class Carrier(Family):
    """The carrier in cycles a sample from the row's zero, the variance that noise gives it, and the SNR a sample."""

    name = "carrier"
    learns = True
    reads_payload = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.restore(_UNFITTED)

    def fit(self, training: "Training") -> None:
        smoothing = training.keyed.smoothing if training.keyed else 0
        self.restore(_UNFITTED | {"smoothing": smoothing, "waveforms": [] if smoothing else training.waveforms.state()})
        if not self.correction:
            return
        aligned, pool = training.aligned, training.pool
        carriers = aligned.offset + self.correction(aligned, CPU)[:, 0]
        biases = np.zeros((len(self.waveforms), 1), np.float32)
        if pool.emitters is not None:
            biases[:, 0] = zeros_of(carriers, aligned.which, pool.emitters, len(biases))
        carriers -= biases[aligned.which, 0]

        some = pool.rows[:_CHIRP_ROWS]
        if chirps := learn_chirps(self.waveforms[0], some[:4], float(np.median(aligned.match))):
            # Chirps have a zero of their own, which is the same in every table.
            ideal = dechirp(some, chirps, np.ones(len(some), bool), CPU).offset
            gap = typical_turn(chirps.chips * (carriers[:_CHIRP_ROWS] - ideal)) / chirps.chips
            biases, chirps = biases + gap, chirps._replace(centre=float(np.median(carriers) - gap))
        self.restore(self.state() | {"biases": biases, "chirps": chirps})

    def blocks(self) -> dict[str, Block]:
        return {
            "carrier": Block(["carrier_frequency"], "carrier", coloured=False, biased=False),
            "conditions": Block(["carrier_variance", "row_snr_db"], "condition"),
        }

    def compute(self, batch: Batch) -> Array:
        backend, xp = batch.backend, batch.backend.xp
        if self.smoothing:
            pulses = batch.keying(self.smoothing)
            carrier, variance, noise = pulses.carrier, pulses.carrier_variance, pulses.noise
        elif self.correction:
            aligned = batch.aligned(self.waveforms)
            carrier, noise = aligned.offset + self.correction(aligned, backend)[:, 0], aligned.noise
            variance = noise * backend.constant(_variances, self.correction, self.waveforms)[aligned.which]
            if self.chirps:
                carrier, variance = self._of_new_symbols(batch, aligned.match, carrier, variance)
        else:
            rows = batch.rows[:, : keying.LONGEST]
            carrier, lags = blind_carrier(rows, backend, _LAGS)
            floor = xp.sort(smooth_spectrum(lags, _LAGS, 2 * _LAGS, backend), axis=1)[:, _LAGS // 2]
            noise = floor / xp.maximum(lags[:, 0].real - floor, 1e-3)
            variance = noise * (_BLIND_LOSS * _tone_variance(rows.shape[1]))
        snr_db = -10 * xp.log10(noise + _LEAST_NOISE)
        return xp.stack([carrier, variance, snr_db], axis=1).astype(np.float32, copy=False)

    def _of_new_symbols(self, batch: Batch, match: Array, carrier: Array, variance: Array) -> tuple[Array, Array]:
        assert self.chirps
        xp, chips = batch.backend.xp, self.chirps.chips
        found = dechirp(batch.rows, self.chirps, match < _UNLIKE * self.waveforms[0].enough, batch.backend)
        is_better = found.match > 2 * match
        spread = _tone_variance(chips * self.chirps.symbols) / (found.match + TINY)
        return xp.where(is_better, found.offset, carrier), xp.where(is_better, spread, variance)

    def row_bytes(self, length: int) -> int:
        return self.waveforms.row_bytes(length) if self.waveforms else keying.row_bytes(length)

    def describe(self) -> dict[str, Any]:
        return {"method": "pulses" if self.smoothing else "waveform" if self.waveforms else "spectrum"}

    def state(self) -> dict[str, Any]:
        biases = self.correction and self.correction.biases
        chirps = self.chirps and list(self.chirps)
        return {"smoothing": self.smoothing, "waveforms": self.waveforms.state(), "biases": biases, "chirps": chirps}

    def restore(self, state: dict[str, Any]) -> None:
        self.smoothing = keying.checked_smoothing(state["smoothing"])
        self.waveforms = Waveforms.from_state(state["waveforms"])
        self.chirps = Chirps(*state["chirps"]).checked() if state["chirps"] else None
        corrections = [Gauge(waveform, 0).offset_correction[:, None] for waveform in self.waveforms]
        self.correction = Projection.of(corrections, state["biases"]) if corrections else None


def _tone_variance(length: int) -> float:
    """Of a tone's frequency at 0 dB, by Cramér and Rao."""
    return 6 / (2 * np.pi) ** 2 / length**3


def _variances(correction: Projection, waveforms: Waveforms) -> np.ndarray:
    """For each waveform, the carrier's variance in white noise of unit power."""
    solvers = [
        matrix[0, : len(waveform.corrector)] + waveform.corrector[:, 0]
        for matrix, waveform in zip(correction.matrices, waveforms, strict=True)
    ]
    return np.array([solver @ solver / 2 for solver in solvers], np.float32)
