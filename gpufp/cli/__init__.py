"""The command line. A command imports the scientific stack only when it runs, so that help is instant."""

import shutil
import sys
import warnings
from functools import partial
from importlib import import_module
from typing import Annotated

import typer

from gpufp import __version__
from gpufp.cli.progress import say
from gpufp.errors import GpufpError, GpufpNotice

_COMMANDS = (
    "demo",
    "train",
    "identify",
    "evaluate",
    "extract",
    "cluster",
    "label",
    "plot",
    "info",
    "simulate",
    "bench",
    "doctor",
)
_MOST_WARNINGS = 100

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "terminal_width": min(shutil.get_terminal_size((110, 0)).columns, 110),
    },
)
for _name in _COMMANDS:
    app.command(_name)(getattr(import_module(f"gpufp.cli.{_name}"), _name))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gpufp {__version__}")
        raise typer.Exit


@app.callback()
def _gpufp(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Tell individual radio transmitters apart.

    \b
    Example:
      gpufp train known/ -o site.gpufp
      gpufp identify site.gpufp captures/ -o verdicts.csv
    """


def _show_warning(seen: set[str], message: Warning | str, *_: object, **__: object) -> None:
    """Each once. A folder of very many bad files must not bury the result."""
    if str(message) in seen:
        return
    seen.add(str(message))
    number = len(seen)
    if number <= _MOST_WARNINGS:
        say(f"{'note' if isinstance(message, GpufpNotice) else 'warning'}: {message}")
    elif number == _MOST_WARNINGS + 1:
        say("warning: further warnings are not shown. --json lists every input that failed")


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = partial(_show_warning, set())
        try:
            app(arguments, prog_name="gpufp")
        except GpufpError as failure:
            say(f"error: {failure}")
            sys.exit(1)
        except OSError as failure:
            say(f"error: {failure.filename or 'a file'}: {failure.strerror or failure}. Check the path and the disk")
            sys.exit(1)
        except MemoryError:
            say("error: out of memory. Free some, or use fewer inputs or a shorter --segment")
            sys.exit(1)
