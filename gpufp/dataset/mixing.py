"""For each span, the samples that make its row and the frequency that they are mixed down by."""

from dataclasses import dataclass

import numpy as np

from gpufp.bursts import ChannelPlan, downconvert_margin
from gpufp.bursts.types import Columns
from gpufp.dataset.cutting import Cutting, Kind
from gpufp.dataset.kinds import CHANNEL_REACH, four_an_octave, offsets
from gpufp.dataset.spans import Spans
from gpufp.recognition.reception import NO_KIND
from gpufp.transforms.segments import MIN_SAMPLES

_NEARLY = 0.75
"""A burst that fills this much of a row gets the whole row, and so a little of the quiet after it."""


@dataclass(frozen=True, eq=False)
class Mixing(Columns):
    begin: np.ndarray
    """The capture's sample at the row's first."""
    step: np.ndarray
    """The capture's samples for each of the row's."""
    count: np.ndarray
    shift: np.ndarray
    """What goes to zero, in cycles for each of the capture's samples."""
    is_converted: np.ndarray
    first: np.ndarray
    """With `end`, the samples to read."""
    end: np.ndarray
    frequency: np.ndarray
    """With `sample_rate`, as a `Reception` has them."""
    sample_rate: np.ndarray


def _zeros(kind: Kind, carriers: np.ndarray, cutting: Cutting) -> np.ndarray:
    """The frequency at each row's zero: the middle of the kind's band where that serves, or else the burst's own."""
    if kind.channels is not None:
        return ChannelPlan(kind.decimation, kind.channels).centre_for(carriers)
    middle, reach = (0, 0.5) if kind.decimation == 1 else (sum(kind.band) / 2, CHANNEL_REACH / kind.decimation)
    if kind.decimation > 1 and (not cutting.uniform or kind.band[1] - middle > reach):
        return np.nan_to_num(carriers, nan=middle if cutting.converts else 0)
    return np.where(np.abs(carriers - middle) > reach, carriers, middle)


def _counts(spans: Spans, kind: Kind, begin: np.ndarray, step: np.ndarray, cutting: Cutting) -> np.ndarray:
    def samples_to(end: np.ndarray) -> np.ndarray:
        return np.maximum(np.floor((end - begin - 1) / step).astype(np.int64) + 1, 0)

    available = samples_to(spans.stop)
    if not cutting.uniform:
        count = np.minimum(available, kind.segment)
        return np.where((count == kind.segment) | ~spans.is_detected, count, four_an_octave(count))
    most = np.minimum(available / _NEARLY, samples_to(spans.ceiling))
    count = kind.segment >> np.ceil(np.log2(kind.segment / np.maximum(most, 1))).clip(0).astype(np.int64)
    # What is too short to use is all of one length.
    return np.where(count >= MIN_SAMPLES, count, np.minimum(samples_to(spans.ceiling), MIN_SAMPLES - 1))


def mixing(spans: Spans, number: int, cutting: Cutting) -> Mixing:
    """For spans of the kind with this number."""
    kind = cutting.kinds[number] if number != NO_KIND and cutting.kinds else cutting.plain
    own_rate, is_known = spans.sample_rate, number != NO_KIND and bool(cutting.kinds)
    rate, centre = own_rate, spans.centre
    if is_known and (cutting.converts or (kind.typical and kind.decimation > 1)):
        rate = np.full(len(spans), kind.sample_rate, float)
        centre = np.full(len(spans), kind.center_frequency, float) if cutting.converts else centre
    ratio, retuning, carriers = offsets(spans, rate, centre)
    is_iq = spans.of_inputs(lambda item: item.sample_type.is_complex, bool)
    is_stranger = cutting.uniform and not is_known
    zero = np.nan_to_num(carriers) if is_stranger else _zeros(kind, carriers, cutting)
    is_channel = kind.decimation > 1 or bool(kind.channels)
    zero = zero * (is_iq | is_channel)
    step, shift = ratio * kind.decimation, retuning + zero / ratio

    begin = spans.onset if cutting.uniform else spans.start
    if cutting.cut != "fixed":
        begin = np.maximum(begin - np.rint(kind.lead * step).astype(np.int64), spans.floor)
    count = _counts(spans, kind, begin, step, cutting)
    is_converted = (step != 1) | (shift != 0) | is_channel
    margin = is_converted * np.ceil(downconvert_margin(1) * np.maximum(step, 1)).astype(np.int64)
    first = np.maximum(begin - margin, spans.floor)
    end = np.minimum(begin + np.ceil(count * step).astype(np.int64) + margin, spans.ceiling)
    frequency = np.where(rate > 0, np.nan_to_num(centre) + zero * rate, zero * kind.decimation)
    return Mixing(begin, step, count, shift, is_converted, first, end, frequency, rate / kind.decimation)
