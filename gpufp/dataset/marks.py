"""What labels and annotations say of the bursts that they overlap."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from gpufp.captures import Capture
from gpufp.dataset.inputs import Input, marks_of
from gpufp.dataset.spans import Spans

_MOST_OF_IT = 0.7
"""A label is about one burst if that burst fills this much of it."""


def counted_from(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many whole numbers from each first one, end to end."""
    return np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)


def to_piece_ends(item: Input, capture: Capture, starts: np.ndarray, **columns: object) -> Spans:
    """Spans from each start to the end of its piece."""
    pieces = capture.pieces
    piece = pieces.starts.searchsorted(starts, "right") - 1
    floor, ceiling = pieces.starts[piece], np.minimum(pieces.stops[piece], item.samples)
    place = {"start": starts, "length": ceiling - starts, "floor": floor, "ceiling": ceiling}
    return Spans.of(len(starts), input=item, centre=pieces.center_frequencies[piece], **place | columns)


@lru_cache(maxsize=2)
def marked_spans(item: Input, capture: Capture) -> Spans:
    marks = [mark for mark in marks_of(item.source, capture, item.ppm) if mark.start < item.samples]
    start, length, label, group, low, high = zip(*marks, strict=True) if marks else [()] * 6
    spans = to_piece_ends(item, capture, np.array(start, np.int64), label=label, group=group)
    low, high = np.array([low, high], float) / (capture.sample_rate or np.nan)
    # A label over several pieces still names the bursts in all of them.
    return replace(spans, length=np.array(length, np.int64), frequency=(low + high) / 2, bandwidth=high - low)


def within_pieces(marks: Spans) -> Spans:
    return replace(marks, length=np.minimum(marks.length, marks.ceiling - marks.start))


def _overlaps(marks: Spans, spans: Spans) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each mark and span that share samples and, if both are known, a frequency; and how many samples."""
    first = np.maximum.accumulate(spans.stop).searchsorted(marks.start, "right")
    counts = np.maximum(spans.start.searchsorted(marks.stop) - first, 0)
    mark = np.repeat(np.arange(len(marks)), counts)
    span = counted_from(first, counts)
    shared = np.minimum(marks.stop[mark], spans.stop[span]) - np.maximum(marks.start[mark], spans.start[span])
    apart = (
        np.abs(marks.frequency[mark] - spans.frequency[span])
        > np.maximum(marks.bandwidth[mark], spans.bandwidth[span]) / 2
    )
    kept = (shared > 0) & ~apart
    return mark[kept], span[kept], shared[kept]


def _best(count: int, owners: np.ndarray, choices: np.ndarray, merits: np.ndarray) -> np.ndarray:
    """Each owner's choice of the highest merit, or -1."""
    best, order = np.full(count, -1), np.argsort(merits, kind="stable")
    best[owners[order]] = choices[order]
    return best


def named(spans: Spans, marks: Spans, least_share: float) -> Spans:
    """Each span takes the label and group of the mark that fits it best, among those that hold this share of it."""
    mark, span, shared = _overlaps(marks, spans)
    holds = shared >= least_share * spans.length[span]
    fit = shared / (marks.length[mark] + spans.length[span] - shared)
    best = _best(len(spans), span[holds], mark[holds], fit[holds])
    return replace(spans, label=np.append(marks.label, [None])[best], group=np.append(marks.group, [None])[best])


def reconciled(marks: Spans, bursts: Spans, segments: Spans, longest: int, adopts_bands: bool) -> Spans:
    """A label that is about one burst, or that holds none, is itself the row. Any other names the bursts in it.

    `segments` are cut from a signal that never stops, and count only where no label is the row.
    """
    mark, burst, shared = _overlaps(marks, bursts)
    fit = shared / (marks.length[mark] + bursts.length[burst] - shared)
    is_inside, fills = 2 * shared >= bursts.length[burst], shared >= _MOST_OF_IT * marks.length[mark]
    holds_bursts = np.bincount(mark, is_inside, len(marks)) > 0
    is_filled = np.bincount(mark, fills, len(marks)) > 0
    is_one_piece = marks.stop <= marks.ceiling
    is_row = np.where(holds_bursts, is_filled & is_one_piece, is_filled | (marks.length <= longest))

    # Of bursts that fit alike, a label means the strongest.
    may_be_its = is_row[mark] & (fills | (~is_filled[mark] & (4 * shared >= marks.length[mark])))
    merit = fit + np.nan_to_num(bursts.snr_db[burst]) / 200
    own = _best(len(marks), mark[may_be_its], burst[may_be_its], merit[may_be_its])
    is_spare = np.ones(len(bursts), bool)
    is_spare[own[own >= 0]] = False
    if len(bursts):
        # Pieces of that burst which the detector gave apart.
        apart = np.abs(bursts.frequency[burst] - bursts.frequency[own[mark]])
        is_spare[burst[is_inside & (own[mark] >= 0) & (apart <= bursts.bandwidth[own[mark]] / 2)]] = False

    rows, others = within_pieces(marks.take(is_row)), marks.take(~is_row)
    if len(bursts):
        # Close bursts that the detector joined tell nothing of each.
        is_alone = np.bincount(own + 1)[own + 1] == 1
        rows = _measured(rows, bursts.take(own[is_row]), ((own >= 0) & is_alone)[is_row], adopts_bands)
    is_free = np.bincount(_overlaps(rows, segments)[1], minlength=len(segments)) == 0
    return Spans.join([rows, named(bursts.take(is_spare), others, 0.5), named(segments.take(is_free), others, 1)])


def _measured(rows: Spans, bursts: Spans, has_burst: np.ndarray, adopts_bands: bool) -> Spans:
    """Labels take what the detector measured of their bursts, so that they fall into the kinds that it finds."""
    rows = replace(rows, snr_db=np.where(has_burst, bursts.snr_db, np.nan))
    if not adopts_bands:
        return rows
    # A burst much wider than its label is two that collided.
    is_same = has_burst & np.isfinite(bursts.bandwidth) & ~(bursts.bandwidth > 1.5 * rows.bandwidth)
    late = bursts.start - rows.start
    begins_here = is_same & (late >= -4 / bursts.bandwidth) & (late <= (1 - _MOST_OF_IT) * rows.length)
    return replace(
        rows,
        **{
            n: np.where(is_same, getattr(bursts, n), getattr(rows, n)) for n in ("frequency", "bandwidth", "modulation")
        },
        duration=np.where(begins_here, bursts.duration, np.nan),
        onset=np.where(begins_here, bursts.start, rows.start),
    )
