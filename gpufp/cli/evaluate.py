"""gpufp evaluate: accuracy on recordings that training never saw."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import printable, progress_bar, say
from gpufp.cli.reports import check_report, writing_report
from gpufp.cli.results import counted, fail_if_any, print_json, print_table
from gpufp.errors import FileError, UsageError

if TYPE_CHECKING:
    from gpufp.jobs.gathering import Gathered
    from gpufp.recognition.fingerprinter import Fingerprinter
    from gpufp.recognition.results import Evaluation, Rate

_FOLDS = 5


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
        int | None, Option(metavar="N", min=2, max=100, help=f"Folds of cross-validation.  [default: {_FOLDS}]")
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
    from gpufp.jobs import streaming, training
    from gpufp.recognition import evaluation
    from gpufp.tables import saved

    if sum(given is not None for given in (test or None, model, folds)) > 1 or (test_labels and not test):
        raise UsageError("--test, --model and --folds each choose the split, so give one; --test-labels needs --test")
    if table := next(filter(saved.is_table, [*inputs, *(test or [])]), None):
        raise FileError(table, "is a table, but evaluation adds noise to the bursts themselves. Give the captures")
    check_report(report, overwrite, [*inputs, *(test or [])], model, options["labels"], test_labels)

    where, options = select_backend(device).description, options | {"device": device}
    trained = like = None
    if model:
        trained = _loaded(model, options)
        like = streaming.cutting_of(trained, model)
    judged = training.take_model(options)
    bursts = tested = _read(trained or judged, inputs, options | {"like": like})
    failures = list(bursts.failures)
    if test:
        tested = _read(judged, test, options | {"like": bursts.cutting, "labels": test_labels or options["labels"]})
        failures += tested.failures
        _check_apart(bursts, tested)
        with progress_bar("training"):
            trained = judged.fit(bursts.x, bursts.labels, bursts.groups)
    with progress_bar("evaluating", unit="folds") as progress:
        labelled = tested.x, _labels_for(trained, tested), tested.groups
        result = evaluation.evaluate(*labelled, model=trained or judged, folds=folds or _FOLDS, progress=progress)
    if test:
        result = _with_split_of(result, bursts, tested)

    say(f"evaluated {counted(result.bursts, 'burst')} of {counted(len(result.classes), 'emitter')} on {where}")
    if report:
        with writing_report(report):
            from gpufp.report.models import write_model_report

            write_model_report(report, result, trained, replace(tested, failures=failures), overwrite)
    _print(result, as_json, {"device": where, "failures": [failure._asdict() for failure in failures]})
    fail_if_any(failures)


def _loaded(path: Path, options: dict[str, Any]) -> "Fingerprinter":
    from gpufp.recognition.fingerprinter import load

    for name in (*shared.MODEL, *shared.CUTTING):
        if options[name] is not None and options[name] is not False:
            raise UsageError(f"--{name.replace('_', '-')} is settled by the model that is tested; leave it out")
    return load(path, device=options["device"])


def _read(model: "Fingerprinter", inputs: list[str], options: dict[str, Any]) -> "Gathered":
    from gpufp.jobs.training import bursts_for

    with progress_bar("reading") as progress:
        return bursts_for(model, inputs, progress=progress, **options)


def _labels_for(trained: "Fingerprinter | None", bursts: "Gathered") -> Any:
    """Labels from files are text, and a model that was trained on arrays may name its emitters by number."""
    if trained and trained.classes_.dtype.kind in "iuf" and all(x.removeprefix("-").isdecimal() for x in bursts.labels):
        return bursts.labels.astype(int)
    return bursts.labels


def _check_apart(learned: "Gathered", tested: "Gathered") -> None:
    def recordings(bursts: "Gathered") -> dict[Any, str]:
        used = set(bursts.files.tolist())
        return {(each.path.resolve(), each.member): each.name for each in bursts.sources if each.name in used}

    seen = recordings(learned)
    if twice := next((name for key, name in recordings(tested).items() if key in seen), None):
        raise FileError(twice, "is both an input and in --test, which would flatter the model. Keep the two apart")


def _with_split_of(result: "Evaluation", learned: "Gathered", tested: "Gathered") -> "Evaluation":
    statement = f"Trained on {counted(len(learned.labels), 'burst')} of the inputs, and tested on other files."
    if shared_groups := sorted(set(learned.groups.tolist()) & set(tested.groups.tolist())):
        statement += (
            f" The split is leaky: both have bursts of {counted(len(shared_groups), 'recording')}, such as "
            f"{shared_groups[0]}. Expect less on a new one."
        )
    return replace(result, statement=statement, leaky=bool(shared_groups))


def _print(result: "Evaluation", as_json: bool, facts: dict[str, Any]) -> None:
    from gpufp.recognition.results import Rate

    if sys.stdout.isatty() and not as_json:
        print(printable(str(result)))
        return
    say(result.statement + ("" if result.above_chance else " The accuracy is no better than chance."))
    if as_json:
        print_json(facts | {name: value for name, value in result.to_dict().items() if name != "predictions"})
        return
    rows = [_row("accuracy", "", Rate(result.accuracy, *result.interval, result.bursts))]
    rows.append(["chance", "", f"{result.chance:.4f}", "", "", ""])
    rows += [_row("emitter", name, rate) for name, rate in zip(result.classes, result.by_emitter, strict=True) if rate]
    rows += [_row("snr_db", f"{snr:g}", rate) for snr, rate in result.by_snr.items()]
    if result.strangers_called_unknown:
        rows.append(_row("strangers_caught", "", result.strangers_called_unknown))
    print_table(("measure", "of", "share", "low", "high", "bursts"), rows)


def _row(measure: str, of: object, rate: "Rate") -> list[object]:
    return [measure, of, *(f"{share:.4f}" for share in (rate.value, rate.low, rate.high)), rate.bursts]
