"""Classes in every container, short and long, against `numpy.unique`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from javelina import GaussianNB
from javelina._core.validation import check_classes
from javelina._data.class_scores import softmax, winners

WORDS = np.array(["emu", "", "ant", "émeu", "antelope", "bee", *map(str, range(900))])
LENGTHS = pytest.mark.parametrize("n_rows", [1, 100, 5000])
CONTAINERS = {
    "int64": lambda codes: codes * 10**12 - 5,
    "int8": lambda codes: (codes % 256 - 128).astype(np.int8),
    "uint16": lambda codes: codes.astype(np.uint16),
    "big-endian": lambda codes: codes.astype(">i4"),
    "strided": lambda codes: codes.repeat(2)[::2],
    "bool": lambda codes: codes > 0,
    "signed zeros": lambda codes: codes * np.resize([1.0, -1.0], len(codes)),
    "strings": lambda codes: WORDS[codes],
    "list": lambda codes: WORDS[codes].tolist(),
    "shared objects": lambda codes: WORDS.astype(object)[codes],
    "separate objects": lambda codes: WORDS[codes].astype(object),
    "pandas integers": pd.Series,
    "pandas objects": lambda codes: pd.Series(WORDS[codes], dtype=object),
    "pandas strings": lambda codes: pd.Series(WORDS[codes], dtype="string"),
    "pandas categories": lambda codes: pd.Series(pd.Categorical.from_codes(codes, WORDS)),
    "pandas numbered categories": lambda codes: pd.Series(-codes, dtype="category"),
    "Polars integers": pl.Series,
    "Polars strings": lambda codes: pl.Series(WORDS[codes]),
    "Polars categories": lambda codes: pl.Series(WORDS[codes], dtype=pl.Categorical),
    "Polars enumeration": lambda codes: pl.Series(WORDS[codes], dtype=pl.Enum(WORDS.tolist())),
}


def skewed(n_rows):
    """A few common classes, and many that a sample lacks."""
    return np.random.default_rng(0).zipf(1.5, n_rows) % len(WORDS)


@LENGTHS
@pytest.mark.parametrize("container", CONTAINERS)
def test_classes_are_sorted_and_numbered(container, n_rows):
    y = CONTAINERS[container](skewed(n_rows))
    classes, codes = np.unique(np.array(list(y)), return_inverse=True)
    found = check_classes(y, n_rows, GaussianNB())
    assert found.classes.tolist() == classes.tolist()
    assert_array_equal(found.codes, codes.astype(np.int32), strict=True)


def test_threads_number_alike():
    y = skewed(500_000)
    found = check_classes(y, len(y), GaussianNB(n_jobs=3))
    assert_array_equal(found.classes, np.unique(y))
    assert_array_equal(found[:], y)


@pytest.mark.parametrize("n_rows", [100, 5000])
def test_a_missing_class_is_named_in_any_container(n_rows):
    words = [*WORDS[skewed(n_rows - 1)].tolist(), None]
    targets = [
        np.array(words),
        np.append(skewed(n_rows - 1), np.nan),
        *(pd.Series(words, dtype=dtype) for dtype in (object, "string", "category")),
        *(pl.Series(words, dtype=dtype) for dtype in (pl.String, pl.Categorical)),
    ]
    for y in targets:
        with pytest.raises(ValueError, match="y contains NaN"):
            check_classes(y, n_rows, GaussianNB())


@pytest.mark.parametrize("n_rows", [100, 5000])
@pytest.mark.parametrize("stray", [3, ["ant"], b"ant", 0.5])
def test_what_is_no_class_is_refused(stray, n_rows):
    y = np.zeros(n_rows) if stray == 0.5 else np.full(n_rows, "ant", object)
    y[-1] = stray
    with pytest.raises(ValueError, match="Unknown label type"):
        check_classes(y, n_rows, GaussianNB())


@pytest.mark.parametrize("shape", [(1,), (3000,), (5, 1), (1500, 2), (700, 7), (3, 2500)])
def test_probabilities_and_winners_equal_scipys(shape):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=shape) * 10.0 ** rng.integers(-1, 4, shape)
    if scores.size > len(scores):
        scores[0, 0] = -np.inf
    full = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
    assert_allclose(softmax(scores, 2), special.softmax(full, 1), 1e-13, 1e-300)
    assert_allclose(softmax(scores, 2, logarithm=True), special.log_softmax(full, 1), 1e-13, 1e-14)
    assert_array_equal(winners(scores, 2), full.argmax(axis=1))
