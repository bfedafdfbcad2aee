"""`evaluate_files`: accuracy on recordings that training never saw."""

from dataclasses import dataclass, replace
from typing import Any

from gpufp.dataset import Dataset, Inputs, Progress
from gpufp.dataset.recordings import digests
from gpufp.dataset.sources import each_input
from gpufp.errors import FileError, UsageError
from gpufp.jobs.gathering import Gathered, cutting_for
from gpufp.jobs.training import bursts_for, fitted, labels_for, settled_model, sorted_for_training
from gpufp.recognition.evaluation import evaluate
from gpufp.recognition.fingerprinter import Fingerprinter
from gpufp.recognition.results import Evaluation
from gpufp.tables.saved import is_table

FOLDS = 5


@dataclass(frozen=True)
class Evaluated:
    evaluation: Evaluation
    model: Fingerprinter | None
    """The one that was tested. None after cross-validation, which trains one for each fold."""
    bursts: Gathered
    """Those that were tested, with the failures among all the inputs."""


def evaluate_files(
    inputs: Inputs,
    *,
    test: Inputs = None,
    test_labels: Any = None,
    model: Any = None,
    folds: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluated:
    """Cross-validate on labelled files, captures or arrays; or train on them and `test` on others; or test a `model`.

    `model` is a trained Fingerprinter or its file. `progress` counts folds. `options` are those of `train`.

    >>> print(evaluate_files("monday/", test="friday/").evaluation)  # doctest: +SKIP
    """
    if sum(given is not None for given in (test, model, folds)) > 1 or (test_labels is not None and test is None):
        raise UsageError("--test, --model and --folds each choose the split, so give one; --test-labels needs --test")
    names, tested_names = each_input(inputs), [] if test is None else each_input(test)
    if table := next((name for name in names + tested_names if isinstance(name, str) and is_table(name)), None):
        raise FileError(table, "is a table, but evaluation adds noise to the bursts themselves. Give the captures")
    given, asked = sorted_for_training("evaluate_files", options)
    judged = Fingerprinter(**given) if model is None else settled_model(model, given, asked)
    dataset = Dataset.open(names, asked, None if model is None else cutting_for(judged))
    learned = tested = bursts_for(judged, dataset, asked, learns=model is None)
    if test is not None:
        asked = replace(asked, labels=asked.labels if test_labels is None else test_labels, segment=None, decimate=None)
        tested = bursts_for(judged, Dataset.open(tested_names, asked, learned.cutting), asked, learns=False)
        tested = replace(tested, failures=learned.failures + tested.failures)
        _check_apart(learned, tested)
        fitted(judged, learned)
    is_trained = hasattr(judged, "classes_")
    labelled = tested.x, labels_for(judged, tested.labels) if is_trained else tested.labels, tested.groups
    result = evaluate(*labelled, reception=tested.reception, model=judged, folds=folds or FOLDS, progress=progress)
    return Evaluated(
        result if test is None else _with_split(result, learned, tested), judged if is_trained else None, tested
    )


def _check_apart(learned: Gathered, tested: Gathered) -> None:
    seen = dict(zip(digests(learned), learned.files.tolist(), strict=True))
    for digest, name in zip(digests(tested), tested.files.tolist(), strict=True):
        if digest and digest in seen:
            twice = f"is both an input and in --test, as {seen[digest]} has the same bursts"
            raise FileError(name, f"{twice}, which would flatter the model. Keep the two apart")


def _with_split(result: Evaluation, learned: Gathered, tested: Gathered) -> Evaluation:
    statement = f"Trained on {len(learned.labels):,} bursts of the inputs, and tested on other files."
    if shared := sorted(set(learned.groups.tolist()) & set(tested.groups.tolist())):
        recordings = f"{len(shared):,} recording{'s' * (len(shared) > 1)}"
        statement += f" The split is leaky: both have bursts of {recordings}, such as {shared[0]}."
        statement += " Expect less on a new one."
    return replace(result, statement=statement, leaky=bool(shared))
