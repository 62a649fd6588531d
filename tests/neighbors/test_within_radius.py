"""The radius collector, in every scan."""

import numpy as np
import pytest
import scipy.sparse as sp

from javelina.neighbors import _within_radius
from javelina.runtime import memory
from tests.memory import peak_memory
from tests.neighbors.scans import KINDS, assert_same_lists, search, search_within


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("kind", KINDS)
def test_the_rows_within_a_radius_are_the_first_of_all(kind, monkeypatch):
    monkeypatch.setattr(_within_radius, "_MIN_CAPACITY", 1)
    rng = np.random.default_rng(0)
    points = KINDS[kind](rng, (460, 19)).astype(np.float32)
    X, queries = points[:400], points[390:]
    distances, rows = search(X, queries, len(X), "cosine")
    # Each radius is some row's own distance, or just short of it.
    radii = distances[np.arange(70), rng.choice([0, 3, 30, 399], 70)]
    radii[::5] = np.nextafter(radii[::5], -1)
    for form, count, n_jobs in ((X, 70, 1), (X, 70, 3), (X, 4, 2), (sp.csr_array(X), 70, 2)):
        is_within = distances[:count] <= radii[:count, None]
        indptr = np.append(0, is_within.sum(axis=1).cumsum())
        found = search_within(form, queries[:count], radii[:count], "cosine", n_jobs=n_jobs)
        assert_same_lists(found, (distances[:count][is_within], rows[:count][is_within], indptr))


@pytest.mark.parametrize(("radius", "count"), [(1, 4), (np.nextafter(1, 0), 1), (np.inf, 4)])
def test_sparse_rows_with_nothing_in_common_are_at_exactly_one(radius, count):
    X = sp.eye_array(4, format="csr", dtype=np.float32)
    assert np.diff(search_within(X, X, radius, "cosine")[2]).tolist() == [count] * 4


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("n_queries", [3, 70])
def test_a_query_without_a_cosine_is_refused(n_queries):
    X = np.random.default_rng(1).normal(size=(400, 19)).astype(np.float32)
    queries = X[:n_queries].astype(np.float64)
    queries[1] *= 1e200
    with pytest.raises(ValueError, match="rescale"):
        search_within(X, queries, 0.1, "cosine")


@pytest.mark.parametrize("n_queries", [200, 20_000], ids=["while growing", "by a sample"])
def test_a_result_too_large_for_memory_is_refused(n_queries, monkeypatch):
    X = np.random.default_rng(2).normal(size=(20_000, 3)).astype(np.float32)
    for module in (memory, _within_radius):
        monkeypatch.setattr(module, "available_memory", lambda: 100 << 20)
    assert len(search_within(X, X[:2000], 1e-12, "cosine")[1]) == 2000

    def refused():
        with pytest.raises(MemoryError, match=r"needs about .* Use a smaller radius"):
            search_within(X[: 10**8 // n_queries], X[:n_queries], 2, "cosine")

    assert peak_memory(refused) < 100 << 20
