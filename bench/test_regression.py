"""The exact regressors at their default tolerances, against the fastest peer that is as good.

Each peer is tried once. One that ends more than 0.1% above our objective drops out, except
scikit-learn's default, which counts even where it stops short. The fastest is then raced, with its
BLAS on one thread if that is faster. Only `Ridge`, `RidgeCV` and `Lasso` run without `--studies`.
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
    reached, seconds = fitted_objective(X, y, model, model), {}
    blas = ThreadpoolController().select(user_api="blas")
    for peer_name, peer in peers.items():
        if peer is None or (harness.size == "tiny" and peer_name == "skglm"):  # it compiles
            continue
        if peer_name == "skglm":
            peer.fit(X[:50], y[:50])  # compiles
        for limit in sized(tiny=[1], usual=[1, None]):
            with blas.limit(limits=limit):
                taken, _ = timed(partial(peer.fit, X, y))
                if harness.size != "tiny" and taken < (SLOW_SECONDS if limit else QUICK_SECONDS):
                    taken, _ = timed(partial(peer.fit, X, y))
            is_default = peer_name.partition(",")[0] == "scikit-learn"
            if is_default or fitted_objective(X, y, peer, model) <= AS_GOOD * reached:
                seconds[peer_name, limit] = taken
            if taken > 2 * min(seconds.values()):
                break
    best, limit = min(seconds, key=seconds.get)
    theirs = partial(peers[best].fit, X, y)

    def as_good(ours, other):
        """A cross-validated peer is judged at its own choice, where ours is fitted again."""
        if name.endswith("CV") and not np.isclose(ours.alpha_, other.alpha_):
            ours = getattr(javelina, name[:-2])(other.alpha_).fit(X, y)
        ratio = fitted_objective(X, y, ours, ours) / fitted_objective(X, y, other, ours)
        return f"objective {ratio:.6f} of the peer's", ratio <= AS_GOOD

    entrants = {best: theirs} | {key: None for key, peer in peers.items() if peer is None}
    rounds = (
        10
        if seconds[best, limit] < QUICK_SECONDS
        else 1 + 2 * (seconds[best, limit] < SLOW_SECONDS)
    )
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
