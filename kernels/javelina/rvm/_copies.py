"""Copies and near-copies of a row, as that row's weight.

A copy is no second observation. Left in, it looks like a lack of noise to the evidence, and to any
held-out loss, since its twin is never held out with it. But where the columns have so few values
that rows agree by chance, each of them is an observation, and they stay.
"""

import numpy as np

from javelina._data.rows import Array, Matrix
from javelina.rvm._gram.kernel_matrix import squared_distances
from javelina.rvm._gram.products import end_step
from javelina.rvm._gram.rescaling import (
    dense_columns,
    is_like_text,
    nonzeros_per_row,
    standardising,
    used_columns,
)
from javelina.rvm._gram.table import Table
from javelina.rvm._solvers.training_set import Targets, unit_weights

_MIN_DISTINCT = 16  # fewer rows than this are the levels of a design
_MIN_CHANCE_TWINS = 0.02  # a row's expected number, were the columns independent
_PROBES = 64
_SEARCHED_ROWS, _SEARCHED_CELLS = 8192, 1 << 22
_MAX_NEAR_COPIES = 64  # of one row
_GAP = 16.0  # in squared distance, between a row's last near-copy and its next neighbour
_NEAR = 0.02  # of the usual squared distance
_LEADERS, _MAX_ROUNDS = 1024, 8
_KNEE = 30.0  # deviations


def _keys(X: Matrix) -> Array:
    """Equal rows get equal keys, and others almost surely do not."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    if isinstance(X, np.ndarray):
        return np.asarray(np.einsum("ij,j->i", X, direction))
    return np.asarray(X @ direction)


def _agree_by_chance(table: Table, distinct: Targets) -> bool:
    rows = distinct.shuffled_rows()
    probes = rows[:_PROBES]
    if is_like_text(sample := table.take(probes)):
        return False
    cells = dense_columns(sample, used_columns(sample))
    if distinct.positives is None:
        cells = np.column_stack([cells, distinct.y[probes]])
    matches = sum((cells[row] == cells[:row]).sum(axis=0) for row in range(len(cells)))
    chance = np.prod(matches / (len(cells) * (len(cells) - 1) / 2))
    return bool(len(rows) * chance > _MIN_CHANCE_TWINS)


def _merged(targets: Targets, rows: Array, leaders: Array) -> Targets:
    weights = np.bincount(leaders, targets.weights[rows], len(targets.y))
    return targets._replace(weights=unit_weights(weights)).among(weights > 0)


def _without_near_copies(table: Table, targets: Targets) -> Targets:
    """They show as a gap: most rows have a few neighbours that are far nearer than the next."""
    rows = targets.shuffled_rows()
    probes = table.take(rows[:_PROBES])
    scaling = None if is_like_text(probes) else standardising(probes).softened(_KNEE)

    def distances(left: Array, right: Array) -> Array:
        end_step()
        sides = (table.take(side) for side in (left, right))
        between = squared_distances(*(sides if scaling is None else map(scaling.apply, sides)))
        change = np.subtract.outer(targets.y[left], targets.y[right])
        return np.asarray(between + np.square(change))

    width = 1 + int(nonzeros_per_row(probes))
    searched = rows[: max(_LEADERS, min(_SEARCHED_ROWS, _SEARCHED_CELLS // width))]
    ranked = np.sort(distances(rows[:_PROBES], searched), axis=1)
    nearest = ranked[:, 1 : 2 + min(_MAX_NEAR_COPIES, len(rows) // _MIN_DISTINCT)]
    inner, outer = nearest[:, :-1], nearest[:, 1:]
    is_gap = (outer > _GAP * inner) & (inner < _NEAR * np.median(ranked[:, len(searched) // 2]))
    if is_gap.any(axis=1).mean() < 0.5:
        return targets
    edges = np.where(is_gap, outer, 0).max(axis=1)
    radius = np.median(edges[edges > 0]) / np.sqrt(_GAP)

    leaders, waiting = rows.copy(), np.arange(len(rows))
    for _ in range(_MAX_ROUNDS):
        candidates, is_placed = rows[waiting[:_LEADERS]], np.zeros(len(rows), bool)
        for first in range(0, len(waiting), _LEADERS):
            block = waiting[first : first + _LEADERS]
            is_near = distances(rows[block], candidates) < radius
            if targets.positives is not None:
                is_near &= targets.y[rows[block], None] == targets.y[candidates]
            is_placed[block] = is_near.any(axis=1)
            leaders[block] = np.where(is_placed[block], candidates[is_near.argmax(1)], rows[block])
        waiting = waiting[~is_placed[waiting]]
    return _merged(targets, rows, leaders)


def without_copies(table: Table, targets: Targets, *, has_distances: bool) -> Targets:
    """Near-copies are looked for only if the rows have distances."""
    rows = targets.all_rows()
    keys = table.each_row(_keys)[rows] + 1j * targets.y[rows]
    _, first, copy_of, counts = np.unique(keys, True, True, True)
    if len(first) < _MIN_DISTINCT:
        return targets
    if len(first) < len(rows):
        distinct = _merged(targets, rows, rows[first][copy_of])
        if _agree_by_chance(table, distinct):
            # If all the unequal counts share a factor, the whole table has been repeated.
            step = np.gcd.reduce(counts) if np.ptp(counts) else 1
            rows = rows[np.argsort(copy_of, kind="stable")]
            return _merged(targets, rows, rows[::step].repeat(step))
        targets = distinct
    return _without_near_copies(table, targets) if has_distances else targets
