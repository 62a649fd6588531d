import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from javelina import ops
from javelina._data.label_sets import label_sets
from javelina.multilabel._targets import check_label_matrix
from tests.contract import assert_same_bits

rng = np.random.default_rng(0)
KNOWN = (rng.random((50, 131)) < 0.2).astype(np.int64)
PARTLY_KNOWN = np.where(rng.random(KNOWN.shape) < 0.1, np.nan, KNOWN)


def assert_lists(labels, Y):
    for offsets, listed, mask in [(*labels[:2], Y == 1), (*labels[2:4], np.isnan(Y))]:
        assert_same_bits(offsets, np.append(0, mask.sum(axis=1).cumsum()))
        assert_same_bits(listed, mask.nonzero()[1].astype(np.int32))
        assert not offsets.flags.writeable
        assert not listed.flags.writeable
    assert (labels.n_rows, labels.n_labels) == Y.shape


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, ">i4", np.int64, np.float16])
def test_any_real_dtype_gives_the_same_sets(dtype):
    assert_lists(label_sets(KNOWN.astype(dtype)), KNOWN)


@pytest.mark.parametrize("form", [np.float32, np.asfortranarray, sp.csr_array, sp.coo_matrix])
def test_nan_is_unknown(form):
    assert_lists(label_sets(form(PARTLY_KNOWN)), PARTLY_KNOWN)


def test_many_blocks_on_many_threads():
    Y = np.tile(PARTLY_KNOWN, (400, 1))
    assert_lists(label_sets(Y, n_jobs=3), Y)
    Y[-1, -1] = 0.5
    with pytest.raises(ValueError, match=r"value 0\.5 in column 130, row 19999"):
        label_sets(Y, n_jobs=3)


def test_stored_zeros_and_unsorted_columns_are_handled_on_a_copy():
    Y = sp.csr_array(([1, 0, 1], [2, 1, 0], [0, 3, 3]), shape=(2, 3))
    assert_lists(label_sets(Y), np.array([[1, 0, 1], [0, 0, 0]]))
    assert Y.indices.tolist() == [2, 1, 0]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("value", [10, -1, np.inf])
def test_a_stray_value_is_named_with_its_column(form, value):
    Y = KNOWN.astype(type(value))
    Y[7, 129] = value
    with pytest.raises(ValueError, match=f"value {value} in column 129, row 7"):
        label_sets(form(Y))


def test_frames_keep_their_names_and_their_missing_values():
    frame = pd.DataFrame(
        {
            "a": pd.array([True, None, False], "boolean"),
            "b": pd.array([0, 1, None], "Int8"),
            "c": [True, False, True],
        }
    )
    labels, names = check_label_matrix(frame, 3, None)
    assert_lists(labels, np.array([[1, 0, 1], [np.nan, 1, 0], [0, np.nan, 1]]))
    assert names.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match=r"value 2 in column 1 \('b'\)"):
        check_label_matrix(frame.assign(b=2), 3, None)


@pytest.mark.parametrize(
    ("Y", "cause"),
    [
        (np.full((2, 2), np.nan), "no label of any row is known"),
        ([0, 1], "must be a matrix"),
        (np.zeros((2, 0)), "at least one label"),
        (np.zeros((3, 2)), "inconsistent numbers of samples"),
        (np.array([["a"], ["b"]]), "must hold 0, 1, or NaN"),
    ],
)
def test_a_bad_target_names_its_cause(Y, cause):
    with pytest.raises(ValueError, match=cause):
        check_label_matrix(Y, 2, None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(0, 3), (5, 1), (30_000, 37)])
def test_layouts_go_there_and_back(dtype, shape):
    X = np.maximum(np.random.default_rng(1).normal(size=shape), 0).astype(dtype)
    sparse, expected = ops.to_sparse(X, n_jobs=3), sp.csr_array(X)
    for part in ("data", "indices", "indptr"):
        assert_same_bits(getattr(sparse, part), getattr(expected, part))
    assert_same_bits(ops.to_dense(sparse, n_jobs=3), X)


def test_a_dense_copy_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="Keep it sparse"):
        ops.to_dense(sp.csr_array((100_000, 10**9)))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_label_sums_equal_a_product(form):
    X = np.random.default_rng(2).normal(size=(50, 19))
    counts, sums = ops.label_sums(form(X), PARTLY_KNOWN)
    assert_same_bits(counts, (PARTLY_KNOWN == 1).sum(axis=0))
    np.testing.assert_allclose(sums, (PARTLY_KNOWN == 1).T @ X)
    with pytest.raises(ValueError, match="a row for each of the 50 rows"):
        ops.label_sums(X[1:], PARTLY_KNOWN)


@pytest.mark.parametrize("k", [1, 5, 20, 131])
def test_top_labels_break_ties_by_column(k):
    scores = -np.random.default_rng(3).integers(1, 30, (40, 131)).astype(np.float64)
    labels, best = ops.top_labels(scores, k)
    assert_same_bits(labels, np.argsort(-scores, axis=1, kind="stable")[:, :k])
    assert_same_bits(best, np.take_along_axis(scores, labels, axis=1))
    with pytest.raises(ValueError, match="k must be an integer from 1 to 131"):
        ops.top_labels(scores, 131 + k)


def test_the_raw_kernel_runs_in_a_users_function():
    top_labels_kernel = ops.top_labels_kernel

    @numba.njit(nogil=True)
    def winners(scores):
        labels = np.empty((len(scores), 1), np.int64)
        top_labels_kernel(scores, labels, np.empty((len(scores), 1)))
        return labels

    assert winners(np.array([[1.0, 3, 2], [5, 0, 5]])).tolist() == [[1], [0]]


@pytest.mark.parametrize("order", "CF")
def test_many_labels_are_listed_alike_in_either_order(order):
    Y = np.asarray(np.random.default_rng(0).random((30_001, 40)) < 0.1, order=order)
    labels, expected = label_sets(Y), sp.csr_array(Y)
    assert np.array_equal(labels.positive_offsets, expected.indptr)
    assert np.array_equal(labels.positive_labels, expected.indices)
