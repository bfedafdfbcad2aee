"""scikit-learn's own checks. They pass tables of a few columns, so each row is first made into a signal."""

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpufp.features.extractor import FeatureExtractor
from gpufp.features.pipeline import by_length
from gpufp.recognition.fingerprinter import Fingerprinter

ANY_LENGTH = "columns are samples, and bursts may have any number of them"
EXCEPTIONS = {
    "check_complex_data": "complex samples are the usual input",
    "check_dtype_object": "a table that holds a dict is refused, but with a UsageError and not a TypeError",
    "check_estimators_empty_data_messages": "a burst with no samples has the status short",
    "check_n_features_in": "this test's signals are longer than the table that they stand for",
    "check_n_features_in_after_fitting": ANY_LENGTH,
    "check_transformer_general": ANY_LENGTH,
}
CLASSIFIER_EXCEPTIONS = {
    "check_classifiers_train": ANY_LENGTH,
    "check_supervised_y_2d": "a column of labels is taken without a warning",
}


def as_signals(x):
    """A tone for each column, as loud as its value is high. What is no such table passes as it is."""
    table = np.asarray(x)
    if table.ndim != 2 or table.dtype.kind not in "biuf" or not 0 < table.shape[1] < 16:
        return by_length(x)
    tones = np.cos(np.outer(np.arange(1, 16)[: table.shape[1]], np.arange(64)) * (np.pi / 4.3))
    return by_length((2 + np.arctan(table / 2)) @ tones + 2 * np.cos(0.1 * np.arange(64)))


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [Fingerprinter("moments", device="cpu"), FeatureExtractor("moments", device="cpu")],
    expected_failed_checks=lambda estimator: EXCEPTIONS | (CLASSIFIER_EXCEPTIONS if is_classifier(estimator) else {}),
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("gpufp.recognition.fingerprinter.by_length", as_signals)
    monkeypatch.setattr("gpufp.recognition.recogniser.by_length", as_signals)
    monkeypatch.setattr("gpufp.features.extractor.by_length", as_signals)
    check(estimator)


def test_a_search_over_a_pipeline(training, testing):
    pipeline = make_pipeline(FunctionTransformer(np.conj), Fingerprinter(device="cpu"))
    search = GridSearchCV(pipeline, {"fingerprinter__features": ["entropies", "reference"]}, cv=GroupKFold(3))
    search.fit(training.x, training.labels, groups=training.groups)
    assert search.best_params_ == {"fingerprinter__features": "reference"}
    assert search.score(testing.x, testing.labels) > 0.9


def test_the_extractor_feeds_another_classifier(training, testing):
    pipeline = make_pipeline(FeatureExtractor("reference", device="cpu"), StandardScaler(), LinearSVC())
    assert pipeline.fit(training.x, training.labels).score(testing.x, testing.labels) > 0.9
