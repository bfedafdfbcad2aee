"""The detector from end to end. Every step looks only a bounded way around, so windows can be cut anywhere."""

from dataclasses import replace

import numpy as np

from gpufp.bursts.bands import find_bands
from gpufp.bursts.dc import DcMeter
from gpufp.bursts.edges import frame_edges, sample_edges
from gpufp.bursts.floor import BLOCK, Floor, estimate_floor, gain_reach, memory_blocks
from gpufp.bursts.following import follow
from gpufp.bursts.merging import by_products, echoes, merge_parts
from gpufp.bursts.regrowing import regrow
from gpufp.bursts.spectrogram import SLAB, Spectrogram, spectrogram
from gpufp.bursts.tracks import Tracks
from gpufp.bursts.types import Bursts, DetectionSettings, Reader
from gpufp.bursts.window import Window
from gpufp.device import Backend

DETECTION_BLOCK = 1 << 24
"""A good size for `stop - start`, or a multiple of it: the margins that `detect` also reads are then a small share."""

_LEAST_BINS, _LEAST_FRAMES = 64, 64  # A short recording gets fewer bins, to leave frames to measure the floor in.
_SPARE_FRAMES = 128  # More than every tolerance on an edge together.
_WORTH_A_LOOK, _WORTH_MERGING, _CERTAIN = 8.5, 16.0, 29.0  # Evidence. Noise seldom reaches 22 in 1e9 samples.
_SHORTEST = 32  # Samples over which a burst's energy is taken to spread, at the least.
_CPU_WINDOW, _GPU_WINDOW = 1 << 25, 1 << 27


def detect(
    read: Reader,
    length: int,
    start: int,
    stop: int,
    backend: Backend,
    settings: DetectionSettings,
    sample_rate: float | None = None,
) -> Bursts:
    """The bursts that start in [start, stop) of a recording of `length` samples.

    Any partition of a recording gives the same rows as one call. Calls may run in several threads at once.

    >>> from gpufp.device import CPU
    >>> x = np.random.default_rng(0).normal(0, 0.01, 200_000).astype("f4").view("c8")
    >>> x[30_000:35_000] += 1
    >>> detect(lambda a, b: x[a:b], len(x), 0, len(x), CPU, DetectionSettings()).start
    array([30000])
    """
    length, start, stop = int(length), max(int(start), 0), min(int(stop), int(length))
    parts = [Bursts.none()]
    if length >= _LEAST_BINS * SLAB:
        bins = min(settings.bins, max(1 << (length // _LEAST_FRAMES).bit_length() - 1, _LEAST_BINS))
        settings = replace(settings, bins=bins, gap=min(settings.gap, 256 * bins))
        size = min(max(backend.batch_bytes() // 32, 1 << 22), _GPU_WINDOW) if backend.has_kernels else _CPU_WINDOW
        for first in range(start, stop, size):
            parts.append(_detect_in_window(read, length, first, min(first + size, stop), backend, settings))
    return Bursts.join(parts)


def reach(settings: DetectionSettings, sample_rate: float | None = None) -> tuple[int, int]:
    """The most samples that `detect` reads before `start`, and after `stop`."""
    return 4 * settings.longest + 2048 * settings.bins, 2 * settings.longest + 2048 * settings.bins


def _margins(length: int, start: int, stop: int, settings: DetectionSettings) -> tuple[int, int, int]:
    """Where the window must begin, where its floor becomes right, and where it must end.

    A burst depends on the tracks that overlap its start, which begin and end within `longest` of it. They depend on the
    shapes of their own blocks and those remembered, which depend on the gain a little way around them.
    """
    bins, longest = settings.bins, settings.longest
    block, spare = BLOCK * SLAB * bins, _SPARE_FRAMES * bins + settings.gap
    memory, gain = memory_blocks(longest, bins) * block, (2 * gain_reach(longest, bins) + 2) * SLAB * bins
    tracked = max(start - longest - spare, 0) // block * block
    end = max(-(-(stop + longest + spare) // block) * block, memory + block) + gain
    return max(tracked - memory - gain, 0) // block * block, tracked, min(end, length)


def _detect_in_window(
    read: Reader, length: int, start: int, stop: int, backend: Backend, settings: DetectionSettings
) -> Bursts:
    bins, longest = settings.bins, -(-settings.longest // settings.bins) + 1
    origin, tracked, end = _margins(length, start, stop, settings)
    window = Window(read, origin, end - origin, backend)
    spectra = spectrogram(window, bins)
    floor = estimate_floor(spectra, settings.longest, backend)
    bands = find_bands(spectra, floor, range((tracked - origin) // (SLAB * bins), len(spectra.units)), backend)
    tracks = follow(spectra, floor, bands, -(-settings.gap // bins), longest, window)
    tracks = regrow(tracks.take(tracks.evidence > _WORTH_A_LOOK), spectra, floor, backend)
    tracks = merge_parts(tracks.take(tracks.evidence > _WORTH_MERGING), spectra, window, longest)

    rough_start, spare = origin + tracks.first * bins, _SPARE_FRAMES * bins // 4
    wanted = (tracks.evidence > _CERTAIN) & (rough_start > start - spare) & (rough_start < stop + spare)
    wanted &= 10 * np.log10(tracks.power / tracks.width) > settings.min_snr_db - 3
    tracks = tracks.take(wanted & ~by_products(tracks, wanted, spectra, window))
    if not len(tracks):
        return Bursts.none()

    bursts = _measured(tracks, spectra, floor, window, DcMeter(read, length, backend), settings.longest)
    inside = (bursts.start >= start) & (bursts.start < stop)
    bursts = bursts.take(inside & (bursts.snr_db >= settings.min_snr_db) & ~echoes(bursts, bins))
    return bursts.take(np.lexsort((bursts.frequency, bursts.start)))


def _measured(tracks: Tracks, spectra: Spectrogram, floor: Floor, window: Window, dc: DcMeter, longest: int) -> Bursts:
    """The tracks that have a real start, with their edges at the sample."""
    bins = spectra.bins
    rises, falls = (frame_edges(tracks, inward, spectra, floor, window.backend) for inward in (1, -1))
    # A signal that is already on when the recording begins is a burst only if it ends, and is no higher floor.
    on_at_first = (window.origin == 0) & (rises.frame <= 1) & ~rises.is_real
    ends = (
        falls.is_real & ((tracks.last - tracks.first) * bins < longest) & (~tracks.whole_band | (falls.contrast > 10))
    )
    real = rises.is_real | (on_at_first & ends)
    tracks, rises, falls, on_at_first = tracks.take(real), rises.take(real), falls.take(real), on_at_first[real]

    offsets = dc.at(window.origin + rises.frame * bins)
    first, is_solid = sample_edges(tracks, rises, 1, offsets, spectra, window)
    last, _ = sample_edges(tracks, falls, -1, offsets, spectra, window)
    first = np.where(on_at_first, 0, first)
    last = np.where(falls.is_real & (last > first), last, falls.frame * bins)
    last = np.where(~falls.is_real & (falls.frame >= spectra.frames - 1), window.length, last)

    starts, lengths = window.origin + first, np.clip(last - first, 1, longest)
    width = np.minimum(tracks.width, spectra.kept)
    snr_db = 10 * np.log10(tracks.energy * bins / np.maximum(lengths, _SHORTEST) / width)
    measures = spectra.frequency(tracks.centre), width / bins, snr_db, dc.at(starts), np.zeros(len(starts))
    return Bursts(starts, lengths, *measures).take(is_solid)
