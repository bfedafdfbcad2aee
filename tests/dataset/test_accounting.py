"""Every input ends in rows or in a stated reason, and every option is applied or refused."""

import shutil
import tempfile
import warnings
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpufp
from gpufp.dataset import Options
from gpufp.dataset.recordings import without_token_recordings
from gpufp.errors import GpufpError, GpufpNotice, UsageError
from tests.bulk.making import SMALL, noise, save, save_sigmf
from tests.dataset.signals import packet, traffic

pytestmark = pytest.mark.filterwarnings("ignore::gpufp.GpufpWarning")

WRITERS = {
    "bursts": lambda stem, seed: save(f"{stem}.cf32", traffic(2, seed=seed)[0]),
    "short burst": lambda stem, seed: save(f"{stem}.cf32", packet(700) + noise(700, seed, 0.01)),
    "long burst": lambda stem, seed: save(f"{stem}.cf32", packet(7000) + noise(7000, seed, 0.01)),
    "tiny": lambda stem, seed: save(f"{stem}.cf32", noise(5, seed)),
    "noise": lambda stem, seed: save(f"{stem}.cf32", noise(20_000, seed)),
    "zeros": lambda stem, seed: save(f"{stem}.cf32", np.zeros(9000, "c8")),
    "empty": lambda stem, seed: save(f"{stem}.cf32", np.zeros(0, "c8")),
    "damaged": lambda stem, seed: save(f"{stem}.wav", np.arange(999, dtype="u1")),
    "real": lambda stem, seed: save(f"{stem}.rf32", traffic(2, carrier=0.2, seed=seed)[0].real.copy()),
    "another rate": lambda stem, seed: save(f"{stem}_433M_2Msps.cf32", traffic(2, seed=seed)[0]),
    "noted": lambda stem, seed: save_sigmf(stem, traffic(2, seed=seed)[0], [{"sample_start": 0, "comment": "x"}]),
}


@given(st.lists(st.sampled_from(sorted(WRITERS)), min_size=1, max_size=5), st.sampled_from(["auto", "bursts", "fixed"]))
def test_any_mix_of_inputs_is_accounted_for(sorts, cut):
    with tempfile.TemporaryDirectory() as folder:
        sorts = ["bursts", *sorts]
        names = {WRITERS[sort](f"{folder}/in/radio/{place}", place) for place, sort in enumerate(sorts)}
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            bursts = gpufp.read_bursts(f"{folder}/in", cut=cut, device="cpu")
        told = " ".join(str(warning.message) for warning in said)
        explained = bursts.left_out.keys() | {failure.file for failure in bursts.failures}
        assert set(bursts.files) == names - explained and all(name in told for name in explained)

        summary = gpufp.extract(f"{folder}/in", f"{folder}/out", cut=cut, device="cpu", **SMALL)
        with_rows = set(pq.read_table(f"{folder}/out")["file"].to_pylist())
        assert with_rows == names - {*summary.empty, *(failure.file for failure in summary.failures)}


CHANGES = {
    "dtype": "cs16",
    "sample_rate": 2e6,
    "center_frequency": 4.0001e8,
    "channel": 1,
    "variable": "x",
    "swap_iq": True,
    "layout": "iq,samples",
    "labels": ["one", "two"],
    "ppm": 20.0,
    "cut": "fixed",
    "segment": 200,
    "decimate": 2,
    "gap": 20_000,
    "longest": 1 << 14,
    "min_snr_db": 45.0,
    "detection_bins": 64,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for seed, name in enumerate(["in/a", "in/b", "new/c", "new/d"]):
        x = traffic(4, length=17_000, every=30_000, symbol=32, carrier=1e-3 * seed, seed=seed)[0]
        save(folder / name / "x_400M_1Msps.cf32", x + noise(len(x), seed, 0.02))
    return folder, gpufp.train(folder / "in", features="moments", device="cpu").model, {}


def outcome(job, folder, model, **options):
    if job == "extract":
        gpufp.extract(sorted((folder / "new").iterdir()), "out", overwrite=True, device="cpu", **SMALL, **options)
        return pq.read_table("out").to_pydict()
    inputs = sorted((folder / "new").iterdir())
    bursts = gpufp.read_bursts(inputs, like=model if job == "with a model" else None, device="cpu", **options)
    known = [np.asarray(column).tolist() for column in vars(bursts.reception).values()]
    return (
        [row.tobytes() for row in bursts.x],
        bursts.labels.tolist(),
        bursts.spans.hertz(),
        bursts.spans.length.tolist(),
        known,
    )


@pytest.mark.parametrize("job", ["extract", "training", "with a model"])
@pytest.mark.parametrize("name", [field.name for field in fields(Options)])
def test_no_option_is_ignored(site, job, name):
    folder, model, usual = site
    if job not in usual:
        usual[job] = outcome(job, folder, model)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            changed = outcome(job, folder, model, **{name: CHANGES[name]})
        except GpufpError:
            return
    is_same = repr(changed) == repr(usual[job])
    assert not is_same or any(f"--{name} is for" in str(warning.message) for warning in said)


def test_adding_to_a_model_takes_the_detectors_options(site):
    folder, model, _ = site
    with pytest.raises(UsageError, match="no burst"):
        gpufp.train(folder / "new", add_to=model, min_snr_db=80)
    assert gpufp.train(folder / "new", add_to=model).model.classes_.tolist() == list("abcd")
    assert model.classes_.tolist() == list("ab")


@pytest.mark.parametrize(("options", "words"), [({"featuers": "x"}, "no option 'featuers'"), ({"gap": 5}, "gap")])
def test_a_table_takes_no_option_that_it_cannot_honour(site, options, words):
    gpufp.extract(site[0] / "in", "table", device="cpu", **SMALL)
    with pytest.raises(GpufpError, match=words):
        gpufp.train("table", "model.gpufp", **options)


@pytest.mark.parametrize("sort", ["noise", "damaged", "empty"])
def test_training_that_loses_an_emitter_is_an_error(sort):
    for seed, (name, its_sort) in enumerate({"a": "bursts", "b": "bursts", "c": sort}.items()):
        WRITERS[its_sort](f"in/{name}/x", seed)
    with pytest.raises(UsageError, match=r"no burst of c is left.*in/c/x"):
        gpufp.train("in", "model.gpufp")
    assert not Path("model.gpufp").exists()


@pytest.mark.parametrize(
    "copy", [shutil.copy, lambda a, b: Path(b).symlink_to(Path(a).absolute()), lambda a, b: Path(b).hardlink_to(a)]
)
def test_a_copy_or_link_is_the_same_recording(copy):
    for seed, name in enumerate("ab"):
        copy(WRITERS["bursts"](f"in/{name}/monday", seed), f"in/{name}/tuesday.cf32")
    with pytest.warns(GpufpNotice, match="tuesday.*copies"):
        bursts = gpufp.read_bursts("in", device="cpu")
    assert bursts.groups.tolist() == ["in/a/monday.cf32"] * 2 + ["in/b/monday.cf32"] * 2


def test_one_mislabelled_burst_is_no_second_recording():
    labels, groups = np.array(list("a" * 21 + "b" * 20)), np.array(list("x" * 20 + "y" * 11 + "z" * 10))
    assert "".join(without_token_recordings(labels, groups)) == "x" * 21 + "y" * 10 + "z" * 10


def test_a_model_with_no_rate_says_what_that_means():
    for seed, name in enumerate("ab"):
        save(f"in/{name}/x.cf32", traffic(4, carrier=1e-3 * seed, seed=seed)[0])
    gpufp.train("in", "model.gpufp", features="moments", device="cpu")
    with pytest.warns(GpufpNotice, match="no sample rate.*2,000,000 S/s"):
        gpufp.identify("model.gpufp", "in/a", "out.csv", sample_rate=2e6, device="cpu")


def test_the_detectors_options_are_said_not_to_apply_to_cut_bursts():
    with pytest.warns(GpufpNotice, match="detector's options do not apply"):
        gpufp.read_bursts(WRITERS["short burst"]("a", 0), labelled=False, min_snr_db=50)


def test_ppm_needs_a_centre_frequency():
    with pytest.raises(UsageError, match="--center-frequency"):
        gpufp.extract(WRITERS["bursts"]("a", 0), "out", ppm=1)
