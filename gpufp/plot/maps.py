"""A map of fingerprints, on which one emitter's bursts lie together."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpufp.device import to_host
from gpufp.errors import UsageError
from gpufp.features.pipeline import by_length, count_rows
from gpufp.jobs.gathering import model_of
from gpufp.models.folds import at_most
from gpufp.models.labels import UNKNOWN
from gpufp.plot import style
from gpufp.plot.marks import UNNAMED, cluster_name
from gpufp.recognition.reception import Reception

_MOST_POINTS = 5000


def fingerprints(
    x: Any,
    labels: Any = None,
    *,
    model: Any = None,
    reception: Reception | None = None,
    note: str = "",
    ax: Axes | None = None,
    device: str = "auto",
) -> Figure:
    """A point for each burst of `x`, coloured by `labels`, or else by verdict or cluster.

    With a trained `model` or its file, the axes are the two that best part its emitters. Without one they come from
    `cluster`, which never sees the labels.

    >>> import gpufp
    >>> from gpufp.simulate import labelled_bursts
    >>> x, labels, groups = labelled_bursts(3, bursts=10, recordings=2)
    >>> figure = fingerprints(x, model=gpufp.Fingerprinter(device="cpu").fit(x, labels, groups))
    """
    points, names = located(x, labels, None if model is None else model_of(model, device), device, reception)
    return draw_map(points, names, note=note, ax=ax)


def located(
    x: Any, labels: Any, model: Any, device: str, reception: Reception | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each burst's place and name."""
    if labels is not None and np.shape(labels) != (count := count_rows(by_length(x)),):
        raise UsageError(f"there are {count:,} bursts, and labels has shape {np.shape(labels)}; give one for each")
    if model is None:
        from gpufp.recognition.clustering import cluster

        found = cluster(x, reception=reception, device=device)
        points, labels = (
            np.array(found.coordinates),
            list(map(cluster_name, found.labels)) if labels is None else labels,
        )
    else:
        points, labels = (
            to_host(model.coordinates(x, reception)),
            model.identify(x, reception).emitter if labels is None else labels,
        )
    return points, np.array([UNNAMED if name is None else str(name) for name in to_host(labels).tolist()], object)


def draw_map(
    points: np.ndarray,
    names: np.ndarray,
    *,
    note: str = "",
    ax: Axes | None = None,
    colours: Mapping[str, str] | None = None,
    title: str = "Fingerprints",
    has_legend: bool = True,
) -> Figure:
    figure, ax = style.axes_for(ax, 7.0, 6.0)
    usable = np.isfinite(points).all(axis=1)
    if not usable.any():
        raise UsageError(f"all {len(points):,} bursts are silent, not finite or too short, so there is no map")
    points, names, y_label = points[usable], names[usable], "Second axis"
    if not points[:, 1].any():
        # One feature parts the emitters, which leaves an axis free to show how it drifts.
        points, y_label = np.stack([points[:, 0], np.flatnonzero(usable)], axis=1), "Burst number"
    counts, numbers = Counter(names.tolist()), np.unique(names, return_inverse=True)[1]
    shown = at_most(max(_MOST_POINTS // len(counts), 3), numbers, np.random.default_rng(0))
    low, high = _view(points[shown], names[shown])
    pinned = points[shown].clip(low, high)
    colours = colours or style.colours_for(counts)
    style.scatter(ax, pinned[:, 0], pinned[:, 1], names[shown], colours)

    facts = [
        f"{len(shown):,} of {len(points):,} bursts" if len(shown) < len(points) else f"{len(points):,} bursts",
        note,
    ]
    if far := int((pinned != points[shown]).any(axis=1).sum()):
        facts.append(f"{far:,} far off, drawn at the edge")
    if not usable.all():
        facts.append(f"{np.sum(~usable):,} unusable")
    note = "; ".join(filter(None, facts))
    style.dress(ax, "First axis", y_label, title, note, grid=True)
    if has_legend:
        style.add_legend(ax, counts, colours, columns=3)
    return figure


def _view(points: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Room for the bulk of every emitter and the middle of the strays, so that wild bursts do not squeeze the rest."""
    spreads = {name: 0.1 if name in (UNKNOWN, cluster_name(-1)) else 0.4 for name in set(names.tolist())}
    bulks = np.concatenate([np.quantile(points[names == name], (0.5 - s, 0.5 + s), 0) for name, s in spreads.items()])
    room = 0.6 * np.ptp(bulks, axis=0)
    return bulks.min(axis=0) - room, bulks.max(axis=0) + room
