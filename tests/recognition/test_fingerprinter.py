import copy
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpufp.device import on_gpu, select_backend, to_host
from gpufp.errors import DeviceError, GpufpWarning, UsageError
from gpufp.features.extractor import FeatureExtractor
from gpufp.features.reference import Reference
from gpufp.features.spectral import Profiles
from gpufp.features.transient_method import TransientClassifier
from gpufp.recognition.fingerprinter import Fingerprinter, load
from gpufp.simulate import Channel, labelled_bursts, make_emitters, study_qpsk
from tests.recognition.conftest import CHANNEL
from tests.recognition.signals import noise


def quick(features="reference,constellation", **options):
    return Fingerprinter(features, device="cpu", **options)


def test_it_names_new_recordings_and_calls_strangers_unknown(model, testing):
    verdicts = model.identify(testing.x)
    assert verdicts.nearest.tolist() == testing.labels.tolist() == model.predict(testing.x).tolist()
    assert np.mean(verdicts.emitter == "unknown") < 0.1
    np.testing.assert_allclose(verdicts.confidence, model.predict_proba(testing.x).max(axis=1))
    strangers = labelled_bursts(make_emitters(14)[4:], bursts=5, channel=CHANNEL).x
    assert np.mean(model.identify(strangers).emitter == "unknown") >= 0.8
    assert (model.novelty(noise((20, 1024), np.random.default_rng(0))) > 1).all()
    assert "unknown" not in copy.copy(model).set_params(threshold=np.inf).identify(strangers).emitter


def test_twenty_moving_emitters_are_known_without_their_carrier():
    options = {"channel": Channel(snr_db=20, multipath=0.2, doppler=1), "waveform": "qpsk", "samples_per_symbol": 8}
    moving = quick("constellation,moments", ignore=("carrier",))
    moving.fit(*labelled_bursts(20, bursts=4, recordings=4, **options))
    assert moving.score(*labelled_bursts(20, bursts=1, recordings=5, seed=1, **options)[:2]) > 0.7


def test_the_study_pair_of_real_signals_below_the_noise():
    default = Fingerprinter(device="cpu").fit(*study_qpsk(150, snr_db=-3)[:2])
    assert default.score(*study_qpsk(150, snr_db=-3, seed=1)[:2]) > 0.98
    pytest.importorskip("xgboost")
    published = quick("published").fit(*study_qpsk(100, snr_db=5)[:2])
    assert published.score(*study_qpsk(50, snr_db=5, seed=1)[:2]) > 0.85
    assert published.summary()["xgboost"]["rounds"] > 3


def test_real_signals_in_heavily_impulsive_noise():
    default = Fingerprinter(device="cpu").fit(*study_qpsk(150, snr_db=-1, alpha=1.1)[:2])
    assert default.score(*study_qpsk(150, snr_db=-1, alpha=1.1, seed=1)[:2]) > 0.87


def test_the_published_pair_learns_from_a_handful():
    pytest.importorskip("xgboost")
    x, labels, _ = study_qpsk(6, snr_db=30)
    assert quick("published").fit(x, labels).score(x, labels) > 0.9


def test_the_transient_method_is_the_studys_classifier():
    options = {"waveform": "transient", "channel": Channel(snr_db=8)}
    (x, labels, _), new = labelled_bursts(6, bursts=10, **options), labelled_bursts(6, bursts=10, seed=1, **options).x
    transient = Fingerprinter(method="transient", device="cpu").fit(x, labels)
    assert transient.predict(new).tolist() == TransientClassifier(device="cpu").fit(x, labels).predict(new).tolist()
    no_edge = transient.identify(np.exp(0.1j * np.arange(1024))[None])
    assert no_edge.emitter[0] == "unknown" and no_edge.confidence[0] == pytest.approx(1 / 6)


def test_an_unusable_row_gets_its_status_and_spoils_no_other(model, testing):
    good = testing.x[:3]
    mixed = [good[0], 0 * good[0], good[1], np.r_[good[0][1:], np.nan], good[0][:15], good[2]]
    verdicts = model.identify(mixed)
    assert verdicts.status.tolist() == ["ok", "silent", "ok", "non-finite", "short", "ok"]
    assert verdicts.emitter[[1, 3, 4]].tolist() == verdicts.nearest[[1, 3, 4]].tolist() == [None] * 3
    assert np.isnan(verdicts.confidence[[1, 3, 4]]).all() and np.isnan(model.novelty(mixed)[[1, 3, 4]]).all()
    np.testing.assert_allclose(verdicts.novelty[[0, 2, 5]], model.novelty(good), rtol=1e-3)
    with pytest.warns(GpufpWarning, match="3 of 6 bursts"):
        assert model.predict(mixed).tolist() == verdicts.nearest.tolist()
    assert len(model.identify(good[:0])) == 0 and model.predict_proba(good[:0]).shape == (0, 4)


def test_batches_threads_gain_and_extra_samples_change_nothing(model, testing):
    whole = model.novelty(testing.x)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.identify, np.array_split(testing.x, 19)))
    np.testing.assert_allclose(np.concatenate([part.novelty for part in parts]), whole, rtol=2e-3)
    longer = 1e20 * np.tile(testing.x, 2).astype(complex)
    np.testing.assert_allclose(model.novelty(longer), whole, rtol=2e-3)


def test_the_gpu_path_trains_and_predicts_as_the_cpu_does(cuda, training, testing):
    backend = select_backend(cuda)
    expected = quick().fit(*training)
    found = quick().set_params(device=cuda).fit(backend.asarray(training.x), *training[1:])
    novelty = found.novelty(backend.asarray(testing.x))
    assert on_gpu(novelty) and on_gpu(found.predict_proba(backend.asarray(testing.x)))
    np.testing.assert_allclose(to_host(novelty), expected.novelty(testing.x), rtol=0.02)
    assert found.identify([*testing.x, testing.x[0, :3]]).nearest.tolist() == [*testing.labels, None]


def test_any_features_go_through_xgboost_on_the_device(device, training, testing, tmp_path):
    pytest.importorskip("xgboost")
    quick("carrier,constellation", classifier="xgboost").set_params(device=device).fit(*training).save(tmp_path / "m")
    model = load(tmp_path / "m", device=device)
    trees = model.summary()["xgboost"]
    assert trees["rounds"] > 3 and trees["device"].startswith("cuda") == select_backend(device).has_kernels
    assert np.mean(model.identify(testing.x).emitter == testing.labels) > 0.9


def test_only_a_classifier_that_needs_xgboost_misses_it(training, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert quick("entropies").fit(*study_qpsk(60, snr_db=-3)[:2]).summary()["xgboost"] is None
    monkeypatch.delattr(Reference, "fit")
    with pytest.raises(DeviceError, match="pip install xgboost"):
        quick(classifier="xgboost").fit(*training)


def test_wrong_labels_are_reported_by_their_rows(training):
    labels = training.labels.copy()
    labels[[5, 70]] = labels[[70, 5]]
    model = quick("auto").fit(training.x, labels=labels, groups=training.groups)
    assert model.mislabelled_.tolist() == [5, 70]
    assert "1 of emitter-01 like emitter-03" in model.summary()["findings"][-1]


def test_the_transient_method_on_the_gpu_path(cuda):
    x, labels, _ = labelled_bursts(3, bursts=5, samples=512, waveform="transient")
    on_cpu, on_cuda = (Fingerprinter(method="transient", device=each).fit(x, labels) for each in ("cpu", cuda))
    np.testing.assert_allclose(on_cuda.predict_proba(x), on_cpu.predict_proba(x), atol=1e-3)


def test_unequal_lengths_unusable_rows_and_any_labels_train(training, testing):
    bursts = [burst[: 900 + 31 * (index % 5)] for index, burst in enumerate(training.x)] + [np.zeros(99, complex)]
    labels = np.r_[np.unique(training.labels, return_inverse=True)[1] * -7, 0].astype(np.int16)
    with pytest.warns(GpufpWarning, match=r"1 of 97 bursts .* left out"):
        predicted = quick().fit(bursts, labels).predict(testing.x)
    assert predicted.dtype == np.int16 and predicted.tolist() == np.repeat([0, -7, -14, -21], 12).tolist()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("samples", [16, 40, 1024])
def test_two_bursts_of_each_are_enough(samples):
    x = np.exp(2j * np.pi * np.array([0.1, 0.1, -0.2, -0.2])[:, None] * np.arange(samples))
    x += 0.05 * noise(x.shape, np.random.default_rng(0))
    assert Fingerprinter(device="cpu").fit(x, list("aabb")).predict(x).tolist() == list("aabb")


def test_families_without_weight_are_not_computed(training, testing, monkeypatch):
    model = quick("reference,profiles").fit(*training)
    assert not next(family for family in model.summary()["families"] if family["name"] == "profiles")["used"]
    monkeypatch.delattr(Profiles, "compute")
    assert quick("auto").fit(*training).score(testing.x, testing.labels) == 1
    assert model.score(testing.x, testing.labels) == 1


def test_the_summary_is_plain_data(model):
    summary = json.loads(json.dumps(model.summary()))
    assert summary["emitters"][0] == {"name": "emitter-01", "bursts": 24}
    assert summary["validation"]["leaky"] is False and summary["xgboost"] is None
    assert sum(summary["importances"].values()) == pytest.approx(1)
    assert sum(family["share"] for family in summary["families"]) == pytest.approx(1)
    assert all(family["used"] != bool(family["reason"]) for family in summary["families"])


def test_the_map_parts_the_emitters(model, testing):
    places = model.coordinates(testing.x).reshape(4, 12, 2)
    assert places.mean(axis=1).std(axis=0).min() > 2 * places.std(axis=1).mean()


def test_max_bursts_limits_each_emitter(training):
    assert quick(max_bursts=5).fit(*training).summary()["bursts"] == 20


def test_emitters_are_added_without_the_old_bursts(model):
    everyone = make_emitters(7)
    new = labelled_bursts(everyone[4:], bursts=8, recordings=3, channel=CHANNEL, seed=2)
    grown = copy.copy(model).add_emitter(new.x[:24], "a-first", new.groups[:24])
    grown.add_emitter(new.x[24:], new.labels[24:], new.groups[24:])
    x, labels, _ = labelled_bursts(everyone, bursts=2, recordings=3, channel=CHANNEL, seed=3)
    assert grown.score(x, np.where(labels == "emitter-05", "a-first", labels)) == 1
    assert grown.add_emitter(x[:3], "emitter-01").counts_.tolist() == [24, 27, 24, 24, 24, 24, 24]
    with pytest.raises(UsageError, match="lone has 1"):
        grown.add_emitter(x[:1], "lone")
    with pytest.raises(UsageError, match="same kind"):
        grown.add_emitter(x[:3], 5)
    assert len(grown.classes_) == 7 and len(model.classes_) == 4


def test_a_saved_table_trains_the_same_model(training, testing):
    extractor = FeatureExtractor("moments,entropies", device="cpu")
    values, names = extractor.fit_transform(training.x), extractor.get_feature_names_out()
    from_table = quick("auto").fit_features(values[:, ::-1], names[::-1], *training[1:])
    from_bursts = quick("entropies,moments").fit(*training)
    np.testing.assert_allclose(from_table.novelty(testing.x), from_bursts.novelty(testing.x), rtol=1e-5)
    with pytest.raises(UsageError, match=r"column carrier_offset .* Train on the captures"):
        quick("auto").fit_features(values, ["carrier_offset", *names[1:]], training.labels)
    with pytest.raises(UsageError, match="lacks 1 columns"):
        quick("auto").fit_features(values[:, 1:], names[1:], training.labels)
    with pytest.raises(UsageError, match="not made with the carrier ignored"):
        quick("auto", ignore="carrier").fit_features(values, names, training.labels)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("aaaaaa", "one class, a, with 6 bursts"),
        ("aaabbc", "1 of 3 have fewer: c has 1, b has 2, a has 3"),
        ("aabb", "6 bursts but 4 labels"),
        (["a", "a", "b", "b", None, None], "missing"),
        ([1, 1, 2, 2, np.nan, np.nan], "missing"),
        ([0.5, 0.5, 0.5, 1, 1, 1], "text or integers"),
        (["a"] * 3 + ["unknown"] * 3, "cannot be a label"),
    ],
)
def test_bad_labels_get_a_clear_error(training, labels, message):
    with pytest.raises(UsageError, match=message):
        quick().fit(training.x[:6], list(labels))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "wavelets"}, "choose one of"),
        ({"method": "magic"}, "choose one of auto, transient"),
        ({"classifier": "svm"}, "choose one of auto, xgboost"),
        ({"method": "transient"}, "has its own features"),
        ({"ignore": ("doppler",)}, "choose one of carrier"),
        ({"equalise": "yes"}, "True or False"),
        ({"threshold": float("nan")}, "above 0"),
        ({"max_bursts": 1}, "whole number from 2"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_options_get_the_remedy(training, options, message):
    with pytest.raises(UsageError, match=message):
        quick(**options).fit(*training)


def test_bad_bursts_get_the_remedy(model, training):
    with pytest.raises(UsageError, match="trained on complex samples and these are real"):
        model.predict(training.x.real)
    with pytest.raises(UsageError, match=r"one burst is x\[None\]"):
        model.predict(training.x[0])
    with pytest.raises(UsageError, match=r"b has 0.*2 more are silent"):
        quick("moments").fit(training.x[:4] * np.array([[1], [1], [0], [0]]), list("aabb"))
    with pytest.raises(UsageError, match=r"no feature family applies.*no waveform in common"):
        quick("reference").fit(noise((20, 256), np.random.default_rng(0)), np.arange(20) % 2)
