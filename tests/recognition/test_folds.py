import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gpufp.models.folds import at_most, make_folds
from gpufp.models.intervals import accuracy_interval


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), min_size=1, max_size=80), st.integers(2, 6))
def test_folds_always_train_every_emitter_and_keep_recordings_whole(rows, count):
    emitters, groups = (np.unique(column, return_inverse=True)[1] for column in np.array(rows).T)
    folds = make_folds(emitters, groups, count, np.random.default_rng(0))
    honest = ~folds.leaky[emitters]
    for train, test in folds.splits():
        assert set(emitters[train]) == set(emitters)
        assert not set(groups[train][honest[train]]) & set(groups[test][honest[test]])


@given(st.lists(st.integers(0, 3), max_size=50), st.integers(1, 9))
def test_at_most_keeps_that_many_of_each(emitters, limit):
    emitters = np.array(emitters, int)
    kept = at_most(limit, emitters, np.random.default_rng(0))
    assert (
        np.bincount(emitters[kept], minlength=4).tolist() == np.bincount(emitters, minlength=4).clip(0, limit).tolist()
    )


def test_the_interval_is_wilsons_unless_recordings_fail_together():
    right = np.arange(200) < 160
    wilson = binomtest(160, 200).proportion_ci(method="wilson")
    assert accuracy_interval(right, np.zeros(200)) == pytest.approx(wilson)
    assert accuracy_interval(right, np.arange(200) // 20)[0] <= 0.6
