"""Takes a job's steps to a table or to standard output, and says how the job ended."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from gpufp.batching import in_threads
from gpufp.dataset import Cutting, Failure, PathName, Progress, Source, check_not_an_input
from gpufp.dataset.accounting import warn_of_reasons
from gpufp.device import cpu_count
from gpufp.jobs.feed import Feed
from gpufp.jobs.job import Job
from gpufp.jobs.ledger import Plan
from gpufp.jobs.pipes import STANDARD
from gpufp.jobs.recipes import Recipe
from gpufp.jobs.steps import Step, gathered
from gpufp.tables.json_lines import json_lines
from gpufp.tables.manifest import Manifest, Part
from gpufp.tables.manifest_file import damaged_manifest
from gpufp.tables.output import Output, Update
from gpufp.tables.parts import counts_in

_MOST_WRITERS = 4
# Checkpoints, and the updates of a live table, take at most about these shares of the time.
_CHECKPOINT_SHARE, _UPDATE_SHARE = 0.05, 0.2
_IDLE_SECONDS = 30


@dataclass(frozen=True)
class JobSummary:
    """How a bulk job ended. The counts are those of the whole table, with what earlier runs stored."""

    output: Path
    inputs: int
    rows: int
    statuses: dict[str, int]
    emitters: dict[str, int]
    """Rows for each verdict. Empty for a table of features."""
    failures: list[Failure]
    """Inputs that could not be read. The table holds the rows of the others."""
    empty: list[str]
    """Inputs that were read and gave no rows."""
    cutting: Cutting
    already_finished: bool = False
    """Whether there was nothing new."""
    devices: list[str] = field(default_factory=list)
    """What this run computed on."""
    seconds: float = 0
    samples: int = 0
    """How many this run went through."""
    rows_before: int = 0
    remarks: list[str] = field(default_factory=list)
    """What was found of the receiver, in sentences."""

    @classmethod
    def of(cls, output: Path, manifest: Manifest) -> "JobSummary":
        failures, cutting = [Failure(*pair) for pair in manifest.failures.items()], Cutting.from_dict(manifest.cutting)
        counts = sum(manifest.statuses.values()), manifest.statuses, manifest.emitters
        return cls(output, len(manifest.inputs), *counts, failures, manifest.empty, cutting)


@dataclass
class Audience:
    """Who is told of a job's steps as they are made."""

    progress: Progress | None = None
    on_rows: Callable[[pa.Table], None] | None = None
    samples: int = 0
    total: int = 0

    def follow(self, job: Job, plan: Plan) -> Generator[Step, None, None]:
        """The round's steps, whose rows are shown at once."""
        self.total = self.samples + plan.samples
        self.count(0)
        for step in job.steps(plan):
            if self.on_rows and len(step.rows):
                self.on_rows(step.rows)
            yield step

    def count(self, samples: int) -> None:
        self.samples += samples
        if self.progress:
            self.progress(self.samples, self.total)


class _Timer:
    """Says when something that takes time is due again."""

    def __init__(self, share: float) -> None:
        self.share = share
        self.last = self.due = time.monotonic()

    def run(self, action: Callable[[], object]) -> None:
        if (began := time.monotonic()) >= self.due:
            action()
            self.last = time.monotonic()
            self.due = began + (self.last - began) / self.share


def explain_empty(manifest: Manifest, sources: Sequence[Source]) -> None:
    """But not of files that have been removed."""
    present = {source.name for source in sources}
    entries = ((name, manifest.inputs[name]) for name in manifest.empty)
    warn_of_reasons((name, e.why_empty) for name, e in entries if e.why_empty and (name in present or not e.path))


def _store(job: Job, plan: Plan, output: Output, audience: Audience, checkpoints: _Timer) -> int:
    """Gives how many rows. Parts are encoded and written on threads of their own."""

    def write(named: tuple[Step, str]) -> tuple[Update, int]:
        step, name = named
        stored = output.write(step.rows, name) if len(step.rows) else None
        return Update(step.entries, stored, step.standing.stored if step.standing else None), step.samples

    rows, any_file = 0, any(each.entry for each in plan.pending)
    output.begin(None if output.manifest else job.manifest)
    for step in job.flushed() if plan.retracted else ():
        output.add(write((step, output.next_name()))[0])
    output.add(*output.without(plan.retracted), Update(plan.entries))
    steps = audience.follow(job, plan)
    named = ((step, output.next_name()) for step in (steps if job.recipe.sizes.batch else gathered(steps)))
    with closing(steps), closing(in_threads(write, named, min(cpu_count(), _MOST_WRITERS))) as updates:  # type: ignore[type-var]
        for update, samples in updates:
            output.add(update)
            rows += update.stored.part.rows if update.stored else 0
            audience.count(samples)
            if any_file and audience.samples < audience.total:
                checkpoints.run(output.checkpoint)
    return rows


def _to_table(recipe: Recipe, feed: Feed, output: Output, audience: Audience) -> tuple[Job, Manifest | None]:
    try:
        job = Job(recipe, feed, output.manifest, output.path)
    except (TypeError, ValueError, KeyError) as failure:
        raise damaged_manifest(output.path, failure) from None
    checkpoints, publications, has_rows = _Timer(_CHECKPOINT_SHARE), _Timer(_UPDATE_SHARE), False
    try:
        with closing(job.rounds()) as rounds:
            for plan in rounds:
                if plan.pending or plan.entries or job.holds_rows:
                    has_rows |= bool(_store(job, plan, output, audience, checkpoints) or plan.retracted)
                is_due = has_rows or time.monotonic() > publications.last + _IDLE_SECONDS or not output.table
                if feed.is_live and is_due and output.manifest and not job.is_cut_short:
                    publications.run(output.publish)
                    has_rows &= output.has_news
    except BaseException:
        # What is stored is kept, if that can still be said.
        with suppress(Exception):
            output.checkpoint()
        raise
    if job.is_cut_short:
        output.checkpoint()
    elif output.manifest:
        output.publish()
    return job, output.manifest


def _to_lines(recipe: Recipe, feed: Feed, audience: Audience) -> tuple[Job, Manifest | None]:
    job, statuses, emitters, heard = Job(recipe, feed), Counter[str](), Counter[str](), set[str]()
    with closing(job.rounds()) as rounds:
        for plan in rounds:
            for step in audience.follow(job, plan):
                sys.stdout.writelines(json_lines(step.rows))
                sys.stdout.flush()
                statuses.update(counts_in(step.rows, "status"))
                emitters.update(counts_in(step.rows, "emitter"))
                heard.update(counts_in(step.rows, "file"))
                audience.count(step.samples)
    if job.manifest is None:
        return job, None
    parts = [Part("", statuses.total(), None, None, dict.fromkeys(heard, 0))]
    counts = {"statuses": dict(statuses), "emitters": dict(sorted(emitters.items()))}
    return job, replace(job.manifest, inputs=job.entries, parts=parts, **counts)  # type: ignore[arg-type]


def run_job(recipe: Recipe, feed: Feed, path: PathName, overwrite: bool, audience: Audience) -> JobSummary:
    """A `path` of "-" is standard output."""
    began, before, was_whole = time.perf_counter(), 0, False
    if os.fspath(path) == STANDARD:
        job, manifest = _to_lines(recipe, feed, audience)
    else:
        check_not_an_input(Path(path), feed.sources, *filter(None, [recipe.model.path] if recipe.model else []))
        with Output(Path(path), recipe.request, recipe.options.given(), overwrite).claimed() as output:
            before, was_whole = output.table.manifest.rows if output.table else 0, not output.has_news
            job, manifest = _to_table(recipe, feed, output, audience)
    manifest = manifest or Manifest(request=recipe.request, cutting=recipe.cutting.to_dict())
    explain_empty(manifest, feed.sources)
    return replace(
        JobSummary.of(Path(path), manifest),
        already_finished=was_whole and not job.devices and manifest.rows == before,
        devices=sorted(job.devices),
        seconds=time.perf_counter() - began,
        samples=audience.samples,
        rows_before=before,
        remarks=job.remarks(),
    )
