"""Tells whether an input still holds what it held, so that a file which was only touched is not done again."""

from bisect import bisect_left
from zlib import crc32

import numpy as np

from gpufp.captures import Capture

OUTLINED = 1 << 15
"""The outline of an input of this many samples covers them all, so it needs no checksum."""
_PAGE, _BLOCK = 4096, 1 << 19
_MODULUS = 1 << 64


def checksum(capture: Capture, start: int, stop: int) -> int:
    """Of the stored bytes of these samples. Those of neighbouring stretches add up, by `joined`, to that of the whole.

    Each page's words are summed, and the sums weighed by place. A hash would take longer than a GPU takes over the
    samples.
    """
    width, total = capture.sample_type.sample_bytes, 0
    step = _BLOCK // width
    buffer = np.empty(min(step, max(stop - start, 0)) * width + 2 * _PAGE, np.uint8)
    for first in range(start, stop, step):
        last = min(first + step, stop)
        page, lead = divmod(first * width, _PAGE)
        end = lead + (last - first) * width
        pages = buffer[: -(-end // _PAGE) * _PAGE].reshape(-1, _PAGE)
        buffer[:lead] = buffer[end : pages.size] = 0
        capture.read_raw(first, last, buffer[lead:end])
        # The second sum sees the top bits, such as Q's signs, which the first carries away in pairs.
        sums = pages.view("<u8").sum(axis=1) + pages.view("<u4").sum(axis=1, dtype=np.uint64)
        weights = np.arange(page + 1, page + 1 + len(pages), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        total += int(sums @ (weights ^ weights >> np.uint64(29) | np.uint64(1)))
    return total % _MODULUS


def joined(one: int, other: int) -> int:
    return (one + other) % _MODULUS


def outline(capture: Capture, samples: int) -> str:
    """A digest of what the metadata says of the first `samples`, and of their two ends."""
    pieces, kind = capture.pieces, capture.sample_type
    count = max(bisect_left(pieces.firsts, samples), 1)
    said = [[*column[:count]] for column in (pieces.firsts, pieces.centers, pieces.times)]
    marks = [tuple(span) for span in capture.annotations if span.start < samples]
    digest = crc32(repr((capture.dtype, kind.q_first, capture.sample_rate, said, marks)).encode())
    ends = [(0, samples)] if samples <= OUTLINED else [(0, OUTLINED // 2), (samples - OUTLINED // 2, samples)]
    for start, stop in ends:
        capture.read_raw(start, stop, raw := np.empty((stop - start) * kind.sample_bytes, np.uint8))
        digest = crc32(raw.data, digest)
    return f"{digest:08x}"
