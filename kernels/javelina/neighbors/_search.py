"""Exact queries on checked rows. An index finds candidates, and a collector keeps the answer.

For each query q, the k nearest are the first k rows i in the order of (distance(x_i, q), i).
Every index pushes the metric's exact distances, so the choice of one never changes a result.
"""

from typing import Protocol

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, Matrix, Rows, as_rows
from javelina.neighbors._brute.sparse import columns_ascend
from javelina.neighbors._collectors import Collector, TopK, require_finite
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._order import Lists
from javelina.neighbors._within_radius import within_radius
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, shard_ranges


class Index(Protocol):
    """Rows and a metric, arranged for search."""

    @property
    def rows(self) -> Rows: ...

    @property
    def metric(self) -> Metric | None:
        """None if the queries are themselves distances."""

    def search(self, queries: Rows, collector: Collector, team: Team) -> None:
        """Push each row that is within a query's radius, and finish the collector."""

    def nearest(self, queries: Rows, k: int, team: Team) -> TopK:
        """Each query's `k` nearest rows, in order."""


def searchable(X: Matrix) -> Rows:
    """A checked matrix in the form that an index takes. Only unsorted sparse rows are copied."""
    rows = as_rows(X)
    if isinstance(rows, np.ndarray) or all(
        columns_ascend(rows.indptr, rows.indices, start, stop)
        for start, stop in shard_ranges(rows.shape[0], int(rows.indptr[-1]))
    ):
        return rows
    ordered = sp.csr_array(X, copy=True)
    ordered.has_sorted_indices = False
    ordered.sort_indices()
    return as_rows(ordered)


def reported(metric: Metric | None, values: Array) -> Array:
    """Distances as the user sees them, or back. An index ranks by minus the inner product."""
    return 0.0 - values if metric is not None and metric.is_similarity else values


def _lists(index: Index, queries: Rows, k: int, n_jobs: int | None) -> TopK:
    n_queries = queries.shape[0]
    require_memory(16 * n_queries * k, "The lists of neighbors", "Pass fewer queries at a time.")
    with Team(n_jobs) as team:
        return index.nearest(queries, k, team)


def k_nearest(index: Index, queries: Rows, k: int, n_jobs: int | None) -> tuple[Array, Array]:
    """Each query's `k` nearest rows as (distances, row numbers), for 1 <= k <= the row count."""
    distances, rows = _lists(index, queries, k, n_jobs)
    require_finite(distances)
    return reported(index.metric, distances), rows


def k_nearest_others(index: Index, k: int, n_jobs: int | None) -> tuple[Array, Array]:
    """`k_nearest` of the index's own rows, none being its own neighbour. Needs k < their count."""
    distances, rows = _lists(index, index.rows, k + 1, n_jobs)
    is_other = rows != np.arange(len(rows))[:, None]
    is_other[is_other.all(axis=1), -1] = False  # others, such as its duplicates, filled the list
    distances = distances[is_other].reshape(-1, k)
    require_finite(distances)
    return reported(index.metric, distances), rows[is_other].reshape(-1, k)


def neighborhoods(index: Index, queries: Rows | None, radii: Array, n_jobs: int | None) -> Lists:
    """The rows within each query's radius. With None, the others around each of the index's."""
    with Team(n_jobs) as team:
        asked = index.rows if queries is None else queries
        distances, rows, indptr = within_radius(index, asked, reported(index.metric, radii), team)
    if queries is None:
        is_other = rows != np.repeat(np.arange(len(radii)), np.diff(indptr))
        indptr = indptr - np.searchsorted(np.flatnonzero(~is_other), indptr)
        distances, rows = distances[is_other], rows[is_other]
    return Lists(reported(index.metric, distances), rows, indptr)
