"""Settings that are chosen once for a job from its inputs: the rate, the centre frequency and the channel plan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpufp.bursts import ChannelPlan, choose_plan
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.inputs import Input
from gpufp.dataset.spans import Position, Spans, Stretch, detects, find_spans
from gpufp.device import Backend

_MOST_INPUTS = 256
_LOOK = 1 << 21
# Looking stops at enough spans once this many samples were searched, and at the second figure regardless.
_ENOUGH_SPANS, _LEAST_SEARCHED, _MOST_SEARCHED = 64, 1 << 22, 1 << 28


def tunings(inputs: Sequence[Input]) -> tuple[Counter[float], Counter[float]]:
    """How many inputs have each known rate, and each known centre frequency."""
    rates = Counter(float(f"{item.sample_rate:.7g}") for item in inputs if item.sample_rate)
    return rates, Counter(centre for item in inputs for centre in item.centres if centre is not None)


def with_tuning(cutting: Cutting, inputs: Sequence[Input]) -> Cutting:
    """The lowest rate, so that no emitter stands out by its band alone, and the commonest centre at that rate."""
    rate = min((item.sample_rate for item in inputs if item.sample_rate), default=None)
    centres = tunings([item for item in inputs if item.sample_rate == rate])[1] or tunings(inputs)[1]
    centre = centres.most_common(1)[0][0] if centres else None
    is_complex = inputs[0].sample_type.is_complex
    return replace(cutting, sample_rate=rate, center_frequency=centre, is_complex=is_complex)


def _spread(count: int) -> list[int]:
    """The numbers under `count`, in an order of which every beginning is spread over them all."""
    return sorted(range(count), key=lambda place: f"{place:064b}"[::-1])


def sample_spans(inputs: Sequence[Input], cutting: Cutting, backend: Backend, enough: int = _ENOUGH_SPANS) -> Spans:
    """Spans from all over the inputs, found without reading much of them."""
    numbers = np.unique(np.linspace(0, len(inputs) - 1, max(_MOST_INPUTS, enough)).astype(int)).tolist()
    numbers = [numbers[place] for place in _spread(len(numbers))]
    starts = {n: np.unique(np.linspace(0, (inputs[n].samples - 1) // _LOOK, 128).astype(int)) * _LOOK for n in numbers}
    starts = {n: some[_spread(len(some))].tolist() for n, some in starts.items()}
    looks = [(n, some[turn]) for turn in range(128) for n, some in starts.items() if turn < len(some)]

    parts, searched, found = [Spans.none(Position(0, 0))], 0, 0
    for number, start in looks:
        stretch = Stretch(number, inputs[number], max(start, 0), min(start + _LOOK, inputs[number].samples))
        parts.append(find_spans([stretch], cutting, backend))
        found += len(parts[-1].rows)
        searched += (stretch.stop - stretch.start) * detects(stretch.input, cutting)
        if searched >= _MOST_SEARCHED or (searched >= _LEAST_SEARCHED and found >= enough):
            break
    return Spans.join(parts)


def with_plan(cutting: Cutting, spans: Spans, decimation: int | None) -> Cutting:
    """The plan that suits these spans. A `decimation` from the user keeps only the plan's centres; 1 keeps nothing."""
    measures = [cutting.in_stored_terms(item, spans.rows[rows]) for item, rows in spans.by_input()]
    plan = choose_plan(*map(np.concatenate, zip(*measures, strict=True))) if measures else ChannelPlan()
    if decimation is not None:
        plan = ChannelPlan(decimation, plan.centres if decimation != 1 else ())
    return replace(cutting, plan=plan)
