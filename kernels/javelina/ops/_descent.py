"""The array-level parts of gradient descent, for those who write their own outer loop."""

import operator
from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.random import shuffle_kernel
from javelina._data.rows import Array, Matrix, as_rows, read_only, stored_entries
from javelina._data.structure import checked_matrix
from javelina.linear._gradient import ENTRIES_PER_SUM, RowTargets, padded
from javelina.linear._losses import LOSSES, REGRESSION_LOSSES
from javelina.linear._pegasos.kernels import hinge_sums
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sgd.solvers.serial import Serial
from javelina.linear._sharded import Order, RowProblem, ShardState
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import Team

__all__ = ["hinge_gradient", "sgd_epoch", "shuffle_kernel"]

_FEATURE_BYTES = 42  # Either function holds five float64 vectors.


def _checked_vector(given: Any, length: int, name: str) -> Array:
    vector = np.asarray(given)
    if vector.shape != (length,) or vector.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be {length} real numbers, not {vector.dtype} {vector.shape}."
        )
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return vector


def _checked_problem(
    X: Any, y: Any, coef: Any, intercept: float, n_jobs: int | None
) -> tuple[Matrix, Array, Array]:
    X = checked_matrix(X, "X", n_jobs=n_jobs)
    if min(X.shape) == 0:
        raise ValueError(f"X needs a row and a column, but its shape is {X.shape}.")
    if not np.isfinite(intercept):
        raise ValueError(f"intercept must be finite, got {intercept}.")
    require_memory(_FEATURE_BYTES * X.shape[1], "A step of descent", "Use fewer features.")
    return X, _checked_vector(y, X.shape[0], "y"), _checked_vector(coef, X.shape[1], "coef")


def _signs(y: Array) -> RowTargets:
    if (np.abs(y) != 1).any():
        raise ValueError("y must hold only -1 and +1 for this loss.")
    return RowTargets(read_only(y.astype(np.int32)))


@public("javelina.ops")
def hinge_gradient(
    X: Any, y: Any, coef: Any, intercept: float = 0.0, *, n_jobs: int | None = None
) -> tuple[float, Array, float]:
    """The mean hinge loss of a linear model and its subgradient, as in a step of Pegasos.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
        Scores are computed in float32 if it is float32, else in float64.
    y : array of shape (n_rows,)
        -1 or +1.
    coef : array of shape (n_features,)
    intercept : float, default=0.0
    n_jobs : int, default=None

    Returns
    -------
    loss : float
    coef_gradient : float64 array of shape (n_features,)
    intercept_gradient : float
    """
    X, y, coef = _checked_problem(X, y, coef, intercept, n_jobs)
    rows, targets = as_rows(X), _signs(y)
    weights = padded(coef, X.dtype)
    with Team(n_jobs) as team:
        parts = team.map_rows(
            lambda first, last: hinge_sums(
                rows, targets, range(first, last), weights, float(intercept)
            ),
            len(y),
            stored_entries(X),
            most=max(1, stored_entries(X) // (ENTRIES_PER_SUM * X.shape[1])),
        )
    means = np.sum(parts, axis=0) / len(y)
    return float(means[-1]), -means[:-2], -float(means[-2])


@public("javelina.ops")
def sgd_epoch(
    X: Any,
    y: Any,
    coef: Any,
    intercept: float = 0.0,
    *,
    rate: float,
    loss: str = "hinge",
    alpha: float = 0.0,
    epsilon: float = 0.1,
    seed: int | None = None,
) -> tuple[Array, float, float]:
    """One pass of stochastic gradient descent at a constant rate, with an L2 penalty.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
    y : array of shape (n_rows,)
        -1 or +1, or any real number for a loss of `SGDRegressor`.
    coef : array of shape (n_features,)
    intercept : float, default=0.0
    rate : float
    loss : str, default="hinge"
        Any loss of `SGDClassifier`.
    alpha : float, default=0.0
        The penalty is `alpha / 2` times the squared norm of `coef`.
    epsilon : float, default=0.1
        The error at which the Huber loss turns linear, or up to which an insensitive loss is zero.
    seed : int, default=None
        Shuffles the rows. None takes them in order.

    Returns
    -------
    coef : array of shape (n_features,)
        float32 if `X` is, else float64.
    intercept : float
    loss : float
        The mean of each row's loss just before its update.
    """
    X, y, coef = _checked_problem(X, y, coef, intercept, 1)
    if loss not in LOSSES:
        raise ValueError(f"loss must be one of {list(LOSSES)}, got {loss!r}.")
    if not all(0 <= value < np.inf for value in (rate, alpha, epsilon)):
        raise ValueError("rate, alpha and epsilon must be finite and not negative.")
    if loss not in REGRESSION_LOSSES:
        _signs(y)
    hyper = opt.Hyperparameters(
        LOSSES[loss], float(epsilon), float(rate), l2=float(alpha), intercept_gain=1.0
    )
    seed = None if seed is None else operator.index(seed) % 2**63
    run = Run(RowProblem(), hyper, np.inf, opt.new_buffers(len(coef), X.dtype))
    weights, state = run.buffers[opt.WEIGHTS], run.state
    weights[:], state[opt.INTERCEPT] = padded(coef, X.dtype), intercept
    shard = Shard(X, np.ascontiguousarray(y, np.float64), state=ShardState())
    Serial(shard, Team(1), Order([len(y)], seed), 1).epoch([run], 0)
    opt.rescale(run.buffers, run.weight_sums, state)
    if not (np.isfinite(state).all() and np.isfinite(weights).all()):
        raise ValueError(f"SGD diverged: rate={hyper.rate} is too large for the scale of the data.")
    return (
        weights[: len(coef)].copy(),
        float(state[opt.INTERCEPT]),
        float(state[opt.LOSS_SUM] / len(y)),
    )
