"""I and Q in two files, such as `x_i.npy` and `x_q.npy`, as one capture."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpufp.captures.capture import Capture
from gpufp.captures.pairing import PARTNERS
from gpufp.captures.stores import Store
from gpufp.errors import FileError

_IMAGINARY = re.compile("q|im", re.IGNORECASE)


@dataclass(slots=True)
class PairedStore:
    in_phase: Store
    quadrature: Store

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        part = np.empty(len(out) // 2, np.uint8)
        unit = f"u{len(part) // (stop - start)}"
        for lane, store in enumerate((self.in_phase, self.quadrature)):
            store.read(start, stop, part)
            out.view(unit)[lane::2] = part.view(unit)


def _respelled(path: str, old: str, new: str) -> Iterator[str]:
    """The paths whose stems have `new` in place of one `old`, in a like letter case."""
    stem = os.path.splitext(path)[0]  # noqa: PTH122
    for found in re.compile(old, re.IGNORECASE).finditer(stem, stem.rfind(os.sep) + 1):
        for spelling in dict.fromkeys((new.title(), new.upper()) if found[0][0].isupper() else (new,)):
            yield path[: found.start()] + spelling + path[found.end() :]


def in_phase_names(path: str) -> Iterator[str]:
    """What the file of I may be called, if this one is Q."""
    if _IMAGINARY.search(path, path.rfind(os.sep) + 1):
        for real, imaginary in PARTNERS:
            yield from _respelled(path, imaginary, real)


def _halves(path: Path) -> tuple[Path, Path] | None:
    name = str(path)
    pairs = [(other, name) for other in in_phase_names(name)]
    pairs += [(name, other) for real, imaginary in PARTNERS for other in _respelled(name, real, imaginary)]
    for pair in pairs:
        # Where files are lettered from A to Z, I and Q are just two of them.
        if all(map(os.path.exists, pair)) and not any(map(os.path.exists, _respelled(pair[1], "q", "p"))):
            return Path(pair[0]), Path(pair[1])
    return None


def with_other_half(path: Path, capture: Capture, read: Callable[[Path], Capture]) -> Capture:
    """`capture`, which was read from `path`, joined with the other half if that lies beside it."""
    if capture.is_complex or capture.channels > 1 or not (paths := _halves(path)):
        return capture
    halves = i, q = [capture if each == path else read(each) for each in paths]
    if any(half.is_complex or half.channels > 1 for half in halves):
        return capture
    if len({(len(half), half.pieces.starts.tobytes(), half.sample_type, half.sample_rate) for half in halves}) > 1:
        raise FileError(
            paths[0],
            f"and {paths[1].name} are named as I and Q, but differ in length ({len(i):,} and {len(q):,}), shape, type "
            "or rate. Save them alike, or give --channel 0 to read each alone",
        )
    return replace(
        i,
        sample_type=replace(i.sample_type, is_complex=True),
        dtype=re.sub("^r", "c", i.dtype),
        store=PairedStore(i.store, q.store),
        files=tuple(dict.fromkeys(i.files + q.files)),
        origins=i.origins | {"complex": f"file names ({paths[0].name} and {paths[1].name})"},
    )
