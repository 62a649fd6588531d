"""Training rows as binary problems that compute no kernel value twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.kernel_functions import PRECOMPUTED, AnyKernel, basis_functions
from javelina.rvm._gram.kernel_matrix import kind_of
from javelina.rvm._gram.products import Result, end_step, in_parts
from javelina.rvm._gram.table import Table
from javelina.rvm._solvers.problem import BERNOULLI, RvmProblem

_MIN_VALUE = 1e-60  # The solvers take fourth powers of kernel values.
_BLOCK_ROWS = 512
_COPY_WORK = 8  # A value that is copied to a fresh page costs as much as so many multiply-adds.
_HEAVY = 0.95  # A row is heavy from this quantile of the weights on.
_MAX_PARTS = 8  # Each part of a sum over rows has a matrix of its own.


def unit_weights(weights: Array) -> Array:
    """With a mean of 1 where positive, or the evidence would take their scale for a count."""
    weights = weights / weights.max()
    return np.asarray(weights / weights[weights > 0].mean())


def capped(weights: Array) -> Array:
    """For a held-out loss, which a few heavy rows would turn into chance."""
    return np.asarray(np.minimum(weights, np.quantile(weights[weights > 0], _HEAVY)))


class RvmTargets(NamedTuple):
    """What is to be learnt. Rows come in groups, and a problem is one group or a pair of them."""

    y: Array  # It holds class numbers, or values of about unit variance.
    weights: Array  # (rows,)
    groups: Sequence[Array]  # They hold only rows of positive weight.
    problems: Sequence[tuple[int, ...]]
    positives: Sequence[int] | None  # Each problem has a positive class, except in regression.
    precision: float = BERNOULLI  # A solver starts with this precision of the noise.

    def rows(self, problem: int) -> Array:
        return np.concatenate([self.groups[group] for group in self.problems[problem]])

    def target(self, problem: int, rows: Array) -> Array:
        values = self.y[rows]
        return values if self.positives is None else (values == self.positives[problem]) * 1.0

    def all_rows(self) -> Array:
        return np.sort(np.concatenate(self.groups))

    def shuffled_rows(self) -> Array:
        """In a fixed order that owes nothing to the user's."""
        return np.random.default_rng(0).permutation(self.all_rows())

    def balanced_rows(self) -> Array:
        """In an order of which each beginning is a sample, as evenly of all classes as can be."""
        rows = self.shuffled_rows()
        if self.positives is None:
            return rows
        rows = rows[np.argsort(self.y[rows], kind="stable")]
        rank_in_class = np.arange(len(rows)) - np.searchsorted(self.y[rows], self.y[rows])
        return rows[np.argsort(rank_in_class, kind="stable")]

    def sampled(self, count: int) -> "RvmTargets":
        """With at most `count` rows in any problem. Rare classes stay whole."""
        rows, is_kept = self.balanced_rows(), np.zeros(len(self.y), bool)
        largest = sorted(self.groups, key=len)[-len(self.problems[0]) :]
        places = np.flatnonzero(np.isin(rows, np.concatenate(largest)))
        is_kept[rows[: places[count] if count < len(places) else None]] = True
        return self.among(is_kept)

    def thinned(self, importance: Array, count: int) -> "RvmTargets":
        """About `count` rows, drawn by `importance`, with weights that make up for the others."""
        rows = self.all_rows()
        keys = importance[rows] / (1 - np.random.default_rng(0).random(len(rows)))
        threshold = np.sort(keys)[-count - 1]
        chances = np.minimum(importance[rows] / threshold, 1)
        weights = np.zeros(len(self.y))
        weights[rows] = (keys > threshold) * self.weights[rows] * chances.max() / chances
        return self._replace(weights=weights).among(weights > 0)

    def only(self, problem: int) -> "RvmTargets":
        positives = self.positives and [self.positives[problem]]
        return self._replace(groups=[self.rows(problem)], problems=[(0,)], positives=positives)

    def among(self, is_kept: Array) -> "RvmTargets":
        return self._replace(groups=[group[is_kept[group]] for group in self.groups])


def _each(work: Callable[[Any], Result], items: Sequence[Any], team: Team | None) -> list[Result]:
    return list(map(work, items)) if team is None else team.map(work, items)


@dataclass(frozen=True)
class TrainingSet:
    table: Table
    kernel: AnyKernel
    bias: float
    gram: Array | None = None  # It has all the kernel's values, functions × rows, if they are kept.
    blocks: dict[int, Array] = field(default_factory=dict)  # These are some groups' own values.

    @property
    def is_radial(self) -> bool:
        return (kind := kind_of(self.kernel)) is not None and kind.is_radial

    def with_gram(self, team: Team) -> "TrainingSet":
        rows = np.arange(self.table.shape[0])
        gram = self.block(rows, rows, team)
        self._zero_underflows(gram)
        return replace(self, gram=gram)

    def with_blocks(self, groups: dict[int, Array], team: Team) -> "TrainingSet":
        """With some groups' own blocks at hand, for the several problems that each belongs to."""

        def own_block(rows: Array) -> Array:
            with Team(None) as inner:
                return self.block(rows, rows, inner)

        blocks = team.map(own_block, list(groups.values()))
        return replace(self, blocks=dict(zip(groups, blocks, strict=True)))

    def problem(
        self, targets: RvmTargets, index: int, team: Team | None, centres: Array | None = None
    ) -> RvmProblem:
        """Its functions are at `centres`, which by default are its own rows."""
        rows, processes = targets.rows(index), self.table.processes
        own, points = self.table.own(rows), rows if centres is None else centres

        def evaluate() -> Array:
            values = np.empty((len(points) + 1, len(rows[own])))
            values[-1] = self.bias
            if self.gram is not None:
                self.gram.take(points, axis=0).take(rows, axis=1, out=values[:-1], mode="clip")
            elif processes is None and centres is None:
                self._fill_by_groups(targets.groups, targets.problems[index], values[:-1], team)
            else:
                values[:-1] = self._functions(points, self.table.take_own, team)(rows[own])
                self._zero_underflows(values[:-1])
            return values

        target, weights = targets.target(index, rows), targets.weights[rows]
        return RvmProblem(
            points, target, weights, targets.precision, evaluate, team, processes, own
        )

    def block(self, centres: Array, rows: Array, team: Team | None = None) -> Array:
        """A new array of the kernel's values, centres × rows."""
        return self._functions(centres, self.table.take, team)(rows)

    def each_row(
        self, centres: Array, rows: Array, measure: Callable[[Array], Array], team: Team | None
    ) -> Array:
        """What `measure` makes of the kernel's values (centres × rows), with the rows first.

        The rows pass in blocks, and each process measures its own.
        """
        evaluate, own = self._functions(centres, self.table.take_own), self.table.own(rows)
        first = measure(evaluate(rows[:0]))
        own_rows = rows[own]
        out = np.empty((len(own_rows), *first.shape[1:]))

        def fill(start: int) -> None:
            end_step()
            out[start : start + _BLOCK_ROWS] = measure(evaluate(own_rows[start:][:_BLOCK_ROWS]))

        _each(fill, range(0, len(out), _BLOCK_ROWS), team)
        if self.table.processes is None:
            return out
        whole = np.empty((len(rows), *first.shape[1:]))
        for positions, part in self.table.processes.gather("measures of rows", (own, out)):
            whole[positions] = part
        return whole

    def moments(self, centres: Array, targets: RvmTargets, team: Team | None) -> Array:
        """Σ w z zᵀ over all rows, where z has the functions' values, the bias and the target."""
        evaluate, rows = self._functions(centres, self.table.take_own), targets.all_rows()
        rows, size = rows[self.table.own(rows)], len(centres) + 2

        def add_up(part: Array) -> Array:
            total = np.zeros((size, size))
            for start in range(0, len(part), 2 * _BLOCK_ROWS):
                end_step()
                block = part[start : start + 2 * _BLOCK_ROWS]
                z = np.vstack([evaluate(block), np.full(len(block), self.bias), targets.y[block]])
                z *= np.sqrt(targets.weights[block])
                total += z @ z.T
            return total

        n_parts = min(1 << (len(rows) // (2 * _BLOCK_ROWS)).bit_length(), _MAX_PARTS)
        total: Array = reduce(np.add, _each(add_up, np.array_split(rows, n_parts), team))
        return total if self.table.processes is None else self.table.processes.total(total)

    def _functions(
        self, centres: Array, take: Callable[..., Matrix], team: Team | None = None
    ) -> Callable[[Array], Array]:
        """From the numbers of some rows, which `take` fetches, to values: centres × rows."""
        if self.gram is not None:
            own = self.gram.take(centres, axis=0)
            return lambda rows: own.take(rows, axis=1)
        columns = centres if self.kernel == PRECOMPUTED else None
        points = self.table.take(centres if columns is None else centres[:0])
        evaluate = basis_functions(self.kernel, points, np.arange(len(centres)), team)
        # A callable may refuse an empty matrix.
        return lambda rows: (
            evaluate(take(rows, columns)) if len(rows) else np.empty((len(centres), 0))
        )

    def _fill_by_groups(
        self, groups: Sequence[Array], problem: Sequence[int], values: Array, team: Team | None
    ) -> None:
        def own_block(group: int) -> Array:
            if group in self.blocks:
                return self.blocks[group]
            return self.block(groups[group], groups[group], team)

        def put(out: Array, block: Array) -> None:
            cost = _COPY_WORK * out.size
            in_parts(team, lambda a, b: np.copyto(out[a:b], block[a:b]), len(out), cost, _MAX_PARTS)

        split = len(groups[problem[0]])
        put(values[:split, :split], own_block(problem[0]))
        if len(problem) == 2:
            first, second = (groups[group] for group in problem)
            put(values[split:, split:], own_block(problem[1]))
            put(values[:split, split:], across := self.block(first, second, team))
            is_given = self.kernel == PRECOMPUTED  # A given matrix may lack symmetry.
            put(values[split:, :split], self.block(second, first, team) if is_given else across.T)
        self._zero_underflows(values)

    def _zero_underflows(self, values: Array) -> None:
        """Zero the functions that would underflow. A Gaussian is 1 at its own row."""
        if self.is_radial:
            return
        max_abs = np.maximum(values.max(axis=1, initial=0), -values.min(axis=1, initial=0))
        if self.table.processes is not None:
            max_abs = np.max(self.table.processes.gather("the kernel's range", max_abs), axis=0)
        if 0 < max_abs.max(initial=0) < _MIN_VALUE:
            raise ValueError(
                f"The kernel's values reach only {max_abs.max():.1g}, which is too small to work "
                "with. Scale the features, raise gamma or lower degree."
            )
        values[max_abs < _MIN_VALUE] = 0
