"""The label sets that occur among each member's labels, numbered as classes.

A set is known by a 64-bit sum of random keys, so one sparse product finds those of all members.
Rare sets are pruned as by Read, Pfahringer and Holmes, "Multi-label Classification using Ensembles
of Pruned Sets", with one subset for each row.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array
from javelina.runtime.parallel.team import stop_if_cancelled

_OVERLAPS_AT_ONCE = 1 << 22


class LabelClasses(NamedTuple):
    """A member's classes are consecutive. Its empty set, if any row has it, comes first."""

    edges: Array  # of the members
    sets: Any  # CSR (classes, labels)
    codes: Any  # CSC (rows, members): one more than the row's class, or 0 for the empty set

    @property
    def is_empty(self) -> Array:
        return np.asarray(np.diff(self.sets.indptr) == 0)


def label_classes(present: Any, members: Any) -> LabelClasses:
    """From CSR patterns of (rows, labels) and (members, labels)."""
    keys = members.T.astype(np.uint64)
    keys.data = np.random.default_rng(0).integers(1, 2**64, keys.nnz, np.uint64)
    sums = (present.astype(np.uint64) @ keys).tocsc()
    sizes = np.diff(sums.indptr)
    _, first, found = np.unique(sums.data, return_index=True, return_inverse=True)
    owners = np.arange(len(sizes)).repeat(sizes)[first]
    sets = sp.csr_array(present[sums.indices[first]].multiply(members[owners]))
    with_empty = np.flatnonzero(sizes < present.shape[0])
    nothing = sp.csr_array((len(with_empty), sets.shape[1]), dtype=sets.dtype)
    owners = np.append(with_empty, owners)
    order = np.argsort(owners, kind="stable")
    codes = 1 + np.argsort(order)[len(with_empty) + found]
    return LabelClasses(
        np.searchsorted(owners[order], np.arange(len(sizes) + 1)),
        sp.vstack([nothing, sets], format="csr")[order],
        sp.csc_array((codes, sums.indices, sums.indptr), sums.shape),
    )


def pruned_sets(present: Any, min_count: int) -> tuple[Any, Array]:
    """Each row's largest subset that `min_count` rows have, and which rows have one."""
    classes = label_classes(present, sp.csr_array(np.ones((1, present.shape[1]), np.int8)))
    codes = np.maximum(classes.codes.toarray()[:, 0] - 1, 0)
    sets, counts = classes.sets.astype(np.int32), np.bincount(codes)
    sizes = np.diff(sets.indptr)
    frequent, rare = np.flatnonzero(counts >= min_count), np.flatnonzero(counts < min_count)
    if not len(frequent):
        raise ValueError(
            f"No label set is in min_count={min_count} rows; the commonest is in {counts.max()}."
        )
    frequent = frequent[np.lexsort((-counts[frequent], -sizes[frequent]))]
    stand_ins, step = np.arange(len(counts)), max(1, _OVERLAPS_AT_ONCE // len(frequent))
    for part in np.split(rare, range(step, len(rare), step)):
        stop_if_cancelled()
        overlaps = (sets[part] @ sets[frequent].T).toarray()
        is_subset = (overlaps == sizes[frequent]) & (overlaps > 0)
        stand_ins[part] = np.where(is_subset.any(axis=1), frequent[is_subset.argmax(axis=1)], -1)
    is_kept = stand_ins[codes] >= 0
    return classes.sets[stand_ins[codes][is_kept]], is_kept
