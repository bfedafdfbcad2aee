"""gpufp cluster: likely emitters among bursts that have no labels."""

from typing import Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import progress_bar, say
from gpufp.cli.reports import check_report, writing_report
from gpufp.cli.results import counted, fail_if_any, print_json, print_table

_FEATURES = {name: shared.MODEL[name] for name in ("features", "ignore", "equalise")}


@shared.with_options(shared.CUTTING, shared.READING, _FEATURES)
def cluster(
    inputs: shared.Inputs,
    output: shared.TableOutput,
    emitters: Annotated[
        int | None, Option(metavar="N", min=1, help="How many there are.  [default: found by HDBSCAN]")
    ] = None,
    method: Annotated[
        str, Option(metavar="auto|hdbscan|kmeans", help="auto is kmeans if --emitters is given.")
    ] = "auto",
    min_bursts: Annotated[
        int | None, Option(metavar="N", min=2, help="The fewest that HDBSCAN calls an emitter.  [default: 2 %]")
    ] = None,
    max_bursts: Annotated[
        int | None, Option(metavar="N", min=4, help="Take a sample of this many, of each label.  [default: all]")
    ] = None,
    report: shared.Report = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Group unlabelled bursts into likely emitters.

    OUT has a row for each burst. Its cluster counts from 0 for the largest, and is -1 for a burst that is in none.

    \b
    Example:
      gpufp cluster captures/ -o clusters.csv --report clusters.html
      gpufp cluster captures/ --emitters 6 -o clusters.csv
    """
    from gpufp.jobs.clusters import cluster_files
    from gpufp.tables.saved import open_table

    check_report(report, overwrite, inputs, output, options["labels"])
    options |= {"emitters": emitters, "method": method.lower(), "min_bursts": min_bursts, "max_bursts": max_bursts}
    with progress_bar("clustering") as progress:
        summary = cluster_files(inputs, output, device=device, overwrite=overwrite, progress=progress, **options)

    table, failures, was_finished = open_table(output), summary.failures, summary.already_finished
    found = table.manifest.notes["clustering"]
    outcome = f"{counted(found['emitters'], 'cluster')} among {counted(summary.rows, 'burst')}"
    if was_finished:
        say(f"{output} is already finished: {outcome}")
    else:
        say(f"found {outcome} on {found['device']}, and wrote {output}")
    for line in found["remarks"]:
        say(line)
    if report:
        with writing_report(report):
            from gpufp.report.tables import write_cluster_report

            write_cluster_report(report, table, overwrite)
    if as_json:
        facts = {"output": str(output), "rows": summary.rows, "statuses": summary.statuses}
        facts |= {name: value for name, value in found.items() if name not in ("remarks", "most")}
        facts |= {"empty": summary.empty, "already_finished": was_finished}
        print_json(facts | {"failures": [failure._asdict() for failure in failures]})
    else:
        print_table(
            ("cluster", "bursts"), [*enumerate(found["sizes"]), *[(-1, found["strays"])] * bool(found["strays"])]
        )
    fail_if_any(failures)
