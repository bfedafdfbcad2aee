"""Trains a model on saved tables of features."""

import warnings
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpufp.dataset import (
    Cutting,
    Kind,
    PathName,
)
from gpufp.dataset.label_matching import match_labels
from gpufp.errors import FileError, GpufpWarning
from gpufp.features.feature_set import parse_ignore
from gpufp.recognition.fingerprinter import Fingerprinter
from gpufp.recognition.reception import Reception
from gpufp.tables.saved import SavedTable, check_comparable, open_table
from gpufp.transforms.steady_state import Settings


def _relabelled(table: pa.Table, labels_file: Path) -> tuple[np.ndarray, np.ndarray]:
    """A label is for a whole file, or for the rows whose middles lie in its span and band."""
    files, file_of_row = np.unique(table["file"].to_numpy(), return_inverse=True)
    middles = table["start"].to_numpy() + table["length"].to_numpy() // 2
    labels, groups = np.full(len(table), None), table["group"].to_numpy().copy()
    frequencies = table["frequency"].to_numpy()
    in_archives = [name.partition(".sigmf#") for name in files]
    recordings = [(name + archive[:-1], member or None) for name, archive, member in in_archives]
    by_file = np.split(np.argsort(file_of_row, kind="stable"), np.cumsum(np.bincount(file_of_row))[:-1])
    for rows, marks in zip(by_file, match_labels(labels_file, recordings), strict=True):
        for mark in sorted(marks, key=lambda mark: mark.start is not None):
            after = middles[rows] - (mark.start or 0)
            is_elsewhere = np.abs(frequencies[rows] - (mark.frequency or np.nan)) > (mark.bandwidth or np.inf) / 2
            inside = rows[(after >= 0) & (after < (mark.length or np.inf)) & ~is_elsewhere]
            labels[inside], groups[inside] = mark.label, mark.group or groups[inside]
    return labels, groups


def _check_trainable(table: SavedTable, model: Fingerprinter, given: dict[str, Any]) -> None:
    request = table.manifest.request
    if request["command"] != "extract":
        raise FileError(table.path, "holds verdicts, not features. Give a table from gpufp extract, or captures")
    if "model" in request:
        raise FileError(table.path, "holds a model's own features, which another cannot learn from. Give the captures")
    wanted = given | ({"ignore": parse_ignore(model.ignore)} if model.ignore else {})
    for name, value in wanted.items():
        is_own = name in model.get_params() and (name == "features" or name not in request)
        if not is_own and (stored := request.get(name)) != value:
            raise FileError(table.path, f"has {name} {stored}, not {value}. Extract again, or train on captures")


def _one_kind(saved: SavedTable, rows: pa.Table) -> tuple[Kind, np.ndarray]:
    """How the rows were cut, as one kind, and which of them were cut so."""
    cutting = Cutting.from_dict(saved.manifest.cutting)
    if cutting.kinds and cutting.kinds[0].channels is not None:
        return cutting.kinds[0], np.ones(len(rows), bool)
    kinds = (*cutting.kinds, cutting.plain)
    numbers = rows["kind"].fill_null(-1).to_numpy()
    decimations = np.array([kind.decimation for kind in kinds])[numbers]
    is_usual = decimations == np.bincount(decimations).argmax()
    if is_usual.mean() < 0.9:
        raise FileError(saved.path, "holds bursts that were decimated differently. Train on the captures")
    used = [kinds[number] for number in np.unique(numbers[is_usual])]
    if used[0].decimation > 1 and used[0].typical:
        if not used[0].sample_rate:
            raise FileError(saved.path, "has no rate, so its carriers are lost. Extract again with --sample-rate")
        lows, highs = zip(*(kind.band for kind in used), strict=True)
        typical = tuple(point for kind in used for point in kind.typical)
        return replace(used[0], band=(min(lows), max(highs)), typical=typical), is_usual
    rate, centre = (min(some, default=None) for some in saved.manifest.tunings)
    return replace(cutting.plain, decimation=used[0].decimation, sample_rate=rate, center_frequency=centre), is_usual


def fit_on_tables(
    model: Fingerprinter, paths: Sequence[PathName], labels_file: PathName | None, given: dict[str, Any]
) -> None:
    tables = [open_table(path) for path in paths]
    for saved in tables:
        _check_trainable(saved, model, given)
    check_comparable(tables)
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
    kind, is_usual = _one_kind(tables[0], table.filter(has_label))
    if not is_usual.all():
        warnings.warn(f"{np.sum(~is_usual):,} rows are of another kind and are left out", GpufpWarning, stacklevel=3)
    rows, request, names = np.flatnonzero(has_label)[is_usual], manifest.request, manifest.columns
    if lost := sorted(set(labels[has_label]) - set(labels[rows])):
        raise FileError(paths[0], f"holds {lost[0]} only as another kind of burst. Train on the captures")
    reception = None
    if kind.sample_rate and kind.channels is None:
        # A narrow burst was mixed down by its own frequency.
        zero = table["frequency"].to_numpy()[rows] if kind.typical else kind.center_frequency or 0
        reception = Reception(frequency=zero, sample_rate=kind.sample_rate / kind.decimation)
    values = np.stack([table[name].to_numpy()[rows] for name in names], 1)
    model.set_params(ignore=tuple(request["ignore"]), **{field.name: request[field.name] for field in fields(Settings)})
    model.fit_features(values, names, labels[rows].astype(str), groups[rows].astype(str), reception=reception)
    cutting = replace(Cutting.from_dict(manifest.cutting), kinds=(kind,), converts=True)
    model.acquisition_ = {"cutting": cutting.to_dict()}
