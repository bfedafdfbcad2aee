"""What the formats share in which a header says where plain samples lie."""

import math
from dataclasses import replace
from pathlib import Path

from gpufp.captures.capture import Capture
from gpufp.captures.problems import warn
from gpufp.captures.sample_types import SampleType
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import FileStore, whole_frames


def positive(value: object) -> float | None:
    """A rate or a frequency from a header's field, if it is one."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if 0 < number < math.inf else None


def plain_capture(
    path: Path,
    kind: str,
    sample_type: SampleType,
    offset: int,
    size: int,
    *,
    stated: int | None = None,
    channels: int = 1,
    channel: int = 0,
) -> Capture:
    """The samples in the `size` bytes from `offset` on, of which the header counts `stated`."""
    width = sample_type.sample_bytes
    frame_bytes, size = width * channels, max(size, 0)
    if stated is None:
        samples = whole_frames(path, size, frame_bytes)
    else:
        samples = size // frame_bytes
        if samples != stated:
            state = "is cut short" if samples < stated else "disagrees with itself"
            warn(path, f"{state}: its header counts {stated:,} samples; reading the {samples:,} there")
    store = FileStore(path, frame_bytes, width, channel * width, (offset,))
    return Capture(
        path=path,
        format=kind,
        sample_type=sample_type,
        store=store,
        pieces=Pieces(samples),
        channels=channels,
        channel=channel,
    )


def tuned(capture: Capture, sample_rate: object, center: object, time: int | None = None) -> Capture:
    capture.sample_rate = positive(sample_rate)
    capture.pieces = replace(capture.pieces, centers=(positive(center),), times=(time,))
    return capture
