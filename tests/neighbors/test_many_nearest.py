"""A large k goes by radii from a sample of rows, and gives the bits that the heaps give."""

import numpy as np
import pytest
import scipy.sparse as sp

from javelina import NearestNeighbors
from javelina.neighbors import _choice, _many_nearest, _within_radius
from javelina.neighbors._order import Lists
from tests.neighbors.scans import KINDS, assert_same_lists, search
from tests.reference.neighbors import nearest


@pytest.fixture
def kept(monkeypatch):
    """Always samples, and lists how many rows each query's radius has held."""
    lengths = []
    copy_first = _many_nearest._copy_first

    def spy(lists, heaps):
        lengths.extend(np.diff(lists.indptr))
        copy_first(lists, heaps)

    monkeypatch.setattr(_many_nearest, "_copy_first", spy)
    monkeypatch.setattr(
        _choice, "sampling_that_pays", lambda X, _, __, k: _many_nearest.Sampling.of(len(X), k)
    )
    return lengths


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_same_bits_as_the_heaps_from_few_more_rows(kept, kind, algorithm):
    X = KINDS[kind](np.random.default_rng(0), (4040, 5)).astype(np.float64)
    X, queries = X[40:], X[:40]
    found = NearestNeighbors(algorithm=algorithm, n_jobs=1).fit(X).kneighbors(queries, 200)
    assert_same_lists(found, search(X, queries, 200))
    assert len(kept) == 40
    assert np.mean(np.array(kept) >= 200) > 0.8
    assert np.mean(kept) < 3 * 200


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "inner_product"])
@pytest.mark.parametrize("k", [1, 170, 1999, 2000])
def test_every_metric_and_count(kept, metric, k):
    X = np.random.default_rng(1).integers(-3, 4, (2030, 20)).astype(np.float32)
    X, queries = X[30:], X[:30]
    model = NearestNeighbors(metric=metric, algorithm="brute", n_jobs=2).fit(X)
    distances, rows = model.kneighbors(sp.csr_array(queries), k)
    assert kept
    heaps = search(X, queries, k, metric)
    assert np.array_equal(rows, heaps.rows)
    assert np.array_equal(-distances if metric == "inner_product" else distances, heaps.distances)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_sample_that_misleads_costs_no_neighbour(kept, monkeypatch, n_jobs):
    X = np.sort(np.random.default_rng(2).normal(size=(30_000, 8)), axis=0)
    queries = X[::2000].copy()
    monkeypatch.setattr(_many_nearest, "stratified_rows", lambda _, count: np.arange(count))
    found = NearestNeighbors(algorithm="brute", n_jobs=n_jobs).fit(X).kneighbors(queries, 300)
    assert min(kept) < 300 // n_jobs
    assert_same_lists(found, search(X, queries, 300))


def test_a_large_k_is_sampled_and_a_small_one_is_not():
    X = np.random.default_rng(3).normal(size=(5000, 16))
    model = NearestNeighbors().fit(X)
    pays = [_many_nearest.sampling_that_pays(X, model._index.metric, 100, k) for k in (5, 500)]
    assert pays[0] is None
    assert 500 < pays[1].n_within < 1000
    assert np.array_equal(model.kneighbors(X[:100], 500)[1], nearest(X, X[:100], 500)[1])


def test_distances_that_overflow_are_still_refused(kept):
    X = 1e200 * np.random.default_rng(4).normal(size=(1000, 3))
    with pytest.raises(ValueError, match="too large or too small"):
        NearestNeighbors(algorithm="brute").fit(X).kneighbors(-X[:20], 100)
    assert not kept  # infinite radii would have collected every row


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_heaps_take_over_when_the_buffer_does_not_fit(kept, monkeypatch, n_jobs):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(_within_radius, "_require_room", refuse)
    X = np.random.default_rng(6).normal(size=(20_000, 8))
    found = NearestNeighbors(algorithm="brute", n_jobs=n_jobs).fit(X).kneighbors(X[:30], 400)
    assert not kept
    assert_same_lists(found, search(X, X[:30], 400))


VALUES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.integers(0, 4, n) / 3,
    "equal": lambda rng, n: np.full(n, 0.1),
    "one far": lambda rng, n: np.where(np.arange(n) == 3, 1e12, rng.random(n)),
    "infinite": lambda rng, n: rng.choice([-np.inf, -1, 0, 2, np.inf], n),
    "span overflows": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "subnormal": lambda rng, n: rng.integers(0, 99, n) * 5e-324,
    "last bits": lambda rng, n: 1 + rng.integers(0, 99, n) * 2.0**-52,
}


@pytest.mark.parametrize("values", VALUES)
def test_lists_of_any_length_are_sorted_by_distance_and_row(values):
    rng = np.random.default_rng(5)
    counts = np.array([*range(70), 0, 1024, 1025, 5000])
    lists = Lists.empty(counts)
    lists.distances[:] = np.concatenate([VALUES[values](rng, count) for count in counts])
    lists.rows[:] = rng.permutation(len(lists.rows))
    order = np.lexsort((lists.rows, lists.distances, np.repeat(np.arange(len(counts)), counts)))
    expected = lists.distances[order], lists.rows[order]
    lists.sort_each()
    assert_same_lists(lists[:2], expected)
