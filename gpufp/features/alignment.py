"""Finds a known waveform in each burst: its delay, carrier offset and phase, to a fraction of a sample and a bin."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.device import CPU, Array, Backend, Kernel
from gpufp.features.baseband import (
    TINY,
    clip_magnitude,
    fast_length,
    peak_frequency,
    power,
    tones,
    without_impulses,
    wrapped,
)
from gpufp.features.launching import launch_rows
from gpufp.features.waveform import LONGEST, MARGIN, STEPS, Search, Waveform, Waveforms

_ALIGN = Kernel("alignment", "align_rows")
_FARTHER = 1.1
"""How much better a match must be far from where the training bursts lay. A chirp matches itself at many delays."""
_MOST_LAGS = 4


class Aligned(NamedTuple):
    which: Array
    """The waveform that matches best."""
    delay: Array
    offset: Array
    match: Array
    """The share of the burst's power, over the waveform's fixed part, that the waveform explains."""
    noise: Array
    """The residual's mean power over that part, where the waveform's is 1."""
    phase: Array
    """At the waveform's centre."""
    residual: Array
    """[row, sample] of the aligned burst less the waveform, with impulses cut down. Zero outside the fixed part."""

    def rows(self, chosen: Array) -> "Aligned":
        return Aligned(*(column[chosen] for column in self))


def align(rows: Array, waveforms: Waveforms, backend: Backend = CPU, steps: int = STEPS) -> Aligned:
    """A search over every carrier offset and every delay in reach, then Gauss-Newton `steps` with Huber's loss."""
    xp, count = backend.xp, len(rows)
    found, residual = xp.empty((5, count), np.float32), xp.empty((count, waveforms.longest), np.complex64)
    if backend.has_kernels:
        which, length = xp.empty(count, np.int32), min(rows.shape[1], LONGEST)
        work, scores = _cells(waveforms)
        tables = backend.constant(_headers, waveforms), len(waveforms), backend.constant(_tables, waveforms)
        arguments = *tables, steps, work, waveforms.longest, which, found, residual
        launch_rows(_ALIGN, rows, length, length + work + scores, backend, *arguments)
        return Aligned(which, *found, residual)  # type: ignore[call-arg]

    rows = without_impulses(rows[:, :LONGEST], backend)
    which, delay, offset = _coarse(rows, waveforms)
    for index in np.unique(which):
        own, length = which == index, len(waveforms[index].samples)
        found[:, own], residual[own, :length] = _refine(rows[own], waveforms[index], delay[own], offset[own], steps)
        residual[own, length:] = 0
    return Aligned(which, *found, residual)  # type: ignore[call-arg]


@lru_cache(maxsize=16)
def _packed(waveforms: Waveforms) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's `Waveform` structures, and the tables that they point into."""
    headers: list[int] = []
    tables: list[np.ndarray] = []

    def place(table: np.ndarray) -> int:
        tables.append(np.ascontiguousarray(table).view(np.complex64).ravel())
        return sum(map(len, tables[:-1]))

    for waveform in waveforms:
        length = len(waveform.samples)
        allowances = np.stack([waveform.allowance, waveform.weights > 0], axis=1).astype(np.float32)
        headers += [length, waveform.start, len(waveform.phases)]
        headers += [fast_length(2 * length), fast_length(length + 2 * MARGIN)]
        headers += map(place, (waveform.phases, waveform.weighted, allowances, waveform.corrector))
        floats = np.array([power(waveform.fixed).sum(), waveform.stride, waveform.enough], np.float32)
        headers += floats.view(np.int32).tolist()
        for reach, candidates, lags, filters in waveform.searches:
            size = filters.shape[2]
            headers += [reach, size, candidates, len(lags), *lags, *[0] * (_MOST_LAGS - len(lags))]
            headers.append(place(filters / np.float32(size)))
    return np.array(headers, np.int32), np.concatenate(tables)


def _headers(waveforms: Waveforms) -> np.ndarray:
    return _packed(waveforms)[0]


def _tables(waveforms: Waveforms) -> np.ndarray:
    return _packed(waveforms)[1]


def _cells(waveforms: Waveforms) -> tuple[int, int]:
    """The complex numbers that the kernel needs for its transforms, and for its scores."""
    searches = [search for waveform in waveforms for search in waveform.searches]
    sizes = fast_length(2 * waveforms.longest), fast_length(waveforms.longest + 2 * MARGIN)
    work = max(2 * max(sizes), *(3 * search.filters.shape[2] for search in searches))
    return work, 2 * max(search.reach for search in searches) + 1


def _coarse(rows: np.ndarray, waveforms: Waveforms) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's waveform, delay and offset. Only rows that match too little nearby are searched afar."""
    which, best = np.zeros(len(rows), np.int32), np.full((3, len(rows)), -1.0)
    enough = np.array([waveform.enough for waveform in waveforms])
    for searches in zip(*(waveform.searches for waveform in waveforms), strict=True):
        left = np.flatnonzero(best[2] < enough[which])
        to_beat = _FARTHER * best[2, left]
        for index, (waveform, search) in enumerate(zip(waveforms, searches, strict=True)):
            if search.candidates and len(left):
                found = _find(rows[left], waveform, search)
                wins = found[2] > to_beat
                which[left[wins]], best[:, left[wins]], to_beat[wins] = index, found[:, wins], found[2, wins]
    return which, best[0], best[1]


def _windows(rows: np.ndarray, firsts: np.ndarray, length: int) -> np.ndarray:
    """[row, window, sample] from each row's own `firsts` [row, window], with zeros outside the rows."""
    low, high = int(firsts.min()), int(firsts.max()) + length
    stretch = np.zeros((len(rows), high - low), np.complex64)
    inside = rows[:, max(low, 0) : max(high, 0)]
    stretch[:, max(-low, 0) :][:, : inside.shape[1]] = inside
    return sliding_window_view(stretch, length, axis=1)[np.arange(len(rows))[:, None], firsts - low]


def _likely_delays(rows: np.ndarray, waveform: Waveform, search: Search) -> np.ndarray:
    """[row, candidate] steps. A product of two samples does not depend on the carrier, so one FFT tries every delay."""
    length, delays = len(waveform.samples), 2 * search.reach + 1
    stretch = _windows(rows, np.full((len(rows), 1), waveform.start - search.reach), length + delays - 1)[:, 0]
    scores = np.zeros((len(rows), len(waveform.phases), delays), np.float32)
    for lag, filters in zip(search.lags, search.filters, strict=True):
        spectrum = CPU.fft.fft(stretch[:, lag:] * stretch[:, :-lag].conj(), filters.shape[1])
        scores += power(CPU.fft.ifft(spectrum[:, None] * filters, overwrite_x=True)[..., :delays])
    running = np.cumsum(np.pad(power(stretch) ** 2, ((0, 0), (1, 0))), axis=1)
    scores /= (running[:, length:] - running[:, :delays] + 1e-3 * running[:, -1:] + TINY)[:, None]
    steps = scores.transpose(0, 2, 1).reshape(len(rows), -1)
    is_peak = (steps >= np.roll(steps, 1, axis=1)) & (steps > np.roll(steps, -1, axis=1))
    return np.argpartition(-steps * is_peak, search.candidates - 1, axis=1)[:, : search.candidates]


def _find(rows: np.ndarray, waveform: Waveform, search: Search) -> np.ndarray:
    """[delay, offset and match, row]."""
    length, phases = len(waveform.samples), len(waveform.phases)
    steps = _likely_delays(rows, waveform, search)
    windows = _windows(rows, waveform.start - search.reach + steps // phases, length)
    products = windows * waveform.phases.conj()[steps % phases]
    spectra = power(CPU.fft.fft(products.reshape(-1, length), fast_length(2 * length)))
    offsets, heights = peak_frequency(spectra, CPU)

    energies = power(windows) @ (waveform.weights > 0).astype(np.float32)
    matches = heights.reshape(steps.shape) / (energies * float(power(waveform.fixed).sum()) + TINY)
    best = np.arange(len(rows)), matches.argmax(axis=1)
    return np.array([steps[best] / phases - search.reach, offsets.reshape(steps.shape)[best], matches[best]])


def cut_out(rows: np.ndarray, firsts: np.ndarray, length: int) -> np.ndarray:
    """`length` samples of each host row from its own first, with a margin on either side."""
    return _windows(rows, firsts.astype(np.intp)[:, None] - MARGIN, length + 2 * MARGIN)[:, 0]


def straighten(pieces: np.ndarray, fractions: np.ndarray, offsets: np.ndarray, centre: float) -> np.ndarray:
    """Takes the offset and the rest of the delay out of what `cut_out` gave. The phase at sample `centre` stays."""
    width = pieces.shape[1]
    size = fast_length(width)
    spectra = CPU.fft.fft(pieces * tones(-offsets, -MARGIN - centre, width, CPU), size)
    ramps = tones(fractions / size, -size // 2, size, CPU)
    spectra[:, : size // 2] *= ramps[:, size // 2 :]
    spectra[:, size // 2 :] *= ramps[:, : size // 2]
    return CPU.fft.ifft(spectra, overwrite_x=True)[:, MARGIN : width - MARGIN]


def _refine(
    rows: np.ndarray, waveform: Waveform, delay: np.ndarray, offset: np.ndarray, steps: int
) -> tuple[list[np.ndarray], np.ndarray]:
    length, samples, whole = len(waveform.samples), waveform.fixed, np.floor(delay)
    pieces = cut_out(rows, waveform.start + whole, length)
    places = whole[:, None] + (waveform.start + np.arange(length))
    seen = ((places >= 0) & (places < rows.shape[1]) & (waveform.weights > 0)).astype(np.float32)
    energy, counts = seen @ (waveform.weighted * samples).real + TINY, seen.sum(axis=1)

    fraction = delay - whole
    for _ in range(steps):
        straight = straighten(pieces, fraction, offset, (length - 1) / 2)
        gain = (straight @ waveform.weighted) / energy + 1e-6
        residual = (straight * (1 / gain)[:, None] - samples) * seen
        typical = np.abs(residual).sum(axis=1) / (counts + TINY)
        residual = clip_magnitude(residual, waveform.allowance * typical[:, None], CPU)
        step = residual.view(np.float32) @ waveform.corrector
        offset = offset + np.clip(step[:, 0], -0.5 / length, 0.5 / length)
        fraction = fraction + np.clip(step[:, 1], -waveform.stride, waveform.stride)
    match = power(straight @ samples.conj()) / ((power(straight) * seen).sum(axis=1) * (seen @ power(samples)) + TINY)
    noise = np.where(counts, power(residual).sum(axis=1) / (counts + TINY), 1)
    return [whole + fraction, wrapped(offset), match, noise, np.angle(gain)], residual
