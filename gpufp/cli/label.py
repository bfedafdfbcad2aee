"""gpufp label: names for the groups that cluster or identify found."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpufp.cli import options as shared
from gpufp.cli.live import GROUP_HEADER, group_cells
from gpufp.cli.progress import say
from gpufp.cli.results import counted, print_json, print_table
from gpufp.errors import UsageError


def label(
    table: Annotated[Path, Argument(metavar="TABLE", help="From gpufp cluster or identify.", show_default=False)],
    names: Annotated[
        list[str] | None,
        Argument(metavar="[GROUP=NAME]...", help="Such as 0=porch, 1,3=garage or stranger-2=gate.", show_default=False),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.csv", help="The labels file to write.", show_default=False)
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="GROUPS", help="Leave these out, and keep the rest.", show_default=False)
    ] = None,
    keep_others: Annotated[bool, Option("--keep-others", help="Keep the groups that you do not name.")] = False,
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
) -> None:
    """List a table's clusters or newcomers, or name them for training.

    With only TABLE, it lists the groups. Groups that get one name are joined, and those that get none are left out.

    \b
    Example:
      gpufp label clusters.csv
      gpufp label clusters.csv 0=porch 1,3=garage -o labels.csv
      gpufp train captures/ --labels labels.csv -o site.gpufp
    """
    from gpufp.jobs import naming

    if output is None:
        if names or drop or keep_others:
            raise UsageError("the labels need a file to go to; give -o FILE.csv")
        groups = naming.groups_in(table)
        if as_json:
            print_json([asdict(group) for group in groups])
        else:
            print_table((*GROUP_HEADER, "first file"), ((*group_cells(group), group.first_file) for group in groups))
        return
    if wrong := next((pair for pair in names or () if "=" not in pair), None):
        raise UsageError(f"{wrong!r} gives no name; write GROUP=NAME, such as 0=porch")
    pairs = [(group.strip(), pair.split("=", 1)[1]) for pair in names or () for group in pair.split("=")[0].split(",")]
    dropped = [group.strip() for some in drop or () for group in some.split(",")]
    counts = naming.label(table, output, pairs, drop=dropped, keep_others=keep_others, overwrite=overwrite)
    say(f"wrote {counted(len(counts), 'label')} for {counted(sum(counts.values()), 'burst')} to {output}")
    if as_json:
        print_json({"output": str(output), "labels": counts})
    else:
        print_table(("label", "bursts"), counts.items())
