"""Backtracking to Armijo's condition, as in Nocedal and Wright's Algorithm 3.1."""

from collections.abc import Callable
from typing import Any

import numpy as np

from javelina.linear._exact.stopping import ROUNDING

SUFFICIENT_DECREASE = 1e-4
MAX_TRIALS = 40  # which leave less than 1e-12 of the step
# A backtrack goes to the vertex of a parabola, within these proportions of the last length.
_CUTS = 0.1, 0.5


def backtrack(
    move: Callable[[Any], Any],
    value: Any,
    slope: Any,
    most: int = MAX_TRIALS,
    cuts: tuple[float, float] = _CUTS,
) -> Any:
    """Shorten a step from a length of 1, for one problem or in each lane of several.

    `move(length)` goes to that length and returns the objective. So does this, where it ends.
    """
    length: Any = 1.0
    for _ in range(most):
        reached = move(length)
        enough = reached <= value * (1 + ROUNDING) + SUFFICIENT_DECREASE * length * slope
        if enough is True or np.count_nonzero(enough) == np.size(enough):
            return reached
        with np.errstate(all="ignore"):
            vertex = np.divide(-slope * length, 2 * (reached - value - slope * length))
        length = np.where(enough, length, length * np.fmin(np.fmax(vertex, cuts[0]), cuts[1]))
    return move(length * enough)
