"""Thresholds: given ones, and the cut-offs of highest F1 in cross-validation.

Macro-F1 is a mean over labels, so each gets its own cut-off. Micro-F1 pools them, and gets one.

The best cut-off lies just below some positive's score. So one pass over the held-out rows keeps
the positives' scores, and a second counts all scores between them. No rows × labels array is held.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from javelina._data.costs import as_work
from javelina._data.label_sets import LabelSets, label_sets
from javelina._data.rows import Array, as_rows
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
_LEAST_F1 = 0.1
_MOST_SHARDS = 8  # Each shard holds a bin for every positive.

# From row numbers to their scores. A sorted CSR array leaves out labels that are never predicted.
RowScorer = Callable[[Array], Any]


class HeldOut(NamedTuple):
    folds: list[tuple[Array, RowScorer]]  # Each has its test rows and their scorer.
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
        return block[place], label, score(block)[place, label] if len(place) else np.empty(0)

    parts = held_out.team.map(found, held_out.blocks())
    row, label, value = map(np.concatenate, zip(*parts, strict=True))
    group = label % n_groups
    order = np.lexsort((value, group))
    return row[order], value[order], np.searchsorted(group[order], np.arange(n_groups + 1))


def _merge_bins(into: tuple[Array, Array], part: tuple[Array, Array]) -> None:
    np.add(into[0], part[0], out=into[0])
    np.maximum(into[1], part[1], out=into[1])


def best_cutoffs(rule: str, held_out: HeldOut, default: float = 0.0, floor: float = NEVER) -> Array:
    """Midway between two scores, or `default` for a group with few positives or a low F1.

    A label whose score is `floor` is not predicted at any cut-off.
    """
    labels, weight, blocks = held_out.labels, held_out.weights, held_out.blocks()
    n_groups = {"micro_f1": 1, "macro_f1": labels.n_labels}[rule]
    row, edges, offsets = _positive_scores(held_out, n_groups)
    n_bins = len(edges) + n_groups

    def binned(first: int, last: int) -> tuple[Array, Array]:
        bins = np.zeros(n_bins), np.full(n_bins, -np.inf)
        for block, score in blocks[first:last]:
            stop_if_cancelled()
            scores = as_rows(score(block))
            bin_known_scores(scores, block, weight[block], labels, offsets, edges, *bins)
        return bins

    work = as_work(_costs.BINNED_SCORE) * labels.n_rows * labels.n_labels
    ranges = shard_ranges(len(blocks), work, most=_MOST_SHARDS)
    mass, highest = merge_in_waves(held_out.team, binned, ranges, _merge_bins)
    cutoffs, least_f1 = np.full(n_groups, default), _LEAST_F1 * (n_groups > 1)
    for group in np.flatnonzero(np.diff(offsets) >= N_FOLDS):
        own = slice(offsets[group], offsets[group + 1])
        hits = np.cumsum(weight[row[own]][::-1])[::-1]
        predicted = np.cumsum(mass[own.start + group + 1 : own.stop + group + 1][::-1])[::-1]
        scores, below = edges[own], np.maximum(highest[own.start + group : own.stop + group], floor)
        f1 = 2 * (scores > below) * hits / (predicted + hits[0])  # Nothing parts equal scores.
        best = np.argmax(f1)
        if np.count_nonzero(scores > floor) >= N_FOLDS and f1[best] >= least_f1:
            midway = (scores[best] + below[best]) / 2 if below[best] > NEVER else scores[best] - 1
            cutoffs[group] = min(midway, np.nextafter(scores[best], -np.inf))
    return np.full(labels.n_labels, cutoffs)
