"""The command line. A command imports the scientific stack only when it runs, so that help is instant."""

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from gpufp import __version__
from gpufp.cli.progress import say
from gpufp.errors import GpufpError

_COMMANDS = (
    "demo",
    "train",
    "identify",
    "evaluate",
    "extract",
    "cluster",
    "plot",
    "info",
    "simulate",
    "bench",
    "doctor",
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _name in _COMMANDS:
    if find_spec(f"gpufp.cli.{_name}"):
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


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            app(arguments, prog_name="gpufp")
        except GpufpError as failure:
            say(f"error: {failure}")
            sys.exit(1)
        except MemoryError:
            say("error: out of memory. Free some, or use fewer inputs or a shorter --segment")
            sys.exit(1)
