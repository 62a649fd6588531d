"""Ten times the size must cost what each family's documented complexity says.

The data is generated. Each case grows one dimension tenfold, on one thread so that a small job's
lack of threads does not flatter the ratio. Iterations are fixed where a solver allows it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import javelina
from bench.harness import best_in_turn, sized
from bench.rows import Row
from bench.workloads.scaling import counts, dense, labels
from javelina.multilabel import evaluate
from tests.memory import peak_memory

GROWTH = 10
FEW_ROWS = sized(tiny=50, usual=1000)  # the unit of the row counts
TIME_SLACK = 2.5  # the larger job falls out of the caches; one more power would cost 10 times
MEMORY_SLACK = 1.5
NEGLIGIBLE_BYTES = sized(tiny=8, usual=1) << 20  # tiny data does not fill the fixed buffers


def naive_bayes(n_rows):
    X = dense(n_rows)
    model = javelina.BinaryRelevance(javelina.GaussianNB(), n_jobs=1)
    return partial(model.fit, X, labels(X, 16))


def linear_svm(n_rows=3 * FEW_ROWS, n_labels=16):
    X = counts(n_rows, 1000) / 10
    return partial(javelina.BinaryRelevance(n_jobs=1).fit, X, labels(X, n_labels))


def label_ranking(n_labels):
    X = dense(FEW_ROWS, 16) / 4
    return partial(javelina.CalibratedLabelRanking(n_jobs=1).fit, X, labels(X, n_labels))


def measures(n_rows):
    scores = dense(n_rows)
    return partial(evaluate, labels(scores, 64), scores > 1, scores, n_jobs=1)


def sgd(n_rows=50 * FEW_ROWS, n_features=5000):
    X = counts(n_rows, n_features)
    model = javelina.SGDClassifier(max_iter=3, tol=None, random_state=0, n_jobs=1)
    return partial(model.fit, X, labels(X, 1)[:, 0])


def pegasos(n_rows):
    X = dense(n_rows)
    return partial(javelina.PegasosSVC(max_iter=10, n_jobs=1).fit, X, labels(X, 1)[:, 0])


def plsa(n_documents=5 * FEW_ROWS, n_topics=16):
    steps = {"tempered": False, "validation_fraction": 0, "tol": 0, "max_iter": 10}
    model = javelina.PLSA(n_topics, **steps, random_state=0, n_jobs=1)
    return partial(model.fit, counts(n_documents))


def neighbors(n_rows):
    X = dense(n_rows + 500)
    return partial(javelina.NearestNeighbors(n_jobs=1).fit(X[500:]).kneighbors, X[:500])


def rvc(n_rows, solver):
    X = dense(n_rows, 2)
    y = X.prod(axis=1) + 0.3 * np.random.default_rng(1).standard_normal(n_rows) > 0
    return partial(javelina.RVC(gamma="scale", solver=solver, n_jobs=1).fit, X, y)


class Case(NamedTuple):
    work: str
    prepare: Callable
    argument: str
    size: int
    time_power: int
    memory_power: int


CASES = [
    Case("Gaussian naive Bayes, rows", naive_bayes, "n_rows", 50 * FEW_ROWS, 1, 1),
    Case("Linear SVM, rows", linear_svm, "n_rows", 5 * FEW_ROWS, 1, 1),
    Case("Linear SVM, labels", linear_svm, "n_labels", 16, 1, 1),
    Case("Label ranking, labels", label_ranking, "n_labels", 4, 2, 2),
    Case("Measures, rows", measures, "n_rows", 10 * FEW_ROWS, 1, 1),
    Case("SGD, rows", sgd, "n_rows", 30 * FEW_ROWS, 1, 1),
    Case("SGD, features at the same nonzeros", sgd, "n_features", 2000, 0, 1),
    Case("Pegasos, rows", pegasos, "n_rows", 30 * FEW_ROWS, 1, 1),
    Case("PLSA, documents", plsa, "n_documents", 5 * FEW_ROWS, 1, 1),
    Case("PLSA, topics", plsa, "n_topics", 16, 1, 1),
    Case("Neighbours, stored rows", neighbors, "n_rows", 20 * FEW_ROWS, 1, 0),
    Case(
        "RVC, sequential, rows",
        partial(rvc, solver="sequential"),
        "n_rows",
        sized(tiny=30, usual=300),
        2,
        2,
    ),
    Case(
        "RVC, re-estimation, rows",
        partial(rvc, solver="reestimate"),
        "n_rows",
        sized(tiny=20, usual=100),
        3,
        2,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.work)
@pytest.mark.study
def test_ten_times_the_size(case, report):
    sizes = case.size, GROWTH * case.size
    calls = {size: case.prepare(**{case.argument: size}) for size in sizes}
    small, large = (seconds for seconds, _ in map(best_in_turn(calls).get, sizes))
    low, high = (max(peak_memory(call), NEGLIGIBLE_BYTES) for call in calls.values())
    stated_time, stated_memory = GROWTH**case.time_power, GROWTH**case.memory_power
    growth = f"time grew {large / small:.1f}×; memory {high / low:.1f}×, stated {stated_memory:,}×"
    report.add(
        Row(
            f"{case.work}, {sizes[0]:,} → {sizes[1]:,} (generated, one thread)",
            large,
            f"ours at a tenth, times {stated_time:,}",
            stated_time * small,
            1 / TIME_SLACK,
            growth,
            high / low <= MEMORY_SLACK * stated_memory,
        )
    )
