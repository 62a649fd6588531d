"""The penalty of a linear model: its strengths, its value and its proximal steps.

Every penalty is an elastic net, `l2 / 2 * ||w||_2**2 + l1 * ||w||_1`. Kernels take the two
strengths as run-time values, so a penalty needs no specialisation of its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline

PENALTIES = ("l2", "l1", "elasticnet")


class Penalty(NamedTuple):
    l2: float = 0.0
    l1: float = 0.0


RIDGE = Penalty(l2=1.0)


def penalty_of(name: str | None, alpha: float, l1_ratio: float | None = None) -> Penalty:
    """The strengths that an estimator's `penalty`, `alpha` and `l1_ratio` stand for."""
    if name is None:
        return Penalty()
    if name == "l2":
        return Penalty(l2=alpha)
    if name == "l1":
        return Penalty(l1=alpha)
    if name == "elasticnet":
        if l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        return Penalty(l2=alpha * (1 - float(l1_ratio)), l1=alpha * float(l1_ratio))
    raise ValueError(f"penalty must be one of {PENALTIES} or None, got {name!r}.")


def penalty_value(penalty: Penalty, squared_norm: Any, l1_norm: Any = 0.0) -> Any:
    """The value at weights that have these norms, which may be arrays."""
    return penalty.l2 / 2 * squared_norm + penalty.l1 * l1_norm


compiled_penalty_value = inline(penalty_value)


class Regulariser(NamedTuple):
    """The penalty of an exact solver's problem. Its methods take only weights that it covers."""

    fit_intercept: bool
    penalize_intercept: bool
    strengths: Penalty = RIDGE

    @property
    def has_free_intercept(self) -> bool:
        return self.fit_intercept and not self.penalize_intercept

    def value(self, weights: Array, strength: float = 1.0) -> float:
        (l2, l1), sizes = self.strengths, np.abs(weights)
        return strength * float((sizes * (l2 / 2 * sizes + l1) if l2 else l1 * sizes).sum())

    def violations(self, gradient: Array) -> Array:
        """By how much the loss's pull on a weight of zero exceeds what holds it there."""
        return np.maximum(np.abs(gradient) - self.strengths.l1, 0)

    def gap(self, weights: Array, gradient: Array, loss_gap: Callable[[float], float]) -> float:
        """The better of two dual points: the loss's gradient, and that scaled until none violates.

        `loss_gap(scale)` is the loss's part of the duality gap at the second.
        """
        (l2, l1), excess = self.strengths, self.violations(gradient)
        value, inner, worst = self.value(weights), float((gradient * weights).sum()), excess.max()
        if not worst:
            return value + inner
        scale = float(l1 / (l1 + worst))
        gap = value + scale * inner + loss_gap(scale)
        return min(gap, value + inner + float(np.square(excess).sum()) / (2 * l2)) if l2 else gap


@inline
def proximal_step(pull: float, curvature: float, below: float, above: float) -> float:
    """The w that minimises curvature × w² / 2 − pull × w, plus a kink with these two slopes."""
    excess = pull - min(max(pull, below), above)
    return excess / curvature if excess and curvature > 0 else 0.0


@inline
def l2_decay(l2: float, rate: float) -> float:
    """The factor by which a gradient step on the L2 term shrinks the weights, at most to zero."""
    return max(0.0, 1 - rate * l2)


@inline
def soft_threshold(weights: Any, lower: Any, upper: Any) -> Any:
    """The L1 term's proximal step on a vector, for `upper = -lower = rate * l1`.

    A positive weight loses `upper` and a negative one `lower`, but neither crosses zero.
    """
    if_positive = simd.maximum(weights - upper, 0)
    if_negative = simd.minimum(weights - lower, 0)
    return simd.where(weights > 0, if_positive, simd.where(weights < 0, if_negative, weights))
