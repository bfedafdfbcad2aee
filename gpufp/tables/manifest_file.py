"""Where a manifest lies, and its JSON, which is checked as it is read."""

import json
from collections.abc import Iterable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gpufp.captures.problems import read_error
from gpufp.errors import FileError
from gpufp.storage import atomic_write
from gpufp.tables import format_1
from gpufp.tables.columns import COMMANDS
from gpufp.tables.manifest import Entry, Manifest, Part
from gpufp.tables.parts import PART_NAME

FORMAT, VERSION = "gpufp-table", 2
# Parquet readers pass over names that begin with an underscore or a dot.
MANIFEST = "_manifest.json"
PARTIAL_SUFFIX = ".partial"
REMAKE = "Restore it from a copy, or make the table anew with --overwrite"
_DAMAGE = (ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError)


def is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def manifest_path(table: Path) -> Path:
    """Inside a Parquet table, which is a folder, and hidden beside a CSV file."""
    return table.with_name(f".{table.name}.gpufp.json") if is_csv(table) and not table.is_dir() else table / MANIFEST


def write_manifest(path: Path, manifest: Manifest) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps({"format": FORMAT} | vars(manifest)))


def read_manifest(path: Path) -> Manifest | None:
    """None where there is none."""
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format") != FORMAT:
            raise ValueError("it is of another program")
        if (version := stored["version"]) not in (1, VERSION):
            raise FileError(path, f"is of table format {version!r}, and we know 1 and {VERSION}. Update gpufp")
        return _checked(format_1.manifest_of(stored, path) if version == 1 else _manifest_of(stored))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as failure:
        raise read_error(path, failure) from None
    except FileError:
        raise
    except _DAMAGE as failure:
        raise damaged_manifest(path, failure) from None


def damaged_manifest(path: Path, failure: Exception) -> FileError:
    cause = f"it lacks {failure}" if isinstance(failure, KeyError) else str(failure)[:120]
    return FileError(path, f"has a damaged manifest ({cause}). {REMAKE}")


def _manifest_of(stored: dict[str, Any]) -> Manifest:
    values = {name: stored[name] for name in get_type_hints(Manifest)}
    values["inputs"] = dict(zip(stored["inputs"], map(Entry._make, stored["inputs"].values()), strict=True))
    values["parts"] = [*map(Part._make, stored["parts"])]
    return Manifest(**values)


def _checked(manifest: Manifest) -> Manifest:
    for name, kind in get_type_hints(Manifest).items():
        _check_type(name, [getattr(manifest, name)], kind)
    if manifest.command not in COMMANDS:
        raise ValueError("it names no command of ours")
    if not all(PART_NAME.fullmatch(part.name) for part in manifest.parts):
        raise ValueError("it lists a file that is no part")
    if not all(part.last_starts.keys() <= manifest.inputs.keys() for part in manifest.parts):
        raise ValueError("it has rows of an input that it does not list")
    if manifest.rows != sum(manifest.statuses.values()):
        raise ValueError("its counts of rows disagree")
    if not all(0 <= entry.done <= entry.samples for entry in manifest.inputs.values()):
        raise ValueError("it puts a place outside an input")
    return manifest


def _check_type(name: str, values: Iterable[Any], kind: Any) -> None:
    """A column at a time, since there may be 100,000 inputs."""
    if kind is Any:
        return
    values = list(values)
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
        values = [value for value in values if value is not None]
    outer = get_origin(kind) or kind
    if not set(map(type, values)) <= {outer, int if outer is float else outer}:
        raise TypeError(f"{name} has a value of the wrong type")
    if outer in (list, dict):
        inner = (item for value in values for item in (value.values() if outer is dict else value))
        _check_type(name, inner, get_args(kind)[-1])
    elif outer in (Entry, Part):
        for (field, field_kind), column in zip(get_type_hints(outer).items(), zip(*values, strict=True), strict=False):
            _check_type(field, column, field_kind)
