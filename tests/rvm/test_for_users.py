"""Error bars, the tuned width, the second stage, weights, and columns of any scale."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits, load_iris, make_moons
from sklearn.metrics import euclidean_distances, log_loss

from javelina import RVC, RVR, RVCEnsemble
from tests.data import data_path
from tests.reference.rvm import rbf

pytestmark = pytest.mark.filterwarnings("error")
IRIS, SPECIES = load_iris(return_X_y=True)
MOONS, SIDES = make_moons(200, noise=0.25, random_state=0)


def test_intervals_cover_new_rows_of_higgs():
    rows = np.loadtxt(data_path("higgs", "higgs.csv.gz"), delimiter=",", skiprows=1, max_rows=3000)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    X, y = rows[:, :27], rows[:, 27]
    mean, std = RVR().fit(X[:600], y[:600]).predict(X[600:], return_std=True)
    assert np.mean(abs(y[600:] - mean) < 1.96 * std) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_error_bars_grow_away_from_the_data(form):
    X = np.linspace(-3, 3, 200)[:, None]
    y = np.sin(2 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.05, 200)
    convert = {"dense": np.asarray, "sparse": sp.csr_array, "precomputed": lambda Z: rbf(Z, X, 1.0)}
    kernel = "precomputed" if form == "precomputed" else "rbf"
    model = RVR(kernel=kernel, gamma=1.0).fit(convert[form](X), y)
    near, edge, far = model.predict(convert[form](np.array([[0.1], [3.5], [30]])), True)[1]
    assert near < 0.08 < edge < far
    assert far >= y.std()


@pytest.mark.parametrize("refit", [False, True])
def test_the_latent_deviation_grows_too(refit):
    model = RVC(refit=refit).fit(MOONS, SIDES)
    scores, std = model.decision_function(np.vstack([MOONS, [[50, 50]]]), return_std=True)
    assert_allclose(scores[:-1], model.decision_function(MOONS))
    assert 0 < 2 * np.median(std) < std[-1]


def test_a_class_has_the_deviation_of_its_pair_with_its_rival():
    model = RVC().fit(IRIS, SPECIES)
    scores, std = model.decision_function(IRIS[-1:], return_std=True)
    assert scores.argsort().tolist() == [[0, 1, 2]]
    by_pair = model.set_params(decision_function_shape="ovo").decision_function(IRIS[-1:], True)[1]
    assert_array_equal(std, by_pair[:, [1, 2, 2]])


@pytest.mark.parametrize("frequency", [0.5, 12])
def test_a_tuned_width_follows_the_target(frequency):
    X = np.random.default_rng(0).uniform(-3, 3, (900, 1))
    y = np.sin(frequency * X[:, 0])
    noisy = y + np.random.default_rng(1).normal(0, 0.2, 900)
    regressor = RVR(gamma="tune").fit(X[:400], noisy[:400])
    assert regressor.score(X[400:], y[400:]) > 0.97
    classifier = RVC(gamma="tune").fit(X[:400], noisy[:400] > 0)
    assert classifier.score(X[400:], y[400:] > 0) > 0.9
    tuned = RVR(scale=False).fit(X[:400], noisy[:400])
    same = RVR(gamma=tuned.gamma_, refit=True).fit(X[:400], noisy[:400])
    assert_array_equal(same.weights_, tuned.weights_)


@pytest.mark.parametrize("machine", [RVC, RVR])
@pytest.mark.parametrize("kernel", ["poly", "linear", lambda X, Y: rbf(X, Y, 1.0)])
def test_a_kernel_that_cannot_be_tuned_takes_tune_as_scale(machine, kernel):
    tuned, plain = (machine(kernel=kernel, gamma=gamma) for gamma in ("tune", "scale"))
    assert_array_equal(tuned.fit(MOONS, SIDES).weights_, plain.fit(MOONS, SIDES).weights_)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_the_second_stage_is_more_accurate_and_better_calibrated(multiclass):
    X, y = load_digits(return_X_y=True)
    first, second = (
        RVC(multiclass=multiclass, refit=refit).fit(X[::3], y[::3]) for refit in (False, True)
    )
    assert set(first.relevance_) < set(second.relevance_)
    assert_array_equal(first.log_evidence_, second.log_evidence_)
    assert second.score(X[1::3], y[1::3]) > first.score(X[1::3], y[1::3])
    losses = [log_loss(y[1::3], model.predict_proba(X[1::3])) for model in (first, second)]
    assert losses[1] < losses[0]


@pytest.mark.parametrize(
    "model", [RVC(), RVC(gamma="tune", refit=True), RVR(), RVR(gamma="tune"), RVR(kernel="linear")]
)
def test_rows_of_no_weight_are_left_out(model):
    expected = model.fit(MOONS, SIDES).predict(MOONS)
    X, y = np.vstack([MOONS, MOONS[:50] * 1e4]), np.append(SIDES, 1 - SIDES[:50])
    assert_allclose(model.fit(X, y, np.arange(250) < 200).predict(MOONS), expected, atol=1e-6)


@pytest.mark.parametrize("refit", [False, True])
def test_class_weights_are_sample_weights_and_favour_their_class(refit):
    by_class = RVC(refit=refit, class_weight={1: 8}).fit(MOONS, SIDES)
    by_row = RVC(refit=refit).fit(MOONS, SIDES, np.where(SIDES, 8, 1))
    assert_array_equal(by_class.predict_proba(MOONS), by_row.predict_proba(MOONS))
    assert by_class.predict(MOONS).sum() > RVC(refit=refit).fit(MOONS, SIDES).predict(MOONS).sum()


@pytest.mark.parametrize("model", [RVC(), RVC(refit=True), RVCEnsemble(n_estimators=2)])
def test_classes_without_weight_are_never_predicted(model):
    y = np.append(SPECIES[:-9], [3] * 9)
    assert set(model.fit(IRIS, y, y < 2).predict(IRIS[:100])) == {0, 1}
    with pytest.raises(ValueError, match="two classes"):
        model.fit(IRIS, y, y == 0)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(("low", "high"), [(2010, 2021), (1.6e9, 1.7e9), (0, 1e6), (2020, 2021)])
def test_a_year_or_a_timestamp_does_not_drown_a_linear_kernel(convert, refit, low, high):
    generator = np.random.default_rng(0)
    Z = generator.standard_normal((300, 5))
    score = Z @ [2, -2, 1, 1, 0] + generator.normal(0, 0.5, 300)
    X = np.c_[Z, generator.integers(low, high, 300)]
    model = RVC(kernel="linear", refit=refit).fit(convert(X), score > 0)
    assert model.score(convert(X), score > 0) > 0.92
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_, atol=1e-6)
    regressor = RVR(kernel="linear").fit(convert(X), score)
    assert regressor.score(convert(X), score) > 0.96
    assert_allclose(regressor.predict(X), X @ regressor.coef_ + regressor.intercept_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"200,000 classes.*LabelTree"):
        RVC().fit(np.zeros((400_000, 1)), np.arange(400_000) // 2)


def test_copies_of_rows_mislead_neither_the_width_nor_the_error_bars():
    X, y = load_diabetes(return_X_y=True)
    tripled = np.tile(X[:200], (3, 1)), np.tile(y[:200], 3)
    tuned = [RVR(gamma="tune").fit(*data).gamma_ for data in (tripled, (X[:200], y[:200]))]
    assert tuned[0] == pytest.approx(tuned[1], rel=0.2)
    doubled = (part[:400] for part in tripled)  # with three, rounding decides if it interpolates
    mean, std = RVR().fit(*doubled).predict(X[200:], return_std=True)
    assert np.mean(abs(y[200:] - mean) < 1.96 * std) > 0.9


def test_a_regressors_weights_are_relative():
    expected = RVR().fit(MOONS, SIDES).predict(MOONS)
    assert_array_equal(RVR().fit(MOONS, SIDES, np.full(200, 3)).predict(MOONS), expected)


def test_the_second_stage_takes_an_indefinite_kernel():
    K = -euclidean_distances(IRIS, IRIS[::2])
    model = RVC(kernel="precomputed", refit=True, max_iter=10**10).fit(K[::2], SPECIES[::2])
    assert model.score(K[1::2], SPECIES[1::2]) > 0.9
