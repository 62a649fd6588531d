"""faiss's exact index, on all cores."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np


def flat_search(X):
    """`search(float32 queries, k) -> (squared distances, indices)`, or None without faiss."""
    if find_spec("faiss") is None:
        return None
    index = import_module("faiss").IndexFlatL2(X.shape[1])
    index.add(np.ascontiguousarray(X, np.float32))
    return index.search


def building_search():
    """`search(X, queries, k)`, which fills its index first, or None without faiss."""
    return find_spec("faiss") and (lambda X, queries, k: flat_search(X)(queries, k))


def cosine_index(X):
    """A flat inner-product index of the rows scaled to length one, or None without faiss."""
    if find_spec("faiss") is None:
        return None
    index = import_module("faiss").IndexFlatIP(X.shape[1])
    index.add(unit_rows(X))
    return index


def filtered_search(X, where):
    """`flat_search` among the rows of a mask, which is packed before the clock starts."""
    if (search := flat_search(X)) is None:
        return None
    faiss = import_module("faiss")
    selector = faiss.IDSelectorBitmap(np.packbits(where, bitorder="little"))
    return lambda queries, k: search(queries, k, params=faiss.SearchParameters(sel=selector))


def binary_search(X):
    """`search(packed queries, k) -> (differing bits, indices)`, or None without faiss."""
    if find_spec("faiss") is None:
        return None
    index = import_module("faiss").IndexBinaryFlat(X.shape[1])
    index.add(np.packbits(X, axis=1))
    return index.search


def unit_rows(X):
    return np.ascontiguousarray(X / np.linalg.norm(X, axis=1, keepdims=True), np.float32)
