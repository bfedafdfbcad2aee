"""The cells of a line of text, and the number in one."""

import csv
import math
import re
import unicodedata

PREFIXES = {"": 1.0, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "k": 1e3}
# The last of the signs for micro is what a legacy encoding leaves of it.
_PLAIN = str.maketrans(",\u2212\u00b5\u03bc\ufffd", ".-uuu")
_UNIT = r"([munpk\u00b5\u03bc\ufffd]?)([Vv](?:olts?)?|[AWsS]|sec|dB[A-Za-z]{0,2})?"
_WITH_UNIT = re.compile(rf"(.*\d\.?)\s?{_UNIT}")
_MISSING = re.compile(r"|n/?a|null|none|#(n/a|(div/0|value|ref|num|null|wert|zahl)!|name\?|nv)", re.IGNORECASE)
# Also with separated thousands, an accountant's minus or an unknown unit. Not a date.
_LIKE_A_NUMBER = re.compile(
    r"(?!\d\d?\.\d\d?\.\d\d)\(?[+\-\u2212]?\d[\d.,'\s]*(?:[eE][+-]?\d+)?[-)]?(\s?[^\W\d]{1,6})?"
)
# A number with a stray character or two, or an instrument's word for a failed reading. Not a date or a frequency.
_SPOILED = re.compile(
    r"(?!\d\d?\.\d\d?\.\d\d|.*(?i:hz|sps))(\S{0,2}\d*[.,][\d#]\d*\S{0,5}( \W)?|-?\d+([^\W\d_]\d+|e[+-]?))"
    r"|-?[.?]{1,2}|ERROR|(?i:err(:\d+)?|ovld|overload|overflow|invalid|bad|missing)"
)
_COMMENT_MARK = re.compile(r"^[#%] *(?=[a-zA-Z])")
# A word keeps its unit, and a real part its imaginary one.
_WORD = re.compile(rf"\S+(?: (?:[(\[][^\d\s]+[)\]]|[+-] \S+[ij]|(?<=\d )(?=\S){_UNIT})(?!\S))?")


def split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        line = line if is_missing(line.strip()) else _COMMENT_MARK.sub("", line)
        return [word[0].strip('"') or "nan" for word in _WORD.finditer(line)]
    if '"' in line:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(separator)]


def number(cell: str) -> float | complex | None:
    """
    >>> number("0,5"), number("250 mV"), number("1 - 2i"), number("Volt")
    (0.5, 0.25, (1-2j), None)
    """
    if len(cell) > 100 or "_" in cell:
        return None
    text = unicodedata.normalize("NFKC", cell).translate(_PLAIN).replace("\u221e", "inf")
    try:
        return float(text)
    except ValueError:
        pass
    try:
        if re.search(r"[\d.][ij]\)?$", text):
            return complex(re.sub(r"i(?=\)?$)", "j", text.replace(" ", "")))
        quantity = _WITH_UNIT.fullmatch(text)
        return float(quantity[1]) * PREFIXES[quantity[2]] if quantity else None
    except ValueError:
        return None


def sample(cell: str) -> float | complex | None:
    """As `number`, but NaN where a value is missing."""
    value = number(cell)
    return math.nan if value is None and is_missing(cell) else value


def is_number(cell: str) -> bool:
    return number(cell) is not None


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_spoiled(cell: str) -> bool:
    """Whether a cell that is no number is a failed sample, and no title."""
    return len(cell) <= 100 and bool(_SPOILED.fullmatch(cell))


def is_in_seconds(cell: str) -> bool:
    return is_number(cell) and cell.endswith(("s", "S", "sec")) and not cell.endswith("olts")


def is_like_a_number(cell: str, *, with_word: bool = True) -> bool:
    """Whether a cell is meant as a number, so that it is an error if it cannot be read."""
    if is_number(cell):
        return True
    match = _LIKE_A_NUMBER.fullmatch(cell) if len(cell) <= 100 else None
    return bool(match and (with_word or not match[1]))
