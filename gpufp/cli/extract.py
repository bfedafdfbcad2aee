"""gpufp extract: the features of every segment or burst."""

from typing import Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import job_progress, say
from gpufp.cli.results import announce, counted, fail_if_any, job_facts, print_json


@shared.with_options(shared.CUTTING, shared.READING, shared.FEATURES, shared.RUNNING)
def extract(
    inputs: shared.Inputs,
    output: shared.TableOutput,
    features: Annotated[
        str,
        Option(
            metavar="NAMES", help="From entropies, profiles, published, moments, constellation, reference, transient."
        ),
    ] = "entropies,profiles",
    annotations: shared.Annotations = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Write the features of every segment or burst to a table.

    If the job is killed, the same command continues it.

    \b
    Example:
      gpufp extract captures/ -o features.parquet
      gpufp extract day.iq --dtype cs16 --cut fixed --features entropies -o day.csv
    """
    from gpufp.jobs import streaming

    options["ignore"] = options["ignore"] or ()
    with job_progress("extracting") as progress:
        summary = streaming.extract(
            inputs, output, features=features, device=device, overwrite=overwrite, progress=progress, **options
        )
    announce(summary)
    if annotations:
        from gpufp.jobs.exports import export_annotations

        say(f"wrote annotations for {counted(export_annotations(summary, annotations), 'input')} under {annotations}")
    if as_json:
        print_json(job_facts(summary))
    fail_if_any(summary.failures)
