import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpufp
from gpufp.errors import UsageError
from gpufp.transforms.denoise import denoised
from tests.support import definitions
from tests.support.compare import relative_error


def heavy_tailed(shape, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) ** 3).astype(np.float32)


def assert_denoised(found, maps, clusters):
    """Rounding may flip a cell that lies on the cut, and no more."""
    expected = np.array([definitions.kmeans_denoise(one.astype(float), clusters) for one in maps])
    assert found.shape == expected.shape
    assert (found != expected).mean() < 2e-4


@pytest.mark.parametrize(
    ("shape", "clusters"),
    [((128, 128), 2), ((128, 128), 3), ((5, 7), 2), ((33, 70), 5), ((130, 140), 2), ((130, 140), 4), ((5, 7), 50)],
)
def test_matches_the_definition(device, shape, clusters):
    maps = heavy_tailed((3, *shape))
    assert_denoised(gpufp.denoise(maps, clusters, device=device), maps, clusters)


@given(st.integers(0, 1000), st.sampled_from([(1, 1), (5, 7), (33, 70)]), st.sampled_from([2, 5]))
def test_any_map_matches_the_definition(device, seed, shape, clusters):
    maps = heavy_tailed((2, *shape), seed)
    assert_denoised(gpufp.denoise(maps, clusters, device=device), maps, clusters)


@pytest.mark.parametrize("clusters", [2, 3])
def test_library_engine_matches_the_definition(device, backend, clusters):
    if backend.has_kernels:
        pytest.importorskip("cuml")
    maps = np.random.default_rng(1).standard_normal((2, 40, 50)).astype(np.float32)
    assert_denoised(gpufp.denoise(maps, clusters, engine="library", device=device), maps, clusters)


@pytest.mark.parametrize("shape", [(33, 70), (130, 140)])
def test_marginals_sum_what_is_kept(backend, shape):
    maps = heavy_tailed((2, *shape))
    found = denoised(backend.asarray(maps), 2, "fused", backend)
    sizes = np.abs([definitions.kmeans_denoise(one) for one in maps.astype(float)])
    assert relative_error(backend.to_host(found.time_marginal), sizes.sum(2)) < 1e-5
    assert relative_error(backend.to_host(found.frequency_marginal), sizes.sum(1)) < 1e-5


@pytest.mark.parametrize("gain", [1e-200, 1e-30, 1e35, 1e200])
def test_any_scale(device, gain):
    maps = heavy_tailed((1, 5, 7)).astype(float) * gain
    assert_denoised(gpufp.denoise(maps, device=device), maps, 2)


def test_flat_and_broken_maps_spoil_no_other(device):
    maps = heavy_tailed((4, 5, 7))
    maps[0], maps[1], maps[2, 1, 1] = 0, 0.1, np.nan
    found = gpufp.denoise(maps, device=device)
    assert (found[:2] == 0).all() and np.isnan(found[2]).all()
    assert_denoised(found[3:], maps[3:], 2)


def test_a_cell_on_the_edge_joins_the_lower_cluster(device):
    assert gpufp.denoise([[0, 1, 2]], device=device).tolist() == [[0, 0, 2]]


def test_one_cluster_removes_nothing(device):
    maps = heavy_tailed((2, 5, 7))
    assert np.array_equal(gpufp.denoise(maps, 1, device=device), maps)


def test_no_maps(device):
    assert gpufp.denoise(np.ones((0, 5, 7)), device=device).shape == (0, 5, 7)


@pytest.mark.parametrize(
    ("maps", "options", "words"),
    [
        (np.ones(9), {}, "time, frequency"),
        (np.ones((3, 3)), {"clusters": 0}, "clusters is 0"),
        (np.ones((3, 3)), {"engine": "fast"}, "fused, library"),
    ],
)
def test_wrong_input_names_the_remedy(maps, options, words):
    with pytest.raises(UsageError, match=words):
        gpufp.denoise(maps, **options)
