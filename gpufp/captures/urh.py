"""Universal Radio Hacker's `.coco`: one file of cf32 samples in a tar archive, compressed with bzip2."""

import bz2
import tarfile
from functools import partial
from pathlib import Path

import numpy as np

from gpufp.captures.archives import BoundedInfo
from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, check_floats
from gpufp.captures.problems import parsing
from gpufp.captures.raw import extension, type_in_name
from gpufp.captures.sample_types import parse_type
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import MemoryStore, whole_frames
from gpufp.captures.unpacking import unpacked
from gpufp.errors import FileError

_KIND = "compressed URH signal"


def open_coco(path: Path, head: Head, options: ReadOptions) -> Capture:
    if extension(path.name) != "coco":
        raise FileError(path, "is a compressed file, which is not read as samples. Unpack it first")
    options.channel_of(path, 1)
    with parsing(path, _KIND):
        with bz2.open(path) as stream, tarfile.open(fileobj=stream, mode="r:", tarinfo=BoundedInfo) as archive:
            member = archive.next()
        if member is None or not member.isreg() or member.issparse():
            raise ValueError("it does not start with a plain file")
        data = unpacked(path, "", member.size, partial(_inflated, path, member))
    # The archive does not state the type. URH reads cf32, but saves whatever type the signal had.
    sample_type = type_in_name(member.name) or parse_type("cf32")
    capture = _capture(path, data, sample_type.name)
    try:
        check_floats(capture)
    except FileError:
        if not options.dtype:
            raise
        capture = _capture(path, data, options.dtype)
    return capture


def _capture(path: Path, data: np.ndarray, dtype: str) -> Capture:
    sample_type = parse_type(dtype)
    width = sample_type.sample_bytes
    samples = whole_frames(path, len(data), width)
    store = MemoryStore(data[: samples * width].reshape(samples, width))
    return Capture(
        path=path,
        format="coco",
        sample_type=sample_type,
        store=store,
        pieces=Pieces(samples),
        origins={"dtype": "format", "channels": "format"},
    )


def _inflated(path: Path, member: tarfile.TarInfo) -> np.ndarray:
    with bz2.open(path) as stream:
        stream.seek(member.offset_data)
        data = stream.read(member.size)
        # A block is checked against its checksum only at its end, which lies in the archive's padding.
        stream.read(1 << 20)
    if len(data) < member.size:
        raise ValueError("it is cut short")
    return np.frombuffer(data, np.uint8)
