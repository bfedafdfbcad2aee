"""gpufp train: a model of the labelled emitters."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import progress_bar, say
from gpufp.cli.results import counted, fail_if_any, print_json, print_table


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

    Labels come from folder names (INPUT/EMITTER/files), SigMF annotations, or --labels.

    \b
    Example:
      gpufp train known/ -o site.gpufp
      gpufp train captures/ --labels labels.csv --segment 512 -o site.gpufp
    """
    from gpufp.bulk import training
    from gpufp.device import select_backend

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
    if as_json:
        print_json({"output": str(output), "device": where} | facts)
    else:
        print_table(("emitter", "bursts"), [(each["name"], each["bursts"]) for each in facts["emitters"]])
    fail_if_any(trained.failures)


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
