"""Naive Bayes and SGD on one table, at their defaults, against scikit-learn.

The tables are the everyday ones and a seeded sweep of shapes. SGD's time and quality depend on the
row order, so both are means over seeds.
"""

from functools import partial
from statistics import fmean

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model, naive_bayes

import javelina
from bench.harness import race, race_seeds, sized
from bench.rows import everyday
from bench.workloads.everyday import Table, everyday_tables
from bench.workloads.sgd import rcv1_shape
from bench.workloads.tables import generated_table, sweep_shapes

pytestmark = pytest.mark.filterwarnings("ignore")  # the peer may not converge on raw tables
BAYES = ["GaussianNB", "MultinomialNB", "BernoulliNB"]
SOURCES = pytest.mark.parametrize("source", ["everyday tables", "sweep"])
SMALL, MANY_ROUNDS = 200_000, 7  # the best of a few calls on so few entries would be noise
ACCURACY_SLACK = 0.02  # of the mean over the tables; one raw table's accuracy is luck


def tables(source, most_work):
    if source == "everyday tables":
        yield from everyday_tables()
        return
    for shape in sweep_shapes(*sized(tiny=(5, 1e5), usual=(20, most_work), full=(60, 2e7))):
        X, y = generated_table(shape)
        yield Table(f"generated {shape}".partition(", C =")[0], X, y, X, y)


def summary(work, rows, source):
    floors = (1, 2) if source == "everyday tables" else (None, None)
    return everyday(f"{work}, {source}", rows, worst_floor=floors[0], mean_floor=floors[1])


def same_classes(ours, theirs):
    agreement = np.mean(ours == theirs)
    return f"{agreement:.2%} of the classes agree", agreement > 0.999


def same_answers(queries, ours, theirs):
    return same_classes(ours.predict(queries), theirs.predict(queries))


@SOURCES
@pytest.mark.parametrize("name", BAYES)
def test_naive_bayes(report, name, source):
    fits, predictions = [], []
    counts = abs if name == "MultinomialNB" else lambda rows: rows
    for table in tables(source, 2e7):
        title, X, y, queries = table.title, counts(table.X), table.y, counts(table.X_test)
        if name == "GaussianNB" and sp.issparse(X):
            continue  # scikit-learn refuses it
        ours, peer = getattr(javelina, name)(), getattr(naive_bayes, name)()
        rounds = MANY_ROUNDS if X.size < SMALL else 3
        for rows, method, arguments, quality in [
            (fits, "fit", (X, y), partial(same_answers, queries)),
            (predictions, "predict", (queries,), same_classes),
        ]:
            mine, theirs = (partial(getattr(one, method), *arguments) for one in (ours, peer))
            work, peers = f"{name}.{method}, {title}", {"scikit-learn": theirs}
            rows.append(race(work, mine, peers, quality=quality, rounds=rounds))
    report.add(*summary(f"{name}.fit", fits, source))
    report.add(*summary(f"{name}.predict", predictions, source))


@SOURCES
def test_sgd(report, source):
    rows, gains = [], []

    def fit(kind, table, seed):
        return kind(random_state=seed).fit(table.X, table.y)

    def accuracies(table, *sides):
        ours, theirs = (fmean(m.score(table.X_test, table.y_test) for m in side) for side in sides)
        gains.append(ours - theirs)
        return f"accuracy {ours:.3f} against {theirs:.3f}", True  # judged on the mean

    for table in tables(source, 5e5):
        ours = partial(fit, javelina.SGDClassifier, table)
        peers = {"scikit-learn": partial(fit, linear_model.SGDClassifier, table)}
        work, quality = f"SGDClassifier, {table.title}", partial(accuracies, table)
        rows.append(race_seeds(work, ours, peers, quality=quality, rounds=1))
    *rows, mean = summary("SGDClassifier", rows, source)
    mean.quality = f"accuracy {fmean(gains):+.3f} on average, {min(gains):+.3f} at worst"
    mean.quality_met = fmean(gains) > -ACCURACY_SLACK
    report.add(*rows, mean)


@pytest.mark.parametrize("name", ["GaussianNB", "BernoulliNB"])
def test_one_row_of_a_wide_model(report, name):
    X, _ = rcv1_shape(1000, sized(tiny=2000, usual=200_000))
    y, row = np.arange(1000) % 20, X[:1]
    alone = getattr(javelina, name)().fit(X, y)
    labels = javelina.BinaryRelevance(getattr(javelina, name)()).fit(X, np.eye(20, dtype=int)[y])
    work = f"{name}, one generated row of {X.shape[1]:,} columns, 20 classes"
    peers = {"our BinaryRelevance": partial(labels.predict, row)}
    report.add(race(work, partial(alone.predict, row), peers, floor=0.5, rounds=20))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_sgd_on_hashed_columns(report, method):
    narrow, _ = rcv1_shape(sized(tiny=300, usual=5000))
    y, width = np.asarray(narrow[:, :3].argmax(axis=1)).ravel(), sized(tiny=2**16, usual=2**23)
    columns = np.random.default_rng(0).choice(width, narrow.shape[1], replace=False)
    parts = narrow.data.astype(float), columns[narrow.indices].astype(np.int32), narrow.indptr
    X = sp.csr_array(parts, (len(y), width))
    X.sort_indices()

    def fit(kind):
        model = kind(random_state=0, max_iter=5, tol=None)
        if method == "fit":
            return model.fit(X, y)
        for rows in np.array_split(np.arange(len(y)), 3):
            model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
        return model

    def accuracies(*models):
        ours, theirs = (model.score(X, y) for model in models)
        return f"training accuracy {ours:.3f} against {theirs:.3f}", ours > theirs - ACCURACY_SLACK

    work = f"SGDClassifier.{method}, {len(y):,} generated rows hashed to {width:,} columns"
    ours, theirs = (partial(fit, module.SGDClassifier) for module in (javelina, linear_model))
    report.add(race(work, ours, {"scikit-learn": theirs}, floor=1, quality=accuracies))
