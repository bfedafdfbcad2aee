import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gpufp.device import CPU
from gpufp.models.classifier import Classifier, Table
from gpufp.models.folds import at_most, make_folds
from gpufp.models.intervals import accuracy_interval
from gpufp.models.selection import Block


def trained(values, emitters, blocks, groups=None, rule="auto"):
    pytest.importorskip("xgboost")
    table = Table(values, emitters, np.zeros(len(values), int) if groups is None else groups)
    blocks = [Block(name, np.array(columns), exposure) for name, (columns, exposure) in blocks.items()]
    return Classifier.fit(table, blocks, rule, CPU, np.random.default_rng(0))


def scores(classifier, values):
    return classifier.score(values[:, classifier.columns], CPU)


def test_the_border_lies_midway_between_a_trail_and_its_neighbour():
    rng, emitters = np.random.default_rng(0), np.repeat([0, 1], 200)
    values = np.r_[10 * rng.random(200) ** 3, rng.normal(14, 0.2, 200)][:, None]
    classifier = trained(values, emitters, {"one": ([0], 0)})
    # The nearest centre would cut near 8, and a tree at the edge of either emitter.
    assert scores(classifier, np.array([[9.0], [10.8], [12.6]])).probabilities.argmax(axis=1).tolist() == [0, 0, 1]


def test_many_weak_features_do_not_drown_a_strong_one():
    rng = np.random.default_rng(1)
    emitters = np.arange(1080) % 4
    values = rng.standard_normal((1080, 301))
    values[:, 0] += 8 * emitters
    classifier = trained(values[:80], emitters[:80], {"strong": ([0], 2), "weak": (range(1, 301), 2)})
    assert np.mean(scores(classifier, values[80:]).probabilities.argmax(axis=1) == emitters[80:]) > 0.995


@pytest.mark.parametrize("recordings", [1, 4])
def test_a_feature_that_follows_the_recording_is_not_trusted(recordings):
    rng, emitters = np.random.default_rng(2), np.repeat(np.arange(4), 80)
    groups = np.arange(320) // (80 // recordings)
    values = rng.standard_normal((320, 4))
    values[:, 0] += 4.5 * emitters
    values[:, 1:] += 30 * rng.standard_normal((groups.max() + 1, 3))[groups]
    classifier = trained(values, emitters, {"radio": ([0], 0), "channel": ([1, 2, 3], 2)}, groups)
    assert classifier.report["blocks"] == ["radio"]


def test_trees_learn_what_no_distance_shows():
    rng = np.random.default_rng(3)
    values = rng.standard_normal((3000, 3))
    emitters = (np.abs(values[:, 0]) > 0.674) ^ (values[:, 1] > 0)
    classifier = trained(values[:2000], emitters[:2000].astype(int), {"all": (range(3), 2)})
    assert np.mean(scores(classifier, values[2000:]).probabilities.argmax(axis=1) == emitters[2000:]) > 0.9


def test_emitters_that_hop_between_channels():
    rng, emitters = np.random.default_rng(7), np.arange(600) % 3
    values = rng.normal(8 * emitters + 1000 * rng.integers(3, size=600))[:, None]
    classifier = trained(values[:300], emitters[:300], {"carrier": ([0], 0)})
    assert np.mean(scores(classifier, values[300:]).probabilities.argmax(axis=1) == emitters[300:]) > 0.99


def test_confidence_is_the_true_posterior():
    rng, emitters = np.random.default_rng(4), np.arange(1200) % 2
    classifier = trained(rng.normal(2 * emitters - 1)[:, None], emitters, {"one": ([0], 0)})
    places = np.linspace(-2, 2, 9)
    found = scores(classifier, places[:, None]).probabilities[:, 1]
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-2 * places)), atol=0.05)


@pytest.mark.parametrize("each", [2, 5, 100])
def test_novelty_passes_own_bursts_and_stops_strangers(each):
    rng, centres = np.random.default_rng(5), 12 * np.random.default_rng(0).standard_normal((8, 6))
    emitters = np.arange(4 * each) % 4
    classifier = trained(rng.normal(centres[emitters]), emitters, {"all": (range(6), 1)})
    novelty = scores(classifier, rng.normal(centres.repeat(100, axis=0))).novelty
    assert np.mean(novelty[:400] > 1) < 0.05 and np.mean(novelty[400:] > 1) > 0.9


def test_wild_missing_and_constant_values_spoil_nothing():
    rng, emitters = np.random.default_rng(6), np.arange(200) % 2
    values = np.c_[rng.normal(10 * emitters), np.ones(200), np.full(200, np.nan)]
    values[:3, 0] = 1e9, -1e9, np.nan
    probabilities = scores(trained(values, emitters, {"all": (range(3), 2)}), values[3:]).probabilities
    assert probabilities.argmax(axis=1).tolist() == emitters[3:].tolist()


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
