"""`train`: a model from labelled captures, or from saved tables of their features."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from gpufp.dataset import (
    Dataset,
    Failure,
    Inputs,
    Options,
    PathName,
    Progress,
    check_not_an_input,
    sort_options,
)
from gpufp.dataset.inputs import stamp_of
from gpufp.dataset.sources import each_input
from gpufp.device import select_backend
from gpufp.errors import FileError, UsageError
from gpufp.jobs.gathering import Gathered, cutting_for, gather, model_of
from gpufp.jobs.table_training import fit_on_tables
from gpufp.recognition.evaluation import evaluate
from gpufp.recognition.fingerprinter import Fingerprinter, load
from gpufp.recognition.results import Evaluation
from gpufp.tables.manifest_file import manifest_path
from gpufp.tables.saved import is_table

_MOST_LISTED = 5


@dataclass(frozen=True)
class Trained:
    model: Fingerprinter
    failures: list[Failure]
    """Inputs that could not be read, and so were left out."""
    bursts: Gathered | None
    """None if no capture was read."""
    already_finished: bool = False
    evaluation: Evaluation | None = None
    """From training anew in `folds`, if that was asked for."""

    def findings(self) -> list[str]:
        """Sentences on how the bursts were cut, what the model rests on, and which bursts look mislabelled."""
        said = [*cutting_for(self.model).describe(), *self.model.summary().get("findings", ())]
        rows = np.asarray(() if self.already_finished else getattr(self.model, "mislabelled_", ()), int)
        if self.bursts and len(rows):
            bursts, more = self.bursts, len(rows) - _MOST_LISTED
            places = [f"{bursts.files[r]} at {bursts.starts[r]:,} ({bursts.labels[r]})" for r in rows[:_MOST_LISTED]]
            said.append(f"check the labels of: {'; '.join(places)}" + f"; and {more:,} more" * (more > 0))
        return said


def sorted_for_training(function: str, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], Options]:
    """The keywords that were given for a Fingerprinter, and the options of cutting and reading."""
    own = Fingerprinter().get_params()
    given = {
        name: value for name, value in keywords.items() if name in own and value is not None and value is not False
    }
    rest = {name: value for name, value in keywords.items() if name not in own}
    return given, sort_options(function, rest, Options)[0]


def settled_model(model: Any, given: Mapping[str, Any], asked: Options) -> Fingerprinter:
    """A copy of a trained model or its file, which takes no option that would shape it."""
    if shaping := sorted(
        given.keys() - {"device", "max_bursts", "threshold"} | asked.given().keys() & {"segment", "decimate"}
    ):
        raise UsageError(f"--{shaping[0]} is settled by the model; leave it out")
    return deepcopy(model_of(model, given.get("device", "auto"))).set_params(**given)


def bursts_for(model: Fingerprinter, dataset: Dataset, options: Options, **choices: Any) -> Gathered:
    """The labelled bursts, cut to suit the model's method."""
    transients = model.method == "transient" or "transient" in model.features
    return gather(
        dataset, options, select_backend(model.device), most=model.max_bursts, transients=transients, **choices
    )


def fitted(model: Fingerprinter, bursts: Gathered) -> Fingerprinter:
    model.fit(bursts.x, bursts.labels, bursts.groups, reception=bursts.reception)
    model.acquisition_ = {"cutting": bursts.cutting.to_dict()}
    return model


def labels_for(model: Fingerprinter, labels: np.ndarray) -> np.ndarray:
    """Labels from files are text, and a model that was trained on arrays may name its emitters by number."""
    if model.classes_.dtype.kind in "iuf" and all(label.removeprefix("-").isdecimal() for label in labels):
        return labels.astype(int)
    return labels


def _job_digest(dataset: Dataset | None, files: Sequence[Any], given: Mapping[str, Any]) -> str:
    """The same for the same options on unchanged inputs. `files` are the others that the model is made from."""
    inputs = (
        [(str(i.source.path), i.stamp, i.source.folder_label, i.source.labels) for i in dataset.inputs]
        if dataset
        else []
    )
    stamps = [(str(Path(name).absolute()), stamp_of([Path(name)])) for name in files if name and Path(name).exists()]
    options = sorted((name, str(value)) for name, value in given.items() if name != "device")
    return sha256(repr((options, inputs, stamps, dataset and dataset.failures)).encode()).hexdigest()


def _finished(path: Path, job: str, device: str) -> Fingerprinter:
    """The model at `path`, if this very job made it."""
    with suppress(FileError):
        if (model := load(path, device=device)).acquisition_.get("job") == job:
            return model
    raise FileError(path, "already exists, and is not from this job. Name another output, or give --overwrite")


def train(
    inputs: Inputs,
    output: PathName | None = None,
    *,
    add_to: Any = None,
    folds: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Trained:
    """Train on labelled files, captures or arrays, or on tables from `extract`, and save the model as `output`.

    With `add_to`, a model or its file, the emitters join a copy of that model, and its old captures are not needed.
    With `folds`, a new model from captures is also cross-validated. `options` are those of `Fingerprinter`, and the
    cutting and reading options of `extract`.

    >>> train("radios/", "site.gpufp").model.classes_  # doctest: +SKIP
    array(['radio-1', 'radio-2'], dtype='<U7')
    """
    names, (given, asked) = each_input(inputs), sorted_for_training("train", options)
    model = Fingerprinter(**given) if add_to is None else settled_model(add_to, given, asked)
    path = None if output is None else Path(output)
    if path and path.is_dir():
        raise FileError(path, "is a folder. Name a file for the model, such as site.gpufp")
    tables = [Path(name) for name in names if isinstance(name, str) and is_table(name)]
    if tables and (add_to is not None or len(tables) < len(names)):
        raise FileError(tables[0], "is a table, which trains a model only by itself or with other tables")
    dataset = None if tables else Dataset.open(names, asked, None if add_to is None else cutting_for(model))
    # Nothing tells one model in memory from another, so a job that adds to one is never found finished.
    is_repeatable = isinstance(add_to, str | os.PathLike | None)
    files = [*map(manifest_path, tables), asked.labels_file, is_repeatable and add_to]
    job = _job_digest(dataset, files, given | asked.given())

    bursts, is_finished = None, bool(path and path.exists() and not overwrite)
    if path:
        check_not_an_input(path, dataset.sources if dataset else [], *tables)
    if path and is_finished:
        model = _finished(path, job, model.device)
        bursts = bursts_for(model, dataset, asked, progress=progress) if dataset and folds else None
    elif dataset is None:
        if asked.labels and not asked.labels_file:
            raise UsageError("a table takes its labels from a file; give its name")
        fit_on_tables(model, tables, asked.labels_file, given | asked.given())
    elif add_to is None:
        fitted(model, bursts := bursts_for(model, dataset, asked, progress=progress))
    else:
        bursts = bursts_for(model, dataset, asked, progress=progress)
        model.add_emitter(bursts.x, labels_for(model, bursts.labels), bursts.groups, reception=bursts.reception)
        if bursts.cutting.kinds:
            model.acquisition_["cutting"] = replace(cutting_for(model), kinds=bursts.cutting.kinds).to_dict()
    failures = bursts.failures if bursts else []
    if not is_finished:
        model.acquisition_["job"] = job if is_repeatable and not failures else None
        if path:
            model.save(path)
    evaluation = None
    if folds and bursts and add_to is None:
        labelled = bursts.x, bursts.labels, bursts.groups
        evaluation = evaluate(*labelled, reception=bursts.reception, model=clone(model), folds=folds)
    return Trained(model, failures, bursts, is_finished, evaluation)
