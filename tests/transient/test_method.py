import json
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from gpufp.device import on_gpu, select_backend, to_host
from gpufp.errors import UsageError
from gpufp.features.transient_method import TransientClassifier, TransientEnvelopes
from gpufp.simulate import Channel, labelled_bursts, study_transients


def transients(seed=0, bursts=12, **options):
    options = {"channel": Channel(snr_db=35), "waveform": "transient"} | options
    return labelled_bursts(4, bursts=bursts, seed=seed, **options)[:2]


@pytest.fixture(scope="module")
def model():
    return TransientClassifier(device="cpu").fit(*transients())


@pytest.mark.parametrize("form", [{}, {"real": True, "center": 0.125}])
def test_tells_radios_apart(device, form):
    assert TransientClassifier(device=device).fit(*transients(**form)).score(*transients(1, **form)) > 0.95


def test_the_gpu_agrees_with_the_cpu_and_keeps_its_arrays(cuda, model):
    x, labels = transients()
    there = select_backend(cuda).asarray(x)
    scores = TransientClassifier(device=cuda).fit(there, labels).components(there)
    assert on_gpu(scores)
    np.testing.assert_allclose(to_host(scores), model.components(x), atol=2e-3)


def test_unequal_lengths_and_gains_give_the_same_verdicts(device):
    x, labels = transients()
    rng = np.random.default_rng(0)
    ragged = [row[rng.integers(60) : rng.integers(850, 1024)] * 10 ** rng.uniform(-20, 20) for row in x]
    model = TransientClassifier(device=device).fit(ragged, labels)
    assert model.predict(ragged).tolist() == labels.tolist()
    assert model.score(*transients(1)) > 0.95


def test_a_row_does_not_depend_on_the_others(model):
    x, _ = transients(1)
    np.testing.assert_allclose(model.components(x[5:6])[0], model.components([x[0, :900], x[5]])[1], atol=1e-9)


def test_no_edge_at_all_is_an_error():
    x, labels = transients(waveform="qpsk", lead=-2000)
    with pytest.raises(UsageError, match="no turn-on edge"):
        TransientClassifier(device="cpu").fit(x, labels)


def test_unusable_rows_are_named_or_masked(model):
    x, _ = transients(1)
    rows = [x[0], x[1, 400:], x[2, :300], 0 * x[3], np.r_[x[4, :-1], np.nan], x[5, :3], x[6, :0], x[7]]
    with pytest.raises(UsageError, match=r"6 of 8 transients .* \(rows 1, 2, 3, 4, 5, \.\.\.\)"):
        model.predict(rows)
    scores, usable = model.components_with_mask(rows)
    assert np.flatnonzero(usable).tolist() == [0, 7]
    np.testing.assert_allclose(scores[usable], model.components(x[[0, 7]]), atol=1e-9)


def test_digital_silence_before_the_edge_makes_constant_columns():
    x, labels = transients(channel=Channel(snr_db=np.inf))
    for scaling in ("standard", "meanised"):
        model = TransientClassifier(scaling=scaling, before=120, device="cpu").fit(x[::2], labels[::2])
        assert np.isinf(model.pca_.scale_[:20]).all()
        assert model.score(x[1::2], labels[1::2]) == 1


def test_state_is_plain_and_restores(model):
    state = model.state()
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    assert all(array.dtype.kind in "if" for array in arrays.values())
    plain = json.loads(json.dumps({name: value for name, value in state.items() if name not in arrays}))
    restored, (x, _) = clone(model).restore(plain | arrays), transients(1)
    np.testing.assert_array_equal(restored.predict_proba(x), model.predict_proba(x))
    assert restored.predict(x).tolist() == model.predict(x).tolist()


def test_works_with_scikit_learn():
    x, labels = transients()
    assert cross_val_score(TransientClassifier(device="cpu"), x, labels, cv=2).min() > 0.9
    with pytest.raises(NotFittedError):
        TransientClassifier().predict(x)


def test_bad_options_and_empty_input():
    x, _ = transients()
    with pytest.raises(UsageError, match="after is 5000"):
        TransientEnvelopes(after=5000).fit(x)
    with pytest.raises(UsageError, match="no turn-on edge"):
        TransientEnvelopes().fit(x[:0])
    assert TransientEnvelopes(before=10, after=90).fit(x).transform(x[:0]).shape == (0, 100)


def test_fitting_full_length_transients_takes_memory_in_step_with_them(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    x, labels, _ = study_transients(5, snr_db=35)
    tracemalloc.start()
    model = TransientClassifier(device="cpu").fit(x, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * x.nbytes
    assert model.score(*study_transients(2, snr_db=35, seed=1)[:2]) >= 0.9
