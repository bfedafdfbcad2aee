"""The pipeline under `extract`, `identify` and `watch`. It goes in rounds, each of which takes in whatever is new."""

import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from gpufp.dataset import Cutting, Failure, Input, refusal, remarks, source_of
from gpufp.dataset.inputs import let_folders_win
from gpufp.errors import FileError, GpufpNotice, GpufpWarning
from gpufp.jobs.computations import Measuring
from gpufp.jobs.feed import Feed, News
from gpufp.jobs.judge import Judge
from gpufp.jobs.ledger import Ledger, Pending, Plan
from gpufp.jobs.pacing import Pace
from gpufp.jobs.pipes import Pipe
from gpufp.jobs.recipes import Recipe
from gpufp.jobs.rows import Task, Work
from gpufp.jobs.runners import Runner, open_runner
from gpufp.jobs.steps import Step, step_of
from gpufp.tables.manifest import Entry, Manifest

_SECONDS_TO_SETTLE = 3.0


class Job:
    """`manifest` is how far earlier runs came with the `table`. With no table, rows cannot be taken back."""

    def __init__(self, recipe: Recipe, feed: Feed, manifest: Manifest | None = None, table: Path | None = None) -> None:
        self.recipe, self.feed, self.manifest, self.cutting = recipe, feed, manifest, recipe.cutting
        self.entries = dict(manifest.inputs) if manifest else {}
        self.devices: set[str] = set()
        self.is_cut_short = False
        """Whether the last round was stopped before its end."""
        self._ledger = Ledger(self.entries, table.parent if table else Path(), feed.follow, can_retract=bool(table))
        self._stack, self._said = ExitStack(), set[str]()
        self._judge: Judge | None = None
        self._runner: Runner | None = None
        self._streams: dict[str, tuple[int, int]] = {}
        """Where each one's next rows start, and how far they may read back."""
        if manifest:
            self._adopt(manifest)

    def _adopt(self, manifest: Manifest) -> None:
        recipe, self.manifest, self.cutting = self.recipe, manifest, Cutting.from_dict(manifest.cutting)
        computation = recipe.computation(manifest)
        self._work = Work(self.cutting, computation, manifest.schema, recipe.placement.device, recipe.sizes.batch)
        if isinstance(computation, Measuring):
            self._judge = Judge(computation.model.recogniser, recipe.request["threshold"], manifest)

    def remarks(self) -> list[str]:
        """On the receiver."""
        return self._judge.remarks() if self._judge else []

    @property
    def holds_rows(self) -> bool:
        return bool(self._judge and len(self._judge.standing.rows))

    def rounds(self) -> Generator[Plan, None, None]:
        """Give each to `steps` before asking for the next."""
        first_wait = _SECONDS_TO_SETTLE * bool(self.recipe.features and not self.manifest)
        with self._stack, closing(self.feed.rounds(set(self.entries), first_wait)) as rounds:
            yield from filter(None, map(self._plan, rounds))

    def _plan(self, news: News) -> Plan | None:
        inputs, failures = list[Input](), list[Failure]()
        if news.sources is not None:
            inputs, failures = self._ledger.look(news.sources, self.recipe.options, self.cutting)
        if not (inputs or self.manifest or self.feed.is_live):
            raise refusal(failures)
        self._say(GpufpWarning, [failure.message for failure in failures] + [pipe.failure for pipe in news.pipes])
        is_hurried = any(pipe.is_backed_up for pipe in news.pipes)
        streams = [self._pending(pipe) for pipe in news.pipes]
        if not self.manifest:
            found = inputs + [each.input for each in streams]
            if not any(item.samples for item in found) and self.feed.is_live:
                return None
            let_folders_win(found)
            idle = sorted({label for item in found if item.folder_wins for label in item.mark_labels})
            self._adopt(replace(self.recipe.first_manifest(found), idle_labels=idle))
        for item in inputs if self.manifest and (idle := self.manifest.idle_labels) else ():
            item.folder_wins = item.mark_labels.issubset(idle)
        plan = Plan() if news.sources is None else self._ledger.plan(inputs, failures, self.cutting)
        plan.can_wait = is_hurried and not plan.pending and not all(pipe.has_ended for pipe in news.pipes)
        for pipe, pending in zip(news.pipes, streams, strict=True):
            new = Entry("", sample_rate=pending.input.sample_rate, centres=[*filter(None, pending.input.centres)])
            self.entries[pipe.name] = self.entries.get(pipe.name, new)._replace(failure=pipe.failure)
            if pipe.has_news:
                plan.pending.append(pending)
        self._say(GpufpNotice, remarks([each.input for each in plan.pending], self.cutting))
        return plan

    def _pending(self, pipe: Pipe) -> Pending:
        start, behind = self._streams.get(pipe.name, (0, 0))
        item = Input.of(source_of(pipe.capture(start - behind)), self.recipe.options, is_live=True)
        # A stream that is all in hand can be taken for one burst, or for a signal that never stops, as its file is.
        item.is_live = bool(start) or not pipe.has_ended
        if problem := self.cutting.problem_with(item):
            raise FileError(pipe.name, problem)
        return Pending(item, start, None, not pipe.has_ended)

    def _say(self, category: type[Warning], messages: Iterable[str | None]) -> None:
        for message in filter(None, messages):
            if message not in self._said:
                self._said.add(message)
                warnings.warn(message, category, stacklevel=2)

    def steps(self, plan: Plan) -> Iterator[Step]:
        pending, placement = plan.pending, self.recipe.placement
        if pending and self._runner is None:
            self._runner = self._stack.enter_context(open_runner(placement))
            self._pace = Pace(self.cutting, self.recipe.sizes, placement.local_backend(), self._runner.threads)
        streams = {each.input.source.name for each in pending if each.entry is None}

        def goes_on(task: Task) -> bool:
            self.is_cut_short = self.feed.stop.is_set() and not streams
            return not self.is_cut_short

        if pending and self._runner:
            with closing(self._runner.map(self._work, takewhile(goes_on, self._pace.tasks(pending)))) as outcomes:
                for outcome in outcomes:
                    self._pace.note(outcome)
                    self.devices.add(outcome.device)
                    self._say(GpufpWarning, (each.failure for each in outcome.covered))
                    for item, _, stop in (each.stretch for each in outcome.covered) if streams else ():
                        if item.source.name in streams:
                            self._streams[item.source.name] = stop, self.cutting.reach(item)[0]
                    yield step_of(outcome, self.entries, self.cutting, self._judge)
        if not (plan.can_wait or self.is_cut_short):
            yield from self.flushed()

    def flushed(self) -> Iterator[Step]:
        """The rows that have waited for later ones."""
        if self._judge and self.holds_rows:
            yield Step(self._judge.flush(), {}, self._judge.standing, 0)
