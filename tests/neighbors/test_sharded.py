"""The search and vote that both cluster back ends build on, with all shards in one process."""

from functools import reduce

import numpy as np
import pytest
from sklearn.base import clone

from javelina import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from javelina._cluster.neighbors import SearchShard, ShardedSearch, merge_found, searcher_for

X = np.random.default_rng(0).normal(size=(60, 4))
NAMES = np.array(["a", "b", "c"])[np.minimum(np.arange(60) // 15, 2)]  # no shard has them all


class InOneProcess(ShardedSearch):
    def __init__(self, searcher, y):
        self.shards = []
        for rows in (slice(0, 2), slice(2, 25), slice(25, 60)):
            self.shards.append(SearchShard(searcher, X[rows], None if y is None else y[rows]))
            self.shards[-1].first_row = rows.start
        self._adopt(searcher, [shard.summary for shard in self.shards])

    def _find(self, X, n_neighbors, method):
        k = self._check_query(X, n_neighbors, method)
        return reduce(merge_found, (shard.search(X, k, method) for shard in self.shards))


class Shouting(KNeighborsClassifier):
    def predict(self, X):
        return np.char.upper(super().predict(X))


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (NearestNeighbors(), None),
        (KNeighborsClassifier(weights="distance"), NAMES),
        (KNeighborsClassifier(), (X[:, :3] > 0).astype(int)),
        (Shouting(), NAMES),
        (KNeighborsRegressor(), X[:, 0]),
        (KNeighborsRegressor(weights="distance"), X[:, :2]),
        (NearestNeighbors(metric="inner_product"), None),
        (KNeighborsRegressor(metric="inner_product", weights=np.exp), X[:, 0]),
        (KNeighborsClassifier(p=3, algorithm="kd_tree", leaf_size=2), NAMES),
    ],
    ids=["search", "vote", "labels", "subclass", "mean", "means", "products", "weighted", "tree"],
)
def test_shards_answer_as_one_estimator_does(estimator, y):
    local = clone(estimator).fit(X, y)
    sharded = InOneProcess(estimator, y)
    queries = X[::7] + 0.1
    for method in ("kneighbors", "predict", "predict_proba"):
        if hasattr(estimator, method):
            expected = getattr(local, method)(queries)
            np.testing.assert_equal(getattr(sharded, method)(queries), expected)


def test_precomputed_distances_are_refused():
    with pytest.raises(ValueError, match="precomputed"):
        searcher_for(NearestNeighbors(metric="precomputed"), has_targets=False)
