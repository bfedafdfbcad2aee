"""What is new among a job's inputs: once for plain files, and round after round for streams and followed files."""

import glob
import os
import threading
import time
import warnings
from collections.abc import Generator
from contextlib import ExitStack
from itertools import count
from typing import Any, NamedTuple

from gpufp.dataset import Options, find_sources
from gpufp.dataset.sources import NoCapturesError, Source, each_input, matching
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.jobs.pipes import Pipe, is_stream, stream_name

_ROUND_SECONDS = 0.3
# Listing many files takes at most about this share of the time.
_LISTING_SHARE = 0.1


class News(NamedTuple):
    sources: list[Source] | None
    """None if the files were not listed this time."""
    pipes: list[Pipe]


def _is_there(name: Any) -> bool:
    if not isinstance(name, str | os.PathLike) or os.path.lexists(name):
        return True
    return next(matching(os.path.expanduser(name)), None) is not None  # noqa: PTH111


class Feed:
    """Setting `stop` ends it, after what has been read from its streams."""

    def __init__(self, inputs: Any, options: Options, follow: bool, stop: threading.Event | None) -> None:
        self.options, self.follow, self.stop = options, follow, stop or threading.Event()
        inputs = [inputs] if is_stream(inputs) else inputs
        inputs = [*inputs] if isinstance(inputs, list | tuple) and any(map(is_stream, inputs)) else each_input(inputs)
        self.streams = [name for name in inputs if is_stream(name)]
        self.names = [name for name in inputs if not is_stream(name)]
        if options.labels and self.streams and not self.names:
            raise UsageError("--labels names files, and a stream has none. Leave it out, or record to a file")
        if len({stream_name(stream) for stream in self.streams}) < len(self.streams):
            raise UsageError("a stream is named twice, and can be read only once. Name it once")
        self.is_live = follow or bool(self.streams)
        if follow and not all(isinstance(name, str | os.PathLike) for name in self.names):
            raise UsageError("follow is for files and folders, and arrays do not grow. Leave it out")
        # A pattern may wait for its first file, but a plain name that is not there is a slip.
        names = [name for name in self.names if not (follow and glob.has_magic(str(name))) or _is_there(name)]
        self.sources = self._listing(names) if names or not inputs else []

    def _listing(self, names: list[Any]) -> list[Source]:
        try:
            return find_sources(names, labels=self.options.labels, options=self.options.reading)
        except NoCapturesError:
            if self.follow:
                return []
            raise

    def _relisted(self) -> list[Source] | None:
        """A folder that goes away as it is listed, or a labels file that is half saved, must not end the job."""
        names = [*filter(_is_there, self.names)]
        try:
            self.sources = self._listing(names) if names else []
        except FileError as failure:
            warnings.warn(str(failure), GpufpWarning, stacklevel=2)
            return None
        return self.sources

    def rounds(self, taken: set[str], first_wait: float) -> Generator[News, None, None]:
        """Each stream gets a name that is not `taken`, and `first_wait` seconds to bring its first samples."""
        hurry, next_listing, due = threading.Event(), 0.0, time.monotonic() + max(first_wait, _ROUND_SECONDS)
        with ExitStack() as stack:
            pipes = []
            for stream in self.streams:
                numbered = (stream_name(stream) + f"#{number}" * (number > 1) for number in count(1))
                name = next(name for name in numbered if name not in taken)
                pipes.append(Pipe(stream, name, self.options.reading, hurry))
                stack.callback(pipes[-1].close)
            for number in count():
                hurry.clear()
                if (pipes or number) and not any(pipe.is_backed_up for pipe in pipes):
                    hurry.wait(max(due - time.monotonic(), 0))
                began, sources, is_stopped = time.monotonic(), None if number else self.sources, self.stop.is_set()
                if number and self.follow and began >= next_listing and not is_stopped:
                    sources = self._relisted()
                    next_listing = began + (time.monotonic() - began) / _LISTING_SHARE
                for pipe in pipes if is_stopped else ():
                    pipe.close()
                yield News(sources, pipes)
                pipes, due = [pipe for pipe in pipes if not pipe.has_ended], began + _ROUND_SECONDS
                if not pipes and (self.stop.is_set() or not self.follow):
                    return
