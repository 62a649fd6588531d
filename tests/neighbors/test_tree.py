"""The k-d tree gives the scan's bits, and its work is counted on the points that trouble trees."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from javelina import NearestNeighbors, ops
from javelina._data.rows import read_only
from javelina.neighbors._collectors import TopK
from javelina.neighbors._selection import ALL_ROWS
from javelina.neighbors._tree import build
from javelina.runtime.parallel.team import Team
from tests.contract import assert_same_bits
from tests.reference.neighbors import nearest

SHAPES = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "one point": lambda rng, n, d: np.full((n, d), 0.3),
    "few points": lambda rng, n, d: rng.integers(0, 3, (n, d)) / 2,
    "mostly zero": lambda rng, n, d: rng.random((n, d)) * (rng.random((n, 1)) < 0.05),
    "lattice": lambda rng, n, d: rng.integers(0, 40, (n, d)) / 40,
    "sorted": lambda rng, n, d: np.sort(rng.random((n, d)), axis=0),
    "on an axis": lambda rng, n, d: np.linspace(0, 1, n)[:, None] * np.eye(d)[0],
    "diagonal": lambda rng, n, d: np.linspace(0, 1, n)[:, None] * np.ones(d),
    "heavy tails": lambda rng, n, d: np.exp(8 * rng.normal(size=(n, d))),
    "far away": lambda rng, n, d: 1e9 + rng.random((n, d)),
    "tiny": lambda rng, n, d: 1e-162 * rng.random((n, d)),
}
METRICS = [
    {},
    {"p": 1},
    {"p": 3},
    {"p": 0.5},
    {"p": np.inf},
    {"metric": "cosine"},
    {"metric": "sqeuclidean"},
]


def assert_as_the_scan(X, queries, k, **settings):
    tree = NearestNeighbors(algorithm="kd_tree", **settings).fit(X)
    scan = NearestNeighbors(algorithm="brute", **settings).fit(X)
    assert tree._index._tree is not None
    expected = scan.kneighbors(queries, k)
    for found, wanted in zip(tree.kneighbors(queries, k), expected, strict=True):
        assert_same_bits(found, wanted)
    return tree, scan, expected[0]


@pytest.mark.parametrize("settings", METRICS, ids=str)
def test_the_same_bits_as_the_scan(settings):
    rng = np.random.default_rng(0)
    for name, shape in SHAPES.items():
        if name == "tiny" and settings == {"metric": "cosine"}:  # such a cosine is refused
            continue
        for width, k, leaf_size in ((1, 70, 30), (3, 4, 1), (19, 9, 12)):
            X = shape(rng, 400, width)
            queries = np.vstack([X[::40], rng.random((10, width))])
            assert_as_the_scan(X, queries, k, leaf_size=leaf_size, **settings)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_same_rows_within_a_radius(shape):
    X = SHAPES[shape](np.random.default_rng(1), 600, 2)
    tree, scan, distances = assert_as_the_scan(X, X[::2], 6)
    found, expected = (m.radius_neighbors(X[::2], distances[:, -1]) for m in (tree, scan))
    assert min(map(len, found[1])) >= 6
    np.testing.assert_equal(*([list(part) for part in result] for result in (found, expected)))


def test_haversine_across_the_poles_and_the_date_line():
    rng = np.random.default_rng(2)
    X = rng.uniform(-1, 1, (900, 2)) * [np.pi / 2, np.pi]
    X[:100, 0], X[100:200, 1], X[200:300, 1] = np.pi / 2, np.pi, -np.pi
    assert_as_the_scan(X, X[::7], 120, metric="haversine")


@pytest.mark.parametrize("n_jobs", [1, 3, 5])
def test_a_tree_built_in_parts_matches_the_reference(n_jobs, monkeypatch):
    monkeypatch.setattr(build, "_SUBTREE_VALUES", 4000)
    X = np.random.default_rng(3).integers(0, 100, (20_000, 2)).astype(np.float32)
    X[::3] = 7
    model = NearestNeighbors(algorithm="kd_tree", leaf_size=2, n_jobs=n_jobs).fit(X)
    distances, rows = model.kneighbors(sp.csr_array(X[:4000]), 12)
    np.testing.assert_equal((distances[::100], rows[::100]), nearest(X, X[:4000:100], 12))


def test_undefined_distances_are_refused_as_by_the_scan():
    X = np.random.default_rng(4).random((300, 3))
    spoiled = np.vstack([X, np.full(3, 1e200)])
    for metric, rows, queries in (
        ("cosine", spoiled, X),
        ("cosine", X, spoiled),
        ("euclidean", X, spoiled),
    ):
        with pytest.raises(ValueError, match="too large or too small"):
            ops.nearest_neighbors(rows, queries, 2, metric=metric, algorithm="kd_tree")


@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "tiny"])
def test_no_shape_makes_the_tree_deep_or_its_search_long(shape):
    def depth_and_cost(name):
        X = SHAPES[name](np.random.default_rng(5), 30_000, 3)
        tree = NearestNeighbors(algorithm="kd_tree").fit(X)._index._tree
        with Team(1) as team:
            return tree.depth, tree.search(
                read_only(tree.rows[::100].copy()), TopK.empty(300, 10), team, ALL_ROWS, 0
            )

    depth, cost = depth_and_cost(shape)
    assert depth < 40
    assert cost < 2 * depth_and_cost("uniform")[1]


def has_tree_after(X, queries, calls=1):
    model = NearestNeighbors().fit(X)
    for _ in range(calls):
        model.kneighbors(queries)
    return model._index._tree is not None


def test_auto_goes_by_the_queries_and_the_data():
    rng = np.random.default_rng(6)
    narrow, wide = rng.random((20_000, 2)), rng.random((20_000, 24))
    assert has_tree_after(narrow, None, calls=0)
    assert not has_tree_after(wide, wide[:3000])
    flat = narrow @ rng.normal(size=(2, 24))
    assert has_tree_after(flat, flat[:3000])
    assert not has_tree_after(flat, flat[:1])
    assert has_tree_after(flat, flat[:1], calls=500)


def test_a_tree_is_not_pickled_and_ignores_the_callers_later_edits():
    X = np.random.default_rng(7).random((3000, 2))
    model = NearestNeighbors(algorithm="kd_tree").fit(X)
    stored = pickle.dumps(model)
    assert len(stored) < X.nbytes + 2000
    np.testing.assert_equal(pickle.loads(stored).kneighbors(X[:9]), nearest(X, X[:9], 5))
    fitted = X.copy()
    X *= -3
    np.testing.assert_equal(model.kneighbors(fitted[:9]), nearest(fitted, fitted[:9], 5))
