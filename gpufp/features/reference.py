"""The `reference` family: each burst against the waveforms that the training bursts have in common."""

from collections.abc import Collection
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.device import CPU, Array, Backend
from gpufp.features import impairments
from gpufp.features.alignment import Aligned, align
from gpufp.features.baseband import analytic, fast_length, power, take_columns, wrapped
from gpufp.features.family import Batch, Block, Family
from gpufp.features.impairments import LINEAR_NAMES, NOISE_NAMES, SHAPE_NAMES, Gauge, find_carrier
from gpufp.features.projection import Projection, biases_of
from gpufp.features.waveform import PLAUSIBLE, Waveforms, evidence
from gpufp.transforms.steady_state import Settings

if TYPE_CHECKING:
    from gpufp.features.training import Training

_LEAKAGE = ("leakage_real", "leakage_imag")
_EQUALISER_FLOOR = 0.05
"""Stops the equaliser from raising the noise in a notch without limit."""


class Reference(Family):
    """Carrier offset in cycles a sample, and the faults in the residual."""

    name = "reference"
    learns = True
    reads_payload = False
    gate = "waveform_mismatch"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.restore({"known": [], "stepped_aside": None})

    def fit(self, training: "Training") -> None:
        self.restore({"known": [], "stepped_aside": training.why_no_waveforms})
        if not training.waveforms:
            return
        aligned, self.waveforms = training.aligned, training.waveforms
        residuals = [aligned.residual[aligned.which == n, : len(each.samples)] for n, each in enumerate(self.waveforms)]
        self.gauges = [
            Gauge(each, find_carrier(each, own)) for each, own in zip(self.waveforms, residuals, strict=True)
        ]
        self.is_keyed = training.keyed is not None
        self.has_spur = impairments.has_receiver_spur(aligned.residual, aligned.offset)
        self.biases = np.zeros((len(self.gauges), len(impairments.NAMES)), np.float32)
        values = self._measured(aligned, CPU)
        self.biases = biases_of(values, aligned.which, training.pool.emitters, len(self.gauges))

    def names(self) -> list[str]:
        return [name for name in (*impairments.NAMES, self.gate) if name in self.given] if self.waveforms else []

    def blocks(self) -> dict[str, Block]:
        faults = [name for name in impairments.FITTED_NAMES[1:] if name not in _LEAKAGE or not self.has_spur]
        blocks = {
            "carrier": Block(["carrier_offset"], "carrier", coloured=False, biased=False),
            "faults": Block(faults, carries_carrier=False, coloured=False, biased=False),
            "spur": Block(_LEAKAGE if self.has_spur else (), biased=False),
            "phase_noise": Block(NOISE_NAMES, carries_carrier=False, coloured=False),
            "residual": Block(SHAPE_NAMES, carries_carrier=self.has_spur, coloured=False, biased=False),
            "response": Block(impairments.RESPONSE_NAMES, biased=False),
            "conditions": Block(["residual_level", self.gate], "condition"),
        }
        if self.is_keyed:
            # Such bursts are mostly clipped, which stamps the carrier and the signal's strength on the residual.
            blocks |= {name: Block(block.names) for name, block in blocks.items() if block.role == "evidence"}
        return {
            name: block._replace(names=[n for n in block.names if n in self.given]) for name, block in blocks.items()
        }

    def only(self, names: Collection[str]) -> "Reference":
        fewer = copy(self)
        fewer.given = self.given & set(names)
        vars(fewer).pop("_linear", None)
        return fewer

    @cached_property
    def _linear(self) -> tuple[list[str], Projection]:
        needed = self.given | (set(SHAPE_NAMES) if self.given & set(NOISE_NAMES) else set())
        chosen = [place for place, name in enumerate(LINEAR_NAMES) if name in needed]
        return [LINEAR_NAMES[n] for n in chosen], Projection.of([gauge.matrix[:, chosen] for gauge in self.gauges])

    def _measured(self, aligned: Aligned, backend: Backend) -> Array:
        """The measures in `given`, but the gate. The offset is a correction to that of the alignment."""
        xp, (names, projection) = backend.xp, self._linear
        parts, names = [projection(aligned, backend)], list(names)
        if self.given & set(NOISE_NAMES):
            first = names.index(SHAPE_NAMES[0])
            parts.append(impairments.phase_noise(parts[0][:, first : first + len(SHAPE_NAMES)], xp))
            names += NOISE_NAMES
        if "residual_level" in self.given:
            lengths = backend.constant(_facts, self.waveforms)[1, aligned.which]
            parts.append(xp.log(power(aligned.residual).sum(axis=1) / lengths + 1e-12)[:, None])
            names.append("residual_level")
        order = tuple(names.index(name) for name in impairments.NAMES if name in self.given)
        return take_columns(xp.concatenate(parts, axis=1) if parts[1:] else parts[0], order, backend)

    def compute(self, batch: Batch) -> Array:
        backend, xp, aligned = batch.backend, batch.backend.xp, batch.aligned(self.waveforms)
        values = self._measured(aligned, backend)
        if len(self.waveforms) > 1:
            values -= backend.constant(Reference._given_biases, self)[aligned.which]
        if "carrier_offset" in self.given:
            values[:, 0] += aligned.offset
        if self.gate not in self.given:
            return values
        freedom = backend.constant(_facts, self.waveforms)[0][aligned.which]
        mismatch = PLAUSIBLE / (evidence(aligned.match, freedom, xp) + 1)
        return xp.concatenate([values, mismatch[:, None]], axis=1)

    def _given_biases(self) -> np.ndarray:
        return self.biases[:, [name in self.given for name in impairments.NAMES]].astype(np.float32)

    @cached_property
    def _taps(self) -> Projection:
        return Projection.of([gauge.tap_solver for gauge in self.gauges])

    def _tap_delays(self) -> np.ndarray:
        return np.array([gauge.tap_delays for gauge in self.gauges], np.float32)

    def equalised(self, rows: Array, backend: Backend) -> Array:
        """Complex rows with the echoes undone that make each differ from its waveform."""
        xp, length, aligned = backend.xp, rows.shape[1], align(rows, self.waveforms, backend)
        size = fast_length(length + length // 4)
        taps = self._taps(aligned, backend).view(np.complex64)
        delays = backend.constant(Reference._tap_delays, self)[aligned.which]
        frequencies = wrapped(xp.fft.fftfreq(size) - aligned.offset[:, None]).astype(np.float32)
        response = xp.ones(frequencies.shape, np.complex64)
        for tap in range(taps.shape[1]):
            response += taps[:, tap, None] * xp.exp(np.complex64(-2j * np.pi) * delays[:, tap, None] * frequencies)
        spectra = backend.fft.fft(analytic(rows, backend), size) * response.conj()
        return backend.fft.ifft(spectra / (power(response) + _EQUALISER_FLOOR))[:, :length]

    def row_bytes(self, length: int) -> int:
        return self.waveforms.row_bytes(length)

    def describe(self) -> dict[str, Any]:
        return {"waveforms": [{"start": each.start, "length": len(each.samples)} for each in self.waveforms]}

    def state(self) -> dict[str, Any]:
        known = [
            {"carrier": gauge.carrier, "bias": bias, "waveform": gauge.waveform.state()}
            for gauge, bias in zip(self.gauges, self.biases, strict=True)
        ]
        return {
            "known": known,
            "has_spur": self.has_spur,
            "is_keyed": self.is_keyed,
            "stepped_aside": self.stepped_aside,
        }

    def restore(self, state: dict[str, Any]) -> None:
        known = state["known"]
        # Format 1 keeps `freedom` beside the waveform.
        self.waveforms = Waveforms.from_state({"freedom": each.get("freedom")} | each["waveform"] for each in known)
        self.gauges = [Gauge(waveform, each["carrier"]) for waveform, each in zip(self.waveforms, known, strict=True)]
        self.biases, self.has_spur = np.array([each["bias"] for each in known]), state.get("has_spur", True)
        self.is_keyed = state.get("is_keyed", False)
        self.given, self.stepped_aside = {*impairments.NAMES, self.gate}, state["stepped_aside"]
        for cached in ("_linear", "_taps"):
            vars(self).pop(cached, None)


def _facts(waveforms: Waveforms) -> np.ndarray:
    return np.array([(each.freedom, len(each.samples)) for each in waveforms], np.float32).T
