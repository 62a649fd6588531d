"""Nearest neighbours over sharded rows: search each shard, merge the lists, and vote.

An engine keeps a `SearchShard` where the rows are, and implements `ShardedSearch._find`.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from javelina._cluster.division import Schema, adopt_columns, schema_of, whole_schema
from javelina._core.base import validate_params
from javelina._data.rows import Array
from javelina.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from javelina.neighbors._collectors import TopK
from javelina.neighbors._queries import check_n_neighbors, require_enough_rows
from javelina.neighbors._search import reported
from javelina.neighbors._votes import Voter, VoteTargets

_SEARCHERS = (NearestNeighbors, KNeighborsClassifier, KNeighborsRegressor)


class Summary(NamedTuple):
    """What every partition must know of a shard."""

    schema: Schema
    target_shape: tuple[int, ...] | None  # This is the shape of one row's target.
    classes: list[Array]  # A classifier has an array for each output.


class Found(NamedTuple):
    """Lists of neighbours by global row number, and the targets of the rows that they name."""

    distances: Array  # They ascend, so inner products are negated.
    indices: Array
    rows: Array  # They ascend. There are none unless targets were asked for.
    targets: Array  # Each of `rows` has one.


class SearchShard:
    """One partition's rows, in a local estimator. The engine sets `first_row`."""

    def __init__(self, searcher: Any, X: Any, y: Any, *, owns_rows: bool = False) -> None:
        self.local = clone(searcher)
        if owns_rows:
            self.local.copy = False
        self.local.fit(X, y)
        self.first_row = 0
        n_rows = self.local.n_samples_fit_
        if isinstance(self.local, Voter):
            self.targets, classes = self.local.__javelina_targets__()
            schema = schema_of(self.local, n_rows, self.targets)
            self.summary = Summary(schema, self.targets.shape[1:], classes)
        else:
            self.targets = np.empty(0)
            self.summary = Summary(schema_of(self.local, n_rows, None), None, [])

    def search(self, X: Any, k: int, method: str) -> Found:
        """This shard's candidates. A shard of fewer than `k` rows leaves slots empty."""
        # The plain search, from which a subclass predicts even if it overrides `kneighbors`.
        distances, rows = self.local._search(X, min(k, self.local.n_samples_fit_))
        nearest = reported(self.local._index.metric, distances), rows + self.first_row
        if rows.shape[1] < k:
            slots = TopK.empty(len(rows), k)
            slots.merge(TopK(*nearest))
            nearest = slots
        rows = np.empty(0, np.int64) if method == "kneighbors" else np.unique(rows)
        return Found(*nearest, rows + self.first_row, self.targets[rows])


def merge_found(one: Found, other: Found) -> Found:
    """The best of two shards' candidates, whichever comes first. Neither is changed."""
    nearest = TopK(one.distances.copy(), one.indices.copy())
    nearest.merge(TopK(other.distances.copy(), other.indices.copy()))
    rows = np.concatenate([one.rows, other.rows])
    order = rows.argsort()
    is_named = np.zeros(len(rows) + 1, bool)  # Empty slots fall beyond the last row.
    is_named[rows.searchsorted(nearest.rows, sorter=order)] = True
    kept = order[is_named[:-1]]
    return Found(*nearest, rows[kept], np.concatenate([one.targets, other.targets])[kept])


def searcher_for(estimator: Any, *, has_targets: bool) -> Any:
    """An unfitted copy of `estimator`. None is a classifier if there are targets."""
    if estimator is None:
        return KNeighborsClassifier() if has_targets else NearestNeighbors()
    if not isinstance(estimator, _SEARCHERS):
        raise ValueError(
            f"ShardedNeighbors does not support {type(estimator).__name__}. It takes javelina's "
            "NearestNeighbors, KNeighborsClassifier or KNeighborsRegressor."
        )
    validate_params(estimator)
    if estimator._asked_metric() is None:
        raise ValueError('ShardedNeighbors needs the rows, so metric cannot be "precomputed".')
    return clone(estimator)


class ShardedSearch:
    """The queries of both engines' `ShardedNeighbors`. `fit` must end with `_adopt`."""

    n_features_in_: int

    def _find(self, X: Any, n_neighbors: int | None, method: str) -> Found:
        """`_check_query`, and then `SearchShard.search` on every shard, merged by `merge_found`."""
        raise NotImplementedError

    def _adopt(self, searcher: Any, summaries: list[Summary]) -> None:
        """`summaries` are those of the shards that have rows."""
        whole = whole_schema(summary.schema for summary in summaries)
        if len({summary.target_shape for summary in summaries}) > 1:
            raise ValueError("y has a different number of columns in different shards.")
        outputs = zip(*(summary.classes for summary in summaries), strict=True)
        self._classes = [reduce(np.union1d, found) for found in outputs]
        vars(self).pop("classes_", None)
        if self._classes:
            self.classes_ = self._classes if len(self._classes) > 1 else self._classes[0]
        self._searcher = searcher
        self.n_samples_fit_ = whole.n_rows
        adopt_columns(self, whole)

    def _check_query(self, X: Any, n_neighbors: int | None, method: str) -> int:
        """The number of neighbours to find for `method`."""
        if "_searcher" not in vars(self):
            raise NotFittedError("This ShardedNeighbors is not fitted yet. Call fit first.")
        if not hasattr(self._searcher, method):
            raise ValueError(
                f"{type(self._searcher).__name__} has no {method}. Fit with targets, and with a "
                "KNeighborsClassifier (or, for predict, a KNeighborsRegressor)."
            )
        if X is None:
            raise ValueError("ShardedNeighbors needs queries, but X is None.")
        k = check_n_neighbors(self._searcher.n_neighbors if n_neighbors is None else n_neighbors)
        require_enough_rows(k, self.n_samples_fit_)
        return k

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Each query's nearest rows, numbered over all shards. See `NearestNeighbors`."""
        found = self._find(X, n_neighbors, "kneighbors")
        return (self._distances(found), found.indices) if return_distance else found.indices

    def predict(self, X: Any) -> Any:
        """What the estimator would predict if it held all rows."""
        return self._voter(X, "predict").predict(X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's part of the vote, in the order of `classes_`."""
        return self._voter(X, "predict_proba").predict_proba(X)

    def _distances(self, found: Found) -> Array:
        return reported(self._searcher._asked_metric(), found.distances)

    def _voter(self, X: Any, method: str) -> Any:
        """A local estimator whose only rows are these queries' neighbours."""
        found = self._find(X, None, method)
        indices = found.rows.searchsorted(found.indices)
        targets = VoteTargets(found.targets, self._classes)
        return self._searcher.__javelina_voter__(self._distances(found), indices, targets)
