"""SGD and Pegasos on only the columns in use, where `X` is much wider than that.

A weight that starts at zero, in a column that no row uses, stays zero under every penalty.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._used_columns import (
    add_marks,
    column_marks,
    compacted,
    count_marks,
    marked_columns,
)
from javelina.runtime.parallel.shards import LocalShards, Shards

_NARROW = 1 << 14  # the buffers of so few columns stay in cache, used or not
# Renumbering copies an index an entry, where a weight costs 28 to 48 bytes.
_ENTRIES_PER_WEIGHT = 4


class Narrowing(NamedTuple):
    width: int  # of the caller's matrix
    columns: Array | None = None  # those of them that the solver sees; None for all

    def widened(self, weights: list[Array], dtype: Any) -> Array:
        """The caller's (problems, features), from the solver's vectors, which may be longer."""
        if self.columns is None:
            return np.array([own[: self.width] for own in weights], dtype)
        wide = np.zeros((len(weights), self.width), dtype)
        for row, own in zip(wide, weights, strict=True):
            row[self.columns] = own[: len(self.columns)]
        return wide

    def narrowed(self, values: Array) -> Array:
        """The solver's vector, from the caller's."""
        return values if self.columns is None else values.take(self.columns, -1)

    def narrower(self, columns: Array | None) -> Callable[[Array], Array]:
        """`narrowed`, for vectors that have entries only at some marked `columns`."""
        if columns is None:
            return self.narrowed
        width = self.width if self.columns is None else len(self.columns)
        positions = columns if self.columns is None else np.searchsorted(self.columns, columns)

        def narrowed(values: Array) -> Array:
            narrow = np.zeros((*values.shape[:-1], width), values.dtype)
            narrow[..., positions] = values
            return narrow

        return narrowed


def narrow(
    sets: list[Shards], n_problems: int, also_used: Iterable[Array] = ()
) -> tuple[Narrowing, list[Shards]]:
    """The sets of rows without the columns that none uses, if that pays and they are all local.

    Each of `also_used` is a mask or a list of columns. They are only drawn if they are needed.
    """
    width = sets[0].n_features
    unchanged = Narrowing(width), sets
    if width <= _NARROW:
        return unchanged
    local = [own for shards in sets if (own := shards.local()) is not None]
    matrices = [shard.X for shard, _ in local if not isinstance(shard.X, np.ndarray)]
    most_entries = _ENTRIES_PER_WEIGHT * n_problems * width
    if len(matrices) < len(sets) or sum(X.nnz for X in matrices) > most_entries:
        return unchanged
    marks = np.bitwise_or.reduce([column_marks(X) for X in matrices])
    for used in also_used:
        if used.dtype == bool:
            add_marks(marks, used)
        else:
            np.bitwise_or.at(marks, used >> 6, np.int64(1) << (used & 63))
        if count_marks(marks) > width // 2:
            break
    if count_marks(marks) > width // 2:
        return unchanged
    return Narrowing(width, marked_columns(marks)), [
        LocalShards(replace(shard, X=compacted(X, None, marks, team)), team)
        for X, (shard, team) in zip(matrices, local, strict=True)
    ]
