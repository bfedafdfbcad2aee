import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpufp.device import on_gpu, select_backend, to_host
from gpufp.errors import UsageError
from gpufp.models.grey import GreyRelationalClassifier
from gpufp.models.pca import PCA


def matrix(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    structure = rng.standard_normal((rows, 4)) * [4, 3, 2, 1] @ rng.standard_normal((4, columns))
    return (structure + rng.standard_normal((rows, columns)) + 60) * rng.uniform(0.1, 10, columns)


SCALED = {"standard": StandardScaler().fit_transform, "meanised": lambda x: x / x.mean(axis=0)}


@pytest.mark.parametrize("scaling", SCALED)
@pytest.mark.parametrize("shape", [(23, 1001), (301, 7)])
def test_agrees_with_scikit_learn(device, scaling, shape):
    x = matrix(*shape)
    theirs = decomposition.PCA(svd_solver="full")
    expected = theirs.fit_transform(SCALED[scaling](x))[:, :3]
    ours = PCA(3, scaling=scaling, device=device).fit(x)
    np.testing.assert_allclose(ours.transform(x), expected, atol=1e-8 * np.abs(expected).max())
    np.testing.assert_allclose(ours.components_, theirs.components_[:3], atol=1e-9)
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_[:3])
    np.testing.assert_allclose(ours.contribution_rates_, theirs.explained_variance_ratio_, atol=1e-12)


@pytest.mark.parametrize("shape", [(40, 30_011), (70_001, 20)])
def test_a_matrix_of_several_parts_in_single_precision(shape):
    x = matrix(*shape).astype(np.float32)
    expected = decomposition.PCA(2, svd_solver="full").fit_transform(SCALED["standard"](x.astype(float)))
    np.testing.assert_allclose(PCA(device="cpu").fit_transform(x), expected, atol=1e-5 * expected.max())


def test_new_rows_are_scaled_by_the_training_means():
    x = matrix(30, 12)
    theirs = decomposition.PCA(2).fit(x[:20] / x[:20].mean(axis=0))
    found = PCA(scaling="meanised", device="cpu").fit(x[:20]).transform(x[20:])
    np.testing.assert_allclose(found, theirs.transform(x[20:] / x[:20].mean(axis=0)), atol=1e-10)


@pytest.mark.parametrize("scaling", ["standard", "meanised"])
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e20])
def test_a_constant_column_is_ignored_even_if_a_query_differs_there(device, scaling, constant):
    x = matrix(21, 9)
    widened = np.c_[x, np.full(21, constant)]
    model = PCA(scaling=scaling, device=device).fit(widened)
    widened[:, -1] = 7
    np.testing.assert_allclose(model.transform(widened), PCA(scaling=scaling).fit_transform(x), atol=1e-10)


def test_a_column_whose_mean_is_near_zero_is_divided_by_its_deviation():
    x = np.array([[10, -2.0], [12, 2.0], [14, -2.0], [12, 2.0 + 1e-9]])
    np.testing.assert_allclose(PCA(scaling="meanised", device="cpu").fit(x).scale_, [12, 2])


def test_components_beyond_the_rank_score_zero():
    x = np.outer([1.0, 2, 4], [1.0, 2, 3, 4, 5])
    model = PCA(3, device="cpu").fit(x)
    assert model.contribution_rates_.tolist() == [1, 0, 0]
    assert not model.transform(x + np.eye(3, 5))[:, 1:].any()


@given(st.integers(0, 99), st.sampled_from(["standard", "meanised"]), st.floats(-25, 20))
def test_scores_do_not_depend_on_a_columns_unit(seed, scaling, exponent):
    x = matrix(12, 5, seed)
    pca = PCA(scaling=scaling, device="cpu")
    np.testing.assert_allclose(pca.fit_transform(x * [10**exponent, 1, 1, 1, 1]), pca.fit_transform(x), atol=1e-7)


def test_an_array_on_the_gpu_stays_there(cuda):
    x = matrix(10, 6)
    scores = PCA(device=cuda).fit_transform(select_backend(cuda).asarray(x))
    assert on_gpu(scores)
    np.testing.assert_allclose(to_host(scores), PCA(device="cpu").fit_transform(x), atol=1e-9)
    x[7, 2] = np.nan
    with pytest.raises(UsageError, match="NaN"):
        PCA(device=cuda).fit(select_backend(cuda).asarray(x))


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({}, np.ones((5, 4)), "every row of x is the same"),
        ({"n_components": 6}, matrix(5, 9), "from 1 to 5"),
        ({"scaling": "mean"}, matrix(5, 9), "standard, meanised"),
        ({}, [[1, 2], [np.inf, 3]], "infinity"),
    ],
)
def test_bad_input_names_its_cause(options, x, message):
    with pytest.raises(UsageError, match=message):
        PCA(device="cpu", **options).fit(x)


@parametrize_with_checks(
    [PCA(device="cpu"), PCA(scaling="meanised", device="cpu"), GreyRelationalClassifier(device="cpu")]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
