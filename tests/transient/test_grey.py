import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.device import on_gpu, select_backend, to_host
from gpufp.errors import UsageError
from gpufp.models.grey import GreyRelationalClassifier


def literal_degrees(query, references, rho=0.5):
    d = np.abs(query - references)
    return ((d.min() + rho * d.max()) / (d + rho * d.max())).mean(axis=1)


def test_a_worked_example(device):
    # The differences are (1, 1), (2, 4) and (3, 1), so m + rho M = 3 and the coefficients are 3 / (d + 2).
    model = GreyRelationalClassifier(device=device).fit([[1, 2], [4, 7], [5, 2]], [7, 8, 8])
    np.testing.assert_allclose(model.degrees([[2, 3]]), [[1, (3 / 4 + 3 / 6) / 2, (3 / 5 + 1) / 2]], rtol=1e-6)
    np.testing.assert_allclose(model.class_degrees([[2, 3]]), [[1, 0.8]], rtol=1e-6)
    assert model.predict([[2, 3], [4, 6]]).tolist() == [7, 8]


@pytest.mark.parametrize(("references", "features", "classes"), [(1, 1, 1), (131, 3, 5), (37, 33, 2)])
def test_agrees_with_the_definition(device, references, features, classes):
    rng = np.random.default_rng(0)
    x, queries = rng.standard_normal((references, features)), rng.standard_normal((9, features))
    labels = rng.integers(classes, size=references)
    model = GreyRelationalClassifier(rho=0.3, device=device).fit(x, labels)
    expected = np.array([literal_degrees(query, x, 0.3) for query in queries])
    np.testing.assert_allclose(model.degrees(queries), expected, atol=2e-6)
    assert model.predict(queries).tolist() == labels[expected.argmax(axis=1)].tolist()
    assert model.predict_proba(queries).argmax(axis=1).tolist() == model.predict(queries).tolist()


def test_other_queries_change_nothing(device):
    rng = np.random.default_rng(1)
    model = GreyRelationalClassifier(device=device).fit(rng.standard_normal((40, 4)), np.arange(40) % 3)
    queries = rng.standard_normal((5, 4)) * [[1], [1e6], [1e-6], [1e200], [1]]
    together = model.degrees(queries)
    assert np.isfinite(together).all()
    for query, degrees in zip(queries, together, strict=True):
        np.testing.assert_array_equal(model.degrees([query])[0], degrees)


@given(st.integers(0, 99), st.floats(-30, 30), st.floats(-1e6, 1e6))
def test_a_common_scale_and_shift_change_nothing(seed, exponent, shift):
    x = np.random.default_rng(seed).standard_normal((8, 3))
    moved = (x + shift) * 10**exponent
    found = GreyRelationalClassifier(device="cpu").fit(moved[1:], np.arange(7)).degrees(moved[:1])
    np.testing.assert_allclose(found[0], literal_degrees(x[0], x[1:]), atol=2e-6)


def test_a_query_that_equals_every_reference_has_degree_one(device):
    model = GreyRelationalClassifier(device=device).fit([[2, 5], [2, 5]], ["a", "b"])
    assert model.degrees([[2, 5]]).tolist() == [[1, 1]]
    assert model.predict_proba([[2, 5]]).tolist() == [[0.5, 0.5]]


def test_dividing_by_the_first_element(device):
    x = np.array([[2.0, 4, 1], [-1, 3, 2], [4, 1, 1]])
    model = GreyRelationalClassifier(divide_by_first=True, device=device).fit(x, [0, 1, 2])
    np.testing.assert_allclose(model.degrees([[5, 5, 10]])[0], literal_degrees([1, 1, 2], x / x[:, :1]), atol=1e-6)
    assert np.isfinite(model.degrees([[0, 1, 2], [0, 0, 0]])).all()


def test_an_array_on_the_gpu_stays_there(cuda):
    x = np.random.default_rng(2).standard_normal((6, 2))
    there = select_backend(cuda).asarray(x)
    model = GreyRelationalClassifier(device=cuda).fit(there, list("aabbcc"))
    assert on_gpu(model.predict_proba(there))
    np.testing.assert_allclose(to_host(model.degrees(there))[0], literal_degrees(x[0], x), atol=1e-6)
    assert model.predict(there).tolist() == list("aabbcc")


def test_bad_input_names_its_cause():
    with pytest.raises(UsageError, match="rho is 0"):
        GreyRelationalClassifier(rho=0).fit([[1]], [1])
    with pytest.raises(UsageError, match="2 rows but there are 3 labels"):
        GreyRelationalClassifier().fit([[1], [2]], [1, 2, 3])
