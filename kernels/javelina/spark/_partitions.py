"""A frame's partitions as one table: converted once, checked against each other, and numbered."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from javelina.runtime.parallel.shards import Part, Partial, Shard, Shards
from javelina.runtime.parallel.team import Team
from javelina.spark._columns import Reader
from javelina.spark._jobs import Merge
from javelina.spark._row_hashes import checksum_of, row_hashes
from javelina.spark._store import Store

Build = Callable[[Any, Any, Any], Any]  # It turns X, y and weights into a content and its summary.
Work = Callable[[Any, "Partition"], Any]  # Its first argument is a content.


class Partition(NamedTuple):
    """Where a partition stands among those that have rows."""

    number: int
    first_row: int
    checksum: int


class _Metadata(NamedTuple):
    summary: Any
    n_rows: int
    widths: list[int]  # They are those of X, and of y if it is a matrix.
    checksum: int


class _Cached(NamedTuple):
    content: Any
    metadata: _Metadata
    part: Any = None  # The update that made this content returned it.


class Partitions:
    """Only the `summaries` of the partitions that have rows come to the driver."""

    def __init__(
        self, selected: Any, reader: Reader, build: Build, *, needs_order: bool = True
    ) -> None:
        """A shuffle brings a lost partition's rows back in another order, which a fit can bear."""
        self._store = Store(selected, reader, partial(_to_cache, build, needs_order))
        try:
            listed = self._store.reduce(_listed_metadata, operator.add)
            if listed is None:
                raise ValueError("df has no rows.")
            widths = np.array([metadata.widths for _, metadata in listed])
            for source, found in zip(reader, widths.T, strict=False):
                assert source is not None
                source.common_width(found)
        except BaseException:
            self.close()
            raise
        self.summaries = [metadata.summary for _, metadata in listed]
        self._by_id: dict[int, Partition] = {}
        first_row = 0
        for number, (partition_id, metadata) in enumerate(listed):
            self._by_id[partition_id] = Partition(number, first_row, metadata.checksum)
            first_row += metadata.n_rows

    def reduce(self, work: Work, merge: Merge) -> Any:
        return self._store.reduce(partial(_on_partition, self._by_id, work), merge)

    def update(self, work: Work, merge: Merge) -> Any:
        """As `reduce`, but what `work` does to a content is kept."""
        return self._store.update(partial(_updated, self._by_id, work), _last_part, merge)

    def close(self) -> None:
        self._store.close()


class PartitionShards(Shards):
    """The `Shards` of a fit, in which each request is one job. Spark restores what is lost."""

    def __init__(self, partitions: Partitions, n_rows: int, n_features: int, n_jobs: Any) -> None:
        self._partitions = partitions
        self._n_jobs = n_jobs
        self.count = len(partitions.summaries)
        self.n_rows = n_rows
        self.n_features = n_features

    def reduce(self, partial: Partial[Part], merge: Merge = operator.add) -> Part:
        merged: Part = self._partitions.reduce(_on_shard(partial, self._n_jobs), merge)
        return merged

    def update(self, partial: Partial[Part], merge: Merge = operator.add) -> Part:
        merged: Part = self._partitions.update(_on_shard(partial, self._n_jobs), merge)
        return merged


def _on_shard(work: Partial[Any], n_jobs: int | None) -> Work:
    def run(shard: Shard, partition: Partition) -> Any:
        shard.index = partition.number
        shard.first_row = partition.first_row
        with Team(n_jobs) as team:
            return work(shard, team)

    return run


def _to_cache(build: Build, needs_order: bool, X: Any, y: Any, sample_weight: Any) -> _Cached:
    widths = [table.shape[1] for table in (X, y) if table is not None and table.ndim == 2]
    checksum = checksum_of(row_hashes(X, y, sample_weight), needs_order=needs_order)
    content, summary = build(X, y, sample_weight)
    return _Cached(content, _Metadata(summary, X.shape[0], widths, checksum))


def _listed_metadata(
    partition_id: int, cached: _Cached | None
) -> list[tuple[int, _Metadata]] | None:
    return cached and [(partition_id, cached.metadata)]


def _on_partition(
    partitions: dict[int, Partition], work: Work, partition_id: int, cached: _Cached | None
) -> Any:
    partition = partitions.get(partition_id)
    if cached is None and partition is None:
        return None
    if cached is None or partition is None or partition.checksum != cached.metadata.checksum:
        raise ValueError(
            f"Spark lost partition {partition_id} of df and computed other rows in its place. "
            "Make df deterministic, for example by writing it out and reading it back."
        )
    return work(cached.content, partition)


def _updated(
    partitions: dict[int, Partition], work: Work, partition_id: int, cached: _Cached | None
) -> _Cached | None:
    part = _on_partition(partitions, work, partition_id, cached)
    return cached and cached._replace(part=part)


def _last_part(partition_id: int, cached: _Cached | None) -> Any:
    return cached and cached.part
