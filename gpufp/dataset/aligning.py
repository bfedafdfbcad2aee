"""Brings the channels of a plan into line, so that an emitter has one carrier offset on all of them.

The plan's centres come from the detector's rough frequencies, each with an error of its own that can exceed what parts
two emitters. Labelled bursts that hop between channels show those errors exactly.
"""

from dataclasses import replace

import numpy as np

from gpufp.bursts import ChannelPlan
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.spans import Spans
from gpufp.device import Backend
from gpufp.errors import UsageError
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import by_length
from gpufp.transforms.steady_state import Settings

_SWEEPS = 20
_BURSTS_A_CHANNEL = 4
# Less than this fall in scatter is what fitting any numbers would give, as under Doppler.
_WORTHWHILE = 0.7


def _medians(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    return np.array([np.median(own) if len(own := values[groups == group]) else 0 for group in range(count)])


def channel_errors(offsets: np.ndarray, channels: np.ndarray, emitters: np.ndarray, count: int) -> np.ndarray:
    """What each of `count` channels adds to every emitter's offset, by median polish. Zeros if that explains little."""
    errors, scatters = np.zeros(count), []
    is_busy = np.bincount(channels, minlength=count) >= _BURSTS_A_CHANNEL
    for _ in range(_SWEEPS):
        residuals = offsets - errors[channels]
        residuals -= _medians(residuals, emitters, emitters.max() + 1)[emitters]
        scatters.append(np.median(np.abs(residuals)))
        errors += _medians(residuals, channels, count) * is_busy
    return errors if scatters[-1] < _WORTHWHILE * scatters[0] else np.zeros(count)


def _carrier_offsets(bursts: list[np.ndarray], emitters: np.ndarray, backend: Backend) -> np.ndarray:
    """Against the bursts' common waveform if they have one, and blindly if not. NaN for an unusable burst."""
    features, rows = FeatureSet.make("reference,moments", Settings()), by_length(bursts)
    try:
        features.fit(rows, emitters, backend)
    except UsageError:
        return np.full(len(bursts), np.nan)
    name = next(name for name in features.names() if name.startswith("carrier_"))
    features = features.giving([name])
    return features.compute(rows, backend, host=True)[0][:, features.names().index(name)]


def with_channels_in_line(cutting: Cutting, spans: Spans, bursts: list[np.ndarray], backend: Backend) -> Cutting:
    """`bursts` are the labelled `spans`, as `cutting` cuts them."""
    plan = cutting.plan
    if len(plan.centres) < 2 or not bursts:
        return cutting
    centres = np.array(plan.centres)
    frequencies = np.concatenate(
        [cutting.in_stored_terms(item, spans.rows[rows])[0] for item, rows in spans.by_input()]
    )
    used = plan.centre_for(frequencies)
    channels = np.minimum(centres.searchsorted(used), len(centres) - 1)
    emitters = np.unique([str(tag.label) for tag in spans.tags], return_inverse=True)[1][spans.rows["tag"]]
    offsets = _carrier_offsets(bursts, emitters, backend) / plan.decimation
    kept = (centres[channels] == used) & np.isfinite(offsets)
    if not kept.any():
        return cutting
    errors = channel_errors(offsets[kept], channels[kept], emitters[kept], len(centres))
    return replace(cutting, plan=ChannelPlan(plan.decimation, tuple(centres + errors)))
