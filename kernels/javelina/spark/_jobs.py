"""What every job needs: sending work out, a task's threads, errors as values, and merging."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any, NamedTuple

from pyspark import TaskContext

from javelina.runtime.parallel.team import thread_budget
from javelina.spark._garbage import shorten_next_collection
from javelina.spark._pieces import from_pieces, to_pieces

FAN_IN = 16  # One task, or the driver, merges at most so many parts.
_INLINE_BYTES = 1 << 18  # A broadcast costs more than a message of this size in each task.

Merge = Callable[[Any, Any], Any]


def is_local(context: Any) -> bool:
    return bool(context.master.partition("[")[0] == "local")


def task_threads() -> AbstractContextManager[None]:
    return thread_budget(TaskContext.get().cpus())


class Broadcast:
    """A value for the workers. A small one goes inside each task; `close` frees a large one."""

    def __init__(self, context: Any, value: Any) -> None:
        pieces = list(to_pieces(value))
        self._is_large = sum(map(len, pieces)) > _INLINE_BYTES
        self._content: Any = context.broadcast(pieces) if self._is_large else pieces

    def load(self) -> Any:
        """A copy of the value, which the caller may change."""
        return next(from_pieces(self._content.value if self._is_large else self._content))

    def close(self) -> None:
        if self._is_large:
            self._content.destroy()
        self._is_large = False
        self._content = []


class Failure(NamedTuple):
    """An error that no retry can cure. It travels as a result, and the driver raises it."""

    error: Exception


def attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run a task's work on its cores. Other errors than bad input are left for Spark to retry."""
    for argument in arguments:
        if isinstance(argument, Failure):
            return argument
    try:
        with task_threads():
            return work(*arguments)
    except (ValueError, TypeError, MemoryError) as error:
        return Failure(error)


def outcome(result: Any) -> Any:
    if isinstance(result, Failure):
        raise result.error
    return result


def merge_parts(rdd: Any, part_of: Callable[[int, Any], Any], merge: Merge) -> Any:
    """Merge `part_of(partition, elements)` over a tree, in one job. None stands for no part.

    Spark's own `treeReduce` merges in no fixed order, and so would round differently each time.
    """

    def leaf(partition: int, elements: Iterator[Any]) -> Iterator[Any]:
        shorten_next_collection()
        return _keyed_pieces(partition, part_of(partition, elements))

    def branch(partition: int, keyed_pieces: Iterator[Any]) -> Iterator[Any]:
        shorten_next_collection()
        return _keyed_pieces(partition, _merged(keyed_pieces, partial(attempt, merge)))

    count = rdd.getNumPartitions()
    level = rdd.mapPartitionsWithIndex(leaf)
    while count > FAN_IN:
        count = -(-count // FAN_IN)
        level = level.partitionBy(count, _parent).mapPartitionsWithIndex(branch)
    return outcome(_merged(level.collect(), lambda a, b: merge(outcome(a), outcome(b))))


def _keyed_pieces(partition: int, part: Any) -> Iterator[tuple[tuple[int, int], bytes]]:
    for number, piece in enumerate(() if part is None else to_pieces(part)):
        yield (partition, number), piece


def _parent(key: tuple[int, int]) -> int:
    return key[0] // FAN_IN


def _merged(keyed_pieces: Iterable[Any], merge: Merge) -> Any:
    parts = from_pieces(piece for _, piece in sorted(keyed_pieces, key=operator.itemgetter(0)))
    return reduce(merge, parts, next(parts, None))
