"""Iterative stratification, over rows or groups of rows.

The method is that of Sechidis, Tsoumakas and Vlahavas, "On the Stratification of Multi-Label Data".
A unit is a row or a group. The label with the fewest units left is distributed first. That order
does not depend on where units go, so it is found first, with a tournament tree over the labels.
Each unit then joins the fold, among those with room, that is furthest behind on its label. Ties
go to the fold that is furthest behind on the unit's other labels and on size.
"""

import numpy as np
import scipy.sparse as sp

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import SHARD_WORK, shard_ranges, stop_if_cancelled

_ROW_BYTES, _LABEL_BYTES = 64, 44  # A row takes the first, and each of its labels the second.
_DONE = np.iinfo(np.int64).max


@inline
def _set_key(tree: Array, node: int, key: int) -> None:
    while node >= 1 and tree[node] != key:
        tree[node] = key
        key = min(key, tree[node ^ 1])
        node >>= 1


@kernel
def order_units(
    by_unit: tuple[Array, Array],
    by_label: tuple[Array, Array],
    tree: Array,
    label_of: Array,
    order: Array,
    placed: int,
) -> int:
    """Extend `order[:placed]` by whole labels for a while, and return its new length.

    A leaf of `tree` is `units left * n_labels + label`, and a node the least of its children.
    The first call fills it. `label_of` holds the label for which a unit was placed, or -1.
    """
    n_labels = len(tree) // 2
    for label in range(0 if placed else n_labels):
        key = (by_label[0][label + 1] - by_label[0][label]) * n_labels + label
        _set_key(tree, n_labels + label, key if key >= n_labels else _DONE)
    visited = 0
    while tree[1] != _DONE and visited < SHARD_WORK // 10:
        rarest = tree[1] % n_labels
        for position in range(by_label[0][rarest], by_label[0][rarest + 1]):
            unit = by_label[1][position]
            if label_of[unit] >= 0:
                continue
            label_of[unit] = rarest
            order[placed] = unit
            placed += 1
            for entry in range(by_unit[0][unit], by_unit[0][unit + 1]):
                leaf = n_labels + by_unit[1][entry]
                key = tree[leaf] - n_labels
                _set_key(tree, leaf, key if key >= n_labels else _DONE)
                visited += 1
    return placed


@kernel
def assign_units(
    units: tuple[Array, Array, Array, Array],
    order: Array,
    label_of: Array,
    rarity: Array,
    folds: tuple[Array, Array, Array, Array],
    fold_of: Array,
    start: int,
    stop: int,
) -> None:
    """Give a fold to each of `order[start:stop]`.

    `units` is offsets, labels, counts and sizes. `folds` is the rows desired, one over the
    proportion, the rows held, and the positives held (labels x folds). `rarity` is one over a
    label's count of positives.
    """
    offsets, labels, counts, sizes = units
    desired, scale, filled, held = folds
    n_folds = len(desired)
    per_row = 1 / desired.sum()
    empty = 0
    for fold in range(n_folds):
        empty += filled[fold] == 0
    for position in range(start, stop):
        unit = order[position]
        size = sizes[unit]
        best, least = 0, (np.inf, np.inf, np.inf)
        fold = unit % n_folds  # Exact ties must not always favour the first fold.
        for _ in range(n_folds):
            fold = fold + 1 if fold + 1 < n_folds else 0
            if filled[fold] > 0 and len(order) - position <= empty:
                continue
            own, others = 0.0, size * (filled[fold] + size / 2) * per_row
            for entry in range(offsets[unit], offsets[unit + 1]):
                label = labels[entry]
                load = held[label, fold] + counts[entry] / 2
                own = load if label == label_of[unit] else own
                others += counts[entry] * load * rarity[label]
            excess = max(0.0, filled[fold] + size - desired[fold])
            cost = (excess, own * scale[fold], others * scale[fold])
            if cost < least:
                best, least = fold, cost
        empty -= filled[best] == 0
        filled[best] += size
        fold_of[unit] = best
        for entry in range(offsets[unit], offsets[unit + 1]):
            held[labels[entry], best] += counts[entry]


def _pattern(matrix: sp.csr_array) -> tuple[Array, Array]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)


def _rarest_first(counts: sp.csr_array) -> tuple[Array, Array]:
    """The order in which to assign the units, and the label that each is assigned for."""
    by_unit, by_label = _pattern(counts), _pattern(counts.tocsc())
    tree = np.full(2 * counts.shape[1], _DONE)
    order = np.empty(counts.shape[0], np.int64)
    label_of = np.full(counts.shape[0], -1, np.int32)
    placed = order_units(by_unit, by_label, tree, label_of, order, 0)
    while tree[1] != _DONE:
        stop_if_cancelled()
        placed = order_units(by_unit, by_label, tree, label_of, order, placed)
    order[placed:] = np.flatnonzero(label_of < 0)
    return order, label_of


def stratify(
    labels: LabelSets, proportions: Array, groups: Array | None = None, seed: int | None = None
) -> Array:
    """Each row's fold, as int32. `proportions` are the folds' relative sizes, as integers above 0.

    `groups` numbers each row's group from 0 with no gaps. There must be at least as many units
    as folds. Without a seed, units are taken in their own order.
    """
    n_rows, n_folds = labels.n_rows, len(proportions)
    needed = _ROW_BYTES * n_rows + _LABEL_BYTES * len(labels.positive_labels)
    require_memory(needed, f"Stratifying {n_rows:,} rows", "Split them at random.")
    sizes = np.ones(n_rows, np.int64) if groups is None else np.bincount(groups)
    sequence = np.arange(len(sizes))
    if seed is not None:
        np.random.default_rng(seed).shuffle(sequence)
    if groups is not None:  # Small groups come last, to even out the large ones.
        sequence = sequence[np.argsort(-sizes[sequence], kind="stable")]
    unit_of = np.empty_like(sequence)
    unit_of[sequence] = np.arange(len(sequence))
    unit_of = unit_of if groups is None else unit_of[groups]

    owners = np.repeat(unit_of, np.diff(labels.positive_offsets))
    counts = sp.csr_array(
        (np.ones(len(owners)), (owners, labels.positive_labels)), (len(sequence), labels.n_labels)
    )
    order, label_of = _rarest_first(counts)
    rarity = 1 / np.bincount(labels.positive_labels, minlength=labels.n_labels).clip(1)

    desired = n_rows * proportions // proportions.sum()
    desired[: n_rows - desired.sum()] += 1
    held = np.zeros((labels.n_labels, n_folds))
    folds = desired.astype(np.float64), proportions.sum() / proportions, np.zeros(n_folds), held
    units = (*_pattern(counts), counts.data, sizes[sequence])
    fold_of = np.empty(len(sequence), np.int32)
    for start, stop in shard_ranges(len(sequence), 4 * n_folds * (len(sequence) + counts.nnz)):
        stop_if_cancelled()
        assign_units(units, order, label_of, rarity, folds, fold_of, start, stop)
    return fold_of[unit_of]
