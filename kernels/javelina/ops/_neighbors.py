"""Exact nearest neighbours on plain arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina._data.rows import Array, Rows
from javelina._data.structure import checked_matrix
from javelina.neighbors._choice import ChosenIndex
from javelina.neighbors._collectors import TopK, merge_neighbors_kernel
from javelina.neighbors._metrics import metric_named
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._search import k_nearest, searchable
from javelina.neighbors._store import checked_rows
from javelina.runtime.memory import require_result

__all__ = ["merge_neighbors", "merge_neighbors_kernel", "nearest_neighbors"]


def _checked_rows(X: Any, name: str, metric: Metric, n_jobs: int | None) -> Rows:
    matrix = checked_rows(partial(checked_matrix, name=name, n_jobs=n_jobs), X, name)
    return searchable(metric.transform(matrix) if metric.transform else matrix)


@public("javelina.ops")
def nearest_neighbors(
    X: Any,
    queries: Any,
    k: int,
    *,
    metric: str = "euclidean",
    p: float = 2,
    algorithm: str = "auto",
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """Find each query's `k` nearest rows of `X`, exactly.

    Every call checks all of `X`, and builds a tree if it uses one; `NearestNeighbors` does so once.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
        C-ordered float, uint8 and int8 arrays, and float CSR matrices with sorted
        columns, are searched in place.
    queries : array or sparse matrix of shape (n_queries, n_features), or None
        With None the rows of `X` are the queries, and none is its own neighbour.
    k : int
    metric : str
        As in `NearestNeighbors`, but not "precomputed", and NaN is refused. "inner_product" gives
        the products, largest first: negate them for `merge_neighbors`.
    p : float
        The power of "minkowski".
    algorithm : {"auto", "brute", "kd_tree"}
        It changes the time, never the result.
    n_jobs : int or None

    Returns
    -------
    distances : float64 array of shape (n_queries, k)
    indices : int64 array of shape (n_queries, k)
        Nearest first, and the lower index first at equal distance.
    """
    measure = metric_named(metric, p)
    rows = _checked_rows(X, "X", measure, n_jobs)
    index = ChosenIndex(rows, measure, algorithm)
    n_rows, width = rows.shape
    if width == 0:
        raise ValueError("X must have at least one column.")
    if queries is None:
        return k_nearest(index, None, check_integer(k, "k", 1, n_rows - 1), n_jobs)
    asked = _checked_rows(queries, "queries", measure, n_jobs)
    if asked.shape[1] != width:
        raise ValueError(f"queries has {asked.shape[1]} columns, but X has {width}.")
    return k_nearest(index, asked, check_integer(k, "k", 1, n_rows), n_jobs)


def _checked_lists(distances: Any, indices: Any) -> tuple[Array, Array]:
    distances, indices = np.asarray(distances), np.asarray(indices)
    if distances.ndim != 2 or distances.shape != indices.shape:
        raise ValueError(
            "A part's distances and indices must be matrices of one shape, "
            f"got {distances.shape} and {indices.shape}."
        )
    if distances.dtype.kind not in "iuf" or indices.dtype.kind not in "iu":
        raise ValueError("A part's distances must be real numbers, and its indices integers.")
    require_result(len(distances), distances.shape[1], 28)  # Two copies are made and compared.
    distances, indices = np.array(distances, np.float64, order="C"), indices.astype(np.int64, "C")
    if not np.isfinite(distances).all():
        raise ValueError("A part's distances contain NaN or infinity.")
    gaps = np.diff(distances)
    if ((gaps < 0) | ((gaps == 0) & (indices[:, 1:] < indices[:, :-1]))).any():
        raise ValueError("A part's lists must ascend by distance, and then by index.")
    return distances, indices


@public("javelina.ops")
def merge_neighbors(parts: Sequence[tuple[Any, Any]], k: int) -> tuple[Array, Array]:
    """Merge searches of separate shards of rows into the result of one search over them all.

    The order of the parts does not matter.

    Parameters
    ----------
    parts : sequence of (distances, indices)
        Results of `nearest_neighbors` for the same queries, with the indices made global. Each
        has shape (n_queries, any width), so a small or empty shard gives what it has.
    k : int
        At most the sum of the widths.

    Returns
    -------
    distances : float64 array of shape (n_queries, k)
    indices : int64 array of shape (n_queries, k)
    """
    checked = [_checked_lists(*part) for part in parts]
    k = check_integer(k, "k", 1, sum(distances.shape[1] for distances, _ in checked))
    heights = {len(distances) for distances, _ in checked}
    if len(heights) > 1:
        raise ValueError(f"The parts answer different numbers of queries: {sorted(heights)}.")
    require_result(min(heights), k, 16)
    merged = TopK.empty(heights.pop(), k)
    for part in checked:
        merged.merge(TopK(*part))
    return merged.distances, merged.rows
