"""The public function: what it takes, its units and its table."""

import json

import numpy as np
import pytest

from gpufp.bursts import find_bursts
from gpufp.captures import open_capture
from gpufp.errors import UsageError
from tests.bursts.scenes import Planted, gaussian, plant, train


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    bursts = [Planted(20_000, 5000, 0.1, 0.1, 40, "msk"), Planted(55_000, 10_000, -0.2, 0.1, 40, "msk")]
    return plant(gaussian(rng, 120_000), bursts, rng)


def test_the_table_is_rows_and_columns_in_seconds_and_hertz(samples):
    found = find_bursts(samples, sample_rate=2e6, center_frequency=868e6, device="cpu")
    assert [(burst.start, burst.length, burst.time) for burst in found] == [
        (20_000, 5000, 0.01),
        (55_000, 10_000, 0.0275),
    ]
    assert found.frequency == pytest.approx([868.2e6, 867.6e6], abs=6e3)
    assert found[-1] == list(found)[1] == found[found.duration > 0.004][0]
    assert found["snr_db"] is found.snr_db is found.columns["snr_db"]
    assert "2 bursts" in repr(found)


def test_without_a_rate_the_units_are_samples(samples):
    found = find_bursts(samples.tolist(), device="cpu")
    assert found.time.tolist() == [20_000, 55_000]
    assert found.frequency == pytest.approx([0.1, -0.2], abs=0.003)


def test_takes_a_device_array(samples, backend, device):
    assert find_bursts(backend.asarray(samples), device=device).start.tolist() == [20_000, 55_000]


def test_no_burst_spans_a_retune(samples, tmp_path):
    samples.tofile(tmp_path / "hop.sigmf-data")
    captures = [
        {"core:sample_start": 0, "core:frequency": 100e6},
        {"core:sample_start": 60_000, "core:frequency": 200e6},
    ]
    header = {"core:datatype": "cf32_le", "core:sample_rate": 1e6, "core:version": "1.0.0"}
    (tmp_path / "hop.sigmf-meta").write_text(json.dumps({"global": header, "captures": captures}))
    found = find_bursts(open_capture(tmp_path / "hop.sigmf-meta"), device="cpu")
    assert found.start.tolist() == [20_000, 55_000, 60_000]
    assert found.length.tolist() == [5000, 5000, 5000]
    assert found.frequency == pytest.approx([100.1e6, 99.8e6, 199.8e6], abs=3e3)


def test_threads_change_nothing(monkeypatch):
    samples, bursts = train(np.random.default_rng(0), 50, 3000, 0.1, 15, pause=130_000)
    tables = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        tables.append(list(find_bursts(samples, device="cpu")))
    assert tables[0] == tables[1]
    assert len(tables[0]) == len(bursts)


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        ("capture.cf32", {}, "open_capture"),
        (3, {}, "vector"),
        (np.zeros((4, 1000)), {}, "vector"),
        ([[0.0] * 2] * 1000, {}, "2 axes"),
        (["a"] * 1000, {}, "numbers"),
        (np.zeros(9), {"sample_rate": -1}, "sample_rate"),
        (np.zeros(9), {"center_frequency": 1e9}, "needs sample_rate"),
        (np.zeros(9), {"bins": 300}, "power of two"),
        (np.zeros(9), {"gap": -1}, "gap"),
        (np.zeros(9), {"longest": 1 << 40}, "longest"),
        (np.zeros(9), {"min_snr_db": "high"}, "decibels"),
    ],
)
def test_bad_input_names_its_cause(x, options, cause):
    with pytest.raises(UsageError, match=cause):
        find_bursts(x, device="cpu", **options)
