"""The metrics on bits, those without bounds, and the variants that share another's kernels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist, minkowski
from sklearn.metrics.pairwise import nan_euclidean_distances

import javelina
from javelina import KNeighborsRegressor, MLkNN, NearestNeighbors, ops
from tests.neighbors.scans import KINDS, assert_same_lists, search
from tests.reference.neighbors import nearest, within

pytestmark = pytest.mark.usefixtures("eager")


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("width", [1, 7, 64, 65, 1000])
def test_bits_give_the_exact_lists(metric, width):
    rng = np.random.default_rng(0)
    X = rng.random((700, width)) < rng.random((700, 1)) ** 3
    model = NearestNeighbors(n_neighbors=8, metric=metric, n_jobs=2).fit(X[:21])
    for stop in (21, 30, 31, 700):
        if stop > 21:
            model.partial_fit(X[model.n_samples_fit_ : stop])
        for queries in (X[-1:], X[-60:]):
            assert_same_lists(model.kneighbors(queries), nearest(X[:stop], queries, 8, metric))
    assert model._index._codes.packed[1] == 700
    assert model._rows.itemsize == 1
    assert_same_lists(model.kneighbors(), nearest(X, None, 8, metric))
    graph = model.radius_neighbors_graph(sp.csr_array(X[:30]), 0.5, "distance")
    np.testing.assert_equal(
        (graph.data, graph.indices, graph.indptr), within(X, X[:30], 0.5, metric)
    )
    np.testing.assert_allclose(model.kneighbors(X[:9])[0], np.sort(cdist(X[:9], X, metric))[:, :8])


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_values_other_than_bits_may_come_at_any_time(metric):
    codes = np.random.default_rng(1).integers(3, size=(200, 12))
    X = np.vstack([codes[:100] > 0, codes[100:]])
    model = NearestNeighbors(metric=metric).fit(pd.DataFrame(X[:100] > 0))
    assert_same_lists(model.kneighbors(X[:9]), nearest(X[:100], X[:9], 5, metric))
    assert_same_lists(model.kneighbors(X[-9:]), nearest(X[:100], X[-9:], 5, metric))
    model.partial_fit(X[100:])
    for _ in range(2):
        assert_same_lists(model.kneighbors(X[:9]), nearest(X, X[:9], 5, metric))


@pytest.mark.parametrize("kind", KINDS)
def test_the_filters_of_squared_distances_lose_no_neighbor(kind):
    points = KINDS[kind](np.random.default_rng(2), (340, 19))
    X, queries = points[:300].astype(np.float32), points[290:].astype(np.float64)
    everything = search(X, queries, len(X), "sqeuclidean")
    np.testing.assert_allclose(everything[0], np.sort(cdist(queries, X, "sqeuclidean")), 1e-12)
    for rows, count in ((X, 50), (X, 3), (sp.csr_array(X), 20)):
        found = search(rows, queries[:count], 7, "sqeuclidean")
        assert_same_lists(found, [part[:count, :7] for part in everything])


def test_correlation_is_scipys():
    X = 50 + np.random.default_rng(3).normal(size=(300, 11))
    table = cdist(X[:40] * 3, X, "correlation")
    model = NearestNeighbors(metric="correlation").fit(X[:100]).partial_fit(X[100:])
    for distances, rows in (
        pickle.loads(pickle.dumps(model)).kneighbors(X[:40] * 3),
        ops.nearest_neighbors(X, X[:40] * 3, 5, metric="correlation"),
    ):
        np.testing.assert_array_equal(rows, np.argsort(table)[:, :5])
        np.testing.assert_allclose(distances, np.sort(table)[:, :5], atol=1e-13)
    assert (model.kneighbors(np.full((1, 11), 0.1))[0] == 1).all()


def test_nan_euclidean_is_scikit_learns():
    rng = np.random.default_rng(4)
    X = np.where(rng.random((200, 19)) < 0.3, np.nan, rng.normal(size=(200, 19)))
    X[-1] = np.nan
    table = nan_euclidean_distances(X[:30], X[30:])
    model = NearestNeighbors(metric="nan_euclidean").fit(X[30:90]).partial_fit(X[90:])
    for queries in (X[:30], np.ma.masked_invalid(X[:30]), pd.DataFrame(X[:30], dtype="Float64")):
        distances, rows = model.kneighbors(queries)
        np.testing.assert_array_equal(rows, np.argsort(table)[:, :5])
        np.testing.assert_allclose(distances, np.sort(table)[:, :5])
    assert len(model.radius_neighbors(X[:1], np.inf)[1][0]) == 169
    with pytest.raises(ValueError, match=r"row 1 has only 0: .* a column in common"):
        model.kneighbors(X[-2:])
    with pytest.raises(ValueError, match="infinity"):
        model.kneighbors(np.full((1, 19), np.inf))


def test_a_callable_gets_its_keywords_and_survives_a_pickle():
    X = np.random.default_rng(5).normal(size=(40, 3))
    params = {"p": 1, "w": np.array([1, 0, 4])}
    model = NearestNeighbors(metric=minkowski, metric_params=params, algorithm="kd_tree").fit(X)
    found = pickle.loads(pickle.dumps(model.remove(39))).kneighbors(X[:9])
    expected = nearest(X[:39] * params["w"], X[:9] * params["w"], 5, "manhattan")
    np.testing.assert_allclose(found, expected)
    assert model.effective_metric_ is minkowski


@pytest.mark.parametrize("value", [np.nan, -np.inf, None, "1", np.ones(2)])
def test_a_callable_must_return_a_number(value):
    with pytest.raises(ValueError, match="must return a number"):
        NearestNeighbors(metric=lambda a, b: value).fit(np.eye(6)).kneighbors()


def test_a_row_at_infinity_by_a_callable_is_no_neighbor():
    X = np.array([[0, 0], [1, 1], [0, 2], [1, 3], [0, 5]])
    model = NearestNeighbors(metric=lambda a, b: abs(a - b)[1] if a[0] == b[0] else np.inf).fit(X)
    np.testing.assert_equal(model.kneighbors(X[:1], 3), ([[0, 2, 5]], [[0, 2, 4]]))
    assert list(model.radius_neighbors(X[1:2], np.inf)[1][0]) == [1, 3]
    with pytest.raises(ValueError, match=r"row 1 has only 2: no other .* finite distance"):
        model.kneighbors(X[:2], 3)


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "correlation", minkowski])
def test_dense_metrics_refuse_sparse_rows(metric):
    with pytest.raises(ValueError, match="needs a dense X"):
        NearestNeighbors(metric=metric).fit(sp.csr_array(np.eye(6)))


@pytest.mark.parametrize(
    "metric", ["hamming", "jaccard", "correlation", "nan_euclidean", minkowski]
)
def test_mlknn_learns_by_each_metric(metric):
    Y = np.random.default_rng(6).random((60, 2)) < 0.5
    X = np.repeat(np.hstack([Y, ~Y]), 3, axis=1)
    assert np.array_equal(MLkNN(3, metric=metric).fit(X, Y).predict(X), Y)


def test_infinite_weights_share_the_whole_vote():
    X, y = np.array([[0.0], [0], [1], [3]]), np.array([1.0, 3, 10, 20])
    for model in (
        KNeighborsRegressor(3, weights=lambda d: 1 / d**2),
        javelina.RadiusNeighborsRegressor(1.5, weights=lambda lists: [1 / d**2 for d in lists]),
    ):
        np.testing.assert_allclose(model.fit(X, y).predict([[0], [1], [0.5]]), [2, 10, 14 / 3])
