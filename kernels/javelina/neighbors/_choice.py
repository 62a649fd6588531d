"""The choice between the scan and the k-d tree, by their estimated costs.

A tree is built once the scans that it would have spared, the present one included, cost as much
as building it. So a few queries never pay for a tree, and many never pay much more than twice the
best choice. Beyond a few columns its gain depends on the data, and is measured: first on a sample
of the rows, and then on the tree itself. Only a model's rows of a few columns get their tree at
once, since even a single query gains by it. No choice changes a result.
"""

import math
from copy import copy
from functools import partial
from typing import Self

import numpy as np

from javelina._data.rows import Array, Rows, read_only
from javelina.neighbors import _costs
from javelina.neighbors._brute.codes import KeptCodes
from javelina.neighbors._brute.index import BruteForce, panel, scan_cost, scanned_briefly
from javelina.neighbors._collectors import Collector, Search, TopK
from javelina.neighbors._many_nearest import many_nearest, sampling_that_pays
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._selection import ALL_ROWS, Selection
from javelina.neighbors._tree.index import KDTree
from javelina.runtime.parallel.team import Team

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
LEAF_SIZE = 30  # This is scikit-learn's default. As there, a leaf holds up to twice as many.

_NARROW = 4  # Up to this many columns, a tree is never much slower than a scan.
_LOW_DIMENSIONS = 8  # Up to this many, it is quicker for a few queries.
_FEW_ROWS = 500  # A scan of these takes no longer than a call of the tree.
_FEW_NEIGHBORS = 100  # A tree finds this many in all before a search has been planned.
_TRIAL_ROWS = 2048  # A trial takes at least this many rows, and one in `_TRIAL_STRIDE`.
_TRIAL_STRIDE = 32
_TRIAL_PROPORTION = 0.15  # A trial may waste this part of the hoped-for saving.
_PROBES = 16  # A tree's cost is measured by this many queries.
_PROBED_BATCH = 512  # In a smaller batch of queries, the probes would show.
_SHORTLISTED = 160  # Up to this many neighbours, a tree's shortlist beats radii from a sample.
_PROBED_K = 32  # A radius search assumes as many, so that both share one measured cost.
_WALK_EXPONENT = 0.55  # A walk's cost grows as this power of the rows within its radius.
_PROBED_PER_NEIGHBOR = 2  # A probe measures this many rows for each neighbour.
_CACHED_VALUES = 1 << 19  # The steps in a larger tree miss the cache.
_UNCACHED_FACTOR = 1.7  # A step that misses the cache takes this many times as long.


def _typical_cost(width: int, k: int) -> float:
    """Of a query to a tree over narrow rows, and at best over wide ones."""
    costs = _costs.step_costs(width, k)
    return 20 * costs.node + 10 * costs.vector + k * costs.exact


def _grown_cost(cost: float, n_sampled: int, n_rows: int, width: int, k: int) -> float:
    """What a query that costs `cost` among a sample will cost among all rows.

    The walk grows as a power of the row count, which on uniform rows of 6 to 32 columns followed
    the proportion of the sample's tree that it visits.
    """
    costs = _costs.step_costs(width, k)
    walk = max(0, cost - k * costs.exact)
    visited = min(1, walk / n_sampled / (costs.vector / 13 + costs.node / 40))
    return float(cost + walk * ((n_rows / n_sampled) ** (0.15 + 0.8 * visited**3) - 1))


def _with_misses(cost: float, X: Array) -> float:
    return cost * _UNCACHED_FACTOR if X.size > _CACHED_VALUES else cost


class ChosenIndex:
    """Threads may search it at once. At worst each then builds the same tree."""

    def __init__(
        self, rows: Rows, metric: Metric, algorithm: str = "auto", leaf_size: int | None = None
    ) -> None:
        """Only a model, which will be searched again, gives a `leaf_size`."""
        if algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {ALGORITHMS}, got {algorithm!r}.")
        metric.check_rows(rows)
        self.rows = rows
        self.metric = metric
        self._is_auto = algorithm == "auto"
        self._may_build = algorithm != "brute"
        self._leaf_size = min(2 * int(leaf_size or LEAF_SIZE), 1 << 30)
        self._is_low_dimensional = leaf_size is not None and rows.shape[1] <= _LOW_DIMENSIONS
        self._is_checked = False
        self._codes = KeptCodes()
        self._tree: KDTree | None = None
        self._missed = 0.0  # A tree over all the rows would have saved this much time so far.
        self._hoped = 0.0  # It would have saved this much at best since the last trial.
        self._query_costs: dict[int, float] = {}  # For each k, a query like the rows costs this.

    def extended(self, rows: Rows) -> Self:
        """An index of `rows`, which begin with this one's."""
        longer = copy(self)
        longer.rows = rows
        longer._query_costs = dict(self._query_costs)
        if self._tree is not None and isinstance(rows, np.ndarray):
            longer._tree = self._tree.over(rows)
        return longer

    def check_values(self, *others: Rows) -> None:
        """Raise unless the metric takes the rows and `others`. Opening a model does not ask."""
        if self.metric.check_values is not None:
            for rows in others if self._is_checked else (self.rows, *others):
                self.metric.check_values(rows)
            self._is_checked = True

    def prepare(self, n_jobs: int | None) -> None:
        """Check the rows, and build the tree now if it is sure to be wanted."""
        self.check_values()
        if self._wants_tree():
            with Team(n_jobs) as team:
                self._build(team)

    def _wants_tree(self) -> bool:
        return not self._is_auto or (self._is_low_dimensional and self.rows.shape[0] > _FEW_ROWS)

    def nearest(self, queries: Rows, k: int, team: Team, selection: Selection = ALL_ROWS) -> TopK:
        self.check_values(queries)
        X, tree, n_queries = self.rows, self._tree, queries.shape[0]
        is_few = self._is_low_dimensional and n_queries * k <= _FEW_NEIGHBORS
        if is_few and tree and not tree.n_later_rows and 2 * selection.n_excluded < X.shape[0]:
            heaps = TopK.empty(n_queries, k)
            tree.search_panel(panel(X, queries, 0, n_queries), heaps, selection)
            return heaps
        if not isinstance(X, np.ndarray) or not (
            sampling := sampling_that_pays(X, self.metric, n_queries, k)
        ):
            return TopK.found_by(partial(self.search, selection=selection), queries, k, team)
        if k > _SHORTLISTED:
            # To a tree, a wide radius is like several queries for `_PROBED_K` neighbours.
            weight = (sampling.n_within / _PROBED_K) ** _WALK_EXPONENT
            appended = sampling.n_within * _costs.APPENDED
            search = self._tree_for(queries, _PROBED_K, appended, team, selection, weight)
        elif search := self._tree_for(queries, k, k * _costs.SAMPLED, team, selection):
            return TopK.found_by(search, queries, k, team)
        search = search or self._scan(selection)
        index_of = partial(ChosenIndex, metric=self.metric)
        return many_nearest(X, selection, search, index_of, queries, k, team)

    def search(
        self, queries: Rows, collector: Collector, team: Team, selection: Selection = ALL_ROWS
    ) -> None:
        self.check_values(queries)
        if self._is_auto and scanned_briefly(self.rows, self.metric, selection, queries, collector):
            return
        k = collector.n_neighbors
        tree = self._tree_for(queries, k, k * _costs.DISPLACED * collector.shrinks, team, selection)
        (tree or self._scan(selection))(queries, collector, team)

    def _scan(self, selection: Selection) -> Search:
        return partial(BruteForce(self.rows, self.metric, self._codes).search, selection=selection)

    def _tree_of(self, rows: Rows, team: Team) -> KDTree | None:
        bound = self.metric.tree
        if bound is None or not self._may_build or not isinstance(rows, np.ndarray):
            return None
        try:
            return KDTree.build(rows, self.metric, bound, self._leaf_size, team)
        except MemoryError:
            if self._is_auto:  # The scan needs no such memory.
                return None
            raise

    def _build(self, team: Team) -> KDTree | None:
        tree = self._tree = self._tree_of(self.rows, team)
        self._may_build = tree is not None
        self._missed = 0.0
        self._query_costs = {}
        return tree

    def _tree_for(
        self,
        queries: Rows,
        k: int,
        scan_extra: float,
        team: Team,
        selection: Selection,
        weight: float = 1,
    ) -> Search | None:
        """The tree's search, unless a scan is cheaper. `scan_extra` is for each query."""
        X, n_queries = self.rows, queries.shape[0]
        if not (self._may_build and self.metric.tree and isinstance(X, np.ndarray) and n_queries):
            return None
        share, is_kept = selection.share(len(X)), self._codes.encoding is not None
        scan = scan_cost(X, self.metric, n_queries, share, scan_extra, is_kept) / weight
        scan += k * _costs.NEIGHBOR
        tree = self._tree_by_now(X, n_queries * weight, k, scan, team)
        if tree is None:
            return None
        if X.shape[1] <= _NARROW:
            cost = _typical_cost(X.shape[1], k)
        elif not self._is_auto:
            cost = scan
        elif n_queries >= _PROBED_BATCH:
            cost = _with_misses(_probed_cost(tree, queries, k, team), X)
        elif (cost := self._query_costs.get(k, 0)) == 0:
            cost = self._query_costs[k] = _with_misses(_probed_cost(tree, X, k, team), X)
        cost = cost / share + tree.n_later_rows * _costs.later_row_cost(X.shape[1])
        if self._is_auto and cost > scan:
            return None
        return partial(tree.search, selection=selection, query_cost=cost * weight)

    def _tree_by_now(
        self, X: Array, n_queries: float, k: int, scan: float, team: Team
    ) -> KDTree | None:
        """Count what these queries would save by a new tree, and build one if that has paid."""
        tree = self._tree
        if tree is not None:
            saving = min(scan, tree.n_later_rows * _costs.later_row_cost(X.shape[1]))
        elif self._wants_tree():
            saving = math.inf
        elif X.shape[1] <= _NARROW:
            saving = scan - _typical_cost(X.shape[1], k)
        elif k in self._query_costs:
            saving = scan - self._query_costs[k]
        elif (saving := scan - _typical_cost(X.shape[1], k)) > 0:
            self._hoped += n_queries * saving
            n_queries = self._hoped / saving  # The earlier ones would have saved as much.
            saving = scan - self._trial(X, k, team)
        self._missed += n_queries * max(0, saving)
        return self._build(team) if self._missed > _costs.build_cost(*X.shape) else self._tree

    def _trial(self, X: Array, k: int, team: Team) -> float:
        """A query's cost by a tree that is not built yet. Infinite while not worth finding out."""
        n_rows, width = X.shape
        n_sampled = min(n_rows, max(_TRIAL_ROWS, n_rows // _TRIAL_STRIDE, 8 * k))
        probes_cost = _PROBES * _PROBED_PER_NEIGHBOR * k * _costs.step_costs(width, k).exact
        trial_cost = _costs.build_cost(n_sampled, width) + probes_cost
        if self._hoped < max(trial_cost / _TRIAL_PROPORTION, _costs.build_cost(n_rows, width)):
            return math.inf
        self._hoped = 0.0
        if n_sampled == n_rows:
            self._build(team)
            return math.inf  # Nothing is left to save.
        picks = np.random.default_rng(0).integers(0, n_rows, n_sampled)
        sample = self._tree_of(read_only(X.take(picks, axis=0)), team)
        if sample is None:
            return math.inf
        cost = _probed_cost(sample, X, k, team, at_worst=_costs.TERM * sample.rows.size)
        self._query_costs[k] = _with_misses(_grown_cost(cost, n_sampled, n_rows, width, k), X)
        return self._query_costs[k]


def _probed_cost(tree: KDTree, queries: Rows, k: int, team: Team, at_worst: float = 0) -> float:
    """The mean cost of some of `queries` within the tree. Threads join if `at_worst` is high."""
    picks = np.linspace(0, queries.shape[0] - 1, _PROBES, dtype=int)
    probes = np.vstack([panel(tree.rows, queries, query, query + 1) for query in picks])
    own = tree.over(tree.rows[: len(tree.tree.rows)])
    return own.search(probes, TopK.empty(_PROBES, k), team, ALL_ROWS, at_worst) / _PROBES
