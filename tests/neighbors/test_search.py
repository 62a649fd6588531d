"""Every scan against brute force, on data that is hard for its filter."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

from javelina import NearestNeighbors
from javelina._data.rows import read_only
from javelina.neighbors._brute.quantizer import encode_rows, fit_quantizer, scalar_quantizer
from javelina.neighbors._brute.scores import encode_queries
from javelina.neighbors._brute.tile import seed_sample, tile_scan
from javelina.neighbors._collectors import TopK
from javelina.neighbors._metrics import metric_named
from javelina.neighbors._metrics.dtypes import as_dense
from javelina.neighbors._metrics.euclidean import EUCLIDEAN
from javelina.neighbors._selection import ALL_ROWS
from javelina.ops._neighbors import nearest_neighbors
from javelina.runtime.memory import round_up
from tests.contract import assert_same_bits
from tests.memory import peak_memory
from tests.neighbors.scans import KINDS, assert_same_lists, far_clusters, search
from tests.reference.neighbors import distances_to, nearest

METRICS = ["euclidean", "manhattan", "cosine"]


def assert_matches_brute_force(found, X, queries, metric):
    """Sums in another order may swap rows that tie to rounding, so compare their distances."""
    distances, indices = found
    X, queries = X.astype(np.float64), queries.astype(np.float64)
    tolerance = {"rtol": 1e-13, "atol": 1e-14 if metric == "cosine" else 0}
    expected, _ = nearest(X, queries, indices.shape[1], metric)
    np.testing.assert_allclose(distances, expected, **tolerance)
    actual = [distances_to(X[rows], q, metric) for rows, q in zip(indices, queries, strict=True)]
    np.testing.assert_allclose(distances, actual, **tolerance)
    gaps = np.diff(distances)
    assert ((gaps > 0) | ((gaps == 0) & (np.diff(indices) > 0))).all()
    assert distances.min() >= 0


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_all_scans_agree_with_brute_force_and_with_each_other(kind, metric):
    rng = np.random.default_rng(0)
    for width in (1, 3, 16, 28, 67):
        n_rows, k = rng.integers(300, 900), rng.integers(1, 30)
        points = KINDS[kind](rng, (n_rows + 70, width)).astype(np.float32)
        X, queries = points[:n_rows], points[n_rows - 5 :]
        found = nearest_neighbors(X, queries, k, metric=metric, n_jobs=1)
        assert_matches_brute_force(found, X, queries, metric)
        for rows in (X, X.astype(np.float64), sp.csr_array(X)):
            for count, n_jobs in ((75, 2), (7, 3)):
                again = nearest_neighbors(rows, queries[:count], k, metric=metric, n_jobs=n_jobs)
                assert_same_lists(again, [part[:count] for part in found])


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_eight_bit_rows_with_any_queries(dtype, metric):
    rng = np.random.default_rng(1)
    X = rng.choice([0, 1, 127, 128, 255], (500, 37)).astype(dtype)
    for queries in (X[:40], X[:3], rng.normal(50, 300, (40, 37))):
        found = nearest_neighbors(X, queries, 6, metric=metric)
        assert_matches_brute_force(found, X, queries, metric)
    assert np.shares_memory(NearestNeighbors(copy=False).fit(X)._rows, X)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("width", "dtype"), [(33_000, np.uint8), (34_000, np.uint8), (900, float)])
def test_opposite_corners_of_a_wide_box_do_not_overflow(width, dtype):
    rng = np.random.default_rng(2)
    X = (255 * (rng.random((130, width)) < rng.choice([0.001, 0.999], (130, 1)))).astype(dtype)
    tiled = search(X[np.argsort(X[:, 0])], X[:64], 3)
    direct = search(X[np.argsort(X[:, 0])], X[:4], 3)
    assert_same_lists([part[:4] for part in tiled], direct)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("max_code", [1, 255, 4000])
def test_any_quantizer_gives_the_same_neighbors(max_code, metric):
    rng = np.random.default_rng(3)
    X, queries = read_only(rng.normal(size=(400, 5))), read_only(rng.normal(size=(33, 5)))
    expected = nearest(X, queries, 4, metric)[1]
    metric = metric_named(metric)
    for scale in (1e-3, 1, 40, 700, 1e5, 1e17, 1e308):
        heaps = TopK.empty(33, 4)
        quantizer = scalar_quantizer(metric.embedding, rng.normal(size=5), 1 / scale, max_code)
        panel = encode_queries(quantizer, metric.p, queries)
        tile_scan(X, metric, ALL_ROWS, quantizer, X[100:120], panel, heaps)(0, 400)
        heaps.finish()
        assert_same_bits(heaps.rows, expected)


@pytest.mark.parametrize("metric", [*METRICS, "inner_product"])
@pytest.mark.parametrize("max_code", [255, 2000])
def test_a_few_wide_queries_by_codes(max_code, metric):
    X = read_only(np.random.default_rng(3).normal(size=(500, 333)))
    metric, name = metric_named(metric), metric
    reach = 0.3 if name == "cosine" else 5
    quantizer = scalar_quantizer(
        metric.embedding, np.full(333, -reach), 2 * reach / max_code, max_code
    )
    for queries in (X[-1:], X[-3:], X[-6:], X[-33:], X[-37:]):
        heaps = TopK.empty(len(queries), 2)
        panel = encode_queries(quantizer, metric.p, queries)
        tile_scan(X, metric, ALL_ROWS, quantizer, X[:0], panel, heaps)(0, 499)
        heaps.finish()
        assert_same_bits(heaps.rows, nearest(X[:499], queries, 2, name)[1])


def test_far_apart_clusters_do_not_blunt_the_filter():
    X = read_only(far_clusters(np.random.default_rng(4), (8000, 28)))
    quantizer = fit_quantizer(X, EUCLIDEAN.embedding, 10, lambda: nearest(X[4:], X[:4], 16)[0])
    codes = np.zeros((len(X), round_up(28, 16)), np.int16)
    error = encode_rows(as_dense(X), 0, len(X), quantizer, codes, np.empty(len(X), np.int32), 0)
    radius = nearest(X, X[9:10], 10)[0].max()
    coded = distances_to(codes.astype(float), codes[9], "euclidean")
    assert 10 <= (coded <= radius * quantizer.scale + 2 * error).sum() < 50


def test_rows_stored_by_cluster_are_bounded_before_the_scan():
    X = far_clusters(np.random.default_rng(4), (8000, 28))
    X = read_only(X[np.argsort(X[:, 0])])
    quantizer = fit_quantizer(X, EUCLIDEAN.embedding, 10, lambda: nearest(X, X[:4], 16)[0])
    heaps = TopK.empty(40, 10)
    panel = encode_queries(quantizer, 2.0, read_only(X[::200].copy()))
    tile_scan(X, EUCLIDEAN, ALL_ROWS, quantizer, seed_sample(X, 10, ALL_ROWS), panel, heaps)
    assert heaps.distances.max() < 20


def test_float32_points_offset_by_a_million():
    points = (1e6 + np.random.default_rng(5).normal(size=(5200, 8))).astype(np.float32)
    X, queries = points[:5000], points[5000:]
    found = NearestNeighbors(n_neighbors=10).fit(X).kneighbors(queries)
    assert_same_lists(found, nearest(X, queries, 10))  # sums of sixteenths are exact


@pytest.mark.usefixtures("eager")
def test_queries_that_float32_cannot_hold():
    rng = np.random.default_rng(6)
    X = (1e6 + rng.normal(size=(2000, 3))).astype(np.float32)
    queries = np.vstack([1e6 + rng.normal(size=(40, 3)), np.full(3, 1e60)])
    for metric in METRICS:
        for asked in (queries, queries[-20:]):
            found = nearest_neighbors(X, asked, 5, metric=metric)
            assert_matches_brute_force(found, X, asked, metric)


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_batch_size_and_thread_count_change_nothing(n_jobs):
    rng = np.random.default_rng(7)
    X, queries = (rng.normal(size=(n, 28)).astype(np.float32) for n in (30_000, 1000))
    whole = nearest_neighbors(X, queries, 10, n_jobs=1)
    assert_same_bits(whole[1][-30:], nearest(X, queries[-30:], 10)[1])
    model = NearestNeighbors(n_neighbors=10, n_jobs=n_jobs).fit(X)
    for count in (1, 19, 20, 24, 100, 1000):
        assert_same_lists(model.kneighbors(queries[:count]), [part[:count] for part in whole])


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_duplicates_go_by_index_and_a_row_keeps_its_duplicates(form):
    X = form(np.array([[1], [0], [1], [1], [1], [0], [3]], np.float32))
    model = NearestNeighbors(n_neighbors=2).fit(X)
    assert model.kneighbors([[1]], 6)[1].tolist() == [[0, 2, 3, 4, 1, 5]]
    distances, indices = model.kneighbors()
    assert indices.tolist() == [[2, 3], [5, 0], [0, 3], [0, 2], [0, 2], [1, 0], [0, 2]]
    assert distances.tolist() == [[0, 0], [0, 1], [0, 0], [0, 0], [0, 0], [0, 1], [2, 2]]


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("metric", "size"), [("euclidean", 1e200), ("cosine", 1e200), ("cosine", 1e-150)]
)
def test_distances_beyond_float64_are_refused(form, metric, size):
    X = form(size * np.random.default_rng(8).normal(size=(9, 2)))
    with pytest.raises(ValueError, match="rescale"):
        nearest_neighbors(X, None, 2, metric=metric)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("n_queries", [3, 40])
def test_only_a_neighbors_own_distance_must_fit_float64(n_queries):
    X = np.random.default_rng(8).normal(size=(400, 3))
    X[:, 0] = 1e200 * (np.arange(400) // 8)
    with np.errstate(over="ignore"):
        assert_matches_brute_force(
            nearest_neighbors(X, X[:n_queries], 5), X, X[:n_queries], "euclidean"
        )


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("n_queries", [3, 40])
@pytest.mark.parametrize("size", [1e200, 1e-150])
def test_one_row_without_a_cosine_is_refused_by_every_scan(size, n_queries):
    X = np.random.default_rng(8).normal(size=(400, 3))
    X[-1] *= size
    for rows in (X, sp.csr_array(X)):
        with pytest.raises(ValueError, match="rescale"):
            nearest_neighbors(rows, X[:n_queries], 1, metric="cosine")


def test_sparse_cosine_tells_cancellation_from_no_overlap():
    X = sp.csr_array(np.array([[0, 0, 0, 1], [0, 0, 0, 0], [1, -1, 0, 0], [0, 0, 2, 0]], float))
    distances, indices = nearest_neighbors(X, [[1.0, 1, 0, 0], [0, 0, 0, 0]], 3, metric="cosine")
    assert indices.tolist() == [[0, 1, 2]] * 2
    assert (distances == 1).all()


def warm_peak(call):
    call()  # compiling allocates too
    return peak_memory(call)


def test_a_memory_map_is_searched_in_place(tmp_path):
    X = np.random.default_rng(9).standard_normal((200_000, 28), np.float32)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = NearestNeighbors(algorithm="brute", n_jobs=2)
    assert warm_peak(lambda: model.fit(mapped).kneighbors(X[:200])) < X.nbytes / 10
    assert_same_bits(model.kneighbors(X[:200])[1][:2], nearest(X, X[:2], 5)[1])


def test_wide_sparse_rows_stay_sparse():
    X = sp.random_array(
        (2000, 1_000_000),
        density=2e-5,
        format="csr",
        dtype=np.float32,
        random_state=np.random.default_rng(0),
    )
    model = NearestNeighbors(metric="cosine", n_jobs=1)
    assert warm_peak(lambda: model.fit(X).kneighbors()) < 10e6


def test_unsorted_read_only_sparse_rows_are_left_alone():
    dense = np.random.default_rng(10).normal(size=(60, 40)).astype(np.float32)
    X = sp.csr_array(dense[:, ::-1])
    X.indices, X.indptr = 39 - X.indices.astype(np.int64), X.indptr.astype(np.int64)
    before = X.indices.copy()
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    expected = nearest_neighbors(dense, dense, 4)
    assert_same_lists(nearest_neighbors(X, X, 4), expected)
    assert_same_lists(nearest_neighbors(dense, X, 4), expected)
    assert_same_bits(X.indices, before)


def test_a_target_without_integer_dot_or_float16_instructions():
    script = """
import numpy as np
from javelina.runtime.simd.integer_dot import REGISTER_LANES
from tests.neighbors.scans import KINDS, assert_same_lists, far_clusters, search
from tests.neighbors.scans import search
from tests.reference.neighbors import nearest
assert REGISTER_LANES == 0
points = np.random.default_rng(0).normal(size=(4100, 19)).astype(np.float16)
points[::3, 0] *= 1e-6
found, expected = search(points[100:], points[:200], 5), nearest(points[100:], points[:200], 5)
assert (found[1] == expected[1]).all() and np.allclose(found[0], expected[0], 1e-14, 0)
"""
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    root = os.path.join(os.path.dirname(__file__), "..", "..")
    subprocess.run([sys.executable, "-c", script], env=os.environ | target, cwd=root, check=True)
