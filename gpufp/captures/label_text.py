"""One spelling for a label, however it was typed."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from gpufp.captures.problems import shown, warn


def tidy(text: str) -> str:
    """Without the differences that cannot be seen: the kind of a space, padding, and how accents are stored."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub("[\u00a0\u2007\u202f]", " ", re.sub("[\u200b\ufeff]", "", text)))
    return text.strip("\0").strip()


def warn_of_lookalikes(path: str | Path, what: str, labels: Iterable[str | None]) -> None:
    seen: dict[str, str] = {}
    for label in filter(None, dict.fromkeys(labels)):
        other = seen.setdefault(" ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip("."), label)
        if other != label:
            warn(path, f"has both {shown(other)} and {shown(label)}, which count as two {what}. If one, spell it alike")
