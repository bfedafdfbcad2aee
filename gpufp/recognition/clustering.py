"""Likely emitters among bursts that have no labels."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpufp.device import select_backend
from gpufp.errors import UsageError, check_choice, check_whole
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import by_length
from gpufp.models.grouping import Grouping, Library, by_density, clustered_axes, extended, judged, standardised
from gpufp.models.labels import MOST_EMITTERS
from gpufp.models.selection import Block, columns_of
from gpufp.recognition.kind_model import layout_of
from gpufp.recognition.reception import Reception
from gpufp.recognition.results import Clustering
from gpufp.transforms.segments import STATUS_NAMES, Status
from gpufp.transforms.steady_state import Settings

METHODS = ("auto", "hdbscan", "kmeans")
AUTO_FEATURES = ("reference", "moments", "constellation", "transient")
_LIBRARIES = {"sklearn": ("scikit-learn", 5_000), "cuml": ("cuML", 100_000)}
"""Each one's name, and how many bursts it groups. The rest join their nearest neighbour."""
_CLEAR, _CLEAR_ON_A_LINE, _OVERFIT = 0.55, 0.65, 0.15
"""Silhouettes that one cloud does not reach when it is cut up, and what more it takes if features outnumber bursts."""


class _View(NamedTuple):
    columns: np.ndarray
    points: np.ndarray
    grouping: Grouping

    @property
    def clarity(self) -> float:
        if len(self.columns) == 1:
            return self.grouping.silhouette - _CLEAR_ON_A_LINE
        return self.grouping.silhouette - _CLEAR - _OVERFIT * min(len(self.columns) / len(self.points), 1)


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

    `min_bursts` is the least that HDBSCAN calls an emitter: by default 4, or 2 % of the bursts if that is more.
    `features`, `ignore` and `equalise` are as for `Fingerprinter`.

    >>> from gpufp.simulate import labelled_bursts
    >>> cluster(labelled_bursts(3, bursts=40).x, device="cpu").sizes
    (40, 40, 40)
    """
    method = _checked_method(method, emitters, min_bursts)
    check_whole("random_state", random_state, 0, 2**32 - 1)
    backend, bursts = select_backend(device), by_length(x)
    families = AUTO_FEATURES if isinstance(features, str) and features == "auto" else features
    feature_set = FeatureSet.make(families, Settings(), ignore=ignore, equalise=equalise)
    feature_set.fit(bursts, None, backend)
    values, status = feature_set.compute(bursts, backend, host=True)
    usable = np.random.default_rng(random_state).permutation(np.flatnonzero(status == Status.OK))
    if len(usable) <= (emitters or 3):
        raise UsageError(f"{len(usable):,} of {len(status):,} bursts are usable; give more than {emitters or 3:,}")

    library = Library.on(backend, random_state)
    library_name, most = _LIBRARIES[library.name]
    grouped = min(len(usable), most)
    smallest = max(4, grouped // 50) if min_bursts is None else max(2, min_bursts * grouped // len(usable))

    def view(columns: np.ndarray) -> _View:
        scaled = standardised(values[np.ix_(usable, columns)])
        points = scaled @ clustered_axes(scaled[:grouped], library)
        some = points[:grouped]
        grouping = judged(some, library.kmeans(some, emitters, 10)) if emitters else by_density(some, smallest, library)
        return _View(columns, points, grouping)

    *safe, everything = _column_choices(feature_set)
    views = [view(columns) for columns in safe]
    # What a channel or a payload colours forms clusters too, so it is asked only when nothing safer is clear.
    clear = [each for each in views if each.clarity > 0]
    if clear:
        best = max(clear, key=lambda each: (each.grouping.clusters, each.clarity))
    else:
        best = max([*views, view(everything)], key=lambda each: each.clarity)

    found = best.grouping.labels if emitters or best.clarity > 0 else np.zeros(grouped, np.intp)
    if grouped < len(usable):
        found = np.r_[found, extended(best.points[:grouped], found, best.points[grouped:], library)]
    sizes = np.bincount(found[found >= 0])
    labels, coordinates = np.full(len(status), -1), np.full((len(status), 2), np.nan)
    labels[usable] = np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1)[found]
    coordinates[usable] = np.pad(best.points[:, :2], ((0, 0), (0, 1)))[:, :2]
    names = feature_set.names()
    return Clustering(
        labels=tuple(labels.tolist()),
        coordinates=tuple(map(tuple, coordinates.tolist())),
        status=tuple(STATUS_NAMES[status].tolist()),
        emitters=len(sizes),
        sizes=tuple(sorted(sizes.tolist(), reverse=True)),
        silhouette=best.grouping.silhouette if len(sizes) > 1 else None,
        method=method,
        library=library_name,
        features=tuple(names[column] for column in best.columns),
    )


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


def _column_choices(features: FeatureSet) -> list[np.ndarray]:
    """The best measure of the carrier, the hardware's other faults with it, and then everything."""
    layout = layout_of(features)
    carrier = [Block("carrier", np.array([layout.carrier]), False, True)] * (layout.carrier >= 0)
    faults = [block for block in layout.blocks if not block.coloured]
    return [columns_of(each) for each in (carrier, faults and carrier + faults, [*carrier, *layout.blocks]) if each]
