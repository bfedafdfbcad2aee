"""Which spans become rows, and which samples each row is computed from."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpufp
from gpufp.device import select_backend
from gpufp.errors import GpufpWarning, UsageError
from gpufp.jobs.exports import export_annotations
from tests.bulk.making import (
    SMALL,
    assert_close,
    assert_same_table,
    entropies_in,
    extracted,
    noise,
    preamble,
    save,
    save_sigmf,
    small_entropies,
    steady,
)
from tests.support import definitions


def spans(table):
    return list(zip(table["start"].to_pylist(), table["length"].to_pylist(), strict=True))


def test_default_features_match_the_definitions(cuda):
    x = steady(2100)
    gpufp.extract(save("a.cf32", x), "out", cut="fixed", device=cuda)
    table = pq.read_table("out")
    assert table.schema.names[:5] == ["file", "start", "length", "status", "singular_value_entropy"]
    assert spans(table) == [(0, 1024), (1024, 1024)]
    assert_close(entropies_in(table), np.array([definitions.entropies(row) for row in x[:2048].reshape(2, -1)]))


@pytest.mark.parametrize(("ending", "kind", "scale", "zero"), [("cu8", "u1", 128, 128), ("cs16", "<i2", 32768, 0)])
def test_integer_bytes_are_decoded_on_the_device(device, ending, kind, scale, zero):
    whole = np.round(steady(1000).view(np.float32) * scale)
    table = extracted(save(f"a.{ending}", (whole + zero).astype(kind)), cut="fixed", segment=300, device=device)
    assert_close(entropies_in(table), small_entropies(whole.view(np.complex64)[:900].reshape(3, 300)))


def test_each_status_and_no_row_spoils_another(device):
    x = steady(1280).reshape(5, 256)
    x[1], x[3, 7] = 0, np.nan
    loud = np.round(steady(512).view(np.float32) * 100).astype(np.int8)
    loud[:4:2] = loud[512:518:2] = 127
    inputs = [save("a.cf32", x), save("b.cs8", loud)]
    table = extracted(inputs, cut="fixed", segment=256, device=device)
    assert table["status"].to_pylist() == ["ok", "silent", "ok", "non-finite", "ok", "ok", "clipped"]
    assert_close(entropies_in(table)[:5], small_entropies(x))
    assert np.isfinite(entropies_in(table)[6]).all()


def test_small_files_are_one_burst_each_and_unpadded(device):
    bursts = [steady(length, length) for length in (512, 300, 256, 100, 16, 15)]
    for place, burst in enumerate(bursts):
        save(f"in/radio/{place}.cf32", burst)
    table = extracted("in", segment=256, device=device)
    assert spans(table) == [(0, len(burst)) for burst in bursts]
    assert table["status"].to_pylist() == ["ok"] * 5 + ["short"]
    assert set(table["label"].to_pylist()) == {"radio"} and set(table["group"].to_pylist()) == {"in/radio"}
    assert_close(entropies_in(table), np.array([small_entropies(burst[:256]) for burst in bursts]))


def test_annotations_give_spans_labels_and_bands(device):
    x = steady(5000)
    marks = [
        {"sample_start": 700, "sample_count": 100, "label": "b"},
        {"sample_start": 10, "sample_count": 900, "label": "a", "freq_lower_edge": 9e5, "freq_upper_edge": 1.3e6},
        {"sample_start": 4900},
    ]
    name = save_sigmf("a", x, marks, [{"sample_start": 0, "frequency": 1e6}], sample_rate=1e6)
    table = extracted(name, cut="annotations", segment=256, device=device)
    assert spans(table) == [(10, 900), (700, 100), (4900, 100)]
    assert table["label"].to_pylist() == ["a", "b", None]
    assert table["time"].to_pylist() == [1e-5, 7e-4, 4.9e-3]
    assert table["frequency"].to_pylist() == [pytest.approx(1.1e6), None, None]
    expected = [small_entropies(part) for part in (x[10:266], x[700:800], x[4900:])]
    assert_close(entropies_in(table), np.array(expected))


def test_fixed_segments_take_the_label_of_the_span_that_holds_them():
    save("in/a.cf32", steady(1000))
    Path("marks.csv").write_text("file,label,start,length\nin/a.cf32,one,50,400\nin/a.cf32,two,600,200\n")
    labels = extracted("in", labels="marks.csv", cut="fixed", segment=200)["label"].to_pylist()
    assert labels == [None, "one", None, "two", None]


@pytest.mark.parametrize(("marks", "expected"), [("xx", ["one", "two"]), ("xy", ["x", "y"])])
def test_annotations_that_all_say_the_same_yield_to_folders(marks, expected):
    for folder, label in zip(("one", "two"), marks, strict=True):
        save_sigmf(f"in/{folder}/a", steady(500), [{"sample_start": 0, "sample_count": 200, "label": label}])
    assert extracted("in")["label"].to_pylist() == expected


def test_no_segment_spans_a_gap_or_a_retune():
    pieces = [
        {"sample_start": 0, "global_index": 0, "frequency": 1e6},
        {"sample_start": 250, "global_index": 9000, "frequency": 1e6},
        {"sample_start": 420, "global_index": 9170, "frequency": 2e6},
    ]
    name = save_sigmf("a", steady(700), [{"sample_start": 200, "sample_count": 200}], pieces)
    assert [start for start, _ in spans(extracted(name, cut="fixed", segment=100))] == [0, 100, 250, 420, 520]
    assert spans(extracted(name, cut="annotations", segment=100)) == [(200, 50)]


def test_each_row_of_a_matrix_is_a_burst():
    x = steady(1200).reshape(4, 300)
    np.save("a.npy", x)
    table = extracted("a.npy", segment=256)
    assert spans(table) == [(300 * row, 300) for row in range(4)]
    assert_close(entropies_in(table), small_entropies(x[:, :256]))


def test_offsets_past_two_to_the_31(device):
    start, burst = 2**31 + 12_345, np.round(steady(256).view(np.float32) * 100).astype(np.int8)
    with Path("a.sigmf-data").open("wb") as sparse:
        sparse.seek(2 * start)
        sparse.write(burst.tobytes())
    name = save_sigmf("a", None, [{"sample_start": start, "sample_count": 256}], datatype="ci8")
    table = extracted(name, cut="annotations", device=device)
    assert spans(table) == [(start, 256)]
    assert_close(entropies_in(table), small_entropies(burst.astype(np.float32).view(np.complex64)[None]))


def bursty(count=60_000, starts=(8192, 20_480, 40_960)):
    x = noise(count, level=0.01)
    for start in starts:
        x[start : start + 3000] += steady(3000, start)
    return x


@pytest.mark.parametrize("cut", ["bursts", "fixed", "annotations"])
def test_receiver_dc_is_removed_for_every_cut(cuda, cut):
    marks = [{"sample_start": 8192, "sample_count": 3000}, {"sample_start": 20_480, "sample_count": 100}]
    plain, offset = (save_sigmf(stem, bursty() + np.complex64(dc), marks) for stem, dc in (("a", 0), ("b", 0.3 - 0.2j)))
    found, expected = (extracted(name, cut=cut, decimate=1, device=cuda) for name in (offset, plain))
    assert spans(found) == spans(expected) and len(found) >= 2
    assert_close(entropies_in(found), entropies_in(expected))


def test_detected_bursts_gain_time_frequency_and_snr(cuda):
    x = bursty() * np.exp(2j * np.pi * 0.2 * np.arange(60_000)).astype(np.complex64)
    table = extracted(save("a.cf32", x), sample_rate=1e6, center_frequency=4e8, device=cuda)
    np.testing.assert_allclose(table["start"], [8192, 20_480, 40_960], atol=8)
    np.testing.assert_allclose(table["time"], table["start"].to_numpy() / 1e6)
    np.testing.assert_allclose(table["frequency"], 4.002e8, atol=2e4)
    assert min(table["snr_db"].to_pylist()) > 25


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A long capture, annotations that start together, many small files and an empty one, with their tables."""
    folder = tmp_path_factory.mktemp("mixed")
    save(folder / "a.cf32", bursty())
    marks = [{"sample_start": start, "sample_count": 300 + place} for place, start in enumerate([5, 5, 5, 900, 7000])]
    save_sigmf(folder / "b", steady(9000), marks)
    for place in range(9):
        save(folder / f"c{place}.cf32", steady(100 * place, place))
    return folder, {}


@pytest.mark.filterwarnings("ignore::gpufp.GpufpWarning")
@given(st.sampled_from(["auto", "fixed"]), st.integers(3000, 70_000), st.integers(1, 40))
def test_chunk_and_batch_sizes_change_no_row(mixed, cut, chunk, batch):
    folder, expected = mixed
    if cut not in expected:
        expected[cut] = extracted(folder, cut=cut, segment=500)
    assert_same_table(extracted(folder, cut=cut, segment=500, chunk=chunk, batch=batch), expected[cut])


def test_a_device_that_runs_out_of_memory_gets_smaller_batches(cuda, monkeypatch):
    backend, name = select_backend(cuda), save("a.cf32", steady(64 * 20))
    expected, asarray = extracted(name, cut="fixed", segment=64), backend.asarray

    def with_little_room(array, dtype=None):
        if isinstance(array, np.ndarray) and array.nbytes > 2000:
            raise MemoryError
        return asarray(array, dtype)

    monkeypatch.setattr(backend, "asarray", with_little_room)
    assert_same_table(extracted(name, cut="fixed", segment=64, device=cuda), expected)


@pytest.mark.parametrize(
    ("samples", "cut", "words"),
    [
        (noise(50_000), "auto", "no burst.*--cut fixed"),
        (noise(500), "fixed", "smaller --segment"),
        ([], "auto", "no samples"),
    ],
    ids=["noise", "short", "empty"],
)
@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_no_rows_is_said_and_still_gives_a_table(samples, cut, words, output):
    with pytest.warns(GpufpWarning, match=f"a.cf32: .*{words}"):
        summary = gpufp.extract(save("a.cf32", np.array(samples, np.complex64)), output, cut=cut, **SMALL)
    assert summary.rows == 0 and not summary.failures
    names = Path(output).read_text().split(",") if output.endswith("csv") else pq.read_table(output).schema.names
    assert names[:2] == ["file", "start"]


def test_names_stay_text_in_a_csv():
    save("in/=1+1/a.cf32", steady(100))
    gpufp.extract("in", "out.csv", **SMALL)
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert row["label"] == "'=1+1" and row["file"] == "in/=1+1/a.cf32"


def test_learned_features_are_learned_from_the_inputs():
    offsets = np.linspace(-1e-3, 1e-3, 40)
    x = np.array([preamble(np.arange(512), offset) for offset in offsets]) + noise(40 * 512, level=0.05).reshape(40, -1)
    np.save("a.npy", x)
    found = extracted("a.npy", features="reference")["carrier_offset"].to_numpy()
    np.testing.assert_allclose(found - found.mean(), offsets, atol=2e-5)


def test_rows_as_sigmf_annotations_leave_the_users_files_alone():
    name = save_sigmf("in/a", bursty(), captures=[{"sample_start": 0, "frequency": 1e8}], sample_rate=1e6)
    before = Path(name).read_bytes()
    assert export_annotations(gpufp.extract("in", "out.csv", **SMALL), "in") == 1
    written = json.loads(Path("in/a.gpufp.sigmf-meta").read_text())["annotations"]
    np.testing.assert_allclose([mark["core:sample_start"] for mark in written], [8192, 20_480, 40_960], atol=8)
    assert all(mark["core:freq_lower_edge"] < 1e8 < mark["core:freq_upper_edge"] for mark in written)
    assert Path(name).read_bytes() == before
    assert gpufp.extract("in", "out.csv", **SMALL).already_finished


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cut": "all"}, "auto, bursts, fixed, annotations"),
        ({"cut": "annotations"}, "a.cf32: has no annotations"),
        ({"segment": 8}, "segment is 8"),
        ({"features": "colour"}, "entropies"),
        ({"batch": 0}, "batch is 0"),
        ({"decimate": 0}, "decimation is 0"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "only one"),
        ({"segmnt": 100}, "no option 'segmnt'"),
    ],
)
def test_wrong_options_name_the_remedy_and_write_nothing(options, words):
    with pytest.raises(UsageError, match=words):
        gpufp.extract(save("a.cf32", steady(100)), "out", **options)
    assert [path.name for path in Path().iterdir()] == ["a.cf32"]
