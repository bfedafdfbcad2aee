"""gpufp train: a model of the labelled emitters."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import progress_bar, say
from gpufp.cli.reports import check_report, writing_report
from gpufp.cli.results import counted, fail_if_any, print_json, print_table

_REPORT_FOLDS = 3


@shared.with_options(shared.CUTTING, shared.READING, shared.MODEL)
def train(
    inputs: shared.Inputs,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model's file.", show_default=False)],
    report: shared.Report = None,
    add_to: Annotated[Path | None, Option(metavar="MODEL", help="Add these emitters to a saved model.")] = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Learn emitters from labelled captures, or from a table of their features.

    Labels come from folder names (INPUT/EMITTER/files), SigMF annotations, or --labels. --report also
    cross-validates, which takes a few times as long as training.

    \b
    Example:
      gpufp train known/ -o site.gpufp
      gpufp train captures/ --labels labels.csv -o site.gpufp
    """
    from gpufp.device import select_backend
    from gpufp.jobs import training

    check_report(report, overwrite, inputs, output, add_to, options["labels"])
    with progress_bar("training") as progress:
        options |= {"add_to": add_to, "folds": report and _REPORT_FOLDS, "device": device, "overwrite": overwrite}
        trained = training.train(inputs, output, progress=progress, **options)
    facts, where = trained.model.summary(), select_backend(device).description
    learned = f"{counted(len(facts['emitters']), 'emitter')} from {counted(facts['bursts'], 'burst')}"
    if trained.already_finished:
        say(f"{output} is already finished: {learned}")
    else:
        say(f"learned {learned} on {where}, and wrote {output}")
    for line in trained.findings():
        say(line)
    if report:
        if trained.evaluation:
            say(f"trained anew in folds for the report: {trained.evaluation.accuracy:.1%} right")
        with writing_report(report):
            from gpufp.report.models import write_model_report

            write_model_report(
                report, trained.evaluation, trained.model, trained.bursts, overwrite, model_name=str(output)
            )
    if as_json:
        left_out = trained.bursts.left_out if trained.bursts else {}
        print_json({"output": str(output), "device": where, "left_out": left_out} | facts)
    else:
        print_table(("emitter", "bursts"), [(each["name"], each["bursts"]) for each in facts["emitters"]])
    fail_if_any(trained.failures)
