"""Exact queries on checked rows. An index finds candidates, and a collector keeps the answer.

For each query q, the k nearest are the first k rows i in the order of (distance(x_i, q), i).
Every index pushes the metric's exact distances, so the choice of one never changes a result.
"""

import math
from functools import partial
from typing import Any, Protocol

import numpy as np

from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Matrix, Rows, as_rows
from javelina.neighbors._collectors import NO_ROW, Collector, TopK, require_finite
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._order import Lists
from javelina.neighbors._selection import ALL_ROWS, Selection
from javelina.neighbors._within_radius import within_radius
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team


class Index(Protocol):
    """Rows and a metric, arranged for search."""

    @property
    def rows(self) -> Rows: ...

    @property
    def metric(self) -> Metric | None:
        """None if the queries are themselves distances."""

    def search(
        self, queries: Rows, collector: Collector, team: Team, selection: Selection = ...
    ) -> None:
        """Push each selected row that is within a query's radius, and finish the collector."""

    def nearest(self, queries: Rows, k: int, team: Team, selection: Selection) -> TopK:
        """Each query's `k` nearest selected rows, in order."""


def searchable(X: Matrix) -> Rows:
    """A checked matrix in the form that an index takes. Only unsorted sparse rows are copied."""
    rows = as_rows(X)
    if isinstance(rows, np.ndarray):
        return rows
    fresh: Any = csr_from(*rows)  # The caller's matrix may have a stale flag.
    return rows if fresh.has_sorted_indices else as_rows(fresh.sorted_indices())


def reported(metric: Metric | None, values: Array) -> Array:
    """Distances as the user sees them, or back. An index ranks by minus the inner product."""
    return 0.0 - values if metric is not None and metric.is_similarity else values


def k_nearest(
    index: Index, queries: Rows | None, k: int, n_jobs: int | None, selection: Selection = ALL_ROWS
) -> tuple[Array, Array]:
    """Each query's `k` nearest rows as (distances, row numbers). That many must be selected.

    With None the index's rows are the queries, and none is its own neighbour.
    """
    asked, n_listed = (index.rows, k + 1) if queries is None else (queries, k)
    needed = 16 * asked.shape[0] * n_listed
    require_memory(needed, "The lists of neighbors", "Pass fewer queries at a time.")
    with Team(n_jobs) as team:
        distances, rows = index.nearest(asked, n_listed, team, selection)
    if queries is None:
        is_other = rows != np.arange(len(rows))[:, None]
        is_other[is_other.all(axis=1), -1] = False  # Others, such as its copies, filled the list.
        distances, rows = distances[is_other].reshape(-1, k), rows[is_other].reshape(-1, k)
    try:
        # A list ascends, and its two ends are far quicker to test than an array.
        if len(distances) != 1 or not math.isfinite(distances.item(0) + distances.item(-1)):
            require_finite(distances)
    except ValueError:
        counts = (rows != NO_ROW).sum(axis=1)
        if counts.min() == k or (index.metric and not index.metric.plain):
            raise
        lack = "a finite distance by metric" if index.metric else "an edge in the precomputed graph"
        lack = "a column in common with it" if index.metric and index.metric.allows_nan else lack
        raise ValueError(
            f"{k} neighbors per sample are required, but row {counts.argmin()} has only "
            f"{counts.min()}: no other training row has {lack}. Lower n_neighbors."
        ) from None
    return reported(index.metric, distances), rows


def neighborhoods(
    index: Index, queries: Rows | None, radii: Array, n_jobs: int | None, selection: Selection
) -> Lists:
    """The rows within each query's radius. With None, the others around each of the index's."""
    asked, radii = index.rows if queries is None else queries, reported(index.metric, radii)
    search = partial(index.search, selection=selection)
    with Team(n_jobs) as team:
        distances, rows, indptr = within_radius(search, index.rows.shape[0], asked, radii, team)
    if queries is None:
        is_other = rows != np.repeat(np.arange(len(radii)), np.diff(indptr))
        indptr = indptr - np.searchsorted(np.flatnonzero(~is_other), indptr)
        distances, rows = distances[is_other], rows[is_other]
    return Lists(reported(index.metric, distances), rows, indptr)
