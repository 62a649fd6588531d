import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

from javelina import BinaryRelevance, GaussianNB, LabelTree, LinearSVC, LogisticRegression
from javelina.multilabel import cross_validate, evaluate
from javelina.multilabel._tree import shape
from javelina.runtime.parallel.tasks import dispatching
from tests.contract import assert_same_bits, check_scikit_learn_contract
from tests.memory import peak_memory
from tests.reference.label_tree import two_level_scores


@cache
def generated(n_rows=1500, n_labels=200, n_topics=4):
    """A row has two labels of one topic, a word for each, the topic's word, and noise."""
    rng = np.random.default_rng(0)
    topics = rng.integers(n_topics, size=(n_rows, 1))
    labels = rng.integers(n_labels // n_topics, size=(n_rows, 2)) * n_topics + topics
    words = np.hstack([labels, n_labels + topics, rng.integers(n_labels, size=(n_rows, 3))])

    def counts(columns, width):
        rows = np.arange(n_rows).repeat(columns.shape[1])
        return sp.csr_array((np.ones(len(rows)), (rows, columns.ravel())), (n_rows, width))

    X = normalize(counts(words, n_labels + n_topics)).astype(np.float32)
    X = sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    return X, (counts(labels, n_labels) > 0).astype(np.int8)


def leaves(model):
    """The labels of each leaf of a model of one tree."""
    forest, n_labels = model._forest, len(model.classes_)
    edges = shape.part_edges(n_labels, shape.halvings(n_labels))
    return np.split(forest["children"][-n_labels:], edges[1:-1])


def test_contract():
    reason = "weights are rounded to 17 bits, and pruned"
    expected = {
        "check_supervised_y_2d": "a column is one label, so it cannot hold three classes",
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }
    check_scikit_learn_contract(LabelTree(), expected)


@pytest.mark.parametrize(
    ("learner", "slope", "prune", "tolerance"),
    [
        (LinearSVC(tol=1e-12), 3, 0.1, 1e-4),
        (LogisticRegression(C=10, tol=1e-12), 1, 0, 1e-4),
        (LinearSVC(tol=1e-5), 3, 0, 0.02),  # through the batched call
    ],
    ids=repr,
)
@pytest.mark.parametrize("beam_size", [2, 10])
def test_scores_are_those_of_separately_fitted_nodes(learner, slope, prune, tolerance, beam_size):
    X, Y = generated()
    rng = np.random.default_rng(1)
    Y = np.where(rng.random(Y.shape) < 0.1, np.nan, Y.toarray())
    Y[:, 7], Y[:3] = 0, np.nan
    weights, queries = rng.integers(3, size=len(Y)) / 2, X[:40]
    model = LabelTree(learner, prune=prune, beam_size=beam_size).fit(X, Y, weights)
    kept = weights > 0
    data = X[kept], Y[kept], weights[kept], leaves(model), queries, beam_size
    expected = two_level_scores(
        clone(learner).set_params(tol=1e-12), *data, prune=prune, slope=slope
    )
    got = model.predict_proba(queries)
    if tolerance > 1e-3 and beam_size == 2:  # a near tie may then choose another second leaf
        got, expected = got.max(axis=1), expected.max(axis=1)
    np.testing.assert_allclose(got, expected, atol=tolerance)


def test_few_labels_make_one_node_that_decides_as_binary_relevance():
    X, Y = generated(n_labels=20)
    learner = LinearSVC(tol=1e-12)
    expected = BinaryRelevance(learner).fit(X, Y).predict(X)
    assert_same_bits(LabelTree(learner, prune=None).fit(X, Y).predict(X), expected)


def test_clustering_finds_the_topics():
    model = LabelTree().fit(*generated())
    assert [len(set(leaf % 4)) for leaf in leaves(model)] == [1, 1, 1, 1]


@pytest.mark.parametrize("n_labels", [1, 2, 96, 97, 1536, 1537, 30_001])
def test_the_nodes_children_are_every_other_node_and_every_label(n_labels):
    nodes = shape.nodes(n_labels)
    children = [(a, b) for n in nodes for a, b in zip(n.edges[:-1], n.edges[1:], strict=True)]
    ranges = [tuple(node.edges[[0, -1]]) for node in nodes]
    assert children == ranges[1:] + [(label, label + 1) for label in range(n_labels)]
    assert max(len(node.edges) - 1 for node in nodes) <= shape.LARGEST_LEAF


def test_deep_forests_have_the_same_bits_on_any_threads_and_as_pickled_tasks():
    X, Y = generated(6000, 1600, 32)
    model = LabelTree(n_trees=2, n_jobs=1).fit(X, Y)
    sizes = []

    def backwards(work, tasks, n_jobs):
        sizes.append(len(tasks))
        return [pickle.loads(pickle.dumps(work(task))) for task in tasks[::-1]][::-1]

    with dispatching(backwards):
        as_tasks = clone(model).fit(X, Y)
    assert sizes == [2, 2 * 16, 2 * (1 + 16 + 32)]
    expected = model.predict_top_k(X[:500], 3)
    for other in (as_tasks, LabelTree(n_trees=2, n_jobs=3).fit(X, Y)):
        for got, wanted in zip(other.predict_top_k(X[:500], 3), expected, strict=True):
            assert_same_bits(got, wanted)
    assert Y[np.arange(500), expected[0][:, 0]].mean() > 0.9


def test_large_nodes_that_wait_and_share_their_blocks_give_the_same_bits(monkeypatch):
    X, Y = generated(6000, 1600, 32)
    expected = LabelTree(n_jobs=1).fit(X, Y).predict_proba(X[:100])
    for name in ("growing.ALWAYS_FITS", "training._LARGE_NODE", "training._LEAST_RUNS"):
        monkeypatch.setattr(f"javelina.multilabel._tree.{name}", 1)
    assert_same_bits(LabelTree(n_jobs=16).fit(X, Y).predict_proba(X[:100]), expected)


def test_a_tuned_threshold_of_one_node_is_that_of_binary_relevance(monkeypatch):
    monkeypatch.setattr("javelina.multilabel._tree.thresholds._BLOCK_ROWS", 50)
    X, Y = generated(1500, 20)
    Y = np.where(np.random.default_rng(0).random(Y.shape) < 0.5, np.nan, Y.toarray())
    Y[:100] = 0
    model = LabelTree(LogisticRegression(), threshold="macro_f1")
    expected = BinaryRelevance(LogisticRegression(), threshold="macro_f1", random_state=0)
    got = model.set_params(prune=None).fit(X, Y).thresholds_
    assert np.median(abs(got - expected.fit(X, Y).thresholds_)) < 1e-3


def test_a_forests_score_is_the_mean_of_its_trees():
    X, Y = generated(n_topics=1)
    one, two = (LabelTree(n_trees=n, beam_size=1).fit(X, Y).predict_proba(X[:50]) for n in (1, 2))
    second = 2 * two - one  # the first tree is the same in both
    assert ((second > 1e-12).sum(axis=1) == 50).all()
    assert -1e-12 < second.min() <= second.max() <= 1
    assert not np.allclose(second, one)


@pytest.mark.parametrize("k", [1, 5, 51, 200])
def test_the_beam_widens_to_give_k_distinct_labels_best_first(k):
    X, Y = generated()
    labels, scores = LabelTree(beam_size=1).fit(X, Y).predict_top_k(X[:30], k)
    assert all(len(set(row)) == k for row in labels)
    assert (np.diff(scores) <= 0).all()
    assert 0 < scores.min() <= scores.max() <= 1


def test_thresholds_and_min_labels_need_no_refit():
    X, Y = generated()
    model, queries = LabelTree().fit(X, Y), X[:200]
    scores = model.predict_proba(queries)
    assert_same_bits(model.predict(queries), (scores > 0.5).astype(np.int8))
    for threshold in (0.2, np.linspace(0.1, 1, 200)):
        model.set_params(threshold=threshold, min_labels=0)
        expected = scores > threshold
        np.testing.assert_array_equal(model.predict(queries, sparse=True).toarray(), expected)
        for row, of_row in zip(expected, scores, strict=True):
            others = [label for label in np.argsort(-of_row) if not row[label]]
            row[others[: max(0, 3 - row.sum())]] = True
        np.testing.assert_array_equal(model.set_params(min_labels=3).predict(queries), expected)
    with pytest.raises(NotFittedError, match="Fit it again"):
        model.set_params(threshold="micro_f1").predict(queries)


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_a_tuned_threshold_is_near_the_best_one(average):
    X, Y = generated(3000, 120)
    model = LabelTree(LogisticRegression(C=3), threshold=f"{average}_f1").fit(X[:2400], Y[:2400])
    scores, truth = model.predict_proba(X[2400:]), Y[2400:].toarray()
    by_hand = [f1_score(truth, scores > t, average=average) for t in np.arange(0.02, 0.51, 0.02)]
    reached = f1_score(truth, model.predict(X[2400:]), average=average)
    assert reached > by_hand[-1] + 0.1
    assert reached > max(by_hand) - {"micro": 0.02, "macro": 0.05}[average]
    assert (len(set(model.thresholds_)) == 1) == (average == "micro")


def test_a_weight_repeats_a_row():
    X, Y = generated()
    rows, model = np.arange(1500).repeat(np.arange(1500) % 3), LabelTree(LinearSVC(tol=1e-12))
    repeated = clone(model).fit(X[rows], Y[rows]).predict_proba(X[:50])
    weighted = model.fit(X, Y, np.arange(1500) % 3).predict_proba(X[:50])
    np.testing.assert_allclose(weighted, repeated, atol=1e-4)


def test_any_layout_or_width_gives_the_same_model():
    X, Y = generated()
    expected = LabelTree().fit(X, Y).predict_proba(X[:50])
    hashed = sp.csr_array((X.data, X.indices * 2**20, X.indptr), (1500, 2**28))
    for other in (X.toarray().astype(np.float64), hashed):
        assert_same_bits(LabelTree().fit(other, Y.toarray()).predict_proba(other[:50]), expected)


@pytest.mark.parametrize("n_labels", [3, 200])
def test_empty_rows_and_labels(n_labels):
    X, Y = sp.csr_array((6, 4), dtype=np.float32), np.zeros((6, n_labels), int)
    assert not LabelTree().fit(X, Y).predict(X).any()
    Y[:, 2] = 1
    assert_same_bits(LabelTree().fit(X, Y).predict(X), Y)


def test_nothing_is_as_large_as_rows_by_labels():
    X, Y = generated(8000, 8000, 100)
    model = LabelTree(n_jobs=1)

    def use():
        model.fit(X, Y).predict(X, sparse=True)
        assert 0.5 < model.score(X, Y) <= 1
        found = evaluate(Y, scores=model.predict_top_k(X, 5), metrics="precision_at_1")
        assert found["precision_at_1"] > 0.9
        assert cross_validate(model, X, Y, cv=2, metrics="precision_at_1", n_jobs=1)

    cross_validate(model, *generated(), cv=2, metrics="precision_at_1")  # compiles
    assert peak_memory(use) < np.prod(Y.shape) / 2


def test_names_and_classes():
    X, Y = generated()
    names = np.array([f"tag {label}" for label in range(200)])
    model = LabelTree().fit(X, pd.DataFrame(Y.toarray(), columns=names))
    assert (model.predict_top_k(X, 2, names=True)[0] == names[model.predict_top_k(X, 2)[0]]).all()
    y = names[Y.toarray().argmax(axis=1) % 4]
    assert model.fit(X, y).score(X, y) == 1
    assert not hasattr(model, "label_names_")


def test_pruning_most_of_the_model_warns():
    X, Y = generated()
    with pytest.warns(UserWarning, match="prune=5 drops 100% .* unit length"):
        assert LabelTree(prune=5).fit(X, Y).n_weights_ == 0


def test_bad_input_is_named():
    X, Y = generated()
    for params, message in [
        ({"estimator": GaussianNB()}, "LinearSVC or LogisticRegression"),
        ({"threshold": 2}, "between 0 and 1"),
        ({"threshold": [0.5, 0.5]}, "each of the 200 labels"),
        ({"min_labels": 201}, "0 to the 200 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            LabelTree(**params).fit(X, Y)
    with pytest.raises(ValueError, match="too large for float32"):
        LabelTree().fit(X.astype(np.float64) * 1e60, Y)
    with pytest.raises(MemoryError, match="lower n_trees"):
        LabelTree(n_trees=10**10).fit(X, Y)
    model = LabelTree().fit(X, Y)
    with pytest.raises(ValueError, match="k must be an integer from 1 to the 200 labels"):
        model.predict_top_k(X, 201)
    with pytest.raises(ValueError, match="beam_size must be"):
        model.set_params(beam_size=0).predict(X)


def test_auto_keeps_the_small_weights_that_take_no_room():
    """With two labels, a feature that keeps one weight has room for both."""
    X, Y = generated()
    auto, whole = (LabelTree(prune=prune).fit(X, Y[:, :2]) for prune in ("auto", 0))
    kept = X[:, auto._forest["columns"]]
    assert 0 < kept.shape[1] < len(whole._forest["columns"])
    rows = X @ sp.diags_array(np.isin(np.arange(X.shape[1]), auto._forest["columns"]) * 1.0)
    np.testing.assert_allclose(auto.predict_proba(X), whole.predict_proba(rows), atol=1e-6)


def test_a_stored_leaf_cannot_outgrow_the_room_of_a_search():
    model = LabelTree(prune=1e9)
    with pytest.warns(UserWarning, match="drops 100%"):
        model.fit(*generated())
    first_child = model._forest["first_child"].copy()
    first_child[2] += 5
    model._forest["first_child"] = first_child
    with pytest.raises(ValueError, match="children"):
        pickle.loads(pickle.dumps(model))
