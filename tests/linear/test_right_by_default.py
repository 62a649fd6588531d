"""Default fits rank and classify as the optimum does, whatever the scale of the data or of C."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import normalize

from javelina import (
    BinaryRelevance,
    CalibratedLabelRanking,
    LabelTree,
    LinearSVC,
    LogisticRegression,
    LogisticRegressionCV,
)
from tests.reference.linear import newton_optimum

pytestmark = pytest.mark.filterwarnings("error")
each_kind = pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])


def table(n_rows=300, n_features=10, positives=0.5, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    if density < 1:
        X = normalize(np.abs(X) * (rng.random(X.shape) < density))
    signal = X @ rng.normal(size=n_features)
    signal = signal / signal.std() + rng.normal(size=n_rows) / 2
    return X, (signal > np.quantile(signal, 1 - positives)).astype(int)


def with_wild_cell(X, value):
    X = X.copy()
    X[3, 1] = value
    return X


def assert_scores_are_the_optimums(model, X, y, rows, form=np.asarray):
    """On `rows`, in units of the scores' spread."""
    loss = getattr(model, "loss", "logistic")
    balance = len(y) / (2 * np.bincount(y))[y] if model.class_weight else 1.0
    coef, intercept = newton_optimum(X, y, loss, model.C * balance)
    best = rows @ coef + intercept
    scores = model.fit(form(X), y).decision_function(rows)
    assert np.sqrt(np.mean((scores - best) ** 2)) < 0.1 * best.std()


CHANGES = {
    **{f"times {scale:g}": lambda X, s=scale: X * s for scale in (1e-6, 2e-3, 0.03, 1e6)},
    "unlike": lambda X: X * np.logspace(-4, 4, 10) + np.logspace(-3, 3, 10),
    "small and off centre": lambda X: X * 1e-3 + 1,
}


@each_kind
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("positives", [0.5, 0.01])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_any_scale_of_a_table(kind, change, positives, dtype):
    X, y = table(1000, positives=positives)
    X = CHANGES[change](X).astype(dtype)
    assert_scores_are_the_optimums(kind(), X, y, X)


@each_kind
@pytest.mark.parametrize("C", [1e-9, 1e-5, 1e-3, 0.03, 1])
@pytest.mark.parametrize("positives", [0.5, 0.2])
def test_any_C_on_sparse_unit_rows_with_balanced_classes(kind, C, positives):
    X, y = table(250, 400, positives, density=0.03)
    assert_scores_are_the_optimums(kind(C=C, class_weight="balanced"), X, y, X, sp.csr_array)


@each_kind
@pytest.mark.parametrize("C", [1e-3, 1])
@pytest.mark.parametrize("value", [1e4, -1e4, 1e9])
@pytest.mark.parametrize("shape", [(300, 10), (200, 300, 0.5, 0.03)], ids=str)
def test_one_wild_cell(kind, C, value, shape):
    X, y = table(*shape)
    form = sp.csr_array if len(shape) > 2 else np.asarray
    assert_scores_are_the_optimums(kind(C=C), with_wild_cell(X, value), y, X, form)


@each_kind
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weight", [1e-8, 1e-3])
def test_equal_classes_are_told_apart_under_tiny_uniform_weights(kind, form, weight):
    X, _ = table(300, 400, density=0.03)
    y = (X @ np.random.default_rng(1).normal(size=400)).argsort().argsort() // 50
    model = kind().fit(form(X), y, np.full(len(y), weight))
    tight = kind(C=weight, tol=0).fit(X, y)
    assert (model.predict(X) == tight.predict(X)).mean() > 0.97
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(l1_ratio=1), LogisticRegression(C=np.inf), LogisticRegression()],
    ids=repr,
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_column_of_timestamps_or_a_wild_cell_does_no_harm(model, form):
    X, y = table()
    clean = clone(model).fit(X, y)
    shifted = form(X + np.eye(10)[0] * 1.7e9)
    assert (clone(model).fit(shifted, y).predict(shifted) == clean.predict(X)).mean() > 0.98
    # The cell lies far on its row's own side, so the optimum hardly feels it.
    wild = with_wild_cell(X, 1e9 * np.sign(clean.coef_[0, 1]) * (2 * y[3] - 1))
    assert (clone(model).fit(form(wild), y).predict(X) == clean.predict(X)).mean() > 0.98


def test_separable_sparse_rows_of_a_huge_scale_converge():
    X, y = table(150, 400, density=0.03)
    huge = LinearSVC(fit_intercept=False).fit(sp.csr_array(X * 1e6), y)
    hard = LinearSVC(fit_intercept=False, C=1e6).fit(sp.csr_array(X), y)
    np.testing.assert_allclose(huge.coef_ * 1e6, hard.coef_, atol=0.03 * np.abs(hard.coef_).max())


@pytest.mark.parametrize("ratio", [0, 1e-6])
def test_the_small_end_of_a_path_ranks_as_its_optimum(ratio):
    X, y = table()
    options = {"Cs": [1e-4, 1e-2], "l1_ratios": [ratio / 100], "use_legacy_attributes": False}
    model = LogisticRegressionCV(scoring="roc_auc", **options).fit(X * 0.002, y)
    assert model.scores_.mean(axis=0).min() > 0.9


@each_kind
@pytest.mark.parametrize("wrapper", [BinaryRelevance, CalibratedLabelRanking, LabelTree])
def test_the_learners_of_labels_learn_from_small_features(kind, wrapper):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 10))
    signal = X @ rng.normal(size=(10, 6))
    Y = (signal > np.median(signal, axis=0)).astype(int)
    model = wrapper(kind(), **({"prune": 0.0} if wrapper is LabelTree else {})).fit(X * 1e-3, Y)
    best = model.predict_top_k(X * 1e-3, 1)[0] if wrapper is LabelTree else None
    if best is None:
        assert roc_auc_score(Y, model.decision_function(X * 1e-3)) > 0.9
    else:
        assert np.take_along_axis(Y, best, axis=1).mean() > 0.85


@pytest.mark.parametrize("version", ["1.9.1", "1.10.0"])
def test_class_weights_enter_the_folds_scores_as_in_the_installed_version(version, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", version)
    X, y = table(positives=0.1)
    options = {"Cs": [1.0], "class_weight": "balanced", "use_legacy_attributes": False}
    model = LogisticRegressionCV(**options).fit(X, y)
    for fold, (_, test) in enumerate(StratifiedKFold().split(X, y)):
        weights = model.coefs_paths_[fold, 0, 0, 0]
        predicted = X[test] @ weights[:-1] + weights[-1] > 0
        by_class, plain = balanced_accuracy_score(y[test], predicted), np.mean(predicted == y[test])
        assert model.scores_[fold, 0, 0] == pytest.approx(plain if version == "1.9.1" else by_class)
    assert model.solver_ == "lbfgs"
    assert not hasattr(LogisticRegressionCV(), "solver_")
