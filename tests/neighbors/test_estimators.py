import pickle
from copy import deepcopy
from inspect import signature

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import neighbors as theirs
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline

from javelina import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    neighbors,
)
from tests.contract import assert_same_bits, check_scikit_learn_contract, modules_in_pickle

rng = np.random.default_rng(0)
X, QUERIES = rng.normal(size=(200, 6)), rng.normal(size=(40, 6))
CLASSES = np.column_stack([rng.choice([3, 7, 100], 200), X[:, 0] > 0])
REALS = X[:, :2] + rng.normal(size=(200, 2))
SETTINGS = [
    {},
    {"weights": "distance", "p": 1},
    {"weights": lambda distances: np.exp(-distances), "metric": "cosine", "n_neighbors": 8},
    {"weights": "distance", "p": 3, "algorithm": "ball_tree", "leaf_size": 4},
    {"p": 3, "metric_params": {"w": np.arange(6.0)}},
    {"metric": "chebyshev", "n_neighbors": 1},
    {"weights": None, "metric": "cityblock", "n_neighbors": 2},
]


@pytest.mark.parametrize("name", neighbors.__all__)
def test_contract(name):
    check_scikit_learn_contract(getattr(neighbors, name)())


@pytest.mark.parametrize("name", neighbors.__all__)
def test_arguments_and_attributes_are_scikit_learns(name):
    def arguments(function):
        ordered = sorted(
            signature(function).parameters.values(),
            key=lambda p: p.name * (p.kind == p.KEYWORD_ONLY),
        )
        return [(p.name, p.kind, p.default) for p in ordered if p.name not in ("copy", "where")]

    ours, reference = getattr(neighbors, name), getattr(theirs, name)
    assert arguments(ours) == arguments(reference)
    methods = [method for method in dir(reference) if not method.startswith(("_", "set_"))]
    for method in set(methods) - {"fit_transform"}:
        assert arguments(getattr(ours, method)) == arguments(getattr(reference, method)), method
    for settings in ({}, {"p": 3}, {"p": np.inf}, {"metric": "cosine"}):
        model, expected = (kind(**settings).fit(X, CLASSES[:, 0]) for kind in (ours, reference))
        for attribute, value in vars(expected).items():
            if attribute.endswith("_") and not attribute.startswith("_"):
                np.testing.assert_equal(getattr(model, attribute), value, attribute)


def test_the_transformer_feeds_isomap_dbscan_and_tsne():
    def piped(step, kind=KNeighborsTransformer):
        return make_pipeline(kind(n_neighbors=30), step.set_params(metric="precomputed"))

    expected = Isomap(n_neighbors=8, eigen_solver="dense").fit(X)
    isomap = piped(clone(expected)).fit(X)
    np.testing.assert_allclose(isomap.transform(QUERIES), expected.transform(QUERIES), atol=1e-9)
    clusters = DBSCAN(eps=1.3, min_samples=3).fit_predict(X)
    assert len(set(clusters)) > 2
    assert piped(DBSCAN(eps=1.3, min_samples=3)).fit_predict(X).tolist() == clusters.tolist()
    tsne = TSNE(perplexity=5, init="random", max_iter=250, random_state=0)
    np.testing.assert_allclose(
        piped(tsne).fit_transform(X[:50]),
        piped(tsne, theirs.KNeighborsTransformer).fit_transform(X[:50]),
    )


def test_inner_products_come_largest_first():
    products = QUERIES @ X.T
    model = NearestNeighbors(metric="inner_product").fit(X)
    found, rows = model.kneighbors(QUERIES)
    assert rows.tolist() == np.argsort(-products)[:, :5].tolist()
    np.testing.assert_allclose(found, np.take_along_axis(products, rows, axis=1))
    for least in (4, -1):
        graph = model.radius_neighbors_graph(QUERIES, least)
        np.testing.assert_array_equal(graph.toarray(), products >= least)
        for row, within, rows in zip(
            products, *model.radius_neighbors(QUERIES, least), strict=True
        ):
            np.testing.assert_allclose(within, row[rows])
    own = X @ X.T
    np.fill_diagonal(own, -np.inf)
    assert model.kneighbors()[1].tolist() == np.argsort(-own)[:, :5].tolist()


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("y", [CLASSES[:, 0], CLASSES[:, 0].astype(str), CLASSES])
def test_classifier_matches_scikit_learn(y, settings):
    ours = KNeighborsClassifier(**settings).fit(X, y)
    reference = theirs.KNeighborsClassifier(algorithm="kd_tree" if not settings else "auto")
    reference.set_params(**deepcopy(settings)).fit(X, y)
    for queries in (QUERIES, None):
        assert_same_bits(ours.predict(queries), reference.predict(queries))
        np.testing.assert_allclose(
            np.column_stack(ours.predict_proba(queries)),
            np.column_stack(reference.predict_proba(queries)),
        )
    weights = np.arange(40)
    right = (reference.predict(QUERIES) == y[:40]).reshape(40, -1).all(axis=1)
    assert ours.score(QUERIES, y[:40], weights) == np.average(right, weights=weights)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("y", [REALS[:, 0], REALS[:, :1], REALS])
def test_regressor_matches_scikit_learn(y, settings):
    ours = KNeighborsRegressor(**settings).fit(X, y)
    reference = theirs.KNeighborsRegressor(**deepcopy(settings)).fit(X, y)
    for queries in (QUERIES, None):
        np.testing.assert_allclose(ours.predict(queries), reference.predict(queries), strict=True)


def test_a_sparse_target_is_scored_as_it_is_fitted():
    sparse = sp.csr_array(REALS)
    expected = KNeighborsRegressor().fit(X, REALS).score(X, REALS)
    assert KNeighborsRegressor().fit(X, sparse).score(X, sparse) == expected


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_masked_targets_are_refused(kind):
    model = kind().fit(X, np.ma.array(CLASSES))
    assert_same_bits(model.predict(QUERIES), kind().fit(X, CLASSES).predict(QUERIES))
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match="y has masked values"):
            method(X, np.ma.masked_equal(CLASSES, 7))


def test_rows_at_distance_zero_take_the_whole_weight():
    model = KNeighborsRegressor(3, weights="distance").fit([[0], [0], [1]], [1, 3, 50])
    assert model.predict([[0]]).tolist() == [2]


@pytest.mark.parametrize(("scale", "level"), [(1e-308, 1), (1e-200, 1e200), (1e200, 1e-200)])
def test_distance_weights_ignore_the_scale(scale, level):
    rows, query = scale * np.array([[1], [-1], [2]]), [[0]]
    regressor = KNeighborsRegressor(3, weights="distance", p=1).fit(rows, level * np.r_[1, 2, 4])
    np.testing.assert_allclose(regressor.predict(query), [2 * level])
    voter = KNeighborsClassifier(3, weights="distance", p=1).fit(rows, [0, 1, 1])
    np.testing.assert_allclose(voter.predict_proba(query), [[0.4, 0.6]])


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_graph_matches_scikit_learn(queries, mode):
    graph = NearestNeighbors().fit(X).kneighbors_graph(queries, 3, mode)
    reference = theirs.NearestNeighbors().fit(X).kneighbors_graph(queries, 3, mode)
    assert type(graph) is type(reference)
    np.testing.assert_allclose(graph.toarray(), reference.toarray())


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("kind", "y"), [(KNeighborsClassifier, CLASSES), (KNeighborsRegressor, REALS)]
)
def test_a_list_of_counts_is_scored_from_one_search(kind, y, weights, monkeypatch):
    counts, searches, search = [9, 1, 4], [], kind._search
    model = kind(weights=weights).fit(X, y)
    for queries, truth in ((QUERIES, y[:40]), (None, y)):
        expected = [kind(k, weights=weights).fit(X, y).score(queries, truth) for k in counts]
        with monkeypatch.context() as patch:
            patch.setattr(kind, "_search", lambda *args: searches.append(args[2]) or search(*args))
            assert model.score_n_neighbors(queries, truth, counts).tolist() == expected
    assert searches == [9, 9]


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_pickle_holds_only_arrays_and_builtins(form):
    model = KNeighborsClassifier().fit(form(X), CLASSES)
    modules = {name for name in modules_in_pickle(model) if not name.startswith("numpy")}
    assert modules == {"javelina.neighbors"}
    assert_same_bits(pickle.loads(pickle.dumps(model)).predict(QUERIES), model.predict(QUERIES))


def classifier(**settings):
    return KNeighborsClassifier(**settings).fit(X, CLASSES[:, 0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: classifier().kneighbors(QUERIES, 201), ValueError, "201, n_samples_fit = 200"),
        (lambda: classifier().kneighbors(None, 200), ValueError, "not its own neighbor"),
        (lambda: classifier().kneighbors(QUERIES, 0), ValueError, "n_neighbors > 0"),
        (lambda: classifier().kneighbors(QUERIES, 2.5), TypeError, "n_neighbors"),
        (lambda: classifier().kneighbors_graph(mode="edges"), ValueError, "mode must be"),
        (lambda: classifier(p=None), ValueError, "p above zero"),
        (lambda: classifier(metric="canberra"), ValueError, "haversine"),
        (lambda: classifier(metric=np.subtract).predict(X), ValueError, "return a number"),
        (lambda: classifier(metric="haversine"), ValueError, "(?i)haversine"),
        (lambda: classifier(metric_params={"V": 1}), ValueError, "takes p and w"),
        (lambda: classifier(metric_params={"w": [1, 2]}), ValueError, "6 finite numbers"),
        (lambda: classifier(metric="inner_product", weights="distance"), ValueError, "callable"),
        (lambda: classifier(weights=np.zeros_like).predict(X), ValueError, "zero weights"),
        (lambda: classifier(weights=np.negative).predict(X), ValueError, "not negative"),
        (lambda: classifier(weights=np.ravel).predict(X), ValueError, "weights returned shape"),
        (lambda: classifier().set_params(weights="even").predict(X), ValueError, "weights must be"),
        (lambda: classifier().score(X, CLASSES), ValueError, "y has shape"),
        (lambda: classifier().score(X, ["a"] * 200), ValueError, "string and number"),
        (lambda: classifier().score_n_neighbors(X, CLASSES[:, 0], []), ValueError, "at least one"),
        (lambda: classifier().score_n_neighbors(X, CLASSES[:, 0], 3), TypeError, "list of counts"),
        (lambda: NearestNeighbors().kneighbors(), NotFittedError, "not fitted"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
