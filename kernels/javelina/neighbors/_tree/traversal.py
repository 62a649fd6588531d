"""Searching a k-d tree: depth first, the nearer child first, and a vector of points at a time.

The metric's `TreeBound` rules out boxes and points. What is left is measured exactly on the
original rows, as a scan would, so the tree changes no bit of a result.

For the k nearest, a first walk goes by the bound's sums alone and makes a `Shortlist`. Its rows are
measured at the end, and if their distances prove that the walk reached far enough, they are the
answer. Otherwise, and for a fixed radius, a walk measures and pushes each row as it meets it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from javelina._data.costs import LONGEST_CALL
from javelina._data.rows import Array
from javelina.neighbors import _costs
from javelina.neighbors._collectors import Collector, push, radius
from javelina.neighbors._metrics import METRICS
from javelina.neighbors._metrics.definition import ExactDistance, TreeBound, Vector
from javelina.neighbors._metrics.dtypes import Dense
from javelina.neighbors._metrics.exact import dense_distance
from javelina.neighbors._selection import Selection, is_excluded
from javelina.neighbors._tree.build import CHILD, COLUMN, COPIES, FIELDS, LEAF, START, STOP, Tree
from javelina.neighbors._tree.shortlist import (
    Shortlist,
    clear,
    gather_candidates,
    insert,
    position_of,
    reach,
)
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.memory import CACHE_LINE
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, prefetch, read, write

_LINE = 8  # A cache line holds this many float64 or int64 values.
_LOCATED = 64  # So many queries descend in step, so that their loads overlap.


class Scratch(NamedTuple):
    """One thread's buffers."""

    waiting: Array  # These farther children are still to be visited.
    waiting_sums: Array  # Their boxes have these sums.
    shortlist: Shortlist  # It is unused if its k is zero.
    progress: Array  # A call writes the next place in `order`, and the cost.
    costs: _costs.TreeCosts


class Panel(NamedTuple):
    queries: Array  # (n_queries, n_features) float64
    points: Array  # They are the queries in the tree's coordinates.
    order: Array  # Queries of one leaf follow each other, and find its surroundings in the cache.
    selection: Selection
    most: int  # A query can keep this many rows.
    p: float  # This is the metric's exponent.
    scratch: Scratch


@kernel
def sort_by_leaf(tree: Tree, points: Array, bins: Array, ends: Array, order: Array) -> None:
    """A counting sort of the points by where their leaves start. `bins` and `ends` are zeros."""
    width = points.shape[1]
    for first in range(0, len(points), _LOCATED):
        has_moved = True
        while has_moved:
            has_moved = False
            for query in range(first, min(first + _LOCATED, len(points))):
                node = read(bins, query)
                child = max(read(tree.nodes, node * FIELDS + CHILD), LEAF)
                column = read(tree.nodes, node * FIELDS + COLUMN)
                high = read(tree.boxes, (2 * child + 1) * width + column)
                below = child + (read(points, query * width + column) > high)
                write(bins, query, node + (child > LEAF) * (below - node))
                has_moved |= child > LEAF
    for query in range(len(points)):
        bins[query] = int(tree.nodes[bins[query], START] / len(tree.rows) * (len(ends) - 2))
        ends[bins[query] + 1] += 1
    for each in range(1, len(ends)):
        ends[each] += ends[each - 1]
    for query in range(len(points)):
        order[ends[bins[query]]] = query
        ends[bins[query]] += 1


@inline
def _prefetch_answer(pairs: Any, query: int) -> None:
    """Queries come in the leaves' order, so their heaps lie far apart."""
    k = pairs.limits.rows.shape[1]
    for offset in range(query * k, query * k + min(k, 4 * LANES) + _LINE - 1, _LINE):
        prefetch(pairs.limits.distances, offset)
        prefetch(pairs.limits.rows, offset)


@inline
def _gap(boxes: Array, low: int, width: int, value: float) -> Vector:
    """From a value to a box's interval in one column."""
    below = simd.load(boxes, low, 1) - value
    above = value - simd.load(boxes, low + width, 1)
    return simd.maximum(simd.maximum(below, above), 0.0)


@inline
def _admitted_lanes(selection: Selection, rows: Array, first: int, lanes: int) -> int:
    unchecked = lanes
    while unchecked:
        lane = lowest_bit(unchecked)
        unchecked &= unchecked - 1
        lanes ^= int(is_excluded(selection, read(rows, first + lane))) << lane
    return lanes


def _sums(bound: TreeBound) -> tuple[Callable[..., Any], Callable[..., Vector]]:
    accumulate = bound.accumulate

    @inline
    def box_sums(boxes: Array, child: int, points: Array, query: int, p: float) -> tuple[Any, Any]:
        """For a child and its sibling."""
        width = points.shape[1]
        left = right = simd.full(0, np.float64, 1)
        for column in range(width):
            value = read(points, query * width + column)
            low = 2 * child * width + column
            left = accumulate(left, _gap(boxes, low, width, value), p)
            right = accumulate(right, _gap(boxes, low + 2 * width, width, value), p)
        return simd.lane(left, 0), simd.lane(right, 0)

    @inline
    def point_sums(columns: Array, first: int, points: Array, query: int, p: float) -> Vector:
        width = points.shape[1]
        sums = simd.full(0, np.float64)
        for column in range(width):
            values = simd.load(columns, column * columns.shape[1] + first)
            sums = accumulate(sums, values - read(points, query * width + column), p)
        return sums

    return box_sums, point_sums


def _walk(exact: ExactDistance, bound: TreeBound) -> Callable[..., tuple[int, int]]:
    threshold_at = bound.threshold
    box_sums, point_sums = _sums(bound)
    distance = dense_distance(exact)

    @inline
    def walk(
        X: Dense, tree: Tree, panel: Panel, query: int, collector: Collector, shortlists: bool
    ) -> tuple[int, int]:
        """Fill the shortlist, or else the collector. Returns the cost and the keys logged."""
        columns, rows, nodes, boxes = tree
        queries, points, _, selection, most, p, scratch = panel
        waiting, waiting_sums, shortlist, _, costs = scratch
        zero = threshold_at(0.0, X.shape[1], p)
        threshold = np.inf if shortlists else threshold_at(radius(collector, query), X.shape[1], p)
        cost = node = n_waiting = n_logged = 0
        while True:
            child = read(nodes, node * FIELDS + CHILD)
            if child > LEAF:
                cost += costs.node
                left, right = box_sums(boxes, child, points, query, p)
                node = child + (right < left)
                write(waiting, n_waiting, child + 1 - (right < left))
                write(waiting_sums, n_waiting, max(left, right))
                n_waiting += max(left, right) <= threshold
                if min(left, right) <= threshold:
                    continue
            else:
                start = read(nodes, node * FIELDS + START)
                stop = read(nodes, node * FIELDS + STOP)
                if child == COPIES:  # A later row loses their tie.
                    stop = min(stop, start + most + selection.n_excluded)
                for first in range(start, stop, LANES):
                    cost += costs.vector
                    sums = point_sums(columns, first, points, query, p)
                    lanes = ((1 << min(stop - first, LANES)) - 1) & ~simd.to_bits(sums > threshold)
                    if selection.n_excluded:
                        lanes = _admitted_lanes(selection, rows, first, lanes)
                    if lanes and shortlists:
                        prefetch(rows, first)
                        prefetch(rows, first + _LINE)
                        n_logged = insert(shortlist, n_logged, sums, first, lanes)
                        threshold = reach(shortlist, zero)
                    elif lanes:
                        while lanes:
                            row = read(rows, first + lowest_bit(lanes))
                            lanes &= lanes - 1
                            push(collector, query, distance(X, row, queries, query, p), row)
                            cost += costs.exact
                        threshold = threshold_at(radius(collector, query), X.shape[1], p)
            while n_waiting > 0 and read(waiting_sums, n_waiting - 1) > threshold:
                n_waiting -= 1
            if n_waiting == 0:
                return cost, n_logged
            n_waiting -= 1
            node = read(waiting, n_waiting)

    return walk


@kernel_factory
def search_kernel(metric: str) -> Callable[..., None]:
    exact = cast(ExactDistance, METRICS[metric].exact)
    bound = cast(TreeBound, METRICS[metric].tree)
    threshold_at = bound.threshold
    distance = dense_distance(exact)
    walk = _walk(exact, bound)

    @inline
    def measure_shortlist(X: Dense, rows: Array, panel: Panel, query: int, n_logged: int) -> int:
        """The number of candidates, or zero unless they surely include the k nearest."""
        shortlist, p = panel.scratch.shortlist, panel.p
        limit = reach(shortlist, threshold_at(0.0, X.shape[1], p))
        count = gather_candidates(shortlist, n_logged, limit)
        for candidate in range(count):
            first = read(rows, position_of(shortlist, candidate)) * X.raw.shape[1]
            prefetch(X.raw, first)
            prefetch(X.raw, first + CACHE_LINE)
        farthest = 0.0  # Taken over the last k, it is at least the k-th distance.
        for candidate in range(count):
            row = read(rows, position_of(shortlist, candidate))
            measured = distance(X, row, panel.queries, query, p)
            write(shortlist.distances, candidate, measured)
            farthest = max(farthest, measured) if candidate >= count - shortlist.k else 0.0
        return count if threshold_at(farthest, X.shape[1], p) <= limit else 0

    @kernel
    def search_tree(X: Dense, tree: Tree, panel: Panel, first: int, collector: Collector) -> None:
        """Serve `panel.order` from `first` on for a while. Writes where to go on, and the cost."""
        _, _, shortlist, progress, costs = panel.scratch
        total = 0
        shortlists = shortlist.k > 0
        while first < len(panel.order) and (
            total < LONGEST_CALL or shortlists != (shortlist.k > 0)
        ):
            query = read(panel.order, first)
            following = read(panel.order, min(first + 1, len(panel.order) - 1))
            prefetch(panel.points, following * panel.points.shape[1])
            prefetch(panel.queries, query * X.shape[1] + _LINE)
            _prefetch_answer(collector, query)
            clear(shortlist)
            cost, n_logged = walk(X, tree, panel, query, collector, shortlists)
            total += cost
            if shortlists:
                count = measure_shortlist(X, tree.rows, panel, query, n_logged)
                if count == 0:
                    shortlists = False
                    continue
                total += count * costs.exact
                for candidate in range(count):  # A fixed order makes the heap predictable.
                    row = read(tree.rows, position_of(shortlist, candidate))
                    push(collector, query, read(shortlist.distances, candidate), row)
            for row in range(len(tree.rows), X.shape[0]):  # These came after the tree was built.
                if not is_excluded(panel.selection, row):
                    push(collector, query, distance(X, row, panel.queries, query, panel.p), row)
                total += costs.exact
            shortlists = shortlist.k > 0
            first += 1
        progress[0] = first
        progress[1] = total

    return search_tree
