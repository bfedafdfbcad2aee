"""Tells which kind of burst a span is, and where it lies in that kind's terms."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpufp.dataset import steady
from gpufp.dataset.cutting import DEFAULT_SEGMENT, Cutting, rate_ratio
from gpufp.dataset.spans import Spans
from gpufp.errors import FileError
from gpufp.recognition.reception import NO_KIND

CHANNEL_REACH = 0.2
"""How far a burst may lie from its row's zero, in cycles a decimated sample."""
MODULATED = 1.0
"""A burst with less modulation is pulses of a plain carrier."""
_REACH = 2.0
"""How far a burst's signature may lie from its kind's, in octaves."""


def four_an_octave(counts: np.ndarray) -> np.ndarray:
    """Rounded down to few lengths, since each needs launches and FFT plans of its own."""
    spare_bits = np.maximum(np.frexp(counts)[1] - 3, 0)
    return counts >> spare_bits << spare_bits


def signatures(spans: Spans, rate: float | None) -> np.ndarray:
    """[spans, 3]: the binary logarithms of bandwidth and duration, as they would be at `rate`, and the modulation."""
    ratio = rate_ratio(spans.sample_rate, rate)
    # A train of plain pulses lasts for as many repeats as were sent, which tells nothing.
    duration = np.where(spans.modulation < MODULATED, np.nan, spans.duration)
    return np.stack([np.log2(spans.bandwidth * ratio), np.log2(duration / ratio), spans.modulation], axis=1)


def distances(points: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """[points, typical], over what is known of both."""
    return np.sqrt(np.nansum((points[:, None] - typical) ** 2, axis=2))


def with_bands(spans: Spans, which: np.ndarray) -> Spans:
    frequency, bandwidth = spans.frequency.copy(), spans.bandwidth.copy()
    for row in np.flatnonzero(which).tolist():
        # What cannot be read fails again when its row is, and is noted then.
        with suppress(FileError):
            span = int(spans.start[row]), int(spans.start[row] + spans.length[row])
            frequency[row], bandwidth[row] = steady.band_of(spans.input[row].capture(), *span)
    return replace(spans, frequency=frequency, bandwidth=bandwidth)


def with_kinds(spans: Spans, cutting: Cutting) -> Spans:
    """A span is of the nearest kind within reach, or else of the kind that takes spans as they are given."""
    found = {number: kind for number, kind in enumerate(cutting.kinds) if kind.typical}
    given = next((number for number in range(len(cutting.kinds)) if number not in found), NO_KIND)
    if not found or cutting.cut == "fixed":
        return replace(spans, kind=np.full(len(spans), max(given, 0)))
    if cutting.uniform:
        spans = with_bands(spans, np.isnan(spans.bandwidth) & ((spans.length > 2 * DEFAULT_SEGMENT) | (given < 0)))
    points = {rate: signatures(spans, rate) for rate in {kind.sample_rate for kind in found.values()}}
    apart = np.array([distances(points[k.sample_rate], np.array(k.typical, float)).min(axis=1) for k in found.values()])
    # Only the detector's own measures are sure enough to make a stranger.
    is_near = (apart.min(axis=0) <= _REACH) | (cutting.converts & np.isnan(spans.snr_db) & (given < 0))
    nearest = np.array(list(found))[apart.argmin(axis=0)]
    return replace(spans, kind=np.where(is_near & np.isfinite(spans.bandwidth), nearest, given))


def offsets(spans: Spans, rate: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For spans brought to a rate and centre: their own samples for each new one, where that centre lies in their
    own terms, and their frequencies in the new ones."""
    own_rate = spans.sample_rate
    ratio = rate_ratio(own_rate, rate)
    retuning = np.nan_to_num((centre - spans.centre) / np.where(own_rate > 0, own_rate, rate))
    return ratio, retuning, (spans.frequency - retuning) * ratio
