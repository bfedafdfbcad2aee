"""What a table of text says of time and tuning: its time column, and the rate and frequency in its header."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpufp.captures.problems import warn
from gpufp.captures.text_cells import PREFIXES, is_in_seconds, is_number
from gpufp.captures.text_tables import TIME_TITLE, UNIT_KEY, TextTable

_SPELLINGS = {"milli": "m", "micro": "u", "nano": "n", "pico": "p", "\u00b5": "u", "\u03bc": "u", "\ufffd": "u"}
_HERTZ = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_TIME_UNIT = re.compile(r"(?:^|[^a-z])([munp]?)(?:s|secs?|seconds?)(?:$|[^a-z\d_])")
_INDEX_TITLE = re.compile(r"\W*(x|n|no|i|idx|index|sequence|unnamed: 0|samples?(\W?(in\W?\w+|number|no|index))?)?\W*")
_INTERVAL_KEY = r"sampl(?:e|ing)[\W_]?(?:interval|period)|[xt]?\W?inc(?:rement)?|dt|delta\W?[tx]|xdelta"
_RATE_KEY = r"samp(?:le|ling)?[\W_]?(?:rate|freq(?:uency)?)|fs|ch1_clock"
_CENTER_KEY = r"(?:ch1_)?cent(?:er|re)[\W_]?freq(?:uency)?|input\W?center|fc"
_SETTING = (
    r"(?:^|[\t;,#%]|(?<=[\dz]) )\W{{0,4}}(?:{})(?:_|\b)\s?(?:[(\[]?([a-z/]{{1,12}})[)\]]?)?[\s:=,;+]{{0,40}}"
    r"((?!\d{{1,3}}[,\t ]\d{{3}}\b)\d{{1,20}}(?:[.,]\d{{0,20}})?(?:e[+-]?\d{{1,3}})?)(?![.,]?\d)([ \t]?)([a-z/]*)"
)
_UNIT = re.compile(r"([munpkg]?)(?:s|secs?|seconds?|hz|sps|(?:s|sa|samples?)/s(?:ec)?)?")
# A step this short is in seconds, because in microseconds it would mean over 20 GS/s.
_SURELY_SECONDS = 5e-5


class Clock(NamedTuple):
    """A time column: its step in its own unit (None if uneven), and the rows at which it starts afresh."""

    step: float | None
    firsts: list[int]


def time_columns(table: TextTable, runs_down: bool) -> list[int]:
    """The columns that count time or rows, by their titles or because they rise evenly. The best clock comes first."""
    ranked = []
    for column in table.columns if runs_down else table.columns[:2]:
        is_first = column == table.columns[0]
        if _is_titled_time(table, column):
            ranked.append((0, column))
        elif is_first or (runs_down and all(_INDEX_TITLE.fullmatch(each.lower()) for each in table.titles(column))):
            step = _rise(table, column, runs_down and is_first)
            ranked += (
                [(2 if step == 1 else 1, column)] if step and (runs_down or step == 1 or len(table.rows) > 15) else []
            )
    return [column for _, column in sorted(ranked)][: len(table.columns) - 1]


def _is_titled_time(table: TextTable, column: int) -> bool:
    titles = table.titles(column)
    return any(map(TIME_TITLE.match, titles)) or _unit_in(titles) is not None or _has_seconds(table, column)


def _has_seconds(table: TextTable, column: int) -> bool:
    return any(is_in_seconds(row[column]) for row in table.rows[:2])


def _rise(table: TextTable, column: int, may_be_coarse: bool) -> float | None:
    """The usual step of a column whose first values rise about evenly, but for rounding and a rare restart."""
    values = np.real(table.values(column))
    values = values[~np.isnan(values)]
    if len(values) < 2 or not np.abs(values).max() < 1e300:
        return None
    steps = np.diff(values)
    if np.mean(steps < 0) > 0.02 or np.mean(steps > 0) < (0.05 if may_be_coarse else 0.9):
        return None
    low, usual, high = np.quantile(steps[steps > 0], [0.1, 0.5, 0.9])
    return float(usual) if high <= 2.01 * low else None


def find_clock(times: np.ndarray) -> Clock:
    known = np.flatnonzero(np.isfinite(times))
    if 1 < len(known) < len(times):
        # A row that has lost only its time keeps its place.
        slope = np.median(np.diff(times[known]) / np.diff(known))
        nearest = known[np.minimum(known.searchsorted(np.arange(len(times))), len(known) - 1)]
        times = times[nearest] + (np.arange(len(times)) - nearest) * slope
    steps = np.diff(times)
    if not len(steps) or not np.isfinite(steps).all():
        return Clock(None, [0])
    usual = np.median(steps)
    odd = (steps <= 0.5 * usual) | (steps >= 1.5 * usual)
    # Times printed with too few digits make odd steps all along. Only rare ones are gaps.
    is_fine = odd.sum() <= max(0.02 * len(steps), len(steps) > 4)
    firsts = [0, *(np.flatnonzero(odd if is_fine else steps < 0) + 1).tolist()]
    edges = np.array([*firsts, len(times)])
    longest = np.argmax(np.diff(edges))
    step = _even_step(times[edges[longest] : edges[longest + 1]])
    return Clock(step, firsts if step else [0])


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
    return re.sub("|".join(_SPELLINGS), lambda match: _SPELLINGS[match[0]], text.lower())


def _time_unit(table: TextTable, column: int) -> float | None:
    """Seconds in the time column's unit, if its cells or the header name it."""
    stated = [row[1] for row in table.header if len(row) > 1 and UNIT_KEY.fullmatch(row[0])]
    return 1.0 if _has_seconds(table, column) else _unit_in(table.titles(column) + stated)


def _unit_in(texts: list[str]) -> float | None:
    for text in texts:
        is_unit = len(text) < 24 and (TIME_TITLE.match(text) or not re.search(r"\w\W+\w\w", text))
        if is_unit and (match := _TIME_UNIT.search(_plain_units(text))):
            return PREFIXES[match[1]]
    return None


def _setting(table: TextTable, key: str, prefixes: dict[str, float]) -> float | None:
    """From a header such as `Sample Interval,4e-3` or `Sample Rate: 1 GSa/s`, or a value under `Increment`."""
    header = [row[:64] for row in table.header]
    texts = ["\t".join(cell[:200] for cell in row) for row in header]
    for row, below in pairwise(header):
        pairs = enumerate(zip(row, below, strict=False))
        texts += [
            f"{name} {value}" for place, (name, value) in pairs if place not in table.columns and is_number(value)
        ]
    for text in texts:
        if match := re.search(_SETTING.format(key), _plain_units(text)):
            before, digits, space, after = match.groups("")
            # The next cell may hold a unit, or the next setting.
            after = "" if space == "\t" and not _UNIT.fullmatch(after) else after
            unit = _UNIT.fullmatch(after or before)
            if unit and unit[1] in prefixes and 1e-300 < (value := float(digits.replace(",", "."))) < 1e290:
                return value * prefixes[unit[1]]
    return None


def stated_center(table: TextTable) -> float | None:
    return _setting(table, _CENTER_KEY, _HERTZ)


def sample_rate(path: Path, table: TextTable, column: int | None, clock: Clock | None) -> tuple[float | None, str]:
    """The rate, and where it came from."""
    interval = _setting(table, _INTERVAL_KEY, PREFIXES)
    stated = 1 / interval if interval else _setting(table, _RATE_KEY, _HERTZ)
    unit, is_titled = (None, False) if column is None else (_time_unit(table, column), _is_titled_time(table, column))
    step = clock.step if clock else None
    is_index = step == 1 and (bool(stated) or not unit)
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
