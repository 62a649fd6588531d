"""Relevance vector machines against SVC and fastrvm, and Dong and Tian's studies.

An RVM depends on the order of its rows, so its figures are means over three shuffles.
"""

from functools import cache, partial
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from bench.harness import SEEDS, best_in_turn, race, race_seeds, sized, timed
from bench.peers import fastrvm
from bench.rows import Row
from bench.workloads.rvm import generated_regression
from javelina import RVC, RVR, RVCEnsemble
from tests.reference import rvm as reference
from tests.rvm import data
from tests.rvm.data import GAMMA, ripley

# Dong and Tian's Table 3, in seconds: class 1 against classes 2 to 9, then class 2, and so on.
PAPER_CLASS_SIZES = [632, 364, 224, 335, 228, 425, 1133, 289, 614]
PAPER_PAIRS = [
    [51.2, 37.7, 50.7, 38.8, 63.5, 269.1, 45.8, 284.9],
    [13.7, 35.9, 15.1, 26.7, 178.9, 17.3, 189.5],
    [11.3, 6.3, 17.5, 148.6, 9.1, 36.1],
    [12.4, 23.2, 163.0, 15.3, 41.4],
    [19.6, 163.6, 11.1, 102.4],
    [197.1, 20.4, 249.5],
    [141.6, 575.3],
    [119.3],
]
# Their Table 4, for 32 members: the worst, best and mean member, and the vote.
PAPER_ENSEMBLES = {
    0.2: "81.67 / 84.43 / 82.85 / 87.94",
    0.4: "86.31 / 88.55 / 87.43 / 90.79",
    0.6: "88.36 / 90.39 / 89.28 / 91.52",
    0.8: "89.52 / 90.86 / 90.29 / 91.71",
}


# A tiny run has a tenth of the pixels, and the NumPy reference scores 66.5% on half of those.
LEAST_ACCURACY = sized(tiny=0.665, usual=0.903)
LEAST_EVIDENCE = sized(tiny=-np.inf, usual=-1865)
FIFTH = sized(tiny=2, usual=5)  # the step between its rows


@cache
def indian_pines():
    return tuple(part[:: sized(tiny=10, usual=1)] for part in data.indian_pines())


def shuffled(seed, X, y):
    order = np.random.default_rng(seed).permutation(len(y))
    return X[order], y[order]


@cache
def pixels(seed, step=1):
    X, y, _, _ = indian_pines()
    return shuffled(seed, X[::step], y[::step])


def fit(seed, step=1, **parameters):
    return RVC(gamma=GAMMA, **parameters).fit(*pixels(seed, step))


def fit_classes(classes, **parameters):
    X, y, _, _ = indian_pines()
    rows = np.isin(y, classes)
    return RVC(gamma=GAMMA, **parameters).fit(X[rows], y[rows])


def fit_svc(seed):
    return SVC(C=100, gamma=GAMMA).fit(*pixels(seed))


def accuracy(models):
    return fmean(model.score(*indian_pines()[2:]) for model in models)


@cache
def singles():
    return [fit(seed) for seed in SEEDS]


def test_fit_against_svc(report):
    def quality(ours, theirs):
        score, evidence = accuracy(ours), fmean(model.log_evidence_.sum() for model in ours)
        kept = fmean(len(model.relevance_) for model in ours)
        support = fmean(len(model.support_) for model in theirs)
        text = (
            f"{score:.2%} (SVC {accuracy(theirs):.2%}, the paper's RVM 91.26%), "
            f"log evidence {evidence:.0f}, {kept:.0f} vectors against {support:.0f}"
        )
        return text, score >= LEAST_ACCURACY and evidence >= LEAST_EVIDENCE and 2 * kept <= support

    work = "RVC fit, Indian Pines"
    report.add(race_seeds(work, fit, {"SVC": fit_svc}, floor=1 / 20, quality=quality))


@pytest.mark.study
def test_refit(report):
    def quality(ours, theirs):
        kept = fmean(len(model.relevance_) for model in ours)
        text = f"{accuracy(ours):.2%} (SVC {accuracy(theirs):.2%}), {kept:.0f} vectors"
        return text, accuracy(ours) >= sized(tiny=LEAST_ACCURACY, usual=0.918)

    work, refitted = "RVC(refit=True) fit, Indian Pines", partial(fit, refit=True)
    report.add(race_seeds(work, refitted, {"SVC": fit_svc}, quality=quality, rounds=1))


@pytest.mark.study
def test_one_thread_and_each_strategy(report):
    strategies = {f"our {name}": partial(fit, 0, parallel=name) for name in ("multiclass", "matop")}
    best = best_in_turn({"auto": partial(fit, 0), "alone": partial(fit, 0, n_jobs=1), **strategies})
    (seconds, ours), (alone, model) = best["auto"], best["alone"]
    same = np.array_equal(model.log_evidence_, ours.log_evidence_)
    work = "RVC fit, Indian Pines in one row order, all threads"
    report.add(Row(work, seconds, "ours on one thread", alone, 1.7, "same bits", same))
    rival = min(strategies, key=lambda name: best[name][0])
    report.add(Row('RVC, parallel="auto", 9 classes', seconds, rival, best[rival][0], 1 / 1.1))


@pytest.mark.study
def test_fit_against_the_reference(report, full):
    """The reference takes a minute on all the pixels, so it runs once an order."""
    _, _, test_X, test_y = indian_pines()
    step, name = (1, "") if full else (FIFTH, "a fifth of ")
    runs = [timed(partial(reference.fit_pairs, *pixels(seed, step), GAMMA)) for seed in SEEDS]
    other = fmean(np.mean(predict(test_X) == test_y) for _, predict in runs)

    def quality(ours, _):
        return f"{accuracy(ours):.2%} against {other:.2%}", accuracy(singles()) >= LEAST_ACCURACY

    work = f"RVC fit beside the reference, {name}Indian Pines"
    row = race_seeds(work, partial(fit, step=step), {}, floor=2, quality=quality)
    row.peer, row.theirs = "our NumPy reference", fmean(seconds for seconds, _ in runs)
    report.add(row)


def test_a_fifth_against_fastrvm(report):
    def quality(ours, theirs):
        if theirs is None:
            return f"{accuracy(ours):.2%}", True
        score, other = accuracy(ours), accuracy(theirs)
        return f"{score:.2%} against {other:.2%}", score >= other

    peer = fastrvm.classifier(GAMMA)
    peers = {"fastrvm": peer and (lambda seed: peer(*pixels(seed, FIFTH)))}
    work = "RVC fit, a fifth of Indian Pines"
    report.add(race_seeds(work, partial(fit, step=FIFTH), peers, floor=10, quality=quality))


def test_predict(report):
    queries, machines = indian_pines()[2], [fit_svc(seed) for seed in SEEDS]
    peers = {"SVC": lambda seed: machines[seed].predict(queries)}
    work = "RVC predict, Indian Pines"
    report.add(race_seeds(work, lambda seed: singles()[seed].predict(queries), peers, floor=20))


@pytest.mark.study
def test_choice_of_strategy_for_two_classes(report):
    """Threaded BLAS takes the solver along another path, so one problem would compare luck."""
    y = indian_pines()[1]
    classes, sizes = np.unique(y, return_counts=True)
    largest, *others = classes[np.argsort(-sizes)]

    def fit_pairs(parallel):
        return [fit_classes([largest, other], parallel=parallel) for other in others]

    peers = {f"our {name}": partial(fit_pairs, name) for name in ("multiclass", "matop")}
    work = 'RVC, parallel="auto", 2 classes: the largest against each other one'
    report.add(race(work, partial(fit_pairs, "auto"), peers, floor=1 / 1.1))


@pytest.mark.study
def test_regression_against_fastrvm(report):
    (X, y), (test_X, test_y) = (
        generated_regression(sized(tiny=300, usual=5000)),
        generated_regression(20_000, seed=1),
    )

    def error(models):
        return fmean(np.sqrt(np.mean((model.predict(test_X) - test_y) ** 2)) for model in models)

    def quality(ours, theirs):
        if theirs is None:
            return f"test RMSE {error(ours):.4f}", True
        slack = sized(tiny=1.05, usual=1)  # on few rows, either optimum may be the luckier
        found, other = error(ours), error(theirs)
        return f"test RMSE {found:.4f} against {other:.4f}", found <= slack * other

    def ours(seed):
        return RVR(gamma="scale", noise="gaussian").fit(*shuffled(seed, X, y))

    peer = fastrvm.regressor("scale")
    peers = {"fastrvm": peer and (lambda seed: peer(*shuffled(seed, X, y)))}
    work = f"RVR fit, {len(y):,} generated rows"
    report.add(race_seeds(work, ours, peers, floor=2, quality=quality))


@pytest.mark.study
def test_time_of_each_pair(report):
    classes, sizes = np.unique(data.indian_pines()[1], return_counts=True)
    by_size = dict(zip(sizes, classes, strict=True))
    pairs = combinations([by_size[size] for size in PAPER_CLASS_SIZES], 2)
    lines = []
    for first, papers in enumerate(PAPER_PAIRS, 1):
        ours = [timed(partial(fit_classes, next(pairs), n_jobs=1))[0] for _ in papers]
        cells = [f"{mine:.2f} ({theirs})" for mine, theirs in zip(ours, papers, strict=True)]
        lines.append([first, *[""] * (first - 1), *cells])
    title = "RVC: seconds a pair on one thread (Dong and Tian's Table 3 in brackets)"
    report.table("rvm-pairs", title, ["Class", *range(2, 10)], lines)


@pytest.mark.study
@pytest.mark.parametrize("members", ["tipping", "default"])
def test_ensembles(report, members):
    lines, is_default = [], members == "default"
    name = "RVC()" if is_default else f"RVC(gamma={GAMMA})"
    for rate in sized(tiny=[0.4], usual=[0.2, 0.4, 0.6][: 2 + is_default], full=PAPER_ENSEMBLES):
        runs = []
        for seed in SEEDS:
            settings = {"n_estimators": sized(tiny=2, usual=32), "random_state": seed}
            member = None if is_default else RVC(gamma=GAMMA)
            model = RVCEnsemble(member, sample_rate=rate, **settings)
            seconds, _ = timed(partial(model.fit, *pixels(seed)))
            scores, vote = [accuracy([each]) for each in model.estimators_], accuracy([model])
            runs.append([seconds, min(scores), max(scores), fmean(scores), vote])
        seconds, *figures = np.mean(runs, axis=0)
        ours = " / ".join(f"{100 * figure:.2f}" for figure in figures)
        lines.append([rate, ours, PAPER_ENSEMBLES[rate]])
        papers = float(PAPER_ENSEMBLES[rate].split()[-1]) / 100
        quality = f"{figures[-1]:.2%} against the paper's {papers:.2%}"
        is_met = not is_default or figures[-1] >= sized(tiny=0.5, usual=papers)
        work = f"RVCEnsemble fit, Indian Pines, rate {rate}, {name}"
        report.add(Row(work, seconds, quality=quality, quality_met=is_met))
    header = ["Rate", "Worst / best / mean member / vote, %", "The paper's"]
    title = f"RVCEnsemble: 32 members {name} on Indian Pines, mean of three seeds"
    report.table("rvm-refitted-ensembles" if is_default else "rvm-ensembles", title, header, lines)


@pytest.mark.study
def test_the_size_from_which_an_ensemble_pays(report):
    """The time of 32 members is worked out from that of five."""
    for solver, n_rows in sized(
        tiny=[("auto", 300)], usual=[("auto", 16_000), ("reestimate", 2000)]
    ):
        X, y = generated_regression(n_rows)
        model, y = RVC(gamma="scale", solver=solver, n_jobs=1), y > np.median(y)
        whole, _ = timed(partial(model.fit, X, y))
        member = fmean(timed(partial(model.fit, X[at::5], y[at::5]))[0] for at in range(5))
        work = f"32 members at a rate of 0.2, solver={solver!r}, {n_rows:,} generated rows"
        report.add(Row(work, 32 * member, "our single machine", whole))


def halves(X, y):
    return scale(X)[::2], y[::2], scale(X)[1::2], y[1::2]


def fifth_of_indian_pines():
    X, y, test_X, test_y = indian_pines()
    return X[::5], y[::5], test_X, test_y


COMPARISONS = {
    "Ripley": (RVC, ripley, [1, 4, 16]),
    "breast cancer": (
        RVC,
        lambda: halves(*load_breast_cancer(return_X_y=True)),
        [0.003, 0.03, 0.3],
    ),
    "digits": (RVC, lambda: halves(*load_digits(return_X_y=True)), [0.002, 0.02]),
    "a fifth of Indian Pines": (RVC, fifth_of_indian_pines, [0.0025, 0.01]),
    "diabetes (R²)": (RVR, lambda: halves(*load_diabetes(return_X_y=True)), [0.01, 0.1]),
}


@pytest.mark.study
def test_auto_against_reestimation(report):
    lines = []
    for name, (machine, load, gammas) in list(COMPARISONS.items())[: sized(tiny=1, usual=None)]:
        X, y, test_X, test_y = load()
        for gamma in gammas:
            line = [name, gamma]
            for solver in ("auto", "reestimate"):
                runs = []
                for seed in SEEDS:
                    model = machine(gamma=gamma, solver=solver)
                    if machine is RVR:
                        model.set_params(noise="gaussian")
                    seconds, _ = timed(partial(model.fit, *shuffled(seed, X, y)))
                    evidence, score = np.sum(model.log_evidence_), model.score(test_X, test_y)
                    runs.append([evidence, score, len(model.relevance_), seconds])
                line.append("{:.1f} / {:.3f} / {:.0f} / {:.2f}".format(*np.mean(runs, axis=0)))
            lines.append(line)
    title = "Log evidence / test score / vectors / seconds, mean of three row orders"
    report.table("rvm-solvers", title, ["Data", "γ", '"auto"', '"reestimate"'], lines)
