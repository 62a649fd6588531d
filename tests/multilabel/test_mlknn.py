import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from javelina import MLkNN, io
from tests.contract import assert_same_bits, check_scikit_learn_contract, modules_in_pickle
from tests.data import data_path
from tests.reference.neighbors import mlknn_posteriors

rng = np.random.default_rng(0)
X, QUERIES = rng.normal(size=(150, 4)), rng.normal(size=(30, 4))
Y = (X @ rng.normal(size=(4, 140)) + rng.normal(size=(150, 140)) > 1).astype(np.float64)
Y[:, :3] = 0, 1, 0  # never, always and once present
Y[5, 2] = 1


NOT_INDICATORS = "the check's target holds values other than 0 and 1"
ONE_OUTPUT = "the check needs a single-output classifier"


def test_contract():
    check_scikit_learn_contract(
        MLkNN(3),
        {
            "check_estimators_dtypes": NOT_INDICATORS,
            "check_classifier_data_not_an_array": NOT_INDICATORS,
            "check_fit2d_1feature": NOT_INDICATORS,
            "check_estimator_sparse_array": ONE_OUTPUT,
            "check_estimator_sparse_matrix": ONE_OUTPUT,
            "check_classifiers_one_label": ONE_OUTPUT,
            "check_classifiers_classes": ONE_OUTPUT,
            "check_decision_proba_consistency": ONE_OUTPUT,
            "check_classifiers_train": ONE_OUTPUT,
            "check_classifiers_regression_target": ONE_OUTPUT,
            "check_classifier_not_supporting_multiclass": ONE_OUTPUT,
        },
    )


def test_twelve_rows_that_can_be_checked_on_paper():
    # Four groups of three, so a row's two neighbours are the rest of its group.
    rows = np.array([0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32])[:, None]
    labels = np.array([1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0])[:, None]
    model = MLkNN(2).fit(rows, labels)
    # Carriers see 2, 2, 2, 1, 1 carriers; the others see 2, 0, 0, 0, 0, 0, 0.
    np.testing.assert_allclose(model.prior_, [6 / 14])
    np.testing.assert_allclose(model.likelihood_[:, 0], [[0.7, 0.1, 0.2], [1 / 8, 3 / 8, 4 / 8]])
    queries = [[25], [12], [0]]  # they see 0, 1 and 2 carriers
    expected = [0.75 / (0.75 + 5.6), 2.25 / (2.25 + 0.8), 3 / (3 + 1.6)]
    np.testing.assert_allclose(model.predict_proba(queries).ravel(), expected)
    assert model.predict(queries).tolist() == [[0], [1], [1]]


@pytest.mark.parametrize(("k", "smoothing", "unknown"), [(10, 1, 0), (1, 0.3, 0), (7, 2, 0.3)])
def test_posteriors_match_the_reference(k, smoothing, unknown):
    labels = np.where(np.random.default_rng(1).random(Y.shape) < unknown, np.nan, Y)
    labels[:, 3] = np.nan
    model = MLkNN(k, smoothing=smoothing).fit(X, labels)
    posteriors = model.predict_proba(QUERIES)
    is_possible = (labels == 1).any(axis=0) | ~np.isnan(labels).any(axis=0)
    expected = is_possible * mlknn_posteriors(X, labels, QUERIES, k, smoothing)
    np.testing.assert_allclose(posteriors, expected)
    np.testing.assert_array_equal(model.predict(QUERIES), posteriors > 0.5)


@pytest.mark.parametrize("labels", [Y.astype(np.int8), Y.astype(bool), sp.csc_array(Y)])
def test_the_form_of_the_input_changes_nothing(labels):
    expected = MLkNN().fit(X, Y).predict_proba(QUERIES)
    assert_same_bits(MLkNN().fit(sp.csr_array(X), labels).predict_proba(QUERIES), expected)


def test_posteriors_on_yeast_match_the_reference():
    folder = data_path("mulan_yeast")
    train, test = (
        io.load_arff(folder / f"yeast-{part}.arff.gz", folder / "yeast.xml")
        for part in ("train", "test")
    )
    expected = mlknn_posteriors(train.X, train.Y, test.X[:100], 10)
    np.testing.assert_allclose(MLkNN().fit(train.X, train.Y).predict_proba(test.X[:100]), expected)


def test_narrow_integer_parameters_do_not_wrap_round():
    narrow = MLkNN(np.int8(127), smoothing=np.int8(100)).fit(X, Y)
    assert_same_bits(narrow.likelihood_, MLkNN(127, smoothing=100).fit(X, Y).likelihood_)


def test_any_smoothing_gives_finite_posteriors_or_is_refused():
    for smoothing in (1e-100, 1e100):
        assert np.isfinite(MLkNN(smoothing=smoothing).fit(X, Y).predict_proba(QUERIES)).all()
    for smoothing in (0, 5e-324, 1e308):
        with pytest.raises(ValueError, match="smoothing"):
            MLkNN(smoothing=smoothing).fit(X, Y)


def test_label_names_follow_the_last_fit():
    model = MLkNN().fit(X, pd.DataFrame(Y[:, :2], columns=["sea", "sky"]))
    assert model.label_names_.tolist() == ["sea", "sky"]
    assert not hasattr(model.fit(X, Y), "label_names_")


def test_too_few_rows_are_refused_and_the_model_is_kept():
    model = MLkNN().fit(X, Y)
    before = model.predict_proba(QUERIES)
    with pytest.raises(ValueError, match="n_neighbors = 10 and fit was given 10 sample"):
        model.fit(X[:10], Y[:10])
    assert_same_bits(model.predict_proba(QUERIES), before)


def test_a_pickle_holds_only_arrays_and_builtins():
    model = MLkNN().fit(sp.csr_array(X), sp.csr_array(Y))
    modules = {name for name in modules_in_pickle(model) if not name.startswith("numpy")}
    assert modules == {"javelina.multilabel"}
    assert_same_bits(pickle.loads(pickle.dumps(model)).predict(QUERIES), model.predict(QUERIES))


def test_two_labels_are_scored_by_roc_auc():
    two, train, test = Y[:, 3:5], np.arange(100), np.arange(100, 150)
    posteriors = MLkNN().fit(X[train], two[train]).predict_proba(X[test])
    scores = cross_val_score(MLkNN(), X, two, scoring="roc_auc", cv=[(train, test)])
    assert scores.tolist() == [roc_auc_score(two[test], posteriors)]


def test_the_labels_may_be_named_either_way():
    expected = MLkNN().fit(X, Y).likelihood_
    assert_same_bits(MLkNN().fit(X=X, y=Y).likelihood_, expected)
    assert_same_bits(MLkNN().fit(X=X, Y=Y).likelihood_, expected)
    with pytest.raises(TypeError, match="not both"):
        MLkNN().fit(X, Y, y=Y)
