"""`train`: a model from labelled captures, or from saved tables of their features."""

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpufp.dataset.inputs import Failure, PathName, Progress, check_not_an_input, files_of, stamp_of
from gpufp.dataset.label_matching import match_labels
from gpufp.dataset.sources import find_sources
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.features.feature_set import parse_ignore
from gpufp.jobs.gathering import Gathered, read_bursts
from gpufp.jobs.streaming import cutting_of
from gpufp.recognition.fingerprinter import Fingerprinter, load
from gpufp.tables.manifest import manifest_path
from gpufp.tables.saved import SavedTable, is_table, open_table
from gpufp.transforms.steady_state import Settings


@dataclass(frozen=True)
class Trained:
    model: Fingerprinter
    failures: list[Failure]
    """Inputs that could not be read, and so were left out."""
    bursts: Gathered | None
    """None if no capture was read."""
    already_finished: bool = False


def take_model(options: dict[str, Any]) -> Fingerprinter:
    """An unfitted model from those of `options` that are its own, which are removed."""
    given = {name: options.pop(name, None) for name in Fingerprinter().get_params()}
    return Fingerprinter(**{name: value for name, value in given.items() if value is not None})


def bursts_for(model: Fingerprinter, inputs: Iterable[PathName], **options: Any) -> Gathered:
    """The labelled bursts, cut to suit the model's method."""
    transients = model.method == "transient" or "transient" in model.features
    return read_bursts(inputs, most=model.max_bursts, transients=transients, device=model.device, **options)


def _job_digest(names: list[PathName], given: dict[str, Any], add_to: PathName | None) -> str:
    """The same for the same options on unchanged inputs."""
    files, labels = [manifest_path(Path(name)) for name in names if is_table(name)], []
    if not files:
        sources = find_sources(names, labels=given.get("labels"))
        files, labels = files_of(sources), [source.folder_label for source in sources]
    files += [Path(name) for name in (add_to, given.get("labels")) if name]
    stamps = [(os.fspath(file.absolute()), stamp_of([file])) for file in files if file.exists()]
    options = sorted((name, str(value)) for name, value in given.items() if name != "device")
    return sha256(repr((options, stamps, labels)).encode()).hexdigest()


def _finished(path: Path, job: str, device: str) -> Fingerprinter:
    """The model at `path`, if this very job made it."""
    with suppress(FileError):
        if (model := load(path, device=device)).acquisition_.get("job") == job:
            return model
    raise FileError(path, "already exists, and is not from this job. Name another output, or give --overwrite")


def _relabelled(table: pa.Table, labels_file: Path) -> tuple[np.ndarray, np.ndarray]:
    """A label is for a whole file, or for the rows whose middles lie in its span."""
    files, file_of_row = np.unique(table["file"].to_numpy(), return_inverse=True)
    middles = table["start"].to_numpy() + table["length"].to_numpy() // 2
    labels, groups = np.full(len(table), None), table["group"].to_numpy().copy()
    in_archives = [name.partition(".sigmf#") for name in files]
    recordings = [(name + archive[:-1], member or None) for name, archive, member in in_archives]
    by_file = np.split(np.argsort(file_of_row, kind="stable"), np.cumsum(np.bincount(file_of_row))[:-1])
    for rows, marks in zip(by_file, match_labels(labels_file, recordings), strict=True):
        for label, start, length, group, *_ in sorted(marks, key=lambda mark: mark.start is not None):
            after = middles[rows] - (start or 0)
            inside = rows[(after >= 0) & (after < (length or np.inf))]
            labels[inside], groups[inside] = label, group or groups[inside]
    return labels, groups


def _check_trainable(table: SavedTable, first: SavedTable, model: Fingerprinter, given: dict[str, Any]) -> None:
    request = table.manifest["request"]
    if request["command"] != "extract":
        raise FileError(table.path, "holds verdicts, not features. Give a table from gpufp extract, or captures")
    if table.manifest["mixed_tunings"]:
        raise FileError(table.path, "mixes rates or centre frequencies. Train on the captures, which converts them")
    shaping = [*(field.name for field in fields(Settings)), "features", "ignore"]
    if table.manifest["cutting"] != first.manifest["cutting"] or any(
        request[name] != first.manifest["request"][name] for name in shaping
    ):
        raise FileError(table.path, f"was cut or computed unlike {first.path}. Extract them as one table")
    wanted = given | ({"ignore": parse_ignore(model.ignore)} if model.ignore else {})
    for name, value in wanted.items():
        if name in request and name != "features" and request[name] != value:
            raise FileError(table.path, f"has {name} {request[name]}, not {value}. Extract again, or train on captures")


def _fit_on_tables(
    model: Fingerprinter, paths: Sequence[PathName], labels_file: PathName | None, given: dict[str, Any]
) -> None:
    tables = [open_table(path) for path in paths]
    for saved in tables:
        _check_trainable(saved, tables[0], model, given)
    manifest, table = tables[0].manifest, pa.concat_tables(saved.read() for saved in tables)
    if labels_file:
        labels, groups = _relabelled(table, Path(labels_file).absolute())
    else:
        labels, groups = table["label"].to_numpy(), table["group"].to_numpy()
    has_label = np.array([label is not None for label in labels], bool)
    if not has_label.any():
        raise FileError(paths[0], f"has labels for 0 of its {len(table):,} rows. Give --labels FILE.csv")
    if not has_label.all():
        problem = f"{np.sum(~has_label):,} of {len(table):,} rows have no label and are left out"
        warnings.warn(problem, GpufpWarning, stacklevel=3)
    request, names = manifest["request"], manifest["columns"]
    values = np.stack([table[name].to_numpy()[has_label] for name in names], 1)
    model.set_params(ignore=tuple(request["ignore"]), **{field.name: request[field.name] for field in fields(Settings)})
    model.fit_features(values, names, labels[has_label].astype(str), groups[has_label].astype(str))
    model.acquisition_ = {"cutting": manifest["cutting"]}


def train(
    inputs: PathName | Iterable[PathName],
    output: PathName,
    *,
    add_to: PathName | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Trained:
    """Train on labelled captures, or on tables from `extract`, and save the model as `output`.

    With `add_to`, the emitters join that saved model, and its old captures are not needed. `options` are those of
    `Fingerprinter`, and the cutting and reading options of `extract`.

    >>> train("radios/", "site.gpufp").model.classes_  # doctest: +SKIP
    array(['radio-1', 'radio-2'], dtype='<U7')
    """
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    model, bursts, job = take_model(options), None, _job_digest(names, given, add_to)
    if Path(output).is_dir():
        raise FileError(output, "is a folder. Name a file for the model, such as site.gpufp")
    if Path(output).exists() and not overwrite:
        return Trained(_finished(Path(output), job, model.device), [], None, already_finished=True)
    tables = [name for name in names if is_table(name)]
    if tables and (add_to or len(tables) < len(names)):
        raise FileError(tables[0], "is a table, which trains a model only by itself or with other tables")
    if tables:
        check_not_an_input(Path(output), [], *map(Path, tables))
        _fit_on_tables(model, tables, options.get("labels"), given)
    elif add_to:
        if shaping := sorted(given.keys() & {*model.get_params(), "cut", "segment", "decimate"} - {"device"}):
            raise UsageError(f"{shaping[0]} is settled by the model that is added to; leave it out")
        model = load(add_to, device=model.device)
        bursts = bursts_for(model, names, like=cutting_of(model, add_to), progress=progress, **options)
        check_not_an_input(Path(output), bursts.sources)
        labels = bursts.labels if model.classes_.dtype.kind in "UO" else _as_numbers(bursts.labels, add_to)
        model.add_emitter(bursts.x, labels, bursts.groups)
    else:
        bursts = bursts_for(model, names, progress=progress, **options)
        check_not_an_input(Path(output), bursts.sources)
        model.fit(bursts.x, bursts.labels, bursts.groups).acquisition_ = {"cutting": bursts.cutting.to_dict()}
    failures = bursts.failures if bursts else []
    model.acquisition_["job"] = None if failures else job
    model.save(output)
    return Trained(model, failures, bursts)


def _as_numbers(labels: np.ndarray, model: PathName) -> np.ndarray:
    try:
        return labels.astype(int)
    except ValueError:
        raise FileError(model, f"names its emitters by number, unlike {labels[0]}. Label the new ones so too") from None
