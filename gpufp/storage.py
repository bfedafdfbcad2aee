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


def writable_path(name: str | os.PathLike[str]) -> Path:
    """Where a result of this name goes: through a link, and never in place of a device or a pipe."""
    path = Path(name)
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise FileError(path, "is a device or a pipe. Name a file")
        if path.name in ("", ".."):
            raise FileError(path, "is a folder. Give the result a name in it")
        return path.resolve() if path.is_symlink() else path
    except OSError as failure:
        raise write_error(path, failure) from None


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path to write, which replaces `path` once it is safely on disk. Missing folders are made."""
    path = writable_path(path)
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
