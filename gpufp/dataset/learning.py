"""Learns the kinds among some spans, and the rate, decimation and row that suit each."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpufp.dataset.cutting import DEFAULT_SEGMENT, Cutting, Kind, rate_ratio
from gpufp.dataset.kinds import (
    CHANNEL_REACH,
    MODULATED,
    distances,
    four_an_octave,
    offsets,
    signatures,
    with_bands,
    with_kinds,
)
from gpufp.dataset.spans import Spans
from gpufp.recognition.reception import NO_KIND
from gpufp.transforms.segments import MIN_SAMPLES

MOST_KINDS = 32
LONGEST_ROW = 2048
_LEAST_DECIMATION, _MOST_DECIMATION = 4, 256
_RATE, _RATE_OF_PULSES = 3, 12
"""A row's rate, in bandwidths. The timing of on-off keying lies in its edges, which reach far beyond its band."""
_SHORTEST_ROW = 256
"""Decimation stops where a burst would have fewer samples."""
# Distances between signatures, whose unit is an octave.
_RADIUS, _BORDER = 1.0, 0.3
_FAINT_DB = 15
"""In a file that is labelled as a whole, a burst with this much less energy than the strongest may be anyone's."""
_FAIR_SHARE = 0.25
_LEAST_SHARE = 0.2
"""Of an emitter's bursts, for a kind to be its own."""


def _modes(points: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """The typical points of each kind: the densest first, and as one kind those that bursts lie between."""
    usual = [np.median(known) if len(known := column[np.isfinite(column)]) else 0 for column in points.T]
    _, first, cell = np.unique(
        np.rint(8 * np.where(np.isnan(points), usual, points)), axis=0, return_index=True, return_inverse=True
    )
    mass, places = np.bincount(cell.ravel(), weights), points[first]
    heaviest = np.argsort(-mass, kind="stable")[:1000]
    mass, places = mass[heaviest], places[heaviest]
    apart, is_left, peaks = distances(places, places), mass > 0, list[int]()
    while is_left.any() and len(peaks) < 4 * MOST_KINDS:
        density = np.exp(-8 * apart**2) @ (mass * is_left)
        peaks.append(int(np.argmax(density * is_left * np.isfinite(places).sum(axis=1))))
        is_left &= apart[peaks[-1]] > _RADIUS
    to_peaks = apart[:, peaks]
    nearest, kinds = to_peaks.argmin(axis=1), np.arange(len(peaks))
    held = np.bincount(nearest, mass, len(peaks))
    # [a, b]: what is nearest to a, and hardly further from b.
    is_torn = to_peaks - to_peaks.min(axis=1, keepdims=True) < 2 * _BORDER
    torn = np.eye(len(peaks))[nearest].T @ (is_torn * mass[:, None])
    for a, b in np.argwhere(torn + torn.T >= 0.15 * np.minimum.outer(held, held)):
        kinds[kinds == max(kinds[a], kinds[b])] = min(kinds[a], kinds[b])
    return [places[np.array(peaks)[kinds == kind]] for kind in np.unique(kinds)]


class Asked(NamedTuple):
    """What the user settles for every kind, and what the rows are for."""

    segment: int | None = None
    decimate: int | None = None
    labelled: bool = False
    one_zero: bool = False
    """Whether all of a kind's rows must be mixed by one frequency, for a caller who sees only their samples."""


def numbered(values: np.ndarray) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()], np.intp)


def _weights(spans: Spans, senders: np.ndarray, labelled: bool) -> np.ndarray:
    """Each sender has the same say, in which a busy file does not drown the rest. A faint burst has none."""
    pairs = np.unique(numbered(spans.input) * (senders.max() + 1) + senders, return_inverse=True)[1]
    energy = np.nan_to_num(spans.snr_db + 10 * np.log10(spans.bandwidth * spans.length))
    strongest, is_doubted = np.full(pairs.max() + 1, -np.inf), spans.is_detected & labelled
    np.maximum.at(strongest, pairs[is_doubted], energy[is_doubted])
    counts = ~is_doubted | (energy >= strongest[pairs] - _FAINT_DB)
    weights = counts / np.sqrt(np.bincount(pairs, counts))[pairs]
    return weights / np.bincount(senders, weights)[senders]


def _is_bystander(spans: Spans, senders: np.ndarray, is_strong: np.ndarray) -> np.ndarray:
    """Faint bursts on a frequency that none of their label's strong ones is near."""
    rate = np.nan_to_num(spans.sample_rate, nan=1)
    carriers = np.nan_to_num(spans.frequency) * rate + np.nan_to_num(spans.centre) * (rate != 1)
    places = senders * (3 * np.ptp(carriers) + 3 * rate.max()) + carriers
    order = np.flatnonzero(is_strong)[np.argsort(places[is_strong])]
    after = places[order].searchsorted(places)
    either = order[np.clip([after - 1, after], 0, len(order) - 1)]
    return ~is_strong & ~(np.abs(places[either] - places) <= (spans.bandwidth * rate)[either]).any(axis=0)


def _quantile(values: np.ndarray, share: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _candidates(spans: Spans, weights: np.ndarray) -> list[Kind]:
    """One for each mode, at the commonest rate, and one for spans whose bands are not known."""
    rates, is_measured = Counter(rate for rate in spans.sample_rate.tolist() if rate > 0), np.isfinite(spans.bandwidth)
    rate = rates.most_common(1)[0][0] if rates else None
    modes = _modes(signatures(spans, rate)[is_measured], weights[is_measured]) if weights[is_measured].any() else []
    return [Kind(sample_rate=rate, typical=_plain(points)) for points in modes] + [Kind()] * (not is_measured.all())


def _measured_alike(spans: Spans) -> Spans:
    """Spans with no band get one if they are long, or if the detector measured a fair share of their like."""
    is_given, is_marked = np.isnan(spans.bandwidth), ~spans.is_detected & (spans.length < spans.ceiling - spans.floor)
    if not is_given.any():
        return spans
    if np.median(spans.length[is_given]) > 2 * DEFAULT_SEGMENT or is_given.mean() < _FAIR_SHARE:
        return with_bands(spans, is_given)
    if np.sum(is_marked & ~is_given) >= _FAIR_SHARE * is_marked.sum():
        return with_bands(spans, is_given & is_marked)
    return replace(spans, bandwidth=np.where(is_marked, np.nan, spans.bandwidth))


def learned(cutting: Cutting, spans: Spans, asked: Asked) -> tuple[Cutting, Spans]:
    """The kinds among these spans, and the spans with theirs. One that is unlike its label's others has none."""
    if not len(spans):
        return cutting, spans
    if cutting.uniform and cutting.cut != "fixed":
        spans = _measured_alike(spans)
    senders = numbered(spans.label if asked.labelled else spans.input)
    weights = _weights(spans, senders, asked.labelled)

    def sorted_into(kinds: list[Kind]) -> tuple[np.ndarray, np.ndarray]:
        """Each span's kind, and [sender, kind] of the senders' weight, where it is enough to make the kind theirs."""
        numbers = with_kinds(spans, replace(cutting, kinds=tuple(kinds), uniform=False)).kind
        shares, counts = np.zeros((2, senders.max() + 1, len(kinds) + 1))
        np.add.at(shares, (senders, numbers), weights)
        np.add.at(counts, (senders, numbers), weights > 0)
        shares[:, NO_KIND] = 0
        is_enough = (shares >= _LEAST_SHARE) & (counts > 1) if asked.labelled else shares >= _LEAST_SHARE / 20
        return numbers, shares * (is_enough | (shares == shares.max(axis=1, keepdims=True)))

    # Where the detector measured enough of a sender's bursts, rougher measures found no kinds of their own.
    is_rough = (
        np.isnan(spans.snr_db) & (np.bincount(senders, weights * np.isfinite(spans.snr_db)) >= _FAIR_SHARE)[senders]
    )
    kinds = _candidates(spans, weights * ~is_rough)
    totals = sorted_into(kinds)[1].sum(axis=0)
    kinds = [kinds[number] for number in np.argsort(-totals, kind="stable")[:MOST_KINDS] if totals[number]]
    numbers, shares = sorted_into(kinds)
    if asked.labelled:
        is_odd = (shares[senders, numbers] == 0) & np.isfinite(spans.snr_db)
        numbers[is_odd | _is_bystander(spans, senders, weights > 0)] = NO_KIND
    for number, kind in enumerate(kinds):
        if (own := (numbers == number) & (weights > 0)).any():
            kinds[number] = _shaped(kind, spans.take(own), senders[own], cutting, asked)
    return replace(cutting, kinds=tuple(kinds)), replace(spans, kind=numbers)


def _plain(points: np.ndarray) -> tuple[tuple[float | None, ...], ...]:
    return tuple(tuple(None if np.isnan(value) else round(value, 3) for value in point) for point in points.tolist())


def tuned(kind: Kind, rates: np.ndarray, centres: np.ndarray) -> Kind:
    """At the lowest rate, so that no emitter stands out by its band alone, and the commonest centre at that rate."""
    rate = float(np.nanmin(rates)) if np.isfinite(rates).any() else None
    centres = centres[rates == rate] if np.isfinite(centres[rates == rate]).any() else centres
    known = Counter(centres[np.isfinite(centres)].tolist())
    octaves = np.log2(rate_ratio(kind.sample_rate, rate))
    typical = _plain(np.array(kind.typical, float).reshape(-1, 3) + np.array([octaves, -octaves, 0]))
    return replace(
        kind, sample_rate=rate, center_frequency=known.most_common(1)[0][0] if known else None, typical=typical
    )


def _decimation(width: float, length: float, band: tuple[float, float], rate: float, for_a_model: bool) -> float:
    """The most that suits bursts of this width and length, with carriers in this band."""
    most = min(1 / (rate * width), max(length / _SHORTEST_ROW, _LEAST_DECIMATION), _MOST_DECIMATION)
    if most >= _LEAST_DECIMATION:
        return most
    # A small fall in the rate is worth it for a row that would hold little of its burst, or might hold neighbours.
    is_long, is_aside = length > 2 * LONGEST_ROW, max(map(abs, band)) > width / 2
    return max(most * (1.5 if is_long else 1), 1) if for_a_model and (is_long or is_aside) else 1


def _shaped(kind: Kind, spans: Spans, senders: np.ndarray, cutting: Cutting, asked: Asked) -> Kind:
    """With the rate, the decimation and the row that suit its spans."""
    kind = tuned(kind, spans.sample_rate, spans.centre)
    ratio, _, carriers = offsets(spans, *np.array([kind.sample_rate, kind.center_frequency], float))
    lengths, decimation, band = (spans.stop - spans.onset) / ratio, 1, (0.0, 0.0)
    # Each sender has the same say, and its scraps have none.
    totals = np.bincount(senders, lengths)[senders]
    weights = lengths >= np.bincount(senders, lengths**2)[senders] / totals / 4 * spans.is_detected
    weights = weights / np.bincount(senders, weights)[senders]
    if kind.typical:
        low, high = np.quantile(carriers, (0.02, 0.98) if len(spans) > 50 else (0, 1)).tolist()
        # Not the very widest, which may be two bursts that collided.
        width, band = _quantile(spans.bandwidth * ratio, 0.85, weights), (low, high)
        rate = _RATE_OF_PULSES if np.mean(spans.modulation < MODULATED) > 0.5 else _RATE
        most = _decimation(width, _quantile(lengths, 0.15, weights), band, rate, cutting.converts)
        if cutting.converts and np.mean(spans.length > 0.8 * (spans.ceiling - spans.floor)) > 0.5:
            # Bursts that were cut out already have no neighbours, and need only fit the row.
            most = min(most, np.ceil(_quantile(lengths, 0.15, weights) / LONGEST_ROW))
        if asked.one_zero:
            most = max(min(most, 1.5 * CHANNEL_REACH / max(high - low, 1e-9)), 1)
        decimation = int(most) if cutting.converts else 1 << int(most).bit_length() - 1
    decimation = asked.decimate or decimation
    band = band if decimation > 1 else (band[0] * (abs(band[0]) > 0.5), band[1] * (abs(band[1]) > 0.5))
    kind = replace(kind, decimation=decimation, band=band, segment=cutting.segment)
    if not cutting.uniform or cutting.cut == "fixed":
        return kind

    lengths = np.ceil(lengths / decimation).astype(np.int64)
    usual, longest = int(_quantile(lengths, 0.15, weights)), int(lengths.max())
    usual = usual if usual == longest else int(four_an_octave(np.array(usual)))
    segment = max(min(int(asked.segment), longest) if asked.segment else min(usual, LONGEST_ROW), MIN_SAMPLES)
    lead = segment // 16
    has_quiet = np.isfinite(spans.duration) & (spans.onset - spans.floor >= lead * decimation * ratio)
    return replace(kind, segment=segment, lead=lead if has_quiet.mean() >= 0.7 else 0)
