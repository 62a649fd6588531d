import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.tree import DecisionTreeClassifier

from javelina import CalibratedLabelRanking, GaussianNB, LinearSVC, LogisticRegression
from tests.contract import assert_same_bits, check_scikit_learn_contract, modules_in_pickle
from tests.memory import peak_memory

LEARNERS = [
    LinearSVC(tol=1e-18),
    LogisticRegression(tol=1e-18),
    GaussianNB(),
    DecisionTreeClassifier(max_depth=3, random_state=0),
]


def generated(n_rows=200, n_labels=7, n_features=20):
    rng = np.random.default_rng(1)
    Y = (rng.random((n_rows, n_labels)) < 0.25).astype(np.int64)
    X = Y @ rng.normal(size=(n_labels, n_features)) + 2 * rng.normal(size=(n_rows, n_features))
    return normalize(X), Y


def obvious_margins(learner, X, Y):
    n_labels = Y.shape[1]
    votes = np.zeros((len(X), n_labels + 1))
    padded = np.column_stack([Y, np.zeros(len(Y))])
    for a, b in combinations(range(n_labels + 1), 2):
        rows = ~np.isnan(Y[:, a]) if b == n_labels else padded[:, a] + padded[:, b] == 1
        wins = clone(learner).fit(X[rows], padded[rows, a]).predict(X)
        votes[:, a] += wins
        votes[:, b] += 1 - wins
    return votes[:, :-1] - votes[:, -1:]


def test_contract():
    expected = {"check_supervised_y_2d": "a column is one label, so it cannot hold three classes"}
    check_scikit_learn_contract(CalibratedLabelRanking(LinearSVC(tol=1e-12)), expected)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_votes_are_those_of_separately_fitted_pairs(learner):
    X, Y = generated(400, 5)
    Y = np.where(np.random.default_rng(0).random(Y.shape) < 0.1, np.nan, Y)
    model = CalibratedLabelRanking(learner).fit(X, Y)
    assert_same_bits(model.decision_function(X), obvious_margins(learner, X, Y))


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_labels", [1, 2, 9])
def test_quick_voting_gives_the_labels_of_full_voting(learner, form, n_labels):
    X, Y = generated(n_labels=n_labels)
    model = CalibratedLabelRanking(learner).fit(form(X), form(Y))
    labels, evaluations = model.predict(form(X), return_evaluations=True)
    np.testing.assert_array_equal(labels, model.decision_function(form(X)) > 0)
    np.testing.assert_array_equal(labels, model.predict(form(X)))
    assert labels.any()
    assert n_labels <= evaluations.min() <= evaluations.max() <= n_labels * (n_labels + 1) // 2
    assert n_labels < 9 or evaluations.mean() < 35


@pytest.mark.parametrize("n_labels", [3, 9])
def test_a_table_that_is_read_by_blocks_votes_as_its_rows_do(n_labels):
    X, Y = generated(n_labels=n_labels)
    model, table = CalibratedLabelRanking().fit(X, Y), np.asfortranarray(np.tile(X, (100, 1)))
    for method in (model.predict, model.decision_function):
        np.testing.assert_array_equal(method(table), np.tile(method(X), (100, 1)))
    table[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(table)


def test_quick_voting_is_exact_when_the_pairs_disagree_at_random():
    X, Y = generated(n_labels=19)
    model, rng = CalibratedLabelRanking().fit(X, Y), np.random.default_rng(0)
    model.pair_coef_ = rng.normal(size=model.pair_coef_.shape)
    model.calibration_.coef_[:] = rng.normal(size=model.calibration_.coef_.shape)
    model.calibration_.intercept_[:] = 0
    expected = model.decision_function(X) > 0
    assert 0.1 < expected.mean() < 0.9
    np.testing.assert_array_equal(model.predict(X), expected)


def test_81_labels_need_no_copy_of_the_data_and_few_evaluations():
    rng = np.random.default_rng(0)
    Y = np.eye(81, dtype=np.int8)[rng.integers(81, size=1500)]
    X = normalize(Y @ rng.normal(size=(81, 40)) + rng.normal(size=(1500, 40)) / 2)
    model = CalibratedLabelRanking(LogisticRegression(C=10)).fit(X, Y)
    assert len(model.pair_coef_) + len(model.calibration_.coef_) == 3321
    labels, evaluations = model.predict(X, return_evaluations=True)
    np.testing.assert_array_equal(labels, model.decision_function(X) > 0)
    assert (labels == Y).all(axis=1).mean() > 0.8
    assert evaluations.mean() < 3321 / 10


def test_pairs_train_without_copying_their_rows():
    X, Y = generated(2000, 3, 1000)
    model = CalibratedLabelRanking(n_jobs=1).fit(X, Y)
    peak = peak_memory(lambda: model.fit(X, Y))
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_constant_twin_and_unknown_labels(learner):
    X, Y = generated()
    Y = Y.astype(float)
    Y[:, :3], Y[:, 3] = (0, 1, np.nan), Y[:, 4]
    model = CalibratedLabelRanking(learner).fit(X, Y)
    margins = model.decision_function(X)
    np.testing.assert_array_equal(model.predict(X), margins > 0)
    assert (margins[:, 0] <= 0).all()
    assert (margins[:, 1] > 0).all()
    assert (margins[:, 2] <= 0).all()


def test_a_weight_repeats_a_row():
    X, Y = generated()
    counts, model = np.arange(len(X)) % 3, CalibratedLabelRanking(LinearSVC(tol=1e-18))
    repeated = clone(model).fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0))
    np.testing.assert_allclose(model.fit(X, Y, counts).pair_coef_, repeated.pair_coef_, atol=1e-7)


def test_frames_pickles_threads_and_grid_search():
    X, Y = generated(3000)
    frame = pd.DataFrame(Y, columns=list("abcdefg"))
    one, three = (CalibratedLabelRanking(n_jobs=n).fit(X, frame) for n in (1, 3))
    assert_same_bits(one.pair_coef_, three.pair_coef_)
    assert one.label_names_.tolist() == list("abcdefg")
    assert_same_bits(pickle.loads(pickle.dumps(one)).predict(X), three.predict(X))
    assert not any("javelina" in name and "._" in name for name in modules_in_pickle(one))
    search = GridSearchCV(CalibratedLabelRanking(), {"estimator__C": [1e-4, 1]}, cv=2)
    assert search.fit(X[:400], Y[:400]).best_params_ == {"estimator__C": 1}


def test_too_many_labels_are_refused_before_fitting():
    with pytest.raises(MemoryError, match="pairwise models"):
        CalibratedLabelRanking().fit(np.eye(3), sp.eye_array(3, 1_000_000))


@pytest.mark.parametrize("learner", [LinearSVC(), GaussianNB()], ids=repr)
def test_keep_ties_adds_the_labels_that_tie_with_the_calibration_label(learner):
    X, Y = generated(n_labels=9)
    model = CalibratedLabelRanking(learner).fit(X, Y)
    margins = model.decision_function(X)
    assert (margins == 0).any()
    np.testing.assert_array_equal(model.set_params(keep_ties=True).predict(X), margins >= 0)
    assert_same_bits(model.decision_function(X), margins)


def test_a_learners_generator_gives_the_same_bits_on_any_thread_count():
    X, Y = generated(3000)
    one, three = (
        CalibratedLabelRanking(LinearSVC(random_state=np.random.RandomState(0)), n_jobs=n).fit(X, Y)
        for n in (1, 3)
    )
    assert_same_bits(one.pair_coef_, three.pair_coef_)


@pytest.mark.parametrize("name", ["pair_coef_", "pair_intercept_"])
def test_edited_pairs_reach_no_kernel(name):
    X, Y = generated()
    model = CalibratedLabelRanking().fit(X, Y)
    setattr(model, name, getattr(model, name)[:3])
    with pytest.raises(ValueError, match=rf"{name} has shape .*need \(21,"):
        model.predict(X)


def test_a_subclass_with_its_own_fit_has_the_pairs_weights_too():
    class Own(LinearSVC):
        def fit(self, X, y):
            return super().fit(X, y)

    X, Y = generated()
    Y[:, :2] = 1, 0  # their pairs have no model
    own, base = (CalibratedLabelRanking(kind(tol=1e-18)).fit(X, Y) for kind in (Own, LinearSVC))
    np.testing.assert_allclose(own.pair_coef_, base.pair_coef_, atol=1e-7)
    np.testing.assert_allclose(own.pair_intercept_, base.pair_intercept_, atol=1e-7)
    assert not hasattr(CalibratedLabelRanking(GaussianNB()).fit(X, Y), "pair_coef_")
