"""Oscilloscope text: which column is time and in what unit, which are channels, and the rate that follows."""

import math
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, refuse_text
from gpufp.captures.problems import parsing, warn
from gpufp.captures.sample_types import SampleType
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import MemoryStore
from gpufp.captures.text_tables import Table, find_table, is_data, is_number, number, read_columns
from gpufp.captures.unpacking import check_unpacked_size, unpacked
from gpufp.errors import FileError

_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "k": 1e3, "M": 1e6, "G": 1e9}
_SPELLINGS = {"milli": "m", "micro": "u", "nano": "n", "pico": "p", "\u00b5": "u", "\u03bc": "u", "\ufffd": "u"}
_TIME_UNIT = re.compile(r"(?:^|[^a-z])([munp]?)(?:s|secs?|seconds?)(?:$|[^a-z])")
_TIME_TITLE = re.compile(r"\W*(time|zeit|temps|tiempo|x-axis|t(?![a-z\d]))", re.IGNORECASE)
_INDEX_TITLE = re.compile(r"x|n|index|sequence|samples?", re.IGNORECASE)
_UNIT_KEY = re.compile(r"(horizontal|x|time)\W?units?", re.IGNORECASE)
_PART_TITLES = {("i", "q"), ("re", "im"), ("real", "imag"), ("real", "imaginary"), ("inphase", "quadrature")}
_INTERVAL_KEY = re.compile(
    r"\W*(sampl(e|ing)\W?(interval|period)|[xt]?\W?inc(rement)?|dt|delta\W?[tx])\b", re.IGNORECASE
)
_RATE_KEY = re.compile(r"\W*(sampl(e|ing)[\W_]?(rate|frequency)|fs)\b", re.IGNORECASE)
_QUANTITY = re.compile(r"(\d+(?:[.,]\d*)?(?:[eE][+-]?\d{1,3})?) *(?:([munpkMG]?)(?:[sS]|Hz))?")
# A step this short is in seconds, because in microseconds it would mean over 20 GS/s.
_SURELY_SECONDS = 5e-5


class _Clock(NamedTuple):
    """A time column: its step in its own unit (None if uneven), and the rows at which it starts afresh."""

    step: float | None
    firsts: list[int]


def open_text(path: Path, head: Head, options: ReadOptions) -> Capture:
    check_unpacked_size(path, head.size)
    with parsing(path, "table of samples"):
        table = find_table(path)
        axes = _axes(table) if table else []
        if table is None or (table.has_words and not axes):
            if head.data.lstrip().startswith((b"<", b"version ")):
                refuse_text(path, head.data)
            raise FileError(path, "is text with no columns of samples. Save a sample a line, as numbers only")
        columns = [column for column in table.columns if column not in axes]
        channel = options.channel_of(path, len(columns))
        is_complex = options.channel is None and _are_i_and_q(table, columns, bool(axes))
        wanted = (*axes[:1], *(columns if is_complex else columns[channel : channel + 1]))
        samples, clock = unpacked(path, wanted, head.size, partial(_read, path, table, wanted, bool(axes)))
        rate, origin = (None, "") if options.sample_rate else _sample_rate(path, table, wanted[0], clock)
    stated = next((row[1] for row in table.header if len(row) > 1 and row[0].lower() == "record length"), "")
    if is_number(stated) and number(stated) > len(samples):
        warn(path, f"has a record length of {stated}, but is cut short; reading the {len(samples):,} samples there")
    return Capture(
        path=path,
        format="text",
        sample_type=SampleType(samples.dtype.str, is_complex),
        dtype="text",
        store=MemoryStore(samples),
        pieces=Pieces(len(samples), clock.firsts if clock else (0,)),
        sample_rate=rate,
        channels=len(columns),
        channel=channel,
        origins={"format": "contents", "dtype": "contents", "samples": "contents", "channels": "contents"}
        | ({"sample_rate": origin} if rate else {}),
    )


def _axes(table: Table) -> list[int]:
    """The columns that count time or rows, by their titles or because they rise evenly. The best clock comes first."""
    ranked = []
    for column in table.columns:
        titles = table.titles(column)
        if _is_titled_time(table, column):
            ranked.append((0, column))
        elif column == table.columns[0] or all(map(_INDEX_TITLE.fullmatch, titles)):
            step = _rise(table, column)
            ranked += [(2 if step == 1 else 1, column)] if step else []
    return [column for _, column in sorted(ranked)][: len(table.columns) - 1]


def _is_titled_time(table: Table, column: int) -> bool:
    titles = table.titles(column)
    return any(map(_TIME_TITLE.match, titles)) or _unit_in(titles) is not None


def _rise(table: Table, column: int) -> float | None:
    """The usual step of a column whose first values rise about evenly, but for rounding and a rare restart."""
    values = np.array([number(row[column]) for row in table.top[table.first :] if is_data(row, [column])])
    if len(values) < 2 or not np.abs(values).max() < 1e300:
        return None
    steps = np.diff(values)
    if np.mean(steps < 0) > 0.02 or np.mean(steps > 0) < (0.05 if column == table.columns[0] else 0.9):
        return None
    low, usual, high = np.quantile(steps[steps > 0], [0.1, 0.5, 0.9])
    return float(usual) if high <= 2.01 * low else None


def _are_i_and_q(table: Table, columns: list[int], has_clock: bool) -> bool:
    if len(columns) != 2:
        return False
    first, second = ([re.sub(r"[(\[].*|[\W_]", "", title).lower() for title in table.titles(c)] for c in columns)
    is_bare_pair = not has_clock and not first and not second
    return is_bare_pair or any(pair in _PART_TITLES for pair in zip(first, second, strict=False))


def _read(path: Path, table: Table, columns: tuple[int, ...], has_clock: bool) -> tuple[np.ndarray, _Clock | None]:
    values = read_columns(path, table, columns)
    # Some instruments go on counting time after a channel's last value.
    filled = np.flatnonzero(~np.isnan(values[:, has_clock:]).all(axis=1))
    values = values[: filled[-1] + 1 if len(filled) else 0]
    with np.errstate(all="ignore"):
        return values[:, has_clock:].astype(np.float32), _clock(values[:, 0]) if has_clock else None


def _clock(times: np.ndarray) -> _Clock:
    steps = np.diff(times)
    if not len(steps) or not np.isfinite(steps).all():
        return _Clock(None, [0])
    usual = np.median(steps)
    odd = (steps <= 0.5 * usual) | (steps >= 1.5 * usual)
    # Times printed with too few digits make odd steps all along. Only rare ones are gaps.
    is_fine = odd.sum() <= max(0.02 * len(steps), len(steps) > 4)
    firsts = [0, *(np.flatnonzero(odd if is_fine else steps < 0) + 1).tolist()]
    edges = np.array([*firsts, len(times)])
    longest = np.argmax(np.diff(edges))
    step = _even_step(times[edges[longest] : edges[longest + 1]])
    return _Clock(step, firsts if step else [0])


def _even_step(times: np.ndarray) -> float | None:
    """The step of a line through the times, as the roundest rate or step that their jitter allows."""
    if len(times) < 2:
        return None
    places, offsets = np.arange(len(times)) - (len(times) - 1) / 2, times - times[0]
    step = float(places @ offsets / (places @ places))
    jitter = float(np.abs(offsets - offsets.mean() - step * places).max())
    if not 1e-300 < step < math.inf or jitter > np.diff(times).max():
        return None
    tolerance = max(jitter / len(times), 1e-12 * step)
    for digits in range(1, 13):
        for rounded in (1 / float(f"{1 / step:.{digits}g}"), float(f"{step:.{digits}g}")):
            if abs(rounded - step) <= tolerance:
                return rounded
    return step


def _plain_units(text: str) -> str:
    return re.sub("|".join(_SPELLINGS), lambda match: _SPELLINGS[match[0]], text)


def _time_unit(table: Table, column: int) -> float | None:
    """Seconds in the time column's unit, if the header names it."""
    stated = [row[1] for row in table.header if len(row) > 1 and _UNIT_KEY.fullmatch(row[0])]
    return _unit_in(table.titles(column) + stated)


def _unit_in(texts: list[str]) -> float | None:
    for text in texts:
        is_unit = len(text) < 24 and (_TIME_TITLE.match(text) or not re.search(r"\w\W+\w\w", text))
        if is_unit and (match := _TIME_UNIT.search(_plain_units(text.lower()))):
            return _PREFIXES[match[1]]
    return None


def _stated_rate(table: Table) -> float | None:
    """From a header such as `Sample Interval,4e-3` or `Sample Rate: 1 GSa/s`, or a value under `Increment`."""
    for row, below in zip(table.header, [*table.header[1:], []], strict=True):
        for place, cell in enumerate(row):
            interval = _INTERVAL_KEY.match(cell)
            if not (key := interval or _RATE_KEY.match(cell)):
                continue
            under = [value for value in below[place : place + 1] if is_number(value) and place not in table.columns]
            for text in (cell[key.end() :], " ".join(row[place + 1 : place + 3]), *under):
                quantity = _QUANTITY.match(_plain_units(text).lstrip(" :=+"))
                if quantity and 1e-300 < (value := number(quantity[1])) < 1e300:
                    unit = re.search(r"[(\[]([munpkMG])(?:[sS]|Hz)", _plain_units(cell))
                    value *= _PREFIXES[quantity[2] or (unit[1] if unit else "")]
                    return 1 / value if interval else value
    return None


def _sample_rate(path: Path, table: Table, column: int, clock: _Clock | None) -> tuple[float | None, str]:
    stated, unit = _stated_rate(table), _time_unit(table, column)
    step = clock.step if clock else None
    is_index = step == 1 and (bool(stated) or not unit)
    is_titled = _is_titled_time(table, column)
    if step and not is_index and (unit or (is_titled and not stated) or step < _SURELY_SECONDS):
        return float(f"{1 / (step * (unit or 1)):.12g}"), "time axis" if unit else "time axis, taken as seconds"
    if stated:
        return float(f"{stated:.12g}"), "metadata"
    if step and not is_index:
        warn(
            path,
            f"has a time column with no unit, so its rate is unknown: {1 / step:.6g} samples a second if that is "
            f"seconds, {1e6 / step:.6g} if microseconds. Give --sample-rate",
        )
    elif clock and not step:
        warn(path, "has a time column that does not rise evenly, so its rate is unknown. Give --sample-rate")
    return None, ""
