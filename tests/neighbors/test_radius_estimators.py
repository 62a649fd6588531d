import numpy as np
import pytest
from sklearn import neighbors as theirs

from javelina import NearestNeighbors, RadiusNeighborsClassifier, RadiusNeighborsRegressor
from tests.contract import assert_same_bits

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
QUERIES = np.vstack([rng.normal(size=(40, 3)), X[:3], [[50, 0, 0]]])
CLASSES = np.column_stack([rng.choice([3, 7, 100], 200), X[:, 0] > 0])
WEIGHTS = ["uniform", "distance", lambda distances: 1 / (1 + distances)]


@pytest.mark.parametrize("queries", [QUERIES, None])
def test_lists_and_graphs_match_scikit_learn(queries):
    rows = np.vstack([X, X[:5]])
    ours = NearestNeighbors(radius=0.7).fit(rows)
    reference = theirs.NearestNeighbors(radius=0.7).fit(rows)
    distances, indices = ours.radius_neighbors(queries)
    assert distances.dtype == indices.dtype == object
    expected = reference.radius_neighbors(queries)
    for query, (lengths, numbers) in enumerate(zip(*expected, strict=True)):
        order = np.lexsort([numbers, lengths])
        assert_same_bits(indices[query], numbers[order])
        np.testing.assert_allclose(distances[query], lengths[order])
    for mode in ("connectivity", "distance"):
        graph, wanted = (m.radius_neighbors_graph(queries, 0.9, mode) for m in (ours, reference))
        assert (type(graph), graph.nnz) == (type(wanted), wanted.nnz)
        np.testing.assert_allclose(graph.toarray(), wanted.toarray())


def test_lists_of_one_length_are_still_objects_and_the_boundary_counts():
    found = NearestNeighbors().fit([[0], [1], [2]]).radius_neighbors([[0], [2]], 1, False)
    assert found.shape == (2,)
    assert [part.tolist() for part in found] == [[0, 1], [2, 1]]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("y", "label"),
    [(CLASSES[:, 0], 7), (CLASSES[:, 0].astype(str), "most_frequent"), (CLASSES, [100, 0])],
)
def test_classifier_matches_scikit_learn(y, label, weights):
    ours = RadiusNeighborsClassifier(weights=weights, outlier_label=label).fit(X, y)
    reference = theirs.RadiusNeighborsClassifier(weights=weights, outlier_label=label).fit(X, y)
    for queries in (QUERIES, None):
        assert_same_bits(ours.predict(queries), reference.predict(queries))
        np.testing.assert_allclose(
            *(np.column_stack(model.predict_proba(queries)) for model in (ours, reference))
        )


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_an_outlier_label_may_be_no_class():
    model = RadiusNeighborsClassifier(outlier_label="neither").fit([[0], [1]], ["a", "b"])
    assert model.predict([[-1], [9]]).tolist() == ["a", "neither"]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict_proba([[-1], [9]]).tolist() == [[1, 0], [0, 0]]


@pytest.mark.filterwarnings("ignore:One or more samples")
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("y", [X[:, 0], X[:, :1], X[:, :2]])
def test_regressor_matches_scikit_learn(y, weights):
    with pytest.warns(UserWarning, match="predicting NaN"):
        predicted = RadiusNeighborsRegressor(weights=weights).fit(X, y).predict(QUERIES)
    expected = theirs.RadiusNeighborsRegressor(weights=weights).fit(X, y).predict(QUERIES)
    np.testing.assert_allclose(predicted, expected, strict=True)


def classifier(**settings):
    return RadiusNeighborsClassifier(**settings).fit(X, CLASSES[:, 0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: classifier(radius=-1), ValueError, "from 0 up"),
        (lambda: classifier().radius_neighbors(X, np.nan), ValueError, "from 0 up"),
        (lambda: classifier().radius_neighbors(X, [1, 2]), ValueError, "each of the 200"),
        (lambda: classifier(radius=None).predict(X), ValueError, "radius must be a number"),
        (lambda: classifier().radius_neighbors_graph(mode="edges"), ValueError, "mode must be"),
        (lambda: classifier().predict(QUERIES), ValueError, "No neighbors found.*43"),
        (lambda: classifier(outlier_label="a"), TypeError, "inconsistent with classes"),
        (lambda: classifier(outlier_label=[1, 2]), ValueError, "length of outlier_label"),
        (lambda: classifier(outlier_label=[[1, 2]]), TypeError, "must be a scalar"),
        (lambda: classifier(weights=lambda d: 0 * d).predict(X), ValueError, "zero weights"),
        (lambda: classifier(weights=np.ones_like).predict(X), ValueError, "array for each query"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("p", [2.5, 5, 10])
def test_a_row_on_the_radius_is_within_it(p):
    X = np.arange(100.0)[:, None]
    for radius, pairs in [(5, 1070), (10, 1990)]:
        assert sum(map(len, NearestNeighbors(p=p).fit(X).radius_neighbors(X, radius)[1])) == pairs


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_classes_that_are_objects_take_any_outlier_label():
    model = RadiusNeighborsClassifier(0.5, outlier_label=-1)
    model.fit([[0.0], [5.0]], np.array(["a", "bb"], object))
    assert model.predict([[5.0], [9.0]]).tolist() == ["bb", -1]
