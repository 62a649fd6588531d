"""Whether ranks, or a fit and its checkpoint, have the same settings and the same data."""

import inspect
from numbers import Number
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp

from javelina.mpi._ranks import Ranks

WARM_START = "the model of the warm start"  # It is compared as a parameter is.
_LOCAL_PARAMETERS = ("n_jobs", "verbose")  # They change no model.


def fingerprint(*tables: Any) -> str:
    digest: str = joblib.hash([_values(table) for table in tables], "sha1", coerce_mmap=True)
    return digest


def _values(table: Any) -> Any:
    """Without the flags and caches that depend on what was done with a table before."""
    if sp.issparse(table):
        rows = table.tocsr()
        return rows.shape, rows.data, rows.indices, rows.indptr
    if hasattr(table, "columns"):
        return list(table.columns), np.asarray(table)
    return np.asarray(table) if hasattr(table, "shape") else table


def settings_of(estimator: Any) -> dict[str, Any]:
    """The class and the parameters, as values that compare equal between processes."""
    settings = _settings(estimator.get_params(deep=False))
    return {"the estimator's class": type(estimator).__name__, **settings}


def former_settings(estimator: Any) -> dict[str, Any]:
    """What a fit from before a parameter existed did, as `settings_of` would give it."""
    parameters = inspect.signature(type(estimator)).parameters.values()
    former = getattr(estimator, "_former_defaults", {})
    defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
    return _settings({name: former.get(name, value) for name, value in defaults.items()})


def _settings(parameters: dict[str, Any]) -> dict[str, Any]:
    return {k: described(v) for k, v in parameters.items() if k not in _LOCAL_PARAMETERS}


def described(value: Any) -> Any:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return settings_of(value)
    if isinstance(value, dict):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [described(item) for item in value]
    if isinstance(value, np.random.RandomState):
        return fingerprint(value.get_state())
    if value is None or isinstance(value, Number | str | np.generic):
        return value if value == value else "NaN"
    return "a function" if callable(value) else type(value).__name__


def differences(one: dict[str, Any], other: dict[str, Any]) -> str:
    """The names whose values differ, as a phrase; empty if none does."""
    return ", ".join(name for name in one | other if one.get(name) != other.get(name))


def require_same(ranks: Ranks, own: dict[str, Any], advice: str) -> None:
    if differing := differences(ranks.broadcast("comparing arguments", own), own):
        raise ValueError(f"Rank {ranks.rank} differs from rank 0 in {differing}. {advice}")
