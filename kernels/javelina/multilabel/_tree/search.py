"""Beam search through label trees, and the form in which their weights are stored.

A node's model gives each child's probability, given the node. A label's score is the product along
its path, averaged over the trees; a tree whose beam misses the label counts as 0.

Weights are stored by feature, since a row has few features and every level reads the same ones.
A feature has a run of weights for each node that uses it. A weight is a float32 whose lowest bits
hold the child's place in the node, so that it takes four bytes and keeps 17 significant bits.
A run that lacks few children is filled up, since a full one is scored as vectors.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix, Rows, as_rows, entry, span, stored_entries
from javelina.multilabel._tree.shape import LARGEST_LEAF, smallest_leaf
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES, vector_math
from javelina.runtime.simd.machine import prefetch, read, write

CHILD_BITS = 7
NODE_SHIFT = 40
NO_LABEL = -1.0  # A spare place among a row's candidates has this score.

_CHILD = (1 << CHILD_BITS) - 1
_POSITION = (1 << NODE_SHIFT) - 1
_LARGEST_LOG_ODDS = 80.0  # A product of eight such probabilities is still a normal number.


class Forest(NamedTuple):
    """Nodes are numbered tree by tree, in the order of `shape.nodes`."""

    columns: Array  # These ascending int64 features have a weight.
    first_run: Array  # Each of those has an int64 offset, and the last is the end.
    runs: Array  # Each is node << NODE_SHIFT | first weight, by feature and node. One ends them.
    packed: Array  # The weights are uint32.
    first_child: Array  # Each node has an int64 offset, and the last is the end.
    children: Array  # They are int32 nodes, or for a leaf labels.
    intercepts: Array  # Each child has a float64 one.
    slope: float  # A child's log-odds are this multiple of its score.
    n_trees: int
    n_levels: int
    n_labels: int


class Scratch(NamedTuple):
    values: Array  # They belong to the row's features that have weights.
    runs: Array  # Each of those features has the start and the end of its runs.
    beam: Array  # It holds nodes.
    beam_scores: Array
    found: Array  # They are the children of the beam.
    found_scores: Array
    places: Array  # Each label has a guess at its place among the row's candidates.


@inline
def _lower_bound(keys: Array, low: int, count: int, key: int) -> int:
    """The first of `count` >= 1 ascending keys that is at least `key`, or else the last."""
    while count > 1:
        half = count >> 1
        low += half * (read(keys, low + half - 1) < key)
        count -= half
    return low


@inline
def _look_up(X: Rows, row: int, forest: Forest, scratch: Scratch) -> int:
    """Note the value and the runs of each feature that has weights. Returns their number."""
    n_used, count = 0, len(forest.columns)
    window = min(max(X.shape[1] - count, 0) + 1, count)  # Only absent columns shift a place.
    start, stop = span(X, row)
    for position in range(start, stop if count else start):
        column, value = entry(X, start, position)
        if count < X.shape[1] and value == 0:  # The branch pays only if it saves a search.
            continue
        low = min(max(column + 1 - window, 0), count - window)
        feature = _lower_bound(forest.columns, low, window, column)
        if read(forest.columns, feature) == column:
            write(scratch.values, n_used, value)
            write(scratch.runs, 2 * n_used, read(forest.first_run, feature))
            write(scratch.runs, 2 * n_used + 1, read(forest.first_run, feature + 1))
            prefetch(forest.runs, read(forest.first_run, feature))
            n_used += value != 0
    return n_used


@inline
def _score_children(forest: Forest, scratch: Scratch, n_used: int, place: int, at: int) -> int:
    """Append the children of the beam's node at `place` to the `at` found. Returns the new end."""
    node: Any = np.int64(read(scratch.beam, place))
    scores = scratch.found_scores
    first = read(forest.first_child, node)
    count = read(forest.first_child, node + 1) - first
    for child in range(0, count, LANES):  # The scratch has room for whole vectors.
        rest = count - child
        simd.store(scores, at + child, simd.load_first(forest.intercepts, first + child, rest))
        simd.store(scratch.found, at + child, simd.load_first(forest.children, first + child, rest))
    for index in range(n_used):
        low, high = read(scratch.runs, 2 * index), read(scratch.runs, 2 * index + 1)
        run = low + node  # A feature that every node uses needs no search.
        if high - low < len(forest.first_child) - 1:
            run = _lower_bound(forest.runs, low, high - low, node << NODE_SHIFT)
        if read(forest.runs, run) >> NODE_SHIFT != node:
            continue
        value = read(scratch.values, index)
        start, stop = read(forest.runs, run) & _POSITION, read(forest.runs, run + 1) & _POSITION
        if stop - start == count:  # Every child has a weight, so they are in the scores' order.
            for child in range(0, count, LANES):
                bits = simd.load_first(forest.packed, start + child, count - child)
                weights = simd.reinterpret(bits >> CHILD_BITS << CHILD_BITS, np.float32)
                total = simd.load(scores, at + child) + simd.cast(weights, scores) * value
                simd.store(scores, at + child, total)
            continue
        for position in range(start, stop):
            packed = np.int64(read(forest.packed, position))
            weight = np.uint32(packed & ~_CHILD).view(np.float32)
            target = at + (packed & _CHILD)
            write(scores, target, read(scores, target) + value * weight)
    for child in range(at, at + count, LANES):
        raw = simd.load(scores, child)
        log_odds = simd.maximum(raw * forest.slope, -_LARGEST_LOG_ODDS)
        odds_against = vector_math.exp(-simd.minimum(log_odds, _LARGEST_LOG_ODDS))
        product = read(scratch.beam_scores, place) / (odds_against + 1.0)
        simd.store(scores, child, simd.where(raw > -np.inf, product, 0.0))  # No row had it.
    return int(at + count)


@inline
def _narrow(scratch: Scratch, n_found: int) -> int:
    """Make the best of the nodes found the beam. Returns its size."""
    beam, scores, size = scratch.beam, scratch.beam_scores, 0
    has_room_for_all = n_found <= len(beam)
    for index in range(n_found):
        score = read(scratch.found_scores, index)
        if size == len(beam) and score <= read(scores, size - 1):
            continue
        size = min(size + 1, len(beam))
        at = size - 1
        while not has_room_for_all and at > 0 and read(scores, at - 1) < score:
            write(scores, at, read(scores, at - 1))
            write(beam, at, read(beam, at - 1))
            at -= 1
        write(scores, at, score)
        write(beam, at, read(scratch.found, index))
    return size


@inline
def _descend(forest: Forest, scratch: Scratch, n_used: int, tree: int) -> int:
    """Find the labels of the best leaves of one tree. Returns their number."""
    write(scratch.found, 0, tree * ((len(forest.first_child) - 1) // forest.n_trees))
    write(scratch.found_scores, 0, 1 / forest.n_trees)
    n_found = 1
    for _ in range(forest.n_levels):
        size = _narrow(scratch, n_found)
        n_found = 0
        for place in range(size):
            n_found = _score_children(forest, scratch, n_used, place, n_found)
    return n_found


@kernel
def beam_search(X: Rows, forest: Forest, scratch: Scratch, labels: Array, scores: Array) -> None:
    """Fill `labels` and `scores`, which are (rows, candidates)."""
    width = labels.shape[1]
    for row in range(labels.shape[0]):
        n_used = _look_up(X, row, forest, scratch)
        origin, count = row * width, 0
        for tree in range(forest.n_trees):
            for found in range(_descend(forest, scratch, n_used, tree)):
                label, score = read(scratch.found, found), read(scratch.found_scores, found)
                if forest.n_trees > 1:
                    place = read(scratch.places, label)
                    if place < count and read(labels, origin + place) == label:
                        write(scores, origin + place, read(scores, origin + place) + score)
                        continue
                    write(scratch.places, label, count)
                write(labels, origin + count, label)
                write(scores, origin + count, score)
                count += 1
        for spare in range(origin + count, origin + width):
            write(labels, spare, 0)
            write(scores, spare, NO_LABEL)


def candidate_count(forest: Forest, beam_size: int) -> int:
    """The most labels that a search can find for one row."""
    return min(forest.n_trees * beam_size * (smallest_leaf(forest.n_labels) + 1), forest.n_labels)


def candidates(X: Matrix, forest: Forest, beam_size: int) -> tuple[Array, Array]:
    """The labels that the beam finds for each row, in no order, and their scores."""
    shape = X.shape[0], candidate_count(forest, beam_size)
    longest = min(X.shape[1], stored_entries(X))
    beam_size = min(beam_size, len(forest.first_child))
    room = beam_size * LARGEST_LEAF + LANES
    scratch = Scratch(
        np.empty(longest),
        np.empty(2 * longest, np.int64),
        np.empty(beam_size, np.int32),
        np.empty(beam_size),
        np.empty(room, np.int32),
        np.empty(room),
        np.zeros(forest.n_labels if forest.n_trees > 1 else 0, np.int32),
    )
    labels, scores = np.empty(shape, np.int32), np.empty(shape)
    beam_search(as_rows(X), forest, scratch, labels, scores)
    return labels, scores
