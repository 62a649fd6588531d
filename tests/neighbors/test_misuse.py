"""Graphs for later steps, and input that could only give meaningless neighbours."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline

from javelina import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsClassifier, ops
from javelina.neighbors import RadiusNeighborsTransformer

X = make_blobs(600, centers=12, cluster_std=0.2, random_state=0)[0]
PLACES = np.radians([[48.9, 2.4], [-33.9, 151.2], [90, -180], [-90, 360]])


def test_dbscan_finds_its_own_clusters_in_the_radius_graph():
    clusterer = DBSCAN(0.3, min_samples=10, metric="precomputed")
    labels = make_pipeline(RadiusNeighborsTransformer(radius=0.3), clusterer).fit_predict(X)
    assert labels.max() > 8
    np.testing.assert_array_equal(labels, DBSCAN(0.3, min_samples=10).fit_predict(X))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_radius_graph_is_scikit_learns(mode):
    ours, expected = (
        kind(mode=mode, radius=0.5).fit(X[50:])
        for kind in (RadiusNeighborsTransformer, theirs.RadiusNeighborsTransformer)
    )
    np.testing.assert_allclose(*(each.transform(X).toarray() for each in (ours, expected)))
    assert list(ours.get_feature_names_out()) == list(expected.get_feature_names_out())


@pytest.mark.parametrize("kind", [KNeighborsTransformer, RadiusNeighborsTransformer])
def test_inner_products_are_never_given_as_distances(kind):
    model = kind(metric="inner_product", mode="connectivity").fit(X)
    assert set(model.transform(X[:9]).data) == {1}
    search = NearestNeighbors(metric="inner_product").fit(X)
    model.set_params(mode="distance")
    for call in (model.transform, model.fit, model.partial_fit):
        with pytest.raises(ValueError, match="inner_product"):
            call(X)
    for graph in (search.kneighbors_graph, search.radius_neighbors_graph):
        with pytest.raises(ValueError, match="inner_product"):
            graph(X, mode="distance")


@pytest.mark.parametrize("place", [[48.9, 2.4], [-33.9, -70.7], [1.35, 103.8], [-1.3, -78.5]])
def test_haversine_refuses_degrees(place):
    degrees = np.array([place] * 4)
    model = NearestNeighbors(n_neighbors=1, metric="haversine").fit(PLACES.astype(np.float32))
    for call in (
        model.fit,
        model.partial_fit,
        model.kneighbors,
        model.radius_neighbors,
        lambda rows: model.kneighbors(sp.csr_array(rows)),
        lambda rows: ops.nearest_neighbors(rows, PLACES, 1, metric="haversine"),
        lambda rows: ops.nearest_neighbors(PLACES, rows, 1, metric="haversine"),
    ):
        with pytest.raises(ValueError, match="in radians"):
            call(degrees)
    assert model.kneighbors(PLACES)[1].ravel().tolist() == [0, 1, 2, 3]


def test_a_stored_model_of_degrees_opens_and_refuses_queries():
    model = NearestNeighbors(n_neighbors=1, metric="haversine").fit(PLACES)
    model._rows = np.degrees(PLACES)
    opened = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="in radians"):
        opened.kneighbors(PLACES)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_an_outlier_label_that_is_no_class_warns(method):
    model = RadiusNeighborsClassifier(outlier_label=7).fit(X, np.arange(600) % 2)
    with pytest.warns(UserWarning, match="Outlier label 7 is not in training classes"):
        getattr(model, method)(X[:1] + 100)
