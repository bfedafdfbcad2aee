"""Tells whether an input still holds what it held, so that a file which was only touched is not done again."""

from bisect import bisect_left
from itertools import pairwise
from zlib import crc32

import numpy as np

from gpufp.captures import Capture
from gpufp.device import CPU, Array, Backend, Kernel

OUTLINED = 1 << 15
"""The outline of an input of this many samples covers them all, so it needs no checksum."""
_PAGE_WORDS, _BLOCK = 4096, 1 << 16
_MODULUS = 1 << 64
_PAGE_SUMS = Kernel("page_sums", "page_sums")


def checksum(capture: Capture, start: int, stop: int) -> int:
    """Of these samples. Those of neighbouring stretches add up, by `joined`, to that of the whole."""
    edges = [start, *range(start - start % _BLOCK + _BLOCK, stop, _BLOCK), stop]
    return sum(checksum_of(capture[first:end], first) for first, end in pairwise(edges) if end > first) % _MODULUS


def checksum_of(samples: Array, start: int, backend: Backend = CPU) -> int:
    """The same from the samples themselves, where a GPU has them. A hash on the host would not keep up with it.

    The words of each page of the capture are summed, and the sums are weighed by their places.
    """
    words = samples.view(np.uint32)
    page, lead = divmod(start * (samples.itemsize // 4), _PAGE_WORDS)
    if backend.has_kernels:
        on_device = backend.xp.empty(-(-(lead + len(words)) // _PAGE_WORDS), np.uint64)
        backend.launch(_PAGE_SUMS, len(on_device), 128, words, len(words), lead, on_device)
        sums = backend.to_host(on_device)
    else:
        pages = (
            words
            if lead == len(words) % _PAGE_WORDS == 0
            else np.pad(words, (lead, -(lead + len(words)) % _PAGE_WORDS))
        )
        sums = pages.reshape(-1, _PAGE_WORDS).sum(axis=1, dtype=np.uint64)
    weights = np.arange(page + 1, page + 1 + len(sums), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return int(sums @ (weights ^ weights >> np.uint64(29) | np.uint64(1)))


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
