"""The sums over rows that the measures are made from."""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array
from javelina.multilabel._metrics import row_sums as kernels
from javelina.multilabel._metrics.auc import Areas
from javelina.multilabel._metrics.names import (
    AREAS,
    LOG_LOSS,
    OF_LABELS,
    PRECISION_AREAS,
    RATES,
    WEIGHTED,
    cutoff_of,
)
from javelina.multilabel._metrics.propensity import best_weighted_hits, label_weights

_ROW_MEANS = {
    "subset_accuracy": kernels.EXACT,
    "example_precision": kernels.PRECISION,
    "example_recall": kernels.RECALL,
    "example_f1": kernels.F1,
    "example_accuracy": kernels.ACCURACY,
    "example_specificity": kernels.SPECIFICITY,
    "coverage": kernels.COVERAGE,
    "ranking_loss": kernels.RANKING_LOSS,
    "average_precision": kernels.AVERAGE_PRECISION,
    "is_error": kernels.IS_ERROR,
    "error_set_size": kernels.ERROR_SET_SIZE,
    LOG_LOSS: kernels.LOG_LOSS,
}


class Outputs(NamedTuple):
    """What a model says of some rows. What no measure needs may be None."""

    labels: Any = None  # They are `LabelSets` once they are checked.
    scores: Any = None
    top_labels: Any = None  # They are (rows, depth), best first, and stand for `scores`.
    probabilities: Any = None


class Statistics(NamedTuple):
    """Sums over some rows. `by_label` counts the predictions that are false, true and unknown."""

    by_label: Array
    sums: Array

    def merge(self, other: "Statistics") -> "Statistics":
        return Statistics(self.by_label + other.by_label, self.sums + other.sums)


class Measures:
    """`partial` gives a block's statistics, which merge, and `finish` makes the figures."""

    def __init__(self, names: list[str], n_labels: int, propensities: object = None) -> None:
        self.names = names
        self._n_labels = n_labels
        self.of_labels = [name for name in names if name in OF_LABELS]
        self.of_scores = [name for name in names if name not in (*OF_LABELS, LOG_LOSS)]
        self.of_all_scores = [name for name in self.of_scores if cutoff_of(name) is None]
        self.needs_probabilities = LOG_LOSS in names
        self.areas = Areas(
            micro="micro_auc" in names,
            macro="macro_auc" in names,
            precision=any(name in PRECISION_AREAS for name in names),
        )
        self.needs_areas = any(self.areas)
        self._needs_ranks = any(name not in AREAS for name in self.of_scores)
        weighted = [name for name in names if name.startswith(WEIGHTED)]
        if weighted and propensities is None:
            raise ValueError(
                f"{weighted[0]} needs propensities: pass label_propensities of the training labels."
            )
        self._is_weighted = bool(weighted)
        self._weights = label_weights(propensities, n_labels)
        self._cutoffs = np.array(sorted({k for k in map(cutoff_of, names) if k}), np.int64)
        self.depth = int(min(n_labels, self._cutoffs.max(initial=0)))
        self._gains = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(self.depth) + 2))])

    def zero(self) -> Statistics:
        return Statistics(
            np.zeros((self._n_labels if self.of_labels else 0, 3), np.int64),
            np.zeros(kernels.AT_K + kernels.SUMS_PER_CUTOFF * len(self._cutoffs)),
        )

    def partial(
        self, truth: LabelSets, rows: Array, outputs: Outputs, first: int = 0
    ) -> Statistics:
        """The statistics of `rows` of the truth against the outputs' rows from `first` on."""
        statistics = self.zero()
        sums, block = statistics.sums, slice(first, first + len(rows))
        state = np.zeros(self._n_labels, np.uint8)
        at_k = kernels.AtK(self._cutoffs, self._gains, self._weights)
        if outputs.labels is not None and self.of_labels:
            kernels.add_agreement(truth, rows, outputs.labels, first, state, *statistics)
        if outputs.scores is not None and self._needs_ranks:
            picked = np.empty_like(outputs.scores[0])
            kernels.add_rankings(truth, rows, outputs.scores[block], at_k, picked, sums)
        if outputs.top_labels is not None:
            kernels.add_top_labels(truth, rows, outputs.top_labels[block], at_k, state, sums)
        if outputs.probabilities is not None:
            sums[kernels.LOG_LOSS] = kernels.log_loss(truth, rows, outputs.probabilities[block])
        if self._is_weighted:
            best = best_weighted_hits(truth, rows, self._weights, self._cutoffs)
            sums[kernels.AT_K + kernels.BEST_WEIGHTED_HITS :: kernels.SUMS_PER_CUTOFF] = best
        return statistics

    def finish(
        self, statistics: Statistics, counts: tuple[Array, Array, int], areas: dict[str, float]
    ) -> dict[str, float]:
        """`counts` is from `label_counts`. With no known label at all, every figure is NaN."""
        positives, known, n_rows = counts
        if n_rows == 0:
            return dict.fromkeys(self.names, np.nan)
        means = statistics.sums / n_rows
        figures = areas | {name: means[position] for name, position in _ROW_MEANS.items()}
        by_cutoff = means[kernels.AT_K :].reshape(-1, kernels.SUMS_PER_CUTOFF)
        for k, (hits, gain, weighted_hits, best) in zip(self._cutoffs, by_cutoff, strict=True):
            figures[f"precision_at_{k}"] = hits / k
            figures[f"ndcg_at_{k}"] = gain
            figures[f"{WEIGHTED}_at_{k}"] = weighted_hits / best if best else 0
        if "one_error" in self.names:
            figures["one_error"] = max(0.0, 1 - figures["precision_at_1"])
        if self.of_labels:
            figures |= _label_figures(statistics.by_label, positives, known)
        return {name: float(figures[name]) for name in self.names}


def _label_figures(by_label: Array, positives: Array, known: Array) -> dict[str, float]:
    false_positives, true_positives, _ = by_label.T
    figures = {"hamming_loss": (false_positives + positives - true_positives).sum() / known.sum()}
    predicted = true_positives + false_positives
    negatives = known - positives
    fractions = (
        (true_positives, predicted),
        (true_positives, positives),
        (2 * true_positives, predicted + positives),
        (negatives - false_positives, negatives),
    )
    for rate, (numerator, denominator) in zip((*RATES, "specificity"), fractions, strict=True):
        figures[f"micro_{rate}"] = numerator.sum() / max(denominator.sum(), 1)
        figures[f"macro_{rate}"] = (numerator / np.maximum(denominator, 1))[known > 0].mean()
    return figures
