"""SGD against scikit-learn's, Hogwild against one thread, and Pegasos against the memory bus."""

from functools import cache, partial
from statistics import fmean

import numpy as np
import pytest
from sklearn import linear_model

from bench.harness import SEEDS, best_in_turn, race_seeds, sized, timed
from bench.limits import read_bandwidth
from bench.rows import Row
from bench.workloads.everyday import NAMES, everyday_table
from bench.workloads.housing import raw_housing
from bench.workloads.sgd import higgs_shape, rcv1_shape
from examples import horse_racing
from javelina import PegasosSVC, SGDClassifier, SGDRegressor
from tests.data import data_path
from tests.memory import peak_memory
from tests.reference.sgd import objective, optimum, pegasos

WORST_SLACK, R2_SLACK = 0.04, 0.02  # below the optimum on raw tables
MEAN_SLACK = sized(tiny=WORST_SLACK, usual=0.01)  # a tiny run has two tables of few test rows
MOST_EPOCHS, SEVERAL_EPOCHS = 10, 6
SAME_OBJECTIVE = sized(tiny=0.01, usual=1e-5)  # the noise between runs
# Threads do not repeat themselves, so a tiny run aims lower than the 1% that it is held to.
TARGET = sized(tiny=0.005, usual=0.01)
WORKLOADS = {
    "sparse": (
        partial(rcv1_shape, *sized(tiny=(20_000, 2000), usual=())),
        "hinge",
        sized(tiny=1e-3, usual=1e-5),
    ),
    "dense": (
        partial(higgs_shape, sized(tiny=20_000, usual=2_000_000)),
        "log_loss",
        sized(tiny=1e-2, usual=1e-4),
    ),
}


class Workload:
    """Each side runs the fewest epochs that bring it within 1% of scikit-learn's fifth.

    Calls take a seed, and each seed has its own count of epochs.
    """

    def __init__(self, name):
        make, self.loss, self.alpha = WORKLOADS[name]
        self.X, self.y = make()
        self.title = "generated {:,} × {:,}".format(*self.X.shape)
        runs = [timed(partial(self.fit(linear_model.SGDClassifier, 5), seed)) for seed in SEEDS]
        self.five_epoch_seconds = fmean(seconds for seconds, _ in runs)
        self.reference = fmean(self.objective(model) for _, model in runs)

    def fit(self, kind, epochs, **settings):
        settings = {"alpha": self.alpha, "max_iter": epochs, "tol": None} | settings
        return lambda seed: kind(self.loss, random_state=seed, **settings).fit(self.X, self.y)

    def objective(self, model):
        return objective(model, self.X, 2.0 * self.y - 1, self.loss, self.alpha)

    def fit_to_target(self, kind, **settings):
        calls = {}
        for seed in SEEDS:
            for epochs in range(1, MOST_EPOCHS + 1):
                calls[seed] = self.fit(kind, epochs, **settings)
                if self.objective(calls[seed](seed)) <= (1 + TARGET) * self.reference:
                    break
        return lambda seed: calls[seed](seed)

    def quality(self, ours, theirs=None):
        def excess(models):
            return fmean(map(self.objective, models)) / self.reference - 1

        def outcome(models):
            return f"{excess(models):+.2%} after {fmean(m.n_iter_ for m in models):.2g} epochs"

        text = f"objective {outcome(ours)}" + (f"; peer {outcome(theirs)}" if theirs else "")
        return text, excess(ours) <= 0.01


@pytest.fixture(scope="module")
def workloads():
    return cache(Workload)


@pytest.mark.parametrize("name", WORKLOADS)
def test_defaults(report, workloads, name, full):
    work = workloads(name)
    theirs = {"scikit-learn": work.fit_to_target(linear_model.SGDClassifier)}
    ours = {"defaults": (work.fit_to_target(SGDClassifier), 6)}
    if name == "sparse":
        ours["Hogwild"] = work.fit_to_target(SGDClassifier, strategy="hogwild"), 3
    for label, (call, floor) in ours.items():
        title = f"SGD {label}, to scikit-learn's five-epoch objective, {work.title}"
        report.add(race_seeds(title, call, theirs, floor=floor, quality=work.quality))

    row = race_seeds(
        f"SGD, five epochs, {work.title}", work.fit(SGDClassifier, 5), {}, quality=work.quality
    )
    row.peer, row.theirs = "scikit-learn (one run a seed)", work.five_epoch_seconds
    report.add(row)
    if full:
        call, peer = (
            work.fit(k, 1000, tol=1e-3) for k in (SGDClassifier, linear_model.SGDClassifier)
        )
        title = f"SGD, until the default tol stops it, {work.title}"
        report.add(race_seeds(title, call, {"scikit-learn": peer}, quality=work.quality))


@pytest.mark.parametrize(
    ("name", "strategy", "floor"),
    [("sparse", "hogwild", 1.6), ("sparse", "elastic", None), ("dense", "hogwild", 1.6)],
)
def test_two_threads_against_serial(report, workloads, name, strategy, floor):
    work = workloads(name)
    ours = work.fit_to_target(SGDClassifier, strategy=strategy, n_jobs=2)
    # The serial fit checks its input on both cores too.
    serial = {"our serial SGD": work.fit_to_target(SGDClassifier, strategy="serial", n_jobs=2)}
    title = f"SGD {strategy} on two threads, to the same objective, {work.title}"
    report.add(race_seeds(title, ours, serial, floor=floor, quality=work.quality, rounds=5))


@pytest.mark.study
@pytest.mark.parametrize("name", WORKLOADS)
def test_hogwild_to_a_distant_objective(report, workloads, name):
    """The target is serial descent's own mean objective after several epochs."""
    work = workloads(name)
    serial, hogwild = ({"strategy": way, "n_jobs": 2} for way in ("serial", "hogwild"))
    theirs = work.fit(SGDClassifier, SEVERAL_EPOCHS, **serial)
    target = (1 + SAME_OBJECTIVE) * fmean(work.objective(theirs(seed)) for seed in SEEDS)
    for epochs in range(SEVERAL_EPOCHS, 2 * SEVERAL_EPOCHS):
        ours = work.fit(SGDClassifier, epochs, **hogwild)
        if fmean(work.objective(ours(seed)) for seed in SEEDS) <= target:
            break

    def quality(models, _):
        excess = fmean(map(work.objective, models)) / target * (1 + SAME_OBJECTIVE) - 1
        return f"objective {excess:+.3%} after {epochs} epochs", excess <= 2 * SAME_OBJECTIVE

    title = (
        f"SGD hogwild on two threads, to {SEVERAL_EPOCHS} serial epochs' objective, {work.title}"
    )
    report.add(race_seeds(title, ours, {"our serial SGD": theirs}, floor=1.6, quality=quality))


@pytest.mark.study
def test_sync_on_two_threads(report, workloads):
    work = workloads("dense")
    one, two = (
        work.fit(SGDClassifier, 2, strategy="sync", batch_size=50_000, n_jobs=n) for n in (1, 2)
    )
    title = f"SGD sync on two threads, batches of 50,000, {work.title}"
    report.add(race_seeds(title, two, {"ours on one thread": one}, quality=_same_bits))


@pytest.mark.study
def test_auto_against_the_reproducible_strategies(report, workloads):
    work = workloads("dense")
    auto, serial, sync = (
        work.fit(SGDClassifier, 1, strategy=name, batch_size=50_000)
        for name in ("auto", "serial", "sync")
    )
    title = f"SGD auto, an epoch in batches of 50,000, {work.title}"
    report.add(race_seeds(title, auto, {"our serial SGD": serial, "our sync SGD": sync}))


def _same_bits(ours, theirs):
    return "the same bits", all(
        np.array_equal(left.coef_, right.coef_) for left, right in zip(ours, theirs, strict=True)
    )


@pytest.mark.study
def test_pegasos_step(report):
    X, y = higgs_shape(sized(tiny=20_000, usual=11_000_000))
    few, many = 10, 22
    fits = {
        (steps, n_jobs): partial(PegasosSVC(max_iter=steps, n_jobs=n_jobs).fit, X, y)
        for steps in (few, many)
        for n_jobs in (None, 1)
    }
    best = best_in_turn(fits)
    step, alone = ((best[many, n][0] - best[few, n][0]) / (many - few) for n in (None, 1))

    n_checked = min(len(X), 200_000)
    sample = slice(n_checked)
    expected = pegasos(
        X[sample].astype(float), 2.0 * y[sample] - 1, 0.01, [np.arange(n_checked)] * many
    )
    found = (
        PegasosSVC(max_iter=many, fit_intercept=False, precondition=False)
        .fit(X[sample], y[sample])
        .coef_[0]
    )
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    quality = f"the paper's steps within {error:.0e} of the recurrence, on {n_checked:,} rows"
    title, limit = f"Pegasos step, generated {len(X) / 1e6:g}M × 28", X.nbytes / read_bandwidth()
    peak = peak_memory(fits[few, None])
    report.add(Row(title, step, "our plain read of X", limit, 0.6, quality, error < 1e-3, peak))
    same = _same_bits([best[many, None][1]], [best[many, 1][1]])
    report.add(Row(f"{title}, all threads", step, "ours on one thread", alone, None, *same))


def seeded(kind, table):
    """The mean seconds of a fit, and its mean test score."""
    kind(max_iter=1, tol=None).fit(table.X, table.y)  # the first call loads the kernels
    runs = [timed(partial(kind(random_state=seed).fit, table.X, table.y)) for seed in SEEDS]
    scores = (model.score(table.X_test, table.y_test) for _, model in runs)
    return fmean(seconds for seconds, _ in runs), fmean(scores)


def best_accuracy(kind, table):
    classes = np.unique(table.y)
    solve = partial(
        optimum, loss="hinge", alpha=kind().alpha, penalize_intercept=kind is PegasosSVC
    )
    positives = classes[1:] if len(classes) == 2 else classes
    models = np.array([solve(table.X, np.where(table.y == one, 1, -1)) for one in positives])
    scores = table.X_test @ models[:, :-1].T + models[:, -1]
    return np.mean(
        (scores[:, 0] > 0 if len(classes) == 2 else scores.argmax(axis=1)) == table.y_test
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [SGDClassifier, PegasosSVC])
def test_raw_everyday_tables(report, kind):
    times, gains = [], []
    for table in (everyday_table(name, standardised=False) for name in NAMES):
        (seconds, accuracy), best = seeded(kind, table), best_accuracy(kind, table)
        times.append(seconds)
        gains.append(accuracy - best)
        quality = f"accuracy {accuracy:.3f}; the optimum's {best:.3f}"
        work = f"{kind.__name__} to its optimum, {table.title}"
        report.add(Row(work, seconds, quality=quality, quality_met=gains[-1] > -WORST_SLACK))
    work = f"{kind.__name__} to its optimum, raw everyday tables, mean"
    quality = f"accuracy {fmean(gains):+.3f} on average, {min(gains):+.3f} at worst"
    report.add(Row(work, fmean(times), quality=quality, quality_met=fmean(gains) > -MEAN_SLACK))


@pytest.mark.filterwarnings("error")
def test_raw_housing(report):
    table = raw_housing()
    seconds, score = seeded(SGDRegressor, table)
    exact = linear_model.Ridge(SGDRegressor().alpha * len(table.y), solver="svd").fit(
        table.X, table.y
    )
    best = exact.score(table.X_test, table.y_test)
    work, quality = (
        f"SGDRegressor to its optimum, {table.title}",
        f"R² {score:.3f}; the optimum's {best:.3f}",
    )
    report.add(Row(work, seconds, quality=quality, quality_met=score > best - R2_SLACK))


@pytest.mark.study
def test_horse_racing(report):
    runners = horse_racing.read_runners(data_path("hk_horse_racing"))
    for n_words in sized(tiny=[0], usual=[1487, 0], full=[4987, 1487, 0]):
        strategies, periods = horse_racing.study(runners, n_words)
        report.table(f"horses-{n_words}", *strategies)
        report.table(f"horses-{n_words}-elastic", *periods)
