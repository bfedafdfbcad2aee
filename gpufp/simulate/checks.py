"""Checks of the simulator's settings, and its random streams."""

from enum import IntEnum
from numbers import Real

import numpy as np

from gpufp.errors import UsageError, check_whole


class Stream(IntEnum):
    EMITTER = 0
    LINK = 1
    SIGNAL = 2
    NOISE = 3
    REFERENCE = 4
    STUDY_SIGNAL = 5
    STUDY_NOISE = 6
    PLAN = 7


def check_between(name: str, value: object, least: float, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise UsageError(f"{name} is {value!r}; give a number from {least:g} to {most:g}")


def generator(seed: int, stream: Stream, *place: int) -> np.random.Generator:
    """An independent stream for each `place`, so that no draw depends on how many came before it."""
    check_whole("seed", seed, 0, 2**64 - 1)
    return np.random.default_rng(np.random.SeedSequence(int(seed), spawn_key=(int(stream), *place)))
