"""The scans without an estimator, and data that is hard for their filters."""

import numpy as np

from javelina._data.rows import as_rows
from javelina.neighbors._brute.index import BruteForce
from javelina.neighbors._collectors import TopK, require_finite
from javelina.neighbors._metrics import metric_named
from javelina.neighbors._within_radius import within_radius
from javelina.runtime.parallel.team import Team
from tests.contract import assert_same_bits


def search(X, queries, k, metric="euclidean", *, p=2, n_jobs=1, codes=None):
    heaps = TopK.empty(queries.shape[0], k)
    with Team(n_jobs) as team:
        BruteForce(as_rows(X), metric_named(metric, p), codes).search(as_rows(queries), heaps, team)
    require_finite(heaps.distances)
    return heaps


def search_within(X, queries, radius, metric="euclidean", *, p=2, n_jobs=1, codes=None):
    index = BruteForce(as_rows(X), metric_named(metric, p), codes)
    with Team(n_jobs) as team:
        return within_radius(
            index.search,
            X.shape[0],
            as_rows(queries),
            np.full(queries.shape[0], radius, float),
            team,
        )


def assert_same_lists(left, right):
    for ours, theirs in zip(left, right, strict=True):
        assert_same_bits(ours, theirs)


def far_clusters(rng, shape):
    return rng.normal(size=shape) + 1e6 * rng.normal(size=(4, shape[1]))[np.arange(shape[0]) % 4]


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "offset": lambda rng, shape: 1e6 + rng.normal(size=shape),
    "far clusters": far_clusters,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "unlike scales": lambda rng, shape: rng.normal(size=shape) * np.logspace(-6, 6, shape[1]),
    "ties": lambda rng, shape: rng.integers(-1, 2, shape),
    "duplicates": lambda rng, shape: rng.normal(size=(7, shape[1]))[rng.integers(7, size=shape[0])],
    "unlike rows": lambda rng, shape: (
        rng.normal(size=shape) * 1e5 ** rng.normal(size=(shape[0], 1))
    ),
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.05),
    "constant": lambda rng, shape: np.full(shape, 0.1),
    "float32 overflows": lambda rng, shape: 1e30 * rng.normal(size=shape),
    "float32 underflows": lambda rng, shape: 1e-30 * rng.normal(size=shape),
}
