"""Sums of `weight * (x - mean)**2` over features, for many classes or labels at once.

Expanded, they are two matrix products, in `x` and in its square, which also suits sparse rows.
The expansion cancels where a mean is many deviations from zero, as for a feature that is constant
within a class. Those few ill-conditioned terms are left out of the products, and stay unexpanded.
"""

from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from javelina._data.rows import (
    Array,
    Csr,
    Matrix,
    Rows,
    as_rows,
    entry,
    is_dense,
    read_only,
    span,
    values,
)
from javelina._data.scores import linear_scorer
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write

# Rounding in a product of n terms of size t is about 1e-16 * t * n**1.5.
_ROUNDING_BUDGET = 1e8
_ALWAYS_EXPANDED = 1e3  # A term that is no larger at x = 0 is expanded at any width.

# The keys, in the stored format, of the arrays with an entry for each unexpanded term.
UNEXPANDED_OUTPUTS = "stiff_outputs"
UNEXPANDED = (UNEXPANDED_OUTPUTS, "stiff_features", "stiff_means", "stiff_weights")


@kernel
def _add_unexpanded_terms(
    X: Rows,
    outputs: Array,
    features: Array,
    means: Array,
    weights: Array,
    dense_row: Array,
    out: Array,
) -> None:
    """`dense_row` has a zero for each feature of a sparse `X`, and is left so."""
    for row in range(out.shape[0]):
        start, stop = span(X, row)
        if not is_dense(X):
            for position in range(start, stop):
                column, value = entry(X, start, position)
                write(dense_row, column, value)
        term = 0
        while term < len(outputs):
            output = read(outputs, term)
            total = 0.0
            while term < len(outputs) and read(outputs, term) == output:
                column = read(features, term)
                value = read(values(X), start + column) if is_dense(X) else read(dense_row, column)
                gap = value - read(means, term)
                total += read(weights, term) * gap * gap
                term += 1
            out[row, output] += total
        if not is_dense(X):
            for position in range(start, stop):
                write(dense_row, entry(X, start, position)[0], 0.0)


def gaussian_terms(means: Array, variances: Array, signs: Array) -> dict[str, Array]:
    """Each output's sum of Gaussian log densities, one a side, each times its sign.

    `means` and `variances` are (outputs, sides, features), and `signs` is (outputs, sides).
    """
    with np.errstate(over="ignore", invalid="ignore"):  # The scorer reports an overflow.
        weights = -0.5 * signs[:, :, None] / variances
        limit = max(_ALWAYS_EXPANDED, _ROUNDING_BUDGET / means.shape[2] ** 1.5)
        unexpanded = np.nonzero(abs(weights) * means**2 > limit)
        outputs, _, features = unexpanded
        parts = (
            outputs.astype(np.int64),
            features.astype(np.int64),
            means[unexpanded],
            weights[unexpanded],
        )
        terms = dict(zip(UNEXPANDED, parts, strict=True))
        weights[unexpanded] = 0
        weighted_means = weights * means
        log_normalizers = np.log(2 * np.pi * variances)
        at_zero = weighted_means * means - 0.5 * signs[:, :, None] * log_normalizers
        return terms | {
            "quadratic": weights.sum(axis=1),
            "linear": -2 * weighted_means.sum(axis=1),
            "constant": at_zero.sum(axis=1).sum(axis=1),
        }


def map_values(X: Matrix, change: Callable[[Array], Array]) -> Matrix:
    """`X` with each stored value changed; a change must leave zero as it is."""
    if isinstance(X, np.ndarray):
        return change(X)
    # Scorers read only these parts, and SciPy's constructor would show in a one-row prediction.
    return cast(Matrix, Csr(change(X.data[: X.indptr[-1]]), X.indices, X.indptr, X.shape))


def gaussian_scorer(terms: Mapping[str, Array], team: Team | None) -> Callable[[Matrix], Array]:
    """A function from a block of rows to float64 (rows, outputs), thread-safe without a team."""
    zeros = np.zeros(len(terms["constant"]))
    linear, quadratic = (linear_scorer(terms[key], zeros, team) for key in ("linear", "quadratic"))
    outputs, features, means, weights = (read_only(terms[key]) for key in UNEXPANDED)

    def score(block: Matrix) -> Array:
        wide = map_values(block, lambda stored: stored.astype(np.float64, copy=False))
        with np.errstate(over="ignore", invalid="ignore"):
            scores = linear(wide)
            scores += quadratic(map_values(wide, np.square))
        if len(outputs):
            row = np.zeros(0 if isinstance(block, np.ndarray) else block.shape[1])
            _add_unexpanded_terms(as_rows(wide), outputs, features, means, weights, row, scores)
        if not np.isfinite(scores).all():
            raise ValueError(
                "X lies so many deviations from the fitted means that its log-likelihood "
                "overflows float64. Scale the features, or raise var_smoothing."
            )
        scores += terms["constant"]
        return scores

    return score
