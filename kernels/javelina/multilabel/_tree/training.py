"""Fitting the nodes of label trees, and gathering their weights into a `Forest`.

As in Jasinska, Dembczyński, Busa-Fekete, Pfannschmidt, Klerx and Hüllermeier, "Extreme F-measure
Maximization using Sparse Probability Estimates": a row reaches a node if it has a label below it,
and every row reaches the root. A node is binary relevance over its children, on those rows alone.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina._data.sparse_weights import Pruning
from javelina.linear._estimators.labels import Batch, BatchFitter
from javelina.linear._used_columns import without_unused
from javelina.multilabel._tree import kernels
from javelina.multilabel._tree.kernels import NodeWeights
from javelina.multilabel._tree.shape import Node
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES

_LEAST_WEIGHT = float(np.finfo(np.float32).tiny)
_FILLED_FROM = 0.4  # of a node's children; a weight in a full run is several times as quick
_ROW_BYTES = 48  # in a batch: a row's number, target, cost and norm, and their temporaries


class TreeData(NamedTuple):
    X: Any  # float32 CSR with sorted columns. Rows without weight have been left out.
    weights: Array | None
    positives: Any  # CSR patterns of labels × rows
    unknowns: Any
    stretch: float  # `X` has been multiplied by this, and the weights will be


class NodeModel(NamedTuple):
    weights: NodeWeights
    intercepts: Array
    kept_square: float  # the sum of the squared weights after pruning
    whole_square: float  # and before


def _listed(pattern: Any, labels: Array, children: Array) -> tuple[Array, Array]:
    """The rows that `pattern` lists for these labels, and beside each the label's child."""
    starts = pattern.indptr[labels].astype(np.int64)
    counts = pattern.indptr[labels + 1] - starts
    shifts = starts - (np.cumsum(counts) - counts)
    return pattern.indices[shifts.repeat(counts) + np.arange(counts.sum())], children.repeat(counts)


def _targets(data: TreeData, node: Node, order: Array) -> tuple[Array, Batch, Array]:
    """The rows that reach a node, its problems on them, and the children that any row has.

    A child is unknown only if all its labels are. Otherwise a few gaps in each row would leave the
    upper nodes without negatives.
    """
    sizes = np.diff(node.edges)
    labels = order[node.edges[0] : node.edges[-1]]
    children = np.arange(len(sizes)).repeat(sizes)
    listed, child = _listed(data.positives, labels, children)
    rows, places = (
        (np.arange(data.X.shape[0]), listed)
        if node.has_all_rows
        else np.unique(listed.astype(np.int64), return_inverse=True)
    )
    n_blocks = -(-len(sizes) // LANES)
    is_seen = np.bincount(child, minlength=n_blocks * LANES) > 0
    seen = (is_seen.reshape(n_blocks, LANES) << np.arange(LANES)).sum(axis=1)
    positive, known = (
        np.zeros(n_blocks * len(rows), np.uint32),
        seen.astype(np.uint32).repeat(len(rows)),
    )
    bits = (1 << np.arange(len(sizes)) % LANES).astype(np.uint32)
    np.bitwise_or.at(positive, child // LANES * len(rows) + places, bits[child])
    if data.unknowns.nnz:
        listed, child = _listed(data.unknowns, labels, children)
        pairs, counts = np.unique(child * data.X.shape[0] + listed, return_counts=True)
        child, listed = np.divmod(pairs, data.X.shape[0])
        is_unknown = (counts == sizes[child]) & np.isin(listed, rows)
        child, places = child[is_unknown], np.searchsorted(rows, listed[is_unknown])
        np.bitwise_and.at(known, child // LANES * len(rows) + places, ~bits[child])
    offsets, own = np.arange(n_blocks + 1) * len(rows), np.tile(np.arange(len(rows)), n_blocks)
    return rows, Batch(offsets, own, positive, known), is_seen[: len(sizes)]


def fit_node(
    data: TreeData, node: Node, order: Array, learner: BatchFitter, pruning: Pruning
) -> NodeModel:
    """A child that no row has gets no weights, and an intercept of minus infinity."""
    rows, batch, is_seen = _targets(data, node, order)
    X, columns, n_blocks = data.X, None, len(batch.offsets) - 1
    if len(rows) < X.shape[0]:
        with Team(1) as team:
            X, columns = without_unused(X[rows], None, team)
    require_memory(
        n_blocks * (4 * LANES * X.shape[1] + _ROW_BYTES * len(rows)),
        f"A node of {len(rows):,} rows and {X.shape[1]:,} features",
        "Drop rare features, or lower n_jobs.",
    )
    if is_seen.any():
        row_weights = None if data.weights is None else data.weights[rows]
        weights = learner(X, batch, LANES, row_weights, np.float32)
    else:
        weights = np.zeros((n_blocks, X.shape[1] + 1, LANES), np.float32)
    intercepts = np.where(is_seen, weights[:, -1].ravel()[: len(is_seen)].astype(float), -np.inf)

    if data.stretch != 1:
        weights *= data.stretch
    counts, squares = np.empty(X.shape[1], np.uint8), np.empty(2)

    def count_kept(least: float) -> tuple[float, float]:
        counts[:] = 0
        squares[:] = kernels.count_kept(weights, max(least, _LEAST_WEIGHT), counts)
        return squares[0], squares[1]

    least = max(pruning.least_for(count_kept), _LEAST_WEIGHT)
    features = np.flatnonzero(counts)
    counts = counts[features]
    counts[counts >= _FILLED_FROM * len(is_seen)] = len(is_seen)
    kept = NodeWeights(features, counts, np.empty(counts.sum(dtype=np.int64), np.uint32))
    kernels.pack_kept(weights, weights.view(np.uint32), least, len(is_seen), kept)
    kept = kept if columns is None else kept._replace(features=columns[features])
    return NodeModel(kept, intercepts, *squares)


def weights_by_feature(models: list[NodeModel], n_features: int) -> tuple[Array, ...]:
    """The features with weights, then a `Forest`'s `first_run`, `runs` and `packed`."""
    n_runs, n_weights = np.zeros((2, n_features), np.int64)
    for model in models:
        kernels.count_by_feature(model.weights, n_runs, n_weights)
    next_run, next_weight = np.cumsum(n_runs) - n_runs, np.cumsum(n_weights) - n_weights
    total_runs, total_weights = int(n_runs.sum()), int(n_weights.sum())
    size = 8 * total_runs + 4 * total_weights
    require_memory(size, f"A model of {total_weights:,} weights", "Raise prune, or lower n_trees.")
    features = np.flatnonzero(n_runs)
    first_run = np.append(next_run[features], total_runs)
    runs, packed = np.full(total_runs + 1, total_weights), np.empty(total_weights, np.uint32)
    for number, model in enumerate(models):
        kernels.file_by_feature(model.weights, number, next_run, next_weight, runs, packed)
    return features, first_run, runs, packed
