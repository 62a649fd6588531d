"""Ordering labels so that each node's range holds labels of similar rows.

As in Prabhu, Kag, Harsola, Agrawal and Varma, "Parabel: Partitioned Label Trees for Extreme
Classification with Application to Dynamic Search Advertising": a label is the direction of its mean
row, and a set of labels is halved by balanced spherical 2-means. That maximises ‖left‖ + ‖right‖,
the lengths of the sums of the two halves. Here a frequent label counts for more than a rare one,
since more rows reach a second node when it is misplaced.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from javelina._data.costs import as_work
from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Rows, as_rows, stored_entries
from javelina.multilabel import _costs
from javelina.multilabel._interop import read_only_matrix
from javelina.multilabel._tree import kernels
from javelina.multilabel._tree.shape import HALVINGS_PER_LEVEL, halvings, part_edges
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import Team, shard_ranges, stop_if_cancelled

_LONGEST_MEAN = 512  # A direction keeps so many entries, so that memory follows the labels.
_LEAST_GAIN = 5e-4  # It is a share of the objective.
_MOST_STEPS = 50


def _directions(sums: Any) -> Any:
    """Each row's largest entries, scaled to the square root of their length."""
    for label in np.flatnonzero(np.diff(sums.indptr) > _LONGEST_MEAN):
        values = sums.data[sums.indptr[label] : sums.indptr[label + 1]]
        values[np.argpartition(np.abs(values), -_LONGEST_MEAN)[:-_LONGEST_MEAN]] = 0
    sums.eliminate_zeros()
    kernels.inverse_lengths(as_rows(sums), 0, sums.shape[0], scales := np.empty(sums.shape[0]))
    sums.data *= np.sqrt(scales).astype(np.float32).repeat(np.diff(sums.indptr))
    return sums.copy()  # The copy lets go of the room that the dropped entries had.


def label_directions(X: Any, positives: Any, weights: Array | None, team: Team) -> Any:
    """From each label's sum of unit rows, a float32 CSR array of labels × features."""
    matrix, scales = as_rows(X), np.empty(X.shape[0])
    team.map_rows(lambda a, b: kernels.inverse_lengths(matrix, a, b, scales), len(scales), X.nnz)
    scales *= 1 if weights is None else weights / weights.max()
    entries = scales[positives.indices].astype(np.float32), positives.indices, positives.indptr
    # Wide indices would make each product copy those of `X`.
    members: Any = read_only_matrix(csr_from(*entries, positives.shape))
    terms = np.cumsum(members.astype(bool) @ np.diff(X.indptr).astype(np.int64))
    work = as_work(_costs.PRODUCT_TERM) * terms
    n_blocks = len(shard_ranges(len(work), 4 * work[-1]))
    cuts = np.searchsorted(work, np.linspace(0, work[-1], n_blocks + 1)[1:-1])
    blocks = list(pairwise(np.unique([0, *cuts, len(work)])))
    return sp.vstack(team.map(lambda own: _directions(members[slice(*own)] @ X), blocks), "csr")


def _halve(directions: Rows, labels: Array, n_left: int) -> Array:
    """`labels`, which are in a random order, with the `n_left` of one cluster first.

    Only the left sum is kept, and changed by the labels that move. Products with the right one
    follow from those with the total, and both lengths from the products.
    """
    vector, count = np.zeros(directions.shape[1], np.float32), len(labels)
    entries = stored_entries(directions) / directions.shape[0] * count
    ranges = shard_ranges(count, as_work(_costs.GATHERED_ENTRY * entries))

    def add_and_multiply(scales: Array, out: Array) -> None:
        for first, last in ranges:  # Each call is short enough to be interrupted.
            stop_if_cancelled()
            kernels.add_rows(directions, labels, scales, first, last, vector)
        team.map(lambda part: kernels.row_dots(directions, labels, vector, *part, out), ranges)

    scales, leaning, with_total = np.zeros((3, count))
    scales[:2] = 1, -1  # The first centres are two of the labels.
    is_left, objective = np.ones(count), 0.0
    with Team(None) as team:
        add_and_multiply(scales, leaning)
        add_and_multiply(1 - scales, with_total)
        for _ in range(_MOST_STEPS):
            was_left, is_left = is_left, np.zeros(count)
            is_left[leaning.argpartition(-n_left)[-n_left:]] = 1
            add_and_multiply(is_left - was_left, leaning)
            before, objective = objective, kernels.lean_to_sides(is_left, with_total, leaning)
            if objective - before <= _LEAST_GAIN * objective:
                break
    return np.concatenate([labels[is_left == 1], labels[is_left == 0]])


def label_orders(directions: Any, n_trees: int, seed: int, n_jobs: int | None) -> list[Array]:
    """Each tree's order of the labels. The roots are tasks, and then the subtrees below them."""
    n_labels, matrix = directions.shape[0], as_rows(directions)
    total = halvings(n_labels)
    top = min(total, HALVINGS_PER_LEVEL)

    def halve_range(task: tuple[Array, int, range]) -> Array:
        """Halve each part of the labels that begin at `start`, at each of the `depths`."""
        labels, start, depths = task
        with Team(n_jobs) as team:
            for depth in depths:
                edges = part_edges(n_labels, depth + 1) - start
                edges = edges[(edges >= 0) & (edges <= len(labels))].tolist()
                cuts = zip(edges[::2], edges[1::2], edges[2::2], strict=False)
                parts = [(labels[first:last], middle - first) for first, middle, last in cuts]
                labels = np.concatenate(team.map(lambda part: _halve(matrix, *part), parts))
        return labels

    orders = [np.random.default_rng([seed, tree]).permutation(n_labels) for tree in range(n_trees)]
    for depths in filter(len, (range(top), range(top, total))):
        tasks = [
            (order[start:stop], start, depths)
            for order in orders
            for start, stop in pairwise(part_edges(n_labels, depths.start).tolist())
        ]
        parts = run_tasks(halve_range, tasks, n_jobs=n_jobs, uses_blas=False)
        orders = np.split(np.concatenate(parts), n_trees)
    return orders
