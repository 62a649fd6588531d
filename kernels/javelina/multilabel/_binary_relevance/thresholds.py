"""Thresholds: given ones, and the cut-offs of highest F1 in cross-validation.

Macro-F1 is a mean over labels, so each gets its own cut-off. Micro-F1 pools them, and gets one.

The best cut-off lies just below some positive's score. So one pass over the held-out rows keeps
the positives' scores, and a second counts all scores between them. No rows × labels array is held.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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

RULES = {"micro_f1": "micro_f1", "macro_f1": "macro_f1", "tuned": "macro_f1"}  # by name or alias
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
        return [(block, score) for test, score in self.folds for block in _blocks(test, step)]


def given_thresholds(threshold: Any, n_labels: int, are_probabilities: bool) -> Array | None:
    """The checked threshold of each label, if numbers were given."""
    if threshold is None or isinstance(threshold, str):
        return None
    given = np.asarray(threshold, np.float64)
    if given.shape not in ((), (n_labels,)) or np.isnan(given).any():
        raise ValueError(
            f"threshold must be a number, or one number for each of the {n_labels} labels, "
            f"got {threshold!r}."
        )
    if are_probabilities and not 0 <= given.min() <= given.max() <= 1:
        raise ValueError(
            "threshold must lie between 0 and 1, since the model gives probabilities; "
            f"got {threshold!r}."
        )
    return np.broadcast_to(given, n_labels)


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


def _blocks(rows: Array, block_rows: int) -> Iterator[Array]:
    for start in range(0, len(rows), block_rows):
        stop_if_cancelled()
        yield rows[start : start + block_rows]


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
    folds, labels, weight, block_rows, team = held_out
    n_groups = {"micro_f1": 1, "macro_f1": labels.n_labels}[rule]
    row, edges, offsets = _positive_scores(held_out, n_groups)
    n_bins = len(edges) + n_groups

    def binned(test: Array, score: RowScorer) -> tuple[Array, Array]:
        blocks = list(_blocks(test, block_rows))

        def shard(first: int, last: int) -> tuple[Array, Array]:
            bins = np.zeros(n_bins), np.full(n_bins, -np.inf)
            for block in blocks[first:last]:
                stop_if_cancelled()
                scores = read_only(np.ascontiguousarray(score(block), np.float64))
                bin_known_scores(scores, block, weight[block], labels, offsets, edges, *bins)
            return bins

        ranges = shard_ranges(
            len(blocks),
            as_work(_costs.BINNED_SCORE) * len(test) * labels.n_labels,
            most=_MOST_SHARDS,
        )
        return merge_in_waves(team, shard, ranges, _merge_bins)

    mass, highest = binned(*folds[0])
    for fold in folds[1:]:
        _merge_bins((mass, highest), binned(*fold))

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
