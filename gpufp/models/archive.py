"""The model file: a ZIP archive of one JSON document, NumPy arrays and XGBoost's UBJSON. Nothing in it is code."""

import io
import json
import math
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.errors import FileError, UsageError
from gpufp.storage import atomic_write

FORMAT, VERSION = "gpufp-model", 2
MOST_MEMBERS = 1000
MOST_BYTES = 2 << 30
MOST_JSON_BYTES = 64 << 20

_DOCUMENT = "model.json"
_MEMBER = re.compile(r"model\.json|[a-z_0-9]{1,80}\.(npy|ubj)")
_LINK = "$member"
_RETRAIN = "Copy it again, or train a new model"


def write_archive(path: str | os.PathLike[str], state: dict[str, Any], plain: dict[str, Any]) -> None:
    """`state` may hold arrays and bytes at any depth. `plain` is JSON values, stored as they are."""
    members: dict[str, bytes] = {}

    def packed(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: packed(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [packed(item, key) for item in value]
        if not isinstance(value, np.ndarray | bytes):
            return value
        name = f"{len(members):03}_{key}.{'ubj' if isinstance(value, bytes) else 'npy'}"
        members[name] = value if isinstance(value, bytes) else _array_bytes(value)
        return {_LINK: name}

    document = {"format": FORMAT, "version": VERSION, "plain": plain, "state": packed(state, "state")}
    try:
        members = {_DOCUMENT: json.dumps(document, indent=1, default=_json_value).encode()} | members
    except (TypeError, ValueError) as problem:
        raise UsageError(f"the model's options and acquisition_ must be JSON values: {problem}") from None
    _check_sizes(Path(path), {name: len(contents) for name, contents in members.items()})
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, contents in members.items():
            # The default date is fixed, so the same model is always the same bytes.
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)


def _json_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is none")


def _array_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _check_sizes(path: Path, sizes: dict[str, int]) -> None:
    if len(sizes) > MOST_MEMBERS or sum(sizes.values()) > MOST_BYTES or sizes[_DOCUMENT] > MOST_JSON_BYTES:
        raise FileError(
            path,
            f"holds {sum(sizes.values()):,} bytes in {len(sizes):,} parts, which is more than a model may "
            f"({MOST_BYTES >> 30} GiB in {MOST_MEMBERS:,} parts, {MOST_JSON_BYTES >> 20} MiB of it JSON). "
            "Train on fewer emitters or shorter bursts",
        )


def damaged(path: str | os.PathLike[str], cause: Exception) -> FileError:
    detail = f"it lacks {cause}" if isinstance(cause, KeyError) else " ".join(str(cause).split())[:160]
    return FileError(path, f"is a damaged or edited model ({detail}). {_RETRAIN}")


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `write_archive` took."""
    path = Path(path)
    not_a_model = FileError(path, "is not a gpufp model, or is cut short. Give a file that gpufp train wrote")
    try:
        archive = zipfile.ZipFile(path)
    except OSError as failure:
        raise FileError(path, f"cannot be read ({failure.strerror}). Give a file that gpufp train wrote") from None
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise not_a_model from None
    with archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        if _DOCUMENT not in sizes:
            raise not_a_model
        _check_sizes(path, sizes)
        try:
            document = json.loads(_read(archive, _DOCUMENT))
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise not_a_model
            if document["version"] > VERSION:
                problem = f"has format version {document['version']}, and this gpufp reads up to {VERSION}"
                raise FileError(path, f"{problem}. Update gpufp")
            if strange := [name for name in sizes if not _MEMBER.fullmatch(name)]:
                raise ValueError(f"it holds a file named {strange[0]!r}")
            return _unpacked(document["state"], archive, set()), document["plain"]
        except FileError:
            raise
        except MemoryError:
            raise FileError(path, f"needs {sum(sizes.values()) >> 20:,} MiB of memory to open. Free some") from None
        except (*DAMAGE, zipfile.BadZipFile, zlib.error, EOFError, OSError) as failure:
            raise damaged(path, failure) from None


DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError)
"""What the parts of a model raise when they are missing, of the wrong kind or do not fit each other."""


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """Never unpacks more than the directory declares, whatever the member really holds."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed by an unexpected method")
    with archive.open(info) as member:
        return member.read(info.file_size)


def _unpacked(value: Any, archive: zipfile.ZipFile, seen: set[str]) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, archive, seen) for item in value]
    if not isinstance(value, dict):
        return value
    if _LINK not in value:
        return {key: _unpacked(item, archive, seen) for key, item in value.items()}
    name = value[_LINK]
    if name in seen:
        raise ValueError(f"{name} is used twice")
    seen.add(name)
    contents = _read(archive, name)
    if name.endswith(".ubj"):
        return contents
    # NumPy makes room for the shape that the header claims before it reads, so a false one would pass for low memory.
    header = io.BytesIO(contents)
    np.lib.format.read_magic(header)
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > len(contents):
        raise ValueError(f"{name} is shorter than its shape")
    return np.lib.format.read_array(io.BytesIO(contents), allow_pickle=False)
