"""The `carrier` family: each burst's carrier by the method that suits its kind, and how well it was heard."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.device import CPU, Array
from gpufp.features import keying
from gpufp.features.baseband import smooth_spectrum, wrapped
from gpufp.features.blind_carrier import blind_carrier
from gpufp.features.family import Batch, Block, Family
from gpufp.features.impairments import Gauge
from gpufp.features.projection import Projection, biases_of
from gpufp.features.waveform import Waveforms
from gpufp.transforms.steady_state import Settings

if TYPE_CHECKING:
    from gpufp.features.training import Training

_LAGS = 24
_LEAST_NOISE = 1e-6
_BLIND_LOSS = 16
"""Times the variance that a known waveform would give. It is a tone's; modulation adds noise of its own."""


class Carrier(Family):
    """The carrier in cycles a sample from the row's zero, the variance that noise gives it, and the SNR a sample."""

    name = "carrier"
    learns = True
    reads_payload = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.restore({"is_keyed": False, "waveforms": [], "biases": None})

    def fit(self, training: "Training") -> None:
        is_keyed = training.keying is not None
        waveforms = [] if is_keyed else training.waveforms.state()
        self.restore({"is_keyed": is_keyed, "waveforms": waveforms, "biases": None})
        if self.correction and training.pool.emitters is not None:
            aligned = training.aligned
            carriers = aligned.offset[:, None] + self.correction(aligned, CPU)
            biases = biases_of(carriers, aligned.which, training.pool.emitters, len(waveforms))
            self.restore(self.state() | {"biases": biases})

    def blocks(self) -> dict[str, Block]:
        return {
            "carrier": Block(["carrier_frequency"], "carrier", coloured=False, biased=False),
            "conditions": Block(["carrier_variance", "row_snr_db"], "condition"),
        }

    def compute(self, batch: Batch) -> Array:
        backend, xp = batch.backend, batch.backend.xp
        if self.is_keyed:
            carrier, variance, noise = batch.keying.carrier, batch.keying.carrier_variance, batch.keying.noise
        elif self.correction:
            aligned = batch.aligned(self.waveforms)
            carrier, noise = wrapped(aligned.offset + self.correction(aligned, backend)[:, 0]), aligned.noise
            variance = noise * backend.constant(_variances, self.correction, self.waveforms)[aligned.which]
        else:
            rows = batch.rows[:, : keying.LONGEST]
            carrier, lags = blind_carrier(rows, backend, _LAGS)
            floor = xp.sort(smooth_spectrum(lags, _LAGS, 2 * _LAGS, backend), axis=1)[:, _LAGS // 2]
            noise = floor / xp.maximum(lags[:, 0].real - floor, 1e-3)
            variance = noise * (_BLIND_LOSS * 6 / (2 * np.pi) ** 2 / float(rows.shape[1]) ** 3)
        snr_db = -10 * xp.log10(noise + _LEAST_NOISE)
        return xp.stack([carrier, variance, snr_db], axis=1).astype(np.float32, copy=False)

    def row_bytes(self, length: int) -> int:
        return self.waveforms.row_bytes(length) if self.waveforms else keying.row_bytes(length)

    def describe(self) -> dict[str, Any]:
        return {"method": "pulses" if self.is_keyed else "waveform" if self.waveforms else "spectrum"}

    def state(self) -> dict[str, Any]:
        biases = self.correction and self.correction.biases
        return {"is_keyed": self.is_keyed, "waveforms": self.waveforms.state(), "biases": biases}

    def restore(self, state: dict[str, Any]) -> None:
        self.is_keyed, self.waveforms = state["is_keyed"], Waveforms.from_state(state["waveforms"])
        corrections = [Gauge(waveform, 0).offset_correction[:, None] for waveform in self.waveforms]
        self.correction = Projection.of(corrections, state["biases"]) if corrections else None


def _variances(correction: Projection, waveforms: Waveforms) -> np.ndarray:
    """For each waveform, the carrier's variance in white noise of unit power."""
    solvers = [
        matrix[0, : len(waveform.corrector)] + waveform.corrector[:, 0]
        for matrix, waveform in zip(correction.matrices, waveforms, strict=True)
    ]
    return np.array([solver @ solver / 2 for solver in solvers], np.float32)
