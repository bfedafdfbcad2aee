"""gpufp evaluate: accuracy on recordings that training never saw."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import printable, progress_bar, say
from gpufp.cli.reports import check_report, writing_report
from gpufp.cli.results import counted, fail_if_any, print_json, print_table

if TYPE_CHECKING:
    from gpufp.recognition.results import Evaluation, Rate

_VERDICTS = ("right", "misnamed", "unknown")


@shared.with_options(shared.CUTTING, shared.READING, shared.MODEL)
def evaluate(
    inputs: shared.Inputs,
    test: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Train on the inputs, and test on these. Can be repeated.")
    ] = None,
    test_labels: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Labels for --test.  [default: as --labels]")
    ] = None,
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="Test this model on the inputs.")] = None,
    folds: Annotated[
        int | None, Option(metavar="N", min=2, max=100, help="Folds of cross-validation.  [default: 5]")
    ] = None,
    report: shared.Report = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Measure how well labelled emitters are told apart.

    Whole recordings are held out in turn. If an emitter has only one, the split is leaky, and the command says so.
    Labels come from where they do for train.

    \b
    Example:
      gpufp evaluate known/ --report accuracy.html
      gpufp evaluate monday/ --test friday/
    """
    from gpufp.device import select_backend
    from gpufp.jobs.evaluating import evaluate_files

    check_report(report, overwrite, [*inputs, *(test or [])], model, options["labels"], test_labels)
    where, split = select_backend(device).description, {"test": test or None, "test_labels": test_labels}
    with progress_bar("evaluating", unit="folds") as progress:
        done = evaluate_files(inputs, model=model, folds=folds, device=device, progress=progress, **split | options)
    result, failures = done.evaluation, done.bursts.failures

    say(f"evaluated {counted(result.bursts, 'burst')} of {counted(len(result.classes), 'emitter')} on {where}")
    if report:
        with writing_report(report):
            from gpufp.report.models import write_model_report

            write_model_report(report, result, done.model, done.bursts, overwrite)
    _print(
        result,
        as_json,
        {"device": where, "left_out": done.bursts.left_out, "failures": [failure._asdict() for failure in failures]},
    )
    fail_if_any(failures)


def _print(result: "Evaluation", as_json: bool, facts: dict[str, Any]) -> None:
    from gpufp.recognition.results import Rate

    if sys.stdout.isatty() and not as_json:
        print(printable(str(result)))
        return
    say(result.statement + ("" if result.above_chance else " The accuracy is no better than chance."))
    if as_json:
        print_json(facts | {name: value for name, value in result.to_dict().items() if name != "predictions"})
        return
    rows = [_row(verdict, "", getattr(result, verdict)) for verdict in _VERDICTS]
    if shifted := result.shifted:
        rows += [_row(f"shifted_{verdict}", shifted.shift, getattr(shifted, verdict)) for verdict in _VERDICTS]
    rows.append(_row("accuracy", "", Rate(result.accuracy, *result.interval, result.bursts)))
    rows.append(["chance", "", f"{result.chance:.4f}", "", "", ""])
    rows += [_row("emitter", name, rate) for name, rate in zip(result.classes, result.by_emitter, strict=True) if rate]
    rows += [_row("snr_db", f"{snr:g}", rate) for snr, rate in result.by_snr.items()]
    rows += [_row("right_at_snr_db", f"{snr:g}", rate) for snr, rate in result.right_by_snr.items()]
    if result.strangers_called_unknown:
        rows.append(_row("strangers_caught", "", result.strangers_called_unknown))
    print_table(("measure", "of", "share", "low", "high", "bursts"), rows)


def _row(measure: str, of: object, rate: "Rate") -> list[object]:
    return [measure, of, *(f"{share:.4f}" for share in (rate.value, rate.low, rate.high)), rate.bursts]
