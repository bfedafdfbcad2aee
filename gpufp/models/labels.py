"""Labels and groups as users give them, checked and numbered."""

from typing import Any

import numpy as np

from gpufp.device import to_host
from gpufp.errors import UsageError

UNKNOWN = "unknown"
MOST_EMITTERS = 2000


def number_labels(labels: Any, bursts: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each burst's number among them."""
    if labels is None:
        raise UsageError("training requires y to be passed, but the target y is None; give each burst's emitter")
    array = to_host(labels)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.ndim != 1:
        raise UsageError(f"{what} has shape {array.shape}; give one value for each of the {bursts:,} bursts")
    if len(array) != bursts:
        raise UsageError(f"there are {bursts:,} bursts but {len(array):,} {what}; give one for each burst")
    try:
        values, numbers = np.unique(array, return_inverse=True)
    except TypeError:
        raise UsageError(f"some {what} are missing, or they mix text and numbers; give values of one kind") from None
    if any(value is None or value != value for value in values.tolist()):
        raise UsageError(f"some {what} are missing (None or NaN); give one for each burst, or leave those bursts out")
    return values, numbers


def number_emitters(labels: Any, bursts: int) -> tuple[np.ndarray, np.ndarray]:
    classes, emitters = number_labels(labels, bursts, "labels")
    names = classes.tolist()
    if not all(isinstance(name, str | int) or (isinstance(name, float) and name.is_integer()) for name in names):
        raise UsageError(f"Unknown label type: continuous or other values such as {names[-1]!r}; give text or integers")
    if UNKNOWN in names:
        raise UsageError(
            f'"{UNKNOWN}" is the verdict on a stranger, so it cannot be a label; rename or drop those bursts'
        )
    return classes, emitters


def number_groups(groups: Any, bursts: int) -> np.ndarray:
    """With no groups, all bursts count as one recording, which is the cautious reading."""
    return np.zeros(bursts, np.intp) if groups is None else number_labels(groups, bursts, "groups")[1]


def check_counts(classes: np.ndarray, emitters: np.ndarray, left_out: int = 0) -> None:
    """There must be two emitters to tell apart, and two usable bursts of each to show how it varies."""
    counts = np.bincount(emitters, minlength=len(classes))
    unusable = f" ({left_out:,} more are silent, not finite or too short)" * (left_out > 0)
    if len(classes) < 2:
        found = f"one class, {classes[0]}, with {len(emitters):,} bursts" if len(classes) else "0 bursts"
        raise UsageError(f"the labels give {found}{unusable}. Telling emitters apart takes at least 2 of them")
    if len(classes) > MOST_EMITTERS:
        raise UsageError(f"there are {len(classes):,} emitters and the limit is {MOST_EMITTERS:,}; check the labels")
    if counts.min() < 2:
        listed = ", ".join(f"{classes[index]} has {counts[index]:,}" for index in np.argsort(counts, kind="stable")[:8])
        raise UsageError(
            f"each emitter needs at least 2 usable bursts, but {np.sum(counts < 2):,} of {len(classes):,} have fewer: "
            f"{listed}{', ...' * (len(classes) > 8)}{unusable}. Add bursts, or leave those emitters out"
        )
