"""Fitting the nodes of label trees, and gathering their weights into a `Forest`.

As in Jasinska, Dembczyński, Busa-Fekete, Pfannschmidt, Klerx and Hüllermeier, "Extreme F-measure
Maximization using Sparse Probability Estimates": a row reaches a node if it has a label below it,
and every row reaches the root. A node is binary relevance over its children, on those rows alone.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina._data.sparse_weights import Pruning
from javelina._data.used_columns import gathered
from javelina.linear._estimators.labels import Batch, BatchFitter
from javelina.multilabel._targets import label_pattern
from javelina.multilabel._tree import kernels
from javelina.multilabel._tree.kernels import NodeWeights
from javelina.multilabel._tree.shape import Node
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, thread_count
from javelina.runtime.simd import LANES

_LEAST_WEIGHT = float(np.finfo(np.float32).tiny)
_FILLED_FROM = 0.4  # A run with this share of the children is filled, which scores faster.
_LARGE_NODE = 50_000  # With this many entries, each block is worth a call of its own.
_WIDE_AT_ONCE = 2  # A block has a second copy of its weights while it is solved.
_LEAST_RUNS = 20_000  # Filing fewer is not worth a thread.
_ROW_BYTES = 48  # A row of a batch has a number, a target, a cost, a norm and temporaries.


class TreeData(NamedTuple):
    X: Any  # It is float32 CSR with sorted columns, and lacks the rows without weight.
    weights: Array | None
    positives: Any  # Both are CSR patterns of labels × rows.
    unknowns: Any
    stretch: float  # `X` has been multiplied by this, and the weights will be.


class NodeModel(NamedTuple):
    weights: NodeWeights
    intercepts: Array
    squares: Array  # They sum the squared weights after pruning, and before.


def block_bytes(n_rows: Any, n_features: Any) -> Any:
    """What a node needs for each block of 16 children."""
    return 4 * LANES * n_features + _ROW_BYTES * n_rows


def _targets(data: TreeData, node: Node, order: Array) -> tuple[Array, Batch, Array]:
    """The rows that a node learns from, its problems on them, and the children that any row has.

    A child is unknown only if all its labels are. Otherwise a few gaps in each row would leave the
    upper nodes without negatives.
    """
    labels, edges = order[node.edges[0] : node.edges[-1]], node.edges - node.edges[0]
    positives, rows = gathered(data.positives, labels)
    places, counts = positives.indices, np.diff(positives.indptr[edges])
    if node.share:
        is_used = np.random.default_rng(0).random(data.X.shape[0]) < node.share
        is_used[rows] = True
        places, rows = (is_used.cumsum() - 1)[rows][places], np.flatnonzero(is_used)
    unknowns = None
    if data.unknowns.nnz:
        members = label_pattern(edges, np.arange(len(labels)), len(labels), np.int32)
        gaps = (members @ data.unknowns[labels][:, rows]).tocoo()
        unknowns = np.array(gaps.coords)[:, gaps.data == np.diff(edges)[gaps.row]]
    return rows, Batch.on_all_rows(len(rows), counts, places, unknowns), counts > 0


def _solve(learner: BatchFitter, X: Any, batch: Batch, row_weights: Array | None) -> Array:
    """The weights of a node's blocks. If the node is large and has several threads, they share."""
    n_blocks = len(batch.offsets) - 1
    if min(n_blocks, thread_count(None)) == 1 or X.nnz < _LARGE_NODE:
        return learner(X, batch, LANES, row_weights, np.float32)
    weights = np.empty((n_blocks, X.shape[1] + 1, LANES), np.float32)

    def solve(block: int) -> None:
        weights[block] = learner(X, batch.of_block(block), LANES, row_weights, np.float32)[0]

    with Team(None) as team:
        team.map(solve, range(n_blocks), workers=_WIDE_AT_ONCE if X.shape[1] > X.shape[0] else None)
    return weights


def fit_node(
    data: TreeData, node: Node, order: Array, learner: BatchFitter, pruning: Pruning
) -> NodeModel:
    """A child that no row has gets no weights, and an intercept of minus infinity."""
    rows, batch, is_seen = _targets(data, node, order)
    X, columns, n_blocks = data.X, None, len(batch.offsets) - 1
    if node.share < 1:
        X, columns = gathered(X, rows)
    require_memory(
        n_blocks * block_bytes(len(rows), X.shape[1]),
        f"A node of {len(rows):,} rows and {X.shape[1]:,} features",
        "Drop rare features, or lower n_jobs.",
    )
    if is_seen.any():
        weights = _solve(learner, X, batch, None if data.weights is None else data.weights[rows])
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
    # A zero in a full run saves no room, so "auto" keeps the weight there.
    bounds = float(least), _LEAST_WEIGHT if pruning.is_auto else float(least)
    kernels.pack_kept(weights, weights.view(np.uint32), bounds, len(is_seen), kept)
    kept = kept if columns is None else kept._replace(features=columns[features])
    return NodeModel(kept, intercepts, squares)


def weights_by_feature(models: list[NodeModel], n_features: int, team: Team) -> tuple[Array, ...]:
    """The features with weights, then a `Forest`'s `first_run`, `runs` and `packed`.

    It is a counting sort. Each part of the nodes has its own counts, and so its own places.
    """
    n_runs = np.cumsum([len(model.weights.features) for model in models])
    n_parts = max(1, min(team.size, n_runs[-1] // (n_features + _LEAST_RUNS)))
    cuts = n_runs.searchsorted(n_runs[-1] * np.arange(1, n_parts) / n_parts)
    parts = np.split(np.arange(len(models)), cuts)
    ends = np.zeros((n_parts + 1, 2, n_features), np.int64)

    def count(part: int) -> None:
        for number in parts[part].tolist():
            kernels.count_by_feature(models[number].weights, ends[part + 1])

    def file(part: int) -> None:
        for number in parts[part].tolist():
            kernels.file_by_feature(models[number].weights, number, ends[part], runs, packed)

    team.map(count, range(n_parts))
    totals = ends.sum(axis=0)
    np.cumsum(totals[:, :-1], axis=1, out=ends[0, :, 1:])
    for part in range(n_parts):
        ends[part + 1] += ends[part]
    total_runs, total_weights = ends[-1, :, -1].tolist()
    size = 8 * total_runs + 4 * total_weights
    require_memory(size, f"A model of {total_weights:,} weights", "Raise prune, or lower n_trees.")
    features = np.flatnonzero(totals[0])
    first_run = np.append(ends[0, 0, features], total_runs)
    runs, packed = np.empty(total_runs + 1, np.int64), np.empty(total_weights, np.uint32)
    runs[-1] = total_weights
    team.map(file, range(n_parts))
    return features, first_run, runs, packed
