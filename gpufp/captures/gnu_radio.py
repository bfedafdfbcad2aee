"""GNU Radio's File Meta Sink: a header for each segment of samples, before it or in a `.hdr` file of its own."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from gpufp.captures import clock, pmt
from gpufp.captures.capture import Capture
from gpufp.captures.headed import positive
from gpufp.captures.options import MOST_CHANNELS, ReadOptions
from gpufp.captures.probing import Head, check_floats, read_head
from gpufp.captures.problems import parsing, warn
from gpufp.captures.sample_types import SampleType
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import FileStore, decodable
from gpufp.errors import FileError

MOST_SEGMENTS = 1_000_000
MOST_HEADER_BYTES = 1 << 20
_KIND = "GNU Radio metadata file"
# Byte, short, int, long, long long, float and double. A long's size is that of the recording machine.
_COMPONENTS = (("|i1",), ("<i2",), ("<i4",), ("<i8", "<i4"), ("<i8",), ("<f4",), ("<f8",))
_DAMAGE = (ValueError, TypeError, LookupError, OverflowError, struct.error)


class _Header(NamedTuple):
    length: int
    data_bytes: int
    layout: tuple[int, bool, int]
    """The type's number, whether it is complex, and the bytes of an item."""
    rate: float | None
    center: float | None
    time: int
    """In nanoseconds. Without a radio's clock it counts from the start."""


def open_metadata(path: Path, head: Head, options: ReadOptions) -> Capture:
    is_detached = path.suffix.lower() == ".hdr"
    data_path = path.with_suffix("") if is_detached else path
    size = read_head(data_path).size if is_detached else head.size
    with parsing(path, _KIND), path.open("rb") as file:
        segments = list(_segments(path, file, head.size, size, is_detached))
        first = segments[0][0]
        in_file, channels = _sample_type(*first.layout)
    segments = [segment for segment in segments if segment[2]] or segments[:1]
    first = segments[0][0]
    if any((header.layout, header.rate) != (first.layout, first.rate) for header, _, _ in segments):
        raise FileError(path, "changes its sample rate or type part of the way through. Split it there")

    channel, width = options.channel_of(path, channels), in_file.sample_bytes
    firsts = [0]
    for _, _, data_bytes in segments:
        firsts.append(firsts[-1] + data_bytes // (width * channels))
    offsets = [offset for _, offset, _ in segments]
    store, sample_type = decodable(
        FileStore(data_path, width * channels, width, width * channel, offsets, firsts[:-1]), in_file
    )
    capture = Capture(
        path=data_path,
        files=(data_path, path) if is_detached else (path,),
        format="gnuradio",
        sample_type=sample_type,
        dtype=in_file.name,
        store=store,
        pieces=_pieces([header for header, _, _ in segments], firsts),
        sample_rate=first.rate,
        channels=channels,
        channel=channel,
    )
    check_floats(capture)
    return capture


def _sample_type(number: int, is_complex: bool, item_bytes: int) -> tuple[SampleType, int]:
    """An item that is a vector has a channel in each place."""
    for component in _COMPONENTS[number] if 0 <= number < len(_COMPONENTS) else ():
        sample_type = SampleType(component, is_complex)
        channels, spare = divmod(item_bytes, sample_type.sample_bytes)
        if not spare and 0 < channels <= MOST_CHANNELS:
            return sample_type, channels
    raise ValueError(f"it states items of {item_bytes} bytes and type {number}")


def _header(file: BinaryIO, offset: int) -> _Header:
    file.seek(offset)
    stream = io.BytesIO(file.read(1024))
    fields: dict[str, Any] = pmt.read_dict(stream)
    length = fields["strt"]
    if not stream.tell() <= length <= MOST_HEADER_BYTES or fields["bytes"] < 0:
        raise ValueError(f"a header has an impossible size, or is past the limit of {MOST_HEADER_BYTES >> 20} MiB")
    # The radio's tags, such as its frequency, follow in a second dictionary.
    file.seek(offset + stream.tell())
    with suppress(*_DAMAGE):
        fields = pmt.read_dict(io.BytesIO(file.read(length - stream.tell()))) | fields
    seconds, fraction = fields["rx_time"]
    layout = int(fields["type"]), fields["cplx"] is True, int(fields["size"])
    time = int(seconds) * clock.SECOND + round(float(fraction) * clock.SECOND)
    rate, center = positive(fields.get("rx_rate")), positive(fields.get("rx_freq"))
    return _Header(int(length), int(fields["bytes"]), layout, rate, center, time)


def _segments(
    path: Path, file: BinaryIO, file_size: int, data_size: int, is_detached: bool
) -> Iterator[tuple[_Header, int, int]]:
    """Each header, with the offset and the true size of its samples."""
    header, header_at, data_at = _header(file, 0), 0, 0
    for _ in range(MOST_SEGMENTS):
        data_at = data_at if is_detached else header_at + header.length
        header_at += header.length + (0 if is_detached else header.data_bytes)
        present, following = data_size - data_at, None
        if header.data_bytes > present:
            warn(path, "is cut short within its last segment; reading what is there")
            yield header, data_at, max(present, 0)
            return
        with suppress(*_DAMAGE):
            following = _header(file, header_at) if header_at < file_size else None
        # The size is filled in when a segment ends, so a flow graph that was killed leaves 0.
        if following is None and not header.data_bytes and present:
            warn(path, f"was not finished by its recorder; reading the {present:,} bytes after its last header")
            yield header, data_at, present
            return
        yield header, data_at, header.data_bytes
        if following is None:
            if present > header.data_bytes:
                warn(path, f"is cut short or damaged at byte {header_at:,}; reading the samples before that")
            return
        header, data_at = following, data_at + header.data_bytes
    raise FileError(path, f"has more than the limit of {MOST_SEGMENTS:,} segments. Split the recording")


def _pieces(headers: list[_Header], firsts: list[int]) -> Pieces:
    """A retune or a step in time starts a piece. A tag that is not a time starts a segment under the old time."""
    found = {0: (headers[0].center, clock.plausible(headers[0].time))}
    timed, timed_at = headers[0].time, 0
    for previous, header, start in zip(headers, headers[1:], firsts[1:], strict=False):
        period = clock.SECOND / max(header.rate or 1e-3, 1e-3)
        time = timed + round((start - timed_at) * period)
        has_gap = header.time != previous.time and abs(header.time - time) > max(period / 2, 2)
        if header.time != previous.time:
            time = timed = header.time
            timed_at = start
        if (has_gap or header.center != previous.center) and start < firsts[-1]:
            found[start] = header.center, clock.plausible(time)
    centers, times = zip(*found.values(), strict=True)
    return Pieces(firsts[-1], list(found), centers, times=times)
