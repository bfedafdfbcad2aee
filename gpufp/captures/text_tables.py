"""Finds the columns of numbers in a text file, under or beside whatever header an instrument wrote, and reads them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from gpufp.captures.probing import read_head
from gpufp.captures.problems import parsing, shown, warn
from gpufp.captures.tables import encoding_of
from gpufp.errors import FileError

TEXT_EXTENSIONS = ("csv", "tsv", "txt")
MOST_HEADER_LINES = 1000
MOST_LINE_LENGTH = 1 << 16
_SAMPLE_LINES = 40
_LEAST_ROWS = 16
_BLOCK_CHARACTERS = 1 << 18
_SEPARATORS = (";", "\t", "|", ",", None)
_NUMBER = re.compile(r"[+\-\u2212]?((\d+([.,]\d*)?|[.,]\d+)(e[+\-\u2212]?\d+)?|nan|inf(inity)?|\u221e)", re.IGNORECASE)
_COMMENT_MARK = re.compile(r"^[#%] *(?=[a-zA-Z])")
# One column with decimal commas would pass for two of whole numbers, but for zeros that no whole number has.
_ONLY_A_FRACTION = re.compile(r"\s*(-0,\d+|[+-]?\d+,0\d+)(e[+-]?\d+)?\s*", re.IGNORECASE)
_LONE_FRACTION = re.compile(r"\s*[+-]?\d+(,\d+)?(e[+-]?\d+)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Where a file's numbers are. `top` has the cells of its first lines, and `first` counts those above the data."""

    separator: str | None
    columns: tuple[int, ...]
    first: int
    top: list[list[str]]
    has_words: bool

    @property
    def header(self) -> list[list[str]]:
        """The lines above the data, and the first few beside it."""
        return self.top[: self.first + _SAMPLE_LINES]

    def titles(self, column: int) -> list[str]:
        """What stands over a column, nearest first."""
        header = [row for row in self.top[: self.first] if any(row) and not is_data(row, self.columns[:1])]
        return [row[column] for row in header[:-4:-1] if len(row) > self.columns[-1] and row[column]]


def is_number(cell: str) -> bool:
    return len(cell) < 64 and bool(_NUMBER.fullmatch(cell))


def number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\u2212", "-").replace("\u221e", "inf"))


def is_data(cells: Sequence[str], columns: Sequence[int]) -> bool:
    return len(cells) > columns[-1] and all(is_number(cells[column]) for column in columns)


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in _COMMENT_MARK.sub("", line).split()]
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    return [cell.strip() for cell in cells]


def _opened(path: Path) -> TextIO:
    # Instruments write their headers in any encoding, and their numbers in ASCII.
    return path.open(encoding=encoding_of(read_head(path).data), errors="replace")


def find_table(path: Path) -> Table | None:
    with _opened(path) as file:
        lines = file.read(4 * _BLOCK_CHARACTERS).replace("\0", "\ufffd").split("\n", MOST_HEADER_LINES + _SAMPLE_LINES)
        is_whole = len(lines) <= MOST_HEADER_LINES + _SAMPLE_LINES and not file.read(1)
    lines = lines if is_whole else lines[:-1]
    filled = [line for line in lines if re.search(r"\w", line)]
    sample = filled[len(filled) // 2 :][-_SAMPLE_LINES:]
    if not sample or max(map(len, lines)) > MOST_LINE_LENGTH:
        return None
    is_one_column = any(map(_ONLY_A_FRACTION.fullmatch, sample)) and all(map(_LONE_FRACTION.fullmatch, sample[:-1]))
    layouts = [
        (separator, *_numeric_columns([_cells(line, separator) for line in sample]))
        for separator in ((None,) if is_one_column else _SEPARATORS)
        if separator is None or sum(separator in line for line in sample) > len(sample) / 2
    ]
    separator, columns, has_words = min(layouts, key=lambda layout: (not layout[1], layout[2]))
    if not columns:
        return None
    top = [_cells(line, separator) for line in lines]
    places = [place for place, cells in enumerate(top) if any(cells)]
    for place, following in zip(places, [*places[1:], places[-1]], strict=True):
        if is_data(top[place], columns) and is_data(top[following], columns[:1]):
            return Table(separator, columns, place, top, has_words)
    return None


def holds_samples(path: Path) -> bool:
    """Whether a text file is a capture, and not notes or a table of something else."""
    with parsing(path, "table of samples"):
        table = find_table(path)
    return table is not None and not table.has_words and len(table.top) - table.first >= _LEAST_ROWS


def _numeric_columns(rows: list[list[str]]) -> tuple[tuple[int, ...], bool]:
    """The columns in which most of these rows have numbers, and whether they have words as well."""
    patterns = Counter(tuple(column for column, cell in enumerate(cells) if is_number(cell)) for cells in rows)
    columns, count = patterns.most_common(1)[0]
    wordy = sum(not all(map(is_number, filter(None, cells))) for cells in rows)
    return columns if count >= len(rows) / 2 else (), wordy > len(rows) / 2


def _blocks(path: Path, file: TextIO) -> Iterator[str]:
    while block := file.read(_BLOCK_CHARACTERS):
        rest = file.readline(MOST_LINE_LENGTH)
        if len(rest) == MOST_LINE_LENGTH:
            raise FileError(path, f"has a line past the limit of {MOST_LINE_LENGTH:,} characters. Save a sample a line")
        yield block + rest


def read_columns(path: Path, table: Table, columns: Sequence[int]) -> np.ndarray:
    """[rows, columns] of float64. An empty cell is NaN."""
    reader = _Reader(path, table, columns)
    with _opened(path) as file:
        for _ in islice(file, table.first):
            pass
        values = np.concatenate([reader.parse(block) for block in _blocks(path, file)])
    if reader.footer:
        warn(path, f"ends in something that is not a whole row of samples, at {reader.footer}; reading the rows above")
    return values


class _Reader:
    def __init__(self, path: Path, table: Table, columns: Sequence[int]) -> None:
        self.path, self.table, self.columns = path, table, columns
        self.line = table.first
        self.separators = min(len(row) for row in table.header[table.first :] if is_data(row, table.columns)) - 1
        self.footer = ""
        """The first line that was not numbers. That is an error only if numbers follow it."""

    def parse(self, block: str) -> np.ndarray:
        *lines, unfinished = block.split("\n")
        values = None if self.footer else self._quickly(block, lines)
        if values is None:
            values = self._line_by_line(lines)
        else:
            self.line += len(lines)
        if self._is_cut(unfinished):
            self.footer = self.footer or f"line {self.line + 1:,}"
        elif unfinished:
            values = np.concatenate([values, self._line_by_line([unfinished])])
        return values

    def _quickly(self, block: str, lines: list[str]) -> np.ndarray | None:
        separator = self.table.separator
        if separator != "," and "," in block:
            lines = [line.replace(",", ".") for line in lines]
        if not any(line.strip() for line in lines):
            return None
        if separator and block.count(separator, 0, block.rfind("\n")) > self.separators * len(lines):
            return None
        # The last column is read too, so that a line which has lost cells is noticed.
        wanted = [*self.columns, self.table.columns[-1]]
        try:
            return np.loadtxt(lines, delimiter=separator, usecols=wanted, ndmin=2, quotechar='"', comments=None)[:, :-1]
        except ValueError:
            return None

    def _line_by_line(self, lines: list[str]) -> np.ndarray:
        rows = []
        for line in lines:
            self.line += 1
            cells = _cells(line, self.table.separator)
            present = [cells[column] for column in self.table.columns if column < len(cells)]
            if not any(present) or line.startswith("#") or cells in self.table.top[: self.table.first]:
                continue
            has_more = is_data(cells, [self.table.columns[-1] + 1])
            if has_more or len(present) < len(self.table.columns) or not all(map(is_number, filter(None, present))):
                self.footer = self.footer or f"line {self.line:,} ({shown(line.strip())})"
            elif self.footer:
                raise FileError(
                    self.path, f"{self.footer} is not a row of numbers, amid the samples. Mend or remove it"
                )
            else:
                rows.append([number(cells[column] or "nan") for column in self.columns])
        return np.array(rows, np.float64).reshape(-1, len(self.columns))

    def _is_cut(self, line: str) -> bool:
        """Whether a last line with no line end stops within a number, judging by numbers of a fixed format."""
        column, cells = self.table.columns[-1], _cells(line, self.table.separator)
        if len(cells) != column + 1 or not any(cells):
            return False
        rows = [
            row for row in self.table.top[self.table.first : -1][-_SAMPLE_LINES:] if len(row) > column and row[column]
        ]
        tails = {len(re.sub(r"^[+-]?\d*", "", row[column])) for row in rows}
        return len(tails) == 1 and len(re.sub(r"^[+-]?\d*", "", cells[column])) < min(tails)
