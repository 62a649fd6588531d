"""Calibrated probabilities, and the features behind a label."""

import pickle
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import javelina
from javelina import BinaryRelevance, LabelTree, plot
from javelina.multilabel import cross_validate, evaluate, explain


def generated_text(rng, n_rows=2400, n_labels=100, n_words=2000):
    """Each label, of ever fewer rows, brings some of its own twenty words among random ones."""
    labels = rng.random((n_rows, n_labels)) < 0.7 / (np.arange(n_labels) + 3)
    rates = 0.01 + 0.15 * labels.repeat(n_words // n_labels, axis=1)
    return normalize(sp.csr_matrix(rng.random(rates.shape) < rates, dtype=float)), sp.csr_array(
        labels
    )


ROWS, LABELS = generated_text(np.random.default_rng(0))
X, Y, QUERIES, TRUTH = ROWS[:800], LABELS[:800].toarray(), ROWS[800:], LABELS[800:].toarray()


def log_loss(model, truth=TRUTH):
    return evaluate(truth, scores=model.predict_proba(QUERIES), metrics="log_loss")["log_loss"]


def calibrated(learner=None, **params):
    return BinaryRelevance(learner, calibrate=True, random_state=0, **params)


def test_the_log_loss_is_a_tuned_logistic_taggers_and_rare_labels_keep_their_rate():
    model = pickle.loads(pickle.dumps(calibrated().fit(X, Y)))
    rivals = [BinaryRelevance(javelina.LogisticRegression(C=C)).fit(X, Y) for C in (10, 30, 100)]
    assert log_loss(model) < 1.05 * min(map(log_loss, rivals))
    chances, is_rare = model.predict_proba(QUERIES), Y.sum(axis=0) < np.median(Y.sum(axis=0))
    assert chances[:, is_rare].sum() == pytest.approx(TRUTH[:, is_rare].sum(), rel=0.2)
    assert_allclose(chances, expit(model.decision_function(QUERIES)))
    assert_array_equal(model.predict(QUERIES), chances > 0.5)


@pytest.mark.parametrize(
    "model",
    [calibrated(prune="auto"), calibrated(javelina.MultinomialNB()), calibrated(LinearSVC())],
    ids=["pruned", "bayes", "cloned"],
)
def test_any_learner_with_labels_that_teach_little(model):
    rare = np.column_stack([np.zeros(800), np.ones(800), np.arange(800) == 0, np.full(800, np.nan)])
    gaps = np.where(np.random.default_rng(0).random((800, 8)) < 0.3, np.nan, Y[:, :8])
    chances = model.fit(X, np.hstack([gaps, rare])).predict_proba(QUERIES)
    assert_allclose(chances[:, 8:].mean(axis=0), [0, 1, 0, 0], atol=0.01)
    assert not chances[:, -1].any()
    assert chances[:, :8].sum() == pytest.approx(TRUTH[:, :8].sum(), rel=0.2)


@pytest.mark.parametrize("scale", [1, 1000])
def test_the_default_svm_gets_a_smaller_C_where_it_overfits(scale):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2300, 100))
    labels = rng.random((2300, 4)) < expit(rows @ rng.normal(size=(100, 4)) * 0.3 - 1)

    def loss(model, scale=1):
        chances = model.fit(scale * rows[:300], labels[:300]).predict_proba(scale * rows[300:])
        return evaluate(labels[300:], scores=chances, metrics="log_loss")["log_loss"]

    best = min(loss(BinaryRelevance(javelina.LogisticRegression(C=C))) for C in (0.03, 0.1, 0.3))
    model = calibrated(threshold="micro_f1")
    assert loss(model, scale) < 1.05 * best
    assert model.estimator is None
    given = calibrated(model.estimator_, threshold="micro_f1")
    assert loss(given, scale) == pytest.approx(loss(model, scale), rel=0.01)
    assert given.estimator_.C == model.estimator_.C < 1 / scale**2


def test_weights_move_the_probabilities():
    weights = np.where(Y[:, 0], 5.0, 1.0)
    plain, weighted = (calibrated().fit(X, Y[:, :8], each) for each in (None, weights))
    assert (
        weighted.predict_proba(QUERIES)[:, 0].mean()
        > 1.3 * plain.predict_proba(QUERIES)[:, 0].mean()
    )


def test_a_threshold_is_tuned_on_the_probabilities():
    model = calibrated(threshold="micro_f1").fit(X, Y)
    assert 0.1 < model.thresholds_[0] < 0.5
    assert_array_equal(model.predict(QUERIES), model.predict_proba(QUERIES) > model.thresholds_)
    assert_array_equal(model.predict_proba(X), calibrated(n_jobs=1).fit(X, Y).predict_proba(X))


def test_a_fold_is_calibrated_on_its_own_rows():
    fold = np.arange(800), np.arange(800, 2400)
    found = cross_validate(calibrated(), ROWS, LABELS, cv=[fold], metrics="log_loss")
    assert found["log_loss"][0] == pytest.approx(log_loss(calibrated().fit(X, Y)), rel=0.01)


@pytest.mark.parametrize(
    "model",
    [
        BinaryRelevance(),
        BinaryRelevance(LinearSVC()),
        calibrated(prune="auto"),
        javelina.ClassifierChain(javelina.LinearSVC()),
        javelina.ChainEnsemble(javelina.LinearSVC(), n_chains=3, random_state=0),
    ],
    ids=["default", "cloned", "calibrated", "chain", "chains"],
)
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csr_matrix.toarray])
def test_the_amounts_add_up_to_the_score(model, layout):
    model.fit(X, Y[:, :6])
    features, amounts = explain(model, layout(QUERIES[:40]), 4, k=2006)
    rest = model.decision_function(QUERIES[:40])[:, 4] - amounts.sum(axis=1)
    assert np.ptp(rest) < 1e-5
    assert_array_equal(features == -1, amounts == 0)
    assert (np.diff(amounts[:, :2000]) <= 0).all()
    assert_array_equal(explain(model, layout(QUERIES[:40]), 4, k=3)[0], features[:, :3])


def test_a_tree_loses_the_amount_without_the_feature():
    model, row = LabelTree(beam_size=99).fit(X, Y), QUERIES[:1].toarray()
    for label in (0, 57, 99):
        features, amounts = explain(model, row, label, k=4)
        without = np.where(np.arange(2000) == features.T, 0, row)
        scores = np.log(model.predict_proba(np.vstack([row, without]))[:, label])
        assert amounts[0, 0] > 0
        assert_allclose(amounts[0], scores[0] - scores[1:], atol=1e-4)


TEXTS = ["red apple pie", "green apple", "red car", "fast car", "apple car toy"] * 4
TAGS = [["food"], ["food"], ["motor"], ["motor"], ["motor", "toy"]] * 4


@pytest.mark.parametrize("model", [BinaryRelevance(), LabelTree(), javelina.ClassifierChain()])
def test_words_through_a_pipeline(model):
    tagger = make_pipeline(TfidfVectorizer(), model).fit(TEXTS, TAGS)
    words, amounts = explain(tagger, ["the car", "unheard of"], "motor", k=2)
    assert words[0].tolist() == ["car", ""]
    assert amounts[0, 0] > 0
    assert words[1, 0] == ""


@pytest.mark.parametrize(
    ("model", "arguments", "error", "message"),
    [
        (BinaryRelevance(), {"label": "boat"}, ValueError, "label must be"),
        (BinaryRelevance(), {"label": 0, "k": 0}, ValueError, "k must be"),
        (BinaryRelevance(), {"label": 0, "feature_names": ["a"]}, ValueError, "feature_names"),
        (BinaryRelevance(javelina.GaussianNB()), {"label": 0}, ValueError, "linear learner"),
        (javelina.RAkEL(), {"label": 0}, TypeError, "not RAkEL"),
    ],
)
def test_what_cannot_be_explained(model, arguments, error, message):
    with pytest.raises(error, match=message):
        explain(make_pipeline(TfidfVectorizer(), model).fit(TEXTS, TAGS), TEXTS, **arguments)


def test_the_picture_keeps_words_as_text(tmp_path):
    plt.switch_backend("agg")
    ax = plot.explanation([[r"$\bad{$", "a\0<b>", "", "c"]], [[2, 1, 0, -1]])
    assert [bar.get_width() for bar in ax.patches] == [2, 1, -1]
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"$\bad{$", r"a\x00<b>", "c"]
    ax.figure.savefig(tmp_path / "words.svg")
    ElementTree.parse(tmp_path / "words.svg")
    plt.close("all")
    with pytest.raises(ValueError, match="one row"):
        plot.explanation([["a"], ["b"]], [[1], [2]])
