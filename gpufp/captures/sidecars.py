"""Quick looks for the files that describe a capture from beside it. Every capture pays for these, so they use text."""

import os
import re
from pathlib import Path

from gpufp.captures.probing import read_head
from gpufp.captures.signatures import format_of

PORTAPACK_EXTENSIONS = ("c16", "c8")
_DESCRIBED = {"hdr": ("",), "wvd": (".wvh", ".WVH"), "txt": (".C16", ".c16", ".C8", ".c8")}


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK)


def has_sigmf_metadata(path: Path, kind: str) -> bool:
    """Whether NAME.sigmf-meta or NAME.KIND.sigmf-meta is there. It may yet describe another file."""
    text = str(path)
    suffix = ".SIGMF-META" if text.endswith("SIGMF-DATA") else ".sigmf-meta"
    return _exists(text + suffix) or (bool(kind) and _exists(text[: -len(kind) - 1] + suffix))


def gnu_radio_header(path: Path) -> Path | None:
    if not _exists(header := f"{path}.hdr"):
        return None
    found = format_of(read_head(header).data)
    return Path(header) if found and found.reader.startswith("gnu_radio") else None


def described_by(path: str) -> tuple[str, ...]:
    """The files whose readers would open this one for themselves."""
    stem, _, ending = path.rpartition(".")
    return tuple(stem + each for each in _DESCRIBED.get(ending.lower(), ()))


def portapack_values(path: Path) -> tuple[Path, float | None, float | None] | None:
    """NAME.TXT, and the rate and the centre frequency in it."""
    for note in map(path.with_suffix, (".TXT", ".txt")):
        if note.is_file():
            values = dict(re.findall(rb"(?m)^\W*(\w+) *= *(\d{1,15})\s*$", read_head(note).data))
            rate, center = (float(values.get(key, 0)) or None for key in (b"sample_rate", b"center_frequency"))
            return note, rate, center
    return None
