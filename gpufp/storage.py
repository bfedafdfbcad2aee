"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpufp.errors import FileError

TEMPORARY_SUFFIX = ".gpufp-tmp"


def write_error(path: Path, failure: OSError) -> FileError:
    cause = os.strerror(failure.errno) if failure.errno else str(failure)
    return FileError(path, f"cannot be written ({cause}). Make room there, or choose another place")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path to write, which replaces `path` once it is safely on disk. Missing folders are made."""
    path = Path(path)
    temporary = path.with_name(f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as failure:
        raise write_error(path, failure) from None
