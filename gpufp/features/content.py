"""Finds content: what is fixed for one emitter but differs between emitters, such as an address.

Bursts are compared over a symbol or two at a time, whatever their phase and gain there. A transmitter's faults hardly
change such a piece, and another symbol does.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpufp.device import CPU
from gpufp.features.baseband import TINY, autocorrelation, fast_length, power, smooth_spectrum, tones
from gpufp.features.blind_carrier import blind_carrier
from gpufp.features.discovery import CERTAIN, SHORTEST, Pool, laid_over
from gpufp.features.waveform import Waveform, evidence

_COMPARED, _MOST_EMITTERS, _EACH = 192, 24, 16
_MOST_PIECES, _NARROWEST = 256, 12
_GAP = 0.2
"""How much more like one another than like the rest an emitter's pieces must be. One wrong QPSK symbol gives 0.4."""
_DEVIATIONS, _DEVIATIONS_ALONE = 5.0, 6.5
"""Standard errors. Among thousands of pieces, one emitter's few bursts may pass the first by chance."""
_BAND_LAGS, _BAND_EDGE = 32, 0.1
_UNMODULATED = 0.64


def without_content(pool: Pool, waveforms: Sequence[Waveform]) -> tuple[list[Waveform], int | None]:
    """The waveforms with no weight on content, and the sample before which no burst holds any. None if none does."""
    if pool.emitters is None or (len(pool.lags) > 2 and pool.lags[-1] > _UNMODULATED * pool.lags[1]):
        return list(waveforms), None
    if not waveforms:
        return [], _first_content(pool)
    aligned = pool.align(pool.rows, waveforms)
    kept, firsts = [], []
    for index, waveform in enumerate(waveforms):
        own = _compared(np.flatnonzero(aligned.which == index), pool.emitters)
        is_shared = np.zeros(pool.rows.shape[1], bool)
        is_shared[waveform.start :][: len(waveform.weights)] = waveform.weights > 0
        is_content = np.zeros_like(is_shared)
        if len(own):
            bursts = laid_over(pool.rows[own], waveform, aligned.rows(own))
            is_content = _content(bursts, pool.emitters[own], is_shared, pool.memory)
        if is_content.any():
            firsts.append(int(is_content.argmax() + min(np.quantile(aligned.delay[own], 0.1), 0)))
        kept.append(_masked(waveform, is_content, pool.memory) if is_content.any() else waveform)
    usable = [waveform for waveform in kept if waveform]
    return usable if len(usable) == len(kept) else [], max(min(firsts), 0) if firsts else None


def _first_content(pool: Pool) -> int | None:
    """For bursts that have no waveform in common. Each is laid over its emitter's first."""
    assert pool.emitters is not None
    chosen, length = _compared(np.arange(len(pool.rows)), pool.emitters), pool.rows.shape[1]
    if not len(chosen):
        return None
    bursts, emitters = pool.rows[chosen], pool.emitters[chosen]
    for emitter in np.unique(emitters):
        own = bursts[emitters == emitter]
        first = own[0] * tones(-blind_carrier(own[:1], CPU).frequency, 0, length, CPU)[0]
        waveform = Waveform(first, np.ones(length), 0, length // 4)
        bursts[emitters == emitter] = laid_over(own, waveform, pool.align(own, [waveform], 1))
    is_content = _content(bursts, emitters, np.zeros(length, bool), pool.memory)
    return int(is_content.argmax()) if is_content.any() else None


def _compared(places: np.ndarray, emitters: np.ndarray) -> np.ndarray:
    """A few of `places` for each emitter that has two, if two emitters do."""
    numbers, counts = np.unique(emitters[places], return_counts=True)
    numbers = numbers[counts > 1][:_MOST_EMITTERS]
    if len(numbers) < 2:
        return places[:0]
    each = min(_COMPARED // len(numbers), _EACH)
    return np.concatenate([places[emitters[places] == number][:each] for number in numbers])


def _in_common_band(bursts: np.ndarray, emitters: np.ndarray) -> np.ndarray:
    """Symbols lie in the band that all emitters fill. What one adds outside it, such as ringing, is its own."""
    length = bursts.shape[1]
    spectra = smooth_spectrum(autocorrelation(bursts, _BAND_LAGS, CPU), _BAND_LAGS, fast_length(2 * length), CPU)
    common = np.quantile([spectra[emitters == emitter].mean(axis=0) for emitter in np.unique(emitters)], 0.25, axis=0)
    gains = np.minimum(common / (_BAND_EDGE * common.max() + TINY), 1).astype(np.float32)
    return CPU.fft.ifft(CPU.fft.fft(bursts, len(gains)) * gains)[:, :length]


def _content(bursts: np.ndarray, emitters: np.ndarray, is_shared: np.ndarray, memory: float) -> np.ndarray:
    """For each sample, whether an emitter's bursts agree with one another there, and not with other emitters'."""
    length = bursts.shape[1]
    hop = min(max(round(memory), _NARROWEST // 2, length // _MOST_PIECES), length // 4)
    pieces = sliding_window_view(_in_common_band(bursts, emitters), 2 * hop, axis=1)[:, ::hop].transpose(1, 0, 2)
    pieces = pieces / np.sqrt(power(pieces).sum(axis=2, keepdims=True) + TINY)
    likeness = power(pieces @ pieces.conj().transpose(0, 2, 1))

    members = (emitters[:, None] == np.unique(emitters)).astype(np.float32)
    sizes, others = members.sum(axis=0), ~np.eye(members.shape[1], dtype=bool)
    is_pair = ~np.eye(len(bursts), dtype=bool)
    means = members.T @ (likeness * is_pair) @ members / (np.outer(sizes, sizes) - np.diag(sizes))
    own = means.diagonal(axis1=1, axis2=2)
    # 0 for pieces that are drawn alike, be they fixed or random, even if one emitter is heard far better.
    gaps = ((np.sqrt(own[:, :, None] * own[:, None]) - means) * others).sum(axis=2) / (len(sizes) - 1)

    scatter = likeness[:, is_pair & (emitters[:, None] == emitters)].std(axis=1, keepdims=True)
    errors = scatter / np.sqrt(sizes * (sizes - 1))
    # An emitter's own echoes set it apart all along the burst, and that is no content.
    in_shared = sliding_window_view(is_shared, 2 * hop)[::hop].all(axis=1)
    echoes = np.quantile(gaps[in_shared], 0.25, axis=0).clip(0) if in_shared.any() else 0
    is_content = np.zeros(length, bool)
    differs, clearly = (
        gaps > np.maximum(_GAP, each * errors) + 3 * echoes for each in (_DEVIATIONS, _DEVIATIONS_ALONE)
    )
    for piece in np.flatnonzero((differs if differs.any(axis=0).sum() > 1 else clearly).any(axis=1)):
        # Pulse shaping spreads a symbol into its neighbours.
        is_content[max((piece - 2) * hop, 0) : (piece + 4) * hop] = True
    return is_content


def _masked(waveform: Waveform, is_content: np.ndarray, memory: float) -> Waveform | None:
    """The part before any content if that is enough, as checksums and readings follow it. Else all that is clear."""
    for is_out in (np.maximum.accumulate(is_content), is_content):
        weights = waveform.weights * ~is_out[waveform.start :][: len(waveform.weights)]
        kept = np.flatnonzero(weights)
        if len(kept) >= SHORTEST and evidence(1.0, len(kept) / memory) > CERTAIN:
            part = slice(kept[0], kept[-1] + 1)
            start, freedom = waveform.start + int(kept[0]), len(kept) / memory
            return replace(
                waveform, samples=waveform.samples[part], weights=weights[part], start=start, freedom=freedom
            )
    return None
