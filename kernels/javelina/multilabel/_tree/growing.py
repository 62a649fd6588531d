"""From checked rows and labels to a `Forest`: cluster, fit the nodes as tasks, gather."""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.layouts import csr_from, sparse_layout
from javelina._data.rows import Array, Matrix
from javelina._data.sparse_weights import Prune, Pruning
from javelina._data.used_columns import gathered
from javelina.linear._estimators.labels import BatchFitter
from javelina.multilabel._interop import read_only_matrix
from javelina.multilabel._layout import matrix_bytes
from javelina.multilabel._targets import positive_pattern, unknown_pattern
from javelina.multilabel._tree import conditioning, shape, training
from javelina.multilabel._tree.clustering import label_directions, label_orders
from javelina.multilabel._tree.prediction import USUAL_BEAM, BeamSearch
from javelina.multilabel._tree.search import Forest
from javelina.multilabel._tree.training import NodeModel, TreeData
from javelina.runtime.memory import ALWAYS_FITS, require_memory
from javelina.runtime.parallel.tasks import is_dispatching, run_tasks
from javelina.runtime.parallel.team import INLINE_WORK, Team, thread_count
from javelina.runtime.simd import LANES

_BUNDLES = 6  # Each task that runs at once gets so many in turn, for balance.
_KEPT_SHARE = 0.1  # A pruned model and its copy take about this share of all the weights.
_WEIGHT_BYTES = 8  # A weight is held as fitted, and again as filed.
_LABEL_BYTES = 100  # A label has a place, an intercept and a part of the nodes' objects.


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
    csr, columns = gathered(csr, np.arange(csr.shape[0]))
    return read_only_matrix(csr), columns


def _tree_data(
    X: Matrix, labels: LabelSets, weights: Array | None, options: Options
) -> tuple[TreeData, Array, Pruning]:
    positives, unknowns = positive_pattern(labels), unknown_pattern(labels)
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        X, weights, positives, unknowns = X[rows], weights[rows], positives[rows], unknowns[rows]
    csr, columns = _canonical(X, options.n_jobs)
    # On dense rows nearly every run is filled, so a dropped weight would save no room.
    prune = 0.0 if options.prune == "auto" and conditioning.is_dense(csr) else options.prune
    pruning, stretch = Pruning.of(prune, csr), conditioning.raised(conditioning.spread(csr))
    if stretch != 1:
        csr = read_only_matrix(csr_from(csr.data * stretch, csr.indices, csr.indptr, csr.shape))
    if weights is not None:
        weights = weights * conditioning.raised(float(weights.mean()))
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


def _run_within(
    room: float, fit: Callable[[int], NodeModel], sizes: Array, costs: Array, options: Options
) -> list[NodeModel]:
    """Fit all nodes, with about `room` bytes of them in flight.

    As many tasks run at once as the largest nodes allow. If that leaves threads over, a task is a
    bundle of nodes of like size, which its threads share as far as its part of the room allows.
    """
    n_jobs = 1 if costs.sum() < INLINE_WORK // 40 else options.n_jobs
    order = np.argsort(-sizes, kind="stable")
    at_once, bundles = int(sizes[order].cumsum().searchsorted(room, "right")), list(order[:, None])
    if at_once < min(thread_count(n_jobs), len(order)) and not is_dispatching():
        numbers = (costs[order].cumsum() - costs[order]) * _BUNDLES * at_once // costs.sum()
        bundles = np.split(order, 1 + np.flatnonzero(np.diff(numbers)))

    def fit_bundle(bundle: Array) -> list[NodeModel]:
        with Team(None) as team:
            together = max(1, int(room / at_once / (sizes[bundle[0]] + 1)))
            return team.map(fit, bundle.tolist(), workers=together)

    fitted = run_tasks(
        fit_bundle,
        bundles,
        costs=[costs[bundle].max() for bundle in bundles],
        n_jobs=n_jobs,
        most_at_once=at_once,
        uses_blas=False,
        verbose=options.verbose,
        label="tree nodes",
    )
    models = list(chain.from_iterable(fitted))
    return [models[place] for place in np.argsort(order)]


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
    costs = entries * n_blocks
    costs[:, 0] = costs.max()  # A root's one block cannot share threads, so it must start first.
    costs = costs.ravel()
    widths = np.minimum(entries / 3, data.X.shape[1])
    sizes = (n_blocks * training.block_bytes(n_rows, widths)).ravel()
    # Many threads may take twice as much as two do, or as much as the input or the model.
    model_bytes = _KEPT_SHARE * (n_blocks * training.block_bytes(0, widths)).sum()
    room = max(2 * np.sort(sizes)[-2:].sum(), matrix_bytes(data.X), model_bytes, ALWAYS_FITS)

    def fit(task: int) -> NodeModel:
        tree, number = divmod(task, len(nodes))
        model = training.fit_node(data, nodes[number], orders[tree], options.learner, pruning)
        if share and not nodes[number].is_leaf:
            model.intercepts[:] += conditioning.GATE_LOG_ODDS / options.slope
        return model

    return _run_within(room, fit, sizes, costs, options)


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
    share = conditioning.leaf_share(data.X, data.positives, data.unknowns)
    orders = _orders(data, options)
    models = _fit_nodes(data, orders, share, pruning, options)
    pruning.warn_if_harmful(*np.sum([model.squares for model in models], axis=0))
    with Team(options.n_jobs) as team:
        features, first_run, runs, packed = training.weights_by_feature(
            models, data.X.shape[1], team
        )
    inner = np.arange(len(models)).reshape(options.n_trees, -1)[:, 1:]  # No root is a child.
    forest = Forest(
        columns[features],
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
