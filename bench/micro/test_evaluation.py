"""The kernels of the measures and of the stratified folds, on generated scores."""

import numpy as np
import pytest

from bench.workloads.multilabel import N_LABELS, nus_wide_shape
from javelina._data.label_sets import label_sets
from javelina.multilabel._metrics import auc as _auc
from javelina.multilabel._metrics.statistics import Measures, Outputs
from javelina.multilabel._model_selection.stratify import stratify

ROWS = np.arange(12_000)


@pytest.fixture(scope="module")
def outputs():
    _, Y = nus_wide_shape(8, len(ROWS))
    scores = 2 * Y + np.random.default_rng(0).standard_normal(Y.shape)
    return label_sets(Y), label_sets(scores > 2), _auc.checked_scores(scores, Y.shape, "scores")


def positives_of(truth, scores):
    counts = _auc.label_counts(truth, ROWS)[:2]
    positives = _auc.Positives(*counts, scores.dtype, _auc.Areas(micro=True, macro=True))
    positives.add(truth, ROWS, scores, is_run=False)
    return positives


def test_count_labels(benchmark, outputs):
    benchmark(_auc.label_counts, outputs[0], ROWS)


@pytest.mark.parametrize("measure", ["micro_f1", "ndcg_at_5"], ids=["agreement", "rankings"])
def test_row_sums(benchmark, outputs, measure):
    benchmark(Measures([measure], N_LABELS).partial, outputs[0], ROWS, Outputs(*outputs[1:]))


def test_fill_run(benchmark, outputs):
    truth, _, scores = outputs
    benchmark(_auc.fill_run, truth, ROWS, scores, np.empty(scores.shape[::-1]), 0)


def test_gather_positives(benchmark, outputs):
    benchmark(positives_of, outputs[0], outputs[2])


def test_count_wins(benchmark, outputs):
    others = np.sort(outputs[2].T.copy(), axis=1)
    positives = others[:, ::50].copy()
    offsets = np.arange(N_LABELS + 1) * positives.shape[1]
    wins = np.zeros(N_LABELS, np.int64)
    benchmark(_auc.count_wins, positives.ravel(), offsets, others, wins)


def test_order_and_deal_units(benchmark, outputs):
    benchmark(stratify, outputs[0], np.ones(10, np.int64), None, 0)
