"""A fitted model keeps no view of an array that its caller can still change."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp

from tests.estimators import each, make, problem

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ARRAY_PARAMETERS = {
    "priors": [0.2, 0.3, 0.5],
    "class_prior": [0.2, 0.3, 0.5],
    "Cs": [0.1, 1.0],
    "l1_ratios": [0.0],
    "candidates": [2, 3],
}


def arrays_in(value, path=""):
    """Each array with its place. An estimator's parameters stay the caller's own objects."""
    if isinstance(value, np.ndarray):
        yield path, value
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from arrays_in(item, f"{path}.{key}")
    elif sp.issparse(value) or type(value).__module__.startswith("javelina"):
        parameters = value.get_params(deep=False) if hasattr(value, "get_params") else {}
        state = getattr(value, "__dict__", {})
        yield from arrays_in({k: v for k, v in state.items() if k not in parameters}, path)


@each()
@pytest.mark.parametrize("layout", [np.array, sp.csr_array], ids=["dense", "sparse"])
def test_a_model_shares_no_memory_with_what_it_was_given(name, layout):
    X, y = problem(name)
    extras = {"sample_weight": np.linspace(1, 2, len(X))}
    if y is not None and y.ndim == 1:
        is_real = y.dtype.kind == "f"
        extras["coef_init"] = np.zeros(X.shape[1] if is_real else (3, X.shape[1]))
        extras["intercept_init"] = np.zeros(1 if is_real else 3)
        extras["classes"] = np.arange(3)
    for method in filter(lambda method: hasattr(make(name), method), ("fit", "partial_fit")):
        model, rows = make(name), layout(X)
        parameters = {k: np.array(v) for k, v in ARRAY_PARAMETERS.items() if k in vars(model)}
        learn = getattr(model.set_params(**parameters), method)
        options = {k: v for k, v in extras.items() if k in inspect.signature(learn).parameters}
        learn(rows, y, **options)
        given = dict(arrays_in({"X": rows, "y": y, **options, **parameters}))
        kept = dict(arrays_in(model))
        assert kept
        assert not [(a, b) for a in kept for b in given if np.shares_memory(kept[a], given[b])]
