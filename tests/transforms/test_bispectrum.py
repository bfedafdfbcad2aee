import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import gpufp
from gpufp.errors import UsageError
from gpufp.transforms.bispectrum import bispectra
from tests.support import definitions
from tests.support.compare import REFERENCE_VALUES, keyed_signals, relative_error


@pytest.mark.parametrize("name", ["complex_reference", "real_reference", "complex_ragged"])
def test_matches_the_toolbox(device, name):
    case = np.load(REFERENCE_VALUES / f"bispecd_{name}.npz")
    found = gpufp.bispectrum(case["x"], order=1, nfft=int(case["nfft"]), device=device)
    assert relative_error(np.fft.fftshift(found), case["bispecd_fftshifted"]) < 1e-5


@pytest.mark.parametrize("estimator", ["direct", "power"])
@pytest.mark.parametrize(
    ("length", "nfft", "smoothing", "is_complex"),
    [
        (1024, 128, 0, True),
        (1001, 128, 2, False),
        (16, 16, 0, True),
        (99, 6, 1, True),
        (40, 6, 6, True),
        (700, 300, 0, False),
        (20_000, 16, 0, True),
    ],
)
def test_matches_the_definition(device, length, nfft, smoothing, is_complex, estimator):
    x = keyed_signals(2, length, is_complex)
    x[0, 3] = 0
    double = x.astype(np.result_type(x, float))
    expected = np.array([definitions.bispectrum(row, 0.5, nfft, estimator, smoothing) for row in double])
    assert relative_error(gpufp.bispectrum(x, 0.5, nfft, estimator, smoothing, device=device), expected) < 1e-5


@example(0, 128, 0.5, 0)
@given(st.integers(0, 500), st.sampled_from([6, 16, 128, 300]), st.floats(0.05, 1), st.sampled_from([0, 1]))
def test_slice_and_row_sums_match_the_whole_matrix(backend, extra, nfft, order, smoothing):
    x = keyed_signals(1, nfft + extra, seed=extra)
    found = bispectra(backend.asarray(x), order, nfft, "direct", smoothing, backend)
    sizes = np.abs(definitions.bispectrum(x[0].astype(complex), order, nfft, smoothing=smoothing))
    assert relative_error(backend.to_host(found.axial)[0], sizes.sum(1)) < 1e-5
    assert np.abs(backend.to_host(found.diagonal)[0] - sizes.diagonal()).max() < 1e-5 * sizes.max()


@pytest.mark.parametrize("gain", [1e-25, 1e20])
def test_any_gain(device, gain):
    (x,) = keyed_signals(1, 64)
    expected = definitions.bispectrum(x.astype(complex) * gain, 1, 16, "power")
    assert relative_error(gpufp.bispectrum(x * np.float32(gain), 1, 16, "power", device=device), expected) < 1e-5


def test_no_segments(device):
    assert gpufp.bispectrum(np.ones((0, 64)), nfft=16, device=device).shape == (0, 16, 16)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"nfft": 512}, "smaller nfft"),
        ({"nfft": 33}, "even"),
        ({"order": 0}, "order is 0"),
        ({"order": float("nan")}, "order is nan"),
        ({"estimator": "indirect"}, "direct, power"),
        ({"smoothing": -1}, "smoothing is -1"),
    ],
)
def test_wrong_options_name_the_remedy(options, words):
    with pytest.raises(UsageError, match=words):
        gpufp.bispectrum(np.ones(256), **options)
