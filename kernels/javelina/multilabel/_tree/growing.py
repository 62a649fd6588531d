"""From checked rows and labels to a `Forest`: cluster, fit the nodes as tasks, gather."""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.layouts import csr_from, sparse_layout
from javelina._data.rows import Array, Matrix
from javelina._data.sparse_weights import Prune, Pruning
from javelina.linear._estimators.labels import BatchFitter
from javelina.multilabel._interop import read_only_matrix
from javelina.multilabel._layout import matrix_bytes
from javelina.multilabel._targets import positive_pattern, unknown_pattern
from javelina.multilabel._tree import shape
from javelina.multilabel._tree.clustering import label_directions, label_orders
from javelina.multilabel._tree.conditioning import (
    GATE_LOG_ODDS,
    is_dense,
    leaf_share,
    raised,
    spread,
)
from javelina.multilabel._tree.prediction import USUAL_BEAM, BeamSearch
from javelina.multilabel._tree.search import Forest
from javelina.multilabel._tree.training import (
    NodeModel,
    TreeData,
    block_bytes,
    fit_node,
    weights_by_feature,
)
from javelina.runtime.memory import ALWAYS_FITS, require_memory
from javelina.runtime.parallel.tasks import is_dispatching, run_tasks
from javelina.runtime.parallel.team import INLINE_WORK, Team, thread_count
from javelina.runtime.simd import LANES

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
        X, weights, positives, unknowns = X[rows], weights[rows], positives[rows], unknowns[rows]
    csr, columns = _canonical(X, options.n_jobs)
    # On dense rows nearly every run is filled, so a dropped weight would save no room.
    prune = 0.0 if options.prune == "auto" and is_dense(csr) else options.prune
    pruning, stretch = Pruning.of(prune, csr), raised(spread(csr))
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


def _waves(sizes: Array, input_bytes: int, threads: int) -> list[tuple[list[int], int | None]]:
    """Lists of nodes that run one after another, each with the most that may be in flight.

    Those in flight may take half as much again as the largest two, or else as much as the input.
    If that would idle most threads, the small nodes wait for the large ones, and then have no cap.
    """
    order = np.argsort(-sizes, kind="stable").tolist()
    room = max(1.5 * sizes[order[:2]].sum(), input_bytes, ALWAYS_FITS)
    at_once = int(np.searchsorted(sizes[order].cumsum(), room, "right"))
    n_large = np.count_nonzero(sizes * threads > room)
    if 2 * at_once >= threads or n_large == len(order) or is_dispatching():
        return [(order, at_once)]
    return [(order[:n_large], at_once), (order[n_large:], None)]


def _fit_nodes(
    data: TreeData, orders: list[Array], share: float, pruning: Pruning, options: Options
) -> list[NodeModel]:
    nodes = shape.nodes(len(orders[0]), share)
    # The entries of a node's rows, counting a row once for each of its labels there.
    label_entries = data.positives @ np.diff(data.X.indptr).astype(np.int64)
    ranges = np.array([node.edges[[0, -1]] for node in nodes])
    before = np.pad(np.cumsum(label_entries[orders], axis=1), ((0, 0), (1, 0)))
    drawn = np.array([node.share for node in nodes]) * data.X.nnz
    entries = np.minimum(before[:, ranges[:, 1]] - before[:, ranges[:, 0]] + drawn, data.X.nnz)
    n_children = np.array([len(node.edges) - 1 for node in nodes])
    if not options.prune:
        require_memory(
            _WEIGHT_BYTES * (n_children * np.minimum(entries, data.X.shape[1])).sum(),
            "A label tree that keeps every weight",
            'Set prune="auto".',
        )
    n_blocks, n_rows = -(-n_children // LANES), entries / max(data.X.nnz, 1) * data.X.shape[0]
    costs = (entries * n_blocks).ravel()
    sizes = (n_blocks * block_bytes(n_rows, np.minimum(entries / 3, data.X.shape[1]))).ravel()

    def fit(task: int) -> NodeModel:
        tree, number = divmod(task, len(nodes))
        model = fit_node(data, nodes[number], orders[tree], options.learner, pruning)
        if share and not nodes[number].is_leaf:
            model.intercepts[:] += GATE_LOG_ODDS / options.slope
        return model

    n_jobs, models = 1 if costs.sum() < INLINE_WORK // 40 else options.n_jobs, {}
    for wave, at_once in _waves(sizes, matrix_bytes(data.X), thread_count(n_jobs)):
        fitted = run_tasks(
            fit,
            wave,
            costs=costs[wave].tolist(),
            n_jobs=n_jobs,
            most_at_once=at_once,
            uses_blas=False,
            verbose=options.verbose,
            label="tree nodes",
        )
        models.update(zip(wave, fitted, strict=True))
    return [models[task] for task in range(len(costs))]


def grow_forest(
    X: Matrix, labels: LabelSets, weights: Array | None, options: Options
) -> BeamSearch:
    """The forest, and a beam that suits it. Gates steer worse than probabilities do."""
    require_memory(
        _LABEL_BYTES * labels.n_labels * options.n_trees,
        f"A forest of {options.n_trees:,} trees over {labels.n_labels:,} labels",
        "Drop the labels that no row has, or lower n_trees.",
    )
    data, columns, pruning = _tree_data(X, labels, weights, options)
    orders, share = _orders(data, options), leaf_share(data.X, data.positives, data.unknowns)
    models = _fit_nodes(data, orders, share, pruning, options)
    pruning.warn_if_harmful(*np.sum([model.squares for model in models], axis=0))
    with Team(options.n_jobs) as team:
        features, first_run, runs, packed = weights_by_feature(models, data.X.shape[1], team)
    inner = np.arange(len(models)).reshape(options.n_trees, -1)[:, 1:]  # every node but the roots
    forest = Forest(
        columns[features].astype(np.int64),
        first_run,
        runs,
        packed,
        first_child=np.cumsum([0, *(len(model.intercepts) for model in models)]),
        children=np.hstack([inner, orders], dtype=np.int32).ravel(),
        intercepts=np.concatenate([model.intercepts for model in models]),
        slope=options.slope,
        n_trees=options.n_trees,
        n_levels=len(shape.level_depths(labels.n_labels)),
        n_labels=labels.n_labels,
    )
    search = BeamSearch(forest, USUAL_BEAM, options.n_jobs)
    return search.widened_for(X) if share else search
