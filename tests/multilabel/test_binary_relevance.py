"""Binary relevance with the learners that fit all labels together."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn import naive_bayes as theirs
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier

from javelina import (
    BernoulliNB,
    BinaryRelevance,
    GaussianNB,
    LinearSVC,
    LogisticRegression,
    MultinomialNB,
)
from javelina._data.label_sets import label_sets
from javelina.multilabel._binary_relevance.thresholds import tuning_folds
from javelina.multilabel._layout import arrange
from tests import memory
from tests.contract import assert_same_bits, check_scikit_learn_contract, modules_in_pickle
from tests.multilabel.folds import fold_fitter
from tests.reference.bayes import SplitShares, f1_above, gaussian_log_odds, highest_f1, shipped

rng = np.random.default_rng(0)
X = np.maximum(rng.normal(size=(300, 21)), 0)
Y = ((X - 0.4) @ rng.normal(size=(21, 6)) + rng.normal(size=(300, 6)) > 1).astype(np.int64)
GAPPY = np.where(rng.random(Y.shape) < 0.2, np.nan, Y)
WEIGHTS = rng.uniform(0.1, 3, 300)
ROWS = np.arange(300)

BAYES = [GaussianNB(), MultinomialNB(), BernoulliNB()]
LINEAR = [LinearSVC(tol=1e-8, random_state=0), LogisticRegression(tol=1e-8, random_state=0)]
EACH_BAYES = pytest.mark.parametrize("learner", BAYES, ids=str)
EACH_LEARNER = pytest.mark.parametrize("learner", BAYES + LINEAR, ids=lambda e: type(e).__name__)
LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def scores(learner, *data, **settings):
    return BinaryRelevance(learner, **settings).fit(*data).decision_function(X)


def assert_close(left, right, learner=BAYES[0]):
    np.testing.assert_allclose(left, right, 1e-9, 1e-7 if learner in BAYES else 2e-2)


def peak_memory(call):
    call()  # compiling allocates too
    return memory.peak_memory(call)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "learner", [LinearSVC(tol=1e-12), GaussianNB(), theirs.BernoulliNB()], ids=str
)
def test_contract(learner):
    expected = {"check_supervised_y_2d": "a column is one label, so it cannot hold three classes"}
    if isinstance(learner, GaussianNB):
        expected["check_classifier_multioutput"] = "probabilities that round to one tie in rank"
    check_scikit_learn_contract(BinaryRelevance(learner), expected)


@EACH_BAYES
@LAYOUTS
def test_naive_bayes_equals_one_vs_rest(learner, layout):
    reference = OneVsRestClassifier(getattr(theirs, type(learner).__name__)()).fit(X, Y)
    model = BinaryRelevance(learner).fit(layout(X), layout(Y))
    np.testing.assert_allclose(
        model.predict_proba(layout(X)), reference.predict_proba(X), atol=1e-9
    )
    assert_same_bits(model.predict(layout(X)), reference.predict(X))


@LAYOUTS
def test_features_without_variance_do_not_cancel(layout):
    data = np.column_stack([X, np.full(300, 0.7), np.zeros(300), 0.3 * Y, 1 - Y, 1e6 + X[:, :2]])
    queries = data + (rng.random(data.shape) < 0.02) * 1e-4
    queries[::2, 21:23] = 2  # values that no training row has
    model = BinaryRelevance(GaussianNB()).fit(layout(data), GAPPY, WEIGHTS)
    expected = gaussian_log_odds(data, GAPPY, queries, WEIGHTS)
    np.testing.assert_allclose(model.decision_function(layout(queries)), expected, 1e-6, 1e-5)


@EACH_LEARNER
def test_each_label_is_the_learner_alone_on_its_known_rows(learner):
    balanced = clone(learner).set_params(class_weight="balanced")
    together = scores(balanced, X, GAPPY, WEIGHTS)
    for label, y in enumerate(GAPPY.T):
        known = ~np.isnan(y)
        alone = clone(balanced).fit(X[known], y[known], WEIGHTS[known])
        if learner in BAYES:
            expected = alone.predict_joint_log_proba(X) @ [-1, 1]
        else:
            expected = alone.decision_function(X)
        assert_close(together[:, label], expected, learner)


@EACH_LEARNER
def test_a_weight_is_a_repeat(learner):
    times = ROWS % 3
    repeated = scores(learner, X.repeat(times, axis=0), Y.repeat(times, axis=0))
    assert_close(scores(learner, X, Y, times), repeated, learner)


@EACH_LEARNER
def test_labels_that_are_never_always_or_once_present_or_unknown(learner):
    odd = np.column_stack([0 * ROWS, ROWS >= 0, ROWS == 0, ROWS * np.nan, GAPPY[:, 0] * 0 + 1])
    model = BinaryRelevance(learner).fit(X, odd, WEIGHTS)
    fold = fold_fitter(model, X, odd)(ROWS[50:], ROWS[:50])
    for fitted in (model, fold):
        assert np.isfinite(fitted.decision_function(X)).all()
        assert (fitted.predict(X)[:, [0, 1, 3, 4]] == [0, 1, 0, 1]).all()
    assert not fold.predict(X)[:, 2].any()


@pytest.mark.parametrize("learner", [BAYES[0], LINEAR[0]], ids=str)
@pytest.mark.parametrize("dtype", [np.int8, bool])
def test_narrow_targets_with_many_labels(learner, dtype):
    many = np.tile(Y, 25)
    model = BinaryRelevance(learner).fit(X, many.astype(dtype))
    assert_same_bits(model.decision_function(X), scores(learner, X, many))
    assert model.predict(X).dtype == dtype


@EACH_BAYES
def test_batches_and_shares_give_the_model_of_one_fit(learner):
    target = GAPPY.copy()
    target[:20], target[20], target[:21, 0] = Y[:20], np.nan, 0
    data = X + 100 * (ROWS[:, None] < 20) * (np.arange(21) < 3)
    parts = [(data[rows], target[rows], WEIGHTS[rows]) for rows in np.split(ROWS, [20, 21, 100])]
    batched, shared = BinaryRelevance(learner), BinaryRelevance(learner)
    for part in parts:
        batched = pickle.loads(pickle.dumps(batched.partial_fit(*part[:2], sample_weight=part[2])))
    shared._fit_shards(SplitShares([clone(shared)._check_shard(*part) for part in parts]))
    for model in (batched, shared):
        assert_close(model.decision_function(X), scores(learner, data, target, WEIGHTS))
    with pytest.raises(ValueError, match="Y has 2 labels, but earlier rows had 6"):
        batched.partial_fit(X, Y[:, :2])


@EACH_LEARNER
@LAYOUTS
@pytest.mark.parametrize("train", [ROWS[30:], ROWS[30:200], ROWS[:29:-1], ROWS[60:] // 2])
def test_a_fold_is_a_fit_on_its_rows(learner, layout, train):
    data = np.column_stack([X, X[:, 0] * (ROWS < 30)])  # a feature of the test rows only
    fit = shipped(fold_fitter(BinaryRelevance(learner), layout(data), GAPPY))
    found, predicted = fit(train, ROWS[:30])._block_predictor()(layout(data[:30]))
    expected = BinaryRelevance(learner).fit(data[train], GAPPY[train]).decision_function(data[:30])
    np.testing.assert_allclose(found, expected, atol=1e-5 if learner in BAYES else 2e-2)
    assert_same_bits(predicted, found > 0)


def test_a_test_row_that_dwarfs_the_rest_leaves_no_trace():
    data = X.copy()
    data[1] = 1e9
    fold = fold_fitter(BinaryRelevance(GaussianNB()), data, Y)(ROWS[30:], ROWS[:30])
    assert_close(fold.decision_function(X), scores(GaussianNB(), X[30:], Y[30:]))


def test_the_default_learner_takes_nested_parameters():
    search = GridSearchCV(BinaryRelevance(random_state=0), {"estimator__C": [1e-5, 1]}, cv=2)
    best = search.fit(X, Y).best_estimator_
    assert search.best_params_ == {"estimator__C": 1}
    assert_close(X @ best.coef_.T + best.intercept_, best.decision_function(X), LINEAR[0])
    assert_same_bits(clone(best).fit(X, Y).coef_, best.coef_)
    assert best.n_iter_.shape == (6,)
    assert not hasattr(best, "predict_proba")
    assert not hasattr(best, "partial_fit")


def test_score_leaves_unknown_labels_out():
    model, target = BinaryRelevance(GaussianNB()).fit(X, Y), GAPPY.copy()
    target[0] = np.nan
    is_right = ((model.predict(X) == target) | np.isnan(target)).all(axis=1)
    expected = np.average(is_right[1:], weights=WEIGHTS[1:])
    assert model.score(X, target, WEIGHTS) == pytest.approx(expected)
    assert model.score(X, sp.csr_array(Y)) == (model.predict(X) == Y).all(axis=1).mean()
    with pytest.raises(ValueError, match="Y has 2 labels, but the model was fitted to 6"):
        model.score(X, Y[:, :2])


@pytest.mark.parametrize("names", [["no", "yes"], [3, 7, 100]])
@pytest.mark.parametrize(
    "learner", [MultinomialNB(), theirs.MultinomialNB()], ids=["ours", "theirs"]
)
def test_a_vector_of_classes_is_learned_as_by_one_vs_rest(learner, names):
    y = np.take(names, X[:, : len(names)].argmax(axis=1))
    reference = OneVsRestClassifier(theirs.MultinomialNB()).fit(X, y)
    batched = BinaryRelevance(learner).partial_fit(X[:1], y[:1], classes=names)
    for model in (BinaryRelevance(learner).fit(X, y), batched.partial_fit(X[1:], y[1:])):
        assert_same_bits(model.predict(X), reference.predict(X))
        np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X))
        ranked = model.classes_[np.argsort(-reference.predict_proba(X), axis=1)]
        assert_same_bits(model.predict_top_k(X, 2)[0], ranked[:, :2])
    with pytest.raises(ValueError, match="first one's kind of target"):
        batched.partial_fit(X, Y[:, : len(batched.thresholds_)])
    with pytest.raises(ValueError, match="not among the classes"):
        batched.partial_fit(X, ROWS)
    with pytest.raises(ValueError, match="needs a model of a label matrix"):
        batched.predict(X, sparse=True)
    assert batched.fit(X, Y).predict(X).shape == Y.shape


def test_an_unfitted_model_has_no_weights():
    with pytest.raises(NotFittedError):
        _ = BinaryRelevance().coef_


def test_a_frames_names_are_kept_until_the_next_fit():
    model = BinaryRelevance(GaussianNB()).fit(X, pd.DataFrame(Y, columns=list("abcdef")))
    assert model.label_names_.tolist() == list("abcdef")
    with pytest.raises(ValueError, match="same names"):
        model.partial_fit(X, pd.DataFrame(Y, columns=list("bacdef")))
    assert not hasattr(model.fit(X, Y), "label_names_")
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("learner", "density", "form", "settings", "expected"),
    [
        (LINEAR[0], 0.15, np.asarray, {}, "sparse"),
        (LINEAR[0], 0.3, np.asarray, {}, "dense"),
        (LINEAR[0], 1, sp.csr_array, {}, "sparse"),
        (BAYES[0], 0.05, np.asarray, {}, "dense"),
        (BAYES[0], 1, np.asarray, {"layout": "sparse"}, "sparse"),
        (BAYES[0], 0.05, sp.csr_array, {"layout": "dense"}, "dense"),
    ],
)
def test_the_layout_rule(learner, density, form, settings, expected):
    data = np.random.default_rng(1).random((300, 400))
    data = np.where(data < density, data, 0)
    model = BinaryRelevance(clone(learner), **settings)
    if learner in LINEAR:
        model.set_params(estimator__tol=0.1)
    assert model.fit(form(data), Y).layout_ == expected


def test_auto_makes_no_copy_that_would_crowd_the_limit():
    data = np.eye(1000)  # the copy takes 12 kB
    for limit, kept in [(20_000, True), (30_000, False)]:
        assert (arrange(data, "auto", many_passes=True, limit=limit, n_jobs=1)[0] is data) == kept


def test_a_very_wide_matrix_stays_sparse():
    wide = sp.random_array(
        (20_000, 1_000_000), density=1e-5, random_state=np.random.default_rng(2)
    ).tocsr()
    target = np.resize(Y[:, :2], (20_000, 2))
    model = BinaryRelevance(MultinomialNB())
    assert peak_memory(lambda: model.fit(wide, target).predict(wide)) < 400e6
    with pytest.raises(MemoryError, match=r"layout='dense' needs a copy of X of about 160\.0 GB"):
        model.set_params(layout="dense", memory_limit=1e9).fit(wide, target)


@pytest.mark.parametrize("learner", [BAYES[0], LINEAR[1]], ids=str)
@LAYOUTS
def test_all_forms_of_prediction_agree_over_many_blocks(learner, layout):
    model = BinaryRelevance(learner).fit(X, Y)
    whole = model.decision_function(X)
    model.set_params(memory_limit=20_000, n_jobs=3)
    found = model.decision_function(layout(X))
    np.testing.assert_allclose(found, whole, 1e-4, 1e-4)
    np.testing.assert_allclose(model.predict_proba(layout(X)), expit(found))
    assert_same_bits(model.predict(layout(X)), (found > 0).astype(np.int64))
    assert_same_bits(model.predict(layout(X), sparse=True).toarray(), model.predict(layout(X)))
    labels, best = model.predict_top_k(layout(X), 3)
    assert_same_bits(labels, np.argsort(-found, axis=1)[:, :3])
    assert_same_bits(best, np.take_along_axis(found, labels, axis=1))
    with pytest.raises(ValueError, match="k must be an integer from 1 to the 6 labels"):
        model.predict_top_k(X, 7)


def test_top_k_and_sparse_prediction_make_no_full_array():
    model = BinaryRelevance(MultinomialNB(), threshold=0.99, memory_limit=1e6)
    model.fit(X, np.tile(Y, 100))
    queries = np.tile(X, (50, 1))  # a byte a row and label would be 9 MB
    assert peak_memory(lambda: model.predict_top_k(queries, 2)) < 2e6
    assert peak_memory(lambda: model.predict(queries, sparse=True)) < 2e6


@pytest.mark.parametrize("threshold", [0.2, np.linspace(0.1, 1, 6)])
def test_thresholds_apply_to_probabilities_or_else_to_decisions(threshold):
    odds = BinaryRelevance(GaussianNB(), threshold=threshold).fit(X, Y)
    assert (odds.predict(X) == (odds.predict_proba(X) > threshold)).all()
    margins = BinaryRelevance(threshold=threshold).fit(X, Y)
    assert (margins.predict(X) == (margins.decision_function(X) > threshold)).all()
    assert_same_bits(margins.thresholds_, np.full(6, threshold))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_tuned_thresholds_have_the_highest_held_out_f1(weights):
    data, learner = X[:, :5], BernoulliNB()  # few patterns, so that scores tie
    target = np.column_stack([GAPPY, ROWS == 0])
    model = BinaryRelevance(learner, threshold="tuned", random_state=0).fit(data, target, weights)
    weights, held_out = np.ones(300) if weights is None else weights, np.empty(target.shape)
    for train, test in tuning_folds(label_sets(target), None, 0):
        fold = BinaryRelevance(learner).fit(data[train], target[train], weights[train])
        held_out[test] = fold.predict_proba(data[test])
    for label, y in enumerate(GAPPY.T):
        known = [values[~np.isnan(y)] for values in (held_out[:, label], y, weights)]
        assert f1_above(model.thresholds_[label], *known) == pytest.approx(highest_f1(*known))
    assert model.thresholds_[-1] == 0.5
    assert (model.predict(data) == (model.predict_proba(data) > model.thresholds_)).all()


def test_a_fold_tunes_on_its_training_rows_alone():
    model = BinaryRelevance(GaussianNB(), threshold="tuned", random_state=0)
    fold = fold_fitter(model, X, GAPPY)(ROWS[30:], ROWS[:30])
    assert_close(fold.thresholds_, model.fit(X[30:], GAPPY[30:]).thresholds_)


def test_any_thread_count_gives_the_same_bits():
    data, target = np.tile(X, (70, 1)) * rng.random((21_000, 1)), np.tile(GAPPY, (70, 1))
    settings = {"threshold": "tuned", "random_state": 0}
    one, three = (BinaryRelevance(BAYES[0], n_jobs=n, **settings).fit(data, target) for n in (1, 3))
    assert_same_bits(one.thresholds_, three.thresholds_)
    assert_same_bits(one.decision_function(data), three.decision_function(data))


@EACH_LEARNER
def test_a_pickle_needs_only_public_modules(learner):
    modules = modules_in_pickle(BinaryRelevance(learner, threshold="tuned").fit(X, Y))
    assert not [name for name in modules if "._" in name and not name.startswith("numpy")]


@pytest.mark.parametrize(
    ("settings", "target", "error", "cause"),
    [
        ({}, np.where(np.arange(6) == 4, 10, Y), ValueError, "value 10 in column 4"),
        ({}, Y * np.nan, ValueError, "no label of any row is known"),
        ({"threshold": [0.5, 0.5]}, Y, ValueError, "for each of the 6 labels"),
        ({}, [[0, 1], [2]] * 150, ValueError, "differ in length.*MultiLabelBinarizer"),
        ({"threshold": 0.5}, ROWS % 3, ValueError, "threshold must be None for three classes"),
        ({}, ROWS * 0, ValueError, "only one class"),
        ({"threshold": 2}, Y, ValueError, "between 0 and 1"),
        ({"estimator": LinearSVC(C=-1)}, Y, ValueError, "'C' parameter"),
        ({"estimator": LinearSVC(), "memory_limit": 10}, Y, MemoryError, "Raise memory_limit"),
    ],
)
def test_a_refused_fit_names_its_cause_and_changes_nothing(settings, target, error, cause):
    model = BinaryRelevance(GaussianNB()).fit(X, Y)
    with pytest.raises(error, match=cause):
        model.set_params(**settings).fit(X[:, :3], target)
    assert_close(model.decision_function(X), scores(GaussianNB(), X, Y))


def test_the_least_limit_that_is_accepted_covers_newtons_partial_sums():
    data = np.random.default_rng(3).normal(size=(1500, 800)).cumsum(axis=1)  # It needs factors.
    least = LinearSVC().__javelina_labels__().memory(data, 6)
    model = BinaryRelevance(LogisticRegression(tol=0.1), memory_limit=least)
    assert least / 2 < peak_memory(lambda: model.fit(data, np.tile(Y, (5, 1)))) <= least


def test_a_few_tall_blocks_need_little_more_memory_on_many_threads():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((100_000, 32), np.float32) / 6
    model = BinaryRelevance(LinearSVC(tol=0.01))
    fit = partial(model.fit, data, sp.csr_array(data + rng.normal(0, 0.1, data.shape) > 0.4))
    fit()
    model.n_jobs = 2
    on_two = peak_memory(fit)
    model.n_jobs = 64
    assert peak_memory(fit) < 2 * on_two
