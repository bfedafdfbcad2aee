"""gpufp identify: which emitter sent each burst."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpufp.cli import options as shared
from gpufp.cli.live import running
from gpufp.cli.progress import say
from gpufp.cli.reports import check_report, writing_report
from gpufp.cli.results import announce, check_stored, counted, fail_if_any, job_facts, print_json, print_table


@shared.with_options(shared.DETECTION, shared.READING, shared.RUNNING)
def identify(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model from gpufp train.", show_default=False)],
    inputs: shared.Inputs,
    output: shared.TableOutput,
    follow: shared.Follow = False,
    report: shared.Report = None,
    annotations: shared.Annotations = None,
    vote: Annotated[bool, Option("--vote", help="Print one verdict for each file, in place of the totals.")] = False,
    run: Annotated[
        int | None, Option(metavar="N", min=1, help="Print one verdict for every N bursts of a file.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="X", help="The novelty past which an emitter is unknown.  [default: 1]")
    ] = None,
    cut: Annotated[
        str | None, Option(metavar="auto|bursts|fixed|annotations", help="Which spans.  [default: as in training]")
    ] = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Name the emitter of every burst, or call it unknown.

    The same command continues a job that was killed, and adds whatever is new. An INPUT of - is standard input.

    \b
    Example:
      gpufp identify site.gpufp captures/ -o verdicts.csv --report verdicts.html
      rtl_sdr -f 433.92e6 -s 250e3 - | gpufp identify site.gpufp - -o - \\
        --dtype cu8 --sample-rate 250e3 --center-frequency 433.92e6
    """
    from gpufp.jobs import exports, streaming

    check_stored(output, report=report, annotations=annotations, vote=vote, run=run)
    check_report(report, overwrite, inputs, output, model, options["labels"])
    options |= {"cut": cut, "threshold": threshold, "device": device, "overwrite": overwrite}
    with running("identifying", inputs, output, follow, as_json) as keywords:
        summary = streaming.identify(model, inputs, output, **keywords, **options)
    announce(summary)
    if annotations:
        written = exports.export_annotations(summary, annotations)
        say(f"wrote annotations for {counted(written, 'input')} under {annotations}")
    if report:
        with writing_report(report):
            from gpufp.report.tables import write_identify_report

            write_identify_report(report, output, model, overwrite)

    votes = exports.file_votes(output, run=run) if vote or run else None
    if as_json:
        print_json(job_facts(summary) | ({} if votes is None else {"votes": votes.to_pylist()}))
    elif votes is not None:
        rows = [[_shown(value) for value in row.values()] for row in votes.to_pylist()]
        print_table(votes.schema.names, rows)
    elif str(output) != "-":
        print_table(("emitter", "bursts"), summary.emitters.items())
    fail_if_any(summary.failures)


def _shown(value: object) -> object:
    return f"{value:.3f}" if isinstance(value, float) else "" if value is None else value
