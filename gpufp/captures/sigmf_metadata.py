"""SigMF's JSON, read within limits and with each field's type checked."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from gpufp.captures import clock
from gpufp.captures.label_text import tidy
from gpufp.captures.probing import read_head, refuse_text
from gpufp.captures.problems import parsing, shown, warn
from gpufp.errors import FileError

MOST_METADATA_BYTES = 256 << 20
MOST_NESTING = 64
MOST_OBJECTS = 4_000_000
_MOST_INDEX = 2**63 - 1
_STRING = re.compile(rb'"[^"]*"')
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def check_metadata_size(path: str | Path, size: int) -> None:
    if size > MOST_METADATA_BYTES:
        limit = MOST_METADATA_BYTES >> 20
        raise FileError(path, f"has {size >> 20:,} MiB of metadata, past the limit of {limit} MiB. Split the recording")


def load_json(path: Path) -> "Fields":
    check_metadata_size(path, read_head(path).size)
    with parsing(path, "SigMF file"):
        return parse_json(path, path.read_bytes())


def parse_json(path: str | Path, data: bytes) -> "Fields":
    if data.lstrip().startswith((b"<", b"version ")):
        refuse_text(path, data[:4096])
    text = data.decode(json.detect_encoding(data), "replace")
    _check_structure(path, text.encode())
    try:
        document = json.loads(text, strict=False)
    except ValueError as failure:
        raise FileError(path, f"is not valid JSON ({failure}). Mend that place, or copy the file again") from None
    if not isinstance(document, dict):
        raise FileError(path, "is not SigMF metadata, which is a JSON object. Check the file")
    # Early versions of sigmf-python, with which ORACLE was made, could save their whole object.
    wrapped = document.get("_metadata")
    return Fields(path, "the top level", wrapped if isinstance(wrapped, dict) else document)


def _check_structure(path: str | Path, data: bytes) -> None:
    """Refuse, by its brackets alone, what would exhaust the parser's stack or memory."""
    if data.count(b"{") + data.count(b"[") > MOST_OBJECTS:
        raise FileError(path, f"has more than the limit of {MOST_OBJECTS:,} objects and lists. Split the recording")
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = np.frombuffer(_STRING.sub(b"", structure)[: 2 * MOST_OBJECTS], np.uint8)
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > MOST_NESTING:
        raise FileError(path, f"nests deeper than the limit of {MOST_NESTING} levels. Flatten its metadata")


@dataclass(slots=True)
class Fields:
    """One JSON object. A field that is missing or null is None; one of the wrong kind is an error."""

    path: str | Path
    place: str
    values: dict[str, Any]
    index: int | None = None

    def wrong(self, key: str, wanted: str) -> FileError:
        place = self.place if self.index is None else f"{self.place}[{self.index}]"
        return FileError(self.path, f"{key} in {place} is {shown(self.values.get(key))}; it must be {wanted}")

    def has_any(self, keys: Iterable[str]) -> bool:
        return any(self.values.get(key) is not None for key in keys)

    def section(self, key: str) -> "Fields":
        if not isinstance(self.values.get(key), dict):
            raise self.wrong(key, "an object")
        return Fields(self.path, key, self.values[key])

    def entries(self, key: str) -> Iterator["Fields"]:
        items = self.values.get(key)
        items = [items] if isinstance(items, dict) and items else items or None
        if not isinstance(items, list | None):
            raise self.wrong(key, "a list")
        for place, item in enumerate(items or ()):
            if not isinstance(item, dict):
                raise FileError(self.path, f"{key}[{place}] is {shown(item)}; it must be an object")
            yield Fields(self.path, key, item, place)

    def number(self, key: str) -> float | None:
        value = self.values.get(key)
        if value is None:
            return None
        try:
            if not isinstance(value, bool) and math.isfinite(number := float(value)):
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        raise self.wrong(key, "a number")

    def whole(self, key: str) -> int | None:
        value = self.values.get(key)
        if value is None:
            return None
        if type(value) is not int:
            number = self.number(key)
            value = int(number) if number is not None and number.is_integer() else -1
        if not 0 <= value <= _MOST_INDEX:
            raise self.wrong(key, "a whole number, 0 or more")
        return value

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        if value is None:
            return None
        if isinstance(value, (dict, list)):
            raise self.wrong(key, "text")
        # JSON can spell half of a surrogate pair, which no table could store.
        return tidy(str(value).encode(errors="replace").decode()) or None

    def time(self, key: str) -> tuple[int | None, int]:
        """As `clock.from_iso`. The samples are worth reading without it, so one that is no time is only a warning."""
        if (value := self.values.get(key)) not in (None, ""):
            try:
                return clock.from_iso(value.strip())
            except (AttributeError, ValueError):
                warn(self.path, self.wrong(key, "like 2024-01-31T12:00:00Z to be used").problem)
        return None, 0

    def file_name(self, key: str) -> str | None:
        """A name that cannot lead out of the metadata's own folder."""
        name = self.text(key) and str(self.values[key]).strip().encode(errors="replace").decode()
        if name is not None and (PureWindowsPath(name).name != name or name == ".." or "\0" in name):
            raise self.wrong(key, "the bare name of a file in the same folder")
        return name
