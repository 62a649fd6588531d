"""Streams that are sorted by their target, and the model that they get.

Descent on such a stream forgets each class while it meets the next. Sums over the rows do not
depend on their order, so the model then comes from those: ridge regression for a real target, and
linear discriminant analysis for classes. Without a covariance, columns count as uncorrelated.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from javelina._data.random import shuffled
from javelina._data.rows import Array
from javelina.linear._moments import Moments, Sample
from javelina.linear._preconditioner import dot
from javelina.linear._sgd.kernels.optimizer_state import Hyperparameters
from javelina.linear._sharded import Hyperplane, RowProblem, class_numbers
from javelina.runtime.parallel.shards import Shard

_LAG = 17  # Shorter runs of one class do no harm. A prime misses most periodic orders.
_MOST_ROWS = 512  # So many stand for a batch.
_ROUNDING = 1e-12
_UNSEEN = 1e-30  # It is the prior of a class without rows.


class Autocorrelation(NamedTuple):
    """Sums over the pairs of targets that descent meets `_LAG` rows apart. Classes are one-hot.

    Stored models hold the fields by name.
    """

    recent: Array
    sums: Array
    squares: float = 0.0
    products: float = 0.0
    n_pairs: float = 0.0

    def added(self, shard: Shard, problems: list[RowProblem]) -> "Autocorrelation":
        n_rows = len(shard.y)
        y = shard.y[shuffled(n_rows, 0, 0, 0, min(n_rows, _MOST_ROWS))]
        is_real, weight = problems[0].positive is None, n_rows / len(y)
        targets = np.concatenate([self.recent, y if is_real else class_numbers(y, problems)])
        earlier, later = targets[:-_LAG], targets[_LAG:]
        both = np.concatenate([earlier, later])
        if is_real:
            sums, squares, products = both.sum(), np.vdot(both, both), np.vdot(earlier, later)
        else:
            sums, squares = np.bincount(both, minlength=len(self.sums)), len(both)
            products = np.count_nonzero(earlier == later)
        return Autocorrelation(
            targets[-_LAG:].copy(),
            self.sums + sums * (weight / 2),
            self.squares + float(squares) * weight / 2,
            self.products + float(products) * weight,
            self.n_pairs + len(later) * weight,
        )

    def exceeds(self, least: float) -> bool:
        """By two of the deviations that a random order has."""
        n_pairs = self.n_pairs or 1
        of_means = float(np.vdot(self.sums, self.sums)) / n_pairs
        least += 2 / math.sqrt(n_pairs)
        return self.products - of_means > least * (self.squares - of_means) > 0


def model_from_moments(
    moments: Moments,
    rows: Sample,
    problems: list[RowProblem],
    variance: float,
    hyper: Hyperparameters,
) -> list[Hyperplane]:
    """`variance` is a real target's, and `rows` are the latest ones."""
    _, means, variances = moments.summary
    products = cast(Array, moments.products) / moments.weight
    priors = products[:, -1]  # For a real target, this is its mean.
    cross = products[:, :-1] - priors[:, None] * means
    floor = (hyper.l2 + hyper.l1) * moments.n_rows / moments.weight
    floor += _ROUNDING * (variances + means**2) + (variances + means**2 == 0)
    covariance = variances if moments.scatter is None else moments.scatter / moments.weight
    if problems[0].positive is None:
        weights = _solved(covariance, floor, cross)
        if moments.scatter is None:
            # Correlated columns repeat each other, and each column fits some of the noise.
            slope = dot(weights[0], cross[0]) / (variance or 1)
            errors = rows.scores(weights[0]) - dot(weights[0], means)
            noise = np.mean((errors - slope * (rows.y - priors)) ** 2)
            slope -= (variances / (variances + floor)).sum() / moments.n_rows
            weights *= min(1, variance / (slope * variance + noise / slope)) if slope > 0 else 0
        intercepts = priors - dot(weights[0], means)
    else:
        shifts = cross / np.maximum(priors, _UNSEEN)[:, None]
        within = np.maximum(variances - np.einsum("kj,kj->j", shifts, cross), 0)
        if moments.scatter is None:
            weights = _solved(within, floor, shifts)
        else:  # Few rows for the columns overstate their correlations.
            shrinkage = within * (len(within) / moments.n_rows) ** 2
            weights = _solved(covariance - shifts.T @ cross, floor + shrinkage, shifts)
        factors = [problem.class_weights[1] for problem in problems] if len(problems) > 1 else 1
        logs = np.log(np.maximum(priors * factors, _UNSEEN))
        halves = np.einsum("kj,kj->k", weights, shifts) / 2
        # A usual row's own class scores zero, so the sigmoids of `predict_proba` do not saturate.
        intercepts = logs - halves - np.einsum("kj,j", weights, means) - dot(priors, logs + halves)
        if len(problems) == 1:
            weights, intercepts = np.diff(weights, axis=0), np.diff(intercepts)
    if not hyper.intercept_gain:  # The weights whose scores are nearest to 1 stand in for it.
        ones = _solved(covariance, floor, means)
        weights += np.outer(intercepts, ones / (1 + dot(ones, means)))
        intercepts[:] = 0
    return list(map(Hyperplane, problems, weights, intercepts))


def _solved(covariance: Array, floor: Array, vectors: Array) -> Array:
    if covariance.ndim == 1:
        return np.asarray(vectors / (covariance + floor))
    return np.linalg.solve(covariance + np.diag(floor), vectors.T).T
