"""Drives a job: finds spans and makes parts at the same time, in batches sized by how fast they turn out to be."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate

from gpufp.dataset import Input, Progress, Stretch, stretches
from gpufp.jobs.rows import Work
from gpufp.jobs.runners import Runner
from gpufp.tables.output import Output
from gpufp.tables.parts import Position


def _tasks(
    inputs: Sequence[Input], begin: Position, size: int
) -> Iterator[tuple[Position, Position, dict, list[Stretch]]]:
    numbers = {item: number for number, item in enumerate(inputs)}
    rest = [Stretch(item, begin.sample * (n == 0), item.samples) for n, item in enumerate(inputs[begin.input :])]
    for group in stretches(rest, size):
        item, _, stop = group[-1]
        end = Position(numbers[item] + 1, 0) if stop >= item.samples else Position(numbers[item], stop)
        yield begin, end, {each.input: numbers[each.input] for each in group}, group
        begin = end


def run_job(
    work: Work, inputs: Sequence[Input], output: Output, runner: Runner, size: int, progress: Progress | None
) -> tuple[set[str], int]:
    """Store every part that the output still lacks. Gives the devices that made them, and the samples gone through."""
    begin, devices = output.resume(), set()
    before = [0, *accumulate(item.samples for item in inputs)]
    done_before = before[begin.input] + begin.sample
    progress = progress or (lambda done, total: None)
    progress(done_before, before[-1])
    with closing(runner.map(work.make_part, _tasks(inputs, begin, size), output.store)) as parts:
        for part in parts:
            devices.add(part.device)
            progress(before[part.end.input] + part.end.sample, before[-1])
    return devices, before[-1] - done_before
