"""Building a k-d tree (Friedman, Bentley and Finkel, "An algorithm for finding best matches in
logarithmic expected time") in flat arrays.

A node is a range of positions and the tight box around their points. It is cut across its widest
column at the box's middle, moved to between the quartiles of a sample: cells stay compact, and
the depth logarithmic on skewed or sorted points. Equal values are never parted, so all copies of a
point end in one leaf, and the partition is stable, so their row numbers ascend.
"""

import math
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import round_up
from javelina.runtime.parallel.team import INLINE_WORK, Team, stop_if_cancelled
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

START, STOP, CHILD, COLUMN, DEPTH = range(5)  # A node's children are CHILD and CHILD + 1.
FIELDS = 5
LEAF = 0  # It can stand for a CHILD, since the root is nobody's child.
COPIES = -1  # As a CHILD, it marks a leaf whose rows are all the same.

_SAMPLE = 7  # Its second and sixth values stand for the quartiles.
_SUBTREE_VALUES = 1 << 17  # One task finishes a node of this many values, which fit in L2.
_CALL_VALUES = 1 << 23  # Moving this many takes about 10 ms, between checks for Ctrl-C.


class Tree(NamedTuple):
    columns: Array  # It holds the points in the leaves' order, as (width, n_points + padding).
    rows: Array  # Each position holds this row.
    nodes: Array  # (n_nodes, FIELDS) int64
    boxes: Array  # Each node has a low and a high corner, as (n_nodes, 2, width).


class _Buffers(NamedTuple):
    """Indexed by position, so that threads on different nodes share them."""

    goes_right: Array
    values: Array
    rows: Array  # It shares the memory of `values`.


@inline
def _fit_box(tree: Tree, node: int, column: int) -> None:
    first = column * tree.columns.shape[1]
    start, stop = first + tree.nodes[node, START], first + tree.nodes[node, STOP]
    low = high = simd.full(read(tree.columns, start), np.float64)
    while start + LANES <= stop:
        values = simd.load(tree.columns, start)
        low = simd.minimum(low, values)
        high = simd.maximum(high, values)
        start += LANES
    is_inside = simd.to_mask((1 << (stop - start)) - 1)
    values = simd.where(is_inside, simd.load_first(tree.columns, start, stop - start), low)
    tree.boxes[node, 0, column] = simd.min(simd.minimum(low, values))
    tree.boxes[node, 1, column] = simd.max(simd.maximum(high, values))


@inline
def _widest_column(tree: Tree, node: int) -> int:
    """-1 if all the node's points are one."""
    widest = -1
    largest = 0.0
    for column in range(len(tree.columns)):
        extent = tree.boxes[node, 1, column] - tree.boxes[node, 0, column]
        if extent > largest:
            widest = column
            largest = extent
    return widest


@inline
def _threshold(tree: Tree, node: int, column: int) -> float:
    """A value from the box's low side up to, but not including, its high side."""
    start = tree.nodes[node, START]
    size = tree.nodes[node, STOP] - start
    first = column * tree.columns.shape[1] + start
    least = second_least = math.inf
    most = second_most = -math.inf
    state = start + 1
    for _ in range(_SAMPLE):  # The positions are scrambled, so that no period misleads it.
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
        value = read(tree.columns, first + int(state * 2.0**-32 * size))
        second_least = min(second_least, max(least, value))
        least = min(least, value)
        second_most = max(second_most, min(most, value))
        most = max(most, value)
    low, high = tree.boxes[node, 0, column], tree.boxes[node, 1, column]
    middle = min(max(low / 2 + high / 2, second_least), second_most)
    threshold: float = min(middle, np.nextafter(high, low))
    return threshold


@inline
def _partition(
    values: Array, first: int, goes_right: Array, spare: Array, start: int, stop: int
) -> None:
    """Stably and without a branch: each value is written to both sides, and one side advances."""
    left = first + start
    right = start
    for position in range(start, stop):
        value = read(values, first + position)
        write(values, left, value)
        write(spare, right, value)
        side = read(goes_right, position)
        right += side
        left += 1 - side
    for moved in range(right - start):
        write(values, left + moved, read(spare, start + moved))


@inline
def _split(tree: Tree, buffers: _Buffers, node: int, column: int, child: int) -> None:
    nodes, stride = tree.nodes, tree.columns.shape[1]
    start, stop = nodes[node, START], nodes[node, STOP]
    threshold = _threshold(tree, node, column)
    middle = stop
    for position in range(start, stop):
        is_right = read(tree.columns, column * stride + position) > threshold
        write(buffers.goes_right, position, is_right)
        middle -= is_right
    nodes[node, CHILD] = child
    nodes[node, COLUMN] = column
    nodes[child, START] = start
    nodes[child, STOP] = nodes[child + 1, START] = middle
    nodes[child + 1, STOP] = stop
    nodes[child, DEPTH] = nodes[child + 1, DEPTH] = nodes[node, DEPTH] + 1
    _partition(tree.rows, 0, buffers.goes_right, buffers.rows, start, stop)
    for each in range(len(tree.columns)):
        _partition(tree.columns, each * stride, buffers.goes_right, buffers.values, start, stop)
        for side in range(2):
            _fit_box(tree, child + side, each)


@kernel
def _grow(
    tree: Tree, buffers: _Buffers, node: int, n_nodes: int, leaf_size: int
) -> tuple[int, int]:
    """Split nodes from `node` on, until room or time is up. Returns both counts anew."""
    moved = 0
    while node < n_nodes and n_nodes + 2 <= len(tree.nodes) and moved < _CALL_VALUES:
        size = tree.nodes[node, STOP] - tree.nodes[node, START]
        column = _widest_column(tree, node) if size > leaf_size else -1
        if column >= 0:
            _split(tree, buffers, node, column, n_nodes)
            n_nodes += 2
            moved += size * len(tree.columns)
        node += 1
    return node, n_nodes


def _with_room(tree: Tree, kept: slice, capacity: int) -> Tree:
    nodes = np.zeros((capacity, FIELDS), np.int64)
    boxes = np.zeros((capacity, *tree.boxes.shape[1:]))
    nodes[: kept.stop - kept.start] = tree.nodes[kept]
    boxes[: kept.stop - kept.start] = tree.boxes[kept]
    return tree._replace(nodes=nodes, boxes=boxes)


def _subtree(tree: Tree, buffers: _Buffers, root: int, leaf_size: int, *, whole: bool) -> Tree:
    """The nodes from `root` down, numbered from it: all of them, or only its children."""
    size = tree.nodes[root, STOP] - tree.nodes[root, START]
    part = _with_room(tree, slice(root, root + 1), 3 + (4 * size // leaf_size if whole else 0))
    node, n_nodes = _grow(part, buffers, 0, 1, leaf_size)
    while whole and node < n_nodes:
        stop_if_cancelled()
        if n_nodes + 2 > len(part.nodes):
            part = _with_room(part, slice(0, n_nodes), 2 * n_nodes + 2)
        node, n_nodes = _grow(part, buffers, node, n_nodes, leaf_size)
    return part._replace(nodes=part.nodes[:n_nodes], boxes=part.boxes[:n_nodes])


def _grafted(tree: Tree, roots: Array, parts: list[Tree]) -> Tree:
    n_nodes = len(tree.nodes)
    for root, part in zip(roots, parts, strict=True):
        children = part.nodes[:, CHILD]
        children[children != LEAF] += n_nodes - 1
        tree.nodes[root] = part.nodes[0]
        n_nodes += len(part.nodes) - 1
    return tree._replace(
        nodes=np.concatenate([tree.nodes, *(part.nodes[1:] for part in parts)]),
        boxes=np.concatenate([tree.boxes, *(part.boxes[1:] for part in parts)]),
    )


def empty_columns(n_points: int, width: int) -> Array:
    """Room for the points. A leaf's last vector may read into the padding."""
    # A stride that is a power of two would put all columns in one set of the cache.
    columns = np.empty((width, round_up(n_points, LANES) + LANES + LANES // 2))
    columns[:, n_points:] = 0
    return columns


def build_tree(columns: Array, n_points: int, leaf_size: int, team: Team) -> Tree:
    """Reorders `columns`, from `empty_columns`. A leaf of over `leaf_size` points repeats one."""
    width = len(columns)
    root = np.zeros((1, FIELDS), np.int64)
    root[0, STOP] = n_points
    rows = np.empty(n_points, np.int64)

    def number_and_bound(start: int, stop: int) -> tuple[Array, Array]:
        rows[start:stop] = np.arange(start, stop)
        return columns[:, start:stop].min(axis=1), columns[:, start:stop].max(axis=1)

    corners = np.concatenate(team.map_rows(number_and_bound, n_points, n_points * (width + 2)))
    tree = Tree(columns, rows, root, np.array([[corners.min(axis=0), corners.max(axis=0)]]))
    spare = np.empty(n_points)
    buffers = _Buffers(np.empty(n_points, np.uint8), spare, spare.view(np.int64))
    workers = None if n_points * width * math.log2(n_points + 1) > INLINE_WORK else 1

    def extended(tree: Tree, roots: Array, *, whole: bool) -> Tree:
        def task(root: int) -> Tree:
            return _subtree(tree, buffers, root, leaf_size, whole=whole)

        return _grafted(tree, roots, team.map(task, roots.tolist(), workers=workers))

    n_seen = 0
    while True:
        sizes = tree.nodes[:, STOP] - tree.nodes[:, START]
        large = np.flatnonzero(sizes[n_seen:] * width > _SUBTREE_VALUES) + n_seen
        if not large.size:
            ends = np.flatnonzero(tree.nodes[:, CHILD] == LEAF)
            return extended(tree, ends[np.argsort(-sizes[ends])], whole=True)
        n_seen = len(tree.nodes)
        tree = extended(tree, large, whole=False)
