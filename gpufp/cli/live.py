"""A job that goes on until it is stopped: how it ends, and the terminal's view of who has been heard."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpufp.cli.progress import job_progress, printable, progress_bar
from gpufp.errors import UsageError

if TYPE_CHECKING:
    from gpufp.tables.heard import Group

GROUP_HEADER = ("group", "bursts", "carrier (MHz)", "width (kHz)", "SNR (dB)", "first (UTC)", "last (UTC)")


def group_cells(group: "Group") -> tuple[str, ...]:
    measures = (group.carrier, 1e6, 6), (group.bandwidth, 1e3, 1), (group.snr_db, 1, 0)
    numbers = ("" if value is None else f"{value / unit:.{digits}f}" for value, unit, digits in measures)
    times = ("" if time is None else f"{time:%Y-%m-%d %H:%M:%S}" for time in (group.first, group.last))
    return group.name, str(group.bursts), *numbers, *times


@contextmanager
def _stopping(is_live: bool) -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM lets a live job store what it has read. The second does not wait."""
    stop, earlier = threading.Event(), {}

    def ask(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    if is_live and threading.current_thread() is threading.main_thread():
        earlier = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def _heard_view() -> Iterator[Callable[[Any], None]]:
    """Gives what takes the new rows."""
    from rich import box
    from rich.console import Console
    from rich.live import Live
    from rich.table import Table
    from rich.text import Text

    from gpufp.jobs.judge import STRANGER
    from gpufp.tables.heard import Heard

    heard, console = Heard(), Console(stderr=True)

    def view() -> Table:
        groups, room = heard.groups.values(), max(console.height - 6, 1)
        bursts, hidden = sum(group.bursts for group in groups), len(groups) - room
        caption = f"{bursts:,} bursts" + f", {hidden:,} more groups" * (hidden > 0) + ". Ctrl-C ends the job"
        table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", pad_edge=False, show_edge=False)
        for title in ("heard", "bursts", "carrier (MHz)", "dB", "first (UTC)", "last"):
            table.add_column(title, justify="left" if title == "heard" else "right", no_wrap=True)
        for group in sorted(islice(reversed(groups), room), key=lambda group: (len(group.name), group.name)):
            name, count, carrier, _, snr, first, last = group_cells(group)
            style = "yellow" if name.startswith(STRANGER) else None
            table.add_row(Text(printable(name)), count, carrier, snr, first[5:], last[5:], style=style)
        return table

    with Live(view(), console=console, refresh_per_second=2, redirect_stdout=False) as live:

        def show(rows: Any) -> None:
            heard.add(rows)
            live.update(view())

        yield show


@contextmanager
def running(title: str, inputs: list[str], output: Path, follow: bool, as_json: bool) -> Iterator[dict[str, Any]]:
    """The keywords with which a bulk job shows how it goes, and can be stopped."""
    from gpufp.jobs.pipes import is_stream

    is_live, is_printed = follow or any(map(is_stream, inputs)), str(output) == "-"
    if is_printed and as_json:
        raise UsageError("-o - prints the rows as JSON lines, so --json has no room; leave one of them out")
    with ExitStack() as stack:
        keywords: dict[str, Any] = {"follow": follow, "stop": stack.enter_context(_stopping(is_live))}
        if sys.stderr.isatty() and not (is_printed and sys.stdout.isatty()):
            if is_live and title == "identifying":
                keywords["on_rows"] = stack.enter_context(_heard_view())
            elif is_printed or is_live:
                keywords["progress"] = stack.enter_context(progress_bar(title))
        if not (is_printed or is_live):
            keywords["progress"] = stack.enter_context(job_progress(title))
        yield keywords
