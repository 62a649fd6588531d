"""The rows of SGD and Pegasos, wherever they live: their targets, their order and sums over them.

Whatever is random here comes from the seed and from row numbers counted over all shards, so it
does not depend on how the rows are divided.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from javelina._data.random import shuffled
from javelina._data.rows import Array, Matrix, Rows, as_rows, read_only, stored_entries
from javelina.linear import _gradient as gradient
from javelina.linear._gradient import NO_LABELS, NO_VALUES, RowTargets
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import INLINE_WORK, Team, shard_ranges

_BLOCK_WORK = 300_000  # Transformed rows should still be in cache when they are used.


class RowProblem(NamedTuple):
    """One class against the rest, or with `positive=None` a regression."""

    positive: Any = None
    class_weights: tuple[float, float] = (1.0, 1.0)  # The negative rows' weight comes first.


class Hyperplane(NamedTuple):
    problem: RowProblem
    coef: Array  # It is padded to whole vectors.
    intercept: float


@dataclass
class ShardState:
    """`training` and `held_out` are the shard's own row numbers, if it is split.

    Checkpoints store the fields by name.
    """

    labels: Array = field(default_factory=lambda: NO_LABELS)
    label_of: dict[Any, int] = field(default_factory=dict)
    training: Array | None = None
    held_out: Array | None = None


def prepare_classes(shard: Shard, team: Team) -> Array:
    label_of = {name: label for label, name in enumerate(shard.y.classes.tolist())}
    shard.state = ShardState(shard.y.codes, label_of)
    return np.asarray(shard.y.classes)


def targets_of(shard: Shard, problem: RowProblem) -> RowTargets:
    weights = NO_VALUES if shard.sample_weight is None else read_only(shard.sample_weight)
    if problem.positive is None:
        return RowTargets(NO_LABELS, read_only(shard.y), weights)
    positive = shard.state.label_of.get(problem.positive, -1)
    return RowTargets(
        read_only(shard.state.labels), NO_VALUES, weights, positive, problem.class_weights
    )


def one_against_rest(classes: Array, class_weights: Array) -> list[RowProblem]:
    """As in scikit-learn, "the rest" has a class weight only if it is one class."""
    names, weights = classes.tolist(), class_weights.tolist()
    if len(names) == 2:
        return [RowProblem(names[1], (weights[0], weights[1]))]
    return [RowProblem(name, (1.0, weight)) for name, weight in zip(names, weights, strict=True)]


def class_numbers(y: Array, problems: list[RowProblem]) -> Array:
    """Each value's position among the classes that the problems are made of."""
    names = [problem.positive for problem in problems]
    numbers = np.searchsorted(names[:-1], y) if len(names) > 1 else y == names[0]
    return np.asarray(numbers, np.int64)


def class_sums(shard: Shard, names: list[Any], weights: Array | None) -> Array:
    """The weight, or with None the number, of the shard's rows in each of the named classes."""
    label_of = shard.state.label_of
    sums = np.bincount(shard.state.labels, weights, len(label_of))
    return np.array([sums[label_of[name]] if name in label_of else 0 for name in names])


def shard_sizes(shards: Shards) -> list[int]:
    return shards.reduce(lambda shard, _: [len(shard.y)])


def model_dtype(shards: Shards) -> np.dtype[Any]:
    return shards.reduce(lambda shard, _: shard.X.dtype, np.promote_types)


class RowBlock(NamedTuple):
    X: Rows
    rows: Array  # They are numbered as in the shard.
    is_gathered: bool  # `X` holds just these rows.

    def arguments(self, targets: RowTargets) -> tuple[Rows, RowTargets, Array]:
        """The first three of a kernel."""
        if not self.is_gathered:
            return self.X, targets, self.rows
        labels, values, weights = (read_only(a[self.rows]) if len(a) else a for a in targets[:3])
        gathered = targets._replace(labels=labels, values=values, weights=weights)
        return self.X, gathered, np.arange(len(self.rows), dtype=np.int64)


@dataclass(eq=False)
class Order:
    """The order in which each epoch visits the training rows. `seed=None` keeps the given one.

    `sizes` counts each shard's training rows. Runs of `block` neighbours stay together.
    `transform` is what a solver must apply to the rows that it visits.
    """

    sizes: list[int]
    seed: int | None
    block: int = 1
    transform: Callable[[Matrix, Array], Matrix] | None = None

    def __post_init__(self) -> None:
        self.edges = [0, *itertools.accumulate(self.sizes)]
        self.n_rows = self.edges[-1]

    def rows(self, shard: Shard, epoch: int, start: int, stop: int) -> Array:
        """The shard's own numbers of those rows at positions `start` to `stop` that it holds."""
        if self.seed is None:
            picked = np.arange(start, stop, dtype=np.int64)
        else:
            picked = shuffled(self.n_rows, self.seed, epoch, start, stop, self.block)
        if len(self.edges) > 2:
            first, last = self.edges[shard.index : shard.index + 2]
            picked = picked[(picked >= first) & (picked < last)] - first
        return picked if shard.state.training is None else shard.state.training.take(picked)

    def blocks(self, shard: Shard, rows: Array, batch_size: int) -> Iterable[RowBlock]:
        """`rows` as kernels take them: in place, or transformed a few whole batches at a time."""
        if (transform := self.transform) is None:
            return [RowBlock(as_rows(shard.X), rows, False)]
        length = math.ceil(_BLOCK_WORK / row_work(shard) / batch_size) * batch_size
        parts = (rows[start : start + length] for start in range(0, len(rows), length))
        return (RowBlock(as_rows(transform(shard.X, part)), part, True) for part in parts)


def row_work(shard: Shard) -> float:
    return gradient.random_row_work(stored_entries(shard.X) / len(shard.y))


def sum_over_rows(
    shard: Shard, team: Team, rows: Any, work_per_row: float, partial: Callable[[Any], Any]
) -> Any:
    """Add up `partial` of slices of `rows`. Neither the slices nor their order depend on `team`."""
    if (work := (n := len(rows)) * work_per_row) < 2 * INLINE_WORK:
        return partial(rows)
    most = max(1, int(work // (gradient.ENTRIES_PER_SUM * shard.X.shape[1])))
    # Workers wake one after another, so the first slices are the longest.
    even = shard_ranges(n, work, most=most)
    cuts = [[at + 2 * at * (n - at) // (3 * n) for at in ends] for ends in even]
    first, *others = team.map(partial, [rows[start:stop] for start, stop in cuts])
    return sum(others, first)
