from pathlib import Path

import numpy as np
import pytest

from gpufp.captures import digital_rf, open_capture
from gpufp.dataset.sources import find_sources
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import quantised, signal, write, write_digital_rf

h5py = pytest.importorskip("h5py")

SHORTS = quantised(signal(3000) / 2, "ci16_le").view([("r", "<i2"), ("i", "<i2")])
SAMPLES = (SHORTS["r"] + 1j * SHORTS["i"]).ravel() / 32768


def write_channel(folder, stored=SHORTS, **storage):
    for second, values in enumerate(np.split(stored, 3)):
        subfolder = f"2023-11-14T22-13-{20 + second // 2 * 2}"
        write_digital_rf(
            f"{folder}/{subfolder}/rf@{1700000000 + second}.000.h5", values, [[1000 * second, 0]], **storage
        )
    write(f"{folder}/drf_properties.h5", b"")
    return folder


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}])
def test_a_channel_is_one_stream(storage):
    capture = open_capture(write_channel("ch0", **storage))
    assert capture[:].tolist() == SAMPLES.tolist() and capture[990:2010].tolist() == SAMPLES[990:2010].tolist()
    assert (len(capture.pieces), capture.sample_rate, capture.datetime.timestamp()) == (1, 1000, 1.7e9)


@pytest.mark.parametrize(
    ("stored", "filler"), [(SHORTS, (-32768, -32768)), (SAMPLES[:, None], complex(np.nan, np.nan))]
)
def test_filler_is_a_gap(stored, filler, monkeypatch):
    monkeypatch.setattr(digital_rf, "_SCANNED_BYTES", 400)
    stored, kept = stored.copy(), np.r_[300:1200, 1220:1997, 2100:2900]
    stored[np.setdiff1d(range(3000), kept)] = filler
    capture = open_capture(write_channel("ch0", stored))
    np.testing.assert_array_equal(capture[:], SAMPLES[kept])
    assert capture.pieces.starts.tolist() == [0, 900, 1677]
    assert (capture.datetimes_at(range(len(kept))).astype(int) // 10**6 - 17 * 10**11).tolist() == kept.tolist()


def test_clipping_is_no_gap():
    stored = SHORTS.copy()
    stored[99:141], stored[100:140], stored[500] = (-32768, -31000), (-32768, -32768), (-32768, -32768)
    assert len(open_capture(write_channel("ch0", stored)).pieces) == 1


def test_the_index_and_subchannels():
    capture = open_capture(
        write_digital_rf("a.h5", signal().reshape(30, 20), [[900, 0], [910, 10], [950, 20]]), channel=2
    )
    assert capture.pieces.starts.tolist() == [0, 20] and capture[:].tolist() == signal()[2::20].tolist()


def test_the_centre_frequency_and_a_retune():
    write_channel("ch0")
    with h5py.File(write("ch0/metadata/2023-11-14T22-00-00/metadata@1700000000.h5", b""), "w") as file:
        file["1700000000000/center_frequencies"], file["1700000001500/center_frequencies"] = [440e6], [441e6]
    assert list(open_capture("ch0").pieces) == [(0, 1500, 440e6), (1500, 3000, 441e6)]
    assert open_capture("ch0/2023-11-14T22-13-22/rf@1700000002.000.h5").center_frequency == 441e6


def test_a_damaged_file_is_a_gap():
    write_channel("ch0")
    write("ch0/2023-11-14T22-13-20/rf@1700000001.000.h5", b"")
    with pytest.warns(GpufpWarning, match="rf@1700000001.*left out"):
        assert open_capture("ch0").pieces.stops.tolist() == [1000, 2000]
    write_digital_rf("ch0/2023-11-14T22-13-20/rf@1700000001.000.h5", SAMPLES, [[1000, 0]])
    with pytest.raises(FileError, match="another rate or type"):
        open_capture("ch0")


@pytest.mark.parametrize("inputs", [["in"], ["in/a", "in/b"], ["in/*/*/rf@*"]], ids=" ".join)
def test_channels_are_found_whole(inputs):
    write_channel("in/a"), write_channel("in/b")
    write("in/a/2023-11-14T22-13-22/tmp.rf@1700000003.000.h5", b"")
    sources = find_sources(inputs)
    assert [(each.name, each.folder_label, len(each.open())) for each in sources] == [
        ("in/a/", "a", 3000),
        ("in/b/", "b", 3000),
    ]
    (one,) = find_sources(next(Path("in/a").glob("*/rf@*0.000.h5")))
    assert len(one.open()) == 1000
