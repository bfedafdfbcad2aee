"""Models, captures and arrays serve wherever a path does."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import gpufp
from gpufp.errors import GpufpError
from tests.bulk.making import save
from tests.dataset.signals import traffic

TUNING = {"sample_rate": 1e6, "center_frequency": 4e8}
CARRIERS = {"a": -2e-3, "b": 2e-3}


def heard(name, seed, count=6):
    return traffic(count, length=1200, every=6000, carrier=CARRIERS[name], seed=seed)[0]


@pytest.fixture(scope="module")
def model():
    recordings = [heard(name, seed) for seed, name in enumerate("aabb")]
    return gpufp.train(recordings, labels=list("aabb"), device="cpu", **TUNING).model


@pytest.mark.parametrize("form", ["path", "capture", "array"])
def test_every_job_takes_each_form(model, form):
    x = np.r_[heard("b", 8), heard("a", 9)]
    name = save("x_400M_1Msps.cf32", x)
    given, options = {"path": (name, {}), "capture": (gpufp.open_capture(name), {}), "array": (x, TUNING)}[form]
    options |= {"device": "cpu"}
    gpufp.identify(model, given, "verdicts", **options)
    assert "".join(pq.read_table("verdicts")["nearest"].to_pylist()) == "b" * 6 + "a" * 6
    assert gpufp.extract(given, "features", features="moments", **options).rows == 12
    assert gpufp.cluster_files(given, "clusters", emitters=2, **options).rows == 12
    assert gpufp.evaluate_files(given, labels=["a"], model=model, **options).evaluation.accuracy == 0.5
    figure = gpufp.plot.spectrogram(given, model=model, **options)
    assert len(figure.axes[0].collections[0].get_paths()) == 12


def test_a_matrix_takes_a_label_for_each_row():
    x, labels, _ = gpufp.simulate.labelled_bursts(2, bursts=4)
    bursts = gpufp.read_bursts(x, labels=labels, device="cpu")
    assert np.array_equal(bursts.x, x) and bursts.labels.tolist() == labels.tolist()
    with pytest.raises(GpufpError, match="3 labels; give one for each"):
        gpufp.read_bursts(x, labels=labels[:3])


def test_an_open_capture_refuses_options_of_reading():
    with pytest.raises(GpufpError, match="already open, so sample_rate"):
        gpufp.read_bursts(gpufp.open_capture(save("a.cf32", heard("a", 0))), sample_rate=1e6)


def test_a_figure_shows_in_a_notebook():
    assert gpufp.plot.picture(heard("a", 0), kind="spwvd", device="cpu").figure._repr_png_().startswith(b"\x89PNG")
