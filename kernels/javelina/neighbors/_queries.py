"""The two kinds of query that estimators offer: the k nearest rows, and all within a radius."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from javelina._core.validation import COUNT
from javelina._data.rows import Array, Rows
from javelina.neighbors._base import StoredRows
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._order import Lists
from javelina.neighbors._search import k_nearest, neighborhoods
from javelina.neighbors._selection import Selection
from javelina.runtime.memory import require_result

MODES = ("connectivity", "distance")


def check_n_neighbors(n_neighbors: Any) -> int:
    if not isinstance(n_neighbors, (int, Integral)):  # The first is far quicker to test.
        raise TypeError(f"n_neighbors does not take {type(n_neighbors)} value, enter an integer.")
    if n_neighbors <= 0:
        raise ValueError(f"Expected n_neighbors > 0. Got {n_neighbors}.")
    return int(n_neighbors)


def require_enough_rows(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise ValueError(
            "Expected n_neighbors <= n_samples_fit, "
            f"but n_neighbors = {k}, n_samples_fit = {n_rows}."
        )


def check_radius(radius: Any, n_queries: int, metric: Metric | None) -> Array:
    """One float64 for each query."""
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or radii.shape not in ((), (n_queries,)):
        raise ValueError(
            f"radius must be a number, or one for each of the {n_queries} queries, got {radius!r}."
        )
    lowest = -np.inf if metric is not None and metric.is_similarity else 0
    if not (radii >= lowest).all():
        raise ValueError(f"radius must be a number from {lowest} up, got {radius!r}.")
    return np.full(n_queries, radii, np.float64)


def check_mode(mode: str, metric: Any) -> None:
    if mode not in MODES:
        raise ValueError(f'mode must be "connectivity" or "distance", got {mode!r}.')
    if mode == "distance" and metric == "inner_product":
        raise ValueError(
            'A graph with mode="distance" must hold distances, but by metric="inner_product" the '
            'nearest rows have the largest values. Use mode="connectivity" or metric="cosine", or '
            "take the products from kneighbors or radius_neighbors."
        )


def neighbor_graph(edges: Array, indices: Array, n_rows: int) -> Any:
    indptr = np.arange(0, indices.size + 1, indices.shape[1])
    return sp.csr_array((edges.ravel(), indices.ravel(), indptr), shape=(len(indices), n_rows))


def _as_configured(graph: Any) -> Any:
    return graph if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix(graph)


class NeighborSearch(StoredRows):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StoredRows._parameter_constraints,
        "n_neighbors": [COUNT, None],
    }
    n_neighbors: int

    def _require_room(self, X: Any, n_outputs: int = 0) -> None:
        """For a vote: each query's neighbours, their weights and targets, and twice its outputs."""
        n_queries = X.shape[0] if getattr(X, "shape", ()) else 1
        if isinstance(self.n_neighbors, Integral):
            require_result(n_queries, 5 * int(self.n_neighbors) + 2 * n_outputs)

    def _search(
        self, X: Any, n_neighbors: int | None = None, where: Any = None
    ) -> tuple[Array, Array]:
        k = check_n_neighbors(self.n_neighbors if n_neighbors is None else n_neighbors)
        return self._nearest(self._checked_queries(X), k, self._selected(where))

    def _nearest(self, queries: Rows | None, k: int, selection: Selection) -> tuple[Array, Array]:
        index = self._index_for(queries)
        n_rows = index.rows.shape[0]
        if selection.n_excluded and k + (queries is None) > n_rows - selection.n_excluded:
            raise ValueError(
                f"n_neighbors = {k} needs {k + (queries is None)} rows, but only "
                f"{n_rows - selection.n_excluded} are neither removed nor ruled out."
            )
        if queries is None and k >= n_rows:
            raise ValueError(
                f"Expected n_neighbors < n_samples_fit, since a row is not its own neighbor, "
                f"but n_neighbors = {k} and fit was given {n_rows} sample(s)."
            )
        require_enough_rows(k, n_rows)
        return k_nearest(index, queries, k, self.n_jobs, selection)

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
    ) -> Any:
        """Find each query's nearest training rows.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), default=None
            With None the training rows are the queries, and none is its own neighbour.
        n_neighbors : int, default=None
            Overrides the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.
        where : bool array of shape (n_samples_fit,), default=None
            Only the training rows for which it is True can be neighbours.

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors)
            Only with `return_distance`. By "inner_product" these are the products, largest first.
        indices : int64 array of shape (n_queries, n_neighbors)
            Nearest first, and the lower index first at equal distance.
        """
        distances, indices = self._search(X, n_neighbors, where)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        where: Any = None,
    ) -> Any:
        """Return `kneighbors` as a CSR graph of shape (n_queries, n_samples_fit), nearest first.

        An edge holds 1, or with `mode="distance"` its length. A length of zero is stored.
        """
        check_mode(mode, vars(self).get("effective_metric_"))
        distances, indices = self._search(X, n_neighbors, where)
        edges = distances if mode == "distance" else np.ones(indices.shape)
        return _as_configured(neighbor_graph(edges, indices, self.n_samples_fit_))


class RadiusSearch(StoredRows):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StoredRows._parameter_constraints,
        "radius": [Real, None],  # Its range depends on the metric.
    }
    radius: float

    def _store_rows(self, X: Any, *, reset: bool = True) -> int:
        n_rows = super()._store_rows(X, reset=reset)
        if reset and self.radius is not None:
            check_radius(self.radius, 1, self._fitted_index().metric)
        return n_rows

    def _neighborhoods(self, X: Any, radius: Any = None, where: Any = None) -> Lists:
        queries = self._checked_queries(X)
        index = self._index_for(queries)
        n_queries = (index.rows if queries is None else queries).shape[0]
        radii = check_radius(self.radius if radius is None else radius, n_queries, index.metric)
        return neighborhoods(index, queries, radii, self.n_jobs, self._selected(where))

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        where: Any = None,
    ) -> Any:
        """Find the training rows within a radius of each query, its boundary included.

        A result that cannot fit in memory raises `MemoryError`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), default=None
            With None the training rows are the queries, and none is its own neighbour.
        radius : float or array of shape (n_queries,), default=None
            Overrides the estimator's `radius`. By "inner_product" it is the least product.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Has no effect: the lists are always sorted.
        where : bool array of shape (n_samples_fit,), default=None
            Only the training rows for which it is True can be neighbours.

        Returns
        -------
        distances : object array of shape (n_queries,)
            A float64 array for each query. Only with `return_distance`.
        indices : object array of shape (n_queries,)
            An int64 array for each query: nearest first, and the lower index at equal distance.
        """
        found = self._neighborhoods(X, radius, where)
        indices = found.split(found.rows)
        return (found.split(found.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        where: Any = None,
    ) -> Any:
        """Return `radius_neighbors` as a CSR graph of shape (n_queries, n_samples_fit).

        An edge holds 1, or with `mode="distance"` its length. A length of zero is stored.
        """
        check_mode(mode, vars(self).get("effective_metric_"))
        distances, rows, indptr = self._neighborhoods(X, radius, where)
        edges = distances if mode == "distance" else np.ones(len(rows))
        shape = len(indptr) - 1, self.n_samples_fit_
        return _as_configured(sp.csr_array((edges, rows, indptr), shape=shape))
