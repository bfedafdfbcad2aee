"""Keeps the files that were last read open, but never so many that a job of small files runs out of descriptors."""

import os
import threading
import weakref
from collections import deque
from pathlib import Path

from gpufp.captures.problems import read_error
from gpufp.errors import FileError

MOST_OPEN_FILES = 64
# Without O_NONBLOCK, opening a named pipe would wait for its writer.
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

_opened: "deque[weakref.ref[OpenFile]]" = deque()
_seeking = threading.Lock()


class _Descriptor(int):
    """Closes when its last user lets go, so never under a thread that is still reading."""

    def __del__(self, close=os.close) -> None:  # type: ignore[no-untyped-def]  # noqa: ANN001
        close(self)


class OpenFile:
    """Opens at the first read. Any number of threads may read at once, and a copy starts closed."""

    __slots__ = ("__weakref__", "descriptor")

    def __init__(self) -> None:
        self.descriptor: _Descriptor | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OpenFile, ()

    def fill(self, path: Path, offset: int, out: memoryview) -> None:
        try:
            descriptor = self.descriptor or self._open(path)
            while len(out):
                count = _read_at(descriptor, [out], offset)
                if not count:
                    raise FileError(path, "has become shorter since it was opened. Let it be written, then try again")
                out, offset = out[count:], offset + count
        except OSError as failure:
            raise read_error(path, failure) from None

    def _open(self, path: Path) -> _Descriptor:
        self.descriptor = descriptor = _Descriptor(os.open(path, OPEN_FLAGS))
        _opened.append(weakref.ref(self))
        if len(_opened) > MOST_OPEN_FILES and (oldest := _opened.popleft()()):
            oldest.descriptor = None
        return descriptor


def _seek_and_read(descriptor: int, buffers: list[memoryview], offset: int) -> int:
    with _seeking, open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(offset)
        return file.readinto(buffers[0]) or 0


_read_at = getattr(os, "preadv", _seek_and_read)
