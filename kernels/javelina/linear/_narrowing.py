"""SGD and Pegasos on only the columns in use, where `X` is much wider than that.

A weight that starts at zero, in a column that no row uses, stays zero under every penalty.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from javelina._data import used_columns
from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Matrix
from javelina.runtime.parallel.shards import LocalShards, Shards

_NARROW = 1 << 14  # The buffers of so few columns stay in cache, used or not.
# Renumbering copies an index an entry, where a weight costs 28 to 48 bytes.
_ENTRIES_PER_WEIGHT = 4


class Narrowing(NamedTuple):
    width: int  # The caller's matrix has so many columns.
    columns: Array | None = None  # The solver sees only these. None stands for all.
    size: int = 0  # The solver's width may leave spare places after `columns`.

    def widened(self, weights: list[Array], dtype: Any) -> Array:
        """The caller's (problems, features), from the solver's vectors, which may be longer."""
        if self.columns is None:
            return np.array([own[: self.width] for own in weights], dtype)
        wide = np.zeros((len(weights), self.width), dtype)
        for row, own in zip(wide, weights, strict=True):
            row[self.columns] = own[: len(self.columns)]
        return wide

    def slots(self) -> Array | None:
        """Each column's place in the solver's vectors, or -1."""
        if self.columns is None:
            return None
        slots = np.full(self.width, -1, np.int32)
        slots[self.columns] = np.arange(len(self.columns))
        return slots

    def renumbered(self, X: Matrix, slots: Array) -> tuple["Narrowing", Matrix] | None:
        """Give the new columns of `X` spare places, here and in `slots`, if there are enough."""
        if isinstance(X, np.ndarray) or self.columns is None:
            return None
        new = np.unique(X.indices[slots[X.indices] < 0])
        if len(columns := np.append(self.columns, new)) > self.size:
            return None
        slots[new] = np.arange(len(self.columns), len(columns))
        indices = slots[X.indices].astype(X.indices.dtype)
        rows = csr_from(X.data, indices, X.indptr, (X.shape[0], self.size))
        return self._replace(columns=columns), rows

    def trimmed(self, values: Array) -> Array:
        """A solver's vectors without their padding and spare places."""
        return values[..., : self.width if self.columns is None else len(self.columns)]

    def narrower(self, columns: Array | None) -> Callable[[Array], Array]:
        """Makes the solver's vectors from the caller's, which may have only some `columns`."""
        if self.columns is None and columns is None:
            return np.asarray
        sources = self.columns if columns is None else slice(None)
        places: Any = columns
        if (own := self.columns) is not None:
            places = slice(len(own)) if columns is None else np.searchsorted(own, columns)

        def narrowed(values: Array) -> Array:
            narrow = np.zeros((*values.shape[:-1], self.size or self.width), values.dtype)
            narrow[..., places] = values[..., sources]
            return narrow

        return narrowed


def narrow(
    sets: list[Shards], n_problems: int, also_used: Iterable[Array] = (), n_spare: int = 0
) -> tuple[Narrowing, list[Shards]]:
    """The sets of rows without the columns that none uses, if that pays and they are all local.

    Each of `also_used` is a mask or a list of columns. They are only drawn if they are needed.
    With `n_spare`, there is room for so many more columns, or for as many again.
    """
    width = sets[0].n_features
    unchanged = Narrowing(width), sets
    if width <= max(_NARROW, 2 * n_spare):
        return unchanged
    local = [own for shards in sets if (own := shards.local()) is not None]
    matrices = [shard.X for shard, _ in local if not isinstance(shard.X, np.ndarray)]
    most_entries = _ENTRIES_PER_WEIGHT * n_problems * width
    if len(matrices) < len(sets) or sum(X.nnz for X in matrices) > most_entries:
        return unchanged
    marks = np.bitwise_or.reduce([used_columns.column_marks(X) for X in matrices])
    for used in also_used:
        if used.dtype == bool:
            used_columns.add_marks(marks, used)
        else:
            np.bitwise_or.at(marks, used >> 6, np.int64(1) << (used & 63))
        if used_columns.count_marks(marks) > width // 2:
            break
    count = used_columns.count_marks(marks)
    if (size := count + (n_spare and max(n_spare, count))) > width // 2:
        return unchanged
    narrowed: list[Shards] = []
    for X, (shard, team) in zip(matrices, local, strict=True):
        indices = used_columns.compacted(X, None, marks, team).indices
        rows = csr_from(X.data, indices, X.indptr, (X.shape[0], size))
        narrowed.append(LocalShards(replace(shard, X=rows), team))
    return Narrowing(width, used_columns.marked_columns(marks), size), narrowed
