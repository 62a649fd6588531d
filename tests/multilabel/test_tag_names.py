"""Lists of tag names give what their matrix gives, in every learner, splitter and measure."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import make_multilabel_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.tree import DecisionTreeClassifier

from javelina import BinaryRelevance, GaussianNB, LogisticRegression, MultinomialNB, SGDClassifier
from javelina.multilabel import (
    IterativeStratifiedKFold,
    cross_validate,
    evaluate,
    label_propensities,
    scorer,
    train_test_split,
)
from javelina.multilabel._binary_relevance.sharded import summarise_shards
from javelina.runtime.parallel.team import Team
from tests.estimators import MULTILABEL, each, make

X, Y = make_multilabel_classification(120, 12, n_classes=4, random_state=0)
NAMES = np.array(["art", "law", "math", "war"], object)


def named(matrix):
    return [NAMES[np.flatnonzero(row)].tolist() for row in matrix]


TAGS = named(Y)
WITH_STRANGER = [[*tags, "zoo"] if row % 3 == 0 else tags for row, tags in enumerate(TAGS)]
WIDER = np.column_stack([Y, np.arange(len(Y)) % 3 == 0])


@each(MULTILABEL)
@pytest.mark.parametrize("routing", [False, True])
def test_names_in_and_out_of_a_pipeline(name, routing):
    expected = make_pipeline(Normalizer(), make(name)).fit(X, Y).predict(X)
    with config_context(enable_metadata_routing=routing):
        model = make_pipeline(Normalizer(), make(name)).fit(X, TAGS)
        assert model.predict(X, names=True) == named(expected)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model[-1].label_names_, NAMES)
    assert model.score(X, TAGS) == model.score(X, Y)
    is_right = (expected == Y).all(axis=1) & (WIDER[:, -1] == 0)
    assert model.score(X, WITH_STRANGER) == pytest.approx(is_right.mean())


@pytest.mark.parametrize(
    "form",
    [
        lambda tags: tuple(map(set, tags)),
        lambda tags: [row[::-1] * 2 for row in tags],
        lambda tags: pd.Series(tags, index=np.arange(len(tags))[::-1]),
        pl.Series,
        lambda tags: pd.Series([np.array(row, str) for row in tags]).to_numpy(),
    ],
)
def test_forms_of_lists(form):
    assert_array_equal(
        BinaryRelevance().fit(X, form(TAGS)).coef_, BinaryRelevance().fit(X, Y).coef_
    )


def test_a_polars_column_of_lists_is_split_and_measured():
    column, model = pl.Series(TAGS), BinaryRelevance()
    X_train, X_test, train, test = train_test_split(X, column, random_state=0)
    predicted = model.fit(X_train, train).predict(X_test, names=True)
    assert evaluate(test, predicted) == evaluate(test.to_list(), predicted)
    assert model.score(X_test, test) == model.score(X_test, test.to_list())
    found, expected = (cross_validate(model, X, tags, cv=2) for tags in (column, Y))
    assert_array_equal(found["micro_f1"], expected["micro_f1"])


@pytest.mark.parametrize("row", ["art", None, np.nan, ["art", 3]])
def test_a_row_that_is_no_list_of_strings_is_named(row):
    with pytest.raises(ValueError, match="Row 119 of Y must be a list of strings"):
        BinaryRelevance().fit(X, [*TAGS[:-1], row])
    with pytest.raises(ValueError, match="Row 0 of Y must be a list of strings"):
        BinaryRelevance().fit(X, pd.Series([row, *TAGS[1:]]))


@pytest.mark.parametrize("tags", [[{0, 1}] * 120, pd.Series([[3, 7]] * 120)])
def test_numbers_are_not_taken_for_names(tags):
    with pytest.raises(ValueError, match="Row 0 of Y must be a list of strings"):
        BinaryRelevance().fit(X, tags)


def test_names_need_a_model_that_has_them():
    model = BinaryRelevance().fit(X, Y)
    for call in (lambda: model.predict(X, names=True), lambda: model.score(X, TAGS)):
        with pytest.raises(ValueError, match="label_names_"):
            call()


def test_splitters_and_propensities():
    folds = IterativeStratifiedKFold(3, random_state=0)
    for ours, theirs in zip(folds.split(X, TAGS), folds.split(X, Y), strict=True):
        assert_array_equal(ours[1], theirs[1])
    parts = [train_test_split(X, target, random_state=0)[3] for target in (TAGS, Y)]
    assert parts[0] == named(parts[1])
    assert_array_equal(label_propensities(TAGS), label_propensities(Y))


@pytest.mark.parametrize(
    "model", [BinaryRelevance(), make("LabelTree"), DecisionTreeClassifier(random_state=0)]
)
def test_cross_validation(model):
    found, expected = (cross_validate(model, X, target, cv=2) for target in (TAGS, Y))
    assert_array_equal(found.to_frame(), expected.to_frame())


def test_a_search_whose_folds_lack_a_tag():
    tags = [[*TAGS[0], "once"], *TAGS[1:]]
    folds = IterativeStratifiedKFold(2, random_state=0)
    search = GridSearchCV(
        BinaryRelevance(), {"estimator__C": [1]}, scoring=scorer("micro_f1"), cv=folds
    )
    expected = cross_validate(BinaryRelevance(), X, tags, cv=folds)["micro_f1"].mean()
    assert search.fit(X, tags).best_score_ == pytest.approx(expected, abs=0.01)


def test_an_unseen_tag_is_a_miss_in_every_measure():
    model = BinaryRelevance(LogisticRegression()).fit(X, TAGS)
    predicted, chances = (
        np.pad(call(X), ((0, 0), (0, 1))) for call in (model.predict, model.predict_proba)
    )
    weights = label_propensities(TAGS)
    options = {"metrics": ["micro_f1", "macro_f1", "ranking_loss", "log_loss", "psprecision_at_2"]}
    expected = evaluate(WIDER, predicted, chances, propensities=[*weights, min(weights)], **options)
    outputs = model.predict(X, names=True), model.predict_proba(X)
    found = evaluate(WITH_STRANGER, *outputs, label_names=NAMES, propensities=weights, **options)
    assert found == pytest.approx(expected)
    for name, value in expected.items():
        assert abs(scorer(name, propensities=weights)(model, X, WITH_STRANGER)) == pytest.approx(
            value
        )
    assert evaluate(WITH_STRANGER, outputs[0]) == evaluate(WIDER, predicted)
    top = evaluate(WITH_STRANGER, scores=model.predict_top_k(X, 3, names=True))
    assert top == evaluate(WIDER, scores=model.predict_top_k(X, 3))
    assert top == evaluate(WITH_STRANGER, scores=model.predict_top_k(X, 3), label_names=NAMES)


def test_names_beside_a_matrix():
    assert evaluate(pd.DataFrame(Y, columns=NAMES), TAGS)["micro_f1"] == 1
    assert evaluate(TAGS, [[]] * len(TAGS))["micro_recall"] == 0
    with pytest.raises(ValueError, match="pass label_names"):
        evaluate(TAGS, Y)
    with pytest.raises(ValueError, match="a column for each of the 3"):
        evaluate(TAGS, Y, label_names=NAMES[:3])


LATE = np.where(np.arange(120)[:, None] < 60, Y * [0, 1, 0, 1], Y)


@pytest.mark.parametrize("learner", [MultinomialNB(), GaussianNB()])
def test_new_tags_in_later_batches_of_naive_bayes(learner):
    model = BinaryRelevance(learner)
    for rows in np.split(np.arange(120), 4):
        model.partial_fit(X[rows], named(LATE[rows]))
    assert model.label_names_.tolist() == ["law", "war", "art", "math"]
    whole = BinaryRelevance(learner).fit(X, LATE[:, [1, 3, 0, 2]])
    assert_allclose(model.decision_function(X), whole.decision_function(X))


def test_a_new_tags_clone_starts_at_its_batch():
    learner = SGDClassifier(random_state=0)
    model = BinaryRelevance(learner).partial_fit(X[:60], named(LATE[:60]))
    model.partial_fit(X[60:], named(LATE[60:]))
    alone = learner.partial_fit(X[60:], Y[60:, 0], classes=[0, 1])
    assert_allclose(model.decision_function(X)[:, 2], alone.decision_function(X))


def test_shards_with_different_tags_are_merged_by_name():
    model = BinaryRelevance(MultinomialNB())
    parts = [model._check_shard(X[rows], named(LATE[rows])) for rows in np.split(np.arange(120), 2)]

    class Shards:
        def reduce(self, summarise, merge):
            with Team(1) as team:
                return merge(*(summarise(part, team) for part in parts))

    summary = summarise_shards(Shards(), model._fresh_adapter())
    assert_array_equal(summary.columns.names, NAMES)
    assert_allclose(summary.sums.moments[1:, 0], LATE.T @ X)


@each(MULTILABEL)
def test_the_lack_of_partial_fit_names_a_learner_that_has_it(name):
    with pytest.raises(AttributeError, match=r"BinaryRelevance\(SGDClassifier\(\)\)"):
        make(name).partial_fit(X, TAGS)
