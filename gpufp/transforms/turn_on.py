"""Finds where each envelope turns on, and aligns envelopes there to a fraction of a sample."""

from collections.abc import Sequence
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.batching import map_batches
from gpufp.device import CPU, Array, Backend
from gpufp.transforms.envelope import BYTES_A_SAMPLE, analytic
from gpufp.transforms.segments import Status, normalise

LEAST_QUIET = 4
LEAST_ON = 12
LEAST_RISE = 0.7
"""The level before an edge is at most this share of the level after it: 3 dB."""

_LEAST_DEVIATIONS = 5.0
_TURN_OFF = 0.5
_IMPULSE = 4.0
"""Levels are clipped at this many times the mean, so that impulsive noise moves nothing."""
_SINGLE_STEPS = 64
_ONSET = 0.1
_SURVEY_SAMPLES, _SURVEY_ROWS = 1 << 22, (24, 256)


class Edges(NamedTuple):
    """For each row. Where `found` is false the rest are harmless stand-ins."""

    found: Array
    on: Array
    off: Array
    """Where the signal ends, or else the row does."""
    quiet: Array
    """The mean level before `on`."""
    loud: Array
    """The mean level from `on` to `off`."""


class Window(NamedTuple):
    """The samples that are kept on each side of the instant when the envelope reaches half its steady level."""

    before: int
    after: int


class Aligned(NamedTuple):
    envelopes: Array
    """float32 [rows, before + after], at a steady level of 1. Past the end of its signal, a row holds that level."""
    edges: Array
    """Where each row's edge lies in its own samples."""
    found: Array
    long_enough: Array
    """Whether the signal lasts for at least half the window after its edge."""


def _stride(length: int) -> int:
    return max(1, isqrt(length) // 8)


def _candidates(length: int) -> np.ndarray:
    """Where to try an edge: everywhere near the start, since a cut burst has little quiet, and then in strides."""
    head = min(length, _SINGLE_STEPS)
    return np.r_[np.arange(head), np.arange(head, length + 1, _stride(length))]


def _sums_to_candidates(values: Array, backend: Backend) -> Array:
    count, length = values.shape
    head, stride = min(length, _SINGLE_STEPS), _stride(length)
    strides = (length - head) // stride
    pooled = values[:, head : head + strides * stride].reshape(count, strides, stride) @ backend.xp.ones(
        stride, values.dtype
    )
    return _running_sums(backend.xp.concatenate([values[:, :head], pooled], axis=1), backend)


def _running_sums(values: Array, backend: Backend) -> Array:
    """Column k is the sum of the first k values."""
    sums = backend.xp.zeros((len(values), values.shape[1] + 1), np.result_type(values.dtype, np.float64))
    sums[:, 1:] = values.cumsum(axis=1, dtype=sums.dtype)
    return sums


class _Step(NamedTuple):
    at: Array
    before: Array
    after: Array
    size: Array
    """The root of the sum of squares that the step explains."""


def _best_step(sums: Array, places: Array, first: Array, last: Array, rising: bool, backend: Backend) -> _Step:
    """The least squares fit of one step between candidates `first` and `last`. `sums` are taken at `places`."""
    xp = backend.xp
    left, right = places - places[first], places[last] - places
    before = (sums - xp.take_along_axis(sums, first, 1)) / xp.maximum(left, 1)
    after = (xp.take_along_axis(sums, last, 1) - sums) / xp.maximum(right, 1)
    least_left, least_right = (LEAST_QUIET, LEAST_ON) if rising else (LEAST_ON, LEAST_QUIET)
    counts = xp.where((left >= least_left) & (right >= least_right), left * right / xp.maximum(left + right, 1), 0)
    sizes = (after - before if rising else before - after) * xp.sqrt(counts)
    at = sizes.argmax(axis=1)[:, None]
    return _Step(at, *(xp.take_along_axis(values, at, 1) for values in (before, after, sizes)))


def find_edges(envelopes: Array, backend: Backend) -> Edges:
    """The strongest rise of each envelope, to within a stride, and the fall that follows it if there is one."""
    xp, (count, length) = backend.xp, envelopes.shape
    above = envelopes >= envelopes.mean(axis=1, keepdims=True)
    high = (envelopes * above).sum(axis=1) / xp.maximum(xp.count_nonzero(above, axis=1), 1).astype(envelopes.dtype)
    tamed = xp.minimum(envelopes, _IMPULSE * high[:, None])
    significant = _LEAST_DEVIATIONS * tamed.std(axis=1, keepdims=True)
    places, sums = backend.constant(_candidates, length), _sums_to_candidates(tamed, backend)
    start, end = xp.zeros((count, 1), np.intp), xp.full((count, 1), len(places) - 1, np.intp)

    rise = _best_step(sums, places, start, end, True, backend)
    fall = _best_step(sums, places, rise.at, end, False, backend)
    ends = (fall.size > significant) & (fall.after < _TURN_OFF * fall.before)
    end = xp.where(ends, fall.at, end)
    # Quiet after the signal would otherwise pull the rise's level down, and the edge early.
    rise = _best_step(sums, places, start, end, True, backend)
    found = (rise.size > significant) & (rise.before < LEAST_RISE * rise.after)
    on, off = places[rise.at], xp.where(ends, places[end], length)
    # A burst that fills little of its row may have been clipped too.
    loud = xp.take_along_axis(_sums_to_candidates(envelopes, backend), xp.concatenate([rise.at, end], axis=1), 1)
    loud = (loud[:, 1:] - loud[:, :1]) / xp.maximum(places[end] - on, 1)
    return Edges(*(column[:, 0] for column in (found, on, off, rise.before, loud)))


def samples_from(values: Array, starts: Array, count: int, backend: Backend) -> Array:
    """`count` values of each row from its own start. A row's first and last values continue beyond its ends."""
    xp, (rows, length) = backend.xp, values.shape
    if backend.has_kernels:
        return xp.take_along_axis(values, (starts[:, None] + xp.arange(count)).clip(0, length - 1), 1)
    # Copying runs is many times faster on a CPU than an index for each value.
    early, late = -starts.min(initial=0), max(starts.max(initial=0) + count - length, 0)
    padded = np.pad(values, ((0, 0), (early, late)), "edge") if early or late else values
    return sliding_window_view(padded, count, axis=1)[np.arange(rows), starts + early]


def _steady_level(envelopes: Array, edges: Edges, after: int, backend: Backend) -> Array:
    """The mean over the latter half of what the window holds of each row's signal."""
    xp = backend.xp
    lasting = (edges.off - edges.on).clip(1, after)
    latter = samples_from(envelopes, edges.on + lasting // 2, after - after // 2, backend)
    counts = (lasting - lasting // 2).astype(np.int32)[:, None]
    latter *= xp.arange(latter.shape[1], dtype=np.int32) < counts
    return xp.maximum(latter.sum(axis=1, keepdims=True) / counts, 1e-20).astype(np.float32)


def _refined(envelopes: Array, edges: Edges, level: Array, before: int, backend: Backend) -> Array:
    """Where each envelope crosses half its level, which is where the running sum of its shortfall peaks.

    The peak itself wanders with the noise. The centroid of the sum's top averages over the whole rise.
    """
    xp = backend.xp
    reach = 2 * before + 8 + _stride(envelopes.shape[1])
    near = xp.minimum(samples_from(envelopes, edges.on - reach, 2 * reach, backend) / level, 2)
    near = xp.where(xp.arange(-reach, reach) < (edges.off - edges.on)[:, None], near, 1)
    # In strong noise half the level is too near the floor.
    threshold = xp.maximum(0.25 + 0.75 * edges.quiet[:, None] / level, 0.5)
    shortfall = _running_sums(threshold - near, backend)
    weights = xp.maximum(shortfall - shortfall.max(axis=1, keepdims=True) + max(before / 8, 1), 0)
    return edges.on - 0.5 + (weights * xp.arange(-reach, reach + 1)).sum(axis=1) / weights.sum(axis=1)


def align(envelopes: Array, window: Window, backend: Backend) -> Aligned:
    """Cut `window` from each envelope, with its edge at sample `window.before`."""
    xp, (before, after) = backend.xp, window
    edges = find_edges(envelopes, backend)
    envelopes = xp.minimum(envelopes, (_IMPULSE * edges.loud[:, None]).astype(np.float32))
    level = _steady_level(envelopes, edges, after, backend)
    edge = _refined(envelopes, edges, level, before, backend)

    whole = xp.floor(edge).astype(np.intp)
    cut = samples_from(envelopes, whole - before, before + after + 1, backend)
    fraction = (edge - whole).astype(np.float32)[:, None]
    aligned = cut[:, :-1] * ((1 - fraction) / level) + cut[:, 1:] * (fraction / level)
    lasting = edges.off - whole
    xp.copyto(
        aligned, np.float32(1), where=xp.arange(-before, after, dtype=np.int32) >= lasting.astype(np.int32)[:, None]
    )
    return Aligned(aligned, edge, edges.found, 2 * lasting >= after)


def cell_means(values: Array, bounds: Array, backend: Backend) -> Array:
    """[rows, cells] means between neighbouring `bounds`."""
    sums = _running_sums(values, backend)[:, bounds]
    return (sums[:, 1:] - sums[:, :-1]) / (bounds[1:] - bounds[:-1])


def unit_envelopes(rows: Array, backend: Backend) -> Array:
    """Envelopes of rows of any type and gain. A row that is silent or not finite gives a flat one, with no edge."""
    unit, _, status = normalise(rows, backend)
    envelopes = backend.xp.abs(analytic(unit, backend))
    envelopes[status != int(Status.OK)] = 1
    return envelopes


def survey(groups: Sequence[Array], backend: Backend) -> tuple[float, Window | None]:
    """The share of rows that have an edge, and a window that suits them, from an even sample of each group.

    The window opens where their mean envelope has risen a tenth of the way, and closes before most signals end.
    """
    rows, samples = sum(map(len, groups)), sum(group.size for group in groups)
    wanted = int(np.clip(_SURVEY_SAMPLES * rows // max(samples, 1), *_SURVEY_ROWS))
    every = max(1, rows // wanted)
    firsts = np.cumsum([0, *map(len, groups)])
    picked = [group[-first % every :: every] for group, first in zip(groups, firsts.tolist(), strict=False)]

    def work(batch: Array) -> tuple[Array, ...]:
        envelopes = unit_envelopes(batch, backend)
        return envelopes, *find_edges(envelopes, backend)

    with_edges = []
    for group in filter(len, picked):
        if group.shape[1] >= LEAST_QUIET + LEAST_ON:
            envelopes, *edges = map_batches(work, group, backend, row_bytes=BYTES_A_SAMPLE * group.shape[1], host=True)
            with_edges.append((envelopes[edges[0]], Edges(*(column[edges[0]] for column in edges))))
    count = sum(len(envelopes) for envelopes, _ in with_edges)
    return count / max(sum(map(len, picked)), 1), _window_for(with_edges) if count else None


def _window_for(groups: list[tuple[np.ndarray, Edges]]) -> Window:

    lead = int(np.median(np.concatenate([edges.on for _, edges in groups])))
    after = int(0.9 * np.quantile(np.concatenate([edges.off - edges.on for _, edges in groups]), 0.1))
    rises = [samples_from(envelopes, edges.on - lead, lead, CPU) / edges.loud[:, None] for envelopes, edges in groups]
    mean = np.concatenate(rises).mean(axis=0)
    floor = mean[: lead // 4].mean()
    return Window(max(int(np.sum(mean > floor + _ONSET * (1 - floor))), LEAST_QUIET), after)
