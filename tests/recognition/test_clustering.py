import json

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from gpufp.device import select_backend
from gpufp.errors import UsageError
from gpufp.models.grouping import Library, by_density
from gpufp.recognition import clustering
from gpufp.recognition.clustering import cluster
from gpufp.recognition.reception import Reception
from gpufp.simulate import Channel, labelled_bursts

SIX = labelled_bursts(6, bursts=30)


@pytest.mark.parametrize(("emitters", "method"), [(None, "hdbscan"), (6, "kmeans")])
def test_it_finds_emitters_whose_carriers_overlap(emitters, method):
    result = cluster([*SIX.x, np.zeros(50, complex)], emitters=emitters, device="cpu")
    assert adjusted_rand_score(SIX.labels, result.labels[:-1]) > 0.95
    assert (result.emitters, result.method, result.labels[-1], result.status[-1]) == (6, method, -1, "silent")
    assert result.sizes == tuple(np.bincount(result.labels[:-1]))
    assert np.isfinite(result.coordinates[:-1]).all() and np.isnan(result.coordinates[-1]).all()
    assert str(result).startswith("6 likely emitters among 180 bursts")
    assert json.loads(json.dumps(result.to_dict()))["labels"] == list(result.labels)


def test_ignoring_the_carrier_groups_by_emitter_and_not_by_pass():
    x, labels, _ = labelled_bursts(4, bursts=8, recordings=5, channel=Channel(doppler=1))
    assert adjusted_rand_score(labels, cluster(x, ignore="carrier", device="cpu").labels) > 0.95


@pytest.mark.parametrize("bursts", [5, 20, 120])
def test_one_emitter_is_one_cluster(bursts):
    found = cluster(labelled_bursts(1, bursts=bursts).x, device="cpu")
    assert found.sizes == (bursts,) and not found.structure and "No structure was found" in str(found)


def test_a_trail_is_not_cut_up_and_not_joined_to_its_neighbour():
    rng = np.random.default_rng(0)
    points = np.r_[rng.uniform(0, 10, 200), rng.normal(13, 0.3, 100), rng.normal(60, 2, 100)][:, None]
    labels = by_density(points, 8, Library("sklearn", select_backend("cpu"), 0)).labels
    assert adjusted_rand_score(np.repeat([0, 0, 1, 2], 100), labels) > 0.99


def test_bursts_past_the_limit_join_their_neighbours(monkeypatch):
    monkeypatch.setitem(clustering._LIBRARIES, "sklearn", ("scikit-learn", 60))
    x, labels, _ = labelled_bursts(2, bursts=60)
    assert adjusted_rand_score(labels, cluster(x, emitters=2, device="cpu").labels) == 1


def test_many_small_emitters():
    x, labels, _ = labelled_bursts(60, bursts=6)
    assert adjusted_rand_score(labels, cluster(x, device="cpu").labels) > 0.85


@pytest.mark.parametrize("emitters", [None, 4])
def test_kinds_are_kept_apart(emitters):
    reception = Reception(kind=np.arange(60) % 2 - 1, frequency=1e9, sample_rate=1e5)
    found = cluster(SIX.x[:60], reception=reception, emitters=emitters, device="cpu")
    assert adjusted_rand_score(np.arange(60) // 30 * 2 + reception.kind, found.labels) == 1
    assert found.kinds == 2 and found.structure and found.carriers[0] == pytest.approx(1e9, abs=1e3)


def test_the_gpu_path(cuda):
    assert adjusted_rand_score(SIX.labels[:90], cluster(SIX.x[:90], emitters=3, device=cuda).labels) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kmeans"}, "needs the number"),
        ({"method": "hdbscan", "emitters": 2}, "only one"),
        ({"emitters": 0}, "whole number"),
        ({"emitters": 10}, "10 of 10 bursts are usable; give more than 10"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(UsageError, match=message):
        cluster(SIX.x[:10], device="cpu", **options)
