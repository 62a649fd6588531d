"""The check of a stored forest: the search follows its numbers without looking."""

import numpy as np

from javelina._data.fitted import misfit, require_array, require_offsets
from javelina.multilabel._tree.search import CHILD_BITS, NODE_SHIFT, Forest
from javelina.multilabel._tree.shape import LARGEST_LEAF, smallest_leaf


def require_forest(forest: Forest) -> None:
    def vector(name: str, dtype: type, length: int | None = None) -> int:
        return len(require_array(getattr(forest, name), name, (length,), (dtype,)))

    n_columns, n_runs = vector("columns", np.int64), vector("runs", np.int64) - 1
    n_nodes, n_children = vector("first_child", np.int64) - 1, vector("children", np.int32)
    vector("intercepts", np.float64, n_children)
    if n_runs < 0 or not 1 <= forest.n_trees <= n_nodes:
        raise misfit("the forest", "lacks its runs or its nodes")
    require_offsets(forest.first_run, "first_run", n_columns, n_runs, least=1)
    require_offsets(forest.first_child, "first_child", n_nodes, n_children, least=1)
    starts, sizes = forest.runs & (1 << NODE_SHIFT) - 1, np.diff(forest.first_child)
    require_offsets(starts, "runs", n_runs, vector("packed", np.uint32), least=1)
    nodes = require_array(forest.runs[:-1] >> NODE_SHIFT, "runs", (n_runs,), below=n_nodes)
    last_children = np.maximum.reduceat(forest.packed & (1 << CHILD_BITS) - 1, starts[:-1])
    most = min(smallest_leaf(forest.n_labels) + 1, LARGEST_LEAF)
    if sizes.max() > most or (last_children >= sizes[nodes]).any():
        raise misfit("packed", "names children that its nodes lack")

    owners = np.arange(n_nodes).repeat(sizes)
    found = np.arange(forest.n_trees) * (n_nodes // forest.n_trees)
    for level in range(forest.n_levels, 0, -1):
        found = forest.children[np.isin(owners, found)]
        require_array(found, "children", (None,), below=n_nodes if level > 1 else forest.n_labels)
    if len(found) != forest.n_trees * forest.n_labels:
        raise misfit("children", f"must end in each of the {forest.n_labels} labels")
