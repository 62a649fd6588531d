"""Each kernel of the linear classifiers on one thread, on generated data."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from javelina._data.label_sets import label_sets
from javelina._data.random import shuffle_in_place
from javelina._data.rows import as_rows, is_dense, read_only
from javelina._data.scores import _pack_panels, linear_scores_kernel, panel_scores
from javelina.linear._exact.block import squared_norms
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.newton.conjugate import CONJUGATE_STEP
from javelina.linear._exact.newton.objective import Objective
from javelina.linear._exact.newton.passes import PASSES
from javelina.linear._exact.problem import Control
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.table import Table
from javelina.linear._exact.targets import Labels
from javelina.linear._losses import HINGE, LOGISTIC, SQUARED_HINGE, Loss
from javelina.linear._penalties import Regulariser
from javelina.multilabel._ranking.qweighted import full_votes, quick_votes, tournament
from javelina.runtime.parallel.team import Team

N_ROWS = 4000
ROWS = read_only(np.arange(N_ROWS))
BOTH_WIDTHS = pytest.mark.parametrize("lanes", [1, 16])


def normal(*shape):
    return read_only(np.random.default_rng(0).normal(size=shape))


@pytest.fixture(scope="module", params=["dense", "sparse"])
def X(request):
    if request.param == "dense":
        return as_rows(normalize(normal(N_ROWS, 128)).astype(np.float32))
    matrix = sp.random(N_ROWS, 2000, density=0.03, format="csr", dtype=np.float32, random_state=0)
    return as_rows(normalize(matrix))


def table_of(X, lanes, loss):
    matrix = X if is_dense(X) else sp.csr_array(X[:3], X.shape)
    settings = Settings(Loss(loss), 1.0, Regulariser(True, False), 1e-3, 1)
    return Table(matrix, Labels(label_sets(normal(N_ROWS, lanes) > 0)), settings)


def newton_at_zero(X, lanes):
    problem, state = table_of(X, lanes, LOGISTIC).set_up(np.arange(lanes))
    weights = state.weights
    objective = Objective(problem, weights.shape, Team(1))
    return objective, weights, objective.evaluate(weights)


@BOTH_WIDTHS
@pytest.mark.parametrize("loss", [HINGE, SQUARED_HINGE, LOGISTIC])
def test_first_sweep_and_check(benchmark, X, lanes, loss):
    benchmark(dual.solve, *table_of(X, lanes, loss).set_up(np.arange(lanes)), Control(1e-3, 1))


def test_shuffle(benchmark):
    benchmark(shuffle_in_place, np.arange(100_000), 100_000, 0)


def test_squared_norms(benchmark, X):
    benchmark(squared_norms, X, ROWS, 0, N_ROWS, np.empty(N_ROWS))


def test_set_up(benchmark, X):
    benchmark(table_of(X, 16, LOGISTIC).set_up, np.arange(16))


@BOTH_WIDTHS
def test_gradient_pass(benchmark, X, lanes):
    objective, weights, _ = newton_at_zero(X, lanes)
    benchmark(objective.evaluate, weights)


@BOTH_WIDTHS
def test_hessian_pass(benchmark, X, lanes):
    objective, weights, _ = newton_at_zero(X, lanes)
    buffers = objective._work[0], objective._curvature
    inputs = objective._block, objective.gradient, 0, N_ROWS, *buffers
    benchmark(PASSES[lanes][1], *inputs, weights)


@BOTH_WIDTHS
def test_conjugate_step(benchmark, X, lanes):
    objective, _, value = newton_at_zero(X, lanes)
    benchmark(lambda: CONJUGATE_STEP[lanes](objective.system(), value, True))


@BOTH_WIDTHS
def test_set_up_system(benchmark, X, lanes):
    benchmark(newton_at_zero(X, lanes)[0].system)


def test_whole_solve(benchmark):
    objective, _, value = newton_at_zero(normal(N_ROWS, 8), 1)
    benchmark(lambda: objective.newton_direction(objective.system(), value, np.ones(1, bool)))


def test_panel_scores(benchmark, X):
    panels = read_only(_pack_panels(normal(160, X.shape[1]), Team(1)))
    out = np.empty((N_ROWS, 160))
    benchmark(panel_scores, X, panels, normal(160), 0, N_ROWS, out)


def test_one_output(benchmark, X):
    out = np.empty((N_ROWS, 1))
    benchmark(linear_scores_kernel, X, normal(1, X.shape[1]), normal(1), 0, N_ROWS, out)


def test_quick_votes(benchmark, X):
    models, favourites = (normal(190, X.shape[1]), normal(190)), normal(500, 20) > 1.3
    outputs = np.zeros((500, 20)), np.zeros(500, np.int64)
    benchmark(lambda: quick_votes(X, *models, favourites, False, tournament(20), *outputs))


def test_full_votes(benchmark, X):
    models, favourites = (normal(190, X.shape[1]), normal(190)), normal(500, 20) > 1.3
    benchmark(full_votes, X, *models, favourites, np.zeros((500, 20)))
