"""The detector from end to end. Every step looks only a bounded way around, so a recording can be cut anywhere."""

from dataclasses import dataclass

import numpy as np

from gpufp.bursts.bands import signal_bands
from gpufp.bursts.edges import find_edges
from gpufp.bursts.envelopes import FRAME_POINTS, POINTS, SLAB_POINTS
from gpufp.bursts.floor import BLOCK, Floor, estimate_floor, gain_reach, memory_blocks
from gpufp.bursts.linking import packets, trains, without_by_products
from gpufp.bursts.peaks import find_peaks
from gpufp.bursts.pieces import find_pieces
from gpufp.bursts.spectrogram import SLAB, Spectrogram, hop_of, spectrogram
from gpufp.bursts.tracks import Tracks
from gpufp.bursts.types import Bursts, DetectionSettings, Reader
from gpufp.device import Array, Backend

DETECTION_BLOCK = 1 << 24
"""A good size for `stop - start`, or a multiple of it: the margins that `detect` also reads are then a small share."""

_PAUSE_SECONDS, _PAUSE_SAMPLES = 0.01, 2500  # The longest pause between the pulses of one transmission.
_WORTH_JOINING, _CERTAIN = 8.0, 19.0  # Evidence.
_LEAST_LEVEL = (
    1.5  # Over the noise in its band. A real receiver's floor wanders by as much, and briefly or by chance by more.
)
_BLIP_LEVEL = 10.0
_REAL_STEP = 2.5  # A smaller rise is part of something steady.
_CLICK = 1024  # Samples.
_SHORTEST = 32  # Samples over which a burst's energy is taken to spread, at the least.
_CPU_WINDOW, _GPU_WINDOW = 1 << 23, 1 << 26


@dataclass(frozen=True)
class _Plan:
    """The settings for one recording, with nothing left open. Lengths are in samples."""

    settings: DetectionSettings
    bins: int
    gap: int

    @classmethod
    def of(cls, settings: DetectionSettings, sample_rate: float | None, length: int = 1 << 62) -> "_Plan":
        rate = sample_rate if sample_rate and sample_rate < np.inf else 0
        bins = settings.bins or (2048 if rate >= 4e6 else 1024)
        pause = min(max(int(_PAUSE_SECONDS * rate), _PAUSE_SAMPLES), settings.longest // 8)
        # A short recording gets fewer bins, to leave frames to measure the floor in.
        bins = min(bins, 1 << max(length // 48, 64).bit_length() - 1)
        return cls(settings, bins, pause if settings.gap is None else settings.gap)

    @property
    def slab(self) -> int:
        return SLAB * hop_of(self.bins)

    @property
    def block(self) -> int:
        return BLOCK * self.slab

    @property
    def fade(self) -> int:
        """After so long a silence, nothing continues a burst."""
        return self.gap + 3 * self.slab

    @property
    def gain_span(self) -> int:
        """How far on each side a slab's gain and peaks depend on the floor."""
        return (2 * gain_reach(self.settings.longest, self.bins) + 2) * self.slab

    def behind(self, start: int) -> tuple[int, int]:
        """Where to read from, and where to follow signals from: a burst can be the by-product of any that is on."""
        followed = max(start - self.settings.longest - 2 * self.fade, 0) // self.slab * self.slab
        blocks = (followed - self.gain_span) // self.block - memory_blocks(self.settings.longest, self.bins)
        return max(blocks, 0) * self.block, followed

    def ahead(self, known: int) -> int:
        """Where to read to, for signals to be followed up to `known`."""
        return -(-(known + self.gain_span) // self.block) * self.block + self.bins

    def known(self, end: int) -> int:
        return (end - self.bins // 4) // self.block * self.block - self.gain_span


def reach(settings: DetectionSettings, sample_rate: float | None = None) -> tuple[int, int]:
    """The most samples that `detect` reads before `start`, and after `stop`."""
    plan = _Plan.of(settings, sample_rate)
    both = settings.longest + 2 * plan.fade + plan.gain_span + plan.block
    return both + memory_blocks(settings.longest, plan.bins) * plan.block + plan.slab, both + plan.fade + plan.bins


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
    plan, parts = _Plan.of(settings, sample_rate, length), []
    if length < 64 * SLAB or start >= stop:
        return Bursts.none()
    most = min(max(backend.batch_bytes() // 32, 1 << 22), _GPU_WINDOW) if backend.has_kernels else _CPU_WINDOW
    size = -(-(stop - start) // -(-(stop - start) // most))
    for first in range(start, stop, size):
        last = min(first + size, stop)
        end = min(plan.ahead(last + settings.longest + 3 * plan.fade), length)
        parts.append(_detect_in_window(read, first, last, end, plan, backend)[0])
    return parts[0] if len(parts) == 1 else Bursts.join(parts)


def settled(
    read: Reader,
    length: int,
    start: int,
    backend: Backend,
    settings: DetectionSettings,
    sample_rate: float | None = None,
) -> tuple[Bursts, int]:
    """For a recording that is still growing: the bursts from `start` that more samples cannot change, and how far.

    Call it again from there when more has come, and `detect` for the rest once all has.
    """
    plan, start = _Plan.of(settings, sample_rate), int(start)
    end = min(int(length), plan.ahead(start + _CPU_WINDOW + settings.longest))
    known = plan.known(end)
    if known - plan.fade <= start:
        return Bursts.none(), start
    bursts, (begins, ends) = _detect_in_window(read, start, known, end, plan, backend)
    is_open = (ends > known - plan.fade) & (begins + settings.longest + plan.fade > known)
    stop = begins[is_open].min(initial=known - plan.fade)
    # What is still on may yet prove to be the next pulse of one just before it, or explain one beside it.
    is_near = (ends > stop - 2 * plan.gap) & (begins + settings.longest + 2 * plan.fade > known)
    stop = max(int(begins[is_near].min(initial=stop)) - plan.slab, start)
    return bursts.take(bursts.start < stop), stop


def _detect_in_window(
    read: Reader, start: int, stop: int, end: int, plan: _Plan, backend: Backend
) -> tuple[Bursts, np.ndarray]:
    """The bursts, and [2, tracks] the rough spans of all that might become one."""
    (origin, followed), bins, point = plan.behind(start), plan.bins, plan.bins // POINTS
    samples = backend.asarray(read(origin, end))
    if samples.dtype not in (np.complex64, np.float32):
        raise TypeError(f"a reader gives complex64 or float32, not {samples.dtype}")
    spectra = spectrogram(samples, bins, backend)
    floor = estimate_floor(samples, spectra, plan.settings.longest, backend)
    peaks = find_peaks(spectra, floor, (followed - origin) // plan.slab, backend)
    if not len(peaks.slab):
        return Bursts.none(), np.empty((2, 0))
    envelope = backend.to_host(spectra.envelope)
    bands = signal_bands(peaks, envelope, floor, bins)
    tracks, spans = _transmissions(find_pieces(spectra, floor, bands, backend), plan)

    wanted = (
        tracks.power > (_LEAST_LEVEL + ((tracks.on < POINTS / 2) | (tracks.evidence < 1.5 * _CERTAIN))) * tracks.passes
    )
    # Within one frame, a few impulses can leave as much evidence again.
    wanted &= tracks.evidence > _CERTAIN * (1 + (tracks.on < POINTS))
    # Impulses that come close together lift the limiter's ceiling for a moment.
    wanted &= (tracks.on > POINTS / 5) | (tracks.power > _BLIP_LEVEL * tracks.passes)
    wanted &= ~_is_of_steady_carrier(tracks, envelope[: max(spectra.frames // SLAB, 1)], floor, bins)
    wanted &= origin > 0 or not _is_cut_out(envelope[: max(spectra.frames // SLAB, 1)])
    wanted &= np.abs(tracks.start - ((start + stop) / 2 - origin) / point) < (stop - start) / 2 / point + SLAB_POINTS
    if not wanted.any():
        return Bursts.none(), origin + spans * point
    bursts, is_real = _measured(tracks.take(wanted), samples, origin, spectra, floor, plan.settings.longest, backend)
    is_real &= (bursts.start >= start) & (bursts.start < stop) & (bursts.snr_db >= plan.settings.min_snr_db)
    order = np.lexsort((bursts.frequency, bursts.start))
    return bursts.take(order[is_real[order]]), origin + spans * point


def _transmissions(pieces: Tracks, plan: _Plan) -> tuple[Tracks, np.ndarray]:
    point, is_gap_given = plan.bins // POINTS, plan.settings.gap is not None
    limits = plan.bins, plan.settings.longest // point
    tracks = packets(pieces, is_gap_given * plan.gap / point, *limits)
    # The tones of FSK are joined first, or each would pass for pulses and run on into the next packet.
    joined = without_by_products(tracks := tracks.take(tracks.evidence > _WORTH_JOINING), *limits)
    joined = joined if is_gap_given else trains(joined, plan.gap / point, *limits)
    spans = np.array([joined.start, joined.stop])
    return (
        joined if joined is tracks else without_by_products(joined.take(joined.evidence > _CERTAIN), *limits)
    ), spans


def _is_cut_out(envelope: np.ndarray) -> bool:
    """Whether a short recording is one packet with too little quiet around it to measure the floor in."""
    _, power, square, _ = envelope.T
    if not 2 < len(envelope) < BLOCK or (square > 1.1 * power * power)[1:-1].any():
        return False
    return bool(0.02 * power[1] < power[1] - power[0] < 0.05 * len(envelope) * power[1])


def _is_of_steady_carrier(tracks: Tracks, envelope: np.ndarray, floor: Floor, bins: int) -> np.ndarray:
    """While one carrier keeps the envelope constant, a track can be that carrier on the move, or a click of it."""
    slab = tracks.start.astype(int) // SLAB_POINTS
    # The slabs at the ends may hold the quiet around a burst that was cut out.
    inner = np.maximum(np.minimum(np.maximum(slab, 1), len(envelope) - 2), 0)
    around = [inner, np.maximum(slab - 1, 0), np.minimum(slab + 1, len(envelope) - 1)]
    _, (power, *beside), (square, *_), _ = envelope[around].transpose(2, 0, 1)
    is_filled = (square < 1.1 * power * power) & (power > 2 * np.abs(floor.dc[inner // BLOCK]) ** 2)
    # Another signal that strong would have changed the power, and a pause before it the envelope.
    own, is_constant = tracks.power * tracks.noise, square < power * (1.005 * power + 2.6 * floor.noise[inner // BLOCK])
    is_carrier = is_constant & (np.abs(beside - power) < own / 4).all(axis=0) & (inner == slab)
    level = tracks.power / tracks.passes
    signs = np.array([tracks.on * bins < _CLICK * POINTS, inner != slab, level < 12, level < 3.3])
    # A drifting carrier comes out of the floor with no rise in power.
    has_drifted = tracks.is_carrier & (slab > 0) & (np.abs(beside[1] - beside[0]) < own / 4) & (own > power / 30)
    return has_drifted | is_filled & ((is_carrier & (own > power / 30) & (own < 0.6 * power)) | (signs.sum(axis=0) > 1))


def _measured(
    tracks: Tracks, samples: Array, origin: int, spectra: Spectrogram, floor: Floor, longest: int, backend: Backend
) -> tuple[Bursts, np.ndarray]:
    """The tracks with their edges at the sample, and which of them have a real start."""
    bins = spectra.bins
    (first, last), contrasts = find_edges(tracks, samples, spectra, floor, backend)
    rises, falls = contrasts > _REAL_STEP
    was_on, stays_on = ~rises & (origin + tracks.start == 0), ~falls & (tracks.stop >= spectra.frames * FRAME_POINTS)
    first = np.where(was_on, 0, np.maximum(first, 0)).astype(int)
    last = np.minimum(last, len(samples)).astype(int)
    if stays_on.any():
        last[stays_on] = _ends_in_tail(tracks.take(stays_on), samples, spectra, backend)
    # A signal that is already on when the recording begins is a burst only if it plainly ends.
    is_real = rises | (was_on & falls & (last < longest) & (tracks.power > 4 * tracks.passes))

    lengths, width = np.minimum(np.maximum(last - first, 1), longest), np.minimum(np.maximum(tracks.width, 2), bins)
    snr_db = 10 * np.log10(tracks.energy * (bins // POINTS) / np.maximum(lengths, _SHORTEST) / width)
    frequency = (tracks.frequency / bins + 0.5) % 1 - 0.5
    dc = floor.dc[np.minimum(first // (BLOCK * SLAB * hop_of(bins)), len(floor.dc) - 1)].astype(complex) / spectra.scale
    frequency = np.abs(frequency) if spectra.is_real else frequency
    modulation = 2.0 * np.minimum(np.maximum(tracks.modulation - 0.22, 0) / 0.28, 1)
    # The frames saw too little of a burst that begins in the last of them.
    modulation[stays_on & (tracks.on < POINTS)] = np.nan
    # Only the last bits depend on what else was in the window.
    frequency, width, snr_db, modulation = np.array([frequency, width / bins, snr_db, modulation], "f4").astype(float)
    return Bursts(origin + first, lengths, frequency, width, snr_db, dc, modulation), is_real


def _ends_in_tail(tracks: Tracks, samples: Array, spectra: Spectrogram, backend: Backend) -> np.ndarray:
    """The frames stop short of the recording's end. What is on in the last stays on for as long as its power does."""
    seen = spectra.frames * hop_of(spectra.bins) + spectra.bins // 8
    sizes = np.abs(backend.to_host(samples[seen:]).astype(complex)) * spectra.scale
    is_on = sizes * sizes > (tracks.power * tracks.noise / 4)[:, None]
    last = seen + (is_on * np.arange(1, len(sizes) + 1)).max(axis=1)
    return np.where(last > len(samples) - _SHORTEST, len(samples), last)
