"""Finds the columns of numbers in a text file, under or beside whatever header an instrument wrote."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

from gpufp.captures.pairing import find_pairs
from gpufp.captures.probing import encoding_of, read_head
from gpufp.captures.text_cells import is_like_a_number, is_missing, is_number, is_spoiled, number, split
from gpufp.errors import FileError

MOST_HEADER_LINES = 1000
MOST_LINE_LENGTH = 1 << 16
MOST_WIDE_LINE_LENGTH = 1 << 22
TIME_TITLE = re.compile(r"\W*(time|zeit|temps|tiempo|x-axis|t(?![a-z\d]))", re.IGNORECASE)
UNIT_KEY = re.compile(r"(horizontal|x|time)\W?units?", re.IGNORECASE)
CHANNEL_TITLE = re.compile(r"(c|ch|chan|channel|kanal|math|ref)\W?(\d+|(?<=\W)[a-h]\b)|\d$|[mu]?v(olts?)?($|\()", re.I)
_SAMPLE_LINES = 40
_TOP_CHARACTERS = 1 << 19
_SEPARATORS = (";", "\t", "|", ",", None)
# One column with decimal commas would pass for two of whole numbers, but for zeros that no whole number has.
_ONLY_A_FRACTION = re.compile(r"\s*(-0,\d+|[+-]?\d+,0\d+)(e[+-]?\d+)?\s*", re.IGNORECASE)
_LONE_FRACTION = re.compile(r"\s*[+-]?\d+(,\d+)?(e[+-]?\d+)?\s*", re.IGNORECASE)
# What stands for a number that is missing or did not fit. Under a header, it is a rule or the lack of a unit.
_FILLER = re.compile(r"-{1,3}|[*#]{3,16}")

Row = list[str]


@dataclass(frozen=True)
class TextTable:
    """Where a file's numbers are. `top` has the cells of its first lines, and `first` counts those above the data."""

    separator: str | None
    columns: tuple[int, ...]
    first: int
    top: list[Row]
    has_words: bool

    @property
    def header(self) -> list[Row]:
        """The lines above the data, and the first few beside it."""
        return self.top[: self.first + _SAMPLE_LINES * bool(self.columns[0])]

    @cached_property
    def rows(self) -> list[Row]:
        """The first rows of the data."""
        return [row for row in self.top[self.first :] if len(row) > self.columns[-1] and any(row)]

    @cached_property
    def title_rows(self) -> list[Row]:
        """The rows of titles and units, nearest first. A setting, such as `XUnit,Sec`, ends them."""
        found, is_next_to_data = [], True
        for row in [self._regrouped(row) for row in self.top[: self.first] if any(row)][:-5:-1]:
            is_title = self._could_be_titles(row)
            is_next_to_data &= is_title
            if is_next_to_data or (is_title and are_known_titles(row)):
                found.append(row)
        return found[:3]

    def _regrouped(self, row: Row) -> Row:
        """Spaces also part the words of titles, as in `I Data  Q Data`."""
        words, spare = divmod(len(row), len(self.columns))
        if self.separator is not None or spare or not 1 < words < 4:
            return row
        titles = [" ".join(row[first : first + words]) for first in range(0, len(row), words)]
        return titles if find_pairs(titles) else row

    def _could_be_titles(self, row: Row) -> bool:
        filled = [cell for cell in row if cell]
        if len(row) <= self.columns[-1] or (len(filled) == 2 and re.fullmatch(r"\w+\W?units?", filled[0], re.I)):
            return False
        if self.separator is None and len(row) > len(self.rows[0]) and not are_known_titles(row):
            return False
        numbers = [row[column] for column in self.columns if re.match(r"[+-]?\.?\d", row[column])]
        are_channel_numbers = all(map(str.isdecimal, numbers)) and (len(numbers) > 1 or TIME_TITLE.match(row[0]))
        return not numbers or bool(are_channel_numbers)

    def titles(self, column: int) -> list[str]:
        """What stands over a column, nearest first."""
        return [row[column] for row in self.title_rows if column < len(row) and row[column]]

    def values(self, column: int) -> list[float | complex]:
        """The first numbers in a column."""
        return [value for row in self.rows if (value := number(row[column])) is not None]


def are_known_titles(row: Row) -> bool:
    is_timed = any(map(TIME_TITLE.match, row)) and not any(re.search(r"\d[-:/.]\d", cell) for cell in row)
    return is_timed or bool(find_pairs(row)) or sum(bool(CHANNEL_TITLE.match(cell)) for cell in row) > 1


def opened(path: Path) -> TextIO:
    # Instruments write their headers in any encoding, and their numbers in ASCII.
    return path.open(encoding=encoding_of(read_head(path).data), errors="replace")


def next_line(path: Path, file: TextIO, limit: int) -> str:
    line = file.readline(limit)
    if len(line) == limit:
        raise FileError(path, f"has a line past the limit of {limit:,} characters. Save a sample a line")
    return line


def find_table(path: Path) -> TextTable | None:
    lines: list[str] = []
    size = 0
    with opened(path) as file:
        while len(lines) < MOST_HEADER_LINES + _SAMPLE_LINES and (size < _TOP_CHARACTERS or len(lines) < 4):
            if not (line := next_line(path, file, MOST_WIDE_LINE_LENGTH)):
                break
            lines.append(line.rstrip("\n").replace("\0", "\ufffd"))
            size += len(line)
    filled = [line for line in lines if re.search(r"\w", line) and not line.startswith("# ")]
    sample = filled[len(filled) // 2 :][-_SAMPLE_LINES:]
    if not sample:
        return None
    separator = _separator(sample)
    rows, top = ([split(line, separator) for line in some] for some in (sample, lines))
    numbers = Counter(column for row in rows for column, cell in enumerate(row) if is_like_a_number(cell))
    words = Counter(column for row in rows for column, cell in enumerate(row) if not is_missing(cell)) - numbers
    columns = sorted(
        column for column, count in numbers.items() if count >= len(rows) / 2 or (count > 3 and not words[column])
    )
    if not columns:
        return None
    first = _first_row(top, columns, separator, len(rows[0]))
    if first is None:
        return None
    columns += _short_columns(top[first : first + 16], columns)
    return TextTable(separator, tuple(sorted(columns)), first, top, max(words.values(), default=0) > len(rows) / 2)


def _separator(sample: list[str]) -> str | None:
    """That which leaves numbers and no words. `csv.Sniffer` is misled by decimal commas and by notes in some rows."""
    if any(map(_ONLY_A_FRACTION.fullmatch, sample)) and all(map(_LONE_FRACTION.fullmatch, sample[:-1])):
        return None

    def faults(separator: str | None) -> tuple[bool, bool]:
        rows = [split(line, separator)[:64] for line in sample]
        numeric = sum(any(map(is_number, row)) for row in rows)
        wordy = sum(not all(is_number(cell) or is_missing(cell) for cell in row) for row in rows)
        return numeric < len(rows) / 2, wordy > len(rows) / 2

    used = [each for each in _SEPARATORS if each is None or sum(each in line for line in sample) > len(sample) / 2]
    return min(used, key=faults)


def _cells(row: Row, columns: Sequence[int]) -> Row:
    return [row[column] if column < len(row) else "" for column in columns]


def _first_row(top: list[Row], columns: list[int], separator: str | None, width: int) -> int | None:
    """The first whole row of numbers, or the first of the damaged ones just above it, so that no row shifts."""
    places = [place for place, row in enumerate(top) if any(row) and not row[0].startswith("# ")]

    def is_sentence(row: Row) -> bool:
        """Such as `2024 run`, above one column."""
        return separator is None and len(row) > width == len(columns) == 1 and not any(map(is_number, row[1:]))

    def starts_data(at: int) -> bool:
        row, following = (_cells(top[places[each]], columns) for each in (at, min(at + 1, len(places) - 1)))
        is_whole = all(is_like_a_number(cell, with_word=False) for cell in row)
        return is_whole and is_like_a_number(following[0]) and not is_sentence(top[places[at]])

    at = next(filter(starts_data, range(len(places))), None)
    if at is None:
        # No row is sound. The reader will name the first.
        return next((place for place in places if is_like_a_number(_cells(top[place], columns)[0])), None)
    typical = [abs(value) for place in places[at : at + 40] for value in map(number, top[place][:16]) if value]
    while at and not is_sentence(row := top[places[at - 1]]):
        if not _is_damaged_row(row, top[places[at - 2]] if at > 1 else [], columns, typical):
            break
        at -= 1
    return places[at + (at + 1 < len(places) and _numbers_the_columns(top[places[at]], top[places[at + 1]], at == 0))]


def _is_damaged_row(row: Row, above: Row, columns: list[int], typical: list[float]) -> bool:
    cells = _cells(row, columns)
    numbers = [cell for cell in cells if is_like_a_number(cell, with_word=False)]
    words = [cell for cell in cells if cell not in numbers[:16] and not is_missing(cell) and not is_number(cell)]
    is_under_titles = len(above) > columns[-1] and are_known_titles(above)
    if len(row) <= columns[-1]:
        return is_under_titles and bool(numbers)
    if not words:
        return any(cells)
    if not numbers:
        return all(is_spoiled(word) or (not above and _FILLER.fullmatch(word)) for word in words)
    is_typical = all(abs(number(cell) or 0) <= 4 * max(typical, default=0) for cell in numbers)
    is_measured = any(not cell.isdecimal() for cell in numbers)
    has_key = cells[0] in words and not re.search(r"\d[.,]\d", cells[0])
    if are_known_titles(row):
        return False
    return is_typical and (is_under_titles or (not has_key and (is_measured or numbers[0] == "0")))


def _numbers_the_columns(row: Row, below: Row, is_top: bool) -> bool:
    """Whether a row is the titles 0, 1, 2 that pandas gives, and no sample."""
    titles = row[1:] if not row[0] else row
    count = len(titles) - (len(titles) > 2 and not is_number(titles[-1]))
    if not is_top or titles[:count] != [str(place) for place in range(count)]:
        return False
    if not row[0] or count > 2:
        return not row[0] or not all(map(str.isdecimal, below[:count]))
    # Under a first time of 0 comes a small step, or a count.
    return count == 2 and all("." in cell for cell in below[:2]) and not 0 < (number(below[0]) or 0).real < 1e-3


def _short_columns(rows: list[Row], columns: list[int]) -> list[int]:
    """Channels that end early. A header beside the data has numbers too, but after words."""
    others = sorted(set(range(columns[0] + 1, min(map(len, rows)))) - set(columns))
    return [
        column
        for column in others
        if all(is_number(row[column]) and (is_number(row[column - 1]) or not row[column - 1]) for row in rows)
    ]
