"""Binary relevance as a tagger: pruned weights, many labels, one threshold, and lists of names."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import precision_recall_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from sklearn.svm import LinearSVC

import javelina
from bench.harness import best_in_turn, race, sized, timed
from bench.peers import napkinxc, omikuji
from bench.rows import Row, everyday
from bench.workloads.debian import Split, debian
from bench.workloads.multilabel import dense_multilabel, real_training_set
from javelina.multilabel import evaluate
from tests.data import data_path

PRECISION_SLACK = 0.005
MOST_SIZE = 1.25  # of the peer's
MOST_PEAK = 500e6
F1_SLACK = 0.01
SINGLE_ROWS = sized(tiny=5, usual=500)
IS_TINY = sized(tiny=True, usual=False)  # so little data says nothing of quality


@pytest.fixture(scope="module")
def tags():
    X, Y, X_test, Y_test = debian("tags")
    rows, labels = slice(sized(tiny=300, usual=None)), slice(sized(tiny=32, usual=None))
    return Split(X[rows], Y[rows, labels], X_test[rows], Y_test[rows, labels])


def precisions(Y, lists):
    """Precision at 1 and 5. A peer's list may be shorter."""
    truth = Y.tolil().rows
    hits = [
        [len(set(top[:k]) & set(true)) / k for k in (1, 5)]
        for top, true in zip(lists, truth, strict=True)
    ]
    return np.mean(hits, axis=0)


def as_precise(model, peer, tags):
    ours = precisions(tags.Y_test, model.predict_top_k(tags.X_test, 5)[0])
    text = f"P@1 {ours[0]:.3f}, P@5 {ours[1]:.3f}"
    if peer is None:
        return text, True
    theirs = precisions(tags.Y_test, peer.top_k(tags.X_test, 5)())
    is_met = IS_TINY or (ours >= theirs - PRECISION_SLACK).all()
    return f"{text} against {theirs[0]:.3f}, {theirs[1]:.3f}", is_met


def test_pruned_fit(report, tags, tmp_path):
    peer = omikuji.label_tree(tags.X, tags.Y, tmp_path)

    def quality(model, theirs):
        text, is_met = as_precise(model, theirs, tags)
        size = len(pickle.dumps(model))
        text += f"; {size / 1e6:.1f} MB"
        if theirs is None:
            return text, is_met
        their_size = theirs.size()
        is_small = IS_TINY or size <= MOST_SIZE * their_size
        return f"{text} against {their_size / 1e6:.1f}", is_met and is_small

    row = race(
        "BinaryRelevance(prune=0.1), Debian tags",
        lambda: javelina.BinaryRelevance(prune=0.1).fit(tags.X, tags.Y),
        {"omikuji": peer and peer.fit},
        floor=1,
        quality=quality,
    )
    row.quality_met &= row.peak_bytes < MOST_PEAK
    report.add(row)


def test_one_row(report, tags, tmp_path):
    model = javelina.BinaryRelevance(prune=0.1).fit(tags.X, tags.Y)
    peer = napkinxc.label_tree(tags.X, tags.Y, tmp_path)
    peer = peer and peer.fit()
    rows = [tags.X_test[row] for row in range(SINGLE_ROWS)]
    calls = peer and [peer.top_k(row, 5) for row in rows]
    row = race(
        "BinaryRelevance(prune=0.1), Debian tags, top 5 of one row",
        lambda: [model.predict_top_k(row, 5) for row in rows],
        {"napkinXC PLT": peer and (lambda: [call() for call in calls])},
        floor=1,
        quality=lambda *_: as_precise(model, peer, tags),
    )
    row.ours /= SINGLE_ROWS
    row.theirs = row.theirs and row.theirs / SINGLE_ROWS
    report.add(row)


@pytest.mark.study
@pytest.mark.parametrize("prune", [None, 0.1])
def test_a_labels_cost(report, prune):
    """Each label is on three of 300 training rows. The largest dense model takes 2 GB."""
    rng = np.random.default_rng(0)
    n_rows, n_features = sized(tiny=(400, 500), usual=(12_000, 5000))
    X = normalize(sp.random_array((n_rows, n_features), density=0.01, rng=rng, format="csr"))
    costs = {}
    counts = sized(
        tiny=(50, 600),
        usual=(500, 2000, 10_000, 50_000),
        full=(500, 1000, 2000, 5000, 10_000, 20_000, 50_000),
    )
    for n_labels in counts:
        pairs = rng.integers(300, size=3 * n_labels), np.repeat(np.arange(n_labels), 3)
        Y = sp.csr_array((np.ones(3 * n_labels, bool), pairs), shape=(300, n_labels))
        model = javelina.BinaryRelevance(prune=prune).fit(X[:300], Y)
        call = {"top 5": lambda model=model: model.predict_top_k(X, 5)}
        costs[n_labels] = best_in_turn(call, 1 if n_labels > 10_000 else 3)["top 5"][0] / n_labels
        del model, call
    report.add(
        Row(
            f"A label at its dearest, prune={prune}, generated {n_rows:,} × {n_features:,}",
            max(costs.values()),
            "our cheapest",
            min(costs.values()),
            floor=0.5,
            quality=", ".join(f"{count:,}: {1e6 * cost:.0f} µs" for count, cost in costs.items()),
        )
    )


@pytest.mark.parametrize("name", ["bibtex", "delicious"])
def test_micro_f1_threshold(report, name):
    """Against the threshold that the test labels themselves would choose."""
    rows, labels = slice(sized(tiny=300, usual=None)), slice(sized(tiny=20, usual=None))
    X, Y = real_training_set(name)
    X, Y = X[rows], Y[rows, labels]
    folder = f"mulan_{name}"
    test = javelina.io.load_arff(
        data_path(folder, f"{name}-test.arff.gz"), labels=data_path(folder, f"{name}.xml")
    )
    X_test = normalize(sp.csr_matrix(test.X, dtype=np.float32))
    Y_test = sp.csr_array(test.Y).toarray()[:, labels]
    model = javelina.BinaryRelevance(threshold="micro_f1", random_state=0)
    model.fit(X[:300], Y[:300, :20])
    seconds, _ = timed(lambda: model.fit(X, Y))
    found = evaluate(Y_test, model.predict(X_test), metrics="micro_f1")["micro_f1"]
    precision, recall, _ = precision_recall_curve(
        Y_test.ravel(), model.decision_function(X_test).ravel()
    )
    best = (2 * precision * recall / np.maximum(precision + recall, 1e-12)).max()
    report.add(
        Row(
            f'threshold="micro_f1", {name}',
            seconds,
            quality=f"micro-F1 {found:.4f}; the best global threshold gives {best:.4f}",
            quality_met=IS_TINY or found >= best - F1_SLACK,
        )
    )


def their_tagger(X, tags):
    names = MultiLabelBinarizer()
    model = OneVsRestClassifier(LinearSVC()).fit(X, names.fit_transform(tags))
    return lambda rows: names.inverse_transform(model.predict(rows))


def alike(ours, theirs):
    same = np.mean([list(own) == list(other) for own, other in zip(ours, theirs, strict=True)])
    return f"{same:.1%} of the rows get the same labels", same >= 0.98


def test_lists_of_names(report):
    X, Y = dense_multilabel(sized(tiny=300, usual=20_000))
    X, tags = X[:, :40].astype(float), [[f"{at:02}" for at in row[:20].nonzero()[0]] for row in Y]
    model, work = javelina.BinaryRelevance(), "BinaryRelevance, generated lists of names"
    fits = {"ours": partial(model.fit, X, tags), "theirs": partial(their_tagger, X, tags)}
    (seconds, _), (their_seconds, predict) = best_in_turn(fits).values()
    rows = [Row(f"{work}, fit", seconds, "scikit-learn", their_seconds)]
    for count in 1, 100, len(X):
        ours, theirs = partial(model.predict, X[:count], names=True), partial(predict, X[:count])
        rows.append(
            race(f"{work}, predict {count:,}", ours, {"scikit-learn": theirs}, quality=alike)
        )
    report.add(*everyday(work, rows, worst_floor=1.2, mean_floor=3))
