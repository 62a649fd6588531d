"""Dense rows in tiles, and wide models, whose terms are kept until someone may have edited them."""

import copy
import gc
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from javelina import BernoulliNB, GaussianNB, MultinomialNB
from javelina.bayes import _derived
from tests.contract import assert_same_bits
from tests.memory import peak_memory

WIDE = sp.random_array(
    (60, 20_000), density=0.01, format="csr", random_state=np.random.default_rng(0)
)
ROW = WIDE[:1]
KEPT = pytest.mark.parametrize(
    ("kind", "name"),
    [(GaussianNB, "theta_"), (GaussianNB, "var_"), (BernoulliNB, "feature_log_prob_")],
)


def wide_model(kind):
    return kind().fit(WIDE, np.arange(60) % 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", [GaussianNB(), MultinomialNB(), BernoulliNB(binarize=0.7)])
def test_tiles_equal_single_rows_at_every_edge(model, dtype):
    rng = np.random.default_rng(0)
    for n_rows, width, n_classes in [(12, 1, 1), (13, 3, 2), (41, 16, 7), (47, 17, 8), (60, 5, 19)]:
        X = rng.integers(20, size=(n_rows, width)).astype(dtype) / dtype(10)
        model.fit(X, np.arange(n_rows) % n_classes)
        scores = model.predict_joint_log_proba(X)
        single = [model.predict_joint_log_proba(row[None])[0] for row in X]
        assert_allclose(scores, single, rtol=1e-9, atol=1e-9)
        assert np.array_equal(model.predict(X), scores.argmax(axis=1))


@KEPT
@pytest.mark.parametrize("protocol", [None, 4, 5])
def test_one_row_costs_by_its_entries_not_by_the_model(kind, name, protocol):
    model = wide_model(kind)
    if protocol:
        model = pickle.loads(pickle.dumps(model, protocol))
    n_bytes, stored = getattr(model, name).nbytes, pickle.dumps(model)
    first = model.predict_joint_log_proba(ROW)
    assert peak_memory(lambda: model.predict(ROW)) < n_bytes / 2
    assert_same_bits(model.predict_joint_log_proba(ROW), first)
    assert pickle.dumps(model) == stored


@KEPT
@pytest.mark.parametrize("way", ["in place", "replaced", "held", "a view", "a copy's"])
def test_an_edit_shows_in_the_next_prediction(kind, name, way):
    model, expected = wide_model(kind), wide_model(kind)
    getattr(expected, name)[1] *= 2
    held = getattr(model, name) if way == "held" else None
    view = getattr(model, name)[1] if way == "a view" else None
    before = model.predict_joint_log_proba(ROW)
    if way == "in place":
        getattr(model, name)[1] *= 2
    elif way == "replaced":
        setattr(model, name, getattr(expected, name).copy())
    elif way == "held":
        held[1] *= 2
    elif way == "a view":
        view *= 2
    else:
        getattr(copy.copy(model), name)[1] *= 2
    del held, view
    after = model.predict_joint_log_proba(ROW)
    assert not np.array_equal(after, before)
    assert_same_bits(after, expected.predict_joint_log_proba(ROW))


def test_kept_terms_go_with_their_model():
    gc.collect()
    count, model = len(_derived._records), wide_model(GaussianNB)
    model.predict(ROW)
    assert len(_derived._records) == count + 2
    del model
    assert len(_derived._records) == count


@pytest.mark.parametrize("part", [np.s_[:2], np.s_[:, :5]])
@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, BernoulliNB])
def test_arrays_cut_to_another_shape_are_refused(kind, part):
    X = WIDE[:, :30].toarray()
    model = kind().fit(X, np.arange(60) % 3)
    for name in {"theta_", "var_", "feature_log_prob_"} & set(vars(model)):
        setattr(model, name, getattr(model, name)[part])
    with pytest.raises(ValueError, match="do not fit each other"):
        model.predict(X)
