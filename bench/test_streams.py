"""SGD's `partial_fit` against scikit-learn's: small batches, a wide model, and sorted streams."""

from functools import partial
from statistics import fmean

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model

import javelina
from bench.harness import race, sized, timed
from bench.rows import Row, everyday
from bench.workloads.everyday import NAMES, everyday_table
from bench.workloads.multinomial import package_prefixes

SLACK = sized(tiny=1, usual=0.02)  # of the held-out score; a tiny stream's is luck
SHAPES = [(12, 0, np.asarray), (60, 2, np.asarray), (35, 7, np.asarray), (3000, 3, sp.csr_array)]


def batches_of(X, y, size):
    return [(X[first : first + size], y[first : first + size]) for first in range(0, len(y), size)]


def streamed(kind, batches, **options):
    """The model's weights are read at the end, so that none of its work is left undone."""
    model = kind(random_state=0)
    for X, y in batches:
        model.partial_fit(X, y, **options)
    assert model.coef_.size
    return model


def race_stream(work, name, batches, held_out, floor=None, **options):
    def scores(*models):
        ours, theirs = (model.score(*held_out) for model in models)
        return f"held-out score {ours:.3f} against {theirs:.3f}", ours > theirs - SLACK

    ours, theirs = (
        partial(streamed, getattr(module, name), batches, **options)
        for module in (javelina, linear_model)
    )
    return race(work, ours, {"scikit-learn": theirs}, floor=floor, quality=scores, rounds=2)


def generated(n_rows, width, n_classes, layout):
    """Columns of unlike scale, or twenty nonzeros a row, and a noisy linear rule."""
    rng = np.random.default_rng(0)
    if layout is sp.csr_array:
        X = sp.random_array((n_rows, width), density=20 / width, format="csr", rng=rng) / 2
    else:
        X = rng.standard_normal((n_rows, width)) * rng.uniform(0.3, 2, width)
    y = X @ rng.standard_normal(width)
    y += 0.3 * y.std() * rng.standard_normal(n_rows)
    edges = np.quantile(y, np.arange(1, n_classes) / max(n_classes, 1))
    return X, np.digitize(y, edges) if n_classes else y


def test_batches_of_every_size(report):
    rows = []
    for size, count in sized(tiny=[(1, 20), (100, 3)], usual=[(1, 1000), (100, 100), (100_000, 2)]):
        for width, n_classes, layout in SHAPES:
            X, y = generated(size * count + 2000, width, n_classes, layout)
            name = "SGDClassifier" if n_classes else "SGDRegressor"
            options = {"classes": np.arange(n_classes)} if n_classes else {}
            work = f"{name}.partial_fit, {count} generated batches of {size:,} × {width:,}"
            batches, held_out = batches_of(X[2000:], y[2000:], size), (X[:2000], y[:2000])
            rows.append(race_stream(work, name, batches, held_out, **options))
    report.add(*everyday("SGD's partial_fit", rows, worst_floor=1.2, mean_floor=3))


def test_text_classes(report):
    n_rows = sized(tiny=1000, usual=40_000)
    X, y = package_prefixes(n_rows)
    batches, held_out = batches_of(X[:-512], y[:-512], 256), (X[-512:], y[-512:])
    work = f"SGDClassifier.partial_fit, batches of 256 of text classes, {X.shape[1]:,} columns"
    report.add(race_stream(work, "SGDClassifier", batches, held_out, 10, classes=np.unique(y)))


@pytest.mark.filterwarnings("error")
def test_tables_that_are_sorted_by_class(report):
    times, scores = [], []
    for table in (everyday_table(name, standardised=False) for name in NAMES):
        order, kind = np.argsort(table.y, kind="stable"), javelina.SGDClassifier
        batches = batches_of(table.X[order], table.y[order], 50)
        seconds, model = timed(partial(streamed, kind, batches, classes=np.unique(table.y)))
        whole = kind(random_state=0).fit(table.X, table.y)
        times.append(seconds)
        scores.append([one.score(table.X_test, table.y_test) for one in (model, whole)])
    ours, fitted = np.mean(scores, axis=0)
    work = "SGDClassifier.partial_fit, raw everyday tables sorted by class, mean"
    quality = f"held-out accuracy {ours:.3f}; fit's {fitted:.3f}"
    report.add(Row(work, fmean(times), quality=quality, quality_met=ours > fitted - SLACK))
