"""SDRangel's `.sdriq`: a header of 32 bytes, then I and Q of 16 bits, or of 24 bits in the low end of 32."""

import struct
from pathlib import Path

import numpy as np

from gpufp.captures import clock
from gpufp.captures.capture import Capture
from gpufp.captures.headed import plain_capture, tuned
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head
from gpufp.captures.sample_types import SampleType
from gpufp.captures.stores import ConvertedStore

_HEADER_BYTES = 32


def open_sdriq(path: Path, head: Head, options: ReadOptions) -> Capture:
    options.channel_of(path, 1)
    rate, center, stamp, bits = struct.unpack_from("<IQQI", head.data)
    # Some versions wrote the header twice.
    start = _HEADER_BYTES * (2 if head.data[_HEADER_BYTES:].startswith(head.data[:12]) else 1)
    sample_type = SampleType("<i2", True) if bits == 16 else SampleType("<i4", True, spare_bits=8)
    capture = plain_capture(path, "sdriq", sample_type, start, head.size - start)
    if bits == 24:
        capture.store, capture.dtype = ConvertedStore(capture.store, 8, _to_full_scale), "ci24_le"
    # Version 6.16.2 went from seconds to milliseconds. Only one of them gives a date.
    return tuned(capture, rate, center, clock.plausible(stamp * 10**6) or clock.plausible(stamp * clock.SECOND))


def _to_full_scale(stored: np.ndarray, out: np.ndarray) -> None:
    # A decimator's overshoot can pass 24 bits.
    np.left_shift(stored.view("<i4").clip(-(2**23), 2**23 - 1), 8, out=out.view("<i4"))
