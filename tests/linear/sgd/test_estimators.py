import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LogisticRegression

from javelina import PegasosSVC, SGDClassifier, SGDRegressor
from javelina.linear import _narrowing
from javelina.linear._losses import LOSSES
from javelina.linear._sgd.solvers.hogwild import hot_lines
from tests.contract import assert_same_bits, check_scikit_learn_contract, modules_in_pickle
from tests.linear.sgd.helpers import problem, weights_of
from tests.memory import peak_memory
from tests.reference.sgd import losses, objective

STRATEGIES = pytest.mark.parametrize("strategy", ["serial", "hogwild", "sync", "elastic"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", [SGDClassifier(), SGDClassifier("log_loss"), SGDRegressor()])
def test_contract(model):
    reason = "A weighted row is one larger step, a repeated row several: only the optimum is equal."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_scikit_learn_contract(model, dict.fromkeys(checks, reason))


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
def test_dense_and_sparse_agree_and_the_intercept_is_not_damped(penalty):
    X, _, y = problem(1000)
    model = SGDRegressor(penalty=penalty, random_state=0)
    dense, sparse = (clone(model).fit(rows, y + 100) for rows in (X, sp.csr_array(X)))
    assert_allclose(weights_of(sparse), weights_of(dense), atol=1e-9)
    assert sparse.intercept_[0] == pytest.approx(100.2, abs=0.1)


@STRATEGIES
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.filterwarnings("ignore:.*standardise X")
def test_huge_features_and_no_penalty_give_a_finite_fit(strategy, loss):
    X, y, _ = problem(600)
    model = SGDClassifier(loss, strategy=strategy, max_iter=5, tol=None, n_jobs=2, random_state=0)
    for settings in ({}, {"alpha": 0, "learning_rate": "invscaling"}):
        assert np.isfinite(weights_of(model.set_params(**settings).fit(X * 1e6, y))).all()


@STRATEGIES
@pytest.mark.filterwarnings("error")
def test_divergence_names_its_cause_and_leaves_no_model(strategy):
    X, _, y = problem(600)
    model = SGDRegressor(learning_rate="constant", eta0=50, strategy=strategy, n_jobs=2)
    with pytest.raises(ValueError, match=r"diverged.*learning rate"):
        model.fit(X, y)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    "settings", [{}, {"average": True}, {"penalty": "l1", "alpha": 0.01}, {"batch_size": 10}]
)
@pytest.mark.parametrize("schedule", ["auto", "optimal"])
def test_partial_fits_through_a_pickle_equal_one_fit(settings, schedule):
    X, y, _ = problem()
    model = SGDClassifier("log_loss", learning_rate=schedule, shuffle=False, **settings)
    model.partial_fit(X, y, [-1, 1])
    assert {name.split(".")[0] for name in modules_in_pickle(model)} == {"javelina", "numpy"}
    stored = pickle.loads(pickle.dumps(model))
    assert_same_bits(weights_of(stored.partial_fit(X, y)), weights_of(model.partial_fit(X, y)))
    whole = clone(model).set_params(max_iter=2, tol=None, average=settings.get("average", False))
    if schedule == "optimal":  # the automatic one goes by the rows seen so far
        assert_allclose(weights_of(model), weights_of(whole.fit(X, y)), atol=1e-10)


@pytest.mark.parametrize("kind", [SGDClassifier, SGDRegressor])
def test_a_sparsified_model_predicts_and_goes_on_learning_as_the_dense_one(kind):
    X, y, _ = problem()
    dense = kind(penalty="l1", alpha=0.05, warm_start=True, random_state=0).fit(X, y)
    stored = pickle.dumps(pickle.loads(pickle.dumps(dense)).sparsify())
    assert 0 < pickle.loads(stored).coef_.nnz < X.shape[1]
    assert_same_bits(pickle.loads(stored).densify().coef_, dense.coef_)
    for rows in X, sp.csr_array(X):
        assert_allclose(pickle.loads(stored).predict(rows), dense.predict(rows), atol=1e-12)
    for method in "partial_fit", "fit":
        models = pickle.loads(stored), pickle.loads(stored).densify()
        assert_same_bits(*(weights_of(getattr(model, method)(X, y)) for model in models))


def test_partial_fit_takes_batches_that_lack_a_class():
    X, y, _ = problem()
    model = SGDClassifier(learning_rate="optimal", random_state=0)
    for row in range(len(y)):
        model.partial_fit(X[row : row + 1], y[row : row + 1], classes=[1, -1])
    whole = clone(model).set_params(shuffle=False, max_iter=1, tol=None, average=False).fit(X, y)
    assert_allclose(weights_of(model), weights_of(whole), atol=1e-9)


def test_warm_start_goes_on_from_the_fitted_model():
    X, _, y = problem()
    model = SGDRegressor(learning_rate="constant", shuffle=False, average=False, tol=None)
    whole = clone(model).set_params(max_iter=4).fit(X, y)
    half = clone(model.set_params(max_iter=2, warm_start=True)).fit(X, y)
    given = clone(model).fit(X, y, half.coef_, half.intercept_)
    for fit in (given, model.fit(X, y).fit(X, y)):
        assert_allclose(weights_of(fit), weights_of(whole), atol=1e-12)


@pytest.mark.parametrize("model", [SGDClassifier(random_state=0), PegasosSVC()])
@pytest.mark.parametrize("names", [[3, 7, 100], ["ant", "bee", "cat"]])
def test_classes_keep_the_users_values(model, names):
    X, _, target = problem()
    codes, names = np.digitize(target, [-0.5, 0.7]), np.array(names)
    named, coded = clone(model).fit(X, names[codes]), clone(model).fit(X, codes)
    assert_same_bits(weights_of(named), weights_of(coded))
    assert_same_bits(named.predict(X), names[coded.predict(X)])


def test_class_weights_are_sample_weights():
    X, y, _ = problem()
    by_class = SGDClassifier(class_weight={-1: 3, 1: 0.5}, random_state=0).fit(X, y)
    by_row = SGDClassifier(random_state=0).fit(X, y, sample_weight=np.where(y < 0, 3, 0.5))
    assert_same_bits(weights_of(by_class), weights_of(by_row))


def test_early_stopping_keeps_the_best_model_and_waits_out_its_patience():
    X, _, y = problem(260, 100)
    seen = []
    model = SGDRegressor(early_stopping=True, n_iter_no_change=3, tol=0, learning_rate="constant")
    model.set_params(eta0=0.2, random_state=0, callback=lambda m: seen.append(weights_of(m)))
    model.fit(X[:80], y[:80], X_val=sp.csr_array(X[80:]), y_val=y[80:])
    curve = model.validation_loss_curve_
    assert len(curve) == len(model.loss_curve_) == model.n_iter_ == curve.argmin() + 4
    assert_same_bits(weights_of(model), seen[curve.argmin()])
    assert curve.min() == pytest.approx(
        losses("squared_error", model.predict(X[80:]), y[80:]).mean()
    )


def test_held_out_rows_are_a_part_of_each_class_and_never_trained_on():
    y = np.repeat([0, 1], [90, 10])
    model = SGDClassifier("log_loss", early_stopping=True, validation_fraction=0.2, max_iter=2)
    is_unseen = model.set_params(tol=None, random_state=0).fit(np.eye(100), y).coef_[0] == 0
    assert np.bincount(y[is_unseen]).tolist() == [18, 2]


def test_a_callback_stops_the_fit():
    X, y, _ = problem()
    model = SGDClassifier(tol=None, callback=lambda model: model.n_iter_ == 3).fit(X, y)
    assert model.n_iter_ == len(model.loss_curve_) == 3


def test_the_loss_curve_nears_the_objective_and_an_unfinished_fit_warns():
    X, y, _ = problem()
    model = SGDClassifier("log_loss", alpha=0.1, max_iter=200, tol=None, random_state=0).fit(X, y)
    assert model.loss_curve_[-1] == pytest.approx(objective(model, X, y, "log_loss", 0.1), rel=1e-3)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=2, tol=1e-3).fit(X, y)


def test_the_adaptive_rate_goes_on_where_a_constant_one_stalls():
    X, _, y = problem()
    model = SGDRegressor(eta0=0.3, average=False, random_state=0)
    constant, adaptive = (
        clone(model).set_params(learning_rate=name).fit(X, y) for name in ("constant", "adaptive")
    )
    assert adaptive.loss_curve_[-1] < 0.9 * constant.loss_curve_[-1]


@STRATEGIES
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_l1_finds_the_sparse_optimum(strategy, l1_ratio):
    X, _, y = problem(3000, 40)
    exact = ElasticNet(alpha=0.02, l1_ratio=l1_ratio, tol=1e-9).fit(X, y)
    model = SGDRegressor(penalty="elasticnet", alpha=0.02, l1_ratio=l1_ratio, strategy=strategy)
    model.set_params(max_iter=60, tol=None, n_jobs=2, random_state=0)
    model.set_params(eta0=2 if strategy == "sync" else 0.02).fit(sp.csr_array(X), y)
    ours, best = (objective(m, X, y, "squared_error", 0.02, l1_ratio) for m in (model, exact))
    assert ours < 1.01 * best
    assert np.sum(model.coef_ == 0) >= 0.7 * np.sum(exact.coef_ == 0) > 0


@pytest.mark.parametrize("settings", [{}, {"average": True}, {"penalty": "elasticnet"}])
def test_hogwild_shards_the_rare_features_of_a_wide_model(settings, monkeypatch):
    rng, n_rows, width = np.random.default_rng(0), 20_000, 300_000
    monkeypatch.setattr(_narrowing, "_NARROW", width)  # as if enough rows used every column
    names = rng.permutation(width)  # the frequent features lie anywhere
    columns = names[(width ** rng.random(n_rows * 20)).astype(int) - 1]
    X = sp.csr_array(
        (np.full(len(columns), 0.2), (np.arange(len(columns)) // 20, columns)), (n_rows, width)
    )
    scores = X @ rng.standard_normal(width)
    y = np.where(scores > np.median(scores), 1, -1)
    hot = hot_lines(X, 2500)
    assert np.isin(names[:100] // 16, hot).all()
    assert len(hot) < width / 16 / 2
    model = SGDClassifier("log_loss", max_iter=10, tol=None, n_jobs=2, random_state=0, **settings)
    l1_ratio = 0.15 if "penalty" in settings else 0
    serial, hogwild = (
        objective(model.set_params(strategy=name).fit(X, y), X, y, "log_loss", 1e-4, l1_ratio)
        for name in ("serial", "hogwild")
    )
    assert hogwild < 1.02 * serial


def test_many_rows_sorted_by_label_fit_as_well_as_shuffled_ones():
    X, y, _ = problem(120_000, 5, density=1)
    best = objective(LogisticRegression(C=1 / 12).fit(X, y), X, y, "log_loss", 1e-4)
    model = SGDClassifier("log_loss", max_iter=1, tol=None, random_state=0)
    for rows in (np.arange(len(y)), np.argsort(y)):
        assert objective(model.fit(X[rows], y[rows]), X, y, "log_loss", 1e-4) < 1.005 * best


@pytest.mark.parametrize(
    "model",
    [PegasosSVC(max_iter=2), PegasosSVC(max_iter=2, batch_size=100)]
    + [
        SGDClassifier(max_iter=1, tol=None, strategy=name, n_jobs=2)
        for name in ("serial", "hogwild", "sync", "elastic")
    ],
)
def test_a_memory_map_is_not_copied(model, tmp_path):
    X, y, _ = problem(5000, 200)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same_bits(model.fit(mapped, y).predict(mapped), model.predict(np.array(mapped)))
    assert peak_memory(lambda: model.fit(mapped, y)) < mapped.nbytes / 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda X, y: SGDClassifier(alpha=0, learning_rate="optimal").fit(X, y),
            "alpha must be > 0",
        ),
        (lambda X, y: SGDRegressor(eta0=0).fit(X, y), "eta0 must be > 0"),
        (lambda X, y: SGDRegressor(power_t=-1).fit(X, y), r"power_t.*range \[0"),
        (lambda X, y: SGDRegressor(learning_rate="pa1").fit(X, y), "loss='epsilon_insensitive'"),
        (lambda X, y: SGDClassifier("huber", learning_rate="pa2").fit(X, y), "loss='hinge'"),
        (lambda X, y: SGDClassifier().fit(X, y, X_val=X), "both X_val and y_val"),
        (lambda X, y: SGDClassifier().fit(X, y, X_val=X[:, 1:], y_val=y), "20 features"),
        (lambda X, y: SGDClassifier().fit(X, y, X_val=X, y_val=y + 5), "not among the classes"),
        (lambda X, y: SGDClassifier().fit(X, y, coef_init=[1, 2]), "coef_init"),
        (lambda X, y: SGDClassifier().fit(X, y, intercept_init=np.nan), "NaN"),
        (lambda X, y: SGDClassifier().partial_fit(X, y), "classes must be passed"),
        (lambda X, y: SGDClassifier().partial_fit(X, y, [0, 1]), "not among the classes"),
        (lambda X, y: SGDClassifier(warm_start=True).fit(X, y).fit(X, y + 1), "earlier classes"),
        (lambda X, y: SGDRegressor(early_stopping=True).fit(X[:1], y[:1]), "cannot split"),
        (
            lambda X, y: SGDClassifier(early_stopping=True, validation_fraction=0.99).fit(
                X[:100], y[:100]
            ),
            "Splitting 100 samples with validation_fraction=0.99",
        ),
        (lambda X, y: SGDRegressor(early_stopping=True).partial_fit(X, y), "early_stopping"),
        (lambda X, y: PegasosSVC().fit(X * 1e200, y), "overflowed"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(*problem()[:2])
