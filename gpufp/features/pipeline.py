"""Runs feature families over bursts. It needs no scikit-learn, so that a bulk job starts quickly."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gpufp.batching import map_batches
from gpufp.device import Array, Backend, to_host
from gpufp.errors import UsageError, check_choice
from gpufp.features.family import Batch, Family
from gpufp.transforms.segments import MIN_SAMPLES, STATUS_NAMES, Status, as_rows, blank_unusable, normalise
from gpufp.transforms.steady_state import Analysis, Settings

DEFAULT_FEATURES = ("entropies", "profiles")
AUTO_FEATURES = ("carrier", "reference", "settling", "pulses", "constellation", "transient")
"""What a model is offered unless the user names families."""
# Each family's module and class. A module is imported only when its family is asked for.
FAMILIES = {
    "entropies": "spectral.Entropies",
    "profiles": "spectral.Profiles",
    "published": "spectral.Published",
    "carrier": "carrier.Carrier",
    "reference": "reference.Reference",
    "settling": "settling.Settling",
    "pulses": "pulses.Pulses",
    "moments": "moments.Moments",
    "constellation": "constellation.Constellation",
    "components": "components.Components",
    "transient": "transient.Transient",
}

Prepare = Callable[[Array, Backend], Array]


class Preparation(NamedTuple):
    """What is done to unit-power rows on the device before families see them."""

    for_all: Prepare | None = None
    for_readers: Prepare | None = None
    """Next, for the families that would read a payload."""


class Rows(NamedTuple):
    """Bursts of one length."""

    places: np.ndarray
    """Where each stood in the input."""
    samples: Array


def make_families(features: str | Sequence[str], settings: Settings) -> list[Family]:
    """Unfitted families from their names, given as a sequence or with commas between them."""
    names = [name.strip().lower() for name in features.split(",")] if isinstance(features, str) else list(features)
    if not names:
        raise UsageError(f"features is empty; choose from {', '.join(FAMILIES)}")
    families = []
    for name in dict.fromkeys(names):
        check_choice("a feature family", name, FAMILIES)
        module, _, kind = FAMILIES[name].partition(".")
        families.append(getattr(import_module(f"gpufp.features.{module}"), kind)(settings))
    return families


def by_length(x: Any) -> list[Rows]:
    """[bursts, samples], or a list of bursts of unequal lengths, as an array for each length."""
    if hasattr(x, "nnz"):
        raise UsageError("x is sparse; pass a dense array, such as x.toarray()")
    if isinstance(x, np.ndarray) and x.dtype == object and x.ndim == 1:
        x = list(x)
    if isinstance(x, list | tuple) and x and all(np.ndim(burst) == 1 for burst in x):
        places = defaultdict(list)
        for place, burst in enumerate(x):
            places[len(burst)].append(place)
        return [Rows(np.array(some), as_rows([to_host(x[i]) for i in some])[0]) for some in places.values()]
    rows, leading = as_rows(x)
    if len(leading) != 1:
        shape = (*leading, rows.shape[1])
        raise UsageError(f"x has shape {shape}; pass [bursts, samples]. Reshape your data: one burst is x[None]")
    return [Rows(np.arange(len(rows)), rows)]


def count_rows(groups: list[Rows]) -> int:
    return sum(len(places) for places, _ in groups)


def is_complex(bursts: list[Rows]) -> bool:
    kinds = {samples.dtype.kind == "c" for _, samples in bursts if samples.size}
    if len(kinds) > 1:
        raise UsageError("some bursts are real and some complex; give bursts of one kind")
    return kinds == {True}


def pick_rows(groups: list[Rows], chosen: np.ndarray) -> list[Rows]:
    """The bursts at the ascending places `chosen`, numbered afresh."""
    if len(chosen) == count_rows(groups):
        return groups
    picks = [(rows, np.flatnonzero(np.isin(rows.places, chosen))) for rows in groups]
    return [Rows(np.searchsorted(chosen, rows.places[some]), rows.samples[some]) for rows, some in picks if len(some)]


def usable_unit_rows(groups: list[Rows], backend: Backend) -> list[Rows]:
    """The usable bursts at unit power, on the host."""
    usable = []
    for places, samples in groups:
        if samples.shape[1] >= MIN_SAMPLES:
            row_bytes = 32 * samples.shape[1]
            unit, _, status = map_batches(
                lambda b: normalise(b, backend), samples, backend, row_bytes=row_bytes, host=True
            )
            usable.append(Rows(places[status == Status.OK], unit[status == Status.OK]))
    return [rows for rows in usable if len(rows.places)]


def usable_bursts(groups: list[Rows], backend: Backend) -> tuple[list[np.ndarray], np.ndarray]:
    """The usable bursts in their first order, at unit power on the host, and the name of every burst's status."""
    bursts = {place: row for rows in usable_unit_rows(groups, backend) for place, row in zip(*rows, strict=True)}
    status = compute_features([], groups, backend, host=True)[1]
    return [bursts[place] for place in sorted(bursts)], STATUS_NAMES[status]


def features_of_rows(
    families: Sequence[Family], rows: Array, backend: Backend, *, host: bool, prepare: Preparation | None = None
) -> tuple[Array, Array]:
    """float32 [rows, features], and each row's `Status`, for rows of one length."""
    count, length = rows.shape
    families = [family for family in families if family.names()]
    if length < MIN_SAMPLES or not count:
        xp, columns = np if host else backend.xp, sum(len(family.names()) for family in families)
        return xp.full((count, columns), np.nan, np.float32), xp.full(count, int(Status.SHORT), np.uint8)

    for_all, for_readers = prepare or Preparation()
    for_readers = for_readers if any(family.reads_payload for family in families) else None

    def work(samples: Array) -> tuple[Array, Array]:
        unit, _, status = normalise(samples, backend)
        if not families:
            return backend.xp.empty((len(unit), 0), np.float32), status
        unit = for_all(unit, backend) if for_all else unit
        whole = clear = Batch(unit, backend, Analysis(unit, families[0].settings, backend))
        if for_readers:
            unit = for_readers(unit, backend)
            clear = Batch(unit, backend, Analysis(unit, families[0].settings, backend))
        parts = [family.compute(clear if family.reads_payload else whole) for family in families]
        values = backend.xp.concatenate(parts, 1) if parts[1:] else parts[0]
        return blank_unusable(values, status, backend), status

    row_bytes = max((family.row_bytes(length) for family in families), default=32 * length)
    row_bytes = max(row_bytes, 128 * length) if for_all or for_readers else row_bytes
    values, status = map_batches(work, rows, backend, row_bytes=row_bytes, host=host)
    return values, status


def compute_features(
    families: Sequence[Family], groups: list[Rows], backend: Backend, *, host: bool, prepare: Preparation | None = None
) -> tuple[Array, Array]:
    """As `features_of_rows`, for bursts of any lengths, in their first order."""
    parts = [features_of_rows(families, samples, backend, host=host, prepare=prepare) for _, samples in groups]
    if len(parts) == 1:
        return parts[0]
    xp = np if host else backend.xp
    order = xp.asarray(np.argsort(np.concatenate([places for places, _ in groups])))
    values, status = (xp.concatenate(arrays)[order] for arrays in zip(*parts, strict=True))
    return values, status
