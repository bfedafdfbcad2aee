"""A waveform that bursts have in common, and the tables that finding it needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import Array
from gpufp.features.baseband import TINY, fast_length, power

LONGEST = 8192
"""Samples at the start of a burst in which waveforms are looked for."""
MARGIN = 16
"""Samples kept on either side of a waveform, for fractional delays to draw on."""
STEPS = 3
PLAUSIBLE = 12.0
"""The evidence, in nats, at which a burst holds a waveform."""
_LAG_SHARES = (1 / 47, 1 / 17, 1 / 7, 1 / 3)
_WIDE = 0.1
"""The bandwidth above which whole samples are too coarse a step for the search."""
_HUBER = 4.0
"""Times the mean size of the residual: beyond it a sample counts as an impulse."""
_RIDGE = 1e-4
_DIP, _MOST_DIPS, _LEAST_FREEDOM = 0.35, 0.02, 16


def delayed(samples: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """[delay, sample] copies of one host waveform."""
    size = fast_length(len(samples) + 2 * MARGIN + int(np.abs(delays).max()))
    ramps = np.exp(-2j * np.pi * np.outer(delays, np.fft.fftfreq(size)))
    return np.fft.ifft(np.fft.fft(samples, size) * ramps)[:, : len(samples)]


def least_squares(basis: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    """[2 * sample, term]: takes a complex row, seen as floats, to the real factors of `basis` [term, sample]."""
    terms = np.ascontiguousarray(basis, complex).view(float)
    weighted = terms * weights.repeat(2)
    gram = weighted @ terms.T
    return np.linalg.solve(gram + np.diag(ridge * np.diag(gram) + TINY), weighted).T


def evidence(match: Array, freedom: Array, xp: Any = np) -> Array:
    """The log likelihood ratio of a match against chance. Matches above 95 % are no surer: few symbols fit anything."""
    return -freedom * xp.log(1 - xp.minimum(match, 0.95))


class Search(NamedTuple):
    reach: int
    candidates: int
    """How many delays have every carrier tried."""
    lags: list[int]
    filters: np.ndarray
    """[lag, phase, bin] matched filters for the products x(t + lag) conj x(t)."""


@dataclass(frozen=True, eq=False)
class Waveform:
    """The fixed part of a burst, from sample `start`. It is looked for up to `reach` samples either way."""

    samples: np.ndarray
    weights: np.ndarray
    """From 0, where bursts differ, to 1."""
    start: int
    reach: int
    freedom: float = 0.0
    """How many independent samples its fixed part holds."""
    near: int = 0
    """The reach within which the training bursts lay, which is searched first. 0 if unknown."""
    enough: float = 2.0
    """A match that ends the search there."""

    @cached_property
    def time(self) -> np.ndarray:
        return np.arange(len(self.samples)) - (len(self.samples) - 1) / 2

    @cached_property
    def fixed(self) -> np.ndarray:
        return (self.samples * (self.weights > 0)).astype(np.complex64)

    @cached_property
    def bandwidth(self) -> float:
        """Root mean square, about the centre of the spectrum."""
        likeness = abs(np.vdot(self.samples[:-1], self.samples[1:])) / (np.vdot(self.samples, self.samples).real + TINY)
        return float(min(np.sqrt(-2 * np.log(likeness + TINY)) / (2 * np.pi), 0.3))

    @property
    def is_frequency_modulated(self) -> bool:
        """Whether it is more than a tone, and its envelope has next to no dips."""
        return bool(self.freedom >= _LEAST_FREEDOM and np.mean(abs(self.samples[self.weights > 0]) < _DIP) < _MOST_DIPS)

    @cached_property
    def slope(self) -> np.ndarray:
        """The derivative in time. Mirrored ends keep the cut at either end of the waveform out of it."""
        padded = np.pad(self.samples, MARGIN, "reflect")
        padded[:MARGIN] *= np.linspace(0, 1, MARGIN)
        padded[-MARGIN:] *= np.linspace(1, 0, MARGIN)
        return np.fft.ifft(np.fft.fft(padded) * 2j * np.pi * np.fft.fftfreq(len(padded)))[MARGIN:-MARGIN]

    @cached_property
    def corrector(self) -> np.ndarray:
        """Takes a residual to the errors of frequency and delay."""
        basis = [2j * np.pi * self.time * self.samples, -self.slope, self.samples, 1j * self.samples]
        return least_squares(np.array(basis), self.weights, _RIDGE)[:, :2].astype(np.float32)

    @cached_property
    def phases(self) -> np.ndarray:
        """[phase, sample]: the waveform, and if it is wide the same half a sample later."""
        return delayed(self.fixed, np.array([0, 0.5] if self.bandwidth > _WIDE else [0])).astype(np.complex64)

    @cached_property
    def weighted(self) -> np.ndarray:
        """Takes an aligned burst to its gain, but for a factor."""
        return (self.weights * self.samples.conj()).astype(np.complex64)

    @cached_property
    def allowance(self) -> np.ndarray:
        """Each sample's limit of an impulse. An amplifier's error lies at the peaks, where it must not pass for one."""
        return _HUBER * np.maximum(power(self.fixed), 1) ** 1.5

    @cached_property
    def stride(self) -> float:
        """The longest step in delay over which the waveform is nearly straight."""
        return min(0.15 / max(self.bandwidth, TINY), MARGIN / (2 * STEPS))

    @cached_property
    def searches(self) -> tuple[Search, Search]:
        """The quick one, and the one for rows that it fails on."""
        return self._search(self.near, int(self.near > 0), _LAG_SHARES[1::2]), self._search(self.reach, 3, _LAG_SHARES)

    def _search(self, reach: int, candidates: int, shares: Sequence[float]) -> Search:
        lags = sorted({max(1, round(share * len(self.samples))) for share in shares}) if candidates else []
        size = fast_length(len(self.samples) + 2 * reach)
        filters = [np.fft.fft(self.phases[:, lag:] * self.phases[:, :-lag].conj(), size).conj() for lag in lags]
        return Search(reach, candidates, lags, np.array(filters, np.complex64).reshape(-1, len(self.phases), size))

    def retuned(self, shift: float) -> "Waveform":
        return replace(self, samples=(self.samples * np.exp(2j * np.pi * shift * self.time)).astype(np.complex64))

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Waveforms(tuple[Waveform, ...]):
    """Those of one kind of burst, on one scale of frequency. Equal ones share their tables, and a batch's alignment."""

    @classmethod
    def from_state(cls, states: Iterable[dict[str, Any]]) -> "Waveforms":
        waveforms = cls(Waveform(**state) for state in states)
        for each in waveforms:
            fits = (
                each.samples.shape == each.weights.shape and 0 <= each.start < each.start + len(each.samples) <= LONGEST
            )
            if not (fits and 0 <= each.near <= each.reach <= LONGEST):
                raise ValueError("a waveform does not fit in a burst")
        return waveforms

    def state(self) -> list[dict[str, Any]]:
        return [waveform.state() for waveform in self]

    @cached_property
    def longest(self) -> int:
        return max(len(waveform.samples) for waveform in self)

    def row_bytes(self, length: int) -> int:
        return 96 * max(min(length, LONGEST), self.longest)

    @cached_property
    def _content(self) -> bytes:
        return b"".join(np.asarray(value).tobytes() for waveform in self for value in waveform.state().values())

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Waveforms) and self._content == other._content
