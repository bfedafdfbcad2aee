"""What both studies share: the command line, and figures with their intervals."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from gpufp.device import DEVICES
from gpufp.models.intervals import accuracy_interval

Part = Callable[[argparse.Namespace], None]


def run(description: str, parts: Mapping[str, Part], *, count: int, count_help: str) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="run just these parts")
    parser.add_argument("--count", type=int, default=count, help=f"{count_help} (default {count})")
    parser.add_argument("--images", type=Path, default=Path("build/studies"), help="the folder for the pictures")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)


def accuracy(right: np.ndarray, groups: np.ndarray | None = None) -> str:
    """Percent, with its 95 % interval."""
    low, high = accuracy_interval(right, np.arange(len(right)) if groups is None else groups)
    return f"{100 * right.mean():.1f} ({100 * low:.1f} to {100 * high:.1f})"


def mean(values: np.ndarray, digits: int = 3) -> str:
    """The mean, with its 95 % interval."""
    return f"{values.mean():.{digits}f} ± {1.96 * values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"
