"""From checked rows and labels to a `Forest`: cluster, fit the nodes as tasks, gather."""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.layouts import csr_from, sparse_layout
from javelina._data.rows import Array, Matrix
from javelina._data.sparse_weights import Prune, Pruning
from javelina.linear._estimators.labels import BatchFitter
from javelina.multilabel._interop import read_only_matrix
from javelina.multilabel._targets import positive_pattern, unknown_pattern
from javelina.multilabel._tree import shape
from javelina.multilabel._tree.clustering import label_directions, label_orders
from javelina.multilabel._tree.conditioning import GATE_LOG_ODDS, needs_gates, raised, spread
from javelina.multilabel._tree.search import Forest
from javelina.multilabel._tree.training import NodeModel, TreeData, fit_node, weights_by_feature
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import INLINE_WORK, Team

_WEIGHT_BYTES = 8  # as fitted and as gathered
_LABEL_BYTES = 100  # in a tree: its place, its intercept and its part of the nodes' objects


class Options(NamedTuple):
    learner: BatchFitter
    slope: float
    prune: Prune
    n_trees: int
    seed: int
    n_jobs: int | None
    verbose: int


def _canonical(X: Matrix, n_jobs: int | None) -> tuple[Any, Array]:
    """Float32 CSR with sorted columns and no zeros, and its columns' numbers in `X`.

    Any form of the same values then gives the same bits. A hashed matrix loses its empty columns.
    """
    csr: Any = read_only_matrix(sparse_layout(X, n_jobs))
    with np.errstate(over="ignore"):
        values = csr.data.astype(np.float32, copy=False)
    if values is not csr.data and not np.isfinite(values).all():
        raise ValueError("X holds values too large for float32. Scale them down.")
    csr = csr_from(values, csr.indices, csr.indptr, csr.shape)
    if not values.all():
        csr = csr.copy()
        csr.eliminate_zeros()
    if csr.shape[1] <= csr.nnz:
        return csr, np.arange(csr.shape[1])
    columns, numbers = np.unique(csr.indices, return_inverse=True)
    size = csr.shape[0], max(len(columns), 1)
    return read_only_matrix(csr_from(csr.data, numbers, csr.indptr, size)), columns


def _tree_data(
    X: Matrix, labels: LabelSets, weights: Array | None, options: Options
) -> tuple[TreeData, Array, Pruning]:
    positives, unknowns = positive_pattern(labels), unknown_pattern(labels)
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        X, weights = X[rows], weights[rows]
        positives, unknowns = positives[rows], unknowns[rows]
    csr, columns = _canonical(X, options.n_jobs)
    pruning, stretch = Pruning.of(options.prune, csr), raised(spread(csr))
    if stretch != 1:
        csr = read_only_matrix(csr_from(csr.data * stretch, csr.indices, csr.indptr, csr.shape))
    if weights is not None:
        weights = weights * raised(float(weights.mean()))
    data = TreeData(csr, weights, positives.T.tocsr(), unknowns.T.tocsr(), stretch)
    return data, columns, pruning


def _orders(data: TreeData, options: Options) -> list[Array]:
    n_labels = data.positives.shape[0]
    orders = [np.arange(n_labels)] * options.n_trees
    if depth := shape.halvings(n_labels):
        with Team(options.n_jobs) as team:
            directions = label_directions(data.X, data.positives, data.weights, team)
        orders = label_orders(directions, options.n_trees, options.seed, options.n_jobs)
    # In a leaf, labels of like frequency share a block: they converge together.
    leaves = np.arange(2**depth).repeat(np.diff(shape.part_edges(n_labels, depth)))
    frequency = np.diff(data.positives.indptr)
    return [order[np.lexsort((order, -frequency[order], leaves))] for order in orders]


def _fit_nodes(
    data: TreeData, orders: list[Array], pruning: Pruning, options: Options
) -> list[NodeModel]:
    nodes = shape.nodes(len(orders[0]))
    if only_gates := needs_gates(data.X, data.positives, data.unknowns):
        nodes = [node._replace(has_all_rows=node.has_all_rows or node.is_leaf) for node in nodes]
    tasks = [(tree, number) for tree in range(len(orders)) for number in range(len(nodes))]
    # The entries of a node's rows, counting a row once for each of its labels there.
    label_entries = data.positives @ np.diff(data.X.indptr).astype(np.int64)
    ranges = np.array([node.edges[[0, -1]] for node in nodes])
    before = np.pad(np.cumsum(label_entries[orders], axis=1), ((0, 0), (1, 0)))
    entries = np.minimum(before[:, ranges[:, 1]] - before[:, ranges[:, 0]], data.X.nnz)
    entries[:, [node.has_all_rows for node in nodes]] = data.X.nnz
    n_children = np.array([len(node.edges) - 1 for node in nodes])
    if not options.prune:
        require_memory(
            _WEIGHT_BYTES * (n_children * np.minimum(entries, data.X.shape[1])).sum(),
            "A label tree that keeps every weight",
            'Set prune="auto".',
        )
    costs = (entries * -(-n_children // 16)).ravel()

    def fit(task: tuple[int, int]) -> NodeModel:
        tree, number = task
        model = fit_node(data, nodes[number], orders[tree], options.learner, pruning)
        if only_gates and not nodes[number].is_leaf:
            model.intercepts[:] += GATE_LOG_ODDS / options.slope
        return model

    return run_tasks(
        fit,
        tasks,
        costs=costs.tolist(),
        n_jobs=1 if costs.sum() < INLINE_WORK // 40 else options.n_jobs,
        uses_blas=False,
        verbose=options.verbose,
        label="tree nodes",
    )


def grow_forest(X: Matrix, labels: LabelSets, weights: Array | None, options: Options) -> Forest:
    require_memory(
        _LABEL_BYTES * labels.n_labels * options.n_trees,
        f"A forest of {options.n_trees:,} trees over {labels.n_labels:,} labels",
        "Drop the labels that no row has, or lower n_trees.",
    )
    data, columns, pruning = _tree_data(X, labels, weights, options)
    orders = _orders(data, options)
    models = _fit_nodes(data, orders, pruning, options)
    kept, whole = np.sum([(model.kept_square, model.whole_square) for model in models], axis=0)
    pruning.warn_if_harmful(kept, whole)
    features, first_run, runs, packed = weights_by_feature(models, data.X.shape[1])
    n_nodes = len(models) // options.n_trees
    children = [
        part
        for tree, order in enumerate(orders)
        for part in (tree * n_nodes + np.arange(1, n_nodes), order)
    ]
    return Forest(
        columns[features].astype(np.int64),
        first_run,
        runs,
        packed,
        first_child=np.cumsum([0, *(len(model.intercepts) for model in models)]),
        children=np.concatenate(children, dtype=np.int32),
        intercepts=np.concatenate([model.intercepts for model in models]),
        slope=options.slope,
        n_trees=options.n_trees,
        n_levels=len(shape.level_depths(labels.n_labels)),
        n_labels=labels.n_labels,
    )
