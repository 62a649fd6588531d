"""Chains and powersets against scikit-learn's parts, and all multi-label learners side by side.

The peers get the same orders and members. Their BLAS has one thread, since more slow them down.
"""

import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import javelina
from bench.harness import best_in_turn, sized, study_case, timed
from bench.rows import Row, everyday
from bench.workloads.multilabel import mulan
from javelina.multilabel import evaluate

SMALL, LARGE = ["emotions", "scene", "yeast", "enron"], ["bibtex", "tmc2007"]
SETS = sized(tiny=SMALL[:1], usual=SMALL + LARGE)
IS_TINY = sized(tiny=True, usual=False)
MEAN_FLOORS = {"Ten chains": 15, "LabelPowerset": 10, "RAkEL": 10}
WORST_FLOOR = 3
SLACK = 0.01
LONG_SECONDS = 1  # a peer that takes longer is timed once
MEASURES = {
    "subset_accuracy": "Subset accuracy",
    "example_f1": "Example F1",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "hamming_loss": "Hamming loss",
    "precision_at_1": "P@1",
}


def their_chains(model, X, Y):
    chains = [ClassifierChain(LogisticRegression(), order=each).fit(X, Y) for each in model.orders_]
    return lambda rows: np.mean([chain.predict_proba(rows) for chain in chains], axis=0) > 0.5


def their_powersets(model, X, Y):
    members, fitted = getattr(model, "members_", [np.arange(Y.shape[1])]), []
    for labels in members:
        sets, y = np.unique(Y[:, labels], axis=0, return_inverse=True)
        fitted.append((labels, sets, LinearSVC(random_state=0).fit(X, y)))

    def predict(rows):
        votes = np.zeros((rows.shape[0], Y.shape[1]))
        for labels, sets, learner in fitted:
            votes[:, labels] += sets[learner.predict(rows)]
        return votes > np.bincount(np.concatenate(members)) / 2

    return predict


ENTRANTS = {
    "Ten chains": (javelina.ChainEnsemble(random_state=0), their_chains),
    "LabelPowerset": (javelina.LabelPowerset(), their_powersets),
    "RAkEL": (javelina.RAkEL(random_state=0), their_powersets),
}


def peers_time(call):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        first = timed(call)
        return first if first[0] > LONG_SECONDS or IS_TINY else best_in_turn({"": call}, 2)[""]


@cache
def raced(kind, name):
    """The rows of the fit and of the prediction."""
    (model, peer), (X, Y, X_test, Y_test) = ENTRANTS[kind], mulan(name)
    ours = best_in_turn({"fit": lambda: model.fit(X, Y), "predict": lambda: model.predict(X_test)})
    fit_seconds, predict = peers_time(lambda: peer(model, X, Y))
    predict_seconds, predicted = peers_time(lambda: predict(X_test))
    own, theirs = (evaluate(Y_test, each) for each in (ours["predict"][1], predicted))
    judged = ("subset_accuracy", "micro_f1", "macro_f1")
    text = ", ".join(f"{MEASURES[key]} {own[key]:.3f} against {theirs[key]:.3f}" for key in judged)
    is_met = all(own[key] >= theirs[key] - SLACK for key in judged)
    return {
        step: Row(
            f"{kind}, {step}, {name}",
            ours[step][0],
            "scikit-learn",
            seconds,
            WORST_FLOOR,
            text,
            is_met,
        )
        for step, seconds in (("fit", fit_seconds), ("predict", predict_seconds))
    }


@pytest.mark.parametrize("kind", ENTRANTS)
@pytest.mark.parametrize("name", [study_case(name) if name in LARGE else name for name in SETS])
def test_one_set(report, name, kind):
    report.add(*raced(kind, name).values())


@pytest.mark.study
@pytest.mark.parametrize("kind", ENTRANTS)
def test_the_mean_of_all_sets(report, kind):
    for step in ("fit", "predict"):
        rows = [raced(kind, name)[step] for name in SETS]
        floors = {"worst_floor": WORST_FLOOR, "mean_floor": MEAN_FLOORS[kind]}
        report.add(everyday(f"{kind}, {step}", rows, **floors)[-1])


def multilearns_powersets(model, X, Y):
    """Its `RakelO` is this vote, over members of its own drawing."""
    cluster, ensemble, transform = (
        import_module(f"skmultilearn.{part}")
        for part in ("cluster", "ensemble", "problem_transform")
    )
    peer = transform.LabelPowerset(LinearSVC(random_state=0), [isinstance(X, np.ndarray), True])
    if hasattr(model, "members_"):
        members = cluster.FixedLabelSpaceClusterer([each.tolist() for each in model.members_])
        peer = ensemble.MajorityVotingClassifier(peer, members, [False, False])
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return peer.fit(X, Y)


@pytest.mark.study
@pytest.mark.parametrize("kind", ["LabelPowerset", "RAkEL"])
@pytest.mark.parametrize("name", sized(tiny=SMALL[:1], usual=SMALL, full=SMALL + LARGE))
def test_prediction_against_scikit_multilearn(report, name, kind):
    X, Y, X_test, _ = mulan(name)
    model = ENTRANTS[kind][0].fit(X, Y)
    seconds, own = best_in_turn({"": lambda: model.predict(X_test)})[""]
    row = Row(f"{kind}, predict, {name}, whole library", seconds, "scikit-multilearn-ng")
    if find_spec("skmultilearn"):
        if sp.issparse(X):  # It takes no sparse array.
            X, X_test = sp.csr_matrix(X), sp.csr_matrix(X_test)
        peer = multilearns_powersets(model, X, Y)
        row.theirs, predicted = peers_time(lambda: peer.predict(X_test))
        unlike = np.mean(own != predicted.toarray())
        row.floor, row.quality_met = WORST_FLOOR, unlike < SLACK
        row.quality = f"{unlike:.2%} of the labels differ"
    report.add(row)


@pytest.mark.parametrize("name", [study_case(name) if name in LARGE else name for name in SETS])
def test_calibration(report, name):
    """The rival's C is the best on the test rows, which flatters it."""
    X, Y, X_test, Y_test = mulan(name)

    def log_loss(model):
        return evaluate(Y_test, scores=model.predict_proba(X_test), metrics="log_loss")["log_loss"]

    model = javelina.BinaryRelevance(calibrate=True, random_state=0)
    seconds, _ = best_in_turn({"fit": lambda: model.fit(X, Y)}, 1)["fit"]
    grid = sized(tiny=[0.1], usual=[0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100])
    rivals = [javelina.LogisticRegression(C=C) for C in grid]
    ours, best = (
        log_loss(model),
        min(log_loss(javelina.BinaryRelevance(each).fit(X, Y)) for each in rivals),
    )
    text = f"log-loss {ours:.3f} against a tuned logistic tagger's {best:.3f}"
    report.add(
        Row(f"calibrate=True, {name}", seconds, quality=text, quality_met=ours <= 1.05 * best)
    )


LEARNERS = [
    "BinaryRelevance()",
    'BinaryRelevance(threshold="micro_f1", min_labels=1)',
    'BinaryRelevance(threshold="macro_f1")',
    "LabelTree()",
    "CalibratedLabelRanking()",
    "MLkNN()",
    "ClassifierChain()",
    "ClassifierChain(LinearSVC())",
    "ChainEnsemble()",
    "ChainEnsemble(LinearSVC())",
    'ChainEnsemble(threshold="micro_f1", min_labels=1)',
    "LabelPowerset()",
    "RAkEL()",
]


@pytest.mark.study
def test_all_learners(report):
    classes = {name: getattr(javelina, name) for name in javelina.__all__ if name[0].isupper()}
    lines = []
    for call in LEARNERS:
        model, figures = eval(call, classes), []
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        for X, Y, X_test, Y_test in map(mulan, SETS):
            score = getattr(model.fit(X, Y), "decision_function", None) or model.predict_proba
            found = evaluate(Y_test, model.predict(X_test), score(X_test), metrics=list(MEASURES))
            figures.append([found[key] for key in MEASURES])
        lines.append([f"`{call}`", *(f"{mean:.3f}" for mean in np.mean(figures, axis=0))])
    title = f"Means over the test rows of {', '.join(SETS)}"
    report.table("multi-label learners", title, ["Learner", *MEASURES.values()], lines)
