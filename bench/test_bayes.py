"""Naive Bayes and binary relevance against scikit-learn, and the two layouts against each other."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

from bench.harness import best_in_turn, race, sized
from bench.limits import read_bandwidth
from bench.workloads.multilabel import FULL_ROWS, TABLE_1, nus_wide_shape, real_training_set
from bench.workloads.multinomial import package_prefixes
from javelina import BernoulliNB, BinaryRelevance, GaussianNB, LinearSVC, MultinomialNB
from tests.memory import peak_memory


@pytest.fixture(scope="module")
def shape_128():
    return nus_wide_shape(128, sized(tiny=2000, usual=FULL_ROWS))


def gaussian_gap(model, X, Y, labels):
    """From scikit-learn in float64: on float32 input its own sums drift by more than 1e-5."""
    wide, queries = X.astype(np.float64), slice(0, None, 20)
    expected = [
        naive_bayes.GaussianNB().fit(wide, Y[:, label]).predict_proba(wide[queries])[:, 1]
        for label in labels
    ]
    return abs(model.predict_proba(X[queries])[:, labels].T - expected).max()


def test_gaussian_all_labels(report, shape_128, full):
    X, Y = shape_128
    labels = list(range(0, 81, 1 if full else 16))

    def ours():
        return BinaryRelevance(GaussianNB()).fit(X, Y)

    def quality(model, _):
        gap, peak = gaussian_gap(model, X, Y, labels), peak_memory(ours)
        text = f"probabilities of {len(labels)} labels within {gap:.0e} of float64's"
        return text, gap <= 1e-5 and peak < 64e6

    peer = OneVsRestClassifier(naive_bayes.GaussianNB(), n_jobs=-1)
    row = race(
        f"Gaussian NB, 81 labels, {len(X):,} × 128 (generated)",
        ours,
        {"scikit-learn one-vs-rest": lambda: peer.fit(X, Y)},
        floor=100,
        quality=quality,
    )
    row.quality += f"; {(X.nbytes + Y.nbytes) / row.ours / read_bandwidth():.0%} of read bandwidth"
    report.add(row)


@pytest.mark.parametrize("method", ["fit", "predict"])
@pytest.mark.study
def test_gaussian_threads(report, shape_128, method):
    X, Y = shape_128

    def call(n_jobs):
        model = BinaryRelevance(GaussianNB(), n_jobs=n_jobs).fit(X, Y)
        return partial(model.fit, X, Y) if method == "fit" else partial(model.predict, X[:50_000])

    work = f"Gaussian NB {method}, 81 labels, two threads (generated)"
    report.add(race(work, call(2), {"ours on one thread": call(1)}))


def same_probabilities(X, tolerance):
    def quality(ours, theirs):
        gap = abs(ours.predict_proba(X) - theirs.predict_proba(X)).max()
        return f"probabilities within {gap:.0e}", gap <= tolerance

    return quality


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB])
@pytest.mark.study
def test_counts_all_labels(report, kind):
    X, Y = real_training_set("bibtex")
    Y = Y[:, : sized(tiny=8, usual=None)]
    peer = OneVsRestClassifier(getattr(naive_bayes, kind.__name__)(), n_jobs=-1)
    row = race(
        f"{kind.__name__}, bibtex",
        lambda: BinaryRelevance(kind()).fit(X, Y),
        {"scikit-learn one-vs-rest": lambda: peer.fit(X, Y)},
        quality=same_probabilities(X[:500], 1e-5),
    )
    report.add(row)


@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, BernoulliNB])
@pytest.mark.study
def test_alone(report, kind):
    X, Y = nus_wide_shape(128, sized(tiny=1000, usual=50_000), TABLE_1[128])
    X, y = X.astype(np.float64), Y[:, :10].argmax(axis=1)
    ours, theirs = kind(), getattr(naive_bayes, kind.__name__)()
    name = f"{kind.__name__}, 10 classes, {len(X):,} × 128 (generated)"
    peers = {"scikit-learn": lambda: theirs.fit(X, y)}
    quality = same_probabilities(X[:500], 1e-5)
    report.add(race(f"{name}, fit", lambda: ours.fit(X, y), peers, quality=quality))
    peers = {"scikit-learn": lambda: theirs.predict(X)}
    report.add(
        race(f"{name}, predict", lambda: ours.predict(X), peers, floor=1.5, quality=same_labels)
    )


@pytest.mark.study
def test_text_classes(report):
    X, y = package_prefixes(sized(tiny=500, usual=50_000))
    cut, classes = len(y) * 4 // 5, np.unique(y)
    X, y, X_test = X[:cut], y[:cut], X[cut:]
    batches = [(X[first : first + 256], y[first : first + 256]) for first in range(0, cut, 256)]
    ours, theirs = MultinomialNB(), naive_bayes.MultinomialNB()

    def stream(model):
        """The last prediction counts, since a model may put off its estimates until then."""
        model = clone(model)
        for batch in batches:
            model.partial_fit(*batch, classes=classes)
        model.predict(X_test[:1])
        return model

    agreement = same_probabilities(X_test, 1e-9)
    for work, call, floor, quality in [
        ("fit", lambda model: model.fit(X, y), 1.5, agreement),
        ("predict_proba", lambda model: model.predict_proba(X_test), 1.5, None),
        ("partial_fit in batches of 256", stream, 10, agreement),
    ]:
        title, peers = (
            f"MultinomialNB, text classes, {work}",
            {"scikit-learn": partial(call, theirs)},
        )
        report.add(race(title, partial(call, ours), peers, floor=floor, quality=quality))


def same_labels(ours, theirs):
    differing = int((ours != theirs).sum())
    return f"{differing} of {ours.size:,} labels differ", differing == 0


def milliseconds(calls):
    return [f"{seconds * 1e3:.3g}" for seconds, _ in best_in_turn(calls).values()]


@pytest.mark.study
def test_layouts_at_the_papers_shapes(report):
    n_rows, svm_rows = sized(tiny=(200, 100), usual=(20_000, 2000), full=(FULL_ROWS, 50_000))
    lines = []
    for width, density in TABLE_1.items():
        dense, Y = nus_wide_shape(width, n_rows, density, sparse=False)
        dense = normalize(dense, copy=False)
        forms = {"dense": dense, "sparse": sp.csr_array(dense)}
        line = [width, f"{density:.2%}"]
        for learner, rows in [(GaussianNB(), n_rows), (LinearSVC(random_state=0), svm_rows)]:
            fits = {
                layout: partial(BinaryRelevance(learner, layout=layout).fit, X[:rows], Y[:rows])
                for layout, X in forms.items()
            }
            line += milliseconds(fits)
        lines.append([*line, BinaryRelevance().fit(dense[:svm_rows], Y[:svm_rows]).layout_])
    title = (
        f"Fit in ms by layout: Gaussian NB on {n_rows:,} rows, SVM on {svm_rows:,} "
        "(generated, at the shapes of Rodriguez et al.'s Table 1)"
    )
    timings = ["NB dense", "NB sparse", "SVM dense", "SVM sparse"]
    report.table(
        "layouts", title, ["Features", "Nonzeros", *timings, "auto: SVM, dense input"], lines
    )


@pytest.mark.study
def test_where_converting_starts_to_pay(report):
    n_rows, lines = sized(tiny=100, usual=2000, full=50_000), []
    for density in (0.02, 0.05, 0.1, 0.2):
        X, Y = nus_wide_shape(500, n_rows, density, sparse=False)
        X = normalize(X, copy=False)
        fits = {
            (learner, layout): partial(BinaryRelevance(learner, layout=layout).fit, X, Y)
            for learner in (GaussianNB(), LinearSVC(random_state=0))
            for layout in ("dense", "sparse")
        }
        lines.append([f"{density:.0%}", *milliseconds(fits)])
    title = f"Fit in ms from a dense {n_rows:,} × 500 input, conversion included (generated)"
    report.table(
        "conversion",
        title,
        ["Nonzeros", "NB kept", "NB made sparse", "SVM kept", "SVM made sparse"],
        lines,
    )
