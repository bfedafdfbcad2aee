"""Reads the columns of a table of text. A value that is missing is NaN, and any other fault names its line."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from gpufp.captures.problems import shown, warn
from gpufp.captures.text_cells import is_missing, is_number, sample, split
from gpufp.captures.text_tables import MOST_LINE_LENGTH, MOST_WIDE_LINE_LENGTH, TextTable, next_line, opened
from gpufp.errors import FileError

_BLOCK_CHARACTERS = 1 << 18


class TextReader:
    def __init__(self, path: Path, table: TextTable, columns: Sequence[int], label: int | None = None) -> None:
        self.path, self.table, self.columns, self.label = path, table, columns, label
        self.line, self.count = table.first, 0
        self.separators = min(map(len, table.rows), default=1) - 1
        is_complex = any(isinstance(sample(row[column]), complex) for row in table.rows[:4] for column in columns)
        self.dtype = complex if is_complex else float
        self.labels: list[str] = []
        self.restarts: list[int] = []
        """The rows above which the titles are repeated."""
        self.footer = ""
        """The first line that was not numbers. That is an error only if numbers follow it."""

    def read(self, keeps_empty_rows: bool) -> np.ndarray:
        """[rows, columns]. A row of bare separators may be a sample that is missing, unless a time would show that."""
        self.keeps_empty_rows, blocks = keeps_empty_rows, []
        limit = MOST_WIDE_LINE_LENGTH if len(self.table.columns) > 100 else MOST_LINE_LENGTH
        with opened(self.path) as file:
            for _ in islice(file, self.table.first):
                pass
            while block := file.read(_BLOCK_CHARACTERS):
                blocks.append(self._parse(block + next_line(self.path, file, limit)))
        if self.footer and not self.count:
            raise self._fault()
        if self.footer:
            warn(self.path, f"ends in something that is not a whole row of samples, at {self.footer}; reading the rest")
        return np.concatenate(blocks)

    def _fault(self) -> FileError:
        wanted = f"{count:,} plain numbers" if (count := len(self.table.columns)) > 1 else "one plain number"
        return FileError(self.path, f"{self.footer} is not a row of {wanted}. Mend or remove it")

    def _parse(self, block: str) -> np.ndarray:
        *lines, unfinished = block.split("\n")
        values = None if self.footer else self._quickly(block, lines)
        if values is None:
            values = self._line_by_line(lines)
        else:
            self.line, self.count = self.line + len(lines), self.count + len(values)
            if self.label is not None:
                self.labels += [self._label(split(line, self.table.separator)) for line in lines if line.strip()]
        if self._is_cut(unfinished):
            self.footer = self.footer or f"line {self.line + 1:,}"
        elif unfinished:
            values = np.concatenate([values, self._line_by_line([unfinished])])
        return values

    def _label(self, cells: list[str]) -> str:
        return "".join(cells[self.label :][:1])

    def _quickly(self, block: str, lines: list[str]) -> np.ndarray | None:
        separator = self.table.separator
        if separator != "," and "," in block:
            lines = [line.replace(",", ".") for line in lines]
        if self.dtype is complex:
            lines = [line.replace("i", "j") for line in lines]
        if not any(line.strip() for line in lines):
            return None
        if separator and block.count(separator, 0, block.rfind("\n")) > self.separators * len(lines):
            return None
        if not separator and len(block[: block.rfind("\n")].split()) > (self.separators + 1) * len(lines):
            return None
        # The last column is read too, so that a line which has lost cells is noticed.
        wanted = [*self.columns, self.table.columns[-1]]
        try:
            values = np.loadtxt(lines, self.dtype, None, separator, usecols=wanted, ndmin=2, quotechar='"')
        except ValueError:
            return None
        return values[:, :-1]

    def _line_by_line(self, lines: list[str]) -> np.ndarray:
        table, rows = self.table, []
        last = table.columns[-1]
        for line in lines:
            self.line += 1
            cells = split(line, table.separator)
            present = [cells[column] for column in table.columns if column < len(cells)]
            is_whole = len(present) == len(table.columns)
            if not any(present):
                if not (self.keeps_empty_rows and is_whole and line.strip()) or self.footer:
                    continue
            elif line.startswith("#") and not is_missing(cells[0]):
                continue
            values = [sample(cell) for cell in present]
            is_sound = is_whole and None not in values and not any(map(is_number, cells[last + 1 : last + 2]))
            if not is_sound and cells in table.top[: table.first]:
                self.restarts.append(self.count)
            elif not is_sound or (self.dtype is float and any(isinstance(value, complex) for value in values)):
                self.footer = self.footer or f"line {self.line:,} ({shown(line.strip())})"
            elif self.footer:
                raise self._fault()
            else:
                by_column = dict(zip(table.columns, values, strict=True))
                rows.append([by_column[column] for column in self.columns])
                self.count += 1
                self.labels += [] if self.label is None else [self._label(cells)]
        return np.array(rows, self.dtype).reshape(-1, len(self.columns))

    def _is_cut(self, line: str) -> bool:
        """Whether a last line with no line end stops within a number, judging by numbers of a fixed format."""
        column, cells = self.table.columns[-1], split(line, self.table.separator)
        if len(cells) != column + 1 or not any(cells):
            return False
        tails = {len(re.sub(r"^[+-]?\d*", "", row[column])) for row in self.table.rows[:-1][-40:] if row[column]}
        return len(tails) == 1 and len(re.sub(r"^[+-]?\d*", "", cells[column])) < min(tails)
