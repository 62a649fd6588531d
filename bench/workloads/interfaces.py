"""Generated tables in the containers that users pass. Each has a shape of its own."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp

_WORDS = np.array(["returned", "cancelled", "delivered", "in transit", "lost", "held at customs"])
_SPARSE_ROW = 12  # draws
_LABELS = 3


class Interface(NamedTuple):
    container: str
    classes: str
    width: int
    n_classes: int


INTERFACES = [
    Interface("C array", "integer", 37, 2),
    Interface("Fortran array", "string", 17, 3),
    Interface("pandas frame", "string", 23, 2),
    Interface("Polars frame", "categorical", 9, 5),
    Interface("CSR matrix", "integer", 350, 3),
    # These two differ from the others only for a classifier's fit.
    Interface("pandas frame", "categorical", 13, 4),
    Interface("Polars frame", "string", 21, 2),
]
CONTAINERS = INTERFACES[:5]


class Table(NamedTuple):
    X: Any
    classes: Any
    numbers: Any
    counts: Any
    labels: Any


def _columns(rng, rates):
    """Measurements of two precisions, counts and flags, none of them negative."""
    kinds = [
        lambda rate: rng.gamma(2, rate / 2),
        rng.poisson,
        lambda rate: rng.gamma(4, rate / 4).astype(np.float32),
        lambda rate: rng.random(len(rate)) < rate / 2,
    ]
    return {f"column {at}": kinds[at % len(kinds)](rate) for at, rate in enumerate(rates)}


def _sparse_rows(rng, rates, codes):
    drawn = np.empty((len(codes), _SPARSE_ROW), np.int32)
    for code, own in enumerate(rates.T**3):
        shape = np.count_nonzero(codes == code), _SPARSE_ROW
        drawn[codes == code] = rng.choice(len(own), shape, p=own / own.sum())
    starts = np.arange(0, drawn.size + 1, _SPARSE_ROW, dtype=np.int32)
    X = sp.csr_matrix((rng.gamma(4, 0.25, drawn.size), drawn.ravel(), starts))
    X.resize(len(codes), len(rates))
    X.sum_duplicates()
    return X


@cache
def table(interface, n_rows, seed=0):
    """Rows of one distribution for each interface, whatever the seed. Shared: do not modify."""
    width, n_classes = interface.width, interface.n_classes
    fixed, rng = np.random.default_rng(width), np.random.default_rng([seed, n_rows])
    rates = fixed.uniform(0.5, 1.5, (width, n_classes))
    codes = rng.permutation(np.arange(n_rows) % n_classes)
    if interface.container == "CSR matrix":
        X = _sparse_rows(rng, rates, codes)
    else:
        columns = _columns(rng, rates[:, codes])
        X = np.column_stack(list(columns.values()))
    weights = fixed.normal(size=(width, 1 + _LABELS))
    scores = X @ (weights - weights.mean(axis=0)) + rng.normal(size=(n_rows, 1 + _LABELS))
    numbers, labels = 3 * scores[:, 0], (scores[:, 1:] > 0).astype(int)
    counts = rng.poisson(np.exp(1 + scores[:, 0] / 10))
    classes = codes if interface.classes == "integer" else _WORDS[codes]
    if "frame" not in interface.container:
        X = np.asfortranarray(X) if interface.container == "Fortran array" else X
        return Table(X, classes, numbers, counts, labels)
    library, category = (
        (pd, "category") if "pandas" in interface.container else (pl, pl.Categorical)
    )
    classes = library.Series(classes, dtype=None if interface.classes == "string" else category)
    labels = library.DataFrame({f"label {at}": column for at, column in enumerate(labels.T)})
    X = library.DataFrame(columns)
    return Table(X, classes, library.Series(numbers), library.Series(counts), labels)
