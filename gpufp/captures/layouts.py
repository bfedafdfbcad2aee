"""`--layout`: what each axis of an array or a table of text counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpufp.errors import FileError, UsageError

ROLES = ("bursts", "channels", "samples", "iq")
_MEANINGS = {
    r"iq\*samples": "all of I, then all of Q",
    r"samples\*iq": "I and Q in turn",
    r"channels\*iq": "pairs of I and Q, of which --channel picks one",
    r"channels": "channels, of which --channel picks one",
    r"^iq|^samples,iq$": "I and Q",
    r"samples.*bursts": "a burst in each column",
    r"bursts": "a burst in each row, as it stands",
    r"": "real samples",
}


@dataclass(frozen=True)
class Layout:
    """For each axis, its roles from the slowest to the fastest.

    >>> parse_layout("bursts, IQ*samples").axes
    (('bursts',), ('iq', 'samples'))
    """

    axes: tuple[tuple[str, ...], ...]

    def __str__(self) -> str:
        return ",".join("*".join(roles) for roles in self.axes)


def parse_layout(text: object) -> Layout:
    words = [[word.strip() for word in axis.split("*")] for axis in str(text).lower().split(",")]
    axes = tuple(tuple(word if word in ROLES else f"{word}s" for word in roles) for roles in words)
    roles = [role for roles in axes for role in roles]
    is_known = set(roles) <= set(ROLES) and all(len(each) == 1 or (len(each) == 2 and "iq" in each) for each in axes)
    if not is_known or roles.count("samples") != 1 or roles.count("iq") > 1 or roles.count("channels") > 1:
        raise UsageError(
            f"layout is {text!r}; name each axis, rows first, as one of {', '.join(ROLES)}. For example: samples,iq; "
            "samples,bursts; bursts,iq*samples for rows of all I then all Q; bursts,samples*iq for I and Q in turn"
        )
    return Layout(axes)


def ambiguous(path: Path, what: str, layouts: Sequence[str]) -> FileError:
    readings = "; ".join(f"--layout '{layout}' for {_meaning(layout)}" for layout in layouts)
    return FileError(path, f"does not say how {what} is laid out. Give {readings}")


def _meaning(layout: str) -> str:
    return next(meaning for pattern, meaning in _MEANINGS.items() if re.search(pattern, layout))
