"""Nearest neighbours among rows that stay on their ranks."""

import hashlib
from typing import Any, Self

import numpy as np

from javelina._cluster.division import is_empty
from javelina._cluster.neighbors import Found, SearchShard, ShardedSearch, merge_found, searcher_for
from javelina._core.public import public
from javelina.mpi._agreement import differences, fingerprint, require_same, settings_of
from javelina.mpi._ranks import joined, reduce_once
from javelina.runtime.parallel.team import thread_budget

# A rank's arguments, and the candidates of its rows if it has any.
_Answer = tuple[dict[str, Any], Found | None]


@public("javelina.mpi")
class ShardedNeighbors(ShardedSearch):
    """Exact neighbours over the rows of all ranks. Every method is a collective call.

    All ranks pass the same queries, and all get the answer of the local estimator on the shards
    joined in rank order. Only lists of candidates travel.

    Parameters
    ----------
    estimator : NearestNeighbors, KNeighborsClassifier or KNeighborsRegressor, default=None
        Says how to search and vote. None is a classifier if `fit` gets `y`, else a plain search.
    comm : mpi4py.MPI.Intracomm, default=None
        None is `COMM_WORLD`.

    Attributes
    ----------
    classes_ : array, or a list with one for each output
        Only for a classifier.
    n_samples_fit_ : int
        The rows of all ranks.
    """

    def __init__(self, estimator: Any = None, *, comm: Any = None) -> None:
        self.estimator = estimator
        self.comm = comm

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep this rank's rows, which may be none, and their targets."""
        with joined(self.comm) as ranks:
            has_targets = any(ranks.gather("looking for targets", y is not None))
            searcher = searcher_for(self.estimator, has_targets=has_targets)
            require_same(ranks, settings_of(searcher), "Every rank must pass the same estimator.")
            threads = ranks.threads(searcher.n_jobs)
            with thread_budget(threads):
                shard = None if is_empty(X, y=y) else SearchShard(searcher, X, y)
            summaries = ranks.gather("comparing shards", shard and shard.summary)
        self._adopt(searcher, [summary for summary in summaries if summary])
        if shard is not None:
            shard.first_row = sum(one.schema.n_rows for one in summaries[: ranks.rank] if one)
        self._shard = shard
        self._threads = threads
        return self

    def _find(self, X: Any, n_neighbors: int | None, method: str) -> Found:
        def answer() -> _Answer:
            k = self._check_query(X, n_neighbors, method)
            with thread_budget(self._threads):
                own = self._shard.search(X, k, method) if self._shard else None
            return {"X": _digest(X), "n_neighbors": k, "the method": method}, own

        found: Found = reduce_once(self.comm, "merging neighbours", answer, _merged)[1]
        return found


def _digest(X: Any) -> object:
    """For a plain array, `fingerprint` would take longer than a small search."""
    if isinstance(X, np.ndarray) and not X.dtype.hasobject:
        return X.shape, X.dtype.str, hashlib.sha256(np.ascontiguousarray(X).data).digest()
    return fingerprint(X)


def _merged(left: _Answer, right: _Answer) -> _Answer:
    (call, one), (other_call, other) = left, right
    if differing := differences(call, other_call):
        raise ValueError(f"The ranks differ in {differing}. Every rank must pass the same queries.")
    return call, merge_found(one, other) if one and other else one or other
