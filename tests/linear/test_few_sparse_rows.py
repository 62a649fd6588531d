"""A few CSR rows take a short cut, which must answer and refuse as the general path does."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from javelina.linear import _model
from tests.estimators import answers, assert_same_answers, each, make, problem

MODELS = each(["Lasso", "LogisticRegression", "PoissonRegressor", "SGDRegressor"])


@MODELS
def test_the_short_cut_gives_the_same_bits(monkeypatch, name):
    model = make(name).fit(*problem(name))
    rows = sp.csr_matrix(([0.3, 2.1, 0.7, 3.3], [0, 4, 7, 2], [0, 3, 3, 4]), (3, 8))
    expected = answers(model, rows.tocoo())
    monkeypatch.setattr(_model, "check_query", None)  # The general path would now fail.
    assert_same_answers(answers(model, rows), expected)


@pytest.mark.parametrize(
    ("array", "position", "value", "message"),
    [
        ("indices", 1, 8, "outside"),
        ("indices", 1, -1, "outside"),
        ("indptr", 0, 1, "start at 0"),
        ("indptr", 1, 2**30, "decreases"),
        ("indptr", -1, 2**30, "disagree"),
        ("data", 1, np.nan, "NaN"),
        ("data", 1, -np.inf, "infinity"),
    ],
)
def test_a_fault_is_named_even_where_the_weights_are_zero(array, position, value, message):
    X, y = problem("Lasso")
    model, rows = make("Lasso", alpha=100).fit(X, y), sp.csr_array(X[:3])
    getattr(rows, array)[position] = value
    with pytest.raises(ValueError, match=message):
        model.predict(rows)


def test_the_columns_are_checked():
    X, y = problem("Lasso")
    model = make("Lasso").fit(X, y)
    with pytest.raises(ValueError, match="expecting 8 features"):
        model.predict(sp.csr_array(X[:1, :7]))
    model.coef_ = model.coef_[:7]
    with pytest.raises(ValueError, match="coef_"):
        model.predict(sp.csr_array(X[:1]))
    named = make("Lasso").fit(pd.DataFrame(X, columns=list("abcdefgh")), y)
    with pytest.warns(UserWarning, match="feature names"):
        predicted = named.predict(sp.csr_array(X[:1]))
    assert_allclose(predicted, X[:1] @ named.coef_ + named.intercept_)
