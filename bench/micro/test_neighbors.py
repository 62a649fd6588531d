"""Each neighbour kernel on one thread, on generated data."""

import numpy as np
import pytest
import scipy.sparse as sp

from javelina._data.rows import as_rows
from javelina.neighbors._brute.direct import direct_scan, round_queries
from javelina.neighbors._brute.quantizer import encode_rows, lossless_quantizer, scalar_quantizer
from javelina.neighbors._brute.scores import encode_queries
from javelina.neighbors._brute.sparse import sparse_scan
from javelina.neighbors._brute.tile import seed_sample, tile_scan
from javelina.neighbors._collectors import TopK, merge_neighbors_kernel
from javelina.neighbors._metrics import METRICS
from javelina.neighbors._metrics.dtypes import as_dense
from javelina.neighbors._metrics.euclidean import EUCLIDEAN
from javelina.neighbors._selection import ALL_ROWS

K = 10
BOUNDED = [name for name, metric in METRICS.items() if metric.exact and metric.name == name]


def normal(n_rows, width, dtype, seed=0):
    return as_rows(np.random.default_rng(seed).standard_normal((n_rows, width), dtype))


def sparse(n_rows, seed=0):
    return as_rows(sp.random_array((n_rows, 30_000), density=0.005, format="csr", rng=seed))


def quantizer_for(metric, width, max_code, half_range=4.0):
    return scalar_quantizer(
        metric.embedding, np.full(width, -half_range), 2 * half_range / max_code, max_code
    )


def run(benchmark, scan_for, X, queries):
    n_queries = getattr(queries, "exact", queries).shape[0]
    benchmark(lambda: scan_for(queries, TopK.empty(n_queries, K))(0, X.shape[0]))


@pytest.mark.parametrize("metric", [name for name in BOUNDED if name != "haversine"])
def test_direct_scan(benchmark, metric):
    X = normal(200_000, 28, np.float32)
    queries = round_queries(X, METRICS[metric], normal(1, 28, np.float64, 1))
    run(benchmark, lambda *args: direct_scan(X, METRICS[metric], ALL_ROWS, *args), X, queries)


@pytest.mark.parametrize("shape", [(100_000, 28), (5000, 784)], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("metric", "max_code"),
    [("euclidean", 255), ("euclidean", 1600), ("manhattan", 1600), ("cosine", 1600)],
)
def test_tile_scan(benchmark, metric, max_code, shape):
    X, queries = normal(*shape, np.float32), normal(256, shape[1], np.float64, 1)
    half_range = 4 / np.sqrt(shape[1]) if metric == "cosine" else 4.0
    setup = (
        X,
        METRICS[metric],
        ALL_ROWS,
        quantizer_for(METRICS[metric], shape[1], max_code, half_range),
        seed_sample(X, K, ALL_ROWS),
    )
    run(
        benchmark, lambda *args: tile_scan(*setup, *args), X, encode_queries(setup[3], 2.0, queries)
    )


def test_tile_scan_of_bytes(benchmark):
    points = np.random.default_rng(0).integers(256, size=(5256, 784), dtype=np.uint8)
    X, queries = as_rows(points[:5000]), as_rows(points[5000:].astype(np.float64))
    setup = (
        X,
        EUCLIDEAN,
        ALL_ROWS,
        lossless_quantizer(X, EUCLIDEAN.embedding),
        seed_sample(X, K, ALL_ROWS),
    )
    run(
        benchmark, lambda *args: tile_scan(*setup, *args), X, encode_queries(setup[3], 2.0, queries)
    )


def test_encode_rows(benchmark):
    X = normal(20_000, 28, np.float32)
    codes, offsets = np.empty((len(X), 32), np.uint8), np.empty(len(X), np.int32)
    benchmark(
        encode_rows, as_dense(X), 0, len(X), quantizer_for(EUCLIDEAN, 28, 255), codes, offsets, 0
    )


@pytest.mark.parametrize("metric", [name for name in BOUNDED if METRICS[name].sparse])
def test_sparse_scan(benchmark, metric):
    X = sparse(5000)
    run(benchmark, lambda *args: sparse_scan(X, METRICS[metric], ALL_ROWS, *args), X, sparse(64, 1))


def sorted_lists(seed):
    distances = np.sort(np.random.default_rng(seed).random((2000, 100)))
    return distances, np.arange(distances.size).reshape(distances.shape)


def test_sort_heaps(benchmark):
    heaps = [part[:, ::-1] for part in sorted_lists(0)]
    benchmark(lambda: TopK(*(part.copy() for part in heaps)).finish())


def test_merge(benchmark):
    ours, others = sorted_lists(0), sorted_lists(1)
    benchmark(lambda: merge_neighbors_kernel(*(part.copy() for part in ours), *others))
