"""Codes that are kept between searches change no result."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from javelina import NearestNeighbors
from javelina.neighbors._brute.codes import KeptCodes, chunk_rows
from javelina.neighbors._store import appended
from tests.neighbors.scans import assert_same_lists, search


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(3000, 131)).astype(np.float32)


def warm(X, metric="euclidean"):
    codes = KeptCodes()
    for _ in range(10):
        search(X, X[:64], 5, metric, codes=codes)
    assert codes.encoding.codes.is_encoded.all()
    return codes


def assert_unchanged(X, queries, codes, metric="euclidean", n_jobs=2):
    found = search(X, queries, 5, metric, codes=codes, n_jobs=n_jobs)
    assert_same_lists(found, [part[:, :5] for part in search(X, queries, len(X), metric)])


def test_one_search_keeps_nothing_and_nor_does_a_pickle(X):
    codes = KeptCodes()
    search(X, X[:100], 5, codes=codes)
    assert codes.encoding is None
    model = NearestNeighbors().fit(X)
    for _ in range(10):
        model.kneighbors(X[:64])
    assert model._index._codes.encoding is not None
    assert len(pickle.dumps(model)) < X.nbytes + 2000


def test_kept_codes_are_read_and_not_written_again(X):
    codes = warm(X)
    codes.encoding.codes.errors[:] = 1e6
    assert_unchanged(X, X[:64], codes)
    assert (codes.encoding.codes.errors == 1e6).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_kept_codes_give_the_exact_lists(X, metric):
    assert_unchanged(X, -2 * X[1500:1564], warm(X, metric), metric)


def test_added_rows_extend_the_codes(X):
    codes = warm(X[:2000])
    rows = X[:2000]
    encodings = [codes.encoding]
    for start in range(2000, 3000, 100):
        rows = appended(rows, X[start : start + 100])
        assert_unchanged(rows, rows[-64:], codes)
        encodings.append(codes.encoding)
    assert len(set(map(id, encodings))) == 2
    assert np.count_nonzero(codes.encoding.codes.is_encoded) == len(X) // chunk_rows(X)
    assert_unchanged(rows.astype(np.float64), rows[:64], codes)


def test_threads_share_the_codes(X):
    codes = KeptCodes()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: assert_unchanged(X, X[at : at + 64], codes), range(16)))
    assert codes.encoding.codes.is_encoded.all()
