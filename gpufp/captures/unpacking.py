"""Keeps the last thing that had to be unpacked or parsed whole, since a job opens the same capture many times."""

import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from gpufp.errors import FileError

Result = TypeVar("Result")

MOST_UNPACKED_BYTES = 4 << 30
_KEPT = 2
_SMALL_BYTES = 1 << 16

_lock = threading.RLock()
_recent: dict[Hashable, Any] = {}


def check_unpacked_size(path: Path, size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise FileError(
            path,
            f"has {size / 2**30:,.1f} GiB to unpack in memory, past the limit of {MOST_UNPACKED_BYTES >> 30} GiB. "
            "Save it as SigMF, .npy or HDF5, which are read in place",
        )


def unpacked(path: Path, part: Hashable, size: int, unpack: Callable[[], Result]) -> Result:
    """What `unpack` gives for this part of the file as it is now. `size` is about how many bytes that takes."""
    check_unpacked_size(path, size)
    if size < _SMALL_BYTES:
        return unpack()
    status = path.stat()
    key = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, part
    with _lock:
        if key not in _recent:
            for old in list(_recent)[: 1 - _KEPT]:
                del _recent[old]
            _recent[key] = unpack()
        _recent[key] = _recent.pop(key)
        return _recent[key]
