"""Relevance vector machines beside their users' other choices: SVC and a Gaussian process.

Ours gets the tables raw, and the peers get them standardised. Figures on the everyday tables are
means over three splits.
"""

from functools import partial
from statistics import fmean

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from bench.harness import SEEDS, race_seeds, sized, timed
from bench.peers.intelex_svc import svc_class
from bench.rows import Row, everyday
from bench.workloads.everyday import NAMES, everyday_table
from bench.workloads.rvm import (
    generated_regression,
    housing,
    one_feature_from_the_others,
    sixteen_classes,
)
from javelina import RVC, RVR
from tests.memory import peak_memory

pytestmark = pytest.mark.filterwarnings("ignore")
IS_TINY = sized(tiny=True, usual=False)
SEARCHED_ROWS = sized(tiny=100, usual=2000, full=20_000)  # SVC's search takes minutes on all
FITTED_ROWS = sized(tiny=200, usual=20_000)
MAX_BYTES = 2e9


def searched_svc(X, y, **parameters):
    scale = 1 / (X.shape[1] * X.var())
    grid = {"C": [1, 10, 100], "gamma": [scale * factor for factor in (0.1, 0.3, 1, 3)]}
    return GridSearchCV(SVC(**parameters), grid, cv=3, n_jobs=-1).fit(X, y)


def training_rows(name, seed, most, standardised=True):
    table = everyday_table(name, standardised, seed)
    return table.X[:most], table.y[:most]


def cut(name, most):
    is_cut = most is not None and len(everyday_table(name, True).y) > most
    return f"{name}, first {most:,} rows" if is_cut else name


def test_a_given_width_beside_svc(report):
    def row(name):
        tables = [everyday_table(name, True, seed) for seed in SEEDS]

        def quality(ours, theirs):
            evidence = fmean(model.log_evidence_.sum() for model in ours)
            score, other = (
                fmean(model.score(*table[3:]) for model, table in zip(models, tables, strict=True))
                for models in (ours, theirs)
            )
            text = f"log evidence {evidence:,.1f}, accuracy {score:.2%} against {other:.2%}"
            return text, IS_TINY or score >= other - 0.07

        def fit(kind, seed):
            X, y = training_rows(name, seed, FITTED_ROWS)
            return kind(gamma=1 / X.shape[1]).fit(X, y)

        intelex = svc_class()
        peers = {"SVC": partial(fit, SVC), "intelex's SVC": intelex and partial(fit, intelex)}
        work = f"RVC(gamma=1/d), {cut(name, FITTED_ROWS)}"
        return race_seeds(work, partial(fit, RVC), peers, quality=quality, rounds=1)

    rows, work = [row(name) for name in NAMES], "RVC(gamma=1/d), everyday tables"
    report.add(*everyday(work, rows, worst_floor=0.1, mean_floor=1 / 3))


def defaults_beside_svc(name, seed):
    """Seconds, accuracy, vectors and log-loss: ours, then the search's."""
    raw, table = (everyday_table(name, standardised, seed) for standardised in (False, True))
    X, y = training_rows(name, seed, SEARCHED_ROWS)
    seconds, ours = timed(partial(RVC().fit, *training_rows(name, seed, SEARCHED_ROWS, False)))
    their_seconds, search = timed(partial(searched_svc, X, y))
    platt = SVC(probability=True, random_state=0, **search.best_params_).fit(X, y)
    return [
        [taken, scorer.score(rows, raw.y_test), len(vectors), log_loss(raw.y_test, probable(rows))]
        for taken, scorer, probable, vectors, rows in [
            (seconds, ours, ours.predict_proba, ours.relevance_, raw.X_test),
            (their_seconds, search, platt.predict_proba, platt.support_, table.X_test),
        ]
    ]


def described(ours, theirs):
    return (
        f"accuracy {ours[1]:.2%} against {theirs[1]:.2%}, {ours[2]:.0f} vectors against "
        f"{theirs[2]:.0f}, log-loss {ours[3]:.3f} against {theirs[3]:.3f}"
    )


@pytest.mark.study
def test_defaults_beside_a_searched_svc(report):
    defaults_beside_svc(NAMES[0], 0)  # starts the search's workers
    figures = np.mean([[defaults_beside_svc(name, seed) for name in NAMES] for seed in SEEDS], 0)
    work, peer = "RVC()", "SVC's search"
    rows = [
        Row(
            f"{work}, {cut(name, SEARCHED_ROWS)}",
            ours[0],
            peer,
            theirs[0],
            None,
            described(ours, theirs),
            IS_TINY or bool(ours[1] >= theirs[1] - 0.04),
        )
        for name, (ours, theirs) in zip(NAMES, figures, strict=True)
    ]
    *rows, worst, mean = everyday(f"{work}, everyday tables", rows, worst_floor=1, mean_floor=3)
    ours, theirs = figures.mean(axis=0)
    mean.quality = "means: " + described(ours, theirs)
    is_as_good = ours[1] >= theirs[1] - 0.003 and ours[3] <= theirs[3]
    mean.quality_met = IS_TINY or bool(is_as_good and 2 * ours[2] <= theirs[2])
    report.add(*rows, worst, mean)


@pytest.mark.study
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_sixteen_classes_with_few_labels(report, class_weight):
    runs = []
    for seed in SEEDS:
        X, y, test_X, test_y = sixteen_classes(seed, sized(tiny=0.02, usual=0.1))
        ours = RVC(class_weight=class_weight)
        fits = (
            timed(partial(ours.fit, X, y)),
            timed(partial(searched_svc, X, y, class_weight=class_weight)),
        )
        measure = balanced_accuracy_score if class_weight else lambda a, b: np.mean(a == b)
        runs.append([[seconds, measure(test_y, model.predict(test_X))] for seconds, model in fits])
    (seconds, score), (their_seconds, other) = np.mean(runs, axis=0)
    quality = (
        f"{'mean over classes' if class_weight else 'accuracy'} {score:.2%} against {other:.2%}"
    )
    work = f"RVC(), Indian Pines, 16 classes, class_weight={class_weight}"
    is_met = IS_TINY or score >= other - 0.015
    report.add(Row(work, seconds, "SVC's search", their_seconds, None, quality, is_met))


def coverage_and_score(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(abs(y - mean) <= 1.96 * std), model.score(X, y)


def regressions(sizes):
    """Each table at each size that it has rows for, and at least once."""
    for name in ["HIGGS", *NAMES]:
        found = {len(one_feature_from_the_others(name, size, 0)[1]) for size in sizes}
        yield from ((name, size) for size in sorted(found))


@pytest.mark.study
def test_default_intervals(report):
    covered, seconds = {}, 0
    for name, size in regressions(sized(tiny=[300], usual=[300, 1500])):
        runs = []
        for seed in SEEDS:
            X, y, *test = one_feature_from_the_others(name, size, seed)
            taken, model = timed(partial(RVR().fit, X, y))
            runs.append(coverage_and_score(model, *test)[0])
            seconds += taken / len(SEEDS)
        covered[name, size] = fmean(runs)
    low, high = min(covered.values()), max(covered.values())
    quality = f"95% intervals cover {low:.1%} to {high:.1%}"
    work = f"RVR(), {len(covered)} regressions on HIGGS and the everyday tables, together"
    report.add(Row(work, seconds, quality=quality, quality_met=low >= 0.85 and high <= 0.99))


@pytest.mark.study
def test_regression_beside_a_gaussian_process(report):
    rows, shortfalls = [], []
    for name, size in regressions(sized(tiny=[100], usual=[1000], full=[300, 1000, 1500])):
        runs = []
        for seed in SEEDS:
            X, y, *test = one_feature_from_the_others(name, size, seed)
            kernel = ConstantKernel() * RBF(np.sqrt(X.shape[1])) + WhiteKernel(0.1)
            models = RVR(), GaussianProcessRegressor(kernel, normalize_y=True)
            fits = [timed(partial(model.fit, X, y)) for model in models]
            runs.append([[taken, *coverage_and_score(model, *test)] for taken, model in fits])
        (seconds, covered, score), (their_seconds, _, other) = np.mean(runs, axis=0)
        shortfalls.append(other - score)
        work, peer = f"RVR(), {name}, {size:,} rows", "scikit-learn's Gaussian process"
        quality = f"covers {covered:.1%}; R² {score:.3f} against {other:.3f}"
        is_met = IS_TINY or 0.88 <= covered <= 0.985
        floor = 5 if size >= 1000 else None
        rows.append(Row(work, seconds, peer, their_seconds, floor, quality, is_met))
    n_near = sum(shortfall <= 0.02 for shortfall in shortfalls)
    quality = f"R² within 0.02 of the Gaussian process's on {n_near} of {len(rows)}"
    seconds, is_met = sum(row.ours for row in rows), IS_TINY or 12 * n_near >= 10 * len(rows)
    report.add(*rows, Row("RVR(), all regressions", seconds, quality=quality, quality_met=is_met))


@pytest.mark.study
def test_columns_of_noise(report):
    n_rows, runs = sized(tiny=200, usual=1000), []
    for seed in SEEDS:
        X, y = make_friedman1(n_rows + 5000, 40, noise=1, random_state=10 + seed)
        seconds, model = timed(partial(RVR().fit, X[:n_rows], y[:n_rows]))
        runs.append([seconds, model.score(X[n_rows:], y[n_rows:]), len(model.relevance_)])
    seconds, score, kept = np.mean(runs, axis=0)
    work = f"RVR(), Friedman's function among 40 generated columns, {n_rows:,} rows"
    quality = f"R² {score:.3f} with {kept:.0f} vectors"
    report.add(Row(work, seconds, quality=quality, quality_met=IS_TINY or score >= 0.94))

    generator = np.random.default_rng(10)
    X = generator.standard_normal((n_rows, 80))
    y = np.sin(X[:, 0]) + X[:, 1] + generator.normal(0, 0.3, n_rows)
    seconds, model = timed(partial(RVR().fit, X, y))
    noise, kept = model.noise_variance_, len(model.relevance_)
    work = f"RVR(), two of 80 generated columns, {n_rows:,} rows"
    quality, is_met = f"noise {noise:.3f} for 0.09, {kept} vectors", abs(noise - 0.1) < 0.03
    report.add(Row(work, seconds, quality=quality, quality_met=IS_TINY or is_met, limit=1.5))


def covered_in_fifths(model, X, y):
    """The text and the verdict, for both kinds of interval."""
    (mean, std), (lower, upper) = model.predict(X, return_std=True), model.predict_interval(X)
    inside = np.array([abs(y - mean) <= 1.96 * std, (lower <= y) & (y <= upper)])
    shares = np.array([inside[:, rows].mean(1) for rows in np.array_split(mean.argsort(), 5)])
    low, high = shares.min(), shares.max()
    return f"each fifth is covered {low:.1%} to {high:.1%}", 0.92 <= low <= high <= 0.98


def beside_boosting(work, X, y, test, least_score):
    seconds, model = timed(partial(RVR().fit, X, y))
    their_seconds = min(timed(partial(HistGradientBoostingRegressor().fit, X, y))[0] for _ in "abc")
    score, (covered, holds) = model.score(*test), covered_in_fifths(model, *test)
    quality = f"R² {score:.4f} for {least_score:.4f}, {len(model.relevance_)} vectors; {covered}"
    peak = peak_memory(partial(RVR().fit, X, y))
    is_met = IS_TINY or (score >= least_score and holds and peak < MAX_BYTES)
    return Row(work, seconds, "gradient boosting", their_seconds, 1 / 25, quality, is_met, peak)


@pytest.mark.study
def test_housing(report):
    X, y, *test = housing()
    X, y = (table[:: sized(tiny=50, usual=1)] for table in (X, y))
    report.add(beside_boosting(f"RVR(), housing, {len(y):,} raw rows", X, y, test, 0.78))


@pytest.mark.study
def test_many_rows(report):
    (X, y), test = (
        generated_regression(sized(tiny=3000, usual=200_000)),
        generated_regression(50_000, 1),
    )
    tenth = RVR().fit(X[: len(y) // 10], y[: len(y) // 10]).score(*test)
    report.add(beside_boosting(f"RVR(), {len(y):,} generated rows", X, y, test, tenth))


@pytest.mark.study
def test_a_noise_that_grows_with_the_target(report):
    n_rows = sized(tiny=300, usual=3000)
    X, y = generated_regression(n_rows + 20_000, noise=0)
    y *= np.random.default_rng(1).normal(1, 0.15, len(y))
    seconds, model = timed(partial(RVR().fit, X[:n_rows], y[:n_rows]))
    quality, holds = covered_in_fifths(model, X[n_rows:], y[n_rows:])
    work = f"RVR(), {n_rows:,} generated rows whose noise grows with the target"
    report.add(Row(work, seconds, quality=quality, quality_met=IS_TINY or holds))
