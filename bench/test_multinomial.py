"""Logistic regression where it is hard: many classes, nearly separable rows, and an L1 term.

scikit-learn's default solver and intelex's count even where they stop short of our objective.
"""

from dataclasses import replace
from functools import partial

import pytest
from sklearn import linear_model
from sklearn.base import clone

from bench.harness import best_in_turn, race, sized
from bench.peers import intelex
from bench.rows import Row
from bench.test_linear_tables import AS_GOOD, against_the_best
from bench.workloads.multinomial import normal_table, package_prefixes, probe, sequences
from bench.workloads.tables import Shape, generated_table
from javelina import LinearSVC, LogisticRegression
from tests.reference.linear import fitted_objective, multinomial_objective

pytestmark = pytest.mark.filterwarnings("ignore")  # peers that stop short say so
FLOOR = 1.5


def no_worse(objective):
    def quality(ours, theirs):
        if theirs is None:
            return f"objective {objective(ours):,.5g}", True
        reached, peers = objective(ours), objective(theirs)
        return f"objective {reached:,.5g}; peer {peers:,.5g}", reached <= AS_GOOD * peers

    return quality


@pytest.mark.study
def test_text_classes(report):
    """saga is several times faster here than scikit-learn's default, or its Newton method."""
    X, y = package_prefixes(sized(tiny=500, usual=40_000))
    ours, saga = LogisticRegression(), linear_model.LogisticRegression(solver="saga")
    work = f"Multinomial, {len(y):,} Debian packages' text, {y.max() + 1} classes"
    peers, quality = {"saga": partial(saga.fit, X, y)}, no_worse(partial(fitted_objective, X, y))
    row = race(work, partial(ours.fit, X, y), peers, floor=FLOOR, quality=quality, rounds=2)
    report.add(replace(row, limit=2))


@pytest.mark.study
@pytest.mark.parametrize("standardised", [True, False])
def test_a_probe_of_embeddings(report, standardised):
    X, y = probe(*sized(tiny=(300, 5), usual=(15_000, 60)), standardised)
    ours, theirs = LogisticRegression(), intelex.logistic_regression(1.0)
    scaling = "standardised" if standardised else "unit rows"
    work = f"Multinomial, {len(y):,} embeddings, {y.max() + 1} classes, {scaling}"
    peers = {"scikit-learn-intelex": theirs and partial(theirs.fit, X, y)}
    quality = no_worse(partial(fitted_objective, X, y, like=ours))
    report.add(race(work, partial(ours.fit, X, y), peers, floor=2, quality=quality, rounds=2))


def test_a_standardised_one_hot_table(report):
    X, y = sequences(sized(tiny=200, usual=2233))
    work = f"Multinomial, generated one-hot table, standardised, {len(X):,} × {X.shape[1]}"
    report.add(against_the_best(work, LogisticRegression(), X, y, floor=FLOOR, rounds=10))


def test_a_wide_table(report):
    X, y = normal_table(*sized(tiny=(30, 500), usual=(300, 20_000)), 2)
    work = f"Logistic regression, generated {len(X)} × {X.shape[1]:,}"
    report.add(against_the_best(work, LogisticRegression(), X, y, floor=FLOOR, rounds=10))


def test_nearly_separable_sparse_rows(report):
    shape = Shape(11, *sized(tiny=(240, 200), usual=(1205, 1075)), 6, 0.01, "standardised", 100)
    work, model = f"LinearSVC, generated {shape}", LinearSVC(C=shape.C)
    report.add(against_the_best(work, model, *generated_table(shape), floor=FLOOR))


def test_l1_time_grows_with_the_rows(report):
    X, y = normal_table(sized(tiny=1000, usual=30_000), 30, 5)
    ours = LogisticRegression(l1_ratio=1)
    saga = linear_model.LogisticRegression(solver="saga", l1_ratio=1, random_state=0)
    if saga.get_params().get("penalty") == "l2":  # before scikit-learn 1.8
        saga.set_params(penalty="l1")

    def objective(model):
        ridge = multinomial_objective(X, y, model.coef_, model.intercept_, C=1)
        return ridge + (abs(model.coef_) - model.coef_**2 / 2).sum()

    work, peers = f"L1 multinomial, generated {len(y):,} × 30", {"saga": partial(saga.fit, X, y)}
    quality = no_worse(objective)
    whole = race(work, partial(ours.fit, X, y), peers, floor=FLOOR, quality=quality, rounds=2)
    tenth = best_in_turn({"": partial(clone(ours).fit, X[::10].copy(), y[::10])})[""][0]
    report.add(
        whole, Row(f"{work}, growth", whole.ours, "our ten fits of a tenth", 10 * tenth, 0.8)
    )
