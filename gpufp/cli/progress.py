"""What the commands say beside their results. All of it goes to standard error, and bars only to a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def say(message: str) -> None:
    """File names and labels are printed as they are, but for control characters, which a terminal would obey."""
    print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def rate_text(rate: float, unit: str) -> str:
    """Such as "1.5 MS/s" or "20 k files/s"."""
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if rate >= size:
            return f"{rate / size:.3g} {prefix}{'' if len(unit) == 1 else ' '}{unit}/s"
    return f"{rate:.3g} {unit}/s"


@contextmanager
def progress_bar(title: str, total: float | None = None, unit: str = "S") -> Iterator[Callable[..., None]]:
    """A bar with rate and time left. Gives `update(done, total=None)`. With no total it only pulses."""
    if not sys.stderr.isatty():
        yield lambda done, total=None: None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rate]}"),
        TimeElapsedColumn(),
        TextColumn("{task.fields[left]}"),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, rate="", left="")

        def update(done: float, total: float | None = None) -> None:
            speed = bar.tasks[0].speed
            bar.update(task, completed=done, total=total, rate=rate_text(speed, unit) if speed else "", left="left")

        yield update


@contextmanager
def job_progress(title: str) -> Iterator[Callable[..., None]]:
    """The bar of a job that can be continued, which says so after Ctrl-C."""
    try:
        with progress_bar(title) as update:
            yield update
    except KeyboardInterrupt:
        say("stopped. The rows so far are kept, and the same command continues the job")
        raise
