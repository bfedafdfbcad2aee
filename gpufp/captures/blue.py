"""MIDAS BLUE: type 1000 is one run of samples, and type 2000 has a frame a row."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpufp.captures import clock
from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, check_floats, read_head
from gpufp.captures.problems import damaged, parsing, shown, warn
from gpufp.captures.sample_types import stored_as
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import FileStore, decodable, whole_frames
from gpufp.errors import FileError

_KIND = "MIDAS BLUE file"
_HEADER_BYTES = 512
_MOST_KEYWORD_BYTES = 1 << 20
_ORDERS = {b"EEEI": "<", b"IEEE": ">"}
_TYPES = {"B": "i1", "O": "u1", "I": "i2", "U": "u2", "L": "i4", "V": "u4", "X": "i8", "F": "f4", "D": "f8"}
_SECONDS_TO_1970 = 631_152_000
_UNITS_OF_TIME = (0, 1)
_CENTER_KEYWORDS = ("RF_FREQ", "COL_RF", "VRF")


def open_blue(path: Path, head: Head, options: ReadOptions) -> Capture:
    options.channel_of(path, 1)
    if head.size < _HEADER_BYTES:
        raise damaged(path, _KIND, "it is cut short within its header")
    order = _ORDERS[head.data[4:8]]
    detached, keywords_block, keywords_size, start, size, kind, code = struct.unpack_from(
        order + "i8xiiddi2s", head.data, 12
    )
    interval, units, row_length = struct.unpack_from(order + "dii", head.data, 264)
    form, letter = code.decode("latin-1")
    if kind // 1000 not in (1, 2) or form not in "SC" or letter not in _TYPES or head.data[8:12] not in _ORDERS:
        raise FileError(
            path,
            f"is BLUE type {kind}, format {shown(form + letter)}. "
            f"Save it as type 1000 or 2000, scalar or complex, in one of the IEEE types {', '.join(_TYPES)}",
        )
    has_rows = kind // 1000 == 2
    least_start = 0 if detached else _HEADER_BYTES
    if not (least_start <= start < 2**62 and 0 <= size < 2**62 and start.is_integer()) or (has_rows and row_length < 1):
        raise damaged(path, _KIND, "its header has an impossible size or offset")

    data_path = path.with_suffix(".det") if detached else path
    present = max(0, (read_head(data_path).size if detached else head.size) - int(start))
    if not size and not keywords_size and present:
        warn(path, f"was not finished by its recorder: its header counts no samples; reading the {present:,} bytes")
        size = present
    elif size > present:
        warn(path, f"is cut short: its header counts {size:,.0f} bytes of samples; reading the {present:,} there")
    component = np.dtype(_ORDERS[head.data[8:12]] + _TYPES[letter])
    in_file = stored_as(component, form == "C")
    samples = whole_frames(data_path, min(int(size), present), in_file.sample_bytes)
    store, sample_type = decodable(
        FileStore(data_path, in_file.sample_bytes, in_file.sample_bytes, offsets=(int(start),)), in_file
    )
    centers = (_center_frequency(path, head, order, keywords_block * _HEADER_BYTES, keywords_size),)
    is_timed = units in _UNITS_OF_TIME and 1e-300 < interval < math.inf
    capture = Capture(
        path=path,
        files=(path, data_path) if detached else (path,),
        format="blue",
        sample_type=sample_type,
        dtype=in_file.name,
        store=store,
        pieces=Pieces.of_rows(samples, row_length, centers) if has_rows else Pieces(samples, centers=centers),
        sample_rate=float(f"{1 / interval:.14g}") if is_timed else None,
    )
    check_floats(capture)
    if is_timed and not has_rows:
        capture.pieces = replace(capture.pieces, times=(_start_time(head, order),))
    return capture


def _start_time(head: Head, order: str) -> int | None:
    """The time code counts seconds from 1950, and `xstart` counts on from there."""
    code, start = (struct.unpack_from(order + "d", head.data, offset)[0] for offset in (56, 256))
    return clock.plausible((code + start - _SECONDS_TO_1970) * clock.SECOND)


def _center_frequency(path: Path, head: Head, order: str, offset: int, size: int) -> float | None:
    pairs = (pair.partition("=") for pair in head.data[164:256].decode("latin-1").split("\0"))
    keywords: dict[str, object] = {name: value for name, _, value in pairs}
    if offset > 0 and size > 0:
        with parsing(path, _KIND), path.open("rb") as file:
            file.seek(offset)
            keywords.update(_extended_keywords(file.read(min(size, _MOST_KEYWORD_BYTES)), order))
    for name in _CENTER_KEYWORDS:
        try:
            center = float(str(keywords.get(name)))
        except ValueError:
            continue
        if math.isfinite(center):
            return center
    return None


def _extended_keywords(data: bytes, order: str) -> Iterator[tuple[str, object]]:
    """Each keyword is its sizes and type, its value, its name and padding."""
    offset = 0
    while offset + 8 <= len(data):
        size, overhead, name_size, code = struct.unpack_from(order + "ihBc", data, offset)
        if not 8 + name_size <= overhead <= size <= len(data) - offset:
            return
        value_end = offset + 8 + size - overhead
        value, name = data[offset + 8 : value_end], data[value_end : value_end + name_size].decode("latin-1")
        component = _TYPES.get(code.decode("latin-1"))
        if component is None:
            yield name, value.decode("latin-1").strip("\0")
        elif len(value) == np.dtype(component).itemsize:
            yield name, np.frombuffer(value, order + component).item()
        offset += size
