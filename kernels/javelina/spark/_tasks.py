"""Fits made of independent tasks: the rows come to the driver, and go out as one broadcast."""

import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from pyspark.sql import functions as sql

from javelina.runtime.memory import format_bytes
from javelina.runtime.parallel.tasks import run_tasks
from javelina.spark._columns import Reader
from javelina.spark._jobs import Broadcast, attempt, merge_parts
from javelina.spark._pyspark_internals import collect_batches

# More batches even out the tasks' lengths, but each costs the start of a Spark task.
_BATCHES_PER_SLOT = 4
_BYTES_PER_VALUE = 8


def collect_rows(selected: Any, reader: Reader, max_bytes: float, job: str) -> list[Any]:
    """`reader`'s arguments on the driver. Their size is measured first, on the executors."""
    names = iter(selected.columns)
    values = sql.lit(0).cast("long")
    for source in filter(None, reader):
        columns = [sql.col(next(names)) for _ in source.names]
        if source.kind in ("array", "vector"):
            lists = columns[0]["values"] if source.kind == "vector" else columns[0]
            values += sql.greatest(sql.size(lists), sql.lit(0))
        else:
            values += len(columns)
    size = _BYTES_PER_VALUE * (selected.agg(sql.sum(values)).first()[0] or 0)
    if size > max_bytes:
        raise MemoryError(
            f"{job} sends all rows to every executor, but they take about {format_bytes(size)}, "
            f"and max_bytes is {format_bytes(max_bytes)}. Sample df, raise max_bytes, or choose "
            "an estimator whose rows stay sharded, such as PegasosSVC or naive Bayes."
        )
    arguments = reader.read(collect_batches(selected))
    if arguments[0] is None:
        raise ValueError("df has no rows.")
    return arguments


def dispatch(
    context: Any, work: Callable[[Any], Any], tasks: list[Any], n_jobs: int | None
) -> list[Any]:
    """A `tasks.Dispatcher`. Tasks come costliest first, and go round-robin into batches."""
    if not tasks:
        return []
    count = min(len(tasks), _BATCHES_PER_SLOT * context.defaultParallelism)
    with closing(Broadcast(context, (work, tasks))) as broadcast:
        run = partial(_run_batch, broadcast, count, n_jobs)
        batches = merge_parts(context.parallelize(range(count), count), run, operator.add)
    results: list[Any] = [None] * len(tasks)
    for first, (found, raised) in enumerate(batches):
        results[first::count] = found
        for warning in raised:
            warnings.warn(warning, stacklevel=2)
    return results


def _run_batch(
    broadcast: Broadcast, count: int, n_jobs: int | None, partition: int, elements: Iterator[int]
) -> Any:
    (first,) = elements
    work, tasks = broadcast.load()

    def run() -> list[tuple[list[Any], list[Any]]]:
        with warnings.catch_warnings(record=True) as raised:
            # One at a time: a Spark task's cores go to the threads inside each.
            found = [run_tasks(work, [task], n_jobs=n_jobs)[0] for task in tasks[first::count]]
        return [(found, [record.message for record in raised])]

    return attempt(run)
