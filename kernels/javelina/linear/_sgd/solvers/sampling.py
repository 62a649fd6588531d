"""What a small, evenly spaced sample of the rows tells a solver."""

from functools import partial

import numpy as np

from javelina._data.rows import Array, as_rows
from javelina.linear._gradient import random_row_work, squared_norms
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team

_SAMPLE_ROWS = 1024
_WIDE = 64  # From here on, unit rows at random angles have products below 1 / 8.
_MOSTLY_ZERO = 0.25
_BLOCK = 32  # So many neighbouring rows are read together.
_MIN_ROWS_FOR_BLOCKS = 100_000
_PAIR_STRIDE = 61  # Sampled pairs lie this far apart. A prime misses periodic orders.
_UNRELATED = 0.9  # Neighbours' targets must differ by this part of what distant rows' do.


def block_size(shard: Shard) -> int:
    """Blocks spare cache misses, but add noise where neighbouring rows have like targets."""
    if len(shard.y) < _MIN_ROWS_FOR_BLOCKS:
        return 1
    labels = shard.state.labels
    targets = labels if len(labels) else shard.y
    sample = targets[:-1:_PAIR_STRIDE]

    def distance(others: Array) -> float:
        others = others[: len(sample)]
        return float(np.sum(sample != others if len(labels) else np.abs(sample - others)))

    to_neighbours = distance(targets[1::_PAIR_STRIDE])
    to_distant_rows = distance(np.roll(sample, len(sample) // 3))
    return _BLOCK if to_neighbours > _UNRELATED * to_distant_rows else 1


def _sums(n_rows: int, shard: Shard, team: Team | None = None) -> Array:
    """Over the shard's part of the sample: rows, nonzeros, short rows, weights, weighted norms."""
    stride = -(-n_rows // _SAMPLE_ROWS)
    rows = np.arange(-shard.first_row % stride, len(shard.y), stride, dtype=np.int64)
    norms = np.empty(len(rows))
    n_nonzeros = squared_norms(as_rows(shard.X), rows, norms)
    n_short = np.count_nonzero(norms <= shard.X.shape[1] / _WIDE)
    weights = np.ones(len(rows)) if shard.sample_weight is None else shard.sample_weight[rows]
    with np.errstate(all="ignore"):
        return np.array([len(rows), n_nonzeros, n_short, weights.sum(), (norms * weights).sum()])


def row_sizes(shards: Shards) -> tuple[float, float, bool]:
    """The means of weight times squared norm and of weight, and whether the features are faint.

    They are faint if the rows are wide, and mostly zero or tiny, as text is in either layout.
    """
    count, n_nonzeros, n_short, weight, norm = shards.reduce(partial(_sums, shards.n_rows)).tolist()
    is_faint = n_nonzeros < _MOSTLY_ZERO * count * shards.n_features or 2 * n_short > count
    return norm / count, weight / count, is_faint and shards.n_features >= _WIDE


def nonzero_row_work(shard: Shard) -> float:
    """`row_work` by the nonzeros of a sample, which dense and sparse rows have in common."""
    count, n_nonzeros, *_ = _sums(len(shard.y), shard).tolist()
    return random_row_work(n_nonzeros / count)
