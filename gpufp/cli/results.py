"""How results reach standard output: aligned on a terminal, and with tabs between columns in a pipe."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpufp.cli.progress import printable, rate_text, say
from gpufp.errors import UsageError

if TYPE_CHECKING:
    from gpufp.dataset.inputs import Failure
    from gpufp.jobs.stored_job import JobSummary


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        aligned = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        print(aligned if sys.stdout.isatty() else "\t".join(row))


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else value.tolist()


def print_json(facts: Any) -> None:
    """JSON has no NaN, so that becomes null."""
    plain = json.loads(json.dumps(facts, default=_plain), parse_constant=lambda _: None)
    print(json.dumps(plain, indent=2))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def announce(summary: "JobSummary") -> None:
    rows = f"{counted(summary.rows, 'row')} from {counted(summary.inputs - len(summary.failures), 'input')}"
    flagged = [f"{count:,} {status}" for status, count in summary.statuses.items() if status != "ok"]
    rows += f" ({', '.join(flagged)})" if flagged else ""
    if summary.already_finished:
        say(f"{summary.output} is already finished: {rows}")
        return
    where = f" on {', '.join(summary.devices)}" if summary.devices else ""
    took = f"{where}, in {summary.seconds:.1f} s ({rate_text(summary.samples / summary.seconds, 'S')})"
    if summary.rows_before:
        say(f"{summary.output} has grown from {summary.rows_before:,} to {rows}{took}")
    else:
        say(f"wrote {rows} to {'standard output' if str(summary.output) == '-' else summary.output}{took}")
    for sentence in (*summary.cutting.describe(), *summary.remarks):
        say(sentence)


def check_stored(output: Path, **options: object) -> None:
    """These options work from the stored table."""
    if str(output) == "-" and (name := next((name for name, value in options.items() if value), None)):
        raise UsageError(f"--{name} needs a stored table, and -o - stores none; give -o a name")


def job_facts(summary: "JobSummary") -> dict[str, Any]:
    names = ("inputs", "rows", "statuses", "emitters", "empty", "already_finished", "devices", "seconds", "remarks")
    facts = {"output": str(summary.output)} | {name: getattr(summary, name) for name in names}
    return facts | {"failures": [failure._asdict() for failure in summary.failures]}


def fail_if_any(failures: Sequence["Failure"]) -> None:
    """Each was warned of as it was met. This sets the exit status."""
    if failures:
        raise UsageError(f"{counted(len(failures), 'input')} could not be read; the result is from the others")
