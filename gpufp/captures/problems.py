"""One voice for what goes wrong with a file, whichever library met it."""

import errno
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from gpufp.errors import FileError, GpufpError, GpufpWarning

_MOST_LISTED = 12
_NO_MEMORY = "needs more memory than is free. Free some, or split the file"


def warn(path: str | Path, problem: str) -> None:
    warnings.warn(f"{path}: {problem}", GpufpWarning, stacklevel=2)


def read_error(path: str | Path, failure: OSError) -> FileError:
    if isinstance(failure, FileNotFoundError):
        return FileError(path, "does not exist. Check the path")
    cause = os.strerror(failure.errno) if failure.errno else str(failure)
    return FileError(path, f"cannot be read ({cause}). Check the path and its permissions")


def damaged(path: str | Path, kind: str, cause: object) -> FileError:
    return FileError(path, f"is not a readable {kind} ({' '.join(str(cause).split())[:200]}). Copy or save it again")


@contextmanager
def parsing(path: str | Path, kind: str) -> Iterator[None]:
    """Around a library's parser, which may raise nearly anything on a damaged file."""
    try:
        yield
    except (GpufpError, GpufpWarning):
        raise
    except MemoryError:
        raise FileError(path, _NO_MEMORY) from None
    except (FileNotFoundError, PermissionError) as failure:
        raise read_error(path, failure) from None
    except Exception as failure:
        if getattr(failure, "errno", None) == errno.ENOMEM:
            raise FileError(path, _NO_MEMORY) from None
        raise damaged(path, kind, str(failure) or type(failure).__name__) from None


def listed(items: Iterable[object]) -> str:
    """The first few of what may be very many."""
    first = [str(item) for item in islice(items, _MOST_LISTED + 1)]
    return ", ".join(first[:_MOST_LISTED]) + (", ..." if len(first) > _MOST_LISTED else "")


def shown(value: object) -> str:
    """A value from a file, short and with no control characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
