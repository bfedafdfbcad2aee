"""A table takes in what is new, and ends as one run over everything would."""

import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import gpufp
from gpufp.errors import FileError, GpufpWarning
from gpufp.jobs.checksums import checksum, checksum_of, joined
from gpufp.tables.saved import open_table
from tests.bulk.making import SMALL, assert_same_table, extracted, noise, save, save_sigmf, steady

JOB = SMALL | {"cut": "fixed", "segment": 64, "device": "cpu"}
OUTPUTS = ["out.parquet", "out.csv"]


def run(output="out.parquet", inputs="in", **options):
    return gpufp.extract(inputs, output, **(JOB | options))


def rows_of(output="out.parquet"):
    table = pq.read_table(output) if output.endswith("parquet") else open_table(output).read()
    return table.sort_by([("file", "ascending"), ("start", "ascending")])


def append(name, data):
    with Path(name).open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("output", OUTPUTS)
@settings(max_examples=10, phases=[Phase.generate])
@pytest.mark.filterwarnings("ignore:.*no rows")
@given(
    st.lists(
        st.tuples(st.sampled_from(["write", "grow", "touch", "shrink"]), st.integers(0, 2), st.integers(0, 300)),
        max_size=6,
    )
)
def test_any_history_ends_as_one_run_would(output, history):
    for name in ("in", *OUTPUTS):
        shutil.rmtree(name, ignore_errors=True)
    Path("out.csv").unlink(missing_ok=True)
    save("in/first.cf32", steady(200))
    for turn, (event, place, count) in enumerate(history):
        name = Path(f"in/{place}.cf32")
        if event == "write" or not name.exists():
            save(name, steady(count + 1, turn))
        elif event == "grow":
            append(name, steady(count, turn).tobytes())
        elif event == "touch":
            os.utime(name, ns=(turn, turn))
        else:
            os.truncate(name, min(8 * (count + 1), name.stat().st_size))
        run(output, batch=2)
    summary, expected = run(output), extracted("in", **JOB)
    assert summary.rows == len(expected) == summary.statuses["ok"]
    assert_same_table(rows_of(output), expected)


@pytest.mark.parametrize("output", OUTPUTS)
def test_only_what_is_new_is_read(output, short_dc_blocks):
    for place in range(3):
        save(f"in/{place}.cf32", steady(64 * 100, place))
    run(output)
    save("in/00.cf32", steady(640))
    assert run(output).samples == 640
    append("in/1.cf32", steady(640).tobytes())
    assert 640 <= run(output).samples < 1700
    os.utime("in/2.cf32", ns=(5, 5))
    assert run(output).already_finished
    changed = steady(64 * 100, 2)
    changed[3000] = changed[3000].conj()
    save("in/2.cf32", changed)
    assert run(output).samples == 6400
    assert_same_table(rows_of(output), extracted("in", **JOB))
    assert not Path(f"{output}.partial").exists()


def test_adding_a_file_opens_no_other_and_rewrites_no_part(monkeypatch):
    for place in range(20):
        os.utime(save(f"in/{place}.cf32", steady(128, place)), (1, 1))
    run(batch=8)
    parts = {part.name: part.stat().st_ino for part in Path("out.parquet").glob("part-*")}
    opened, real = [], gpufp.dataset.Source.open
    monkeypatch.setattr(gpufp.dataset.Source, "open", lambda self, *a: opened.append(self.name) or real(self, *a))
    save("in/new.cf32", steady(128))
    assert run().rows == 42 and opened == ["in/new.cf32"]
    assert parts.items() < {part.name: part.stat().st_ino for part in Path("out.parquet").glob("part-*")}.items()


def test_a_burst_that_the_old_end_cut_is_made_whole(band):
    cuts = [4 * (band.starts[10] + 300), 4 * (band.starts[30] + 50), len(band.bytes)]
    Path("in").mkdir()
    for end in cuts:
        Path("in/a.cs16").write_bytes(band.bytes[:end])
        gpufp.identify(band.model, "in", "grown.csv", **band.options)
    gpufp.identify(band.model, "in", "whole.csv", **band.options)
    columns = ["start", "length", "status", "nearest", "snr_db"]
    assert rows_of("grown.csv").select(columns).equals(rows_of("whole.csv").select(columns))
    assert len(rows_of("whole.csv")) == len(band.starts)


def test_rows_of_removed_files_stay_and_those_of_renamed_ones_move():
    for name in "abc":
        save(f"in/{name}.cf32", steady(128, ord(name)))
    run()
    Path("in/a.cf32").unlink()
    Path("in/b.cf32").rename("in/z.cf32")
    run()
    assert rows_of()["file"].to_pylist() == [f"in/{name}.cf32" for name in "aacczz"]


def test_a_file_is_known_by_its_place_and_not_by_its_spelling(monkeypatch):
    for day in ("monday", "tuesday"):
        save(f"{day}/a.cf32", steady(128, len(day)))
    output = Path("out.parquet").absolute()
    monkeypatch.chdir("monday")
    assert run(output, ".").rows == run(output, Path.cwd()).rows == run(output, "../monday").rows == 2
    monkeypatch.chdir("../tuesday")
    assert run(output, ".").rows == run(output, ".").rows == 4


def test_a_file_that_failed_is_tried_again_and_forgotten_once_it_is_gone():
    save("in/good.cf32", steady(128))
    for name in "ab":
        Path(f"in/{name}.cf32").write_text("<!DOCTYPE html><html><body>Not found</body></html>" * 20)
    for _ in range(2):
        with pytest.warns(GpufpWarning):
            assert len(run().failures) == 2
    save("in/a.cf32", steady(128))
    Path("in/b.cf32").unlink()
    summary = run()
    assert (summary.rows, summary.inputs, summary.failures) == (4, 2, [])


def test_new_metadata_or_labels_redo_their_file_alone():
    for name in "ab":
        save_sigmf(f"in/{name}", steady(128), sample_rate=1e3)
    Path("labels.csv").write_text("file,label\nin/a.sigmf-meta,x\nin/b.sigmf-meta,y\n")
    run(labels="labels.csv")
    save_sigmf("in/a", None, sample_rate=2e3)
    assert run(labels="labels.csv").samples == 128
    Path("labels.csv").write_text("file,label\nin/a.sigmf-meta,x\nin/b.sigmf-meta,z\n")
    assert run(labels="labels.csv").samples == 128
    assert rows_of().select(["time", "label"]).to_pydict() == {"time": [0, 0.032, 0, 0.064], "label": [*"xxzz"]}
    with pytest.raises(FileError, match="other --labels"):
        run()


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_reader_sees_whole_updates_alone(output):
    save("in/0.cf32", steady(64 * 20))
    run(output)
    seen, done = set(), threading.Event()

    def count_rows():
        while not done.wait(0.001):
            seen.add(len(rows_of(output)))

    reader = threading.Thread(target=count_rows)
    reader.start()
    for place in range(1, 5):
        save(f"in/{place}.cf32", steady(64 * 20, place))
        run(output, batch=4)
    done.set()
    reader.join()
    assert len(seen) > 1 and seen <= {20, 40, 60, 80, 100}


def test_many_small_updates_leave_few_parts_and_other_peoples_files():
    for place in range(40):
        save(f"in/{place:02}.cf32", steady(64, place))
        run()
        Path("out.parquet/_notes.txt").touch() if not place else None
    assert len(list(Path("out.parquet").glob("part-*"))) < 12 and Path("out.parquet/_notes.txt").exists()
    assert_same_table(pq.read_table("out.parquet"), extracted("in", **JOB))


@pytest.mark.parametrize("output", OUTPUTS)
def test_what_features_learned_holds_for_later_files(output, band):
    options = band.options | {"features": "reference"}
    for name in "ab":
        save(f"in/{name}.cs16", np.frombuffer(band.bytes[: len(band.bytes) // 8 * 4], np.uint8))
        if name == "a":
            with pytest.warns(GpufpWarning, match="cannot be compared"):
                gpufp.extract("in", output, **options)
    gpufp.extract("in", output, **options)
    first, second = np.split(rows_of(output)["carrier_offset"].to_numpy(), 2)
    np.testing.assert_allclose(first, second, atol=1e-7)


@given(st.integers(0, 3000), st.integers(0, 2999), st.sampled_from(["cu8", "cs16", "cf32"]))
def test_checksums_add_up_and_see_any_changed_sample(cut, place, dtype):
    raw = noise(3000).view(np.uint8)[: 3000 * {"cu8": 2, "cs16": 4, "cf32": 8}[dtype]].copy()
    capture = gpufp.open_capture(save(f"a.{dtype}", raw))
    whole = checksum(capture, 0, 3000)
    assert joined(checksum(capture, 0, cut), checksum(capture, cut, 3000)) == whole
    raw.reshape(3000, -1)[place, -1] ^= 0x80
    assert checksum(gpufp.open_capture(save(f"b.{dtype}", raw)), 0, 3000) != whole


def test_a_file_that_one_device_read_is_known_to_another(device):
    name = save("in/a.cs8", (noise(300_001, level=20).view(np.float32)).astype(np.int8))
    with pytest.warns(GpufpWarning, match="no burst"):
        run(cut="bursts", device=device)
        os.utime(name, (1, 1))
        assert run(cut="bursts").already_finished


@pytest.mark.parametrize(("start", "count"), [(0, 2048), (1, 1), (2047, 2), (5000, 9001)])
def test_every_device_gives_one_checksum(backend, start, count):
    capture = gpufp.open_capture(save("a.cf32", noise(start + count)))
    assert checksum_of(backend.asarray(capture[start:]), start, backend) == checksum(capture, start, start + count)
