"""Picks a file's reader, then settles each value: an option beats metadata, which beats the file name."""

import os
from dataclasses import replace
from pathlib import Path

from gpufp.captures import sigmf, sigmf_sets
from gpufp.captures.capture import Capture
from gpufp.captures.names import values_in_name
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import read_head
from gpufp.captures.raw import extension, open_raw
from gpufp.errors import FileError


def open_capture(
    path: str | os.PathLike[str],
    *,
    dtype: str | None = None,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    channel: int | None = None,
    variable: str | None = None,
    swap_iq: bool = False,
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
        return sigmf_sets.open_archive(path, options)
    if kind == "sigmf-data" and (meta := sigmf.partner(path, sigmf.META)).exists():
        return sigmf.open_pair(meta, options)
    return open_raw(path, read_head(path), options)


def _settle(capture: Capture, options: ReadOptions) -> None:
    origins = capture.origins
    named_rate, named_center = values_in_name(capture.path.name)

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
    elif named_center is not None and len(capture.pieces.centers) == 1:
        _retune(capture, named_center)
        origins["center_frequency"] = "file name"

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
