"""Ordering labels so that each node's range holds labels of similar rows.

As in Prabhu, Kag, Harsola, Agrawal and Varma, "Parabel: Partitioned Label Trees for Extreme
Classification with Application to Dynamic Search Advertising": a label is the direction of its mean
row, and a set of labels is halved by balanced spherical 2-means. That maximises ‖left‖ + ‖right‖,
the lengths of the sums of the two halves.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from javelina._data.costs import as_work
from javelina._data.rows import Array, Rows, as_rows, read_only, stored_entries
from javelina.linear._exact.block import squared_norms
from javelina.multilabel import _costs
from javelina.multilabel._tree.kernels import add_rows, row_dots
from javelina.multilabel._tree.shape import HALVINGS_PER_LEVEL, halvings, part_edges
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import Team, shard_ranges, stop_if_cancelled

_LONGEST_MEAN = 512  # entries; only the largest are kept, so memory follows the labels
_LEAST_GAIN = 1e-4  # in mean cosine: Parabel's stop
_MOST_STEPS = 50
_TINY = 1e-30


def _inverse_lengths(X: Any, team: Team) -> Array:
    matrix, rows, squares = as_rows(X), read_only(np.arange(X.shape[0])), np.empty(X.shape[0])
    team.map_rows(lambda a, b: squared_norms(matrix, rows, a, b, squares), len(rows), X.nnz)
    return 1 / np.sqrt(np.maximum(squares, _TINY))


def _largest_entries(sums: Any) -> Any:
    for start, stop in pairwise(sums.indptr.tolist()):
        if stop - start > _LONGEST_MEAN:
            values = sums.data[start:stop]
            values[np.argpartition(np.abs(values), -_LONGEST_MEAN)[:-_LONGEST_MEAN]] = 0
    sums.eliminate_zeros()
    return sums.copy()  # which frees the rest


def label_directions(X: Any, rows_of_label: Any, weights: Array | None, team: Team) -> Any:
    """Each label's sum of unit rows, scaled to unit length: float32 CSR, labels × features."""
    scales = _inverse_lengths(X, team) * (1 if weights is None else weights / weights.max())
    rows, offsets = (
        array.astype(X.indices.dtype if rows_of_label.nnz < 2**31 else np.int64)
        for array in (rows_of_label.indices, rows_of_label.indptr)
    )
    members = sp.csr_array((scales[rows].astype(np.float32), rows, offsets), rows_of_label.shape)
    terms = np.cumsum(members.astype(bool) @ np.diff(X.indptr).astype(np.int64))
    work = as_work(_costs.PRODUCT_TERM) * terms
    n_blocks = len(shard_ranges(len(work), 4 * work[-1]))
    cuts = np.searchsorted(work, np.linspace(0, work[-1], n_blocks + 1)[1:-1])
    blocks = list(pairwise(np.unique([0, *cuts, len(work)])))
    parts = team.map(lambda block: _largest_entries(members[slice(*block)] @ X), blocks)
    sums = sp.vstack(parts, format="csr")
    del parts
    sums.data *= _inverse_lengths(sums, team).astype(np.float32).repeat(np.diff(sums.indptr))
    return sums


class _Labels:
    """Sums and products of some labels' directions, in calls short enough to be interrupted."""

    def __init__(self, directions: Rows, labels: Array) -> None:
        self._directions = directions
        self._labels = labels
        entries = stored_entries(directions) / directions.shape[0] * len(labels)
        self._ranges = shard_ranges(len(labels), as_work(_costs.GATHERED_ENTRY * entries))

    def add(self, scales: Array, vector: Array) -> None:
        for first, last in self._ranges:
            stop_if_cancelled()
            add_rows(self._directions, self._labels, scales, first, last, vector)

    def dots(self, vector: Array) -> Array:
        out = np.empty(len(self._labels))
        with Team(None) as team:
            team.map(
                lambda r: row_dots(self._directions, self._labels, vector, *r, out), self._ranges
            )
        return out


def _halve(directions: Rows, labels: Array, n_left: int, seed: list[int]) -> Array:
    """`labels` with the `n_left` of one cluster first.

    Only the left sum is kept, and changed by the labels that move. Products with the right one
    follow from those with the total, and both lengths from the products.
    """
    labels = np.random.default_rng(seed).permutation(labels)
    members, vector = _Labels(directions, labels), np.zeros(directions.shape[1], np.float32)
    scales = np.zeros(len(labels))
    scales[:2] = 1, -1  # the first centres are two random labels
    members.add(scales, vector)
    preference = members.dots(vector)
    members.add(1 - scales, vector)
    with_total = members.dots(vector)
    is_left, objective = np.ones(len(labels)), 0.0
    for _ in range(_MOST_STEPS):
        ranked = np.argsort(-preference, kind="stable")
        was_left, is_left = is_left, np.zeros(len(labels))
        is_left[ranked[:n_left]] = 1
        members.add(is_left - was_left, vector)
        with_left = members.dots(vector)
        with_right = with_total - with_left
        left = np.sqrt(max(with_left[ranked[:n_left]].sum(), _TINY))
        right = np.sqrt(max(with_right[ranked[n_left:]].sum(), _TINY))
        if left + right - objective < _LEAST_GAIN * len(labels):
            break
        objective = left + right
        preference = with_left / left - with_right / right
    return labels[ranked]


def _halve_range(
    directions: Rows, labels: Array, start: int, depths: range, seed: list[int], n_jobs: int | None
) -> Array:
    """Halve each part within the range that begins at `start`, at each of the `depths`."""
    with Team(n_jobs) as team:
        for depth in depths:
            edges = part_edges(directions.shape[0], depth + 1) - start
            edges = edges[(edges >= 0) & (edges <= len(labels))].tolist()
            parts = [
                (labels[first:last], middle - first, [*seed, depth, start + first])
                for first, middle, last in zip(edges[::2], edges[1::2], edges[2::2], strict=False)
            ]
            labels = np.concatenate(team.map(lambda part: _halve(directions, *part), parts))
    return labels


def label_orders(directions: Any, n_trees: int, seed: int, n_jobs: int | None) -> list[Array]:
    """Each tree's order of the labels. The subtrees below the roots are independent tasks."""
    n_labels, matrix = directions.shape[0], as_rows(directions)
    total = halvings(n_labels)
    top = min(total, HALVINGS_PER_LEVEL)

    def cluster(task: tuple[int, Array, int, range]) -> Array:
        tree, labels, start, depths = task
        return _halve_range(matrix, labels, start, depths, [seed, tree], n_jobs)

    roots = [(tree, np.arange(n_labels), 0, range(top)) for tree in range(n_trees)]
    orders = run_tasks(cluster, roots, n_jobs=n_jobs, uses_blas=False)
    if top == total:
        return orders
    subtrees = [
        (tree, order[start:stop], start, range(top, total))
        for tree, order in enumerate(orders)
        for start, stop in pairwise(part_edges(n_labels, top).tolist())
    ]
    parts = run_tasks(cluster, subtrees, n_jobs=n_jobs, uses_blas=False)
    return np.split(np.concatenate(parts), n_trees)
