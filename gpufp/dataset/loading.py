"""Brings many runs of samples to the device together: the files' own bytes cross once, and are decoded there."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpufp.captures import SampleType, decode
from gpufp.dataset.inputs import Failure, Input, failure_of
from gpufp.device import Array, Backend
from gpufp.errors import FileError

# Reading through a gap this long costs about as much as another call.
_BRIDGED_SAMPLES = 4096
# In every type this is finite, and far from the limits.
_FILLER = 0x40


@dataclass(frozen=True)
class Loaded:
    samples: Array
    """The runs, end to end."""
    sample_type: SampleType
    offsets: np.ndarray
    """Where each of the spans that were asked for begins in `samples`, or -1 if it could not be read."""
    clipped: Array
    """The share of all the samples that are at an integer type's limits."""

    def clipped_counts(self, firsts: np.ndarray, ends: np.ndarray, backend: Backend) -> np.ndarray:
        """Of each span of `samples`."""
        stored, xp = self.sample_type.stored, backend.xp
        if stored.kind == "f" or not backend.to_host(self.clipped).any():
            return np.zeros(len(firsts), np.int64)
        highest = np.float32(1 - 2.0 ** (self.sample_type.spare_bits + 1 - 8 * stored.itemsize))
        values = self.samples.view(np.float32)
        # Read together, the flags of I and Q are non-zero if either is.
        places = xp.flatnonzero(((values <= -1) | (values >= highest)).view(f"u{self.sample_type.parts}"))
        before = backend.to_host(xp.searchsorted(places, backend.asarray(np.r_[firsts, ends])))
        return before[len(firsts) :] - before[: len(firsts)]


def load(inputs: np.ndarray, firsts: np.ndarray, ends: np.ndarray, backend: Backend, failures: list[Failure]) -> Loaded:
    """Samples [first, end) of each of `inputs`, which are of one sample type. Spans that lie close are one read."""
    apart = np.cumsum(np.r_[0, inputs[1:] != inputs[:-1]]) << 48
    order = np.argsort(apart + firsts, kind="stable")
    lows, highs = (apart + firsts)[order], np.maximum.accumulate((apart + ends)[order])
    is_new = np.r_[True, lows[1:] > highs[:-1] + _BRIDGED_SAMPLES]
    heads, run = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    edges = np.r_[0, np.cumsum(highs[np.r_[heads[1:], len(order)] - 1] - lows[heads])]

    sample_type = inputs[0].sample_type
    width, was_read = sample_type.sample_bytes, np.ones(len(heads), bool)
    raw = backend.staging_buffer(int(edges[-1]) * width)
    runs = zip(inputs[order[heads]].tolist(), firsts[order[heads]].tolist(), pairwise(edges.tolist()), strict=True)
    item: Input
    for number, (item, start, (first, end)) in enumerate(runs):
        try:
            item.capture().read_raw(start, start + end - first, raw[first * width : end * width])
        except FileError as failure:
            failures.append(failure_of(item.source, failure))
            raw[first * width : end * width], was_read[number] = _FILLER, False
    samples, clipped = decode(raw[None], sample_type, backend)
    offsets = np.empty(len(order), np.int64)
    offsets[order] = np.where(was_read[run], edges[run] + lows - lows[heads][run], -1)
    return Loaded(samples[0], sample_type, offsets, clipped)
