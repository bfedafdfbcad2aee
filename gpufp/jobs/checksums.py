"""Tells whether an input still holds what it held, so that a file which was only touched is not done again."""

from hashlib import sha256

import numpy as np

from gpufp.captures import Capture

_PAGE, _BLOCK = 4096, 1 << 19
_END_SAMPLES = 1 << 14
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
    pieces, digest = capture.pieces, sha256(repr((capture.sample_type, capture.sample_rate)).encode())
    count = max(int(pieces.starts.searchsorted(samples)), 1)
    for column in (pieces.starts, pieces.center_frequencies, pieces.datetimes):
        digest.update(column[:count].tobytes())
    digest.update(repr([tuple(span) for span in capture.annotations if span.start < samples]).encode())
    size = min(samples, _END_SAMPLES)
    raw = np.empty(size * capture.sample_type.sample_bytes, np.uint8)
    for start in dict.fromkeys((0, samples - size)):
        capture.read_raw(start, start + size, raw)
        digest.update(raw.data)
    return digest.hexdigest()[:16]
