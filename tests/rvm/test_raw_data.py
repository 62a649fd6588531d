"""The defaults on data as it comes: scales, wild targets, copies, weights, sizes and intervals."""

import pickle
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import (
    load_breast_cancer,
    load_diabetes,
    load_digits,
    load_wine,
    make_blobs,
    make_classification,
    make_friedman1,
    make_moons,
)
from sklearn.metrics import log_loss

from javelina import RVC, RVR, RVCEnsemble
from javelina.rvm._refit import second_stage
from javelina.rvm._solvers import many_rows, sequential
from tests.memory import peak_memory
from tests.promises.store import STORE
from tests.reference import rvm as reference

pytestmark = pytest.mark.filterwarnings("error")
each_layout = pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
each_width = pytest.mark.parametrize("gamma", ["tune", "scale"])


def halves(X, y):
    return X[::2], y[::2], X[1::2], y[1::2]


DIABETES, CANCER = (halves(*load(return_X_y=True)) for load in (load_diabetes, load_breast_cancer))


@cache
def clean_score(gamma):
    return RVR(gamma=gamma).fit(*DIABETES[:2]).score(*DIABETES[2:])


def coverages(model, X, y, parts=1):
    """Of `return_std` and of `predict_interval`, in each part of the ascending predictions."""
    mean, std = model.predict(X, return_std=True)
    lower, upper = model.predict_interval(X)
    inside = np.array([abs(y - mean) <= 1.96 * std, (lower <= y) & (y <= upper)])
    return np.array([inside[:, rows].mean(1) for rows in np.array_split(mean.argsort(), parts)])


@each_layout
def test_columns_of_unlike_scale_need_no_preparation(convert):
    X, y, test_X, test_y = halves(*load_wine(return_X_y=True))
    model = RVC().fit(convert(X), y)
    assert model.score(convert(test_X), test_y) > 0.94
    assert sp.issparse(model.relevance_vectors_) == sp.issparse(convert(X))
    assert RVC(scale=False).fit(convert(X), y).score(test_X, test_y) < model.score(test_X, test_y)
    assert RVC(gamma="scale", scale=True).fit(convert(X), y).score(test_X, test_y) > 0.92


def test_wide_sparse_rows_stay_sparse_and_a_timestamp_among_them_does_no_harm():
    generator = np.random.default_rng(0)
    y = np.arange(400) % 2
    words = sp.random_array((400, 50_000), density=2e-4, random_state=generator)
    cues = generator.poisson(np.where(np.arange(6) % 2 == y[:, None], 1.5, 0.1))
    X = sp.hstack([words, cues, generator.uniform(1.6e9, 1.7e9, (400, 1))], format="csr")
    model = RVC()
    assert peak_memory(lambda: model.fit(X[:300], y[:300])) < 300 * 50_000 * 8 / 4
    assert model.score(X[300:], y[300:]) > 0.9


def test_columns_of_noise_are_ignored():
    X, y = make_friedman1(2000, 40, noise=1, random_state=4)
    assert RVR().fit(X[:700], y[:700]).score(X[700:], y[700:]) > 0.94


@pytest.mark.parametrize(("gamma", "max_vectors"), [("tune", 60), ("scale", 200)])
def test_the_noise_does_not_collapse(gamma, max_vectors):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((400, 80))
    model = RVR(gamma=gamma).fit(X, np.sin(X[:, 0]) + X[:, 1] + generator.normal(0, 0.3, 400))
    assert 0.06 < model.noise_variance_ < (0.13 if gamma == "tune" else 0.4)
    assert len(model.relevance_) < max_vectors


@each_width
@pytest.mark.parametrize(("rows", "value"), [([3], 2000), ([3], -9999), (range(0, 220, 11), 1e30)])
def test_wild_targets_are_left_out(gamma, rows, value):
    X, y, *test = DIABETES
    model = RVR(gamma=gamma).fit(X, np.where(np.isin(np.arange(len(y)), rows), value, y))
    assert_array_equal(model.outliers_, rows)
    assert model.score(*test) > clean_score(gamma) - 0.04


@pytest.mark.parametrize(("share", "factor", "shift"), [(0.3, 0, -9999), (0.4, 100, 0)])
def test_a_large_minority_of_wild_targets_is_left_out(share, factor, shift):
    X, y, *test = DIABETES
    is_wild = np.random.default_rng(0).random(len(y)) < share
    model = RVR().fit(X, np.where(is_wild, factor * y + shift, y))
    assert_array_equal(model.outliers_, np.flatnonzero(is_wild))
    assert model.score(*test) > clean_score("tune") - 0.06


def test_a_wild_target_may_lie_within_the_others_range():
    X = np.random.default_rng(0).uniform(-3, 3, (200, 1))
    y = np.sin(2 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.02, 200)
    wrong = np.argsort(y)[[0, 5, -1]]
    y[wrong] *= -1
    assert set(RVR().fit(X, y).outliers_) == set(wrong)


SKEWED = {
    "log-normal": lambda signal, noise: np.exp(0.7 * signal + 0.6 * noise),
    "two values": lambda signal, noise: (signal + 0.3 * noise > 0) * 1.0,
    "mostly zero": lambda signal, noise: np.maximum(signal + noise - 2, 0),
    "half zero": lambda signal, noise: np.exp(signal) * (noise > np.quantile(noise[:400], 0.495)),
    "a common, large kind": lambda signal, noise: signal + 100 * (signal + 1.5 * noise > 1),
    "a rare, large kind": lambda signal, noise: signal + 0.2 * noise + 40 * (signal > 2),
}


@pytest.mark.parametrize("kind", SKEWED)
def test_a_skewed_target_keeps_its_mean(kind):
    *columns, noise = np.random.default_rng(0).standard_normal((3, 3000))
    X, y = np.transpose(columns), SKEWED[kind](columns[0] + 0.5 * np.sin(2 * columns[1]), noise)
    robust, plain = (
        RVR(noise=noise).fit(X[:400], y[:400]).score(X[400:], y[400:])
        for noise in ("auto", "gaussian")
    )
    assert robust > plain - 0.01


@each_width
@pytest.mark.parametrize("copies", [1, 3])
def test_a_noiseless_design_is_interpolated(gamma, copies):
    X = np.linspace(-3, 3, 40).repeat(copies)[:, None]
    assert_allclose(RVR(gamma=gamma).fit(X, np.sin(X[:, 0])).predict(X), np.sin(X[:, 0]), atol=5e-3)


@each_width
@each_layout
@pytest.mark.parametrize("jitter", [0, 0.001, 0.005])
def test_copies_are_one_row_to_a_regressor(gamma, convert, jitter):
    X, y, *test = DIABETES
    copies = X.repeat(3, axis=0) + np.random.default_rng(0).normal(0, jitter, (3 * len(X), 10))
    model = RVR(gamma=gamma).fit(convert(copies), y.repeat(3))
    assert model.score(*test) > clean_score(gamma) - 0.03
    assert coverages(model, *test).min() > 0.9


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_copies_are_one_row_to_a_classifier(jitter):
    X, y, test_X, test_y = halves(*make_moons(300, noise=0.35, random_state=0))
    copies = X.repeat(5, axis=0) + np.random.default_rng(0).normal(0, jitter, (750, 2))
    plain, copied = (
        log_loss(test_y, RVC().fit(*data).predict_proba(test_X))
        for data in [(X, y), (copies, y.repeat(5))]
    )
    assert copied < plain + 0.03


@pytest.mark.parametrize("n_bits", [2, 5])
def test_rows_that_agree_by_chance_are_all_observations(n_bits):
    X = np.random.default_rng(0).integers(0, 2, (400, n_bits))
    assert RVC().fit(X, X.sum(axis=1) % 2).score(X, X.sum(axis=1) % 2) == 1


@pytest.mark.parametrize("model", [RVC(), RVC(gamma="scale"), RVCEnsemble(n_estimators=2)])
@pytest.mark.parametrize("weight", [1e-300, 1 / 285, 1e3, 1e300])
def test_the_weights_scale_does_not_matter(model, weight):
    X, y, test_X, _ = CANCER
    if isinstance(model, RVCEnsemble):
        model.set_params(random_state=0, voting="soft")
    expected = model.fit(X[:100], y[:100]).predict_proba(test_X)
    assert_array_equal(model.fit(X[:100], y[:100], weight).predict_proba(test_X), expected)


def test_intervals_follow_a_noise_that_grows_with_the_target():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((12_000, 3))
    y = (6 + 1.5 * X[:, 0] + np.sin(X[:, 1])) * generator.lognormal(0, 0.2, len(X))
    model = RVR().fit(X[:1500], y[:1500])
    assert_allclose(coverages(model, X[1500:], y[1500:], 5), 0.95, atol=0.03)
    mean, (lower, upper) = model.predict(X[1500:]), model.predict_interval(X[1500:], 0.8)
    assert np.mean((lower < y[1500:]) & (y[1500:] < upper)) == pytest.approx(0.8, abs=0.03)
    lower, upper = model.predict_interval(X[1500:], 0.99)
    assert np.median((upper - mean) / (mean - lower)) > 1.15


def test_intervals_follow_a_noise_that_depends_on_a_column():
    generator = np.random.default_rng(0)
    X = generator.uniform(-2, 2, (6000, 2))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + generator.normal(0, 0.2 * np.exp(0.6 * X[:, 1]))
    model = RVR().fit(X[:800], y[:800])
    for rows in (X[:, 1] < -1, X[:, 1] > 1):
        assert_allclose(coverages(model, X[rows], y[rows]), 0.95, atol=0.04)


def test_intervals_from_ten_rows():
    def covered(seed):
        generator = np.random.default_rng(seed)
        X = generator.uniform(-3, 3, (200, 1 + seed % 2))
        y = np.sin(X[:, 0]) + generator.normal(0, 0.3, 200)
        return coverages(RVR().fit(X[:10], y[:10]), X[10:], y[10:])

    assert_allclose(np.mean([covered(seed) for seed in range(30)], axis=0), 0.95, atol=0.035)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", lambda X, Y: (X @ Y.T / 1e4) ** 3])
def test_intervals_widen_far_from_the_data_under_every_kernel(kernel):
    X = np.linspace(80, 100, 50)[:, None]
    lower, upper = RVR(kernel=kernel).fit(X, 2 * X[:, 0]).predict_interval([[90], [200]])
    assert upper[0] - lower[0] < 5
    assert upper[1] - lower[1] > 40


@pytest.mark.parametrize("coverage", [0, 1, 95, np.nan, "0.9"])
def test_a_bad_coverage_is_named(coverage):
    with pytest.raises(ValueError, match="coverage must be"):
        RVR(gamma=1.0).fit([[0], [1]], [0, 1]).predict_interval([[0]], coverage)


def test_the_second_stage_is_ridge_regression_under_the_kernels_prior():
    X, y, _, _ = DIABETES
    model = RVR(gamma=5.0, refit=True, fit_intercept=False, calibrate=False).fit(X, y)
    design, noise = reference.rbf(X, model.relevance_vectors_, 5.0), model.noise_variance_
    prior = model.alpha_[0] * design[model.relevance_]
    covariance = np.linalg.inv(design.T @ design / noise + prior)
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, design @ covariance @ design.T @ y / noise, rtol=1e-4)
    assert_allclose(std**2, noise + (design @ covariance * design).sum(axis=1), rtol=1e-4)


@each_width
@pytest.mark.parametrize("solver", ["auto", "sequential", "reestimate"])
def test_max_vectors_gives_a_good_model_of_that_size(gamma, solver):
    settings = {"gamma": gamma, "solver": solver, "max_vectors": 12}
    X, y, *test = halves(*make_friedman1(300, 5, noise=1, random_state=0))
    regressor = RVR(**settings).fit(X, y)
    assert 10 <= len(regressor.relevance_) <= 12
    assert regressor.score(*test) > 0.7
    X, y, *test = halves(*load_digits(n_class=6, return_X_y=True))
    classifier = RVC(**settings).fit(X[::2], y[::2])
    assert len(classifier.relevance_) <= 12
    assert classifier.score(*test) > 0.88
    assert np.isfinite(classifier.decision_function(X, return_std=True)).all()


def test_a_regression_on_moments_is_the_exact_posterior():
    X, y = make_friedman1(300, 5, noise=1, random_state=0)
    with patch.object(sequential, "FULL_BASIS_ROWS", 100):
        model = RVR(gamma=0.5, noise="gaussian", calibrate=False).fit(X, y)
    used = np.isfinite(model.alpha_)
    design = reference.with_bias(reference.rbf(X, model.relevance_vectors_, 0.5))[:, used]
    arguments = design, y - y.mean(), model.alpha_[used], model.noise_variance_
    assert model.log_evidence_ == pytest.approx(reference.gaussian_log_evidence(*arguments), 1e-4)
    assert model.score(X, y) > 0.95


@each_width
def test_rows_beyond_the_memory_bound_are_thinned_without_bias(gamma):
    X, y, *test = halves(*make_moons(8000, noise=0.3, random_state=0))
    y[:2000] = 0
    test[1][:2000] = 0
    whole = log_loss(test[1], RVC(gamma=gamma).fit(X, y).predict_proba(test[0]))
    with (
        patch.object(many_rows, "_MAX_CELLS", 2_000_000),
        patch.object(second_stage, "_MAX_CELLS", 600_000),
    ):
        thinned = log_loss(test[1], RVC(gamma=gamma).fit(X, y).predict_proba(test[0]))
    assert whole != thinned < whole + 0.01


def test_verbose_moves_inside_one_problem(capsys):
    RVR(verbose=1).fit(*DIABETES[:2])
    assert int(capsys.readouterr().err.split("steps: ")[-1].split("it")[0]) > 10


def test_an_ensemble_tunes_once_and_is_nearly_as_good_as_one_machine():
    X, y = load_digits(return_X_y=True)
    model = RVCEnsemble(n_estimators=8, random_state=0).fit(X[::5], y[::5])
    assert len({member.gamma_ for member in model.estimators_}) == 1
    assert b"_given_metric" not in pickle.dumps(model)
    single = RVC().fit(X[::5], y[::5]).score(X[1::5], y[1::5])
    assert model.score(X[1::5], y[1::5]) > single - 0.02


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_a_stored_machine_has_the_parameters_of_tippings_model(folder):
    classifier, regressor = (
        pickle.loads((STORE / folder / f"{name}.pickle").read_bytes()) for name in ("RVC", "RVR")
    )
    former = {"gamma": "scale", "scale": False, "refit": False}
    assert classifier.get_params() == RVC(**former).get_params()
    assert regressor.get_params() == RVR(**former, noise="gaussian").get_params()
    rows = np.zeros((2, regressor.n_features_in_))
    mean, std = regressor.predict(rows, return_std=True)
    assert_allclose(regressor.predict_interval(rows), [mean - 1.96 * std, mean + 1.96 * std], 1e-3)


@pytest.mark.parametrize("n_classes", [2, 20])
def test_tight_clusters_are_not_copies(n_classes):
    X, y = make_blobs(400, 10, centers=20, cluster_std=0.3, random_state=0, shuffle=False)
    X, y, *test = halves(X, y % n_classes)
    assert RVC().fit(X, y).score(*test) == 1


@each_layout
def test_the_rows_of_one_category_are_not_copies(convert):
    generator = np.random.default_rng(0)
    kinds = generator.integers(0, 150, 1200)
    X = np.column_stack([np.eye(150)[kinds], generator.standard_normal(1200)])
    X, y, *test = halves(convert(X), generator.standard_normal(150)[kinds] > 0)
    assert RVC().fit(X, y).score(*test) > 0.9


@pytest.mark.parametrize(("n_kinds", "doubt"), [(30, 0.2), (100, 0)])
def test_draws_from_a_few_kinds_of_row_are_all_observations(n_kinds, doubt):
    generator = np.random.default_rng(0)
    kinds = generator.integers(0, n_kinds, 1600)
    y = (kinds % 2 == 0) ^ (generator.random(1600) < doubt)
    X, y, *test = halves(generator.standard_normal((n_kinds, 6))[kinds], y)
    assert RVC().fit(X, y).score(*test) > 0.95 - doubt


def test_one_row_a_class_is_learnt():
    X, y = load_digits(return_X_y=True)
    model = RVC().fit(X[:10], y[:10])
    assert model.score(X[:10], y[:10]) == 1
    assert model.score(X[10:], y[10:]) > 0.5


def test_jittered_copies_with_rare_values_are_one_row():
    X, y, test_X, test_y = halves(*make_classification(400, flip_y=0.3, random_state=0))
    X, test_X = (np.column_stack([rows, np.eye(200, 5)]) for rows in (X, test_X))
    copies = X.repeat(4, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (800, 25))
    assert log_loss(test_y, RVC().fit(copies, y.repeat(4)).predict_proba(test_X)) < 0.7


def test_copies_are_one_row_under_another_kernel():
    X, y, test_X, _ = halves(*make_classification(300, flip_y=0.3, random_state=0))
    model = RVC(kernel="poly").fit(X.repeat(5, axis=0), y.repeat(5))
    assert_allclose(model.predict_proba(test_X), RVC(kernel="poly").fit(X, y).predict_proba(test_X))


def test_one_heavy_row_does_not_choose_the_model():
    X, y, *test = DIABETES
    model = RVR().fit(X, y, np.append(1e6, np.ones(len(y) - 1)))
    assert model.score(*test) > clean_score("tune") - 0.1
    assert coverages(model, *test).min() > 0.88


def test_copies_with_serial_numbers_do_not_collapse_the_noise():
    X, y, *_ = DIABETES
    numbers = np.random.default_rng(0).permutation(3 * len(y))
    model = RVR().fit(np.column_stack([X.repeat(3, axis=0), numbers]), y.repeat(3))
    assert model.noise_variance_ > 0.3 * y.var()


def test_a_wide_tuned_kernel_does_not_run_away_beyond_the_data():
    X = np.linspace(-1, 1, 100)[:, None]
    model = RVR().fit(X, X[:, 0] ** 3)
    assert abs(model.predict(np.linspace(-9, 9, 50)[:, None])).max() <= 1.5


@pytest.mark.parametrize(("pixel", "least"), [(15, 0.62), (63, 0.75)])
def test_a_target_that_is_mostly_zero_keeps_the_columns_that_explain_it(pixel, least):
    pixels = np.random.default_rng(0).permutation(load_digits().data)
    X, y = np.delete(pixels, pixel, axis=1), pixels[:, pixel]
    assert RVR().fit(X[:700], y[:700]).score(X[700:], y[700:]) > least


def test_a_noisy_target_is_not_answered_with_a_narrow_kernel():
    generator = np.random.default_rng(1)
    X = generator.normal(size=(2000, 6))
    y = np.sin(X[:, 0] + X[:, 1]) / 2 + generator.normal(size=len(X))
    assert RVR().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.05
