"""Which spans of an input become rows. The answer does not depend on how the input is divided into stretches."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gpufp.bursts import Bursts, DetectionSettings, detect, receiver_dc, settled
from gpufp.captures import Capture
from gpufp.dataset import steady
from gpufp.dataset.cutting import Cutting, rate_ratio
from gpufp.dataset.inputs import Input
from gpufp.dataset.marks import counted_from, marked_spans, named, reconciled, to_piece_ends, within_pieces
from gpufp.dataset.spans import Spans, Stretch
from gpufp.device import CPU, Array, Backend

_PROBED = 1 << 21
# A piece this short has no quiet time to measure DC in.
_TOO_SHORT_FOR_DC = 2048


def _one_burst(item: Input, cutting: Cutting) -> int:
    """A piece of up to this many samples is taken for one burst, unseen."""
    if cutting.cut != "auto" or item.is_live:
        return 0
    given = [kind for kind in cutting.kinds if cutting.converts and not kind.typical]
    return round(2 * cutting.segment * (rate_ratio(item.sample_rate, given[0].sample_rate).item() if given else 1))


def searches(item: Input, cutting: Cutting) -> bool:
    """Whether the detector is run on the input."""
    return cutting.cut in ("auto", "bursts") and item.longest_piece > _one_burst(item, cutting)


def is_cut_burst(stretch: Stretch, cutting: Cutting) -> bool:
    """Whether `cut_bursts` gives the stretch's spans."""
    item = stretch.input
    is_small = 0 < item.samples <= min(2 * cutting.segment, _TOO_SHORT_FOR_DC) and item.pieces == 1
    return is_small and cutting.cut == "auto" and not (item.is_marked or item.is_live or stretch.start)


def _names(item: Input, is_one_burst: bool) -> tuple[str | None, str]:
    """The label and group of a span that no mark names. Files of one burst are one recording for each folder."""
    source = item.source
    whole_file = next((row for row in source.labels if row.start is None), None)
    recording = (source.name.rpartition(os.sep)[0] or ".") if is_one_burst else source.name
    return (whole_file.label, whole_file.group or recording) if whole_file else (source.folder_label, recording)


def cut_bursts(inputs: Sequence[Input]) -> Spans:
    """Small files of one burst each, all at once: there may be very many."""
    lengths, (labels, groups) = [item.samples for item in inputs], zip(*(_names(i, True) for i in inputs), strict=True)
    centres = [item.centres[0] for item in inputs]
    columns = {"length": lengths, "ceiling": lengths, "centre": centres, "label": labels, "group": groups}
    return Spans.of(len(inputs), input=inputs, **columns)


@dataclass(frozen=True)
class Search:
    """Of one input. `held` gives samples that are on the device already, or None."""

    item: Input
    cutting: Cutting
    backend: Backend
    held: Callable[[Input, int, int], Array | None] = lambda *_: None

    @cached_property
    def capture(self) -> Capture:
        return self.item.capture()

    def _read(self, floor: int, start: int, stop: int) -> Array:
        samples = self.held(self.item, floor + start, floor + stop)
        return self.capture.read_to(self.backend, floor + start, floor + stop) if samples is None else samples

    def spans(self, start: int, stop: int) -> Spans:
        """Those that start in [start, stop), in order."""
        item, cut = self.item, self.cutting.cut
        marks = marked_spans(item, self.capture) if item.is_marked else Spans.of()
        if cut == "annotations":
            spans = within_pieces(marks.take(slice(*marks.start.searchsorted((start, stop)))))
        else:
            # A note, which names nothing, changes nothing.
            marks = marks.take(marks.label.astype(bool) | marks.group.astype(bool))
            if cut == "fixed":
                spans = named(self._segments(self._pieces(start, stop), start, stop), marks, 1)
            elif cut == "bursts":
                spans = named(self._bursts(start, stop)[0], marks, 0.5)
            elif len(marks):
                spans = self._around(marks, start, stop)
            else:
                spans = Spans.join(self._bursts(start, stop))
        inside = np.flatnonzero((spans.start >= start) & (spans.start < stop))
        return self._with_names(self._with_dc(spans.take(inside[np.argsort(spans.start[inside], kind="stable")])))

    def _around(self, marks: Spans, start: int, stop: int) -> Spans:
        """A burst's fate depends on the labels that it touches, and theirs on all the bursts that they touch."""
        longest = self.cutting.detection.longest
        marks = marks.take((marks.stop > start) & (marks.start < stop + longest))
        near = marks.take(marks.length <= 2 * longest)
        first, end = min(near.start.min(initial=start), start), max(near.stop.max(initial=stop), stop)
        bursts, segments = self._bursts(max(first - longest * bool(len(near)), 0), min(end, self.item.samples))
        return reconciled(marks, bursts, segments, longest, self.cutting.uniform)

    def _pieces(self, start: int, stop: int) -> Spans:
        pieces = self.capture.pieces
        starts = pieces.starts[pieces.stops.searchsorted(start, "right") : pieces.starts.searchsorted(stop)]
        return to_piece_ends(self.item, self.capture, np.unique(starts))

    def _segments(self, pieces: Spans, start: int, stop: int) -> Spans:
        stride = self.cutting.stride(self.item)
        first = -(-np.maximum(start - pieces.floor, 0) // stride)
        counts = np.maximum(np.minimum(-(-(stop - pieces.floor) // stride), pieces.length // stride) - first, 0)
        spans = pieces.take(np.repeat(np.arange(len(pieces)), counts))
        starts = spans.start + counted_from(first, counts) * stride
        return replace(spans, start=starts, onset=starts, length=np.full(len(spans), stride))

    def _bursts(self, start: int, stop: int) -> tuple[Spans, Spans]:
        """The bursts, in order, and the segments of signals that never stop."""
        item, capture, detection = self.item, self.capture, self.cutting.detection
        pieces, is_auto = self._pieces(start, stop), self.cutting.cut == "auto" and not item.is_live
        is_whole, is_endless = pieces.length <= _one_burst(item, self.cutting), np.zeros(len(pieces), bool)
        found, are_rows = [], capture.pieces.are_rows
        for place in np.flatnonzero(~is_whole).tolist():
            floor, ceiling = int(pieces.floor[place]), int(pieces.ceiling[place])
            may_be_one = is_auto and (are_rows or ceiling - floor <= detection.longest)
            if may_be_one and are_rows and steady.has_no_quiet(capture, floor, ceiling):
                is_whole[place] = True
                continue
            found.append(self._detected(floor, ceiling, *((floor, ceiling) if may_be_one else (start, stop))))
            if may_be_one and self._is_one_burst(floor, ceiling, found[-1]):
                onset = np.array([floor if are_rows else steady.onset(capture, floor, ceiling)])
                found[-1] = to_piece_ends(item, capture, onset)
            elif is_auto and not may_be_one:
                is_endless[place] = self.never_stops(floor, ceiling, found[-1])
        bursts = Spans.join([pieces.take(is_whole & (pieces.length > 0)), *found])
        segments = self._segments(pieces.take(is_endless), start, stop)
        return bursts.take(np.argsort(bursts.start, kind="stable")), segments

    def never_stops(self, floor: int, ceiling: int, seen: Spans) -> bool:
        """Whether a long piece holds an unbroken signal, and begins with no burst. `seen` are some of its bursts."""
        known = self.item.never_stops
        if floor not in known:
            known[floor] = (
                not (seen.start < floor + _PROBED).any()
                and steady.is_signal(self.capture, floor, ceiling, unbroken=True)
                and not len(self._detected(floor, ceiling, floor, floor + _PROBED))
            )
        return known[floor]

    def _is_one_burst(self, floor: int, ceiling: int, seen: Spans) -> bool:
        """Whether a piece is a burst from end to end. Of such a one, the detector has `seen` only some features."""
        detection, usual, length = self.cutting.detection, DetectionSettings().min_snr_db, ceiling - floor
        if len(seen):
            edge = length // 16
            are_scraps = seen.length.sum() < length / 2 or seen.length.max() > 0.8 * length
            if not are_scraps or not steady.holds_its_level(self.capture, floor + edge, ceiling - edge):
                return False
            centre, width = steady.band_of(self.capture, floor, ceiling)
            is_an_edge = (seen.stop <= floor + edge) | (seen.start >= ceiling - edge)
            return bool((is_an_edge | (np.abs(seen.frequency - centre) <= width)).all())
        if not (self.capture.pieces.are_rows or steady.is_signal(self.capture, floor, ceiling)):
            return False
        # Its bursts may be weaker than the user asked for.
        unlimited = replace(self, cutting=replace(self.cutting, detection=replace(detection, min_snr_db=usual)))
        return detection.min_snr_db <= usual or not len(unlimited._detected(floor, ceiling, floor, ceiling))

    def _detected(self, floor: int, ceiling: int, start: int, stop: int) -> Spans:
        window, read = (max(start, floor) - floor, min(stop, ceiling) - floor), partial(self._read, floor)
        bursts = detect(read, ceiling - floor, *window, self.backend, self.cutting.detection, self.item.sample_rate)
        return self._of(bursts, floor, ceiling)

    def settled(self, start: int) -> tuple[Spans, int]:
        """Of a growing input: the spans from `start` that more samples cannot change, and where the next begin."""
        item, cutting, floor = self.item, self.cutting, self.capture.pieces[-1].start
        stop = max(start, item.samples - cutting.reach(item)[1])
        may_be_whole = (
            cutting.cut == "auto"
            and not item.is_live
            and (item.samples - floor <= cutting.detection.longest or self.never_stops(floor, item.samples, Spans.of()))
        )
        if not searches(item, cutting) or item.is_marked or start < floor or may_be_whole:
            return self.spans(start, stop) if stop > start else Spans.of(), stop
        settings = cutting.detection, item.sample_rate
        bursts, end = settled(partial(self._read, floor), item.samples - floor, start - floor, self.backend, *settings)
        spans = self._of(bursts, floor, item.samples)
        # A row can run on a little past its burst.
        is_short = spans.start + np.minimum(2 * spans.length, cutting.longest_row(item)) > item.samples
        stop = int(spans.start[is_short].min(initial=floor + end))
        return self._with_names(spans.take(spans.start < stop)), stop

    def _of(self, bursts: Bursts, floor: int, ceiling: int) -> Spans:
        columns = {name: column for name, column in vars(bursts).items() if name != "start"}
        is_complete = (bursts.start > 0) & (bursts.start + bursts.length < ceiling - floor)
        columns |= {"duration": np.where(is_complete, bursts.length, np.nan), "is_detected": True}
        return to_piece_ends(self.item, self.capture, bursts.start + floor, **columns)

    def _with_dc(self, spans: Spans) -> Spans:
        pieces = spans.ceiling - spans.floor
        lacks = ~spans.is_detected & (pieces > _TOO_SHORT_FOR_DC) & (spans.length < 0.8 * pieces)
        for floor in np.unique(spans.floor[lacks]).tolist():
            rows = np.arange(*spans.floor.searchsorted((floor, floor + 1)))
            rows, read = rows[lacks[rows]], partial(Search(self.item, self.cutting, CPU)._read, floor)
            spans.dc[rows] = receiver_dc(read, int(pieces[rows[0]]), spans.start[rows] - floor, CPU)
        return spans

    def _with_names(self, spans: Spans) -> Spans:
        item, rows = self.item, self.item.source.labels
        is_one_burst = (item.samples <= 2 * self.cutting.segment) | (spans.length > 0.8 * item.samples)
        (label, alone), folder = _names(item, False), _names(item, item.pieces == 1 and not item.is_live)[1]
        has_spans, has_whole = any(row.start is not None for row in rows), any(row.start is None for row in rows)
        if not has_spans and (has_whole or item.folder_wins):
            spans.label[:] = None
        elif item.mark_labels and not has_whole:
            # Where spans name the emitters, what lies outside them is nobody's, whatever the folder is called.
            label = None
        has_group = spans.group.astype(bool)
        spans.label[~spans.label.astype(bool)] = label
        spans.group[~has_group], spans.group[~has_group & is_one_burst] = alone, folder
        return spans
