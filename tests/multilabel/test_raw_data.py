"""Default taggers on rows as they come: of any scale, with gaps in `Y`, or empty."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from javelina import BinaryRelevance, LabelTree, MLkNN, io
from javelina.multilabel import evaluate, predict_top_k
from tests.data import data_path
from tests.multilabel.test_label_tree import generated

pytestmark = pytest.mark.filterwarnings("error", "ignore:.* was deprecated in:FutureWarning")


def held_out(model, X, Y, training_labels=None, **fit):
    """Precision at 1 and micro-F1 on the last 40% of the rows."""
    cut = int(0.6 * X.shape[0])
    model.fit(X[:cut], (Y if training_labels is None else training_labels)[:cut], **fit)
    outputs = model.predict(X[cut:]), predict_top_k(model, X[cut:], 1)
    return np.array([*evaluate(Y[cut:], *outputs, metrics=["precision_at_1", "micro_f1"]).values()])


def with_gaps(Y, share):
    return np.where(np.random.default_rng(0).random(Y.shape) < share, np.nan, Y)


def digits():
    X, y = load_digits(return_X_y=True)
    return X, np.eye(10)[y]


def tr45():
    X = io.load_cluto(data_path("cluto_tr45", "tr45.mat.gz")).X
    classes = np.array(data_path("cluto_tr45", "tr45.mat.rclass").read_text().split())
    order = np.random.default_rng(0).permutation(len(classes))
    return X[order], classes[order, None] == np.unique(classes)


def embeddings():
    """Generated: 200 clusters in no groups, on the unit sphere."""
    rng = np.random.default_rng(0)
    y = rng.integers(200, size=4000)
    return normalize(rng.normal(size=(200, 32))[y] + 0.8 * rng.normal(size=(4000, 32))), np.eye(
        200
    )[y]


@pytest.mark.parametrize("load", [digits, tr45])
@pytest.mark.parametrize("kind", [BinaryRelevance, LabelTree])
def test_pruning_keeps_the_quality_of_raw_counts(kind, load):
    X, Y = load()
    got = held_out(kind(prune="auto"), X, Y)
    assert (got > held_out(BinaryRelevance(), X, Y) - 0.015).all()
    assert got[0] > 0.88


@pytest.mark.parametrize("learner", [None, linear_model.LogisticRegression(solver="liblinear")])
@pytest.mark.parametrize("scale", [1e-3, 1, 30])
def test_pruning_drops_weights_and_keeps_the_scores_at_any_scale(learner, scale):
    X, Y = generated(600, 12)
    X = sp.hstack([X, sp.random_array((600, 500), density=0.01, rng=0) / 10], "csr") * scale
    whole, pruned = (BinaryRelevance(learner, prune=each).fit(X, Y) for each in (None, "auto"))
    scores = whole.decision_function(X)
    assert pruned.coef_.nnz < 0.7 * np.count_nonzero(whole.coef_)
    assert (pruned.decision_function(X) - scores).std() < 0.1 * scores.std(axis=0).mean()


def test_rows_of_unit_length_are_pruned_at_a_tenth():
    X, Y = generated()
    assert LabelTree().fit(X, Y).n_weights_ == LabelTree(prune=0.1).fit(X, Y).n_weights_


@pytest.mark.parametrize(
    ("scale", "offset", "weight"),
    [(1, 0, 1), (0.1, 0, 1), (1e-4, 0, 1), (0.1, 0.3, 1), (1, 0, 1e-5)],
)
def test_a_tree_on_embeddings_is_as_good_as_binary_relevance_at_its_best(scale, offset, weight):
    X, Y = embeddings()
    got = held_out(LabelTree(), X * scale + offset, Y, sample_weight=np.full(2400, weight))
    assert (got > held_out(BinaryRelevance(), X, Y) - 0.03).all()


@pytest.mark.parametrize(("most_work", "slack"), [(np.inf, 0.01), (0, 0.05)])
def test_a_tree_finds_thousands_of_ungrouped_labels_on_dense_rows(monkeypatch, most_work, slack):
    monkeypatch.setattr("javelina.multilabel._tree.conditioning._MOST_WORK", most_work)
    rng = np.random.default_rng(0)
    y = rng.integers(1600, size=9000)
    X = normalize(rng.normal(size=(1600, 24))[y] + 0.6 * rng.normal(size=(9000, 24)))
    Y = sp.csr_array((np.ones(9000), y, np.arange(9001)))
    model = LabelTree()
    got = held_out(model, X, Y)
    assert (got > held_out(BinaryRelevance(), X, Y) - slack).all()
    narrow = model.set_params(beam_size=10).predict_top_k(X[5400:], 1)[0][:, 0]
    assert (narrow == y[5400:]).mean() < got[0] - 0.01


def test_a_wild_cell_does_not_hide_that_the_rows_are_short():
    X, Y = generated()
    wild = X * 1e-3
    wild.data[0] = 10
    assert (held_out(LabelTree(), wild, Y) > held_out(LabelTree(), X, Y) - 0.02).all()


def bibtex():
    folder = data_path("mulan_bibtex")
    data = io.load_arff(folder / "bibtex-train.arff.gz", labels=folder / "bibtex.xml")
    return normalize(data.X), sp.csr_array(data.Y)


@pytest.mark.parametrize("load", [lambda: generated(6000), bibtex], ids=["generated", "bibtex"])
def test_a_tree_learns_from_a_fifth_of_the_labels(load):
    X, Y = load()
    gappy = with_gaps(Y.toarray(), 0.8)
    got, expected = (held_out(kind(), X, Y, gappy) for kind in (LabelTree, BinaryRelevance))
    assert (got > expected - 0.02).all()
    assert got[1] > 0.15


def documents():
    """Generated: unit rows that share few words, from four topics, sorted by topic in training."""
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(600) // 150, rng.integers(4, size=400)]
    chances = np.where(np.arange(400) % 4 == y[:, None], 0.12, 0.015)
    return normalize(rng.random(chances.shape) < chances), np.eye(4, dtype=int)[y]


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
def test_empty_rows_are_nobodys_neighbours(layout, metric):
    X, Y = documents()
    padded, labels = np.r_[np.zeros((12, 400)), X[:600]], np.r_[[[0, 0, 0, 1]] * 12, Y[:600]]
    clean = MLkNN(metric=metric).fit(layout(X[:600]), Y[:600])
    model = pickle.loads(pickle.dumps(MLkNN(metric=metric).fit(layout(padded), labels)))
    queries, empty = layout(X[600:]), layout(np.zeros((1, 400)))
    assert (model.predict_proba(queries) == clean.predict_proba(queries)).all()
    assert model.predict(empty).tolist() == [[0, 0, 0, 1]]
    np.testing.assert_allclose(clean.predict_proba(empty), 0.25, atol=0.01)


def test_zero_is_an_ordinary_point_of_a_small_table():
    X = np.random.default_rng(0).integers(-20, 20, (500, 1)) / 4
    Y = np.c_[abs(X) < 1, X > 2]
    at_zero, moved = (MLkNN().fit(rows, Y).predict_proba(rows) for rows in (X, X + 64))
    assert (at_zero == moved).all()


def test_a_stored_model_leaves_its_empty_rows_out():
    """Release 0.2.0 fitted it to `X` and `Y`, whose first rows are empty."""
    path = Path(__file__).with_name("empty_rows_format_2.pickle")
    X, Y, model = pickle.loads(path.read_bytes())
    assert (model.predict_proba(X[12:]) == MLkNN().fit(X[12:], Y[12:]).predict_proba(X[12:])).all()


@pytest.mark.parametrize("copy", [True, False])
def test_rows_are_borrowed_only_on_request(copy):
    X, Y = documents()
    model, queries = MLkNN(copy=copy).fit(X, Y), X[:50].copy()
    before = model.predict_proba(queries)
    X[:] = X[::-1].copy()
    assert (pickle.loads(pickle.dumps(model)).predict_proba(queries) == before).all() == copy
