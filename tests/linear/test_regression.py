"""The exact regressors, against slow references and scikit-learn, on generated data."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from scipy.special import kl_div
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, ShuffleSplit

import javelina
from javelina import ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearSVR, Ridge, RidgeCV
from javelina._data.rows import read_only
from javelina.linear._exact import axes
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.least_squares import elastic_net
from javelina.linear._exact.newton import solver as newton
from tests.contract import check_scikit_learn_contract
from tests.memory import peak_memory
from tests.reference.regression import (
    elastic_net_optimum,
    fitted_objective,
    leave_one_out_errors,
    objective,
    ridge_optimum,
)

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LinearSVR"]
LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
SHAPES = pytest.mark.parametrize("shape", [(120, 9), (30, 70)], ids=["tall", "wide"])
INTERCEPTS = pytest.mark.parametrize("fit_intercept", [True, False])


def generated(shape, n_targets=1, density=0.5):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + rng.normal(size=(shape[0], 1))) * (rng.random(shape) < density)
    X[:, 0] = rng.normal(3, 1, shape[0])
    Y = X[:, :6] @ rng.normal(size=(6, n_targets)) + rng.normal(5, 0.5, (shape[0], n_targets))
    return X, Y if n_targets > 1 else Y[:, 0], np.arange(shape[0]) % 4 / 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        RidgeCV(),
        RidgeCV(cv=3),
        Lasso(alpha=0.01, tol=1e-14),
        ElasticNet(alpha=0.01, tol=0),
        LassoCV(alphas=4, cv=3, tol=1e-14),
        ElasticNetCV(alphas=4, cv=3, tol=0),
        LinearSVR(loss="squared_epsilon_insensitive", tol=0),
        javelina.PoissonRegressor(tol=0),
    ],
    ids=str,
)
def test_scikit_learns_checks(model):
    check_scikit_learn_contract(model)


def assert_like(ours, theirs, *names, tolerance=1e-6):
    for name in ("coef_", "intercept_", *names):
        got, expected = getattr(ours, name), getattr(theirs, name)
        assert np.shape(got) == np.shape(expected), name
        np.testing.assert_allclose(got, expected, tolerance, tolerance, err_msg=name)


@LAYOUTS
@SHAPES
@INTERCEPTS
@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Ridge", {"alpha": 2.0}),
        ("Lasso", {"alpha": 0.05, "tol": 1e-12, "max_iter": 10**5}),
        ("ElasticNet", {"alpha": 0.05, "tol": 1e-14, "max_iter": 10**5, "positive": True}),
    ],
)
def test_the_model_is_scikit_learns(name, params, n_targets, fit_intercept, shape, layout):
    X, y, weights = generated(shape, n_targets)
    kinds = getattr(javelina, name), getattr(linear_model, name)
    ours, theirs = (kind(fit_intercept=fit_intercept, **params) for kind in kinds)
    assert_like(ours.fit(layout(X), y, weights), theirs.fit(X, y, weights), tolerance=1e-5)
    np.testing.assert_allclose(ours.predict(layout(X)), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "density"),
    [((900, 130), 1), ((3000, 130), 0.03), ((600, 400), 0.02), ((300, 900), 0.02), ((40, 5000), 1)],
)
def test_ridge_by_each_method_with_an_alpha_for_each_target(shape, density):
    X, Y, weights = generated(shape, 3, density)
    X[:, 0] += 1e6
    alphas = [0.5, 30, 0.5]
    model = Ridge(alphas, tol=1e-6).fit(X if density == 1 else sp.csr_array(X), Y, weights)
    for coef, y, alpha in zip(model.coef_, Y.T, alphas, strict=True):
        np.testing.assert_allclose(coef, ridge_optimum(X, y, weights, alpha)[0], atol=1e-5)


@LAYOUTS
@SHAPES
def test_positive_ridge(shape, layout):
    X, y, weights = generated(shape)
    model = Ridge(3, positive=True).fit(layout(X), y, weights)
    expected = elastic_net_optimum(X, y, weights, 0, 3 / weights.sum(), positive=True)[0]
    assert (model.coef_ == 0).any()
    np.testing.assert_allclose(model.coef_, expected, atol=1e-3)


@LAYOUTS
@SHAPES
@INTERCEPTS
@pytest.mark.parametrize(
    "params",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True, "alphas": np.logspace(-2, 2, 12)},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True, "alpha_per_target": True},
        {"scoring": "r2"},
        {"cv": 3},
        {"cv": ShuffleSplit(2, random_state=0), "scoring": "neg_mean_squared_error"},
    ],
    ids=" ".join,
)
def test_ridge_cv_is_scikit_learns(params, fit_intercept, shape, layout):
    X, Y, weights = generated(shape, 2)
    for y, w in (Y, weights + 1), (Y[:, 0], None):
        params = params | {"alpha_per_target": y.ndim > 1 and "alpha_per_target" in params}
        ours = RidgeCV(fit_intercept=fit_intercept, **params).fit(layout(X), y, w)
        theirs = linear_model.RidgeCV(fit_intercept=fit_intercept, **params).fit(X, y, w)
        stored = ["cv_results_"] * ("store_cv_results" in params)
        assert_like(ours, theirs, "alpha_", "best_score_", *stored)


@LAYOUTS
@SHAPES
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LassoCV", {"positive": True}),
        ("LassoCV", {"cv": ShuffleSplit(2, random_state=0), "fit_intercept": False}),
        ("ElasticNetCV", {"l1_ratio": [0.3, 0.9]}),
        ("ElasticNetCV", {"l1_ratio": [0.3, 0.9], "alphas": [0.1, 1, 0.03]}),
    ],
)
def test_a_path_is_scikit_learns(name, params, shape, layout):
    X, y, weights = generated(shape)
    params = {"alphas": 6, "eps": 0.01, "tol": 1e-12, "max_iter": 10**5, **params}
    ours = getattr(javelina, name)(**params).fit(layout(X), y, weights)
    theirs = getattr(linear_model, name)(**params).fit(X, y, weights)
    assert_like(ours, theirs, "alpha_", "alphas_", "mse_path_", tolerance=1e-4)


def raw_tables(shape):
    X, y, _ = generated(shape)
    rng = np.random.default_rng(1)
    yield "unlike", (X + rng.uniform(0, 30, shape[1])) * np.logspace(-3, 5, shape[1]), y
    yield "timestamp", np.c_[X, rng.uniform(1.7e9, 1.8e9, len(X))], y
    yield "far from zero", X + 1e8, y + 1e9
    yield "constant and copied", np.c_[X, X[:, :3], np.full(len(X), 0.1), 0 * y], y
    yield "nearly copied", np.c_[X, X[:, :3] + rng.normal(0, 1e-4, (len(X), 3))] * 1e3, y
    yield "tiny targets", X, y * 1e-12
    yield "huge targets", X, y * 1e6
    yield "constant target", X, 0 * y + 0.1


@LAYOUTS
@SHAPES
def test_raw_data_gives_the_optimum_without_a_warning(shape, layout):
    for title, X, y in raw_tables(shape):
        ones, count = np.ones(len(y)), len(y)
        for model in (Ridge(), RidgeCV(), Lasso(), ElasticNet(), LassoCV(), ElasticNetCV()):
            alpha = getattr(model.fit(layout(X), y), "alpha_", 1)
            if isinstance(model, Ridge | RidgeCV):
                strengths, best = (0, alpha / count), ridge_optimum(X, y, ones, alpha)
            else:
                ratio = getattr(model, "l1_ratio", 1)
                strengths = alpha * ratio, alpha * (1 - ratio)
                best = elastic_net_optimum(X, y, ones, *strengths)
            reached = objective(X, y, model.coef_, model.intercept_, *strengths)
            least = objective(X, y, *best, *strengths)
            assert reached <= least * 1.0002 + 1e-28 * y.max() ** 2, (title, model)
        assert np.isfinite(LinearSVR().fit(layout(X), y).coef_).all()


@LAYOUTS
@SHAPES
def test_leaving_one_out_on_raw_data(shape, layout):
    for title, X, y in list(raw_tables(shape))[:4]:
        model = RidgeCV([0.1, 10], store_cv_results=True).fit(layout(X), y)
        expected = np.square([leave_one_out_errors(X, y, alpha) for alpha in (0.1, 10)]).T
        np.testing.assert_allclose(model.cv_results_, expected, 1e-3, 1e-5, err_msg=title)


@SHAPES
@pytest.mark.parametrize("kind", [Ridge, Lasso])
def test_no_penalty_on_collinear_columns_is_least_squares(kind, shape):
    X, y, _ = generated(shape)
    X = np.c_[X, X[:, :2], np.ones(len(X))]
    expected = linear_model.LinearRegression().fit(X, y).predict(X)
    np.testing.assert_allclose(kind(alpha=0).fit(X, y).predict(X), expected, atol=1e-6)


@LAYOUTS
@SHAPES
@INTERCEPTS
def test_no_penalty_gives_the_shortest_model(fit_intercept, shape, layout):
    X, y, _ = generated(shape)
    X = np.c_[X, X[:, :2] * [1, 30], X[:, 2] - X[:, 3], np.eye(3)[np.arange(len(X)) % 3]]
    X, y = np.r_[X, X[:4]], np.r_[y, y[:4] + 1]
    centred = X - X.mean(axis=0) * fit_intercept
    expected = np.linalg.lstsq(centred, y - y.mean() * fit_intercept, 1e-10)[0]
    model = Ridge(alpha=0, fit_intercept=fit_intercept).fit(layout(X), y)
    np.testing.assert_allclose(model.coef_, expected, atol=2e-8)


def test_copies_share_their_weight_beside_columns_of_any_scale():
    X, y, _ = generated((120, 9))
    scales = np.logspace(-8, 8, 9)
    expected = ridge_optimum(X, y, np.ones(120), 0)[0] / scales
    expected = np.r_[expected, expected[[0, 8]]] / np.r_[2, [1] * 7, 2, 2, 2]
    model = Ridge(alpha=0).fit((X * scales)[:, [*range(9), 0, 8]], y)
    np.testing.assert_allclose(model.coef_, expected, 1e-8)


@INTERCEPTS
def test_ridge_on_wide_sparse_columns_of_one_scale(fit_intercept):
    X, y, weights = generated((400, 1500), density=0.03)
    X /= np.sqrt(weights @ X**2) + 1e-9
    ours = Ridge(fit_intercept=fit_intercept).fit(sp.csr_array(X), y, weights)
    assert ours.n_iter_ < 60
    theirs = linear_model.Ridge(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_like(ours, theirs, tolerance=1e-3)


def sparse_raw_table():
    """Wide, with a few common columns and many rare ones, on scales a millionfold apart."""
    rng = np.random.default_rng(0)
    Z = rng.exponential(size=(200, 900)) * (rng.random((200, 900)) < 8 / np.arange(10, 910))
    Y = Z @ rng.normal(size=(900, 3)) / 8
    return Z * 10 ** rng.uniform(-4, 2, 900), Y, np.arange(200) % 4 / 2


@INTERCEPTS
@pytest.mark.parametrize("name", ["Ridge", "LinearSVR", "PoissonRegressor"])
def test_descent_alone_fits_wide_sparse_columns_of_unlike_scales(name, fit_intercept, monkeypatch):
    X, Y, weights = sparse_raw_table()
    y = np.random.default_rng(0).poisson(np.exp(Y[:, 0] / 2)) if "Poisson" in name else Y[:, 0]
    model = getattr(javelina, name)(fit_intercept=fit_intercept, tol=1e-3)
    exact = sklearn.clone(model).set_params(tol=1e-7).fit(X, y, weights)
    X[weights == 0, :5] = 1e30  # These rows do not count.
    monkeypatch.setattr(newton, "solve", None)
    model.fit(sp.csr_array(X), y, weights)
    kept = np.repeat(np.arange(200), (2 * weights).astype(int))  # The weights are halves of these.

    def reached(fitted):
        scores = X[kept] @ fitted.coef_ + fitted.intercept_
        if name == "PoissonRegressor":
            loss = (kl_div(y[kept], np.exp(scores))).mean()
        else:
            errors = np.abs(scores - y[kept])
            loss = (errors**2 / 2 if name == "Ridge" else errors).sum() / 2
        squares = fitted.coef_ @ fitted.coef_ + np.sum(fitted.intercept_) ** 2 * ("SVR" in name)
        return loss + squares / 2

    assert reached(model) == pytest.approx(reached(exact), rel=2e-6 if name == "Ridge" else 1e-3)


@pytest.mark.parametrize("offset", [0, 50])
def test_wide_sparse_ridge_reaches_its_gap_beyond_float32(offset):
    X, Y, weights = sparse_raw_table()
    X, Y, weights = np.r_[X, X[:, ::-1]], np.r_[Y, Y] + offset, np.r_[weights, weights]
    ours, exact = (Ridge().fit(rows, Y, weights) for rows in (sp.csr_array(X), X))
    assert ours.solver_ == "sparse_cg"
    assert np.linalg.norm(ours.coef_ - exact.coef_) < 2e-4 * np.linalg.norm(exact.coef_)


@pytest.mark.parametrize("model", [Ridge(), javelina.PoissonRegressor(alpha=0.01)], ids=str)
def test_a_wide_sparse_fit_uses_a_column_far_from_zero(model):
    X, _, _ = generated((300, 2000), density=0.005)
    y = np.exp(X[:, 0] / 3)
    X[:, 0] += 20_000
    expected = sklearn.clone(model).fit(X - X.mean(axis=0), y).coef_[0]
    assert model.fit(sp.csr_array(X), y).coef_[0] == pytest.approx(expected, rel=0.01)


def test_a_descent_that_diverges_is_dropped(monkeypatch):
    X, Y, _ = sparse_raw_table()
    X, model = sp.csr_array(X), LinearSVR(loss="squared_epsilon_insensitive")
    expected = model.fit(X, Y[:, 0]).predict(X)
    evened = dual._evened

    def with_long_steps(*given):
        problem, shares = evened(*given)
        return problem._replace(norms=read_only(problem.norms / 50)), shares

    monkeypatch.setattr(dual, "_evened", with_long_steps)
    np.testing.assert_allclose(model.fit(X, Y[:, 0]).predict(X), expected, atol=0.05)


def test_sparse_counts_too_close_for_float32_are_told_apart():
    X = sp.csr_array(generated((60, 2000), density=0.01)[0])
    y = 1e9 + 3 * X[:, [0]].toarray()[:, 0]
    assert np.abs(javelina.PoissonRegressor().fit(X, y).predict(X) - y).max() < 0.01


@LAYOUTS
@pytest.mark.parametrize("count", [2e4, 1e10])
def test_poisson_finds_large_counts_from_a_rate_of_one(count, layout):
    """Without an intercept the first step is about as long as the counts are large."""
    X, y = np.tile(np.eye(150), (2, 1)), np.tile(count * np.linspace(1, 2, 150), 2)
    model = javelina.PoissonRegressor(alpha=1e-3, fit_intercept=False).fit(layout(X), y)
    np.testing.assert_allclose(model.predict(X), y, rtol=1e-3)


def test_svr_stops_at_a_vertex(monkeypatch):
    """At so small a C every row pulls with all its cost, and the weights are the columns' sums."""
    X = np.random.default_rng(0).normal(size=(500, 4)) / 4
    monkeypatch.setattr(newton, "solve", None)
    model = LinearSVR().fit(X, 1e5 + 3e4 * X[:, 0])
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], np.r_[X.sum(0), 500], 1e-4)


def test_the_products_of_a_thin_table_with_a_column_far_from_zero():
    X, Y, weights = generated((3000, 120), 2, density=0.01)
    X[:, 0] += 1e6
    model = Ridge().fit(sp.csr_array(X), Y, weights)
    np.testing.assert_allclose(model.coef_, Ridge().fit(X, Y, weights).coef_, atol=1e-9)


@pytest.mark.parametrize("shape", [(20_000, 8), (40, 4000)], ids=["tall", "wide"])
@pytest.mark.parametrize("name", [*NAMES, "PoissonRegressor"])
def test_a_value_that_is_not_finite_in_a_large_table_is_named(name, shape):
    X, y = np.ones(shape), np.arange(shape[0]) % 3
    for row, value, cause in (0, np.inf, "infinity"), (-1, np.nan, "NaN"):
        X[row, -1] = value
        for weights in None, np.r_[0, np.ones(len(y) - 2), 0]:
            with pytest.raises(ValueError, match=f"X contains {cause}"):
                getattr(javelina, name)().fit(X, y, weights)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_the_support_vector_regression_is_scikit_learns(loss):
    X, y, _ = generated((120, 9))
    params = {"loss": loss, "epsilon": 0.3, "intercept_scaling": 2, "tol": 1e-8, "max_iter": 10**6}
    assert_like(LinearSVR(**params).fit(X, y), svm.LinearSVR(**params).fit(X, y), tolerance=2e-3)


@pytest.mark.parametrize("name", [*NAMES, "PoissonRegressor"])
def test_the_constructor_has_scikit_learns_names_and_takes_its_defaults(name):
    theirs = getattr(svm if name == "LinearSVR" else linear_model, name)
    X, y, _ = generated((120, 9))
    params = theirs().get_params().items()
    current = {key: value for key, value in params if value not in ("deprecated", "warn")}
    model = getattr(javelina, name)(**current)
    assert model.fit(X, y - y.min()).score(X, y - y.min()) > 0.1


@LAYOUTS
@INTERCEPTS
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_the_poisson_regression_is_scikit_learns(alpha, fit_intercept, layout):
    X, y, weights = generated((120, 9))
    counts = np.random.default_rng(0).poisson(np.exp((y - y.mean()) / y.std()))
    params = {"alpha": alpha, "fit_intercept": fit_intercept, "solver": "newton-cholesky"}
    ours = javelina.PoissonRegressor(tol=1e-12, **params).fit(layout(X), counts, weights)
    theirs = linear_model.PoissonRegressor(tol=1e-12, **params).fit(X, counts, weights)
    assert_like(ours, theirs, tolerance=1e-5)
    assert ours.score(X, counts, weights) == pytest.approx(theirs.score(X, counts, weights), 1e-5)
    for target in (counts - 1, 0 * counts):
        with pytest.raises(ValueError, match="counts or rates"):
            ours.fit(X, target)


@LAYOUTS
@INTERCEPTS
@SHAPES
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("spread", [1, 300])
def test_an_l1_poisson_regression_is_at_its_optimum(spread, l1_ratio, shape, fit_intercept, layout):
    X, y, weights = generated(shape)
    counts = np.random.default_rng(0).poisson(np.exp((y - y.mean()) / y.std()))
    X = X * np.geomspace(1, spread, X.shape[1])
    params = {"alpha": 0.1, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept, "tol": 1e-12}
    model = javelina.PoissonRegressor(**params).fit(layout(X), counts, weights)
    errors, w = weights * (model.predict(X) - counts) / weights.sum(), model.coef_
    pull = -(errors @ X + 0.1 * (1 - l1_ratio) * w) / (0.1 * l1_ratio)
    assert w.any()
    assert np.abs(pull).max() < 1.01
    assert pull[w != 0] == pytest.approx(np.sign(w[w != 0]), abs=0.01)
    assert abs(errors.sum()) < 1e-5 or not fit_intercept


@SHAPES
def test_a_poisson_regression_on_raw_data_needs_no_tighter_tol(shape):
    Z, z, _ = generated(shape)
    tables = [table for table in raw_tables(shape) if table[0] != "far from zero"]
    for title, X, y in [*tables, ("far rows", Z + 1e8, z), ("large counts", Z, z + 1e6)]:
        counts = np.abs(y)
        models = [javelina.PoissonRegressor(tol=tol).fit(X, counts) for tol in (1e-4, 1e-9)]
        reached, least = (fitted_objective(X, counts, model, model) for model in models)
        assert reached <= 1.001 * least + 1e-14 * counts.max(), title


def test_a_warm_start_at_the_optimum_has_nothing_to_do_and_a_wild_one_does_no_harm():
    X, Y, _ = generated((120, 9), 2)
    model = Lasso(0.01, warm_start=True).fit(X, Y)
    expected = model.coef_
    assert model.fit(X, Y).n_iter_ == [0, 0]
    model.coef_ = expected * 1e20
    np.testing.assert_allclose(model.fit(X, Y).coef_, expected)


def test_groups_are_routed_to_the_splitter():
    X, y, _ = generated((120, 9))
    groups = np.arange(120) % 7
    folds = list(GroupKFold(3).split(X, y, groups))
    for kind in (LassoCV, RidgeCV):
        with sklearn.config_context(enable_metadata_routing=True):
            model = kind(cv=GroupKFold(3)).fit(X, y, groups=groups)
        assert_like(model, kind(cv=folds).fit(X, y), "alpha_", tolerance=0)


def test_too_few_rounds_are_reported():
    X, y, _ = generated((30, 70))
    for model in (Lasso(1e-4, max_iter=1), LassoCV(max_iter=0), LinearSVR(max_iter=1)):
        with pytest.warns(ConvergenceWarning, match="max_iter="):
            model.fit(X, y)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Ridge([1, 2]), "alpha has 2 values"),
        (Ridge([-1]), "alpha must list"),
        (RidgeCV([0, 1]), "alphas must list"),
        (RidgeCV(cv=3, alpha_per_target=True), "need cv=None"),
        (ElasticNetCV(l1_ratio=0), "l1_ratio=0"),
        (LassoCV(alphas=[np.nan]), "alphas must list"),
        (LassoCV(cv=[([0, 500], [1])]), "does not index"),
    ],
)
def test_a_bad_parameter_is_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*generated((120, 9))[:2])


@SHAPES
@pytest.mark.parametrize("kind", [Ridge, RidgeCV, Lasso, LassoCV])
def test_values_whose_squares_overflow_are_refused(kind, shape):
    X, y, _ = generated(shape)
    for rows, target in (X * 1e200, y), (X, y * 1e200):
        with pytest.raises(ValueError, match="overflow"):
            kind().fit(rows, target)


@pytest.mark.parametrize(
    "cv", [None, ShuffleSplit(2, random_state=0)], ids=["in order", "shuffled"]
)
def test_a_tall_path_needs_no_memory_by_rows_and_alphas(cv):
    X, y, _ = generated((40_000, 8))
    model = LassoCV(alphas=1000, cv=cv, n_jobs=256)  # rows × alphas × threads would be 160 GB
    assert peak_memory(lambda: model.fit(X, y)) < 20e6
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("offset", [0, 1e4])
def test_svr_fits_a_wide_table_of_unlike_scales_in_few_steps(offset):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(100, 300))
    X, y = Z * 10 ** rng.uniform(-4, 4, 300) + offset, Z[:, :10].sum(axis=1)
    model = LinearSVR().fit(X, y)
    # At this C the optimum is the shortest model that fits every row.
    shortest = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0]
    assert fitted_objective(X, y, model, model) == pytest.approx(shortest @ shortest / 2, rel=1e-3)
    assert model.n_iter_ < 450


def test_poisson_stops_where_rounding_hides_the_gain_of_huge_counts():
    X = np.random.default_rng(0).normal(size=(30, 80))
    y = 1e9 + 3 * X[:, 0]
    model = javelina.PoissonRegressor().fit(X, y)
    assert np.abs(model.predict(X) - y).max() < 1e-3


@LAYOUTS
@pytest.mark.parametrize("size", [7, 8, 63, 161])
def test_ridge_at_each_padding_of_a_tile(layout, size):
    X, Y, weights = generated((400, size), n_targets=2)
    model = Ridge().fit(layout(X), Y, weights)
    np.testing.assert_allclose(model.coef_[1], ridge_optimum(X, Y[:, 1], weights, 1)[0], atol=1e-9)


def test_a_target_may_be_a_column_of_a_table():
    X, Y, _ = generated((50, 6), n_targets=3)
    for y in (Y[:, 1], Y[::-1, 1], Y[:, ::2], np.asfortranarray(Y)):
        np.testing.assert_array_equal(Ridge().fit(X, y).coef_, Ridge().fit(X, y.copy()).coef_)


def test_poisson_fits_a_very_wide_raw_table_in_few_steps():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(40, 3200))
    X, y = (Z + 3) * 10 ** rng.uniform(-2, 3, 3200), rng.poisson(np.exp(1 + Z[:, 0] / 2)) + 1
    model = javelina.PoissonRegressor().fit(X, y)
    assert np.abs(model.predict(X) - y).max() < 1e-3
    assert model.n_iter_ < 25


def test_long_runs_of_conjugate_steps_leave_room_for_ctrl_c(monkeypatch):
    """Far from zero and without an intercept, these columns take thousands of steps a round."""
    rng, checks = np.random.default_rng(0), []
    X, y = rng.normal(size=(61, 60)) + 10 ** rng.uniform(0, 7, 60), rng.normal(size=61)
    monkeypatch.setattr(elastic_net, "stop_if_cancelled", lambda: checks.append(None))
    with pytest.warns(ConvergenceWarning):
        Lasso(1e-3, fit_intercept=False, max_iter=60).fit(X, y)
    assert len(checks) >= 5


@LAYOUTS
def test_a_wide_path_needs_less_memory_than_scikit_learns(layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2000)) * (rng.random((200, 2000)) < 0.3)
    X, y, params = layout(X), X[:, :5].sum(axis=1), {"alphas": 30, "eps": 0.1, "tol": 1e-8}
    ours, theirs = LassoCV(n_jobs=1, **params).fit(X, y), linear_model.LassoCV(**params)
    assert peak_memory(lambda: ours.fit(X, y)) < peak_memory(lambda: theirs.fit(X, y))
    assert ours.mse_path_ == pytest.approx(theirs.mse_path_, rel=1e-5)


@pytest.mark.parametrize(
    ("model", "shape", "most"),
    [
        (Lasso(0.1, n_jobs=1), (200, 4000), 8 * 4000 * (200 + 16)),  # a copy, and 16 vectors
        (javelina.PoissonRegressor(n_jobs=1), (100_000, 4), 48 * 100_000),
    ],
    ids=["wide lasso", "tall poisson"],
)
def test_peak_memory(model, shape, most):
    X = np.random.default_rng(0).normal(size=shape)
    y = np.exp(X[:, 0] / 2)
    model.fit(X, y)
    assert peak_memory(lambda: model.fit(X, y)) < most


def test_the_principal_axes_count_their_copy_of_the_rows(monkeypatch):
    X, y, weights = generated((40, 4000))
    asked = []
    monkeypatch.setattr(axes, "require_memory", lambda needed, *_: asked.append(needed))
    javelina.PoissonRegressor().fit(X, np.abs(y), weights)
    assert max(asked) >= X[weights > 0].nbytes
