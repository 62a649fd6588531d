"""Copies and near-copies of a row, as that row's weight.

A copy is no second observation. Left in, it looks like a lack of noise to the evidence, and to any
held-out loss, since its twin is never held out with it. But where the columns have so few values
that rows agree by chance, each of them is an observation, and they stay. So do the rows of a few
large groups, such as tight clusters or the levels of a category, and equal rows of unlike targets.
"""

from typing import Any

import numpy as np

from javelina._data.rows import Array, Matrix
from javelina.rvm._gram.kernel_matrix import squared_distances
from javelina.rvm._gram.products import end_step
from javelina.rvm._gram.rescaling import (
    Rescaling,
    dense_columns,
    is_like_text,
    nonzeros_per_row,
    standardising,
    used_columns,
)
from javelina.rvm._gram.table import Table
from javelina.rvm._solvers.training_set import RvmTargets, unit_weights

_MIN_DISTINCT = 16  # Fewer rows than this are the levels of a design.
_MIN_CHANCE_TWINS = 0.02  # Rows agree by chance if independent columns would give each so many.
_PROBES, _MEASURED_ROWS = 64, 1024
_SEARCHED_ROWS, _SEARCHED_CELLS = 8192, 1 << 22
_MAX_NEAR_COPIES = 64  # One row has no more.
_GAPS = (16.0, 2.0)  # The squared distance grows so many times after a row's last near-copy.
_NEAR = 0.32  # A near-copy's squared distance times the gap is under this part of the usual one.
_MIN_COPIED = 0.45  # This part of the rows must have a gap. Along a line, a third do by chance.
_MAX_JITTER = 0.25  # Near-copies differ by at most this part of a column's variance.
_GROUPS_PER_SIZE, _LARGE_GROUP = 4, 16
_MIN_DRAWS = 5  # Unequal counts of this size are those of draws from a few kinds of row.
_MAX_DISPUTED = 0.1  # This part of the distinct rows may differ from another in the target alone.
_LEADERS, _MAX_ROUNDS = 1024, 8
_KNEE = 30.0  # Beyond so many deviations, a column is logarithmic.


def _keys(X: Matrix) -> Array:
    """Equal rows get equal keys, and others almost surely do not."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    if isinstance(X, np.ndarray):
        return np.asarray(np.einsum("ij,j->i", X, direction))
    return np.asarray(X @ direction)


def _agree_by_chance(table: Table, distinct: RvmTargets) -> bool:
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


def _merged(targets: RvmTargets, rows: Array, leaders: Array) -> RvmTargets:
    weights = np.bincount(leaders, targets.weights[rows], len(targets.y))
    return targets._replace(weights=unit_weights(weights)).among(weights > 0)


def _are_kinds(targets: RvmTargets, distinct: RvmTargets) -> bool:
    """Whether the groups are so few and so large that new rows will fall into them too."""
    rows, leaders = targets.all_rows(), distinct.all_rows()
    n_classes = 1 if targets.positives is None else len(np.unique(targets.y[rows]))
    size = min(len(rows) / len(leaders), _LARGE_GROUP)
    return len(leaders) / n_classes < _GROUPS_PER_SIZE * size


def _scaling(sample: Matrix) -> Rescaling:
    """Rare values count toward a column's spread, or a jitter would pass for all of it."""
    soft, gains = standardising(sample).softened(_KNEE), np.full(sample.shape[1], _KNEE)
    columns = used_columns(sample)
    gains[columns] /= np.maximum(dense_columns(soft.apply(sample), columns).std(axis=0), 1)
    return soft._replace(gains=gains)


def _without_near_copies(table: Table, targets: RvmTargets) -> RvmTargets:
    """They show as a gap: most rows have a few neighbours that are far nearer than the next."""
    rows = targets.shuffled_rows()
    probes = table.take(rows[:_PROBES])
    scaling = None if is_like_text(probes) else _scaling(table.take(rows[:_MEASURED_ROWS]))

    def scaled(rows: Array) -> Matrix:
        return table.take(rows) if scaling is None else scaling.apply(table.take(rows))

    def distances(left: Array, right: Array) -> Array:
        end_step()
        change = np.subtract.outer(targets.y[left], targets.y[right])
        return np.asarray(squared_distances(scaled(left), scaled(right)) + np.square(change))

    width = 1 + int(nonzeros_per_row(probes))
    searched = rows[: max(_LEADERS, min(_SEARCHED_ROWS, _SEARCHED_CELLS // width))]
    between = distances(rows[:_PROBES], searched)
    np.fill_diagonal(between, -1)
    ranked, twins = np.sort(between, axis=1), searched[between.argpartition(1)[:, 1]]
    # A target of many values leaves less doubt, if it is the same to the last digit.
    is_fine = targets.positives is None and _LARGE_GROUP * len(np.unique(targets.y)) > len(rows)
    is_same = is_fine and np.mean(targets.y[twins] == targets.y[rows[:_PROBES]]) > _MIN_COPIED
    gap = _GAPS[bool(is_same)]
    nearest = ranked[:, 1 : 2 + min(_MAX_NEAR_COPIES, len(rows) // _MIN_DISTINCT)]
    inner, outer = nearest[:, :-1], nearest[:, 1:]
    usual = np.median(ranked[:, len(searched) // 2])
    is_gap = (outer > gap * inner) & (gap * inner < _NEAR * usual)
    if (has_gap := is_gap.any(axis=1)).mean() < _MIN_COPIED:
        return targets
    if scaling is not None and not is_same:
        # The rows of one category are near too, but they differ freely where they differ at all.
        copies: Any = scaled(twins[has_gap])
        changes = copies - scaled(rows[:_PROBES][has_gap])
        squares = np.square(dense_columns(changes, used_columns(changes))).mean(axis=0)
        if not len(squares) or np.median(squares) > _MAX_JITTER:
            return targets
    radius = np.median(np.where(is_gap, outer, 0).max(axis=1)[has_gap]) / np.sqrt(gap)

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
    distinct = _merged(targets, rows, leaders)
    return targets if _are_kinds(targets, distinct) else distinct


def without_copies(table: Table, targets: RvmTargets, *, has_distances: bool) -> RvmTargets:
    """Near-copies are looked for only if the rows have distances."""
    rows = targets.all_rows()
    keys = table.each_row(_keys)[rows] + 1j * targets.y[rows]
    _, first, copy_of, counts = np.unique(keys, True, True, True)
    if len(first) < _MIN_DISTINCT:
        return targets
    if len(first) < len(rows):
        distinct = _merged(targets, rows, rows[first][copy_of])
        is_disputed = len(np.unique(keys.real)) < (1 - _MAX_DISPUTED) * len(first)
        # If all the unequal counts share a factor, the whole table has been repeated.
        step = np.gcd.reduce(counts) if np.ptp(counts) else 1
        are_drawn = np.ptp(counts) and (is_disputed or np.median(counts) >= _MIN_DRAWS * step)
        if are_drawn or _agree_by_chance(table, distinct):
            rows = rows[np.argsort(copy_of, kind="stable")]
            return _merged(targets, rows, rows[::step].repeat(step))
        targets = distinct
    return _without_near_copies(table, targets) if has_distances else targets
