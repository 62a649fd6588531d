"""The kernels of ML-kNN, which count the neighbours of a row that carry each label."""

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd.machine import read, write


@inline
def _tally(offsets: Array, labels: Array, neighbors: Array, votes: Array) -> None:
    for neighbor in neighbors:
        for at in range(read(offsets, neighbor), read(offsets, neighbor + 1)):
            write(votes, read(labels, at), read(votes, read(labels, at)) + 1)


@kernel
def add_votes(offsets: Array, labels: Array, neighbors: Array, votes: Array) -> None:
    for row in range(len(votes)):
        _tally(offsets, labels, neighbors[row], votes[row])


@kernel
def count_votes(sets: LabelSets, rows: Array, neighbors: Array, votes: Array, out: Array) -> None:
    """Count in `out` (2, labels, k + 1) the rows without and with each label, by their votes.

    `votes` has a zero for each label. The count of rows with neither label nor vote is not kept.
    """
    offsets, labels = sets.positive_offsets, sets.positive_labels
    for row in rows:
        _tally(offsets, labels, neighbors[row], votes)
        for label in labels[offsets[row] : offsets[row + 1]]:
            out[1, label, votes[label]] += 1
            votes[label] = 0
        for at in range(sets.unknown_offsets[row], sets.unknown_offsets[row + 1]):
            votes[sets.unknown_labels[at]] = 0
        for neighbor in neighbors[row]:
            for label in labels[offsets[neighbor] : offsets[neighbor + 1]]:
                out[0, label, votes[label]] += 1
                votes[label] = 0
