"""The k-d tree as an index: its points, and the division of its queries among threads."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from javelina._data.costs import WORTH_THREADS
from javelina._data.rows import Array, Rows, read_only
from javelina.neighbors._brute.index import BruteForce, panel
from javelina.neighbors._collectors import Collector, TopK
from javelina.neighbors._costs import MAX_K, step_costs
from javelina.neighbors._metrics.definition import Metric, TreeBound
from javelina.neighbors._metrics.dtypes import Dense, as_dense
from javelina.neighbors._selection import Selection
from javelina.neighbors._store import take_rows
from javelina.neighbors._tree.build import (
    CHILD,
    COLUMN,
    COPIES,
    DEPTH,
    LEAF,
    START,
    STOP,
    Tree,
    build_tree,
    empty_columns,
)
from javelina.neighbors._tree.shortlist import MAX_POINTS, Shortlist
from javelina.neighbors._tree.traversal import Panel, Scratch, search_kernel, sort_by_leaf
from javelina.runtime.memory import require_memory, round_up
from javelina.runtime.parallel.team import Team, stop_if_cancelled

_PANELS_PER_THREAD = 2  # More would balance better, but only a panel's queries share leaves.
_PANEL_VALUES = 1 << 20  # A panel's queries hold at most so many, as float64.
_PANEL_NEIGHBORS = 1 << 19  # Sorting them takes about 10 ms.
_PANEL_PAIRS = 1 << 17  # Within fixed radii, a larger buffer would be fresh pages each time.
_SORTED_QUERIES = 256  # Fewer share too few leaves to repay sorting.
_COPIED_VALUES = 1 << 15  # So many are transposed at once, within L2.


def _points(bound: TreeBound, rows: Array) -> Array:
    return rows if bound.points is None else read_only(bound.points(rows))


def _mark_copies(tree: Tree, X: Array, leaf_size: int) -> None:
    """A large leaf has one point, but by cosine its rows may still differ in length."""
    nodes = tree.nodes
    is_large = (nodes[:, CHILD] == LEAF) & (nodes[:, STOP] - nodes[:, START] > leaf_size)
    for node in np.flatnonzero(is_large):
        rows = X.take(tree.rows[nodes[node, START] : nodes[node, STOP]], axis=0)
        if (rows[1:] == rows[:-1]).all():
            nodes[node, CHILD] = COPIES


class KDTree(NamedTuple):
    """`rows` may go on beyond the tree's. Each query then measures all of those."""

    rows: Array
    metric: Metric
    bound: TreeBound
    tree: Tree
    depth: int
    dense: Dense  # The kernel takes the rows in this form.
    spare: dict[str, Scratch]  # A search takes the last one's, which is slow to make.

    @classmethod
    def build(
        cls, X: Array, metric: Metric, bound: TreeBound, leaf_size: int, team: Team
    ) -> Self | None:
        """Leaves hold up to `leaf_size` rows. None if some row's distances are undefined."""
        n_rows, width = len(X), _points(bound, X[:1]).shape[1]
        needed = n_rows * (8 * width + 17 + 8 * (16 * width + 40) / leaf_size)
        require_memory(needed, "The k-d tree", 'Pass algorithm="brute".')
        columns = empty_columns(n_rows, width)
        step = max(1, _COPIED_VALUES // width)

        def copy(start: int, stop: int) -> bool:
            for first in range(start, stop, step):
                points = _points(bound, X[first : min(first + step, stop)])
                if bound.points is not None and not np.isfinite(points).all():
                    return False
                columns[:, first : first + len(points)] = points.T
            return True

        if not all(team.map_rows(copy, n_rows, 2 * X.size)):
            return None
        tree = build_tree(columns, n_rows, leaf_size, team)
        _mark_copies(tree, X, leaf_size)
        return cls(X, metric, bound, tree, int(tree.nodes[:, DEPTH].max()), as_dense(X), {})

    def over(self, rows: Array) -> Self:
        return self._replace(rows=rows, dense=as_dense(rows))

    @property
    def n_later_rows(self) -> int:
        return len(self.rows) - len(self.tree.rows)

    def search(
        self,
        queries: Rows,
        collector: Collector,
        team: Team,
        selection: Selection,
        query_cost: float,
    ) -> int:
        """Returns what the queries, at least one, did cost. `query_cost` is an estimate."""
        n_queries, width = queries.shape
        threads = team.size if n_queries * query_cost > WORTH_THREADS else 1
        n_neighbors = _PANEL_NEIGHBORS if collector.shrinks else _PANEL_PAIRS
        largest = max(1, min(_PANEL_VALUES // width, n_neighbors // collector.n_neighbors))
        n_panels = -(-n_queries // largest)
        if threads > 1:
            n_panels = round_up(n_panels, threads * _PANELS_PER_THREAD)
        size = -(-n_queries // n_panels)

        # Many threads have small panels, whose queries share leaves only if they lie in one slab.
        order = None
        if threads > 4 and isinstance(queries, np.ndarray) and isinstance(collector, TopK):
            order = np.argsort(queries[:, self.tree.nodes[0, COLUMN] % width])

        def search_panel(start: int) -> int:
            stop = min(start + size, n_queries)
            if order is not None and isinstance(collector, TopK):
                picks, own = order[start:stop], TopK.empty(stop - start, collector.n_neighbors)
                slab = panel(self.rows, take_rows(queries, picks), 0, len(picks))
                cost = self.search_panel(slab, own, selection)
                collector.distances[picks], collector.rows[picks] = own
                return cost
            part = collector if size == n_queries else collector.for_queries(start, stop)
            return self.search_panel(panel(self.rows, queries, start, stop), part, selection)

        starts = range(0, n_queries, size)
        return sum(team.map(search_panel, starts) if threads > 1 else map(search_panel, starts))

    def _take_scratch(self, collector: Collector) -> Scratch:
        k = collector.n_neighbors
        shortlisted = k * (collector.shrinks and k <= MAX_K and len(self.tree.rows) < MAX_POINTS)
        scratch = self.spare.pop("scratch", None)
        if scratch and scratch.shortlist.k == shortlisted:
            return scratch
        waiting = np.empty(self.depth + 1, np.int64), np.empty(self.depth + 1)
        costs = step_costs(len(self.tree.columns), k)
        return Scratch(*waiting, Shortlist.empty(shortlisted), np.zeros(2, np.int64), costs)

    def search_panel(self, queries: Array, collector: Collector, selection: Selection) -> int:
        """`search` on one thread, for queries that `panel` gave."""
        points = _points(self.bound, queries)
        if points is not queries and not np.isfinite(points).all():
            # The scan finds the undefined distances, which are then refused.
            BruteForce(self.rows, self.metric).search(queries, collector, Team(1), selection)
            return 0
        order = np.arange(len(points))
        if len(points) >= _SORTED_QUERIES:
            sort_by_leaf(self.tree, points, np.zeros_like(order), np.zeros_like(order), order)
        scratch, most = self._take_scratch(collector), collector.most_neighbors
        own = Panel(queries, points, order, selection, most, self.metric.p, scratch)
        kernel = search_kernel(self.metric.name)
        first = total = 0
        while first < len(order):
            stop_if_cancelled()
            collector.fill(partial(kernel, self.dense, self.tree, own, first))
            first, cost = scratch.progress.tolist()
            total += cost
        self.spare["scratch"] = scratch
        collector.finish()
        return total
