"""A metric is one definition, which every scan follows."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import haversine_distances

from javelina import NearestNeighbors
from javelina._data.rows import as_rows
from javelina.neighbors._brute.quantizer import scalar_quantizer
from javelina.neighbors._metrics import metric_named
from javelina.neighbors._metrics.definition import Embedding
from javelina.neighbors._metrics.manhattan import same_radius
from tests.neighbors.scans import KINDS, assert_same_lists, search
from tests.reference.neighbors import nearest

pytestmark = pytest.mark.usefixtures("eager")


@pytest.mark.parametrize(
    ("metric", "p"),
    [("inner_product", 2), ("chebyshev", 2), *(("minkowski", p) for p in (0.3, 1.5, 2.7, 4))],
)
@pytest.mark.parametrize("kind", KINDS)
def test_filters_lose_no_neighbor(kind, metric, p):
    rng = np.random.default_rng(0)
    for width in (1, 16, 37):
        points = KINDS[kind](rng, (340, width))
        X, queries = points[:300].astype(np.float32), points[290:].astype(np.float64)
        everything = search(X, queries, len(X), metric, p=p)  # no filter can skip a row
        expected = nearest(X, queries, len(X), metric, p)[0]
        largest = np.abs(X).max() * np.abs(queries).max() if metric == "inner_product" else 0
        np.testing.assert_allclose(everything[0], expected, rtol=1e-12, atol=1e-14 * largest)
        for rows, count, n_jobs in ((X, 50, 1), (X, 3, 2), (sp.csr_array(X), 20, 2)):
            found = search(rows, queries[:count], 7, metric, p=p, n_jobs=n_jobs)
            assert_same_lists(found, [part[:count, :7] for part in everything])


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_equal_sums_of_powers_tie(form):
    X = form(np.array([[3, 4, 5], [0, 6, 0], [5, 3, 4], [0, 0, 0]], np.float32))
    distances, rows = search(X, np.zeros((1, 3)), 4, "minkowski", p=3)
    assert rows.tolist() == [[3, 0, 1, 2]]
    assert distances[0, 0] == 0
    assert len(set(distances[0, 1:])) == 1


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
@pytest.mark.parametrize("p", [60, 77.7, 1e30])
def test_a_large_p_neither_overflows_nor_underflows(p, unit, form):
    points = np.random.default_rng(1).normal(size=(60, 5)).astype(np.float32)
    expected = nearest(points, points[:9], 5, *(("minkowski", p) if p < 100 else ("chebyshev",)))
    found = search(form(points * unit), points[:9] * unit, 5, "minkowski", p=p)
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[0], unit * expected[0], rtol=1e-13)


@pytest.mark.parametrize("spread", [1e-6, 0.5, 3, 90])
def test_haversine_is_scikit_learns(spread):
    points = 0.8 + spread * np.random.default_rng(2).normal(size=(400, 2))
    X, queries = points[:350].astype(np.float32), points[340:]
    table = haversine_distances(queries, X.astype(np.float64))
    distances, rows = search(X, queries, 6, "haversine", n_jobs=2)
    np.testing.assert_array_equal(rows, np.argsort(table, kind="stable")[:, :6])
    np.testing.assert_allclose(distances, np.sort(table)[:, :6], rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("X", [np.ones((3, 3)), sp.csr_array(np.ones((3, 2)))])
def test_haversine_needs_two_dense_columns(X):
    with pytest.raises(ValueError, match=r"dense X with 2 columns \(latitude, longitude\)"):
        metric_named("haversine").check_rows(as_rows(X))


@pytest.mark.parametrize("n_queries", [3, 60])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_inner_products_of_any_size(form, n_queries):
    rng = np.random.default_rng(3)
    X = (rng.normal(size=(400, 20)) * (rng.random((400, 20)) < 0.1)).astype(np.float32)
    queries = -np.abs(rng.normal(size=(n_queries, 20)))
    expected = nearest(X, queries, 9, "inner_product")[1]
    for scale in (2.0**-700, 2.0**-170, 2.0**170, 2.0**700):
        np.testing.assert_array_equal(
            search(form(X), queries * scale, 9, "inner_product")[1], expected
        )
    X[-1] = 1e30
    with pytest.raises(ValueError, match="rescale"):
        search(form(X), queries * 1e290, 1, "inner_product")


def test_float16_rows_give_the_bits_of_their_values():
    rng = np.random.default_rng(4)
    X = (rng.normal(size=(500, 21)) * 10 ** rng.uniform(-8, 4, (500, 1))).astype(np.float16)
    for queries in (X[:3], X[:70]):
        assert_same_lists(search(X, queries, 5), search(X.astype(np.float32), queries, 5))


def test_a_stored_model_with_an_unknown_metric_is_refused():
    model = NearestNeighbors(n_neighbors=1).fit(np.eye(3))
    model.effective_metric_ = "canberra"
    with pytest.raises(ValueError, match=r"metric must be one of .*'cosine'.*got 'canberra'"):
        pickle.loads(pickle.dumps(model)).kneighbors(np.eye(3))


def test_an_unknown_norm_is_refused():
    with pytest.raises(ValueError, match="not L3"):
        scalar_quantizer(Embedding(3, False, same_radius), np.zeros(2), 1.0, 255)
