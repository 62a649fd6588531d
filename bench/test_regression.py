"""The exact regressors at their default tolerances, against the fastest peer that is as good.

Each peer is tried once, and one that ends more than 0.1% above our objective drops out. If all do,
the row says so and takes the one that comes nearest. The fastest is then raced, with its pools on
one thread if that is faster. Only `Ridge`, `RidgeCV` and `Lasso` run without `--studies`.
"""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController, threadpool_limits

import javelina
from bench import harness
from bench.harness import best_in_turn, race, sized, study_case, timed
from bench.peers.regressors import peers_of
from bench.rows import everyday
from bench.workloads.regression import SHAPES, counts_of, regression_table
from tests.memory import peak_memory
from tests.reference.regression import fitted_objective

pytestmark = pytest.mark.filterwarnings("ignore")  # peers that stop short say so
AS_GOOD = 1.001
QUICK_SECONDS = 0.02  # the best of a few calls this short would be noise
SLOW_SECONDS = 0.5
SPARSE_PATH = {"alphas": 10, "cv": 3}  # scikit-learn takes minutes on the default one
SVR_ROWS = 30_000  # liblinear takes a minute on the whole tall table
SEVERAL_TARGETS = ["Ridge", "RidgeCV", "Lasso", "ElasticNet"]


def parameters(name, X, y):
    """Defaults, but an L1 term is a hundredth of the one that leaves no weight."""
    if name in ("Lasso", "ElasticNet"):
        return {"alpha": float(np.abs(X.T @ (y - y.mean(axis=0))).max() / len(y) / 100)}
    if name in ("LassoCV", "ElasticNetCV") and harness.size == "tiny":
        return {"alphas": 3, "cv": 2}
    if name in ("LassoCV", "ElasticNetCV") and harness.size == "usual" and sp.issparse(X):
        return SPARSE_PATH
    return {"alpha": 0.01} if name == "PoissonRegressor" else {}


def pools_of(name):
    """Those that a peer may thread. In L-BFGS, SciPy's BLAS would spin against NumPy's."""
    pools = ThreadpoolController()
    paths = [pool["filepath"] for pool in pools.info()]
    is_held = {path: name == "PoissonRegressor" and "scipy.libs" in path for path in paths}
    pools.select(filepath=[path for path in paths if is_held[path]]).limit(limits=1)
    return pools.select(filepath=[path for path in paths if not is_held[path]])


def against_the_best(name, title, X, y):
    if name == "LinearSVR" and len(y) > SVR_ROWS and harness.size != "full":
        title, X, y = f"{title}, the first {SVR_ROWS:,} rows", X[:SVR_ROWS], y[:SVR_ROWS]
    y = counts_of(y) if name == "PoissonRegressor" else y
    params = parameters(name, X, y)
    title += ", 10 alphas and 3 folds" * (params is SPARSE_PATH)
    model, peers = getattr(javelina, name)(**params).fit(X, y), peers_of(name, params, X, y)
    # In turns, a peer's idle BLAS threads spin into our time. So each side is also timed alone.
    ours = partial(model.fit, X, y)
    alone = best_in_turn({name: ours}, rounds=2)[name][0]
    pools, trials = pools_of(name), {}

    def excess(ours, other):
        """A cross-validated peer is judged at its own choice, where ours is fitted again."""
        if name.endswith("CV") and not np.isclose(ours.alpha_, other.alpha_):
            ours = getattr(javelina, name[:-2])(other.alpha_).fit(X, y)
        return fitted_objective(X, y, other, ours) / fitted_objective(X, y, ours, ours)

    def try_out(peer_name, limit):
        fit = partial(peers[peer_name].fit, X, y)
        with pools.limit(limits=limit):
            taken, _ = timed(fit)
            if harness.size != "tiny" and taken < (SLOW_SECONDS if limit else QUICK_SECONDS):
                taken, _ = timed(fit)
        return max(excess(model, peers[peer_name]), AS_GOOD), taken

    for peer_name, peer in peers.items():
        if peer is None:
            continue
        if peer_name == "skglm":
            peer.fit(X[:50], y[:50])  # compiles
        for limit in sized(tiny=[1], usual=[1, None]):
            trials[peer_name, limit] = _, taken = try_out(peer_name, limit)
            if name == "LinearSVR" or taken > 2 * min(trials.values())[1]:  # liblinear has no BLAS
                break
    best, limit = min(trials, key=trials.get)
    seconds = trials[best, limit][1]
    is_slow = seconds > SLOW_SECONDS  # then its trial stands
    theirs = (lambda: peers[best]) if is_slow else partial(peers[best].fit, X, y)

    def as_good(ours, other):
        ratio = 1 / excess(ours, other)
        note = "; no peer is as good" if ratio * AS_GOOD < 1 else ""
        return f"objective {ratio:.6f} of the peer's{note}", ratio <= AS_GOOD

    entrants = {best: theirs} | {key: None for key, peer in peers.items() if peer is None}
    with pools.limit(limits=limit):
        rounds = 10 if seconds < QUICK_SECONDS else 3
        row = race(f"{name}, {title}", ours, entrants, quality=as_good, rounds=rounds)
    row.ours, row.theirs = min(row.ours, alone), seconds if is_slow else min(row.theirs, seconds)
    # liblinear's memory is hidden from Python.
    if name != "LinearSVR" and (harness.size == "full" or trials["scikit-learn", 1][1] < 1):
        with pools.limit(limits=1):
            theirs = peak_memory(partial(peers["scikit-learn"].fit, X, y))
        row.quality += f"; scikit-learn's peak is {theirs / 1e6:.1f} MB"
    return row


@pytest.mark.parametrize(
    "name",
    [
        *("Ridge", "RidgeCV", "Lasso"),
        *map(study_case, ("ElasticNet", "LassoCV", "ElasticNetCV", "LinearSVR")),
        study_case("PoissonRegressor"),
    ],
)
def test_shapes(report, name):
    shapes = [shape for shape in SHAPES if shape != "many targets" or name in SEVERAL_TARGETS]
    tables = [regression_table(shape, is_raw) for shape in shapes for is_raw in (True, False)]
    with threadpool_limits(None):  # It restores the pools that `pools_of` holds.
        rows = [against_the_best(name, *table) for table in tables]
    report.add(*everyday(name, rows, worst_floor=1.2, mean_floor=4 if name.endswith("CV") else 3))
