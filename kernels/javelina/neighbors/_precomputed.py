"""Search among distances that the user computed: a full matrix, or a sparse graph.

A query is a row of distances to the training rows. A graph's missing entry is no neighbour, and a
stored zero is one.
"""

from functools import partial
from typing import Any, NamedTuple

import scipy.sparse as sp

from javelina._core.validation import check_features, require_non_negative
from javelina._data.costs import as_work
from javelina._data.rows import Matrix, Rows, entry, span, stored_entries
from javelina.neighbors import _costs
from javelina.neighbors._collectors import Collector, TopK, push
from javelina.neighbors._selection import ALL_ROWS, Selection, is_excluded
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team

PRECOMPUTED = "precomputed"


def checked_distances(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    if sp.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"A sparse graph in {X.format!r} format is not supported, since it cannot tell a "
            "distance of zero from a missing edge. Pass CSR, CSC, COO or LIL."
        )
    matrix = check_features(estimator, X, reset=reset)
    require_non_negative(matrix, estimator, "precomputed distances cannot be negative")
    if reset and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"Precomputed matrix must be square, but X has shape {matrix.shape}.")
    return matrix


@kernel
def _push_entries(
    queries: Rows, selection: Selection, first: int, last: int, collector: Collector
) -> None:
    for query in range(first, last):
        start, stop = span(queries, query)
        for position in range(start, stop):
            row, distance = entry(queries, start, position)
            if not is_excluded(selection, row):
                push(collector, query - first, distance + 0.0, row)


class Precomputed(NamedTuple):
    rows: Rows
    metric: None = None

    def nearest(self, queries: Rows, k: int, team: Team, selection: Selection) -> TopK:
        return TopK.found_by(partial(self.search, selection=selection), queries, k, team)

    def search(
        self, queries: Rows, collector: Collector, team: Team, selection: Selection = ALL_ROWS
    ) -> None:
        def search_range(first: int, last: int) -> None:
            part = collector.for_queries(first, last)
            part.fill(partial(_push_entries, queries, selection, first, last))
            part.finish()

        n_queries = queries.shape[0]
        pushes = _costs.PRECOMPUTED_NEIGHBOR * n_queries * collector.n_neighbors
        cost = _costs.PRECOMPUTED_ENTRY * stored_entries(queries) + pushes
        team.map_rows(search_range, n_queries, as_work(cost))
