"""A SigMF recording: metadata, and a data set that lies in a file of its own or inside an archive."""

import os
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from gpufp.captures import clock
from gpufp.captures.archives import Extent
from gpufp.captures.capture import Capture
from gpufp.captures.label_text import warn_of_lookalikes
from gpufp.captures.options import MOST_CHANNELS, ReadOptions
from gpufp.captures.probing import are_paired_singles, check_floats, is_garbled, read_head, refuse_text
from gpufp.captures.problems import parsing, warn
from gpufp.captures.sample_types import SampleType, named_type, parse_type
from gpufp.captures.sigmf_metadata import Fields, load_json
from gpufp.captures.signatures import format_of
from gpufp.captures.spans import Pieces, Span
from gpufp.captures.stores import FileStore, whole_frames
from gpufp.errors import FileError

META, DATA = ".sigmf-meta", ".sigmf-data"
# The last two are those of the ORACLE and POWDER data sets.
_FREQUENCY_KEYS = ("core:frequency", "frequency", "core:center_frequency")
_RAW_ENDINGS = ("bin", "dat", "iq", "raw", "cu8", "cs8", "cs16", "sc16", "ci16", "cf32", "fc32", "cfile")


@dataclass(slots=True)
class _Segment:
    """An entry of `captures`, with `start` counted from the file's first sample."""

    start: int
    header_bytes: int = 0
    frequency: float | None = None
    global_index: int | None = None
    time: int | None = None
    time_step: int = 0
    """The worth of the time's last digit, in nanoseconds."""


def partner(path: Path, suffix: str) -> Path:
    """The other file of a pair, in the same letter case."""
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def dataset_path(meta_path: Path, metadata: Fields) -> Path:
    """The file that the metadata names, or its partner, or else the one file of its name that could be its samples."""
    header = metadata.section("global")
    if name := header.file_name("core:dataset"):
        return meta_path.with_name(name)
    usual = partner(meta_path, DATA)
    if os.path.lexists(usual) or header.values.get("core:metadata_only"):
        return usual
    stem, stated = meta_path.with_suffix(""), named_type(header.text("core:datatype") or "")
    if stem.suffix and stem.is_file():
        return stem
    endings = [ending for ending in _RAW_ENDINGS if named_type(ending) in (None, stated)]
    found = [path for ending in endings if (path := meta_path.with_suffix(f".{ending}")).is_file()]
    return found[0] if len(found) == 1 else usual


def metadata_for(path: Path) -> Path | None:
    """The metadata beside a file, if that file is its data set."""
    is_data = path.suffix.lower() == DATA
    for meta_path in (partner(path, META) if is_data else path.with_suffix(META), path.with_name(path.name + META)):
        if not meta_path.is_file():
            continue
        if is_data:
            return meta_path
        try:
            if dataset_path(meta_path, load_json(meta_path)) == path:
                return meta_path
        except FileError as failure:
            if not partner(meta_path, DATA).exists():
                warn(meta_path, f"{failure.problem}. {path.name} is read without it")
    return None


def open_pair(meta_path: Path, options: ReadOptions) -> Capture:
    metadata = load_json(meta_path)
    data_path = dataset_path(meta_path, metadata)
    if not data_path.exists():
        raise FileError(meta_path, f"has no samples: {data_path.name} is missing. Put it in the same folder")
    head = read_head(data_path)
    if not any(entry.whole("core:header_bytes") for entry in islice(metadata.entries("captures"), 1)):
        refuse_text(data_path, head.data)
        if found := format_of(head.data):
            remedy = found.remedy or "Give core:header_bytes, or move the metadata away and name that file"
            raise FileError(
                meta_path, f"describes bare samples, but {data_path.name} is {found.with_article}. {remedy}"
            )
    capture = open_recording(meta_path, metadata, Extent(data_path, 0, head.size), options)
    capture.files = (meta_path, data_path)
    return capture


def open_recording(path: Path, metadata: Fields, dataset: Extent, options: ReadOptions) -> Capture:
    header = metadata.section("global")
    sample_type = parse_type(options.dtype) if options.dtype else _true_type(path, metadata, dataset)
    stated_type = named_type(header.text("core:datatype") or "")
    if options.dtype and stated_type not in (None, sample_type):
        warn(
            path, f"is read as {sample_type.name}, by --dtype, though its metadata says {header.text('core:datatype')}"
        )
    channels = header.whole("core:num_channels")
    if channels is not None and not 1 <= channels <= MOST_CHANNELS:
        raise header.wrong("core:num_channels", f"from 1 to {MOST_CHANNELS:,}")
    channels = channels or 1
    channel = options.channel_of(path, channels)
    sample_rate = None if options.sample_rate else header.number("core:sample_rate")
    if sample_rate is not None and sample_rate <= 0:
        raise header.wrong("core:sample_rate", "positive. Mend it, or give --sample-rate")

    base = _index_base(metadata)
    segments = _segments(metadata, base)
    width = sample_type.sample_bytes
    store = FileStore(dataset.path, width * channels, width, width * channel)
    samples = _locate_runs(store, segments, dataset, header.whole("core:trailing_bytes") or 0)
    if segments[-1].start > samples:
        warn(path, f"describes samples from {segments[-1].start:,} on, but the data is cut short at {samples:,}")
    segments = [segment for segment in segments if segment.start < samples] or segments[:1]
    capture = Capture(
        path=path,
        format="sigmf",
        sample_type=sample_type,
        store=store,
        pieces=_pieces(segments, samples, sample_rate or options.sample_rate),
        sample_rate=sample_rate,
        channels=channels,
        channel=channel,
        origins={"format": "file name", "dtype": "option" if options.dtype else "metadata", "samples": "file size"},
    )
    tunings = Pieces(samples, [segment.start for segment in segments], [segment.frequency for segment in segments])
    capture.find_annotations = partial(
        _annotations, metadata, base, tunings, options.center_frequency, sample_rate or options.sample_rate
    )
    check_floats(capture)
    return capture


def _true_type(path: Path, metadata: Fields, dataset: Extent) -> SampleType:
    """The stated type, but for two mistakes that are in public data sets and that the file itself shows."""
    header = metadata.section("global")
    stated = named_type(header.text("core:datatype") or "")
    if stated is None:
        raise header.wrong("core:datatype", "a SigMF type, such as cf32_le or ci16_le. Mend it, or give --dtype")
    if stated.name not in ("cf32_le", "cf64_le"):
        return stated
    counts = [entry.whole("core:sample_count") for entry in islice(metadata.entries("annotations"), 2)]
    counts_doubles = dataset.size % 16 == 0 and counts == [dataset.size // 16]
    if stated.name == "cf32_le" and not counts_doubles:
        return stated
    with parsing(path, "SigMF file"):
        data = Extent(dataset.path, dataset.offset + dataset.size // 32 * 16, min(dataset.size // 32 * 16, 8192)).read()
    if stated.name == "cf64_le" and are_paired_singles(data):
        true = parse_type("cf32")
    elif stated.name == "cf32_le" and is_garbled(data, stated.stored) and not is_garbled(data, np.dtype("<f8")):
        true = parse_type("cf64")
    else:
        return stated
    warn(path, f"says {header.text('core:datatype')}, but its samples are {true.name}, and are read so")
    return true


def _index_base(metadata: Fields) -> int:
    """What to subtract from indices. Writers differ on whether they include `core:offset`; if so, none is below it."""
    offset = metadata.section("global").whole("core:offset") or 0
    if not offset:
        return 0
    entries = list(metadata.entries("captures")) or metadata.entries("annotations")
    return offset if all((entry.whole("core:sample_start") or 0) >= offset for entry in entries) else 0


def _frequency(fields: Fields) -> float | None:
    return next((fields.number(key) for key in _FREQUENCY_KEYS if fields.has_any([key])), None)


def _segments(metadata: Fields, base: int) -> list[_Segment]:
    segments = [
        _Segment(
            (entry.whole("core:sample_start") or 0) - base,
            entry.whole("core:header_bytes") or 0,
            _frequency(entry) if entry.has_any(_FREQUENCY_KEYS) else _frequency(metadata.section("global")),
            entry.whole("core:global_index"),
            *entry.time("core:datetime"),
        )
        for entry in metadata.entries("captures")
    ]
    segments.sort(key=lambda segment: segment.start)
    return (
        segments
        if segments and segments[0].start == 0
        else [_Segment(0, 0, _frequency(metadata.section("global"))), *segments]
    )


def _locate_runs(store: FileStore, segments: list[_Segment], dataset: Extent, trailing_bytes: int) -> int:
    """Tell the store where samples resume after each header, and count the samples."""
    end = dataset.offset + dataset.size - trailing_bytes
    firsts, offsets = [0], [dataset.offset]
    for segment in segments:
        if not segment.header_bytes:
            continue
        header_at = offsets[-1] + (segment.start - firsts[-1]) * store.frame_bytes
        if header_at > end:
            break
        firsts.append(segment.start)
        offsets.append(header_at + segment.header_bytes)
    store.firsts, store.offsets = firsts, offsets
    if offsets[-1] > end:
        warn(dataset.path, f"is cut short within its header or trailing bytes; reading {firsts[-1]:,} samples")
    return firsts[-1] + whole_frames(dataset.path, max(end - offsets[-1], 0), store.frame_bytes)


def _pieces(segments: list[_Segment], samples: int, sample_rate: float | None) -> Pieces:
    """Segments join up unless the receiver was retuned, or their indices or times show that samples were lost."""
    found: dict[int, tuple[float | None, int | None]] = {}
    previous = timed = _Segment(0)
    lost = timed_index = 0
    for segment in segments:
        now_lost = lost if segment.global_index is None else segment.global_index - segment.start
        is_new = not found or segment.frequency != previous.frequency or now_lost != lost
        time = clock.later(timed.time, segment.start + now_lost - timed_index, sample_rate)
        # A time that is merely repeated says nothing, and a count of samples is surer than a computer's clock.
        if segment.time is not None and segment.time != timed.time:
            slack = max(segment.time_step, timed.time_step, clock.SECOND / (sample_rate or 1))
            is_counted = None not in (segment.global_index, previous.global_index)
            is_new |= not is_counted and (time is None or abs(segment.time - time) >= slack)
            time, timed, timed_index = segment.time, segment, segment.start + now_lost
        if is_new:
            found[segment.start] = segment.frequency, time
        previous, lost = segment, now_lost
    centers, times = zip(*found.values(), strict=True)
    return Pieces(samples, list(found), centers, times=times)


def _annotations(
    metadata: Fields, base: int, tunings: Pieces, given_center: float | None, sample_rate: float | None
) -> list[Span]:
    if base and any((entry.whole("core:sample_start") or 0) < base for entry in metadata.entries("annotations")):
        base = 0
    spans, cut = [], 0
    tuning = tunings[0]
    for entry in metadata.entries("annotations"):
        stated_start = entry.whole("core:sample_start")
        if stated_start is None:
            raise entry.wrong("core:sample_start", "a whole number")
        start, count = stated_start - base, entry.whole("core:sample_count")
        if not tuning.start <= start < tuning.stop:
            tuning = tunings.at(start)
        stop = tuning.stop if count is None else start + count
        cut += max(start + 1, stop) > tunings.samples and count != 0
        length = min(stop, tunings.samples) - start
        if length > 0:
            center = given_center if tuning.center_frequency is None else tuning.center_frequency
            low, high = _edges(entry, center, sample_rate)
            # Before version 1, the label was called the description.
            label = entry.text("core:label") or entry.text("core:description")
            spans.append(Span(start, length, label, entry.text("gpufp:group"), low, high))
    if cut:
        warn(metadata.path, f"{cut:,} annotations run past the last sample, and are cut or left out")
    warn_of_lookalikes(metadata.path, "labels", (span.label for span in spans))
    spans.sort(key=lambda span: span.start)
    return spans


def _edges(entry: Fields, center: float | None, sample_rate: float | None) -> tuple[float | None, float | None]:
    """Edges should be at RF when the centre is known, but some writers give offsets. Take those that are in band."""
    lower, upper = entry.number("core:freq_lower_edge"), entry.number("core:freq_upper_edge")
    if lower is None or upper is None or lower == upper:
        return None, None
    low, high = sorted((lower, upper))
    if sample_rate is None and center and abs(low + high) < abs(low + high - 2 * center):
        center = 0
    for origin in (center or 0, 0):
        if sample_rate is None or (low - origin < sample_rate / 2 and high - origin > -sample_rate / 2):
            return low - origin, high - origin
    return None, None
