"""Likely emitters among bursts that have no labels."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import select_backend
from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import AUTO_FEATURES, by_length, compute_features, count_rows, pick_rows
from gpufp.models.grouping import (
    CLEAR,
    OVERFIT,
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
from gpufp.recognition.kind_model import Tuning, layout_of
from gpufp.recognition.reception import Reception, reception_of
from gpufp.recognition.results import Clustering
from gpufp.transforms.segments import STATUS_NAMES, Status
from gpufp.transforms.steady_state import Settings

METHODS = ("auto", "hdbscan", "kmeans")
_LIBRARIES = {"sklearn": ("scikit-learn", 10_000), "cuml": ("cuML", 100_000)}
"""Each one's name, and how many bursts of a kind it groups. The rest join their nearest neighbour."""
_FEWEST, _MOST_CLUSTERS = 3, 500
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
    carriers, kinds = np.full(len(status), np.nan), []
    for kind in np.unique(reception.kind[usable]):
        rows = usable[reception.kind[usable] == kind]
        feature_set, some = (
            FeatureSet.make(families, Settings(), ignore=ignore, equalise=equalise),
            pick_rows(bursts, rows),
        )
        feature_set.fit(some, None, backend)
        choices, carrier = _column_choices(feature_set), feature_set.carrier
        feature_set = feature_set.only({name for choice in choices for name in choice})
        names, values = feature_set.names(), feature_set.compute(some, backend, host=True)[0].astype(float)
        if carrier:
            received = reception.take(rows)
            carriers[rows] = Tuning.of(received).carriers(values[:, names.index(carrier)], received)[1]
            values[:, names.index(carrier)] = carriers[rows]
        order, views = rng.permutation(len(rows)), []
        for choice in choices:
            scaled = standardised(values[order][:, [names.index(name) for name in choice]])
            axes = clustered_axes(scaled[:most], library) if len(rows) > 1 else np.eye(len(choice))
            views.append(_View(rows[order], choice, scaled @ axes))
        kinds.append(views)

    def grouped(view: _View, count: int | None) -> Grouping:
        points = view.points[:most]
        if count:
            return judged(points, library.kmeans(points, count, 10))
        smallest = (
            min_bursts * len(points) // len(view.points) if min_bursts else max(_FEWEST, len(points) // _MOST_CLUSTERS)
        )
        found = by_density(points, max(2, smallest), library)
        return (
            found
            if found.silhouette > CLEAR + OVERFIT * min(len(view.names) / len(points), 1)
            else Grouping(np.zeros(len(points), np.intp), 0.0)
        )

    def best(views: list[_View], count: int | None) -> tuple[_View, Grouping]:
        return max(((view, grouped(view, count)) for view in views), key=lambda pair: pair[1].merit)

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
        structure=silhouette is not None and silhouette > CLEAR,
        silhouette=silhouette,
        method=method,
        library=library_name,
        features=tuple(dict.fromkeys(name for view, _ in found for name in view.names)),
    )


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
