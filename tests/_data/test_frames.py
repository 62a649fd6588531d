"""Frames and arrays of any layout, small and large, against their values as one plain array."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from javelina import GaussianNB, LogisticRegression, MultinomialNB, Ridge
from javelina._core.validation import check_features
from tests import forms
from tests.estimators import answers
from tests.memory import peak_memory

DTYPES = ["f8", "i8", "f4", "?", "i4", "f8", "i1", "u1", "i2", "u8", "f8"]
SIZES = pytest.mark.parametrize("n_rows", [1, 100, 30_001])
LIBRARIES = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "Polars"])


def columns(n_rows):
    rng = np.random.default_rng(0)
    return {
        f"column {at}": rng.uniform(0 if dtype[0] == "u" else -100, 100, n_rows).astype(dtype)
        for at, dtype in enumerate(DTYPES)
    }


def plain(n_rows):
    return np.column_stack(list(columns(n_rows).values()))


def read(X):
    matrix = check_features(GaussianNB(), X, reset=True)
    assert matrix.flags.c_contiguous
    return matrix


@SIZES
@LIBRARIES
def test_mixed_columns_are_read_in_order(library, n_rows):
    frame, X = library.DataFrame(columns(n_rows)), plain(n_rows)
    assert_array_equal(read(frame), X, strict=True)
    assert_array_equal(read(frame[::-2]), X[::-2])
    assert_array_equal(read(frame[list(frame.columns)[::-1]]), X[:, ::-1])
    assert_array_equal(read(library.concat([frame, frame])), np.vstack([X, X]))


@SIZES
@LIBRARIES
def test_float32_columns_stay_float32(library, n_rows):
    X = plain(n_rows).astype(np.float32)
    frame = library.DataFrame({str(at): column for at, column in enumerate(X.T)})
    assert_array_equal(read(frame), X, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("form", forms.DENSE)
def test_a_large_array_is_read_in_any_form(form, order):
    X = np.random.default_rng(0).integers(100, size=(1400, 101)).astype(float, order)
    assert_array_equal(read(forms.DENSE[form](X)), X, strict=True)


@SIZES
@LIBRARIES
@pytest.mark.parametrize(("value", "cause"), [(None, "NaN"), (np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named(library, n_rows, value, cause):
    model = Ridge().fit(library.DataFrame(columns(20)), np.arange(20))
    frame = library.DataFrame(columns(n_rows) | {"column 5": [1.0] * (n_rows - 1) + [value]})
    for call in (read, model.predict):
        with pytest.raises(ValueError, match=f"X contains {cause}"):
            call(frame)


@SIZES
@LIBRARIES
def test_a_column_of_text_is_refused(library, n_rows):
    with pytest.raises(ValueError, match="could not convert string"):
        read(library.DataFrame(columns(n_rows) | {"name": ["ant"] * n_rows}))


@SIZES
@LIBRARIES
def test_column_names_are_kept_and_compared(library, n_rows):
    frame, y = library.DataFrame(columns(n_rows)), np.arange(n_rows)
    model, names = Ridge().fit(frame, y), list(frame.columns)
    assert_array_equal(model.feature_names_in_, np.array(names, object), strict=True)
    for changed, cause in [(names[::-1], "same order"), (names[1:], "now missing")]:
        with pytest.raises(ValueError, match=cause):
            model.predict(frame[changed])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(plain(n_rows))
    assert not hasattr(model.fit(plain(n_rows), y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame)


@LIBRARIES
@pytest.mark.parametrize("n_classes", [2, 5, 17])
@pytest.mark.parametrize("kind", [LogisticRegression, GaussianNB, MultinomialNB])
def test_blocks_of_a_frame_are_predicted_as_a_few_rows_are(library, kind, n_classes):
    frame = library.DataFrame({name: abs(column) for name, column in columns(30_001).items()})
    model = kind().fit(frame[:200], np.arange(200) % n_classes)
    whole = answers(model, frame)
    for method, expected in answers(model, frame[::100]).items():
        assert_allclose(whole[method][::100], expected, 1e-9, 1e-12)


def test_a_prediction_does_not_copy_a_large_frame():
    frame = pd.DataFrame(columns(300_000))
    model = Ridge(n_jobs=1).fit(frame[:200], np.arange(200))
    assert peak_memory(lambda: model.predict(frame)) < 8 * frame.size / 2


@pytest.mark.parametrize("dtype", ["timedelta64[ns]", "datetime64[ns]"])
def test_dates_and_durations_are_refused(dtype):
    times = np.array([[1], [2], ["NaT"]], object).astype(dtype)
    frame = pd.DataFrame(times, columns=["when"])
    for X in times, frame, frame.assign(size=1.0):
        with pytest.raises(ValueError, match="dates or durations"):
            Ridge().fit(X, [1, 2, 3])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("n_rows", [4, 70_000])
def test_a_text_column_is_named(library, n_rows):
    y = np.arange(n_rows) % 2
    numbers = library.DataFrame({"size": 0.5 * y, "colour": y})
    text = library.DataFrame({"size": 0.5 * y, "colour": np.array(["red", "blue"])[y]})
    model = GaussianNB().fit(numbers, y)
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=r"columns \['colour'\] of X are not numeric"):
            call(text)
