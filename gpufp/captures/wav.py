"""WAV and RF64. We walk the chunks ourselves, because libsndfile loses samples of unfinished and many-chunk files."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gpufp.captures import clock
from gpufp.captures.capture import Capture
from gpufp.captures.layouts import ambiguous
from gpufp.captures.names import values_in_name
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, check_floats
from gpufp.captures.problems import damaged, parsing, warn
from gpufp.captures.sample_types import SampleType
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import ConvertedStore, FileStore, Store, whole_frames
from gpufp.errors import FileError

MOST_CHUNKS = 2_000_000
_KIND = "WAV file"
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WRAP = 2**32
_WEEK = 604_800
_NAME_ROUNDING = 1e6
_CHUNK_NAME = re.compile(rb"\w[\w ]{3}")
_KNOWN_CHUNKS = {b"data", b"kiwi", b"fmt ", b"auxi", b"LIST", b"JUNK", b"id3 ", b"ID3 ", b"cue ", b"fact", b"bext"}


class _Format(NamedTuple):
    floating: bool
    channels: int
    sample_rate: int
    value_bytes: int
    valid_bits: int


@dataclass
class _Riff:
    path: Path
    file: BinaryIO
    size: int
    order: str
    long_data_size: int | None = None
    """RF64 keeps this in its ds64 chunk."""
    is_chunked: bool = False
    """Whether samples come in many chunks, so that damage cannot be taken for more samples."""
    is_whole: bool = True

    def warn(self, problem: str) -> None:
        self.is_whole = False
        warn(self.path, problem)

    def read(self, offset: int, count: int) -> bytes:
        self.file.seek(offset)
        return self.file.read(count)

    def header(self, offset: int) -> tuple[bytes, int]:
        data = self.read(offset, 8) if offset + 8 <= self.size else b""
        return struct.unpack(self.order + "4sI", data) if data and _CHUNK_NAME.match(data) else (b"", 0)

    def has_chunk(self, offset: int) -> bool:
        """Whether a chunk starts here. Samples can spell a name, so an unknown one must also lead somewhere."""
        name, size = self.header(offset)
        after = offset + 8 + size + size % 2
        return name in _KNOWN_CHUNKS or bool(name and (0 <= after - self.size <= 1 or self.header(after)[0]))

    def chunks(self) -> Iterator[tuple[bytes, int, int]]:
        """Each chunk's name, the offset of its body and that body's true size."""
        offset, has_data = 12, False
        for _ in range(MOST_CHUNKS):
            name, size = self.header(offset)
            if not name:
                if has_data and offset < self.size and not self._is_tag(offset):
                    self.warn(f"is cut short or damaged at byte {offset:,}; reading the samples before that")
                return
            body = offset + 8
            if name == b"data":
                size = self._data_size(body, size)
            self.is_chunked |= name in (b"kiwi", b"data")
            has_data |= name == b"data"
            yield name, body, size
            offset = body + size
            # Some writers forget the byte that pads a chunk to an even size.
            offset += size % 2 and self.header(offset)[0] not in _KNOWN_CHUNKS
        raise FileError(self.path, f"has more than the limit of {MOST_CHUNKS:,} chunks. Split the recording")

    def _is_tag(self, offset: int) -> bool:
        start = self.read(offset, 4)
        return start in (b"ID3\x02", b"ID3\x03", b"ID3\x04") or (start[:3] == b"TAG" and offset + 128 == self.size)

    def _ends_data(self, body: int, size: int) -> bool:
        end = body + size
        padded = end + size % 2
        return self.size in (end, padded) or self.has_chunk(padded) or self.has_chunk(end) or self._is_tag(padded)

    def _data_size(self, body: int, stated: int) -> int:
        present = self.size - body
        if stated == _WRAP - 1 and self.long_data_size is not None:
            stated = self.long_data_size
        if stated <= present:
            if self.is_chunked:
                return stated
            # The size field wraps at 4 GiB, so the true size is the stated one plus some multiple of that.
            for size in (present - (present - stated) % _WRAP, stated):
                if self._ends_data(body, size):
                    return size
        state = "cut short" if stated > present else "not finished by its recorder"
        self.warn(f"was {state}: its header counts {stated:,} bytes of samples; reading the {present:,} there")
        return present


def _format(path: Path, body: bytes, order: str) -> _Format:
    tag, channels, sample_rate, _, frame_bytes, bits = struct.unpack_from(order + "HHIIHH", body)
    valid_bits = bits
    if tag == _EXTENSIBLE:
        valid_bits, _, tag = struct.unpack_from(order + "HII", body, 18)
    if tag not in (_PCM, _FLOAT):
        raise FileError(path, f"holds compressed or unknown samples (WAV format {tag:#x}). Save it as PCM or float")
    value_bytes = -(-bits // 8)
    if value_bytes not in ((4, 8) if tag == _FLOAT else (1, 2, 3, 4)) or not 0 < channels * value_bytes == frame_bytes:
        raise damaged(path, _KIND, f"{channels} channels of {bits} bits in frames of {frame_bytes} bytes")
    return _Format(tag == _FLOAT, channels, sample_rate, value_bytes, valid_bits if 1 < valid_bits < bits else bits)


def _in_auxi(auxi: bytes) -> tuple[float | None, int | None]:
    """The centre frequency and the start. SDR Console writes XML in this chunk; everything else follows SpectraVue."""
    text = auxi.replace(b"\0", b"")
    if b"<?xml" in text[:8] or b"<SDR" in text[:8]:
        center = re.search(rb'RadioCenterFreq="(\d{1,12})"', text)
        start = re.search(rb'CurrentTimeUTC="(\d\d)-(\d\d)-(\d{4}) (\d\d):(\d\d):(\d\d)"', text)
        time = clock.from_fields(*map(int, start.group(3, 2, 1, 4, 5, 6))) if start else None
        return float(center[1]) if center else None, time
    if len(auxi) < 36:
        return None, None
    year, month, weekday, day, hour, minute, second, milliseconds, frequency = struct.unpack_from("<8H16xI", auxi)
    time = clock.from_fields(year, month, day, hour, minute, second, nanoseconds=milliseconds * 10**6)
    # SDRangel alone writes local time. It shows in a stop time that is never set, beside a converter's rate.
    is_local = len(auxi) == 164 and weekday and not any(auxi[16:32] + auxi[40:]) and any(auxi[36:40])
    return float(frequency) or None, None if is_local else time


def _checked_by_name(path: Path, center: float | None, time: int | None) -> tuple[float | None, int | None]:
    """The chunk has 32 bits for the frequency and no time zone. None lets the name speak."""
    named = values_in_name(path.name, is_raw=False)
    if center is not None and center < _WRAP <= (named.center_frequency or 0):
        wraps, rest = divmod((named.center_frequency or 0) - center + _NAME_ROUNDING, _WRAP)
        center = center + wraps * _WRAP if rest < 2 * _NAME_ROUNDING else None
    if time and named.time:
        zones = (time - named.time) / (900 * clock.SECOND)
        time = None if 0 < abs(round(zones)) <= 56 and abs(zones - round(zones)) < 0.01 else time
    return center, time


def open_wav(path: Path, head: Head, options: ReadOptions) -> Capture:
    order = ">" if head.data[:4] == b"RIFX" else "<"
    layout, center, time, runs, stamps = None, None, None, [], []
    with parsing(path, _KIND), path.open("rb") as file:
        riff = _Riff(path, file, head.size, order)
        end = 0
        for name, body, size in riff.chunks():
            end = body + size
            if name == b"data":
                runs.append((body, size))
            elif name == b"fmt " and layout is None:
                layout = _format(path, riff.read(body, min(size, 40)), order)
            elif name == b"kiwi":
                stamps.append(riff.read(body, min(size, 10)))
            elif name == b"ds64":
                (riff.long_data_size,) = struct.unpack("<8xQ", riff.read(body, 16))
            elif name == b"auxi" and end <= head.size:
                center, time = _checked_by_name(path, *_in_auxi(riff.read(body, min(size, 1 << 16))))
        if layout is None or not runs:
            raise damaged(path, _KIND, f"it has no {'data' if layout else 'fmt'} chunk")
        if riff.is_whole and (end > head.size or head.size < riff.header(0)[1] < _WRAP - 1):
            warn(path, "is cut short after its last whole chunk of samples; reading what is there")
    capture = _capture(path, layout, order, runs, options)
    frame_bytes, sizes = layout.channels * layout.value_bytes, [size for _, size in runs]
    starts = np.cumsum([0, *sizes])[_kiwi_gaps(stamps, sizes, frame_bytes * layout.sample_rate)] // frame_bytes
    firsts = sorted({0, *starts[starts < len(capture)].tolist()})
    capture.pieces = Pieces(len(capture), firsts, (center,), times=(time,))
    check_floats(capture)
    return capture


def _has_pairs(path: Path, channels: int, options: ReadOptions) -> bool:
    """Whether the channels are I and Q in turn."""
    paired = ["samples,channels*iq"] * (channels % 2 == 0) + ["samples,iq"] * (channels == 2)
    if options.layout:
        if options.layout not in (*paired, "samples,channels"):
            raise FileError(path, f"has {channels} channels, which do not fit --layout {options.layout}. Change that")
        return options.layout in paired
    if options.channel is None and paired and channels > 2:
        raise ambiguous(path, f"its frame of {channels} channels", [*paired, "samples,channels"])
    return options.channel is None and channels == 2


def _kiwi_gaps(stamps: list[bytes], sizes: list[int], bytes_a_second: int) -> list[int]:
    """The chunks that come after lost samples, by the GPS time of the week that KiwiSDR puts before each."""
    if len(stamps) != len(sizes) or not bytes_a_second or any(len(stamp) < 10 for stamp in stamps):
        return []
    times = np.array([struct.unpack("<xxII", stamp) for stamp in stamps], float) @ (1, 1e-9)
    durations = np.array(sizes[:-1]) / bytes_a_second
    is_late = np.diff(times) % _WEEK > 1.5 * durations
    # The first stamps are zero, or left from an earlier connection.
    return [place + 1 for place in np.flatnonzero(is_late & (times[:-1] > 0) & (times[1:] > 0)).tolist() if place > 1]


def _capture(path: Path, layout: _Format, order: str, runs: list[tuple[int, int]], options: ReadOptions) -> Capture:
    is_complex = _has_pairs(path, layout.channels, options)
    channels = layout.channels // 2 if is_complex and layout.channels > 2 else layout.channels
    channel = options.channel_of(path, layout.channels // (1 + is_complex))
    frame_bytes = layout.channels * layout.value_bytes
    # A frame that is split between two chunks would put every later sample out of step.
    if any(size % frame_bytes for _, size in runs[:-1]):
        raise damaged(path, _KIND, "a chunk ends in part of a sample")
    firsts = [0, *np.cumsum([size // frame_bytes for _, size in runs[:-1]], dtype=np.int64).tolist()]
    samples = firsts[-1] + whole_frames(path, runs[-1][1], frame_bytes)
    width = layout.value_bytes * (2 if is_complex else 1)
    store: Store = FileStore(path, frame_bytes, width, channel * width, [offset for offset, _ in runs], firsts)

    dtype = ""
    if layout.floating:
        sample_type = SampleType(f"{order}f{layout.value_bytes}", is_complex)
    else:
        stored = np.dtype(order + ("u1", "i2", "i4", "i4")[layout.value_bytes - 1])
        sample_type = SampleType(stored.str, is_complex, spare_bits=8 * stored.itemsize - layout.valid_bits)
    if layout.value_bytes == 3:
        store = ConvertedStore(store, width, _widen_big_endian if order == ">" else _widen_little_endian)
        dtype = sample_type.name.replace("32", "24")
    return Capture(
        path=path,
        format="wav",
        sample_type=sample_type,
        dtype=dtype,
        store=store,
        pieces=Pieces(samples),
        sample_rate=float(layout.sample_rate) or None,
        channels=channels,
        channel=channel,
    )


def _widen_little_endian(packed: np.ndarray, out: np.ndarray) -> None:
    # Words that overlap by a byte, shifted to drop it, are several times faster than copying three bytes at a time.
    words = out.view("<u4")
    np.left_shift(np.ndarray(len(words) - 1, "<u4", packed, strides=3), 8, out=words[:-1])
    out[-4:] = 0, *packed[-3:]


def _widen_big_endian(packed: np.ndarray, out: np.ndarray) -> None:
    out.reshape(-1, 4)[:, :3], out[3::4] = packed.reshape(-1, 3), 0
