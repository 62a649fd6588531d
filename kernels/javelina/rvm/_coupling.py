"""Class probabilities from pairwise ones.

The second method of Wu, Lin and Weng, "Probability Estimates for Multi-class Classification by
Pairwise Coupling": the p that minimises Σ (r[j, i] p[i] − r[i, j] p[j])² and sums to one.
"""

import math

import numpy as np

from javelina._data.rows import Array, read_only
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import require_result

_MIN_PROBABILITY = 1e-15  # Rounding in the solve hides a smaller probability.
_MAX_LOG_ODDS = 30.0


@kernel
def _couple_rows(log_odds: Array, system: Array, out: Array) -> None:
    n_classes = len(system)
    for row in range(len(out)):
        # Adding one everywhere makes the system definite, and only rescales its solution.
        for i in range(n_classes):
            system[i, i] = out[row, i] = 1
        pair = 0
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                odds = math.exp(min(max(log_odds[row, pair], -_MAX_LOG_ODDS), _MAX_LOG_ODDS))
                first = 1 / (1 + odds)
                second = odds * first
                system[i, i] += second * second
                system[j, j] += first * first
                system[i, j] = 1 - first * second
                pair += 1
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                factor = system[i, j] / system[i, i]
                out[row, j] -= factor * out[row, i]
                for k in range(j, n_classes):
                    system[j, k] -= factor * system[i, k]
        total = 0.0
        for i in range(n_classes - 1, -1, -1):
            for j in range(i + 1, n_classes):
                out[row, i] -= system[i, j] * out[row, j]
            out[row, i] /= system[i, i]
            total += out[row, i]
        for i in range(n_classes):
            out[row, i] = max(out[row, i] / total, _MIN_PROBABILITY)


def coupled(log_odds: Array, n_classes: int) -> Array:
    """`log_odds` is rows × pairs (0, 1), (0, 2), …, each in favour of its second class."""
    if log_odds.shape[1] != (pairs := math.comb(n_classes, 2)):
        raise ValueError(f"log_odds has {log_odds.shape[1]} columns, but there are {pairs} pairs.")
    require_result(len(log_odds), n_classes)
    probabilities = np.empty((len(log_odds), n_classes))
    system = np.empty((n_classes, n_classes))
    _couple_rows(read_only(np.ascontiguousarray(log_odds)), system, probabilities)
    return probabilities


def pairs_with_rivals(scores: Array) -> Array:
    """For each row and class, the number of its pair with the best of the other classes."""
    n_classes = scores.shape[1]
    second, best = np.argsort(scores, axis=1)[:, -2:, None].transpose(1, 0, 2)
    own = np.arange(n_classes)
    rival = np.where(own == best, second, best)
    low, high = np.minimum(own, rival), np.maximum(own, rival)
    return np.asarray(low * (2 * n_classes - low - 1) // 2 + high - low - 1)
