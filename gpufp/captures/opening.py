"""Picks a file's reader, then settles each value: an option beats metadata, which beats the file name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpufp.captures.capture import Capture
from gpufp.captures.halves import with_other_half
from gpufp.captures.names import values_in_name
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, is_text, read_head, refuse_text
from gpufp.captures.problems import damaged, warn
from gpufp.captures.raw import extension, open_raw, type_in_name
from gpufp.captures.sample_types import parse_type
from gpufp.captures.sidecars import gnu_radio_header, has_sigmf_metadata
from gpufp.captures.signatures import BY_EXTENSION, format_of
from gpufp.captures.spans import Pieces
from gpufp.errors import FileError

# Readers are imported where they are needed, so that a job on raw files starts sooner.

TEXT_EXTENSIONS = ("csv", "tsv", "txt")
# People also give these extensions to raw samples, so --dtype can overrule them.
_LOOSE_EXTENSIONS = {"wav", "rf64", "npy", "npz", "h5", "hdf5", "blue", "prm", "tmp", "mat"}
_FROM_METADATA = dict.fromkeys(("dtype", "samples", "channels"), "metadata")
_WITH_LAYOUT = {"npy", "npz", "mat", "hdf5", "text", "wav"}


def open_capture(
    path: str | os.PathLike[str],
    *,
    dtype: str | None = None,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    channel: int | None = None,
    variable: str | None = None,
    swap_iq: bool = False,
    layout: str | None = None,
) -> Capture:
    """Open a recording of any supported format. Its samples stay on disk until they are sliced.

    `dtype` names the type of raw samples. `channel` counts from 0. `variable` picks an array in a file of several, or
    a recording in an archive. `swap_iq` is for recorders that store Q before I. `layout` names the axes of an array
    or a table of text, such as "samples,bursts", where the file cannot say. A Digital RF channel opens by its folder.

    >>> capture = open_capture("g001_433.92M_250k.cu8")  # doctest: +SKIP
    >>> capture.sample_rate, capture[:1024].dtype  # doctest: +SKIP
    (250000.0, dtype('complex64'))
    """
    options = ReadOptions(
        dtype=dtype,
        sample_rate=sample_rate,
        center_frequency=center_frequency,
        channel=channel,
        variable=variable,
        swap_iq=swap_iq,
        layout=layout,
    )
    return open_with(path if isinstance(path, Path) else Path(path), options)


def printable(path: str | os.PathLike[str]) -> str:
    """A path as text that a table can hold, even if its bytes are not UTF-8."""
    text = os.fspath(path)
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


def open_with(path: Path, options: ReadOptions, name: str | None = None) -> Capture:
    absolute = path if path.is_absolute() else path.absolute()
    capture = _read(absolute, options)
    if options.channel is None:
        capture = with_other_half(absolute, capture, lambda other: _read(other, options))
    capture.name = name or printable(path) + (f"#{capture.variable}" if capture.format == "sigmf-archive" else "")
    _settle(capture, options)
    if options.layout and capture.format not in _WITH_LAYOUT:
        warn(path, "is read as its own format lays it out; --layout is for arrays, text and WAV files")
    if options.variable and capture.format in ("raw", "wav"):
        warn(path, "holds one recording; --variable is for files of several arrays or recordings")
    return capture


def _read(path: Path, options: ReadOptions) -> Capture:
    kind = extension(path.name)
    if kind in ("sigmf", "sigmf-collection"):
        from gpufp.captures.sigmf_sets import open_by_name

        return open_by_name(path, kind, options)
    if kind == "sigmf-meta" or has_sigmf_metadata(path, kind):
        from gpufp.captures import sigmf

        if meta := path if kind == "sigmf-meta" else sigmf.metadata_for(path):
            return sigmf.open_pair(meta, options)
    if kind == "sigmf-data" and not options.dtype and path.exists():
        raise FileError(path, f"has no {path.stem}.sigmf-meta beside it. Put that in the same folder, or give --dtype")
    capture = _open_file(path, kind, options)
    capture.origins.setdefault("format", "contents")
    if options.dtype and parse_type(options.dtype).name != capture.dtype:
        warn(path, f"is read as {capture.dtype}, which its own format settles; --dtype is for raw and SigMF samples")
    return capture


def _open_file(path: Path, kind: str, options: ReadOptions) -> Capture:
    try:
        head = read_head(path)
    except FileError:
        if not path.is_dir():
            raise
        from gpufp.captures.digital_rf import open_channel

        return open_channel(path, options)
    if found := format_of(head.data):
        return found.open(path, head, options)
    if header := gnu_radio_header(path) or (
        kind == "wvd" and path.with_name(path.name[:-1] + "hH"[path.suffix.isupper()])
    ):
        return _open_file(header, "", options)
    named = BY_EXTENSION.get(kind)
    if named and not (options.dtype and kind in _LOOSE_EXTENSIONS):
        refuse_text(path, head.data)
        raise damaged(path, named.kind, "it does not start as one does" if head.size else "it is empty")
    is_table = kind in TEXT_EXTENSIONS and (not options.dtype or is_text(head.data))
    if is_table and not head.size:
        raise damaged(path, "table of samples", "it is empty")
    sample_type = parse_type(options.dtype) if options.dtype else type_in_name(path.name)
    if is_table or (sample_type is None and is_text(head.data)):
        from gpufp.captures import text

        if is_table or text.holds_samples(path):
            return text.open_text(path, head, options)
    return open_raw(path, kind, sample_type, head, options)


def open_tar(path: Path, head: Head, options: ReadOptions) -> Capture:
    from gpufp.captures import archives, iq_tar, sigmf_sets

    members = archives.members_of(path)
    if any(name.endswith(".sigmf-meta") for name in members):
        return sigmf_sets.open_archive(path, options)
    descriptions = [name for name in members if name.lower().endswith(".xml") and "/._" not in f"/{name}"]
    if len(descriptions) != 1:
        raise FileError(path, "is a tar archive of neither SigMF nor an R&S recording. Unpack it first")
    return iq_tar.open_iq_tar(path, members, descriptions[0], options)


def _settle(capture: Capture, options: ReadOptions) -> None:
    origins, pieces = capture.origins, capture.pieces
    named_rate, named_center, named_time = values_in_name(capture.path.name, is_raw=capture.format == "raw")
    centers, times = pieces.centers, pieces.times

    if options.sample_rate is not None:
        capture.sample_rate, origins["sample_rate"] = float(options.sample_rate), "option"
    elif capture.sample_rate is not None:
        origins.setdefault("sample_rate", "metadata")
    elif named_rate is not None:
        capture.sample_rate, origins["sample_rate"] = named_rate, "file name"

    if options.center_frequency is not None:
        centers, origins["center_frequency"] = _retuned(centers, float(options.center_frequency)), "option"
    elif centers[0] is not None:
        origins.setdefault("center_frequency", "metadata")
    # Some people write the rate in hertz, as in "gps_4MHz.iq".
    elif named_center is not None and named_center != capture.sample_rate and len(centers) == 1:
        centers, origins["center_frequency"] = [named_center], "file name"

    if any(times):
        origins.setdefault("datetime", "metadata")
    elif named_time is not None:
        times, origins["datetime"] = (named_time,), "file name"
    if centers is not pieces.centers or times is not pieces.times:
        capture.pieces = Pieces(pieces.samples, pieces.firsts, centers, pieces.row_length, times, pieces.are_ragged)

    capture.origins = _FROM_METADATA | origins
    if options.swap_iq:
        if not capture.is_complex:
            raise FileError(capture.path, "has real samples, so there is no I and Q to swap. Leave out --swap-iq")
        capture.sample_type = replace(capture.sample_type, q_first=not capture.sample_type.q_first)


def _retuned(centers: Sequence[float | None], center: float) -> list[float | None]:
    """Move the first piece to `center`. Later retunes keep their distance from it, as behind a converter."""
    first = centers[0]
    return [
        center if stated is None or stated == first else stated if first is None else stated + center - first
        for stated in centers
    ]
