import numpy as np
import pytest

import gpufp
from gpufp.device import on_gpu, select_backend
from gpufp.transforms.steady_state import PROFILE_NAMES, Analysis, Settings
from tests.support import definitions
from tests.support.compare import keyed_signals

SMALL = {"times": 16, "bins": 16, "nfft": 16}


@pytest.fixture(scope="module")
def cases():
    """Signals at awkward lengths, with their entropies by the definitions."""
    lengths = [(1024, 4), (16, 1), (17, 1), (100, 1), (127, 1), (129, 1), (333, 1), (1025, 1), (5003, 1)]
    batches = [keyed_signals(count, n, is_complex, n) for n, count in lengths for is_complex in (True, False)]
    return [(x, np.array([definitions.entropies(row) for row in x])) for x in batches]


def test_entropies_match_the_definitions(device, cases):
    errors = np.concatenate([np.abs(gpufp.entropies(x, device=device) - expected) for x, expected in cases])
    assert (np.median(errors, axis=0) < 1e-4).all()
    assert errors.max() < 2e-2


def test_library_engine_matches_the_definitions(device, backend, cases):
    if backend.has_kernels:
        pytest.importorskip("cuml")
    x, expected = cases[0]
    assert np.abs(gpufp.entropies(x, engine="library", device=device) - expected).max() < 2e-2


@pytest.mark.parametrize(("times", "bins", "clusters"), [(40, 33, 3), (130, 140, 2)])
def test_other_settings_match_the_definitions(device, times, bins, clusters):
    (x,) = keyed_signals(1, 500)
    unit = definitions.normalise(x)
    clean = definitions.kmeans_denoise(definitions.default_spwvd(unit, times, bins), clusters)
    matrix = definitions.bispectrum(unit, 0.7, 16, "power", 1)
    expected = [
        definitions.singular_value_entropy(clean),
        definitions.diagonal_slice_entropy(matrix),
        definitions.marginal_entropy(clean),
    ]
    options = {"order": 0.7, "nfft": 16, "estimator": "power", "smoothing": 1}
    found = gpufp.entropies(x, times=times, bins=bins, clusters=np.int64(clusters), device=device, **options)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def pooled(vector, cells):
    return np.repeat(vector / vector.sum(), cells).reshape(cells, -1).sum(1) / cells


@pytest.mark.parametrize(
    ("length", "times", "bins", "nfft"), [(1024, 128, 128, 128), (20, 5, 7, 16), (700, 40, 33, 300)]
)
def test_profiles_are_the_pooled_vectors(backend, length, times, bins, nfft):
    unit = definitions.normalise(keyed_signals(1, length)[0])
    clean = definitions.kmeans_denoise(definitions.default_spwvd(unit, times, bins))
    values = np.linalg.svd(clean, compute_uv=False)
    sizes = np.fft.fftshift(np.abs(definitions.bispectrum(unit, nfft=nfft)))
    expected = [
        np.pad(values / values.sum(), (0, 16))[:16],
        pooled(np.abs(clean).sum(1), 16),
        pooled(np.abs(clean).sum(0), 32),
        pooled(sizes.diagonal(), 32),
        pooled(sizes.sum(1), 32),
    ]
    analysis = Analysis(backend.asarray(unit[None], np.complex64), Settings(times=times, bins=bins, nfft=nfft), backend)
    found = backend.to_host(analysis.profiles())
    assert found.shape == (1, len(PROFILE_NAMES))
    np.testing.assert_allclose(found[0], np.concatenate(expected), atol=1e-5)


def test_unusable_rows_are_nan_and_spoil_no_other(device):
    x = keyed_signals(5, 200)
    clean = gpufp.entropies(x, device=device, **SMALL)
    x[0], x[2, 7], x[3, -1] = 0, np.nan, -np.inf
    found = gpufp.entropies(x, device=device, **SMALL)
    assert np.isnan(found[[0, 2, 3]]).all()
    assert np.isfinite(clean).all() and np.array_equal(found[[1, 4]], clean[[1, 4]])


@pytest.mark.parametrize("shape", [(15,), (2, 15), (2, 0), (0, 64)])
def test_short_segments_are_nan(device, shape):
    found = gpufp.entropies(np.ones(shape), device=device)
    assert found.shape == (*shape[:-1], 3) and np.isnan(found).all()


@pytest.mark.parametrize(
    ("dtype", "gain"),
    [("u1", 1), ("i2", 128), (">i4", 2**23), ("f2", 64), ("f4", 1e20), ("f4", 1e-25), ("f4", 1e36), ("f8", 1e-300)],
)
def test_any_type_and_gain_gives_the_same_entropies(device, dtype, gain):
    x = np.round(keyed_signals(2, 200, False).astype(float) * 20 + 128)
    found = gpufp.entropies((x * gain).astype(dtype), device=device, **SMALL)
    np.testing.assert_allclose(found, gpufp.entropies(x, device="cpu", **SMALL), atol=1e-4, equal_nan=False)


def test_a_constant_has_no_bispectrum(device):
    found = gpufp.entropies(np.ones(256, complex), device=device)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, definitions.entropies(np.ones(256, complex)), atol=2e-2)


def test_input_is_left_as_it_was(backend, device):
    x = keyed_signals(2, 200)
    given = backend.asarray(x.copy())
    gpufp.entropies(given, device=device, **SMALL)
    assert np.array_equal(backend.to_host(given), x)


@pytest.mark.parametrize("function", [gpufp.entropies, gpufp.spwvd, gpufp.bispectrum, gpufp.denoise])
@pytest.mark.parametrize("computed_on", ["cuda", "cpu"])
def test_arrays_come_back_where_they_were(cuda, function, computed_on):
    x = keyed_signals(2, 128, False)
    found = function(select_backend(cuda).asarray(x), device=computed_on)
    expected = function(x, device=cuda)
    assert on_gpu(found) and isinstance(expected, np.ndarray)
    np.testing.assert_allclose(found.get(), expected, atol=1e-4)


@pytest.mark.gpu
def test_a_pytorch_tensor_stays_on_the_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    x = keyed_signals(2, 1024)
    found = torch.from_dlpack(gpufp.entropies(torch.tensor(x, device="cuda")))
    assert found.is_cuda
    np.testing.assert_allclose(found.cpu().numpy(), gpufp.entropies(x, device="cpu"), atol=2e-2)
