"""The kernels that build a label tree. `search` describes the stored form of the weights."""

from typing import NamedTuple

import numpy as np

from javelina._data.row_algebra import row_axpy, row_dot, squared_norm
from javelina._data.rows import Array, Rows, span
from javelina.multilabel._tree.search import CHILD_BITS, NODE_SHIFT
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, read, write

_TINY = 1e-30


class NodeWeights(NamedTuple):
    """What is left of one node's weights, feature by feature."""

    features: Array  # Each has a weight.
    counts: Array  # It is each one's number of weights, as uint8.
    packed: Array  # uint32


@kernel
def inverse_lengths(X: Rows, first: int, last: int, out: Array) -> None:
    for row in range(first, last):
        start, stop = span(X, row)
        out[row] = 1 / np.sqrt(max(squared_norm(X, start, stop, out), _TINY))


@kernel
def add_rows(X: Rows, rows: Array, scales: Array, first: int, last: int, vector: Array) -> None:
    for index in range(first, last):
        if scales[index]:
            row_axpy(X, rows[index], simd.cast(scales[index], vector), vector, 0, False)


@kernel
def row_dots(X: Rows, rows: Array, vector: Array, first: int, last: int, out: Array) -> None:
    for index in range(first, last):
        out[index] = row_dot(X, rows[index], vector, 0)


@kernel
def lean_to_sides(is_left: Array, with_total: Array, products: Array) -> float:
    """Turn each label's product with the left sum into its cosine with that less the right one's.

    Returns the two sums' lengths, added.
    """
    left = right = 0.0
    for at in range(len(products)):
        left += is_left[at] * products[at]
        right += (1 - is_left[at]) * (with_total[at] - products[at])
    left, right = np.sqrt(max(left, _TINY)), np.sqrt(max(right, _TINY))
    for at in range(len(products)):
        products[at] = products[at] / left - (with_total[at] - products[at]) / right
    return float(left + right)


@kernel
def count_kept(weights: Array, least: float, counts: Array) -> tuple[float, float]:
    """Count each feature's weights of magnitude `least` or more. `weights` is by block.

    Returns the sums of the squares of those weights, and of all.
    """
    kept = squares = simd.full(0, np.float64)
    for block in range(weights.shape[0]):
        for feature in range(len(counts)):
            lanes = simd.load(weights, (block * weights.shape[1] + feature) * LANES)
            is_kept = simd.abs(lanes) >= least
            ones = simd.where(is_kept, 1, simd.full(0, np.int32))
            write(counts, feature, read(counts, feature) + simd.sum(ones))
            wide = simd.cast(lanes, np.float64)
            squares = simd.fma(wide, wide, squares)
            kept += simd.where(is_kept, wide * wide, 0.0)
    return simd.sum(kept), simd.sum(squares)


@kernel
def pack_kept(
    weights: Array, bits: Array, least: tuple[float, float], n_children: int, node: NodeWeights
) -> None:
    """Fill the node's `packed`. `bits` views `weights` as uint32.

    A run has the weights from `least[0]` up. A full run has zeros for those below `least[1]`.
    """
    at = 0
    for index, feature in enumerate(node.features):
        is_full = node.counts[index] == n_children
        for block in range(weights.shape[0]):
            origin = (block * weights.shape[1] + feature) * LANES
            kept = simd.to_bits(simd.abs(simd.load(weights, origin)) >= least[int(is_full)])
            stored = (1 << min(LANES, n_children - block * LANES)) - 1 if is_full else kept
            while stored:
                lane = lowest_bit(stored)
                stored &= stored - 1
                weight = np.int64(read(bits, origin + lane)) * (kept >> lane & 1)
                rounded = (weight + (1 << CHILD_BITS - 1)) >> CHILD_BITS
                write(node.packed, at, rounded << CHILD_BITS | block * LANES + lane)
                at += 1


@kernel
def count_by_feature(node: NodeWeights, counts: Array) -> None:
    """Add to each feature's count of runs, and of weights."""
    for index, feature in enumerate(node.features):
        counts[0, feature] += 1
        counts[1, feature] += node.counts[index]


@kernel
def file_by_feature(
    node: NodeWeights, number: int, ends: Array, runs: Array, packed: Array
) -> None:
    """Append each run of the node to its feature's, and advance that feature's two `ends`."""
    source = 0
    for index, feature in enumerate(node.features):
        at, count = ends[1, feature], np.int64(node.counts[index])
        write(runs, ends[0, feature], number << NODE_SHIFT | at)
        for step in range(count):
            write(packed, at + step, read(node.packed, source + step))
        ends[0, feature] += 1
        ends[1, feature] += count
        source += int(count)
