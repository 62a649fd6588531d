import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import scale

from javelina import RVC, ops
from tests.contract import check_scikit_learn_contract
from tests.reference import rvm as reference
from tests.rvm.data import GAMMA, WEIGHTS_ARE_NOT_ROWS, indian_pines, ripley

pytestmark = pytest.mark.filterwarnings("error")
each_solver = pytest.mark.parametrize("solver", ["auto", "reestimate", "sequential"])
IRIS, SPECIES = load_iris(return_X_y=True)
MOONS, SIDES = make_moons(120, noise=0.25, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("settings", [{}, {"gamma": "scale"}])
def test_contract(settings):
    check_scikit_learn_contract(RVC(**settings), WEIGHTS_ARE_NOT_ROWS)


@each_solver
def test_ripley(solver):
    X, y, test_X, test_y = ripley()
    model = RVC(gamma=4, solver=solver).fit(X, y)
    assert 1 - model.score(test_X, test_y) == pytest.approx(0.096, abs=0.007)
    assert len(model.relevance_) <= 8


def test_a_fifth_of_indian_pines():
    X, y, test_X, test_y = indian_pines()
    assert RVC(gamma=GAMMA).fit(X[::5], y[::5]).score(test_X, test_y) > 0.795


@each_solver
def test_attributes_are_the_laplace_posterior(solver):
    model = RVC(gamma=1.0, solver=solver).fit(MOONS, SIDES)
    assert_array_equal(model.relevance_vectors_, MOONS[model.relevance_])
    used = np.isfinite(model.alpha_[0])
    design = reference.with_bias(reference.rbf(MOONS, model.relevance_vectors_, 1.0))[:, used]
    alpha, weights = model.alpha_[0][used], np.append(model.weights_[0], model.intercept_)[used]
    assert_allclose(weights, reference.mode(design, SIDES, alpha), rtol=1e-6)
    covariance = np.linalg.inv(reference.hessian(design, alpha, weights))
    assert_allclose(model.covariance_[0][np.ix_(used, used)], covariance, rtol=1e-4)
    assert_allclose(model.log_evidence_, reference.log_evidence(design, SIDES, alpha, weights))
    assert_allclose(model.decision_function(MOONS), design @ weights, atol=1e-9)


def test_reestimation_ends_at_the_fixed_point():
    model = RVC(gamma=1.0, solver="reestimate", fit_intercept=False).fit(MOONS, SIDES)
    design, alpha = reference.rbf(MOONS, model.relevance_vectors_, 1.0), model.alpha_[0][:-1]
    assert_allclose(reference.next_alpha(design, alpha, model.weights_[0]), alpha, rtol=0.02)
    assert model.intercept_ == 0


@pytest.mark.parametrize("gamma", [0.003, 0.03, 0.3])
def test_auto_reaches_the_evidence_of_reestimation(gamma):
    X, y = load_breast_cancer(return_X_y=True)
    auto, full = (
        RVC(gamma=gamma, solver=solver).fit(scale(X)[::2], y[::2]).log_evidence_[0]
        for solver in ("auto", "reestimate")
    )
    assert auto > full - 2


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_every_form_of_a_kernel_gives_the_model(kernel):
    settings = {"gamma": 0.7, "degree": 2, "coef0": 1.0}

    def function(left, right):
        return pairwise_kernels(left, right, kernel, filter_params=True, **settings)

    expected = RVC(kernel=kernel, **settings).fit(IRIS, SPECIES).predict_proba(IRIS)
    forms = [(function, IRIS), ("precomputed", function(IRIS, IRIS)), (kernel, sp.csr_array(IRIS))]
    for form, X in forms:
        model = RVC(kernel=form, **settings).fit(X, SPECIES)
        assert_allclose(model.predict_proba(X), expected, atol=0.02)


@each_solver
@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_three_classes(solver, multiclass):
    names = np.array(["a", "b", "c"])[SPECIES]
    model = RVC(solver=solver, multiclass=multiclass).fit(IRIS, names)
    queries = np.random.default_rng(0).uniform(0, 8, (500, 4))
    probabilities = model.predict_proba(queries)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(queries))
    assert model.score(IRIS, names) > 0.95
    assert model.log_evidence_.shape == (3,)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_linear_coefficients_reproduce_the_decision(convert):
    model = RVC(kernel="linear", decision_function_shape="ovo").fit(convert(IRIS), SPECIES)
    expected = IRIS @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(IRIS), expected, atol=1e-8)
    assert not hasattr(RVC().fit(MOONS, SIDES), "coef_")


AWKWARD = {
    "two rows": (np.eye(2), [0, 1], "scale"),
    "twins that disagree": (np.ones((6, 2)), [0, 1] * 3, "scale"),
    "duplicate rows": (np.tile(MOONS, (2, 1)), np.tile(SIDES, 2), 1.0),
    "wide": (MOONS, SIDES, 1e-12),
    "narrow": (MOONS, SIDES, 1e12),
    "all zero": (np.zeros((5, 3)), [0, 1, 2, 0, 1], "scale"),
}


@each_solver
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_gives_a_finite_model(solver, case):
    X, y, gamma = AWKWARD[case]
    model = RVC(gamma=gamma, solver=solver).fit(X, y)
    assert np.isfinite(model.log_evidence_).all()
    assert_allclose(model.predict_proba(X + 0.1).sum(axis=1), 1)


@pytest.mark.parametrize("seed", range(25))
def test_random_problems_never_end_below_the_empty_model(seed):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((generator.integers(4, 150), generator.integers(1, 6)))
    y = X[:, 0] + generator.choice([0, 0.5, 100]) * generator.standard_normal(len(X)) > 0
    y[:2] = False, True
    kernel, gamma = generator.choice(["rbf", "linear", "poly"]), 10 ** generator.uniform(-5, 2)
    model = RVC(kernel=str(kernel), gamma=gamma).fit(X, y)
    assert model.log_evidence_[0] > -len(X) * np.log(2) - 0.1
    assert (model.alpha_[0] > 0).all()


@each_solver
def test_cut_short(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        RVC(solver=solver, max_iter=1).fit(MOONS, SIDES)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"kernel": "precomputed"}, MOONS, "square"),
        ({"kernel": lambda left, right: np.ones(3)}, MOONS, "shape"),
        ({"kernel": lambda left, right: np.nan * left @ right.T}, MOONS, "not finite"),
        ({"kernel": "poly", "gamma": 1.0, "degree": 99}, 1e4 * MOONS, "too large"),
        ({"kernel": "linear"}, 1e40 * MOONS, "too large"),
        ({"kernel": "linear"}, 1e-78 * MOONS, "too small"),
    ],
)
def test_bad_kernels_are_named(settings, X, message):
    with pytest.raises(ValueError, match=message):
        RVC(**settings).fit(X, SIDES)


@each_solver
def test_a_row_that_underflows_is_a_row_of_zeros(solver):
    faint, zero = (
        RVC(kernel="linear", solver=solver).fit(np.vstack([[size, size], MOONS]), [0, *SIDES])
        for size in (1e-156, 0)
    )
    assert_allclose(faint.predict_proba(MOONS), zero.predict_proba(MOONS))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_features_that_inner_products_lose_are_reported(kernel, convert):
    with pytest.warns(UserWarning, match="Centre and scale") as caught:
        RVC(kernel=kernel, fit_intercept=False).fit(convert(MOONS + 2000), SIDES)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("offset", "stray"), [(0, 1e12), (0, 1e37), (1e8, 0)])
def test_rows_far_from_the_origin_keep_their_distances(convert, offset, stray):
    X = np.vstack([[stray, stray], MOONS[1:] + offset])
    gram = np.exp(-np.square(X[:, None] - X).sum(axis=2))
    assert_allclose(ops.rbf_matrix(convert(X), X, 1.0), gram, atol=1e-9)
    expected = RVC(kernel="precomputed").fit(gram, SIDES).predict_proba(gram)
    model = RVC(gamma=1.0).fit(convert(X), SIDES)
    assert_allclose(model.predict_proba(convert(X)), expected, atol=0.02)


def test_every_cluster_of_a_rare_class_is_found_among_many_rows():
    X = np.random.default_rng(0).standard_normal((8000, 6))
    centres = 3.2 * np.vstack([np.eye(6), -np.eye(6)])
    X[-36:] = 0.1 * X[-36:] + np.tile(centres, (3, 1))
    model = RVC(gamma=2.0).fit(X, np.arange(8000) >= 8000 - 36)
    assert model.predict(centres).all()


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="class"):
        RVC().fit(MOONS, np.ones(len(MOONS)))
