"""What the commands do before and after they write a report."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpufp.cli.progress import progress_bar, say
from gpufp.errors import FileError


def check_report(path: Path | None, overwrite: bool, inputs: list[str], *others: Path | None) -> None:
    """Raises before the work begins if the report could not be written. `others` are the job's other files."""
    if path is None:
        return
    from gpufp.dataset.inputs import check_not_an_input
    from gpufp.dataset.sources import NoCapturesError, find_sources
    from gpufp.jobs.pipes import is_stream
    from gpufp.plot.saving import PAGES, check_destination
    from gpufp.tables.saved import is_table

    check_destination(path, PAGES, overwrite)
    for other in [*filter(None, others), *map(Path, filter(is_table, inputs))]:
        if path.resolve().is_relative_to(other.resolve()):
            raise FileError(path, f"would be written over or inside {other}. Name another report")
    files = [name for name in inputs if not is_stream(name)]
    if path.exists() and files and not any(map(is_table, inputs)):
        with suppress(NoCapturesError):
            check_not_an_input(path, find_sources(files, labels=False))


@contextmanager
def writing_report(path: Path) -> Iterator[None]:
    with progress_bar("writing the report"):
        yield
    say(f"wrote the report to {path}")
