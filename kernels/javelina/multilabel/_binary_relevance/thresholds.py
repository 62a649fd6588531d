"""Thresholds: given ones, and the cut-offs of highest F1 in cross-validation.

Macro-F1 is a mean over labels, so each gets its own cut-off. Micro-F1 pools them, and gets one.

The best cut-off lies just below some positive's score. So one pass over the held-out rows keeps
the positives' scores, and a second counts all scores between them. No rows × labels array is held.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.costs import as_work
from javelina._data.label_sets import LabelSets, label_sets
from javelina._data.rows import Array, read_only
from javelina.bayes._group_sums import merge_in_waves
from javelina.multilabel import _costs
from javelina.multilabel._label_scores import bin_known_scores
from javelina.multilabel._model_selection.folds import IterativeStratifiedKFold
from javelina.multilabel._one_sided import NEVER
from javelina.multilabel._targets import positive_pattern
from javelina.runtime.parallel.team import Team, shard_ranges, stop_if_cancelled

N_FOLDS = 3
# A label that cannot reach this would be given to nearly every row. The rule is SCutFBR of Yang,
# "A Study on Thresholding Strategies for Text Categorization".
LEAST_F1 = 0.1
_MOST_SHARDS = 8  # each has its own bins, one for every positive

RowScorer = Callable[[Array], Array]  # from row numbers to their scores


class HeldOut(NamedTuple):
    folds: list[tuple[Array, RowScorer]]  # each one's test rows, and their scorer
    labels: LabelSets
    weights: Array
    block_rows: int
    team: Team

    def blocks(self) -> list[tuple[Array, RowScorer]]:
        step = self.block_rows
        return [
            (test[start : start + step], score)
            for test, score in self.folds
            for start in range(0, len(test), step)
        ]


def best_cutoff(
    scores: Array, below: Array, hits: Array, predicted: Array, n_positives: float
) -> tuple[float, float]:
    """The cut-off of highest F1, and that F1. It lies midway between a score and the one `below`.

    `hits` and `predicted` are the weights of the positives, and of all, from each score upwards.
    """
    is_cut = (scores > below) & (scores > NEVER)  # nothing parts equal scores
    f1 = 2 * is_cut * hits / (predicted + n_positives)
    best = np.argmax(f1)
    midway = (scores[best] + below[best]) / 2 if below[best] > NEVER else scores[best] - 1
    return float(min(midway, np.nextafter(scores[best], -np.inf))), float(f1[best])


def tuning_folds(labels: LabelSets, rows: Array | None, seed: int) -> list[tuple[Array, Array]]:
    """Stratified training and test rows among `rows` (None for all)."""
    if rows is None:
        rows = np.arange(labels.n_rows)
    else:
        labels = label_sets(positive_pattern(labels)[rows])
    if len(rows) < N_FOLDS:
        raise ValueError(
            f"Tuning a threshold or calibrating needs {N_FOLDS} rows, but n_samples={len(rows)}."
        )
    folds = IterativeStratifiedKFold(N_FOLDS, random_state=seed).split(rows, labels)
    return [(rows[train], rows[test]) for train, test in folds]


def _positive_scores(held_out: HeldOut, n_groups: int) -> tuple[Array, Array, Array]:
    """The rows and scores of the positives, by group and then by score, and the groups' offsets."""
    positives = positive_pattern(held_out.labels)

    def found(task: tuple[Array, RowScorer]) -> tuple[Array, Array, Array]:
        block, score = task
        place, label = positives[block].nonzero()
        return block[place], label, score(block)[place, label].astype(np.float64)

    parts = held_out.team.map(found, held_out.blocks())
    row, label, value = map(np.concatenate, zip(*parts, strict=True))
    group = label % n_groups
    order = np.lexsort((value, group))
    return row[order], value[order], np.searchsorted(group[order], np.arange(n_groups + 1))


def _merge_bins(into: tuple[Array, Array], part: tuple[Array, Array]) -> None:
    np.add(into[0], part[0], out=into[0])
    np.maximum(into[1], part[1], out=into[1])


def best_cutoffs(rule: str, held_out: HeldOut) -> Array:
    """Midway between two scores; zero for a group with too few positives or too low an F1."""
    labels, weight, blocks = held_out.labels, held_out.weights, held_out.blocks()
    n_groups = {"micro_f1": 1, "macro_f1": labels.n_labels}[rule]
    row, edges, offsets = _positive_scores(held_out, n_groups)
    n_bins = len(edges) + n_groups

    def binned(first: int, last: int) -> tuple[Array, Array]:
        bins = np.zeros(n_bins), np.full(n_bins, -np.inf)
        for block, score in blocks[first:last]:
            stop_if_cancelled()
            scores = read_only(np.ascontiguousarray(score(block), np.float64))
            bin_known_scores(scores, block, weight[block], labels, offsets, edges, *bins)
        return bins

    work = as_work(_costs.BINNED_SCORE) * labels.n_rows * labels.n_labels
    ranges = shard_ranges(len(blocks), work, most=_MOST_SHARDS)
    mass, highest = merge_in_waves(held_out.team, binned, ranges, _merge_bins)
    cutoffs = np.zeros(n_groups)
    for group in np.flatnonzero(np.diff(offsets) >= N_FOLDS):
        own = slice(offsets[group], offsets[group + 1])
        true_positives = np.cumsum(weight[row[own]][::-1])[::-1]
        predicted = np.cumsum(mass[own.start + group + 1 : own.stop + group + 1][::-1])[::-1]
        below = highest[own.start + group : own.stop + group]
        cutoff, f1 = best_cutoff(edges[own], below, true_positives, predicted, true_positives[0])
        if f1 > 0 and (n_groups == 1 or f1 >= LEAST_F1):
            cutoffs[group] = cutoff
    return np.full(labels.n_labels, cutoffs)
