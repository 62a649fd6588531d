"""From scores to labels: thresholds, `min_labels`, strips of labels; and metadata routing."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import config_context, linear_model
from sklearn.datasets import make_multilabel_classification
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from javelina import BernoulliNB, BinaryRelevance, GaussianNB, LinearSVC, MultinomialNB
from javelina._data import scores as dense_scores
from javelina.multilabel._binary_relevance import prediction
from javelina.multilabel._binary_relevance.thresholds import tuning_folds
from javelina.multilabel._targets import check_label_matrix
from tests.contract import assert_same_bits
from tests.memory import peak_memory

X, Y = make_multilabel_classification(200, n_classes=21, n_labels=3, random_state=0)
X = normalize(X)
GAPPY = np.where(np.random.default_rng(0).random(Y.shape) < 0.1, np.nan, Y)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(X))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_micro_f1_takes_the_one_threshold_that_is_best_on_held_out_rows(weights):
    model = BinaryRelevance(MultinomialNB(), threshold="micro_f1", random_state=0)
    (threshold,) = set(model.fit(X, GAPPY, weights).thresholds_)
    rows = None if weights is None else np.arange(len(X))
    weights = np.ones(len(X)) if weights is None else weights
    held_out = np.empty(Y.shape)
    for train, test in tuning_folds(check_label_matrix(GAPPY, len(X), model)[0], rows, 0):
        fold = BinaryRelevance(MultinomialNB()).fit(X[train], GAPPY[train], weights[train])
        held_out[test] = fold.predict_proba(X[test])

    def f1(cut):
        chosen = (held_out > cut) & ~np.isnan(GAPPY)
        return (weights @ (chosen & (GAPPY == 1))).sum() / (
            weights @ (1.0 * chosen + (GAPPY == 1))
        ).sum()

    assert f1(threshold) == pytest.approx(max(map(f1, held_out[GAPPY == 1] - 1e-12)))
    assert (model.predict(X) == (model.predict_proba(X) > threshold)).all()


def test_thresholds_change_without_a_fit_and_the_tuned_ones_are_kept():
    model = BinaryRelevance(MultinomialNB(), threshold="tuned", random_state=0).fit(X, Y)
    tuned, probabilities = model.predict(X), model.predict_proba(X)
    for threshold in (0.1, np.linspace(0, 0.3, 21), None):
        model = pickle.loads(pickle.dumps(model.set_params(threshold=threshold)))
        assert (model.thresholds_ == (0.5 if threshold is None else threshold)).all()
        assert (model.predict(X) == (probabilities > model.thresholds_)).all()
    assert (model.set_params(threshold="macro_f1").predict(X) == tuned).all()
    with pytest.raises(NotFittedError, match="not fitted with threshold='micro_f1'"):
        model.set_params(threshold="micro_f1").predict(X)
    assert (model.predict_proba(X) == probabilities).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.set_params(threshold=2).predict(X)


@pytest.mark.parametrize("least", [1, 3, 21])
@pytest.mark.parametrize("threshold", [None, np.linspace(0.05, 0.5, 21)])
def test_a_row_with_too_few_labels_gets_its_best_other_ones(threshold, least):
    model = BinaryRelevance(MultinomialNB(), threshold=threshold).fit(X, Y)
    expected = model.predict(X)
    for labels, scores in zip(expected, model.decision_function(X), strict=True):
        for label in np.argsort(-scores):
            labels[label] |= labels.sum() < least
    model.set_params(min_labels=least)
    assert (model.predict(X) == expected).all()
    assert (model.predict(sp.csr_array(X), sparse=True).toarray() == expected).all()
    assert (model._block_predictor()(X)[1] == expected).all()


@pytest.mark.parametrize(
    ("target", "message"), [(Y[:, :1], "0 to the 1 labels"), (Y[:, 0], "vector")]
)
def test_min_labels_is_checked_at_fit_and_after(target, message):
    with pytest.raises(ValueError, match=message):
        BinaryRelevance(MultinomialNB(), min_labels=2).fit(X, target)
    with pytest.raises(ValueError, match=message):
        BinaryRelevance(MultinomialNB()).fit(X, target).set_params(min_labels=2).predict(X)


@pytest.mark.parametrize(
    "learner", [LinearSVC(), GaussianNB(), BernoulliNB(binarize=0.2)], ids=repr
)
def test_strips_of_labels_give_the_answers_of_the_whole(learner, monkeypatch):
    data = np.column_stack([X, 100.0 * Y[:, 18]])  # constant in a class: an unexpanded term
    tied = np.hstack([Y, Y])
    model = BinaryRelevance(learner, threshold=np.linspace(0.1, 0.6, 42)).fit(data, tied)
    scores, predicted = model.decision_function(data), model.predict(data)
    monkeypatch.setattr(prediction, "_STRIP_LABELS", 5)
    monkeypatch.setattr(prediction, "_STRIP_LABELS_PER_KEPT", 1)
    monkeypatch.setattr(prediction, "_BLOCK_BYTES", 20_000)
    found = model.decision_function(data)
    np.testing.assert_allclose(found, scores, rtol=1e-9, atol=1e-9)
    assert (model.predict(data) == predicted).all()
    assert (model.predict(data, sparse=True).toarray() == predicted).all()
    labels, best = model.predict_top_k(data, 4)
    assert (labels == np.argsort(-found, axis=1, kind="stable")[:, :4]).all()
    assert (best == np.take_along_axis(found, labels, axis=1)).all()


def test_many_labels_are_still_scored_on_packed_weights(monkeypatch):
    rng = np.random.default_rng(0)
    data = sp.random_array((1500, 3000), density=0.006, random_state=rng, format="csr")
    model = BinaryRelevance(MultinomialNB()).fit(data[:20], rng.random((20, 1536)) < 0.2)
    monkeypatch.setattr(dense_scores, "linear_scores_kernel", None)
    assert model.predict_top_k(data, 2)[0].shape == (1500, 2)


class Recording(linear_model.RidgeClassifier):
    def fit(self, X, y, sample_weight=None, ids=None):
        self.got_ = sample_weight, ids
        return super().fit(X, y)


@config_context(enable_metadata_routing=True)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_learners_request_for_weights_decides(method):
    expected = BinaryRelevance(MultinomialNB()).fit(X, Y, WEIGHTS).predict_proba(X)
    aliased = getattr(MultinomialNB(), f"set_{method}_request")(sample_weight="trust")
    found = getattr(BinaryRelevance(aliased), method)(X, Y, trust=WEIGHTS)
    assert (found.predict_proba(X) == expected).all()
    for model in (
        BinaryRelevance(MultinomialNB().set_fit_request(sample_weight=True)),
        BinaryRelevance(MultinomialNB()).set_fit_request(sample_weight=True),
    ):
        assert (
            make_pipeline(model).fit(X, Y, sample_weight=WEIGHTS).predict_proba(X) == expected
        ).all()
    unset = make_pipeline(BinaryRelevance(MultinomialNB()))
    if (
        OneVsRestClassifier(MultinomialNB())
        .get_metadata_routing()
        .consumes("fit", ["sample_weight"])
    ):
        # From scikit-learn 1.10 on, a learner asks for the weights by default.
        assert (unset.fit(X, Y, sample_weight=WEIGHTS).predict_proba(X) == expected).all()
    else:
        with pytest.raises(UnsetMetadataPassedError):
            unset.fit(X, Y, sample_weight=WEIGHTS)


@config_context(enable_metadata_routing=True)
def test_other_metadata_reaches_each_clone_with_its_known_rows():
    learner = Recording().set_fit_request(sample_weight=True, ids=True)
    model = BinaryRelevance(learner, threshold="micro_f1", random_state=0)
    make_pipeline(model).fit(X, GAPPY[:, :2], sample_weight=WEIGHTS, ids=list(range(len(X))))
    for clone, column in zip(model.estimators_, GAPPY.T, strict=False):
        known = np.flatnonzero(~np.isnan(column))
        assert (clone.got_[0] == WEIGHTS[known]).all()
        assert clone.got_[1] == known.tolist()
    with pytest.raises(TypeError, match="stray"):
        model.fit(X, Y, stray=WEIGHTS)


def test_metadata_needs_routing():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BinaryRelevance(Recording()).fit(X, Y, ids=WEIGHTS)


def test_format_1_keeps_its_tuned_thresholds():
    model = BinaryRelevance(MultinomialNB(), threshold="tuned", random_state=0).fit(X, Y)
    new = ("_n_labels", "_tuned", "min_labels", "prune")
    state = {name: value for name, value in vars(model).items() if name not in new}
    state |= {"thresholds_": model.thresholds_, "_cutoffs": model._tuned["macro_f1"]}
    opened = BinaryRelevance.__new__(BinaryRelevance)
    opened.__setstate__(state | {"_format_version": 1})
    assert vars(opened).keys() == vars(model).keys()
    assert (opened.predict(X) == model.predict(X)).all()


@pytest.mark.parametrize("min_labels", [0, 1])
def test_a_large_table_is_read_by_blocks_where_it_lies(min_labels):
    rows = np.random.default_rng(0).normal(size=(20_000, 40))
    model = BinaryRelevance(min_labels=min_labels, n_jobs=1).fit(rows[:200], rows[:200, :3] > 0)
    by_column = np.asfortranarray(rows)
    assert_same_bits(model.predict(by_column), model.predict(rows))
    np.testing.assert_array_equal(model.predict_top_k(by_column, 2), model.predict_top_k(rows, 2))
    assert peak_memory(lambda: model.decision_function(by_column)) < rows.nbytes / 2
    by_column[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(by_column)
