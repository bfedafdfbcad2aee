"""Gives tasks' outcomes their verdicts, and keeps each input's entry in step with them."""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import NamedTuple

import pyarrow as pa

from gpufp.dataset import Cutting, why_empty
from gpufp.jobs.checksums import joined
from gpufp.jobs.judge import Judge, Standing
from gpufp.jobs.pacing import SECONDS_A_TASK
from gpufp.jobs.rows import Covered, Outcome
from gpufp.tables.manifest import Entry

_ROWS_A_PART = 1 << 15


class Step(NamedTuple):
    """Rows, with all that a later run needs to go on from just after them."""

    rows: pa.Table
    entries: dict[str, Entry]
    standing: Standing | None
    samples: int


def step_of(outcome: Outcome, entries: dict[str, Entry], cutting: Cutting, judge: Judge | None) -> Step:
    changed, samples = {}, 0
    for covered in outcome.covered:
        name = covered.stretch.input.source.name
        changed[name] = entries[name] = _past(entries[name], covered, outcome.is_open, cutting)
        samples += covered.stretch.stop - covered.stretch.start
    if judge is None:
        return Step(outcome.rows, changed, None, samples)
    return Step(judge.push(outcome.rows, outcome.measures), changed, judge.standing, samples)


def _past(entry: Entry, covered: Covered, is_final: bool, cutting: Cutting) -> Entry:
    item, _, stop = covered.stretch
    entry = entry._replace(
        samples=max(entry.samples, stop),
        done=stop,
        final=max(entry.final, stop * is_final),
        outline=entry.outline or covered.outline,
        why_empty=None if covered.rows or stop < item.samples else why_empty(item, cutting),
    )
    if entry.checksum is not None and covered.checksum is not None:
        entry = entry._replace(checksum=joined(entry.checksum, covered.checksum), summed=max(entry.summed, stop))
    # Nothing of it is trusted, so that the next run does it all again.
    return entry._replace(failure=covered.failure, stamp=None, checksum=None) if covered.failure else entry


def gathered(steps: Iterable[Step]) -> Iterator[Step]:
    """Small steps joined, so that a table has few parts. A kill loses about a second of them."""
    waiting, since = list[Step](), monotonic()
    for step in steps:
        waiting.append(step)
        if monotonic() - since > SECONDS_A_TASK or sum(len(each.rows) for each in waiting) >= _ROWS_A_PART:
            yield _joined(waiting)
            waiting, since = [], monotonic()
    if waiting:
        yield _joined(waiting)


def _joined(steps: list[Step]) -> Step:
    entries = {name: entry for step in steps for name, entry in step.entries.items()}
    rows = pa.concat_tables(step.rows for step in steps)
    return Step(rows, entries, steps[-1].standing, sum(step.samples for step in steps))
