"""Where a picture or a report may be written. It replaces only an earlier one of ours, unless told otherwise."""

import tempfile
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from gpufp.errors import FileError
from gpufp.storage import atomic_write, write_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNATURE = "Drawn by gpufp"
_SIGNED_IN = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
PICTURES, PAGES = tuple(_SIGNED_IN), (".html", ".htm")
_HEAD, _TAIL = 2048, 1 << 16


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        # A PDF's description is near its end.
        if path.suffix.lower() == ".pdf":
            file.seek(max(path.stat().st_size - _TAIL, 0))
            return SIGNATURE.encode() in file.read()
        return SIGNATURE.encode() in file.read(_HEAD)


def check_destination(path: Path, endings: Collection[str], overwrite: bool) -> None:
    """Raises now whatever would stop the file from being written after the work."""
    try:
        if path.is_dir():
            raise FileError(path, f"is a folder. Name a file in it that ends in {' or '.join(endings)}")
        if path.suffix.lower() not in endings:
            raise FileError(path, f"must end in {' or '.join(endings)}")
        if path.exists() and not overwrite and not (path.is_file() and _is_ours(path)):
            raise FileError(path, "already exists, and gpufp did not draw it. Name another file, or give --overwrite")
        tempfile.TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()
    except OSError as failure:
        raise write_error(path, failure) from None


def save(figure: "Figure", path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a figure as PNG, SVG or PDF, whole or not at all. Only a picture from gpufp is replaced unasked.

    >>> save(spectrogram("capture.sigmf-meta"), "capture.png")  # doctest: +SKIP
    """
    path = Path(path)
    check_destination(path, PICTURES, overwrite)
    ending = path.suffix.lower()
    with atomic_write(path) as temporary:
        figure.savefig(temporary, format=ending[1:], metadata={_SIGNED_IN[ending]: SIGNATURE})
