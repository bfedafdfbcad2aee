"""Finds the recording that each name in a labels file means."""

# Paths stay strings here, because pathlib would take most of the time for 100,000 files.
# ruff: noqa: PTH118

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from gpufp.captures.labels import LabelRow, read_labels
from gpufp.captures.numpy_files import npy_variable
from gpufp.captures.opening import open_capture
from gpufp.captures.problems import listed, parsing, shown, warn
from gpufp.captures.variables import label_texts
from gpufp.errors import FileError

Parts = tuple[str, ...]


def _parts(path: str) -> Parts:
    """A path from any system, as its names. The two files of a SigMF pair are one."""
    path = unicodedata.normalize("NFC", path).replace("\\", "/").replace(".sigmf-data", ".sigmf-meta")
    return tuple(posixpath.normpath(path).split("/"))


def _in_any_case(parts: Parts) -> Parts:
    return tuple(part.casefold() for part in parts)


def _without_extension(parts: Parts) -> Parts:
    return (*parts[:-1], posixpath.splitext(parts[-1])[0])


class _Index:
    """Recordings by every ending of their paths, under one way of spelling them."""

    def __init__(self, paths: Sequence[Sequence[Parts]], spell: Callable[[Parts], Parts]) -> None:
        self.paths, self.spell = paths, spell
        self.by_length: dict[int, dict[Parts, list[int]]] = {}

    def ending_in(self, parts: Parts) -> list[int]:
        if len(parts) not in self.by_length:
            endings = self.by_length[len(parts)] = defaultdict(list)
            for place, spellings in enumerate(self.paths):
                for ending in {self.spell(path[-len(parts) :]) for path in spellings if len(path) >= len(parts)}:
                    endings[ending].append(place)
        return self.by_length[len(parts)].get(parts, [])


class _Matcher:
    def __init__(self, labels_file: Path, recordings: Sequence[tuple[str, str | None]]) -> None:
        self.labels_file, self.recordings = labels_file, recordings
        self.folders = str(labels_file.parent), str(Path.cwd())
        paths = [self._spellings(*recording) for recording in recordings]
        self.deepest = max(len(path) for spellings in paths for path in spellings)
        self.exact = _Index(paths, tuple)
        self.stems = _Index(paths, _without_extension)
        self.any_case = _Index(paths, _in_any_case)

    def _spellings(self, written: str, member: str | None) -> list[Parts]:
        path = os.path.join(self.folders[1], written)
        if member is None:
            return [_parts(path)]
        return [_parts(path), _parts(f"{path}#{member}"), _parts(f"{path}/{member}.sigmf-meta")]

    def _places(self, name: str) -> list[str]:
        return [os.path.join(folder, name.replace("\\", "/")) for folder in self.folders]

    def by_path(self, name: str) -> list[int]:
        """The recordings at this path from the labels file's folder, or else from the working folder."""
        for place in self._places(name):
            if found := self.exact.ending_in(_parts(place)[-self.deepest - 1 :]):
                return found
        return []

    def exists(self, name: str) -> bool:
        return any(map(os.path.isfile, self._places(name)))

    def by_name(self, name: str) -> list[int]:
        """The recordings whose paths end in this name."""
        parts = _parts(name)[-self.deepest :]
        is_absolute = not parts[0] or parts[0].endswith(":") or len(parts) == self.deepest
        # The data set may have moved. One folder must still agree, since the file's name could be another emitter's.
        for first in range(max(len(parts) - 1, 1) if is_absolute else 1):
            if found := self._by_ending(name, parts[first:]):
                return found
        return []

    def _by_ending(self, name: str, parts: Parts) -> list[int]:
        found = (
            self.exact.ending_in(parts) or self.stems.ending_in(parts) or self.any_case.ending_in(_in_any_case(parts))
        )
        files = dict.fromkeys(self.recordings[place][0] for place in found)
        if len(files) > 1:
            raise FileError(self.labels_file, f"{shown(name)} could mean any of {listed(files)}. Add its folder")
        return found


def match_labels(labels_file: Path, recordings: Sequence[tuple[str, str | None]]) -> list[tuple[LabelRow, ...]]:
    """The rows for each recording, which is a path and, in an archive, a member's name."""
    if labels_file.suffix == ".npy":
        return [_rows_of_vector(labels_file, recordings)]
    named_rows = read_labels(labels_file)
    matcher = _Matcher(labels_file, recordings)
    matched: list[dict[LabelRow, None]] = [{} for _ in recordings]
    missing = []
    by_path = {name: matcher.by_path(name) for name in named_rows}
    is_in_place = any(by_path.values())
    for name, rows in named_rows.items():
        places = by_path[name]
        # A row for a file that is there but was not asked for labels no namesake, unless the inputs are all copies.
        if not places and not (is_in_place and matcher.exists(name)):
            places = matcher.by_name(name)
            missing += [] if places or matcher.exists(name) else [name]
        for place in places:
            matched[place] |= dict.fromkeys(rows)
    if not any(matched):
        raise FileError(
            labels_file,
            f"none of its {len(named_rows):,} files (such as {shown(next(iter(named_rows)))}) is among the "
            f"{len(recordings):,} inputs (such as {shown(recordings[0][0])}). Write paths from its own folder",
        )
    if missing:
        warn(labels_file, f"{len(missing):,} of its {len(named_rows):,} files were not found: {listed(missing)}")
    for (written, _), unique in zip(recordings, matched, strict=True):
        _check_agreement(labels_file, written, unique)
    return [tuple(sorted(unique, key=lambda row: row.start or 0)) for unique in matched]


def _rows_of_vector(labels_file: Path, recordings: Sequence[tuple[str, str | None]]) -> tuple[LabelRow, ...]:
    if len(recordings) > 1:
        raise FileError(
            labels_file, f"labels the rows of one array, but there are {len(recordings):,} inputs. Name one"
        )
    pieces = open_capture(recordings[0][0]).pieces
    with parsing(labels_file, "NumPy file"):
        labels = label_texts(labels_file, npy_variable(labels_file, labels_file.stem))
    if len(labels) != len(pieces):
        raise FileError(labels_file, f"has {len(labels):,} labels for {len(pieces):,} rows. Save a label for each row")
    pairs = zip(labels, pieces, strict=True)
    return tuple(LabelRow(label, piece.start, piece.stop - piece.start) for label, piece in pairs if label)


def _check_agreement(labels_file: Path, written: str, rows: dict[LabelRow, None]) -> None:
    labels: dict[tuple[float | None, ...], str] = {}
    for row in rows:
        other = labels.setdefault((row.start, row.length, row.frequency), row.label)
        if other != row.label:
            where = written if row.start is None else f"{written} at sample {row.start:,}"
            raise FileError(labels_file, f"calls {where} both {shown(other)} and {shown(row.label)}. Keep one")
