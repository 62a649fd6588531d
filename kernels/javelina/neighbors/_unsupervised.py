"""The estimators that only search."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.validation import one_of
from javelina.neighbors._base import StoredRows, can_grow
from javelina.neighbors._queries import (
    MODES,
    NeighborSearch,
    RadiusSearch,
    check_mode,
    check_n_neighbors,
)


class _Unsupervised(StoredRows):
    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the rows `X` and keep them. `y` is ignored."""
        self._store_rows(X)
        return self

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows `X` after the earlier ones, in amortised constant time a row."""
        self._add_rows(X)
        return self


@public("javelina.neighbors")
@dataclass(eq=False, repr=False, kw_only=True)
class NearestNeighbors(_Unsupervised, NeighborSearch, RadiusSearch):
    """Exact search for the nearest rows, by a k-d tree or a filtered scan.

    The result is what float64 arithmetic on every pair gives, with ties to the lower index, by any
    algorithm and at any thread count and batch size.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that `kneighbors` finds unless it is told another.
    radius : float, default=1.0
        Likewise for `radius_neighbors`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        "auto" takes a k-d tree where it is cheaper than a scan. Both names of trees build the k-d
        tree in `fit`. Sparse rows, and metrics that a tree cannot bound, are always scanned.
    leaf_size : int, default=30
        A leaf of the tree holds up to twice as many rows.
    metric : str or callable, default="minkowski"
        "minkowski", "euclidean" (or "l2"), "sqeuclidean", "manhattan" (or "l1", "cityblock"),
        "chebyshev", "cosine", "correlation", "hamming", "jaccard", "nan_euclidean", "haversine"
        (latitude and longitude in radians), "inner_product" (largest first) or "precomputed". With
        the last, `X` holds distances to the training rows, as an array or a sparse graph. A
        callable gets a query and a row, as float64 arrays, and returns their distance.
    p : float, default=2
        The power of "minkowski": above zero, or infinite.
    metric_params : dict, default=None
        A callable's keywords. For "minkowski", "p" overrides `p`, and "w" weighs each feature.
    copy : bool, default=True
        With False, `fit` borrows rows that need no conversion, and you must not change them
        afterwards. A read-only memory map is always borrowed.
    n_jobs : int, default=None

    Attributes
    ----------
    effective_metric_ : str
        The metric's first name. "minkowski" becomes "manhattan", "euclidean" or "chebyshev" if it
        is one of them.
    effective_metric_params_ : dict
        "p" and "w" for "minkowski", and else empty.
    n_samples_fit_ : int
        The number of training rows, removed ones included.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborSearch._parameter_constraints,
        **RadiusSearch._parameter_constraints,
    }

    n_neighbors: int = 5
    radius: float = 1.0


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):  # type: ignore[misc]
    mode: str

    def _store_rows(self, X: Any, *, reset: bool = True) -> int:
        check_mode(self.mode, self.metric)
        return super()._store_rows(X, reset=reset)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


@public("javelina.neighbors")
@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsTransformer(_GraphTransformer, NeighborSearch):
    """Turns rows into their graph of nearest training rows, for `metric="precomputed"` downstream.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its length or 1.
    n_neighbors : int, default=5
        With "distance" a row gets one edge more, since a training row is its own nearest.
    algorithm, leaf_size, metric, p, metric_params, copy, n_jobs
        As in `NearestNeighbors`, whose fitted attributes this estimator has too.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborSearch._parameter_constraints,
        "mode": [one_of(*MODES)],
    }

    mode: str = "distance"
    n_neighbors: int = 5

    def transform(self, X: Any) -> Any:
        """A CSR graph of shape (n_queries, n_samples_fit), each row's entries nearest first."""
        n_edges = check_n_neighbors(self.n_neighbors) + (self.mode == "distance")
        return self.kneighbors_graph(X, n_edges, self.mode)


@public("javelina.neighbors")
@dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsTransformer(_GraphTransformer, RadiusSearch):
    """Turns rows into their graph of training rows within a radius, as `DBSCAN` takes it.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its length or 1.
    radius : float, default=1.0
        The boundary is included. For `DBSCAN` it must be at least `eps`.
    algorithm, leaf_size, metric, p, metric_params, copy, n_jobs
        As in `NearestNeighbors`, whose fitted attributes this estimator has too.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RadiusSearch._parameter_constraints,
        "mode": [one_of(*MODES)],
    }

    mode: str = "distance"
    radius: float = 1.0

    def transform(self, X: Any) -> Any:
        """A CSR graph of shape (n_queries, n_samples_fit), each row's entries nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode)
