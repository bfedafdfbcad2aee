"""Expands files, folders and patterns into the recordings that they hold, each with its labels."""

# Paths stay strings here, because pathlib would take most of the time for 100,000 files.
# ruff: noqa: PTH100, PTH109, PTH111, PTH112, PTH118, PTH119, PTH120, PTH206, PTH207

import glob
import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpufp.captures import sigmf, sigmf_sets
from gpufp.captures.capture import Capture
from gpufp.captures.halves import in_phase_names
from gpufp.captures.labels import LabelRow, has_labels_header
from gpufp.captures.opening import open_with, printable
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import read_head
from gpufp.captures.problems import read_error
from gpufp.captures.raw import extension
from gpufp.captures.sidecars import described_by
from gpufp.captures.sigmf_metadata import load_json
from gpufp.captures.sigmf_writing import annotated_name
from gpufp.dataset.arrays import IN_MEMORY, capture_of, reopened
from gpufp.dataset.label_matching import match_labels
from gpufp.dataset.strays import is_stray, is_stray_folder
from gpufp.errors import FileError, GpufpNotice, UsageError

PathName = str | os.PathLike[str]
Inputs: TypeAlias = Any
"""A path, a pattern, a `Capture` or an array of samples; or several of them."""
_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True, slots=True)
class Source:
    """A recording that has been found but not opened. It is plain data, so it can be sent to a worker."""

    name: str
    """The path as the user would write it, then `#` and the recording's name if it is in an archive."""
    path: Path
    """Absolute."""
    folder_label: str | None = None
    labels: tuple[LabelRow, ...] = ()
    labels_file: Path | None = None
    """The labels file that was searched for this recording, even if it has no rows for it."""
    member: str | None = None
    capture: Capture | None = None
    """Set for one that was handed over open, or as an array."""

    def open(self, options: ReadOptions = _NO_OPTIONS) -> Capture:
        if self.capture is not None:
            return reopened(self.capture, options)
        return open_with(self.path, replace(options, variable=self.member) if self.member else options, self.name)


class _Found(NamedTuple):
    written: str
    """The path from the working folder."""
    real: str
    """The same for every way to reach the file through linked folders."""
    label: str | None = None
    is_loose: bool = False
    """Named by itself, or in a folder that has no folders of captures."""
    is_named: bool = False
    labels_file: Path | None = None
    member: str | None = None
    capture: Capture | None = None


class NoCapturesError(FileError):
    """A folder that is followed may be empty for now."""


def source_of(capture: Capture) -> Source:
    return Source(capture.name, capture.path, capture=capture)


def each_input(inputs: Inputs) -> list[Any]:
    """Paths as text, and the rest as captures."""
    is_array = hasattr(inputs, "dtype") and getattr(inputs.dtype, "kind", "f") not in "OU"
    is_one = is_array or isinstance(inputs, str | os.PathLike | Capture)
    if not is_one and not isinstance(inputs, Iterable):
        raise UsageError(f"inputs is a {type(inputs).__name__}; give paths, captures or arrays")
    given = [inputs] if is_one else list(inputs)
    for number, each in enumerate(given):
        if isinstance(each, str | os.PathLike):
            given[number] = os.fspath(each)
        elif not isinstance(each, Capture):
            given[number] = capture_of(each, "array" + f" {number}" * (len(given) > 1))
    return given


def find_sources(inputs: Inputs, *, labels: Any = None, options: ReadOptions = _NO_OPTIONS) -> list[Source]:
    """The recordings in these files, folders and patterns: each once, in the order of the inputs and then by name.

    `labels` names a labels file. Without it, a `labels.csv` at the top of an input folder is used; False stops that.
    It can also be a label for each of the inputs, or for each row of one matrix.

    >>> [source.folder_label for source in find_sources("radios")]  # doctest: +SKIP
    ['radio-1', 'radio-1', 'radio-2']
    """
    names = each_input(inputs)
    if not names:
        raise UsageError("there are no inputs; name a capture, a folder or a pattern")
    if not isinstance(labels, str | os.PathLike | None) and labels is not False:
        return _with_labels(names, labels)
    finder = _Finder(look_for_labels=labels is None)
    unique: dict[tuple[str, str | None], _Found] = {}
    for name in names:
        if isinstance(name, Capture):
            is_file = name.format != IN_MEMORY
            unique[name.name, str(id(name))] = _Found(name.name, name.name, is_loose=is_file, capture=name)
            continue
        for item in finder.expand(name):
            for recording in _recordings(item):
                unique.setdefault((recording.real, recording.member), recording)
    found = _as_channels(_without_companions(_without_datasets(list(unique.values()))))
    found = _without_second_halves(found, options)
    if not found:
        raise NoCapturesError(names[0], "holds no captures. Name a capture, a folder of them or a pattern")
    if isinstance(labels, str | os.PathLike):
        given = Path(labels).absolute()
        found = [item._replace(labels_file=given) for item in found]
    return _sources(found, announce=labels is None)


def _with_labels(names: list[Any], given: Any) -> list[Source]:
    labels = [None if label is None else str(label) for label in np.ravel(given).tolist()]
    found = [find_sources([name], labels=False) for name in names]
    if len(labels) == len(names):
        whole = [(LabelRow(label),) if label else () for label in labels]
        return [
            replace(each, folder_label=None, labels=rows)
            for some, rows in zip(found, whole, strict=True)
            for each in some
        ]
    pieces = found[0][0].open().pieces
    if len(found) > 1 or len(found[0]) > 1 or len(labels) != len(pieces):
        raise UsageError(f"there are {len(labels):,} labels; give one for each input, or for each row of one matrix")
    rows = (
        LabelRow(label, start, stop - start) for label, (start, stop, _) in zip(labels, pieces, strict=True) if label
    )
    return [replace(found[0][0], folder_label=None, labels=tuple(rows))]


class _Finder:
    def __init__(self, look_for_labels: bool) -> None:
        self.look_for_labels = look_for_labels
        self.real_folders: dict[str, str] = {}

    def expand(self, name: str) -> list[_Found]:
        if os.path.isdir(name):
            return self._folder(name)
        if os.path.lexists(name):
            if extension(os.path.basename(name)) in ("csv", "tsv", "txt", "md", "") and _is_companion(name):
                return []
            return [_Found(name, self._real(name), is_loose=True, is_named=True)]
        expanded = os.path.expanduser(name)
        matches = sorted(matching(expanded))
        if not matches:
            raise FileError(
                name, "matches no file. Check the pattern" if glob.has_magic(name) else "does not exist. Check the path"
            )
        return list(self._matches(expanded, matches))

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        if folder not in self.real_folders:
            self.real_folders[folder] = os.path.realpath(folder)
        return os.path.join(self.real_folders[folder], name)

    def _matches(self, pattern: str, matches: list[str]) -> Iterator[_Found]:
        """The part of a pattern before its first wildcard stands for the input folder."""
        depth = len(list(takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts)))
        for match in matches:
            if os.path.isdir(match):
                # A closing ** also matches every file below, one by one.
                yield from () if pattern.endswith("**") else self._folder(match)
            elif not is_stray(match, os.path.basename(match)):
                below = Path(match).parts[depth:-1]
                yield _Found(match, self._real(match), below[0] if below else None, is_loose=not below)

    def _folder(self, folder: str) -> list[_Found]:
        labels_file = _labels_in(folder) if self.look_for_labels else None
        found: list[_Found] = []
        seen: set[str] = set()
        pending: list[tuple[str, str | None]] = [(folder, None)]
        while pending:
            current, label = pending.pop()
            real = os.path.realpath(current)
            if real in seen:
                continue
            seen.add(real)
            if current != folder and not os.access(current, os.R_OK | os.X_OK):
                found.append(_Found(current, real, label, labels_file=labels_file))  # It fails alone, when opened.
                continue
            files, folders = _listing(current)
            written = "" if current == "." else os.path.join(current, "")
            real = os.path.join(real, "")
            found += [_Found(written + name, real + name, label, False, False, labels_file) for name in files]
            pending += [(written + name, label or name) for name in reversed(folders)]
        if not any(item.label for item in found):
            return [item._replace(is_loose=True) for item in found]
        return found


def matching(pattern: str) -> Iterator[str]:
    """As a recursive `glob`, but that follows a loop of links some forty times, and a second one for ever."""
    parts = pattern.split(os.sep)
    if "**" not in parts:
        yield from glob.iglob(pattern)
        return
    place = parts.index("**")
    above, below = os.sep.join([*parts[:place], ""]), os.sep.join(parts[place + 1 :]) or "*"
    pending, seen = deque(sorted(glob.glob(above)) if above else [""]), set()
    while pending:
        folder = pending.popleft()
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            yield from matching(glob.escape(folder) + below)
            pending += sorted(glob.glob(glob.escape(folder) + "*" + os.sep))


def _listing(folder: str) -> tuple[list[str], list[str]]:
    files, folders = [], []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                # Unlike the entry's own test, this one takes a loop of links for a file, which then fails alone.
                if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
                    folders += [] if is_stray_folder(entry.name) else [entry.name]
                elif (entry.is_symlink() or entry.is_file()) and not is_stray(entry.path, entry.name):
                    files.append(entry.name)
    except OSError as failure:
        raise read_error(folder, failure) from None
    return sorted(files), sorted(folders)


def _is_companion(path: str) -> bool:
    """Whether a named file is a README, a licence or a labels file, as the shell's `folder/*` brings along."""
    if os.path.basename(path).lower().startswith(("readme", "license", "licence")):
        return True
    with suppress(FileError):
        return has_labels_header(read_head(path).data)
    return False


def _labels_in(folder: str) -> Path | None:
    for name in ("labels.csv", "Labels.csv", "LABELS.CSV"):
        path = Path(folder, name)
        if path.is_file() and has_labels_header(read_head(path).data):
            return path.absolute()
    return None


def _recordings(item: _Found) -> list[_Found]:
    """A file that cannot be listed stays whole: opening it reports why, while the other files go on."""
    if "sigmf" not in item.written[-17:].lower():
        return [item]
    path = Path(item.written)
    kind = extension(path.name)
    with suppress(FileError):
        if kind == "sigmf":
            return [item._replace(member=name) for name in sigmf_sets.archive_recordings(path.absolute())]
        if kind == "sigmf-collection":
            return [_beside(item, meta.name) for meta in sigmf_sets.collection_recordings(path).values()]
        if kind == "sigmf-data" and (meta := sigmf.partner(path, sigmf.META)).exists():
            return [_beside(item, meta.name)]
    return [item]


def _beside(item: _Found, name: str) -> _Found:
    written, real = (os.path.join(os.path.dirname(path), name) for path in (item.written, item.real))
    return item._replace(written=written, real=real)


def _without_datasets(found: list[_Found]) -> list[_Found]:
    """Leave out files that SigMF metadata already stands for, and metadata that says it has no samples."""
    dropped = set()
    for item in found:
        if item.real[-11:].lower() != sigmf.META or sigmf.partner(path := Path(item.real), sigmf.DATA).exists():
            continue
        with suppress(FileError):
            metadata = load_json(path)
            dataset = sigmf.dataset_path(path, metadata)
            if dataset.exists() and dataset != path:
                dropped.add(str(dataset))
            elif metadata.section("global").values.get("core:metadata_only") and not item.is_named:
                dropped.add(item.real)
    return [item for item in found if item.real not in dropped]


def _without_companions(found: list[_Found]) -> list[_Found]:
    """Leave out what only describes another input: a header or a note beside it, or our annotations of it."""
    reals = {item.real for item in found}
    annotated = {item.real: annotated_name(item.real) for item in found if item.real.endswith(sigmf.META)}
    others = {os.path.basename(item.written) for item in found if not annotated.get(item.real)}

    def is_companion(item: _Found) -> bool:
        if name := annotated.get(item.real):
            return os.path.basename(name.partition("#")[0]) in others or bool(others and not item.is_named)
        return not reals.isdisjoint(described_by(item.real))

    return [item for item in found if not is_companion(item)]


def _without_second_halves(found: list[_Found], options: ReadOptions) -> list[_Found]:
    """Leave out a file of Q that is read with the file of I."""
    reals = {item.real for item in found}

    def is_second(item: _Found) -> bool:
        if item.capture is None and not reals.isdisjoint(in_phase_names(item.real)):
            with suppress(FileError):
                return "complex" in open_with(Path(item.written), options).origins
        return False

    return [item for item in found if not is_second(item)]


def _as_channels(found: list[_Found]) -> list[_Found]:
    """A Digital RF channel, or a subfolder of one, stands for its files if all of them were found."""
    if not any("rf@" in item.real for item in found):
        return found
    from gpufp.captures import digital_rf

    files = {Path(item.real) for item in found if digital_rf.DATA_FILE.fullmatch(os.path.basename(item.real))}

    @cache
    def count_if_whole(folder: Path) -> int:
        with suppress(FileError):
            listed = digital_rf.data_files(folder)
            return len(listed) * files.issuperset(listed)
        return 0

    def as_channel(item: _Found) -> _Found:
        file = Path(item.real)
        for folder in (digital_rf.channel_folder(file), file.parent) if file in files else ():
            if count_if_whole(folder) > (item.is_named or folder == file.parent):
                upward = [os.pardir] * (folder != file.parent)
                written = os.path.join(os.path.normpath(os.path.join(os.path.dirname(item.written), *upward)), "")
                is_loose = item.is_loose or bool(digital_rf.SUBFOLDER.fullmatch(item.label or ""))
                return _Found(written, str(folder), None if is_loose else item.label, is_loose, False, item.labels_file)
        return item

    return list({(item.real, item.member): item for item in map(as_channel, found)}.values())


def _loose_labels(found: list[_Found]) -> dict[str, str]:
    """Loose files take their folder's name, or that of the nearest level above it which tells them apart."""
    folders = {os.path.dirname(item.written) for item in found if item.is_loose}
    upward = {folder: Path(os.path.abspath(folder)).parts[:0:-1] for folder in folders}
    others = {item.label for item in found if item.label}
    for names in zip(*upward.values(), strict=False):
        if len(others | set(names)) > 1:
            return dict(zip(upward, names, strict=True))
    return {}


def _sources(found: list[_Found], announce: bool) -> list[Source]:
    rows: dict[int, tuple[LabelRow, ...]] = {}
    for labels_file in dict.fromkeys(item.labels_file for item in found if item.labels_file):
        places = [place for place, item in enumerate(found) if item.labels_file == labels_file]
        matched = match_labels(labels_file, [(found[place].written, found[place].member) for place in places])
        rows |= dict(zip(places, matched, strict=True))
        if announce:
            share = f"{sum(map(bool, matched)):,} of the {len(places):,} captures in its folder"
            warnings.warn(f"{labels_file}: labels {share}, and is used", GpufpNotice, stacklevel=3)
    loose = _loose_labels(found)
    working = os.getcwd()
    sources = []
    for place, item in enumerate(found):
        label = loose.get(os.path.dirname(item.written)) if item.is_loose and loose else item.label
        # A file that the labels file leaves out is unlabelled, whatever its folder is called.
        label = printable(label) if label and not item.labels_file else None
        name = printable(item.written) + (f"#{item.member}" if item.member else "")
        path = Path(os.path.join(working, item.written))
        path = path if item.capture is None else item.capture.path
        sources.append(Source(name, path, label, rows.get(place, ()), item.labels_file, item.member, item.capture))
    return sources
