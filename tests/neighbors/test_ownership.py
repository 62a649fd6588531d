"""A neighbour model owns its rows unless it is told to borrow them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from javelina import KNeighborsRegressor, NearestNeighbors
from javelina._cluster.neighbors import SearchShard
from tests.memory import peak_memory

ROWS = np.random.default_rng(0).integers(0, 99, (60, 4)).astype(float)


class Holder:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def read_only_view(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.uint8])
@pytest.mark.parametrize(
    "form", [np.asarray, read_only_view, Holder, lambda X: pd.DataFrame(X, copy=False)]
)
def test_shuffling_the_callers_arrays_changes_nothing(form, dtype, method):
    X, y = ROWS.astype(dtype), np.arange(60.0)
    model = getattr(KNeighborsRegressor(1), method)(form(X), y)
    for array in (X, y):
        np.random.default_rng(0).shuffle(array)
    assert model.predict(ROWS).tolist() == list(range(60))


@pytest.mark.parametrize("dtype", [np.float64, np.int64])  # Integers convert only the values.
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array, sp.coo_array, sp.bsr_array])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_sparse_rows_are_owned(metric, form, dtype):
    is_graph = metric == "precomputed"
    dense = (cdist(ROWS, ROWS) + 1 if is_graph else ROWS).astype(dtype)
    X = (sp.csr_array if is_graph and form is sp.bsr_array else form)(dense)
    model = NearestNeighbors(metric=metric).fit(X)
    expected = model.kneighbors()
    for name in ("data", "indices", "indptr", "row", "col"):
        getattr(X, name, np.empty(0))[...] = 0
    np.testing.assert_equal(model.kneighbors(), expected)


def test_a_shard_owns_its_rows():
    X = ROWS.copy()
    shard = SearchShard(NearestNeighbors(), X, None)
    X[:] = 0
    assert shard.search(ROWS, 1, "kneighbors").indices.ravel().tolist() == list(range(60))


def test_what_is_borrowed(tmp_path):
    assert np.shares_memory(NearestNeighbors(copy=False).fit(ROWS)._rows, ROWS)
    sparse = sp.csr_array(ROWS)
    assert np.shares_memory(NearestNeighbors(copy=False).fit(sparse)._rows[0], sparse.data)
    np.save(tmp_path / "rows.npy", ROWS)
    for mode in ("r", "r+", "c"):
        mapped = np.load(tmp_path / "rows.npy", mmap_mode=mode)
        for X in (mapped, read_only_view(np.asarray(mapped)[5:])):
            assert np.shares_memory(NearestNeighbors().fit(X)._rows, mapped) == (mode == "r")


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.int32, pd.DataFrame])
def test_rows_are_copied_once(form):
    rows = np.random.default_rng(0).integers(0, 99, (40_000, 20)).astype(float)
    X, model = form(rows), NearestNeighbors(n_jobs=2).fit(rows)
    assert peak_memory(lambda: model.fit(X)) < 1.2 * rows.nbytes
    np.testing.assert_array_equal(model._rows, rows)
