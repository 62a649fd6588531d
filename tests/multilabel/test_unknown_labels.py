"""Labels that are never or seldom known, or known on one side only. The data is generated."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, tree
from sklearn.base import clone
from sklearn.datasets import make_multilabel_classification
from sklearn.preprocessing import normalize

import javelina as jv
from javelina import BinaryRelevance, CalibratedLabelRanking, LabelTree, MLkNN
from javelina.multilabel import cross_validate, evaluate, predict_top_k, scorer

COUNTS, Y = make_multilabel_classification(700, 80, n_classes=16, n_labels=1, random_state=0)
X = normalize(COUNTS)
TRAIN, TEST = np.arange(500), np.arange(500, 700)
LEARNERS = [
    *(kind() for kind in (jv.LinearSVC, jv.LogisticRegression, jv.GaussianNB, jv.MultinomialNB)),
    jv.SGDClassifier(random_state=0),
    linear_model.RidgeClassifier(),
    tree.DecisionTreeClassifier(max_depth=3, random_state=0),
]
TAGGERS = [
    *map(BinaryRelevance, LEARNERS),
    BinaryRelevance(prune="auto"),
    BinaryRelevance(threshold="micro_f1", min_labels=2, random_state=0),
    BinaryRelevance(jv.GaussianNB(), threshold="macro_f1", random_state=0),
    CalibratedLabelRanking(keep_ties=True),
    LabelTree(),
    LabelTree(threshold="micro_f1", min_labels=2),
    MLkNN(),
]
each_tagger = pytest.mark.parametrize("tagger", TAGGERS, ids=repr)


def known_in(n_positives, n_negatives):
    """The training labels, with the first one known in only so many rows."""
    labels = Y[TRAIN].astype(float)
    for value, count in ((1, n_positives), (0, n_negatives)):
        labels[np.flatnonzero(Y[TRAIN, 0] == value)[count:], 0] = np.nan
    return labels


def assert_first_label_is_last(model, queries, n_labels):
    labels, scores = predict_top_k(model, queries, n_labels)
    assert (labels[:, -1] == 0).all()
    assert np.isfinite(scores).all()
    assert not model.predict(queries)[:, 0].any()


@each_tagger
@pytest.mark.parametrize("n_negatives", [0, 2])
def test_a_label_with_no_known_positive_is_last_and_never_predicted(tagger, n_negatives):
    model = clone(tagger).fit(X[TRAIN], known_in(0, n_negatives))
    assert_first_label_is_last(model, np.vstack([X[TEST], 30 * X[TEST]]), 16)


@pytest.mark.parametrize(
    "tagger",
    [
        BinaryRelevance(threshold=-np.inf),
        BinaryRelevance(jv.LogisticRegression(), threshold=0),
        BinaryRelevance(linear_model.LogisticRegression(), threshold=0),
        LabelTree(threshold=0),
    ],
    ids=repr,
)
def test_no_threshold_is_low_enough(tagger):
    predicted = tagger.fit(X[TRAIN], known_in(0, 0)).predict(X[TEST])
    assert (predicted == (np.arange(16) > 0)).all()


@pytest.mark.parametrize("learner", [jv.GaussianNB(), jv.SGDClassifier(random_state=0)], ids=repr)
def test_a_stream_ranks_a_label_last_until_it_is_known(learner):
    model = BinaryRelevance(learner)
    for _ in range(2):
        assert_first_label_is_last(model.partial_fit(X[TRAIN], known_in(0, 0)), X[TEST], 16)
    assert model.partial_fit(X, Y).predict(X)[:, 0].any()


@each_tagger
def test_a_label_that_a_fold_never_knows_changes_no_figure(tagger):
    options = {"cv": [(TRAIN, TEST)], "metrics": ["precision_at_1", "micro_precision"]}
    labels = np.c_[Y, np.r_[np.full(500, np.nan), np.zeros(200)]]
    got, expected = (cross_validate(tagger, X, each, **options) for each in (labels, Y))
    for name, figures in expected.items():
        assert got[name] == pytest.approx(figures, abs=0.04)


@each_tagger
@pytest.mark.parametrize("sides", [(500, 0), (1, 2)])
def test_the_unknowns_of_a_label_with_hardly_a_side_count_as_absent(tagger, sides):
    labels = known_in(*sides)
    got, expected = (clone(tagger).fit(X[TRAIN], each) for each in (labels, labels == 1))
    assert (got.predict(X[TEST]) == expected.predict(X[TEST])).all()


@pytest.mark.parametrize("tagger", [TAGGERS[3], TAGGERS[5], *TAGGERS[-6:]], ids=repr)
def test_a_table_of_ones_and_gaps_is_one_of_ones_and_zeros(tagger):
    got, expected = (clone(tagger).fit(X, each) for each in (np.where(Y, 1, np.nan), Y))
    assert (got.predict(X) == expected.predict(X)).all()


def test_pairs_rank_when_most_labels_are_unknown():
    masks = np.random.default_rng(0).random((5, 500, 16)) < 0.8

    def precision(model):
        fits = (model.fit(X[TRAIN], np.where(mask, np.nan, Y[TRAIN])) for mask in masks)
        return np.mean([scorer("precision_at_1")(fit, X[TEST], Y[TEST]) for fit in fits])

    assert precision(CalibratedLabelRanking()) > precision(BinaryRelevance()) - 0.06


def test_stored_taggers_follow_the_rule():
    """Release 0.2.0 fitted them to rows whose first of three labels was never known."""
    path = Path(__file__).with_name("never_known_format_2.pickle")
    queries, stored = pickle.loads(path.read_bytes())
    for model, predicted in stored:
        assert_first_label_is_last(model, queries, 3)
        assert (model.predict(queries)[:, 1:] == predicted[:, 1:]).all()
    assert [model.prune for model, _ in stored if isinstance(model, LabelTree)] == [0.1]


@pytest.mark.parametrize("kind", [BinaryRelevance, CalibratedLabelRanking, LabelTree, MLkNN])
def test_score_refuses_other_columns(kind):
    frame = pd.DataFrame(Y[:, :3], columns=list("abc"))
    model = kind().fit(X, frame)
    assert model.score(X, frame) == model.score(X, Y[:, :3])
    with pytest.raises(ValueError, match="another order"):
        model.score(X, frame[list("bca")])
    with pytest.raises(ValueError, match="other names"):
        model.score(X, frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize(("true", "given"), [("abc", "bzc"), ([7, 8, 9], [9, 8, 7])])
def test_evaluate_refuses_a_label_in_another_place(true, given):
    frames = (pd.DataFrame(Y[:, :3], columns=list(names)) for names in (true, given))
    with pytest.raises(ValueError, match="another order"):
        evaluate(*frames)


@pytest.mark.parametrize("size", [1, 50])
def test_a_stream_of_ones_and_gaps_is_one_of_ones_and_zeros(size):
    gaps, zeros = (BinaryRelevance(jv.SGDClassifier(random_state=0)) for _ in range(2))
    for rows in np.resize(np.flatnonzero(Y[:, :4].any(axis=1)), (10, size)):
        gaps.partial_fit(X[rows], np.where(Y[rows, :4], 1, np.nan))
        zeros.partial_fit(X[rows], Y[rows, :4])
    np.testing.assert_array_equal(gaps.decision_function(X), zeros.decision_function(X))


def test_gaps_stay_unknown_once_a_stream_has_had_a_zero():
    model = BinaryRelevance(jv.SGDClassifier(random_state=0)).partial_fit(X[TRAIN], Y[TRAIN, :2])
    before = model.decision_function(X)
    after = model.partial_fit(X[:10], np.tile([1, np.nan], (10, 1))).decision_function(X)
    np.testing.assert_array_equal(after[:, 1], before[:, 1])
    assert after[:10, 0].mean() > before[:10, 0].mean()
