"""Writes SigMF metadata: for a new recording, or to mark what was found in a capture of any format."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpufp.captures.capture import Capture
from gpufp.captures.sample_types import parse_type
from gpufp.captures.sigmf import DATA, META
from gpufp.captures.sigmf_metadata import load_json
from gpufp.captures.spans import Pieces
from gpufp.errors import FileError, UsageError
from gpufp.storage import atomic_write

_SIGMF_VERSION = "1.2.0"
_EXTENSION = {"name": "gpufp", "version": "1.0.0", "optional": True}


class Annotation(NamedTuple):
    """A span to write. The edges are in hertz from the centre; each of `extra` becomes a `gpufp:` field."""

    start: int
    length: int
    label: str | None = None
    group: str | None = None
    low: float | None = None
    high: float | None = None
    extra: Mapping[str, Any] | None = None


def write_sigmf_meta(
    path: str | os.PathLike[str],
    *,
    dtype: str,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    annotations: Iterable[tuple[Any, ...]] = (),
    description: str | None = None,
    extra: Mapping[str, Any] | None = None,
) -> Path:
    """Write the metadata of a new recording, named by either of its files or their stem, and give its path.

    `annotations` are `Annotation`s or `Span`s. Each of `extra` becomes a global `gpufp:` field.

    >>> write_sigmf_meta("a.sigmf-data", dtype="cs16", annotations=[Annotation(0, 512, "radio-1")])  # doctest: +SKIP
    PosixPath('a.sigmf-meta')
    """
    meta_path = _meta_path(path)
    header = {"core:datatype": parse_type(dtype).name, "core:sample_rate": sample_rate, "core:description": description}
    _write(meta_path, header | _ours(extra), Pieces(0, centers=(center_frequency,)), annotations)
    return meta_path


def write_annotations(
    capture: Capture, path: str | os.PathLike[str], annotations: Iterable[tuple[Any, ...]], *, overwrite: bool = True
) -> Path:
    """Write annotations of `capture` as metadata with no data set of its own, and give its path.

    Only a file that this function wrote is ever replaced, and only if `overwrite` is set.

    >>> write_annotations(capture, "marks/a", [Annotation(0, 512, extra={"novelty": 0.2})])  # doctest: +SKIP
    PosixPath('marks/a.sigmf-meta')
    """
    meta_path = _meta_path(path)
    if os.path.lexists(meta_path) and not (overwrite and _holds_our_annotations(meta_path)):
        raise FileError(meta_path, "already exists, and annotations never replace it. Write them to another folder")
    if meta_path.with_suffix(DATA).exists() and not meta_path.exists():
        raise FileError(meta_path, "would pass for the metadata of the data beside it. Write it to another folder")
    header = {
        "core:datatype": capture.sample_type.name,
        "core:sample_rate": capture.sample_rate,
        "core:num_channels": capture.channels if capture.format.startswith("sigmf") else None,
        "core:metadata_only": True,
        "gpufp:annotates": capture.name,
        "gpufp:channel": capture.channel if capture.channels > 1 else None,
    }
    _write(meta_path, header, capture.pieces, annotations, mirrored=capture.sample_type.q_first)
    return meta_path


def _meta_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.fspath(path).removesuffix(META).removesuffix(DATA) + META)


def _holds_our_annotations(path: Path) -> bool:
    with suppress(FileError):
        header = load_json(path).section("global").values
        return "gpufp:annotates" in header and bool(header.get("core:metadata_only"))
    return False


def _ours(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    return {f"gpufp:{key.removeprefix('gpufp:')}": value for key, value in (fields or {}).items()}


def _object(fields: dict[str, Any]) -> str:
    """JSON has no NaN, so an unknown value is left out."""
    plain = {
        key: value.tolist() if isinstance(value, np.generic | np.ndarray) else value for key, value in fields.items()
    }
    known = {
        key: value
        for key, value in plain.items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }
    return json.dumps(known, allow_nan=False)


def _annotation(span: Annotation, pieces: Pieces, mirrored: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"core:sample_start": int(span.start), "core:sample_count": int(span.length)}
    fields["core:label"] = None if span.label is None else str(span.label)
    if span.low is not None and span.high is not None and math.isfinite(span.low + span.high):
        center = pieces.at(span.start).center_frequency or 0.0
        low, high = (-span.high, -span.low) if mirrored else (span.low, span.high)
        fields |= {"core:freq_lower_edge": center + float(low), "core:freq_upper_edge": center + float(high)}
    return fields | {"gpufp:group": span.group} | _ours(span.extra)


def _captures(pieces: Pieces) -> Iterable[dict[str, Any]]:
    for piece in [pieces[0]] if pieces.are_rows else pieces:
        yield {"core:sample_start": piece.start, "core:frequency": piece.center_frequency}


def _in_order(annotations: Iterable[tuple[Any, ...]]) -> Iterator[Annotation]:
    """A list is sorted. An iterator must be in order already, so that any number take no memory."""
    spans = annotations if isinstance(annotations, Iterator) else sorted(annotations, key=lambda span: span[0])
    previous = 0
    for span in spans:
        if span[0] < previous:
            raise UsageError("the annotations are not in order of their starts; pass them as a list, which is sorted")
        previous = span[0]
        yield Annotation(*span)


def _write(
    path: Path, header: dict[str, Any], pieces: Pieces, annotations: Iterable[tuple[Any, ...]], mirrored: bool = False
) -> None:
    header |= {"core:version": _SIGMF_VERSION, "core:recorder": "gpufp", "core:extensions": [_EXTENSION]}
    spans = _in_order(annotations)
    sections = {"captures": _captures(pieces), "annotations": (_annotation(span, pieces, mirrored) for span in spans)}
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(f'{{\n  "global": {_object(header)}')
        for name, entries in sections.items():
            file.write(f',\n  "{name}": [')
            file.writelines(f"{',' if place else ''}\n    {_object(entry)}" for place, entry in enumerate(entries))
            file.write("\n  ]")
        file.write("\n}\n")
