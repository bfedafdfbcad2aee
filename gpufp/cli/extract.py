"""gpufp extract: the features of every segment or burst."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.live import running
from gpufp.cli.progress import say
from gpufp.cli.results import announce, check_stored, counted, fail_if_any, job_facts, print_json


@shared.with_options(shared.CUTTING, shared.READING, shared.FEATURES, shared.RUNNING)
def extract(
    inputs: shared.Inputs,
    output: shared.TableOutput,
    features: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="Families, such as published, moments, carrier or reference.  [default: entropies,profiles]",
        ),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Give this model's features, so that tables compare.")
    ] = None,
    follow: shared.Follow = False,
    annotations: shared.Annotations = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Write the features of every segment or burst to a table.

    The same command continues a job that was killed, and adds whatever is new. An INPUT of - is standard input.

    \b
    Example:
      gpufp extract captures/ -o features.parquet
      gpufp extract day.iq --dtype cs16 --cut fixed --features entropies -o day.csv
    """
    from gpufp.jobs import streaming

    options["ignore"] = options["ignore"] or ()
    options |= {"features": features, "model": model, "device": device, "overwrite": overwrite}
    check_stored(output, annotations=annotations)
    with running("extracting", inputs, output, follow, as_json) as keywords:
        summary = streaming.extract(inputs, output, **keywords, **options)
    announce(summary)
    if annotations:
        from gpufp.jobs.exports import export_annotations

        say(f"wrote annotations for {counted(export_annotations(summary, annotations), 'input')} under {annotations}")
    if as_json:
        print_json(job_facts(summary))
    fail_if_any(summary.failures)
