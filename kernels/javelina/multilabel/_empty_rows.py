"""Whether rows of zeros mislead a neighbour search."""

from typing import Any

import numpy as np

from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Rows
from javelina.neighbors._choice import ChosenIndex
from javelina.neighbors._search import Index, k_nearest, reported, searchable

_HUB = 3  # An ordinary point is a neighbour of k rows on average, and seldom of this many times k.
_ALIKE = 1e-3  # Rows that were scaled to one length differ by less, even in float16.


def is_filled(rows: Rows) -> Array:
    if isinstance(rows, np.ndarray):
        return np.asarray(rows.any(axis=1))
    nonzeros = np.flatnonzero(rows.data)
    return np.diff(np.searchsorted(nonzeros, rows.indptr)) > 0


def is_zero_special(index: Index, reach: Array, k: int, n_jobs: int | None) -> bool:
    """Whether zero is a hub, or as far from one row as from any. `reach` is to each one's k-th."""
    if index.metric is None or not (index.metric.exact or index.metric.counts_bits):
        return False  # Such a metric need not have a distance from zero.
    if (filled := is_filled(index.rows)).sum() <= _HUB * k:
        return False
    rows: Any = index.rows if isinstance(index.rows, np.ndarray) else csr_from(*index.rows)
    zero = ChosenIndex(searchable(rows[:1] * 0), index.metric, "brute")
    to_zero = k_nearest(zero, index.rows, 1, n_jobs)[0][filled, 0]
    is_near = reported(index.metric, to_zero) <= reported(index.metric, reach[filled])
    return bool(is_near.sum() > _HUB * k or np.ptp(to_zero) <= _ALIKE * to_zero.max())
