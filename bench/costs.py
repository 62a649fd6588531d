"""Measure the constants of the `_costs` modules again: `python -m bench.costs [family ...]`.

A probe times one step on generated data of several shapes, on one thread, and counts what each
constant is paid for. Non-negative least squares then gives the constants, in nanoseconds. Only
their ratios choose a method, so replace a family's together, and race its benchmarks afterwards.
"""

import importlib
import math
import sys
import timeit
from functools import partial
from itertools import product

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

from javelina import (
    BinaryRelevance,
    CalibratedLabelRanking,
    GaussianNB,
    LinearSVC,
    NearestNeighbors,
    PegasosSVC,
)
from javelina._data.label_sets import label_sets
from javelina._data.rows import stored_entries
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.lbfgs.objective import TiledObjective, costs_of
from javelina.linear._exact.lbfgs.tiles import tile_shape
from javelina.linear._exact.newton.objective import Objective
from javelina.linear._exact.problem import Control
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.table import Table
from javelina.linear._exact.targets import Labels
from javelina.linear._losses import LOGISTIC, Loss
from javelina.linear._penalties import Regulariser
from javelina.linear._sgd.kernels.exchange import elastic_update
from javelina.multilabel import evaluate
from javelina.runtime.parallel.team import Team, thread_budget

# These say when to divide work or to return to Python. They are choices, and no step's cost.
LIMITS = {"DIVIDED_SWEEP", "THREADED_PASS", "LONGEST_BAND", "LEAST_RANGE"}
SETTINGS = Settings(Loss(LOGISTIC), 1.0, Regulariser(True, False), 0.0, 1)
RNG = np.random.default_rng(0)


def nanoseconds(call):
    call()
    return 1e9 * min(timeit.repeat(call, number=1, repeat=5))


def dense(n_rows, width):
    return RNG.normal(size=(n_rows, width)) / math.sqrt(width)


def sparse(n_rows, entries):
    return sp.random_array((n_rows, 5000), density=entries / 5000, format="csr", rng=RNG) / entries


def problem_of(X, n_labels):
    labels = Labels(label_sets(RNG.random((X.shape[0], n_labels)) < 0.5))
    return Table(X, labels, SETTINGS, n_jobs=1).set_up(np.arange(n_labels))


def sweeps():
    for make, n_rows, width in product((dense, sparse), (500, 20_000), (10, 200)):
        X = make(n_rows, width)
        problem, state = problem_of(X, 16)
        one, two = (
            nanoseconds(partial(dual.solve, problem, state, Control(0.0, n))) for n in (1, 2)
        )
        entry = "SWEPT_DENSE_ENTRY" if make is dense else "SWEPT_SPARSE_ENTRY"
        yield two - one, {"SWEEP": 1, "SWEPT_ROW": n_rows, entry: stored_entries(X)}


def tiled_objectives():
    for n_rows, n_features, count in product((500, 10_000), (7, 63, 255), (1, 16)):
        problem, width = problem_of(dense(n_rows, n_features), count)[0], tile_shape(n_features)[1]
        costs = costs_of(n_rows, n_features, count)
        yield (
            TiledObjective(problem, np.zeros((count, width)), costs, Team(1)),
            n_rows,
            width,
            count,
        )


def tiled_passes():
    for objective, n_rows, width, count in tiled_objectives():
        shared = {"CALLS": 1, "TILED_ROW": n_rows, "TILED_ENTRY": n_rows * width}
        own = {"LOSS": n_rows * count, "PRODUCTS": n_rows * width * count}
        yield nanoseconds(partial(objective.evaluate, np.arange(count))), shared | own


def hessians():
    for (objective, n_rows, width, count), share in product(tiled_objectives(), (0.1, 1)):
        objective.use_factors()
        outputs, sampled = np.arange(1), n_rows * share

        def estimate(objective=objective, outputs=outputs, thresholds=np.full(count, 0.25 / share)):  # noqa: B008
            objective.evaluate(outputs)  # sampling writes over the curvature
            objective.estimate_hessians(outputs, thresholds)

        taken = nanoseconds(estimate) - nanoseconds(partial(objective.evaluate, outputs))
        counts = {"DRAWN_ROW": n_rows, "SAMPLED_ROW": sampled, "GRAM_ENTRY": sampled * width**2}
        yield taken, counts | {"CHOLESKY": width**3, "": 1}


def newton_passes():
    for entries, count in product((5, 30, 200), (1, 16)):
        problem, state = problem_of(sparse(20_000, entries), count)
        objective = Objective(problem, state.weights.shape, Team(1))
        rows = 20_000 * (1 + count / 4)
        taken = nanoseconds(partial(objective.evaluate, state.weights))
        yield taken, {"NEWTON_ROW": rows, "NEWTON_ENTRY": rows * entries}


def lone_problems():
    fit = partial(LinearSVC(n_jobs=1).fit, dense(50, 5), np.arange(50) % 2)
    yield nanoseconds(fit), {"LONE_PROBLEM": 1}


def coded_rows():
    X = dense(200_000, 1)
    labels = Labels(label_sets(RNG.random((len(X), 16)) < 0.1))
    table = Table(X, labels, SETTINGS, n_jobs=1)
    yield nanoseconds(partial(table.set_up, np.arange(16))), {"CODED_ROW": len(X)}


def eigenvectors():
    for width in (200, 400):
        taken = nanoseconds(partial(np.linalg.eigh, np.cov(dense(width, 2 * width))))
        yield taken, {"EIGENVECTORS": width**3}


def pegasos_rows():
    for (name, batch), width in product(
        [("ORDERED_ROW", None), ("SHUFFLED_ROW", 100_000)], (2, 16)
    ):
        X, y = dense(200_000, width), np.arange(200_000) % 2
        models = (PegasosSVC(max_iter=steps, batch_size=batch, n_jobs=1) for steps in (2, 12))
        few, many = (nanoseconds(partial(model.fit, X, y)) for model in models)
        yield (many - few) / 10, {name: batch or len(X), "": (batch or len(X)) * width}


def elastic_updates():
    worker, centre, state = dense(3, 100_000), dense(3, 100_000), np.zeros(16)
    update = partial(elastic_update, worker, state, centre, state.copy(), 100_000, 0.01)
    yield nanoseconds(update), {"ELASTIC_FEATURE": 100_000}


def search_time(X, queries, k, metric="euclidean"):
    def fit():  # A model that is searched often keeps codes, so each search gets a new one.
        return NearestNeighbors(algorithm="brute", metric=metric, copy=False, n_jobs=1).fit(X)

    return nanoseconds(lambda: fit().kneighbors(queries, k)) - nanoseconds(fit)


def other_scans():
    """Each is a metric, its rows and queries, and the constants that a pair of them pays for."""
    for width in (16, 128):
        X, entries, bits = dense(5000, width), sparse(5000, width), dense(5000, 64 * width) > 0
        for metric, rows, count, pair in (
            ("nan_euclidean", X, 20, {"PLAIN_TERM": width}),
            (lambda a, b: abs(a[0] - b[0]), X[:500], 2, {"CALLED_PAIR": 1}),
            ("hamming", bits[:1000], 1000, {"PACKED_WORD": 1 + width}),
            ("euclidean", entries, 1, {"SPARSE_PAIR": 1, "POSTED_ENTRY": width}),
            ("manhattan", entries, 10, {"SPARSE_PAIR": 1, "MERGED_ENTRY": 2 * width}),
        ):
            counts = {name: each * rows.shape[0] * count for name, each in pair.items()}
            yield search_time(rows, rows[:count], 1, metric), counts


def precomputed_rows():
    distances = RNG.random((1000, 1000))
    for k in (1, 30):
        counts = {"PRECOMPUTED_ENTRY": distances.size, "PRECOMPUTED_NEIGHBOR": 1000 * k}
        yield search_time(distances, distances, k, "precomputed"), counts


def kept_codes():
    for n_rows in (20_000, 100_000):
        X = dense(n_rows, 128).astype(np.float32)
        search = partial(NearestNeighbors(algorithm="brute", n_jobs=1).fit(X).kneighbors, X[:1], 1)
        timeit.timeit(search, number=30)  # It has then kept the codes.
        yield nanoseconds(search), {"KEPT_QUERIES": 1, "KEPT_CODE": X.size}


def tested_rows():
    X = dense(200_000, 16)
    search = partial(NearestNeighbors(algorithm="brute", n_jobs=1).fit(X).kneighbors, X[:1], 1)
    yield nanoseconds(partial(search, where=RNG.random(len(X)) < 0.001)), {"TESTED_ROW": len(X)}


def kept_neighbors():
    """In a tree of two columns, keeping the neighbours is nearly all of a search."""
    X = dense(20_000, 2)
    model = NearestNeighbors(algorithm="kd_tree", n_jobs=1).fit(X)
    for k in (20, 40, 80):
        taken = nanoseconds(partial(model.kneighbors, X[:50], k))
        yield taken, {"NEIGHBOR": 50 * k, "HEAP_LEVEL": 50 * k * math.log2(k)}
    for count in (20, 400):
        counts = {"SAMPLING": 1, "SAMPLED": count * 1000}
        yield nanoseconds(partial(model.kneighbors, X[:count], 1000)), counts
    for is_sorted in (False, True):
        search = partial(model.radius_neighbors, X[:400], 0.2, sort_results=is_sorted)
        found = sum(map(len, search()[1]))
        yield nanoseconds(search), {"APPENDED": found, "SORTED": found * is_sorted}


def direct_scans():
    for n_rows, width in product((2000, 20_000), (2, 16, 128)):
        taken = search_time(dense(n_rows, width), dense(1, width), 1)
        yield taken, {"PLANNING": 1, "DIRECT_PAIR": n_rows, "TERM": n_rows * width}


def tiled_scans():
    for n_rows, width, count, k in product((4000, 16_000), (16, 128), (128, 512), (1, 8)):
        taken, pairs = search_time(dense(n_rows, width), dense(count, width), k), n_rows * count
        counts = {"QUANTIZER": 1, "ENCODED_VALUE": n_rows * width, "DISPLACED": count * k}
        yield taken, counts | {"TILED_PAIR": pairs, "TILED_TERM": pairs * width}


def tree_builds():
    for n_rows, width in product((100, 5000, 50_000), (2, 10)):
        fit = partial(NearestNeighbors(algorithm="kd_tree", n_jobs=1).fit, dense(n_rows, width))
        values = n_rows * (width + 2) * math.log2(2 + n_rows / 20)
        yield nanoseconds(fit), {"BUILD": 1, "BUILT_VALUE": values}


def listed_labels():
    for density in (0.01, 0.1):
        Y = sp.csr_array(RNG.random((20_000, 100)) < density)
        taken = nanoseconds(partial(evaluate, Y, Y, metrics=["micro_f1"], n_jobs=1))
        yield taken, {"LISTED_LABEL": Y.shape[0] + 2 * Y.nnz, "": 1}


def product_terms():
    members, X = sparse(200, 100), sparse(5000, 50)
    yield nanoseconds(lambda: members @ X), {"PRODUCT_TERM": 200 * 100 * 50}


def gathered_entries():
    X, vector = sparse(20_000, 50), RNG.random(5000)
    yield nanoseconds(lambda: X @ vector), {"GATHERED_ENTRY": X.nnz}


def scored_labels():
    X, Y = dense(10_000, 2), RNG.random((10_000, 20)) < 0.3
    plain, tuned = (
        BinaryRelevance(GaussianNB(), threshold=t, n_jobs=1) for t in (None, "micro_f1")
    )
    taken = nanoseconds(partial(tuned.fit, X, Y)) - nanoseconds(partial(plain.fit, X, Y))
    yield taken, {"BINNED_SCORE": Y.size}
    ranking = CalibratedLabelRanking(n_jobs=1).fit(X[:500], Y[:500])
    yield nanoseconds(partial(ranking.decision_function, X)), {"MATCH": len(X) * 20 * 21 / 2}
    scored = partial(evaluate, Y, scores=RNG.random(Y.shape), metrics=["log_loss"], n_jobs=1)
    yield nanoseconds(scored), {"LOGARITHM": Y.size}


PROBES = {
    "linear": [
        sweeps,
        tiled_passes,
        hessians,
        newton_passes,
        lone_problems,
        coded_rows,
        eigenvectors,
        pegasos_rows,
        elastic_updates,
    ],
    "neighbors": [
        direct_scans,
        tiled_scans,
        tree_builds,
        other_scans,
        precomputed_rows,
        kept_codes,
        tested_rows,
        kept_neighbors,
    ],
    "multilabel": [listed_labels, product_terms, gathered_entries, scored_labels],
}


def fitted(probe):
    """Each timing counts by its relative error. A count without a name takes up the overhead."""
    times, counts = zip(*probe(), strict=True)
    names = sorted({name for own in counts for name in own})
    table = np.array([[own.get(name, 0) for name in names] for own in counts], float)
    table /= np.abs(times)[:, np.newaxis]
    sizes = table.max(axis=0)
    return dict(zip(names, nnls(table / sizes, np.ones(len(times)))[0] / sizes, strict=True))


def main(families):
    for family in families:
        present = vars(importlib.import_module(f"javelina.{family}._costs"))
        measured = {name: cost for probe in PROBES[family] for name, cost in fitted(probe).items()}
        print(f"{family:24}{'present':>12}{'measured':>12}")
        for name in filter(str.isupper, present):
            now = (
                f"{measured[name]:12.3g}"
                if name in measured
                else f"{'a limit' if name in LIMITS else 'no probe':>12}"
            )
            print(f"  {name:22}{present[name]:12.3g}{now}")


if __name__ == "__main__":
    with thread_budget(1), threadpool_limits(1):
        main(sys.argv[1:] or PROBES)
