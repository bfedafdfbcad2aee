"""Likely emitters among bursts that have no labels."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import Backend, select_backend
from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import AUTO_FEATURES, Rows, by_length, compute_features, count_rows, pick_rows
from gpufp.models.grouping import (
    Grouping,
    Library,
    by_density,
    clustered_axes,
    extended,
    judged,
    standardised,
)
from gpufp.models.labels import MOST_EMITTERS
from gpufp.models.selection import columns_of
from gpufp.models.table import numbered
from gpufp.recognition.kind_model import Tuning, layout_of
from gpufp.recognition.reception import Reception, reception_of
from gpufp.recognition.results import Clustering
from gpufp.transforms.segments import STATUS_NAMES, Status
from gpufp.transforms.steady_state import Settings

METHODS = ("auto", "hdbscan", "kmeans")
_LIBRARIES = {"sklearn": ("scikit-learn", 10_000), "cuml": ("cuML", 100_000)}
"""Each one's name, and how many bursts of a kind it groups. The rest join their nearest neighbour."""
_FEWEST, _MOST_CLUSTERS = 3, 500
_FAINT_DB, _FAINTER_DB = 3.0, 15.0
_CLEARLY_BETTER = 0.25
_BETWEEN_KINDS = 20.0


class _View(NamedTuple):
    """The usable bursts of one kind, in random order, by some of their features."""

    rows: np.ndarray
    names: list[str]
    points: np.ndarray


def cluster(
    x: Any,
    *,
    reception: Reception | None = None,
    emitters: int | None = None,
    method: str = "auto",
    min_bursts: int | None = None,
    features: str | Sequence[str] = "auto",
    ignore: str | Collection[str] = (),
    equalise: bool = False,
    device: str = "auto",
    random_state: int = 0,
) -> Clustering:
    """Group bursts by k-means if the number of `emitters` is given, and by HDBSCAN, which finds it, if not.

    `min_bursts` is the least that HDBSCAN calls an emitter: by default 3, or 0.2 % of many bursts.
    Kinds of burst are kept apart. `features`, `ignore` and `equalise` are as for `Fingerprinter`.

    >>> from gpufp.simulate import labelled_bursts
    >>> cluster(labelled_bursts(3, bursts=40).x, device="cpu").sizes
    (40, 40, 40)
    """
    method = _checked_method(method, emitters, min_bursts)
    check_whole("random_state", random_state, 0, 2**32 - 1)
    backend, bursts, rng = select_backend(device), by_length(x), np.random.default_rng(random_state)
    reception, library = reception_of(reception, count_rows(bursts)), Library.on(backend, random_state)
    families = AUTO_FEATURES if isinstance(features, str) and features == "auto" else features
    status = compute_features([], bursts, backend, host=True)[1]
    usable = np.flatnonzero(status == Status.OK)
    if len(usable) <= (emitters or 3):
        raise UsageError(f"{len(usable):,} of {len(status):,} bursts are usable; give more than {emitters or 3:,}")

    library_name, most = _LIBRARIES[library.name]
    carriers, snrs_db, measured = np.full(len(status), np.nan), np.full(len(status), np.nan), []
    for kind in np.unique(reception.kind[usable]):
        rows = usable[reception.kind[usable] == kind]
        feature_set = FeatureSet.make(families, Settings(), ignore=ignore, equalise=equalise)
        columns, choices = _measure(feature_set, pick_rows(bursts, rows), reception.take(rows), backend)
        carriers[rows], snrs_db[rows] = (
            columns.get(name, np.nan) for name in (feature_set.carrier, feature_set.snr_db)
        )
        measured.append((rows, columns, choices))

    kinds, recordings = [], numbered(reception.recording)
    is_faint = _faint(snrs_db, recordings)
    for rows, columns, choices in measured:
        order, views = rng.permutation(np.flatnonzero(~is_faint[rows])), []
        for choice in choices if len(order) else ():
            scaled = standardised(np.transpose([columns[name][order] for name in choice]))
            axes = (
                clustered_axes(scaled[:most], recordings[rows[order[:most]]], library)
                if len(order) > 1
                else np.eye(len(choice))
            )
            views.append(_View(rows[order], choice, scaled @ axes))
        kinds += [views] if views else []

    def grouped(view: _View, count: int | None) -> Grouping:
        points = view.points[:most]
        if count:
            return judged(points, library.kmeans(points, count, 10))
        smallest = (
            min_bursts * len(points) // len(view.points) if min_bursts else max(_FEWEST, len(points) // _MOST_CLUSTERS)
        )
        found = by_density(points, max(2, smallest), library)
        return found if found.clarity(len(view.names)) > 0 else Grouping(np.zeros(len(points), np.intp), 0.0)

    def best(views: list[_View], count: int | None) -> tuple[_View, Grouping]:
        """More clusters are better, as long as they stay clear. Further features must earn their place."""
        tried = [(view, grouped(view, count)) for view in views]
        merits = [found.clarity(len(view.names)) * found.clusters for view, found in tried]
        return tried[-1 if merits[-1] > merits[0] + _CLEARLY_BETTER * abs(merits[0]) else 0]

    counts: Sequence[int | None] = [emitters] * len(kinds)
    if emitters and len(kinds) > 1:
        counts = _shared_among_kinds(emitters, [best(views, None)[1].clusters for views in kinds])
    found = [best(views, count) for views, count in zip(kinds, counts, strict=True)]

    labels, coordinates, left = np.full(len(status), -1), np.full((len(status), 2), np.nan), 0.0
    for (rows, _, points), (own, _) in found:
        if len(own) < len(rows):
            own = np.r_[own, extended(points[:most], own, points[most:], library)]
        labels[rows] = np.where(own < 0, -1, own + labels.max() + 1)
        coordinates[rows] = np.pad(points[:, :2], ((0, 0), (0, 1)))[:, :2] + [left - points[:, 0].min(), 0]
        left += np.ptp(points[:, 0]) + _BETWEEN_KINDS
    sizes = np.bincount(labels[labels >= 0])
    judged_kinds = [(each.silhouette, len(each.labels)) for _, each in found if each.clusters > 1]
    silhouette = (
        float(np.average(np.array(judged_kinds)[:, 0], 0, np.array(judged_kinds)[:, 1])) if judged_kinds else None
    )
    return Clustering(
        labels=tuple(np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1)[labels].tolist()),
        coordinates=tuple(map(tuple, coordinates.tolist())),
        carriers=tuple(carriers.tolist()),
        status=tuple(STATUS_NAMES[status].tolist()),
        emitters=len(sizes),
        sizes=tuple(sorted(sizes.tolist(), reverse=True)),
        kinds=len(kinds),
        structure=any(each.clarity(len(view.names)) > 0 for view, each in found),
        silhouette=silhouette,
        method=method,
        library=library_name,
        features=tuple(dict.fromkeys(name for view, _ in found for name in view.names)),
    )


def _measure(
    features: FeatureSet, bursts: list[Rows], reception: Reception, backend: Backend
) -> tuple[dict[str | None, np.ndarray], list[list[str]]]:
    """Columns by name, with the carrier made absolute, and the choices of them to group by."""
    features.fit(bursts, None, backend)
    choices = _column_choices(features)
    used = features.only({*choices[-1], str(features.snr_db)})
    columns: dict[str | None, np.ndarray]
    columns = dict(zip(used.names(), used.compute(bursts, backend, host=True)[0].astype(float).T, strict=True))
    if features.carrier:
        columns[features.carrier] = Tuning.of(reception).carriers(columns[features.carrier], reception)[1]
    return columns, choices


def _faint(snrs_db: np.ndarray, recordings: np.ndarray) -> np.ndarray:
    """Bursts that are lost in noise, where the others are not. They would only form a cluster of noise."""
    strongest = np.full(recordings.max() + 1, -np.inf)
    np.fmax.at(strongest, recordings, snrs_db)
    return snrs_db < min(_FAINT_DB, np.quantile(strongest, 0.5, method="higher") - _FAINTER_DB)


def _shared_among_kinds(emitters: int, found: list[int]) -> list[int]:
    """In proportion to the clusters that each kind shows."""
    if emitters < len(found):
        raise UsageError(f"the bursts are of {len(found):,} kinds, so emitters must be at least that; or leave it out")
    counts = np.ones(len(found), int)
    for _ in range(emitters - len(found)):
        counts[np.argmax(found / (counts + 0.5))] += 1
    return counts.tolist()


def _checked_method(method: str, emitters: int | None, min_bursts: int | None) -> str:
    check_choice("method", method, METHODS)
    if emitters is not None:
        check_whole("emitters", emitters, 1, MOST_EMITTERS)
    if min_bursts is not None:
        check_whole("min_bursts", min_bursts, 2, 1 << 40)
    if method == "kmeans" and emitters is None:
        raise UsageError("k-means needs the number of emitters; give it, or use hdbscan, which finds it")
    if emitters is not None and (method == "hdbscan" or min_bursts is not None):
        raise UsageError("emitters is for k-means, while hdbscan and min_bursts find the number; give only one of them")
    return "hdbscan" if emitters is None else "kmeans"


def _column_choices(features: FeatureSet) -> list[list[str]]:
    """The carrier alone, and with the steadiest features on offer: what a channel colours forms clusters too."""
    layout, names = layout_of(features), features.names()
    carrier = [features.carrier] if features.carrier else []
    steady = [block for block in layout.blocks if block.steady]
    blocks = steady or [block for block in layout.blocks if not block.coloured] or layout.blocks
    others = [names[column] for column in columns_of(blocks)]
    return [choice for choice in (carrier, others and carrier + others) if choice]
