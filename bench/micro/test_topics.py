"""Each PLSA kernel on one thread, on a generated corpus."""

import numpy as np
import pytest

from bench.workloads.topics import zipf_corpus
from javelina._ext.scheduler import Scheduler
from javelina.runtime.parallel.team import Team
from javelina.topics._em.blocks import build_blocks, fair_edges
from javelina.topics._em.counts import as_counts, margins, split_tokens
from javelina.topics._em.factors import log_likelihood, random_factors
from javelina.topics._em.fold_in import fold_in
from javelina.topics._em.step import em_step, new_side

TEAM = Team(1)


@pytest.fixture(scope="module")
def counts():
    return as_counts(zipf_corpus([100] * 1000, 5000))


def edges_of(counts):
    return fair_edges(counts, margins(counts, TEAM)[2], 8)


def blocks_of(counts):
    return build_blocks(counts, counts.data.sum(), edges_of(counts), TEAM)


def start_of(counts, n_topics):
    return [random_factors(m / m.sum(), n_topics, 0, 0, TEAM) for m in margins(counts, TEAM)[:2]]


def test_margins(benchmark, counts):
    benchmark(margins, counts, TEAM)


def test_fair_edges(benchmark, counts):
    benchmark(fair_edges, counts, margins(counts, TEAM)[2], 8)


def test_build_blocks(benchmark, counts):
    benchmark(build_blocks, counts, counts.data.sum(), edges_of(counts), TEAM)


def test_split_tokens(benchmark, counts):
    benchmark(split_tokens, counts, 0.1, 0, 0, TEAM)


def test_random_factors(benchmark):
    benchmark(random_factors, np.full(5000, 1 / 5000), 32, 0, 0, TEAM)


@pytest.mark.parametrize(("n_topics", "beta"), [(10, 1), (32, 1), (32, 0.8), (50, 1), (128, 1)])
def test_em_step(benchmark, counts, n_topics, beta):
    blocks, sides = blocks_of(counts), [new_side(side) for side in start_of(counts, n_topics)]
    prior = np.full(n_topics, 1 / n_topics)
    benchmark(lambda: np.copyto(prior, em_step(blocks, *sides, prior, beta, False, TEAM).prior))


@pytest.mark.parametrize("search_all", [False, True], ids=["two_forward", "search_all"])
def test_scheduler(benchmark, search_all):
    def sweep():
        scheduler = Scheduler(64, 1, search_all)
        return [scheduler.try_next(0) for _ in range(64 * 64)]

    assert sorted(benchmark(sweep)) == list(range(64 * 64))


def test_log_likelihood(benchmark, counts):
    benchmark(log_likelihood, blocks_of(counts), *start_of(counts, 32), np.full(32, 32.0), TEAM)


def test_fold_in(benchmark, counts):
    words = start_of(counts, 32)[1]
    benchmark(fold_in, counts, (words / words.sum(axis=0)).T, np.full(32, 1 / 32), 0.8, TEAM)
