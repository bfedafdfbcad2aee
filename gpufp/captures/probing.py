"""A look at a few of a file's bytes, so that what is not samples of the stated type is never read as such."""

import codecs
import json
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpufp.captures.capture import Capture
from gpufp.captures.open_files import OPEN_FLAGS
from gpufp.captures.problems import read_error
from gpufp.errors import FileError

HEAD_BYTES = 4096
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0e-\x1f\x7f]")
_PROBES, _PROBE_SAMPLES = 8, 512
# The top bytes of the floats from 2^-39 to 2^17, which is less than one jump apart.
_ORDINARY = bytes(top | sign for top in range(0x2C, 0x48) for sign in (0, 0x80))
_JUMP_OCTAVES = 60


class Head(NamedTuple):
    """A file's size and its first bytes."""

    size: int
    data: bytes


def read_head(path: str | Path) -> Head:
    try:
        descriptor = os.open(path, OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
                raise FileError(path, f"is {kind}, not a file. Name a saved file")
            return Head(status.st_size, os.read(descriptor, HEAD_BYTES))
        finally:
            os.close(descriptor)
    except OSError as failure:
        raise read_error(path, failure) from None


def encoding_of(data: bytes) -> str:
    """UTF-8, or the UTF-16 of a spreadsheet's "Unicode text"."""
    return json.detect_encoding(data)


def is_text(data: bytes) -> bool:
    if len(data) < 8 or _CONTROL.search(data):
        return False
    if not (b"\n" in data or b"\r" in data or data[:1] in b"<{" or (len(data) < 256 and b" " in data)):
        return False
    # A page in a legacy encoding has a few bytes that are not UTF-8. Of 8-bit samples, about half are not.
    return codecs.decode(data, "utf-8", "replace").count("\ufffd") <= len(data) // 20


def refuse_text(path: str | Path, data: bytes) -> None:
    if not is_text(data):
        return
    if data.startswith(b"version https://git-lfs"):
        raise FileError(path, "is text, not samples: a Git LFS pointer. Fetch the capture with git lfs pull")
    if re.search(rb"<(!doctype|html|\?xml)", data, re.IGNORECASE):
        raise FileError(path, "is text, not samples: a web page. Download the capture itself, by its raw link")
    raise FileError(path, "is text, not samples. If it is a table of samples, name it .csv")


def _probes(capture: Capture) -> Iterator[bytes]:
    """Short blocks from all over the capture."""
    count = min(len(capture), _PROBE_SAMPLES)
    block = np.empty(count * capture.sample_type.sample_bytes, np.uint8)
    for start in range(0, len(capture) - count + 1, max(_PROBE_SAMPLES, len(capture) // _PROBES)):
        capture.read_raw(start, start + count, block)
        yield block.tobytes()


def is_plausibly_cu8(capture: Capture) -> bool:
    """Whether some stretch keeps to mid-scale. Signed and floating types all have bytes near 0 and 255."""
    for probe in _probes(capture):
        values = np.frombuffer(probe, np.uint8)
        if not len(values):
            return True
        centred = all(abs(values[lane::2].mean() - 127.5) < 16 for lane in range(2))
        if centred and np.mean((values < 16) | (values > 239)) < 0.02:
            return True
    return False


def check_floats(capture: Capture, head: Head | None = None) -> None:
    """Refuse other types read as floats. `head` saves a read, where the samples start at the file's first byte."""
    stored = capture.sample_type.stored
    if stored.kind != "f":
        return
    if head and stored == np.float32 and not head.data[3::4].translate(None, _ORDINARY):
        return
    data = b"".join(_probes(capture))
    if is_garbled(data, stored):
        raise FileError(
            capture.path,
            f"read as {capture.dtype} its values make no signal, so the type is probably wrong. "
            "Give the right one with --dtype, such as cs16, cu8, cf32 or cf64",
        )


def are_paired_singles(data: bytes) -> bool:
    """Whether both halves of each float64 are float32 values of like size. A true one's low half is random or empty."""
    words = np.unique(np.frombuffer(data, "<u8")).view("<u4").reshape(-1, 2)
    words = words[words[:, 0] << 3 != 0]
    octaves = (words >> 23 & 0xFF).astype(np.int64)
    return len(words) >= 16 and bool(np.mean(np.abs(octaves[:, 0] - octaves[:, 1]) < 24) > 0.9)


def is_garbled(data: bytes, stored: np.dtype) -> bool:
    """No signal, at any gain, leaps by 360 dB from sample to sample. The bits of another type do so all the time."""
    words, layout = np.frombuffer(data, stored.str.replace("f", "u")), np.finfo(stored)
    if stored.str == "<f8" and are_paired_singles(data):
        return True
    pairs = (words[: len(words) // 2 * 2] << 1 >> 1).reshape(-1, 2)
    magnitudes = np.maximum(pairs[:, 0], pairs[:, 1])
    infinity = (2**layout.nexp - 1) << layout.nmant
    nan = infinity | 1 << layout.nmant - 1
    # Silence, and the infinities and NaNs that arithmetic makes, say nothing about the type.
    magnitudes = magnitudes[(magnitudes != 0) & (magnitudes != infinity) & (magnitudes != nan)]
    if len(magnitudes) < 16:
        return False
    octaves = (magnitudes >> layout.nmant).astype(np.int64)
    if np.mean(np.abs(np.diff(octaves)) >= _JUMP_OCTAVES) > 0.1 or np.mean(octaves == 0) > 0.9:
        return True
    if layout.bits == 64:
        # Two float32 read as one float64 fall outside what float32, and so we, can hold, or else look like a signal.
        return bool(np.mean(np.abs(octaves - 1023) > 150) > 0.9)
    # Whole numbers stored as float64 have an empty low half, and a high half that reads as 1.875 to 16.
    is_narrow = magnitudes.min() >= 0x3FF00000 and magnitudes.max() < 0x41800000
    return bool(is_narrow and not pairs[:, 0].any() and len(np.unique(magnitudes)) > 3)
