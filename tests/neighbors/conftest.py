import pytest

from javelina.neighbors._brute import index as brute_index


@pytest.fixture
def eager(monkeypatch):
    """Small jobs take the paths of large ones: tiles, threads, many panels and many calls."""
    dense_costs = brute_index._dense_costs

    def tiles_from_24_queries(X, metric, n_queries, k, share):
        costs = dense_costs(X, metric, n_queries, k, share)
        return costs._replace(direct=0 if n_queries < 24 else 1e30)

    monkeypatch.setattr(brute_index, "_dense_costs", tiles_from_24_queries)
    monkeypatch.setattr(brute_index, "WORTH_THREADS", 0)
    monkeypatch.setattr(brute_index, "LONGEST_CALL", 17_000)
    monkeypatch.setattr(brute_index, "_PANEL_QUERIES", 64)
