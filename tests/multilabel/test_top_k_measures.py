"""Measures of lists of top labels, propensities, the log loss, and scorers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import metrics as sk
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from javelina import BinaryRelevance, MultinomialNB
from javelina.multilabel import cross_validate, evaluate, label_propensities, predict_top_k, scorer
from javelina.multilabel._metrics import auc
from javelina.multilabel._model_selection import scorers
from tests.multilabel.test_measures import assert_figures, outputs
from tests.reference import measures as reference

X, Y = make_multilabel_classification(150, n_classes=7, random_state=0)
NAMES = np.array(list("abcdefg"))


class Searching(BinaryRelevance):
    """Stands for a model that must not be asked for rows × labels."""

    _searches_for_top_k = True

    def decision_function(self, X):
        raise AssertionError("Asked for all scores.")

    def predict(self, X, *, sparse=False):
        assert sparse
        return super().predict(X, sparse=True)


def top(scores, k):
    labels = np.argsort(-scores, axis=1)[:, :k]
    return labels, np.take_along_axis(scores, labels, axis=1)


@pytest.mark.parametrize(("unknown", "k"), [(0, 5), (0.2, 19)])
def test_top_labels_give_the_figures_of_all_scores(unknown, k):
    truth, _, scores = outputs(unknown=unknown)
    options = {"propensities": label_propensities(truth)}
    found = evaluate(sp.csr_array(truth), scores=top(scores, k), **options)
    assert len(found) == 10
    assert_figures(found, evaluate(truth, scores=scores, **options))


def test_a_short_list_gives_only_its_own_cutoffs():
    truth, _, scores = outputs()
    assert list(evaluate(truth, scores=top(scores, 2))) == [
        "one_error",
        "precision_at_1",
        "ndcg_at_1",
    ]
    assert evaluate([[1, 0], [0, 1]], scores=([2, 1], [2, 1]))["one_error"] == 0.5  # two rows


@pytest.mark.parametrize(
    ("labels", "name", "message"),
    [
        ([[0, 1]], "precision_at_3", "top 3 labels, but got 2"),
        ([[0, 1]], "coverage", "not only the top k"),
        ([[0, 1]], "log_loss", "not only the top k"),
        ([[0, 4]], "one_error", "between 0 and 3"),
        ([[-1, 2]], "one_error", "between 0 and 3"),
        ([[1, 1]], "one_error", "distinct"),
        ([["a", "b"]], "one_error", "not names"),
        ([[0, 1], [0, 1]], "one_error", "each of the 1 rows"),
        ([[0, 1]], "psprecision_at_1", "needs propensities"),
    ],
)
def test_unusable_lists_are_refused(labels, name, message):
    with pytest.raises(ValueError, match=message):
        evaluate([[1, 0, 0, 1]], scores=(labels, np.zeros(np.shape(labels))), metrics=name)


@pytest.mark.parametrize("ties", [False, True])
def test_propensity_scored_precision_matches_its_definition(ties):
    truth, _, scores = outputs(ties=ties, unknown=0.1)
    propensities = np.linspace(0.05, 1, 19)
    found = evaluate(truth, scores=scores, propensities=propensities)
    for k in (1, 3, 5):
        expected = reference.propensity_scored_precision(truth, scores, propensities, k)
        assert found[f"psprecision_at_{k}"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="not their inverses"):
        evaluate(truth, scores=scores, propensities=1 / propensities)


def test_propensities_follow_the_sigmoid_in_the_log_of_the_count():
    scale = (np.log(len(Y)) - 1) * 1.4**0.5
    expected = 1 / (1 + scale * np.exp(-0.5 * np.log(Y.sum(axis=0) + 0.4)))
    assert label_propensities(sp.csr_array(Y), A=0.5, B=0.4) == pytest.approx(expected)
    assert (label_propensities([[1, 0]]) == 1).all()
    with pytest.raises(ValueError, match="B must be a positive"):
        label_propensities(Y, B=0)


def test_log_loss_sums_over_the_known_labels_and_clips():
    found = evaluate(
        [[1, 0, np.nan], [1, 1, 0]], scores=[[0.5, 0.2, 0], [0, 1, 0]], metrics="log_loss"
    )
    assert found["log_loss"] == pytest.approx(-np.log(0.5 * 0.8 * 1e-8) / 2)
    with pytest.raises(ValueError, match="needs probabilities"):
        evaluate([[1, 0]], scores=[[2, -1]], metrics="log_loss")
    with pytest.raises(ValueError, match="has no predict_proba"):
        cross_validate(BinaryRelevance(), X, Y, metrics="log_loss")


def test_average_precisions_do_not_depend_on_the_runs(monkeypatch):
    monkeypatch.setattr(auc, "RUN_CELLS", 7 * 19)
    truth, _, scores = outputs(ties=True)
    found = evaluate(truth, scores=scores, metrics="mean_average_precision", n_jobs=3)
    assert_figures(found, {"mean_average_precision": sk.average_precision_score(truth, scores)})


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_cross_validation_gives_every_measure_of_evaluate(wrap):
    model, train, test = (
        wrap(BinaryRelevance(MultinomialNB(), min_labels=2)),
        np.arange(100),
        np.arange(100, 150),
    )
    options = {"metrics": "all", "propensities": label_propensities(Y)}
    found = cross_validate(model, X, Y, cv=[(train, test)], **options)
    model.fit(X[train], Y[train])
    expected = evaluate(
        Y[test], model.predict(X[test]), model.decision_function(X[test]), **options
    )
    expected |= evaluate(Y[test], scores=model.predict_proba(X[test]), metrics="log_loss")
    assert {name: values[0] for name, values in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_a_model_that_searches_is_measured_by_its_lists(wrap):
    gappy = np.where(np.random.default_rng(0).random(Y.shape) < 0.1, np.nan, Y)
    found = cross_validate(wrap(Searching(MultinomialNB())), X, gappy, cv=3)
    assert {"micro_f1", "precision_at_5", "one_error"} <= set(found)
    expected = cross_validate(BinaryRelevance(MultinomialNB()), X, gappy, cv=3, metrics=list(found))
    for name, values in found.items():
        assert values == pytest.approx(expected[name]), name


def test_a_search_takes_scorers_and_negates_losses(monkeypatch):
    monkeypatch.setattr(scorers, "_BLOCK_BYTES", 4000)
    names = ["precision_at_3", "psprecision_at_3", "hamming_loss", "macro_auc"]
    scoring = {name: scorer(name, propensities=label_propensities(Y)) for name in names}
    model = make_pipeline(Normalizer(), BinaryRelevance(MultinomialNB()))
    grid = {"binaryrelevance__estimator__alpha": [1.0, 0.01]}
    search = GridSearchCV(
        model, grid, scoring=pickle.loads(pickle.dumps(scoring)), refit=names[0], cv=KFold(3)
    )
    results = search.fit(X, Y).cv_results_
    for name, values in cross_validate(model, X, Y, cv=3, metrics=names).items():
        sign = -1 if name == "hamming_loss" else 1
        assert results[f"mean_test_{name}"][0] == pytest.approx(sign * values.mean())


@pytest.mark.parametrize("name", ["f1", "all", ["micro_f1"], "psprecision_at_1"])
def test_a_scorer_is_checked_when_it_is_made(name):
    with pytest.raises(ValueError, match=r"Unknown measure|one measure|needs propensities"):
        scorer(name)


def test_top_k_passes_through_a_search_and_a_pipeline_and_gives_names():
    model = make_pipeline(Normalizer(), BinaryRelevance(MultinomialNB()))
    search = GridSearchCV(model, {}, scoring=scorer("ndcg_at_2"), cv=2)
    search.fit(X, pd.DataFrame(Y, columns=NAMES))
    labels, scores = top(search.decision_function(X), 3)
    names, found = predict_top_k(search, X, 3, names=True)
    assert (names == NAMES[labels]).all()
    assert (found == scores).all()
    with pytest.raises(ValueError, match="needs label_names_"):
        predict_top_k(model.fit(X, Y), X, names=True)


def test_top_k_of_a_classifier_without_that_method():
    forest = RandomForestClassifier(5, random_state=0).fit(X, Y)
    scores = np.column_stack([proba[:, 1] for proba in forest.predict_proba(X)])
    assert (
        predict_top_k(forest, X, 2)[0] == np.argsort(-scores, axis=1, kind="stable")[:, :2]
    ).all()
    with pytest.raises(ValueError, match="from 1 to the 7 labels"):
        predict_top_k(forest, X, 8)
