"""The elastic net on a table, by its moments if it has few features, and else by its columns."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from javelina._data.costs import LONGEST_CALL
from javelina._data.rows import Array, as_rows, read_only, stored_entries
from javelina.linear._exact.block import squared_norms
from javelina.linear._exact.least_squares import descent, moments
from javelina.linear._exact.least_squares.moments import Moments, Samples
from javelina.linear._exact.proximal import kernels
from javelina.linear._exact.proximal.columns import columns_of
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, stop_if_cancelled

_SMALL = 1 << 16  # entries
_LONGEST_ROW = 500  # The products of so long a row cost as much as the sweeps of one model.
_PATH_COST = 8  # A path costs as much as so many single models.
_FEW_FOLDS = 20  # Merging the moments of all other folds costs their number squared.
_FOLD_BYTES = 1 << 27  # The running folds share this, unless two need more.


class Path(NamedTuple):
    coef: Array  # (points, features)
    intercept: Array
    points: Array  # (points,) of `descent.POINT`

    def errors(self, test: Samples | Moments) -> Array:
        """Each model's mean squared error."""
        coef, intercept, _ = self
        if isinstance(test, Moments):
            weight, means, products, square = test
            explained = (coef * (2 * products[:, -1] - coef @ products[:, :-1])).sum(axis=1)
            bias = means[-1] - coef @ means[:-1] - intercept
            return np.asarray(np.maximum(square - explained, 0) / weight + bias * bias)
        weights, total = np.square(test.roots()), np.zeros(len(coef))
        length = stored_entries(test.X) // len(test.Y) + len(coef)
        step = 1 + int(max(moments.BLOCK_ENTRIES, coef.size) // length)
        for first in range(0, len(weights), step):
            X, Y = test.take(own := slice(first, first + step))
            total += weights[own] @ np.square(X @ coef.T + intercept - Y)
        return np.asarray(total / weights.sum())


def _suits_moments(samples: Samples, n_models: int) -> bool:
    size, entries = samples.X.shape[1], stored_entries(samples.X)
    is_cheap = entries <= _LONGEST_ROW * n_models * len(samples.Y)
    return bool(is_cheap and size <= len(samples.rows) and size**2 <= max(entries, _SMALL))


def _summarised(given: Samples | Moments, team: Team) -> Samples | Moments:
    if isinstance(given, Samples) and _suits_moments(given, given.Y.shape[1]):
        return moments.moments_of(given, team).for_model(given.fit_intercept)
    return given


class Design:
    """What `descent` needs of the features and of all targets."""

    def __init__(self, given: Samples | Moments, team: Team) -> None:
        if isinstance(given := _summarised(given, team), Samples):
            self._copy_columns(given, team)
            return
        self.weight, self._means, products, self.squares = given
        size = len(products)
        self._matrix, self._is_gram = as_rows(products[:, :size].copy()), True
        self._states = products[:, size:].T.copy()
        self._columns = np.array([products.diagonal(), np.zeros(size)])

    @np.errstate(all="ignore")
    def _copy_columns(self, samples: Samples, team: Team) -> None:
        (X, Y, _, rows, centred), roots = samples, samples.roots()
        size, self.weight, self._is_gram = X.shape[1], float(np.square(roots).sum()), False
        needed = 12 * stored_entries(X) + 100 * size
        require_memory(needed, "A copy of X by columns", "Drop rare features, or use SGDRegressor.")
        factors = None if samples.weights is None else roots
        self._matrix, shifts, _ = columns_of(as_rows(X), read_only(rows), centred, team, factors)
        self._columns, ones = np.empty((2, size)), roots[np.newaxis] * centred / self.weight**0.5
        (squares, offsets), every = self._columns, read_only(np.arange(size))

        def measure(first: int, last: int) -> None:
            squared_norms(self._matrix, every, first, last, squares)
            kernels.column_products(self._matrix, ones, first, last, self._columns[1:])

        team.map_rows(measure, size, stored_entries(X))
        centre = (Y[rows[0]] + np.average(Y[rows] - Y[rows[0]], 0, roots * roots)) * centred
        self._states = np.multiply((Y[rows] - centre).T, roots, order="C")
        self.squares = np.einsum("ij,ij->i", self._states, self._states)
        moments.require_in_range(X, squares, self.squares)
        np.maximum(squares - offsets * offsets, 0, out=squares)
        self._means = np.concatenate([shifts + offsets / self.weight**0.5, centre])

    def largest_pull(self, positive: bool) -> float:
        """The least L1 strength that leaves the first target no weight."""
        pulls = self._problem(0, positive, np.zeros(self._columns.shape[1])).vectors[kernels.PULLS]
        return float((pulls if positive else np.abs(pulls)).max(initial=0) / self.weight)

    def _problem(self, target: int, positive: bool, start: Array) -> kernels.Quadratic:
        vectors = np.empty((kernels.N_VECTORS, len(start)))
        vectors[kernels.DIAGONAL : kernels.OFFSETS + 1] = self._columns
        state, work = np.empty((2, self._states.shape[1] + 1))
        square, buffers = float(self.squares[target]), (state, work, np.empty(len(start), np.int64))
        given = self._matrix, self._is_gram, square, positive, len(start), vectors
        problem = kernels.Quadratic(*given, *buffers)
        descent.begin(problem, self._states[target], start)
        return problem

    def fit(self, strengths: Array, rule: descent.Rule, start: Array | None, team: Team) -> Path:
        """Models on the mean loss, for (L1, L2) `strengths` of (targets or 1, points, 2).

        Each starts from the one before it. They are returned target by target.
        """
        size, entries = self._columns.shape[1], stored_entries(self._matrix)
        points = np.zeros((len(self.squares), strengths.shape[1]), descent.POINT)
        points["l1"], points["l2"] = strengths.transpose(2, 0, 1) * self.weight
        coef = np.zeros((*points.shape, size))
        sweeps = int(2 * LONGEST_CALL / kernels.sweep_cost(self._matrix)) + 1
        coef[:, 0] = 0 if start is None else start

        def follow(target: int) -> None:
            own, out, reached = points[target], coef[target], 0
            problem = self._problem(target, rule.positive, out[0])
            while reached < len(own):
                stop_if_cancelled()
                reached = descent.descend(problem, own, reached, rule, sweeps, out)

        team.map(follow, range(len(points)), workers=None if entries > _SMALL else 1)
        points["gap"] /= self.weight
        at_means = np.einsum("tpf,f->tp", coef, self._means[:size])
        intercept = self._means[size:, np.newaxis] - at_means
        return Path(coef.reshape(-1, size), intercept.ravel(), points.ravel())


Fold = tuple[Samples, Samples] | tuple[Moments, Moments]  # The first is fitted, the second scored.


def folds_of(samples: Samples, splits: Any, team: Team) -> tuple[Samples | Moments, list[Fold]]:
    """All rows, and the folds. Where those to score are a partition, one pass may serve all.

    `splits` lists each fold's rows to fit and to score, or is a number of folds in the rows' order.
    """

    def is_partition(parts: list[Array]) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=len(samples.Y)) == 1).all())

    is_plain = isinstance(splits, int)
    held = np.array_split(samples.rows, splits) if is_plain else [test for _, test in splits]
    is_cheap = len(held) <= _FEW_FOLDS and _suits_moments(samples, _PATH_COST)
    if not (is_cheap and (is_plain or all(map(is_partition, [*splits, held])))):
        splits = [(np.delete(samples.rows, test), test) for test in held] if is_plain else splits
        return _summarised(samples, team), [(samples.on(a), samples.on(b)) for a, b in splits]
    tests = team.map(lambda test: moments.moments_of(samples.on(test), Team(None)), held)
    parts = [tests, *(tests[:at] + tests[at + 1 :] for at in range(len(tests)))]
    whole, *trains = (reduce(Moments.merged, one).for_model(samples.fit_intercept) for one in parts)
    return whole, list(zip(trains, tests, strict=True))


def folds_at_once(folds: list[Fold], n_points: int) -> int:
    """A running fold holds a path, and it may hold a copy of `X`."""
    train = folds[0][0]
    X = train.X if isinstance(train, Samples) else train.products
    needed = 24 * n_points * X.shape[1] + 12 * stored_entries(X)
    require_memory(needed, f"A path of {n_points:,} models", "Try fewer alphas or features.")
    return int(max(2, _FOLD_BYTES // needed))
