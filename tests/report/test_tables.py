"""Reports of made-up tables, whose counts are worked out here row by row."""

import tracemalloc
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.report import tables
from gpufp.report.page import MOST_ROWS
from gpufp.report.tables import tally_verdicts, write_identify_report
from gpufp.tables.columns import columns_of, schema_of
from gpufp.tables.columns import table_of as with_schema
from gpufp.tables.manifest import Entry, Manifest
from tests.plot.scenes import Page

SAMPLES = 1 << 20


def inputs_of(count):
    """Files that have since been removed."""
    whole = {"stamp": [1, 1], "samples": SAMPLES, "done": SAMPLES, "sample_rate": 1e6}
    return {f"{number:03}.cf32": Entry(f"{number:03}.cf32", **whole) for number in range(count)}


def rows_of(name, count, emitters, seed):
    """A tenth have no verdict, a tenth are unknown, and a few are mistaken."""
    rng, names = np.random.default_rng(seed), pa.array([*emitters, "unknown", "visitor"])
    nearest, luck = rng.integers(len(emitters), size=count), rng.random(count)
    is_blank, is_stranger = luck < 0.1, luck > 0.9
    columns = {
        "file": pa.repeat(name, count),
        "start": np.sort(rng.integers(SAMPLES - 100, size=count)),
        "length": np.full(count, 100),
        "emitter": names.take(pa.array(np.where(is_stranger, len(emitters), nearest), mask=is_blank)),
        "nearest": names.take(pa.array(nearest, mask=is_blank)),
        "confidence": np.where(is_blank, np.nan, rng.random(count)),
        "novelty": np.where(is_blank, np.nan, luck / 0.9),
        "frequency": pa.nulls(count, pa.float64()),
        "bandwidth": pa.nulls(count, pa.float64()),
        "snr_db": rng.normal(15, 5, count),
        "label": names.take(pa.array(np.where(luck > 0.88, len(emitters) + 1, nearest), mask=rng.random(count) < 0.2)),
    }
    return with_schema(columns_of(pa.table(columns)), schema_of("identify"))


def table_of(inputs, count, emitters, seed=0):
    def batches(columns=None):
        return (rows_of(name, count, emitters, seed + place) for place, name in enumerate(inputs))

    counts = sum((Counter(batch["emitter"].drop_null().to_pylist()) for batch in batches()), Counter())
    manifest = Manifest(request={"command": "identify", "threshold": None}, cutting={}, inputs=inputs, emitters=counts)
    return SimpleNamespace(path=Path("verdicts.parquet"), manifest=manifest, batches=batches)


def model_of(emitters):
    summary = {"emitters": emitters, "importances": {"carrier_offset": 1.0}, "families": []}
    tracker = SimpleNamespace(remarks=list)
    return SimpleNamespace(
        summary=lambda: summary, threshold=1.0, classes=np.array(emitters), tracker=lambda **_: tracker
    )


@given(st.integers(1, 3), st.integers(0, 200), st.integers(2, 6), st.integers(0, 99))
def test_a_tally_agrees_with_counting_row_by_row(files, count, known, seed):
    inputs, emitters = inputs_of(files), [f"radio-{number}" for number in range(known)]
    table = table_of(inputs, count, emitters, seed)
    tally = tally_verdicts(table, emitters, 1.0)
    rows = [row for batch in table.batches() for row in batch.to_pylist() if row["emitter"]]
    for number, name in enumerate(tally.names):
        own = [row for row in rows if row["emitter"] == name]
        times = [(int(row["file"][:3]) * SAMPLES + row["start"]) / 1e6 for row in own]
        assert tally.counts[number] == len(own) == np.sum(tally.sample("name") == name)
        assert tally.confidence[number] == pytest.approx(sum(row["confidence"] for row in own))
        assert (tally.first[number], tally.last[number]) == pytest.approx(
            (min(times, default=np.inf), max(times, default=-np.inf))
        )
        for label, place in tally.labels.items():
            assert tally.confusion[place, number] == sum(row["label"] == label for row in own)
    right = sum(row["emitter"] == {"visitor": "unknown"}.get(row["label"], row["label"]) for row in rows)
    assert tally.by_snr["right"].sum() == right
    assert tally.novelty[40:].sum() == tally.strangers_by_file.sum() == sum(row["emitter"] == "unknown" for row in rows)


def test_a_million_rows_of_2000_emitters_make_a_small_page_in_little_memory(monkeypatch):
    inputs, emitters = inputs_of(50), [f"radio-{number:04}" for number in range(2000)]
    table = table_of(inputs, 20_000, emitters)
    counts = table.manifest.emitters
    monkeypatch.setattr(tables, "open_table", lambda _: table)
    monkeypatch.setattr(tables, "load_recogniser", lambda _: model_of(emitters))
    tracemalloc.start()
    write_identify_report(Path("a.html"), table.path, Path("site.gpufp"), False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    page, strangers = Page("a.html"), counts["unknown"]
    assert peak < 250e6 and Path("a.html").stat().st_size < 2.5e6 and len(page.rows) < 3 * MOST_ROWS
    named = counts.total() - strangers
    assert page.within("h1") == [f"2,000 known emitters sent {named:,} bursts, and {strangers:,} are unknown"]
    rows = pa.concat_tables(table.batches()).select(["emitter", "label"]).drop_null()
    said, meant = (rows[column].to_numpy() for column in ("emitter", "label"))
    assert f"{np.sum(said == np.where(meant == 'visitor', 'unknown', meant)):,} of {len(rows):,} labelled" in page.text
    assert "1,976 more" in page.text and "too many for a matrix" in page.text
