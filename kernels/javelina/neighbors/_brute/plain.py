"""Dense search by a metric without bounds, which measures every pair.

A block of rows is converted to float64 and measured into a table. So a metric's function is
compiled once, and one that the user wrote takes the same path.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from javelina._data.rows import Array, read_only
from javelina.neighbors._collectors import Collector, Scan, push
from javelina.neighbors._metrics import METRICS
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._selection import Selection
from javelina.runtime.compiler.jit import kernel, kernel_factory

_BLOCK_VALUES = 1 << 15  # The rows and the table then stay in L2.


def _tabulator(distance: Any) -> Callable[[Array, Array, Array], None]:
    def tabulate(queries: Array, rows: Array, table: Array) -> None:
        for query in range(len(queries)):
            for row in range(len(rows)):
                table[query, row] = distance(queries[query], rows[row])

    return tabulate


@kernel_factory
def _table_kernel(metric: str) -> Callable[[Array, Array, Array], None]:
    return kernel(_tabulator(METRICS[metric].plain))


@kernel
def _push_table(table: Array, rows: Array, collector: Collector) -> None:
    for query in range(len(table)):
        for at in range(len(rows)):
            push(collector, query, table[query, at], rows[at])


def plain_scan(
    X: Array, metric: Metric, selection: Selection, queries: Array, collector: Collector
) -> Scan:
    tabulate = _table_kernel(metric.name) if metric.name in METRICS else _tabulator(metric.plain)
    step = max(1, _BLOCK_VALUES // max(queries.shape))

    def scan(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            rows = selection.admitted(np.arange(first, min(first + step, stop)))
            table = np.empty((len(queries), len(rows)))
            tabulate(queries, read_only(X[rows].astype(np.float64, copy=False)), table)
            collector.fill(partial(_push_table, table, rows))

    return scan
