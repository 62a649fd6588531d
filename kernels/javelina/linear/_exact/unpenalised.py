"""Minimising a loss without a penalty, as the limit of ridge problems of growing C.

Each problem starts from the last one's optimum, and has an optimum of its own, so collinear columns
get the weights of least norm, and separable rows are noticed before any weight overflows.
"""

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.linear._exact.choice import solve_penalised
from javelina.linear._exact.problem import Control, Problem, State
from javelina.linear._exact.row_loss import RowLoss
from javelina.linear._exact.stopping import ROUNDING
from javelina.linear._penalties import RIDGE
from javelina.runtime.parallel.team import Team

# These limit C × Σ cost × x², which is how far a column's data outweighs its penalty. The weakest
# column must reach the second, which leaves room for offsets and near collinearity.
_FIRST_DOMINANCE = 1e3
_LAST_DOMINANCE = 1e8
_WIDEST_SPREAD = 1e-45  # A column whose squares are a smaller part of the largest counts as empty.
_GROWTH = 1e3
_MAX_STAGES = 20
_STAGE_TOL = 1e-10  # The penalty is a small part of the objective, and must be resolved.
_DIVERGING = 1.0  # A separated row's log-odds grow by about log(_GROWTH) = 6.9 a stage.
_DRIFT = 0.01  # A score may move by this part, as a wild value magnifies any change of its weight.


def _column_squares(X: Rows) -> Array:
    if isinstance(X, np.ndarray):
        return np.asarray(np.einsum("ij,ij->j", X, X, dtype=np.float64))
    stored = slice(X.indptr[-1])
    return np.bincount(X.indices[stored], np.square(X.data[stored], dtype=np.float64))


def _range_of_C(problem: Problem) -> tuple[float, float]:
    """The factors for the costs at the first stage, and at the earliest one that may be last."""
    X = problem.block.X
    squares = _column_squares(X) * (len(problem.block.rows) / X.shape[0])
    if problem.penalty.penalize_intercept:
        squares = np.append(squares, len(problem.block.rows))
    squares = squares[squares > _WIDEST_SPREAD * squares.max(initial=0)] * problem.mean_cost
    if not squares.any():
        return 1.0, 1.0
    return _FIRST_DOMINANCE / squares.mean(), _LAST_DOMINANCE / squares.min()


def solve_unpenalised(problem: Problem, state: State, control: Control) -> None:
    """Stop a lane once its loss falls by less than `tol`, or its rows are separated."""
    ridge = problem._replace(penalty=problem.penalty._replace(strengths=RIDGE))
    factor, last_factor = _range_of_C(problem)
    if state.is_warm:
        factor = max(factor, last_factor / _GROWTH)
    is_open, state.n_separable = state.active.copy(), 0
    previous: dict[int, tuple[float, Array]] = {}
    for _ in range(_MAX_STAGES):
        if state.n_iter.max() >= control.max_iter or not is_open.any():
            break
        state.active, tol = is_open.copy(), min(control.tol, _STAGE_TOL)
        solve_penalised(ridge.rescaled(factor), state, control._replace(tol=tol))
        state.is_warm = True
        with Team(control.n_jobs) as team:
            for lane in problem.open_lanes(is_open):
                loss = RowLoss(problem.block, team, lane)
                scores = loss.scores_of(state.models()[problem.outputs_of(lane)])
                value = loss.evaluate(scores)
                last_value, last_scores = previous.get(lane, (np.inf, scores))
                previous[lane] = value, scores
                has_settled = last_value - value <= max(control.tol, ROUNDING) * value
                if loss.targets.are_separated_by(scores[:, : len(problem.norms)]):
                    state.n_separable += 1
                elif has_settled and factor >= last_factor and not state.active[lane]:
                    drift = _DIVERGING * problem.constant.spread[lane] + _DRIFT * np.abs(scores)
                    state.n_separable += bool((np.abs(scores - last_scores) > drift).any())
                else:
                    continue
                is_open[slice(None) if problem.n_classes else lane] = False
        factor *= _GROWTH
    state.active = is_open
