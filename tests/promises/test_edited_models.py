"""Each array of each fitted model is edited, and the model is asked everything.

`make test-bounds` runs this under bounds checks.
"""

import pickle
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator

import javelina
from tests.estimators import NAMES, make, problem, queries

pytestmark = pytest.mark.filterwarnings("ignore")
VARIANTS = {
    **{name: (name, {}, np.array) for name in NAMES},
    **{f"sparse {name}": (name, {}, sp.csr_array) for name in ("KNeighborsClassifier", "RVR")},
    "pruned": ("BinaryRelevance", {"prune": 1e-3}, np.array),
    "tuned": ("BinaryRelevance", {"estimator": make("GaussianNB"), "threshold": "tuned"}, np.array),
    "counted": ("BinaryRelevance", {"estimator": make("MultinomialNB")}, np.array),
    "pairs": ("CalibratedLabelRanking", {"estimator": make("BernoulliNB")}, np.array),
    "calibrated": ("BinaryRelevance", {"calibrate": True}, np.array),
    "links": ("ClassifierChain", {"estimator": make("GaussianNB")}, np.array),
    "sets": ("RAkEL", {"estimator": make("MultinomialNB")}, np.array),
    "refitted": ("RVC", {"refit": True}, np.array),
    "linear": ("RVR", {"kernel": "linear"}, np.array),
}


def edits_of(array, rng):
    """Cut, reshape, retype and shift."""
    for axis, size in enumerate(array.shape):
        yield f"cut {axis}", array.take(range(rng.integers(max(size, 1))), axis)
        yield f"doubled {axis}", np.concatenate([array, array], axis)
    yield "emptied", array.ravel()[:0]
    yield "flat", array.ravel()
    yield "transposed", array.T
    yield "one more axis", array[None]
    if array.dtype.kind in "iuf":
        for dtype in (np.int8, np.float16, np.float64):
            yield dtype.__name__, array.astype(dtype)
        for shift in (1, -1, 1000, -1000):
            yield f"{shift:+}", (array + np.int64(shift)).astype(array.dtype)
        yield "reversed", np.flip(array)


def places(value, path=()):
    """The path to each array, through estimators, dicts and the ends of lists."""
    if isinstance(value, np.ndarray):
        yield path, value
    elif isinstance(value, BaseEstimator | dict):
        for key, item in (value if isinstance(value, dict) else vars(value)).items():
            yield from places(item, (*path, key))
    elif type(value) in (list, tuple):
        for index in sorted({0, len(value) // 2, len(value) - 1}) if value else ():
            yield from places(value[index], (*path, index))


def replaced(value, path, array):
    if not path:
        return array
    items = vars(value) if isinstance(value, BaseEstimator) else value
    items = list(items) if isinstance(items, tuple) else items
    items[path[0]] = replaced(items[path[0]], path[1:], array)
    return tuple(items) if isinstance(value, tuple) else value


def questions(model, X, y):
    for method, call in queries(model).items():
        yield method, partial(call, X)
        yield f"{method} of one row", partial(call, X[:1])
    for method in ("predict_top_k", "radius_neighbors", "coherence", "profile", "top_documents"):
        if hasattr(model, method):
            yield method, partial(getattr(model, method), X, *[2] * (method == "predict_top_k"))
    if isinstance(model, javelina.RVC | javelina.RVR):
        call = getattr(model, "decision_function", model.predict)
        yield "return_std", partial(call, X, return_std=True)
    if hasattr(model, "score"):
        yield "score", partial(model.score, X, y)
    if hasattr(model, "partial_fit"):
        yield "partial_fit", partial(model.partial_fit, X, y)
    if "warm_start" in model.get_params(deep=False):
        yield "warm start", partial(model.set_params(warm_start=True).fit, X, y)


def faults(model, X, y):
    """Anything but an answer or a ValueError."""
    rng = np.random.default_rng(0)
    for path, array in places(model):
        for edit, changed in edits_of(array, rng):
            copy = deepcopy(model)
            if any(str(key).startswith("_") for key in path):  # only ever wrong in a stored model
                try:
                    copy = pickle.loads(pickle.dumps(replaced(copy, path, changed.copy("K"))))
                except ValueError:
                    continue
            else:
                replaced(copy, path, changed.copy("K"))
            for question, ask in questions(copy, X, y):
                try:
                    ask()
                except ValueError:
                    pass
                except Exception as error:
                    yield f"{path}, {edit}, {question}: {error!r:.90}"
                    break


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_edited_model_answers_or_raises_a_value_error(variant):
    name, params, layout = VARIANTS[variant]
    X, y = problem(name)
    model = make(name, **params).fit(layout(X), y)
    assert list(places(model))
    assert not list(faults(model, layout(X), y))


def test_topics_that_are_cut_together_are_a_model():
    X, _ = problem("PLSA")
    model = make("PLSA").fit(X)
    model.components_ = model.components_[:2]
    with pytest.raises(ValueError, match="topic_prior_ has shape"):
        model.score(X)
    model.topic_prior_ = model.topic_prior_[:2]
    np.testing.assert_allclose(model.transform(X[X.any(axis=1)]).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "SGDRegressor"])
def test_a_list_stands_for_its_array(name):
    X, y = problem(name)
    model = make(name).fit(X, y)
    expected = model.predict(X)
    for key in vars(model).keys() & {"classes_", "theta_", "var_", "coef_"}:
        setattr(model, key, getattr(model, key).tolist())
    np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("key", ["coef_", "intercept_"])
@pytest.mark.parametrize("dtype", [object, complex, str])
def test_weights_that_are_no_real_numbers_are_named(key, dtype):
    X, y = problem("LinearSVC")
    model = make("LinearSVC").fit(X, y)
    setattr(model, key, getattr(model, key).astype(dtype))
    with pytest.raises(ValueError, match=f"{key} has dtype"):
        model.predict(X)


def test_rows_of_another_width_are_not_added_to_stored_ones():
    X = sp.csr_array(problem("NearestNeighbors")[0])
    model = make("NearestNeighbors").fit(X)
    model.n_features_in_ = 2
    with pytest.raises(ValueError, match="n_features_in_ is not the width"):
        model.partial_fit(X[:, :2])
