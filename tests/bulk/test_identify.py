"""Verdicts as a job: they do not depend on how it is divided, stopped or given its model."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import gpufp
from gpufp.errors import FileError, UsageError
from gpufp.recognition import tracker
from gpufp.tables.saved import open_table
from tests.bulk.making import save_sigmf
from tests.plot.scenes import Page


@pytest.fixture(autouse=True)
def capture(band, in_empty_folder):
    Path("a.cs16").write_bytes(band.bytes)


def verdicts(band, output="out.parquet", model=None, inputs="a.cs16", **options):
    gpufp.identify(model or band.model, inputs, output, **band.options | options)
    return open_table(output).read()


def assert_same(found, expected):
    rounded = ["confidence", "novelty", "carrier", "snr_db", "frequency", "bandwidth"]
    assert found.drop_columns(rounded).equals(expected.drop_columns(rounded))
    for name in rounded:
        np.testing.assert_allclose(found[name].to_numpy(), expected[name].to_numpy(), rtol=1e-3)


def test_known_radios_are_named_and_the_newcomer_keeps_its_id(band):
    rows = verdicts(band)
    said, is_new = rows["emitter"].to_numpy(), band.senders == "emitter-04"
    assert np.mean(said == np.where(is_new, "unknown", band.senders)) > 0.9
    assert rows["reason"].is_valid().to_numpy().tolist() == (said == "unknown").tolist()
    (name,) = set(rows["stranger"].filter(is_new).drop_null().to_pylist())
    Path("b.cs16").write_bytes(band.bytes)
    grown = verdicts(band, inputs=["b.cs16", "a.cs16"]).slice(len(rows))
    assert set(grown["stranger"].filter(is_new).drop_null().to_pylist()) == {name}


def test_a_receivers_shift_is_found_said_and_taken_out(band):
    plain = verdicts(band)
    moved = band.options | {"center_frequency": band.options["center_frequency"] + 900}
    summary = gpufp.identify(band.model, "a.cs16", "moved.csv", **moved)
    rows = open_table("moved.csv").read()
    assert "receiver" in summary.remarks[0] and rows["nearest"].equals(plain["nearest"])
    np.testing.assert_allclose(rows["carrier"].to_numpy(), plain["carrier"].to_numpy(), atol=60, rtol=0)


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_rows_that_wait_for_verdicts_survive_a_stop(band, output, monkeypatch):
    monkeypatch.setattr(tracker, "WINDOW", 20)
    expected, total = verdicts(band, "whole.parquet"), len(band.bytes) // 4

    def stop_late(done, _):
        if done > 0.6 * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        verdicts(band, output, chunk=total // 7, batch=3, progress=stop_late)
    assert json.loads(Path(f"{output}.partial/_manifest.json").read_text())["waiting"]
    assert gpufp.identify(band.model, "a.cs16", output, **band.options).samples < 0.4 * total
    assert_same(open_table(output).read(), expected)


def test_a_model_object_and_an_array_serve_as_their_files_do(band):
    expected, model = verdicts(band), gpufp.load(band.model, device="cpu")
    assert_same(verdicts(band, "object.csv", model), expected)
    assert gpufp.identify(model, "a.cs16", "object.csv", **band.options).already_finished
    samples = gpufp.open_capture("a.cs16")[:]
    assert verdicts(band, "array.csv", model, samples)["emitter"].equals(expected["emitter"])
    with pytest.raises(UsageError, match="fitted Fingerprinter"):
        verdicts(band, "none.csv", gpufp.Fingerprinter())


def test_workers_give_the_same_verdicts(band):
    pytest.importorskip("distributed")
    assert_same(verdicts(band, workers=1, chunk=len(band.bytes) // 12), verdicts(band, "here.parquet"))


def test_a_models_features_mean_the_same_in_every_table(band):
    Path("b.cs16").write_bytes(band.bytes[: 4 * (band.starts[3] - 100)])
    for name in "ab":
        gpufp.extract(f"{name}.cs16", name, model=band.model, **band.options)
    whole, few = pq.read_table("a"), pq.read_table("b")
    names = gpufp.load(band.model).get_feature_names_out().tolist()
    assert whole.column_names[4 : 4 + len(names)] == names and len(few) == 3
    np.testing.assert_allclose(few["carrier"].to_numpy(), whole["carrier"].to_numpy()[:3], atol=2, rtol=0)
    np.testing.assert_allclose(whole["carrier"].to_numpy(), verdicts(band)["carrier"].to_numpy(), atol=60, rtol=0)
    with pytest.raises(UsageError, match="nfft is settled by the model"):
        gpufp.extract("a.cs16", "c", model=band.model, nfft=16)


def test_tables_of_two_tunings_do_not_train_together(band):
    for name, shift in (("a", 0), ("b", 5000)):
        options = band.options | {"center_frequency": band.options["center_frequency"] + shift}
        gpufp.extract("a.cs16", name, features="moments", cut="fixed", labels=[name], **options)
    with pytest.raises(FileError, match="their carrier offsets differ"):
        gpufp.train(["a", "b"], "site.gpufp")


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_rows_and_the_report_have_real_times(band, output):
    from gpufp.report.tables import write_identify_report

    began, samples = datetime(2026, 3, 1, 23, 59, 59, tzinfo=UTC), gpufp.open_capture("a.cs16")[:]
    for day in range(2):
        start = {"sample_start": 0, "datetime": f"{began + timedelta(day):%Y-%m-%dT%H:%M:%SZ}"}
        save_sigmf(f"in/{day}", samples, captures=[start])
    rows = verdicts(band, output, inputs="in").to_pylist()
    for row in rows:
        expected = began + timedelta(int(row["file"][3]), row["start"] / band.options["sample_rate"])
        assert abs(row["datetime"] - expected) <= timedelta(microseconds=1)
    Path("in/0.sigmf-data").unlink()
    write_identify_report(Path("a.html"), Path(output), band.model, False)
    page, times = Page("a.html"), [row["datetime"] for row in rows if row["emitter"] == "emitter-01"]
    assert f"{min(times):%Y-%m-%d %H:%M:%S} to {max(times):%Y-%m-%d %H:%M:%S}" in " ".join(page.text.split())
    assert {"Newcomers", "Carrier over time", "On the air"} <= set(page.within("h2"))


def test_a_small_job_loads_no_library_that_it_does_not_use(band):
    code = "import sys, gpufp.cli\ntry: gpufp.cli.main(sys.argv[1:])\nfinally: print(*sys.modules)"
    command = [sys.executable, "-c", code, "identify", band.model, "a.cs16", "-o", "out.csv", *band.flags]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "gpufp.jobs.judge" in loaded and not {"sklearn", "xgboost", "matplotlib", "pandas", "h5py"} & set(loaded)
