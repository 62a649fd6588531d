"""What is done with a block of rows × labels scores: keep each row's best, or count it in bins."""

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Rows, entry, read_only, span
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, read, write

_MOST_BY_INSERTION = 64


@kernel
def top_labels_kernel(scores: Array, labels: Array, best: Array) -> None:
    """Write each row's `k` highest scores into `best` and their columns into `labels`.

    `scores` is (rows, labels) without NaN; `labels` (integers) and `best` (as `scores`) are
    (rows, k) with 1 <= k <= labels; all are C-contiguous. The best comes first, and ties go to
    the lower column. The cost grows with the square of `k`. Nothing is checked.
    """
    width, k = scores.shape[1], labels.shape[1]
    for row in range(scores.shape[0]):
        origin, last, kept = row * k, row * k + k - 1, 0
        for first in range(0, width, LANES):
            bits = (1 << min(LANES, width - first)) - 1
            if kept == k:  # Most vectors hold nothing that beats the k-th best.
                chunk = simd.load_first(scores, row * width + first, width - first)
                bits &= simd.to_bits(chunk > read(best, last))
            while bits:
                label = first + lowest_bit(bits)
                bits &= bits - 1
                score = read(scores, row * width + label)
                if kept == k and score <= read(best, last):
                    continue
                kept = min(kept + 1, k)
                at = origin + kept - 1
                while at > origin and read(best, at - 1) < score:
                    write(best, at, read(best, at - 1))
                    write(labels, at, read(labels, at - 1))
                    at -= 1
                write(best, at, score)
                write(labels, at, label)


def keep_top_labels(scores: Array, k: int) -> tuple[Array, Array]:
    """The columns and the values of each row's `k` highest scores, best first."""
    if k > _MOST_BY_INSERTION:
        labels = np.argsort(-scores, axis=1, kind="stable")[:, :k].astype(np.int64)
        return labels, np.take_along_axis(scores, labels, axis=1)
    labels, best = np.empty((len(scores), k), np.int64), np.empty((len(scores), k), scores.dtype)
    top_labels_kernel(read_only(np.ascontiguousarray(scores)), labels, best)
    return labels, best


@kernel
def bin_known_scores(
    scores: Rows,
    rows: Array,
    weights: Array,
    labels: LabelSets,
    offsets: Array,
    edges: Array,
    mass: Array,
    highest: Array,
) -> None:
    """Add the weight of each known label's score to its bin, and track each bin's highest score.

    `scores` and `weights` belong to `rows`. Group `j` has the ascending edges
    `edges[offsets[j]:offsets[j + 1]]` and one bin more, from `offsets[j] + j` on. A score equal
    to an edge lies above it. There is a group a label, or one for all.
    """
    is_pooled = len(offsets) == 2
    for index in range(len(rows)):
        unknown = read(labels.unknown_offsets, read(rows, index))
        unknown_stop = read(labels.unknown_offsets, read(rows, index) + 1)
        start, stop = span(scores, index)
        for position in range(start, stop):
            label, score = entry(scores, start, position)
            while unknown < unknown_stop and read(labels.unknown_labels, unknown) < label:
                unknown += 1
            if unknown < unknown_stop and read(labels.unknown_labels, unknown) == label:
                continue
            group = 0 if is_pooled else label
            low, high = read(offsets, group), read(offsets, group + 1)
            low += np.searchsorted(edges[low:high], score, "right")
            write(mass, low + group, read(mass, low + group) + read(weights, index))
            write(highest, low + group, max(read(highest, low + group), score))
