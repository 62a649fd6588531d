"""Every exact solver takes the same problem and state, and can go on from where one stopped."""

import numpy as np
import pytest

from javelina._data.label_sets import label_sets
from javelina.linear import _costs
from javelina.linear._exact.choice import solve_penalised
from javelina.linear._exact.dual.solver import solve as by_dual_descent
from javelina.linear._exact.lbfgs.solver import solve as by_lbfgs
from javelina.linear._exact.newton.solver import solve as by_newton
from javelina.linear._exact.problem import Control
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.table import Table
from javelina.linear._exact.targets import Labels
from javelina.linear._losses import LOSSES, Loss
from javelina.linear._penalties import Regulariser
from tests.contract import assert_same_bits
from tests.reference.linear import label_objectives

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 12)) / 4
Y = (X @ RNG.normal(size=(12, 1)) + RNG.normal(size=(400, 1)) / 2 > 0.3).astype(float)
TOL = 1e-4

each_objective = pytest.mark.parametrize(
    ("loss", "penalised"), [("hinge", True), ("squared_hinge", True), ("log_loss", False)]
)


def set_up(loss, penalised, C=1.0):
    settings = Settings(Loss(LOSSES[loss]), C, Regulariser(True, penalised), TOL, 1000)
    return Table(X, Labels(label_sets(Y)), settings).set_up(np.arange(1))


def excess(state, loss, penalised):
    problem, best = set_up(loss, penalised)
    by_newton(problem, best, Control(1e-12, 1000))
    name = "logistic" if loss == "log_loss" else loss
    reached, least = (
        label_objectives(X, Y, w[:-1].T, w[-1], name, C=1.0, penalize_intercept=penalised)[0]
        for w in (state.weights[0].astype(float), best.weights[0])
    )
    return reached / least - 1


@each_objective
@pytest.mark.parametrize("first", [by_dual_descent, by_newton])
@pytest.mark.parametrize("second", [by_dual_descent, by_newton, solve_penalised])
def test_any_solver_finishes_what_another_began(loss, penalised, first, second):
    problem, state = set_up(loss, penalised)
    first(problem, state, Control(TOL, 1))
    assert state.active.all()
    assert state.n_iter[0] == 1
    second(problem, state, Control(TOL, 1000))
    assert not state.active.any()
    assert excess(state, loss, penalised) <= TOL


@each_objective
def test_dual_descent_can_be_left_after_any_row(loss, penalised, monkeypatch):
    problem, whole = set_up(loss, penalised)
    by_dual_descent(problem, whole, Control(TOL, 1000))
    monkeypatch.setattr("javelina.linear._exact.dual.solver.LONGEST_CALL", 7 * _costs.SWEPT_ROW)
    problem, state = set_up(loss, penalised)
    by_dual_descent(problem, state, Control(TOL, 1000))
    assert not state.active.any()
    assert_same_bits(state.weights, whole.weights)
    assert excess(state, loss, penalised) <= TOL


@each_objective
@pytest.mark.parametrize("solver", [by_dual_descent, by_newton])
def test_the_state_of_another_C_leads_to_this_ones_optimum(loss, penalised, solver):
    other, state = set_up(loss, penalised, C=0.3)
    solver(other, state, Control(TOL, 1000))
    state.active[:] = True
    solver(set_up(loss, penalised)[0], state, Control(TOL, 1000))
    assert excess(state, loss, penalised) <= TOL


@pytest.mark.parametrize("solver", [by_dual_descent, by_newton])
def test_a_solved_state_is_left_as_it_is(solver):
    problem, state = set_up("log_loss", False)
    solver(problem, state, Control(TOL, 1000))
    weights, n_iter = state.weights.copy(), state.n_iter.copy()
    solve_penalised(problem, state, Control(TOL, 1000))
    assert_same_bits(state.weights, weights)
    assert_same_bits(state.n_iter, n_iter)


@pytest.mark.parametrize(("loss", "penalised"), [("squared_hinge", True), ("log_loss", False)])
@pytest.mark.parametrize("first", [by_dual_descent, by_newton, by_lbfgs])
@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_lbfgs_goes_on_from_any_solver_and_any_C(loss, penalised, first, C):
    other, state = set_up(loss, penalised, C=C)
    first(other, state, Control(TOL, 1))
    state.active[:] = True
    by_lbfgs(set_up(loss, penalised)[0], state, Control(TOL, 1000))
    assert not state.active.any()
    assert excess(state, loss, penalised) <= TOL
