"""One Python value a partition, kept on the executors for many jobs.

Spark's cache holds each value as a message, with the lineage that makes it again after a loss.
But a job that reads the cache pipes every byte from the JVM to Python, which costs many times
what a kernel's pass does, and a worker's globals are no cache because partitions move between
workers. So each executor also writes its messages to its scratch directory, and a job reads
only the cached path: any worker there maps the file, and copies nothing.
A task that runs away from its file says so, and the job is repeated on the cache itself.
"""

import mmap
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import StorageLevel

from javelina.spark._columns import Reader
from javelina.spark._garbage import shorten_next_collection
from javelina.spark._jobs import Broadcast, Failure, Merge, attempt, is_local, merge_parts
from javelina.spark._pieces import from_buffer, from_pieces, to_pieces
from javelina.spark._pyspark_internals import binary_rdd, forget_parent, scratch_directories

LONGEST_LINEAGE = 8  # Every task carries all these updates, and a loss replays them.

Pieces = Iterator[bytes]
Work = Callable[[int, Any], Any]  # It takes a partition's number and its value.


class _AwayFromFileError(Exception):
    pass


class _Version(NamedTuple):
    messages: Any  # This RDD holds each partition's pieces.
    paths: Any  # This RDD names each partition's file.
    transform: Broadcast  # It makes the values from the version before, or from the rows.


class Store:
    """The values start as `build(X, y, sample_weight)`, or None for a partition without rows."""

    def __init__(self, selected: Any, reader: Reader, build: Callable[..., Any]) -> None:
        self._context = selected.sparkSession.sparkContext
        self._name = f"javelina-{uuid.uuid4().hex}"
        self._lineage: list[_Version] = []
        self._n_versions = 0
        self._is_sound = False
        transform = Broadcast(self._context, partial(_built, reader, build))
        try:
            pieces = selected.mapInArrow(partial(_convert, transform), "piece binary")
            self._add(binary_rdd(pieces), transform)
        except BaseException:
            transform.close()
            raise

    def reduce(self, work: Work, merge: Merge) -> Any:
        """Merge `work` of every value, in the partitions' order. `work` changes nothing."""
        messages, paths, _ = self._lineage[-1]
        self._is_sound = False
        with closing(Broadcast(self._context, work)) as broadcast:
            try:
                result = merge_parts(paths, partial(_on_file, broadcast), merge)
            except _AwayFromFileError:
                result = merge_parts(messages, partial(_on_message, broadcast), merge)
        self._is_sound = True
        return result

    def update(self, replace: Work, work: Work, merge: Merge) -> Any:
        """Replace every value and `reduce` the new ones, in one job."""
        transform = Broadcast(self._context, replace)
        before = self._lineage[-1]
        messages = before.messages.mapPartitionsWithIndex(partial(_replaced, transform))
        is_cut = len(self._lineage) >= LONGEST_LINEAGE
        self._add(messages, transform, is_cut=is_cut)
        result = self.reduce(work, merge)
        before.paths.unpersist()
        if len(self._lineage) > 2 or not self._lineage[0].messages.isLocallyCheckpointed():
            before.messages.unpersist()
        if is_cut:
            self._release(len(self._lineage) - 1)
        return result

    def close(self) -> None:
        """Release the caches, the broadcasts and the files."""
        if not self._lineage:
            return
        try:
            slots = self._context.defaultParallelism
            everywhere = self._context.parallelize([None] * slots, slots)
            # After a failure, to ask for the paths might be to compute them again.
            rdd = self._lineage[-1].paths if self._is_sound else everywhere
            rdd.foreachPartition(partial(_remove_files, self._name))
        finally:
            self._release(len(self._lineage))

    def _add(self, messages: Any, transform: Broadcast, *, is_cut: bool = False) -> None:
        # Where the lineage is cut, only a second copy can make up for a lost executor.
        n_copies = 2 if is_cut and not is_local(self._context) else 1
        messages.persist(StorageLevel(True, True, False, True, n_copies))
        if is_cut:
            messages.localCheckpoint()
            forget_parent(messages)
        self._n_versions += 1
        write = partial(_write_file, self._name, self._n_versions)
        paths = messages.mapPartitionsWithIndex(write).persist(StorageLevel.MEMORY_AND_DISK_DESER)
        self._lineage.append(_Version(messages, paths, transform))

    def _release(self, count: int) -> None:
        for messages, paths, transform in self._lineage[:count]:
            for rdd in (paths, messages):
                if rdd.is_cached:
                    rdd.unpersist()
            transform.close()
        del self._lineage[:count]


def _built(reader: Reader, build: Callable[..., Any], batches: Iterator[Any]) -> Any:
    X, y, sample_weight = reader.read(batches)
    return None if X is None else build(X, y, sample_weight)


def _convert(transform: Broadcast, batches: Iterator[Any]) -> Iterator[Any]:
    shorten_next_collection()
    value = attempt(transform.load(), batches)
    for _ in batches:  # Spark discards a worker that leaves input unread.
        pass
    for piece in to_pieces(value):
        yield pa.record_batch([pa.array([piece], pa.binary())], ["piece"])


def _value(pieces: Pieces) -> Any:
    values = list(from_pieces(pieces))
    return values[0] if values else None


def _run(broadcast: Broadcast, partition: int, value: Any) -> Any:
    return attempt(broadcast.load(), partition, value)


def _on_message(broadcast: Broadcast, partition: int, pieces: Pieces) -> Any:
    return _run(broadcast, partition, _value(pieces))


def _replaced(transform: Broadcast, partition: int, pieces: Pieces) -> Pieces:
    shorten_next_collection()
    return to_pieces(_on_message(transform, partition, pieces))


def _directories(name: str) -> list[Path]:
    return [root / name for root in scratch_directories()]


def _write_file(name: str, version: int, partition: int, pieces: Pieces) -> Iterator[str]:
    shorten_next_collection()
    directories = _directories(name)
    directory = directories[partition % len(directories)]
    directory.mkdir(mode=0o700, exist_ok=True)
    for older in directory.glob(f"{partition}-*"):
        older.unlink(missing_ok=True)
    with NamedTemporaryFile(dir=directory, delete=False) as file:
        file.writelines(pieces)
    yield str(Path(file.name).replace(directory / f"{partition}-{version}"))


def _on_file(broadcast: Broadcast, partition: int, paths: Iterator[str]) -> Any:
    (path,) = paths
    try:
        with open(path, "rb") as file:
            if not os.fstat(file.fileno()).st_size:
                return _run(broadcast, partition, None)
            # Private and writable, so that arrays keep the flags that kernels were compiled for.
            message = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    except FileNotFoundError:
        return Failure(_AwayFromFileError())
    return _run(broadcast, partition, from_buffer(message))


def _remove_files(name: str, elements: Iterator[Any]) -> None:
    shorten_next_collection()
    list(elements)
    for directory in _directories(name):
        shutil.rmtree(directory, ignore_errors=True)  # Tasks on one executor race to do it.
