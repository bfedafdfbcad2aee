"""Standard input, named pipes and other streams of raw samples, each as a capture that keeps growing."""

import fcntl
import io
import os
import stat
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.captures import Capture, ReadOptions
from gpufp.captures.opening import open_with, printable
from gpufp.captures.problems import read_error
from gpufp.errors import FileError, GpufpWarning

STANDARD = "-"
_READ_BYTES = 1 << 20
_MOST_TAKEN, _MOST_WAITING = 16 << 20, 32 << 20
_LATE_SECONDS = 2.0


def is_stream(name: Any) -> bool:
    if not isinstance(name, str | os.PathLike):
        return isinstance(name, io.IOBase)
    with suppress(OSError, ValueError):
        return os.fspath(name) == STANDARD or stat.S_ISFIFO(Path(name).stat().st_mode)
    return False


def stream_name(stream: Any) -> str:
    return STANDARD if isinstance(stream, io.IOBase) else printable(stream)


@dataclass(slots=True)
class _Recent:
    """The store of a stream, which holds its samples from `first` on."""

    first: int
    width: int
    held: np.ndarray

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        assert start >= self.first, "the cutting reads further back than its reach"
        out[:] = self.held[(start - self.first) * self.width : (stop - self.first) * self.width]


def _like_a_file(name: str, options: ReadOptions) -> Capture:
    """A stream's name and the options mean what they would for a raw file."""
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Path(folder, Path(name).name)
        stand_in.write_bytes(bytes(4096))
        try:
            return open_with(stand_in, options, name)
        except FileError as failure:
            raise FileError(name, failure.problem) from None


class Pipe:
    """A thread empties the pipe as it fills, since a receiver that has to wait throws samples away."""

    def __init__(self, stream: Any, name: str, options: ReadOptions, news: threading.Event) -> None:
        """`news` is set when there is no point in waiting for more."""
        self.name, self._stream, self._news = name, stream, news
        self._template = replace(_like_a_file(stream_name(stream), options), name=name)
        if stream == STANDARD and os.isatty(0):
            raise FileError(STANDARD, "is a terminal. Pipe samples in, as in rtl_sdr - | gpufp ... - --dtype cu8")
        self._recent = _Recent(0, self._template.sample_type.sample_bytes, np.empty(0, np.uint8))
        self._waiting: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._received = self._taken = 0
        self._began: int | None = None
        self._told_late = 0.0
        self._is_closed = False
        self.has_ended = False
        """Whether `capture` has given the last sample."""
        self.has_news = False
        """Whether its last call gave more than the one before."""
        self.failure: str | None = None
        threading.Thread(target=self._drain, daemon=True).start()

    def _drain(self) -> None:
        try:
            if isinstance(self._stream, io.IOBase) and self._stream is not getattr(sys.stdin, "buffer", None):
                self._copy_from(self._stream)
            else:
                is_standard = stream_name(self._stream) == STANDARD
                with io.FileIO(0 if is_standard else self._stream, closefd=not is_standard) as file:
                    with suppress(OSError, AttributeError):
                        fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _READ_BYTES)
                    self._copy_from(file)
        except (OSError, ValueError) as failure:
            self.failure = str(read_error(self.name, OSError(*failure.args)))
        finally:
            self.close()

    def _copy_from(self, file: Any) -> None:
        read = getattr(file, "read1", file.read)
        while not self._is_closed and (chunk := read(_READ_BYTES)):
            if not isinstance(chunk, bytes):
                raise ValueError("it was opened as text")
            with self._changed:
                self._began = self._began or time.time_ns()
                self._waiting.append(chunk)
                self._received += len(chunk)
                if self.is_backed_up:
                    self._news.set()
                self._changed.wait_for(lambda: self._is_closed or self._received - self._taken < _MOST_WAITING)

    def close(self) -> None:
        """Reads no more. What has been read is still given."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._news.set()

    @property
    def is_backed_up(self) -> bool:
        """Whether there is more to do at once."""
        return self._is_closed or self._received - self._taken >= _MOST_TAKEN

    def capture(self, first: int) -> Capture:
        """As long as the stream so far. Only samples from `first` on can be read, now and later."""
        recent, was_backed_up, chunks = self._recent, self.is_backed_up, []
        with self._changed:
            enough = self._taken + _MOST_TAKEN
            while self._waiting and self._taken < enough:
                chunks.append(np.frombuffer(self._waiting.popleft(), np.uint8))
                self._taken += len(chunks[-1])
            self.has_ended = self._is_closed and not self._waiting
            self.has_news = bool(chunks) or self.has_ended
            self._changed.notify()
        first = max(first, recent.first)
        held = np.concatenate([recent.held[(first - recent.first) * recent.width :], *chunks])
        self._recent, samples = _Recent(first, recent.width, held), self._taken // recent.width
        if chunks and not self._is_closed:
            self._check_clock(samples, was_backed_up)
        pieces = replace(self._template.pieces, samples=samples, times=(self._began,))
        return replace(self._template, store=self._recent, pieces=pieces)

    def _check_clock(self, samples: int, is_backed_up: bool) -> None:
        """Samples that are late either wait here, or never came."""
        if not (rate := self._template.sample_rate) or self._began is None:
            return
        late = (time.time_ns() - self._began) / 1e9 - samples / rate
        if late < _LATE_SECONDS / 2:
            self._told_late = 0
        elif late > max(_LATE_SECONDS, 2 * self._told_late) and is_backed_up:
            self._told_late = late
            warnings.warn(
                f"{self.name}: the job is {late:.0f} s behind. It skips nothing, but a receiver that has to wait loses "
                "samples. Lower the sample rate, use a GPU, or record to files and give --follow",
                GpufpWarning,
                stacklevel=2,
            )
        elif late > _LATE_SECONDS and not is_backed_up and self._received == self._taken:
            self._began, self._told_late = self._began + int(late * 1e9), 0
            problem = f"{late:.1f} s of samples had not come by {time.strftime('%X')}, so datetime moves on by that"
            warnings.warn(f"{self.name}: {problem}. Check the receiver and --sample-rate", GpufpWarning, stacklevel=2)
