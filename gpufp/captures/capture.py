"""An open capture: what is known about it, and random access to its samples."""

import datetime as dt
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpufp.captures.clock import EPOCH, SECOND
from gpufp.captures.decoding import decode, decode_on_host
from gpufp.captures.sample_types import SampleType
from gpufp.captures.spans import Pieces, Span
from gpufp.captures.stores import Store, read_spans
from gpufp.device import Array, Backend
from gpufp.errors import UsageError

# Few enough that a block's bytes are still in the cache when they are converted.
_BLOCK_SAMPLES = 1 << 17


@dataclass(kw_only=True, eq=False, repr=False)
class Capture:
    """One channel of a recording. `open_capture` makes it; reading is safe from any thread.

    Slices are complex64, or float32 for real samples. Integers are scaled to the range -1 to 1, and DC is kept.
    """

    path: Path
    format: str
    sample_type: SampleType
    """The layout of the bytes that `read_raw` gives."""
    store: Store
    pieces: Pieces
    dtype: str = ""
    """The type in the file, by its SigMF name if it has one."""
    name: str = ""
    """What a table's `file` column shows."""
    files: tuple[Path, ...] = ()
    """Every file on disk that the capture is read from."""
    sample_rate: float | None = None
    channels: int = 1
    channel: int = 0
    variable: str | None = None
    origins: dict[str, str] = field(default_factory=dict)
    """Where `dtype`, `sample_rate` and the others came from: an option, the metadata, the file name and so on."""
    find_annotations: Callable[[], Sequence[Span]] = tuple

    def __post_init__(self) -> None:
        self.dtype = self.dtype or self.sample_type.name
        self.files = self.files or (self.path,)

    @property
    def center_frequency(self) -> float | None:
        """That of the first piece."""
        return self.pieces.centers[0]

    @property
    def datetime(self) -> dt.datetime | None:
        """When the first sample was taken, in UTC."""
        time = self.pieces.times[0] if self.pieces.times else None
        return None if time is None else EPOCH + dt.timedelta(microseconds=time // 1000)

    def datetimes_at(self, samples: ArrayLike) -> np.ndarray:
        """When each of these samples was taken, as `datetime64[ns]` in UTC. NaT without a time and a rate."""
        places = np.asarray(samples, np.int64)
        if not self.pieces.times or not self.sample_rate:
            return np.full(places.shape, "NaT", "M8[ns]")
        pieces = np.maximum(self.pieces.starts.searchsorted(places, "right") - 1, 0)
        elapsed = np.rint((places - self.pieces.starts[pieces]) * (SECOND / self.sample_rate))
        return self.pieces.datetimes[pieces] + elapsed.astype("m8[ns]")

    @property
    def is_complex(self) -> bool:
        return self.sample_type.is_complex

    @cached_property
    def annotations(self) -> Sequence[Span]:
        """The spans that the file itself marks, in order of their starts. Each lies within the capture."""
        return self.find_annotations()

    def __len__(self) -> int:
        return self.pieces.samples

    def __repr__(self) -> str:
        return f"<Capture {self.name}: {len(self):,} samples of {self.dtype}, sample_rate={self.sample_rate}>"

    def read_raw(self, start: int, stop: int, out: np.ndarray) -> None:
        """Fill `out`, which is `(stop - start) * sample_type.sample_bytes` contiguous bytes, with undecoded samples."""
        start, stop = int(start), int(stop)
        if not 0 <= start <= stop <= len(self):
            raise UsageError(f"{self.name} has {len(self):,} samples, so {start:,} to {stop:,} cannot be read")
        size = (stop - start) * self.sample_type.sample_bytes
        if out.dtype != np.uint8 or out.size != size or not out.flags.c_contiguous:
            raise UsageError(f"out must be a contiguous uint8 array of {size:,} bytes")
        if size:
            self.store.read(start, stop, out.reshape(-1))

    def read_to(self, backend: Backend, start: int, stop: int) -> Array:
        """Samples [start, stop) on the device. A GPU gets the file's own bytes from pinned memory, and decodes them."""
        if not backend.has_kernels:
            return self[start:stop]
        raw = backend.staging_buffer((stop - start) * self.sample_type.sample_bytes)
        self.read_raw(start, stop, raw)
        return decode(raw[None], self.sample_type, backend)[0][0]

    def read_spans(self, starts: ArrayLike, counts: ArrayLike, out: np.ndarray, fill: int = 0) -> None:
        """Start each row of the bytes `out` with a span's undecoded samples, and end it in the byte `fill`.

        Spans may come in any order and overlap. Those that lie close together are one read.
        """
        starts, counts = np.broadcast_arrays(np.asarray(starts, np.int64), np.asarray(counts, np.int64))
        if starts.min(initial=0) < 0 or counts.min(initial=0) < 0 or (starts + counts).max(initial=0) > len(self):
            raise UsageError(f"{self.name} has {len(self):,} samples, and a span lies outside them")
        size = int(counts.max(initial=0)) * self.sample_type.sample_bytes
        is_matrix = out.dtype == np.uint8 and out.ndim == 2 and out.flags.c_contiguous
        if not is_matrix or out.shape[:1] != starts.shape or out.shape[1] < size:
            raise UsageError(f"out must be a contiguous uint8 array of {starts.size:,} rows of {size:,} bytes or more")
        read_spans(self.store, self.sample_type.sample_bytes, starts, counts, out, fill)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            place = range(len(self))[operator.index(index)]
            return self._decoded(place, place + 1)[0]
        wanted = range(len(self))[index]
        if wanted.step == 1 or not wanted:
            return self._decoded(wanted.start, wanted.start + len(wanted))
        samples: np.ndarray = np.empty(len(wanted), self.sample_type.decoded)
        count = max(1, _BLOCK_SAMPLES // abs(wanted.step))
        for first in range(0, len(wanted), count):
            part = wanted[first : first + count]
            low, high = sorted((part[0], part[-1]))
            samples[first : first + count] = self._decoded(low, high + 1)[:: wanted.step]
        return samples

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def _decoded(self, start: int, stop: int) -> np.ndarray:
        samples: np.ndarray = np.empty(stop - start, self.sample_type.decoded)
        if start == stop:
            return samples
        if not self.sample_type.needs_decoding:
            self.store.read(start, stop, samples.view(np.uint8))
            return samples
        width = self.sample_type.sample_bytes
        block = np.empty(min(len(samples), _BLOCK_SAMPLES) * width, np.uint8)
        for first in range(0, len(samples), _BLOCK_SAMPLES):
            part = samples[first : first + _BLOCK_SAMPLES]
            raw = block[: len(part) * width]
            self.store.read(start + first, start + first + len(part), raw)
            decode_on_host(raw, self.sample_type, part)
        return samples
