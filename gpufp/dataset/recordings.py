"""Which bursts are of one recording. Honest accuracy rests on this, since it holds out whole recordings."""

import warnings
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from gpufp.dataset.accounting import about
from gpufp.dataset.dataset import Excerpts
from gpufp.errors import GpufpNotice

_TOO_FEW = 0.1
"""An emitter that has less than this share of its bursts outside one recording has only that one."""


def digests(rows: Excerpts) -> list[bytes | None]:
    """Noise makes every burst unique, so rows that are the same are copies. A silent row has no digest."""
    return [blake2b(np.ascontiguousarray(row).data, digest_size=12).digest() if row.any() else None for row in rows.x]


def without_copies(rows: Excerpts) -> Excerpts:
    """Recordings that share bursts become one, without the later one's copies."""
    spans, kept, copies = rows.spans, [], {}
    first: dict[tuple[bytes | None, str], int] = {}
    same_as: dict[str, str] = {}

    def recording(group: str) -> str:
        while group in same_as:
            group = same_as[group]
        return group

    for row, key in enumerate(zip(digests(rows), spans.label.tolist(), strict=True)):
        original = first.setdefault(key, row)
        if key[0] is None or spans.group[original] == spans.group[row]:
            kept.append(row)
            continue
        copies[spans.input[row].source.name] = spans.input[original].source.name
        if (later := recording(spans.group[row])) != (earlier := recording(spans.group[original])):
            same_as[later] = earlier
    if not copies:
        return rows
    sentence = f"copies of bursts that count once, such as those of {next(iter(copies.values()))}"
    warnings.warn(about(list(copies), sentence), GpufpNotice, stacklevel=2)
    groups = np.array([recording(group) for group in spans.group.tolist()], object)
    return replace(rows, spans=replace(spans, group=groups)).take(np.array(kept))


def without_token_recordings(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Groups in which a few mislabelled bursts do not pass for an emitter's second recording."""
    names, recordings = np.unique(groups, return_inverse=True)
    emitters = np.unique(labels, return_inverse=True)[1]
    pairs, counts = np.unique(emitters * len(names) + recordings, return_counts=True)
    order = np.argsort(counts, kind="stable")
    main, most = np.zeros((2, emitters.max() + 1), np.intp)
    main[pairs[order] // len(names)], most[pairs[order] // len(names)] = pairs[order] % len(names), counts[order]
    has_one = most > (1 - _TOO_FEW) * np.bincount(emitters)
    return names[np.where(has_one[emitters], main[emitters], recordings)]
