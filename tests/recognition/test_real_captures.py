"""The figures that the documentation promises on real radios."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks import recognition_data as trials
from gpufp.recognition.clustering import cluster
from gpufp.recognition.fingerprinter import Fingerprinter


@pytest.mark.parametrize(("noise", "most_wrong"), [("clean", 0.008), ("gaussian", 0.02), ("impulsive", 0.02)])
def test_lora_boards_in_another_setting(data, noise, most_wrong):
    wired, room = (trials.lora(data, setting, noise) for setting in trials.SETTINGS)
    right = [Fingerprinter().fit(*train).score(*test) for train, test in ((wired, room), (room, wired))]
    assert 1 - np.mean(right) <= most_wrong


def test_lora_boards_by_entropies_and_profiles(data):
    wired, room = (trials.lora(data, setting) for setting in trials.SETTINGS)
    for train, test in ((wired, room), (room, wired)):
        assert Fingerprinter("entropies,profiles").fit(*train).score(*test) >= 0.9


def test_a_board_left_out_is_a_stranger(data):
    (x, boards), (new, truth) = (trials.lora(data, setting) for setting in trials.SETTINGS)
    # This board's carrier is the closest to another's.
    novelty = Fingerprinter().fit(x[boards != 1], boards[boards != 1]).novelty(new)
    assert roc_auc_score(truth == 1, novelty) >= 0.98
    assert np.mean(novelty[truth == 1] > 1) >= 0.8 and np.mean(novelty[truth != 1] > 1) <= 0.05


@pytest.mark.parametrize("jitter", [0, 16])
def test_tyre_sensors_in_later_files(data, jitter):
    x, sensors, files = trials.tyres(data, jitter)
    early = files <= trials.LAST_EARLY_FILE
    assert Fingerprinter().fit(x[early], sensors[early], files[early]).score(x[~early], sensors[~early]) >= 0.97


def test_lora_boards_on_a_shifted_receiver(data):
    (x, boards), (new, truth) = (trials.lora(data, setting) for setting in trials.SETTINGS)
    model = Fingerprinter().fit(x[::2], boards[::2])
    for ppm in (0.05, -5):
        heard, own = trials.moved(new[::3], ppm), truth[::3]
        assert np.mean(model.identify(heard).emitter == own) >= 0.95
        alone = np.concatenate([model.identify(heard[own == board]).emitter for board in range(6)])
        assert np.mean((alone != own) & (alone != "unknown")) <= 0.15


def test_lora_boards_without_labels(data):
    x, boards = trials.lora(data, "room")
    assert adjusted_rand_score(boards, cluster(x).labels) >= 0.9
