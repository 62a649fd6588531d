"""Sums over rows from which the multi-label measures are made.

Row `i` of a block of predictions or scores belongs to row `rows[i]` of the truth, so a fold
needs no copy of its labels. No row is sorted: every ranking measure follows from how many
labels beat or tie each positive one, which is a few vector comparisons a positive.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

# These are places among the sums. From `AT_K` on, each cut-off has `SUMS_PER_CUTOFF` of them.
EXACT, PRECISION, RECALL, F1, ACCURACY, SPECIFICITY = range(6)
COVERAGE, RANKING_LOSS, AVERAGE_PRECISION, IS_ERROR, ERROR_SET_SIZE, LOG_LOSS, AT_K = range(6, 13)
HITS, GAIN, WEIGHTED_HITS, BEST_WEIGHTED_HITS, SUMS_PER_CUTOFF = range(5)

_POSITIVE, _UNKNOWN = 1, 2
_LEAST_PROBABILITY = 1e-8  # As in MULAN, it keeps the loss of a confident mistake finite.


class AtK(NamedTuple):
    """What the top-k measures need."""

    cutoffs: Array
    gains: Array  # It is the discounted gain of 0, 1, 2, ... hits, up to the deepest place.
    weights: Array  # They are the labels' inverse propensities.


@inline
def _mark(offsets: Array, labels: Array, row: int, state: Array, value: int) -> int:
    start, stop = read(offsets, row), read(offsets, row + 1)
    for position in range(start, stop):
        write(state, read(labels, position), value)
    return int(stop - start)


@kernel
def count_labels(truth: LabelSets, rows: Array, positives: Array, unknowns: Array) -> int:
    """Add each label's positives and unknowns, and return the rows with a known label."""
    informative = 0
    for row in rows:
        for position in range(truth.positive_offsets[row], truth.positive_offsets[row + 1]):
            positives[read(truth.positive_labels, position)] += 1
        start, stop = truth.unknown_offsets[row], truth.unknown_offsets[row + 1]
        for position in range(start, stop):
            unknowns[read(truth.unknown_labels, position)] += 1
        informative += stop - start < truth.n_labels
    return informative


@kernel
def add_agreement(
    truth: LabelSets,
    rows: Array,
    predicted: LabelSets,
    first: int,
    state: Array,
    by_label: Array,
    sums: Array,
) -> None:
    """Compare `rows` of the truth with the predicted rows from `first` on.

    `state` has a zero for each label, and is left so. `by_label` (labels x 3) counts the
    predicted labels that are false, true and unknown.
    """
    for i in range(len(rows)):
        row = read(rows, i)
        n_true = _mark(truth.positive_offsets, truth.positive_labels, row, state, _POSITIVE)
        n_unknown = _mark(truth.unknown_offsets, truth.unknown_labels, row, state, _UNKNOWN)
        hits = n_predicted = 0
        offsets = predicted.positive_offsets
        for position in range(read(offsets, first + i), read(offsets, first + i + 1)):
            label = read(predicted.positive_labels, position)
            kind = read(state, label)
            write(by_label, 3 * label + kind, read(by_label, 3 * label + kind) + 1)
            hits += kind == _POSITIVE
            n_predicted += kind != _UNKNOWN
        _mark(truth.positive_offsets, truth.positive_labels, row, state, 0)
        _mark(truth.unknown_offsets, truth.unknown_labels, row, state, 0)
        sums[EXACT] += (hits == n_true) & (hits == n_predicted) & (n_unknown < truth.n_labels)
        sums[PRECISION] += hits / max(n_predicted, 1)
        sums[RECALL] += hits / max(n_true, 1)
        sums[F1] += 2 * hits / max(n_predicted + n_true, 1)
        sums[ACCURACY] += hits / max(n_predicted + n_true - hits, 1)
        n_false = truth.n_labels - n_unknown - n_true
        sums[SPECIFICITY] += (n_false - n_predicted + hits) / max(n_false, 1)


@inline
def _count_above(values: Array, start: int, count: int, score: float) -> tuple[int, int]:
    """How many of `count` values are above `score`, and how many are at least `score`."""
    zero = simd.full(0, np.int32)
    above = at_least = zero
    whole = count - count % LANES
    for offset in range(0, whole, LANES):
        chunk = simd.load(values, start + offset)
        above = simd.where(chunk > score, above + 1, above)
        at_least = simd.where(chunk >= score, at_least + 1, at_least)
    chunk = simd.load_first(values, start + whole, count - whole)
    inside = simd.to_mask((1 << (count - whole)) - 1)
    above = simd.where((chunk > score) & inside, above + 1, above)
    at_least = simd.where((chunk >= score) & inside, at_least + 1, at_least)
    return simd.sum(above), simd.sum(at_least)


@inline
def _gather(lists: Any, row: int, scores: Array, base: int, out: Array, at: int) -> int:
    offsets, labels = lists
    start, stop = read(offsets, row), read(offsets, row + 1)
    for position in range(start, stop):
        write(out, at + position - start, read(scores, base + read(labels, position)))
    return int(stop - start)


@inline
def _add_hit(at_k: AtK, label: int, above: int, rank: int, n_true: int, sums: Array) -> None:
    """A true label that ties for the places from `above` + 1 to `rank`."""
    chance = 1 / (rank - above)  # It takes each of them with this probability.
    gains = at_k.gains
    for j in range(len(at_k.cutoffs)):
        k, at = read(at_k.cutoffs, j), AT_K + SUMS_PER_CUTOFF * j
        low, high = min(above, k), min(rank, k)
        gain = (read(gains, high) - read(gains, low)) / read(gains, min(n_true, k))
        sums[at + HITS] += (high - low) * chance
        sums[at + GAIN] += gain * chance
        sums[at + WEIGHTED_HITS] += (high - low) * chance * read(at_k.weights, label)


@kernel
def add_rankings(
    truth: LabelSets, rows: Array, scores: Array, at_k: AtK, picked: Array, sums: Array
) -> None:
    """Add the ranking measures of a block of scores that holds no NaN.

    `picked` has room for a row of scores.
    """
    n_labels = truth.n_labels
    positives, unknowns = truth[:2], truth[2:4]
    for i in range(len(rows)):
        row, base = read(rows, i), i * n_labels
        n_true = _gather(positives, row, scores, base, picked, 0)
        n_unknown = _gather(unknowns, row, scores, base, picked, n_true)
        if n_true == 0:
            sums[AVERAGE_PRECISION] += n_unknown < n_labels
            continue
        worst_rank, misordered, precision = 0, 0, 0.0
        for positive in range(n_true):
            score = read(picked, positive)
            above, rank = _count_above(scores, base, n_labels, score)
            if n_unknown:
                unknown_above, unknown_at_least = _count_above(picked, n_true, n_unknown, score)
                above, rank = above - unknown_above, rank - unknown_at_least
            true_at_least = _count_above(picked, 0, n_true, score)[1]
            worst_rank = max(worst_rank, rank)
            misordered += rank - true_at_least
            precision += true_at_least / rank
            label = read(truth.positive_labels, read(truth.positive_offsets, row) + positive)
            _add_hit(at_k, label, above, rank, n_true, sums)
        sums[IS_ERROR] += misordered > 0
        sums[ERROR_SET_SIZE] += misordered
        sums[COVERAGE] += worst_rank
        sums[RANKING_LOSS] += misordered / max(n_true * (n_labels - n_unknown - n_true), 1)
        sums[AVERAGE_PRECISION] += precision / n_true


@kernel
def add_top_labels(
    truth: LabelSets, rows: Array, top_labels: Array, at_k: AtK, state: Array, sums: Array
) -> None:
    """Add the top-k measures of each row's list of distinct labels, best first.

    `state` is as in `add_agreement`.
    """
    depth = top_labels.shape[1]
    for i in range(len(rows)):
        row = read(rows, i)
        n_true = _mark(truth.positive_offsets, truth.positive_labels, row, state, _POSITIVE)
        _mark(truth.unknown_offsets, truth.unknown_labels, row, state, _UNKNOWN)
        above = 0
        for place in range(depth):
            label = read(top_labels, i * depth + place)
            if read(state, label) == _POSITIVE:
                _add_hit(at_k, label, above, above + 1, n_true, sums)
            above += read(state, label) != _UNKNOWN
        _mark(truth.positive_offsets, truth.positive_labels, row, state, 0)
        _mark(truth.unknown_offsets, truth.unknown_labels, row, state, 0)


def listed_entries(offsets: Array, labels: Array, rows: Array) -> tuple[Array, Array]:
    """Each label that is listed for one of `rows`: that row's place among them, and the label."""
    counts = offsets[rows + 1] - offsets[rows]
    places = np.arange(len(rows)).repeat(counts)
    return places, labels[(offsets[rows + 1] - counts.cumsum())[places] + np.arange(len(places))]


def log_loss(truth: LabelSets, rows: Array, probabilities: Array) -> float:
    """Minus the log-probability of each known entry, summed."""
    present = listed_entries(truth.positive_offsets, truth.positive_labels, rows)
    right = np.subtract(1, probabilities, dtype=np.float64)
    right[present] = probabilities[present]
    right.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY, out=right)
    right[listed_entries(truth.unknown_offsets, truth.unknown_labels, rows)] = 1
    return -float(np.log(right, out=right).sum())
