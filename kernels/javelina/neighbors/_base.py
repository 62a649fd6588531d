"""The stored rows, their metric and their index, which every neighbour estimator builds on."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from javelina._core.base import Estimator
from javelina._core.validation import COUNT, N_JOBS, between, check_features, one_of
from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Csr, Matrix, Rows, as_rows, read_only
from javelina._data.structure import checked_matrix
from javelina.neighbors._choice import ALGORITHMS, LEAF_SIZE, ChosenIndex
from javelina.neighbors._metrics import ALIASES, METRICS, effective_metric, metric_named
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._precomputed import PRECOMPUTED, Precomputed, checked_distances
from javelina.neighbors._search import searchable
from javelina.neighbors._store import (
    appended_rows,
    callers_arrays,
    checked_rows,
    owned,
    require_rows,
)


def _resolved_metric(name: str, p: Any, given: dict[str, Any] | None) -> tuple[str, dict[str, Any]]:
    """scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    params = dict(given or {})
    known = ("p", "w") if name == "minkowski" else ()
    if unknown := [key for key in params if key not in known]:
        takes = " and ".join(known) or "none"
        raise ValueError(f"metric_params has {unknown}, but the {name} metric takes {takes}.")
    if name != "minkowski":
        return ALIASES.get(name, name), params
    p = params.get("p", p)
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"The Minkowski metric needs p above zero, got p={p!r}.")
    weights = params.get("w")
    if weights is not None:
        return name, {"p": p, "w": np.array(weights, np.float64)}
    name = effective_metric(name, float(p))
    return name, {"p": p, "w": None} if name == "minkowski" else {}


def _metric(name: str, params: dict[str, Any]) -> Metric | None:
    if name == PRECOMPUTED:
        return None
    return metric_named(name, float(params.get("p", 2)))


def _weighted(X: Any, weights: Array, p: float) -> Any:
    """Rows whose plain Minkowski distances are the weighted ones of `X`."""
    if weights.shape != X.shape[1:] or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"w in metric_params must hold {X.shape[1]} finite numbers that are not negative."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        scales = np.where(weights > 0, weights ** (1 / p), 0)
        scaled = X @ sp.diags_array(scales) if sp.issparse(X) else X * scales
    return checked_matrix(scaled, "X, weighted by w,")


def can_grow(estimator: Any) -> bool:
    if estimator.metric == PRECOMPUTED:
        raise AttributeError("Precomputed distances cannot grow: call fit with the whole matrix.")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class StoredRows(Estimator):
    """Keeps the training rows themselves, as an array or as the parts of a CSR matrix.

    `_index` holds what searches have derived from them. It is never pickled.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [one_of(*ALGORITHMS)],
        "leaf_size": [COUNT],
        "metric": [one_of(PRECOMPUTED, *METRICS, *ALIASES)],
        "p": [between(0, None, "right", Real), None],
        "metric_params": [dict, None],
        "copy": ["boolean"],
        "n_jobs": N_JOBS,
    }

    algorithm: str = "auto"
    leaf_size: int = LEAF_SIZE
    metric: str = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    copy: bool = True
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == PRECOMPUTED
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_rows" in state:
            self._index: ChosenIndex | Precomputed = self._new_index()

    def _check_private_arrays(self) -> None:
        if "_rows" in vars(self):
            require_rows(self._rows, self.n_samples_fit_, self.n_features_in_)

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "effective_metric_" in state:
            state["effective_metric_params_"] = {}

    def _asked_metric(self) -> Metric | None:
        """The metric that the parameters stand for. None is "precomputed"."""
        return _metric(*_resolved_metric(self.metric, self.p, self.metric_params))

    def _checked_matrix(self, X: Any, *, reset: bool) -> Matrix:
        if hasattr(X, "kneighbors") or type(X).__name__ in ("KDTree", "BallTree", "cKDTree"):
            raise TypeError(
                f"X must be rows, not a {type(X).__name__}. Pass the rows that it holds."
            )
        if self.effective_metric_ == PRECOMPUTED:
            return checked_distances(self, X, reset=reset)
        matrix = checked_rows(partial(check_features, self, reset=reset), X, "X")
        params = self.effective_metric_params_
        if params.get("w") is not None:
            matrix = _weighted(matrix, params["w"], params["p"])
        return matrix

    def _as_rows(self, matrix: Matrix) -> Rows:
        return as_rows(matrix) if self.effective_metric_ == PRECOMPUTED else searchable(matrix)

    def _store_rows(self, X: Any, *, reset: bool = True) -> int:
        """Keep `X`, after the earlier rows unless `reset`. Returns its number of rows."""
        if reset:
            resolved = _resolved_metric(self.metric, self.p, self.metric_params)
            self.effective_metric_, self.effective_metric_params_ = resolved
            matrix = self._checked_matrix(X, reset=True)
            rows = self._as_rows(matrix)
            callers = callers_arrays(X, matrix) if self.copy else []
            keep = partial(owned, callers=callers, n_jobs=self.n_jobs)
            self._rows: Any = (
                keep(rows) if isinstance(rows, np.ndarray) else tuple(map(keep, rows[:3]))
            )
            self.n_samples_fit_ = int(rows.shape[0])
            self._index = self._new_index()
            if isinstance(self._index, ChosenIndex):
                self._index.prepare(self.n_jobs)
        else:
            index = self._fitted_index()
            if not isinstance(index, ChosenIndex):
                raise ValueError("This estimator was fitted on precomputed distances; call fit.")
            rows = self._rows_like_fitted(X)
            index.check_values(rows)
            self._rows = appended_rows(self._rows, rows)
            self.n_samples_fit_ += int(rows.shape[0])
            self._index = index.extended(self._stored_rows())
        return int(rows.shape[0])

    def _add_rows(self, X: Any) -> int:
        return self._store_rows(X, reset="n_samples_fit_" not in vars(self))

    def _stored_rows(self) -> Rows:
        if isinstance(self._rows, np.ndarray):
            return as_rows(self._rows)
        data, indices, indptr = map(read_only, self._rows)
        return Csr(data, indices, indptr, (len(indptr) - 1, self.n_features_in_))

    def _training_set(self) -> tuple[Matrix, Array | None]:
        """What scikit-learn's class of the same name must be fitted on to answer alike."""
        rows = self._fitted_index().rows
        X: Any = rows if isinstance(rows, np.ndarray) else csr_from(*rows)
        X = X.astype(np.float64)
        if (weights := self.effective_metric_params_.get("w")) is not None:
            inverse = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
            X = _weighted(X, inverse, self.effective_metric_params_["p"])
        return X, None

    def _new_index(self) -> ChosenIndex | Precomputed:
        rows = self._stored_rows()
        metric = _metric(self.effective_metric_, self.effective_metric_params_)
        if metric is None:
            return Precomputed(rows)
        return ChosenIndex(rows, metric, self.algorithm, self.leaf_size)

    def _fitted_index(self) -> ChosenIndex | Precomputed:
        if "_index" not in vars(self):
            check_is_fitted(self, "_index")
        return self._index

    def _checked_queries(self, X: Any) -> Rows | None:
        return None if X is None else self._rows_like_fitted(X)

    def _rows_like_fitted(self, X: Any) -> Rows:
        rows = self._as_rows(self._checked_matrix(X, reset=False))
        if rows.shape[1] != self._fitted_index().rows.shape[1]:
            raise ValueError("n_features_in_ is not the width of the fitted rows; fit again.")
        return rows
