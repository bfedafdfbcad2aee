import numpy as np
import pytest

from gpufp.transforms.denoise import denoised
from gpufp.transforms.singular_values import singular_values
from tests.support import definitions


def hard_maps(rows, columns):
    rng = np.random.default_rng(rows)
    full = rng.standard_normal((rows, columns))
    one_cell = np.zeros_like(full)
    one_cell[-1, 0] = 3
    return np.array(
        [
            full,
            full * (rng.random(columns) < 0.3),
            full * (rng.random((rows, 1)) < 0.3),
            np.outer(full[:, 0], full[0]),
            np.ones_like(full),
            full * np.logspace(0, -6, columns),
            np.eye(rows, columns),
            one_cell,
            0 * full,
        ],
        np.float32,
    )


@pytest.mark.parametrize("engine", ["fused", "library"])
@pytest.mark.parametrize("shape", [(128, 128), (40, 33), (9, 128), (1, 7), (150, 16), (130, 140)], ids=str)
def test_matches_lapack_in_double_precision(backend, shape, engine):
    maps = hard_maps(*shape)
    found = backend.to_host(singular_values(denoised(backend.asarray(maps), 1, engine, backend), engine, backend))
    expected = np.linalg.svd(maps.astype(float), compute_uv=False)
    assert (np.abs(found - expected) <= 1e-5 * expected[:, :1]).all()


def test_low_rank_maps_keep_their_entropy(backend):
    maps = hard_maps(128, 128)[3:5]
    found = backend.to_host(singular_values(denoised(backend.asarray(maps), 1, "fused", backend), "fused", backend))
    assert all(definitions.entropy(values / values.sum()) < 1e-3 for values in found.astype(float))
