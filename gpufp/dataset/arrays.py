"""Arrays and open captures, where a job takes files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.captures import Capture, Pieces, ReadOptions, SampleType
from gpufp.captures.stores import MemoryStore
from gpufp.device import to_host
from gpufp.errors import FileError, UsageError

IN_MEMORY = "memory"


def capture_of(x: Any, name: str) -> Capture:
    """A vector is one recording, and a matrix has a burst in each row."""
    samples = to_host(x)
    if samples.dtype.kind not in "iufc" or samples.ndim not in (1, 2):
        given = f"has {samples.ndim} axes of {samples.dtype}"
        raise UsageError(f"{name} {given}; give a path, a capture, a vector of samples, or [bursts, samples]")
    sample_type = SampleType(np.dtype(np.float32).str, is_complex=samples.dtype.kind == "c")
    pieces = (
        Pieces.of_rows(samples.size, samples.shape[1], [None])
        if samples.ndim == 2 and samples.size
        else Pieces(samples.size)
    )
    store = MemoryStore(np.ascontiguousarray(samples, sample_type.decoded).reshape(-1))
    return Capture(
        path=Path(name).absolute(), format=IN_MEMORY, sample_type=sample_type, store=store, pieces=pieces, name=name
    )


def reopened(capture: Capture, options: ReadOptions) -> Capture:
    """An array takes a rate and a centre. An open capture has been read its own way already."""
    takes = ("sample_rate", "center_frequency") if capture.format == IN_MEMORY else ()
    given = [name for name, value in vars(options).items() if value is not None and value is not False]
    if refused := [name for name in given if name not in takes]:
        raise FileError(capture.name, f"is already open, so {refused[0]} cannot apply. Give that to open_capture")
    if not given:
        return capture
    pieces = replace(capture.pieces, centers=[options.center_frequency])
    return replace(capture, sample_rate=options.sample_rate and float(options.sample_rate), pieces=pieces)
