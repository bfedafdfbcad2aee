"""Fills a template and writes the page."""

import base64
import io
import math
import os
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from gpufp import __version__
from gpufp.plot import style
from gpufp.plot.saving import PAGES, SIGNATURE, check_destination
from gpufp.storage import atomic_write

MOST_ROWS = 24
"""Of any table on a page."""


def picture(figure: Figure, *, is_photo: bool = False) -> str:
    """The figure as an address that holds it. Noise takes a tenth of the room as JPEG."""
    kind, buffer = "jpeg" if is_photo else "png", io.BytesIO()
    options = {"quality": 85, "subsampling": 0} if is_photo else {}
    figure.savefig(buffer, format=kind, dpi=200, pil_kwargs=options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _percent(share: float | None) -> str:
    """Only all is 100 %, and only none is 0 %."""
    if share is None or math.isnan(share):
        return "\N{EN DASH}"
    share = round(share, 12)
    text = f"{100 * share:.0f}" if share in (0, 1) else "<0.1" if share < 0.001 else f"{min(100 * share, 99.9):.1f}"
    return f"{text}\N{NO-BREAK SPACE}%"


def _count(number: int, noun: str = "") -> str:
    return f"{number:,}" + (f" {noun}{'s' * (number != 1)}" if noun else "")


def _text(words: object, most: int = 80) -> str:
    return style.shortened(words, most)


def _shared_folder(files: list[str]) -> str:
    """Empty if they share none."""
    try:
        return os.path.commonpath(files)
    except ValueError:
        return ""


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("gpufp.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": _percent,
        "folder": _shared_folder,
        "sureness": lambda share: _percent(min(share, 0.999)),
        "count": _count,
        "text": _text,
        "sentence": lambda words: f"{words[:1].upper()}{words[1:]}.",
    }
    environment.globals |= {
        "version": __version__,
        "signature": SIGNATURE,
        "most_rows": MOST_ROWS,
        "grey": style.OTHERS,
        "red": style.STRANGER,
    }
    return environment


def write_page(path: Path, template: str, overwrite: bool, **facts: Any) -> None:
    page = _environment().get_template(template).render(**facts)
    check_destination(path, PAGES, overwrite)
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
