"""Nearest neighbours among rows that stay on Spark's executors."""

from functools import partial
from typing import Any, Self

from pyspark.sql import DataFrame

from javelina._cluster import neighbors
from javelina._cluster.neighbors import Found, SearchShard, ShardedSearch, Summary
from javelina._core.public import public
from javelina.spark._columns import Names, selection
from javelina.spark._partitions import Partition, Partitions


@public("javelina.spark")
class ShardedNeighbors(ShardedSearch):
    """Exact nearest neighbours among a frame's rows, which are numbered in the frame's order.

    Queries are arrays or sparse matrices on the driver, and each call is one Spark job. The rows
    stay cached until `close`, which a `with` block calls.

    Parameters
    ----------
    estimator : NearestNeighbors, KNeighborsClassifier or KNeighborsRegressor, default=None
        It gives the count, the metric and the vote. None is a `KNeighborsClassifier` if `fit`
        gets a `label_col`, and else `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list with one for each output
        Only for a classifier.
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only for plain numeric columns.
    """

    _partitions: Partitions

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(
        self, df: Any, *, features_col: Names = "features", label_col: Names | None = None
    ) -> Self:
        """Convert and cache the rows. The columns are as in `spark.fit`."""
        searcher = neighbors.searcher_for(self.estimator, has_targets=label_col is not None)
        selected, reader = selection(df, features_col, label_col=label_col)
        partitions = Partitions(selected, reader, partial(_shard, searcher))
        earlier = vars(self).get("_partitions")
        try:
            self._adopt(searcher, partitions.summaries)
        except BaseException:
            partitions.close()
            raise
        self._partitions = partitions
        if earlier is not None:
            earlier.close()
        return self

    def close(self) -> None:
        """Release the cached rows. Queries then need a new `fit`."""
        vars(self).pop("_searcher", None)
        if "_partitions" in vars(self):
            vars(self).pop("_partitions").close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if "_partitions" in vars(self):
            raise TypeError("A fitted ShardedNeighbors cannot be pickled: its rows are in Spark.")
        return vars(self)

    def _find(self, X: Any, n_neighbors: int | None, method: str) -> Found:
        k = self._check_query(X, n_neighbors, method)
        if isinstance(X, DataFrame):
            raise TypeError(
                "Queries must be an array or a sparse matrix on the driver, not a Spark frame."
            )
        found: Found = self._partitions.reduce(
            partial(_search, X, k, method), neighbors.merge_found
        )
        return found


def _shard(searcher: Any, X: Any, y: Any, sample_weight: None) -> tuple[SearchShard, Summary]:
    shard = SearchShard(searcher, X, y, owns_rows=True)  # They were converted for this shard alone.
    return shard, shard.summary


def _search(X: Any, k: int, method: str, shard: SearchShard, partition: Partition) -> Found:
    shard.first_row = partition.first_row
    return shard.search(X, k, method)
