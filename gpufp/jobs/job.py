"""Drives a job: finds spans and makes parts at the same time, in batches sized by how fast they turn out to be."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate

from gpufp.dataset.cutting import Cutting
from gpufp.dataset.inputs import Input, Progress
from gpufp.dataset.spans import Position, Spans, detects, stretches
from gpufp.jobs.rows import Work
from gpufp.jobs.runners import Runner
from gpufp.tables.output import Output
from gpufp.tables.parts import Part

# A part is stored about this often, which bounds the work that a kill can lose.
_SECONDS_A_BATCH = 0.75
_FIRST_ROWS = 32
_MOST_ROWS = 1 << 16


@dataclass
class Pace:
    """How much goes into a task. Sizes change no row, so they are free to follow the machine."""

    cutting: Cutting
    on_gpu: bool
    chunk: int | None = None
    batch: int | None = None
    measured_rows: int | None = None

    def stretch_for(self, item: Input) -> int:
        if self.chunk:
            return self.chunk
        if detects(item, self.cutting):
            return 1 << (26 if self.on_gpu else 24)
        return _MOST_ROWS * self.cutting.segment

    def rows(self) -> int:
        first = max(1, _FIRST_ROWS * 1024 // max(self.cutting.segment, 1024))
        return self.batch or self.measured_rows or first

    def note(self, part: Part) -> None:
        # Only a full batch tells the speed. Powers of two keep the number of FFT plans small.
        if 2 * part.rows >= self.rows() or part.seconds > 2 * _SECONDS_A_BATCH:
            rows = int(min(part.rows * _SECONDS_A_BATCH / part.seconds, 16 * part.rows, _MOST_ROWS))
            self.measured_rows = 1 << max(rows, 1).bit_length() - 1


def _split_place(spans: Spans, first: int, size: int) -> int:
    """The end of a batch from row `first`. Spans with the same start stay together, so that a position parts them."""
    end = first + size
    while end < len(spans.rows) and spans.position_of(end) == spans.position_of(end - 1):
        end += 1
    return end


def batches(found: Iterable[Spans], begin: Position, pace: Pace) -> Iterator[tuple[Position, Spans]]:
    """The spans in full batches, across files. A batch goes early when spans are slow to come."""
    waiting, since = [], time.monotonic()
    for more in found:
        waiting.append(more)
        is_due = time.monotonic() - since > _SECONDS_A_BATCH
        if not is_due and sum(len(spans.rows) for spans in waiting) < pace.rows():
            continue
        spans, first = Spans.join(waiting), 0
        while (end := _split_place(spans, first, pace.rows())) < len(spans.rows):
            batch = spans.take(slice(first, end))
            batch.end, batch.failures, spans.failures = spans.position_of(end), spans.failures, []
            yield begin, batch
            begin, first = batch.end, end
        rest = spans.take(slice(first, None))
        rest.failures, waiting = spans.failures, [rest]
        if (is_due and not first) or end == len(spans.rows):
            yield begin, rest
            begin, waiting = rest.end, []
        since = time.monotonic()
    if waiting:
        yield begin, Spans.join(waiting)


def run_job(
    work: Work, inputs: Sequence[Input], output: Output, runner: Runner, pace: Pace, progress: Progress | None
) -> tuple[set[str], int]:
    """Store every part that the output still lacks. Gives the devices that made them, and the samples gone through."""
    begin, devices = output.resume(), set()
    before = [0, *accumulate(item.samples for item in inputs)]
    done_before = before[begin.input] + begin.sample
    progress = progress or (lambda done, total: None)
    progress(done_before, before[-1])
    with (
        closing(runner.searchers().map(work.find, stretches(inputs, begin, pace.stretch_for))) as found,
        closing(runner.map(work.make_part, batches(found, begin, pace), output.store)) as parts,
    ):
        for part in parts:
            pace.note(part)
            devices.add(part.device)
            progress(before[part.end.input] + part.end.sample, before[-1])
    return devices, before[-1] - done_before
