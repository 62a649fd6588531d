"""What a small, evenly spaced sample of the rows tells a solver."""

import numpy as np

from javelina._data.rows import Array, as_rows
from javelina.linear._gradient import random_row_work, squared_norms
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team

_SAMPLE_ROWS = 1024
_FEW_ROWS = 32  # enough to tell text from a table
_WIDE = 64  # from here on, unit rows at random angles have products below 1 / 8
_MOSTLY_ZERO = 0.25
_BLOCK = 32  # neighbouring rows that are read together
_MIN_ROWS_FOR_BLOCKS = 100_000
_PAIR_STRIDE = 61  # between the sampled pairs of neighbours; a prime, to miss periodic orders
_UNRELATED = 0.9  # neighbours' targets differ by at least this part of what distant rows' do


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


def _sizes(shard: Shard, n_rows: int, count: int) -> tuple[Array, Array, int]:
    """The shard's part of `count` evenly spaced rows, their squared norms, and their nonzeros."""
    stride = -(-n_rows // count)
    rows = np.arange(-shard.first_row % stride, len(shard.y), stride, dtype=np.int64)
    norms = np.empty(len(rows))
    return rows, norms, squared_norms(as_rows(shard.X), rows, norms)


def are_features_faint(shards: Shards) -> bool:
    """Whether the rows are wide, and mostly zero or tiny, as text is, in either layout."""
    n_rows, n_features = shards.n_rows, shards.n_features
    if n_features < _WIDE:
        return False

    def partial(shard: Shard, team: Team) -> Array:
        rows, norms, n_nonzeros = _sizes(shard, n_rows, _FEW_ROWS)
        is_short = norms <= n_features / _WIDE
        return np.array([len(rows), n_nonzeros, np.count_nonzero(is_short)])

    count, n_nonzeros, n_short = shards.reduce(partial).tolist()
    return bool(n_nonzeros < _MOSTLY_ZERO * count * n_features or 2 * n_short > count)


def mean_squared_norm(shards: Shards) -> tuple[float, float]:
    """The means over a sample of weight times squared norm, and of weight."""
    n_rows = shards.n_rows

    def partial(shard: Shard, team: Team) -> Array:
        rows, norms, _ = _sizes(shard, n_rows, _SAMPLE_ROWS)
        weights = np.ones(len(rows)) if shard.sample_weight is None else shard.sample_weight[rows]
        with np.errstate(all="ignore"):
            return np.array([(norms * weights).sum(), weights.sum(), len(rows)])

    norm, weight, count = shards.reduce(partial).tolist()
    return norm / count, weight / count


def nonzero_row_work(shard: Shard) -> float:
    """`row_work` by the nonzeros of a sample, which dense and sparse rows have in common."""
    rows, _, n_nonzeros = _sizes(shard, len(shard.y), _SAMPLE_ROWS)
    return random_row_work(n_nonzeros / len(rows))
