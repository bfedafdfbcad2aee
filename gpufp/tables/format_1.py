"""Reads the manifests of table format 1, whose parts say in their footers how far the job had come."""

import base64
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpufp.tables.manifest import Entry, Manifest, Part

LEARNED = "_learned.gpufp"
_DEFAULTS = {"cut": "auto", "segment": 1024, "detection_bins": 512, "gap": 1024, "longest": 524288, "min_snr_db": 0}
_UNKNOWN_LENGTH = 1 << 62


def labels_digest(folder_label: str | None, rows_digest: str | None) -> str:
    return f"{folder_label or ''}/{rows_digest or ''}"


def _chain(folder: Path) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """The name, rows and footer of each part of a stopped run, from the first up to any that is missing."""
    import pyarrow.parquet as pq

    number = sample = 0
    with suppress(FileNotFoundError, pa.ArrowInvalid):
        while True:
            name = f"part-{number:09}-{sample:016}.parquet"
            metadata = pq.read_metadata(folder / name)
            footer = json.loads(metadata.metadata[b"gpufp"])
            yield name, metadata.num_rows, footer
            number, sample = footer["end"]


def _result_so_far(folder: Path, opened: list[str]) -> dict[str, Any]:
    result: dict[str, Any] = {"parts": [], "rows": 0, "failures": [], "end": (0, 0)}
    counts, heard = {"status": Counter[str](), "emitter": Counter[str]()}, set()
    for name, rows, footer in _chain(folder):
        result["parts"].append(name)
        result["rows"] += rows
        result["failures"] += footer["failures"]
        result["end"] = footer["end"]
        heard.update(footer["inputs"])
        for column, more in footer["counts"].items():
            counts[column].update(more)
    return result | {"counts": counts, "empty": [name for number, name in enumerate(opened) if number not in heard]}


def manifest_of(stored: dict[str, Any], path: Path) -> Manifest:
    """It does not say which part holds which rows, so the first stands for all until the table is rewritten."""
    opened = [name for name, stamp, *_ in stored["inputs"] if stamp is not None]
    result = stored["result"] if "result" in stored else _result_so_far(path.parent, opened)
    number, sample = result.get("end", (len(opened), 0))
    failures, waiting = dict(result["failures"]), set(opened[number:])
    inputs = {
        name: Entry("", failure=failures[name]) if name in failures else Entry("", stamp, labels=labels_digest(*labels))
        for name, stamp, *labels in stored["inputs"]
    }
    for name in waiting - failures.keys():
        inputs[name] = inputs[name]._replace(samples=_UNKNOWN_LENGTH, done=sample * (name == opened[number]))
    heard = dict.fromkeys(set(opened) - set(result["empty"]) - set(failures), 0)
    parts = [Part(name, 0, None, None, {}) for name in result["parts"]]
    parts[:1] = [part._replace(rows=result["rows"], last_starts=heard) for part in parts[:1]]

    request = dict(stored["request"])
    detection = dict(request.pop("burst_detection"))
    request |= {"detection_bins": detection.pop("bins")} | detection | {"swap_iq": request["swap_iq"] or None}
    is_cut_by_model = request["command"] == "identify"
    notes: dict[str, Any] = {name: stored[name] for name in ("mixed_tunings", "clustering", "sha256") if name in stored}
    with suppress(FileNotFoundError):
        notes["learned"] = base64.b64encode(path.with_name(LEARNED).read_bytes()).decode()
    return Manifest(
        request=request,
        cutting=stored["cutting"],
        columns=stored["columns"] if request["command"] == "extract" else [],
        notes=notes,
        inputs=inputs,
        parts=parts,
        statuses=dict(result["counts"]["status"]),
        emitters=dict(sorted(result["counts"]["emitter"].items())),
        unsure=["labels", *(name for name, value in _DEFAULTS.items() if is_cut_by_model or request[name] == value)],
        revision="format 1" if path.parent.suffix != ".partial" else "format 1, stopped",
        version=1,
    )
