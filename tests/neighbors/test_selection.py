"""After `remove` and under `where`, a model answers as one fitted on the other rows would."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import javelina
from javelina import MLkNN, NearestNeighbors
from javelina.neighbors._search import k_nearest
from tests.neighbors.scans import assert_same_lists
from tests.reference.neighbors import nearest

CASES = {
    "scan": ({"algorithm": "brute"}, np.array),
    "cosine": ({"algorithm": "brute", "metric": "cosine"}, np.array),
    "tree": ({"algorithm": "kd_tree", "leaf_size": 4}, np.array),
    "sparse": ({"metric": "cosine"}, sp.csr_array),
    "sparse, unfiltered": ({"metric": "chebyshev"}, sp.csr_array),
    "bits": ({"metric": "jaccard"}, np.array),
    "plain": ({"metric": "hamming"}, np.array),
}


@pytest.fixture
def X():
    rows = np.random.default_rng(0).integers(-2, 3, (900, 9)).astype(np.float32)
    rows[100:300] = rows[0]
    return rows


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
@pytest.mark.parametrize("case", CASES)
def test_every_index_finds_only_the_selected_rows(X, case, share):
    params, form = CASES[case]
    rng = np.random.default_rng(1)
    where, removed = rng.random(len(X)) < share, np.r_[:150, 880:900]
    model = NearestNeighbors(n_jobs=2, **params).fit(form(X[:800]))
    model.remove(removed[:150]).partial_fit(form(X[800:])).remove(removed)
    kept = np.setdiff1d(np.flatnonzero(where), removed)
    fresh = NearestNeighbors(**params).fit(form(X[kept]))
    for queries, k in ((X[:1], 3), (X[:5], len(kept)), (X[::12], 6), (X[::12], len(kept) // 3)):
        distances, rows = fresh.kneighbors(queries, k)
        assert_same_lists(model.kneighbors(queries, k, where=where), (distances, kept[rows]))
        found = model.radius_neighbors(queries, distances[:, -1], False, where=where)
        expected = fresh.radius_neighbors(queries, distances[:, -1], False)
        assert [list(rows) for rows in found] == [list(kept[rows]) for rows in expected]


@pytest.mark.parametrize("share", [0.3, 1])
def test_kept_codes_over_many_runs(share):
    rng = np.random.default_rng(2)
    X, where = rng.standard_normal((45_000, 40), np.float32), rng.random(45_000) < share
    model = NearestNeighbors(algorithm="brute", n_jobs=2).fit(X).remove(np.arange(20))
    for _ in range(6):
        rows = model.kneighbors(X[:40], where=where)[1]
    assert model._index._codes.encoding is not None
    kept = 20 + np.flatnonzero(where[20:])
    assert np.array_equal(rows[::4], kept[nearest(X[kept], X[:40:4], 5)[1]])


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_training_rows_as_queries_keep_their_numbers(X, metric):
    X = X[280:340]
    table = cdist(X, X)
    model = NearestNeighbors(metric=metric, radius=4).fit(X if metric == "euclidean" else table)
    where = np.arange(60) % 3 > 0
    model.remove([1, 2, 59])
    table[[1, 2, 59]] = table[[0, 3, 4]]
    table[:, [1, 2, 59]] = table[:, ~where] = table[np.diag_indices(60)] = np.inf
    expected = np.argsort(table, kind="stable")[:, :5]
    assert np.array_equal(model.kneighbors(where=where)[1], expected)
    assert np.array_equal(model.kneighbors_graph(where=where).indices, expected.ravel())
    assert np.array_equal(model.radius_neighbors_graph(where=where).toarray(), table <= 4)


@pytest.mark.parametrize(
    "model",
    [
        javelina.KNeighborsClassifier(weights="distance"),
        javelina.KNeighborsRegressor(),
        javelina.RadiusNeighborsClassifier(radius=3, outlier_label="most_frequent"),
        javelina.RadiusNeighborsRegressor(radius=9),
    ],
    ids=repr,
)
def test_predictions_and_scores_are_those_of_the_other_rows(X, model):
    y = (np.arange(len(X)) > 500).astype(int)
    y[::7] = 2
    fresh = copy.copy(model).fit(X[400:], y[400:])
    model.fit(X, y).remove(range(400))
    queries = np.vstack([X[::20], np.full(9, 2.5)])
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each.predict(queries), fresh.predict(queries))
        assert each.score(None, y) == pytest.approx(fresh.score(None, y[400:]))
    np.testing.assert_equal(model._training_set(), (X[400:], y[400:]))


@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_a_transformer_keeps_its_columns(X, name):
    model = getattr(javelina, name)().fit(X).remove(range(200))
    graph = model.transform(X[:1])
    assert graph.shape == (1, len(X))
    assert graph.indices.min() == 200
    with pytest.raises(ValueError, match="removed"):
        model._training_set()


@pytest.mark.parametrize("has_empty_rows", [False, True])
def test_a_removed_row_has_no_vote_in_mlknn(has_empty_rows):
    X = np.random.default_rng(3).normal(size=(200, 60))
    X[:5] *= not has_empty_rows
    Y = X[:, :3] > 0
    model = MLkNN(5).fit(X, Y).remove(range(100, 150))
    voters = np.r_[5 * has_empty_rows : 100, 150:200]
    counts = Y[voters][nearest(X[voters], X[90:130], 5)[1]].sum(axis=1)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(each.predict_proba(X[90:130]), model._posteriors()[range(3), counts])


SECRET = 0.7310585786300049


def _secret_rows(seed, form, removed, metric):
    """Tables that differ only in what belongs to the `removed` rows."""
    X = np.random.default_rng(0).integers(0, 2, (600, 9)) * 1.0
    y = np.arange(600) % 3
    rng = np.random.default_rng(seed)
    X[removed] = rng.integers(0, 2, X[removed].shape) * (1 if metric == "jaccard" else SECRET)
    y[removed] = rng.permutation(y[removed])
    X = cdist(X, X) if metric == "precomputed" else X
    X.flags.writeable = False
    return form(X), y


@pytest.mark.parametrize("removed", [np.r_[:5, 300:400, 599], np.arange(600)], ids=["some", "all"])
@pytest.mark.parametrize(
    ("model", "form"),
    [
        (javelina.KNeighborsRegressor(algorithm="brute", copy=False), np.asarray),
        (javelina.KNeighborsClassifier(algorithm="kd_tree"), np.asarray),
        (javelina.KNeighborsClassifier(metric="jaccard"), lambda X: X > 0),
        (javelina.RadiusNeighborsClassifier(radius=2, copy=False), sp.csr_array),
        (javelina.KNeighborsRegressor(metric="precomputed"), np.asarray),
        (javelina.KNeighborsRegressor(metric="precomputed"), sp.csr_array),
    ],
    ids=["borrowed", "tree", "bits", "sparse", "precomputed", "graph"],
)
def test_a_pickle_holds_nothing_of_removed_rows(model, form, removed):
    pickles = []
    for seed in (1, 2):
        X, y = _secret_rows(seed, form, removed, model.metric)
        before = X.copy()
        model.fit(X, y).predict(X[:3])
        pickles.append(pickle.dumps(model.remove(removed)))
        assert (before != X).sum() == 0
    assert pickles[0] == pickles[1]
    assert np.float64(SECRET).tobytes() not in pickles[0]
    opened = pickle.loads(pickles[0])
    assert opened.n_samples_fit_ == 600
    for queries in (X[::50], None) if len(removed) < 600 else ():
        np.testing.assert_array_equal(opened.predict(queries), model.predict(queries))


def test_a_pickle_of_mlknn_holds_no_removed_row_or_label():
    X = np.random.default_rng(4).normal(size=(60, 4))
    Y = X[:, :3] > 0
    X[7], Y[:, 2] = SECRET, np.arange(60) == 7
    stored = pickle.dumps(MLkNN(3).fit(X, Y).remove(7))
    assert np.float64(SECRET).tobytes() not in stored
    assert set(pickle.loads(stored)._positives[1]) == {0, 1}


def test_a_removed_outlier_does_not_stop_a_leave_one_out_score():
    X, y = np.array([[0], [1], [9], [10], [99]]), [0, 0, 1, 1, 0]
    assert javelina.RadiusNeighborsClassifier().fit(X, y).remove(4).score(None, y) == 1


def test_a_removal_reaches_no_copy_no_later_fit_and_no_search_under_way(X):
    model = NearestNeighbors(n_neighbors=1).fit(X).remove(0).remove([0, 899]).remove([])
    twin, under_way = copy.copy(model), model._selection
    model.remove(100)
    assert model._selection.stamps is under_way.stamps
    assert model.kneighbors(X[:1])[1] == 101
    assert twin.kneighbors(X[:1])[1] == 100
    assert k_nearest(model._index, X[:1], 1, 1, under_way)[1] == 100
    assert model.fit(X).kneighbors(X[:1])[1] == 0


def test_bad_selections_are_refused(X):
    model = NearestNeighbors().fit(X[:8])
    for indices in ([0, 8], [-1, 3]):
        with pytest.raises(ValueError, match="from 0 to 7"):
            model.remove(indices)
    for indices in ([0.5], np.ones(8, bool), "1", None):
        with pytest.raises(TypeError, match="must be row numbers"):
            model.remove(indices)
    for where in (np.arange(8), np.ones(7, bool), np.ones((2, 8), bool), True):
        with pytest.raises(ValueError, match="a boolean for each of the 8"):
            model.kneighbors(X[:2], where=where)
    assert len(model.radius_neighbors(X[:1], 99)[1][0]) == 8
    assert len(model.radius_neighbors(X[:1], 99, where=np.zeros(8, bool))[1][0]) == 0
    with pytest.raises(ValueError, match="needs 6 rows, but only 5"):
        model.remove([0, 1, 2]).kneighbors()
    with pytest.raises(ValueError, match="not fitted"):
        NearestNeighbors().remove(0)
