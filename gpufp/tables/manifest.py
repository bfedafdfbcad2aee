"""What a stored table says of itself: the job that made it, and how that job ended."""

import hashlib
import json
from pathlib import Path
from typing import Any

from gpufp.captures.problems import read_error
from gpufp.errors import FileError
from gpufp.storage import atomic_write

FORMAT, VERSION = "gpufp-table", 1
# Parquet readers pass over names that begin with an underscore or a dot.
MANIFEST = "_manifest.json"
PARTIAL_SUFFIX = ".partial"


def is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def manifest_path(table: Path) -> Path:
    """Inside a Parquet table, which is a folder, and hidden beside a CSV file."""
    return table.with_name(f".{table.name}.gpufp.json") if is_csv(table) and not table.is_dir() else table / MANIFEST


def read_manifest(path: Path) -> dict[str, Any] | None:
    """None where there is no manifest of ours."""
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        return None
    if manifest.get("version") != VERSION:
        raise FileError(path, f"is of table format {manifest.get('version')!r}, and we know {VERSION}. Update gpufp")
    return manifest


def write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps({"format": FORMAT, "version": VERSION} | manifest))


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as failure:
        raise read_error(path, failure) from None


def difference(stored: dict[str, Any], job: dict[str, Any]) -> str | None:
    """How a stored job differs from this one, in words, or None if they are the same."""
    then, now = stored.get("request", {}), job["request"]
    for name in now:
        if then.get(name) != now[name]:
            values = f" ({then.get(name)}, not {now[name]})" if isinstance(now[name], str | int | float) else ""
            return f"another {name.replace('_', ' ')}{'' if name == 'model' else values}"
    then, now = stored.get("inputs", []), job["inputs"]
    for old, new in zip(then, now, strict=False):
        if old != new:
            return f"{new[0]} as it was before it changed" if old[0] == new[0] else f"other inputs, such as {old[0]}"
    return None if len(then) == len(now) else f"{len(then):,} inputs, not {len(now):,}"
