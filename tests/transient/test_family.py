import json

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from gpufp.errors import GpufpWarning
from gpufp.features.extractor import FeatureExtractor
from gpufp.features.transient import Transient
from gpufp.features.transient_method import TransientClassifier
from gpufp.simulate import Channel, Emitter, labelled_bursts, reference_segments, study_transients


def extractor(device="cpu"):
    return FeatureExtractor("transient", device=device)


def transients(emitters=3, **options):
    return labelled_bursts(emitters, waveform="transient", **({"bursts": 4, "channel": Channel(snr_db=70)} | options)).x


@pytest.mark.parametrize("options", [{}, {"samples": 20_011, "real": True, "center": 0.2}])
def test_the_gpu_agrees_with_the_cpu(cuda, options):
    x = transients(**options)
    fitted = extractor(cuda).fit(x)
    found = fitted.transform(x)
    assert found.shape == (12, len(fitted.get_feature_names_out()))
    np.testing.assert_allclose(found, extractor().fit_transform(x), atol=5e-3, equal_nan=False)


@pytest.mark.parametrize("samples", [1024, 30_000])
def test_frequency_follows_the_synthesisers_pull_at_any_carrier(samples):
    radio = Emitter(name="a", pull=0.2, pull_decay=1.5, phase_noise=0, unsteadiness=0)
    fitted = extractor().fit(transients([radio], samples=samples))
    cells = np.char.startswith(fitted.get_feature_names_out().astype(str), "transient_frequency")
    here, there = (fitted.transform(transients([radio], samples=samples, center=c))[:, cells] for c in (0, -0.31))
    np.testing.assert_allclose(here, there, atol=0.1)
    # The window opens about half a symbol after the turn-on, and the first cell's middle is a tenth of one later.
    symbols = sum(fitted.families_[0].window) / (samples / 16)
    assert here[:, 0].mean() / symbols == pytest.approx(0.2 * np.exp(-0.6 / 1.5), rel=0.15)
    assert np.abs(here[:, -1]).max() / symbols < 0.003


def test_makes_under_half_the_errors_of_meanised_pca():
    (x, labels, _), (later, truth, _) = (study_transients(20, samples=8192, snr_db=26, seed=seed) for seed in (0, 1))
    fitted = extractor().fit(x)
    reader = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(fitted.transform(x), labels)
    published = TransientClassifier(2, scaling="meanised", device="cpu").fit(x, labels)
    assert 1 - reader.score(fitted.transform(later), truth) <= (1 - published.score(later, truth)) / 2


def test_steps_aside_without_edges(device):
    x = reference_segments(30)
    with pytest.warns(GpufpWarning, match="0% of the bursts show a turn-on edge"):
        fitted = extractor(device).fit(x)
    assert fitted.transform(x).shape == (30, 0)


def test_steps_aside_on_real_bursts_that_were_cut_after_their_turn_on(data):
    x = np.array([np.fromfile(path, np.complex64) for path in sorted((data / "lora").glob("*/*/*"))[::20]])
    with pytest.warns(GpufpWarning, match="steps aside"):
        extractor().fit(x)


def test_a_row_with_no_edge_is_nan_and_spoils_no_other(device):
    x = transients()
    fitted = extractor(device).fit(x)
    found = fitted.transform([x[0], reference_segments(1)[0], x[1, :20], x[2]])
    assert np.isnan(found[1:3]).all()
    np.testing.assert_allclose(found[[0, 3]], fitted.transform(x)[[0, 2]], atol=1e-4, equal_nan=False)


@pytest.mark.filterwarnings("ignore:.*steps aside")
@pytest.mark.parametrize("x", [transients(), reference_segments(9)])
def test_state_survives_json(x):
    fitted = extractor().fit(x)
    expected, (family,) = fitted.transform(x), fitted.families_
    fitted.families_ = [Transient(family.settings)]
    fitted.families_[0].restore(json.loads(json.dumps(family.state())))
    assert fitted.families_[0].stepped_aside == family.stepped_aside
    np.testing.assert_array_equal(fitted.transform(x), expected)
