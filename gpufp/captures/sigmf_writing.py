"""Writes SigMF metadata: for a new recording, or to mark what was found in a capture of any format."""

import hashlib
import json
import math
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpufp.captures.capture import Capture
from gpufp.captures.probing import read_head
from gpufp.captures.sample_types import parse_type
from gpufp.captures.sigmf import DATA, META
from gpufp.captures.sigmf_metadata import load_json
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import FileStore
from gpufp.errors import FileError, UsageError
from gpufp.storage import TEMPORARY_SUFFIX, atomic_write, write_error

_SIGMF_VERSION = "1.2.0"
_EXTENSION = {"name": "gpufp", "version": "1.0.0", "optional": True}
_ANNOTATES = "gpufp:annotates"
# Those that inspectrum reads.
_VIEWABLE_TYPES = {"cf32_le", "ci32_le", "ci16_le", "ci8", "cu8", "rf32_le", "ri16_le", "ri8", "ru8"}
_COPIED_SAMPLES = 1 << 20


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
    """Write annotations of `capture` as a SigMF recording, and give the path of its metadata.

    inspectrum and IQEngine look only for a `.sigmf-data` of bare samples beside the metadata. So that is a link to the
    capture if it is one, and otherwise a copy of its samples. Only files that this function wrote are ever replaced,
    and only if `overwrite` is set.

    >>> write_annotations(capture, "marks/a", [Annotation(0, 512, extra={"novelty": 0.2})])  # doctest: +SKIP
    PosixPath('marks/a.sigmf-meta')
    """
    meta_path = _meta_path(path)
    data_path, earlier = meta_path.with_suffix(DATA), _our_header(meta_path)
    if os.path.lexists(meta_path) and not (overwrite and earlier and meta_path.absolute() not in capture.files):
        raise FileError(meta_path, "already exists, and annotations never replace it. Write them to another folder")
    if os.path.lexists(data_path) and not (earlier and (data_path.is_symlink() or "gpufp:copy" in earlier)):
        raise FileError(meta_path, "would pass for the metadata of the data beside it. Write it to another folder")
    is_viewable = capture.sample_type.name in _VIEWABLE_TYPES and not capture.sample_type.q_first
    original = _bare_file(capture) if is_viewable else None
    with _staged(data_path) as staged:
        copy = None if original and _linked(staged, original) else _fingerprint(capture)
        if copy and not (copy == earlier.get("gpufp:copy") and _size(data_path) == _copy_size(capture, is_viewable)):
            _copy(capture, staged, is_viewable)
        header = {
            "core:datatype": capture.sample_type.name
            if is_viewable
            else "cf32_le"
            if capture.is_complex
            else "rf32_le",
            "core:sample_rate": capture.sample_rate,
            _ANNOTATES: capture.name,
            "gpufp:channel": capture.channel if capture.channels > 1 else None,
            "gpufp:copy": copy,
        }
        _write(meta_path, header, capture.pieces, annotations)
    return meta_path


def annotated_name(meta_path: str) -> str | None:
    """The name of the capture, if this is metadata from `write_annotations`. It reads only the start of the file."""
    with suppress(FileError, ValueError):
        if match := re.search(rb'"%s": ("(?:[^"\\]|\\.)*")' % _ANNOTATES.encode(), read_head(meta_path).data):
            return json.loads(match[1])
    return None


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """As `atomic_write`, which would write through our link into the user's capture. Nothing need be staged."""
    staged = path.with_name(f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield staged
            if os.path.lexists(staged):
                staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)
    except OSError as failure:
        raise write_error(path, failure) from None


def _bare_file(capture: Capture) -> Path | None:
    """The file that starts with the capture's samples and holds nothing else, though it may have grown."""
    store = capture.store
    if not isinstance(store, FileStore) or store.width != store.frame_bytes or list(store.offsets) != [0]:
        return None
    return store.path if capture.format == "raw" or _size(store.path) == len(capture) * store.width else None


def _linked(link: Path, original: Path) -> bool:
    """Some file systems have no links."""
    with suppress(OSError, ValueError):
        link.symlink_to(os.path.relpath(original.resolve(), link.parent.resolve()))
    return link.is_symlink()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else -1


def _fingerprint(capture: Capture) -> str:
    """Changes with the samples, so that a job which grows copies each capture once."""
    stamps = [file.stat().st_mtime_ns if file.exists() else secrets.token_hex() for file in capture.files]
    facts = stamps, len(capture), capture.channel, capture.variable, capture.pieces.row_length
    return hashlib.sha256(repr(facts).encode() + capture[:1024].tobytes()).hexdigest()[:16]


def _copy_size(capture: Capture, is_raw: bool) -> int:
    return len(capture) * (capture.sample_type.sample_bytes if is_raw else 4 * capture.sample_type.parts)


def _copy(capture: Capture, path: Path, is_raw: bool) -> None:
    with path.open("xb") as file:
        for start in range(0, len(capture), _COPIED_SAMPLES):
            stop = min(start + _COPIED_SAMPLES, len(capture))
            if is_raw:
                capture.read_raw(
                    start, stop, block := np.empty((stop - start) * capture.sample_type.sample_bytes, "u1")
                )
            file.write((block if is_raw else capture[start:stop]).data)
        file.flush()
        os.fsync(file.fileno())


def _meta_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.fspath(path).removesuffix(META).removesuffix(DATA) + META)


def _our_header(path: Path) -> dict[str, Any]:
    """The global fields of a file that `write_annotations` wrote, and of any other none."""
    with suppress(FileError):
        header = load_json(path).section("global").values
        return header if _ANNOTATES in header else {}
    return {}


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


def _annotation(span: Annotation, pieces: Pieces) -> dict[str, Any]:
    fields: dict[str, Any] = {"core:sample_start": int(span.start), "core:sample_count": int(span.length)}
    fields["core:label"] = None if span.label is None else str(span.label)
    if span.low is not None and span.high is not None and math.isfinite(span.low + span.high):
        center = pieces.at(span.start).center_frequency or 0.0
        fields |= {"core:freq_lower_edge": center + float(span.low), "core:freq_upper_edge": center + float(span.high)}
    return fields | {"gpufp:group": span.group} | _ours(span.extra)


def _captures(pieces: Pieces) -> Iterable[dict[str, Any]]:
    for piece, time in zip_longest([pieces[0]] if pieces.are_rows else pieces, pieces.times):
        moment = None if time is None else f"{np.datetime64(time, 'ns')}Z"
        yield {"core:sample_start": piece.start, "core:frequency": piece.center_frequency, "core:datetime": moment}


def _in_order(annotations: Iterable[tuple[Any, ...]]) -> Iterator[Annotation]:
    """A list is sorted. An iterator must be in order already, so that any number take no memory."""
    spans = annotations if isinstance(annotations, Iterator) else sorted(annotations, key=lambda span: span[0])
    previous = 0
    for span in spans:
        if span[0] < previous:
            raise UsageError("the annotations are not in order of their starts; pass them as a list, which is sorted")
        previous = span[0]
        yield Annotation(*span)


def _write(path: Path, header: dict[str, Any], pieces: Pieces, annotations: Iterable[tuple[Any, ...]]) -> None:
    header |= {"core:version": _SIGMF_VERSION, "core:recorder": "gpufp", "core:extensions": [_EXTENSION]}
    spans = _in_order(annotations)
    sections = {"captures": _captures(pieces), "annotations": (_annotation(span, pieces) for span in spans)}
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(f'{{\n  "global": {_object(header)}')
        for name, entries in sections.items():
            file.write(f',\n  "{name}": [')
            file.writelines(f"{',' if place else ''}\n    {_object(entry)}" for place, entry in enumerate(entries))
            file.write("\n  ]")
        file.write("\n}\n")
