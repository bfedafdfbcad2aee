"""Reads the samples of spans as the file's own bytes, and decodes, centres and converts them on the device."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpufp.batching import shrinking_batches
from gpufp.bursts import downconvert, downconvert_margin
from gpufp.captures import SampleType, decode
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.inputs import Failure, failure_of
from gpufp.dataset.spans import Spans
from gpufp.device import Array, Backend
from gpufp.errors import FileError

CLIPPED_SHARE = 0.01
# Fills the end of a short span's row. In every type it is finite, and far from the limits.
_FILLER = 0x40


class Cut(NamedTuple):
    """Rows of one length."""

    places: np.ndarray
    """Which of the spans they are."""
    samples: Array
    is_clipped: np.ndarray


class _Kind(NamedTuple):
    """What spans must share to be decoded together."""

    sample_type: SampleType
    step: float
    is_converted: bool


class _Reads(NamedTuple):
    """For each span: the samples to read, where in those its row begins, and how long the row is."""

    first: np.ndarray
    size: np.ndarray
    offset: np.ndarray
    length: np.ndarray


def _standard_lengths(counts: np.ndarray) -> np.ndarray:
    """Rounded down to one of four lengths an octave, since each length needs launches and FFT plans of its own."""
    spare_bits = np.maximum(np.frexp(counts)[1] - 3, 0)
    return counts >> spare_bits << spare_bits


def _reads(rows: np.ndarray, kind: _Kind, cutting: Cutting) -> _Reads:
    begin = np.maximum(rows["start"] - round(cutting.lead * kind.step), rows["floor"])
    available = rows["start"] + rows["length"] - begin
    count = np.minimum(((available - 1) / kind.step).astype(np.int64) + 1, cutting.segment) * (available > 0)
    # A span that the user marked, which has no SNR, is used as it was given.
    is_whole = (count == cutting.segment) | np.isnan(rows["snr_db"])
    count = np.where(is_whole, count, _standard_lengths(count))
    if not kind.is_converted:
        return _Reads(begin, count, 0 * begin, count)
    margin = downconvert_margin(kind.step)
    first = np.maximum(begin - margin, rows["floor"])
    end = np.minimum(begin + np.ceil(count * kind.step).astype(np.int64) + margin, rows["ceiling"])
    return _Reads(first, end - first, begin - first, count)


class SpanReader:
    """Cuts the rows of some spans. A span that cannot be read gives no row, and its input is noted in `failures`."""

    def __init__(self, spans: Spans, cutting: Cutting, backend: Backend) -> None:
        self.spans, self.cutting, self.backend = spans, cutting, backend
        self.failures: list[Failure] = []
        self.shifts = np.zeros(len(spans.rows))

    def __iter__(self) -> Iterator[Cut]:
        # On a CPU, little enough to stay in the cache on its way from the file to the features.
        most_samples = min(self.backend.batch_bytes() // 64, 1 << 25) if self.backend.has_kernels else 1 << 21
        for kind, places in self._by_kind().items():
            reads = _reads(self.spans.rows[places], kind, self.cutting)
            together = max(1, min(most_samples // max(int(reads.size.max()), 1), len(places)))
            for cuts in shrinking_batches(partial(self._cut, kind, places, reads), len(places), together, self.backend):
                yield from cuts

    def _by_kind(self) -> dict[_Kind, np.ndarray]:
        cutting, places = self.cutting, defaultdict(list)
        for item, rows in self.spans.by_input():
            step, is_shifted = cutting.step(item), cutting.channelises or bool(cutting.other_centres(item.centres))
            if is_shifted:
                self.shifts[rows] = cutting.shifts(item, self.spans.rows[rows])
            places[_Kind(item.sample_type, step, is_shifted or step != 1)].append(np.arange(rows.start, rows.stop))
        return {kind: np.concatenate(parts) for kind, parts in places.items()}

    def _read(self, sample_type: SampleType, places: np.ndarray, reads: _Reads) -> tuple[np.ndarray, np.ndarray]:
        """Bytes [spans, the longest], and which spans were read."""
        width, longest = sample_type.sample_bytes, max(int(reads.size.max()), 1)
        raw = self.backend.staging_buffer(len(places) * longest * width)
        was_read, tags = np.ones(len(places), bool), self.spans.rows["tag"][places]
        # Full rows that follow each other in a file are one read.
        follows = (np.diff(reads.first) == longest) & (reads.size[:-1] == longest) & (np.diff(tags) == 0)
        firsts = np.flatnonzero(np.r_[True, ~follows])
        ends = np.r_[firsts[1:], len(places)]
        starts, stops = reads.first[firsts], (reads.first + reads.size)[ends - 1]
        for first, end, tag, start, stop in np.stack([firsts, ends, tags[firsts], starts, stops], 1).tolist():
            out, size = raw[first * longest * width : end * longest * width], (stop - start) * width
            item = self.spans.tags[tag].input
            try:
                item.capture().read_raw(start, stop, out[:size])
            except FileError as failure:
                self.failures.append(failure_of(item.source, failure))
                was_read[first:end], size = False, 0
            if size < len(out):
                out[size:] = _FILLER
        return raw.reshape(len(places), longest * width), was_read

    def _cut(self, kind: _Kind, places: np.ndarray, reads: _Reads, some: slice) -> list[Cut]:
        backend, xp = self.backend, self.backend.xp
        places, reads = places[some], _Reads(*(column[some] for column in reads))
        raw, was_read = self._read(kind.sample_type, places, reads)
        samples, clipped = decode(raw, kind.sample_type, backend)
        longest = samples.shape[1]
        is_clipped = np.rint(backend.to_host(clipped) * longest) > CLIPPED_SHARE * reads.size

        dc = self.spans.rows["dc"][places]
        was_filled = (dc.any() or kind.is_converted) and (reads.size < longest).any()
        if was_filled:
            is_sample = xp.arange(longest) < backend.asarray(reads.size)[:, None]
            samples *= is_sample
        if dc.any():
            # Exact zeros are padding or lost samples, so a row of them stays silent.
            offsets = backend.asarray(dc if kind.sample_type.is_complex else dc.real) * samples.any(axis=1)
            samples -= offsets[:, None] * is_sample if was_filled else offsets[:, None]
        if kind.is_converted:
            samples = downconvert(
                samples, reads.offset, self.shifts[places], kind.step, int(reads.length.max()), backend
            )
            if not kind.sample_type.is_complex and not self.cutting.channelises:
                samples = samples.real

        cuts = []
        for count in np.unique(reads.length[was_read]).tolist():
            rows = np.flatnonzero(was_read & (reads.length == count))
            chosen = samples[:, :count] if len(rows) == len(places) else samples[backend.asarray(rows), :count]
            cuts.append(Cut(places[rows], backend.asarray(chosen), is_clipped[rows]))
        return cuts
