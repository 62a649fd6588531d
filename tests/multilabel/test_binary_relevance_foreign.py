"""Binary relevance with classifiers that are fitted a label at a time."""

import threading

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from javelina import BinaryRelevance, CalibratedLabelRanking
from javelina.multilabel import cross_validate
from tests.contract import assert_same_bits
from tests.multilabel.folds import fold_fitter
from tests.reference.bayes import shipped

rng = np.random.default_rng(0)
X = np.maximum(rng.normal(size=(120, 8)), 0)
Y = ((X - 0.4) @ rng.normal(size=(8, 4)) + rng.normal(size=(120, 4)) > 0.3).astype(np.int64)
GAPPY = np.where(rng.random(Y.shape) < 0.2, np.nan, Y)
WEIGHTS = rng.uniform(0.1, 3, 120)
ROWS = np.arange(120)


class FirstFeature(ClassifierMixin, BaseEstimator):
    """Has no scores. `fit` shows its `X` to `watch`."""

    def __init__(self, watch=None):
        self.watch = watch

    def fit(self, X, y):
        if self.watch:
            self.watch(X)
        return self

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "learner",
    [LogisticRegression(), LinearSVC(), DecisionTreeClassifier(max_depth=3, random_state=0)],
    ids=lambda learner: type(learner).__name__,
)
def test_each_label_is_the_learner_alone_on_its_known_rows(learner, layout):
    model = BinaryRelevance(learner, n_jobs=3).fit(layout(X), GAPPY, WEIGHTS)
    assert hasattr(model, "predict_proba") == hasattr(learner, "predict_proba")
    for label, y in enumerate(GAPPY.T):
        known = ~np.isnan(y)
        alone = clone(learner).fit(layout(X[known]), y[known], WEIGHTS[known])
        assert_same_bits(model.predict(layout(X))[:, label], alone.predict(X))
        if hasattr(alone, "predict_proba"):
            np.testing.assert_allclose(
                model.predict_proba(X)[:, label], alone.predict_proba(X)[:, 1]
            )
    assert np.isfinite(model.decision_function(X)).all()


def test_one_sided_and_unknown_labels_get_constants():
    target = np.column_stack([0 * ROWS, ROWS >= 0, ROWS * np.nan, Y[:, 0]])
    model = BinaryRelevance(LogisticRegression()).fit(X, target)
    assert model.estimators_[:3] == [None] * 3
    assert (model.predict_proba(X)[:, :3] == [0, 1, 0]).all()
    assert (model.predict(X)[:, :3] == [0, 1, 0]).all()
    np.testing.assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X))


def test_a_learner_without_scores_still_predicts():
    model = BinaryRelevance(FirstFeature()).fit(X, Y)
    assert (model.predict(X) == (X[:, :1] > 0)).all()


def test_without_a_threshold_the_learners_own_predict_decides():
    learner = FixedThresholdClassifier(LogisticRegression(), threshold=0.2)
    model = BinaryRelevance(learner).fit(X, Y)
    expected = np.column_stack([clone(learner).fit(X, y).predict(X) for y in Y.T])
    assert (expected != (model.decision_function(X) > 0)).any()
    assert_same_bits(model.predict(X), expected)
    assert (model._block_predictor()(X)[1] == expected).all()


@pytest.mark.parametrize(
    "learner",
    [DecisionTreeClassifier(random_state=0), make_pipeline(SimpleImputer(), LogisticRegression())],
    ids=["tree", "pipeline"],
)
def test_missing_features_reach_a_learner_that_takes_them(learner):
    data = np.where(X > 1.5, np.nan, X)
    expected = clone(learner).fit(data, Y[:, 0]).predict(data)
    assert_same_bits(BinaryRelevance(learner).fit(data, Y).predict(data)[:, 0], expected)
    for model in (BinaryRelevance(learner), CalibratedLabelRanking(learner)):
        assert cross_validate(model, data, Y, cv=2)["micro_auc"].min() > 0.5
        with pytest.raises(ValueError, match="infinity"):
            model.fit(np.nan_to_num(data, nan=np.inf, posinf=np.inf), Y)
    with pytest.raises(ValueError, match="X contains NaN"):
        BinaryRelevance().fit(data, Y)


def test_weights_reach_the_last_step_of_a_pipeline():
    pipeline, scaled = (
        make_pipeline(StandardScaler(), GaussianNB()),
        StandardScaler().fit_transform(X),
    )
    np.testing.assert_allclose(
        BinaryRelevance(pipeline).fit(X, Y, WEIGHTS).predict_proba(X),
        BinaryRelevance(GaussianNB()).fit(scaled, Y, WEIGHTS).predict_proba(scaled),
    )
    ranking = CalibratedLabelRanking(pipeline).fit(X, Y, WEIGHTS)
    weight = ranking._pair_models[0][-1].class_count_.sum()
    assert weight == pytest.approx(WEIGHTS[Y[:, 0] != Y[:, 1]].sum())


def test_a_precomputed_kernel_is_cut_on_both_sides():
    model, kernel = BinaryRelevance(SVC(kernel="precomputed")), X @ X.T
    expected = cross_validate(BinaryRelevance(SVC(kernel="linear")), X, Y, cv=2)
    np.testing.assert_allclose(
        cross_validate(model, kernel, Y, cv=2)["micro_auc"], expected["micro_auc"], 1e-3
    )
    with pytest.raises(ValueError, match="may have no unknown label"):
        model.fit(kernel, GAPPY)
    with pytest.raises(ValueError, match="cannot take a precomputed kernel"):
        CalibratedLabelRanking(model.estimator).fit(kernel, Y)


def test_scikit_learns_settings_reach_every_thread():
    barrier, seen = threading.Barrier(2, timeout=30), []

    def watch(data):
        barrier.wait()
        seen.append(get_config()["working_memory"])

    with config_context(working_memory=7):
        BinaryRelevance(FirstFeature(watch), n_jobs=2).fit(X, Y)
        cross_validate(BinaryRelevance(FirstFeature(watch)), X, Y[:, :1], cv=2, n_jobs=2)
    assert seen == [7] * 6


def test_a_probability_equal_to_the_threshold_is_not_above_it():
    for threshold in (0, 0.4):
        model = BinaryRelevance(KNeighborsClassifier(5), threshold=threshold).fit(X, Y)
        expected = model.predict_proba(X) > threshold
        assert (model.predict(X) == expected).all()
        assert_same_bits(model._block_predictor()(X)[1], expected)


def test_thresholds_are_tuned_on_probabilities():
    model = BinaryRelevance(LogisticRegression(), threshold="tuned", random_state=0).fit(X, GAPPY)
    assert len(set(model.thresholds_)) == 4
    assert (model.predict(X) == (model.predict_proba(X) > model.thresholds_)).all()


def test_batches_and_weights_reach_the_learner():
    target = GAPPY.copy()
    target[:30, 0], target[:30, 1] = np.nan, 0
    model = BinaryRelevance(MultinomialNB())
    for rows in np.split(ROWS, [30, 70]):
        model.partial_fit(X[rows], target[rows], sample_weight=WEIGHTS[rows])
    whole = BinaryRelevance(MultinomialNB()).fit(X, target, WEIGHTS)
    np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X))


def test_a_failed_batch_changes_no_label():
    model = BinaryRelevance(MultinomialNB(), n_jobs=1).partial_fit(X, Y)
    before, data, target = model.predict_proba(X), X.copy(), Y.astype(float)
    data[0], target[0, :3] = -1, np.nan  # only the last label sees the bad row
    with pytest.raises(ValueError, match="Negative values") as caught:
        model.partial_fit(data, target)
    assert caught.value.__notes__ == ["While fitting the label in column 3 of Y."]
    assert_same_bits(model.predict_proba(X), before)


def test_the_seed_reaches_a_learner_that_has_none():
    first, again, other = (
        BinaryRelevance(SGDClassifier(), random_state=seed).fit(X, Y).coef_ for seed in (0, 0, 1)
    )
    assert_same_bits(first, again)
    assert (first != other).any()


def test_a_fold_is_a_fit_on_its_rows():
    model = BinaryRelevance(make_pipeline(StandardScaler(), LogisticRegression()))
    fold = shipped(fold_fitter(model, X, GAPPY))(ROWS[20:], ROWS[:20])
    assert_same_bits(fold.predict_proba(X), model.fit(X[20:], GAPPY[20:]).predict_proba(X))


def test_dense_layout_serves_a_learner_that_takes_no_sparse_input():
    model = BinaryRelevance(GaussianNB(), layout="dense").fit(sp.csr_array(X), Y)
    expected = BinaryRelevance(GaussianNB()).fit(X, Y).predict_proba(X)
    assert_same_bits(model.predict_proba(sp.csr_array(X)), expected)
    with pytest.raises(TypeError, match=r"[Ss]parse"):
        BinaryRelevance(GaussianNB()).fit(sp.csr_array(X), Y)


def test_the_learner_gets_the_callers_rows_and_cannot_change_them():
    seen = []
    BinaryRelevance(FirstFeature(seen.append)).fit(X, Y)
    assert [np.shares_memory(data, X) and not data.flags.writeable for data in seen] == [True] * 4


def test_unsorted_columns_are_sorted_on_a_copy():
    data = sp.csr_array(X[:, ::-1])
    data = sp.csr_array((data.data, 7 - data.indices.astype(np.int64), data.indptr), X.shape)
    indices = data.indices.copy()
    model = BinaryRelevance(DecisionTreeClassifier(random_state=0))
    assert_same_bits(model.fit(data, Y).predict(data), model.fit(X, Y).predict(X))
    ranking = CalibratedLabelRanking(model.estimator)
    assert_same_bits(ranking.fit(data, Y).predict(data), ranking.fit(X, Y).predict(X))
    assert_same_bits(data.indices, indices)


@pytest.mark.parametrize(("copies", "at_once"), [(1.5, 1), (6.5, 2)])
def test_the_memory_limit_bounds_the_labels_at_once(copies, at_once):
    barrier, threads = threading.Barrier(at_once, timeout=30), set()

    def watch(data):
        threads.add(threading.get_ident())
        barrier.wait()

    BinaryRelevance(FirstFeature(watch), memory_limit=copies * X.nbytes, n_jobs=4).fit(X, GAPPY)
    assert len(threads) == at_once


def test_what_cannot_work_is_refused():
    with pytest.raises(MemoryError, match="Raise memory_limit"):
        BinaryRelevance(FirstFeature(), memory_limit=X.nbytes / 2).fit(X, GAPPY)
    with pytest.raises(TypeError, match="does not take sample_weight"):
        BinaryRelevance(KNeighborsClassifier()).fit(X, Y, WEIGHTS)
    with pytest.raises(ValueError, match="must be a classifier"):
        BinaryRelevance(LinearRegression()).fit(X, Y)
    with pytest.raises(ValueError, match="needs all rows at once"):
        BinaryRelevance(MultinomialNB(), threshold="tuned").partial_fit(X, Y)
