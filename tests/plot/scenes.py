"""Captures whose bursts are known by construction, and ways to read figures, pages and commands back."""

import re
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from gpufp.cli import main
from tests.bulk.making import noise, preamble, save, save_sigmf

RATE, CENTRE = 1e6, 433.92e6
OFFSETS = {"alpha": -0.004, "beta": 0.0, "gamma": 0.004, "stranger": 0.05}
HOSTILE = ["<script>alert(1)<", r"$\frac{a$ $x", '_"><img src=x onerror=1>', "{{ 7*7 }}&amp;"]
QUICK = ["--features", "moments", "--segment", "256", "--device", "cpu"]
BURST, SPACING = 256, 1024


def tones(*bursts, length=200_000):
    """Each burst is a start, a length and a frequency in cycles a sample."""
    x = noise(length, level=0.01)
    for start, size, frequency in bursts:
        x[start : start + size] += np.exp(2j * np.pi * frequency * np.arange(size))
    return x


def burst_of(offset, seed):
    wander = np.random.default_rng(seed).normal(0, 5e-5)
    return (preamble(np.arange(BURST), offset + wander) + noise(BURST, seed, 0.03)).astype(np.complex64)


def record(stem, senders, seed=0, names=None):
    """An annotated capture with a burst of each sender in turn. `names` renames them in the annotations."""
    x, marks = noise(SPACING * len(senders), seed, 0.03), []
    for place, sender in enumerate(senders):
        start = place * SPACING + 300
        x[start : start + BURST] = burst_of(OFFSETS[sender], 1000 * seed + place)
        marks.append({"sample_start": start, "sample_count": BURST, "label": (names or {}).get(sender, sender)})
    return save_sigmf(stem, x, marks, ({"sample_start": 0, "frequency": CENTRE},), sample_rate=RATE)


def folders(root, senders=("alpha", "beta", "gamma"), count=12, seed=0):
    """A file for each burst, in a folder for each sender."""
    for number, sender in enumerate(senders):
        for place in range(count):
            save(f"{root}/{sender}/{place:03}.cf32", burst_of(OFFSETS[sender], 10_000 * seed + 100 * number + place))
    return str(root)


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return Ran(stop.value.code, *capsys.readouterr())


def boxes(figure):
    """[box, (left, right, bottom, top)] in the axes' units, from the left."""
    corners = [path.vertices for path in figure.axes[0].collections[0].get_paths()]
    return np.array(sorted((c[:, 0].min(), c[:, 0].max(), c[:, 1].min(), c[:, 1].max()) for c in corners))


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def note(figure):
    return figure.axes[0].texts[0].get_text()


def drawn_texts(svg):
    """Matplotlib leaves each text in a comment beside its outlines."""
    return re.findall(r"<!-- (.*?) -->", Path(svg).read_text())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.pieces, self.rows = [], [], []
        self._open = []
        self.feed(Path(path).read_text())
        self.text = " ".join(" ".join(text for tags, text in self.pieces if "style" not in tags).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._open.append(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        while self._open and self._open.pop() != tag:
            pass

    def handle_data(self, data):
        self.pieces.append((tuple(self._open), data))
        if {"td", "th"} & set(self._open):
            self.rows[-1][-1] += data.strip()

    def within(self, tag):
        return [" ".join(text.split()) for tags, text in self.pieces if tag in tags and text.strip()]

    def check_stands_alone(self):
        assert not {tag for tag, _ in self.tags} & {"script", "link", "iframe", "object", "a"}
        for _, attributes in self.tags:
            assert not any(name.startswith("on") for name in attributes)
            assert all(attributes[name].startswith("data:image/") for name in ("src", "srcset") if name in attributes)
        assert not re.search(r"url\(|@import", "".join(self.within("style")))
