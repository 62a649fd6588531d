"""The label sets that occur among each member's labels, numbered as classes.

A set is known by a 64-bit sum of random keys, so one sparse product finds those of all members.
Rare sets are pruned as by Read, Pfahringer and Holmes, "Multi-label Classification using Ensembles
of Pruned Sets", with one subset for each row.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._data.layouts import csr_from
from javelina._data.rows import Array
from javelina.multilabel._metrics.row_sums import listed_entries
from javelina.multilabel._targets import label_pattern, listed_cells
from javelina.runtime.parallel.team import stop_if_cancelled

_OVERLAPS_AT_ONCE = 1 << 22


class LabelClasses(NamedTuple):
    """A member's classes are consecutive. Its empty set, if any row has it, comes first."""

    edges: Array  # Member `m` has the classes `edges[m]:edges[m + 1]`.
    sets: Any  # CSR (classes, labels)
    codes: Any  # CSR (rows, members) holds one more than the row's class, or 0 for the empty set.

    @property
    def is_empty(self) -> Array:
        return np.asarray(np.diff(self.sets.indptr) == 0)


def _with_values(pattern: Any, values: Array) -> Any:
    return csr_from(values, pattern.indices, pattern.indptr, pattern.shape)


def label_classes(present: Any, members: Any) -> LabelClasses:
    """From CSR patterns of (rows, labels) and (members, labels)."""
    (n_members, n_labels), n_rows = members.shape, present.shape[0]
    keys = np.random.default_rng(0).integers(1, 2**64, members.nnz, np.uint64)
    sums = _with_values(present, np.ones(present.nnz, np.uint64)) @ _with_values(members, keys).T
    _, first, found = np.unique(sums.data, return_index=True, return_inverse=True)
    with_empty = np.flatnonzero(np.bincount(sums.indices, minlength=n_members) < n_rows)
    owners = np.append(with_empty, sums.indices[first])
    numbers = np.argsort(np.argsort(owners, kind="stable"))[len(with_empty) :]
    # A set is the labels of its first row that its member has.
    examples = sums.indptr.searchsorted(first, "right") - 1
    own, labels = listed_entries(present.indptr, present.indices, examples)
    is_kept = members[sums.indices[first][own], labels] > 0 if len(own) else own
    listed = listed_cells((numbers[own] * n_labels + labels)[is_kept], len(owners), n_labels)
    edges = np.sort(owners).searchsorted(np.arange(n_members + 1))
    codes = _with_values(sums, 1 + numbers[found])
    return LabelClasses(edges, label_pattern(*listed, n_labels), codes)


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
