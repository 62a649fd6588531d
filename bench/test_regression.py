"""The exact regressors at their default tolerances, against the fastest peer that is as good.

Each peer is tried once, and one that ends more than 0.1% above our objective drops out. If all do,
the row says so and takes the one that comes nearest. The fastest is then raced, with its BLAS on
one thread if that is faster. Only `Ridge`, `RidgeCV` and `Lasso` run without `--studies`.
"""

from functools import partial

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import javelina
from bench import harness
from bench.harness import race, sized, study_case, timed
from bench.peers.regressors import peers_of
from bench.rows import everyday
from bench.workloads.regression import SHAPES, counts_of, regression_table
from tests.memory import peak_memory
from tests.reference.regression import fitted_objective

pytestmark = pytest.mark.filterwarnings("ignore")  # peers that stop short say so
AS_GOOD = 1.001
QUICK_SECONDS = 0.02  # the best of a few calls this short would be noise
SLOW_SECONDS = 0.5
SEVERAL_TARGETS = ["Ridge", "RidgeCV", "Lasso", "ElasticNet"]


def parameters(name, X, y):
    """Defaults, but an L1 term is a hundredth of the one that leaves no weight."""
    if name in ("Lasso", "ElasticNet"):
        return {"alpha": float(np.abs(X.T @ (y - y.mean(axis=0))).max() / len(y) / 100)}
    return {"alpha": 0.01} if name == "PoissonRegressor" else {}


def against_the_best(name, title, X, y):
    y = counts_of(y) if name == "PoissonRegressor" else y
    params = parameters(name, X, y)
    model, peers = getattr(javelina, name)(**params).fit(X, y), peers_of(name, params, X, y)
    blas, trials = ThreadpoolController().select(user_api="blas"), {}

    def excess(ours, other):
        """A cross-validated peer is judged at its own choice, where ours is fitted again."""
        if name.endswith("CV") and not np.isclose(ours.alpha_, other.alpha_):
            ours = getattr(javelina, name[:-2])(other.alpha_).fit(X, y)
        return fitted_objective(X, y, other, ours) / fitted_objective(X, y, ours, ours)

    for peer_name, peer in peers.items():
        if peer is None:
            continue
        if peer_name == "skglm":
            peer.fit(X[:50], y[:50])  # compiles
        for limit in sized(tiny=[1], usual=[1, None]):
            with blas.limit(limits=limit):
                taken, _ = timed(partial(peer.fit, X, y))
                if harness.size != "tiny" and taken < (SLOW_SECONDS if limit else QUICK_SECONDS):
                    taken, _ = timed(partial(peer.fit, X, y))
            trials[peer_name, limit] = max(excess(model, peer), AS_GOOD), taken
            if name == "LinearSVR" or taken > 2 * min(trials.values())[1]:  # liblinear has no BLAS
                break
    best, limit = min(trials, key=trials.get)
    seconds = trials[best, limit][1]
    theirs = partial(peers[best].fit, X, y)

    def as_good(ours, other):
        ratio = 1 / excess(ours, other)
        note = "; no peer is as good" if ratio * AS_GOOD < 1 else ""
        return f"objective {ratio:.6f} of the peer's{note}", ratio <= AS_GOOD

    entrants = {best: theirs} | {key: None for key, peer in peers.items() if peer is None}
    usual = 10 if seconds < QUICK_SECONDS else 3 if seconds < SLOW_SECONDS else 1
    rounds = sized(tiny=1, usual=usual)
    with blas.limit(limits=limit):
        row = race(
            f"{name}, {title}", partial(model.fit, X, y), entrants, quality=as_good, rounds=rounds
        )
    if name != "LinearSVR":  # liblinear's memory is hidden from Python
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
    rows = [against_the_best(name, *table) for table in tables]
    report.add(*everyday(name, rows, worst_floor=1.2, mean_floor=4 if name.endswith("CV") else 3))
