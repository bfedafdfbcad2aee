import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpufp
from gpufp import plot
from gpufp.errors import FileError
from gpufp.plot.marks import MOST_MARKS
from gpufp.plot.waterfall import MOST_READ, waterfall
from tests.bulk.making import SMALL, save, save_sigmf
from tests.plot.scenes import CENTRE, HOSTILE, RATE, boxes, drawn_texts, legend, note, record, tones

TWO = (30_000, 5000, 0.1), (120_000, 8000, -0.25)


def brightest(figure):
    """Its place in the axes' units, and its level."""
    image = figure.axes[0].images[0]
    cells, (left, right, bottom, top) = image.get_array(), image.get_extent()
    row, column = np.unravel_index(cells.argmax(), cells.shape)
    place = (column + 0.5) / cells.shape[1], (row + 0.5) / cells.shape[0]
    return left + (right - left) * place[0], bottom + (top - bottom) * place[1], cells.max()


@pytest.mark.parametrize("kind", [np.asarray, np.real])
def test_a_tone_is_drawn_at_its_time_frequency_and_level(kind):
    figure = plot.spectrogram(kind(tones((50_000, 2000, 0.125))), sample_rate=RATE, bursts=False)
    time, frequency, level = brightest(figure)
    assert 50 < time < 52 and frequency == pytest.approx(125) and level == pytest.approx(0, abs=0.1)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("Time (ms)", "Frequency (kHz)")


def test_without_a_rate_the_axes_are_in_samples():
    figure = plot.spectrogram(tones(*TWO), device="cpu")
    assert figure.axes[0].get_xlabel() == "Time (samples)" and figure.axes[0].get_xlim() == (0, 200_000)
    np.testing.assert_allclose(boxes(figure)[:, 2:].mean(axis=1), [0.1, -0.25], atol=0.005)


@pytest.mark.parametrize("way", ["vector", "path", "capture", "given", "table"])
def test_every_way_to_give_a_capture_boxes_the_same_bursts(way, cuda):
    path = save_sigmf("a", tones(*TWO), captures=({"sample_start": 0, "frequency": CENTRE},), sample_rate=RATE)
    capture = gpufp.open_capture(path)
    if way == "table":
        gpufp.extract(path, "rows.csv", device="cpu", **SMALL)
    x, options = {
        "vector": (capture[:], {"sample_rate": RATE, "center_frequency": CENTRE}),
        "path": (path, {}),
        "capture": (capture, {}),
        "given": (capture, {"bursts": gpufp.find_bursts(capture, device="cpu")}),
        "table": ("a.sigmf-data", {"table": "rows.csv"}),
    }[way]
    figure = plot.spectrogram(x, device=cuda, **options)
    np.testing.assert_allclose(boxes(figure)[:, :2], [(30, 35), (120, 128)], atol=0.1)
    np.testing.assert_allclose(boxes(figure)[:, 2:].mean(axis=1), [100, -250], atol=5)
    assert figure.axes[0].get_ylabel() == "Offset from 433.92 MHz (kHz)"


def test_a_window_keeps_the_captures_own_times_and_a_burst_that_began_before_it():
    figure = plot.spectrogram(save("a.cf32", tones(*TWO)), start=124_000, stop=150_000, sample_rate=RATE, device="cpu")
    assert figure.axes[0].get_xlim() == pytest.approx((124, 150)) and legend(figure) == ["bursts (1)"]


def test_annotations_are_shown_by_label():
    figure = plot.spectrogram(record("a", ["beta", "alpha", "beta"]))
    assert legend(figure) == ["alpha (1)", "beta (2)"]
    np.testing.assert_allclose(boxes(figure)[:, 0], [0.3, 1.324, 2.348])


def test_a_table_is_read_as_it_was_made_and_found_from_another_folder(monkeypatch):
    gpufp.extract(save("day/a.bin", tones(*TWO)), "rows.parquet", dtype="cf32", sample_rate=RATE, device="cpu", **SMALL)
    monkeypatch.chdir("day")
    np.testing.assert_allclose(boxes(plot.spectrogram("a.bin", table="../rows.parquet"))[:, 0], [30, 120], atol=0.1)


def test_a_table_of_another_file_with_the_same_name_and_size_is_refused():
    gpufp.extract(save("one/a.cf32", tones(*TWO)), "rows.csv", device="cpu", **SMALL)
    with pytest.raises(FileError, match=r"was not made from two/a\.cf32"):
        plot.spectrogram(save("two/a.cf32", tones()), table="rows.csv")


def test_all_of_very_many_bursts_are_counted_and_some_outlined():
    starts = np.arange(50_000) * 4
    names = [f"radio-{number % 25:02}" for number in range(len(starts))]
    figure = plot.spectrogram(tones(), bursts={"start": starts, "length": starts * 0 + 3}, names=names)
    assert len(boxes(figure)) == MOST_MARKS and boxes(figure)[-1, 0] > 190_000
    assert "1,500 in 50,000 are outlined" in note(figure)
    assert legend(figure)[0] == "radio-00 (2,000)" and legend(figure)[-1] == "15 more (30,000)"


def test_100_gb_are_sampled_in_bounded_memory_and_the_picture_says_so():
    with Path("huge.cs16").open("wb") as file:
        file.truncate(100 * 10**9)
    tracemalloc.start()
    figure = plot.spectrogram("huge.cs16", sample_rate=RATE, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    Path("huge.cs16").unlink()
    assert peak < 100e6 and figure.axes[0].get_xlim() == pytest.approx((0, 25_000))
    assert f"sampled: {100 * MOST_READ / 25e9:.2g} %" in note(figure) and "too long to search" in note(figure)


@given(st.integers(16, 40_000), st.integers(0, 100), st.sampled_from([1e-25, 1.0, 1e25]))
def test_any_stretch_at_any_gain_shows_its_tone(length, start, gain):
    x = (gain * np.exp(0.5j * np.pi * np.arange(start + length))).astype(np.complex64)
    x[:start] = np.nan
    found = waterfall(x, start, start + length)
    bins = found.decibels.shape[1]
    assert found.share_read == 1
    assert found.low + (np.nanargmax(found.decibels, axis=1) + 0.5) / bins == pytest.approx(0.25)
    assert np.nanmax(found.decibels) == pytest.approx(20 * np.log10(gain), abs=0.01)


def test_a_brief_burst_in_a_long_capture_is_not_averaged_away():
    x = np.zeros(1 << 25, np.complex64)
    x[20_000_000:20_008_000] = 1
    assert np.nanmax(waterfall(x, 0, len(x)).decibels) > -1


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_capture_with_nothing_in_it_still_draws(value):
    plot.save(plot.spectrogram(np.full(5000, value, np.complex64), device="cpu"), "a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_labels_and_file_names_are_not_formulas():
    names = dict(zip(["alpha", "beta", "gamma", "stranger"], HOSTILE, strict=True))
    figure = plot.spectrogram(record(r"$\nope$", list(names), names=names))
    plot.save(figure, "a.svg")
    assert legend(figure) == sorted(f"{name} (1)" for name in HOSTILE)
    assert r"$\nope$.sigmf-meta" in drawn_texts("a.svg") and "<script" not in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((3, 100)), {}, "one vector"),
        (np.ones(8), {}, "8 of the capture's 8 samples"),
        (np.ones(100), {"start": 200}, "0 of the capture's 100"),
        (np.ones(100), {"sample_rate": -1}, "positive"),
        (np.ones(100), {"model": "site.gpufp"}, "site.gpufp: cannot be read"),
        (np.ones(100), {"bursts": [1, 2]}, "columns start and length"),
        (np.ones(100), {"bursts": {"start": [1], "length": [2]}, "names": ["a", "b"]}, "one for each"),
    ],
)
def test_bad_input_is_explained(x, options, message):
    with pytest.raises(gpufp.GpufpError, match=message):
        plot.spectrogram(x, **options)


def test_pyplot_is_never_loaded():
    script = (
        "import sys, numpy; from gpufp import plot\n"
        "plot.save(plot.spectrogram(numpy.ones(999), bursts=False), 'a.png')\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    root = str(Path(gpufp.__file__).parents[1])
    subprocess.run([sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r})\n{script}"], check=True)
