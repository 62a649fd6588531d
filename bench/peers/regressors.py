"""The linear regressors of scikit-learn, scikit-learn-intelex, skglm and glum, on one objective."""

from importlib import import_module
from importlib.util import find_spec

from sklearn import linear_model, svm

from bench import harness


def _optional(module, name, **params):
    """A tiny run leaves them out, since they take seconds to import and compile."""
    is_installed = harness.size != "tiny" and find_spec(module.partition(".")[0]) is not None
    return getattr(import_module(module), name)(**params) if is_installed else None


def peers_of(name, params, X, y):
    """Unfitted estimators by name, scikit-learn's default first; None if one is not installed."""
    theirs, is_single = getattr(svm if name == "LinearSVR" else linear_model, name), y.ndim == 1
    peers, is_tall = {"scikit-learn": theirs(**params)}, X.shape[0] > X.shape[1]
    is_narrow, is_dense = X.shape[1] <= 1000, not hasattr(X, "nnz")
    if name in ("LassoCV", "ElasticNetCV"):
        peers["scikit-learn, all cores"] = theirs(n_jobs=-1, **params)
    if name == "Ridge" and is_dense and is_tall:  # it forms XᵀX, and has none of the others
        peers["scikit-learn-intelex"] = _optional("sklearnex.linear_model", name, **params)
    if name in ("Lasso", "ElasticNet") and is_tall and is_dense:
        peers["scikit-learn, Gram"] = theirs(precompute=True, **params)
    if name in ("Lasso", "ElasticNet") and is_single:
        peers["skglm"] = _optional("skglm", name, **params)
    if name == "PoissonRegressor" and is_narrow:
        peers["scikit-learn newton-cholesky"] = theirs(solver="newton-cholesky", **params)
    glum = {
        "Ridge": {"alpha": params.get("alpha", 1) / X.shape[0], "l1_ratio": 0},
        "Lasso": {**params, "l1_ratio": 1},
        "ElasticNet": {**params, "l1_ratio": 0.5},
        "PoissonRegressor": {**params, "l1_ratio": 0, "family": "poisson"},
    }
    if name in glum and is_single and is_narrow:  # it forms the whole Hessian
        peers["glum"] = _optional("glum", "GeneralizedLinearRegressor", **glum[name])
    return peers
