"""The unit of work of every job: find the spans of some stretches, and read their rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.batching import shrinking_batches
from gpufp.bursts import downconvert, reach
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.finding import Search, cut_bursts, is_cut_burst, searches
from gpufp.dataset.inputs import Failure, Input, failure_of
from gpufp.dataset.kinds import with_kinds
from gpufp.dataset.loading import Loaded, load
from gpufp.dataset.mixing import Mixing, mixing
from gpufp.dataset.spans import Spans, Stretch
from gpufp.device import Array, Backend
from gpufp.errors import FileError
from gpufp.recognition.reception import Reception

CLIPPED_SHARE = 0.01


class RowBatch(NamedTuple):
    """Rows of one kind and length."""

    places: np.ndarray
    """Which of the spans they are."""
    kind: int
    samples: Array
    is_clipped: np.ndarray
    reception: Reception


def _groups(*keys: np.ndarray) -> list[np.ndarray]:
    """The ascending places of each set of rows that agree in every key."""
    order = np.lexsort(keys)
    differs = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    return np.split(order, np.flatnonzero(differs) + 1) if len(order) else []


def _rows_at(samples: Array, offsets: np.ndarray, count: int, backend: Backend) -> Array:
    if (np.diff(offsets) == count).all():
        return samples[offsets[0] : offsets[-1] + count].reshape(len(offsets), count)
    if backend.has_kernels:
        return samples[backend.asarray(offsets)[:, None] + backend.constant(np.arange, count)]
    return sliding_window_view(samples, count)[offsets]


def room_for_samples(backend: Backend) -> int:
    """How many a `Cutter` keeps on the device."""
    return backend.batch_bytes() // 16


class Cutter:
    """An input that cannot be read gives no more rows and is noted in `failures`. The others go on.

    On a GPU, what `find` decoded for the detector stays on the device, and `read` cuts its rows from there.
    """

    def __init__(self, cutting: Cutting, backend: Backend) -> None:
        self.cutting, self.backend = cutting, backend
        self.failures: list[Failure] = []
        self._loaded: Loaded | None = None
        self._held: dict[Input, tuple[int, int, int]] = {}
        """For each input in `_loaded`: its first sample there, its end, and the offset of the first."""

    def find(self, stretches: Sequence[Stretch]) -> Spans:
        """The spans that start in the stretches, in their order, each with its kind."""
        self._hold(stretches)
        parts: list[Spans] = []
        for are_cut, some in groupby(stretches, partial(is_cut_burst, cutting=self.cutting)):
            run = list(some)
            parts += [cut_bursts([stretch.input for stretch in run])] if are_cut else map(self._search, run)
        return with_kinds(Spans.join(parts), self.cutting)

    def find_settled(self, item: Input, start: int) -> tuple[Spans, int]:
        """The spans from `start` of a growing input that more samples cannot change, and where the next begin."""
        try:
            spans, stop = Search(item, self.cutting, self.backend).settled(start)
        except FileError as failure:
            self.failures.append(failure_of(item.source, failure))
            return Spans.of(), start
        return with_kinds(spans, self.cutting), stop

    def _search(self, stretch: Stretch) -> Spans:
        try:
            return Search(stretch.input, self.cutting, self.backend, self.held).spans(stretch.start, stretch.stop)
        except FileError as failure:
            self.failures.append(failure_of(stretch.input.source, failure))
            return Spans.of()

    def _hold(self, stretches: Sequence[Stretch]) -> None:
        self._loaded, self._held = None, {}
        stretches = [each for each in stretches if self.backend.has_kernels and searches(each.input, self.cutting)]
        stretches = [each for each in stretches if each.input.sample_type == stretches[0].input.sample_type]
        if not stretches:
            return
        inputs, starts, stops = (np.array(column) for column in zip(*stretches, strict=True))
        behind, ahead = np.array([reach(self.cutting.detection, item.sample_rate) for item in inputs]).T
        firsts, ends = np.maximum(starts - behind, 0), np.minimum(stops + ahead, [item.samples for item in inputs])
        if (ends - firsts).sum() <= room_for_samples(self.backend):
            # What fails here fails again when it is read by itself, and is noted then.
            self._loaded = load(inputs, firsts, ends, self.backend, [])
            places = zip(firsts.tolist(), ends.tolist(), self._loaded.offsets.tolist(), strict=True)
            self._held = {item: place for item, place in zip(inputs, places, strict=True) if place[2] >= 0}

    def held(self, item: Input, start: int, stop: int) -> Array | None:
        """These samples, if the device has them all."""
        first, end, offset = self._held.get(item, (0, -1, 0))
        if self._loaded is None or start < first or stop > end:
            return None
        return self._loaded.samples[offset + start - first : offset + stop - first]

    def read(self, spans: Spans, most_rows: int | None = None) -> Iterator[RowBatch]:
        """Every row that can be read, in as few batches as memory allows, in no particular order."""
        if not len(spans):
            return
        by_kind = _groups(spans.kind)
        plan = Mixing.join([mixing(spans.take(rows), int(spans.kind[rows[0]]), self.cutting) for rows in by_kind])
        plan = plan.take(np.argsort(np.concatenate(by_kind)))
        known = Reception(
            kind=spans.kind,
            frequency=plan.frequency,
            sample_rate=plan.sample_rate,
            time=spans.time,
            recording=spans.of_inputs(lambda item: crc32(item.source.name.encode()), np.int64),
            ppm=spans.of_inputs(lambda item: item.ppm),
        )
        first, end, offset = spans.of_inputs(lambda item: self._held.get(item, (0, -1, 0)), np.int64).T
        is_held = (first <= plan.first) & (plan.end <= end)
        types = spans.of_inputs(lambda item: hash(item.sample_type), np.int64)
        # On a CPU, little enough to stay in the cache on its way from the file to the features.
        budget = min(self.backend.batch_bytes() // 64, 1 << 25) if self.backend.has_kernels else 1 << 21

        def cut(places: np.ndarray, some: slice) -> list[RowBatch]:
            places = places[some]
            if self._loaded and is_held[places[0]]:
                loaded, offsets = self._loaded, (offset + plan.first - first)[places]
            else:
                loaded = load(spans.input[places], plan.first[places], plan.end[places], self.backend, self.failures)
                places, offsets = places[loaded.offsets >= 0], loaded.offsets[loaded.offsets >= 0]
            own, batches = plan.take(places), []
            sizes = own.end - own.first
            is_clipped = loaded.clipped_counts(offsets, offsets + sizes, self.backend) > CLIPPED_SHARE * sizes
            for rows in _groups(own.count, own.step, own.is_converted, spans.kind[places]):
                chosen = places[rows]
                samples = self._rows(loaded, offsets[rows], own.take(rows), spans.dc[chosen])
                batches.append(
                    RowBatch(chosen, int(spans.kind[chosen[0]]), samples, is_clipped[rows], known.take(chosen))
                )
            return batches

        for places in _groups(types, is_held):
            costs = plan.count[places] if is_held[places[0]] else _fresh_samples(spans, plan, places)
            edges = np.flatnonzero(np.diff(np.cumsum(costs) // budget, prepend=-1, append=-1))
            for low, high in pairwise(edges.tolist()):
                size = min(high - low, most_rows or high)
                for batches in shrinking_batches(partial(cut, places[low:high]), high - low, size, self.backend):
                    yield from batches

    def _rows(self, loaded: Loaded, offsets: np.ndarray, plan: Mixing, dc: np.ndarray) -> Array:
        """Rows of one length and step, whose samples to read begin at `offsets`."""
        backend, count, is_iq = self.backend, int(plan.count[0]), loaded.sample_type.is_complex
        dc = dc if is_iq else dc.real
        wants_iq = is_iq or any(
            kind.decimation > 1 or kind.channels for kind in (*self.cutting.kinds, self.cutting.plain)
        )
        if not plan.is_converted[0] or not count:
            rows = _rows_at(loaded.samples, offsets, count, backend)
            if dc.any():
                # Exact zeros are padding or lost samples, so a row of them stays silent.
                rows = rows - (backend.asarray(dc) * rows.any(axis=1))[:, None]
            return rows.astype(np.complex64) if wants_iq and not is_iq else rows
        bounds = {"floors": offsets, "ceilings": offsets + plan.end - plan.first, "dc": dc}
        starts, step = offsets + plan.begin - plan.first, float(plan.step[0])
        rows = downconvert(loaded.samples, starts, plan.shift, step, count, backend, **bounds)
        return rows if wants_iq else backend.asarray(rows.real)


def _fresh_samples(spans: Spans, plan: Mixing, places: np.ndarray) -> np.ndarray:
    """What each row adds to a batch: its own samples, and those to read that the row before it did not need."""
    first, end, inputs = plan.first[places], plan.end[places], spans.input[places]
    overlap = np.r_[0, np.where(inputs[1:] == inputs[:-1], end[:-1] - first[1:], 0)]
    return np.maximum(end - first - np.maximum(overlap, 0), plan.count[places])
