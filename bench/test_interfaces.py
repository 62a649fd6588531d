"""Each estimator's calls through each container, on 1, 100 and 100,000 generated rows.

A cell is one call on one input, against the fastest peer, which gets the same input. Each
estimator's worst cell is published, and the geometric mean of all. `-s` prints every cell.
A model that no library has is raced against one assembled from scikit-learn's parts.
"""

import time
import warnings
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from statistics import fmean, geometric_mean

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.utils import all_estimators, get_tags
from threadpoolctl import ThreadpoolController

import javelina
from bench import harness
from bench.harness import race, sized, timed
from bench.peers import assembled
from bench.rows import Row, format_seconds
from bench.workloads.interfaces import CONTAINERS, INTERFACES, Interface, table
from tests.estimators import KERNEL_MACHINES, MULTILABEL, QUERIES, REGRESSORS, UNSUPERVISED
from tests.estimators import NAMES as ESTIMATORS

WORST_FLOOR, MEAN_FLOOR = 1.2, 3
MANY = sized(tiny=200, usual=100_000)
MODEL_ROWS = sized(tiny=100, usual=500)  # that a model is fitted to before it predicts or goes on
HELD_OUT = sized(tiny=100, usual=1000)
SLACK = sized(tiny=np.inf, usual=0.02)  # of the held-out score after a fit on many rows
MOST_ROUNDS, ROUND_SECONDS = sized(tiny=1, usual=6), 0.03
NEAR_FLOOR, PAUSE, THREADED_SECONDS = sized(tiny=0, usual=1.8), 0.1, 3e-4
FAR_BEHIND = 2.5  # A peer that is so many times slower than another leaves that kind of race.

SCIKIT_LEARN = dict(all_estimators())
STEPS = {"n_components": 4, "max_iter": 10, "tol": 0}
PLAIN_EM = {**STEPS, "tempered": False, "validation_fraction": 0}
CANDIDATES, N_MEMBERS, GAMMA = (2, 4), 4, 0.02
PARAMETERS = {
    **{name: {"alpha": 0.05} for name in ("ElasticNet", "Lasso", "PoissonRegressor")},
    **{name: {"gamma": GAMMA} for name in ("RVC", "RVR")},
    "ChainEnsemble": {"n_chains": N_MEMBERS},
    "PLSA": PLAIN_EM,
    "PLSACV": {"candidates": CANDIDATES, "estimator": javelina.PLSA(**PLAIN_EM)},
    "RAkEL": {"labelset_size": 2},  # There are three labels.
    "RVCEnsemble": {"estimator": javelina.RVC(gamma=GAMMA), "n_estimators": N_MEMBERS},
    "RadiusNeighborsClassifier": {"outlier_label": "most_frequent"},
}
# The rows of the largest fit, where a peer would take many seconds on more.
CUTS = sized(tiny={}, usual=dict.fromkeys(KERNEL_MACHINES, 300)) | sized(
    tiny={},
    usual=dict.fromkeys(["ElasticNetCV", "LassoCV", "PLSA"], 20_000)
    | dict.fromkeys(["CalibratedLabelRanking", "ChainEnsemble", "LabelTree"], 10_000)
    | dict.fromkeys(["LabelPowerset", "LogisticRegressionCV", "MLkNN", "PLSACV", "RAkEL"], 5000),
    full={},
)
# The rows of the largest query, likewise.
QUERY_CUTS = sized(
    tiny={},
    usual=dict.fromkeys(["LabelTree", "MLkNN", "PLSA", "RVCEnsemble"], 20_000) | {"PLSACV": 5000},
    full={},
)
NAMES = sized(tiny=["GaussianNB", "KNeighborsRegressor", "RAkEL"], usual=ESTIMATORS)
# Where each library but scikit-learn keeps its estimator of the same name.
ELSEWHERE = {
    "sklearnex.linear_model": ["LogisticRegression", "Ridge"],
    "sklearnex.neighbors": ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"],
    "skglm": sized(tiny=[], usual=[], full=["ElasticNet", "Lasso"]),
}
VARIANTS = {
    "ElasticNet": [{"precompute": True}],
    "Lasso": [{"precompute": True}],
    "LogisticRegression": [{"solver": "newton-cholesky"}],
    "PoissonRegressor": [{"solver": "newton-cholesky"}],
    **{name: [{"algorithm": "brute"}] for name in NAMES if "Neighbors" in name},
}


def their(name, *arguments, **parameters):
    return SCIKIT_LEARN[name](*arguments, **parameters)


def fastrvm_peer(name):
    if find_spec("fastrvm") is None:
        pytest.skip("fastrvm is missing")
    machine = getattr(import_module("fastrvm"), name[:3])(fit_intercept=True, gamma=GAMMA)
    if name == "RVR":
        return machine
    pairs, draws = OneVsOneClassifier(machine), {"max_samples": 0.4, "bootstrap": False}
    return pairs if name == "RVC" else their("BaggingClassifier", pairs, N_MEMBERS, **draws)


def peers_of(name, parameters):
    if name in KERNEL_MACHINES:
        return {"fastrvm": fastrvm_peer(name)}
    if name == "MLkNN":
        searches = peers_of("NearestNeighbors", {"n_neighbors": 10})
        return {who: assembled.MLkNN(search) for who, search in searches.items()}
    if name == "LabelTree":  # A tree of three labels is one model a label.
        tree = {"napkinXC": assembled.NapkinTree()} if find_spec("napkinxc") else {}
        return peers_of("BinaryRelevance", {}) | tree
    nmf = their(
        "NMF", init="random", solver="mu", beta_loss="kullback-leibler", random_state=0, **STEPS
    )
    stand_ins = {
        "BinaryRelevance": their("OneVsRestClassifier", their("LinearSVC")),
        "CalibratedLabelRanking": assembled.LabelRanking(),
        "ChainEnsemble": assembled.Chains(N_MEMBERS),
        "ClassifierChain": their("ClassifierChain", their("LogisticRegression")),
        "LabelPowerset": assembled.Powersets(3),
        "PegasosSVC": their("SGDClassifier", alpha=0.01),
        "PLSA": nmf,
        "PLSACV": assembled.TopicSearch(nmf, CANDIDATES),
        "RAkEL": assembled.Powersets(2),
    }
    if name in stand_ins:
        return {"scikit-learn": stand_ins[name]}
    peers = {"scikit-learn": their(name, **parameters)}
    for variant in VARIANTS.get(name, []):
        peers["scikit-learn, {}={}".format(*dict(variant).popitem())] = their(
            name, **parameters, **variant
        )
    for module, names in ELSEWHERE.items():
        library = module.partition(".")[0]
        if name in names and sized(tiny=None, usual=find_spec(library)):
            peer = getattr(import_module(module), name)(**parameters)
            peers[library.replace("sklearnex", "scikit-learn-intelex")] = peer
    return peers


def entrants(name, interface):
    """Our estimator and the peers that take this input, unfitted and seeded."""
    X, parameters = table(interface, MODEL_ROWS).X, PARAMETERS.get(name, {})
    if name.startswith("Radius"):  # A row has a few neighbours.
        distances = javelina.NearestNeighbors().fit(X).kneighbors()[0]
        parameters = parameters | {"radius": float(np.median(distances))}
    models = {"javelina": getattr(javelina, name)(**parameters), **peers_of(name, parameters)}
    for model in models.values():
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
    return {
        who: model
        for who, model in models.items()
        if not sp.issparse(X) or get_tags(model).input_tags.sparse
    }


def rows_for(name, interface, n_rows, seed=0):
    rows = table(interface, n_rows, seed)
    if name in REGRESSORS:
        return rows.X, rows.counts if name == "PoissonRegressor" else rows.numbers
    return (
        rows.X,
        None if name in UNSUPERVISED else rows.labels if name in MULTILABEL else rows.classes,
    )


def fit(model, X, y, queries):
    """A neighbour model may put off its work until the first search, so that counts too."""
    model.fit(X, y)
    search = getattr(model, "kneighbors", getattr(model, "radius_neighbors", None))
    if search and not isinstance(model, javelina.MLkNN):  # Its fit has searched already.
        search(queries)
    return model


@cache
def blas():
    return ThreadpoolController().select(user_api="blas")


def cell(work, calls, behind, is_small):
    """A row, and each side's result. The peers' BLAS has one thread in every other round.

    Rounds go on while they are brief. Near the floor, the two rivals then run again, each after a
    pause in which the other's threads stop spinning.
    """
    calls = {who: call for who, call in calls.items() if who not in behind}
    best, results, peers = defaultdict(lambda: np.inf), {}, calls.keys() - {"javelina"}

    def run(who, turn):
        with blas().limit(limits=1) if turn % 2 and who != "javelina" else nullcontext():
            seconds, results[who] = timed(calls[who])
        best[who] = min(best[who], seconds)

    for turn in range(MOST_ROUNDS):
        for who in calls:
            run(who, turn)
        peer = min(peers, key=best.get)
        # A small call's first round may be a warm-up.
        if (turn + 1) * best[peer] > ROUND_SECONDS and (turn or not is_small):
            break
    if best[peer] < NEAR_FLOOR * best["javelina"]:
        for who in (peer, "javelina"):
            time.sleep(PAUSE if best[who] > THREADED_SECONDS else 0)
            for turn in range(MOST_ROUNDS if best[who] < ROUND_SECONDS else 1):
                run(who, turn + 1)
    behind |= {who for who in peers if best[who] > FAR_BEHIND * best[peer]}
    row = Row(work, best["javelina"], peer, best[peer])
    print(f"{row.ratio:7.2f}× {peer}, {format_seconds(row.ours)}: {work}")
    return row, results


def held_out_score(model, name, interface, X, y):
    """SGD's model depends on the order of the rows, so its score is a mean over seeds."""
    seeds = harness.SEEDS[1:] if "SGD" in name else ()
    others = [clone(model).set_params(random_state=seed).fit(X, y) for seed in seeds]
    held_out = rows_for(name, interface, HELD_OUT, seed=1)
    return fmean(each.score(*held_out) for each in [model, *others])


def cells_of(name, interface, behind):
    models = entrants(name, interface)
    if len(models) == 1:
        return
    ours, is_sparse = models["javelina"], interface.container == "CSR matrix"
    has_classes = is_classifier(ours) and name not in MULTILABEL

    def raced(method, n_rows, calls):
        given = f", {interface.classes} classes" if has_classes and "fit" in method else ""
        work = f"{name}.{method}, {n_rows:,} × {interface.width} {interface.container}{given}"
        return cell(work, calls, behind[method, n_rows, is_sparse], n_rows <= 100)

    queries = table(interface, 100, seed=1).X
    for n_rows in (100, CUTS.get(name, MANY)):
        X, y = rows_for(name, interface, n_rows)
        calls = {who: partial(fit, clone(model), X, y, queries) for who, model in models.items()}
        row, fitted = raced("fit", n_rows, calls)
        if n_rows > 100 and y is not None and "Neighbors" not in name:  # Those are exact.
            rivals = [fitted[who] for who in ("javelina", row.peer)]
            scores = [held_out_score(model, name, interface, X, y) for model in rivals]
            row.quality = "held-out score {:.3f} against {:.3f}".format(*scores)
            row.quality_met = scores[0] >= scores[1] - SLACK
        yield row

    X, y = rows_for(name, interface, min(MODEL_ROWS, CUTS.get(name, MANY)))
    fitted = {who: model.fit(X, y) for who, model in models.items()}
    if "PLSA" in name:  # Our transform goes on until it converges, or for 100 steps.
        nmf = fitted["scikit-learn"]
        getattr(nmf, "best_", nmf).set_params(max_iter=100, tol=1e-4)
    offered = [method for method in QUERIES if hasattr(ours, method) and interface in CONTAINERS]
    for method in [*offered[: 1 if "Neighbors" in name else None], "partial_fit"]:
        able = {who: model for who, model in fitted.items() if hasattr(model, method)}
        if "javelina" not in able or len(able) == 1:
            continue
        for n_rows in (1, 100, QUERY_CUTS.get(name, MANY)):
            rows = rows_for(name, interface, n_rows)[: 2 if method == "partial_fit" else 1]
            calls = {who: partial(getattr(model, method), *rows) for who, model in able.items()}
            yield raced(method, n_rows, calls)[0]


@cache
def swept(name):
    has_classes = name not in MULTILABEL + REGRESSORS + UNSUPERVISED
    behind = defaultdict(set)
    with warnings.catch_warnings(action="ignore"):
        return [
            row
            for interface in (INTERFACES if has_classes else CONTAINERS)
            for row in cells_of(name, interface, behind)
        ]


@pytest.mark.study
@pytest.mark.parametrize("name", NAMES)
def test_worst_cell(report, name):
    cells = swept(name)
    worst = min(cells, key=lambda row: (row.quality_met, row.ratio))
    mean = geometric_mean(row.ratio for row in cells)
    quality = f"{worst.work.partition('.')[2]}; {len(cells)} cells have a mean of {mean:.3g}×"
    quality += "" if worst.quality_met else f"; {worst.quality}"
    work = f"{name}, worst interface (generated)"
    report.add(replace(worst, work=work, floor=WORST_FLOOR, quality=quality))


@pytest.mark.study
def test_mean(report):
    cells = [row for name in NAMES for row in swept(name)]
    ours, theirs = (geometric_mean(getattr(row, at) for row in cells) for at in ("ours", "theirs"))
    under = sum(row.ratio < WORST_FLOOR for row in cells)
    quality = f"{len(cells):,} cells, of which {under} are under {WORST_FLOOR}×"
    work = "All interfaces, geometric mean (generated)"
    report.add(Row(work, ours, "each cell's fastest", theirs, MEAN_FLOOR, quality))


@pytest.mark.study
def test_logistic_regression_on_a_frame(report):
    interface, n_rows = Interface("pandas frame", "string", 28, 2), 3 * MANY
    (X, y, *_), held_out = table(interface, n_rows), table(interface, HELD_OUT, seed=1)[:2]
    models, one_row = entrants("LogisticRegression", interface), X[:1]
    ours = models.pop("javelina")

    def accuracy(*fitted):
        scores = [model.score(*held_out) for model in fitted]
        return "held-out score {:.3f} against {:.3f}".format(*scores), scores[0] >= scores[
            1
        ] - SLACK

    for work, call, quality, rounds in [
        ("fit with string classes", lambda model: model.fit(X, y), accuracy, 2),
        ("predict_proba", lambda model: model.predict_proba(X), None, 5),
        ("predict one row", lambda model: model.predict(one_row), None, 20),
    ]:
        title = f"LogisticRegression, generated {n_rows:,} × 28 frame, {work}"
        peers = {who: partial(call, model) for who, model in models.items()}
        report.add(
            race(title, partial(call, ours), peers, floor=1.5, quality=quality, rounds=rounds)
        )
