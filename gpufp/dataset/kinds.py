"""Tells which kind of burst a span is, and where it lies in that kind's terms."""

from dataclasses import replace

import numpy as np

from gpufp.dataset import steady
from gpufp.dataset.cutting import DEFAULT_SEGMENT, Cutting, rate_ratio
from gpufp.dataset.spans import Spans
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
        span = int(spans.start[row]), int(spans.start[row] + spans.length[row])
        frequency[row], bandwidth[row] = steady.band_of(spans.input[row].capture(), *span)
    return replace(spans, frequency=frequency, bandwidth=bandwidth)


def with_kinds(spans: Spans, cutting: Cutting) -> Spans:
    """A span is of the nearest kind within reach, or else of the kind that takes spans as they are given."""
    found = [number for number, kind in enumerate(cutting.kinds) if kind.typical]
    if not found or cutting.cut == "fixed":
        given = next((number for number, kind in enumerate(cutting.kinds) if not kind.typical), 0)
        return replace(spans, kind=np.full(len(spans), given))
    given = next((number for number, kind in enumerate(cutting.kinds) if not kind.typical), NO_KIND)
    if cutting.uniform:
        is_long = spans.length > 2 * DEFAULT_SEGMENT
        spans = with_bands(spans, np.isnan(spans.bandwidth) & (is_long | (given == NO_KIND)))
    by_rate = {rate: signatures(spans, rate) for rate in {cutting.kinds[number].sample_rate for number in found}}
    kinds = [cutting.kinds[number] for number in found]
    apart = np.array([distances(by_rate[k.sample_rate], np.array(k.typical, float)).min(axis=1) for k in kinds])
    # Only the detector's own measures are sure enough to make a stranger.
    is_near = (apart.min(axis=0) <= _REACH) | (cutting.converts & np.isnan(spans.snr_db) & (given == NO_KIND))
    return replace(
        spans, kind=np.where(is_near & np.isfinite(spans.bandwidth), np.array(found)[apart.argmin(0)], given)
    )


def offsets(spans: Spans, rate: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For spans brought to a rate and centre: their own samples for each new one, where that centre lies in their
    own terms, and their frequencies in the new ones."""
    own_rate = spans.sample_rate
    ratio = rate_ratio(own_rate, rate)
    retuning = np.nan_to_num((centre - spans.centre) / np.where(own_rate > 0, own_rate, rate))
    return ratio, retuning, (spans.frequency - retuning) * ratio
