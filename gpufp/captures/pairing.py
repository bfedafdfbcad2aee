"""Finds I and Q among the names of variables or the titles of columns."""

import re
from collections.abc import Iterator, Sequence

PARTNERS = (
    *(("i", "q"), ("re", "im"), ("real", "im"), ("real", "imag"), ("real", "img"), ("real", "imaginary")),
    *(("inphase", "quad"), ("inphase", "quadrature"), ("inphase", "quadphase"), ("inphase", "quadraturephase")),
)
_BRACKETS = re.compile(r"[(\[\uff08].*")


def plain(name: str) -> str:
    """Without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def find_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the names that differ only as I does from Q, in the order of their Is.

    >>> find_pairs(["time", "CH1_Q", "CH1_I", "Real Part (V)", "Imaginary Part (mV)"])
    [(2, 1), (3, 4)]
    """
    pairs: list[tuple[int, int]] = []
    taken: set[int] = set()
    for spellings in ([plain(name) for name in names], [plain(_BRACKETS.sub("", name)) for name in names]):
        places: dict[str, list[int]] = {}
        for place in reversed(range(len(names))):
            places.setdefault(spellings[place], []).append(place)
        for place, spelling in enumerate(spellings):
            for partner in _partners(spelling[:200]) if place not in taken else ():
                others = places.get(partner, [])
                while others and others[-1] in taken:
                    others.pop()
                if others:
                    pairs.append((place, others.pop()))
                    taken.update(pairs[-1])
                    break
    return sorted(pairs)


def _partners(name: str) -> Iterator[str]:
    for real, imaginary in PARTNERS:
        yield from (name[: at.start()] + imaginary + name[at.end() :] for at in re.finditer(real, name))
    if name.endswith("r"):
        yield name[:-1] + "i"
