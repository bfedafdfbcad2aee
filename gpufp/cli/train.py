"""gpufp train: a model of the labelled emitters."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import progress_bar, say
from gpufp.cli.reports import check_report, writing_report
from gpufp.cli.results import counted, fail_if_any, print_json, print_table

if TYPE_CHECKING:
    from gpufp.jobs.training import Trained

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
      gpufp train captures/ --labels labels.csv --segment 512 -o site.gpufp
    """
    from gpufp.device import select_backend
    from gpufp.jobs import training

    check_report(report, overwrite, inputs, output, add_to, options["labels"])
    with progress_bar("training") as progress:
        trained = training.train(
            inputs, output, add_to=add_to, device=device, overwrite=overwrite, progress=progress, **options
        )
    facts, where = trained.model.summary(), select_backend(device).description
    learned = f"{counted(len(facts['emitters']), 'emitter')} from {counted(facts['bursts'], 'burst')}"
    if trained.already_finished:
        say(f"{output} is already finished: {learned}")
    else:
        say(f"learned {learned} on {where}, and wrote {output}")
    for line in _findings(facts):
        say(line)
    if report:
        _write_report(report, trained, inputs, output, bool(add_to), overwrite, options)
    if as_json:
        print_json({"output": str(output), "device": where} | facts)
    else:
        print_table(("emitter", "bursts"), [(each["name"], each["bursts"]) for each in facts["emitters"]])
    fail_if_any(trained.failures)


def _write_report(
    path: Path,
    trained: "Trained",
    inputs: list[str],
    output: Path,
    adds: bool,
    overwrite: bool,
    options: dict[str, Any],
) -> None:
    from sklearn.base import clone

    from gpufp.jobs import streaming, training
    from gpufp.recognition.evaluation import evaluate
    from gpufp.report.models import write_model_report
    from gpufp.tables import saved

    model, bursts, result = trained.model, trained.bursts, None
    if trained.already_finished and not any(map(saved.is_table, inputs)):
        training.take_model(options)
        with progress_bar("reading") as progress:
            like = streaming.cutting_of(model, output)
            bursts = training.bursts_for(model, inputs, like=like, progress=progress, **options)
    if bursts and not adds:
        with progress_bar("cross-validating", _REPORT_FOLDS, "folds") as progress:
            labelled = bursts.x, bursts.labels, bursts.groups
            result = evaluate(*labelled, model=clone(model), folds=_REPORT_FOLDS, progress=progress)
        say(f"trained anew in folds for the report: {result.accuracy:.1%} right")
    with writing_report(path):
        write_model_report(path, result, model, bursts, overwrite, model_name=str(output))


def _findings(facts: dict[str, Any]) -> list[str]:
    validation = facts["validation"]
    accuracy = f"held-out bursts: {validation['accuracy']:.1%} right, where chance is {validation['chance']:.1%}"
    if validation["leaky"]:
        accuracy += ". They share recordings with the training bursts, so expect less on new ones"
    used = ", ".join(family["name"] for family in facts["families"] if family["used"])
    aside = [
        f"{family['name']} stepped aside: {family['reason']}" for family in facts["families"] if family["stepped_aside"]
    ]
    return [f"features in use: {used}", *aside, accuracy]
