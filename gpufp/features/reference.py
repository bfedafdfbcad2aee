"""The `reference` family: each burst against the waveforms that the training bursts have in common."""

from typing import Any, NamedTuple

import numpy as np

from gpufp.device import CPU, Array, Backend
from gpufp.features import impairments
from gpufp.features.alignment import Aligned, Waveform, refine, search
from gpufp.features.baseband import analytic, fast_length, without_impulses
from gpufp.features.discovery import FEWEST_BURSTS, PLAUSIBLE, SHORTEST, evidence, learn_waveforms
from gpufp.features.family import Batch, Block, Family, training_sample
from gpufp.features.impairments import Gauge, find_carrier
from gpufp.transforms.steady_state import Settings

LONGEST = 8192
"""Samples at the start of a burst in which waveforms are looked for."""
_POOL = 384


class Known(NamedTuple):
    gauge: Gauge
    freedom: float
    """How many independent samples the waveform holds."""
    bias: np.ndarray
    """What its measures read when the first waveform's read zero."""


class Reference(Family):
    """Carrier offset in cycles a sample, from the training bursts' typical carrier, and the faults in the residual."""

    name = "reference"
    learns = True
    gate = "waveform_mismatch"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.known: list[Known] = []

    def fit(self, groups: list[np.ndarray], labels: list[np.ndarray] | None, backend: Backend) -> None:
        rows, emitters = training_sample(groups, labels, _POOL, LONGEST)
        self.known = []
        if len(rows) < FEWEST_BURSTS or rows.shape[1] < SHORTEST:
            self.stepped_aside = f"it needs at least {FEWEST_BURSTS} bursts of {SHORTEST} samples"
            return
        rows = without_impulses(rows, CPU)
        found = learn_waveforms(rows, emitters)
        self.stepped_aside = None if found else "the bursts have no waveform in common, such as a preamble"
        self.known = [
            Known(Gauge(waveform, 0), freedom, np.zeros(len(impairments.NAMES))) for waveform, freedom in found
        ]
        if not found:
            return
        first = None
        for index, chosen, aligned in self._aligned(rows, CPU):
            known = self.known[index]
            gauge = Gauge(known.gauge.waveform, find_carrier(known.gauge.waveform, aligned.residual))
            owners = np.zeros(len(chosen)) if emitters is None else emitters[chosen]
            values = gauge.measure(aligned.residual, CPU)
            typical = {owner: np.median(values[owners == owner], axis=0) for owner in np.unique(owners)}
            first = first or typical
            gaps = [typical[owner] - first[owner] for owner in typical if owner in first]
            self.known[index] = Known(gauge, known.freedom, np.median(gaps, axis=0) if gaps else known.bias)

    def _aligned(self, rows: Array, backend: Backend) -> list[tuple[int, Array, Aligned]]:
        """For each waveform that any row matches best: its number, those rows, and their alignment."""
        xp = backend.xp
        coarse = [search(rows, known.gauge.waveform, backend) for known in self.known]
        best = xp.stack([position.match for position in coarse]).argmax(axis=0)
        parts = []
        for index, (known, position) in enumerate(zip(self.known, coarse, strict=True)):
            chosen = xp.flatnonzero(best == index)
            if len(chosen):
                parts.append(
                    (index, chosen, refine(rows[chosen], known.gauge.waveform, position.rows(chosen), backend))
                )
        return parts

    def names(self) -> list[str]:
        return [*impairments.NAMES, self.gate] if self.known else []

    def blocks(self) -> dict[str, Block]:
        return {
            "carrier": Block(["carrier_offset"], "carrier", coloured=False, biased=False),
            "faults": Block(impairments.FITTED_NAMES[1:], carries_carrier=False, coloured=False, biased=False),
            "phase_noise": Block(impairments.NOISE_NAMES, carries_carrier=False, coloured=False),
            "residual": Block(impairments.SHAPE_NAMES, coloured=False, biased=False),
            "response": Block(impairments.RESPONSE_NAMES, biased=False),
            "conditions": Block(["residual_level", self.gate], "condition"),
        }

    def compute(self, batch: Batch) -> Array:
        backend, xp = batch.backend, batch.backend.xp
        values = xp.empty((len(batch.rows), len(self.names())), np.float32)
        for index, chosen, aligned in self._aligned(without_impulses(batch.rows[:, :LONGEST], backend), backend):
            gauge, freedom, bias = self.known[index]
            measures = gauge.measure(aligned.residual, backend) - backend.asarray(bias)
            mismatch = PLAUSIBLE / (evidence(aligned.position.match, freedom, xp) + 1)
            measures[:, 0] += aligned.position.offset
            values[chosen] = xp.concatenate([measures, mismatch[:, None]], axis=1)
        return values

    def equalised(self, rows: Array, backend: Backend) -> Array:
        """Complex rows with the echoes undone that make each differ from its waveform."""
        length = rows.shape[1]
        size = fast_length(length + length // 4)
        spectra = backend.fft.fft(analytic(rows, backend), size)
        for index, chosen, aligned in self._aligned(without_impulses(rows[:, :LONGEST], backend), backend):
            gauge = self.known[index].gauge
            spectra[chosen] *= gauge.inverse_channel(aligned.residual, aligned.position.offset, size, backend)
        return backend.fft.ifft(spectra)[:, :length]

    def row_bytes(self, length: int) -> int:
        return 256 * max(min(length, LONGEST), *(len(known.gauge.waveform.samples) for known in self.known), 1)

    def describe(self) -> dict[str, Any]:
        waveforms = [known.gauge.waveform for known in self.known]
        return {"waveforms": [{"start": each.start, "length": len(each.samples)} for each in waveforms]}

    def state(self) -> dict[str, Any]:
        fields = ("samples", "weights", "start", "reach")
        known = [
            {"carrier": gauge.carrier, "freedom": freedom, "bias": bias}
            | {"waveform": {field: getattr(gauge.waveform, field) for field in fields}}
            for gauge, freedom, bias in self.known
        ]
        return {"known": known, "stepped_aside": self.stepped_aside}

    def restore(self, state: dict[str, Any]) -> None:
        self.stepped_aside = state["stepped_aside"]
        self.known = [
            Known(Gauge(Waveform(**each["waveform"]), each["carrier"]), each["freedom"], each["bias"])
            for each in state["known"]
        ]
