"""A SigMF recording: metadata, and a data set that lies in a file of its own or inside an archive."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gpufp.captures import clock
from gpufp.captures.capture import Capture
from gpufp.captures.options import MOST_CHANNELS, ReadOptions
from gpufp.captures.probing import check_floats, read_head, refuse_text
from gpufp.captures.problems import warn
from gpufp.captures.sample_types import SampleType, named_type, parse_type
from gpufp.captures.sigmf_metadata import Fields, load_json
from gpufp.captures.spans import Pieces, Span
from gpufp.captures.stores import FileStore, whole_frames
from gpufp.errors import FileError

META, DATA = ".sigmf-meta", ".sigmf-data"


class Dataset(NamedTuple):
    path: Path
    offset: int
    size: int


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
    name = metadata.section("global").file_name("core:dataset")
    return meta_path.with_name(name) if name else partner(meta_path, DATA)


def metadata_for(path: Path) -> Path | None:
    """The metadata beside a file with another extension, if it names that file as its data set."""
    for meta_path in (path.with_suffix(META), path.with_name(path.name + META)):
        if meta_path.is_file() and dataset_path(meta_path, load_json(meta_path)) == path:
            return meta_path
    return None


def open_pair(meta_path: Path, options: ReadOptions) -> Capture:
    metadata = load_json(meta_path)
    data_path = dataset_path(meta_path, metadata)
    if not data_path.exists():
        raise FileError(meta_path, f"has no samples: {data_path.name} is missing. Put it in the same folder")
    head = read_head(data_path)
    if not any(entry.whole("core:header_bytes") for entry in islice(metadata.entries("captures"), 1)):
        refuse_text(data_path, head.data)
    capture = open_recording(meta_path, metadata, Dataset(data_path, 0, head.size), options)
    capture.files = (meta_path, data_path)
    return capture


def open_recording(path: Path, metadata: Fields, dataset: Dataset, options: ReadOptions) -> Capture:
    header = metadata.section("global")
    sample_type = parse_type(options.dtype) if options.dtype else _stated_type(header)
    stated_type = named_type(header.text("core:datatype") or "")
    if stated_type not in (None, sample_type):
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


def _stated_type(header: Fields) -> SampleType:
    sample_type = named_type(header.text("core:datatype") or "")
    if sample_type is None:
        raise header.wrong("core:datatype", "a SigMF type, such as cf32_le or ci16_le. Mend it, or give --dtype")
    return sample_type


def _index_base(metadata: Fields) -> int:
    """What to subtract from indices. Writers differ on whether they include `core:offset`; if so, none is below it."""
    offset = metadata.section("global").whole("core:offset") or 0
    if not offset:
        return 0
    entries = list(metadata.entries("captures")) or metadata.entries("annotations")
    return offset if all((entry.whole("core:sample_start") or 0) >= offset for entry in entries) else 0


def _segments(metadata: Fields, base: int) -> list[_Segment]:
    segments = [
        _Segment(
            (entry.whole("core:sample_start") or 0) - base,
            entry.whole("core:header_bytes") or 0,
            entry.number("core:frequency"),
            entry.whole("core:global_index"),
            *entry.time("core:datetime"),
        )
        for entry in metadata.entries("captures")
    ]
    segments.sort(key=lambda segment: segment.start)
    return segments if segments and segments[0].start == 0 else [_Segment(0), *segments]


def _locate_runs(store: FileStore, segments: list[_Segment], dataset: Dataset, trailing_bytes: int) -> int:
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
            spans.append(Span(start, length, entry.text("core:label"), entry.text("gpufp:group"), low, high))
    if cut:
        warn(metadata.path, f"{cut:,} annotations run past the last sample, and are cut or left out")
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
