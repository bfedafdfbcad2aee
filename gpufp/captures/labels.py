"""The labels file: columns `file,label[,start,length,group]`, as a person or a spreadsheet saves them."""

import csv
import io
import math
import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from gpufp.captures.label_text import tidy, warn_of_lookalikes
from gpufp.captures.pairing import plain
from gpufp.captures.probing import encoding_of, read_head
from gpufp.captures.problems import parsing, shown
from gpufp.captures.table_labels import group_columns, label_of, parquet_as_text
from gpufp.captures.tables import unescape_text
from gpufp.errors import FileError

MOST_LABELS_BYTES = 256 << 20
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_COLUMNS = {
    **dict.fromkeys(("file", "filename", "filepath", "path"), "file"),
    **dict.fromkeys(("label", "labels"), "label"),
    **dict.fromkeys(("start", "samplestart", "startsample"), "start"),
    **dict.fromkeys(("length", "samplecount"), "length"),
    **{name: name for name in ("group", "frequency", "bandwidth")},
}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0+)?")


class LabelRow(NamedTuple):
    """With no `start`, the label is for the whole file. With no `length`, the span runs to the file's end."""

    label: str
    start: int | None = None
    length: int | None = None
    group: str | None = None
    frequency: float | None = None
    """With `bandwidth`, which of the bursts that overlap in time is meant. Both are in hertz, as in a table."""
    bandwidth: float | None = None


class _Header(NamedTuple):
    lines_above: int
    separator: str
    names: list[str | None]


def _find_header(text: str) -> _Header | None:
    for number, line in zip(range(_MOST_TITLE_LINES), io.StringIO(text[:65536], newline=None), strict=False):
        for separator in _SEPARATORS:
            titles = [plain(cell) for cell in next(_rows(line, separator), [])]
            names = [*map((_COLUMNS | group_columns(titles)).get, titles)]
            if "file" in names and "label" in names:
                return _Header(number, separator, names)
    return None


def _rows(text: str, separator: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def has_labels_header(head: bytes) -> bool:
    return _find_header(head.decode(encoding_of(head), "replace").replace("\0", "")) is not None


def read_labels(path: Path) -> dict[str, list[LabelRow]]:
    """The rows for each file, under its name as written. Rows with no label are left out."""
    if path.is_dir():
        text = parquet_as_text(path)
        return _read_rows(path, text, _find_header(text) or _Header(0, ",", []))
    head = read_head(path)
    if head.size > MOST_LABELS_BYTES:
        raise FileError(path, f"is past the limit of {MOST_LABELS_BYTES >> 20} MiB for a labels file. Split it")
    if head.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FileError(path, "is a spreadsheet's own format. Save it as CSV")
    with parsing(path, "labels file"):
        try:
            text = path.read_text(encoding_of(head.data))
        except UnicodeError:
            raise FileError(path, 'is not UTF-8 text. Save it as "CSV UTF-8"') from None
        header = _find_header(text)
        if header is None:
            raise FileError(path, "has no header with the columns file and label. Add file,label[,start,length,group]")
        return _read_rows(path, text, header)


def _read_rows(path: Path, text: str, header: _Header) -> dict[str, list[LabelRow]]:
    known = [name for name in header.names if name]
    if repeated := [name for name in known if known.count(name) > 1]:
        raise FileError(path, f"has two columns for {repeated[0]}. Remove or rename one")
    rows = _rows(text.split("\n", header.lines_above)[-1], header.separator)
    titles = next(rows)
    found: dict[str, dict[LabelRow, None]] = {}
    for cells in rows:
        line = header.lines_above + rows.line_num
        if cells == titles:
            continue
        if any(cell.strip() for cell in cells[len(titles) :]):
            raise FileError(path, f"line {line} has more cells than the header. Quote text that holds the separator")
        row = {
            name: unescape_text(tidy(cell) if name != "file" else cell.strip())
            for name, cell in zip(header.names, cells, strict=False)
            if name
        }
        file, label = row.get("file", ""), label_of(row)
        if not label or file.startswith("#"):
            continue
        if not file:
            raise FileError(path, f"line {line} has the label {shown(label)} but no file. Fill it in")
        if "\n" in file or "\n" in label:
            raise FileError(path, f"has a file or label that runs over several lines, to line {line}. Check the quotes")
        start, length = (_count(path, line, column, row.get(column, "")) for column in ("start", "length"))
        if length == 0:
            raise FileError(path, f"line {line} has a length of 0. Give a count of samples, or leave it empty")
        if start is None and length is not None:
            if "start" in known:
                raise FileError(path, f"line {line} has a length but no start. Fill it in, or empty both")
            start = 0
        band = _band(row) if start is not None else ()
        found.setdefault(file, {})[LabelRow(label, start, length, row.get("group") or None, *band)] = None
    if not found:
        raise FileError(path, "has no rows with a file and a label. Add some under the header")
    warn_of_lookalikes(path, "labels", (row.label for unique in found.values() for row in unique))
    warn_of_lookalikes(path, "groups", (row.group for unique in found.values() for row in unique))
    return {file: _with_telling_bands(list(unique)) for file, unique in found.items()}


def _with_telling_bands(rows: list[LabelRow]) -> list[LabelRow]:
    """A band that all of a file's rows share parts no bursts. It is a note, and may not even be in hertz."""
    if rows[0].bandwidth is None or len({(row.frequency, row.bandwidth) for row in rows}) > 1:
        return rows
    return [row._replace(frequency=None, bandwidth=None) for row in rows]


def _band(row: dict[str, str]) -> tuple[float, ...]:
    """People keep notes such as "433 MHz" under these titles too, so only two plain numbers count."""
    try:
        frequency, bandwidth = (float(row.get(name, "").replace(",", ".")) for name in ("frequency", "bandwidth"))
    except ValueError:
        return ()
    return (frequency, bandwidth) if math.isfinite(frequency + bandwidth) and bandwidth > 0 else ()


def _count(path: Path, line: int, column: str, cell: str) -> int | None:
    """A count of samples is whole, so a mark before three digits can only group thousands."""
    if not cell:
        return None
    if cell.isdecimal() and len(cell) < 19:
        return int(cell)
    with suppress(ArithmeticError):
        value = Decimal(
            (cell.replace(grouped[1], "") if (grouped := _GROUPED.fullmatch(cell)) else cell).replace(",", ".")
        )
        if 0 <= value < 2**63 and value == value.to_integral_value():
            if re.search(r"[.,]0*[1-9]\d*E\+", cell) and int(value.as_tuple().exponent) > 0:
                raise FileError(
                    path, f"line {line}: {column} is {cell}, which a spreadsheet rounded. Show all its digits"
                )
            return int(value)
    raise FileError(path, f"line {line}: {column} is {shown(cell)}; give a whole number of samples, 0 or more")
