"""The training bursts, with what several families learn from them alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpufp.device import CPU, Backend
from gpufp.features import keying
from gpufp.features.alignment import Aligned
from gpufp.features.baseband import without_impulses
from gpufp.features.content import without_content
from gpufp.features.discovery import FEWEST_BURSTS, SHORTEST, Pool, learn_waveforms, settled
from gpufp.features.waveform import LONGEST, Waveforms

_POOL, _POOLED_EMITTERS = 384, 48
_KEYING_ROWS, _LEAST_KEYED = 96, 0.6
_OFF, _LEAST_OFF = 0.25, 0.2


class Keyed(NamedTuple):
    smoothing: int
    pulses: keying.Keying


@dataclass(frozen=True)
class Training:
    groups: list[np.ndarray]
    """Usable host rows of unit power: an array for each length."""
    emitters: np.ndarray | None
    """The number of each row's emitter, through all the groups."""
    backend: Backend

    def sample(self, most: int, longest: int, share: float = 0.8) -> tuple[np.ndarray, np.ndarray | None]:
        """Up to `most` rows, from emitters in turn, cut to a length that `share` of them reach; and their emitters."""
        lengths = np.repeat([rows.shape[1] for rows in self.groups], [len(rows) for rows in self.groups])
        length = min(int(np.quantile(lengths, 1 - share, method="higher")), longest)
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(lengths >= length))
        if self.emitters is not None:
            emitters = self.emitters[chosen]
            firsts = np.sort(np.unique(emitters, return_index=True)[1])[:_POOLED_EMITTERS]
            owns = [chosen[emitters == emitter][:most] for emitter in emitters[firsts]]
            turns = np.concatenate([np.arange(len(own)) for own in owns])
            chosen = np.concatenate(owns)[np.argsort(turns, kind="stable")]
        chosen, bursts = chosen[:most], [row for rows in self.groups for row in rows]
        return np.array([bursts[i][:length] for i in chosen]), None if self.emitters is None else self.emitters[chosen]

    @cached_property
    def pool(self) -> Pool:
        rows, emitters = self.sample(_POOL, LONGEST)
        return Pool(without_impulses(rows, CPU), emitters, self.backend)

    @cached_property
    def keyed(self) -> Keyed | None:
        """The pulses of some of the bursts, if they are on-off keyed."""
        # Runs of like symbols in BPSK can pass for pulses, but its waveform is never off.
        if self.waveforms and np.mean(np.abs(self.waveforms[0].samples) < _OFF) < _LEAST_OFF:
            return None
        rows = self.sample(_KEYING_ROWS, keying.LONGEST, 0.5)[0]
        tried = [Keyed(each, keying.measure_keying(rows, each, CPU)) for each in keying.SMOOTHINGS]
        best = max(tried, key=lambda each: each.pulses.is_keyed.mean())
        return best if best.pulses.is_keyed.mean() >= _LEAST_KEYED else None

    @property
    def _is_enough(self) -> bool:
        return len(self.pool.rows) >= FEWEST_BURSTS and self.pool.rows.shape[1] >= SHORTEST

    @cached_property
    def _parts(self) -> tuple[Waveforms, int | None]:
        if not self._is_enough:
            return Waveforms(), None
        waveforms, payload = without_content(self.pool, learn_waveforms(self.pool))
        return settled(self.pool, waveforms) if waveforms else Waveforms(), payload

    @property
    def waveforms(self) -> Waveforms:
        """What the bursts have in common, without any content. There may be none."""
        return self._parts[0]

    @property
    def why_no_waveforms(self) -> str | None:
        if not self._is_enough:
            return f"it needs at least {FEWEST_BURSTS} bursts of {SHORTEST} samples"
        return None if self.waveforms else "the bursts have no waveform in common, such as a preamble"

    @cached_property
    def aligned(self) -> Aligned:
        """The pool against `waveforms`, on the host."""
        return self.pool.align(self.pool.rows, self.waveforms)

    @cached_property
    def payload(self) -> int | None:
        """The sample at which content begins. None if the labels show none."""
        if self.emitters is None:
            return None
        rows, emitters = self.sample(_POOL, LONGEST, 0.5)
        if self.keyed:
            # An oscillator that is keyed starts each pulse at any phase, so only envelopes repeat.
            rows = (np.abs(rows) - np.abs(rows).mean(axis=1, keepdims=True)).astype(np.complex64)
        elif self._parts[1] is not None or rows.shape == self.pool.rows.shape:
            return self._parts[1]
        if rows.shape[1] < SHORTEST:
            return None
        # Most rows are longer than the pool's, and may hold content further on.
        longer = Pool(without_impulses(rows, CPU), emitters, self.backend)
        return without_content(longer, [] if self.keyed else self.waveforms)[1]
