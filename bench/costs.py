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

from javelina import LinearSVC, NearestNeighbors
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
from javelina.multilabel import evaluate
from javelina.runtime.parallel.team import Team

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
    settings = Settings(Loss(LOGISTIC), 1.0, Regulariser(True, False), 0.0, 1)
    return Table(X, labels, settings, n_jobs=1).set_up(np.arange(n_labels))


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


def search_time(X, queries, k):
    def search():  # a new model each time, since one that is searched often keeps codes
        NearestNeighbors(algorithm="brute", copy=False, n_jobs=1).fit(X).kneighbors(queries, k)

    fit = partial(NearestNeighbors(algorithm="brute", copy=False, n_jobs=1).fit, X)
    return nanoseconds(search) - nanoseconds(fit)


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


PROBES = {
    "linear": [sweeps, tiled_passes, hessians, newton_passes, lone_problems],
    "neighbors": [direct_scans, tiled_scans, tree_builds],
    "multilabel": [listed_labels, product_terms],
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
            now = f"{measured[name]:12.3g}" if name in measured else f"{'no probe':>12}"
            print(f"  {name:22}{present[name]:12.3g}{now}")


if __name__ == "__main__":
    main(sys.argv[1:] or PROBES)
