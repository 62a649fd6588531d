"""The rows and targets from which scikit-learn's twin is fitted."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import neighbors as theirs

import javelina


@pytest.mark.filterwarnings("ignore:Parameter p is found")
@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
@pytest.mark.parametrize("params", [{}, {"metric_params": {"w": np.array([4, 0, 0.1])}}])
def test_the_twin_predicts_alike(name, params):
    rng = np.random.default_rng(0)
    X, queries, y = rng.normal(size=(60, 3)), rng.normal(size=(20, 3)), rng.integers(3, size=60)
    model = getattr(javelina, name)(**params).fit(X, y)
    twin = getattr(theirs, name)(**params).fit(*model._training_set())
    np.testing.assert_allclose(twin.predict(queries), model.predict(queries))


def test_sparse_rows_stay_sparse():
    X = sp.csr_array(np.eye(6))
    rows, y = javelina.NearestNeighbors().fit(X)._training_set()
    assert y is None
    assert rows.format == "csr"
    assert (rows != X).nnz == 0
