"""The best intercept for given weights under the hinge loss, where steps cannot find it.

With faint features all scores lie at the hinge's corner, closer to each other than any step is
long. Which class wins a row then depends on the last digits of the intercepts.
"""

import numpy as np

from javelina._data.rows import Array
from javelina.linear._moments import Sample
from javelina.linear._sharded import RowProblem

FAINT = 0.05  # Rows of a smaller mean squared norm are faint. A usual preconditioned column adds 1.
_NARROW_SCORES = 0.1  # Scores within this range hardly differ, since the margin is 1.
_PULL = 1e-9


def settled_intercept(
    sample: Sample, problem: RowProblem, weights: Array, intercept: float, alpha: float
) -> float:
    """The nearest minimiser on `sample`, if scores hardly differ. `alpha` is its own penalty."""
    scores = sample.scores(weights)
    is_positive = sample.y == problem.positive
    if is_positive.all() or not is_positive.any() or np.ptp(scores) > _NARROW_SCORES:
        return intercept
    corners = np.where(is_positive, 1, -1) - scores
    order = np.argsort(corners)
    # Each corner that the intercept passes adds its row's weight to the loss's slope.
    edges = np.concatenate([[-np.inf], corners[order], [np.inf]])
    passed = np.append(0, np.cumsum(sample.weights[order]))
    slopes = (passed - sample.weights[is_positive].sum()) / passed[-1]
    # A faint pull toward the given intercept decides between equal minimisers.
    zeros = (_PULL * intercept - slopes) / (alpha + _PULL)
    piece = np.argmax(zeros <= edges[1:])
    return float(max(zeros[piece], edges[piece]))
