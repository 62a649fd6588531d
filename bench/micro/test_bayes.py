"""The kernels behind naive Bayes and binary relevance, on one thread and generated data."""

import numpy as np
import pytest
import scipy.sparse as sp

from bench.workloads.multilabel import nus_wide_shape
from javelina._data.label_sets import label_sets
from javelina._data.layouts import dense_layout, sparse_layout
from javelina.bayes._gaussian_scores import gaussian_scorer, gaussian_terms
from javelina.bayes._group_sums import SufficientStatistic, group_sums
from javelina.multilabel._label_scores import bin_known_scores, keep_top_labels
from javelina.runtime.parallel.team import Team

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


@pytest.fixture(scope="module")
def data():
    return nus_wide_shape(128, 16_000, 0.2)


@pytest.fixture(scope="module")
def scores():
    return np.random.default_rng(0).normal(size=(4000, 81))


def warm(benchmark, call):
    call()
    benchmark.pedantic(call, rounds=20)


@LAYOUTS
def test_label_sets(benchmark, data, layout):
    Y = layout(data[1])
    warm(benchmark, lambda: label_sets(Y, n_jobs=1))


def test_to_sparse(benchmark, data):
    warm(benchmark, lambda: sparse_layout(data[0], 1))


def test_to_dense(benchmark, data):
    X = sp.csr_array(data[0])
    warm(benchmark, lambda: dense_layout(X, 1))


@LAYOUTS
@pytest.mark.parametrize(
    "statistic",
    [SufficientStatistic(), SufficientStatistic(squares=True), SufficientStatistic(threshold=0)],
    ids=["values", "squares", "bits"],
)
def test_group_sums(benchmark, data, layout, statistic):
    X, labels = layout(data[0]), label_sets(data[1])
    warm(benchmark, lambda: group_sums(X, labels, None, None, statistic, Team(1)))


@LAYOUTS
@pytest.mark.parametrize("variance", [1, 1e-9], ids=["expanded", "stiff"])
def test_gaussian_scores(benchmark, data, layout, variance):
    means = np.random.default_rng(0).normal(size=(81, 1, 128))
    terms = gaussian_terms(means, np.full_like(means, variance), np.ones((81, 1)))
    score = gaussian_scorer(terms, None)
    block = layout(data[0][:512])
    warm(benchmark, lambda: score(block))


def test_top_labels(benchmark, scores):
    warm(benchmark, lambda: keep_top_labels(scores, 5))


def test_bin_known_scores(benchmark, data, scores):
    rows, weights, labels = np.arange(len(scores)), np.ones(len(scores)), label_sets(data[1])
    offsets, edges = 100 * np.arange(82), np.tile(np.linspace(-2, 2, 100), 81)
    bins = np.zeros((2, 101 * 81))
    warm(benchmark, lambda: bin_known_scores(scores, rows, weights, labels, offsets, edges, *bins))
