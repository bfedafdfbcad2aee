"""A table of text as a capture: which columns are time, channels, I and Q, or the samples of a burst in each row."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpufp.captures import appearance
from gpufp.captures.arrays import open_array
from gpufp.captures.axes import MOST_COLUMNS
from gpufp.captures.capture import Capture
from gpufp.captures.layouts import ambiguous
from gpufp.captures.options import ReadOptions
from gpufp.captures.pairing import find_pairs, plain
from gpufp.captures.probing import Head, refuse_text
from gpufp.captures.problems import parsing, shown, warn
from gpufp.captures.sample_types import SampleType
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import MemoryStore
from gpufp.captures.text_cells import is_missing, is_number, number
from gpufp.captures.text_clock import Clock, find_clock, sample_rate, stated_center, time_columns
from gpufp.captures.text_reading import TextReader
from gpufp.captures.text_tables import CHANNEL_TITLE, TextTable, find_table
from gpufp.captures.unpacking import check_unpacked_size, unpacked
from gpufp.captures.variables import constant, is_label_name
from gpufp.errors import FileError

_KIND = "table of samples"
_LEAST_ROWS = 16
_PHASE_TITLE = re.compile(r"phase|angle|arg")


class _Plan(NamedTuple):
    """The columns to read, and what they are. With no `layout` they are one real channel, or its I and Q."""

    columns: tuple[int, ...]
    channels: int = 1
    channel: int = 0
    layout: str | None = None
    """As the option, or empty for a matrix that is judged as any array is."""
    label: int | None = None


class _Contents(NamedTuple):
    values: np.ndarray
    clock: Clock | None
    firsts: list[int]
    labels: list[str]


def holds_samples(path: Path) -> bool:
    """Whether a text file is a capture, and not notes or a table of something else."""
    with parsing(path, _KIND):
        table = find_table(path)
        if table is None or max(len(table.rows), len(table.columns)) < _LEAST_ROWS:
            return False
        is_of_files = any(plain(title) == "file" for row in table.title_rows for title in row)
        has_bursts = len(table.columns) > MOST_COLUMNS and not is_of_files
        return not table.has_words or has_bursts or bool(_pairs(table, list(table.columns)))


def open_text(path: Path, head: Head, options: ReadOptions) -> Capture:
    check_unpacked_size(path, head.size)
    with parsing(path, _KIND):
        table = find_table(path)
        if table is None:
            raise _no_samples(path, head)
        runs_down = options.layout.startswith("samples") if options.layout else len(table.columns) <= MOST_COLUMNS
        times = time_columns(table, runs_down)
        columns = [column for column in table.columns if column not in times]
        if table.has_words and not (times or options.layout or len(columns) > MOST_COLUMNS or _pairs(table, columns)):
            raise _no_samples(path, head)
        plan = _plan(path, table, columns, times, options)
        is_matrix = plan.layout is not None and not plan.layout.startswith("samples")
        time = times[0] if times and not is_matrix else None
        contents = _contents(path, table, plan, time)
        rate, origin = (None, "") if options.sample_rate else sample_rate(path, table, time, contents.clock)
        center = stated_center(table)
    capture = _channel(path, plan, contents) if plan.layout is None else _matrix(path, plan, contents, options)
    if len(capture) == len(contents.values) and not capture.pieces.are_rows:
        capture.pieces = Pieces(len(capture), contents.firsts)
        _check_length(path, table, len(capture))
    capture.pieces = replace(capture.pieces, centers=(center,))
    capture.dtype, capture.sample_rate = "text", rate
    capture.origins = dict.fromkeys(("format", "dtype", "samples", "channels"), "contents")
    capture.origins |= {"sample_rate": origin} if rate else {}
    capture.origins |= {"samples": f"line {table.first + 1:,} on"} if table.first else {}
    return capture


def _no_samples(path: Path, head: Head) -> FileError:
    if head.data.lstrip().startswith((b"<", b"version ")):
        refuse_text(path, head.data)
    return FileError(path, "is text with no columns of samples. Save a sample a line, as numbers only")


def _pairs(table: TextTable, columns: list[int]) -> list[tuple[int, int]]:
    """The columns that are titled as I and Q."""
    for row in table.title_rows:
        if pairs := find_pairs([row[column] for column in columns]):
            return [(columns[i], columns[q]) for i, q in pairs]
    return []


def _is_channel(title: str, is_timed: bool) -> bool:
    return bool(CHANNEL_TITLE.match(title)) or (is_timed and title in ("A", "B", "C", "D"))


def _check_no_lone_part(path: Path, table: TextTable, columns: list[int]) -> None:
    for row in table.title_rows:
        for pair in find_pairs(row):
            if len(empty := set(pair) - set(table.columns)) == 1 and not set(pair).isdisjoint(columns):
                raise FileError(
                    path, f"has no numbers under {shown(row[empty.pop()])}. Fill it in, or give --channel 0"
                )


def _plan(path: Path, table: TextTable, columns: list[int], times: list[int], options: ReadOptions) -> _Plan:
    titled = {column: table.titles(column) for column in columns}
    are_channels = all(any(_is_channel(title, bool(times)) for title in titles) for titles in titled.values())
    are_channels &= not table.title_rows or table.title_rows[0][columns[0]] != "0"
    pairs = _pairs(table, columns)
    if not (pairs or options.layout) and options.channel is None:
        _check_no_lone_part(path, table, columns)
    is_wide = len(columns) > MOST_COLUMNS and not are_channels and options.channel is None
    if options.layout or (is_wide and (not pairs or len(pairs) > MOST_COLUMNS)):
        return _matrix_plan(path, table, columns, pairs, options.layout)
    if len(pairs) > 1 or (pairs and options.channel is None):
        channel = options.channel_of(path, len(pairs))
        return _Plan(pairs[channel], len(pairs) if len(pairs) > 1 else len(columns), channel)
    if are_channels:
        columns.sort(key=lambda column: [int(digits) for digits in re.findall(r"\d{1,9}", titled[column][-1])[:1]])
    channel = options.channel_of(path, len(columns))
    if options.channel is not None or (are_channels and len(columns) > 1):
        return _Plan((columns[channel],), len(columns), channel)

    first = np.array(table.values(columns[0]))
    # A spreadsheet pads the file's own title, so that it seems to be the first column's.
    is_real, is_bare = not np.iscomplexobj(first), not times and not any(map(titled.get, columns[1:]))
    if len(columns) == 1:
        if is_real and appearance.is_interleaved(first[None, : len(first) // 2 * 2]):
            raise ambiguous(path, "its column of numbers", ["samples*iq", "samples"])
        return _Plan((columns[0],))
    if len(columns) == 2 and is_bare and is_real:
        return _Plan(tuple(columns), 2)
    if any(_PHASE_TITLE.match(plain(title)) for titles in titled.values() for title in titles):
        raise FileError(path, "has a magnitude and a phase. Save I and Q, or pick one column with --channel")
    if is_bare or (is_real and _could_be_i_and_q(path, table, columns, times)):
        paired = ["samples,iq" if len(columns) == 2 else "samples,channels*iq"] * (is_real and len(columns) % 2 == 0)
        readings = [*paired, "samples,channels", "samples,bursts"]
        raise ambiguous(path, f"its table of {len(columns)} columns", readings)
    return _Plan((columns[0],), len(columns))


def _could_be_i_and_q(path: Path, table: TextTable, columns: list[int], times: list[int]) -> bool:
    values = [np.array(table.values(column)) for column in columns]
    # Time before zero suggests an oscilloscope. Any two of its channels are alike until the trigger, so see them whole.
    if times and min(np.real(table.values(times[0])), default=0) < 0:
        if table.columns[0] or any(map(table.titles, columns)):
            return False
        values = list(_contents(path, table, _Plan(tuple(columns)), times[0]).values.T)
    return any(appearance.could_be_i_and_q(i[: len(q)], q[: len(i)]) for i, q in pairwise(values))


def _matrix_plan(
    path: Path, table: TextTable, columns: list[int], pairs: list[tuple[int, int]], layout: str | None
) -> _Plan:
    label = None if layout and not layout.startswith("bursts") else _label_column(table, columns)
    columns = _numbered_alike(table, [column for column in columns if column != label])
    names = [] if layout or label is None else [row[label] for row in table.rows]
    if len(names) <= MOST_COLUMNS and (parts := find_pairs(names)):
        if len(names) > 2 or parts != [(0, 1)]:
            raise FileError(path, "has I and Q in rows. Save them as columns, or as just two rows with I first")
        return _Plan(tuple(columns), layout="iq,samples")
    if layout is None and pairs:
        return _Plan(tuple(column for pair in pairs for column in pair), layout="bursts,samples*iq", label=label)
    if layout is None and label is None and len(table.rows) > 1:
        is_real = not any(isinstance(value, complex) for value in table.values(columns[0]))
        paired = ["bursts,samples*iq", "bursts,iq*samples"] * (is_real and len(columns) % 2 == 0)
        readings = ["iq,samples"] * (is_real and len(table.rows) == 2) + ["bursts,samples", *paired, "samples,bursts"]
        raise ambiguous(path, f"its table of {len(columns):,} columns", readings)
    return _Plan(tuple(columns), layout=layout or "", label=label)


def _numbered_alike(table: TextTable, columns: list[int]) -> list[int]:
    """Without a column such as `snr` beside those titled `s0`, `s1` and so on."""
    stems = [re.sub(r"[\d\W]+", "", " ".join(table.titles(column))) for column in columns]
    counts = Counter(stems)
    if max(counts.values(), default=0) <= max(MOST_COLUMNS, len(columns) / 3):
        return columns
    return [column for column, stem in zip(columns, stems, strict=True) if counts[stem] > MOST_COLUMNS]


def _label_column(table: TextTable, columns: list[int]) -> int | None:
    """That which is titled as labels, or holds the only words, or stands at one end with the only whole numbers."""
    width = min(map(len, table.rows), default=0)
    titled = [column for column in range(width) if any(map(is_label_name, table.titles(column)))]
    titled.sort(key=lambda column: "label" not in " ".join(table.titles(column)).lower())
    others = set(range(width)) - set(table.columns)
    worded = [column for column in others if not all(is_missing(row[column]) for row in table.rows)]
    ends = {*columns[:2], *columns[-2:]} if len(table.rows) > 3 else set()
    whole = [column for column in ends if all(row[column].isdecimal() for row in table.rows)]
    is_lone = len(whole) == 1 and whole[0] in (columns[0], columns[-1]) and len(set(table.values(whole[0]))) > 1
    return titled[0] if titled else worded[0] if len(worded) == 1 else whole[0] if is_lone else None


def _contents(path: Path, table: TextTable, plan: _Plan, time: int | None) -> _Contents:
    return unpacked(path, (plan, time), path.stat().st_size, partial(_read, path, table, plan, time))


def _read(path: Path, table: TextTable, plan: _Plan, time: int | None) -> _Contents:
    is_timed = time is not None
    reader = TextReader(path, table, plan.columns if time is None else (time, *plan.columns), plan.label)
    values = reader.read(keeps_empty_rows=not is_timed and plan.layout is None)
    # Some instruments go on counting time after a channel's last value.
    filled = np.flatnonzero(~np.isnan(values[:, is_timed:]).all(axis=1))
    values = values[: filled[-1] + 1 if len(filled) else 0]
    with np.errstate(all="ignore"):
        _check_thousands(path, values[:, is_timed:].real)
        clock = find_clock(values[:, 0].real) if is_timed else None
        samples = values[:, is_timed:].astype(np.complex64 if np.iscomplexobj(values) else np.float32, order="C")
    firsts = sorted({0, *(row for row in reader.restarts if row < len(samples)), *(clock.firsts if clock else ())})
    return _Contents(samples, clock, firsts, reader.labels[: len(samples)])


def _check_thousands(path: Path, values: np.ndarray) -> None:
    """Whole numbers up to 999 beside fractions from 1 to 99 are all whole, with a mark between the thousands."""
    sizes = np.abs(values[:: max(1, len(values) >> 16)])
    sizes = sizes[np.isfinite(sizes)]
    fractions = sizes[sizes % 1 != 0]
    if len(fractions) and 100 <= sizes.max() < 1000 and 1 < fractions.min() <= fractions.max() < 100:
        example = f"{fractions[0]:.3f}"
        if (fractions * 8 % 1).any():
            raise FileError(path, f"seems to separate thousands, as in {example}. Save its numbers without that mark")


def _check_length(path: Path, table: TextTable, samples: int) -> None:
    stated = next((row[1] for row in table.header if len(row) > 1 and row[0].lower() == "record length"), "")
    if is_number(stated) and abs(number(stated) or 0) > samples:
        warn(path, f"has a record length of {stated}, but is cut short; reading the {samples:,} samples there")


def _channel(path: Path, plan: _Plan, contents: _Contents) -> Capture:
    samples = contents.values
    if np.iscomplexobj(samples) and len(plan.columns) > 1:
        raise FileError(path, "has complex numbers under the titles of I and Q. Pick a column with --channel")
    return Capture(
        path=path,
        format="text",
        sample_type=SampleType("<f4", len(plan.columns) > 1 or np.iscomplexobj(samples)),
        store=MemoryStore(samples),
        pieces=Pieces(len(samples)),
        channels=plan.channels,
        channel=plan.channel,
    )


def _matrix(path: Path, plan: _Plan, contents: _Contents, options: ReadOptions) -> Capture:
    variables = [constant("", contents.values), *([constant("labels", contents.labels)] if contents.labels else [])]
    return open_array(path, 0, "text", variables, replace(options, variable="", layout=plan.layout or None))
