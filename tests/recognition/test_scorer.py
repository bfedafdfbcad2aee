"""The model on made-up tables, where the right answer is known."""

import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.stats import multivariate_t

from gpufp.device import CPU
from gpufp.models import plda as plda_module
from gpufp.models.carriers import Carriers
from gpufp.models.plda import FREEDOM, Plda, Projection
from gpufp.models.posterior import likelihoods, posterior
from gpufp.models.scorer import NOBODY, OWN, Layout, Training
from gpufp.models.selection import Block
from gpufp.models.table import Table


def trained(emitters, values=None, carriers=None, groups=None, blocks=None, snr=-1):
    """A block's name says what it is: "coloured", or else steady."""
    values = np.zeros((len(emitters), 0)) if values is None else values
    blocks = blocks or ({"all": range(values.shape[1])} if values.size else {})
    blocks = [Block(name, np.array(own), "coloured" in name, "coloured" not in name) for name, own in blocks.items()]
    carriers = np.full(len(emitters), np.nan) if carriers is None else carriers
    table = Table(values, emitters, np.zeros(len(emitters), int) if groups is None else groups, carriers)
    return Training(table, Layout(blocks, snr=snr, rate=1e4), 0)


def judged(training, values=None, carriers=None, classifier="plda"):
    values = np.zeros((len(carriers), 0)) if values is None else values
    scorer = training.scorer(classifier, CPU)
    ratios = scorer.carriers.ratios(np.full((len(values), 1), np.nan) if carriers is None else np.c_[carriers])
    return posterior(likelihoods(scorer.score(values[:, scorer.columns], CPU).evidence), ratios, ratios.shape[1])


def some_plda(rng, columns, axes, emitters):
    between, noise = rng.uniform(0.1, 1, axes), rng.uniform(0.2, 1, axes)
    arrays = (rng.standard_normal(shape) for shape in ((columns, axes), axes, (emitters, axes)))
    return Plda(*arrays, between, noise, 1.3, emitters)


def test_evidence_is_the_ratio_of_two_student_densities():
    rng = np.random.default_rng(0)
    plda, point, noise = some_plda(rng, 4, 3, 5), rng.standard_normal((1, 3)), np.array([2.5])
    own = plda.variances(noise)[0]
    stranger = multivariate_t(np.zeros(3), np.diag(own + plda.strangers), df=FREEDOM).logpdf(point)
    expected = [multivariate_t(centre, np.diag(own), df=FREEDOM).logpdf(point) - stranger for centre in plda.centres]
    np.testing.assert_allclose(plda.evidence(point, noise)[0], expected)


def test_a_carriers_density_sums_to_one():
    rng, emitters = np.random.default_rng(0), np.arange(300) % 3
    carriers = Carriers.fit(rng.normal(100 * emitters, 2), emitters, emitters, np.zeros(3), 1e4, 0)
    grid = np.linspace(-200, 400, 60001)
    np.testing.assert_allclose(trapezoid(carriers.ratios(grid[:, None]), grid, axis=0) / carriers.span, 1, rtol=2e-3)


@pytest.mark.parametrize(("columns", "axes", "emitters"), [(0, 0, 1), (5, 3, 2), (70, plda_module.MOST_AXES, 45)])
def test_the_kernel_is_the_numpy_form(backend, columns, axes, emitters):
    rng = np.random.default_rng(columns)
    used, scaling = rng.permutation(columns + 3)[:columns], rng.uniform(0.1, 0.3, (2, columns))
    projection = Projection(some_plda(rng, columns, axes, emitters), used, *scaling, 1, 4.0)
    values = 5 * rng.standard_normal((9, columns + 3), np.float32)
    values[2], values[3, ::2], values[4, 2] = np.nan, np.inf, 1e30
    found = backend.to_host(projection.score(backend.asarray(values), backend))
    np.testing.assert_allclose(found, projection.score(values, CPU), rtol=1e-3, atol=1e-3)
    assert np.isnan(found[2, -1]) and np.isfinite(found[:, : 1 + axes]).all()


def test_the_border_lies_between_a_trail_and_its_neighbour():
    rng, emitters = np.random.default_rng(0), np.repeat([0, 1], 200)
    training = trained(emitters, carriers=np.r_[10 * rng.random(200) ** 2, rng.normal(14, 0.2, 200)])
    # The nearest median would cut near 8.
    assert judged(training, carriers=[9.0, 9.5, 12.6]).nearest.tolist() == [0, 0, 1]


def test_a_carrier_may_drift_further_than_one_recording_showed():
    rng, emitters = np.random.default_rng(0), np.arange(200) % 4
    training = trained(emitters, carriers=rng.normal(100 * emitters, 0.1))
    found = judged(training, carriers=[10, 188, 150, 400])
    assert found.nearest[:2].tolist() == [0, 2] and (found.novelty() > 1).tolist() == [False, False, True, True]


def test_the_carrier_and_the_rest_can_each_doubt_the_other():
    rng, emitters = np.random.default_rng(0), np.arange(400) % 4
    centres = 15 * np.eye(4)
    training = trained(emitters, rng.normal(centres[emitters]), rng.normal(100 * emitters))
    novelty = judged(training, centres[[0, 0, 0]], [0, 100, 150]).novelty()
    assert (novelty > 1).tolist() == [False, True, True]


def test_many_weak_features_do_not_drown_a_strong_one():
    rng, emitters = np.random.default_rng(1), np.arange(1080) % 4
    values = rng.standard_normal((1080, 301))
    values[:, 0] += 8 * emitters
    training = trained(emitters[:80], values[:80], blocks={"strong": [0], "weak": range(1, 301)})
    assert np.mean(judged(training, values[80:]).nearest == emitters[80:]) > 0.995


@pytest.mark.parametrize("recordings", [1, 4, 80])
def test_a_feature_that_a_channel_colours_is_not_trusted_without_need(recordings):
    rng, emitters = np.random.default_rng(2), np.repeat(np.arange(4), 80)
    groups, places = np.arange(320) // (80 // recordings), np.arange(320) // (20 if recordings == 4 else 80)
    values = rng.standard_normal((320, 4))
    values[:, 0] += 4.5 * emitters
    values[:, 1:] += 30 * rng.standard_normal((16, 3))[places]
    training = trained(emitters, values, groups=groups, blocks={"radio": [0], "coloured": [1, 2, 3]})
    assert [block.name for block in training.trial.blocks] == ["radio"]


def test_trees_are_taken_only_where_they_learn_what_no_distance_shows():
    pytest.importorskip("xgboost")
    values = np.random.default_rng(3).standard_normal((3000, 3))
    emitters = ((np.abs(values[:, 0]) > 0.674) ^ (values[:, 1] > 0)).astype(int)
    found = judged(trained(emitters[:2000], values[:2000]), values[2000:], classifier="auto")
    assert np.mean(found.nearest == emitters[2000:]) > 0.9
    assert trained(emitters, values + 1.5 * emitters[:, None] * [0, 0, 1] * 4).scorer("auto", CPU).decider is None


@pytest.mark.parametrize("channels", [2, 3, 12])
def test_only_an_emitter_that_hopped_in_training_may_hop(channels):
    rng, emitters = np.random.default_rng(7), np.arange(120) % 3
    hops = rng.integers(channels, size=120) * (emitters > 0)
    training = trained(emitters, carriers=rng.normal(40 * emitters + 1000 * hops))
    found = judged(training, carriers=[0, 1040, 1080, 1000, 20_040])
    assert found.nearest[:3].tolist() == [0, 1, 2]
    assert (found.novelty() > 1).tolist() == [False, False, False, True, channels < 4]


def test_a_carrier_that_doppler_moves_says_little():
    rng, emitters, groups = np.random.default_rng(8), np.arange(240) // 40, np.arange(240) // 10
    training = trained(
        emitters, rng.normal(20 * np.eye(6)[emitters]), rng.normal(rng.uniform(0, 5e3, 24)[groups]), groups
    )
    found = judged(training, rng.normal(20 * np.eye(6)[emitters]), rng.uniform(0, 5e3, 240))
    assert np.mean((found.nearest == emitters) & (found.novelty() < 1)) > 0.9


@pytest.mark.parametrize("shared", [True, False], ids=["recordings of all", "recordings of one"])
def test_training_takes_out_each_receivers_error(shared):
    rng, emitters, receivers = np.random.default_rng(9), np.arange(240) % 4, np.arange(240) // 80
    errors = np.array([0, 130, -370])[receivers]
    training = trained(
        emitters, None, rng.normal(50 * emitters + errors), receivers if shared else 4 * receivers + emitters
    )
    np.testing.assert_allclose(training.shifts, errors, atol=2)
    np.testing.assert_allclose(training.carriers.centre, [0, 50, 100, 150], atol=2)


def test_mislabelled_and_foreign_bursts_are_reported_and_left_out():
    rng, senders = np.random.default_rng(10), np.arange(300) % 3
    labels, carriers = senders.copy(), rng.normal(100 * senders)
    labels[[3, 40, 80]], carriers[7] = [1, 2, 0], 777
    training = trained(labels, rng.normal(8 * np.eye(3)[senders]), carriers)
    wrong = np.flatnonzero(training.likelier != OWN)
    assert dict(zip(wrong.tolist(), training.likelier[wrong].tolist(), strict=True)) == {3: 0, 7: NOBODY, 40: 1, 80: 2}


def test_confidence_errs_on_the_low_side():
    rng, emitters = np.random.default_rng(4), np.arange(1200) % 2
    places = np.linspace(0, 2, 5)
    found = judged(trained(emitters, rng.normal(2 * emitters - 1)[:, None]), places[:, None]).probabilities[:, 1]
    assert found[0] == pytest.approx(0.5, abs=0.03) and found[-1] > 0.75
    assert (found <= 1 / (1 + np.exp(-2 * places)) + 0.03).all()


@pytest.mark.parametrize("each", [2, 5, 100])
def test_novelty_passes_own_bursts_and_stops_strangers(each):
    rng, centres = np.random.default_rng(5), 30 * np.random.default_rng(0).standard_normal((8, 6))
    emitters = np.arange(4 * each) % 4
    novelty = judged(
        trained(emitters, rng.normal(centres[emitters])), rng.normal(centres.repeat(100, axis=0))
    ).novelty()
    assert np.mean(novelty[:400] > 1) < 0.05 and np.mean(novelty[400:] > 1) > (0.9 if each > 2 else 0.4)


def test_a_weak_burst_is_allowed_more_noise():
    rng, emitters = np.random.default_rng(11), np.arange(400) % 4
    centres = 40 * np.eye(4, 8)
    training = trained(emitters, np.c_[rng.normal(centres[emitters]), [20] * 400], blocks={"all": range(8)}, snr=8)
    weak = rng.normal(centres[emitters], 6)
    told, untold = (judged(training, np.c_[weak, [snr_db] * 400]).novelty() for snr_db in (4.4, 20))
    assert np.mean(told > 1) < 0.05 and np.mean(untold > 1) > 0.2


def test_wild_missing_and_constant_values_spoil_nothing():
    rng, emitters = np.random.default_rng(6), np.arange(200) % 2
    values = np.c_[rng.normal(10 * emitters), np.ones(200), np.full(200, np.nan)]
    values[:3, 0] = 1e9, -1e9, np.nan
    assert judged(trained(emitters, values), values[3:]).nearest.tolist() == emitters[3:].tolist()
