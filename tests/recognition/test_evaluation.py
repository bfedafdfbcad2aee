import json

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from gpufp.errors import UsageError
from gpufp.recognition.evaluation import evaluate
from gpufp.recognition.fingerprinter import Fingerprinter
from gpufp.simulate import Channel, labelled_bursts, make_emitters
from tests.recognition.conftest import CHANNEL

QUICK = Fingerprinter("reference,entropies", device="cpu")


def test_identical_emitters_are_at_chance_unless_the_split_leaks():
    x, labels, groups = labelled_bursts(
        make_emitters(4, spread=0), bursts=8, recordings=5, channel=Channel(multipath=0.3)
    )
    honest = evaluate(x, labels, groups, model=Fingerprinter("moments", device="cpu"), snrs_db=())
    assert honest.interval[0] < honest.chance == 0.25 < honest.interval[1]
    assert (honest.split, honest.leaky, honest.above_chance) == ("recording", False, False)
    assert "no better than chance" in str(honest) and honest.mean_confidence < 0.45
    folds = np.array(honest.predictions["fold"]).reshape(-1, 8)
    assert (folds == folds[:, :1]).all()

    leaky = evaluate(x, labels, model=Fingerprinter("moments", device="cpu"), snrs_db=())
    assert leaky.accuracy > 0.5 and leaky.split == "leaky" and "Only a leaky split is possible" in str(leaky)


def test_the_report_holds_together(training):
    x, steps = training.x.copy(), []
    x[5] = 0
    result = evaluate(x, *training[1:], model=QUICK, snrs_db=(20, -20), progress=lambda *step: steps.append(step))
    assert steps == [(1, 3), (2, 3), (3, 3)] and not hasattr(QUICK, "classes_")
    assert (result.bursts, result.unusable, result.recordings) == (95, 1, 12)
    assert (result.predictions["status"][5], result.predictions["nearest"][5]) == ("silent", None)
    labels, nearest = (np.delete(result.predictions[name], 5).tolist() for name in ("label", "nearest"))
    assert np.array_equal(result.confusion, confusion_matrix(labels, nearest))
    assert result.accuracy == np.trace(result.confusion) / 95 > 0.9
    assert result.by_snr[20].value > 0.9 and result.by_snr[-20].value < 0.5
    assert result.right.value + result.misnamed.value + result.unknown.value == pytest.approx(1)
    assert result.right.value == np.mean(np.delete(np.array(result.predictions["emitter"]) == training.labels, 5))
    assert result.shifted.right.value > 0.9 and result.right_by_snr[-20].value < 0.1
    reference, entropies = result.families
    assert reference.share > 0.9 and reference.accuracy_alone > 0.9 > entropies.accuracy_alone
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["by_snr"][1]["snr_db"] == -20


def test_it_names_the_emitters_for_which_the_split_leaks(training):
    groups = np.where(training.labels == "emitter-02", 99, training.groups)
    result = evaluate(training.x[::2], training.labels[::2], groups[::2], model=QUICK, folds=2, snrs_db=())
    assert result.split == "partly leaky" and "1 of 4 emitters (emitter-02)" in result.statement


def test_a_trained_model_is_tested_as_it_is(model):
    x, labels, groups = labelled_bursts(6, bursts=4, recordings=2, channel=CHANNEL, seed=5)
    result = evaluate(x[8:], labels[8:], groups[8:], model=model, snrs_db=(10,))
    assert (result.split, result.accuracy, result.bursts, result.by_emitter[0]) == ("given", 1, 24, None)
    assert result.strangers_called_unknown.value == np.mean(model.novelty(x[32:]) > 1)
    assert "16 bursts of strangers" in str(result)
    with pytest.raises(UsageError, match="none of the 16 usable bursts"):
        evaluate(x[32:], labels[32:], model=model)


def test_two_bursts_of_each_can_be_evaluated(training):
    assert evaluate(training.x[::12], training.labels[::12], model=QUICK, snrs_db=()).bursts == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [({"folds": 1}, "folds"), ({"snrs_db": 3}, "snrs_db"), ({"model": "a.gpufp"}, "gpufp.load"), ({}, "one class")],
)
def test_bad_input(training, options, message):
    with pytest.raises(UsageError, match=message):
        evaluate(training.x[:10], training.labels[:10], **options)
