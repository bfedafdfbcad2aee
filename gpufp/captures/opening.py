"""Picks a file's reader, then settles each value: an option beats metadata, which beats the file name."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpufp.captures import blue, hdf5, matlab, numpy_files, scope, sigmf, sigmf_sets, wav
from gpufp.captures.capture import Capture
from gpufp.captures.names import values_in_name
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, is_text, read_head, refuse_text
from gpufp.captures.problems import damaged, warn
from gpufp.captures.raw import extension, open_raw, type_in_name
from gpufp.captures.sample_types import parse_type
from gpufp.captures.text_tables import TEXT_EXTENSIONS, holds_samples
from gpufp.errors import FileError

_PACKED = {"gz", "tgz", "xz", "bz2", "zst", "zip", "7z", "rar", "tar"}
_CONTAINERS = {
    **dict.fromkeys(("wav", "rf64"), "WAV file"),
    **dict.fromkeys(("npy", "npz"), "NumPy file"),
    **dict.fromkeys(("h5", "hdf5"), "HDF5 file"),
    **dict.fromkeys(("blue", "prm", "tmp"), "MIDAS BLUE file"),
    **dict.fromkeys(TEXT_EXTENSIONS, "table of samples"),
    "mat": "MATLAB file of version 5 or later",
}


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
    a recording in an archive. `swap_iq` is for recorders that store Q before I.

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
    capture = _read(path.absolute(), options)
    capture.name = name or printable(path) + (f"#{capture.variable}" if capture.format == "sigmf-archive" else "")
    _settle(capture, options)
    return capture


def _read(path: Path, options: ReadOptions) -> Capture:
    kind = extension(path.name)
    if kind == "sigmf-meta":
        return sigmf.open_pair(path, options)
    if kind == "sigmf-collection":
        return sigmf_sets.open_collection(path, options)
    if kind == "sigmf":
        return _open_archive_or_pair(path, options)
    if kind == "sigmf-data":
        meta = sigmf.partner(path, sigmf.META)
        if meta.exists():
            return sigmf.open_pair(meta, options)
        if not options.dtype and path.exists():
            raise FileError(path, f"has no {meta.name} beside it. Put that in the same folder, or give --dtype")
    if kind in _PACKED:
        raise FileError(path, "is a compressed file or an archive, so it cannot be read in place. Unpack it first")

    head = read_head(path)
    reader = _container_reader(kind, head.data)
    if reader is None and kind in TEXT_EXTENSIONS and head.size and (is_text(head.data) or not options.dtype):
        reader = scope.open_text
    if reader is None:
        return _open_headerless(path, kind, head, options)
    capture = reader(path, head, options)
    capture.origins.setdefault("format", "contents")
    if options.dtype and parse_type(options.dtype).name != capture.dtype:
        warn(path, f"is read as {capture.dtype}, which its own format settles; --dtype is for raw and SigMF samples")
    return capture


def _open_archive_or_pair(path: Path, options: ReadOptions) -> Capture:
    """Other tools take NAME.sigmf for the pair too, and it is where the shell's completion stops."""
    if not path.exists() and (meta := sigmf.partner(path, sigmf.META)).exists():
        return sigmf.open_pair(meta, options)
    return sigmf_sets.open_archive(path, options)


def _container_reader(kind: str, data: bytes) -> Callable[[Path, Head, ReadOptions], Capture] | None:
    """A signature beats the extension, so that a header is never read as samples."""
    if wav.is_wav(data):
        return wav.open_wav
    if blue.is_blue(data):
        return blue.open_blue
    if data.startswith(numpy_files.NPY_MAGIC):
        return numpy_files.open_npy
    if kind == "npz" and data.startswith(numpy_files.ZIP_MAGIC):
        return numpy_files.open_npz
    if matlab.is_level_5(data):
        return matlab.open_level_5
    if hdf5.is_hdf5(data):
        return hdf5.open_hdf5
    return None


def _open_headerless(path: Path, kind: str, head: Head, options: ReadOptions) -> Capture:
    if not options.dtype and type_in_name(path.name) is None:
        if is_text(head.data) and holds_samples(path):
            return scope.open_text(path, head, options)
        if kind in _CONTAINERS:
            refuse_text(path, head.data)
            raise damaged(path, _CONTAINERS[kind], "it does not start as one does" if head.size else "it is empty")
        if (meta := sigmf.metadata_for(path)) is not None:
            return sigmf.open_pair(meta, options)
    return open_raw(path, head, options)


def _settle(capture: Capture, options: ReadOptions) -> None:
    origins = capture.origins
    named_rate, named_center, named_time = values_in_name(capture.path.name, is_raw=capture.format == "raw")

    if options.sample_rate is not None:
        capture.sample_rate, origins["sample_rate"] = float(options.sample_rate), "option"
    elif capture.sample_rate is not None:
        origins.setdefault("sample_rate", "metadata")
    elif named_rate is not None:
        capture.sample_rate, origins["sample_rate"] = named_rate, "file name"

    if options.center_frequency is not None:
        _retune(capture, float(options.center_frequency))
        origins["center_frequency"] = "option"
    elif capture.center_frequency is not None:
        origins.setdefault("center_frequency", "metadata")
    # Some people write the rate in hertz, as in "gps_4MHz.iq".
    elif named_center is not None and named_center != capture.sample_rate and len(capture.pieces.centers) == 1:
        _retune(capture, named_center)
        origins["center_frequency"] = "file name"

    if any(capture.pieces.times):
        origins.setdefault("datetime", "metadata")
    elif named_time is not None:
        capture.pieces, origins["datetime"] = replace(capture.pieces, times=(named_time,)), "file name"

    for key in ("dtype", "samples", "channels"):
        origins.setdefault(key, "metadata")
    if options.swap_iq:
        if not capture.is_complex:
            raise FileError(capture.path, "has real samples, so there is no I and Q to swap. Leave out --swap-iq")
        capture.sample_type = replace(capture.sample_type, q_first=not capture.sample_type.q_first)


def _retune(capture: Capture, center: float) -> None:
    """Move the first piece to `center`. Later retunes keep their distance from it, as behind a converter."""
    first = capture.center_frequency
    centers = [
        center if stated is None or stated == first else stated if first is None else stated + center - first
        for stated in capture.pieces.centers
    ]
    capture.pieces = replace(capture.pieces, centers=centers)
