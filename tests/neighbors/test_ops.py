import numba
import numpy as np
import pytest

from javelina.ops._neighbors import merge_neighbors, merge_neighbors_kernel, nearest_neighbors
from tests.contract import assert_same_bits

X = np.random.default_rng(0).integers(0, 3, (90, 3)).astype(np.float32)


@pytest.mark.parametrize("k", [1, 7, 90])
def test_merged_shards_equal_one_search(k):
    parts = [(np.empty((20, 0)), np.empty((20, 0), int))]
    for start, stop in ((40, 90), (0, 3), (3, 40)):
        distances, indices = nearest_neighbors(X[start:stop], X[:20], min(k, stop - start))
        parts.append((distances, indices + start))
    for merged, whole in zip(
        merge_neighbors(parts, k), nearest_neighbors(X, X[:20], k), strict=True
    ):
        assert_same_bits(merged, whole)


def test_the_merge_kernel_runs_inside_a_users_function():
    @numba.njit(nogil=True)
    def merge(distances, indices):
        merge_neighbors_kernel(distances, indices, np.array([[1.0, 2.0]]), np.array([[3, 9]]))

    distances, indices = np.array([[1.0, 2.0, 5.0]]), np.array([[4, 8, 0]])
    merge(distances, indices)
    assert (distances.tolist(), indices.tolist()) == ([[1, 1, 2]], [[3, 4, 8]])


def test_no_queries_give_empty_lists():
    assert nearest_neighbors(X, X[:0], 2)[1].shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nearest_neighbors(X, X, 91), "k must be"),
        (lambda: nearest_neighbors(X, None, 90), "k must be"),
        (lambda: nearest_neighbors(X, X, 0), "k must be"),
        (lambda: nearest_neighbors(X[:0], X, 1), "k must be"),
        (lambda: nearest_neighbors(X, X[:, :2], 1), "2 columns"),
        (lambda: nearest_neighbors(X[:, :0], None, 1), "one column"),
        (lambda: nearest_neighbors(X, X[0], 1), "two dimensions"),
        (lambda: nearest_neighbors(X, X * np.nan, 1), "queries contains NaN"),
        (lambda: nearest_neighbors(X, X, 1, metric="canberra"), "metric must be"),
        (lambda: merge_neighbors([], 1), "k must be"),
        (lambda: merge_neighbors([([[2, 1]], [[0, 1]])], 1), "ascend"),
        (lambda: merge_neighbors([([[1, 1]], [[1, 0]])], 1), "ascend"),
        (lambda: merge_neighbors([([[1, 2]], [[0]])], 1), "one shape"),
        (lambda: merge_neighbors([([[np.nan]], [[0]])], 1), "NaN"),
        (lambda: merge_neighbors([([[1]], [[0.5]])], 1), "integers"),
        (lambda: merge_neighbors([([[1]], [[0]]), ([[1], [1]], [[1], [1]])], 1), "numbers of"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
