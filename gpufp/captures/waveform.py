"""Rohde & Schwarz waveforms: tags in braces, with 16-bit I and Q in the last (`.wv`) or in a `.wvd` file."""

import re
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from gpufp.captures.capture import Capture
from gpufp.captures.headed import plain_capture, positive, tuned
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, read_head
from gpufp.captures.problems import parsing
from gpufp.captures.sample_types import SampleType
from gpufp.errors import FileError

MOST_TAGS = 100_000
MOST_TAG_BYTES = 1 << 20
_KIND = "R&S waveform"
_TYPE = SampleType("<i2", True)
# A tag is {NAME: text}, or {NAME-COUNT:#bytes} where COUNT includes the #.
_TAG = re.compile(rb"\s*\{([^{}:]{1,80}?)(?:-(\d{1,18}): ?#|:([^}]*)\})")


def open_waveform(path: Path, head: Head, options: ReadOptions) -> Capture:
    options.channel_of(path, 1)
    with parsing(path, _KIND), path.open("rb") as file:
        tags, start, size = _tags(path, file, head.size)
        if size is not None:
            capture = plain_capture(path, "wv", _TYPE, start, min(size, head.size - start), stated=size // 4)
        elif tags["TYPE"] == "RAW16LE" and tags.get("COMPONENTS", "IQ") == "IQ":
            data_path = path.with_suffix(".WVD" if path.suffix.isupper() else ".wvd")
            capture = plain_capture(data_path, "wv", _TYPE, 0, read_head(data_path).size)
            capture.path, capture.files = path, (path, data_path)
        else:
            raise ValueError("it has no WAVEFORM tag")
        if len({positive(rate) for rate in tags.get("MWV_SEGMENT_CLOCK", "").split(",")}) > 1:
            raise FileError(path, "has segments at different sample rates. Save each by itself")
        ends = accumulate(int(length) for length in tags.get("MWV_SEGMENT_LENGTH", "0").split(","))
        capture.pieces = replace(capture.pieces, firsts=sorted({0, *(end for end in ends if 0 < end < len(capture))}))
    rate = tags.get("MWV_SEGMENT_CLOCK", "").partition(",")[0] or tags.get("CLOCK")
    return tuned(capture, rate, tags.get("FREQUENCY"))


def _tags(path: Path, file: BinaryIO, file_size: int) -> tuple[dict[str, str], int, int | None]:
    """The tags of text, and the offset and size of the samples."""
    tags: dict[str, str] = {}
    offset = 0
    for _ in range(MOST_TAGS):
        for reach in (256, MOST_TAG_BYTES):
            file.seek(min(offset, file_size))
            if tag := _TAG.match(file.read(reach)):
                break
        else:
            return tags, 0, None
        name, offset = tag[1].decode("latin-1").strip().upper(), offset + tag.end()
        if tag[2] is None:
            tags[name] = tag[3].decode("latin-1").strip()
        elif name == "WAVEFORM":
            return tags, offset, max(int(tag[2]) - 1, 0)
        elif name == "WWAVEFORM":
            raise FileError(path, "is an encrypted waveform, which only a generator can play. Record what it plays")
        else:
            offset += int(tag[2])
    raise FileError(path, f"has more than the limit of {MOST_TAGS:,} tags. Save it with fewer")
